import pickle

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp

import gmrf
from gmrf import Graph, LatentModel, terms
from tests import dense
from tests.latent.laws import SLOPE, laws, table_for, with_slope

W = dense.grid(4)
GRAPH, TABLE = Graph.from_adjacency(W), table_for(W)
LAWS = laws(GRAPH, W, TABLE)


@pytest.fixture(scope="module")
def fit():
    leroux = terms.Leroux(GRAPH, "node", std=dist.HalfNormal(1), correlation=dist.Beta(2, 2))
    return LatentModel(terms.Linear(["x", "kind"]) + leroux * terms.AR1("year")).fit(TABLE, "y")


@pytest.mark.parametrize("method", ["dense", "sparse"])
def test_fixed_parameters_and_known_errors_give_the_gaussian_posterior(method):
    term, covariance = LAWS["leroux"]
    table = TABLE.assign(error=0.2 + TABLE.z)
    fit = LatentModel(SLOPE + term(1.5, 0.7), intercept=False).fit(table, "y", noise_std="error", method=method)
    log_evidence, mean, joint = with_slope(table, 2.25 * covariance(0.7), table.error.to_numpy())
    assert fit.log_evidence == pytest.approx(log_evidence)
    for of, std in ("mean", np.sqrt(joint.diagonal())), ("observation", np.sqrt(joint.diagonal() + table.error**2)):
        expected = np.column_stack([mean, std, *stats.norm.interval(0.8, mean, std)])
        np.testing.assert_allclose(fit.predict(level=0.8, of=of), expected, atol=1e-8)
        np.testing.assert_allclose(fit.sample(0, 4000, of).std(axis=0), std, rtol=0.06)
    np.testing.assert_allclose(fit.effect("Linear")["mean"] + fit.effect("Leroux")["mean"], mean, atol=1e-8)
    assert fit.parameters.loc["Leroux.std"].tolist() == [1.5, 0, 1.5, 1.5]


def test_parameters_are_integrated_out_as_on_a_grid():
    priors = dist.LogNormal(-1, 1), dist.HalfNormal(2)
    term, covariance = LAWS["levels"]
    fit = LatentModel(SLOPE + term(priors[0], None), intercept=False).fit(TABLE, "y", noise_std=priors[1])
    grid = np.array(np.meshgrid(np.linspace(-5, 1, 31), np.linspace(-0.5, 0.5, 21))).reshape(2, -1)
    stds = np.exp(grid)
    evidences, means, joints = map(
        np.array, zip(*(with_slope(TABLE, a**2 * covariance(None), b) for a, b in stds.T), strict=True)
    )
    heights = evidences + stats.norm.logpdf(grid[0], -1) + stats.halfnorm.logpdf(stds[1], scale=2) + grid[1]
    weights = np.exp(heights - logsumexp(heights))

    assert fit.log_evidence == pytest.approx(logsumexp(heights) + np.log(0.2 * 0.05), abs=0.03)
    found = fit.parameters.loc[["Independent.std", "noise.std"]]
    np.testing.assert_allclose(found["mean"], stds @ weights, atol=0.01)
    np.testing.assert_allclose(found["std"], np.sqrt(stds**2 @ weights - (stds @ weights) ** 2), rtol=0.08)
    variances = weights @ (joints.diagonal(axis1=1, axis2=2) + means**2) - (weights @ means) ** 2
    np.testing.assert_allclose(fit.predict()[["mean", "std"]].T, [weights @ means, np.sqrt(variances)], atol=0.015)


def test_slopes_alone_are_least_squares():
    table = TABLE.dropna().assign(x=lambda table: 1e4 + table.x)
    fit = LatentModel(terms.Linear(["x", "kind"], reference={"kind": "b"})).fit(table, "y", noise_std=0.5)
    X = np.column_stack([np.ones(len(table)), table.x, table.kind == "a", table.kind == "c"])
    assert list(fit.parameters.index) == ["intercept", "x", "kind[a vs b]", "kind[c vs b]"]
    np.testing.assert_allclose(fit.parameters["mean"], np.linalg.lstsq(X, table.y)[0], rtol=1e-4)
    np.testing.assert_allclose(fit.parameters["std"], 0.5 * np.linalg.norm(np.linalg.pinv(X), axis=1), rtol=1e-4)


