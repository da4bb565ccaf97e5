"""The three routes to a posterior, and the forecast of their costs that chooses among them."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from gmrf.checks import checked_choice
from gmrf.latent.blocks import Block
from gmrf.latent.families import Counts
from gmrf.latent.gaussian import Factored, Gaussian
from gmrf.latent.matrix_free import MatrixFree, border
from gmrf.latent.posterior import AmongLabels, AmongValues, Posterior, Sites
from gmrf.latent.precision import Precision
from gmrf.latent.problem import Problem
from gmrf.linalg.fill import factor_seconds
from gmrf.linalg.spectrum import random_signs

METHODS = ("auto", "dense", "sparse", "matrix-free")
MAX_DENSE_LABELS = 10_000
MAX_SECONDS = 120.0  # for one exact evaluation, of which a fit needs a dozen or more
MAX_CELLS = 200_000_000  # values × labels on the dense route, and values × constraints on the others
MAX_ENTRIES = 200_000_000  # of a precision that is to be factored
WORTH_A_THREAD = 0.02  # seconds
NUM_PROBES = 32  # their noise moves θ by about 1/√32 of its own standard deviation


class Solver:
    """The route for a problem, with what every θ shares. Calling it gives the normal family's posterior at a point.

    Attributes:
        seconds: a rough forecast of the time that one call takes.
    """

    def __init__(self, problem: Problem, method: str, seed: int = 0) -> None:
        checked_choice("method", method, METHODS)
        self.problem, self._seed = problem, seed
        self._priors = [part.block.precision for part in problem.parts if isinstance(part.block, Block)]
        routes = dict(
            zip(METHODS[1:], [self._dense_seconds, self._sparse_seconds, self._iteration_seconds], strict=True)
        )
        costs = {name: forecast() for name, forecast in routes.items() if method in ("auto", name)}
        self.method, self.seconds = min(costs.items(), key=lambda item: item[1])
        self.num_probes = NUM_PROBES if self.method == "matrix-free" else np.inf
        if self.seconds == np.inf:
            raise ValueError(
                f'This model is too large for method="{method}". The dense route takes up to {MAX_DENSE_LABELS:,} '
                "labels, and no other takes a Kernel. The exact routes need graphs whose factors stay sparse, as "
                "maps' do. The matrix-free one needs slopes and sums held at zero to be few."
            )

    def __call__(self, point: np.ndarray) -> Posterior:
        problem, coefficients = self.problem, self.problem.coefficients(point)
        sites = Sites(problem.y, coefficients[-1] / problem.sizes**2)
        if self.method == "dense":
            return AmongLabels(problem, coefficients, sites)
        given = [*self._priors, self._precision], [*problem.by_part(coefficients), coefficients]
        laws = self._each(self._law, *given, [*problem.columns(), slice(None)])
        return AmongValues(problem, coefficients, sites, laws, self._each)

    def given(self, point: np.ndarray) -> Callable[..., Posterior]:
        """For counts: the function from their sites to the posterior at a point. Its calls share the priors' work."""
        problem, coefficients = self.problem, self.problem.coefficients(point)
        if self.method == "dense":
            return lambda sites, wants_evidence=True: AmongLabels(problem, coefficients, sites)
        priors = self._each(self._law, self._priors, problem.by_part(coefficients), problem.columns())

        def posterior(sites: Sites, wants_evidence: bool = True) -> Posterior:
            probes = np.s_[:, : None if wants_evidence else 1]
            law = self._law(self._precision, np.concatenate([coefficients, self._gram(sites.weights)]), probes)
            return AmongValues(problem, coefficients, sites, [*priors, law], self._each)

        return posterior

    def _law(self, precision: Precision, coefficients: np.ndarray, probes: Any) -> Gaussian:
        if self.method == "sparse":
            return Factored(precision, coefficients)
        return MatrixFree(precision, coefficients, self._signs[probes], self._seed, self.problem.mesh)

    def _each(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """`map`, on two threads where that pays: the priors' factors take about as long as the posterior's."""
        if self.seconds < WORTH_A_THREAD or self.method != "sparse":
            return list(map(function, *arguments))
        with ThreadPoolExecutor(2) as pool:
            return list(pool.map(function, *arguments))

    @cached_property
    def _precision(self) -> Precision:
        """The posterior's: the priors side by side, and last the labels' own."""
        problem, priors = self.problem, replace(Precision.side_by_side(self._priors), num_wide=self._priors[0].num_wide)
        if isinstance(problem.family, Counts):  # the noise keeps its coefficient, with no matrix
            return priors.plus(sparse.coo_array(priors.entries.shape)).with_loose(self._pairs)
        own = problem.design.T @ sparse.diags_array(1 / problem.sizes**2) @ problem.design
        return replace(priors.plus(own), targets=problem.predictor.matrix)

    @cached_property
    def _pairs(self) -> sparse.csr_array:
        """The values that some row joins."""
        reach = self.problem.predictor.matrix != 0
        return reach.T.tocsr() @ reach

    @cached_property
    def _gram(self) -> Callable[[np.ndarray], np.ndarray]:
        from gmrf.linalg.gram import Gram  # Numba is slow to import

        return Gram(self.problem.design, self._pairs)

    @cached_property
    def _signs(self) -> np.ndarray:
        return random_signs(np.random.default_rng(self._seed), self._precision.size, NUM_PROBES)

    @cached_property
    def _prior_seconds(self) -> float:
        return sum(map(_refactor_seconds, self._priors))

    def _dense_seconds(self) -> float:
        labels, values = self.problem.design.shape
        if labels > MAX_DENSE_LABELS or labels * values > MAX_CELLS:
            return np.inf
        return _bearable(self._prior_seconds * (1 + labels / 10) + 3e-8 * labels * values + 2e-11 * labels**3)

    def _sparse_seconds(self) -> float:
        if not self._has_precision or self._prior_seconds > MAX_SECONDS:
            return np.inf
        return _bearable(self._prior_seconds + _refactor_seconds(self._precision))

    def _iteration_seconds(self) -> float:
        """For fields as smooth as real ones are, which take some hundreds of steps for each factor of their order."""
        if not self._has_precision or self._precision.size * (wide := border(self._precision).sum()) > MAX_CELLS:
            return np.inf
        precision = self._precision
        chains = [matrix.factors for matrix in precision.products.values()]
        work = 10 * precision.size + precision.entries.nnz + sum(factor.nnz for chain in chains for factor in chain)
        columns = NUM_PROBES + 2 * (wide + precision.constraints.shape[0])
        return 0.5 + 1e-7 * work * columns * max(map(len, chains), default=1) ** 2

    @property
    def _has_precision(self) -> bool:
        if len(self._priors) < len(self.problem.parts):
            return False
        return self._precision.size * self._precision.constraints.shape[0] <= MAX_CELLS


def _refactor_seconds(precision: Precision) -> float:
    if precision.most_entries > MAX_ENTRIES:
        return np.inf
    pattern = precision.structure.tocsr()
    return (factor_seconds(pattern, 1) - factor_seconds(pattern, 0)) * (1 + precision.constraints.shape[0] / 10)


def _bearable(seconds: float) -> float:
    return seconds if seconds <= MAX_SECONDS else np.inf
