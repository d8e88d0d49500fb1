"""A user's file as text, whatever its encoding."""

import logging
import re
from pathlib import Path

import chardet

from ..errors import ScoreFlowError

UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"]
# What spreadsheets save. Offered every encoding that it knows, chardet takes a lone × or £ for Russian or for DOS.
LEGACY = [f"cp{page}" for page in (874, 932, 949, *range(1250, 1259))] + ["gb18030", "big5", "iso8859-9", "mac-roman"]
WESTERN = re.compile("[\0-\xff€–—‘’“”…•™]*")


def decode(path: Path, data: bytes) -> str:
    encoding = likeliest(data, UNICODE + LEGACY)
    try:
        text = data.decode(encoding)
    except UnicodeError:
        raise ScoreFlowError(f"{path}: the encoding is damaged or unclear. Save it as UTF-8.") from None
    if encoding.lower() in UNICODE:
        return text
    is_usual = encoding == "Windows-1252" and WESTERN.fullmatch(text)
    if not is_usual and data.decode(rival := likeliest(data, None), "replace") != text:
        raise ScoreFlowError(f"{path}: the encoding could be {rival} or {encoding}. Save it as UTF-8.")
    logging.getLogger(__name__).warning("%s is not UTF-8, and was read as %s.", path, encoding)
    return text


def likeliest(data: bytes, among: list[str] | None) -> str:
    found = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=among, no_match_encoding=None)
    return found["encoding"] or "utf-8"
