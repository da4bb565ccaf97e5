"""`gmrf predict` and `gmrf demo`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

import gmrf
from gmrf.cli.console import Display
from gmrf.cli.inputs import Reading, feature_file, is_feature_file, names
from gmrf.cli.options import Edges, Features, Nodes, Output, Plot, Seed, Task, TaskOption, check_outputs

FEW_CODES = 20


def predict(
    edges: Edges,
    nodes: Nodes,
    reading: Reading,
    display: Display,
    target: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column to fill in.")] = None,
    features: Features = None,
    task: TaskOption = Task.auto,
    level: Annotated[float, typer.Option(min=0.01, max=0.9999, help="Of the intervals.")] = 0.9,
    output: Output = None,
    plot: Plot = None,
    save: Annotated[Path | None, typer.Option(metavar="MODEL", help="Keep the model, with its training data.")] = None,
    model: Annotated[Path | None, typer.Option("--model", metavar="MODEL", help="Use a saved model.")] = None,
) -> None:
    """Fill in the empty cells of one column of a node table.

    Writes node, prediction, std, lower, upper, observed; or, for classes, node, prediction, probability, observed.

    \b
    Examples:
      gmrf predict edges.csv nodes.csv --target income --output filled.csv
      gmrf predict edges.csv nodes.csv --target topic --features words.npz --task classification
      gmrf predict edges.csv 2012.csv --target income --save income.gmrf
      gmrf predict edges.csv 2016.csv --model income.gmrf
    """
    check_outputs([edges, nodes, features, model], output, plot, save)
    with display.working("Predicting"):
        if model is not None:
            estimator = gmrf.load(model)
            graph, X, y = _for_saved(estimator, reading, edges, nodes, target, features)
        elif target is None:
            raise ValueError("Name the column to fill in with --target, or a saved model with --model.")
        else:
            graph, X, y = reading.problem(edges, nodes, target, features, task)
            is_text = y.dtype.kind != "f" and task != Task.regression
            estimator = (gmrf.GraphClassifier() if is_text else gmrf.GraphRegressor()).fit(graph, X, y)
        given = () if model is None else (graph, X, y)
        table, summary = _rows(estimator, given, y, level), estimator.summary()
    if model is not None:
        title = f"{len(table):,} nodes and {table.observed.sum():,} labels, through the saved {summary.title}"
        notes = estimator.data_.updated(*given).notes + summary.notes
        summary = replace(summary, title=title, notes=tuple(dict.fromkeys(notes)))
    elif task == Task.auto and not is_text and y.nunique() <= FEW_CODES and (y.dropna() % 1 == 0).all():
        note = f"{y.name} was taken as a quantity. If its numbers are codes for classes, use --task classification."
        summary = replace(summary, notes=(*summary.notes, note))
    # An old model outlives a table that cannot be written, and a new one outlives a closed pipe.
    if output is not None:
        gmrf.write_table(table, output)
    if save is not None:
        gmrf.save(estimator, save)
    display.report(summary, table if output is None else None)
    if plot is not None:
        _plot(graph, table, plot)


def demo(display: Display, seed: Seed = 0) -> None:
    """Draw a map with correlated values, hide 70% of them, and fill them in."""
    import numpy as np

    with display.working("Drawing and fitting"):
        data = gmrf.synthetic.generate(gmrf.synthetic.nearest_neighbours(1000, seed=seed), homophily=0.6, seed=seed)
        y = np.where(data.splits["train"], data.y, np.nan)
        estimator = gmrf.GraphRegressor().fit(data.graph, data.X, y)
        (lower, upper), summary = estimator.predict_interval(), estimator.summary()
        facts = {
            "R² on hidden nodes": data.score(estimator.predict()),
            "R² of the true model": data.score(data.oracle(labelled=data.splits["train"])),
            "inside 90% intervals": float(((lower <= data.y) & (data.y <= upper))[data.splits["test"]].mean()),
        }
    display.report(replace(summary, facts=summary.facts | facts))


def _for_saved(
    estimator: Any, reading: Reading, edges: Path, nodes: Path, target: str | None, features: str | None
) -> tuple[Any, ...]:
    """The graph, X and y, read as the saved model needs them. The table need not have the model's target."""
    import pandas as pd

    from gmrf.io.cells import UnknownColumn

    if not hasattr(estimator, "data_"):
        raise ValueError(f"The saved file holds a {type(estimator).__name__}, not a fitted estimator of node values.")
    data, has_file = estimator.data_, is_feature_file(features)
    if not data.encoder.has_names and data.encoder.columns and features is None:
        raise ValueError("The model's features have no names. Give them, in order, with --features.")
    fitted = [] if has_file else list(map(str, estimator.feature_names_in_))
    columns = [] if has_file else fitted if set(names(features)) in (set(), set(fitted)) else names(features)
    if not has_file and len(columns) != len(data.encoder.columns):
        raise ValueError(f"The model takes {len(data.encoder.columns)} features, and --features names {len(columns)}.")
    table = reading.table(nodes, columns, [name for name in columns if name in data.encoder.categories])
    name, is_text = target or str(data.target), data.classes is not None and isinstance(data.classes[0], str)
    try:
        y = reading.table(nodes, [name], [name] if is_text else [])[name]
    except UnknownColumn:
        if target:
            raise
        y = pd.Series(float("nan"), table.index)
    X = feature_file(features, len(table)) if has_file else table.set_axis(data.encoder.columns, axis=1)
    return reading.graph(edges, table.index), X, y


def _rows(estimator: Any, given: tuple[Any, ...], y: Any, level: float) -> Any:
    if hasattr(estimator, "classes_"):
        columns = {
            "prediction": estimator.predict(*given),
            "probability": estimator.predict_proba(*given).max(axis=1),
        }
    elif hasattr(estimator, "predict_interval"):
        values = (
            *estimator.predict(*given, return_std=True),
            *estimator.predict_interval(*given, level=level),
        )
        columns = dict(zip(["prediction", "std", "lower", "upper"], values, strict=True))
    else:
        columns = {"prediction": estimator.predict(*given)}
    return y.to_frame().iloc[:, :0].assign(**columns, observed=y.notna()).rename_axis("node")


def _plot(graph: Any, table: Any, path: Path) -> None:
    shown = table.columns.intersection(["prediction", "std", "probability"])
    axes, positions = gmrf.plot.panels(len(shown), size=4.5), gmrf.plot.layout(graph)
    for name, ax in zip(shown, axes, strict=True):
        (gmrf.plot.uncertainty if name == "std" else gmrf.plot.values)(graph, table[name], positions, ax)
    gmrf.plot.save(axes, path)
