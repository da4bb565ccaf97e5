import re

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import gmrf
from gmrf.synthetic import barabasi_albert, generate, grid, watts_strogatz
from tests import dense

GRID = grid(30)


@pytest.mark.parametrize("wanted", [-0.5, -0.1, 0, 0.2, 0.5])
def test_the_measured_correlation_is_the_one_asked_for(wanted):
    data = generate(grid(100), num_features=2, homophily=wanted)
    first, second = data.y[data.graph.edges().T]
    assert data.homophily == pytest.approx(np.corrcoef(np.r_[first, second], np.r_[second, first])[0, 1])
    assert data.homophily == pytest.approx(wanted, abs=0.03)


def test_a_refusal_gives_a_range_whose_ends_are_reached():
    graph = barabasi_albert(300)
    with pytest.raises(ValueError, match="out of reach") as refusal:
        generate(graph, homophily=0.9)
    for end in map(float, re.search(r"from (\S+) to (\S+)\.", str(refusal.value)).groups()):
        with pytest.warns(UserWarning, match="smoother field"):
            assert generate(graph, homophily=end).homophily == pytest.approx(end, abs=0.01)


def test_bins_of_a_number_do_not_pass_for_class_homophily():
    with pytest.raises(ValueError, match=r"out of reach.*give class_homophily"):
        generate(GRID, homophily=0.95, num_classes=5)
    data = generate(GRID, homophily=0.4, num_classes=5)
    assert f"class homophily {data.class_homophily:.2f}; latent homophily 0.40" in repr(data)


@pytest.mark.parametrize("signal", [0, 0.3, 1])
def test_the_features_explain_their_share_of_a_number_at_any_homophily(signal):
    graph = grid(60)
    for wanted in (-0.8, 0, 0.95):
        data = generate(graph, homophily=wanted, feature_signal=signal)
        assert data.homophily == pytest.approx(wanted, abs=0.01)
        assert LinearRegression().fit(data.X, data.y).score(data.X, data.y) == pytest.approx(signal, abs=0.03)


@pytest.mark.parametrize("homophily", [-0.4, 0.4])
def test_h0_and_the_seed_reproduce_a_set(homophily):
    data = generate(GRID, homophily=homophily, seed=3)
    assert np.array_equal(generate(GRID, h0=data.h0, seed=3).y, data.y)
    assert [mask.sum() for mask in data.splits.values()] == [270, 180, 450]
    assert (sum(data.splits.values()) == 1).all()


def test_the_oracle_of_a_heterophilous_set_is_dense_kriging():
    data, W = generate(grid(6), num_features=2, h0=-9), dense.grid(6)
    model, seen = data.model, data.splits["train"]
    y, residual = np.where(seen, data.y, np.nan), dense.residual_covariance(W, -0.9, model.residuals.beta)
    explained = model.b @ np.linalg.solve(model.features.H, model.b) * np.eye(36)
    linear = data.X @ model.b
    np.testing.assert_allclose(data.oracle(), linear, atol=1e-9)
    np.testing.assert_allclose(data.oracle(True, seen), linear + dense.kriging(residual, y - linear)[0], atol=1e-9)
    np.testing.assert_allclose(data.oracle(False, seen), dense.kriging(explained + residual, y)[0], atol=1e-9)


@pytest.mark.parametrize("h0", [-5, 3, 300])
def test_no_method_beats_the_oracle_that_sees_as_much(h0):
    data = generate(watts_strogatz(4000), h0=h0)
    y, other = np.where(data.splits["train"], data.y, np.nan), gmrf.sampling.sample(data.model, seed=1)
    for name, method in gmrf.standard_methods(names=data.oracle_scores).items():
        if name in ("LR", "LGC"):  # these two cases see no labels, so they learn from another draw
            prediction = method.fit(data.graph, other[:, :-1], other[:, -1]).predict(data.graph, data.X)
        else:
            prediction = method.fit(data.graph, data.X, y).predict()
        assert data.score(prediction) < data.oracle_scores[name] + 0.01


