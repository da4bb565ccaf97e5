import re

import numpy as np
import pandas as pd
import pytest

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
        assert generate(graph, homophily=end).homophily == pytest.approx(end, abs=0.01)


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
    assert scores["LGC/RP"] > scores["LP"] > 0.37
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


def test_export_to_pyg():
    pytest.importorskip("torch_geometric")
    data = generate(GRID, h0=1, num_classes=2)
    exported = data.to_pyg()
    assert exported.validate() and exported.num_edges == 2 * GRID.num_edges
    assert np.array_equal(exported.y, data.y) and np.array_equal(exported.test_mask, data.splits["test"])


@pytest.mark.parametrize(
    "options", [{"homophily": 1}, {"num_classes": 1}, {"num_features": -1}, {"h0": np.nan}, {"train_fraction": 0.9}]
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        generate(GRID, **options)


def test_a_lookalike_has_the_moments_and_smoothness_but_not_the_values():
    table = generate(GRID, 2, h0=3).to_frame().drop(columns="split") * [1, 1e3, 1e-3] + [0, 5e4, 1]
    model = gmrf.learning.fit_attributes(GRID, table).model
    alike = gmrf.synthetic.lookalike(model, table)
    np.testing.assert_allclose(alike.mean(), table.mean())
    np.testing.assert_allclose(alike.cov(), table.cov())
    assert alike.corrwith(table).abs().max() < 0.2
    assert gmrf.synthetic.edge_correlation(GRID, alike.y) == pytest.approx(
        gmrf.synthetic.edge_correlation(GRID, table.y), abs=0.08
    )
    assert gmrf.synthetic.lookalike(model, table.mask(table > table.quantile(0.9))).notna().all(axis=None)
