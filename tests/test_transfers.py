"""On the accelerators' route, no array passes between the host and the device inside a loop."""

from collections import Counter

import jax
import numpy as np
import pandas as pd
import pytest

import gmrf
from gmrf.latent.curve import slopes
from gmrf.linalg import lanczos, solver

# The host calls these again and again. A trip to the host between two calls would have to end in a transfer back.
STEPS = [(lanczos, "_advance"), (slopes, "_fitted"), (slopes, "_probed"), (slopes, "_bends")]
# These hold a whole loop, which could reach the host only by a callback.
LOOPS = [(solver, "conjugate_gradients"), (lanczos, "_replay")]


@pytest.fixture
def calls(monkeypatch):
    """Guards each program, and counts its calls."""
    monkeypatch.setenv("GMRF_PRODUCT", "jax")
    counts = Counter()

    def guard(module, name):
        program = getattr(module, name)

        def guarded(*arguments):
            counts[name] += 1
            assert counts[name] > 1 or "callback" not in str(program.trace(*arguments).jaxpr)
            with jax.transfer_guard("disallow" if (module, name) in STEPS else "allow"):
                return program(*arguments)

        monkeypatch.setattr(module, name, guarded)

    for module, name in STEPS + LOOPS:
        guard(module, name)
    return counts


def labels(graph, share):
    rng = np.random.default_rng(0)
    return np.where(rng.random(graph.num_nodes) < share, np.sin(np.arange(graph.num_nodes) / 3), np.nan)


@pytest.mark.parametrize("share", [0.1, 0.5])
def test_the_learner(calls, share):
    graph = gmrf.synthetic.grid(15)
    gmrf.learning.fit_correlation(graph, labels(graph, share), "stochastic")
    assert calls["_advance"] > 3


def test_the_learner_with_edge_types(calls):
    edges = gmrf.synthetic.grid(15).edges()
    graph = gmrf.Graph.from_edges(edges, types=np.diff(edges).ravel())
    gmrf.learning.fit_correlation(graph, labels(graph, 0.5), "stochastic")
    assert min(calls["_fitted"], calls["_probed"], calls["_bends"]) > 1


def test_the_matrix_free_engine(calls):
    graph = gmrf.synthetic.grid(15)
    model = gmrf.LatentModel(gmrf.terms.Field(graph, alpha=0.9, std=1.0))
    model.fit(pd.DataFrame({"y": labels(graph, 0.5)}), "y", noise_std=0.5, method="matrix-free").sample(num_samples=2)
    assert calls["_advance"] > 3
    assert min(calls["conjugate_gradients"], calls["_replay"]) > 0
