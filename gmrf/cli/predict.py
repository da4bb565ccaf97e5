"""`gmrf predict` and `gmrf demo`."""

from dataclasses import replace
from typing import Annotated, Any

import typer

import gmrf
from gmrf.cli.console import Display
from gmrf.cli.inputs import Reading
from gmrf.cli.options import Edges, Features, Nodes, Output, Seed, Task, TaskOption, check_outputs


def predict(
    edges: Edges,
    nodes: Nodes,
    reading: Reading,
    display: Display,
    target: Annotated[str, typer.Option(metavar="COLUMN", help="The column to fill in.")],
    features: Features = None,
    task: TaskOption = Task.auto,
    output: Output = None,
) -> None:
    """Fill in the empty cells of one column of a node table.

    \b
    Examples:
      gmrf predict edges.csv nodes.csv --target income --output filled.csv
    """
    check_outputs([output], [edges, nodes, features])
    with display.working(f"Predicting {target}"):
        estimator = gmrf.GraphRegressor().fit(*reading.problem(edges, nodes, target, features, task))
        summary, table = estimator.summary(), _rows(estimator)
    display.report(summary, table, output)


def demo(display: Display, seed: Seed = 0) -> None:
    """Draw a map with correlated values, hide 70% of them, and fill them in."""
    import numpy as np

    with display.working("Drawing and fitting"):
        rng = np.random.default_rng(seed)
        graph = gmrf.Graph.from_coordinates(rng.random((2000, 2)), 6)
        fields = gmrf.inference.smooth_features(graph, rng.normal(size=(2000, 4)), 0.9)
        X, y, hidden = fields[:, :3], fields @ [1, -1, 0.5, 1], rng.random(2000) < 0.7
        estimator = gmrf.GraphRegressor().fit(graph, X, np.where(hidden, np.nan, y))
        score = 1 - np.mean((estimator.predict() - y)[hidden] ** 2) / y[hidden].var()
        summary = estimator.summary()
    display.report(replace(summary, facts=summary.facts | {"R² on the hidden nodes": float(score)}))


def _rows(estimator: Any) -> Any:
    return (
        estimator.predict()
        .to_frame("prediction")
        .assign(observed=estimator.data_.observed)
        .rename_axis("node")
    )
