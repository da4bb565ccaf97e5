import json

import numpy as np
import pandas as pd
import pytest

import gmrf
from gmrf import terms
from gmrf.cli import main

GRAPH = gmrf.synthetic.grid(5)


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    pd.DataFrame(GRAPH.edges(), columns=["source", "target"]).to_csv("edges.csv", index=False)
    table = pd.DataFrame({"node": np.tile(GRAPH.nodes, 4), "year": np.repeat([2020, 2021, 2022, 2023], 25)})
    table = table.assign(
        n=rng.integers(20, 200, 100), income=rng.normal(size=100), lon=table.node % 5, lat=table.node // 5
    )
    table["cases"] = np.where(table.year < 2023, rng.binomial(table.n, 0.1 + table.lon / 10), np.nan)
    table.to_csv("panel.csv", index=False)
    table[:25].to_csv("nodes.csv", index=False)
    return table


def test_a_map_gets_the_rates_of_the_same_model_in_python(table, capsys):
    line = "fit edges.csv nodes.csv --target cases --trials n --features income --field icar --above 0.3 -o out.csv"
    assert main([*line.split(), "--save", "fit.gmrf", "--plot", "map.png"]) == 0
    model = gmrf.LatentModel(terms.Linear("income") + terms.ICAR(GRAPH, "node"), "binomial")
    fit, found = model.fit(table[:25], "cases", trials="n"), pd.read_csv("out.csv")
    np.testing.assert_allclose(found[["rate", "std", "lower", "upper"]], fit.predict(of="rate"), rtol=1e-3)
    np.testing.assert_allclose(found.exceedance, fit.exceedance(0.3), atol=1e-3)
    np.testing.assert_allclose(found.fitted, gmrf.load("fit.gmrf").predict()["mean"])
    shown = capsys.readouterr()
    assert "WAIC" in shown.out
    assert "step 1" in shown.err


def test_a_panel_is_forecast(table, capsys):
    line = "fit edges.csv panel.csv --target cases --exposure n --time year --field icar --trend shared"
    assert main([*line.split(), "--json", "-q", "--plot", "map.png"]) == 0
    shown = capsys.readouterr()
    document = json.loads(shown.out)
    rows = pd.DataFrame(document["rows"])
    assert (document["family"], shown.err, rows.year.tolist()) == ("poisson", "", table.year.tolist())
    assert document["threshold"] == pytest.approx(table.cases.sum() / table.n[:75].sum())
    np.testing.assert_allclose(rows.rate[75:], 0.1 + table.lon[75:] / 10, atol=0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("panel.csv --target income --exposure n --time year", "at row ('0', 2020)"),
        ("panel.csv --target cases --exposure n", "more than once"),
        ("nodes.csv --target cases --exposure cases", "second role"),
        ("nodes.csv --target cases --family poisson --trials n", "takes exposure, not trials"),
    ],
)
def test_bad_input_ends_in_one_line(table, capsys, options, message):
    assert main(["fit", "edges.csv", *options.split()]) == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "kind"),
    [
        ("--family negative_binomial", terms.ICAR),
        ("--family negative_binomial --field bym2", terms.BYM2),
        ("", terms.BYM2),
    ],
)
def test_the_default_field_suits_the_family(table, options, kind):
    assert main(f"fit edges.csv nodes.csv --target cases --exposure n -q --save fit.gmrf {options}".split()) == 0
    assert repr(gmrf.load("fit.gmrf").model).count(kind.__name__) == 1
