"""The marginals of counts. A predictor's own label tilts its Gaussian exactly, and the other labels skew it."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from gmrf.latent.families import Counts
from gmrf.latent.laplace import Likelihood
from gmrf.latent.marginals import Grid, Marginals, mixed_moments
from gmrf.latent.matching import Tilted, normal_grid
from gmrf.latent.mixtures import COLUMNS, bisected
from gmrf.latent.posterior import Sites

FINE_GRID = normal_grid(57)
SLICES = np.linspace(-4.5, 4.5, 65)  # in stds of a predictor, for the law of a new count


class Skewed(Marginals):
    family: Counts

    def summary(self, level: float, of: str) -> pd.DataFrame:
        tails = (1 - level) / 2, (1 + level) / 2
        if of == "observation":
            moments = self.outcome_moments(self.grid, self.shares)
            ends = [self._count_quantile(share, *moments) for share in tails]
        else:
            moments = mixed_moments(self._masses, self._as(of, self.grid.etas))
            ends = [self._as(of, self._quantile(share)[:, None])[:, 0] for share in tails]
        return pd.DataFrame(np.column_stack([*moments, *ends]), columns=COLUMNS)

    def exceedance(self, threshold: np.ndarray, of: str) -> np.ndarray:
        if of == "observation":
            return np.where(threshold < 0, 1, 1 - self._count_cdf(np.floor(threshold).clip(0))).clip(0, 1)
        with np.errstate(divide="ignore", invalid="ignore"):  # a row with no exposure has a mean of 0
            rates = np.where(threshold == 0, 0, threshold / self.sizes[0]) if of == "mean" else threshold
        found = 1 - self._cdf((threshold if of == "predictor" else self.family.link(rates))[:, None])[:, 0]
        return found.clip(0, 1) * (np.where(threshold < 0, 1, np.sign(self.sizes[0])) if of == "mean" else 1)

    def from_draws(self, draws: np.ndarray, of: str, rng: np.random.Generator) -> np.ndarray:
        """Each draw keeps its rank, so the Gaussian's dependence stays."""
        etas = self._from_scores((draws - self.means.T) / np.sqrt(self.variances.T).clip(1e-150))[0]
        if of != "observation":
            return self._as(of, etas)
        counts = self.family.draw(rng, np.nan_to_num(self.sizes.T), etas, self.precisions.T)
        return np.where(np.isnan(self.sizes.T), np.nan, counts)

    @cached_property
    def grid(self) -> Grid:
        y, sizes, precisions = (
            self.y.ravel(),
            np.where(self.weights > 0, self.sizes, 0).ravel(),
            self.precisions.ravel(),
        )
        sites, shape = Sites(self.centres.ravel(), self.weights.ravel()), (*self.means.shape, -1)
        likelihood = Likelihood(self.family, y, sizes, precisions)
        tilted = Tilted(likelihood, sites, self.means.ravel(), self.variances.ravel(), FINE_GRID)
        etas = _skewed(tilted, self.skews.ravel()) if self.skews.any() else tilted.etas
        return Grid(etas.T.reshape(shape), tilted.masses.T.reshape(shape), tilted.log_gains.reshape(shape[:2]))

    @property
    def _masses(self) -> np.ndarray:
        return self.grid.masses * self.shares[..., None]

    @cached_property
    def _scores(self) -> np.ndarray:
        """At each node, the standard normal's value of the same rank. Between nodes, that is nearly a straight line."""
        masses = self.grid.masses
        return ndtri((np.cumsum(masses, axis=2) - masses / 2).clip(1e-12, 1 - 1e-12))

    @cached_property
    def _to_scores(self) -> "_Curves":
        return _Curves(self.grid.etas, self._scores)

    @cached_property
    def _from_scores(self) -> "_Curves":
        return _Curves(self._scores, self.grid.etas)

    def _as(self, of: str, etas: np.ndarray) -> np.ndarray:
        return etas if of == "predictor" else self.family.rate(etas) * (self.sizes[:1].T if of == "mean" else 1)

    def _cdf(self, etas: np.ndarray) -> np.ndarray:
        """At (targets, count) predictors."""
        return np.sum(self.shares[..., None] * ndtr(self._to_scores(etas)), axis=0)

    def _quantile(self, share: float) -> np.ndarray:
        own = self._from_scores(np.full((1, 1), ndtri(share)))[..., 0]
        return bisected(lambda etas: self._cdf(etas[:, None])[:, 0], own, share)

    @cached_property
    def _slices(self) -> tuple[np.ndarray, np.ndarray]:
        """(targets, slices) predictors and masses of the whole mixture."""
        mean, std = (moment[:, None] for moment in mixed_moments(self._masses, self.grid.etas))
        return mean + std * SLICES, np.diff(self._cdf(mean + std * (SLICES[1:] + SLICES[:-1]) / 2), 1, 1, 0, 1)

    def _count_cdf(self, counts: np.ndarray, rows: Any = slice(None)) -> np.ndarray:
        """The noise is taken at its mean variance."""
        (etas, masses), variance = self._slices, self.shares[:, 0] @ self.precisions[:, 0] ** -1.0
        chances = self.family.cdf(counts[:, None], self.sizes[0, rows, None], etas[rows], 1 / variance)
        return np.sum(masses[rows] * chances, axis=1)

    def _count_quantile(self, share: float, mean: np.ndarray, std: np.ndarray) -> np.ndarray:
        """The least count whose chance of not being exceeded is `share`, sought between Cantelli's bounds."""
        odds = np.sqrt(share / (1 - share))
        low, high = np.floor(mean - std / odds).clip(0, 2**52), np.ceil(mean + std * odds).clip(0, 2**52)
        while len(rows := np.flatnonzero(low < high)):
            is_below = self._count_cdf(middle := (low + high)[rows] // 2, rows) < share
            low[rows], high[rows] = np.where(is_below, middle + 1, low[rows]), np.where(is_below, high[rows], middle)
        return low


class _Curves:
    """A rising curve through (components, targets, nodes) points. Laid end to end, they all take one interpolation."""

    def __init__(self, x: np.ndarray, y: np.ndarray) -> None:
        self._low, self._span = x[..., :1], x[..., -1:] - x[..., :1]
        self._starts = 2.0 * np.arange(self._low.size).reshape(self._low.shape)
        self._x, self._y = self._placed(x).ravel(), y.ravel()

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.interp(self._placed(x), self._x, self._y)

    def _placed(self, x: np.ndarray) -> np.ndarray:
        return self._starts + ((x - self._low) / self._span).clip(0, 1)


def _skewed(tilted: Tilted, skews: np.ndarray) -> np.ndarray:
    """Its nodes, bent along a hyperbola to add this skewness. The means stay.

    The variances grow by half its square, which is what a Gaussian fitted to a log-gamma law would miss.
    """
    shifts, variances, _ = tilted.moments()
    scores = (tilted.etas - tilted.means - shifts) / np.sqrt(variances)
    skews = np.tanh(skews)  # no bend could give more
    bent, variances = scores + skews / 1.15 * np.hypot(scores, 2), variances * (1 + skews**2 / 2)
    bent -= np.sum(tilted.masses * bent, axis=0)
    return tilted.means + shifts + bent * np.sqrt(variances / np.sum(tilted.masses * bent**2, axis=0).clip(1e-3))
