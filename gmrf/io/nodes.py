"""Node tables: finding the ids, and giving every other column its type."""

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
from gmrf.io.tables import read_cells

_ID_NAMES = ("node", "node_id", "id")
_LIKE_AN_ID = re.compile(
    r"(?i)(?!parent)((.*[_ .]|geo)?(id|fips)|.*(?-i:[a-z]I[dD])|.+[_ .]code|county|tract|zip|ward|station|site)\d*"
)


def read_nodes(
    path: PathLike,
    id_column: str | None = None,
    columns: Iterable[str] | None = None,
    text: Iterable[str] = (),
    repeats: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """A table indexed by id, from text, Excel, Parquet or an OGB folder.

    Ids stay as typed. Every other column is float64 or text, with NaN where a cell is unknown.

    Args:
        id_column: by default the one called node, node_id or id, or else the first that is not row numbers.
        columns: the ones to read, named in any letter case and returned under these names; by default all.
        text: columns that stay text even if they look like numbers, such as class codes.
        repeats: whether an id may have several rows, as in a panel.
        options: see `TableOptions`.
    """
    path, text = Path(path), _listed(text)
    named = {str(name).strip().casefold() for name in (*_ID_NAMES, id_column, *text)}

    def stays_text(names: list[str]) -> set[str]:
        firsts = names[: 1 if names[0] else 2]
        return {*firsts, *(name for name in names if name.casefold() in named or _LIKE_AN_ID.fullmatch(name))}

    cells = _with_names(read_cells(path, TableOptions(**options), "nodes", stays_text))
    if cells.frame.empty:
        raise ValueError(f"{path} has a header but no rows.")
    names = cells.frame.columns
    ids = pd.Index(cells.ids(_id_column(cells) if id_column is None else id_column))
    if not repeats and not ids.is_unique:
        again = ids.duplicated()
        raise ValueError(
            f"{cells.where(int(again.argmax()))}: ids appear more than once in column {ids.name!r}: "
            f"{examples(ids[again].unique())}. If the ids are in another column, set the id_column option."
        )

    asked = names.drop([ids.name, ""], errors="ignore") if columns is None else pd.Index(_listed(columns)).unique()
    found = asked if columns is None else [find_column(names, name, path) for name in asked]
    frame = _typed(cells, pd.Index(found).unique(), {find_column(names, name, path) for name in text})[found]
    frame = frame.set_axis(asked, axis=1).set_axis(ids.rename(ids.name or None))
    _refuse_totals(cells, frame)
    return frame


def _listed(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _with_names(cells: Cells) -> Cells:
    if cells.line is None or cells.options.header is False:
        return cells
    first = (cells.frame.columns if cells.has_header else cells.frame.iloc[0]).tolist()
    is_number = re.compile("|".join(pattern.removeprefix("(?i)") for pattern in NUMBER.values()), re.I).fullmatch
    # Years can be column names, but not if the ids' own name is missing from the row.
    names_ids = first[0] == "" or any(name.casefold() in _ID_NAMES for name in first)
    is_data = is_number(first[0]) or any(is_number(name) and not re.fullmatch(r"(19|20)\d\d", name) for name in first)
    if cells.options.header is None and is_data and not names_ids:
        raise ValueError(
            f"{cells.where(-1)}: {examples(first)} look like values, not column names. "
            f"Set the header option to say which they are. {SKIP_ADVICE}"
        )
    return cells.under_header()


def _id_column(cells: Cells) -> str:
    """The one with a usual name, or the first; but not the row numbers that a filtered DataFrame leaves."""
    frame, names = cells.frame, cells.frame.columns.tolist()
    if usual := [name for wanted in _ID_NAMES for name in names if name.casefold() == wanted]:
        return usual[0]
    if names[0] or len(names) < 2 or not (numerals := frame[""].astype(str)).str.fullmatch(r"0|[1-9]\d{0,8}").all():
        return names[0]
    rows = numerals.astype(int).to_numpy()
    is_run = (np.diff(rows) == 1).all()
    if is_run and rows[0] <= 1 and cells.line is not None:  # as pandas and R number a whole table in text
        return ""
    is_dense = rows.max() < 10 * len(rows)  # as row numbers are, and codes such as FIPS are not
    for name in [*filter(_LIKE_AN_ID.fullmatch, names), *names[1:2] * int(is_dense)]:
        values = frame[name].astype(str)
        is_text = not values.str.fullmatch(NUMBER["."]).any()
        if not values.is_unique or values.isna().any() or values.eq("").any():
            continue
        if _LIKE_AN_ID.fullmatch(name):
            is_sure = is_dense or ((is_run or re.search(r"(?i)fips|geoid", name)) and not values.isin(numerals).any())
        elif is_text or (values.str.isdecimal().all() and (np.diff([rows, values.astype(float)]) > 0).all()):
            is_sure = is_text and not re.search(r"(?i)name|parent", name)
        else:
            continue
        if is_sure:
            return name
        raise ValueError(
            f"{cells.path}: the ids may be the unnamed first column ({examples(numerals)}) or, if those are row "
            f"numbers, column {name!r}. Set the id_column option to '' or to {name!r}."
        )
    return ""


def _typed(cells: Cells, names: pd.Index, text: set[str]) -> pd.DataFrame:
    """Columns that are numbers already are taken as one block, which is what makes wide tables quick."""
    frame = cells.frame
    is_number = np.array([dtype.kind in "fiu" for dtype in frame.dtypes])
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
