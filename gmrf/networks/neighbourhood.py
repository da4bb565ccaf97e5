"""A graph as a layer sees it: the ways to gather rows from neighbours, built on the one product with S."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from gmrf.graph import Graph
from gmrf.graph.operators import normalized_adjacency
from gmrf.linalg.sparse import SparseMatrix


class Neighbourhood(eqx.Module):
    """Every method maps padded (size, columns) rows to the same. Weights count in units of their mean.

    Attributes:
        matrix: S = D^-½ W D^-½.
        degrees: (size, 1), with zeros at isolated nodes and in the padding.
    """

    matrix: SparseMatrix
    degrees: Any

    @classmethod
    def of(cls, graph: Graph) -> "Neighbourhood":
        adjacency = normalized_adjacency(graph).by_rows  # layers are wide, and `max` reads the rows
        unit = graph.adjacency.data.mean() if graph.num_edges else 1.0
        return cls(adjacency.matrix, adjacency.enter((graph.degrees[:, None] / unit).astype(np.float32)))

    def sum(self, rows: jax.Array) -> jax.Array:
        """W · rows."""
        root = jnp.sqrt(self.degrees)
        return root * (self.matrix @ (root * rows))

    def mean(self, rows: jax.Array) -> jax.Array:
        """D⁻¹ W · rows; zero at an isolated node."""
        return self.sum(rows) * (1 / jnp.where(self.degrees > 0, self.degrees, 1))

    def max(self, rows: jax.Array) -> jax.Array:
        """The largest value among the neighbours, whatever their weights; zero at an isolated node."""
        matrix = self.matrix
        owners = jnp.where(matrix.values > 0, matrix.entry_rows(), len(rows)).ravel()  # padding goes nowhere
        largest = jax.ops.segment_max(jnp.asarray(rows)[matrix.indices.ravel()], owners, len(rows))
        return jnp.where(self.degrees > 0, largest, 0)

    def renormalised(self, rows: jax.Array) -> jax.Array:
        """(D + I)^-½ (W + I) (D + I)^-½ · rows, the propagation of Kipf and Welling."""
        share = jnp.sqrt(self.degrees / (self.degrees + 1))
        return share * (self.matrix @ (share * rows)) + rows * (1 / (self.degrees + 1))
