"""The reference data, prepared and split as the two papers by Jia and Benson describe."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import gmrf


class Problem(NamedTuple):
    graph: gmrf.Graph
    X: pd.DataFrame
    y: pd.Series


def parser(description: str | None) -> argparse.ArgumentParser:
    """The arguments that every study takes."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder that holds the reference data sets")
    parser.add_argument("--splits", type=int, default=10, help="the number of random splits")
    return parser


def load(folder: Path) -> tuple[gmrf.Graph, pd.DataFrame]:
    """The graph, with edge types if it has them, and the node table in its own units."""
    table = pd.read_csv(folder / "nodes.csv", dtype={"node": str}, index_col="node")
    edges = pd.read_csv(folder / "edges.csv", dtype=str)
    return gmrf.Graph.from_edges(edges[["source", "target"]], types=edges.get("type"), nodes=table.index), table


def standardised(table: pd.DataFrame) -> pd.DataFrame:
    filled = table.fillna(table.mean())
    return (filled - filled.mean()) / filled.std()


def real_problem(data: Path, name: str, outcome: str) -> Problem:
    """A row of the 14-row table, whose splits label 30% of the nodes and test on the rest."""
    graph, table = load(data / name)
    columns = standardised(table)
    if name != "twitch_ptbr":
        return Problem(graph, columns.drop(columns=outcome), columns[outcome])
    components = table.filter(like="svd")
    return Problem(graph, (components - components.mean()).join(columns.sqrt_degree), columns[outcome])


def kdd_problem(data: Path, name: str, outcome: str) -> Problem:
    """A row of the KDD table, whose splits label 60% of the nodes and test on 20%."""
    graph, table = load(data / name)
    if name == "twitch_ptbr":
        return Problem(graph, table.filter(like="pooled"), standardised(np.log1p(table[["views"]])).views)
    columns = standardised(table)
    if outcome == "election":  # stays raw; the gaps hold the margin of the mean vote counts of 2012
        return Problem(graph, columns.drop(columns=outcome), table.election.fillna(-0.0283))
    return Problem(graph, columns.drop(columns=outcome), columns[outcome])


def synthetic_problems(data: Path, shift: int, sample: int = 0) -> Iterator[Problem]:
    """One supplied draw at h₀ = 10^shift, with each attribute as the outcome in turn."""
    arrays = np.load(data / "synthetic" / f"watts_strogatz_shift{shift}.npz")
    yield from outcomes_in_turn(gmrf.Graph.from_edges(arrays["edges"]), arrays["samples"][sample])


def outcomes_in_turn(graph: gmrf.Graph, attributes: np.ndarray) -> Iterator[Problem]:
    table = pd.DataFrame(attributes, graph.nodes)
    for outcome in table:
        yield Problem(graph, table.drop(columns=outcome), table[outcome])


def split(size: int, seed: int, train: float = 0.3, test: float = 0.7) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the training and the test nodes."""
    rank = np.random.default_rng(seed).permutation(size)
    return rank < round(train * size), rank >= size - round(test * size)


def chosen_studies(description: str, names: list[str]) -> tuple[Path, list[str], range]:
    """From the command line: the data's folder, which of the studies to run, and their seeds."""
    options = parser(description)
    options.add_argument("--studies", nargs="+", choices=names, default=names)
    options.add_argument("--first-seed", type=int, default=0)
    given = options.parse_args()
    return given.data, given.studies, range(given.first_seed, given.first_seed + given.splits)
