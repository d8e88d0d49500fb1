"""Reading a task file into rows, whatever its format, separator or encoding."""

import csv
import gzip
import io
import json
import logging
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

import chardet

from ..errors import ScoreFlowError
from .answers import cell_text
from .rows import MOST_TASKS, Layout, SourceRow

SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".json", ".jsonl", ".ndjson")
MOST_BYTES = 256 * 2**20
HEADER_LINES = 50  # how far down a header may stand
UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"]
# What spreadsheets save. Offered every encoding that it knows, chardet takes a lone × or £ for Russian or for DOS.
LEGACY = [f"cp{page}" for page in (874, 932, 949, *range(1250, 1259))] + ["gb18030", "big5", "iso8859-9", "mac-roman"]
WESTERN = re.compile("[\0-\xff€–—‘’“”…•™]*")
Line = tuple[int, list[str]]
Record = tuple[str, Iterable[tuple[str, Any]], str]  # what `SourceRow.of` takes


def read_rows(path: Path, layout: Layout) -> list[SourceRow]:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix not in SUFFIXES:
        raise ScoreFlowError(f"{path} is not a task file. Save it as .csv, .tsv, .xlsx, .json or .jsonl.")
    data = read_bytes(path)
    if suffix.startswith(".xls"):
        return workbook_rows(path, data, layout)
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise ScoreFlowError(f"{path} is a workbook or an archive, not text. Save it as .xlsx or .csv.")
    text = re.sub(r"\r(?:\r*+\n)?", "\n", decode(path, data)).replace("\ufeff", "").rstrip("\x1a\0")
    if "\0" in text:
        line = text[: text.index("\0")].count("\n") + 1
        raise ScoreFlowError(f"{path}, line {line}: a NUL byte, so this is not plain text. Save it as UTF-8.")
    if suffix == ".txt" and not layout.has_answers and not layout.question:  # a question a line
        lines = enumerate(text.split("\n"), 1)
        return limited((f"{path}, line {n}", [("question", line)], "") for n, line in lines if line.strip())
    return limited(json_rows(path, text, layout) if "json" in suffix else delimited_rows(path, text, layout))


def read_bytes(path: Path) -> bytes:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            data = file.read(MOST_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise ScoreFlowError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}") from None
    check_size(path, len(data))
    if not data.strip():
        raise ScoreFlowError(f"{path} is empty.")
    return data


def decode(path: Path, data: bytes) -> str:
    def likeliest(among: list[str] | None) -> str:
        found = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=among, no_match_encoding=None)
        return found["encoding"] or "utf-8"

    encoding = likeliest(UNICODE + LEGACY)
    try:
        text = data.decode(encoding)
    except UnicodeError:
        raise ScoreFlowError(f"{path}: the encoding is damaged or unclear. Save it as UTF-8.") from None
    if encoding.lower() in UNICODE:
        return text
    is_usual = encoding == "Windows-1252" and WESTERN.fullmatch(text)
    if not is_usual and data.decode(rival := likeliest(None), "replace") != text:
        raise ScoreFlowError(f"{path}: the encoding could be {rival} or {encoding}. Save it as UTF-8.")
    logging.getLogger(__name__).warning("%s is not UTF-8, and was read as %s.", path, encoding)
    return text


def check_size(path: Path, size: int) -> None:
    if size > MOST_BYTES:
        raise ScoreFlowError(f"{path} holds more than the limit of {MOST_BYTES >> 20} MB. Use a sample of it.")


def limited(records: Iterable[Record]) -> list[SourceRow]:
    kept = list(islice(records, MOST_TASKS + 1))
    if len(kept) > MOST_TASKS:
        raise ScoreFlowError(f"{kept[-1][0]}: more than the limit of {MOST_TASKS:,} rows. Use a sample of the file.")
    return [SourceRow.of(*record) for record in kept]


def json_rows(path: Path, text: str, layout: Layout) -> Iterator[Record]:
    """Values one after another, so that JSON and JSON Lines read alike. Numbers stay as they were written."""
    decoder = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=lambda _: None, object_pairs_hook=as_dict)
    end, counted, line = 0, 0, 1
    while match := re.compile(r"\S").search(text, end):
        line, counted = line + text.count("\n", counted, match.start()), match.start()
        try:
            value, end = decoder.raw_decode(text, match.start())
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", error)
            raise ScoreFlowError(f"{path}, line {getattr(error, 'lineno', line)}: invalid JSON ({cause}).") from None
        yield from records(value, f"{path}, line {line}", layout)


def as_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs) and (repeated := [key for key, value in pairs if found[key] != value]):
        raise ValueError(f"the key '{repeated[0]}' has two values")
    return found


