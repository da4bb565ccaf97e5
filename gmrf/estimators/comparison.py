"""Several estimators on the same random splits."""

import time
from collections.abc import Iterable, Mapping
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from rich.console import Console
from rich.progress import Progress
from sklearn.base import clone
from sklearn.metrics import accuracy_score, r2_score

from gmrf.estimators.base import GraphEstimator
from gmrf.estimators.bases import as_base
from gmrf.estimators.data import NodeData
from gmrf.graph import Graph


def compare(
    graph: Graph,
    X: Any,
    y: Any,
    estimators: Mapping[Any, Any] | Iterable[Any],
    train_fraction: float = 0.3,
    num_splits: int = 10,
    *,
    task: str = "auto",
    seed: int = 0,
    progress: bool = True,
) -> pd.DataFrame:
    """Train each estimator on a random share of the known labels, and score it on the rest.

    Args:
        estimators: ours or scikit-learn's, in a list or by name; `gmrf.standard_methods()` has the usual ones.
        task: by default, classification if y holds classes or an estimator is a classifier.

    Returns:
        One row for each estimator: the `mean` and `std` over the splits of the test R², or of the accuracy for
        classes, and the means of the chosen `alpha`, the chosen `depth` and the `seconds` to fit and predict.
    """
    named = {name: as_base(estimator) for name, estimator in _named(estimators).items()}
    if task == "auto" and any(estimator.task == "classification" for estimator in named.values()):
        task = "classification"
    data = NodeData.prepare(graph, X, y, task)
    for name, estimator in named.items():
        if data.classes is not None and estimator.task == "regression":
            raise ValueError(f"{name} is a regressor, but y holds classes.")
    tests = _test_nodes(data, train_fraction, num_splits, seed)

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not (progress and console.is_terminal)) as bar:
        console.show_cursor(True)  # nothing would restore it if the process were killed
        jobs = bar.track(list(product(tests, named)), description="Comparing")
        runs = pd.DataFrame([{"method": name, **_run(clone(named[name]), data, test)} for test, name in jobs])
    methods = runs.groupby("method", sort=False)
    table = methods.score.agg(["mean", "std"]).join(methods[["alpha", "depth", "seconds"]].mean())
    table.attrs = {"score": "R²" if data.classes is None else "accuracy", "notes": data.notes}
    return table


def validation_curve(
    graph: Graph, X: Any, y: Any, estimator: Any, parameter: str, values: Iterable[Any], **options: Any
) -> pd.DataFrame:
    """`compare` over the values of one parameter, such as "alpha" or "depth", with the test `error` = 1 − mean.

    Too little smoothing and too much both show as a rise in the error. `options` are those of `compare`.
    """
    variants = {value: clone(estimator).set_params(**{parameter: value}) for value in values}
    table = compare(graph, X, y, variants, **options).rename_axis(parameter)
    return table[["mean", "std", "seconds"]].assign(error=1 - table["mean"])


def _named(estimators: Any) -> dict[Any, Any]:
    if not isinstance(estimators, Mapping):
        names = [(" ".join(repr(estimator).split()), estimator) for estimator in estimators]
        estimators = dict(names)
        if len(estimators) < len(names):
            raise ValueError("Two estimators are the same. Remove one, or name them in a dict.")
    if not estimators:
        raise ValueError("There are no estimators to compare.")
    return dict(estimators)


def _test_nodes(data: NodeData, train_fraction: float, num_splits: int, seed: int) -> list[np.ndarray]:
    labelled, rng = np.flatnonzero(data.observed), np.random.default_rng(seed)
    num_train = round(train_fraction * len(labelled))
    if not 1 <= num_train <= len(labelled) - 2 or num_splits < 1:
        raise ValueError(
            f"{num_splits} splits of {len(labelled):,} labels at a train fraction of {train_fraction} "
            "leave nothing to train on or to score."
        )
    return [rng.permutation(labelled)[num_train:] for _ in range(num_splits)]


def _run(estimator: GraphEstimator, data: NodeData, test: np.ndarray) -> dict[str, float]:
    training, start = data.hiding(test), time.perf_counter()
    predicted = estimator.fit_data(training).predict_data(training)
    seconds = time.perf_counter() - start
    if data.classes is None:
        score = r2_score(data.y[test], predicted[test])
    else:
        score = accuracy_score(data.y[test], estimator._decide(predicted)[test])
    alpha = getattr(estimator, "alpha_", getattr(estimator, "smoothing_alpha_", np.nan))
    depth = getattr(getattr(estimator, "base_", estimator), "depth_", np.nan)
    return {"score": score, "alpha": alpha if np.isscalar(alpha) else np.nan, "depth": depth, "seconds": seconds}
