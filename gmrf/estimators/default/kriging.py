"""A `MapField` given some of the labels: by a sparse factor where that is affordable, and otherwise by iteration."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from gmrf.estimators.default.links import Links
from gmrf.estimators.default.map_field import MapField
from gmrf.estimators.default.model import Problem
from gmrf.latent.gaussian import Factored
from gmrf.latent.iterative import Iterative
from gmrf.latent.precision import Precision
from gmrf.linalg.operators import Chain, Diagonal, Sum
from gmrf.linalg.sparse import sparse_matrix

MAX_FACTORED = 5_000_000  # entries of the precision
WIDTH = 8  # columns in one iteration
RTOL = 1e-5
AS_GOOD_AS_EXACT = 200  # a label's precision, over the one that its neighbours give it


def can_be_factored(links: Links, is_smooth: bool) -> bool:
    return (links.size + 2 * len(links.tails)) * (3 if is_smooth else 1) <= MAX_FACTORED


class Kriging:
    """What every set of known labels shares."""

    def __init__(self, problem: Problem, field: MapField, links: Links) -> None:
        self.labelled, self._adjacency, self.precision = (
            problem.labelled,
            problem.inputs.adjacency,
            field.precision(links),
        )
        self.noise = field.noise + problem.inputs.columns["known"][:, 0].astype(float)
        self.is_factored = field.is_smooth or (can_be_factored(links, False) and problem.inputs.is_map)

    def given(self, known: np.ndarray) -> "Given":
        is_exact = self.noise * self.precision.diagonal() * AS_GOOD_AS_EXACT < 1
        is_worth_pinning = self.is_factored and 3 * known.sum() > len(is_exact) and is_exact[self.labelled].all()
        return (Pinned if is_worth_pinning else Given)(self, known)

    def law(self, weights: np.ndarray) -> Any:
        """The Gaussian whose precision is the field's plus diag(`weights`)."""
        if self.is_factored:
            rows, columns = self._entries.entries.coords
            return Factored(self._entries, self.precision.data + (rows == columns) * weights[rows])
        adjacency, units = self._adjacency, (self.precision.diagonal() + weights) ** -0.5
        scale, added = (Diagonal(adjacency.enter(values[:, None])) for values in (units, weights))
        operator = Chain((scale, Sum((self._on_device, added)), scale))
        return Iterative(operator, adjacency.size, adjacency.slots, units, condition=1)

    @cached_property
    def _entries(self) -> Precision:
        return Precision.by_entry(self.precision)

    @cached_property
    def _on_device(self) -> Any:
        adjacency = self._adjacency
        rows = adjacency.enter(self.precision)
        moved = sparse.csr_array((rows.data, adjacency.slots[rows.indices], rows.indptr), (adjacency.size,) * 2)
        return sparse_matrix(moved, differentiable=False)


class Given:
    """Columns are (labels, count), and are read only where `known`."""

    def __init__(self, kriging: Kriging, known: np.ndarray) -> None:
        self._kriging, self._known, self._labelled = kriging, known, kriging.labelled
        self._weights = np.zeros(len(kriging.noise))
        self._weights[self._labelled] = known / kriging.noise[self._labelled]

    @cached_property
    def _law(self) -> Any:
        return self._kriging.law(self._weights)

    def means(self, columns: np.ndarray) -> np.ndarray:
        """(nodes, count) the field's, if each column were the labels."""
        means, count = np.empty((len(self._weights), columns.shape[1])), columns.shape[1]
        step = count if self._kriging.is_factored or count <= 2 else WIDTH
        for start in range(0, count, step):
            pulls, turn = np.zeros((len(means), step)), columns[:, start : start + step]
            pulls[self._labelled, : turn.shape[1]] = turn * self._weights[self._labelled, None]
            solved = self._law.spread(pulls) if self._kriging.is_factored else self._law.spread(pulls, RTOL)
            means[:, start : start + step] = solved[:, : turn.shape[1]]
        return means

    def weighed(self, columns: np.ndarray, means: np.ndarray | None = None) -> np.ndarray:
        """The labels' precision times the columns, which is the field's precision times their `means`."""
        means = self.means(columns) if means is None else means
        return self._known[:, None] * (self._kriging.precision[self._labelled] @ means)

    def variances(self) -> np.ndarray:
        """(nodes,) of a label. Without a factor, each node's is found from its neighbours' in a few sweeps."""
        if self._kriging.is_factored:
            return self._law.variances() + self._kriging.noise
        Q = self._kriging.precision
        diagonal, squares = Q.diagonal() + self._weights, (Q - sparse.diags_array(Q.diagonal())) ** 2
        variances = 1 / diagonal
        for _ in range(4):
            variances = 1 / np.maximum(diagonal - squares @ variances, diagonal / 10)
        return variances + self._kriging.noise


class Pinned(Given):
    """Where the noise is negligible, the labels fix their nodes, and only the gaps between them need a factor."""

    def __init__(self, kriging: Kriging, known: np.ndarray) -> None:
        super().__init__(kriging, known)
        self._gaps = np.flatnonzero(self._weights == 0)
        self._rows = kriging.precision[self._gaps]

    @cached_property
    def _law(self) -> Factored:
        block = self._rows[:, self._gaps].sorted_indices()
        return Factored(Precision.by_entry(block), block.data)

    def means(self, columns: np.ndarray) -> np.ndarray:
        means = np.zeros((len(self._weights), columns.shape[1]))
        means[self._labelled[self._known]] = columns[self._known]
        if len(self._gaps):
            means[self._gaps] = -self._law.spread(self._rows @ means)
        return means

    def variances(self) -> np.ndarray:
        variances = self._kriging.noise.copy()
        if len(self._gaps):
            variances[self._gaps] = self._law.variances()
        return variances + self._kriging.noise
