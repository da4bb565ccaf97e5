"""Mini-batches for a loss that joins all the labels: outside the batch, each keeps its latest residual.

The labels of a batch alone, or a sampled subgraph, would follow another law than the whole graph's.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gmrf.graph import Graph
from gmrf.linalg.boundary import is_traced


def with_batch(graph: Graph, memory: Any, nodes: Any, residuals: Any) -> Any:
    """A copy of `memory` with `residuals` in the rows `nodes`. Only those have a gradient."""
    if memory is None or nodes is None:
        raise ValueError(
            "A mini-batch needs both nodes and memory. Start with memory = np.zeros(graph.num_nodes), and pass it "
            "on: loss, memory = likelihood(residuals, alpha, beta, nodes=batch, memory=memory)."
        )
    nodes = checked_batch(graph, nodes, np.shape(residuals))
    if np.shape(memory) != (shape := (graph.num_nodes, *np.shape(residuals)[1:])):
        raise ValueError(
            f"For residuals of shape {np.shape(residuals)}, memory must be {shape}, not {np.shape(memory)}."
        )
    if is_traced(memory, nodes, residuals):
        residuals = jnp.asarray(residuals)
        return jax.lax.stop_gradient(jnp.asarray(memory, jnp.result_type(residuals, 1.0))).at[nodes].set(residuals)
    latest = np.array(memory, np.float64)
    latest[nodes] = residuals
    return latest


def checked_batch(graph: Graph, nodes: Any, shape: tuple[int, ...]) -> Any:
    """The positions of a batch whose residuals have this `shape`."""
    nodes = jnp.asarray(nodes) if is_traced(nodes) else np.asarray(nodes)
    if nodes.ndim != 1 or nodes.dtype.kind not in "iu":
        raise ValueError(
            f"nodes must be a vector of positions in graph.nodes, not {nodes.dtype} of shape {nodes.shape}. "
            "For a mask, give the positions where it is true."
        )
    if shape[:1] != nodes.shape:
        raise ValueError(
            f"residuals must have one row for each of the batch's {len(nodes):,} nodes, not shape {shape}."
        )
    if not is_traced(nodes) and (is_outside := (nodes < 0) | (nodes >= graph.num_nodes)).any():
        raise ValueError(f"nodes must lie from 0 to {graph.num_nodes - 1:,}, but has {nodes[is_outside][0]}.")
    return nodes
