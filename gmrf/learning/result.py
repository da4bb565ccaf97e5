"""What `fit_correlation` returns."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gmrf.linalg.curve import MAX_ALPHA, interpolate


@dataclass(frozen=True)
class CorrelationFit:
    """The maximum of the likelihood of residuals under Γ = β(I − Σₜ αₜ Sₜ).

    On a graph with edge types, every attribute about α is a dict from type to value.

    Attributes:
        beta: a number, or one for each column of residuals.
        alpha_se: the standard error, from the curvature at the peak, or from the interval at a boundary.
        alpha_interval: the 95% profile-likelihood interval; with several types, its quadratic approximation.
        alpha_monte_carlo_error: how much α would move with other probes; 0 if the route is exact.
        likelihood_ratio, p_value: the test of α = 0.
        notes: what the data leave open about α. Empty if they identify it.
    """

    alpha: Any
    beta: Any
    log_likelihood: float
    alpha_se: Any
    alpha_interval: Any
    alpha_monte_carlo_error: Any
    log_likelihood_monte_carlo_error: float
    likelihood_ratio: float
    p_value: float
    notes: tuple[str, ...]
    method: str
    num_probes: int
    depth: int
    _profile: np.ndarray = field(repr=False)

    @property
    def identified(self) -> bool:
        return not self.notes

    def profile(self, alphas: Any) -> np.ndarray:
        """The log-likelihood at `alphas`, with β at its best. A stochastic one is accurate near the peak.

        With several edge types, the αₜ keep their fitted proportions and `alphas` is the largest in size.
        """
        return interpolate(self._profile, np.arctanh(np.clip(alphas, -MAX_ALPHA, MAX_ALPHA)))

    def __str__(self) -> str:
        lines = []
        for kind in self.alpha if isinstance(self.alpha, dict) else [None]:
            alpha, (low, high) = (v if kind is None else v[kind] for v in (self.alpha, self.alpha_interval))
            name = "alpha" if kind is None else f"alpha[{kind}]"
            lines.append(f"{name} = {alpha:.5g} (95% interval {low:.5g} to {high:.5g})")
        lines.append("beta = " + ", ".join(f"{beta:.4g}" for beta in np.atleast_1d(self.beta)))
        lines.append(
            f"log-likelihood = {self.log_likelihood:.2f} ({self.method}); p = {self.p_value:.2g} for alpha = 0"
        )
        return "\n".join([*lines, *self.notes])
