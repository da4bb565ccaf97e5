"""Fits of counts, against quadrature."""

import pickle

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import stats
from scipy.linalg import block_diag
from scipy.special import expit, logsumexp

import gmrf
from gmrf import Graph, LatentModel, terms
from tests import dense
from tests.latent.laws import COUNT_FAMILIES, peer, sized

GRAPH = Graph.from_adjacency(block_diag(dense.grid(4), [[0]], dense.path(3)))
PANEL = pd.DataFrame({"area": np.tile(GRAPH.nodes, 4), "year": np.repeat([1, 2, 3, 5], 20), "n": 1 + np.arange(80) % 7})
PANEL["y"] = np.random.default_rng(0).binomial(PANEL.n, 0.4) * (PANEL.area < 16)  # the island has no case
WALKS = terms.BYM2(GRAPH, "area", std=0.5, share=0.5) + terms.Independent("area") * terms.RandomWalk("year")


def summary(values, masses):
    """Of laws on a fine, rising grid: a row for each."""
    mean, below = (masses * values).sum(axis=1), np.cumsum(masses, axis=1) - masses / 2
    ends = [np.interp([0.05, 0.95], row, values) for row in below]
    return np.column_stack([mean, np.sqrt((masses * (values - mean[:, None]) ** 2).sum(axis=1)), ends])


def assert_close(found, expected, tolerance):
    """In units of the std."""
    np.testing.assert_array_less(np.abs(np.asarray(found) - expected) / expected[:, 1:2], tolerance)


@pytest.mark.parametrize("family", COUNT_FAMILIES)
def test_independent_rows_get_their_exact_skewed_posteriors(family):
    table = pd.DataFrame({"y": [0, 0, 1, 2, 9, 40, np.nan], "n": [1, 20, 3, 2, 10, 60, 4]})
    options = sized(family, "n") | ({"noise_std": 0.4} if family == "negative_binomial" else {})
    fit = LatentModel(terms.Independent(std=0.9), family, intercept=False).fit(table, "y", **options)

    eta, y, n = np.linspace(-9, 9, 3001), table.y.to_numpy()[:6, None], table.n.to_numpy()[:, None]
    law, prior, rates = peer(family, n, eta, 0.4), stats.norm.pdf(eta, 0, 0.9) * 0.006, peer(family, 1, eta, 0.4).mean()
    logs = np.nan_to_num(law.logpmf(np.r_[y, [[np.nan]]]), neginf=-1e3)
    evidences = np.exp(logs) @ prior
    masses = np.exp(logs) * prior / evidences[:, None]

    assert fit.log_evidence == pytest.approx(np.log(evidences).sum(), abs=1e-3)
    assert_close(fit.predict(of="predictor"), summary(eta, masses), 0.02)
    assert_close(fit.predict(of="rate"), summary(rates, masses), 0.03)
    np.testing.assert_allclose(fit.predict(), fit.predict(of="rate") * n)
    np.testing.assert_allclose(fit.exceedance(0.6), masses @ (rates > 0.6), atol=0.01)
    np.testing.assert_allclose(fit.exceedance(0.6 * table.n, "mean"), fit.exceedance(0.6))
    np.testing.assert_allclose(fit.exceedance(2.5, "observation"), (masses * law.sf(2)).sum(axis=1), atol=0.003)
    for counts, share in zip(fit.predict(of="observation")[["lower", "upper"]].to_numpy().T, (0.05, 0.95), strict=True):
        before, at = ((masses * law.cdf(counts[:, None] - step)).sum(axis=1) for step in (1, 0))
        assert ((before < share + 0.002) & (at > share - 0.002)).all()

    spreads = (masses * logs**2).sum(axis=1) - (masses * logs).sum(axis=1) ** 2
    assert fit.waic == pytest.approx(-2 * np.sum(np.log((masses * np.exp(logs)).sum(axis=1)) - spreads), abs=0.01)
    expected = np.column_stack([law.mean() @ prior, np.log(evidences)])[:6]
    np.testing.assert_allclose(fit.leave_one_out()[["mean", "log_density"]], expected, rtol=1e-3)

    draws = fit.sample(0, 20_000, "predictor")
    assert_close(np.c_[draws.mean(0), draws.std(0), np.quantile(draws, [0.05, 0.95], 0).T], summary(eta, masses), 0.06)
    counts = fit.sample(0, 20_000, "observation")
    np.testing.assert_allclose((counts > 2).mean(axis=0), (masses * law.sf(2)).sum(axis=1), atol=0.012)


