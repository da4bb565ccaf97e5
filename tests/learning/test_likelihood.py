import re

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from gmrf import Graph, ResidualModel
from gmrf.distributions import GraphNormal
from gmrf.learning import MarginalLikelihood, fit_correlation, log_det_curve, log_determinant
from gmrf.sampling import sample
from tests import dense


def test_log_determinant_of_the_path_of_three():
    curve = log_det_curve(Graph.from_adjacency(dense.path(3)))
    with jax.enable_x64():
        assert float(curve(0.5)) == pytest.approx(-0.287682, abs=1e-6)
        np.testing.assert_allclose(jax.value_and_grad(curve)(0.0), 0, atol=1e-9)


@pytest.mark.parametrize("alpha", [-0.99, 0.0, 0.8])
def test_log_determinant_states_its_error(alpha):
    graph, W = Graph.from_adjacency(dense.grid(20)), dense.grid(20)
    expected = np.linalg.slogdet(np.eye(400) - alpha * dense.normalized(W))[1]
    value, error = log_determinant(graph, alpha, "stochastic", rtol=0.01)
    assert log_determinant(graph, alpha, "exact") == pytest.approx((expected, 0), abs=1e-8)
    assert abs(value - expected) < 3 * error + 1e-8
    assert error <= 0.01 * abs(value) + 1e-8


@pytest.mark.parametrize("alpha", [-0.95, 0.0, 0.999])
def test_loss_is_the_dense_density(weights, alpha):
    residuals = np.random.default_rng(0).normal(size=(len(weights), 2))
    residuals[1::3] = np.nan
    loss = MarginalLikelihood(Graph.from_adjacency(weights), ~np.isnan(residuals[:, 0]))
    expected = sum(dense.log_density(dense.residual_covariance(weights, alpha, 2.5), r) for r in residuals.T)
    assert loss(residuals, alpha, 2.5) == pytest.approx(-expected, abs=1e-8)


@pytest.mark.parametrize(("method", "tolerance"), [("exact", 1e-4), ("stochastic", 0.5)])
@pytest.mark.parametrize("is_typed", [False, True])
def test_derivatives_match_dense_numpy(method, tolerance, is_typed):
    W, rng = dense.grid(10), np.random.default_rng(0)
    pairs = np.argwhere(np.triu(W))
    graph = Graph.from_edges(pairs, types=np.where(np.diff(pairs)[:, 0] == 1, "a", "b") if is_typed else None)
    parts = [part.toarray() for part in graph.adjacency_by_type.values()] or [W]
    observed, (y, x) = rng.random(100) < 0.6, rng.normal(size=(2, 100))
    y[~observed] = np.nan
    point = np.array([0.4, 1.5, 0.7, -0.5])[: 2 + len(parts)]  # slope, β, α

    def expected(p):
        precision = p[1] * (np.eye(100) - dense.normalized(W, np.tensordot(p[2:], parts, 1)))
        return -dense.log_density(np.linalg.inv(precision), y - p[0] * x)

    def loss(p, likelihood):
        return likelihood(y - p[0] * x, p[2:], p[1])

    likelihood = MarginalLikelihood(graph, observed, method)
    with jax.enable_x64():
        value, gradient = jax.jit(jax.value_and_grad(loss))(point, likelihood)
    steps = 1e-4 * np.eye(len(point))
    assert float(value) == pytest.approx(expected(point), abs=tolerance)
    np.testing.assert_allclose(
        gradient, [(expected(point + h) - expected(point - h)) / 2e-4 for h in steps], atol=tolerance
    )
    if method == "exact" and not is_typed:
        with jax.enable_x64():
            hessian = jax.jit(jax.hessian(loss))(point, likelihood)
        bends = [(expected(point + h) + expected(point - h) - 2 * expected(point)) / 1e-8 for h in steps]
        np.testing.assert_allclose(np.diag(hessian), bends, rtol=1e-4)


def test_optax_in_float32_finds_the_maximum():
    W, rng = dense.grid(15), np.random.default_rng(0)
    residuals = np.linalg.cholesky(dense.residual_covariance(W, -0.8, 3)) @ rng.normal(size=225)
    residuals[::4] = np.nan
    graph, optimiser = Graph.from_adjacency(W), optax.adam(0.05)
    likelihood = MarginalLikelihood(graph, ~np.isnan(residuals))

    def step(state, _):
        gradient = jax.grad(lambda p: likelihood(residuals, jnp.tanh(p[0]), jnp.exp(p[1])))(state[0])
        update, memory = optimiser.update(gradient, state[1])
        return (state[0] + update, memory), None

    (found, _), _ = jax.lax.scan(step, (jnp.zeros(2), optimiser.init(jnp.zeros(2))), length=300)
    fit = fit_correlation(graph, residuals)
    assert (np.tanh(found[0]), np.exp(found[1])) == pytest.approx((fit.alpha, fit.beta), rel=1e-3)


def test_bad_input_names_its_cause():
    graph = Graph.from_adjacency(dense.path(3))
    with pytest.raises(ValueError, match="boolean mask"):
        MarginalLikelihood(graph, [0, 1, 2])
    with pytest.raises(ValueError, match="marked as observed"):
        MarginalLikelihood(graph, [True, True, False])([1, np.nan, 1], 0.5, 1)
    with pytest.raises(ValueError, match="beta must be positive"):
        MarginalLikelihood(graph, [True, True, False])([1, 1, 1], 0.5, 0)


