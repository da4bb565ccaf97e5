import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import cohen_kappa_score, normalized_mutual_info_score

from gmrf import Graph
from gmrf.synthetic import grid, measures
from tests import dense


def problem(seed):
    """A weighted graph with an island, and the two ends of each edge in both directions."""
    W = np.pad(dense.random_weights(25, 0.2, seed), (0, 1))
    return Graph.from_adjacency(W), np.random.default_rng(seed), np.array(W.nonzero())


@given(st.integers(0, 10**6), st.integers(2, 6))
def test_class_measures_agree_with_scikit_learn_whatever_the_classes_are_called(seed, count):
    graph, rng, ends = problem(seed)
    y = rng.integers(count, size=26)
    found = measures(graph, y)
    assert found.adjusted == pytest.approx(cohen_kappa_score(*y[ends]))
    assert found.informativeness == pytest.approx(normalized_mutual_info_score(*y[ends]))
    pd.testing.assert_series_equal(measures(graph, rng.permutation(list("abcdef"))[y]), found)


def test_class_measures_agree_with_pyg():
    homophily, torch = pytest.importorskip("torch_geometric.utils").homophily, pytest.importorskip("torch")
    graph, rng, ends = problem(0)
    y = rng.integers(3, size=26)
    for method in ("edge", "node"):
        assert measures(graph, y)[method] == pytest.approx(
            homophily(torch.tensor(ends), torch.tensor(y), method=method)
        )


def test_number_measures_agree_with_esda_and_numpy():
    esda = pytest.importorskip("esda")
    graph, rng, ends = problem(0)
    y = rng.exponential(size=26)
    covariance = np.cov(y[ends], aweights=graph.adjacency.toarray()[tuple(ends)])
    moran = esda.Moran(y, graph.to_libpysal(), permutations=0).I
    assert measures(graph, y).to_dict() == pytest.approx(
        {"correlation": covariance[0, 1] / covariance[0, 0], "moran": moran}
    )


@pytest.mark.parametrize("unknown", [None, np.nan])
def test_unknown_nodes_are_left_out(unknown):
    graph, rng, _ = problem(1)
    y = rng.integers(3, size=26) * (1 if unknown is None else 0.5)
    known = np.arange(26) % 4 > 0
    rest = Graph.from_adjacency(graph.adjacency[known][:, known])
    pd.testing.assert_series_equal(measures(graph, np.where(known, y, unknown)), measures(rest, y[known]))


def test_many_integers_are_numbers_unless_told_otherwise():
    graph, y = grid(10), np.arange(100)
    assert measures(graph, y).correlation > 0.9 and measures(graph, y, "classification").edge == 0
    assert measures(Graph.from_adjacency(np.zeros((3, 3))), ["a", "b", "a"]).isna().all()
    with pytest.raises(ValueError, match="y must hold numbers"):
        measures(graph, ["a"] * 100, "regression")
