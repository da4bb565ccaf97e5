import numpy as np
import pytest

import gmrf
from tests import dense


@pytest.fixture(scope="session")
def draw():
    """Makes (graph, X, y, y with gaps) on a grid: y = x₀ − 0.5 x₁ + a curve in x₂ + a field with this α."""

    def make(alpha=0.95, side=16, seed=0, curve=0.0, share=0.4):
        rng, W = np.random.default_rng(seed), dense.grid(side)
        X = rng.normal(size=(len(W), 3))
        field = np.linalg.cholesky(dense.residual_covariance(W, alpha, beta=4)) @ rng.normal(size=len(W))
        y = X @ [1, -0.5, 0] + curve * np.abs(X[:, 2]) + field
        return gmrf.Graph.from_adjacency(W), X, y, np.where(rng.random(len(W)) < share, y, np.nan)

    return make