@pytest.mark.parametrize("alpha", [0.9, -0.8])
def test_a_field_with_no_noise_is_residual_propagation_with_its_learned_correlation(alpha):
    graph, rng = gmrf.synthetic.grid(40), np.random.default_rng(0)
    x = rng.normal(size=1600)
    y = 5 + 2 * x + gmrf.sampling.sample(gmrf.ResidualModel(graph, alpha, 4.0), seed=1)
    table = pd.DataFrame({"x": x, "y": np.where(rng.random(1600) < 0.5, y, np.nan)})
    fit = LatentModel(terms.Linear("x") + terms.Field(graph)).fit(table, "y", noise_std=0)
    learned = gmrf.learning.fit_correlation(graph, table.y - fit.effect("Linear")["mean"], "exact")
    assert fit.mode["Field.alpha"] == pytest.approx(learned.alpha, abs=0.3 * learned.alpha_se)
    assert fit.mode["Field.std"] ** -2 == pytest.approx(learned.beta, rel=0.02)
    assert fit.parameters.loc["Field.alpha", "std"] == pytest.approx(learned.alpha_se, rel=0.15)

    fixed = LatentModel(terms.Linear("x") + terms.Field(graph, alpha=alpha, std=0.5)).fit(table, "y", noise_std=0)
    expected = gmrf.inference.residual_propagation(graph, fixed.effect("Linear")["mean"], table.y, alpha)
    np.testing.assert_allclose(fixed.predict()["mean"], expected, atol=1e-5)


def test_glasgow_prices_land_on_the_published_figures(data_folder):
    table = gmrf.read_nodes(data_folder / "glasgow_prices" / "nodes.csv")
    graph = gmrf.read_graph(data_folder / "glasgow_prices" / "edges.csv", table.index)
    model = LatentModel(terms.Linear(["crime", "rooms", "sales", "driveshop", "type"]) + terms.Leroux(graph))
    found = model.fit(table, "log_price").parameters
    for name, published in {"Leroux.correlation": 0.911, "Leroux.std": 0.0536**0.5, "noise.std": 0.0224**0.5}.items():
        assert abs(found["mean"][name] - published) < found["std"][name]


def test_new_rows_are_predicted_as_if_they_had_been_there_without_an_outcome():
    term = SLOPE + terms.Independent("kind", std=1) + LAWS["leroux*ar1"][0](0.7, 0.5)
    model, later = LatentModel(term, intercept=False), TABLE[:7].assign(year=2010, kind="new", y=np.nan)
    together = model.fit(pd.concat([TABLE, later]), "y", noise_std=0.5).predict()[-7:]
    pd.testing.assert_frame_equal(model.fit(TABLE, "y", noise_std=0.5).predict(later.drop(columns="y")), together)


@pytest.mark.parametrize("order", [1, 2])
def test_a_later_year_changes_nothing_about_the_earlier_ones(order):
    fit = LatentModel(terms.RandomWalk("year", order=order, std=1)).fit(TABLE, "y", noise_std=1)
    found = fit.predict(pd.DataFrame({"year": [2000, 2001, 2012, 2020]}))
    np.testing.assert_allclose(found[:2], fit.predict()[:2], atol=1e-6)
    assert found["std"][3] > found["std"][2] > found["std"][0]


@pytest.mark.parametrize(("scale", "shift"), [(1e-12, 0), (1e12, 0), (1, 1e9)])
def test_labels_in_other_units(scale, shift):
    model = LatentModel(terms.Linear("x") + terms.Independent("node"))
    first, second = (model.fit(table, "y").predict() for table in (TABLE, TABLE.assign(y=scale * TABLE.y + shift)))
    np.testing.assert_allclose((second - [shift, 0, shift, shift]) / scale, first, atol=1e-4)


def test_names_draws_and_the_summary(fit):
    names = ["Leroux*AR1.std", "Leroux.correlation", "AR1.correlation", "noise.std"]
    assert list(fit.parameters.index) == ["intercept", "x", "kind[b vs a]", "kind[c vs a]", *names]
    assert "Linear + Leroux*AR1" in str(fit.summary())
    draws, predicted = fit.sample(0, 3000), fit.predict()
    assert np.mean((predicted.lower.to_numpy() < draws) & (draws < predicted.upper.to_numpy())) == pytest.approx(
        0.9, abs=0.01
    )
    np.testing.assert_array_equal(fit.sample(1, 3), fit.sample(1, 3))


def test_a_saved_or_pickled_fit_gives_the_same_results(fit, tmp_path):
    gmrf.save(fit, tmp_path / "fit.gmrf")
    for copy in gmrf.load(tmp_path / "fit.gmrf"), pickle.loads(pickle.dumps(fit)):
        pd.testing.assert_frame_equal(copy.predict(), fit.predict())
        assert str(copy) == str(fit)


def test_a_panel_may_be_indexed_by_node_and_year(tmp_path):
    table = TABLE.set_index(["node", "year"])
    model = LatentModel(LAWS["leroux*ar1"][0](1.0, 0.5))
    gmrf.save(model.fit(table, "y", noise_std=1), tmp_path / "fit.gmrf")
    expected = model.fit(TABLE, "y", noise_std=1).predict().set_axis(table.index)
    pd.testing.assert_frame_equal(gmrf.load(tmp_path / "fit.gmrf").predict(), expected)


