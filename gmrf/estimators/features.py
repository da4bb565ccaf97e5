"""Features as people have them, turned into a complete, standardised matrix of numbers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_numeric_dtype
from scipy.sparse import csr_array, issparse

from gmrf.estimators.dates import as_days, date_format, wild_dates
from gmrf.graph import Graph
from gmrf.graph.ids import examples
from gmrf.graph.shapes import without_shapes
from gmrf.graph.values import node_columns
from gmrf.graph.wild_values import blanked, listing, reported

MAX_CATEGORIES = 1000
MAX_DENSE_CELLS = 10**9
NUMBER_KINDS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}


@dataclass(frozen=True)
class FeatureEncoder:
    """Text is one-hot encoded, an empty cell gets its column's mean, and columns get mean 0 and variance 1.

    Dates count as days. A sparse matrix stays sparse and unscaled. No label is ever seen.

    Attributes:
        columns: the columns of X; `categories` has the values of those that hold text.
        names, means, scales: of the encoded columns.
        notes: what was imputed or encoded.
        dates: each column of dates, with its format.
        kept: if most columns of a sparse matrix are empty, as with hashed features, the positions of the others.
    """

    columns: tuple[Any, ...] | range
    categories: dict[Any, tuple[str, ...]]
    names: tuple[str, ...]
    means: np.ndarray
    scales: np.ndarray
    is_sparse: bool
    has_names: bool
    notes: tuple[str, ...]
    dates: tuple[tuple[Any, str], ...] = ()
    kept: np.ndarray | None = None

    @classmethod
    def fit(cls, graph: Graph, X: Any) -> "FeatureEncoder":
        """For X from `feature_table`."""
        if issparse(X):
            used = np.unique(X.indices)
            kept = used if X.shape[1] > 2 * len(used) + MAX_CATEGORIES else None
            names = tuple(f"x{position}" for position in (range(X.shape[1]) if kept is None else kept))
            return cls(
                range(X.shape[1]), {}, names, np.zeros(len(names)), np.ones(len(names)), True, False, (), (), kept
            )

        has_names = isinstance(X, pd.DataFrame)
        columns = tuple(X.columns) if has_names else tuple(f"x{position}" for position in range(X.shape[1]))
        texts = [name for name in columns if has_names and _is_text(X[name])]
        dates = tuple(_date_formats(X).items()) if has_names else ()
        categories = {name: _categories(X[name]) for name in texts if name not in dict(dates)}
        names = tuple(
            f"{name}" if value is None else f"{name}={value}"
            for name in columns
            for value in categories.get(name, [None])
        )
        check_dense_size(graph.num_nodes, len(names))
        values = _numbers(graph, X, categories, dict(dates))
        means, scales = np.zeros(len(names)), np.ones(len(names))
        for position, column in enumerate(values.T):
            known = column[~np.isnan(column)]
            if len(known):
                is_constant = np.ptp(known) <= 1e-14 * np.abs(known).max()
                means[position], scales[position] = (known[0], np.inf) if is_constant else (known.mean(), known.std())

        gaps = np.asarray(pd.isna(X)).sum(axis=0)
        notes = [f"One-hot encoded {name} ({len(values)} values)." for name, values in categories.items()]
        notes += [f"Took the dates in {name} as a number, in days." for name, _ in dates]
        if gaps.any():
            incomplete = examples([name for name, count in zip(columns, gaps, strict=True) if count])
            notes.append(f"Imputed {gaps.sum():,} empty feature cells with their column's mean, in {incomplete}.")
        return cls(columns, categories, names, means, scales, False, has_names, tuple(notes), dates)

    def matched(self, X: Any) -> Any:
        """X from `feature_table`, with the columns that were fitted, by name if both have names."""
        if self.has_names and isinstance(X, pd.DataFrame):
            if absent := [name for name in self.columns if name not in X.columns]:
                raise ValueError(f"X lacks features that the model was fitted with: {examples(absent)}.")
            return X[list(self.columns)]
        if not self.columns:
            return np.empty((X.shape[0], 0))
        if X.shape[1] != len(self.columns):
            raise ValueError(f"X has {X.shape[1]} features, but the model was fitted with {len(self.columns)}.")
        return pd.DataFrame(X, columns=self.columns) if self.categories else X

    def unseen(self, X: Any) -> tuple[str, ...]:
        """Notes, and warnings, of the categories in `matched` X that were not fitted."""
        new = {
            name: pd.Index(X[name].dropna().astype(str)).difference(known) for name, known in self.categories.items()
        }
        return reported(
            [
                f"Feature {name!r} has values that the fit never saw, which count as empty cells: {examples(values)}."
                for name, values in new.items()
                if len(values)
            ]
        )

    def transform(self, graph: Graph, X: Any) -> Any:
        """(nodes, len(names)) float64 for `matched` X: CSR if it was fitted on a sparse matrix, else dense."""
        if self.is_sparse:
            X = csr_array(X, dtype=np.float64)
            return X if self.kept is None else _with_columns(X, self.kept)
        values = (_numbers(graph, X, self.categories, dict(self.dates)) - self.means) / self.scales
        return np.nan_to_num(values, copy=False)


def feature_table(graph: Graph, X: Any) -> Any:
    """A copy of X in the graph's order: a DataFrame, a CSR matrix or a (nodes, features) float array.

    The shapes of a map are no feature, and are left out.
    """
    if X is None:
        return np.empty((graph.num_nodes, 0))
    X = graph.align(without_shapes(X.to_frame() if isinstance(X, pd.Series) else X), "X")
    if issparse(X):
        X = csr_array(X, dtype=np.float64, copy=True)
        X.sum_duplicates()
        if not np.isfinite(X.data).all():
            row = X.tocoo().row[np.isfinite(X.data).argmin()]
            raise ValueError(f"Sparse X must be finite, but is not at row {row} (node {graph.nodes[row]}).")
        return X
    if isinstance(X, pd.DataFrame):
        if X.columns.has_duplicates:
            X = X.set_axis([f"{name}#{position}" for position, name in enumerate(X.columns)], axis=1)
        return X.copy(deep=False)  # pandas copies on write
    return node_columns(graph, X, "X", allow_missing=True).copy()


def without_wild_cells(graph: Graph, X: Any, dates: dict[Any, str] | None = None) -> tuple[Any, tuple[str, ...]]:
    """X from `feature_table`, with the mean of the rest of its column in each wild cell; and notes that name them.

    A wild date is emptied. `dates` has the formats that an encoder found, if there is one yet.
    """
    if issparse(X):
        return blanked(X, graph.nodes)
    table = X.loc[:, [not _is_text(column) for _, column in X.items()]] if isinstance(X, pd.DataFrame) else None
    given = X if table is None else table.to_numpy(np.float64, na_value=np.nan)
    numbers, notes = blanked(given, graph.nodes, getattr(table, "columns", None))
    if notes:
        is_wild = np.isnan(numbers) & ~np.isnan(given)
        for place in np.flatnonzero(is_wild.any(axis=0)):
            column = np.where(is_wild[:, place], np.nanmean(numbers[:, place]), numbers[:, place])
            X[np.s_[:, place] if table is None else table.columns[place]] = column
    for name, spelling in {} if table is None else (_date_formats(X) if dates is None else dates).items():
        if (is_wild := wild_dates(as_days(X[name], spelling))).any():
            cells = listing(X[name][is_wild].astype(str).tolist(), graph.nodes[is_wild])
            notes += reported([f"Took for unknown the dates in {name!r} that lie far from the rest: {cells}."])
            X[name] = X[name].mask(is_wild)
    return X, notes


def check_dense_size(rows: int, columns: int) -> None:
    if rows * columns > MAX_DENSE_CELLS:
        raise ValueError(
            f"{rows:,} nodes by {columns:,} dense features is past the limit of {MAX_DENSE_CELLS:,} cells. "
            "Use fewer features."
        )


def dense(features: Any) -> np.ndarray:
    """Encoded features as a NumPy array, if they fit."""
    check_dense_size(*features.shape)
    return features.toarray() if issparse(features) else features


def _with_columns(X: csr_array, kept: np.ndarray) -> csr_array:
    """X[:, kept], at the cost of the entries alone."""
    places = pd.Index(kept).get_indexer(X.indices)
    starts = np.r_[0, np.cumsum(places >= 0)][X.indptr].astype(np.int32)
    return csr_array((X.data[places >= 0], places[places >= 0].astype(np.int32), starts), (X.shape[0], len(kept)))


def _is_text(column: pd.Series) -> bool:
    return not is_numeric_dtype(column) and infer_dtype(column, skipna=True) not in NUMBER_KINDS


def _date_formats(X: pd.DataFrame) -> dict[Any, str]:
    return {name: spelling for name, column in X.items() if _is_text(column) and (spelling := date_format(column))}


def _categories(column: pd.Series) -> tuple[str, ...]:
    counts = column.dropna().astype(str).value_counts()
    is_number = pd.to_numeric(counts.index[: MAX_CATEGORIES + 1], errors="coerce").notna()
    if column.dtype != "category" and not is_number.all() and is_number.mean() > 0.9:
        word = counts.index[is_number.argmin()]
        raise ValueError(
            f"Feature {column.name!r} holds numbers, but node {(column == word).idxmax()} has {word!r}. "
            "Correct or empty that cell."
        )
    if len(counts) > MAX_CATEGORIES:
        raise ValueError(
            f"Feature {column.name!r} is text with {len(counts):,} different values, and at most "
            f"{MAX_CATEGORIES:,} can be encoded. Leave it out of the features."
        )
    return tuple(sorted(counts.index))


def _numbers(graph: Graph, X: Any, categories: dict[Any, tuple[str, ...]], dates: dict[Any, str]) -> np.ndarray:
    """X with text one-hot encoded. Empty cells, and categories that were not fitted, are NaN."""
    if not isinstance(X, pd.DataFrame) or not X.shape[1]:
        return np.asarray(dense(X), np.float64)
    blocks = []
    for name, column in X.items():
        if name in categories:
            codes = pd.Index(categories[name]).get_indexer(column.astype(str))[:, None]
            blocks.append(np.where(codes < 0, np.nan, codes == np.arange(len(categories[name]))))
        elif name in dates:
            blocks.append(as_days(column, dates[name])[:, None])
        else:
            blocks.append(node_columns(graph, column.set_axis(graph.nodes), f"Feature {name!r}", allow_missing=True))
    return np.hstack(blocks)
