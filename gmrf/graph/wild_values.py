"""Numbers that cannot be meant: codes for "unknown" such as −9999, and slips far beyond the rest of their column.

Everything is judged on a column's distinct values, so a code counts once however many cells hold it. The longer
a column's own tail, the further out a value must lie, so true heavy tails pass.
"""

import re
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, issparse

FAR = 5.0  # ranges of the other values: about 40 standard deviations of a normal column
MAX_WILD_SHARE = 0.05
MIN_CELLS = 10
MAX_CODES, MAX_NAMED, MAX_LEVELS = 5, 20, 25
HUGE = 1e19  # fill values, such as 1e20, netCDF's 9.97e36 and the ends of float32, lie beyond
_CODE = re.compile(r"-?9{2,}(\.9+)?|-?9{2,}[78]|(?:-|(?=[678]))([1-8])\2{2,}|-3276[78]|32767|65535|-?214748364[78]")
RECURRING = "Used as given the {} that lie far from the rest but recur: {}. If they mean unknown, mark them missing."


class DataWarning(UserWarning):
    """Some values were not used as they were given, or perhaps should not have been."""


def wild_values(column: np.ndarray, also_usual: Sequence[float] = ()) -> tuple[list[float], list[float]]:
    """The codes in a column, and its other far values. `also_usual` are values that count as part of it."""
    known = column[np.isfinite(column)]
    if len(known) < MIN_CELLS and not len(also_usual):
        return [], []
    values, codes = _without_codes(np.union1d(known, also_usual))
    # -1 and -9 are often meant, so they must recur, alone below zero, and well clear of many values.
    is_alone = len(values) > MAX_LEVELS and values[0] in (-1, -9) and values[1] > 10 * np.median(np.diff(values))
    if is_alone and (known == values[0]).sum() > 2:
        values, codes = values[1:], [*codes, float(values[0])]
    most = max(1, int(MAX_WILD_SHARE * len(values)))
    # Each tail is judged without the other, which may be wild too.
    high = _far_above(values[most:] if len(values) > 2 * MIN_CELLS else values, most)
    low = -_far_above(-values[: len(values) - len(high)][::-1], most)
    return codes, np.r_[low, high].tolist()


def slips(column: np.ndarray, far: list[float]) -> list[float]:
    """The `far` values that are too rare to be meant. Among a few levels, one that recurs is another level."""
    if not far:
        return []
    values, counts = np.unique(column[np.isfinite(column)], return_counts=True)
    most = 2 if len(values) <= MAX_LEVELS else max(2, MAX_WILD_SHARE * counts.sum())
    return values[np.isin(values, far) & (counts <= most)].tolist()


def blanked(X: Any, nodes: Any, names: Any = None) -> tuple[Any, tuple[str, ...]]:
    """A dense matrix with NaN in its wild cells, or a CSR matrix with 0 there; and notes that name them."""
    wild, kept = [np.empty((2, 0), int)], [np.empty((2, 0), int)]
    for column, rows, values, also_usual in _sparse_suspects(X) if issparse(X) else _dense_columns(X):
        codes, far = wild_values(values, also_usual)
        unknown = codes + slips(values, far)
        for found, listed in [(wild, unknown), (kept, [value for value in far if value not in unknown])]:
            # A sparse column's zero may be far, and yet in none of its cells.
            if listed and len(places := np.flatnonzero(np.isin(values, listed))):
                found.append(np.array([places if rows is None else rows[places], np.full(len(places), column)]))

    def named(found: list[np.ndarray]) -> str:
        rows, columns = np.hstack(found)
        return listing(X[rows, columns], nodes[rows], [at if names is None else names[at] for at in columns.tolist()])

    notes = [RECURRING.format("cells", named(kept))] if kept[1:] else []
    if wild[1:]:
        notes.append(f"Took for unknown the cells that lie far outside their columns: {named(wild)}.")
        X = X.copy()
        X[tuple(np.hstack(wild))] = 0 if issparse(X) else np.nan
    return X, reported(notes)


def listing(values: Any, nodes: Any, columns: Any = None) -> str:
    """Cells by name, as in "-9999 in 'age' at node '01003'"."""
    places = [""] * MAX_NAMED if columns is None else [f" in {name!r}" for name in columns[:MAX_NAMED]]
    shown = [value if isinstance(value, str) else f"{value:.12g}" for value in values[:MAX_NAMED]]
    cells = zip(shown, places, nodes[:MAX_NAMED].tolist(), strict=False)
    rest = f"; and {len(values) - MAX_NAMED:,} more" if len(values) > MAX_NAMED else ""
    return "; ".join(f"{value}{place} at node {node!r}" for value, place, node in cells) + rest