def test_what_a_jit_has_closed_over_still_serves_in_float64():
    graph = Graph.from_adjacency(W := dense.grid(4))
    r, loss = np.sin(np.arange(16, dtype=np.float32)), MarginalLikelihood(graph, np.ones(16, bool))
    step = jax.jit(lambda r: (jax.grad(loss)(r, 0.5, 1.0), GraphNormal(graph, 0.5, 1.0).sample(jax.random.key(0))))
    step(r)
    assert loss(r, 0.5, 1.0) == pytest.approx(-dense.log_density(dense.residual_covariance(W, 0.5), r.astype(float)))
    assert sample(ResidualModel(graph, 0.5), method="lanczos").dtype == np.float64


def test_a_beta_for_each_node_is_refused():
    loss = MarginalLikelihood(Graph.from_adjacency(dense.grid(4)), np.ones(16, bool))
    for beta in np.ones(16), np.ones((16, 1)):
        with pytest.raises(ValueError, match="beta must be one number"):
            loss(np.ones(16), 0.5, beta)


def test_the_typed_loss_leaves_no_product_to_a_gpus_rounding():
    graph = Graph.from_edges(np.argwhere(np.triu(dense.grid(4))), types=np.arange(24) % 2)
    loss = MarginalLikelihood(graph, np.arange(16) > 3, "stochastic")
    with jax.default_matmul_precision(None):
        program = jax.jit(jax.value_and_grad(lambda alpha: loss(np.ones(16), alpha, 1.0))).lower(np.zeros(2)).as_text()
    assert not [line for line in program.splitlines() if "dot_general" in line and "HIGHEST" not in line]


def test_the_typed_loss_has_no_batched_eigh_which_could_hang_on_two_cores():
    pairs = np.argwhere(np.triu(dense.grid(4)))
    graph = Graph.from_edges(pairs, types=np.arange(len(pairs)) % 2)
    loss = MarginalLikelihood(graph, np.arange(16) % 3 > 0, "stochastic")
    program = str(jax.make_jaxpr(lambda alpha: loss(np.ones(16), alpha, 1.0))(np.zeros(2)))
    shapes = re.findall(r"\[([\d,]+)\] = eigh\[", program)  # of the eigenvalues
    assert shapes
    assert not [shape for shape in shapes if "," in shape]


def test_the_held_out_loss_and_the_prediction_are_the_dense_conditional(weights):
    residuals, place = np.random.default_rng(0).normal(size=len(weights)), np.arange(len(weights)) % 3
    loss = MarginalLikelihood(Graph.from_adjacency(weights), place == 0, validation=place == 1)
    mean, covariance = dense.kriging(dense.residual_covariance(weights, 0.9, 2.5), np.where(place, np.nan, residuals))
    expected = -dense.log_density(covariance, np.where(place == 1, residuals - mean, np.nan))
    assert loss.held_out_loss(np.where(place < 2, residuals, np.nan), 0.9, 2.5) == pytest.approx(expected, abs=1e-8)
    np.testing.assert_allclose(loss.propagate(residuals, 0.9), mean, atol=1e-8)


def test_a_batch_has_its_rows_of_the_whole_gradient_and_compiles_once(compilations):
    W, rng = dense.grid(10), np.random.default_rng(0)
    observed, memory, latest = rng.random(100) < 0.6, np.zeros(100), np.zeros(100)
    loss, covariance = MarginalLikelihood(Graph.from_adjacency(W), observed), dense.residual_covariance(W, 0.9, 2.0)
    step = jax.jit(
        jax.value_and_grad(lambda r, nodes, memory: loss(r, 0.9, 2.0, nodes=nodes, memory=memory), has_aux=True)
    )
    counts = []
    for _ in range(6):
        batch, fresh, slopes = rng.permutation(100)[:30], rng.normal(size=30), np.zeros(100)
        (value, memory), found = step(fresh, batch, earlier := memory)
        counts.append(len(compilations))
        latest[batch] = fresh
        slopes[observed] = np.linalg.solve(covariance[observed][:, observed], latest[observed])
        np.testing.assert_allclose(found, slopes[batch], atol=1e-4)
        assert value == pytest.approx(-dense.log_density(covariance, np.where(observed, latest, np.nan)), rel=1e-5)
    assert counts[0] == counts[-1]
    eager = loss(fresh, 0.9, 2.0, nodes=batch, memory=earlier)
    np.testing.assert_allclose(np.hstack(eager), np.hstack([value, latest]), rtol=1e-5)


def test_bad_batches_and_validation_masks_name_their_cause():
    graph, observed = Graph.from_adjacency(dense.path(3)), [True, True, False]
    with pytest.raises(ValueError, match="node 1 is observed too"):
        MarginalLikelihood(graph, observed, validation=[False, True, True])
    for settings, message in [
        ({"nodes": [0]}, "both nodes and memory"),
        ({"nodes": [0], "memory": np.zeros(2)}, r"memory must be \(3,\)"),
        ({"nodes": [3], "memory": np.zeros(3)}, "from 0 to 2"),
    ]:
        with pytest.raises(ValueError, match=message):
            MarginalLikelihood(graph, observed)([1.0], 0.5, 1, **settings)
