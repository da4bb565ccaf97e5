import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpyro.distributions.transforms import biject_to
from numpyro.infer import MCMC, NUTS, Predictive
from scipy import stats
from scipy.linalg import block_diag
from scipy.sparse import csr_matrix

from gmrf import Graph
from gmrf.distributions import CAR, AttributeNormal, GraphNormal, IntrinsicCAR
from gmrf.graph.operators import normalized_adjacency
from gmrf.synthetic import nearest_neighbours
from tests import dense

W = block_diag(dense.random_weights(6, 0.7, seed=0), [[0]], dense.path(3))
GRAPH, SIZE, KEY = Graph.from_adjacency(W), len(W), jax.random.key(0)
H, h, MEAN = dense.random_attributes(2, seed=0)
VALUES = np.random.default_rng(0).normal(size=(3, SIZE))


@pytest.fixture(autouse=True)
def in_float64():
    with jax.enable_x64():
        yield


def intrinsic_covariance():
    blocks = [np.linalg.pinv(np.diag(part.sum(axis=1)) - part) for part in (W[:6, :6], W[7:, 7:])]
    first, second = (block / stats.gmean(block.diagonal()) for block in blocks)
    return block_diag(first, [[1]], second)


CAR_PRECISION = 2 * (np.diag(W.sum(axis=1) + np.eye(SIZE)[6] * W[W > 0].mean()) - 0.8 * W)
LAWS = {
    "normal": (lambda graph: GraphNormal(graph, -0.8, 2.0, VALUES[0]), dense.residual_covariance(W, -0.8, 2)),
    "car": (lambda graph: CAR(1.0, 0.8, 2.0, graph), np.linalg.inv(CAR_PRECISION)),
    "attributes": (lambda graph: AttributeNormal(graph, H, h, MEAN), np.linalg.inv(dense.attribute_precision(W, H, h))),
    "intrinsic": (lambda graph: IntrinsicCAR(graph, 2.0), 4 * intrinsic_covariance()),
}


@pytest.mark.parametrize(
    ("name", "route"), [*((name, "default") for name in LAWS), ("normal", "jax")], indirect=["route"]
)
def test_draws_and_densities_match_dense(name, route):
    build, covariance = LAWS[name]
    law = build(Graph.from_adjacency(W))
    draws, log_probs = jax.jit(lambda law: (draws := law.sample(KEY, (8000,)), law.log_prob(draws[:3])))(law)
    centred = np.asarray(draws - law.mean).reshape(8000, -1)
    errors = np.sqrt((np.outer(covariance.diagonal(), covariance.diagonal()) + covariance**2) / 8000)
    assert (np.abs(centred.T @ centred / 8000 - covariance) < 4.5 * errors).all()
    expected = stats.multivariate_normal(cov=covariance, allow_singular=True).logpdf(centred[:3])
    np.testing.assert_allclose(log_probs, expected, atol=1e-8)


@given(st.floats(-0.9999, 0.9999), st.floats(0.01, 100), st.integers(0, 1000))
def test_car_agrees_with_numpyro(correlation, precision, seed):
    W, value = dense.path(SIZE) + dense.random_weights(SIZE, seed % 3 / 4, seed), VALUES
    expected = dist.CAR(0.5, correlation, precision, W).log_prob(value)
    ours = CAR(0.5, correlation, precision, csr_matrix(W), is_sparse=True).log_prob(value)
    np.testing.assert_allclose(ours, expected, rtol=0, atol=1e-6)


def test_car_agrees_with_numpyro_in_batches_and_gradients():
    def gradients(law):
        def total(loc, correlation, precision, value):
            return jnp.sum(law(loc, correlation, precision, W[:6, :6]).log_prob(value) * np.arange(6).reshape(3, 2))

        return jax.jit(jax.grad(total, range(4)))(VALUES[:2, :6], np.array([0, 0.9]), 2.0, VALUES[:, None, :6])

    for ours, expected in zip(gradients(CAR), gradients(dist.CAR), strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-6)


def test_the_known_value_in_float32():
    with jax.enable_x64(False):
        law = CAR(0, 0.5, 1, dense.path(3))
        assert law.log_prob(np.ones(3)) == pytest.approx(-3.554083, abs=1e-5)
        assert law.log_prob(np.ones(3)).dtype == law.sample(KEY).dtype == np.float32


