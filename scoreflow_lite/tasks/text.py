"""A user's file as text, whatever its encoding."""

import logging
from pathlib import Path

import chardet

from ..errors import ScoreFlowError

UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"]
# What spreadsheets save. Offered every encoding that it knows, chardet takes a lone × or £ for Russian or for DOS.
LEGACY = [f"cp{page}" for page in (874, 932, 949, *range(1250, 1259))] + ["gb18030", "big5", "iso8859-9", "mac-roman"]


def decode(path: Path, data: bytes) -> str:
    found = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=UNICODE + LEGACY, no_match_encoding=None)
    encoding = found["encoding"] or "utf-8"
    try:
        text = data.decode(encoding)
    except UnicodeError:
        raise ScoreFlowError(f"{path}: the encoding is damaged or unclear. Save it as UTF-8.") from None
    if encoding.lower() not in UNICODE:
        logging.getLogger(__name__).warning("%s is not UTF-8, and was read as %s.", path, encoding)
    return text