@pytest.mark.parametrize(
    ("term", "changes", "options", "message"),
    [
        (terms.Linear("w"), {}, {}, "no column 'w'"),
        (terms.Linear("x"), {"x": TABLE.x.mask(TABLE.index == 4)}, {}, "'x' is empty at row"),
        (terms.Linear("x"), {"y": TABLE.y.fillna(-9999)}, {}, "code for unknown"),
        (terms.Linear("x"), {"y": np.nan}, {}, "no known value"),
        (terms.Linear("x", slopes=dist.Laplace()), {}, {}, "Normal"),
        (terms.Linear("x"), {}, {"noise_std": -TABLE.z}, "0 or more"),
        (terms.Linear("x"), {}, {"noise_std": [1, 2]}, "each of 90 rows"),
        (terms.Field(GRAPH, "node"), {"node": TABLE.node + 5}, {}, "cannot be found in the graph"),
        (terms.Field(GRAPH, "node", alpha=1), {}, {}, "between -1 and 1"),
        (terms.Field(GRAPH, "node", std=dist.Normal()), {}, {}, "prior within that range"),
        (terms.Field(GRAPH, "node", std=1) * terms.AR1("year", std=2), {}, {}, "one std"),
        (terms.AR1("kind"), {}, {}, "must hold finite numbers"),
        (terms.Kernel("x"), {}, {"method": "sparse"}, "no other takes a Kernel"),
    ],
)
def test_bad_input_names_its_cause(term, changes, options, message):
    with pytest.raises(ValueError, match=message):
        LatentModel(term).fit(TABLE.assign(**changes), "y", **options)


@pytest.mark.parametrize("noise_std", [None, 0])
def test_the_matrix_free_route_lands_within_its_stated_errors_of_the_exact_one(route, noise_std):
    graph, rng = gmrf.synthetic.grid(25), np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=625)}, graph.nodes)
    y = table.x + gmrf.sampling.sample(gmrf.ResidualModel(graph, 0.95)) + 0.5 * rng.normal(size=625)
    table["y"], model = y.where(rng.random(625) < 0.6), LatentModel(terms.Linear("x") + terms.Field(graph))
    exact, found = (model.fit(table, "y", noise_std=noise_std, method=name) for name in ("sparse", "matrix-free"))

    assert exact.log_evidence_error == 0 < found.log_evidence_error < 0.01 * table.y.count()
    assert abs(found.log_evidence - exact.log_evidence) < 4 * found.log_evidence_error
    for name, peak in exact.mode.items():
        assert found.mode[name] == pytest.approx(peak, abs=0.6 * exact.parameters.loc[name, "std"])
    ours, theirs = (fit.predict(of="observation")[table.y.isna()] for fit in (found, exact))
    assert (abs(ours["mean"] - theirs["mean"]) < 0.1 * theirs["std"]).all()
    np.testing.assert_allclose(ours["std"], theirs["std"], rtol=0.12)
    assert "Monte Carlo error" in str(found.summary())


def test_a_smooth_field_on_a_graph_with_a_hub_is_never_multiplied_out():
    star = Graph.from_edges(np.column_stack([np.zeros(30_000, int), np.arange(1, 30_001)]))  # S² has 9e8 entries
    y = np.r_[np.nan, np.random.default_rng(0).normal(1, 1, 30_000)]
    model = LatentModel(terms.Field(star, order=2, std=1, alpha=0.5), intercept=False)
    fit = model.fit(pd.DataFrame({"y": y}, star.nodes), "y", noise_std=0)
    assert fit.method == "matrix-free"
    # The hub's row of (I − S/2)² is 5/4 at itself, and −1/√leaves at each leaf.
    assert fit.predict().loc[0, ["mean", "std"]].tolist() == pytest.approx(
        [y[1:].sum() / 30_000**0.5 / 1.25, 1.25**-0.5], rel=0.01
    )
    with pytest.raises(ValueError, match="too large"):
        model.fit(fit.table, "y", method="sparse")


def test_scores_and_exceedance_of_normal_outcomes():
    term, covariance = LAWS["leroux"]
    fit = LatentModel(SLOPE + term(1.5, 0.7), intercept=False).fit(TABLE, "y", noise_std=0.8)
    log_evidence, mean, joint = with_slope(TABLE, 2.25 * covariance(0.7), 0.8)
    variances, errors = joint.diagonal(), TABLE.y - mean
    np.testing.assert_allclose(fit.exceedance(1), stats.norm.sf(1, mean, np.sqrt(variances)), atol=1e-8)
    penalties = (variances**2 / 2 + errors**2 * variances) / 0.8**4
    assert fit.waic == pytest.approx(
        -2 * np.nansum(stats.norm.logpdf(errors, 0, (variances + 0.64) ** 0.5) - penalties)
    )
    rest, mean, joint = with_slope(TABLE.assign(y=TABLE.y.mask(TABLE.index == 4)), 2.25 * covariance(0.7), 0.8)
    np.testing.assert_allclose(fit.leave_one_out().loc[4], [mean[4], (joint[4, 4] + 0.64) ** 0.5, log_evidence - rest])
