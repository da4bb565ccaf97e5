"""What NumPyro asks of each of its own distributions, asked of ours."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro.contrib.control_flow import scan
from numpyro.distributions.transforms import biject_to
from numpyro.infer.util import log_density
from scipy.sparse import csr_matrix

from gmrf import Graph
from gmrf.distributions import CAR, AttributeNormal, GraphNormal, IntrinsicCAR
from tests import dense

W, KEY = dense.grid(3), jax.random.key(0)
GRAPH = Graph.from_adjacency(W)
TYPED = Graph.from_edges(GRAPH.edges(), types=["a", "b"] * 6)
# Each takes one parameter in (0, 1), whose shape is the batch shape.
LAWS = {
    "normal": lambda p: GraphNormal(GRAPH, p, 2.0),
    "typed": lambda p: GraphNormal(TYPED, {"b": -0.3, "a": p}, 2.0),
    "car": lambda p: CAR(1.0, p, 2.0, W),
    "intrinsic": lambda p: IntrinsicCAR(GRAPH, p),
    "attributes": lambda p: AttributeNormal(GRAPH, np.eye(2) + 0.2, jnp.asarray(p)[..., None] * np.array([1, 2])),
}


@pytest.fixture(params=LAWS)
def law(request):
    return LAWS[request.param]


@pytest.mark.parametrize(("sample_shape", "batch_shape"), [((), ()), ((2,), (3,)), ((2, 0), (3,))])
def test_shapes_and_support(law, sample_shape, batch_shape):
    d = law(np.full(batch_shape, 0.5))
    draws = d.sample(KEY, sample_shape)
    assert (d.batch_shape, d.mean.shape) == (batch_shape, batch_shape + d.event_shape)
    assert draws.shape == sample_shape + batch_shape + d.event_shape
    with numpyro.validation_enabled(False):  # NumPyro's own constraints fail on empty arrays
        assert law(np.full(batch_shape, 0.5)).log_prob(draws).shape == sample_shape + batch_shape
    assert not draws.size or d.support(draws).all()


def test_pickles_pytrees_and_expansions_keep_the_law(law):
    d = law(0.5)
    value = d.sample(KEY)
    for copy in pickle.loads(pickle.dumps(d)), jax.jit(lambda d: d)(d), d.expand((3,)):
        np.testing.assert_allclose(copy.log_prob(value), d.log_prob(value), rtol=1e-5)
    transform = biject_to(pickle.loads(pickle.dumps(d.support)))
    np.testing.assert_allclose(transform(transform.inv(value)), value, atol=1e-5)


def test_batches_vmap_and_gradients_agree_with_single_calls(law):
    value, points = law(0.5).sample(KEY), np.array([0.49, 0.51], np.float32)
    singles = np.array([law(point).log_prob(value) for point in points])
    np.testing.assert_allclose(law(points).log_prob(value), singles, rtol=1e-5)
    np.testing.assert_allclose(jax.jit(jax.vmap(lambda p: law(p).log_prob(value)))(points), singles, rtol=1e-5)
    slope = jax.jit(jax.grad(lambda p: law(p).log_prob(value)))(0.5)
    assert slope == pytest.approx((singles[1] - singles[0]) / 0.02, abs=0.02)


def test_it_is_a_step_of_a_scan(law):
    values = law(0.5).sample(KEY, (3,))

    def model():
        scan(lambda carry, value: (carry, numpyro.sample("x", law(0.5), obs=value)), 0.0, values)

    np.testing.assert_allclose(log_density(model, (), {}, {})[0], law(0.5).log_prob(values).sum(), rtol=1e-5)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_car_has_the_members_of_numpyros(is_sparse):
    arguments = np.zeros(9), np.array([0.3, -0.6]), 2.0, csr_matrix(W) if is_sparse else W
    ours, theirs = (kind(*arguments, is_sparse=is_sparse) for kind in (CAR, dist.CAR))
    assert not {name for name in dir(theirs) if not name.startswith("_")} - set(dir(ours))
    assert (ours.is_sparse, type(ours.adj_matrix)) == (is_sparse, type(arguments[-1]))
    assert (ours.adj_matrix != W).sum() == 0
    expected = [2 * (np.diag(W.sum(axis=1)) - correlation * W) for correlation in arguments[1]]
    np.testing.assert_allclose(ours.precision_matrix, expected, rtol=1e-6)
    assert CAR.infer_shapes(*map(np.shape, arguments)) == (theirs.batch_shape, theirs.event_shape)


@pytest.mark.parametrize("h", [[0.0, 0.0], [1.0, 1.0], [0.5, 3.0]])
def test_attribute_draws_have_unbiased_gradients_where_eigenvalues_meet(h):
    weights = np.random.default_rng(0).normal(size=(18, 18)) / 4 + np.eye(18)

    def simulated(H, h):
        draws = AttributeNormal(GRAPH, H, h).sample(KEY, (20_000,)).reshape(-1, 18)
        return jnp.mean(jnp.sum(draws * (draws @ weights), axis=1))

    def exact(H, h):
        precision = jnp.kron(np.eye(9), (H + H.T) / 2) + jnp.kron(dense.laplacian(W), jnp.diag(h))
        return jnp.sum(jnp.linalg.inv(precision) * weights)

    (in_H, in_h), expected = (jax.jit(jax.grad(f, (0, 1)))(np.eye(2), np.array(h)) for f in (simulated, exact))
    np.testing.assert_allclose((in_H + in_H.T) / 2, expected[0], atol=0.12)
    np.testing.assert_allclose(in_h, expected[1], atol=0.12)
