"""Values on nodes: checked once on the way in, and given back in the form in which they came."""

from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd
from scipy.sparse import issparse

from gmrf.graph.graph import Graph
from gmrf.linalg.boundary import is_traced


def node_columns(graph: Graph, values: Any, name: str, *, allow_missing: bool = False) -> Any:
    """(nodes,) or (nodes, columns) `values` as a (nodes, columns) array: float64, unless it is traced."""
    values = graph.align(values, name)
    if is_traced(values):
        array: Any = jnp.asarray(values)
        array = array.astype(jnp.result_type(array, jnp.float32))
    else:
        array = _floats(values, name)
    if array.ndim > 2:
        raise ValueError(f"{name} must have shape (nodes,) or (nodes, columns), not {array.shape}.")
    columns = array.reshape(graph.num_nodes, -1)
    if not is_traced(columns):
        _check_cells(graph, columns, name, allow_missing)
    return columns


def shaped_like(graph: Graph, template: Any, columns: Any) -> Any:
    """(nodes, columns) results as a Series, DataFrame, vector or matrix, whichever `template` is."""
    if np.ndim(template) == 1:
        columns = columns[:, 0]
    if is_traced(columns):
        return columns
    if isinstance(template, pd.Series):
        return pd.Series(columns, graph.nodes, name=template.name)
    if isinstance(template, pd.DataFrame):
        return pd.DataFrame(columns, graph.nodes, template.columns)
    return columns


def _floats(values: Any, name: str) -> np.ndarray:
    try:
        if isinstance(values, pd.Series | pd.DataFrame):
            return values.to_numpy(np.float64, na_value=np.nan)
        return np.asarray(values.toarray() if issparse(values) else values, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}.") from None


def _check_cells(graph: Graph, columns: np.ndarray, name: str, allow_missing: bool) -> None:
    bad = np.isinf(columns) if allow_missing else ~np.isfinite(columns)
    if bad.any():
        row, column = np.unravel_index(bad.argmax(), bad.shape)
        problem = "missing" if np.isnan(columns[row, column]) else "infinite"
        place = f" in column {column}" if columns.shape[1] > 1 else ""
        raise ValueError(f"{name} is {problem}{place} at row {row} (node {graph.nodes[row]}).")
