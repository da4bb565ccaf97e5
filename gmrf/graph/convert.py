"""Edges from the objects of other libraries, and back. `Graph` calls these, so they know only its parts."""

import importlib
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from gmrf.checks import as_numpy, unmasked
from gmrf.graph.build import Edges
from gmrf.graph.ids import as_ids, as_nodes, check_size, locate

Parts = dict[Hashable, sparse.csr_array]  # W for each edge type, or under None if the edges have no types


def optional(package: str, purpose: str, extra: str | None = None) -> Any:
    try:
        return importlib.import_module(package)
    except ModuleNotFoundError as error:
        source = f", from the extra gmrf[{extra}]" if extra else ""
        raise ImportError(f"{purpose} needs {package}{source}: pip install {package}") from error


def from_adjacency(W: Any, nodes: Any) -> Edges:
    W = W if sparse.issparse(W) or isinstance(W, pd.DataFrame) else np.asarray(unmasked(W))
    if W.ndim != 2 or W.shape[0] != W.shape[1]:
        raise ValueError(f"W must be square, not {W.shape}. For a list of edges, use Graph.from_edges.")
    check_size(W.shape[0])
    if isinstance(W, pd.DataFrame):
        labels = [as_nodes(axis, "W") for axis in W.axes if not isinstance(axis, pd.RangeIndex)]
        if len(labels) == 2:
            W = W.iloc[:, locate(labels[1], labels[0], "W's index", "its columns")]
        if labels:
            edges = from_adjacency(W.to_numpy(), labels[0])
            return edges.among(None if nodes is None else as_nodes(nodes), "W")
    if not sparse.issparse(W) and not np.iscomplexobj(W):
        W = np.asarray(W, np.float64)
    entries = sparse.csr_array(W, copy=True)
    entries.sum_duplicates()
    return Edges.of_matrix(entries.tocoo(copy=False)).named(nodes)


def from_networkx(network: Any, weight: str | None, edge_type: str | None) -> Edges:
    position = {node: row for row, node in enumerate(network)}
    edges = list(network.edges(data=True))
    pairs = np.array([(position[u], position[v]) for u, v, _ in edges], np.int64).reshape(-1, 2)
    if weight not in (None, "weight") and edges and not any(weight in data for *_, data in edges):
        raise ValueError(f"No edge has an attribute called {weight!r}.")
    weights = None if weight is None else [data.get(weight, 1) for *_, data in edges]
    types = None if edge_type is None else [data.get(edge_type) for *_, data in edges]
    return Edges(as_nodes(position), pairs, weights, types, network.is_directed())


def to_networkx(nodes: pd.Index, parts: Parts) -> Any:
    networkx = optional("networkx", "Graph.to_networkx")
    network = networkx.Graph() if None in parts else networkx.MultiGraph()
    ids = nodes.tolist()
    network.add_nodes_from(ids)
    for name, W in parts.items():
        upper = sparse.triu(W, format="coo")
        edges = zip(upper.row.tolist(), upper.col.tolist(), upper.data.tolist(), strict=True)
        attributes = {} if name is None else {"type": name}
        network.add_weighted_edges_from(((ids[i], ids[j], weight) for i, j, weight in edges), **attributes)
    return network


def from_pyg(data: Any, nodes: Any, weight: str | None) -> Edges:
    edge_index = np.asarray(as_numpy(getattr(data, "edge_index", data if hasattr(data, "shape") else None)))
    if edge_index.ndim != 2 or len(edge_index) != 2:
        raise ValueError(f"Expected a Data object or an edge_index of shape (2, edges), not {edge_index.shape}.")
    nodes = None if nodes is None else as_ids(nodes)
    size = getattr(data, "num_nodes", None) or (edge_index.max(initial=-1) + 1 if nodes is None else len(nodes))
    weights, types = (as_numpy(getattr(data, name or "", None)) for name in (weight, "edge_type"))
    if weights is None and weight not in (None, "edge_weight"):
        raise ValueError(f"The Data object has no attribute called {weight!r}.")
    unused = [name for name in ("edge_attr", "weight") if getattr(data, name, None) is not None]
    notes = tuple(
        f"Left out the Data object's {name}. If it is one weight for each edge, pass weight={name!r}; "
        "to use one of its columns, set data.edge_weight to that; to ignore it, pass weight=None."
        for name in (unused if weight == "edge_weight" else [])
    )
    weights = np.ravel(weights) if np.shape(weights)[1:] == (1,) else weights
    edges = Edges.numbered(int(size), edge_index.T).named(nodes)
    return edges._replace(weights=weights, types=types, directed=True, notes=notes)


