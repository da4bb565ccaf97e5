"""`gmrf predict` and `gmrf demo`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

import gmrf
from gmrf.cli.console import Display
from gmrf.cli.files import Files, Nodes
from gmrf.cli.inputs import names
from gmrf.cli.maps import check_output, places_on_page, write_output
from gmrf.cli.options import Features, MapOutput, Plot, Seed, Task, TaskOption, check_outputs
from gmrf.cli.saved import at_new_nodes, carried_over, loaded, read_for

FEW_CODES = 20


def predict(
    files: Files,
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
    output: MapOutput = None,
    plot: Plot = None,
    save: Annotated[Path | None, typer.Option(metavar="MODEL", help="Keep the model, with its training data.")] = None,
    model: Annotated[Path | None, typer.Option("--model", metavar="MODEL", help="Use a saved model.")] = None,
    new_nodes: Annotated[
        bool, typer.Option("--new-nodes", help="The rows are new points or nodes on the saved model's graph.")
    ] = False,
) -> None:
    """Fill in the empty cells of a node table's column, or of several columns of numbers together.

    Writes node, prediction, std, lower, upper, observed; or, for classes, node, prediction, probability, observed.
    Several targets get a row each for every node, and a column that names the target.

    \b
    Examples:
      gmrf predict edges.csv nodes.csv --target income --output filled.csv
      gmrf predict counties.gpkg --target income --output filled.gpkg --plot map.png
      gmrf predict edges.csv nodes.csv --target topic --features words.npz --task classification
      gmrf predict edges.csv nodes.csv --target income,rent --bounds 0, --output filled.csv
      gmrf predict edges.csv 2012.csv --target income --save income.gmrf
      gmrf predict edges.csv 2016.csv --model income.gmrf
      gmrf predict wells.csv --coordinates lon,lat --target depth --save depth.gmrf
      gmrf predict sites.csv --coordinates lon,lat --model depth.gmrf --new-nodes
    """
    check_outputs([*files.paths, features, model], output, plot, save, draws, may_be_map=True)
    if model is not None and (bounds != "auto" or noise_std):
        raise ValueError("--bounds and --noise-std belong to a new fit. A saved model keeps its own.")
    if new_nodes and (model is None or target or smoothed or draws):
        raise ValueError("--new-nodes needs a --model, and takes no --target, --smoothed or --draws.")
    with display.working("Predicting"):
        if model is not None:
            estimator = loaded(model)
            nodes, X, y = read_for(estimator, files, target, features)
            check_output(files, nodes, output)
        elif target is None:
            raise ValueError("Name the column to fill in with --target, or a saved model with --model.")
        else:
            estimator, nodes, y = _fitted(files, target, features, task, bounds, noise_std, output)
        if smoothed and not isinstance(estimator, gmrf.GraphRegressor):
            raise ValueError("--smoothed is for numbers, under the default model.")
        if draws and not hasattr(estimator, "sample"):
            raise ValueError("--draws is for numbers, under the default model or residual propagation.")
        if new_nodes:
            graph, table, summary = at_new_nodes(estimator, files, nodes, X, level)
        else:
            graph = estimator.data_.graph if model is None else files.graph_of(nodes)
            given = {} if model is None else {"graph": graph, "X": X, "y": y}
            settings = given | ({"smoothed": True} if smoothed else {})
            table = _rows(estimator, settings, y, level)
            summary = estimator.summary() if model is None else carried_over(estimator, graph, X, y)
            samples = None if draws is None else estimator.sample(0, num_draws, **settings)
    summary = replace(summary, notes=nodes.notes + summary.notes)
    if model is None and task == Task.auto and y.ndim == 1 and _may_be_codes(y):
        note = f"{y.name} was taken as a quantity. If its numbers are codes for classes, use --task classification."
        summary = replace(summary, notes=(*summary.notes, note))
    # An old model outlives a table that cannot be written, and a new one outlives a closed pipe.
    if output is not None:
        write_output(files, nodes, table, output)
    if draws is not None:
        gmrf.write_table(_drawn(samples, table), draws)
    if save is not None:
        gmrf.save(estimator, save)
    display.report(summary, table if output is None else None)
    if plot is not None:
        _plot(graph, nodes, table, list(y) if y.ndim == 2 else [y.name], plot)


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


def _fitted(
    files: Files, target: str, features: str | None, task: Task, bounds: str, errors: str | None, output: Path | None
) -> tuple[Any, Nodes, Any]:
    """A default estimator, the nodes and the labels."""
    ends, targets, noise_std = _bounds(bounds), files.targets(target), _number(errors or "")
    columns = names(errors) if noise_std is None else []
    if columns and len(columns) != len(targets):
        raise ValueError(f"--noise-std must be a number, or name a column for each of {len(targets)} targets.")
    nodes, X, Y, known = files.problem(targets, features, task, columns)
    check_output(files, nodes, output)
    graph = files.graph_of(nodes)
    y, noise_std = Y.squeeze(axis=1), known.squeeze(axis=1) if columns else noise_std
    if task == Task.regression or all(dtype.kind == "f" for dtype in Y.dtypes):
        return gmrf.GraphRegressor(bounds=ends).fit(graph, X, y, noise_std), nodes, y
    if targets[1:] or errors or bounds != "auto":
        raise ValueError("Several targets, --bounds and --noise-std are for numbers, and a target holds classes.")
    return gmrf.GraphClassifier().fit(graph, X, y), nodes, y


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
    from gmrf.estimators.results import result_columns, result_table

    columns = result_columns(estimator, level, **given) | {"observed": y.notna().to_numpy()}
    return result_table(estimator, columns, y.index.rename("node"))


def _drawn(samples: Any, table: Any) -> Any:
    """In the rows of `table`, with a column for each draw."""
    import pandas as pd

    draws = pd.DataFrame(samples.reshape(len(samples), -1).T, table.index).add_prefix("draw")
    return pd.concat([table.filter(["target"]), draws], axis=1)


def _plot(graph: Any, nodes: Nodes, table: Any, targets: list[str], path: Path) -> None:
    """A row of panels for each target."""
    places, shown = places_on_page(graph, nodes, targets), table.filter(["prediction", "std", "probability"])
    panels = places.panels(shown.shape[1], len(targets))
    for number, (target, axes) in enumerate(zip(targets, panels, strict=True)):
        rows = shown[number :: len(targets)]
        if "std" in rows:
            gmrf.plot.estimate(graph, rows.prediction, rows["std"], places, axes, target)
        elif "probability" in rows:
            chances = {"title": "its probability", "cmap": "cividis_r", "vmax": 1}
            gmrf.plot.values(graph, rows.prediction.astype("category"), places, axes[0], title=target)
            gmrf.plot.values(graph, rows.probability, places, axes[1], **chances)
        else:
            gmrf.plot.values(graph, rows.prediction, places, axes[0], title=target)
    gmrf.plot.save(panels, path)
