"""The usual experiment: some methods along a range of homophily, each beside the best that is possible."""

from collections.abc import Mapping
from copy import deepcopy
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from rich.console import Console
from rich.progress import Progress

from gmrf.checks import check_counts
from gmrf.graph import Graph
from gmrf.synthetic.benchmark import Benchmark
from gmrf.synthetic.generator import DEFAULT_SIGNAL, generate


def sweep(
    graph: Graph,
    methods: Mapping[str, Any],
    *,
    class_homophily: ArrayLike | None = None,
    homophily: ArrayLike | None = None,
    feature_signal: float = DEFAULT_SIGNAL,
    num_seeds: int = 1,
    seed: int = 0,
    progress: bool = True,
    **options: Any,
) -> pd.DataFrame:
    """At each level of homophily, train each method on the training split, and test it beside the oracle.

    Args:
        methods: by name, anything with `fit(graph, X, y).predict()`, such as those of `gmrf.standard_methods`. It
            sees None for an unknown class, and NaN for an unknown number.
        class_homophily, homophily: the levels, for classes or for numbers. Give one of the two.
        num_seeds: how many times to run the sweep, with `seed`, `seed` + 1 and so on.
        options: those of `generate`, such as `num_classes`.

    Returns:
        A row for each level, seed and method: the `level` asked for, the `seed`, the measured `class_homophily` and
        `homophily`, the `method`, its `score`, the `oracle`'s given the features and the training labels, and the
        `gap`, which is the second less the first.
    """
    check_counts(num_seeds=num_seeds)
    knob, levels = ("homophily", homophily) if class_homophily is None else ("class_homophily", class_homophily)
    if levels is None or (homophily is not None and class_homophily is not None):
        raise ValueError("Give the levels as class_homophily, for classes, or as homophily, for numbers.")
    runs = list(product(np.ravel(levels).tolist(), range(seed, seed + num_seeds)))
    if not (runs and isinstance(methods, Mapping) and methods):
        raise ValueError("A sweep needs at least one level, and a dict of methods by name.")
    other_task = "classification" if class_homophily is None else "regression"
    if misfits := [name for name, method in methods.items() if getattr(method, "task", None) == other_task]:
        raise ValueError(f"{misfits[0]} is for {other_task}, which a sweep over {knob} is not.")
    # Drawing is quick, so a level that is out of reach is refused before any method runs.
    sets = [generate(graph, seed=run, feature_signal=feature_signal, **{knob: level}, **options) for level, run in runs]

    console, rows = Console(stderr=True), []
    with Progress(console=console, transient=True, disable=not (progress and console.is_terminal)) as bar:
        console.show_cursor(True)  # nothing would restore it if the process were killed
        for (level, run), data in zip(runs, bar.track(sets, description="Sweeping"), strict=True):
            rows += [{"level": level, "seed": run} | row for row in _scored(data, methods)]
    return pd.DataFrame(rows)


def _scored(data: Benchmark, methods: Mapping[str, Any]) -> list[dict[str, Any]]:
    train, unknown = data.splits["train"], np.array(None if data.num_classes else np.nan)
    problem = data.graph, data.X if data.X.size else None, np.where(train, data.y, unknown)
    scores = {name: data.score(deepcopy(method).fit(*problem).predict()) for name, method in methods.items()}
    best = data.score(data.oracle(labelled=train))
    measured = {"class_homophily": data.class_homophily, "homophily": data.homophily}
    return [
        measured | {"method": name, "score": own, "oracle": best, "gap": best - own} for name, own in scores.items()
    ]
