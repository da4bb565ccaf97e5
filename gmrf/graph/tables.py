"""Node tables and features, in and out."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype
from scipy import sparse

from gmrf.graph import ogb
from gmrf.graph.cells import SKIP_ADVICE, Cells, TableOptions, find_column
from gmrf.graph.columns import NUMBER, as_numbers_or_text, as_text
from gmrf.graph.ids import examples
from gmrf.graph.layout import read_cells
from gmrf.graph.matrices import read_matrix
from gmrf.graph.storage import PathLike, atomic_write, file_format

_ID_NAMES = ("node", "node_id", "id")
_EXCEL_ROWS = 2**20


def read_nodes(
    path: PathLike,
    id_column: str | None = None,
    columns: Iterable[str] | None = None,
    text: Iterable[str] = (),
    **options: Any,
) -> pd.DataFrame:
    """A table indexed by id, from text, Excel, Parquet or an OGB folder.

    Ids stay as typed. Every other column is float64 or text, with NaN where a cell is unknown.

    Args:
        id_column: by default the one called node, node_id or id, or else the first.
        columns: the ones to read, named in any letter case and returned under these names; by default all.
        text: columns that stay text even if they look like numbers, such as class codes.
        options: see `TableOptions`.
    """
    path, layout = Path(path), TableOptions(**options)
    if path.is_dir():
        cells = Cells(path, layout, ogb.read_table(path), has_header=True)
    else:
        cells = _with_names(read_cells(path, layout, "nodes"))
    if cells.frame.empty:
        raise ValueError(f"{path} has a header but no rows.")
    names = cells.frame.columns
    usual = (name for wanted in _ID_NAMES for name in names if name.casefold() == wanted)
    ids = cells.ids(next(usual, names[0]) if id_column is None else id_column)
    if not ids.is_unique:
        repeats = ids.duplicated()
        raise ValueError(
            f"{cells.where(int(repeats.argmax()))}: ids appear more than once in column {ids.name!r}: "
            f"{examples(ids[repeats].unique())}. If the ids are in another column, set the id_column option."
        )

    text = {find_column(names, name, path) for name in _listed(text)}
    table = {}
    for name in names.drop([ids.name, ""], errors="ignore") if columns is None else _listed(columns):
        column = cells.column(name)
        table[name] = (as_text if column.name in text else as_numbers_or_text)(cells, column)
    frame = pd.DataFrame(table, index=ids.index).set_axis(pd.Index(ids).rename(ids.name or None))
    _refuse_totals(cells, frame)
    return frame


def _listed(names: Iterable[str]) -> Iterable[str]:
    return [names] if isinstance(names, str) else names


def _with_names(cells: Cells) -> Cells:
    if cells.has_header or cells.options.header is False:
        return cells
    first = cells.frame.iloc[0]
    numbers = first.str.fullmatch(NUMBER["."]) | first.str.fullmatch(NUMBER[","])
    # Years can be column names, but not if the ids' own name is missing from the row.
    names_ids = first.iloc[0] == "" or first.str.casefold().isin(_ID_NAMES).any()
    is_data = numbers.iloc[0] or (numbers & ~first.str.fullmatch(r"(19|20)\d\d")).any()
    if cells.options.header is None and is_data and not names_ids:
        raise ValueError(
            f"{cells.where(0)}: {examples(first)} look like values, not column names. "
            f"Set the header option to say which they are. {SKIP_ADVICE}"
        )
    return cells.under_header()


def _refuse_totals(cells: Cells, frame: pd.DataFrame) -> None:
    if len(frame) > 2 and re.fullmatch(r"(?i)(grand )?(totals?|sum):?", str(frame.index[-1])):
        numbers = frame.select_dtypes(float)
        if np.isclose(numbers.iloc[:-1].sum(), numbers.iloc[-1], rtol=1e-3, atol=0).any():
            raise ValueError(f"{cells.where(len(frame) - 1)}: this is a row of totals, not a node. Remove it.")


def read_features(path: PathLike) -> sparse.csr_array:
    """A (nodes, features) float64 matrix, from SciPy's sparse .npz or from Matrix Market."""
    features = sparse.csr_array(read_matrix(Path(path)), dtype=np.float64)
    infinite = np.flatnonzero(np.isinf(features.data))
    if len(infinite):
        row = np.searchsorted(features.indptr, infinite[0], "right") - 1
        raise ValueError(f"{path}: row {row}, column {features.indices[infinite[0]]} is not a finite number.")
    return features


def write_table(frame: pd.DataFrame, path: PathLike | TextIO) -> None:
    """Write `frame`, ids first, as Parquet, Excel, TSV or CSV by the extension; to a stream, as CSV.

    The file appears whole or not at all. Text that a spreadsheet would run as a formula gets a leading
    apostrophe in CSV and TSV, which `read_nodes` and `read_graph` remove again.
    """
    table = frame.rename_axis(frame.index.name or "node").reset_index()
    if not isinstance(path, str | os.PathLike):
        _without_formulas(table).to_csv(path, index=False, lineterminator="\n")
        return
    with atomic_write(path) as draft:
        match file_format(draft):
            case ".parquet" | ".pq":
                table.to_parquet(draft, index=False)
            case ".xlsx":
                _write_workbook(table, draft)
            case extension:
                separator = "\t" if extension == ".tsv" else ","
                _without_formulas(table).to_csv(draft, sep=separator, index=False, lineterminator="\n")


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
