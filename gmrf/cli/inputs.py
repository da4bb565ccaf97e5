"""The options that say how to read a table or an edge list."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

FEATURE_FILES = (".npz", ".mtx")


def option(text: str, metavar: str = "COLUMN") -> Any:
    return typer.Option(help=text, metavar=metavar, show_default=False)


@dataclass(frozen=True)
class Reading:
    """The options that say how to read the files. Most files need none."""

    weight: Annotated[str | None, option("The edge list's column of weights.", "COLUMN")] = None
    edge_type: Annotated[str | None, option("The edge list's column of edge types.", "COLUMN")] = None
    ends: Annotated[str | None, option("The edge list's two columns of ids.", "A,B")] = None
    id_column: Annotated[str | None, option("The node table's column of ids.", "COLUMN")] = None
    text: Annotated[str | None, option("Columns that are categories, though they look like numbers.", "A,B")] = None
    encoding: Annotated[str, option("Of text files. Default: utf-8.", "NAME")] = "utf-8"
    separator: Annotated[str | None, option("The character between cells.", "CHAR")] = None
    decimal: Annotated[str | None, option("The decimal mark: . or ,", "CHAR")] = None
    missing: Annotated[str | None, option("Words that mean unknown. Default: NA and the like.", "A,B")] = None
    skip: Annotated[int | None, option("Lines above the node table.", "N")] = None
    header: Annotated[bool | None, option("Whether the node table names its columns.", "")] = None
    sheet: Annotated[str | None, option("The workbook's sheet of nodes.", "NAME")] = None
    edge_encoding: Annotated[str | None, option("Of the edge list, if it differs.", "NAME")] = None
    edge_skip: Annotated[int | None, option("Lines above the edge list.", "N")] = None
    edge_header: Annotated[bool | None, option("Whether the edge list names its columns.", "")] = None
    edge_sheet: Annotated[str | None, option("The workbook's sheet of edges.", "NAME")] = None

    def table(
        self,
        path: Path,
        columns: Iterable[str] | None = None,
        text: Iterable[str] = (),
        repeats: bool = False,
        **more: Any,
    ) -> Any:
        from gmrf.io import read_nodes

        layout: dict[str, Any] = {"skip": self.skip, "header": self.header, "sheet": self.sheet}
        return read_nodes(
            path, self.id_column, columns, [*text, *names(self.text)], repeats, **layout, **self._format(), **more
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
            for name in ("skip", "header", "sheet"):  # the library's names for them belong to the node table here
                message = message.replace(f"the {name} option", f"the --edge-{name} option")
            raise ValueError(message) from None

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
