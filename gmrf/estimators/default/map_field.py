"""A field with learned edge weights, plus noise: its precision, and its parameters by marginal likelihood.

With W the weights and D their degrees, the precision is D^½ (I − αS) D^½ / std². A smooth field has a second factor,
I − S. Left free, that factor's α would follow the nearest neighbours alone, and forget the level across a wide gap.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from gmrf.estimators.default.links import Links
from gmrf.latent.gaussian import Factored, Gaussian
from gmrf.latent.posterior import AmongValues, Sites
from gmrf.latent.precision import Precision
from gmrf.latent.rows import one_hot
from gmrf.latent.search import Visit, climb

LEAST_NOISE = 0.003  # of the labels' spread
MAX_ALPHA, SECOND_ALPHA = 1 - 1e-6, 1 - 1e-4
NUDGE = 1e-6
SETTLED = 5e-4  # nats a label that a full step promises: too few to show in a prediction


@dataclass(frozen=True, eq=False)
class MapField:
    """`point` has log std, the log of the noise's std, artanh α, and then the θ of `Links`."""

    point: np.ndarray
    is_smooth: bool = False

    @classmethod
    def starting(cls, links: Links, is_smooth: bool = False) -> "MapField":
        return cls(np.r_[-0.5, -2, 0.5 if is_smooth else 2.5, 0 * links.spreads], is_smooth)

    @property
    def noise(self) -> float:
        """A variance."""
        return float(np.exp(2 * self.point[1]) + LEAST_NOISE**2)

    @property
    def alpha(self) -> float:
        return float(MAX_ALPHA * np.tanh(self.point[2]))

    def precision(self, links: Links) -> sparse.csr_array:
        W = links.matrix(self.point[3:])
        degrees = np.where((sums := W.sum(axis=1)) > 0, sums, 1)
        Q, scale = -self.alpha * W, np.exp(-2 * self.point[0])
        Q.data[W.indices == np.repeat(np.arange(links.size), np.diff(W.indptr))] = degrees
        if self.is_smooth:
            Q = (Q - SECOND_ALPHA * (Q @ (sparse.diags_array(1 / degrees) @ W))).sorted_indices()
        return scale * Q


@dataclass
class _OnePart:
    design: sparse.csr_array
    offsets: float = 0.0

    def by_part(self, coefficients: np.ndarray) -> list[np.ndarray]:
        return [coefficients[..., :-1]]

    def columns(self) -> list[slice]:
        return [slice(None)]


def learn(start: MapField, links: Links, residuals: np.ndarray, known: np.ndarray) -> tuple[MapField, float]:
    """The peak of the field's posterior, and its height for each label.

    `residuals` is (nodes,), NaN where unknown, and `known` has the variances of their known errors.
    """
    labelled = np.flatnonzero(~np.isnan(residuals))
    # One noise serves all labels here, so the usual known error stands for each one's own.
    usual, layout = float(known[labelled].mean()), _OnePart(one_hot(labelled, links.size))
    prior = Precision.by_entry(MapField.starting(links, start.is_smooth).precision(links))
    precisions = prior, prior.plus(layout.design.T @ layout.design)
    centre, bends = MapField.starting(links, start.is_smooth).point, np.r_[3, 1.5, 2.5, links.spreads] ** -2.0

    def coefficients(point: np.ndarray) -> np.ndarray:
        field = replace(start, point=point)
        Q = field.precision(links)  # a product drops the entries that cancel
        return np.r_[Q.data if Q.nnz == prior.entries.nnz else Q[prior.entries.coords], 1 / (field.noise + usual)]

    def visit(point: np.ndarray) -> Visit:
        found = coefficients(point)
        try:
            laws: list[Gaussian] = list(map(Factored, precisions, [found[:-1], found]))
        except np.linalg.LinAlgError:  # so near a bound that rounding has made the precision singular
            return Visit(point, -np.inf, None)
        posterior = AmongValues(layout, found, Sites(residuals[labelled], np.full(len(labelled), found[-1])), laws, map)
        return Visit(point, posterior.log_evidence - bends @ (point - centre) ** 2 / 2, posterior)

    def slope(here: Visit) -> tuple[np.ndarray, np.ndarray]:
        moved = np.array([coefficients(here.point + step) for step in NUDGE * np.eye(len(centre))])
        gradient, information = here.posterior.slope((moved - coefficients(here.point)) / NUDGE)
        return gradient - bends * (here.point - centre), (information + information.T) / 2 + np.diag(bends)

    peak = climb(visit(start.point), visit, slope, SETTLED * len(labelled))[0]
    return replace(start, point=peak.point), peak.height / len(labelled)
