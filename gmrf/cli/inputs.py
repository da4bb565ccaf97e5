"""From files and options to a graph, features and labels."""

import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from gmrf.cli.options import Task

FEATURE_FILES = (".npz", ".mtx")


def _option(text: str, metavar: str) -> Any:
    return typer.Option(help=text, metavar=metavar, show_default=False)


@dataclass(frozen=True)
class Reading:
    """The options that say how to read the files. Most files need none."""

    weight: Annotated[str | None, _option("The edge list's column of weights.", "COLUMN")] = None
    edge_type: Annotated[str | None, _option("The edge list's column of edge types.", "COLUMN")] = None
    ends: Annotated[str | None, _option("The edge list's two columns of ids.", "A,B")] = None
    id_column: Annotated[str | None, _option("The node table's column of ids.", "COLUMN")] = None
    text: Annotated[str | None, _option("Columns that are categories, though they look like numbers.", "A,B")] = None
    encoding: Annotated[str, _option("Of text files. Default: utf-8.", "NAME")] = "utf-8"
    separator: Annotated[str | None, _option("The character between cells.", "CHAR")] = None
    decimal: Annotated[str | None, _option("The decimal mark: . or ,", "CHAR")] = None
    missing: Annotated[str | None, _option("Words that mean unknown. Default: NA and the like.", "A,B")] = None
    skip: Annotated[int | None, _option("Lines above the node table.", "N")] = None
    header: Annotated[bool | None, _option("Whether the node table names its columns.", "")] = None
    sheet: Annotated[str | None, _option("The workbook's sheet of nodes.", "NAME")] = None
    edge_encoding: Annotated[str | None, _option("Of the edge list, if it differs.", "NAME")] = None
    edge_skip: Annotated[int | None, _option("Lines above the edge list.", "N")] = None
    edge_header: Annotated[bool | None, _option("Whether the edge list names its columns.", "")] = None
    edge_sheet: Annotated[str | None, _option("The workbook's sheet of edges.", "NAME")] = None

    def table(
        self, path: Path, columns: Iterable[str] | None = None, text: Iterable[str] = (), repeats: bool = False
    ) -> Any:
        from gmrf.io import read_nodes

        layout = {"skip": self.skip, "header": self.header, "sheet": self.sheet}
        return read_nodes(
            path, self.id_column, columns, [*text, *names(self.text)], repeats, **layout, **self._format()
        )

    def graph(self, path: Path, nodes: Any = None) -> Any:
        """What was tidied is left in `graph.notes`, for the summary."""
        from gmrf.graph import GraphWarning
        from gmrf.io import read_graph

        ends = names(self.ends) or None
        try:
            with warnings.catch_warnings(action="ignore", category=GraphWarning):
                return read_graph(path, nodes, self.weight, self.edge_type, ends, **self.edge_options())
        except ValueError as error:
            message = str(error)
            for option in ("skip", "header", "sheet"):  # the library's names for them belong to the node table here
                message = message.replace(f"the {option} option", f"the --edge-{option} option")
            raise ValueError(message) from None

    def problem(
        self, edges: Path, nodes: Path, targets: list[str], features: str | None, task: Task, others: Sequence[str] = ()
    ) -> tuple[Any, ...]:
        """The graph, X, and tables of the `targets` and of some `others` that are no features either.

        Class labels stay as they were typed.
        """
        from gmrf.io import find_column

        chosen = None if features is None else [] if is_feature_file(features) else names(features)
        for name in (name for name in targets if name.casefold() in map(str.casefold, chosen or [])):
            raise ValueError(f"The target {name!r} cannot also be a feature.")
        columns = None if chosen is None else list(dict.fromkeys([*chosen, *targets, *others]))
        table = self.table(nodes, columns, targets if task == Task.classification else [])
        Y, rest = (table[[find_column(table.columns, name, nodes) for name in part]] for part in (targets, others))
        kept = [name for name in rest if name.casefold() in map(str.casefold, chosen or [])]
        X = (
            feature_file(features, len(table))
            if is_feature_file(features)
            else table.drop(columns=[*Y, *rest.drop(columns=kept)])
        )
        return self.graph(edges, table.index), X, Y, rest

    def targets(self, nodes: Path, target: str) -> list[str]:
        """The items of "A,B", unless that is one column's own name."""
        from gmrf.io.cells import UnknownColumn

        with suppress(UnknownColumn):
            if "," not in target or self.table(nodes, [target], [target]).shape[1]:
                return [target]
        return names(target)

    def edge_options(self) -> dict[str, Any]:
        layout = {"skip": self.edge_skip, "header": self.edge_header, "sheet": self.edge_sheet}
        return self._format() | layout | {"encoding": self.edge_encoding or self.encoding}

    def _format(self) -> dict[str, Any]:
        separator = "\t" if self.separator in ("tab", r"\t") else self.separator
        missing = {} if self.missing is None else {"missing": names(self.missing)}
        return {"encoding": self.encoding, "separator": separator, "decimal": self.decimal, **missing}


def names(listing: str | None) -> list[str]:
    """The items of "A, B"."""
    return [name.strip() for name in (listing or "").split(",") if name.strip()]


def is_feature_file(features: str | None) -> bool:
    return (features or "").lower().endswith(FEATURE_FILES)


def feature_file(path: Any, num_nodes: int) -> Any:
    from gmrf.io import read_features

    X = read_features(path)
    if X.shape[0] != num_nodes:
        raise ValueError(f"{path} has {X.shape[0]:,} rows, but the node table has {num_nodes:,}.")
    return X
