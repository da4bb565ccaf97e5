"""A field with learned edge weights, plus noise: its precision, and its parameters by marginal likelihood.

With W the weights and D their degrees, the precision is D^½ (I − αS) D^½ / std². A smooth field has a second factor,
I − S. Left free, that factor's α would follow the nearest neighbours alone, and forget the level across a wide gap.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import minimize

from gmrf.estimators.default.links import Links
from gmrf.latent.gaussian import Factored
from gmrf.latent.posterior import AmongValues
from gmrf.latent.precision import Precision
from gmrf.latent.rows import one_hot

LEAST_NOISE = 0.003  # of the labels' spread
MAX_ALPHA, SECOND_ALPHA = 1 - 1e-6, 1 - 1e-4
NUDGE = 1e-6
MAX_STEPS = 30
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
        degrees = W.sum(axis=1)
        D = sparse.diags_array(np.where(degrees > 0, degrees, 1), format="csr")
        Q = D - self.alpha * W
        if self.is_smooth:
            Q = Q - SECOND_ALPHA * (Q @ (D.power(-1) @ W))
        return (np.exp(-2 * self.point[0]) * Q).sorted_indices()


@dataclass
class _Labels:
    """What `AmongValues` asks of a problem."""

    design: sparse.csr_array
    residuals: np.ndarray
    variances: np.ndarray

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
    usual, labels = (
        float(known[labelled].mean()),
        _Labels(one_hot(labelled, links.size), residuals[labelled], np.ones(len(labelled))),
    )
    prior = Precision.by_entry(MapField.starting(links, start.is_smooth).precision(links))
    precisions = prior, prior.plus(labels.design.T @ labels.design)
    centre, bends = MapField.starting(links, start.is_smooth).point, np.r_[3, 1.5, 2.5, links.spreads] ** -2.0

    def coefficients(point: Any) -> np.ndarray:
        field = replace(start, point=np.asarray(point))
        return np.r_[field.precision(links)[prior.entries.coords], 1 / (field.noise + usual)]

    @lru_cache(1)
    def posterior(point: tuple[float, ...]) -> AmongValues:
        found = coefficients(point)
        return AmongValues(labels, found, list(map(Factored, precisions, [found[:-1], found])), map)

    @lru_cache(2)
    def slope(point: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
        directions = np.array([coefficients(point + step) for step in NUDGE * np.eye(len(point))]) - coefficients(point)
        gradient, information = posterior(point).slope(directions / NUDGE)
        return bends * (point - centre) - gradient, information + np.diag(bends)

    def loss(point: np.ndarray) -> float:
        try:
            return bends @ (point - centre) ** 2 / 2 - posterior(tuple(point)).log_evidence
        except np.linalg.LinAlgError:  # so near a bound that rounding has made the precision singular
            return np.inf

    def stop_if_settled(point: np.ndarray) -> None:
        gradient, curvature = slope(tuple(point))
        if gradient @ np.linalg.solve(curvature, gradient) / 2 < SETTLED * len(labelled):
            raise StopIteration

    jac, hess = (lambda point, part=part: slope(tuple(point))[part] for part in (0, 1))
    options = {"initial_trust_radius": 1.5, "max_trust_radius": 3, "maxiter": MAX_STEPS}
    result = minimize(loss, start.point, method="dogleg", jac=jac, hess=hess, callback=stop_if_settled, options=options)
    return replace(start, point=result.x), -result.fun / len(labelled)
