"""The terms of the marginal likelihood without Monte Carlo error: by eigenvalues or by sparse factors."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from gmrf.graph.operators import NormalizedAdjacency
from gmrf.latent.curve.terms import Terms, log_one_minus, schur_quadratic
from gmrf.latent.gaussian import factored_fields
from gmrf.linalg.curve import ALPHAS
from gmrf.linalg.fill import factor_seconds

MAX_DENSE_NODES = 12_000
MAX_SECONDS = 1200
SURELY_DENSE = 500  # too few nodes to be worth a forecast, or the import of Numba


def exact_seconds(adjacency: NormalizedAdjacency, num_alphas: int = len(ALPHAS)) -> float:
    """A rough forecast of the time that `exact_terms` takes."""
    return _cheaper_route(adjacency, num_alphas)[0]


def exact_terms(
    adjacency: NormalizedAdjacency, observed: np.ndarray, known: np.ndarray, alphas: np.ndarray = ALPHAS
) -> Terms:
    """The terms at `alphas`, for (nodes, columns) residuals `known` that are zero where not `observed`."""
    seconds, route = _cheaper_route(adjacency, len(alphas))
    if seconds > MAX_SECONDS:
        raise ValueError(
            f'The exact likelihood would take about {seconds / 60:,.0f} minutes on this graph. Use method="stochastic".'
        )
    S = adjacency.to_scipy()
    neighbours = S @ known
    log_det, inner = route(S, ~observed, neighbours[~observed], alphas)
    return Terms(log_det[None], schur_quadratic(known, neighbours, inner, alphas))


def _cheaper_route(adjacency: NormalizedAdjacency, num_alphas: int) -> tuple[float, Callable]:
    size = adjacency.num_nodes
    dense = 3e-10 * size**3 if size <= MAX_DENSE_NODES else np.inf
    if size <= SURELY_DENSE and num_alphas > 1:
        return dense, _by_eigenvalues
    sparse = 2 * factor_seconds(adjacency.weights, num_alphas)
    return (dense, _by_eigenvalues) if dense < sparse else (sparse, _by_factors)


def _by_eigenvalues(
    S: csr_array, hidden: np.ndarray, pull: np.ndarray, alphas: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """log det Γ − log det Γ_UU, and pullᵀ Γ_UU⁻¹ pull."""
    whole = np.linalg.eigvalsh(S.toarray())
    part, vectors = np.linalg.eigh(S[hidden][:, hidden].toarray())
    log_det = log_one_minus(whole[:, None], alphas).sum(axis=0) - log_one_minus(part[:, None], alphas).sum(axis=0)
    return log_det, (pull.T @ vectors) ** 2 @ (1 / (1 - np.outer(part, alphas)))


def _by_factors(
    S: csr_array, hidden: np.ndarray, pull: np.ndarray, alphas: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    log_det = np.array([law.log_det for law in factored_fields([S], alphas[None])])
    inner = np.zeros((pull.shape[1], len(alphas)))
    for index, law in enumerate(factored_fields([S[hidden][:, hidden]], alphas[None]) if hidden.any() else []):
        log_det[index] -= law.log_det
        inner[:, index] = (pull * law.spread(pull)).sum(axis=0)
    return log_det, inner
