"""The log-likelihood of any model's known cells.

With x the posterior mean less the model's, 2 log p = log det Γ − log det Γ_UU − xᵀΓx − (known cells) log 2π.
"""

from itertools import pairwise, product
from typing import Any

import numpy as np

from gmrf.checks import METHODS, checked_choice
from gmrf.inference.conditioning import Posterior
from gmrf.inference.hidden import HiddenCells
from gmrf.latent.conditional import energy
from gmrf.latent.field_draws import cholesky_seconds, field_laws
from gmrf.linalg.boundary import boundary
from gmrf.linalg.lanczos import DEPTHS, Lanczos
from gmrf.linalg.solver import FLOAT32_CONDITION_LIMIT
from gmrf.linalg.spectrum import Spectrum, random_signs, standard_error
from gmrf.models import BlockPrecision, Model, ResidualModel

EXACT_SECONDS = 5.0
MIN_PROBES, MAX_PROBES = 16, 1024
# Of √(known cells), which is about how much 2 log p varies between draws.
MONTE_CARLO_ERROR = 0.05


@boundary
def log_likelihood(
    model: Model, values: Any, method: str = "auto", *, seed: int = 0, return_error: bool = False
) -> Any:
    """The log-density of the cells of `values` that are not NaN, summed over any draws.

    Args:
        values: as for `condition`, or with a first axis of draws, as `sample` gives them.
        method: "exact", by sparse factors; "stochastic", by Lanczos quadrature; or "auto", exact where cheap.
        return_error: also return the Monte Carlo standard error, which is 0 if the value is exact.
    """
    checked_choice("method", method, METHODS)
    is_residual_stack = isinstance(model, ResidualModel) and np.shape(values)[1:] == (model.graph.num_nodes,)
    total, error, log_dets = 0.0, 0.0, {}
    for draw in values if np.ndim(values) == 3 or is_residual_stack else [values]:
        posterior = Posterior(model, draw)
        if (pattern := posterior.unknown.tobytes()) not in log_dets:
            log_dets[pattern] = _log_det(posterior, method, seed)
        form = energy(posterior.precision, posterior.deviations).sum()
        total += (log_dets[pattern][0] - form - np.sum(~posterior.unknown) * np.log(2 * np.pi)) / 2
        error += log_dets[pattern][1] / 2  # draws share their probes, so their errors add
    return (float(total), float(error)) if return_error else float(total)


def _log_det(posterior: Posterior, method: str, seed: int) -> tuple[float, float]:
    """log det Γ − log det Γ_UU, and its standard error."""
    precision, hidden = posterior.precision, posterior.hidden
    if posterior.unknown.all():
        return 0.0, 0.0
    if method == "auto":
        seconds = cholesky_seconds(precision.graph, len(precision.own), limit=EXACT_SECONDS)
        seconds += hidden.factor_seconds(EXACT_SECONDS) if hidden else 0
        method = "exact" if seconds < EXACT_SECONDS else "stochastic"
    if method == "stochastic":
        in_units = (~posterior.unknown).sum(axis=0) @ np.log(precision.own.diagonal())
        estimates = in_units + _estimates(posterior, np.random.default_rng(seed))
        return estimates.mean(), float(standard_error(estimates))
    return _exact_log_det(precision) - (float(hidden.factored.log_det) if hidden else 0), 0.0


def _exact_log_det(precision: BlockPrecision) -> float:
    fields = precision.fields()
    counts = precision.graph.num_nodes - len(fields.islands), len(fields.islands)
    within = np.linalg.slogdet([precision.own, precision.island])[1] @ counts
    return within + sum(law.log_det for law in field_laws(precision.graph, fields.alphas))


def _estimates(posterior: Posterior, rng: np.random.Generator) -> np.ndarray:
    """One for each probe. Γ and Γ_UU share the probes, so that with few known cells most noise cancels."""
    whole = HiddenCells(posterior.precision, np.ones_like(posterior.unknown))
    blocks = [(whole, np.ravel(whole.mask))] + [
        (cells, posterior.unknown.ravel()) for cells in filter(None, [posterior.hidden])
    ]
    moments = [_moments(cells) for cells, _ in blocks]
    dtype = np.float32 if whole.iterative.condition < FLOAT32_CONDITION_LIMIT else np.float64
    wanted = MONTE_CARLO_ERROR * np.sqrt(np.sum(~posterior.unknown))

    def by_probe(runs: list[Lanczos], depth: int) -> np.ndarray:
        spectra = [Spectrum(*run.quadrature(depth), exact) for run, exact in zip(runs, moments, strict=True)]
        spectrum = spectra[0] - spectra[1] if posterior.hidden else spectra[0]
        return spectrum.log_dets()

    estimates = np.empty(0)
    while len(estimates) < MIN_PROBES or (standard_error(estimates) > wanted and len(estimates) < MAX_PROBES):
        signs = random_signs(rng, whole.mask.size, max(4, whole.iterative.batch)).astype(dtype)
        runs = [Lanczos(cells.iterative.operator, cells.iterative.enter(signs[rows])) for cells, rows in blocks]
        for shallow, deep in pairwise(by_probe(runs, depth) for depth in DEPTHS[2:]):
            if abs(np.mean(deep - shallow)) < wanted / 30:
                break
        estimates = np.append(estimates, deep)
    return estimates


def _moments(cells: HiddenCells) -> np.ndarray:
    """The exact traces of the cells' `unit_precision` and of its square, without forming it."""
    mask, pairs = cells.mask * 1.0, product(cells.unit_precision.terms, repeat=2)
    square = sum(np.sum(B * C * (mask.T @ (M * N @ mask))) for (M, B), (N, C) in pairs)
    return np.array([cells.unit_precision.diagonal()[cells.mask].sum(), square])
