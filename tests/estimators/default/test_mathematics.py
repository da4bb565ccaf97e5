"""The parts of the default model, against dense NumPy and finite differences."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import block_diag, expm
from scipy.sparse import issparse

import gmrf
from gmrf.estimators.data import NodeData
from gmrf.estimators.default import likelihood, pilot
from gmrf.estimators.default.diffusion import entries, filtered, polynomial, stacked
from gmrf.estimators.default.inputs import Inputs
from gmrf.estimators.default.model import Problem
from gmrf.estimators.default.process import starting_fields, starting_processes
from gmrf.estimators.default.stack import softmax
from gmrf.estimators.default.warp import Logarithm, Warp
from gmrf.estimators.default.wide_terms import Pruned, ridge_covariance
from gmrf.graph.operators import normalized_adjacency
from gmrf.linalg.boundary import boundary
from gmrf.linalg.operators import product
from tests import dense


def inputs_of(graph, X):
    return Inputs.build(NodeData.prepare(graph, X, np.zeros(graph.num_nodes), "regression"))


@pytest.mark.parametrize(("kind", "time"), [("agree", 1), ("agree", 128), ("disagree", 16), ("balance", 8)])
@boundary
def test_polynomials_are_matrix_exponentials(weights, kind, time):
    S, eye = dense.normalized(weights), np.eye(len(weights))
    expected = expm(time * {"agree": S - eye, "disagree": -S - eye, "balance": -S @ S}[kind])
    adjacency, coefficients = normalized_adjacency(gmrf.Graph.from_adjacency(weights)), polynomial(kind, time)
    rows, columns = np.arange(len(S))[::-1], np.arange(len(S))[::2]
    blocks, diagonals = entries(adjacency, stacked([coefficients]), rows, columns, np.float64)

    np.testing.assert_allclose(filtered(adjacency, coefficients, eye), expected, atol=5e-6)
    np.testing.assert_allclose(blocks[0], expected[np.ix_(rows, columns)], atol=5e-6)
    np.testing.assert_allclose(diagonals[0], expected.diagonal()[rows], atol=5e-6)


@boundary
def test_field_covariances_are_positive_and_match_their_products(weights):
    nodes = np.arange(len(weights))
    inputs = inputs_of(gmrf.Graph.from_adjacency(weights), np.sin(nodes)[:, None])
    for field, block, variance in zip(*inputs.covariances(starting_fields(inputs), nodes, nodes), strict=True):
        product = inputs.views[field.view].multiply([field], np.ones(1), np.eye(len(nodes)))
        np.testing.assert_allclose(block, product, atol=1e-9)
        np.testing.assert_allclose(block.diagonal(), variance, atol=1e-9)
        assert np.linalg.eigvalsh(block).min() > 0


@pytest.mark.parametrize("width", [3, 140, 300])
@boundary
def test_derivatives_match_finite_differences(width):
    rng, nodes = np.random.default_rng(0), np.arange(25)
    inputs = inputs_of(gmrf.Graph.from_adjacency(dense.grid(5)), rng.normal(size=(25, width)))
    fields, blocks, variances = inputs.covariances(starting_fields(inputs), nodes, nodes)
    processes, columns = starting_processes(inputs, fields), inputs.columns
    terms = [term for process in processes.values() for term in (*process.terms, process.noise)]
    assert {type(term).__name__ for term in terms} >= {"Linear", "Matern", "Noise", "Varying"}
    V, M = rng.normal(size=(25, 2)), np.cov(rng.normal(size=(25, 5)))

    for term in terms:
        K, derivatives = term.covariance(columns, columns, blocks)
        direction = rng.normal(size=len(term.theta))
        up, down = (
            replace(term, theta=term.theta + step * direction).covariance(columns, columns, blocks)[0]
            for step in (1e-5, -1e-5)
        )
        change = (up - down if K.ndim == 2 else np.diag(up - down)) / 2e-5
        traces, products = derivatives(M, V)
        np.testing.assert_allclose(direction @ traces, np.vdot(M, change), atol=1e-6)
        np.testing.assert_allclose(np.tensordot(direction, products, 1), change @ V, atol=1e-6)
        np.testing.assert_allclose(term.variance(columns, variances), K.diagonal() if K.ndim == 2 else K)


@given(st.floats(-1.5, 1.5), st.floats(-0.7, 1), st.floats(-8, 8))
def test_a_warp_has_its_inverse_and_its_jacobian(skew, tails, value):
    warp, y = Warp(skew, tails), np.array([value])
    assert warp.inverse(warp(y)) == pytest.approx(y, abs=1e-9)
    assert np.exp(warp.log_jacobian(y)) == pytest.approx((warp(y + 1e-6) - warp(y - 1e-6))[0] / 2e-6, rel=1e-5)


@given(st.floats(1, 3), st.sampled_from([-1, 1]))
def test_a_logarithm_undoes_a_heavy_tail_and_has_its_inverse_and_its_jacobian(spread, sign):
    normal = np.random.default_rng(0).normal(size=500)
    y = sign * np.exp(spread * normal)
    y = (y - y.mean()) / y.std()
    warp, step = Logarithm.fit(y), 1e-9
    assert Logarithm.fit(normal) is None
    assert sign * np.corrcoef(warp(y), normal)[0, 1] > 0.98
    np.testing.assert_allclose(warp.inverse(warp(y)), y, atol=1e-9)
    assert warp.log_jacobian(y) == pytest.approx(np.log((warp(y + step) - warp(y - step)) / 2 / step).sum(), rel=1e-4)


@pytest.mark.parametrize(
    ("optimiser", "estimator"), [(likelihood, gmrf.GraphRegressor), (softmax, gmrf.GraphClassifier)]
)
def test_an_optimiser_that_runs_out_of_steps_says_so(draw, monkeypatch, optimiser, estimator):
    graph, X, truth, y = draw(curve=1)
    monkeypatch.setattr(optimiser, "MAX_STEPS", 1)
    with pytest.raises(gmrf.ConvergenceError, match="not settled"):
        estimator().fit(graph, X, np.where(np.isnan(y), np.nan, truth > 0))


def test_moments_of_a_warp_match_simulation():
    warp = Warp(0.8, -0.2)
    draws = warp.inverse(0.3 + 0.7 * np.random.default_rng(0).normal(size=400_000))
    moments = warp.moments(np.array([0.3]), np.array([0.49]))
    np.testing.assert_allclose(np.ravel(moments), [draws.mean(), draws.var()], rtol=0.02)


@pytest.fixture(scope="module")
@boundary
def learned(draw):
    graph, X, _, y = draw(curve=1)
    inputs, labelled = inputs_of(graph, X), np.flatnonzero(~np.isnan(y))
    exact, free = (Problem(inputs, labelled, y[labelled, None], method, 0) for method in ("exact", "matrix-free"))
    return exact, free, exact.learn()[0]


@boundary
def test_the_exact_route_is_kriging(learned):
    problem, _, model = learned
    nodes, labelled = np.arange(problem.inputs.num_nodes), problem.labelled
    fields = problem.inputs.covariances(model.fields, nodes, nodes)[1]
    K = model.fits["full"].process.among(problem.inputs.columns, fields)[0]
    posterior, values = problem.posterior(model, "full"), np.full(len(nodes), np.nan)
    known = np.arange(len(labelled)) != 7
    values[labelled[known]] = problem.Y[known, 0]
    (mean, covariance), hidden = dense.kriging(K, values), np.isnan(values)

    np.testing.assert_allclose(posterior.mean(known)[hidden, 0], mean[hidden], atol=1e-7)
    np.testing.assert_allclose(posterior.variance(known)[hidden], covariance.diagonal()[hidden], atol=1e-7)
    left_out = [part[7].item() for part in posterior.held_out(None)]
    np.testing.assert_allclose(left_out, [mean[labelled[7]], covariance.diagonal()[labelled[7]]], atol=1e-7)


@pytest.mark.parametrize("name", ["flexible", "features", "graph"])
@boundary
def test_the_matrix_free_route_follows_the_exact_one(learned, name):
    *problems, model = learned
    exact, free = (problem.posterior(model, name) for problem in problems)
    known, hidden = problems[0].everything, np.setdiff1d(np.arange(256), problems[0].labelled)
    variance = exact.variance(known)[hidden]
    assert np.mean((exact.mean(known) - free.mean(known))[hidden, 0] ** 2 / variance) < 0.005
    assert np.abs(np.log(free.variance(known)[hidden] / variance) / 2).mean() < 0.2


@pytest.mark.parametrize(("outputs", "is_sparse"), [(1, True), (40, False)])
@boundary
def test_wide_terms_on_the_device_match_their_dense_covariances(outputs, is_sparse, route):
    rng, nodes = np.random.default_rng(0), np.arange(28)
    graph = gmrf.Graph.from_adjacency(block_diag(dense.grid(5), dense.path(2), [[0]]))
    inputs = inputs_of(graph, rng.normal(size=(28, 300)) * (rng.random((28, 300)) < (0.05 if is_sparse else 1)))
    fields, blocks, _ = inputs.covariances(starting_fields(inputs), nodes, nodes)
    ridge, _, varying, _ = starting_processes(inputs, fields)["full"].terms
    operators = ridge_covariance(ridge, inputs), Pruned.of(varying, inputs, 0).covariance(inputs, fields, outputs)
    values = rng.normal(size=(28, outputs))

    assert issparse(inputs.columns["wide"]) == is_sparse
    for term, operator in zip((ridge, varying), operators, strict=True):
        expected = term.covariance(inputs.columns, inputs.columns, blocks)[0] @ values
        np.testing.assert_allclose(product(operator, inputs.adjacency.enter(values))[:28], expected, atol=1e-9)


@boundary
def test_a_pilot_keeps_neighbouring_labels_and_their_covariances(monkeypatch):
    monkeypatch.setattr(pilot, "MAX_LABELS", 500)
    monkeypatch.setattr(pilot, "MIN_REGION", 3000)
    inputs, labelled = inputs_of(gmrf.synthetic.grid(100), None), np.arange(0, 10_000, 3)
    places, region = pilot.choose_pilot(inputs.views["graph"], labelled, seed=0)
    nodes, fields = labelled[places[:64]], (replace(starting_fields(inputs)[0], level=1.0),)
    local, whole = (inputs.covariances(fields, nodes, labelled[places], mask)[1][0] for mask in (region, None))

    assert (len(places), region.sum()) == (500, 3000)
    assert np.median(np.sort(whole / whole.max(axis=1, keepdims=True))[:, -2]) > 0.05
    np.testing.assert_allclose(local, whole, atol=1e-4)
