"""Arguments that several commands share."""

import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from gmrf.atomic import check_writable


class Task(StrEnum):
    auto = "auto"
    regression = "regression"
    classification = "classification"


Edges = Annotated[Path, typer.Argument(metavar="EDGES", help="An edge list, or another graph file.")]
Nodes = Annotated[Path, typer.Argument(metavar="NODES", help="A table with one row for each node.")]
Features = Annotated[
    str | None,
    typer.Option(
        metavar="A,B",
        help='Columns to use, "" for none, or a sparse .npz whose rows follow NODES. Default: all other columns.',
    ),
]
TaskOption = Annotated[Task, typer.Option(help="auto: numbers are regressed, and text is classified.")]
Output = Annotated[
    Path | None, typer.Option("--output", "-o", help="A .csv, .tsv, .parquet or .xlsx file. Default: stdout.")
]
MapOutput = Annotated[
    Path | None,
    typer.Option(
        "--output",
        "-o",
        help="A .csv, .tsv, .parquet or .xlsx file; or, with the shapes, a .gpkg or .geojson. Default: stdout.",
    ),
]
Methods = Annotated[
    str | None, typer.Option(metavar="A,B", help="Such as LP,LR,LGC/RP,GCN,C&S,default. Default: all that apply.")
]
Plot = Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the result: .png, .svg or .pdf.")]
Seed = Annotated[int, typer.Option(min=0, help="The seed of everything random.")]


def expanded(command: Callable[..., None]) -> Callable[..., None]:
    """Replace each dataclass parameter of `command` by that class's fields, so commands can share options."""
    parameters = inspect.signature(command).parameters
    groups = {name: p.annotation for name, p in parameters.items() if is_dataclass(p.annotation)}
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}  # type: ignore[arg-type]

    @wraps(command)
    def wrapper(**values: Any) -> None:
        built = {name: group(**{f: values.pop(f) for f in fields[name]}) for name, group in groups.items()}  # type: ignore[operator]
        command(**values, **built)

    flat = [p for name, p in parameters.items() if name not in groups]
    flat += [p for group in fields.values() for p in group.values()]
    wrapper.__signature__ = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in flat])  # type: ignore[attr-defined]
    wrapper.__annotations__ = {p.name: p.annotation for p in flat}
    return wrapper


def check_outputs(
    inputs: list[Any],
    table: Path | None = None,
    plot: Path | None = None,
    model: Path | None = None,
    draws: Path | None = None,
    may_be_map: bool = False,
) -> None:
    """Before any work is done: refuse to write over an input, twice to one file, or where it cannot be done."""
    from gmrf.io.maps import is_map
    from gmrf.io.writing import table_format

    taken = [Path(path) for path in inputs if path and Path(path).exists()]
    written: set[Path] = set()
    for output in filter(None, [table, plot, model, draws]):
        if output.exists() and any(output.samefile(path) or output.is_relative_to(path) for path in taken):
            raise ValueError(f"{output} is an input, and will not be overwritten. Choose another name.")
        if output.resolve() in written:
            raise ValueError(f"{output} is given for two outputs.")
        check_writable(output)
        written.add(output.resolve())
    for path in filter(None, [None if may_be_map and table and is_map(table) else table, draws]):
        table_format(path)
    if plot is not None and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ValueError(f"--plot takes a .png, .svg or .pdf file, not {plot}.")
