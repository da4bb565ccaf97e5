from typing import NamedTuple

import numpy as np
import pytest

from gmrf import Graph
from tests import dense


class Problem(NamedTuple):
    W: np.ndarray
    graph: Graph
    X: np.ndarray
    y: np.ndarray
    truth: np.ndarray


@pytest.fixture(scope="session")
def problem():
    """A 15 × 15 grid whose outcome follows the model at α = 0.9, with 40% of it labelled."""
    W, rng = dense.grid(15), np.random.default_rng(0)
    X, covariance = rng.normal(size=(225, 3)), dense.residual_covariance(W, 0.9)
    truth = 5 + 0.1 * covariance @ X @ [8, -6, 0] + np.linalg.cholesky(covariance) @ rng.normal(size=225)
    return Problem(W, Graph.from_adjacency(W), X, np.where(rng.random(225) < 0.4, truth, np.nan), truth)
