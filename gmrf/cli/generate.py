"""`gmrf generate`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

import gmrf
from gmrf.atomic import check_writable
from gmrf.cli.console import Display
from gmrf.cli.inputs import Reading
from gmrf.cli.options import Plot, Seed, check_outputs
from gmrf.cli.synthetic import BOTH_HOMOPHILIES, Design, Family, GraphOption, NodesOption


class Format(StrEnum):
    csv = "csv"
    npz = "npz"


def generate(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Where to write. It must be new or empty.")],
    design: Design,
    reading: Reading,
    display: Display,
    graph: GraphOption = Family.watts_strogatz,
    nodes: NodesOption = 10_000,
    h0: Annotated[str | None, typer.Option(metavar="A,B", help="The model's smoothness, for --homophily.")] = None,
    oracle: Annotated[
        bool | None, typer.Option(help="Write the best predictions. Default: yes, but not with --class-homophily.")
    ] = None,
    file_format: Annotated[Format, typer.Option("--format", help="A folder of tables, or one file.")] = Format.csv,
    plot: Plot = None,
    seed: Seed = 0,
) -> None:
    """Make a benchmark whose best possible score is known, or one for each level of homophily.

    \b
    Examples:
      gmrf generate data --graph spatial-power-law --classes 5 --class-homophily 0.8
      gmrf generate numbers --graph grid --homophily=-0.5,0,0.5 --feature-signal 0.3
      gmrf generate mine --edges edges.csv --h0 10 --format npz
    """
    import pandas as pd

    from gmrf.summary import Summary

    knob, levels = design.levels(h0=h0)
    oracle = knob != "class_homophily" if oracle is None else oracle
    check_outputs([design.edges], plot=plot)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ValueError(f"{folder} is in use, and will not be overwritten. Choose a new or empty folder.")
    check_writable(next(path for path in [folder / "scores.csv", folder, *folder.parents] if path.parent.exists()))

    with display.working("Drawing"):
        network = design.graph(graph, nodes, reading, seed)
        sets = {
            f"{knob}_{text}": gmrf.synthetic.generate(network, seed=seed, **design.options(), **{knob: level})
            for text, level in (levels or {"0.5": 0.5}).items()
        }
        rows = {name: _homophilies(data) | (data.oracle_scores if oracle else {}) for name, data in sets.items()}
    folder.mkdir(parents=True, exist_ok=True)
    for name, data in sets.items():
        if file_format == Format.npz:
            data.to_npz(folder / f"{name if len(sets) > 1 else 'data'}.npz", oracle)
        else:
            data.to_csv(folder / name if len(sets) > 1 else folder, oracle)
    table = pd.DataFrame.from_dict(rows, "index").rename_axis("set").dropna(axis=1, how="all")
    gmrf.write_table(table, folder / "scores.csv")
    has_classes = "class_homophily" in table
    facts: dict[str, Any] = {"nodes": network.num_nodes, "edges": network.num_edges}
    facts |= {"score": "accuracy" if has_classes else "R²"} if oracle else {}
    notes = network.notes + ((BOTH_HOMOPHILIES,) if has_classes else ())
    display.report(Summary(f"Wrote {folder}", facts, {"oracle scores" if oracle else "sets": table}, notes))
    if plot is not None:
        axes, positions = gmrf.plot.panels(len(sets)), gmrf.plot.layout(network)
        for data, ax in zip(sets.values(), axes, strict=True):
            y, title = data.y, f"homophily {data.homophily:.2f}"
            if has_classes:
                y, title = y.astype(object), f"class homophily {data.class_homophily:.2f}\nlatent {title}"
            gmrf.plot.values(network, y, positions, ax, title=title, colorbar=False)
        gmrf.plot.save(axes, plot)


def _homophilies(data: Any) -> dict[str, float]:
    return {"class_homophily": data.class_homophily, "homophily": data.homophily, "h0": data.h0}
