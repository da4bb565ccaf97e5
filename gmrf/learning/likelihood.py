"""The residuals' marginal likelihood as a loss for any JAX model."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from gmrf.graph import Graph
from gmrf.graph.coupling import checked_alphas
from gmrf.graph.operators import normalized_adjacency
from gmrf.graph.values import node_columns, shaped_like
from gmrf.learning.batches import with_batch
from gmrf.learning.labelled import Labelled
from gmrf.learning.log_det import checked_mask, log_det_curve
from gmrf.learning.typed_log_det import TypedLogDet
from gmrf.linalg.boundary import afresh, boundary, is_traced
from gmrf.linalg.curve import Curve
from gmrf.linalg.solver import Solver

SOLVE = Solver("The marginal likelihood's solve")


class _Marginal(eqx.Module):
    """The law of the residuals on one set of labels."""

    labelled: Labelled
    log_det: Curve | TypedLogDet

    def __init__(self, graph: Graph, observed: np.ndarray, method: str, seed: int) -> None:
        adjacency = normalized_adjacency(graph)
        self.labelled = Labelled(adjacency.matrices(len(graph.edge_types)), adjacency.enter(observed[:, None]))
        if len(graph.edge_types) > 1:
            self.log_det = TypedLogDet(adjacency, observed, method, seed)
        else:
            self.log_det = log_det_curve(graph, observed, method, seed=seed)


class MarginalLikelihood(eqx.Module):
    """−log p(r_L) under r ~ 𝒩(0, Γ⁻¹), Γ = β(I − Σₜ αₜ Sₜ): prepared once, then a loss under `jit` and `grad`.

    With one edge type, the log-determinant is tabulated for all α here, and a call costs one sparse solve.
    With several, each call estimates it from fixed probes. Either way the loss is deterministic. It is a
    pytree, so it can be an argument of a jitted step.

    Args:
        observed: (nodes,) mask of the nodes whose residuals count.
        method: "exact", "stochastic" or "auto", for the log-determinant.
        validation: (nodes,) mask of other nodes, whose residuals count only in `held_out_loss`.
    """

    graph: Graph = eqx.field(static=True)
    _training: _Marginal
    _with_validation: _Marginal | None

    def __init__(
        self, graph: Graph, observed: Any, method: str = "auto", *, validation: Any = None, seed: int = 0
    ) -> None:
        normalized_adjacency(graph)
        observed = checked_mask(graph, observed)
        both = None if validation is None else _joined(graph, observed, checked_mask(graph, validation, "validation"))
        self.graph = graph
        self._training = _Marginal(graph, observed, method, seed)
        self._with_validation = None if both is None else _Marginal(graph, both, method, seed)

    @boundary
    def __call__(self, residuals: Any, alpha: Any, beta: Any, *, nodes: Any = None, memory: Any = None) -> Any:
        """The loss, summed over the labels. For a mini-batch, the pair of that loss and the next `memory`.

        Args:
            residuals: (nodes,) or (nodes, columns), read only where observed; or the rows of a mini-batch.
            alpha: in (−1, 1); with edge types, a mapping or an array in the order of `graph.edge_types`.
            beta: positive; one for all columns, or one for each.
            nodes: (batch,) the position of each of a mini-batch's rows in `graph.nodes`.
            memory: every node's latest residual, which stands in outside the batch and has no gradient.
                Start it at zeros, or at the residuals of the untrained model.
        """
        if nodes is None and memory is None:
            return self._loss(self._training, residuals, alpha, beta)
        latest = with_batch(self.graph, memory, nodes, residuals)
        memory = jax.lax.stop_gradient(latest) if is_traced(latest) else latest
        return self._loss(self._training, latest, alpha, beta), memory

    @boundary
    def held_out_loss(self, residuals: Any, alpha: Any, beta: Any) -> Any:
        """−log p(validation residuals | training residuals), to stop on. `residuals` has a row for every node."""
        if self._with_validation is None:
            raise ValueError("A held-out loss needs held-out labels: give MarginalLikelihood a mask, as validation=.")
        both, training = (self._loss(law, residuals, alpha, beta) for law in (self._with_validation, self._training))
        return both - training

    @boundary
    def propagate(self, residuals: Any, alpha: Any) -> Any:
        """E[r | r_L], in the shape of `residuals`. Add it to the model's output for the prediction."""
        labelled = self._training.labelled
        rows = _propagate(afresh(labelled), self._rows(labelled, residuals), self._alphas(alpha))
        return shaped_like(self.graph, residuals, normalized_adjacency(self.graph).leave(rows))

    def _loss(self, law: _Marginal, residuals: Any, alpha: Any, beta: Any) -> Any:
        rows = self._rows(law.labelled, residuals)
        if np.shape(beta) not in ((), (1,), rows.shape[1:]):
            raise ValueError(
                f"beta must be one number, or one for each of {rows.shape[1]} columns, not {np.shape(beta)}."
            )
        if not is_traced(beta) and not np.all(np.asarray(beta) > 0):
            raise ValueError(f"beta must be positive, not {beta}.")
        loss = _loss(afresh(law), rows, self._alphas(alpha), jnp.asarray(afresh(beta)))
        return loss if is_traced(loss) else np.float64(loss)

    def _rows(self, labelled: Labelled, residuals: Any) -> Any:
        adjacency = normalized_adjacency(self.graph)
        rows = adjacency.enter(node_columns(self.graph, residuals, "residuals", allow_missing=True))
        if not is_traced(rows, labelled) and (gaps := np.isnan(rows) & labelled.mask).any():
            node = self.graph.nodes[adjacency.leave(gaps).any(axis=1).argmax()]
            raise ValueError(f"residuals is missing at node {node}, which is marked as observed or for validation.")
        return rows

    def _alphas(self, alpha: Any) -> jax.Array:
        return jnp.broadcast_to(jnp.asarray(checked_alphas(self.graph, alpha)), max(1, len(self.graph.edge_types)))


def _joined(graph: Graph, observed: np.ndarray, validation: np.ndarray) -> np.ndarray:
    if (shared := observed & validation).any():
        raise ValueError(f"validation must be held out, but node {graph.nodes[shared.argmax()]} is observed too.")
    return observed | validation


@jax.jit
def _loss(law: _Marginal, rows: jax.Array, alphas: jax.Array, beta: jax.Array) -> jax.Array:
    alphas = alphas.astype(rows.dtype)
    log_det = law.log_det(alphas).sum() + law.labelled.mask.sum() * jnp.log(beta / (2 * jnp.pi))
    return (beta * law.labelled.quadratic(rows, alphas, SOLVE) - log_det).sum() / 2


@jax.jit
def _propagate(labelled: Labelled, rows: jax.Array, alphas: jax.Array) -> jax.Array:
    return labelled.propagate(rows, alphas.astype(rows.dtype), SOLVE)
