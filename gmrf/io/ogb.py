"""The raw folder of an Open Graph Benchmark data set: CSV files without headers, and ids from 0."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.csv

from gmrf.graph.ids import check_size
from gmrf.io.storage import reading


def read_edges(folder: Path) -> tuple[int, np.ndarray]:
    """The number of nodes, and (edges, 2) positions."""
    size, edges = _num_nodes(folder), _read(folder, "edge")
    if edges is None or edges.shape[1] != 2:
        raise ValueError(f"{folder} has no edge.csv.gz with two columns.")
    return size, edges.to_numpy()


def read_table(folder: Path) -> pd.DataFrame:
    """Columns node; x0, x1, ...; and label, or label0, label1, ... if there are several."""
    parts = [pd.DataFrame({"node": range(_num_nodes(folder))})]
    for name, prefix in [("node-feat", "x"), ("node-label", "label")]:
        if (part := _read(folder, name)) is not None:
            if len(part) != len(parts[0]):
                raise ValueError(f"{folder}: {name} has {len(part):,} rows for {len(parts[0]):,} nodes.")
            names = [f"{prefix}{number}" for number in range(part.shape[1])]
            parts.append(part.set_axis(names if len(names) > 1 else [prefix], axis=1))
    return pd.concat(parts, axis=1)


def _num_nodes(folder: Path) -> int:
    sizes = _read(folder, "num-node-list")
    if sizes is None:
        raise ValueError(f"{folder} is a folder, but not one in OGB's layout: it has no num-node-list.csv.gz.")
    if sizes.size != 1:
        raise ValueError(f"{folder} holds {sizes.size:,} graphs, and only a single graph can be read.")
    size = int(sizes.iloc[0, 0])
    check_size(size)
    return size


def _read(folder: Path, name: str) -> pd.DataFrame | None:
    for path in (place / f"{name}.{end}" for place in (folder / "raw", folder) for end in ("csv.gz", "csv")):
        if path.is_file():
            with reading(path, "CSV"):
                unnamed = pyarrow.csv.ReadOptions(autogenerate_column_names=True)
                keep_blanks = pyarrow.csv.ParseOptions(ignore_empty_lines=name != "node-label")
                return pyarrow.csv.read_csv(path, unnamed, keep_blanks).to_pandas()
    return None
