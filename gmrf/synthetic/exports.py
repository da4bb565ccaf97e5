"""A graph's edges as a table, and arrays that files can hold."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import triu

from gmrf.graph import Graph


def edge_table(graph: Graph) -> pd.DataFrame:
    """The rows at each edge's ends, with its weight and type if the graph has them."""
    parts = {kind: triu(W, format="coo") for kind, W in (graph.adjacency_by_type or {"": graph.adjacency}).items()}
    table = pd.concat(
        pd.DataFrame({"source": W.row, "target": W.col, "weight": W.data, "type": kind}) for kind, W in parts.items()
    )
    return table.loc[:, [True, True, (table.weight != 1).any(), bool(graph.edge_types)]]


def plain(values: Any) -> np.ndarray:
    """Text in place of Python objects, which an .npz could hold only as a pickle."""
    array = np.asarray(values)
    return array.astype(str) if array.dtype == object else array
