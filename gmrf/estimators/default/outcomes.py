"""Several outcomes in one fit: each gets the others as features, with their own gaps filled in first."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone

from gmrf.estimators.data import NodeData
from gmrf.estimators.features import feature_table
from gmrf.graph import Graph
from gmrf.graph.values import node_columns
from gmrf.summary import Summary

MAX_OUTCOMES = 50


def has_several(y: Any) -> bool:
    return np.ndim(y) == 2 and np.shape(y)[1] > 1


@dataclass(frozen=True)
class Outcomes:
    """By name, each outcome's own regressor, and the one that fills its gaps for the others.

    A filler sees no other outcome, so no label finds its way into the features of its own regressor.
    """

    regressors: dict[Any, Any]
    fillers: dict[Any, Any]
    is_pandas: bool

    @classmethod
    def fit(cls, regressor: Any, graph: Graph, X: Any, Y: Any, noise_std: Any) -> "Outcomes":
        table = _columns(graph, Y, "y")
        if table.shape[1] > MAX_OUTCOMES or table.columns.has_duplicates:
            raise ValueError(f"y must have at most {MAX_OUTCOMES} columns, each with a name of its own.")
        if isinstance(X, pd.DataFrame) and (both := X.columns.intersection(table.columns).tolist()) and _is_named(Y):
            raise ValueError(f"{both} cannot be both features and outcomes.")
        errors = _columns(graph, noise_std, "noise_std", table.columns) if np.ndim(noise_std) == 2 else None
        if empty := table.columns[table.count() == 0].tolist():
            raise ValueError(f"The outcomes {empty} have no known value, so there is nothing to learn from.")

        def fitted(name: Any, features: Any) -> Any:
            return clone(regressor).fit(graph, features, table[name], noise_std if errors is None else errors[name])

        fillers = {name: fitted(name, X) for name in table}
        filled = pd.DataFrame({name: filler.predict() for name, filler in fillers.items()})
        tidy = fillers[table.columns[0]].data_.X
        regressors = {name: fitted(name, _joined(graph, tidy, filled.drop(columns=name))) for name in table}
        return cls(regressors, fillers, isinstance(Y, pd.DataFrame) or isinstance(X, pd.DataFrame))

    @property
    def data(self) -> NodeData:
        """That of the first outcome, with the user's features alone."""
        return next(iter(self.fillers.values())).data_

    def each(self, ask: Callable[..., Any], graph: Any, X: Any, Y: Any) -> list[Any]:
        """`ask(regressor, graph, X, y)` of every outcome."""
        if graph is None and X is None and Y is None:
            return [ask(regressor, None, None, None) for regressor in self.regressors.values()]
        data = self.data.updated(graph, X, None)
        given = dict.fromkeys(self.fillers) if Y is None else self.aligned(data.graph, Y, "y")
        filled = pd.DataFrame(
            {name: filler.predict(data.graph, data.X, given[name]) for name, filler in self.fillers.items()},
            data.graph.nodes,
        )
        return [
            ask(regressor, data.graph, _joined(data.graph, data.X, filled.drop(columns=name)), given[name])
            for name, regressor in self.regressors.items()
        ]

    def aligned(self, graph: Graph, values: Any, name: str) -> pd.DataFrame:
        return _columns(graph, values, name, pd.Index(list(self.regressors)))

    def table(self, columns: Any) -> Any:
        """One Series for each outcome, in the shape that y had."""
        table = pd.concat(columns, axis=1, keys=list(self.regressors))
        return table if self.is_pandas else table.to_numpy()

    def summary(self) -> Summary:
        parts = {name: regressor.summary() for name, regressor in self.regressors.items()}
        first = next(iter(parts.values()))
        shared = {key: first[key] for key in ("task", "nodes", "edges")} | {"features": len(self.data.encoder.names)}
        keys = ["labels", "route", "alpha", "held-out R²"]
        figures = pd.DataFrame([[part.facts.get(key) for key in keys] for part in parts.values()], list(parts), keys)
        tables = {f"{title} of {name}": rows for name, part in parts.items() for title, rows in part.tables.items()}
        notes = dict.fromkeys(note for fit in self.fillers.values() for note in fit.data_.notes)
        title = f"GraphRegressor for {', '.join(map(str, parts))}"
        return Summary(title, shared, {"outcomes": figures} | tables, tuple(notes))


def _is_named(values: Any) -> bool:
    return isinstance(values, pd.DataFrame) and not isinstance(values.columns, pd.RangeIndex)


def _columns(graph: Graph, values: Any, name: str, wanted: pd.Index | None = None) -> pd.DataFrame:
    """Floats by node. If the columns have names, they are matched with the `wanted` ones by those."""
    if wanted is not None and _is_named(values) and not isinstance(wanted, pd.RangeIndex):
        if absent := wanted.difference(values.columns).tolist():
            raise ValueError(f"{name} lacks the outcomes {absent}.")
        values = values[wanted]
    numbers = node_columns(graph, values, name, allow_missing=True)
    if wanted is not None and numbers.shape[1] != len(wanted):
        raise ValueError(f"{name} must have a column for each of {len(wanted)} outcomes, not {numbers.shape[1]}.")
    return pd.DataFrame(numbers, graph.nodes, getattr(values, "columns", None) if wanted is None else wanted)


def _joined(graph: Graph, X: Any, others: pd.DataFrame) -> Any:
    if sparse.issparse(X := feature_table(graph, X)):
        return sparse.hstack([X, sparse.csr_array((others - others.mean()) / others.std().replace(0, 1))], "csr")
    table = X.set_axis(graph.nodes) if isinstance(X, pd.DataFrame) else pd.DataFrame(X, graph.nodes).add_prefix("x")
    return pd.concat([table, others.add_prefix("outcome ")], axis=1)
