import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

import gmrf
from gmrf.synthetic import barabasi_albert, generate, nearest_neighbours, spatial_power_law

HUBS = spatial_power_law(3000)


def mixing(data):
    """(classes, classes) the share of edges from each class to each."""
    counts = np.zeros((data.num_classes,) * 2)
    np.add.at(counts, tuple(data.y[np.array(data.graph.adjacency.nonzero())]), 1)
    return counts / counts.sum()


@pytest.mark.parametrize("graph", [HUBS, nearest_neighbours(3000)], ids=["hubs", "map"])
def test_a_sweep_changes_the_homophily_and_nothing_else(graph):
    accuracies = []
    for wanted in (0.1, 0.2, 0.5, 0.9):
        data = generate(graph, num_classes=5, class_homophily=wanted, feature_signal=0.25)
        assert np.trace(mixing(data)) == pytest.approx(data.class_homophily)
        assert data.class_homophily == pytest.approx(wanted, abs=0.02)
        np.testing.assert_allclose(np.bincount(data.y) / 3000, 0.2, atol=0.005)
        train = data.splits["train"]
        accuracies.append(data.score(LogisticRegression().fit(data.X[train], data.y[train]).predict(data.X)))
    assert np.ptp(accuracies) < 0.03 and np.mean(accuracies) == pytest.approx(0.2 + 0.25 * 0.8, abs=0.03)


def test_cora_reaches_the_homophily_of_its_real_classes(data_folder):
    graph = gmrf.read_graph(data_folder / "cora" / "edges.csv")
    assert generate(graph, num_classes=5, class_homophily=0.85).class_homophily == pytest.approx(0.85, abs=0.02)


@settings(max_examples=10)
@given(st.lists(st.integers(1, 5), min_size=2, max_size=7), st.floats(0, 1), st.floats(0, 1), st.integers(1, 8))
def test_any_shares_homophily_and_signal_are_met(sizes, height, signal, num_features):
    shares = np.divide(sizes, sum(sizes))
    wanted = shares @ shares - 0.05 + height * (0.85 - shares @ shares)
    data = generate(HUBS, num_features, class_homophily=wanted, class_shares=sizes, feature_signal=signal)
    assert np.trace(mixing(data)) == pytest.approx(wanted, abs=0.02)
    np.testing.assert_allclose(np.bincount(data.y) / 3000, shares, atol=0.005)
    accuracy = np.mean(data.oracle(edges=False) == data.y)
    assert accuracy == pytest.approx(shares.max() + signal * (1 - shares.max()), abs=0.03)


@pytest.mark.parametrize("wanted", [0.15, 0.6])
def test_classes_that_attract_share_more_edges(wanted):
    attraction = np.zeros((4, 4))
    attraction[[0, 1, 0, 2], [1, 0, 2, 0]] = 1, 1, -1, -1
    edges = mixing(generate(HUBS, num_classes=4, class_homophily=wanted, class_attraction=attraction))
    assert np.trace(edges) == pytest.approx(wanted, abs=0.02)
    assert edges[0, 1] > 1.15 * edges[0, 3] > 1.15**2 * edges[0, 2]


def test_a_refusal_gives_a_range_whose_ends_are_reached():
    graph = barabasi_albert(1000)
    with pytest.raises(ValueError, match=r"class homophily of 0\.9 is out of reach") as refusal:
        generate(graph, num_classes=5, class_homophily=0.9)
    for end in map(float, re.search(r"from (\S+) to (\S+)\.", str(refusal.value)).groups()):
        assert generate(graph, num_classes=5, class_homophily=end).class_homophily == pytest.approx(end, abs=0.01)


def test_the_oracle_waits_to_be_asked(monkeypatch, tmp_path):
    monkeypatch.setattr(gmrf.synthetic.Benchmark, "oracle", lambda *_, **__: pytest.fail("The oracle ran."))
    data = generate(HUBS, num_classes=5, class_homophily=0.8)
    assert "class homophily 0.80; latent homophily 0.9" in repr(data)
    data.to_csv(tmp_path)
    data.to_npz(tmp_path / "set.npz")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["edges.csv", "nodes.csv", "set.npz"]
