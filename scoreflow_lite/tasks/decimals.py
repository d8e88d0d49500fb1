"""A column of numbers as spreadsheets in different countries save it."""

import re

from .rows import SourceRow

SIGN, UNIT = r"[-+−]?[$€£¥]? ?-?", r"(?:\s?[%€$£]?|\s[^\W\d_][\w/²³]*)"
DECIMAL_COMMA = re.compile(rf"{SIGN}(?:\d+|[1-9]\d{{0,2}}(?:\.\d{{3}})+)(?:,\d+(?:[eE][-+]?\d+)?)?{UNIT}")
DECIMAL_POINT = re.compile(rf"{SIGN}(?:\d*|[1-9]\d{{0,2}}(?:,\d{{3}})+)(?:\.\d+(?:[eE][-+]?\d+)?)?{UNIT}")
SPACED = re.compile(rf"{SIGN}[1-9]\d{{0,2}}(?:[\s'’]\d{{3}})+(?:[.,]\d+)?{UNIT}")
FULL_WIDTH = str.maketrans("０１２３４５６７８９．－", "0123456789.-")


def tidied(text: str) -> str:
    """Without spaces between thousands, and the ="..." by which an export keeps a value from being reformatted."""
    text = re.sub(r'^="(.+)"$', r"\1", text).translate(FULL_WIDTH)
    return re.sub(r"(?<=\d)[\s'’](?=\d)", "", text) if SPACED.fullmatch(text) else text


def uses_decimal_comma(answers: list[tuple[SourceRow, str]]) -> bool:
    """1,200 and 1.200 can be read two ways, so the whole column decides, and the separator if the column cannot."""
    marked = [(row, text) for row, text in answers if re.search(r"\d[.,]\d", text)]
    commas = [(row, text) for row, text in marked if DECIMAL_COMMA.fullmatch(text)]
    points = [(row, text) for row, text in marked if DECIMAL_POINT.fullmatch(text)]
    only_comma = [(row, text) for row, text in commas if not DECIMAL_POINT.fullmatch(text) and "," in text]
    only_point = [(row, text) for row, text in points if not DECIMAL_COMMA.fullmatch(text)]
    if only_comma and not only_point and only_comma[0][0].separator in (";", "\t"):
        return True
    unclear = only_comma or [(row, text) for row, text in commas if row.separator == ";" and not only_point]
    if unclear:
        row, text = unclear[0]
        raise row.error(
            f"the answer {text} can be read in two ways. Write numbers with a decimal point and no thousands mark "
            "(1200 or 1.2), and lists with a space after each comma."
        )
    return False


def with_point(text: str, decimal_comma: bool) -> str:
    return text.replace(".", "").replace(",", ".") if decimal_comma and DECIMAL_COMMA.fullmatch(text) else text
