"""Node tables: indexed by id, with a type for every other column."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gmrf.atomic import PathLike
from gmrf.graph.ids import examples
from gmrf.io.cells import SKIP_ADVICE, Cells, TableOptions, find_column
from gmrf.io.columns import NUMBER, as_numbers_or_text, as_text, checked_numbers
from gmrf.io.id_columns import ID_NAMES, LIKE_AN_ID, is_like_an_id, node_ids
from gmrf.io.maps import with_shapes
from gmrf.io.tables import read_cells


def read_nodes(
    path: PathLike,
    id_column: str | None = None,
    columns: Iterable[str] | None = None,
    text: Iterable[str] = (),
    repeats: bool = False,
    coordinates: Iterable[str] = (),
    **options: Any,
) -> pd.DataFrame:
    """A table indexed by id, from text, Excel, Parquet or an OGB folder; or a GeoDataFrame, from a map.

    Ids stay as typed. Every other column is float64 or text, with NaN where a cell is unknown.

    Args:
        id_column: by default the one called node, node_id or id, or else the first that is not row numbers.
            A map's is one that is named like ids and has no repeats, and without one its shapes are numbered.
        columns: the ones to read, named in any letter case and returned under these names; by default all.
        text: columns that stay text even if they look like numbers, such as class codes.
        repeats: whether an id may have several rows, as in a panel.
        coordinates: the columns that make the table one of points, whose ids are found as a map's are.
        options: see `TableOptions`.
    """
    path, text = Path(path), _listed(text)
    named = {str(name).strip().casefold() for name in (*ID_NAMES, id_column, *text)}

    def stays_text(names: list[str]) -> set[str]:
        firsts = names[: 1 if names[0] else 2]
        return {*firsts, *(name for name in names if name.casefold() in named or LIKE_AN_ID.fullmatch(name))}

    cells = _with_names(read_cells(path, TableOptions(**options), "nodes", stays_text))
    if not len(cells.frame):
        raise ValueError(f"{path} has a header but no rows.")
    names = cells.frame.columns
    ids = node_ids(cells, id_column, [find_column(names, name, path) for name in _listed(coordinates)], repeats)

    asked = names.drop([ids.name, ""], errors="ignore") if columns is None else pd.Index(_listed(columns)).unique()
    found = asked if columns is None else [find_column(names, name, path) for name in asked]
    texts = {find_column(names, name, path) for name in text}
    if cells.shapes is not None:
        texts |= {name for name in found if _holds_codes(cells.frame[name])}
    frame = _typed(cells, pd.Index(found).unique(), texts)[found]
    frame = frame.set_axis(asked, axis=1).set_axis(ids.rename(ids.name or None))
    _refuse_totals(cells, frame)
    return frame if cells.shapes is None else with_shapes(frame, cells.shapes)


def _listed(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _holds_codes(column: pd.Series) -> bool:
    """A map may store quantities as text too, but not under such a name or with leading zeros."""
    is_named_so = is_like_an_id(name := str(column.name)) or name.lower().endswith("id")
    return column.dtype == "str" and (is_named_so or bool(column.str.fullmatch(r"0\d+").any()))


def _with_names(cells: Cells) -> Cells:
    if cells.line is None or cells.options.header is False:
        return cells
    first = (cells.frame.columns if cells.has_header else cells.frame.iloc[0]).tolist()
    is_number = re.compile("|".join(pattern.removeprefix("(?i)") for pattern in NUMBER.values()), re.I).fullmatch
    # Years can be column names, but not if the ids' own name is missing from the row.
    names_ids = first[0] == "" or any(name.casefold() in ID_NAMES for name in first)
    is_data = is_number(first[0]) or any(is_number(name) and not re.fullmatch(r"(19|20)\d\d", name) for name in first)
    if cells.options.header is None and is_data and not names_ids:
        raise ValueError(
            f"{cells.where(-1)}: {examples(first)} look like values, not column names. "
            f"Set the header option to say which they are. {SKIP_ADVICE}"
        )
    return cells.under_header()


def _typed(cells: Cells, names: pd.Index, text: set[str]) -> pd.DataFrame:
    """Columns that are numbers already are taken as one block, which is what makes wide tables quick."""
    frame = cells.frame
    is_number = np.array([dtype.kind in "fiu" for dtype in frame.dtypes], bool)
    block = frame.loc[:, is_number & frame.columns.isin(names) & ~frame.columns.isin(text)].astype(np.float64)
    rest = {
        name: (as_text if name in text else as_numbers_or_text)(cells, frame[name])
        for name in names.drop(block.columns)
    }
    return pd.concat([pd.DataFrame(rest, frame.index), checked_numbers(cells, block)], axis=1)


def _refuse_totals(cells: Cells, frame: pd.DataFrame) -> None:
    if len(frame) > 2 and re.fullmatch(r"(?i)(grand )?(totals?|sum):?", str(frame.index[-1])):
        numbers = frame.select_dtypes(float)
        if np.isclose(numbers.iloc[:-1].sum(), numbers.iloc[-1], rtol=1e-3, atol=0).any():
            raise ValueError(f"{cells.where(len(frame) - 1)}: this is a row of totals, not a node. Remove it.")