def test_edge_types():
    pairs = GRAPH.edges()
    graph = Graph.from_edges(pairs, W[tuple(pairs.T)], np.arange(len(pairs)) % 2, range(SIZE))
    first, second = (dense.normalized(W, part.toarray()) for part in graph.adjacency_by_type.values())
    expected = dense.log_density(np.linalg.inv(np.eye(SIZE) - 0.9 * first + 0.5 * second), VALUES[0])
    assert jax.jit(lambda a: GraphNormal(graph, {1: -0.5, 0: a}, 1).log_prob(VALUES[0]))(0.9) == pytest.approx(expected)


def test_the_attribute_gradient_is_right_where_the_fields_coincide():
    def dense_log_prob(H, h):
        precision, x = (jnp.kron(np.eye(SIZE), H) + jnp.kron(dense.laplacian(W), jnp.diag(h)), VALUES[:2].T.ravel())
        return (jnp.linalg.slogdet(precision)[1] - x @ precision @ x) / 2

    functions = lambda H, h: AttributeNormal(GRAPH, H, h).log_prob(VALUES[:2].T), dense_log_prob
    for ours, expected in zip(*(jax.jit(jax.grad(f, (0, 1)))(np.eye(2), np.ones(2)) for f in functions), strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-7)


def test_draws_have_unbiased_gradients_even_at_zero():
    S = dense.normalized(W)

    def agreement(alpha):
        draws = GraphNormal(GRAPH, alpha, 1.0).sample(KEY, (8000,))
        return jnp.sum(draws * (draws @ S)) / 8000

    slope = jax.jit(jax.grad(agreement))
    for alpha in (0.0, 0.6):
        pulled = S @ dense.residual_covariance(W, alpha)
        assert slope(alpha) == pytest.approx(np.trace(pulled @ pulled), rel=0.05)


def test_a_large_reordered_graph_has_the_right_gradient():
    graph = nearest_neighbours(25_000)
    assert normalized_adjacency(graph).order is not None
    value = np.random.default_rng(0).normal(size=25_000)
    gradient = jax.jit(jax.grad(IntrinsicCAR(graph, validate_args=False).log_prob))(value)
    expected = IntrinsicCAR(graph).scaling_factors * (graph.adjacency @ value - graph.degrees * value)
    np.testing.assert_allclose(gradient, expected, atol=1e-9)


def test_the_intrinsic_support_is_a_rotation():
    support = IntrinsicCAR(GRAPH).support
    transform, free = biject_to(support), VALUES[:, :8]
    values = transform(free)
    np.testing.assert_allclose([values[:, :6].sum(axis=1), values[:, 7:].sum(axis=1)], 0, atol=1e-12)
    np.testing.assert_allclose(values @ values.T, free @ free.T)
    np.testing.assert_allclose(transform.inv(values), free)
    assert support(values).all() and not support(values + 1).any()


def test_nuts_finds_the_gaussian_posterior():
    def model(graph):
        field = numpyro.sample("intrinsic", IntrinsicCAR(graph, 2.0)) + numpyro.sample("car", CAR(0, 0.8, 2, W))
        numpyro.sample("y", dist.Normal(numpyro.deterministic("field", field), 1), obs=VALUES[0])

    mcmc = MCMC(NUTS(model), num_warmup=200, num_samples=2000, progress_bar=False, jit_model_args=True)
    mcmc.run(KEY, GRAPH)
    prior = LAWS["intrinsic"][1] + LAWS["car"][1]
    expected = prior @ np.linalg.solve(prior + np.eye(SIZE), VALUES[0])
    np.testing.assert_allclose(mcmc.get_samples()["field"].mean(axis=0), expected, atol=0.08)
    assert Predictive(model, num_samples=3, parallel=True)(KEY, GRAPH)["field"].shape == (3, SIZE)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: CAR(0, 0.5, 1, np.triu(W)), "symmetric"),
        (lambda: CAR(0, 0.5, 1, W + np.eye(SIZE)), "zero diagonal"),
        (lambda: CAR(0, 0.5, 1, np.stack([W, W])), "one square matrix"),
        (lambda: GraphNormal(GRAPH, 1.0, 1), "invalid alpha"),
        (lambda: GraphNormal(GRAPH, 0.5, 1, np.zeros(3)), "loc must"),
        (lambda: GraphNormal(GRAPH, 0.5, 1).log_prob(np.zeros(3)), "10 nodes"),
        (lambda: AttributeNormal(GRAPH, H, np.ones(3)), "shapes"),
    ],
)
def test_bad_arguments_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()
