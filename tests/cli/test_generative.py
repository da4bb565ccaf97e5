import json

import numpy as np
import pandas as pd
import pytest

import gmrf
from gmrf.cli import main


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_sweep_writes_each_set_and_its_scores(tmp_path):
    assert main(["generate", "sweep", "--graph", "grid", "--nodes", "400", "--homophily=-0.3,0.4"]) == 0
    scores = pd.read_csv("sweep/scores.csv", index_col="set")
    for wanted in (-0.3, 0.4):
        table = gmrf.read_nodes(f"sweep/homophily_{wanted}/nodes.csv")
        graph = gmrf.read_graph(f"sweep/homophily_{wanted}/edges.csv", table.index)
        assert gmrf.synthetic.edge_correlation(graph, table.y) == pytest.approx(wanted, abs=0.01)
        errors = (gmrf.read_nodes(f"sweep/homophily_{wanted}/oracle.csv").LP - table.y)[table.split == "test"]
        r2 = 1 - np.mean(errors**2) / np.var(table.y[table.split == "test"])
        assert scores.LP[f"homophily_{wanted}"] == pytest.approx(r2)


@pytest.mark.parametrize(
    "family",
    ["watts-strogatz", "barabasi-albert", "block-model", "geometric", "nearest-neighbours", "spatial-power-law"],
)
def test_each_family_has_about_the_degree_asked_for(family):
    assert main(["generate", "out", "--graph", family, "--nodes", "300", "--h0", "1", "--format", "npz"]) == 0
    assert gmrf.read_graph("out/data.npz").degrees.mean() == pytest.approx(6, abs=0.8)


def test_classes_show_both_homophilies_and_have_an_oracle_only_on_request(tmp_path, capsys):
    arguments = ["--nodes", "200", "--class-homophily", "0.6", "--class-shares", "3,1", "--graph", "grid", "--json"]
    assert main(["generate", "plain", *arguments, "--plot", "classes.png"]) == 0
    (row,) = json.loads(capsys.readouterr().out)["sets"]
    y = gmrf.read_nodes("plain/nodes.csv").y
    assert gmrf.synthetic.measures(gmrf.read_graph("plain/edges.csv", y.index), y).edge == row["class_homophily"]
    assert row["class_homophily"] == pytest.approx(0.6, abs=0.02) and row["homophily"] < 0 and y.mean() == 0.25
    assert not (tmp_path / "plain" / "oracle.csv").exists()
    assert main(["generate", "full", *arguments, "--oracle"]) == 0
    assert gmrf.read_nodes("full/oracle.csv").columns.tolist() == ["LR", "LP", "LGC", "LGC/RP"]
    assert main(["generate", "both", *arguments, "--homophily", "0.5"]) == 1
    assert "--class-homophily or --homophily, not both" in capsys.readouterr().err


@pytest.mark.parametrize("levels", [["--classes", "2", "--class-homophily"], ["--homophily"]])
def test_a_sweep_finds_that_ignoring_the_graph_costs_more_at_high_homophily(levels, tmp_path, capsys):
    arguments = ["--nodes", "250", *levels, "0.5,0.85", "--feature-signal", "0.2", "--methods", "LR", "--seeds", "2"]
    assert main(["sweep", *arguments, "--output", "runs.csv", "--plot", "gaps.png", "--json"]) == 0
    runs, report = pd.read_csv("runs.csv"), json.loads(capsys.readouterr().out)
    np.testing.assert_allclose(runs[levels[-1][2:].replace("-", "_")], [0.5, 0.5, 0.85, 0.85], atol=0.02)
    low, high = (row["LR"] for row in report["gaps to the oracle"])
    assert high == pytest.approx((runs.oracle - runs.score)[2:].mean(), abs=1e-3) and high > low + 0.1
    assert (tmp_path / "gaps.png").stat().st_size


def test_generate_overwrites_nothing(tmp_path, capsys):
    (tmp_path / "nodes.csv").write_text("mine")
    assert main(["generate", "."]) == 1
    assert "will not be overwritten" in capsys.readouterr().err
    assert (tmp_path / "nodes.csv").read_text() == "mine"


def test_fit_model_writes_look_alike_data(capsys):
    main(["generate", "real", "--nodes", "1000", "--features", "1", "--h0", "10", "--quiet"])
    arguments = ["fit-model", "real/edges.csv", "real/nodes.csv"]
    assert main([*arguments, "--target", "Y", "--output", "alike.csv", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["notes"] == ["Left out 'split', which holds text."]
    assert report["expected R²"]["LGC/RP"] == pytest.approx(pd.read_csv("real/scores.csv")["LGC/RP"][0], abs=0.1)
    real, alike = gmrf.read_nodes("real/nodes.csv"), gmrf.read_nodes("alike.csv")
    graph = gmrf.read_graph("real/edges.csv", real.index)
    correlations = [gmrf.synthetic.edge_correlation(graph, table.y) for table in (real, alike)]
    assert correlations[0] == pytest.approx(correlations[1], abs=0.1) and not np.allclose(real.y, alike.y)
    assert main([*arguments, "--columns", "y,split"]) == 1
    assert "holds text" in capsys.readouterr().err
