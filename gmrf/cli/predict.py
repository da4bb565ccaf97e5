"""`gmrf predict` and `gmrf demo`."""

from dataclasses import replace
from itertools import product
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
    target: Annotated[str | None, typer.Option(metavar="A[,B]", help="The column or columns to fill in.")] = None,
    features: Features = None,
    task: TaskOption = Task.auto,
    level: Annotated[float, typer.Option(min=0.01, max=0.9999, help="Of the intervals.")] = 0.9,
    bounds: Annotated[
        str, typer.Option(metavar="LOW,HIGH", help="The possible values; an end may be empty. Or none.")
    ] = "auto",
    noise_std: Annotated[
        str | None,
        typer.Option(metavar="A[,B]", help="The labels' known errors: a number, or a column for each target."),
    ] = None,
    smoothed: Annotated[bool, typer.Option("--smoothed", help="Take the noise out, at labelled nodes too.")] = False,
    draws: Annotated[Path | None, typer.Option(metavar="FILE", help="A table of joint draws, for totals.")] = None,
    num_draws: Annotated[int, typer.Option(min=1, help="How many.")] = 200,
    output: Output = None,
    plot: Plot = None,
    save: Annotated[Path | None, typer.Option(metavar="MODEL", help="Keep the model, with its training data.")] = None,
    model: Annotated[Path | None, typer.Option("--model", metavar="MODEL", help="Use a saved model.")] = None,
) -> None:
    """Fill in the empty cells of a node table's column, or of several columns of numbers together.

    Writes node, prediction, std, lower, upper, observed; or, for classes, node, prediction, probability, observed.
    Several targets get a row each for every node, and a column that names the target.

    \b
    Examples:
      gmrf predict edges.csv nodes.csv --target income --output filled.csv
      gmrf predict edges.csv nodes.csv --target topic --features words.npz --task classification
      gmrf predict edges.csv nodes.csv --target income,rent --bounds 0, --output filled.csv
      gmrf predict edges.csv 2012.csv --target income --save income.gmrf
      gmrf predict edges.csv 2016.csv --model income.gmrf
    """
    check_outputs([edges, nodes, features, model], output, plot, save, draws)
    if model is not None and (bounds != "auto" or noise_std):
        raise ValueError("--bounds and --noise-std belong to a new fit. A saved model keeps its own.")
    with display.working("Predicting"):
        if model is not None:
            estimator = gmrf.load(model)
            graph, X, y = _for_saved(estimator, reading, edges, nodes, target, features)
        elif target is None:
            raise ValueError("Name the column to fill in with --target, or a saved model with --model.")
        else:
            estimator, graph, y = _fitted(reading, edges, nodes, target, features, task, bounds, noise_std)
        if (smoothed or draws) and not isinstance(estimator, gmrf.GraphRegressor):
            raise ValueError("--smoothed and --draws are for numbers, under the default model.")
        given = {} if model is None else {"graph": graph, "X": X, "y": y}
        settings = given | ({"smoothed": True} if smoothed else {})
        table, summary = _rows(estimator, settings, y, level), estimator.summary()
        samples = None if draws is None else estimator.sample(0, num_draws, **settings)
    if model is not None:
        title = f"{len(y):,} nodes and {table.observed.sum():,} labels, through the saved {summary.title}"
        notes = estimator.data_.updated(graph, X, y if y.ndim == 1 else None).notes + summary.notes
        summary = replace(summary, title=title, notes=tuple(dict.fromkeys(notes)))
    elif task == Task.auto and y.ndim == 1 and _may_be_codes(y):
        note = f"{y.name} was taken as a quantity. If its numbers are codes for classes, use --task classification."
        summary = replace(summary, notes=(*summary.notes, note))
    # An old model outlives a table that cannot be written, and a new one outlives a closed pipe.
    if output is not None:
        gmrf.write_table(table, output)
    if draws is not None:
        gmrf.write_table(_drawn(samples, table), draws)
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
    is_text = data.classes is not None and isinstance(data.classes[0], str)
    own = list(estimator.outcomes_.regressors) if getattr(estimator, "outcomes_", None) else [data.target]
    wanted = reading.targets(nodes, target) if target else list(map(str, own))
    if len(wanted) != len(own):
        raise ValueError(f"The model has {len(own)} targets, and --target names {len(wanted)}.")

    def labels(name: str) -> Any:
        try:
            return reading.table(nodes, [name], [name] if is_text else []).iloc[:, 0]
        except UnknownColumn:
            if target:
                raise
            return pd.Series(float("nan"), table.index)

    y = pd.concat(map(labels, wanted), axis=1, keys=own) if own[1:] else labels(wanted[0])
    X = feature_file(features, len(table)) if has_file else table.set_axis(data.encoder.columns, axis=1)
    return reading.graph(edges, table.index), X, y


