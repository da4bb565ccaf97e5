"""Networks from a `Batch` to one row for each of its graphs."""

from itertools import pairwise

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from gmrf.networks.layers import Convolution, Dense
from gmrf.networks.network import Network
from gmrf.networks.spatial import GIN
from gmrf.tasks.batches import Batch


class SumReadout(eqx.Module):
    """GIN (Xu et al., 2019): a perceptron on the sums over nodes of the input and of every layer's output."""

    blocks: tuple[Network, ...]
    head: Network

    def __init__(self, inputs: int, outputs: int, depth: int, width: int, rng: np.random.Generator) -> None:
        gin, widths = GIN(width=width), [inputs, *[width] * depth]
        self.blocks = tuple(Network(tuple(gin.layers(*sizes, 1, rng))) for sizes in pairwise(widths))
        self.head = Network((Dense(sum(widths), width, rng), Dense(width, outputs, rng)))

    def __call__(self, batch: Batch) -> jax.Array:
        stages = [batch.rows]
        for block in self.blocks:
            # Without the constant, sums over neighbours would grow from layer to layer.
            stages.append(jax.nn.relu(block.forward(batch.graph, stages[-1])) / 3)
        return self.head.forward(batch.graph, batch.pool(jnp.hstack(stages)) / 16)


class PairReadout(eqx.Module):
    """SEAL's network: the logits of no edge and of an edge between the first two nodes of each graph."""

    layers: tuple[Convolution, ...]
    head: Network

    def __init__(self, inputs: int, depth: int, width: int, rng: np.random.Generator) -> None:
        widths = [inputs, *[width] * depth]
        self.layers = tuple(Convolution(*sizes, rng, "mean", own_weight=True) for sizes in pairwise(widths))
        self.head = Network((Dense(sum(widths) + 2 * width, 2 * width, rng), Dense(2 * width, 2, rng)))

    def __call__(self, batch: Batch) -> jax.Array:
        stages = [batch.rows]
        for layer in self.layers:
            stages.append(jax.nn.relu(layer(batch.graph, stages[-1])))
        first, second = stages[-1][batch.leading.T]
        counts = jnp.log1p(batch.pool(jnp.hstack(stages)))  # subgraphs differ a hundredfold in their sums
        return self.head.forward(batch.graph, jnp.hstack([counts, first + second, first * second]))
