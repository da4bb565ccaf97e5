"""The one table reader: text, a workbook, Parquet, a map or an OGB folder, as `Cells`."""

import io
import warnings
from collections.abc import Iterator
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import pandas as pd

from gmrf.graph.shapes import without_shapes
from gmrf.io import ogb
from gmrf.io.cells import SAMPLE, Cells, TableOptions, count_titles
from gmrf.io.map_reading import read_layer
from gmrf.io.maps import is_map
from gmrf.io.storage import file_format, read_bytes, read_utf8, reading, refuse_unread_formats
from gmrf.io.text import StaysText, text_cells

BINARY_TABLES = (".parquet", ".pq", ".xlsx", ".xlsm")


def read_cells(path: Path, options: TableOptions, subject: str, stays_text: StaysText | None = None) -> Cells:
    """The table in a file. Of several sheets, the one called `subject` is taken.

    `stays_text` promises a header, and lets the columns that it passes over be read as numbers at once.
    """
    refuse_unread_formats(path)
    match file_format(path):
        case "folder":
            return Cells(path, options, ogb.read_table(path), has_header=True)
        case ".parquet" | ".pq":
            return Cells(path, options, _read_parquet(path), has_header=True)
        case ".xlsx" | ".xlsm":
            return _sheet_cells(path, options, subject)
        case _ if is_map(path):
            layer = read_layer(path, options)
            return Cells(path, options, without_shapes(layer), has_header=True, shapes=layer.geometry)
        case ".npz" | ".mtx" | ".gal" | ".gwt" as kind:
            raise ValueError(f"{path} is a graph or a matrix ({kind}), not a table of {subject}.")
    return text_cells(path, read_utf8(path, options.encoding), options, stays_text)


def _read_parquet(path: Path) -> pd.DataFrame:
    with reading(path, "Parquet"):
        frame = pd.read_parquet(path)
    if frame.index.name is not None or not frame.index.equals(pd.RangeIndex(len(frame))):
        is_kept = frame.index.name in frame.columns  # as by set_index(drop=False)
        frame = frame.reset_index(drop=is_kept, names=[name or "" for name in frame.index.names])
    return frame.rename(columns=str)


def _sheet_cells(path: Path, options: TableOptions, subject: str) -> Cells:
    from openpyxl.cell.read_only import EMPTY_CELL

    rows = _read_sheet(path, options, subject)
    grid = list(zip(*zip_longest(*rows.values(), fillvalue=EMPTY_CELL), strict=True))
    shown = pd.DataFrame([list(map(_as_shown, row)) for row in grid], dtype=str)
    is_typed = pd.DataFrame([[isinstance(cell.value, float) for cell in row] for row in grid])
    titles, lines = count_titles(path, shown.head(SAMPLE).to_numpy().tolist(), options), list(rows)
    shown, is_typed = (part.iloc[titles:].reset_index(drop=True) for part in (shown, is_typed))
    title_line = lines[titles - 1] if titles else None
    return Cells(path, options, shown, lines[titles:].__getitem__, title_line, is_typed=is_typed).pruned()


def _read_sheet(path: Path, options: TableOptions, subject: str) -> dict[int, Any]:
    """The rows that are not empty, by number, with the values that their formulas last had."""
    import openpyxl

    def rows_of(sheet: Any) -> Iterator[tuple[int, Any]]:
        sheet.reset_dimensions()  # some programs record the size wrongly
        return islice(enumerate(sheet.iter_rows(), 1), options.skip, None)

    def has_table(sheet: Any) -> bool:
        return sum(sum(cell.value is not None for cell in row) > 1 for _, row in islice(rows_of(sheet), SAMPLE)) > 1

    # openpyxl warns of styles and extensions that it ignores, and so do we.
    with reading(path, "an Excel workbook"), warnings.catch_warnings(action="ignore"):
        book = openpyxl.load_workbook(io.BytesIO(data := read_bytes(path)), read_only=True)
        sheets = [sheet for sheet in book.worksheets if sheet.title.casefold() == (options.sheet or subject).casefold()]
        if not sheets and options.sheet is None:
            sheets = list(filter(has_table, book.worksheets)) or book.worksheets[:1]
        if len(sheets) != 1:
            raise ValueError(f"it has the sheets {book.sheetnames}. Set the sheet option to one of them.")
        rows = dict(rows_of(sheets[0]))
        if formulas := [cell for row in rows.values() for cell in row if cell.data_type == "f"]:
            rows = dict(
                rows_of(openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)[sheets[0].title])
            )
        for formula in formulas:
            if (cell := rows[formula.row][formula.column - 1]).value is None and cell.data_type == "n":
                raise ValueError(
                    f"cell {formula.coordinate} is a formula with no stored value. Open the workbook in a "
                    "spreadsheet program and save it, so that its formulas are calculated."
                )
    return {number: row for number, row in rows.items() if any(map(_as_shown, row))}


def _as_shown(cell: Any) -> str:
    """A cell's value as text, with the leading zeros that a format such as 00000 shows."""
    value = int(cell.value) if isinstance(cell.value, float) and cell.value.is_integer() else cell.value
    if isinstance(value, int) and set(cell.number_format) == {"0"}:
        return str(value).zfill(len(cell.number_format))
    return "" if value is None else str(value).strip()
