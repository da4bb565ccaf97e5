import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components
from sklearn.linear_model import LinearRegression, LogisticRegression

import gmrf
from gmrf.estimators.base import GraphEstimator
from gmrf.graph.regions import regions


class Spy(GraphEstimator):
    """Repeats the labels that it is shown, so any leak would raise its score."""

    def _fit(self, data):
        self.seen_ = np.where(data.observed, data.y, np.nanmean(data.y))

    def _predict(self, data):
        return np.where(data.observed, data.y, self.seen_)


def test_all_methods_get_the_same_splits_and_no_test_label(problem):
    methods = {"ours": gmrf.LinearGraphConvolution(0), "theirs": LinearRegression(), "spy": Spy()}
    methods["LGC/RP"] = gmrf.ResidualPropagation()
    table = gmrf.compare(problem.graph, problem.X, problem.truth, methods, num_splits=3)
    assert list(table.index) == list(methods)
    np.testing.assert_allclose(table.loc["ours", ["mean", "std"]], table.loc["theirs", ["mean", "std"]])
    assert table["mean"]["spy"] <= 0 < table["mean"]["ours"] < table["mean"]["LGC/RP"]
    assert table.alpha["LGC/RP"] > 0.5


def test_classes_are_scored_by_accuracy(problem):
    table = gmrf.compare(problem.graph, problem.X, (problem.X[:, 0] > 0) * 1, [LogisticRegression()], num_splits=2)
    assert table.attrs["score"] == "accuracy"
    assert table["mean"].item() > 0.9


def test_the_curve_shows_too_little_and_too_much_smoothing(problem):
    estimator = gmrf.LinearGraphConvolution()
    curve = gmrf.validation_curve(problem.graph, problem.X, problem.truth, estimator, "alpha", [0, 0.9, 0.999])
    assert curve.error.idxmin() == 0.9


def test_a_split_must_leave_something_to_score(problem):
    with pytest.raises(ValueError, match="leave nothing"):
        gmrf.compare(problem.graph, problem.X, problem.y, [Spy()], train_fraction=1)


def test_blocks_are_contiguous_and_harder_than_random_splits(problem):
    region = regions(problem.graph.adjacency, np.arange(225), 4, np.random.default_rng(0))
    assert [connected_components(problem.graph.adjacency[at][:, at])[0] for at in region == np.c_[0:4]] == [1] * 4
    given = problem.graph, None, problem.truth, {"LP": gmrf.LabelPropagation(0.9), "spy": Spy()}, 0.75, 4
    blocks, scattered = (gmrf.compare(*given, split=split)["mean"] for split in ("blocks", "random"))
    assert blocks["spy"] <= 0
    assert blocks["LP"] < scattered["LP"]


def test_a_column_gives_groups_or_one_split(problem):
    given, y, third = (problem.graph, None, problem.truth, [Spy()]), problem.truth, np.arange(225) % 3
    by_hand = [1 - np.mean((y[third == k] - y[third != k].mean()) ** 2) / y.var() for k in range(3)]
    assert gmrf.compare(*given, split=third)["mean"].item() == pytest.approx(np.mean(by_hand))
    found = gmrf.compare(*given, split=np.array(["Train", "val", "test"])[third])["mean"].item()
    assert found == pytest.approx(1 - np.mean((y[third == 2] - y[third == 0].mean()) ** 2) / y.var())
    for split, message in (
        (third * 0, "not 1"),
        (np.where(third, third, np.nan), "empty at node 0"),
        ("block", "one of"),
    ):
        with pytest.raises(ValueError, match=message):
            gmrf.compare(*given, split=split)
