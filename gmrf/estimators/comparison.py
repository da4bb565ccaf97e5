"""Several estimators on the same splits."""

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

from gmrf.checks import check_counts, checked_choice
from gmrf.estimators.base import GraphEstimator
from gmrf.estimators.bases import as_base
from gmrf.estimators.data import NodeData
from gmrf.graph import Graph
from gmrf.graph.regions import regions

MAX_GROUPS = 100


def compare(
    graph: Graph,
    X: Any,
    y: Any,
    estimators: Mapping[Any, Any] | Iterable[Any],
    train_fraction: float = 0.3,
    num_splits: int = 10,
    *,
    split: Any = "random",
    task: str = "auto",
    seed: int = 0,
    progress: bool = True,
) -> pd.DataFrame:
    """Train each estimator on some of the known labels, and score it on the rest.

    Args:
        estimators: ours or scikit-learn's, in a list or by name; `gmrf.standard_methods()` has the usual ones.
        split: "random", which trains on `train_fraction` of them; "blocks", which hides each of `num_splits`
            contiguous regions in turn; or a value for each node, such as its year, to hide each value in turn. If
            those values include "train" and "test", they are the one split. Except in random splits, R² measures
            against the variance of all the labels.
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
    splits = _splits(data, split, train_fraction, num_splits, np.random.default_rng(seed))
    variance = None if isinstance(split, str) and split == "random" else np.nanvar(data.y)

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not (progress and console.is_terminal)) as bar:
        console.show_cursor(True)  # nothing would restore it if the process were killed
        jobs = bar.track(list(product(splits, named)), description="Comparing")
        runs = pd.DataFrame(
            [
                {"method": name, **_run(clone(named[name]), data, hidden, test, variance)}
                for (hidden, test), name in jobs
            ]
        )
    methods = runs.groupby("method", sort=False)
    table = methods.score.agg(["mean", "std"]).join(methods[["alpha", "depth", "seconds"]].mean())
    table.attrs = {"score": "R²" if data.classes is None else "accuracy", "notes": data.notes, "splits": len(splits)}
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


def _splits(
    data: NodeData, split: Any, train_fraction: float, num_splits: int, rng: np.random.Generator
) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each, the labelled nodes to hide, and those of them to score."""
    labelled = np.flatnonzero(data.observed)
    if isinstance(split, str):
        if checked_choice("split", split, ("random", "blocks")) == "random":
            return [(test, test) for test in _random_tests(labelled, train_fraction, num_splits, rng)]
        check_counts(num_splits=num_splits)
        split = regions(data.graph.adjacency, labelled, num_splits, rng)
    groups = pd.Series(np.asarray(data.graph.align(split, "split"), object)[labelled])
    words = groups.astype(str).str.strip().str.casefold()
    if {"train", "test"} <= set(words):
        return [(labelled[words != "train"], labelled[words == "test"])]
    if groups.hasnans:
        raise ValueError(
            f"split is empty at node {data.graph.nodes[labelled[groups.isna().argmax()]]}, which has a label."
        )
    if not 2 <= groups.nunique() <= MAX_GROUPS:
        raise ValueError(f"split must make from 2 to {MAX_GROUPS} groups of the labels, not {groups.nunique():,}.")
    return [(labelled[groups == value],) * 2 for value in groups.unique()]


def _random_tests(
    labelled: np.ndarray, train_fraction: float, num_splits: int, rng: np.random.Generator
) -> list[np.ndarray]:
    num_train = round(train_fraction * len(labelled))
    if not 1 <= num_train <= len(labelled) - 2 or num_splits < 1:
        raise ValueError(
            f"{num_splits} splits of {len(labelled):,} labels at a train fraction of {train_fraction} "
            "leave nothing to train on or to score."
        )
    return [rng.permutation(labelled)[num_train:] for _ in range(num_splits)]


def _run(
    estimator: GraphEstimator, data: NodeData, hidden: np.ndarray, test: np.ndarray, variance: float | None
) -> dict[str, float]:
    training, start = data.hiding(hidden), time.perf_counter()
    predicted = estimator.fit_data(training).predict_data(training)
    seconds = time.perf_counter() - start
    if data.classes is None:
        truth, found = data.y[test], predicted[test]
        score = 1 - np.mean((truth - found) ** 2) / variance if variance else r2_score(truth, found)
    else:
        score = accuracy_score(data.y[test], estimator._decide(predicted)[test])
    alpha = getattr(estimator, "alpha_", getattr(estimator, "smoothing_alpha_", np.nan))
    depth = getattr(getattr(estimator, "base_", estimator), "depth_", np.nan)
    return {"score": score, "alpha": alpha if np.isscalar(alpha) else np.nan, "depth": depth, "seconds": seconds}
