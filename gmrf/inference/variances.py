"""Standard deviations of the hidden cells: the roots of the diagonal of Γ_UU⁻¹."""

import numpy as np

from gmrf.inference.hidden import HiddenCells

MIN_DRAWS = 16


def exact_std(hidden: HiddenCells) -> np.ndarray:
    return hidden.units * np.sqrt(hidden.factor.variances())


def estimated_std(hidden: HiddenCells, rtol: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Estimates and their standard errors, from enough draws that no error is over `rtol` of its estimate.

    A cell's variance is 1/Γᵢᵢ, which is known, plus the variance of its mean given all the other cells.
    Only the second is simulated (Sidén, Lindgren, Bolin and Villani, 2018).
    """
    rng = np.random.default_rng(seed)
    known_part = hidden.units**2 / hidden.precision.diagonal()[hidden.mask]
    squares, count = np.zeros(len(known_part)), 0
    while True:
        noise = hidden.noise(rng, hidden.batch)
        means = hidden.solve(noise, by_factor=False, rtol=1e-5) - known_part[:, None] * noise
        squares, count = squares + np.einsum("cd,cd->c", means, means), count + hidden.batch
        std = np.sqrt(known_part + squares / count)
        error = squares / count / np.sqrt(2 * count) / std
        if count >= MIN_DRAWS and (error <= rtol * std).all():
            return std, error


def most_draws(rtol: float) -> int:
    """What `estimated_std` needs if the known part is no help."""
    return max(MIN_DRAWS, int(0.5 / rtol**2))