def test_classes_are_equal_slices_of_the_outcome():
    data = generate(GRID, h0=3, num_classes=3)
    assert np.array_equal(data.y[np.argsort(data.latent)], np.repeat([0, 1, 2], 300))
    assert data.class_homophily > 0.37
    scores = data.oracle_scores
    assert scores["LGC/RP"] > scores["LP"] > 1 / 3
    assert np.array_equal(data.oracle(labelled=np.ones(900, bool)), data.y)


@pytest.mark.parametrize("homophily", [-0.4, 0.4])
def test_a_set_may_have_no_features(homophily):
    scores = generate(GRID, 0, homophily).oracle_scores
    assert scores["LP"] == pytest.approx(scores["LGC/RP"]) and scores["LP"] > 0.1 > scores["LGC"]


def test_exports_keep_ids_weights_types_and_islands(tmp_path):
    pairs = [("01", "b"), ("b", "=c"), ("=c", "01"), ("b", "d")]
    graph = gmrf.Graph.from_edges(pairs, [1, 2, 3, 4], list("xxyy"), ["d", "alone", "b", "01", "=c"])
    data = generate(graph, 1, h0=2)
    data.to_csv(tmp_path)
    data.to_npz(tmp_path / "set.npz")
    table = gmrf.read_nodes(tmp_path / "nodes.csv")
    pd.testing.assert_frame_equal(table, data.to_frame(), check_names=False)
    for path, nodes in [("edges.csv", table.index), ("set.npz", None)]:
        read = gmrf.read_graph(tmp_path / path, nodes, "weight", "type")
        assert read.nodes.tolist() == graph.nodes.tolist()
        assert all((read.adjacency_by_type[kind] != W).nnz == 0 for kind, W in graph.adjacency_by_type.items())
    assert np.array_equal(np.load(tmp_path / "set.npz")["oracle_LGC_RP"], data.oracles["LGC/RP"])


@pytest.mark.parametrize("num_features", [0, 4])
def test_a_pyg_script_runs_on_the_export(num_features):
    pyg, torch = pytest.importorskip("torch_geometric"), pytest.importorskip("torch")
    data = generate(GRID, num_features, num_classes=3, class_homophily=0.6)
    exported = data.to_pyg()
    logits = pyg.nn.GCNConv(exported.num_features, exported.num_classes)(exported.x, exported.edge_index)
    torch.nn.functional.cross_entropy(logits[exported.train_mask], exported.y[exported.train_mask]).backward()
    assert logits.shape == (900, 3) and "num_classes" not in generate(GRID, h0=1).to_pyg()
    assert exported.validate() and exported.num_edges == 2 * GRID.num_edges
    assert np.array_equal(exported.y, data.y) and np.array_equal(exported.test_mask, data.splits["test"])


@pytest.mark.parametrize(
    "options",
    [
        {"homophily": 1},
        {"num_classes": 1},
        {"num_features": -1},
        {"h0": np.nan},
        {"train_fraction": 0.9},
        {"feature_signal": 1.1},
        {"feature_signal": 0.5, "h0": 1},
        {"feature_signal": 0.5, "num_classes": 3},
        {"class_homophily": 0.5},
        {"class_homophily": 80, "num_classes": 3},
        {"class_homophily": 0.5, "homophily": 0.5, "num_classes": 3},
        {"class_shares": [1, 2]},
        {"class_shares": [1, 2], "num_classes": 3, "class_homophily": 0.5},
        {"class_shares": [1, -1], "class_homophily": 0.5},
        {"class_shares": [1, 1e-4], "class_homophily": 0.5},
        {"class_attraction": [[0, 1], [0, 0]], "num_classes": 2, "class_homophily": 0.5},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        generate(GRID, **options)
