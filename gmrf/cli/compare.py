"""`gmrf compare`."""

from typing import Annotated

import typer

import gmrf
from gmrf.cli.console import Display, interruptible
from gmrf.cli.files import Files
from gmrf.cli.inputs import names
from gmrf.cli.options import Features, Methods, Output, Plot, Seed, Task, TaskOption, check_outputs


def compare(
    files: Files,
    display: Display,
    target: Annotated[str, typer.Option(metavar="COLUMN", help="The column to predict.")],
    features: Features = None,
    task: TaskOption = Task.auto,
    methods: Methods = None,
    train_fraction: Annotated[float, typer.Option(help="The share of the known labels to train on.")] = 0.3,
    splits: Annotated[int, typer.Option(min=1, help="The number of random splits, or of blocks.")] = 10,
    blocks: Annotated[bool, typer.Option("--blocks", help="Hide each of some contiguous regions in turn.")] = False,
    split_by: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Hide each value in turn; or train and test, if it has those.")
    ] = None,
    seed: Seed = 0,
    output: Output = None,
    plot: Plot = None,
) -> None:
    """Score several methods on the same splits of the known labels.

    \b
    Examples:
      gmrf compare edges.csv nodes.csv --target income
      gmrf compare edges.csv nodes.csv --target income --methods LR,LGC/RP,default -o scores.csv
      gmrf compare counties.gpkg --target income --blocks --splits 5
    """
    from gmrf.estimators.data import holds_classes
    from gmrf.summary import Summary

    check_outputs([*files.paths, features], output, plot)
    if blocks and split_by:
        raise ValueError("Choose either --blocks or --split-by.")
    with display.working("Reading"):
        nodes, X, y, groups = files.problem([target], features, task, [split_by] if split_by else [])
        graph = files.graph_of(nodes)
    y, split = y.squeeze(axis=1), groups.iloc[:, 0] if split_by else "blocks" if blocks else "random"
    kind = "classification" if holds_classes(y) and task != Task.regression else "regression"
    estimators = gmrf.standard_methods(kind, names(methods) or None, has_features=X.shape[1] > 0)
    with interruptible():
        scores = gmrf.compare(
            graph,
            X,
            y,
            estimators,
            train_fraction,
            splits,
            split=split,
            task=kind,
            seed=seed,
            progress=not display.quiet,
        )
    facts = {"task": kind, "score": scores.attrs["score"], "splits": scores.attrs["splits"]}
    facts |= {"split by": split_by or "blocks"} if blocks or split_by else {"train fraction": train_fraction}
    summary = Summary(f"Methods for {y.name}", facts, {"scores": scores}, nodes.notes + scores.attrs["notes"])
    display.report(summary, scores if output else None, output)
    if plot is not None:
        gmrf.plot.save(gmrf.plot.comparison(scores), plot)
