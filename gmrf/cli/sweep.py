"""`gmrf sweep`."""

from typing import Annotated

import typer

import gmrf
from gmrf.cli.console import Display, interruptible
from gmrf.cli.inputs import Reading, names
from gmrf.cli.options import Methods, Output, Plot, Seed, check_outputs
from gmrf.cli.synthetic import BOTH_HOMOPHILIES, Design, Family, GraphOption, NodesOption

USUAL_LEVELS, USUAL_CLASSES = (0.1, 0.3, 0.5, 0.7, 0.9), 5


def sweep(
    design: Design,
    reading: Reading,
    display: Display,
    graph: GraphOption = Family.spatial_power_law,
    nodes: NodesOption = 3000,
    methods: Methods = None,
    train_fraction: Annotated[float, typer.Option(help="The share of the nodes to train on.")] = 0.3,
    seeds: Annotated[int, typer.Option(min=1, help="The number of draws at each level.")] = 1,
    seed: Seed = 0,
    output: Output = None,
    plot: Plot = None,
) -> None:
    """Score the standard methods along a range of homophily, each by its gap to the best possible score.

    By default there are five classes, and from 10% to 90% of the edges join equal ones.

    \b
    Examples:
      gmrf sweep --plot gaps.png
      gmrf sweep --edges edges.csv --classes 3 --class-homophily 0.2,0.5,0.8 --seeds 5 -o runs.csv
      gmrf sweep --homophily=-0.3,0,0.5,0.9 --feature-signal 0.2 --methods LR,LP,LGC/RP
    """
    from gmrf.summary import Summary

    (knob, levels), options = design.levels(), design.options()
    if has_classes := knob == "class_homophily" or not levels:
        options["num_classes"] = design.classes or (None if design.class_shares else USUAL_CLASSES)
    options["class_homophily" if has_classes else "homophily"] = list(levels.values()) or USUAL_LEVELS
    task = "classification" if has_classes else "regression"
    estimators = gmrf.standard_methods(task, names(methods) or None, has_features=design.features > 0)
    check_outputs([design.edges], output, plot)
    with display.working("Building the graph"):
        network = design.graph(graph, nodes, reading, seed)
    options |= {"train_fraction": train_fraction, "val_fraction": 0, "num_seeds": seeds, "seed": seed}
    with interruptible():
        runs = gmrf.synthetic.sweep(network, estimators, progress=not display.quiet, **options)

    measured = runs.groupby("level")[["class_homophily", "homophily", "oracle"]].mean().dropna(axis=1)
    gaps = runs.pivot_table("gap", "level", "method", sort=False).rename_axis(columns=None)
    facts = {"nodes": network.num_nodes, "edges": network.num_edges, "seeds": seeds}
    facts["score"] = "accuracy" if has_classes else "R²"
    notes = network.notes + ((BOTH_HOMOPHILIES,) if has_classes else ())
    summary = Summary("Sweep", facts, {"sets": measured.round(3), "gaps to the oracle": gaps.round(3)}, notes)
    display.report(summary, runs.set_index("level") if output else None, output)
    if plot is not None:
        gmrf.plot.save(gmrf.plot.gaps(runs), plot)
