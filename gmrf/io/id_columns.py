"""Which of a table's columns holds the ids of its nodes."""

import re

import numpy as np
import pandas as pd

from gmrf.graph.ids import examples
from gmrf.io.cells import Cells
from gmrf.io.columns import NUMBER

ID_NAMES = ("node", "node_id", "id")
LIKE_AN_ID = re.compile(
    r"(?i)(?!parent)((.*[_ .]|geo)?(id|fips)|.*(?-i:[a-z]I[dD])|.+[_ .]code|county|tract|zip|ward|station|site)\d*"
)
_LIKE_A_MAPS_ID = re.compile(r"(?i)|(f|g|object|area|poly)id|.*fips.*|(geo)?code|(.*_|area)?key|name")


def node_ids(cells: Cells, id_column: str | None, coordinates: list[str], repeats: bool) -> pd.Index:
    """Named as their column. Shapes and points need none, and are then numbered from 0, under no name."""
    if id_column is None and cells.shapes is None and not coordinates:
        id_column = _table_ids(cells)
    elif id_column is None:
        places = _places(cells, coordinates) if repeats else np.arange(len(cells.frame))
        if (id_column := _map_ids(cells.frame, places)) is None:
            return pd.Index(places)
    column = cells.ids(id_column)
    if cells.shapes is not None and column.dtype.kind in "fi" and (column % 1 == 0).all():
        column = column.astype(np.int64)  # a shapefile often stores whole numbers as floats
    ids = pd.Index(column)
    if not repeats and not ids.is_unique:
        again = ids.duplicated()
        raise ValueError(
            f"{cells.where(int(again.argmax()))}: ids appear more than once in column {ids.name!r}: "
            f"{examples(ids[again].unique())}. If the ids are in another column, set the id_column option."
        )
    return ids


def is_like_an_id(name: str) -> bool:
    """Whether a map's column is named as one that tells its shapes apart."""
    return name.casefold() in ID_NAMES or bool(LIKE_AN_ID.fullmatch(name) or _LIKE_A_MAPS_ID.fullmatch(name))


def _places(cells: Cells, coordinates: list[str]) -> np.ndarray:
    """(rows,) a number for each different shape or point."""
    keys = cells.frame[coordinates] if coordinates else cells.shapes.to_wkb().to_frame()
    return keys.groupby(list(keys), sort=False, dropna=False).ngroup().to_numpy()


def _map_ids(frame: pd.DataFrame, places: np.ndarray) -> str | None:
    """Of the columns that are named like ids and have one value for each place: a usual name, then codes in text."""

    def rank(name: str) -> tuple[bool, ...]:
        folded = name.casefold()
        return folded not in ID_NAMES, folded in ("", "name"), frame[name].dtype != "str", "_" in name

    for name in sorted(filter(is_like_an_id, frame.columns), key=rank):
        is_measured = frame[name].dtype.kind == "f" and (frame[name] % 1 > 0).any()
        if not is_measured and np.array_equal(pd.factorize(frame[name].astype(str).replace("", None))[0], places):
            return name
    return None


def _table_ids(cells: Cells) -> str:
    """The one with a usual name, or the first; but not the row numbers that a filtered DataFrame leaves."""
    frame, names = cells.frame, cells.frame.columns.tolist()
    if usual := [name for wanted in ID_NAMES for name in names if name.casefold() == wanted]:
        return usual[0]
    if names[0] or len(names) < 2 or not (numerals := frame[""].astype(str)).str.fullmatch(r"0|[1-9]\d{0,8}").all():
        return names[0]
    rows = numerals.astype(int).to_numpy()
    is_run = (np.diff(rows) == 1).all()
    if is_run and rows[0] <= 1 and cells.line is not None:  # as pandas and R number a whole table in text
        return ""
    is_dense = rows.max() < 10 * len(rows)  # as row numbers are, and codes such as FIPS are not
    for name in [*filter(LIKE_AN_ID.fullmatch, names), *names[1:2] * int(is_dense)]:
        values = frame[name].astype(str)
        is_text = not values.str.fullmatch(NUMBER["."]).any()
        if not values.is_unique or values.isna().any() or values.eq("").any():
            continue
        if LIKE_AN_ID.fullmatch(name):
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
