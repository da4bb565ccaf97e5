from dataclasses import replace

import numpy as np
import pytest

from gmrf import Graph
from gmrf.synthetic import generate, grid, spatial_power_law
from tests import dense
from tests.synthetic import exact

# A weighted ladder with a chord, a pair and an island.
PAIRS = [(0, 1), (1, 2), (2, 3), (4, 5), (5, 6), (0, 4), (1, 5), (2, 6), (0, 5), (7, 8)]
TEN = Graph.from_edges(PAIRS, [1, 2, 1, 3, 1, 1, 0.5, 1, 1, 2], nodes=range(10))
LABELLED = np.isin(np.arange(10), [0, 2, 7])


def assert_agrees(data, features, labelled, expected, error):
    """The probabilities are right, and so is their claimed error. A run's errors move together, so runs are pooled."""
    runs = [data.bayes_oracle(features, labelled, tolerance=0.01, seed=seed) for seed in range(6)]
    misses = np.array([run.probabilities - expected for run in runs])[:, ~labelled]
    errors = np.array([np.hypot(run.error, error) for run in runs])[:, ~labelled]
    assert np.abs(misses.mean(axis=0)).max() < 0.015
    assert 0.5 < np.linalg.norm(misses) / np.linalg.norm(errors) < 1.6


@pytest.mark.parametrize(
    ("wanted", "features", "attraction"),
    [(0.7, True, None), (0.7, False, None), (0.1, True, [[0, 1, 0], [1, 0, -1], [0, -1, 0]])],
)
def test_the_oracle_matches_rejection_sampling(wanted, features, attraction):
    options = {"class_shares": [5, 3, 2], "class_attraction": attraction, "feature_signal": 0.2}
    data = generate(TEN, 2, class_homophily=wanted, **options)
    expected, error = exact.class_posterior(data, features, LABELLED)
    assert np.abs(expected - data.model.without_edges(data.X if features else None))[~LABELLED].max() > 0.15
    assert_agrees(data, features, LABELLED, expected, error)


@pytest.mark.parametrize(("features", "labelled"), [(True, LABELLED), (False, LABELLED), (True, LABELLED & False)])
def test_the_oracle_for_bins_matches_rejection_sampling(features, labelled):
    data = generate(TEN, 2, num_classes=3, h0=10)
    covariance = np.linalg.inv(dense.attribute_precision(TEN.adjacency.toarray(), data.model.H, data.model.h))
    expected, error = exact.bin_posterior(data, covariance, features, labelled)
    assert_agrees(data, features, labelled, expected, error)


@pytest.mark.parametrize("options", [{"class_homophily": 0.6}, {"h0": 10}])
def test_the_oracle_sees_no_hidden_class_and_no_latent_value(options):
    data = generate(TEN, num_classes=3, **options)
    blind = replace(data, y=np.where(data.splits["train"], data.y, 0), latent=np.nan * data.latent)
    assert np.array_equal(blind.bayes_oracle().probabilities, data.bayes_oracle().probabilities)
    assert np.array_equal(blind.oracles, data.oracles)


def test_the_oracle_is_calibrated_and_gains_from_the_graph():
    data = generate(spatial_power_law(1000), num_classes=3, class_homophily=0.7, feature_signal=0.3)
    best, hidden = data.bayes_oracle(tolerance=0.03), ~data.splits["train"]
    chances, hits = best.probabilities[hidden].ravel(), np.eye(3)[data.y[hidden]].ravel()
    for low in (0, 0.25, 0.5, 0.75):
        inside = (chances >= low) & (chances <= low + 0.25)
        spread = np.sqrt(np.sum((chances * (1 - chances))[inside]))
        assert abs(np.sum((hits - chances)[inside])) < 3 * spread
    assert data.score(best.prediction) > data.score(data.oracle(edges=False)) + 0.1


@pytest.mark.parametrize("wanted", [-0.7, 0.8])
def test_the_oracle_of_a_smooth_number_is_dense_kriging(wanted):
    data = generate(grid(8), 2, wanted, feature_signal=0.3)
    model, seen = data.model, data.splits["train"]
    (root,) = exact.field_roots(model.fields, [model.time])
    assert np.median(np.sum(root**2, axis=1)) == pytest.approx(1, abs=0.25)
    covariance = model.scale**2 * (root @ root.T + model.noise**2 * np.eye(64))
    loads = np.vstack([np.eye(64), np.kron(np.eye(64), np.sqrt(0.3) * model.features.direction[:, None])])
    joint = loads @ covariance @ loads.T + np.diag(np.repeat([0, 0.7], [64, 128]))
    for features in (True, False):
        cells = np.r_[np.where(seen, data.y, np.nan), np.where(features, data.X, np.nan).ravel()]
        expected = model.mean + dense.kriging(joint, cells - model.mean * loads.sum(axis=1))[0][:64]
        np.testing.assert_allclose(data.oracle(features, seen), expected, atol=1e-3)


def test_bad_requests_are_refused():
    with pytest.raises(ValueError, match="for classes"):
        generate(TEN, h0=1).bayes_oracle()
    with pytest.raises(ValueError, match="boolean mask"):
        generate(TEN, h0=1, num_classes=2).bayes_oracle(labelled=np.arange(10))