def records(value: Any, where: str, layout: Layout) -> Iterator[Record]:
    """The records in a list, in {"data": [...]}, in an object keyed by id as DROP is, or in one plain object."""
    if isinstance(value, dict) and not layout.is_header(value):
        lists = [inner for inner in value.values() if isinstance(inner, list) and inner and isinstance(inner[0], dict)]
        if value and all(isinstance(inner, dict) for inner in value.values()):
            value = list(value.values())
        elif len(lists) == 1 and layout.is_header(lists[0][0]):
            value = lists[0]
    for number, record in enumerate(value if isinstance(value, list) else [value], 1):
        place = f"{where}, item {number}" if isinstance(value, list) else where
        if not isinstance(record, dict):
            raise ScoreFlowError(f'{place}: expected an object such as {{"question": ..., "answer": ...}}.')
        if record:
            yield place, record.items(), ""


def delimited_rows(path: Path, text: str, layout: Layout) -> Iterator[Record]:
    """The separator is the one under which some line is a header."""
    csv.field_size_limit(max(csv.field_size_limit(), MOST_BYTES))
    top = text.split("\n", HEADER_LINES)[:HEADER_LINES]
    for skipped, line in enumerate(top):
        for separator in ",;\t|":
            if layout.is_header(next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])):
                lines = split_lines(path, text.split("\n", skipped)[-1], separator, skipped)
                return table_rows(f"{path}, line", lines, separator)
    raise ScoreFlowError(f"{path}: no header in the {HEADER_LINES} lines from {top[0][:60]!r} on. {layout.wanted}")


def split_lines(path: Path, text: str, separator: str, skipped: int) -> Iterator[Line]:
    lines = text.split("\n") if separator == "\t" else []
    if len({line.count("\t") for line in lines if line.strip()}) == 1:
        # Every line is a whole row, so a quote that does not close on its line is just a character.
        for number, row in enumerate(lines, skipped + 1):
            quoted = [(re.fullmatch(r' *"((?:[^"]++|"")*+)" *', cell), cell) for cell in row.split("\t")]
            yield number, [match[1].replace('""', '"') if match else cell for match, cell in quoted]
        return
    # Spaces after a closing quote are harmless, but the strict reader would refuse them.
    if re.search(rf'" +(?:[{separator}\n]|$)', text):
        text = re.sub(rf'(?m)((?:^|(?<=[{separator}])) *+"(?:[^"]++|"")*+") +(?=[{separator}]|$)', r"\1", text)
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    line = skipped + 1
    try:
        for cells in reader:
            if separator == "\t" and any("\n" in cell and re.search(r"\S\t", cell) for cell in cells):
                cause = "a quote here would join several rows into one. Save the file as .csv or .jsonl."
                raise ScoreFlowError(f"{path}, line {line}: {cause}")
            yield line, cells
            line = skipped + reader.line_num + 1
    except csv.Error:
        cause = "a quote does not close at the end of its cell. Quote the whole cell, and double the quotes in it."
        raise ScoreFlowError(f"{path}, line {line}: {cause}") from None


def table_rows(where: str, lines: Iterator[Line], separator: str = "") -> Iterator[Record]:
    """The rows under the first line, which is the header."""
    header = next(lines)[1]
    width = max(index for index, cell in enumerate(header) if cell.strip()) + 1
    for number, cells in lines:
        if separator and any(cell.strip() for cell in cells[width:]):
            raise ScoreFlowError(f"{where} {number}: more cells than the header. Quote any that holds {separator!r}.")
        if cells != header and any(cell.strip() for cell in cells):
            yield f"{where} {number}", zip_longest(header[:width], cells[:width]), separator


def workbook_rows(path: Path, data: bytes, layout: Layout) -> list[SourceRow]:
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            check_size(path, sum(entry.file_size for entry in archive.infolist()))
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which do not matter here
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            tables = {sheet.title: rows for sheet in visible if (rows := sheet_rows(path, sheet, layout))}
    except ScoreFlowError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise ScoreFlowError(f"{path} is not a readable .xlsx workbook ({error}). Save it again.") from None
    if len(tables) > 1:
        raise ScoreFlowError(f"{path}: the sheets {', '.join(tables)} all hold tasks. Save each in its own file.")
    if not tables:
        raise ScoreFlowError(f"{path}: no visible sheet has a header with tasks under it. {layout.wanted}")
    return next(iter(tables.values()))


def sheet_rows(path: Path, sheet: Any, layout: Layout) -> list[SourceRow]:
    sheet.reset_dimensions()  # some writers record a wrong size, which would cut the sheet short
    lines = ((number, [cell_text(cell) for cell in cells]) for number, cells in enumerate(sheet.iter_rows(), 1))
    for line in islice(lines, HEADER_LINES):
        if layout.is_header(line[1]):
            return limited(table_rows(f"{path}, sheet '{sheet.title}', row", chain([line], lines)))
    return []
