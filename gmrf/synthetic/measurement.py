"""How alike neighbours are, by the measures that papers report."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_numeric_dtype
from scipy.sparse import coo_array, csr_array
from scipy.special import entr

from gmrf.checks import checked_choice
from gmrf.graph import Graph
from gmrf.graph.values import node_columns

FEW_VALUES = 20


def measures(graph: Graph, y: Any, task: str = "auto") -> pd.Series:
    """The homophily of (nodes,) values. Nodes whose value is NaN or None are left out, with their edges.

    Args:
        task: "classification" or "regression". By default, text, booleans and categories are classes, and so are
            whole numbers with at most 20, or √nodes, different values.

    Returns:
        For classes, whose edges count alike: `edge`, `node` and `adjusted` homophily and label `informativeness`
        (Platonov et al., arXiv 2209.06177). For numbers, whose edges count by weight: the `correlation` across edges,
        and `moran`, Moran's I with each node's weights summing to 1. A measure that is not defined is NaN.
    """
    if not isinstance(graph, Graph):
        raise TypeError(f"Expected a gmrf.Graph, not {type(graph).__name__}.")
    checked_choice("task", task, ("auto", "classification", "regression"))
    y = graph.align(y, "y")
    if np.ndim(y) != 1:
        raise ValueError(f"y must have shape (nodes,), not {np.shape(y)}.")
    column = y if isinstance(y, pd.Series) else pd.Series(y if isinstance(y, list) else np.asarray(y))
    known = column.notna().to_numpy()
    if not known.any():
        raise ValueError("y has no known values.")
    W = graph.adjacency if known.all() else graph.adjacency[known][:, known]
    values = column[known].infer_objects()
    with np.errstate(invalid="ignore", divide="ignore"):
        if task == "classification" or (task == "auto" and (not are_numbers(values) or may_be_codes(values))):
            return pd.Series(_of_classes(W, pd.factorize(values)[0]))
        numbers = node_columns(graph, column.to_numpy(na_value=np.nan), "y", allow_missing=True)[known, 0]
        return pd.Series({"correlation": _correlation(W, numbers), "moran": _moran(W, numbers)})


def edge_correlation(graph: Graph, y: Any) -> float:
    """Pearson's correlation between the (nodes,) values at the two ends of an edge; NaN without edges.

    Edges count by their weights.
    """
    (values,) = node_columns(graph, y, "y").T
    return _correlation(graph.adjacency, values)


def edge_homophily(W: csr_array, classes: np.ndarray) -> float:
    """The share of edges that join equal classes; NaN without edges."""
    return float(np.mean(np.repeat(classes, np.diff(W.indptr)) == classes[W.indices])) if W.nnz else np.nan


def are_numbers(values: pd.Series) -> bool:
    return is_numeric_dtype(values) and not is_bool_dtype(values)


def may_be_codes(numbers: pd.Series) -> bool:
    return numbers.nunique() <= max(FEW_VALUES, np.sqrt(len(numbers))) and bool((numbers % 1 == 0).all())


def _of_classes(W: csr_array, classes: np.ndarray) -> dict[str, float]:
    degrees, edge = np.diff(W.indptr), edge_homophily(W, classes)
    nodes = np.repeat(np.arange(len(classes)), degrees)
    ends = classes[nodes], classes[W.indices]
    pairs = coo_array((np.ones(W.nnz), ends), (classes.max() + 1,) * 2).tocsr().data / W.nnz
    shares = np.bincount(classes, degrees) / W.nnz  # of the ends of edges
    chance, entropy = shares @ shares, entr(shares).sum()
    return {
        "edge": edge,
        # As in PyTorch Geometric, a node with no neighbours counts as 0.
        "node": np.sum((ends[0] == ends[1]) / degrees[nodes]) / len(classes) if W.nnz else np.nan,
        "adjusted": (edge - chance) / (1 - chance),
        "informativeness": 2 - entr(pairs).sum() / entropy if entropy else np.nan,
    }


def _correlation(W: csr_array, values: np.ndarray) -> float:
    if not W.nnz:
        return np.nan
    degrees = W @ np.ones(len(values))
    values = values - np.average(values, weights=degrees)
    return float(values @ (W @ values) / (degrees @ values**2))


def _moran(W: csr_array, values: np.ndarray) -> float:
    degrees, values = W.sum(axis=1), values - values.mean()
    joined = degrees > 0
    return float(np.sum((values * (W @ values))[joined] / degrees[joined]) / joined.sum() / np.mean(values**2))