def to_pyg(nodes: pd.Index, by_type: Parts) -> Any:
    Data = optional("torch_geometric", "Graph.to_pyg").data.Data
    import torch

    parts = [W.tocoo() for W in by_type.values()]
    edge_index = np.hstack([part.coords for part in parts]).astype(np.int64)
    data = Data(edge_index=torch.from_numpy(edge_index), num_nodes=len(nodes))
    weights = np.concatenate([part.data for part in parts])
    if (weights != 1).any():
        data.edge_weight = torch.tensor(weights, dtype=torch.get_default_dtype())
    if None not in by_type:
        data.edge_type = torch.from_numpy(np.repeat(range(len(parts)), [part.nnz for part in parts]))
    return data


def from_libpysal(weights: Any) -> Edges:
    """From either of libpysal's classes: `weights.W`, or the newer `graph.Graph`."""
    if hasattr(weights, "unique_ids"):
        ids, neighbours, values = weights.unique_ids, weights.neighbors, weights.weights
    else:
        ids, neighbours, values = weights.id_order, weights.neighbors, weights.weights
        if weights.transform in "RV":  # rescaled row by row, but a W remembers its originals
            values = weights.transformations["O"]
    position = {node: row for row, node in enumerate(ids)}
    rows = np.repeat(np.arange(len(ids)), [len(neighbours[node]) for node in ids])
    columns = np.array([position[other] for node in ids for other in neighbours[node]], np.int64)
    entries = np.array([value for node in ids for value in values[node]], np.float64)
    W = sparse.csr_array((entries, (rows, columns)), shape=(len(ids), len(ids)))
    W.eliminate_zeros()
    return Edges.of_matrix(_unstandardised(W).tocoo()).named(ids)


def _unstandardised(P: sparse.csr_array) -> sparse.csr_array:
    """The symmetric W with P = D⁻¹W, if P's rows sum to 1 and there is one; otherwise P.

    Symmetry means dᵢPᵢⱼ = dⱼPⱼᵢ, which fixes the degrees along a spanning forest. Each component's scale is
    lost, and cancels in S; it is chosen so that the largest weight is 1.
    """
    from scipy.sparse import csgraph

    size = P.shape[0]
    rows = np.repeat(np.arange(size), np.diff(P.indptr))
    if not (P.nnz and (P.data > 0).all() and np.allclose(P.sum(axis=1)[rows], 1)):
        return P
    if np.allclose(P.data * np.diff(P.indptr)[rows], 1):  # from 0/1 weights, symmetric or not
        return P.sign()

    mutual = P.multiply(P.T)
    count, component = csgraph.connected_components(mutual, directed=False)
    roots = np.unique(component, return_index=True)[1]
    _, parent, _ = csgraph.dijkstra(mutual, indices=roots, return_predecessors=True, unweighted=True, min_only=True)
    parent[roots] = roots
    children = np.flatnonzero(parent != np.arange(size))
    log_degree = np.zeros(size)
    if len(children):
        log_degree[children] = np.log(P[parent[children], children] / P[children, parent[children]])
    while (parent != parent[parent]).any():  # sum the ratios up to the root, doubling the reach each time
        log_degree, parent = log_degree + log_degree[parent], parent[parent]

    log_weight = np.log(P.data) + log_degree[rows]
    largest = np.full(count, -np.inf)
    np.maximum.at(largest, component[rows], log_weight)
    W = sparse.csr_array((np.exp(log_weight - largest[component[rows]]), P.indices, P.indptr), shape=P.shape)
    is_symmetric = np.allclose(W[rows, P.indices], W[P.indices, rows], atol=0)
    return W if is_symmetric else P


def to_libpysal(nodes: pd.Index, adjacency: sparse.csr_array) -> Any:
    libpysal = optional("libpysal", "Graph.to_libpysal")
    ids, W = nodes.tolist(), adjacency.tolil()
    neighbours = {node: [ids[column] for column in row] for node, row in zip(ids, W.rows, strict=True)}
    return libpysal.weights.W(neighbours, dict(zip(ids, W.data, strict=True)), ids, silence_warnings=True)