def reported(notes: Sequence[str]) -> tuple[str, ...]:
    """The notes, of which the caller is warned too."""
    for note in notes:
        warnings.warn(note, DataWarning, stacklevel=2)
    return tuple(notes)


def _dense_columns(X: np.ndarray) -> Any:
    return ((place, None, X[:, place], ()) for place in np.flatnonzero(((X != 0) & (X != 1)).any(axis=0)))


def _sparse_suspects(X: csr_array) -> Any:
    """The columns with a code, or with an entry far above their usual one.

    A few entries say little, so for such a column the usual entry of the whole matrix counts too, if it is smaller.
    """
    sizes, owners = np.abs(X.data), pd.factorize(X.indices)[0]
    if not sizes.any():
        return
    pooled, counts = np.median(sizes[sizes > 0][:: 1 + len(sizes) // 100_000]), np.bincount(owners)
    usual = np.minimum(pooled, np.exp(np.bincount(owners, np.log(np.where(sizes > 0, sizes, pooled))) / counts))
    whole = np.trunc(X.data)
    codes = list(filter(_is_code, np.unique(whole[sizes >= 99]).tolist()))
    entries = np.flatnonzero(np.isin(owners, owners[(sizes > 10 * FAR * usual[owners]) | np.isin(whole, codes)]))
    entries = entries[np.argsort(owners[entries], kind="stable")]
    for part in np.split(entries, np.flatnonzero(np.diff(owners[entries])) + 1) if len(entries) else []:
        also_usual = (0, usual[owners[part[0]]]) if len(part) < MIN_CELLS else (0,)
        yield X.indices[part[0]], np.searchsorted(X.indptr, part, "right") - 1, X.data[part], also_usual


def _is_code(value: float) -> bool:
    return abs(value) >= 99 and bool(_CODE.fullmatch(f"{value:.7g}" if value % 1 else f"{value:.0f}"))


def _without_codes(values: np.ndarray) -> tuple[np.ndarray, list[float]]:
    """A code ends its column, and has the opposite sign to the rest or stands well apart from them."""

    def count_codes(ends: np.ndarray) -> int:
        return next((place for place, value in enumerate(ends) if not _is_code(value)), len(ends))

    fills, sizes = [], np.abs(values)
    is_huge = sizes > HUGE
    if 0 < is_huge.sum() <= min(MAX_CODES, len(values) - 1) and sizes[~is_huge].max() < 1e-6 * sizes[is_huge].min():
        fills, values = values[is_huge].tolist(), values[~is_huge]
    low = min(count_codes(values[:MAX_CODES]), len(values) - 1)
    high = min(count_codes(values[::-1][:MAX_CODES]), len(values) - 1 - low)
    rest, codes = values[low : len(values) - high], []
    for sign, ends in [(-1, values[:low][::-1]), (1, values[len(values) - high :])]:
        inner = sign * rest[::sign]
        for value in ends.tolist():
            is_opposite = inner[-1] <= 0 < sign * value and (len(inner) > 1 or sign < 0)
            if is_opposite or _is_apart(inner, np.array([len(inner)]), sign * value, 1)[0]:
                codes.append(value)
            else:
                inner = np.r_[inner, sign * value]
    return values[~np.isin(values, codes)] if codes else values, codes + fills


def _far_above(values: np.ndarray, most: int) -> np.ndarray:
    """The last of ascending `values`, at most so many, that lie far above those before them."""
    counts = np.arange(max(2, len(values) - most), len(values))
    is_far = _is_apart(values, counts, values[counts], FAR)
    return values[counts[is_far.argmax()] :] if is_far.any() else values[:0]


def _is_apart(values: np.ndarray, counts: np.ndarray, candidates: Any, ranges: float) -> np.ndarray:
    """Whether each candidate lies so many `ranges` above the first `counts` ascending values, or more if need be."""
    low, middle, high, top = (values[np.rint(share * (counts - 1)).astype(int)] for share in (0.25, 0.5, 0.75, 1))
    tail = np.maximum(1, (top - middle) / np.where(high > low, 2 * (high - low), np.inf))
    if values[0] >= 0:  # sizes and counts, whose tails can be long on a logarithmic scale too
        tail = np.maximum(tail, (top / np.where(middle > 0, middle, np.inf)) ** 2 / 5)
    doubt = np.clip((30 / counts) ** 2, 1, 20)  # the range of a few values says little
    return (counts > 1) & ((candidates - top) / (ranges * tail * doubt) > top - values[0])
