"""The files of a job on node values: an edge list and a node table, or one map."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

import gmrf
from gmrf.cli.inputs import Reading, feature_file, is_feature_file, names, option
from gmrf.cli.options import Task

Contiguity = StrEnum("Contiguity", "queen rook intersects")


@dataclass(frozen=True)
class Nodes:
    """A node table as it was read.

    Attributes:
        table: its columns, without the `places`.
        places: in the same rows, a GeoSeries or a table of two coordinates; None if the file has neither.
        notes: what was left out.
    """

    table: Any
    places: Any
    notes: tuple[str, ...] = ()

    @property
    def own_places(self) -> Any:
        """One for each node: the first, where a node has a row for each time."""
        return None if self.places is None else self.places[~self.places.index.duplicated()]


@dataclass(frozen=True, kw_only=True)
class Files(Reading):
    first: Annotated[
        Path,
        typer.Argument(
            metavar="EDGES|MAP",
            help="An edge list or another graph file. Or, alone: a .gpkg, .shp or .geojson, or a table of points.",
        ),
    ]
    second: Annotated[Path | None, typer.Argument(metavar="[NODES]", help="The table of the edge list's nodes.")] = None
    coordinates: Annotated[str | None, option("A table's columns that place its points, such as lon,lat.", "X,Y")] = (
        None
    )
    crs: Annotated[str | None, option("Such as EPSG:4326, if the file has none or a wrong one.", "CODE")] = None
    layer: Annotated[str | None, option("The GeoPackage's layer.", "NAME")] = None
    contiguity: Annotated[
        Contiguity | None,
        typer.Option(help="What neighbouring polygons share: a vertex (the default), a side, or any point."),
    ] = None
    neighbours: Annotated[int | None, option("How many others each point is joined to. Default: 8.", "N")] = None

    @property
    def paths(self) -> list[Path | None]:
        return [self.first, self.second]

    @property
    def node_file(self) -> Path:
        return self.second or self.first

    @property
    def is_map(self) -> bool:
        from gmrf.io.maps import is_map

        return is_map(self.node_file)

    def nodes(self, columns: Iterable[str] | None = None, text: Iterable[str] = (), repeats: bool = False) -> Nodes:
        """Coordinates are among the table's columns only if they are asked for."""
        from gmrf.graph.shapes import shapes_of, without_shapes
        from gmrf.io import find_column
        from gmrf.io.maps import as_points

        self._check()
        pair, path = names(self.coordinates), self.node_file
        columns = None if columns is None else list(columns)
        more = {"coordinates": pair, "layer": self.layer, "crs": self.crs}
        table = self.table(path, None if columns is None else [*columns, *pair], text, repeats, **more)
        if not pair:
            return Nodes(without_shapes(table), shapes_of(table))
        places = table[[find_column(table.columns, name, path) for name in pair]]
        if words := places.select_dtypes(exclude=float).columns.tolist():
            raise ValueError(f"--coordinates takes columns of numbers, and {words[0]!r} of {path} holds text.")
        table = table.drop(columns=places.columns.difference(columns or []))
        return Nodes(table, as_points(places, self.crs) if self.crs else places)

    def graph_of(self, nodes: Nodes) -> Any:
        from gmrf.graph.points import may_be_degrees
        from gmrf.graph.shapes import NO_CRS, shapes_of
        from gmrf.graph.wild_values import reported

        if self.second is not None:
            return self.graph(self.first, nodes.table.index.unique())
        places, count = nodes.own_places, 8 if self.neighbours is None else self.neighbours
        if shapes_of(places) is not None:
            graph = gmrf.Graph.from_geometries(places, str(self.contiguity or "queen"), count)
        else:
            graph = gmrf.Graph.from_coordinates(places, count)
            assert graph.points is not None
            if not graph.points.geographic and may_be_degrees(graph.points.coordinates):
                graph = replace(graph, notes=graph.notes + reported([NO_CRS]))
        if (self.neighbours if graph.points is None else self.contiguity) is not None:
            raise ValueError("--contiguity is for polygons and lines, and --neighbours for points.")
        return graph

    def problem(
        self, targets: list[str], features: str | None, task: Task, others: Sequence[str] = ()
    ) -> tuple[Nodes, Any, Any, Any]:
        """The nodes, X, and tables of the `targets` and of some `others` that are no features either.

        Class labels stay as they were typed.
        """
        from gmrf.io import find_column

        chosen = None if features is None else [] if is_feature_file(features) else names(features)
        for name in (name for name in targets if name.casefold() in map(str.casefold, chosen or [])):
            raise ValueError(f"The target {name!r} cannot also be a feature.")
        columns = None if chosen is None else list(dict.fromkeys([*chosen, *targets, *others]))
        nodes = self.nodes(columns, targets if task == Task.classification else [])
        table = nodes.table
        Y, rest = (
            table[[find_column(table.columns, name, self.node_file) for name in part]] for part in (targets, others)
        )
        if is_feature_file(features):
            return nodes, feature_file(features, len(table)), Y, rest
        kept = [name for name in rest if name.casefold() in map(str.casefold, chosen or [])]
        X = table.drop(columns=[*Y, *rest.drop(columns=kept)])
        if chosen is None and (self.is_map or self.second is None) and (labels := _labels(X)):
            note = f"Left out columns that name the shapes: {', '.join(labels)}. To use them, give --features."
            return replace(nodes, notes=(note,)), X.drop(columns=labels), Y, rest
        return nodes, X, Y, rest

    def targets(self, target: str) -> list[str]:
        """The items of "A,B", unless that is one column's own name."""
        from gmrf.io.cells import UnknownColumn

        with suppress(UnknownColumn):
            if "," not in target or self.nodes([target], [target]).table.shape[1]:
                return [target]
        return names(target)

    def _check(self) -> None:
        """An option that would do nothing is a mistake."""
        pair = names(self.coordinates)
        if self.coordinates is not None and (self.is_map or len(pair) != 2 or pair[0].casefold() == pair[1].casefold()):
            raise ValueError("--coordinates takes two columns, such as lon,lat, of a table that has no shapes.")
        if not (self.is_map or pair or self.second):
            self.first.stat()
            raise ValueError(
                f"{self.first} alone gives no graph. Give an edge list and then a node table, or a map (.gpkg, .shp, "
                ".geojson), or a table of points with --coordinates."
            )
        idle = {
            "--layer is for a GeoPackage": self.layer and not self.is_map,
            "--crs is for a map, or for --coordinates": self.crs and not (self.is_map or pair),
            "--weight, --edge-type and --ends are for an edge list": not self.second
            and (self.weight or self.edge_type or self.ends),
            "--contiguity and --neighbours are for a map with no edge list": self.second
            and (self.contiguity or self.neighbours),
        }
        for rule in filter(idle.get, idle):
            raise ValueError(f"{rule}.")


def _labels(X: Any) -> list[str]:
    """A map comes with names and codes, which differ from shape to shape and say nothing of one that is new."""
    from gmrf.io.id_columns import is_like_an_id

    def is_label(name: str, column: Any) -> bool:
        is_code = column.dtype.kind != "f" or (is_like_an_id(name) and (column.dropna() % 1 == 0).all())
        return is_code and column.nunique() > len(column) / 2

    return [name for name, column in X.items() if is_label(name, column)]
