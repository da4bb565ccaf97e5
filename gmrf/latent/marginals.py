"""The posterior of each of some predictors, as a mixture over θ, and what follows for its row's outcome."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import ndtr

from gmrf.latent.families import Family
from gmrf.latent.matching import GRID
from gmrf.latent.mixtures import normal_mixture

QUANTITIES = ("mean", "rate", "observation", "predictor")
CELLS_IN_A_TURN = 30_000  # components × targets, each of which has a grid


class Grid(NamedTuple):
    """(components, targets, nodes) predictors and their masses; and `Tilted.log_gains` for each component."""

    etas: np.ndarray
    masses: np.ndarray
    log_gains: Any


@dataclass(frozen=True)
class Marginals:
    """These are Gaussian in each component, as they are for the normal family. Arrays are (components, targets).

    Attributes:
        shares, precisions: each component's share, and its precision of the noise.
        means, variances: of the Gaussians.
        y, centres, weights: each target's own label and its site. A target that has none has zeros.
        sizes: those of the rows, as in `Family`.
        skews: the skewness that each owes to other labels than its own.
    """

    family: Family
    shares: np.ndarray
    precisions: np.ndarray
    means: np.ndarray
    variances: np.ndarray
    y: np.ndarray
    centres: np.ndarray
    weights: np.ndarray
    sizes: np.ndarray
    skews: np.ndarray

    def summary(self, level: float, of: str) -> pd.DataFrame:
        """A row for each target."""
        return normal_mixture(self.means, self._variances(of), level)

    def exceedance(self, threshold: np.ndarray, of: str) -> np.ndarray:
        return ndtr((self.means - threshold) / np.sqrt(self._variances(of)).clip(1e-300)).mean(axis=0)

    def from_draws(self, draws: np.ndarray, of: str, rng: np.random.Generator) -> np.ndarray:
        """With one component: (targets, count) draws of its Gaussian, as draws `of` a quantity."""
        if of != "observation":
            return draws
        return draws + (self.sizes / np.sqrt(self.precisions)).T * rng.standard_normal(draws.shape)

    @property
    def grid(self) -> Grid:
        return gaussian_grid(self.means, self.variances)

    def at(self, index: Any) -> Self:
        """The same for some (components, targets)."""
        arrays = {field.name: getattr(self, field.name) for field in fields(self)[1:]}
        return replace(self, **{name: np.broadcast_to(part, self.means.shape)[index] for name, part in arrays.items()})

    def turns(self) -> Iterator[tuple[slice, Self]]:
        """A few targets at a time, so that their grids stay small."""
        step = max(1, CELLS_IN_A_TURN // len(self.means))
        for start in range(0, self.means.shape[1], step):
            yield (turn := slice(start, start + step)), self.at(np.s_[:, turn])

    def outcome_moments(self, grid: Grid, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(targets,) the mean and the std of a new outcome."""
        given = self.family.moments(self.sizes[..., None], grid.etas, self.precisions[..., None])
        return mixed_moments(grid.masses * shares[..., None], *given)

    def _variances(self, of: str) -> np.ndarray:
        return self.variances + self.sizes**2 / self.precisions if of == "observation" else self.variances


def gaussian_grid(means: np.ndarray, variances: np.ndarray) -> Grid:
    return Grid(means[..., None] + np.sqrt(variances)[..., None] * GRID[0].T, GRID[1].T, 0.0)


def mixed_moments(masses: np.ndarray, means: np.ndarray, variances: Any = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """(targets,) the mean and the std of mixtures over (components, targets, nodes)."""
    mean = np.sum(masses * means, axis=(0, 2))
    return mean, np.sqrt(np.sum(masses * ((means - mean[:, None]) ** 2 + variances), axis=(0, 2)))
