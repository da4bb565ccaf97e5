"""Results on a map: in a file with the input's shapes, and as a picture."""

from pathlib import Path
from typing import Any

import gmrf
from gmrf.cli.files import Files, Nodes

USUAL_COORDINATES = ("lon", "lat"), ("longitude", "latitude"), ("easting", "northing"), ("x", "y")


def check_output(files: Files, nodes: Nodes, path: Path | None) -> None:
    """What `check_outputs` cannot know until the shapes are read."""
    from gmrf.io.map_writing import check_map_output
    from gmrf.io.maps import is_map

    if path is not None and is_map(path):
        check_map_output(path, _shapes(files, nodes))


def write_output(files: Files, nodes: Nodes, results: Any, path: Path) -> None:
    """A map gets one row for each of the input's, with the input's own columns too."""
    import pandas as pd

    from gmrf.graph.shapes import without_shapes
    from gmrf.io import TableOptions
    from gmrf.io.map_reading import read_layer
    from gmrf.io.maps import is_map, unused_name, with_shapes

    if not is_map(path):
        return gmrf.write_table(results, path)
    if len(results) > len(nodes.table):
        results = _side_by_side(results)
    given = nodes.table
    if files.is_map:
        given = without_shapes(read_layer(files.node_file, TableOptions(files.encoding, layer=files.layer)))
    own = results.rename_axis("node").reset_index()
    kept: dict[str, Any] = {}
    for name, column in given.items():
        if name not in own or _cells(column) != _cells(own[name]):
            kept[unused_name(name, [*own, *kept], "input_")] = column.array
    table = pd.concat([pd.DataFrame(kept, own.index), own], axis=1).set_index("node")
    return gmrf.write_table(with_shapes(table, _shapes(files, nodes)), path)


def places_on_page(graph: Any, nodes: Nodes, targets: list[str]) -> Any:
    """The shapes or the --coordinates; else columns that have the usual names of coordinates; else a layout."""
    from gmrf.plot.places import Places

    if nodes.places is not None:
        return Places.of(graph, nodes.own_places)
    numbers = nodes.table.drop(columns=targets, errors="ignore").select_dtypes(float).rename(columns=str.casefold)
    for pair in map(list, USUAL_COORDINATES):
        if set(pair) <= set(numbers) and (found := numbers[pair].groupby(level=0).first()).notna().all(axis=None):
            return Places.of(graph, found)
    return Places.of(graph, None)


def _shapes(files: Files, nodes: Nodes) -> Any:
    from gmrf.io.maps import as_points

    return as_points(nodes.places, None) if files.coordinates and not files.crs else nodes.places


def _cells(column: Any) -> list[Any]:
    return column.to_numpy(object, na_value=None).tolist()


def _side_by_side(results: Any) -> Any:
    """From a row for each node and target to columns such as income_std."""
    import pandas as pd

    parts = results.groupby("target", sort=False)
    return pd.concat([rows.drop(columns="target").add_prefix(f"{target}_") for target, rows in parts], axis=1)
