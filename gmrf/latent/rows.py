"""A table as terms read it: columns that have been checked, and the way from its rows to nodes or levels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_numeric_dtype
from scipy import sparse

from gmrf.graph import Graph
from gmrf.graph.ids import as_ids, locate
from gmrf.graph.operators import normalized_adjacency
from gmrf.graph.wild_values import listing, reported, wild_values
from gmrf.io import find_column


@dataclass(frozen=True, eq=False)
class Rows:
    """The fitted table, followed by any `new` rows to predict. Only the former may set a scale or a reference.

    Attributes:
        scale: the outcome's standard deviation, for priors that follow it; 1 for counts.
        weak, vague: in units of that, the prior scale of a std; and of the intercept and each slope's effect.
        is_labelled: if it is given, the times after its last row count as new, so that forecasts leave a fit alone.
    """

    fitted: pd.DataFrame
    scale: float = 1.0
    new: pd.DataFrame | None = None
    weak: float = 2.5
    vague: float = 100.0
    is_labelled: np.ndarray | None = None

    def __len__(self) -> int:
        return sum(map(len, self._tables))

    @property
    def _tables(self) -> list[pd.DataFrame]:
        return [self.fitted] if self.new is None else [self.fitted, self.new]

    def column(self, name: Any, *, allow_missing: bool = False) -> pd.Series:
        """A column, or a level of the index. An empty cell is an error."""
        column = pd.concat([_column(table, name) for table in self._tables])
        if not allow_missing and column.hasnans:
            raise ValueError(f"Column {name!r} is empty at row {row_name(column.index, column.isna().argmax())}.")
        return column

    def holds_numbers(self, name: Any) -> bool:
        column = _column(self.fitted, name)
        return is_numeric_dtype(column) or infer_dtype(column) in (*_DATES, "integer", "floating", "decimal")

    def finite_numbers(self, name: Any, *, allow_missing: bool = False) -> np.ndarray:
        """(rows,) floats; dates count as days."""
        column = self.column(name, allow_missing=allow_missing)
        if infer_dtype(column) in _DATES:
            column = (pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)
        numbers = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
        if (is_bad := ~np.isfinite(numbers) & column.notna().to_numpy()).any():
            row, cell = row_name(column.index, is_bad.argmax()), column[is_bad].tolist()[0]
            raise ValueError(f"Column {name!r} must hold finite numbers, but row {row} has {cell!r}.")
        return numbers

    def numbers(self, name: Any, *, allow_missing: bool = False) -> np.ndarray:
        """As `finite_numbers`, but a code for unknown, such as −9999, is an error."""
        codes, others = wild_values(numbers := self.finite_numbers(name, allow_missing=allow_missing))
        column = self.column(name, allow_missing=True)
        cells = listing(numbers[is_wild := np.isin(numbers, codes or others)], column.index[is_wild])
        if codes:
            raise ValueError(f"Column {name!r} has what looks like a code for unknown: {cells}. Replace it with NaN.")
        reported(
            [f"Column {name!r} has values far from all its others, which are fitted as given: {cells}."] * bool(others)
        )
        return numbers

    def nodes(self, graph: Graph, over: Any = None) -> sparse.csr_array:
        """(rows, nodes) with a 1 at each row's node, whose id is in the column `over` or else in the index."""
        normalized_adjacency(graph)
        if over is None and graph.mistakes_row_numbers_for_ids(self.fitted.index):
            raise ValueError(
                "The table is indexed by row number. Index it by node, or name the column of nodes in over."
            )
        places = [_places(graph, table, over) for table in self._tables]
        return one_hot(np.concatenate(places), graph.num_nodes)

    def levels(self, over: Any) -> tuple[sparse.csr_array, pd.Index]:
        """(rows, levels) with a 1 at each row's value in a column, and the sorted values."""
        codes, levels = pd.factorize(self.column(over), sort=True)
        return one_hot(codes, len(levels)), pd.Index(np.asarray(levels))

    def times(self, over: Any) -> tuple[sparse.csr_array, np.ndarray, np.ndarray]:
        """As `levels`, for numbers or dates; and which of the times were fitted."""
        times, codes = np.unique(self.numbers(over), return_inverse=True)
        fitted = codes[: len(self.fitted)]
        if self.is_labelled is not None:
            fitted = fitted[fitted <= fitted[self.is_labelled].max()]
        return one_hot(codes, len(times)), times, np.isin(np.arange(len(times)), fitted)


_DATES = ("datetime64", "datetime", "date")


def one_hot(codes: np.ndarray, size: int) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)), (len(codes), size))


def row_name(index: pd.Index, row: Any) -> str:
    """A row's label for a message; and its position, if other rows share that label."""
    return repr(index[[row]].tolist()[0]) + ("" if index.is_unique else f" (position {row})")


def node_of_each_row(table: pd.DataFrame, over: Any) -> pd.Index:
    return as_ids(table.index if over is None else _column(table, over))


def _places(graph: Graph, table: pd.DataFrame, over: Any) -> np.ndarray:
    ids = node_of_each_row(table, over)
    try:
        return locate(graph.nodes, ids, "the table", "the graph")
    except ValueError as error:
        row = np.argmin(ids.isin(graph.nodes) | ids.astype(str).isin(graph.nodes.astype(str)))
        raise ValueError(f"The node of row {row_name(table.index, row)} is not in the graph. {error}") from None


def _column(table: pd.DataFrame, name: Any) -> pd.Series:
    if name in table.columns:
        return table[name]
    if name in table.index.names:
        return pd.Series(table.index.get_level_values(name), table.index)
    return table.rename(columns=str)[find_column(map(str, table.columns), name)]
