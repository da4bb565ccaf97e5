"""`gmrf links`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

import gmrf
from gmrf.cli.console import Display
from gmrf.cli.inputs import Reading, names
from gmrf.cli.options import Edges, Output, Seed, check_outputs


class Method(StrEnum):
    auto = "auto"
    seal = "seal"
    common_neighbours = "common_neighbours"
    adamic_adar = "adamic_adar"
    katz = "katz"
    covariance = "covariance"
    partial_correlation = "partial_correlation"


def links(
    edges: Edges,
    reading: Reading,
    display: Display,
    node: Annotated[str | None, typer.Option(metavar="A,B", help="Suggest new neighbours for these nodes.")] = None,
    top: Annotated[int, typer.Option(min=1, help="The number of suggestions for each node.")] = 10,
    pairs: Annotated[Path | None, typer.Option(metavar="FILE", help="Score the pairs in this edge list.")] = None,
    nodes: Annotated[Path | None, typer.Option(metavar="FILE", help="A node table, to add isolated nodes.")] = None,
    method: Annotated[Method, typer.Option(help="auto learns to combine cheap scores.")] = Method.auto,
    test_fraction: Annotated[float, typer.Option(help="The share of the edges that a test hides.")] = 0.1,
    time: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Test on the newest edges, by these numbers or ISO dates.")
    ] = None,
    seed: Seed = 0,
    output: Output = None,
) -> None:
    """Suggest new edges, or score given pairs. With neither, test the method on hidden edges.

    \b
    Examples:
      gmrf links edges.csv --node alice,bob --top 5
      gmrf links edges.csv --pairs candidates.csv -o scores.csv
      gmrf links edges.csv --time year --method adamic_adar
    """
    from gmrf.summary import Summary

    if sum(option is not None for option in (node, pairs, time)) > 1:
        raise ValueError("Give only one of --node, --pairs and --time.")
    if node is not None and not names(node):
        raise ValueError("--node needs at least one id.")
    if time is not None and (reading.weight or reading.edge_type):
        raise ValueError("A test by --time uses neither --weight nor --edge-type.")
    check_outputs([edges, pairs, nodes], output)
    with display.working("Predicting links"):
        graph = reading.graph(edges, None if nodes is None else reading.table(nodes, []).index)
        predictor = gmrf.LinkPredictor(method.value, seed=seed)
        facts: dict[str, Any] = {"method": method.value, "nodes": graph.num_nodes, "edges": graph.num_edges}
        if node is not None:
            table = _suggestions(predictor.fit(graph), names(node), top)
        elif pairs is not None:
            listed, _ = _listed(reading, pairs, graph.nodes)
            table = _scored(predictor.fit(graph), listed)
        else:
            if time is None:
                split = gmrf.tasks.split_edges(graph, test_fraction, seed)
            else:
                listed, times = _listed(reading, edges, graph.nodes, time)
                split = gmrf.tasks.split_edges_by_time(listed, times, test_fraction, graph.nodes, seed)
            auc = predictor.fit(split.graph).auc(split.hidden, split.non_edges)
            facts |= {"hidden edges": len(split.hidden), "AUC": auc}
            table = None if output is None else _scored(predictor, split.hidden)
    display.report(Summary("Links", facts, notes=graph.notes), table, output)


def _listed(reading: Reading, path: Path, nodes: Any, column: str | None = None) -> tuple[Any, Any]:
    """An edge list row by row, which a graph would merge and reorder: its pairs, and the text of a column."""
    from gmrf.io.graphs import TableOptions, listed_edges

    listed = listed_edges(
        path, nodes, None, column, names(reading.ends) or None, TableOptions(**reading.edge_options())
    )
    return nodes.to_numpy()[listed.pairs], listed.types


def _suggestions(predictor: Any, sources: list[str], top: int) -> Any:
    import pandas as pd

    scores = {source: predictor.suggest(source, top) for source in sources}
    return pd.concat(scores, names=["source", "target"]).reset_index("target")


def _scored(predictor: Any, pairs: Any) -> Any:
    import pandas as pd

    table = pd.DataFrame(pairs, columns=["source", "target"])
    return table.assign(score=predictor.score_pairs(pairs)).set_index("source")
