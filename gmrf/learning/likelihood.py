"""The residuals' marginal likelihood as a loss for any JAX model."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from gmrf.graph import Graph
from gmrf.graph.coupling import checked_alphas
from gmrf.graph.operators import normalized_adjacency
from gmrf.graph.values import node_columns
from gmrf.latent.conditional import schur_form
from gmrf.learning.log_det import checked_mask, log_det_curve
from gmrf.learning.typed_log_det import TypedLogDet
from gmrf.linalg.blocks import Block, principal_block
from gmrf.linalg.boundary import afresh, boundary, is_traced
from gmrf.linalg.curve import Curve
from gmrf.linalg.operators import Shifted
from gmrf.linalg.solver import Solver
from gmrf.linalg.sparse import SparseMatrix

SOLVE = Solver("The marginal likelihood's solve")


class MarginalLikelihood(eqx.Module):
    """−log p(r_L) under r ~ 𝒩(0, Γ⁻¹), Γ = β(I − Σₜ αₜ Sₜ): prepared once, then a loss under `jit` and `grad`.

    With one edge type, the log-determinant is tabulated for all α here, and a call costs one sparse solve.
    With several, each call estimates it from fixed probes. Either way the loss is deterministic. It is a
    pytree, so it can be an argument of a jitted step.

    Args:
        observed: (nodes,) mask of the nodes whose residuals count.
        method: "exact", "stochastic" or "auto", for the log-determinant.
    """

    graph: Graph = eqx.field(static=True)
    _matrices: tuple[SparseMatrix, ...]
    _observed: Any
    _hidden: Block
    _log_det: Curve | TypedLogDet

    def __init__(self, graph: Graph, observed: Any, method: str = "auto", *, seed: int = 0) -> None:
        adjacency, observed = normalized_adjacency(graph), checked_mask(graph, observed)
        is_typed = len(graph.edge_types) > 1
        self.graph = graph
        self._matrices = adjacency.matrices(len(graph.edge_types))
        self._observed = adjacency.enter(observed[:, None])
        self._hidden = principal_block(self._matrices, adjacency.enter(~observed[:, None]))
        if is_typed:
            self._log_det = TypedLogDet(adjacency, observed, method, seed)
        else:
            self._log_det = log_det_curve(graph, observed, method, seed=seed)

    @boundary
    def __call__(self, residuals: Any, alpha: Any, beta: Any) -> Any:
        """The loss, summed over the labels.

        Args:
            residuals: (nodes,) or (nodes, columns), read only where observed.
            alpha: in (−1, 1); with edge types, a mapping or an array in the order of `graph.edge_types`.
            beta: positive; one for all columns, or one for each.
        """
        columns = node_columns(self.graph, residuals, "residuals", allow_missing=True)
        rows = normalized_adjacency(self.graph).enter(columns)
        if np.shape(beta) not in ((), (1,), columns.shape[1:]):
            raise ValueError(
                f"beta must be one number, or one for each of {columns.shape[1]} columns, not {np.shape(beta)}."
            )
        if not is_traced(beta) and not np.all(np.asarray(beta) > 0):
            raise ValueError(f"beta must be positive, not {beta}.")
        if not is_traced(rows, self) and (np.isnan(rows) & self._observed).any():
            raise ValueError("residuals is missing at a node that is marked as observed.")
        alphas = jnp.broadcast_to(jnp.asarray(checked_alphas(self.graph, alpha)), len(self._matrices))
        loss = _loss(afresh(self), rows, alphas, jnp.asarray(afresh(beta)))
        return loss if is_traced(loss) else np.float64(loss)


@jax.jit
def _loss(likelihood: MarginalLikelihood, rows: jax.Array, alphas: jax.Array, beta: jax.Array) -> jax.Array:
    known, alphas = jnp.where(likelihood._observed, rows, 0), alphas.astype(rows.dtype)
    quadratic = schur_form(Shifted(likelihood._matrices, tuple(alphas)), likelihood._hidden, known, SOLVE)
    log_det = likelihood._log_det(alphas).sum() + likelihood._observed.sum() * jnp.log(beta / (2 * jnp.pi))
    return (beta * quadratic - log_det).sum() / 2
