import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score
from sklearn.neighbors import kneighbors_graph
from sklearn.tree import DecisionTreeRegressor

import gmrf
from gmrf import Graph, terms

rng = np.random.default_rng(0)
TABLE = pd.DataFrame({"lon": rng.uniform(0, 4, 400), "lat": rng.uniform(0, 4, 400), "size": rng.normal(size=400)})
TABLE["y"] = TABLE["size"] + 2 * np.sin(TABLE.lon) * np.cos(TABLE.lat) + 0.2 * rng.normal(size=400)
OLD, NEW = TABLE[:120], TABLE[120:].reset_index(drop=True)
GRAPH = Graph.from_coordinates(OLD[["lon", "lat"]])
PATH = Graph.from_edges([("a", "b"), ("b", "c")])


def propagated(W, y, alpha):
    """Label propagation at the nodes after those of y, by dense algebra."""
    precision, size = np.eye(len(W)) - alpha * W / np.sqrt(np.outer(W.sum(0), W.sum(0))), len(y)
    return np.mean(y) - np.linalg.solve(precision[size:, size:], precision[size:, :size] @ (y - np.mean(y)))


def with_shapes(table):
    geopandas = pytest.importorskip("geopandas")
    return geopandas.GeoDataFrame(table[["size"]], geometry=geopandas.points_from_xy(table.lon, table.lat), crs=4326)


@pytest.fixture(scope="module")
def regressor():
    return gmrf.GraphRegressor().fit(GRAPH, OLD[["size"]], OLD.y)


def test_new_points_get_the_conditional_mean_on_the_graph_of_all_the_points():
    points = TABLE[["lon", "lat"]].to_numpy()[:200]
    model = gmrf.LabelPropagation(0.9).fit(Graph.from_coordinates(points[:120], 5), None, OLD.y.to_numpy())
    W = kneighbors_graph(points, 5).toarray()
    found = model.predict_new(points=points[120:]).prediction
    np.testing.assert_allclose(found, propagated(np.maximum(W, W.T), OLD.y, 0.9), atol=1e-5)


def test_new_nodes_get_the_conditional_mean_with_their_edges_and_weights():
    model = gmrf.LabelPropagation(0.8).fit(PATH, None, [1.0, 2.0, 6.0])
    edges = Graph.from_edges([("z", "c"), ("d", "z"), ("d", "a"), ("a", "c")], [2, 1, 3, 9])
    W = np.array([[0, 1, 0, 3, 0], [1, 0, 1, 0, 0], [0, 1, 0, 0, 2], [3, 0, 0, 0, 1], [0, 0, 2, 1, 0]])
    expected = pd.Series(propagated(W, [1, 2, 6], 0.8), ["d", "z"])
    assert model.predict_new(edges=edges).prediction.to_dict() == pytest.approx(expected.to_dict(), abs=1e-5)
    assert model.predict_new(pd.DataFrame(index=["z", "d"]), edges=edges).prediction.tolist() == pytest.approx(
        expected[::-1].tolist(), abs=1e-5
    )


def test_intervals_hold_at_more_points_than_were_fitted_and_a_loaded_model_agrees(regressor, tmp_path):
    found = regressor.predict_new(NEW.drop(columns="y"))
    assert r2_score(NEW.y, found.prediction) > 0.93
    assert 0.85 < NEW.y.between(found.lower, found.upper).mean() < 0.97
    gmrf.save(regressor, tmp_path / "model.gmrf")
    pd.testing.assert_frame_equal(gmrf.load(tmp_path / "model.gmrf").predict_new(NEW), found)


def test_shapes_are_no_feature_and_new_ones_are_reprojected(tmp_path):
    old, new = with_shapes(OLD), with_shapes(NEW[:30]).to_crs(32631)
    gmrf.save(gmrf.ResidualPropagation(alpha=0.9).fit(Graph.from_geometries(old), old, OLD.y), tmp_path / "model.gmrf")
    model, plain = (
        gmrf.load(tmp_path / "model.gmrf"),
        gmrf.ResidualPropagation(alpha=0.9).fit(GRAPH, OLD[["size"]], OLD.y),
    )
    assert model.feature_names_in_.tolist() == ["size"]
    found = model.predict_new(new)
    np.testing.assert_allclose(found.prediction, plain.predict_new(NEW[:30]).prediction)
    assert found.geometry.equals(new.geometry) and found.crs == new.crs
    with pytest.raises(ValueError, match="new points have no CRS"):
        model.predict_new(new.set_crs(None, allow_override=True))


