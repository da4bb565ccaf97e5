"""What a network minimises on the nodes of one graph."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp

from gmrf.networks.neighbourhood import Neighbourhood
from gmrf.networks.network import Network
from gmrf.networks.training import errors


class NodeLoss(eqx.Module):
    """The mean loss of independent labels. `targets` and the two masks are (size,)."""

    graph: Neighbourhood
    inputs: Any
    targets: Any
    training: Any
    held_out: Any

    def loss(self, module: Network, step: jax.Array) -> jax.Array:
        return self._errors(module).mean(where=self.training)

    def held_out_loss(self, module: Network) -> jax.Array:
        return self._errors(module).mean(where=self.held_out)

    def _errors(self, module: Network) -> jax.Array:
        return errors(module.forward(self.graph, self.inputs), jnp.asarray(self.targets))
