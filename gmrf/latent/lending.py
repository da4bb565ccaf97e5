"""What labels do together, which no single site can show: each lends its skewness to the predictors near it."""

from typing import Any

import numpy as np

from gmrf.latent.gaussian import FEW_TARGETS
from gmrf.latent.matching import Tilted
from gmrf.latent.posterior import Posterior


class Lenders:
    """Attributes:
    skews: (labels,) those of the tilted laws.
    """

    def __init__(self, posterior: Posterior, tilted: Tilted) -> None:
        self._posterior, self._variances, self.skews = posterior, tilted.variances, tilted.moments()[2]

    def lent(self, targets: Any, variances: np.ndarray) -> np.ndarray:
        """Each target's skewness, Σ skewness · correlation³ (Rue, Martino and Chopin, 2009). It takes a solve each."""
        covariances = self._posterior.with_labels(targets)
        return self.skews / self._variances**1.5 @ (covariances * covariances**2) / variances.clip(1e-14) ** 1.5

    def missed_evidence(self, design: Any) -> float:
        """The leading error of expectation propagation (Opper, Paquet and Winther, 2013), from a sample of labels.

        It is Σ skewnessᵢ skewnessⱼ correlationᵢⱼ³ / 12 over pairs, and matters where rare outcomes share an effect.
        """
        chosen = sample_of(len(self.skews))
        own = self.skews[chosen]
        return len(self.skews) * np.mean(own * (self.lent(design[chosen], self._variances[chosen]) - own)) / 12


def sample_of(count: int) -> np.ndarray:
    """A few of so many positions, and always the same few."""
    return np.random.default_rng(0).choice(count, min(count, FEW_TARGETS), replace=False)
