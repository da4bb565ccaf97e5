"""Tables on their way out."""

import os
from pathlib import Path
from typing import TextIO

import pandas as pd
from pandas.api.types import is_numeric_dtype

from gmrf.atomic import PathLike, atomic_write
from gmrf.graph.shapes import shapes_of
from gmrf.io.columns import NUMBER
from gmrf.io.map_writing import write_map
from gmrf.io.maps import is_map
from gmrf.io.storage import file_format

_TEXT = ("", ".csv", ".tsv", ".tab", ".txt", ".dat", ".out", ".tmp", ".edges", ".edgelist", ".zip")
_BINARY = (".parquet", ".pq", ".xlsx")
_EXCEL_ROWS = 2**20


def write_table(frame: pd.DataFrame, path: PathLike | TextIO) -> None:
    """Write `frame`, ids first, as Parquet, Excel, TSV or CSV by the extension; to a stream, as CSV.

    A GeoDataFrame keeps its shapes in a .gpkg or a .geojson. The file appears whole or not at all. Text that a
    spreadsheet would run as a formula gets a leading apostrophe in CSV and TSV, which `read_nodes` and `read_graph`
    remove again.
    """
    table = frame.rename_axis(frame.index.name or "node").reset_index()
    if not isinstance(path, str | os.PathLike):
        _without_formulas(table).to_csv(path, index=False, lineterminator="\n")
        return
    if is_map(Path(path)) and shapes_of(frame) is not None:
        write_map(table, Path(path))
        return
    with atomic_write(path) as draft:
        match kind := table_format(Path(path)):
            case ".parquet" | ".pq":
                table.to_parquet(draft, index=False)
            case ".xlsx":
                _write_workbook(table, draft)
            case _:
                separator = "\t" if kind in (".tsv", ".tab") else ","
                _without_formulas(table).to_csv(draft, sep=separator, index=False, lineterminator="\n")


def table_format(path: Path) -> str:
    """The format that `write_table` would use. A name that promises another is refused."""
    if (kind := file_format(path)) in _TEXT or (kind in _BINARY and kind == path.suffix.lower()):
        return kind
    raise ValueError(f"Cannot write {path}: a table is written as .csv, .tsv, .parquet or .xlsx.")


def _without_formulas(table: pd.DataFrame) -> pd.DataFrame:
    def guard(column: pd.Series) -> pd.Series:
        if is_numeric_dtype(column):
            return column
        text = column.astype(str)
        is_formula = text.str.contains("[=+@-]").to_numpy(bool, copy=True)  # the full pattern is slow
        suspects = text[is_formula]
        is_formula[is_formula] = suspects.str.match(r"\s*'*[=+@-].") & ~suspects.str.fullmatch(NUMBER["."])
        return text.mask(is_formula, "'" + text)

    guarded = pd.concat([guard(column) for _, column in table.items()], axis=1)
    return guarded.set_axis(guard(pd.Series(table.columns)), axis=1)


def _write_workbook(table: pd.DataFrame, path: Path) -> None:
    from openpyxl.utils.exceptions import IllegalCharacterError

    if len(table) >= _EXCEL_ROWS:
        raise ValueError(f"A workbook holds {_EXCEL_ROWS - 1:,} rows, not {len(table):,}. Write a .csv instead.")
    table = table.astype({table.columns[0]: str})  # Excel keeps only 15 digits of a number
    with pd.ExcelWriter(path, engine="openpyxl") as writer:
        try:
            table.to_excel(writer, sheet_name="nodes", index=False)
        except IllegalCharacterError:
            raise ValueError("A workbook cannot hold control characters. Write a .csv instead.") from None
        for row in writer.sheets["nodes"].iter_rows():
            for cell in row:
                if cell.data_type in "fe":  # text that was taken for a formula or an error
                    cell.data_type = "s"
