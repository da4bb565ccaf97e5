"""Finding the table in a text file, a workbook or a Parquet file."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from gmrf.graph.cells import SKIP_ADVICE, Cells, TableOptions
from gmrf.graph.storage import file_format, read_bytes, reading

MAX_COLUMNS = 100_000
_SAMPLE = 100  # lines from which the layout is judged
_COMMENT = re.compile(r"[#%]+(\s|$)")

Row = tuple[int, list[str]]  # a line number, and the cells on that line


def read_cells(path: Path, options: TableOptions, subject: str) -> Cells:
    """The table in a file. Of several sheets, the one called `subject` is taken."""
    match file_format(path):
        case ".parquet" | ".pq":
            return Cells(path, options, _read_parquet(path), has_header=True)
        case ".xlsx" | ".xlsm":
            rows = _read_sheet(path, options, subject)
            return _table_of(path, options, lambda: iter(rows))
        case ".xls" | ".ods" | ".zip" | ".json":
            raise ValueError(f"{path} is in a format that is not read. Save the table as .csv or .xlsx.")
    data = _as_utf8(path, options.encoding)
    options = replace(options, separator=options.separator or _find_separator(path, data, options))
    cells = _table_of(path, options, lambda: _rows(path, data, options), data)
    return replace(cells, frame=cells.frame.apply(_unguarded)) if b"'" in data else cells


def _unguarded(column: pd.Series) -> pd.Series:
    """Without the apostrophe by which `write_table` keeps a formula from running."""
    if not column.str.startswith("'").any():
        return column
    return column.str.replace(r"^'('*[=+@-].)", r"\1", regex=True)


def _as_utf8(path: Path, encoding: str) -> bytes:
    advice = "Set the encoding option to the one it was saved in, such as cp1252 or utf-16."
    data = read_bytes(path)
    try:
        if not (encoding == "utf-8" and data.isascii()):  # saves two copies of a large file
            data = data.decode(encoding).removeprefix("\ufeff").encode()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{path}, line {line}: this is not {encoding} text. {advice}") from None
    except LookupError:
        raise ValueError(f"There is no encoding called {encoding!r}.") from None
    if b"\0" in data:
        line = data.count(b"\n", 0, data.index(b"\0")) + 1
        raise ValueError(f"{path}, line {line}: a NUL character suggests this is not {encoding} text. {advice}")
    return data


def _rows(path: Path, data: bytes, options: TableOptions, limit: int | None = None) -> Iterator[Row]:
    """The rows that are not skipped, empty or comments: slowly, but with their line numbers."""
    separator, skip = options.separator or ",", options.skip or 0
    allows_comments = separator == " " or (options.skip is None and data.startswith((b"#", b"%")))
    row_lines: list[str] = []

    def lines() -> Iterator[str]:
        for line in islice(io.TextIOWrapper(io.BytesIO(data), "utf-8"), skip, limit and skip + limit):
            row_lines.append(line)
            is_comment = allows_comments and _COMMENT.match(line)
            yield "" if is_comment else line.expandtabs(1).strip() if separator == " " else line

    csv.field_size_limit(2**31 - 1)  # a column of outlines has very long cells
    number = skip + 1
    for cells in csv.reader(lines(), delimiter=separator, skipinitialspace=True):
        if len(row_lines) > 1 and limit is None:  # a stray quote would swallow the rows below it
            try:
                next(csv.reader(row_lines, delimiter=separator, skipinitialspace=True, strict=True))
            except csv.Error:
                raise ValueError(f"{path}, line {number}: a quotation mark is never closed.") from None
        if any(cells := [cell.strip() for cell in cells]):
            yield number, cells
        number += len(row_lines)
        row_lines.clear()


def _find_separator(path: Path, data: bytes, options: TableOptions) -> str:
    """The one that splits most rows into the same number of cells. Spaces are the last resort."""

    def regularity(separator: str) -> float:
        widths = [len(cells) for _, cells in _rows(path, data, replace(options, separator=separator), _SAMPLE)]
        return max(Counter(width for width in widths if width > 1).values(), default=0) / max(len(widths), 1)

    scores = {separator: regularity(separator) for separator in "\t;,|"}
    best = max(scores, key=scores.__getitem__)
    return " " if scores[best] <= 0.5 and regularity(" ") > scores[best] else best


def _table_of(path: Path, options: TableOptions, rows: Callable[[], Iterator[Row]], data: bytes | None = None) -> Cells:
    """The `rows` below any title. If they come from tidy `data`, Arrow splits that far faster."""
    head = list(islice(rows(), _SAMPLE))
    if not head:
        raise ValueError(f"{path} is empty.")
    below_title = (row for row, (_, cells) in enumerate(head) if not _is_title(cells))
    title = next(below_title, 0) if options.skip is None else 0
    first_line, width = head[title][0], len(head[title][1])
    if width > MAX_COLUMNS:
        raise ValueError(f"{path} has {width:,} columns, and a table may have at most {MAX_COLUMNS:,}.")

    frame = None if data is None else _split_if_tidy(data, options.separator or ",", first_line, width)
    if frame is None:
        frame = _split(_tidied(path, islice(rows(), title, None), first_line, width), ",", 1, width)
    frame = frame.apply(lambda column: column if _is_plain(column) else column.str.strip())
    filled = frame != ""
    frame = frame.loc[:, filled.any()]
    if not (filled_rows := filled.any(axis=1)).all():
        frame = frame[filled_rows].reset_index(drop=True)
    frame.columns = [str(number + 1) for number in range(frame.shape[1])]
    return Cells(path, options, frame, lambda row: next(islice(rows(), title + row, None))[0], False, title > 0)


def _is_title(cells: list[str]) -> bool:
    """A lone cell, unless it is the header of an unnamed index and one column."""
    return sum(map(bool, cells)) == 1 and not (len(cells) == 2 and cells[1])


def _is_plain(column: pd.Series) -> bool:
    """Whether every byte is visible ASCII. It takes a fraction of the time of any work on the cells."""
    buffers = (chunk.buffers()[2] for chunk in pa.chunked_array(pa.array(column)).chunks)
    return all(np.frombuffer(buffer or b"", np.int8).min(initial=127) > 32 for buffer in buffers)


def _split(data: bytes, separator: str, first_line: int, width: int) -> pd.DataFrame:
    names = [str(number) for number in range(width)]
    return pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(column_names=names, skip_rows=first_line - 1, block_size=2**24),
        pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=b'"' in data),
        pyarrow.csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.large_string())),
    ).to_pandas()


def _split_if_tidy(data: bytes, separator: str, first_line: int, width: int) -> pd.DataFrame | None:
    """None wherever Arrow might not see the same cells as `_rows`."""
    try:
        frame = _split(data, separator, first_line, width)
    except pa.ArrowInvalid:
        return None
    spaced = (column for _, column in frame.items() if not _is_plain(column))
    if b'"' in data and any(column.str.contains(r'[\r\n]|^ +"').any() for column in spaced):
        return None
    if separator == " " and (b"\t" in data or (frame == "").any(axis=None)):
        return None
    if (b"#" in data or b"%" in data) and frame["0"].str.match(_COMMENT.pattern).any():
        return None
    return frame


def _tidied(path: Path, rows: Iterable[Row], first_line: int, width: int) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    for number, cells in rows:
        if len(cells) != width:
            raise ValueError(
                f"{path}, line {number}: expected {width} cells as on line {first_line}, but found "
                f"{len(cells)}. {SKIP_ADVICE if number - first_line < 20 else ''}".strip()
            )
        writer.writerow(cells)
    return text.getvalue().encode()


def _read_sheet(path: Path, options: TableOptions, subject: str) -> list[Row]:
    import openpyxl

    def rows_of(sheet: Any) -> Iterator[Row]:
        sheet.reset_dimensions()  # some programs record the size wrongly
        for number, row in islice(enumerate(sheet.iter_rows(), 1), options.skip, None):
            if any(cells := [_as_shown(cell) for cell in row]):
                yield number, cells

    def has_table(sheet: Any) -> bool:
        return sum(sum(map(bool, cells)) > 1 for _, cells in islice(rows_of(sheet), _SAMPLE)) > 1

    # openpyxl warns of styles and extensions that it ignores, and so do we.
    with reading(path, "an Excel workbook"), warnings.catch_warnings(action="ignore"):
        book = openpyxl.load_workbook(io.BytesIO(read_bytes(path)), read_only=True, data_only=True)
        wanted = (options.sheet or subject).casefold()
        sheets = [sheet for sheet in book.worksheets if sheet.title.casefold() == wanted]
        if not sheets and options.sheet is None:
            sheets = list(filter(has_table, book.worksheets)) or book.worksheets[:1]
        rows = list(rows_of(sheets[0])) if len(sheets) == 1 else None
    if rows is None:
        raise ValueError(f"{path} has the sheets {book.sheetnames}. Set the sheet option to one of them.")
    width = max((len(cells) for _, cells in rows), default=0)
    return [(number, cells + [""] * (width - len(cells))) for number, cells in rows]


def _as_shown(cell: Any) -> str:
    """A cell's value as text, with the leading zeros that a format such as 00000 shows."""
    value = int(cell.value) if isinstance(cell.value, float) and cell.value.is_integer() else cell.value
    if isinstance(value, int) and set(cell.number_format) == {"0"}:
        return str(value).zfill(len(cell.number_format))
    return "" if value is None else str(value).strip()


def _read_parquet(path: Path) -> pd.DataFrame:
    with reading(path, "Parquet"):
        frame = pd.read_parquet(path)
    if frame.index.name is not None or not frame.index.equals(pd.RangeIndex(len(frame))):
        frame = frame.reset_index(names=[name or "" for name in frame.index.names])
    return frame.rename(columns=str)
