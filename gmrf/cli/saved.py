"""`gmrf predict --model`: reading new data as a saved model needs it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import gmrf
from gmrf.cli.files import Files, Nodes
from gmrf.cli.inputs import feature_file, is_feature_file, names

NO_LABELS = (
    "No label was used, since the table has none. If its rows are new points or nodes among those that the model was "
    "fitted on, add --new-nodes."
)


def loaded(path: Path) -> Any:
    if not hasattr(estimator := gmrf.load(path), "data_"):
        raise ValueError(f"The saved file holds a {type(estimator).__name__}, not a fitted estimator of node values.")
    return estimator


def read_for(estimator: Any, files: Files, target: str | None, features: str | None) -> tuple[Nodes, Any, Any]:
    """The nodes, X and y. The table need not have the model's target."""
    import pandas as pd

    from gmrf.estimators.results import outcomes
    from gmrf.io.cells import UnknownColumn

    data, has_file = estimator.data_, is_feature_file(features)
    if not data.encoder.has_names and data.encoder.columns and features is None:
        raise ValueError("The model's features have no names. Give them, in order, with --features.")
    fitted = [] if has_file else list(map(str, estimator.feature_names_in_))
    columns = [] if has_file else fitted if set(names(features)) in (set(), set(fitted)) else names(features)
    if not has_file and len(columns) != len(data.encoder.columns):
        raise ValueError(f"The model takes {len(data.encoder.columns)} features, and --features names {len(columns)}.")
    nodes = files.nodes(columns, [name for name in columns if name in data.encoder.categories])
    is_text = data.classes is not None and isinstance(data.classes[0], str)
    own = list(outcomes(estimator)) or [data.target]
    wanted = files.targets(target) if target else list(map(str, own))
    if len(wanted) != len(own):
        raise ValueError(f"The model has {len(own)} targets, and --target names {len(wanted)}.")

    def labels(name: str) -> Any:
        try:
            return files.nodes([name], [name] if is_text else []).table.iloc[:, 0]
        except UnknownColumn:
            if target:
                raise
            return pd.Series(float("nan"), nodes.table.index, name=name)

    y = pd.concat(map(labels, wanted), axis=1, keys=own) if own[1:] else labels(wanted[0])
    X = feature_file(features, len(y)) if has_file else nodes.table.set_axis(data.encoder.columns, axis=1)
    return nodes, X, y


def carried_over(estimator: Any, graph: Any, X: Any, y: Any) -> Any:
    """The model's summary, with what became of the new data."""
    summary, count, data = (
        estimator.summary(),
        y.notna().to_numpy().sum(),
        estimator.data_.updated(graph, X, y if y.ndim == 1 else None),
    )
    title = f"{len(y):,} nodes and {count:,} labels, through the saved {summary.title}"
    notes = (*data.notes, *summary.notes, *[NO_LABELS] * (not count and not data.observed.any()))
    return replace(summary, title=title, notes=tuple(dict.fromkeys(notes)))


def at_new_nodes(estimator: Any, files: Files, nodes: Nodes, X: Any, level: float) -> tuple[Any, ...]:
    """The new nodes alone as a graph to draw on, their rows, and the summary."""
    from gmrf.graph.shapes import without_shapes

    if files.contiguity or files.neighbours:
        raise ValueError("New points are joined as the model's own were. Leave out --contiguity and --neighbours.")
    if files.second is not None and not hasattr(X, "index"):
        raise ValueError("With an edge list, --new-nodes takes its features from the node table, not from a file.")
    joined = {"points": nodes.places} if files.second is None else {"edges": files.graph(files.first)}
    ids, summary = nodes.table.index, estimator.summary()
    table = without_shapes(estimator.predict_new(X, **joined, level=level)).rename_axis("node")
    title = f"{len(ids):,} new nodes, through the saved {summary.title}"
    return gmrf.Graph.from_edges([], nodes=ids), table.assign(observed=False), replace(summary, title=title)
