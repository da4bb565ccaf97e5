"""The latent values given the labels, at one θ: from their own precision, or densely among the labels.

With K the labels' covariance and r their residuals, each form gives K⁻¹ times a vector and the derivatives of K.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.linalg import cho_solve, solve_triangular

from gmrf.latent.gaussian import Gaussian
from gmrf.latent.problem import Problem
from gmrf.linalg.spectrum import standard_error

CHUNK = 4_000_000  # cells


class Sites(NamedTuple):
    """What each label says about its predictor: a Gaussian with this centre, whose precision is the weight."""

    centres: np.ndarray
    weights: np.ndarray


class Layout(Protocol):
    """Where the labels, and each part's values and coefficients, lie; as in a `Problem`."""

    design: Any
    offsets: Any

    def by_part(self, coefficients: np.ndarray) -> list[np.ndarray]: ...

    def columns(self) -> list[slice]: ...


class Posterior:
    """Targets are sparse (count, values) matrices, each row a sum of the latent values."""

    sites: Sites

    @property
    def log_evidence(self) -> float:
        """The log density of the labels."""
        raise NotImplementedError

    @property
    def monte_carlo_error(self) -> float:
        """The standard error of that, if it rests on probes."""
        return 0.0

    def means(self, targets: Any) -> np.ndarray:
        raise NotImplementedError

    def variances(self, targets: Any) -> np.ndarray:
        raise NotImplementedError

    def with_labels(self, targets: Any) -> np.ndarray:
        """(labels, targets) covariances with the labels' predictors."""
        raise NotImplementedError

    def draws(self, targets: Any, rng: np.random.Generator, count: int) -> np.ndarray:
        """(targets, count) joint draws."""
        raise NotImplementedError

    def slope(self, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradient of `log_evidence` along (count, coefficients) `directions`, and its average information.

        That is ½ uᵢᵀK⁻¹uⱼ with uᵢ = ∂ᵢK K⁻¹r (Gilmour, Thompson and Cullis, 1995), and stands in for the Hessian.
        """
        gradient, pushes = self.changes(directions)
        return gradient, pushes.T @ self.solve(pushes) / 2

    def changes(self, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradient, and the (labels, count) vectors u."""
        raise NotImplementedError

    def solve(self, columns: np.ndarray) -> np.ndarray:
        """K⁻¹ `columns`."""
        raise NotImplementedError


class AmongValues(Posterior):
    """The posterior precision is Q + AᵀWA, for the prior's Q, the labels' design A and the noise's precision W.

    Args:
        laws: the Gaussian of each part's prior, and last that of the posterior's precision.
        each: `map`, perhaps on threads.
    """

    def __init__(
        self, problem: Layout, coefficients: np.ndarray, sites: Sites, laws: list[Gaussian], each: Callable[..., Any]
    ) -> None:
        self._problem, self._each, self._coefficients, (*self._priors, self._law) = problem, each, coefficients, laws
        self.sites, self._weights, residuals = sites, sites.weights, sites.centres - problem.offsets
        self._mean = self._law.spread((self._weights * residuals) @ problem.design)
        self._errors = residuals - problem.design @ self._mean
        self._log_dets = np.atleast_1d(self._law.log_det - sum(prior.log_det for prior in self._priors))

    @property
    def log_evidence(self) -> float:
        log_det = self._log_dets.mean() - np.log(self._weights).sum()
        return -(log_det + self._energies @ self._coefficients + len(self._errors) * np.log(2 * np.pi)) / 2

    @property
    def monte_carlo_error(self) -> float:
        return standard_error(self._log_dets) / 2

    @cached_property
    def _energies(self) -> np.ndarray:
        """By coefficient. They give rᵀK⁻¹r as a sum of positive parts, which little noise cannot cancel."""
        places = zip(self._priors, self._problem.columns(), strict=True)
        energies = [prior.precision.energies(self._mean[place, None]) for prior, place in places]
        return np.concatenate([*energies, [self._weights @ self._errors**2 / self._coefficients[-1]]])

    def means(self, targets: Any) -> np.ndarray:
        return targets @ self._mean

    def variances(self, targets: Any) -> np.ndarray:
        return self._law.variances(targets).clip(0)

    def with_labels(self, targets: Any) -> np.ndarray:
        return self._problem.design @ self._law.spread(targets.T.toarray())

    def draws(self, targets: Any, rng: np.random.Generator, count: int) -> np.ndarray:
        return targets @ (self._mean[:, None] + self._law.draws(rng, count))

    def changes(self, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # For a coefficient with matrix M, the slope is ½ (tr M Σ_prior − tr M Σ_posterior − μᵀMμ).
        problem, noise = self._problem, self._coefficients[-1]
        *before, after = self._each(Gaussian.traces, [*self._priors, self._law])
        traces = np.concatenate([*before, [len(self._errors) / noise]])
        moves = [
            prior.spread(np.column_stack([prior.precision.times(one, self._mean[place]) for one in own]))
            for prior, own, place in zip(self._priors, problem.by_part(directions), problem.columns(), strict=True)
        ]
        pushes = -problem.design @ np.vstack(moves) - np.outer(self._errors, directions[:, -1] / noise)
        return directions @ (traces - after[: len(traces)] - self._energies) / 2, pushes

    def solve(self, columns: np.ndarray) -> np.ndarray:
        design, weights = self._problem.design, self._weights[:, None]
        return weights * (columns - design @ self._law.spread(design.T @ (weights * columns)))


class AmongLabels(Posterior):
    def __init__(self, problem: Problem, coefficients: np.ndarray, sites: Sites) -> None:
        parts = zip(problem.parts, problem.by_part(coefficients), problem.columns(), strict=True)
        self._parts = [(part.block.prior(own), place) for part, own, place in parts]
        self._problem, self._noise, self._precision = problem, 1 / sites.weights, coefficients[-1]
        self._root = np.linalg.cholesky(self._between(problem.design) + np.diag(self._noise))
        self.sites, self._residuals = sites, sites.centres - problem.offsets
        self._weights = self.solve(self._residuals)

    @property
    def log_evidence(self) -> float:
        log_det = 2 * np.log(self._root.diagonal()).sum()
        return -(log_det + self._residuals @ self._weights + len(self._noise) * np.log(2 * np.pi)) / 2

    def means(self, targets: Any) -> np.ndarray:
        return np.concatenate([self._between(turn) @ self._weights for turn in self._turns(targets)])

    def variances(self, targets: Any) -> np.ndarray:
        prior = sum(prior.variances(targets[:, place]) for prior, place in self._parts)
        whitened = (solve_triangular(self._root, self._between(turn).T, lower=True) for turn in self._turns(targets))
        return (prior - np.concatenate([(part**2).sum(axis=0) for part in whitened])).clip(0)

    def with_labels(self, targets: Any) -> np.ndarray:
        return self._noise[:, None] * self.solve(self._between(targets).T)

    def draws(self, targets: Any, rng: np.random.Generator, count: int) -> np.ndarray:
        """A prior draw, corrected by what its own labels would have missed."""
        problem, values = self._problem, np.vstack([prior.draws(rng, count) for prior, _ in self._parts])
        labels = problem.design @ values + np.sqrt(self._noise)[:, None] * rng.standard_normal(
            (len(self._noise), count)
        )
        weights = self.solve(self._residuals[:, None] - labels)
        return targets @ values + np.vstack([self._between(turn) @ weights for turn in self._turns(targets)])

    def changes(self, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # For a change dK, the slope is ½ tr (K⁻¹r rᵀK⁻¹ − K⁻¹) dK.
        excess, slopes, pushes = np.outer(self._weights, self._weights) - self.solve(np.eye(len(self._noise))), [], []
        for direction in directions:
            change = np.diag(-self._noise * direction[-1] / self._precision)
            for (prior, place), own in zip(self._parts, self._problem.by_part(direction), strict=True):
                change += prior.change(own, self._problem.design[:, place]) if own.any() else 0
            slopes.append(np.vdot(excess, change) / 2)
            pushes.append(change @ self._weights)
        return np.array(slopes), np.column_stack(pushes)

    def solve(self, columns: np.ndarray) -> np.ndarray:
        return cho_solve((self._root, True), columns, check_finite=False)

    def _between(self, targets: Any) -> np.ndarray:
        """(targets, labels) prior covariances."""
        design = self._problem.design
        return np.sum([prior.covariance(targets[:, place], design[:, place]) for prior, place in self._parts], axis=0)

    def _turns(self, targets: Any) -> list[Any]:
        step = max(CHUNK // len(self._noise), len(self._noise))
        return [targets[start : start + step] for start in range(0, max(1, targets.shape[0]), step)]
