"""Networks that aggregate over neighbours and combine, and the perceptron that does neither."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import equinox as eqx
import jax
import numpy as np

from gmrf.networks.estimator import NetworkEstimator
from gmrf.networks.layers import Convolution, Dense, Layer
from gmrf.networks.neighbourhood import Neighbourhood


class MLP(NetworkEstimator):
    """`depth` hidden layers on a node's own features."""

    def layers(self, inputs: int, outputs: int, depth: int, rng: np.random.Generator) -> list[Layer]:
        return [Dense(*sizes, rng) for sizes in pairwise([inputs, *[self.width] * depth, outputs])]


class SGC(NetworkEstimator):
    """Simple graph convolution (Wu et al. 2019): a linear model on features propagated `depth` times."""

    def layers(self, inputs: int, outputs: int, depth: int, rng: np.random.Generator) -> list[Layer]:
        return [RepeatedConvolution(inputs, outputs, rng, depth)]


class GCN(NetworkEstimator):
    """The graph convolutional network of Kipf and Welling (2017), with `depth` convolutions."""

    def layers(self, inputs: int, outputs: int, depth: int, rng: np.random.Generator) -> list[Layer]:
        widths = [inputs, *[self.width] * (depth - 1), outputs]
        return [Convolution(*sizes, rng, "renormalised") for sizes in pairwise(widths)]


@dataclass(kw_only=True, repr=False, eq=False)
class GraphSAGE(NetworkEstimator):
    """Hamilton et al. (2017), on all neighbours: separate weights for a node and for its neighbours.

    Args:
        aggregation: "mean", "sum" or "max". The last takes only dense features.
    """

    aggregation: str = "mean"

    def layers(self, inputs: int, outputs: int, depth: int, rng: np.random.Generator) -> list[Layer]:
        widths = pairwise([inputs, *[self.width] * depth])
        hidden = [Convolution(*sizes, rng, self.aggregation, own_weight=True) for sizes in widths]
        return [*hidden, Dense(self.width, outputs, rng)]


@dataclass(kw_only=True, repr=False, eq=False)
class GIN(NetworkEstimator):
    """The graph isomorphism network GIN-0 (Xu et al. 2019): a perceptron on a node's sum with its neighbours."""

    learning_rate: float = 0.003  # sums are larger than means, and need smaller steps

    def layers(self, inputs: int, outputs: int, depth: int, rng: np.random.Generator) -> list[Layer]:
        layers: list[Layer] = []
        for first, last in pairwise([inputs, *[self.width] * (depth - 1), outputs]):
            layers += [InclusiveSum(first, self.width, rng), Dense(self.width, last, rng)]
        return layers


class RepeatedConvolution(Convolution):
    hops: int = eqx.field(static=True)

    def __init__(self, inputs: int, outputs: int, rng: np.random.Generator, hops: int) -> None:
        super().__init__(inputs, outputs, rng, "renormalised")
        self.hops = hops

    def aggregate(self, graph: Neighbourhood, rows: Any) -> jax.Array:
        for _ in range(self.hops):
            rows = graph.renormalised(rows)
        return rows


class InclusiveSum(Convolution):
    def __init__(self, inputs: int, outputs: int, rng: np.random.Generator) -> None:
        super().__init__(inputs, outputs, rng, "sum")

    def aggregate(self, graph: Neighbourhood, rows: jax.Array) -> jax.Array:
        return rows + graph.sum(rows)
