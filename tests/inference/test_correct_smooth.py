import jax
import numpy as np
import pandas as pd
import pytest
from scipy.linalg import block_diag

from gmrf import Graph
from gmrf.inference import correct_and_smooth, propagation
from gmrf.linalg.solver import Solver
from tests import dense

W = block_diag(dense.random_weights(40, 0.12, seed=0) > 0, [[0]]).astype(float)
GRAPH, rng = Graph.from_adjacency(W), np.random.default_rng(0)
BASE, CLASSES, SEEN = rng.dirichlet(np.ones(3), 41), rng.integers(3, size=41), np.arange(41) % 3 == 0
LABELS, ONE_HOT = np.where(SEEN, CLASSES, np.nan), np.eye(3)[CLASSES]


@pytest.mark.parametrize("scale", ["auto", 0.7])
def test_the_default_is_the_closed_form(scale):
    errors, N = np.where(SEEN[:, None], ONE_HOT - BASE, 0), dense.laplacian(W)
    if scale == "auto":
        spread = np.linalg.solve(np.eye(41) + 4 * N, errors)
        spread[:40] *= abs(errors).sum() / SEEN.sum() / abs(spread[:40]).sum(axis=1, keepdims=True)
    else:
        covariance = dense.residual_covariance(W, 0.8)
        spread = scale * covariance[:, SEEN] @ np.linalg.solve(covariance[SEEN][:, SEEN], errors[SEEN])
    expected = np.linalg.solve(np.eye(41) + 1.5 * N, np.where(SEEN[:, None], ONE_HOT, BASE + spread))
    np.testing.assert_allclose(
        correct_and_smooth(GRAPH, BASE, LABELS, 0.8, 0.6, scale, rtol=1e-11), expected, atol=1e-8
    )


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("scale", ["auto", 1.5])
@pytest.mark.parametrize("steps", [1, 50])
def test_fixed_steps_match_pytorch_geometric(scale, steps):
    torch = pytest.importorskip("torch")
    models = pytest.importorskip("torch_geometric.nn.models")
    peer = models.CorrectAndSmooth(steps, 0.9, steps, 0.7, scale == "auto", 1.0 if scale == "auto" else scale)
    given = torch.tensor(CLASSES[SEEN]), torch.tensor(SEEN), GRAPH.to_pyg().edge_index
    expected = peer.smooth(peer.correct(torch.tensor(BASE, dtype=torch.float32), *given), *given)
    np.testing.assert_allclose(
        correct_and_smooth(GRAPH, BASE, LABELS, 0.9, 0.7, scale, num_steps=steps), expected, atol=1e-5
    )


@pytest.mark.parametrize("steps", [None, 10])
def test_a_base_that_is_exactly_right_gives_finite_scores(steps):
    scores = correct_and_smooth(GRAPH, ONE_HOT, LABELS, 0.8, 0.1, num_steps=steps)
    assert np.isfinite(scores).all()
    np.testing.assert_array_equal(scores.argmax(axis=1), CLASSES)


@pytest.mark.parametrize("scale", ["auto", 0.7])
def test_the_gradient_matches_finite_differences(scale):
    def score(point):
        return correct_and_smooth(GRAPH, BASE * point[0], LABELS, point[1], point[2], scale, rtol=1e-12)[:, 0].var()

    point = np.array([0.9, 0.8, 0.6])
    expected = [(score(point + step) - score(point - step)) / 2e-5 for step in 1e-5 * np.eye(3)]
    with jax.enable_x64():
        np.testing.assert_allclose(jax.jit(jax.grad(score))(point), expected, rtol=1e-5)


@pytest.mark.parametrize("traced", ["smoothing_alpha", "scale"])
def test_a_stage_with_nothing_traced_is_still_solved_in_float64(traced):
    def score(value):
        settings = {"smoothing_alpha": 0.3, "scale": "auto"} | {traced: value}
        return correct_and_smooth(GRAPH, BASE, LABELS, 0.99999, **settings)[:, 0].var()

    assert jax.grad(score)(0.5) == pytest.approx((score(0.51) - score(0.49)) / 0.02, rel=0.01)


def test_many_classes_are_solved_in_turns_to_the_same_scores():
    scores = correct_and_smooth(GRAPH, np.pad(BASE, [(0, 0), (67, 0)]), LABELS + 67, 0.8, 0.6)
    np.testing.assert_allclose(scores[:, 67:], correct_and_smooth(GRAPH, BASE, LABELS, 0.8, 0.6), atol=1e-5)
    np.testing.assert_array_equal(scores[:, :67], 0)


@pytest.mark.parametrize("scale", ["auto", 0.7])
def test_a_large_job_is_solved_a_few_classes_at_a_time(scale, monkeypatch):
    rng = np.random.default_rng(1)
    job = GRAPH, rng.dirichlet(np.ones(19), 41), np.where(SEEN, rng.integers(19, size=41), np.nan), 0.8, 0.6, scale
    at_once, widths, solve = correct_and_smooth(*job, rtol=1e-10), [], Solver.__call__
    monkeypatch.setattr(propagation, "MAX_CELLS_ON_CPU", 0)
    monkeypatch.setattr(Solver, "__call__", lambda *given: widths.append(given[2].shape[1]) or solve(*given))
    np.testing.assert_allclose(correct_and_smooth(*job, rtol=1e-10), at_once, atol=1e-8)
    assert widths == [8, 8, 3] * 2 or jax.default_backend() != "cpu"


def test_classes_may_be_named():
    expected = correct_and_smooth(GRAPH, BASE, LABELS, 0.8, 0.6)
    for names in (["z", "a", "m"], [-1, 0, 1]):
        labels = [names[code] if seen else None for code, seen in zip(CLASSES, SEEN, strict=True)]
        base = pd.DataFrame(BASE, columns=names) if "z" in names else BASE
        np.testing.assert_allclose(correct_and_smooth(GRAPH, base, labels, 0.8, 0.6), expected)
    with pytest.raises(ValueError, match="cannot be matched"):
        correct_and_smooth(GRAPH, BASE, np.where(SEEN, CLASSES, -1), 0.8, 0.6)
