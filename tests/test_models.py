import numpy as np
import pandas as pd
import pytest

from gmrf import AttributeModel, Graph, RegressionModel, ResidualModel
from tests import dense

GRAPH = Graph.from_adjacency(dense.path(4))
H = np.array([[2.0, -1.0], [-1.0, 4.0]])


def test_the_model_shows_its_regression():
    model = AttributeModel(GRAPH, pd.DataFrame(H, columns=["x", "y"]), pd.Series({"y": 12, "x": 1}))
    assert (model.b.tolist(), model.omega, model.alpha) == ([0.25], 3, 0.75)
    turned = model.with_outcome("x")
    assert (turned.columns, turned.b.tolist(), turned.omega) == (("y", "x"), [0.5], 0.5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[1, 2], [2, 1]], 1), "positive definite"),
        (([[1, 1], [1, 1]], 1), "positive definite"),
        (([[2, 1], [0, 2]], 1), "symmetric"),
        ((np.ones((2, 3)), 1), "square"),
        ((H, [1, -1]), "not be negative"),
        ((H, [1, 1, 1]), "each of 2 attributes"),
        ((H, [1, np.nan]), "finite"),
        ((H, 1e15), "singular"),
        ((H, 1, [0, 0, 0]), "mean must be"),
        ((H, 1, 0, ["a", "a"]), "different names"),
    ],
)
def test_bad_attribute_models_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        AttributeModel(GRAPH, *arguments)


@pytest.mark.parametrize(("alpha", "beta"), [(1, 1), (0.5, 0), (0.5, [1, 2]), ({"road": 0.5}, 1)])
def test_bad_residual_models_are_refused(alpha, beta):
    with pytest.raises(ValueError, match=r"alpha|beta"):
        ResidualModel(GRAPH, alpha, beta)


def test_a_regression_model_is_features_times_b_plus_residuals(weights):
    graph, size, b = Graph.from_adjacency(weights), len(weights), np.array([2.0, -1.0])
    model = RegressionModel(AttributeModel(graph, H, [1, 3], [5, 1]), b, ResidualModel(graph, -0.7, 2))
    values = np.random.default_rng(0).normal(size=(size, 3))
    X, r = values[:, :2].ravel(), values[:, 2] - values[:, :2] @ b
    expected = X @ dense.attribute_precision(weights, H, [1, 3]) @ X
    expected += r @ np.linalg.solve(dense.residual_covariance(weights, -0.7, 2), r)
    assert np.sum(values * (model.precision @ values)) == pytest.approx(expected)
    assert model.mean.tolist() == [5, 1, 9]
