import pickle
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_array, csr_array

from gmrf import CholeskyPattern
from gmrf.linalg import supernodes
from gmrf.linalg.cholesky import unsummed
from tests import dense

rng = np.random.default_rng(0)
A = np.eye(36) - 0.9 * dense.normalized(dense.grid(6))
RHS = rng.normal(size=(36, 2))


def check_against_dense(matrix):
    pattern, inverse, identity = CholeskyPattern(matrix), np.linalg.inv(matrix), np.eye(len(matrix))
    factor = pattern.factor()
    root = factor.correlate(identity)
    assert factor.log_det == pytest.approx(np.linalg.slogdet(matrix)[1], abs=1e-9)
    np.testing.assert_allclose([factor.solve(identity), root @ root.T], [inverse, inverse], atol=1e-10)
    np.testing.assert_allclose(factor.solve(identity[0]), inverse[0], atol=1e-10)
    np.testing.assert_allclose(factor.inverse(), inverse[pattern.rows, pattern.columns], atol=1e-10)
    np.testing.assert_allclose(factor.variances(), inverse.diagonal(), atol=1e-10)


def test_awkward_graphs(weights):
    check_against_dense(np.eye(len(weights)) + 0.9 * dense.normalized(weights))


@given(st.integers(1, 300), st.floats(0, 12), st.integers(0, 3), st.integers(0, 1000))
def test_any_pattern_with_or_without_full_rows(size, degree, num_full, seed):
    W = dense.random_weights(size, degree / size, seed)
    W[:num_full] = W[:, :num_full] = 0.1
    check_against_dense(np.diag(W.sum(axis=1) + 0.5) - W)


def test_fill_that_cancels_and_entries_that_repeat_or_are_zero():
    check_against_dense(np.array([[2.0, 2, 2, 0], [2, 4, 2, 1], [2, 2, 4, 1], [0, 1, 1, 3]]))
    corners = coo_array(([0.0, 0.0], ([0, 35], [35, 0])))
    factor, inverse = CholeskyPattern(unsummed([A / 4, A * 3 / 4, corners])).factor(), np.linalg.inv(A)
    np.testing.assert_allclose([*factor.variances(), factor.inverse()[-1]], [*inverse.diagonal(), inverse[0, 35]])


@pytest.fixture(scope="module")
def pattern():
    return CholeskyPattern(csr_array(A))


def as_dense(pattern, values):
    matrix = jnp.zeros((36, 36)).at[pattern.rows, pattern.columns].add(values)
    return (matrix + matrix.T) / 2


RESULTS = {
    "log_det": (lambda factor, b: factor.log_det, lambda pattern, M, b: jnp.linalg.slogdet(M)[1]),
    "solve": (lambda factor, b: factor.solve(b), lambda pattern, M, b: jnp.linalg.solve(M, b)),
    "inverse": (
        lambda factor, b: factor.inverse(),
        lambda pattern, M, b: jnp.linalg.inv(M)[pattern.rows, pattern.columns],
    ),
}


@pytest.mark.parametrize(("x64", "tolerance"), [(True, 1e-10), (False, 2e-4)])
@pytest.mark.parametrize("name", RESULTS)
def test_jit_vmap_and_both_modes_of_differentiation(pattern, name, x64, tolerance):
    batch = pattern.values * (1 + 0.02 * rng.normal(size=(2, len(pattern.values))))  # not even symmetric

    def everything(result):
        def total(values, b):
            return jnp.sin(result(values, b)).sum()

        def at(values):
            return jax.value_and_grad(total, (0, 1))(values, RHS), jax.jvp(total, (values, RHS), (values**2, RHS))

        return jax.tree.leaves(jax.jit(jax.vmap(at))(batch))

    ours, theirs = RESULTS[name]
    with jax.enable_x64(x64):
        found = everything(lambda values, b: ours(pattern.factor(values), b))
        expected = everything(lambda values, b: theirs(pattern, as_dense(pattern, values), b))
    for part, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(part, wanted, atol=tolerance * max(1, np.abs(wanted).max()))


def test_the_log_determinant_has_two_derivatives_and_refuses_a_third(pattern):
    eigenvalues = np.linalg.eigvalsh(A)

    def log_det(shift):
        return pattern.factor(pattern.values + shift * (pattern.rows == pattern.columns)).log_det

    with jax.enable_x64():
        assert float(jax.hessian(log_det)(0.0)) == pytest.approx(-np.sum(eigenvalues**-2), rel=1e-12)
        with pytest.raises(NotImplementedError, match="one derivative"):
            jax.grad(jax.grad(jax.grad(log_det)))(0.0)


def test_the_covariance_of_draws_has_the_right_gradient(pattern):
    def spread(values, noise):  # with the identity as noise, this is a mean over all draws
        return jnp.sum((RHS.T @ pattern.factor(values).correlate(noise)) ** 2)

    with jax.enable_x64():
        in_values, in_noise = map(np.asarray, jax.jit(jax.grad(spread, (0, 1)))(pattern.values, np.eye(36)))
    solved, pulled = np.linalg.solve(A, RHS), RHS.T @ pattern.factor().correlate(np.eye(36))
    np.testing.assert_allclose(in_values, -(solved @ solved.T)[pattern.rows, pattern.columns], atol=1e-10)
    np.testing.assert_allclose(in_noise, 2 * pulled.T @ pulled, atol=1e-10)


def test_a_factor_is_a_pytree_and_a_pickle_and_serves_several_threads(pattern):
    factor, expected = pickle.loads(pickle.dumps(pattern.factor())), np.linalg.solve(A, RHS)
    np.testing.assert_allclose(jax.jit(lambda factor, b: factor.solve(b))(factor, RHS), expected, atol=1e-5)
    with ThreadPoolExecutor(4) as pool:
        for scale, solved in enumerate(
            pool.map(lambda s: pattern.factor(s * pattern.values).solve(RHS), range(1, 20)), 1
        ):
            np.testing.assert_allclose(scale * solved, expected, atol=1e-12)


def test_what_cannot_be_factored_is_refused(pattern, monkeypatch):
    with pytest.raises(np.linalg.LinAlgError, match="not positive definite"):
        pattern.factor(pattern.values - 0.5)
    assert np.isnan(jax.jit(lambda values: pattern.factor(values).log_det)(pattern.values - 0.5))
    monkeypatch.setattr(supernodes, "MAX_ENTRIES", 100)
    for call, message in [
        (lambda: CholeskyPattern(np.tril(A)), "both of its triangles"),
        (lambda: CholeskyPattern(A[1:]), "square"),
        (lambda: CholeskyPattern(A), "fills in"),
        (lambda: pattern.factor(np.ones(3)), "156 entries"),
        (lambda: pattern.factor().solve(np.ones(3)), "36 rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
