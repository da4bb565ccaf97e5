"""How well a model would predict its own labels, without a refit. Each function takes the labels' marginals."""

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from gmrf.latent.marginals import Marginals, gaussian_grid, mixed_moments


def waic(labels: Marginals) -> float:
    """−2 Σ (log E density − Var log density), after Watanabe (2010)."""
    grid, columns = labels.grid, (labels.y[..., None], labels.sizes[..., None])
    logs = labels.family.log_density(*columns, grid.etas, labels.precisions[..., None])
    masses = grid.masses * labels.shares[..., None]
    return -2 * np.sum(logsumexp(logs, axis=(0, 2), b=masses) - mixed_moments(masses, logs)[1] ** 2)


def leave_one_out(labels: Marginals) -> pd.DataFrame:
    """Each label's site is taken out of its Gaussian, and each θ is reweighted for the label's absence."""
    kept = (1 - labels.weights * labels.variances).clip(1e-12)
    pulls, variances = labels.weights * (labels.centres - labels.means), labels.variances / kept
    at_mean = labels.family.log_density(labels.y, labels.sizes, labels.means, labels.precisions)
    logs = at_mean + labels.grid.log_gains + (np.log(kept) - pulls**2 * variances) / 2
    log_density = -logsumexp(-logs, axis=0, b=labels.shares)
    grid = gaussian_grid(labels.means - pulls * variances, variances)
    mean, std = labels.outcome_moments(grid, labels.shares * np.exp(log_density - logs))
    return pd.DataFrame({"mean": mean, "std": std, "log_density": log_density})
