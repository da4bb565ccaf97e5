import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import block_diag
from scipy.optimize import minimize

from gmrf import AttributeModel, Graph, ResidualModel
from gmrf.inference import condition
from gmrf.learning import expected_r2, fit_attributes, log_likelihood
from gmrf.sampling import sample
from gmrf.synthetic import nearest_neighbours
from inference.protocol import load, standardised
from tests import dense

H, h, MEAN = dense.random_attributes(2, seed=1)
W = block_diag(dense.random_weights(36, 0.1, seed=1), [[0]], dense.path(3))
MODEL = AttributeModel(Graph.from_adjacency(W), H, h, MEAN)
MAP = AttributeModel(nearest_neighbours(600), H, 5 * h, MEAN)


def with_gaps(values, share, seed=0):
    return np.where(np.random.default_rng(seed).random(values.shape) < share, np.nan, values)


def dense_log_likelihood(W, values, H=H, h=h, mean=MEAN):
    return dense.log_density(np.linalg.inv(dense.attribute_precision(W, H, h)), (values - mean).ravel())


@given(st.sampled_from(list(dense.AWKWARD_GRAPHS.values())), st.floats(0, 1), st.integers(0, 1000))
def test_the_exact_likelihood_matches_dense(W, share, seed):
    model = AttributeModel(Graph.from_adjacency(W), H, h, MEAN)
    draws = with_gaps(sample(model, seed, 2), share, seed)
    assert log_likelihood(model, draws) == pytest.approx(sum(dense_log_likelihood(W, a) for a in draws))


def test_the_likelihood_of_residuals_matches_dense():
    model = ResidualModel(MODEL.graph, -0.8, 3)
    draws = with_gaps(sample(model, num_samples=2), 0.5)
    expected = [dense.log_density(dense.residual_covariance(W, -0.8, 3), draw) for draw in draws]
    assert log_likelihood(model, draws[0]) == pytest.approx(expected[0])
    assert log_likelihood(model, draws) == pytest.approx(sum(expected))


@pytest.mark.parametrize("share", [0, 0.5, 0.97])
def test_the_stochastic_likelihood_is_within_its_error(share):
    values = with_gaps(sample(MAP), share)
    estimate, error = log_likelihood(MAP, values, "stochastic", return_error=True)
    assert abs(estimate - log_likelihood(MAP, values, "exact")) < 3.5 * error
    assert error < 0.03 * np.sqrt(np.isfinite(values).sum())


@pytest.mark.parametrize(("share", "h"), [(0, h), (0.3, h), (0, [0, 0])])
def test_the_fit_is_the_dense_maximum(share, h):
    values = with_gaps(sample(AttributeModel(MODEL.graph, H, h, MEAN), 1), share)

    def loss(x):
        root = np.array([[x[0], 0], [x[1], x[2]]])
        return -dense_log_likelihood(W, values, root @ root.T, x[3:5] ** 2, x[5:])

    fit, best = fit_attributes(MODEL.graph, values), minimize(loss, [1, 0, 1, 1, 1, *MEAN], tol=1e-3)
    assert fit.log_likelihood == pytest.approx(
        dense_log_likelihood(W, values, fit.model.H, fit.model.h, fit.model.mean)
    )
    assert fit.log_likelihood == pytest.approx(-best.fun, abs=1e-3)


def test_many_draws_recover_the_parameters():
    model = fit_attributes(MAP.graph, sample(MAP, num_samples=100)).model
    np.testing.assert_allclose(model.h, MAP.h, rtol=0.03)
    np.testing.assert_allclose(model.H, H, atol=0.1 * np.abs(H).max())
    np.testing.assert_allclose(model.mean, MEAN, atol=0.01)


@pytest.mark.parametrize("share", [0, [0.05, 0.7]])
def test_the_stochastic_fit_is_near_the_exact_one(share):
    values = with_gaps(sample(MAP), share)
    exact, stochastic = (fit_attributes(MAP.graph, values, method) for method in ("exact", "stochastic"))
    assert exact.log_likelihood > log_likelihood(MAP, values)
    assert -0.001 < exact.log_likelihood - log_likelihood(stochastic.model, values, "exact") < 0.3


def test_with_no_edges_the_fit_is_the_sample_covariance():
    values = np.random.default_rng(0).normal(size=(30, 3))
    model = fit_attributes(Graph.from_adjacency(np.zeros((30, 30))), values).model
    np.testing.assert_allclose(np.linalg.inv(model.H), np.cov(values.T, bias=True), atol=1e-8)
    assert not model.h.any()


def test_kelvin_and_celsius_give_the_same_answer():
    celsius = pd.DataFrame(with_gaps(sample(MODEL), 0.2), columns=["air", "land"])
    tables = celsius, celsius + 273.15
    cold, warm = (condition(fit_attributes(MODEL.graph, table).model, table) for table in tables)
    assert warm.model.columns == ("air", "land")
    pd.testing.assert_frame_equal(warm.mean - 273.15, cold.mean, atol=1e-6)
    pd.testing.assert_frame_equal(warm.std(), cold.std(), atol=1e-6)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (lambda table: 7.0, "'c' is constant"),
        (lambda table: 2 * table.a + 1, r"\['a', 'c'\] are linearly dependent"),
        (lambda table: np.sqrt(MAP.graph.degrees) + 3, "'c' is perfectly smooth"),
        (lambda table: table.a[:2], "'c' has 2 known cells"),
    ],
)
def test_a_likelihood_with_no_maximum_is_explained(column, message):
    with pytest.raises(ValueError, match=message):
        fit_attributes(MAP.graph, pd.DataFrame(sample(MAP), columns=["a", "b"]).assign(c=column))


def test_expected_r2_matches_dense():
    size, covariance = len(W), np.linalg.inv(dense.attribute_precision(W, H, h))
    labelled, outcome = np.random.default_rng(0).permutation(size) < 12, covariance[1::2, 1::2]
    variance = outcome.diagonal().mean() - outcome.mean()
    pooled = np.einsum("iaib->ab", covariance.reshape(size, 2, size, 2)) / size
    expected = {"LR": 1 - (pooled[1, 1] - pooled[0, 1] ** 2 / pooled[0, 0]) / variance}
    for name, features, labels in [("LP", False, True), ("LGC", True, False), ("LGC/RP", True, True)]:
        known = np.column_stack([np.full(size, features), labelled & labels])
        errors = dense.kriging(covariance, np.where(known, 0, np.nan).ravel())[1].diagonal()[1::2]
        expected[name] = 1 - errors[~known[:, 1]].mean() / variance
    assert expected_r2(MODEL) == pytest.approx(expected, abs=1e-4)


def test_the_fit_is_no_worse_than_the_authors(data_folder):
    graph, table = load(data_folder / "london_2016")
    theirs = json.loads((data_folder / "london_2016" / "authors_fit.json").read_text())
    table = standardised(table[theirs["attributes"]])
    assert fit_attributes(graph, table).log_likelihood > log_likelihood(
        AttributeModel(graph, theirs["H"], theirs["h"]), table
    )
