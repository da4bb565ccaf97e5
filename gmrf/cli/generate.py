"""`gmrf generate`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

import gmrf
from gmrf.atomic import check_writable
from gmrf.cli.console import Display
from gmrf.cli.inputs import Reading, names
from gmrf.cli.options import Plot, Seed, check_outputs

NUM_BLOCKS, SHARE_BETWEEN_BLOCKS = 10, 0.05


class Family(StrEnum):
    watts_strogatz = "watts-strogatz"
    barabasi_albert = "barabasi-albert"
    block_model = "block-model"
    grid = "grid"
    geometric = "geometric"
    nearest_neighbours = "nearest-neighbours"


class Format(StrEnum):
    csv = "csv"
    npz = "npz"


def generate(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Where to write. It must be new or empty.")],
    reading: Reading,
    display: Display,
    graph: Annotated[Family, typer.Option(help="The kind of random graph.")] = Family.watts_strogatz,
    nodes: Annotated[int, typer.Option(min=10, help="Its size. A grid takes the nearest square.")] = 10_000,
    degree: Annotated[int, typer.Option(min=2, help="Its mean degree, roughly. A grid has 4.")] = 6,
    edges: Annotated[Path | None, typer.Option(metavar="FILE", help="Your own graph, not a random one.")] = None,
    features: Annotated[int, typer.Option(min=0, help="The number of features.")] = 4,
    homophily: Annotated[
        str | None,
        typer.Option(metavar="A,B", help="The outcome's correlation across edges, or several. Default: 0.5."),
    ] = None,
    h0: Annotated[str | None, typer.Option(metavar="A,B", help="The model's smoothness, in place of that.")] = None,
    classes: Annotated[int | None, typer.Option(min=2, help="Cut the outcome into this many classes.")] = None,
    file_format: Annotated[Format, typer.Option("--format", help="A folder of tables, or one file.")] = Format.csv,
    plot: Plot = None,
    seed: Seed = 0,
) -> None:
    """Make a benchmark whose best possible score is known, or a sweep of them over homophily.

    \b
    Examples:
      gmrf generate data --homophily 0.7
      gmrf generate sweep --graph grid --homophily=-0.5,0,0.5 --classes 3
      gmrf generate mine --edges edges.csv --h0 10 --format npz
    """
    import pandas as pd

    from gmrf.summary import Summary

    if homophily is not None and h0 is not None:
        raise ValueError("Give --homophily or --h0, not both.")
    knob = "homophily" if h0 is None else "h0"
    levels = _levels(knob, h0 or homophily or "0.5")
    check_outputs([edges], plot=plot)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ValueError(f"{folder} is in use, and will not be overwritten. Choose a new or empty folder.")
    check_writable(next(path for path in [folder / "scores.csv", folder, *folder.parents] if path.parent.exists()))

    with display.working("Drawing"):
        network = reading.graph(edges) if edges else _random_graph(graph, nodes, degree, seed)
        sets = {
            f"{knob}_{text}": gmrf.synthetic.generate(
                network, features, num_classes=classes, seed=seed, **{knob: level}
            )
            for text, level in levels.items()
        }
        rows = {name: {"homophily": data.homophily, "h0": data.h0, **data.oracle_scores} for name, data in sets.items()}
    folder.mkdir(parents=True, exist_ok=True)
    for name, data in sets.items():
        if file_format == Format.npz:
            data.to_npz(folder / f"{name if len(sets) > 1 else 'data'}.npz")
        else:
            data.to_csv(folder / name if len(sets) > 1 else folder)
    table = pd.DataFrame.from_dict(rows, "index").rename_axis("set")
    gmrf.write_table(table, folder / "scores.csv")
    facts = {"nodes": network.num_nodes, "edges": network.num_edges, "score": "accuracy" if classes else "R²"}
    display.report(Summary(f"Wrote {folder}", facts, {"oracle scores": table}, network.notes))
    if plot is not None:
        axes, positions = gmrf.plot.panels(len(sets)), gmrf.plot.layout(network)
        for data, ax in zip(sets.values(), axes, strict=True):
            gmrf.plot.values(network, data.y, positions, ax, title=f"homophily {data.homophily:.2f}", colorbar=False)
        gmrf.plot.save(axes, plot)


def _levels(knob: str, listing: str) -> dict[str, Any]:
    try:
        return {text: float(text) for text in names(listing) or [listing]}
    except ValueError:
        raise ValueError(f"--{knob} takes numbers with commas between them, not {listing!r}.") from None


def _random_graph(family: Family, size: int, degree: int, seed: int) -> Any:
    import numpy as np

    match family:
        case Family.watts_strogatz:
            return gmrf.synthetic.watts_strogatz(size, degree // 2 * 2, seed=seed)
        case Family.barabasi_albert:
            return gmrf.synthetic.barabasi_albert(size, degree // 2, seed)
        case Family.block_model:
            sizes = np.bincount(np.arange(size) % NUM_BLOCKS)
            shares = (1 - SHARE_BETWEEN_BLOCKS) * NUM_BLOCKS * np.eye(NUM_BLOCKS) + SHARE_BETWEEN_BLOCKS
            return gmrf.synthetic.block_model(sizes.tolist(), (degree / size * shares).clip(max=1), seed)
        case Family.grid:
            return gmrf.synthetic.grid(round(size**0.5))
        case Family.geometric:
            return gmrf.synthetic.geometric(size, degree, seed)
        case Family.nearest_neighbours:
            return gmrf.synthetic.nearest_neighbours(size, degree - 1, seed)
