"""A row's answer as people and spreadsheets save it: in a list, with a decimal comma, or under a number format."""

import datetime
import re
from decimal import ROUND_HALF_UP, Decimal
from typing import Any

from .rows import ANSWER, Layout, SourceRow, is_chat

SHEET_ERROR = re.compile(r"#(?:N/A|(?:DIV/0|VALUE|REF|NUM|NULL|SPILL|ERROR)!|NAME\?)")
SIGN, UNIT = r"[-+−]?[$€£¥]? ?-?", r"(?:\s?[%€$£]?|\s[^\W\d_][\w/²³]*)"
DECIMAL_COMMA = re.compile(rf"{SIGN}(?:\d+|[1-9]\d{{0,2}}(?:\.\d{{3}})+)(?:,\d+(?:[eE][-+]?\d+)?)?{UNIT}")
DECIMAL_POINT = re.compile(rf"{SIGN}(?:\d*|[1-9]\d{{0,2}}(?:,\d{{3}})+)(?:\.\d+(?:[eE][-+]?\d+)?)?{UNIT}")
SPACED = re.compile(rf"{SIGN}[1-9]\d{{0,2}}(?:[\s'’]\d{{3}})+(?:[.,]\d+)?{UNIT}")
FULL_WIDTH = str.maketrans("０１２３４５６７８９．－", "0123456789.-")
DATE_CODES = {"yyyy": "%Y", "yy": "%y", "mmmm": "%B", "mmm": "%b", "mm": "%m", "dddd": "%A", "ddd": "%a", "dd": "%d"}


class Cell(str):
    """A workbook's cell, never rounded. Where its format shows less, such as $33.33 or Nov-89, that is right too."""

    shown: tuple[str, ...] = ()


def cell_text(cell: Any) -> str:
    value = cell.value
    if not (type(value) in (int, float) or isinstance(value, datetime.datetime)):
        return "" if value is None else str(value).replace("_x000D_", "")
    form = re.sub(r'".*?"|\[.*?\]|[_*].|\\[^ ,./-]|\\', "", cell.number_format).split(";")[0].strip().lower()
    if isinstance(value, datetime.datetime):
        text = Cell(value.isoformat(" ").removesuffix(" 00:00:00"))
        text.shown = () if "h" in form else dates_shown(value, form)
        return text
    if type(value) is int and re.fullmatch("00+", form):  # a code, such as a postcode
        return f"{value:0{len(form)}d}"
    digits, unit = (f"{value * 100:.15g}", "%") if "%" in form else (f"{value:.15g}", "")
    text = Cell(f"{value}" if type(value) is int and not unit else digits + unit)
    if (rounding := re.fullmatch(r"[^\de/]*0+(?:\.([0#?]*))?[^\de/,]*", form)) and "." in digits:
        step = Decimal(10) ** -min(len(rounding[1] or ""), 12)
        text.shown = (f"{(Decimal(digits) / step).to_integral_value(ROUND_HALF_UP) * step:f}{unit}",)
    return text


def dates_shown(date: datetime.datetime, form: str) -> tuple[str, ...]:
    """As the format writes it, and a month without its day or its year also in words."""
    codes = DATE_CODES | {"m": str(date.month), "d": str(date.day)}
    written = re.sub("|".join(codes), lambda code: date.strftime(codes[code[0]]), form)
    spelled = {"dm": [f"{date.day} %B", f"%B {date.day}"], "my": ["%B %Y", "%b %Y"]}
    return written, *map(date.strftime, spelled.get("".join(part for part in "dmy" if part in form), []))


def answers_of(row: SourceRow, layout: Layout, has_options: bool) -> list[str]:
    """The answer, or each item of a list. A list of which all is needed becomes one text, unless it names options."""
    column = layout.answer_in(row)
    if not row.holds(column) and not layout.answer and (others := [n for n in sum(ANSWER, ()) if row.holds(n)]):
        raise row.error(f"'{column}' is empty, but '{others[0]}' is not. Fill it in, or name the column with `answer`.")
    value = row.fields[column]
    if isinstance(value, list) and not is_chat(value) and layout.says("all") and not has_options:
        return [as_one_answer(row, column, value)]
    if isinstance(value, list) and any(isinstance(item, list) for item in value):
        raise row.error(f"'{column}' is a list of lists. If it is one answer, set `answer` to {column}:all.")
    listed = value["text"] if isinstance(value, dict) and isinstance(value.get("text"), list) else None  # as in SQuAD
    texts = [row.as_text(column, text) for text in listed] if listed is not None else row.texts(column)
    return [tidied(re.sub(r"(?s)^.*####\s*(?=\S)", "", filled(row, column, text))) for text in texts or [""]]


def as_one_answer(row: SourceRow, column: str, value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(as_one_answer(row, column, item) for item in value)}]"
    return row.as_text(column, value)


def filled(row: SourceRow, column: str, text: str) -> str:
    if not text:
        hint = " A merged cell, or a formula that was never calculated, reads as empty." if "sheet" in row.where else ""
        raise row.error(f"'{column}' is empty. Fill it in, or remove the row.{hint}")
    if SHEET_ERROR.fullmatch(text):
        raise row.error(f"'{column}' holds the spreadsheet error {text}.")
    return text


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
