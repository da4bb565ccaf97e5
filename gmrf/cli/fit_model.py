"""`gmrf fit-model`."""

from pathlib import Path
from typing import Annotated

import typer

import gmrf
from gmrf.cli.console import Display
from gmrf.cli.inputs import Reading, names
from gmrf.cli.options import Edges, Nodes, Seed, check_outputs


def fit_model(
    edges: Edges,
    nodes: Nodes,
    reading: Reading,
    display: Display,
    columns: Annotated[str | None, typer.Option(metavar="A,B", help="Default: every column of numbers.")] = None,
    target: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Report the R² to expect for this column.")
    ] = None,
    label_share: Annotated[float, typer.Option(min=0, max=0.99, help="The labelled share, for that R².")] = 0.3,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write look-alike data: .csv, .tsv, .parquet or .xlsx.")
    ] = None,
    seed: Seed = 0,
) -> None:
    """Fit the attribute model to a node table, and draw look-alike data on the same graph.

    \b
    Examples:
      gmrf fit-model edges.csv nodes.csv --target income
      gmrf fit-model edges.csv nodes.csv --columns income,age,education --output lookalike.csv
    """
    import numpy as np
    import pandas as pd

    from gmrf.graph.shapes import without_shapes
    from gmrf.io import find_column
    from gmrf.summary import Summary

    check_outputs([edges, nodes], output)
    with display.working("Fitting"):
        table = without_shapes(reading.table(nodes, names(columns) or None))
        text = table.select_dtypes(exclude="number").columns.tolist()
        if text and (columns or len(text) == table.shape[1]):
            raise ValueError(f"The model takes only numbers, and {', '.join(map(repr, text))} of {nodes} holds text.")
        table, graph = table.drop(columns=text), reading.graph(edges, table.index)
        outcome = target and find_column(table.columns, target, "The model")
        fit = gmrf.learning.fit_attributes(graph, table, seed=seed)
        H, h = fit.model.H, fit.model.h
        tables = {
            "attributes": pd.DataFrame({"mean": fit.model.mean, "h": h, "alpha": h / (h + np.diag(H))}, table.columns),
            "H": pd.DataFrame(H, table.columns, table.columns),
        }
        missing = int(table.isna().sum(axis=None))
        facts = {"nodes": graph.num_nodes, "edges": graph.num_edges, "missing cells": missing}
        facts["log-likelihood"] = fit.log_likelihood
        if outcome:
            facts |= {"target": outcome, "expected R²": fit.expected_r2(outcome, label_share, seed)}
        lookalike = output and gmrf.synthetic.lookalike(graph, table, seed)
    notes = graph.notes + tuple(f"Left out {name!r}, which holds text." for name in text)
    display.report(Summary("Attribute model", facts, tables, notes), lookalike, output)
