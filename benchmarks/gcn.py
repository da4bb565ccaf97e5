"""One full-batch training epoch of a GCN, beside PyTorch Geometric on a CSR matrix.

    python -m benchmarks.gcn

Both start from the same weights and take the same Adam steps in float32, so their losses must agree. PyG gets
its adjacency normalised ahead. Ours is the loop that `fit` runs, with its held-out check every fifth step, and
each timing includes propagating the inputs once.
"""

import warnings
from collections.abc import Callable
from itertools import pairwise

import numpy as np
import torch
from scipy.sparse import eye_array
from torch_geometric.nn import GCNConv

import gmrf
from benchmarks.harness import GRAPHS, parser, race
from gmrf.graph.operators import normalized_adjacency
from gmrf.networks import GCN, Network
from gmrf.networks.estimator import CHECK_EVERY, prepared_inputs
from gmrf.networks.network import device_rows
from gmrf.networks.objectives import NodeLoss
from gmrf.networks.training import Schedule, train

EPOCHS, LEARNING_RATE = 20, 0.01
FEATURES, WIDTH, CLASSES = 64, 64, 8


def ours(graph: gmrf.Graph, X: np.ndarray, classes: np.ndarray, start: Network) -> Callable[[], float]:
    neighbourhood, rows, enter = (start.neighbourhood(graph), device_rows(graph, X), normalized_adjacency(graph).enter)
    targets, mask = enter(classes.astype(np.int32)), enter(np.ones(len(X), bool))

    def run() -> float:
        objective = NodeLoss(neighbourhood, prepared_inputs(start.layers[0], neighbourhood, rows), targets, mask, mask)
        return float(train(start, objective, Schedule(LEARNING_RATE, 0.0, EPOCHS, EPOCHS, CHECK_EVERY)).held_out_loss)

    return run


def peer(graph: gmrf.Graph, X: np.ndarray, classes: np.ndarray, start: Network) -> Callable[[], float]:
    scale = (graph.degrees + 1) ** -0.5
    A = ((graph.adjacency + eye_array(len(X))) * scale * scale[:, None]).tocsr().astype(np.float32)
    with warnings.catch_warnings(action="ignore"):  # that sparse tensors are in beta
        adjacency = torch.sparse_csr_tensor(A.indptr, A.indices, A.data, A.shape)
    widths = [FEATURES, *(len(layer.bias) for layer in start.layers)]
    layers = torch.nn.ModuleList(GCNConv(*sizes, normalize=False) for sizes in pairwise(widths))

    def loss() -> torch.Tensor:
        rows = torch.from_numpy(X)
        for layer in layers[:-1]:
            rows = layer(rows, adjacency).relu()
        return torch.nn.functional.cross_entropy(layers[-1](rows, adjacency), torch.from_numpy(classes))

    def run() -> float:
        for layer, own in zip(layers, start.layers, strict=True):
            layer.lin.weight.data, layer.bias.data = (
                torch.tensor(np.array(own.weight).T.copy()),
                torch.zeros(len(own.bias)),
            )
        optimiser = torch.optim.Adam(layers.parameters(), LEARNING_RATE, betas=(0.9, 0.99))
        for _ in range(EPOCHS):
            optimiser.zero_grad()
            loss().backward()
            optimiser.step()
        with torch.no_grad():
            return float(loss())

    return run


def main() -> None:
    command = parser(__doc__, [4000, 50_000], ["map", "power-law"])
    command.add_argument("--depths", type=int, nargs="+", default=[2, 3])
    arguments = command.parse_args()
    print(f"{EPOCHS} epochs; {FEATURES} features, width {WIDTH}, {CLASSES} classes; {torch.get_num_threads()} threads")
    for size in arguments.nodes:
        for kind in arguments.graphs:
            graph = GRAPHS[kind](size)
            X = np.random.default_rng(0).normal(size=(graph.num_nodes, FEATURES)).astype(np.float32)
            classes = (graph.adjacency @ X[:, :CLASSES]).argmax(axis=1)
            for depth in arguments.depths:
                problem = graph, X, classes, GCN(depth=depth, width=WIDTH).build(FEATURES, CLASSES)
                name = f"{kind}, {graph.num_nodes:,} nodes, depth {depth}"
                race(name, ours(*problem), peer(*problem), "losses {:.4f} and {:.4f}".format, repeats=2)


if __name__ == "__main__":
    main()