def groups(count, size, level, std):
    """0/1 outcomes with an effect for each group; and, by quadrature, the posterior of the intercept and the std."""
    rng, table = np.random.default_rng(1), pd.DataFrame({"group": np.arange(count).repeat(size)})
    table["y"] = rng.random(len(table)) < expit(level + std * rng.normal(size=count).repeat(size))
    levels, stds, z = np.linspace(level - 2, level + 2, 81), np.linspace(0.02, 4, 100), np.linspace(-7, 7, 57)
    chances, totals = expit(levels[:, None, None] + stds[:, None] * z), table.groupby("group").y.sum().to_numpy()
    joints = {k: chances**k * (1 - chances) ** (size - k) * stats.norm.pdf(z) / 4 for k in set(totals)}
    centre = stats.logistic.ppf((totals.sum() + 0.5) / (len(table) + 1))
    heights = sum(np.log(joint.sum(axis=2)) * np.sum(totals == k) for k, joint in joints.items())
    heights += stats.norm.logpdf(levels, centre, 5)[:, None] + stats.halfnorm.logpdf(stds)
    weights = np.exp(heights - logsumexp(heights))
    moments = {k: [np.vdot(weights, (J * chances**p).sum(2) / J.sum(2)) for p in (1, 2)] for k, J in joints.items()}
    mean, square = np.array([moments[k] for k in totals]).repeat(size, axis=0).T
    parameters = np.r_[summary(levels, weights.sum(axis=1)[None]), summary(stds, weights.sum(axis=0)[None])]
    log_evidence = logsumexp(heights) + np.log(0.05 * (stds[1] - stds[0]))
    return table, parameters, np.c_[mean, np.sqrt(square - mean**2)], log_evidence


@pytest.mark.parametrize(("count", "size", "std"), [(60, 10, 0.5), (200, 8, 1.5)], ids=["sampled", "normal"])
def test_rare_outcomes_that_share_effects(count, size, std):
    table, parameters, rates, log_evidence = groups(count, size, -2.5, std)
    fit = LatentModel(terms.Independent("group"), "binomial").fit(table, "y")
    assert fit.is_integrated == (count == 60)
    assert fit.log_evidence == pytest.approx(log_evidence, abs=0.5)
    assert_close(fit.parameters[["mean", "std"]], parameters[:, :2], 0.1)
    assert_close(fit.predict()[["mean", "std"]], rates, 0.1)


def test_a_fit_says_when_its_approximation_is_poor():
    table, parameters, *_ = groups(2500, 2, -4, 2.0)
    with pytest.warns(gmrf.DataWarning, match="a std may be too low"):
        fit = LatentModel(terms.Independent("group"), "binomial").fit(table, "y")
    assert "Laplace's approximation alone would have moved" in str(fit)
    assert fit.mode["Independent.std"] < parameters[1, 0] - 2 * parameters[1, 1]  # Laplace's
    assert_close(fit.parameters[["mean", "std"]], parameters[:, :2], 0.5)


def test_scotland_lands_on_the_published_figures(data_folder):
    table = gmrf.read_nodes(data_folder / "scotland_lip" / "nodes.csv")
    graph = gmrf.read_graph(data_folder / "scotland_lip" / "edges.csv", table.index)
    field = terms.BYM2(graph, std=dist.HalfNormal(5), share=dist.Beta(0.5, 0.5))
    model = LatentModel(terms.Linear("aff", slopes=dist.Normal(0, 5)) + field, "poisson")
    found = model.fit(table.assign(aff=table.aff / 10), "observed", exposure="expected").parameters
    np.testing.assert_array_less(abs(found["mean"] - [-0.217, 0.365, 0.514, 0.878]), found["std"] / 4)


@pytest.fixture(scope="module")
def fit():
    return LatentModel(WALKS, "poisson").fit(PANEL, "y", exposure="n")


def test_later_years_are_forecast_as_if_they_had_been_rows_with_no_outcome(fit):
    later = pd.concat([PANEL[:20].assign(year=year, y=np.nan) for year in (6, 12)], ignore_index=True)
    together = fit.model.fit(pd.concat([PANEL, later], ignore_index=True), "y", exposure="n")
    found = fit.predict(later.drop(columns=["y", "n"]), of="rate")
    np.testing.assert_allclose(found, together.predict(of="rate")[80:], rtol=1e-3)
    assert (found["std"][20:].to_numpy() > found["std"][:20]).all()


