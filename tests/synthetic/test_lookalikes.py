import numpy as np
import pandas as pd
import pytest

import gmrf
from gmrf.synthetic import edge_correlation, generate, grid, lookalike, measures, nearest_neighbours

GRID, MAP = grid(30), nearest_neighbours(900)


@pytest.fixture(scope="module")
def table():
    data, rng = generate(MAP, 1, 0.95, feature_signal=0.6), np.random.default_rng(0)
    classes = generate(MAP, 0, num_classes=4, class_homophily=0.7, class_shares=[4, 3, 2, 1]).y
    columns = {
        "smooth": data.y,
        "income": np.exp(10 + 0.5 * data.X[:, 0]),
        "count": rng.poisson(np.exp(1 + 0.7 * data.y)),
        "flag": data.y > 1,
        "kind": pd.Categorical.from_codes(classes, list("dcba")),
        "constant": 7.0,
    }
    return pd.DataFrame(columns, MAP.nodes)


def test_a_lookalike_keeps_each_columns_values_and_how_they_relate(table):
    alike, numbers = lookalike(MAP, table), ["smooth", "income", "count", "flag"]
    assert alike.dtypes.equals(table.dtypes) and (alike.constant == 7).all()
    for name in table.columns.drop("constant"):
        assert np.mean(np.sort(alike[name]) != np.sort(table[name])) <= (0.01 if name in ("kind", "flag") else 0)
        assert measures(MAP, alike[name]).iloc[0] == pytest.approx(measures(MAP, table[name]).iloc[0], abs=0.04)
    np.testing.assert_allclose(alike[numbers].corr(), table[numbers].corr(), atol=0.05)
    assert abs(alike.smooth.corr(table.smooth)) < 0.5


def test_codes_are_taken_for_classes_and_a_seed_fixes_the_draw(table):
    codes = table.kind.cat.codes.to_numpy()
    alike = lookalike(MAP, codes, seed=1)
    assert alike.shape == codes.shape and measures(MAP, alike).edge == pytest.approx(0.7, abs=0.04)
    assert np.array_equal(alike, lookalike(MAP, codes, seed=1)) and np.mean(alike == lookalike(MAP, codes)) < 0.6


def test_gaps_and_wild_cells_do_not_change_the_texture(table):
    whole = table[["smooth", "income"]]
    holed = whole.mask(np.random.default_rng(1).random(whole.shape) < 0.3)
    holed.iloc[5, 1] = -9999
    with pytest.warns(gmrf.DataWarning, match="at node 5"):
        alike = lookalike(MAP, holed)
    assert ((alike >= whole.min()) & (alike <= whole.max())).all(axis=None)
    assert alike.smooth.corr(alike.income) == pytest.approx(whole.smooth.corr(whole.income), abs=0.05)
    for name in whole:
        assert edge_correlation(MAP, alike[name]) == pytest.approx(edge_correlation(MAP, whole[name]), abs=0.05)


def test_any_graph_has_a_lookalike(weights):
    y = pd.Series(np.random.default_rng(0).exponential(size=len(weights)), name="y")
    alike = lookalike(gmrf.Graph.from_adjacency(weights), y)
    assert alike.name == "y" and sorted(alike) == sorted(y)


@pytest.mark.parametrize(
    ("column", "cause"), [(np.nan, "no known"), (np.inf, "infinite"), (list(map(str, range(900))), "900 classes")]
)
def test_a_column_that_cannot_be_imitated_is_named(table, column, cause):
    with pytest.raises(ValueError, match=f"'odd'.*{cause}"):
        lookalike(MAP, table.assign(odd=column))


def test_a_draw_from_a_model_has_the_moments_and_smoothness_but_not_the_values():
    table = generate(GRID, 2, h0=3).to_frame().drop(columns="split") * [1, 1e3, 1e-3] + [0, 5e4, 1]
    model = gmrf.learning.fit_attributes(GRID, table).model
    alike = lookalike(model, table)
    np.testing.assert_allclose(alike.mean(), table.mean())
    np.testing.assert_allclose(alike.cov(), table.cov())
    assert alike.corrwith(table).abs().max() < 0.2
    assert edge_correlation(GRID, alike.y) == pytest.approx(edge_correlation(GRID, table.y), abs=0.08)
    assert lookalike(model, table.mask(table > table.quantile(0.9))).notna().all(axis=None)