def test_a_latent_model_takes_a_table_with_shapes_for_its_own(tmp_path):
    table, model = with_shapes(OLD).assign(y=OLD.y), gmrf.LatentModel(terms.Linear("size") + terms.Independent(std=1.0))
    gmrf.save(fit := model.fit(table, "y", noise_std=0.5), tmp_path / "fit.gmrf")
    pd.testing.assert_frame_equal(gmrf.load(tmp_path / "fit.gmrf").predict(table), fit.predict())


def test_a_latent_fit_gives_a_new_node_its_conditional_law():
    term = terms.Leroux(PATH, "node", std=1.0, correlation=0.7)
    table = pd.DataFrame({"node": list("abc"), "y": [1.0, 2.0, 6.0]})
    fit = gmrf.LatentModel(term, intercept=False).fit(table, "y", noise_std=0.5)
    found = fit.predict_new(pd.DataFrame({"node": ["d"]}), edges=[("d", "a"), ("c", "d")])
    cycle = 2 * np.eye(4) - np.roll(np.eye(4), 1, 0) - np.roll(np.eye(4), -1, 0)
    covariance = np.linalg.inv(0.7 * cycle + 0.3 * np.eye(4) + np.diag([4, 4, 4, 0]))
    expected = covariance[3, :3] @ (4 * table.y), covariance[3, 3] ** 0.5
    np.testing.assert_allclose(found[["mean", "std"]].iloc[0], expected)


def test_an_overfitted_base_is_corrected_at_new_points_too():
    model = gmrf.ResidualPropagation(DecisionTreeRegressor(random_state=0), residuals="out-of-fold")
    model.fit(GRAPH, OLD[["size"]], OLD.y)
    alone = r2_score(NEW.y, model.base_.estimator_.predict(NEW[["size"]]))
    assert r2_score(NEW.y, model.predict_new(NEW).prediction) > alone + 0.15


def test_classes_and_sparse_features():
    old, new = (np.where(part.y > 0, 1, -1) for part in (OLD, NEW))
    model = gmrf.CorrectAndSmooth(correction_alpha=0.8, smoothing_alpha=0.5, scale=1.0)
    found = model.fit(GRAPH, sparse.csr_array(OLD[["size"]]), old).predict_new(NEW[["size"]].to_numpy(), points=NEW)
    assert (found.prediction == new).mean() > 0.8 and found.probability.between(0.5, 1).all()


def test_known_errors_stay_with_their_labels():
    noisy = OLD.y + np.where(is_rough := np.arange(120) % 2 == 0, 3 * np.random.default_rng(1).normal(size=120), 0)
    model = gmrf.GraphRegressor().fit(GRAPH, OLD[["size"]], noisy, noise_std=np.where(is_rough, 3, 0.1))
    assert r2_score(NEW.y[:100], model.predict_new(NEW[:100]).prediction) > 0.85


def test_a_point_far_from_the_map_is_named_and_as_uncertain_as_its_features_leave_it(regressor):
    unexplained = (OLD.y - OLD["size"]).std()
    for model in regressor, gmrf.ResidualPropagation(LinearRegression()).fit(GRAPH, OLD[["size"]], OLD.y):
        with pytest.warns(gmrf.DataWarning, match=r"further from all the fitted ones.*1 \(1\)"):
            near, far = model.predict_new(NEW[:2].assign(lon=[2, 40]))["std"]
        assert far > 0.9 * unexplained > near


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.predict(NEW), "call predict_new"),
        (lambda model: model.predict_interval(NEW.to_numpy()), "call predict_new"),
        (lambda model: model.predict_new(NEW[["size"]]), "no columns 'lon', 'lat'"),
        (lambda model: model.predict_new(NEW[["lon", "lat"]]), "lacks features"),
        (lambda model: model.predict_new(np.ones((3, 1))), "Say where"),
        (lambda model: model.predict_new(NEW, points=np.ones((3, 2))), "one row for each"),
        (lambda model: model.predict_new(NEW, points=NEW, edges=[]), "either points or edges"),
        (lambda model: model.predict_new(NEW[:0]), "no new nodes"),
        (lambda model: model.predict_new(NEW[:1], edges=[(0, 5)]), "has 0 already"),
        (lambda model: model.predict_new(TABLE[120:121], edges=[(120, 999)]), "cannot be found"),
        (lambda model: gmrf.LabelPropagation(0.5).fit(PATH, None, [1, 2, 3]).predict_new(NEW), "need their edges"),
        (lambda model: gmrf.LabelPropagation(0.5).fit(GRAPH, OLD[::2], OLD.y[::2]), "also a column of X"),
    ],
)
def test_bad_calls_say_what_to_do(regressor, call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(regressor)