def _fitted(
    reading: Reading,
    edges: Path,
    nodes: Path,
    target: str,
    features: str | None,
    task: Task,
    bounds: str,
    errors: str | None,
) -> tuple[Any, ...]:
    """A default estimator, the graph and the labels."""
    ends, targets, noise_std = _bounds(bounds), reading.targets(nodes, target), _number(errors or "")
    columns = names(errors) if noise_std is None else []
    if columns and len(columns) != len(targets):
        raise ValueError(f"--noise-std must be a number, or name a column for each of {len(targets)} targets.")
    graph, X, Y, known = reading.problem(edges, nodes, targets, features, task, columns)
    y, noise_std = Y.squeeze(axis=1), known.squeeze(axis=1) if columns else noise_std
    if task == Task.regression or all(dtype.kind == "f" for dtype in Y.dtypes):
        return gmrf.GraphRegressor(bounds=ends).fit(graph, X, y, noise_std), graph, y
    if targets[1:] or errors or bounds != "auto":
        raise ValueError("Several targets, --bounds and --noise-std are for numbers, and a target holds classes.")
    return gmrf.GraphClassifier().fit(graph, X, y), graph, y


def _bounds(text: str) -> Any:
    if text.casefold() in ("auto", "none"):
        return None if text.casefold() == "none" else "auto"
    ends = [end.strip() for end in text.split(",")]
    if len(ends) != 2 or any(end and _number(end) is None for end in ends):
        raise ValueError(
            f"--bounds must be two numbers such as 0,100, either of which may be empty; or none. Not {text!r}."
        )
    return tuple(map(_number, ends))


def _number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def _may_be_codes(y: Any) -> bool:
    return y.dtype.kind == "f" and y.nunique() <= FEW_CODES and (y.dropna() % 1 == 0).all()


def _rows(estimator: Any, given: dict[str, Any], y: Any, level: float) -> Any:
    import pandas as pd

    if hasattr(estimator, "classes_"):
        columns = {
            "prediction": estimator.predict(**given),
            "probability": estimator.predict_proba(**given).max(axis=1),
        }
    elif hasattr(estimator, "predict_interval"):
        values = *estimator.predict(**given, return_std=True), *estimator.predict_interval(**given, level=level)
        columns = dict(zip(["prediction", "std", "lower", "upper"], values, strict=True))
    else:
        columns = {"prediction": estimator.predict(**given)}
    columns["observed"] = y.notna()
    if y.ndim == 1:
        return y.to_frame().iloc[:, :0].assign(**columns).rename_axis("node")
    stacked = {name: pd.DataFrame(values, y.index, y.columns).stack() for name, values in columns.items()}
    return pd.DataFrame(stacked).rename_axis(["node", "target"]).reset_index("target")


def _drawn(samples: Any, table: Any) -> Any:
    """In the rows of `table`, with a column for each draw."""
    import pandas as pd

    draws = pd.DataFrame(samples.reshape(len(samples), -1).T, table.index).add_prefix("draw")
    return pd.concat([table.filter(["target"]), draws], axis=1)


def _plot(graph: Any, table: Any, path: Path) -> None:
    shown = table.columns.intersection(["prediction", "std", "probability"])
    parts = dict(list(table.groupby("target", sort=False))) if "target" in table else {"": table}
    axes, positions = gmrf.plot.panels(len(shown) * len(parts), size=4.5), gmrf.plot.layout(graph)
    for ((target, rows), name), ax in zip(product(parts.items(), shown), axes, strict=True):
        values = rows[name].rename(f"{target} {name}".strip())
        (gmrf.plot.uncertainty if name == "std" else gmrf.plot.values)(graph, values, positions, ax)
    gmrf.plot.save(axes, path)
