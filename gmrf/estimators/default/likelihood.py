"""A process's weights by maximum marginal likelihood, under their priors.

Each step is Newton's, with the average of the observed and the expected information in place of the Hessian
(Gilmour, Thompson and Cullis, 1995). That needs only ∂K/∂θ K⁻¹y, and converges in about ten factorisations.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag, lapack

from gmrf.estimators.default.inputs import Columns
from gmrf.estimators.default.process import Process
from gmrf.estimators.default.terms import Derivatives
from gmrf.estimators.default.warp import Warp
from gmrf.linalg.solver import ConvergenceError

MAX_STEPS, MAX_TRIALS = 200, 20
LONGEST_STEP = 2.0
NEGLIGIBLE_GAIN = 0.3  # in the log posterior
WARP_SPREAD = 0.3
WARP_LIMITS = np.array([[-1.5, -0.7], [1.5, 1.0]])  # tied labels would reward an ever steeper warp


@dataclass(frozen=True)
class ProcessFit:
    """A process with its learned weights.

    Attributes:
        evidence: the log probability of the labels, with the weights integrated out by Laplace's method.
        freedom: the effective number of weights that were fitted.
        error: the median variance of a label given the others.
    """

    process: Process
    evidence: float
    freedom: float
    error: float


class _Point(NamedTuple):
    theta: np.ndarray
    loss: float
    process: Process
    factor: np.ndarray
    solution: np.ndarray
    derivatives: list[Derivatives]


def maximise(start: Process, columns: Columns, fields: np.ndarray, Y: np.ndarray, warps: bool) -> ProcessFit:
    """The best process for (labels, 1) values."""
    parts = [*start.terms, start.noise]
    mean = np.concatenate([part.theta for part in parts] + [np.zeros(2)] * warps)
    precision = np.linalg.inv(block_diag(*(part.prior for part in parts), *[WARP_SPREAD**2 * np.eye(2)] * warps))
    cuts = np.cumsum([len(part.theta) for part in parts])
    limits = np.hstack([np.repeat([[-np.inf], [np.inf]], cuts[-1], axis=1)] + [WARP_LIMITS] * warps)

    def evaluate(theta: np.ndarray) -> _Point:
        theta = theta.clip(*limits)
        *weights, shape = np.split(theta, cuts)
        *terms, noise = (replace(part, theta=values) for part, values in zip(parts, weights, strict=True))
        process = Process(tuple(terms), noise, Warp(*shape.tolist()) if warps else start.warp)  # type: ignore[arg-type]
        K, derivatives = process.among(columns, fields)
        factor, failed = lapack.dpotrf(K.T, lower=True, overwrite_a=True)
        if failed:
            return _Point(theta, np.inf, process, factor, Y, derivatives)
        Z = process.warp(Y)
        solution = lapack.dpotrs(factor, Z, lower=True)[0]
        loss = (np.vdot(Z, solution) + (theta - mean) @ precision @ (theta - mean)) / 2
        loss += np.log(factor.diagonal()).sum() - process.warp.log_jacobian(Y)
        return _Point(theta, loss, process, factor, solution, derivatives)

    point, damping = evaluate(mean.copy()), 1.0
    if not np.isfinite(point.loss):
        raise ConvergenceError("The labels' covariance is not positive definite, so no weights can be learned.")
    for _ in range(MAX_STEPS):
        inverse = inverse_from(point.factor, fields.dtype)
        gradient, information = _slope(point, inverse, Y, warps)
        gradient += precision @ (point.theta - mean)
        # A weight that presses against its limit is held there, or it would spoil the step of the others.
        is_free = np.where(gradient > 0, point.theta > limits[0], point.theta < limits[1])
        curvature, step = (information + precision)[np.ix_(is_free, is_free)], np.zeros(len(mean))
        for _ in range(MAX_TRIALS):
            step[is_free] = np.linalg.solve(curvature + damping * np.eye(len(curvature)), -gradient[is_free])
            trial = evaluate(point.theta + step / max(1, np.abs(step).max() / LONGEST_STEP))
            if trial.loss < point.loss or -gradient @ step < NEGLIGIBLE_GAIN:
                break
            damping = 4 * damping + 0.5
        else:
            raise ConvergenceError("No step improved the likelihood of the model's weights, short of its maximum.")
        gain, damping = point.loss - trial.loss, damping / 2
        point = trial if gain > 0 else point
        if max(gain, -gradient @ step / 4) < NEGLIGIBLE_GAIN:  # a small gain alone may be an overshoot
            break
    else:
        raise ConvergenceError(f"The model's weights had not settled after {MAX_STEPS} steps.")
    freedom = np.trace(np.linalg.solve(information + precision, information))
    occam = (np.linalg.slogdet(information + precision)[1] - np.linalg.slogdet(precision)[1]) / 2
    return ProcessFit(
        point.process, float(-point.loss - occam), float(freedom), float(1 / np.median(inverse.diagonal()))
    )


def inverse_from(factor: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """K⁻¹ from the lower Cholesky factor of K."""
    lower = lapack.get_lapack_funcs("potri", dtype=dtype)(factor.astype(dtype), lower=True, overwrite_c=True)[0]
    inverse = np.add(lower, lower.T, order="C")
    np.fill_diagonal(inverse, lower.diagonal())
    return inverse


def _slope(point: _Point, inverse: np.ndarray, Y: np.ndarray, warps: bool) -> tuple[np.ndarray, np.ndarray]:
    """The gradient and the average information of the negative log likelihood."""
    dtype, solution = inverse.dtype, point.solution.astype(inverse.dtype)
    M = inverse - solution @ solution.T
    traces, products = zip(*(derivative(M, solution) for derivative in point.derivatives), strict=True)
    gradient, directions = np.concatenate(traces) / 2, np.vstack(products)
    if warps and isinstance(warp := point.process.warp, Warp):
        nudge = 1e-6
        for moved in (replace(warp, skew=warp.skew + nudge), replace(warp, tails=warp.tails + nudge)):
            change, jacobian = ((moved(Y) - warp(Y)) / nudge, (moved.log_jacobian(Y) - warp.log_jacobian(Y)) / nudge)
            gradient = np.r_[gradient, np.vdot(point.solution, change) - jacobian]
            directions = np.vstack([directions, -2 * change[None]])
    information = sum(part.T @ (inverse @ part) for part in directions.T.astype(dtype, order="C"))
    return gradient, np.asarray(information, float) / 2
