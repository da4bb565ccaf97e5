"""What a network minimises on the nodes of one graph: independent errors, or correlated ones."""

from dataclasses import replace
from typing import Any

import equinox as eqx
import jax

from gmrf.learning.labelled import Labelled
from gmrf.linalg.cg import conjugate_gradients
from gmrf.linalg.operators import Operator, Shifted
from gmrf.networks.labels import errors
from gmrf.networks.neighbourhood import Neighbourhood
from gmrf.networks.network import Network

SOLVE_RTOL, SOLVE_STEPS = 1e-3, 1000  # a gradient needs few digits


class NodeLoss(eqx.Module):
    """The mean loss of independent labels. `targets` and the two masks are (size,)."""

    graph: Neighbourhood
    inputs: Any
    targets: Any
    training: Any
    held_out: Any

    def loss(self, module: Network, step: jax.Array) -> jax.Array:
        return errors(module.forward(self.graph, self.inputs), self.targets).mean(where=self.training)

    def held_out_loss(self, module: Network) -> jax.Array:
        return errors(module.forward(self.graph, self.inputs), self.targets).mean(where=self.held_out)

    def residuals(self, module: Network) -> jax.Array:
        """(size, 1), in regression."""
        return self.targets[:, None] - module.forward(self.graph, self.inputs)

    def on_all_labels(self) -> "NodeLoss":
        return replace(self, training=self.training | self.held_out)


class CorrelatedLoss(eqx.Module):
    """r_Lᵀ(Γ_LL − Γ_LU Γ_UU⁻¹ Γ_UL) r_L for each label: all of `MarginalLikelihood` that the weights can move.

    Held-out labels judge the prediction after residual propagation.
    """

    nodes: NodeLoss
    labelled: Labelled
    alphas: tuple[Any, ...]

    def __init__(self, nodes: NodeLoss, precision: Shifted) -> None:
        self.nodes, self.alphas = nodes, precision.weights
        self.labelled = Labelled(precision.matrices, nodes.training[:, None])

    def loss(self, module: Network, step: jax.Array) -> jax.Array:
        form = self.labelled.quadratic(self.nodes.residuals(module), self.alphas, _rough_solve)
        return form.sum() / self.nodes.training.sum()

    def held_out_loss(self, module: Network) -> jax.Array:
        residuals = self.nodes.residuals(module)
        left = residuals - self.labelled.propagate(residuals, self.alphas, _rough_solve)
        return (left[:, 0] ** 2).mean(where=self.nodes.held_out)


def _rough_solve(operator: Operator, rhs: jax.Array) -> jax.Array:
    return conjugate_gradients(operator, rhs, SOLVE_RTOL, SOLVE_STEPS)[0]
