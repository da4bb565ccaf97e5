"""Layers: each maps a `Neighbourhood` and (size, inputs) rows, dense or sparse, to (size, outputs) rows."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np

from gmrf.checks import checked_choice
from gmrf.linalg.sparse import SparseMatrix
from gmrf.networks.neighbourhood import Neighbourhood

AGGREGATIONS = ("sum", "mean", "max", "renormalised")


def glorot(rng: np.random.Generator, inputs: int, outputs: int) -> Any:
    """An (inputs, outputs) float32 weight, drawn on the host, where that needs no compilation."""
    return (np.sqrt(6 / (inputs + outputs)) * rng.uniform(-1, 1, (inputs, outputs))).astype(np.float32)


class Layer(eqx.Module):
    def prepare(self, graph: Neighbourhood, rows: Any) -> Any:
        """`rows` with the work that needs no weights done ahead. A network's first layer does this once."""
        return rows

    def __call__(self, graph: Neighbourhood, rows: Any) -> jax.Array:
        raise NotImplementedError


class Dense(Layer):
    """rows · weight + bias, with no regard to the graph."""

    weight: jax.Array
    bias: Any

    def __init__(self, inputs: int, outputs: int, rng: np.random.Generator) -> None:
        self.weight, self.bias = glorot(rng, inputs, outputs), np.zeros(outputs, np.float32)

    def __call__(self, graph: Any, rows: Any) -> jax.Array:
        return rows @ self.weight + self.bias


class Aggregated(NamedTuple):
    own: Any
    neighbours: jax.Array


class MessagePassing(Layer):
    """combine(rows, aggregate(rows)). A new layer needs its weights and `combine`, and may replace `aggregate`."""

    aggregation: str = eqx.field(static=True)

    def __check_init__(self) -> None:
        checked_choice("aggregation", self.aggregation, AGGREGATIONS)

    def aggregate(self, graph: Neighbourhood, rows: jax.Array) -> jax.Array:
        return getattr(graph, self.aggregation)(rows)

    def combine(self, own: jax.Array, neighbours: jax.Array) -> jax.Array:
        raise NotImplementedError

    def prepare(self, graph: Neighbourhood, rows: Any) -> Any:
        return rows if isinstance(rows, SparseMatrix) else Aggregated(rows, self.aggregate(graph, rows))

    def __call__(self, graph: Neighbourhood, rows: Any) -> jax.Array:
        if isinstance(rows, SparseMatrix):
            raise ValueError(f"{self.aggregation!r} aggregation needs dense features here: pass X.toarray().")
        return self.combine(*(rows if isinstance(rows, Aggregated) else (rows, self.aggregate(graph, rows))))


class Convolution(MessagePassing):
    """aggregate(rows) · weight + bias; with `own_weight`, plus rows · own_weight."""

    weight: jax.Array
    own_weight: jax.Array | None
    bias: Any

    def __init__(
        self, inputs: int, outputs: int, rng: np.random.Generator, aggregation: str, own_weight: bool = False
    ) -> None:
        self.aggregation = aggregation
        self.weight = glorot(rng, inputs, outputs)
        self.own_weight = glorot(rng, inputs, outputs) if own_weight else None
        self.bias = np.zeros(outputs, np.float32)

    def combine(self, own: jax.Array, neighbours: jax.Array) -> jax.Array:
        return neighbours @ self.weight + self._own_term(own)

    def __call__(self, graph: Neighbourhood, rows: Any) -> jax.Array:
        # A linear aggregation commutes with the weight, so it is done on the narrower side.
        inputs, outputs = self.weight.shape
        is_linear = self.aggregation != "max" and type(self).combine is Convolution.combine
        if is_linear and not isinstance(rows, Aggregated) and (outputs < inputs or isinstance(rows, SparseMatrix)):
            return self.aggregate(graph, rows @ self.weight) + self._own_term(rows)
        return super().__call__(graph, rows)

    def _own_term(self, rows: Any) -> jax.Array:
        return self.bias if self.own_weight is None else rows @ self.own_weight + self.bias
