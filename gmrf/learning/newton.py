"""H, h and the means that maximise the likelihood of complete data, by Newton's method.

With C and r the scatter and the roughness about the mean, and λₖ the eigenvalues of N, the loss
tr HC + h·r − meanₖ log det(H + λₖ diag h) is convex in H and h. Where VᵀHV = I and Vᵀ diag(h) V is diagonal,
its Hessian in H is diagonal too. That leaves a q × q problem for h, which is solved exactly under h ≥ 0.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh, solve_triangular
from scipy.optimize import nnls

from gmrf.learning.laplacian_spectrum import LaplacianSpectrum
from gmrf.learning.statistics import Statistics
from gmrf.linalg.solver import ConvergenceError

MAX_STEPS = 500


class Parameters(NamedTuple):
    H: np.ndarray
    h: np.ndarray
    mean: np.ndarray


class Maximiser:
    """`bend` is 1ᵀN1 / nodes."""

    def __init__(self, spectrum: LaplacianSpectrum, bend: float) -> None:
        self.spectrum, self.bend = spectrum, bend

    @property
    def _shares(self) -> np.ndarray:
        return self.spectrum.weights / self.spectrum.weights.sum()

    def loss(self, parameters: Parameters, statistics: Statistics) -> float:
        """−2 log-likelihood for each node, less q log 2π."""
        H, h, mean = parameters
        omega, V = _split(H, h)
        log_det = self._shares @ np.log1p(np.outer(self.spectrum.nodes, omega)).sum(axis=1)
        scatter, roughness = statistics.about(mean, self.bend)
        return float(np.sum(H * scatter) + h @ roughness - log_det + 2 * np.linalg.slogdet(V)[1])

    def __call__(self, statistics: Statistics, start: Parameters) -> Parameters:
        best = self._descend(statistics, start)
        while self.spectrum.deepen_for(_split(best.H, best.h)[0].max()):
            best = self._descend(statistics, best)
        return best

    def _with_best_mean(self, H: np.ndarray, h: np.ndarray, statistics: Statistics) -> Parameters:
        mean = np.linalg.solve(H + self.bend * np.diag(h), H @ statistics.mean + h * statistics.slope)
        return Parameters(H, h, mean)

    def _descend(self, statistics: Statistics, start: Parameters) -> Parameters:
        current = self._with_best_mean(start.H, start.h, statistics)
        loss = self.loss(current, statistics)
        for _ in range(MAX_STEPS):
            step_H, step_h, promised = self._step(current, statistics)
            for length in 0.5 ** np.arange(30):
                H, h = current.H + length * step_H, (current.h + length * step_h).clip(0)
                if np.linalg.eigvalsh(H)[0] > 1e-14 * H.trace():
                    trial = self._with_best_mean(H, h, statistics)
                    if (trial_loss := self.loss(trial, statistics)) <= loss - 0.1 * length * promised:
                        break
            else:  # rounding hides any further gain
                return current
            current, loss = trial, trial_loss
            if promised < 1e-12:
                return current
        raise ConvergenceError(f"The fit of H and h had not settled after {MAX_STEPS} steps.")

    def gradient(self, parameters: Parameters, statistics: Statistics) -> Parameters:
        """Of `loss`."""
        H, h, mean = parameters
        omega, V = _split(H, h)
        scatter, roughness = statistics.about(mean, self.bend)
        variances = 1 / (1 + np.outer(self.spectrum.nodes, omega))
        return Parameters(
            scatter - V * (self._shares @ variances) @ V.T,
            roughness - V**2 @ (self._shares * self.spectrum.nodes @ variances),
            2 * H @ (mean - statistics.mean) + 2 * h * (self.bend * mean - statistics.slope),
        )

    def _step(self, parameters: Parameters, statistics: Statistics) -> tuple[np.ndarray, np.ndarray, float]:
        """Newton's step in H and in h, and the fall in the loss that its slope promises."""
        H, h, _ = parameters
        omega, V = _split(H, h)
        inverse, eigenvalues = V.T @ H, self.spectrum.nodes[:, None]
        variances = 1 / (1 + eigenvalues * omega)
        weighted = variances * self._shares[:, None]
        in_H, in_both, in_h = ((weighted * eigenvalues**power).T @ variances for power in range(3))
        slope_H, slope_h, _ = self.gradient(parameters, statistics)
        slope_H = inverse @ slope_H @ inverse.T

        pairs = (V[:, :, None] * V[:, None, :]).reshape(len(V), -1)
        hessian = pairs * (in_h - in_both**2 / in_H).ravel() @ pairs.T
        step_h = _bounded_step(hessian, slope_h - pairs @ (slope_H * in_both / in_H).ravel(), h)
        step_H = -(slope_H + in_both * (V.T * step_h @ V)) / in_H
        promised = -np.sum(slope_H * step_H) - slope_h @ step_h
        step_H = inverse.T @ step_H @ inverse
        return (step_H + step_H.T) / 2, step_h, promised


def _split(H: np.ndarray, h: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    omega, V = eigh(np.diag(h), H)
    return omega.clip(0), V


def _bounded_step(hessian: np.ndarray, slope: np.ndarray, h: np.ndarray) -> np.ndarray:
    """The step that minimises the quadratic while h + step ≥ 0."""
    if not (hessian.diagonal() > 0).all():  # no edges: h has no effect
        return -h
    scale = np.sqrt(hessian.diagonal())
    root = np.linalg.cholesky(hessian / np.outer(scale, scale) + 1e-10 * np.eye(len(h)))
    target = root.T @ (scale * h) - solve_triangular(root, slope / scale, lower=True)
    return nnls(root.T, target, maxiter=50 * len(h))[0] / scale - h
