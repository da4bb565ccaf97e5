import numpy as np
import pytest

import gmrf
from gmrf.synthetic import generate, grid, sweep

GRID = grid(15)


class Spy:
    """Predicts 0, and refuses to be fitted twice."""

    def fit(self, graph, X, y):
        assert not hasattr(self, "y") and np.isnan(y).sum() == 180
        self.y = y
        return self

    def predict(self):
        return np.zeros(len(self.y))


def test_each_run_is_a_fresh_method_on_the_set_that_generate_gives():
    runs = sweep(GRID, {"zero": Spy()}, homophily=[-0.5, 0.7], num_seeds=2, seed=3, train_fraction=0.2)
    assert runs[["level", "seed"]].to_numpy().tolist() == [[-0.5, 3], [-0.5, 4], [0.7, 3], [0.7, 4]]
    data = generate(GRID, homophily=0.7, feature_signal=0.5, seed=4, train_fraction=0.2)
    best = data.oracle_scores["LGC/RP"]
    assert runs.iloc[-1][["oracle", "gap"]].tolist() == [best, best - data.score(np.zeros(225))]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "Give the levels"),
        ({"homophily": []}, "at least one level"),
        ({"homophily": [0.5, -0.99]}, "out of reach"),
        ({"class_homophily": [0.5], "num_classes": 3}, "LR is for regression"),
    ],
)
def test_a_bad_sweep_is_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        sweep(GRID, gmrf.standard_methods(names=["LR"]), **options)
