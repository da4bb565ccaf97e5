"""`gmrf compare`."""

from typing import Annotated

import typer

import gmrf
from gmrf.cli.console import Display, interruptible
from gmrf.cli.inputs import Reading, names
from gmrf.cli.options import Edges, Features, Nodes, Output, Plot, Seed, Task, TaskOption, check_outputs


def compare(
    edges: Edges,
    nodes: Nodes,
    reading: Reading,
    display: Display,
    target: Annotated[str, typer.Option(metavar="COLUMN", help="The column to predict.")],
    features: Features = None,
    task: TaskOption = Task.auto,
    methods: Annotated[
        str | None, typer.Option(metavar="A,B", help="Such as LP,LR,LGC/RP,GCN,default. Default: all that apply.")
    ] = None,
    train_fraction: Annotated[float, typer.Option(help="The share of the known labels to train on.")] = 0.3,
    splits: Annotated[int, typer.Option(min=1, help="The number of random splits.")] = 10,
    seed: Seed = 0,
    output: Output = None,
    plot: Plot = None,
) -> None:
    """Score several methods on the same random splits of the known labels.

    \b
    Examples:
      gmrf compare edges.csv nodes.csv --target income
      gmrf compare edges.csv nodes.csv --target income --methods LR,LGC/RP,default -o scores.csv
    """
    from gmrf.estimators.data import holds_classes
    from gmrf.summary import Summary

    check_outputs([edges, nodes, features], output, plot)
    with display.working("Reading"):
        graph, X, y = reading.problem(edges, nodes, target, features, task)
    kind = "classification" if holds_classes(y) and task != Task.regression else "regression"
    estimators = gmrf.standard_methods(kind, names(methods) or None, has_features=X.shape[1] > 0)
    with interruptible():
        scores = gmrf.compare(
            graph, X, y, estimators, train_fraction, splits, task=kind, seed=seed, progress=not display.quiet
        )
    facts = {"task": kind, "score": scores.attrs["score"], "splits": splits, "train fraction": train_fraction}
    summary = Summary(f"Methods for {y.name}", facts, {"scores": scores}, scores.attrs["notes"])
    display.report(summary, scores if output else None, output)
    if plot is not None:
        gmrf.plot.save(gmrf.plot.comparison(scores), plot)
