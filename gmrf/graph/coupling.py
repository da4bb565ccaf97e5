"""The operator I − Σₜ αₜ Sₜ of a graph, and the checks on α that make it positive definite."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from gmrf.graph.graph import Graph
from gmrf.graph.operators import normalized_adjacency
from gmrf.linalg.boundary import is_traced
from gmrf.linalg.operators import Shifted


def checked_alphas(graph: Graph, alpha: Any, name: str = "alpha") -> tuple[Any, ...]:
    """One α for all edges, or one for each of `graph.edge_types`, from a number, a mapping or a sequence."""
    if isinstance(alpha, Mapping | pd.Series):
        alphas = by_edge_type(graph, alpha, name)
    elif isinstance(alpha, list | tuple) or np.ndim(alpha) > 0:
        alphas = tuple(alpha)
        if len(alphas) != max(1, len(graph.edge_types)):
            raise ValueError(f"{name} has {len(alphas)} values, for {len(graph.edge_types)} edge types.")
    else:
        alphas = (alpha,)
    for value in alphas:
        if not is_traced(value) and (value is None or isinstance(value, str) or not -1 < value < 1):
            raise ValueError(f"{name} must be a number strictly between -1 and 1, not {value!r}.")
    return tuple(value if is_traced(value) else float(value) for value in alphas)


def by_edge_type(graph: Graph, alpha: Any, name: str = "alpha") -> tuple[Any, ...]:
    """The values of a mapping, in the order of `graph.edge_types`."""
    if set(alpha.keys()) != set(graph.edge_types):
        raise ValueError(f"{name} is given for {list(alpha.keys())}, but the edge types are {list(graph.edge_types)}.")
    return tuple(alpha[kind] for kind in graph.edge_types)


def single_alpha(graph: Graph, alpha: Any, name: str = "alpha") -> Any:
    """`checked_alphas`, for a method that has one α for all edges."""
    first, *others = checked_alphas(graph, alpha, name)
    if others:
        raise ValueError(f"{name} must be one number here, not one for each edge type.")
    return first


def unit_precision(graph: Graph, alpha: Any, columns: int = 1) -> Shifted:
    """`field_precision`, for a user's `alpha`."""
    return field_precision(graph, checked_alphas(graph, alpha), columns)


def field_precision(graph: Graph, alphas: Any, columns: int = 1) -> Shifted:
    """Γ/β = I − Σₜ αₜ Sₜ, on the rows of `normalized_adjacency(graph)`, for so many `columns` at once.

    `alphas` is (types,), or (types, columns) for other α in each column.
    """
    return Shifted(normalized_adjacency(graph).for_width(columns).matrices(len(alphas)), tuple(alphas))


def condition_bound(precision: Shifted) -> float:
    """The largest condition number that `unit_precision` can have; infinite if α is traced."""
    if is_traced(precision.weights):
        return np.inf
    largest = np.abs(precision.weights).max()
    return float((1 + largest) / (1 - largest))
