"""The two terms of the residuals' marginal likelihood, as functions of α.

With Γ = I − αS and its Schur complement Q = Γ_LL − Γ_LU Γ_UU⁻¹ Γ_UL, the m labelled residuals have
2 log p(r_L) = log det Q + m log β − β r_Lᵀ Q r_L − m log 2π, where log det Q = log det Γ − log det Γ_UU.
"""

from typing import NamedTuple

import numpy as np

from gmrf.linalg.curve import ALPHAS


class Terms(NamedTuple):
    """Both terms at a list of α, which runs along the last axis."""

    log_det: np.ndarray  # log det Q: one row for each probe, or a single exact row
    quadratic: np.ndarray  # r_Lᵀ Q r_L: one row for each column of residuals

    def profile(self, num_labels: int) -> np.ndarray:
        """The log-likelihood of all columns, each at its best β = m / r_Lᵀ Q r_L. One row for each probe.

        Without columns, this is the part of the log-likelihood that does not depend on the residuals.
        """
        at_best_beta = -num_labels * (np.log(2 * np.pi * self.quadratic / num_labels) + 1)
        return (max(len(self.quadratic), 1) * self.log_det + at_best_beta.sum(axis=0)) / 2


def log_one_minus(eigenvalues: np.ndarray, alphas: np.ndarray = ALPHAS) -> np.ndarray:
    return np.log1p(-eigenvalues * alphas)


def schur_quadratic(
    known: np.ndarray, neighbours: np.ndarray, inner: np.ndarray, alphas: np.ndarray = ALPHAS
) -> np.ndarray:
    """r_Lᵀ Q r_L, from r (zero on U), S r, and `inner` = (S_UL r_L)ᵀ Γ_UU⁻¹ (S_UL r_L)."""
    own, shared = (np.einsum("nc,nc->c", known, other)[:, None] for other in (known, neighbours))
    return own - alphas * shared - alphas**2 * inner