def test_the_effects_add_up_and_each_walk_sums_to_zero(fit):
    effects = [fit.effect(name)["mean"] for name in ("Linear", "BYM2", "Independent*RandomWalk")]
    np.testing.assert_allclose(sum(effects), fit.predict(of="predictor")["mean"], atol=0.005)
    np.testing.assert_allclose(effects[2].groupby(PANEL.area).sum(), 0, atol=1e-6)


def test_a_saved_or_pickled_fit_gives_the_same_results(fit, tmp_path):
    gmrf.save(fit, tmp_path / "fit.gmrf")
    for copy in gmrf.load(tmp_path / "fit.gmrf"), pickle.loads(pickle.dumps(fit)):
        pd.testing.assert_frame_equal(copy.predict(), fit.predict(), rtol=1e-10)
        assert str(copy) == str(fit)


def test_exposures_in_other_units_and_rows_that_say_nothing(fit):
    blanks = pd.DataFrame({"area": 3, "year": 2, "n": [0, np.nan], "y": [0, np.nan]}, [80, 81])
    other = fit.model.fit(table := pd.concat([PANEL, blanks]), "y", exposure=table.n * 1e-9)
    np.testing.assert_allclose(other.predict()[:80], fit.predict(), rtol=1e-3)
    np.testing.assert_array_equal(other.predict(of="observation")[80:], [[0] * 4, [np.nan] * 4])
    assert np.isfinite(other.predict(of="rate")).all(axis=None)
    assert len(other.leave_one_out()) == 80


def test_a_map_with_no_case_at_all():
    found = LatentModel(terms.ICAR(GRAPH, "area", std=1), "poisson").fit(PANEL.assign(y=0), "y", exposure="n").predict()
    assert 0 < found["mean"].sum() < 1


def test_a_large_count_is_no_code_where_the_exposure_is_large():
    table = pd.DataFrame({"y": [*range(10, 40), 9999], "n": [*range(100, 400, 10), 99990]})
    fit = LatentModel(terms.Independent(std=0.01), "poisson").fit(table, "y", exposure="n")
    np.testing.assert_allclose(fit.predict(of="rate")["mean"], 0.1, rtol=0.01)


def test_the_matrix_free_route_lands_near_the_exact_one():
    graph, rng = gmrf.synthetic.grid(25), np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=625)}, graph.nodes)
    table["y"] = rng.poisson(np.exp(1 + table.x / 2 + gmrf.sampling.sample(gmrf.ResidualModel(graph, 0.8, 4.0))))
    model = LatentModel(terms.Linear("x") + terms.Field(graph, alpha=0.8), "poisson")
    exact, found = (model.fit(table, "y", method=name) for name in ("sparse", "matrix-free"))
    assert abs(found.log_evidence - exact.log_evidence) < 4 * found.log_evidence_error < 4
    assert_close(found.parameters[:3], exact.parameters.to_numpy()[:3], 0.3)
    assert_close(found.predict()[["mean", "std"]], exact.predict().to_numpy()[:, :2], 0.1)


def at_row_7(column, value):
    return {column: PANEL[column].mask(PANEL.index == 7, value)}


@pytest.mark.parametrize(
    ("family", "changes", "options", "message"),
    [
        ("poisson", at_row_7("y", -1), {}, "whole numbers of 0 or more, but has -1 at row 7"),
        ("negative_binomial", at_row_7("y", 2.5), {}, "but has 2.5 at row 7"),
        ("poisson", at_row_7("y", 9999), {}, "code for unknown.* at row 7"),
        ("binomial", at_row_7("y", 5), {"trials": "n"}, "more successes than trials: 5 of 1 at row 7"),
        ("binomial", {}, {}, "Without trials, the outcome is 0 or 1"),
        ("binomial", at_row_7("n", 8.5), {"trials": "n"}, "whole number, but is 8.5 at row 7"),
        ("poisson", at_row_7("n", 0) | {"y": 2}, {"exposure": "n"}, "2 cases with an exposure of 0 at row 7"),
        ("poisson", at_row_7("n", np.nan), {"exposure": "n"}, "0 or more, but is nan at row 7"),
        ("poisson", at_row_7("area", 77), {}, "row 7 is not in the graph"),
        ("poisson", {}, {"trials": "n"}, "takes exposure, not trials"),
        ("poisson", {}, {"noise_std": 1}, "not noise_std"),
        ("normal", {}, {"exposure": "n"}, "takes noise_std, not exposure"),
        ("negative_binomial", {}, {"noise_std": "n"}, "must be a number"),
    ],
)
def test_bad_input_names_its_row(family, changes, options, message):
    with pytest.raises(ValueError, match=message):
        LatentModel(WALKS, family).fit(PANEL.assign(**changes), "y", **options)
