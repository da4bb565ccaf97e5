"""The graph fields that the model mixes. Each has covariance D^-½ f(S) D^-½ / level, and variance near 1."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.polynomial.chebyshev import chebval
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from gmrf.estimators.default.diffusion import TOLERANCE, entries, polynomial, stacked
from gmrf.graph.operators import NormalizedAdjacency
from gmrf.linalg.chebyshev import Polynomial
from gmrf.linalg.operators import Chain, Diagonal, Operator, Sum, product
from gmrf.linalg.padding import bucket
from gmrf.linalg.sparse import sparse_matrix

SMALL_COMPONENT = 1000
LOWEST_RETURN = 1e-3  # of f(S)ᵢᵢ; scaling up a smaller one would scale up its rounding errors too


@dataclass(frozen=True)
class Field:
    """One of `diffusion.SPECTRA` on one view of the graph."""

    view: str
    kind: str
    time: float
    level: float = 1.0

    @property
    def coefficients(self) -> np.ndarray:
        return polynomial(self.kind, self.time) / self.level


@dataclass(frozen=True, eq=False)
class View:
    """The graph under one weighting of its edges. The methods take fields of this view."""

    adjacency: NormalizedAdjacency
    dtype: Any

    @cached_property
    def scale(self) -> np.ndarray:
        """(nodes,) D^-½. An isolated node's degree counts as the mean edge weight."""
        weights = self.adjacency.weights.data
        lone = np.abs(weights).mean() ** -0.5 if len(weights) else 1.0
        return np.where(self.adjacency.scale > 0, self.adjacency.scale, lone).astype(self.dtype)

    @cached_property
    def component(self) -> np.ndarray:
        return connected_components(self.adjacency.weights, connection="strong")[1]

    @cached_property
    def small(self) -> csr_array:
        """(components, nodes) members of each small component."""
        is_signed = (self.adjacency.weights.data < 0).any()  # then a component has no shared level
        nodes = np.flatnonzero(np.bincount(self.component)[self.component] <= (1 if is_signed else SMALL_COMPONENT))
        shape = self.component.max() + 1, len(self.component)
        return csr_array((np.ones(len(nodes), self.dtype), (self.component[nodes], nodes)), shape)

    def offsets(self, field: Field) -> np.ndarray:
        """(components,) added to every covariance within a component.

        Heat cannot leave a small component, so its shared level would have a huge variance. This cuts that
        variance to 1, and gives an isolated node variance 1.
        """
        sizes, volumes = self.small.sum(axis=1), self.small @ self.scale.astype(float) ** -2
        peak = chebval(np.where(sizes == 1, 0.0, 1.0), field.coefficients) - 2 * TOLERANCE / field.level
        offsets = 1 - peak / np.where(sizes > 0, volumes, 1)
        return np.where(sizes == 1, offsets, np.minimum(offsets, 0) * (sizes > 0)).astype(self.dtype)

    def covariance(self, fields: list[Field], weights: np.ndarray, columns: int) -> Operator:
        """Σ weight · covariance, on the device's rows, for products with so many `columns`."""
        enter, coefficients = self.adjacency.enter, weights @ stacked([field.coefficients for field in fields])
        scale = Diagonal(enter(self.scale[:, None]))
        heat = Chain((scale, Polynomial.of(self.adjacency.for_width(columns).matrix, coefficients), scale))
        if not self.small.nnz:
            return heat
        offsets, members = weights @ np.array([self.offsets(field) for field in fields]), enter(self.small.T)
        size, count = members.shape[0], bucket(members.shape[1])
        sides = [(members * offsets, (size, count)), (members.T, (count, size))]
        return Sum((heat, Chain(tuple(sparse_matrix(*side, differentiable=False) for side in sides))))

    def multiply(self, fields: list[Field], weights: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """That times (nodes, columns) values."""
        covariance = self.covariance(fields, weights, columns.shape[1])
        return self.adjacency.leave(product(covariance, self.adjacency.enter(columns)))

    def covariances(
        self, fields: list[Field], rows: np.ndarray, columns: np.ndarray, region: np.ndarray | None = None
    ) -> tuple[list[Field], np.ndarray, np.ndarray]:
        """The fields, their (fields, rows, columns) covariances and their (fields, rows) variances.

        A field whose level is NaN gets the one that makes its median variance 1. Walks that leave `region`,
        a mask of nodes, are ignored.
        """
        adjacency, place = self.adjacency, np.arange(len(self.scale))
        if region is not None:
            kept = np.flatnonzero(region | (self.small.T @ (self.small @ region) > 0))
            adjacency = NormalizedAdjacency(adjacency.weights[kept][:, kept], adjacency.scale[kept], None)
            place[kept] = np.arange(len(kept))
        coefficients = stacked([polynomial(field.kind, field.time) for field in fields])
        blocks, variances = entries(adjacency, coefficients, place[rows], place[columns], self.dtype)
        variances *= self.scale[rows] ** 2

        is_joined = self.adjacency.scale[rows] > 0
        floor = LOWEST_RETURN * np.median(self.scale[rows]) ** 2
        levels = np.median(variances[:, is_joined] if is_joined.any() else variances, axis=1).clip(floor)
        fields = [
            replace(field, level=float(level)) if np.isnan(field.level) else field
            for field, level in zip(fields, levels, strict=True)
        ]
        shared = (self.small.T[rows] @ self.small[:, columns]).tocoo().coords
        for field, block, variance in zip(fields, blocks, variances, strict=True):
            offsets = self.offsets(field)[self.component[rows]]
            block *= self.scale[rows, None] / field.level
            block *= self.scale[columns]
            block[shared] += offsets[shared[0]]
            variance[:] = variance / field.level + offsets
        return fields, blocks, variances


def by_view(fields: tuple[Field, ...]) -> dict[str, list[int]]:
    """The positions of each view's fields."""
    views = dict.fromkeys(field.view for field in fields)
    return {view: [place for place, field in enumerate(fields) if field.view == view] for view in views}
