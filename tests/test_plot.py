import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist

import gmrf
from gmrf import plot
from tests import dense

GRAPH = gmrf.Graph.from_adjacency(dense.grid(10))
POINTS, rng = np.column_stack(np.divmod(np.arange(100), 10)), np.random.default_rng(0)


@pytest.fixture
def ax():
    plt.switch_backend("agg")
    yield plt.subplots()[1]
    plt.close("all")


def test_values_are_joined_by_id_and_drawn_at_their_positions(ax):
    y = pd.Series(np.arange(100.0)).sample(frac=1, random_state=0)
    assert plot.uncertainty(GRAPH, y, POINTS, ax) is ax
    np.testing.assert_array_equal(ax.collections[-1].get_array(), np.arange(100))
    np.testing.assert_array_equal(ax.collections[-1].get_offsets(), POINTS)


def test_class_names_stay_text(ax, tmp_path):
    plot.values(GRAPH, pd.Series([r"$\bad$", "b", None, "b"] * 25, name="$a^$"), ax=ax)
    plot.save(ax, tmp_path / "classes.png")
    assert [label.get_text() for label in ax.figure.axes[1].get_yticklabels()] == [r"\$\bad\$", "b"]
    assert (tmp_path / "classes.png").read_bytes().startswith(b"\x89PNG")


def test_gaps_are_means_over_seeds_at_the_measured_homophily(ax):
    runs = {"level": [0.2, 0.2, 0.8, 0.8], "class_homophily": [0.2, 0.22, 0.8, 0.8], "gap": [0.1, 0.3, 0, 0.1]}
    (line,) = plot.gaps(pd.DataFrame(runs).assign(method="GCN", homophily=0.5), ax).lines
    np.testing.assert_allclose(line.get_xydata(), [[0.21, 0.2], [0.8, 0.05]])
    assert line.get_label() == "GCN" and "accuracy" in ax.get_ylabel()


def test_shapes_make_a_map(ax):
    shapes = pytest.importorskip("geopandas").GeoSeries.from_xy(*POINTS.T).buffer(0.5)
    plot.values(GRAPH, np.arange(100.0), shapes, ax)
    np.testing.assert_allclose(ax.collections[0].get_facecolor()[-1], plt.get_cmap("viridis")(1.0))


def test_each_part_of_a_shape_gets_its_nodes_colour_on_a_map_that_is_cut_away_from_longitude_180(ax):
    geopandas, shapely = map(pytest.importorskip, ["geopandas", "shapely"])
    split = shapely.MultiPolygon([shapely.box(179, 59, 180, 61), shapely.box(-180, 59, -179, 61)])
    shapes = geopandas.GeoSeries([shapely.box(177, 59, 179, 61), None, split], ["c", "b", "a"], crs=4326)
    plot.values(gmrf.Graph.from_edges([("a", "b"), ("b", "c")]), [0.0, 1.0, 4.0], shapes, ax)
    (drawn,) = ax.collections
    assert [path.vertices[:, 0].min() for path in drawn.get_paths()] == [179, 180, 177]
    np.testing.assert_allclose(drawn.get_facecolor(), plt.get_cmap("viridis")([0.0, 0.0, 1.0]))
    assert ax.get_aspect() == pytest.approx(2)


def test_an_estimate_lies_at_the_graphs_points_and_one_extreme_does_not_set_its_colours(ax):
    points, y = POINTS + np.array([175, 0]), np.r_[np.linspace(0, 1, 99), 1000]
    graph = gmrf.Graph.from_coordinates((points + 180) % 360 - 180, geographic=True)
    mean, std = (panel.collections[-1] for panel in plot.estimate(graph, y, np.full(100, 0.5)))
    np.testing.assert_array_equal(mean.get_offsets(), points)
    assert mean.norm.vmax < 1.5 and mean.colorbar.extend == "max"
    assert (std.norm.vmin, std.norm.vmax) == (0, 0.5)


def test_layout_recovers_a_grid_and_survives_awkward_graphs(weights):
    assert np.corrcoef(pdist(plot.layout(GRAPH)), pdist(POINTS))[0, 1] > 0.9
    assert pdist(plot.layout(gmrf.Graph.from_adjacency(weights))).min() > 0


def test_draws_have_their_homophily(ax):
    for level, panel in zip((-0.5, 0.4), plot.draws(GRAPH, (-0.5, 0.4), POINTS), strict=True):
        ends = np.asarray(panel.collections[-1].get_array())[GRAPH.edges()]
        assert np.corrcoef(ends.T)[0, 1] == pytest.approx(level, abs=0.05)


def test_likelihood_peaks_at_the_estimate(ax):
    fit = gmrf.learning.fit_correlation(GRAPH, dense.residual_covariance(dense.grid(10), 0.5) @ rng.normal(size=100))
    t, heights = plot.likelihood(fit, ax).lines[0].get_data()
    assert (np.tanh(t[heights.argmax()]), heights.max()) == pytest.approx((fit.alpha, 0), abs=0.01)


def test_calibration_tells_honest_intervals_from_narrow_ones(ax):
    y = rng.normal(size=5000)
    honest, narrow = (plot.calibration(y, 0, std, ax).lines[-1].get_data() for std in (1, 0.5))
    np.testing.assert_allclose(honest[1], honest[0], atol=0.03)
    assert narrow[1][90] < 0.65


def test_tables_and_filters(ax):
    table = pd.DataFrame({"mean": [0.7, 0.2], "std": 0.1, "error": [0.3, 0.8]}, pd.Index([0.5, 0.9], name="alpha"))
    assert [label.get_text() for label in plot.comparison(table, ax).get_yticklabels()] == ["0.9", "0.5"]
    assert list(plot.smoothing(table).lines[0].get_ydata()) == [0.3, 0.8]
    assert [line.get_ydata()[-1] for line in plot.filters([0.5], [1], degree=1).lines] == pytest.approx([1 / 3, 0])
