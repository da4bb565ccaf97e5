"""Correct & Smooth at the size of ogbn-arxiv, beside PyTorch Geometric's 50 + 50 steps on a CSR adjacency."""

import argparse
from functools import partial

import numpy as np
import torch
from scipy.special import softmax
from torch_geometric.nn.models import CorrectAndSmooth
from torch_geometric.utils import to_torch_csr_tensor

from benchmarks.harness import communities, race
from gmrf.inference import correct_and_smooth


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=170_000)
    graph, classes = communities(parser.parse_args().nodes, inside=0.3)
    rng = np.random.default_rng(1)
    base = softmax(2 * (2 * np.eye(40)[classes] + rng.normal(size=(graph.num_nodes, 40))), axis=1)
    known = rng.random(graph.num_nodes) < 0.54
    adjacency = to_torch_csr_tensor(graph.to_pyg().edge_index, size=graph.num_nodes)
    soft, given = (
        torch.tensor(base, dtype=torch.float32),
        (torch.tensor(classes[known]), torch.tensor(known), adjacency),
    )

    def peer(model: CorrectAndSmooth) -> np.ndarray:
        return model.smooth(model.correct(soft, *given), *given).numpy()

    def accuracies(*scores: np.ndarray) -> str:
        return "accuracy " + " and ".join(f"{np.mean((s.argmax(axis=1) == classes)[~known]):.4f}" for s in scores)

    for alpha, scale in [(0.8, "auto"), (0.98, "auto"), (0.98, 1.0)]:
        ours = partial(correct_and_smooth, graph, base, np.where(known, classes, np.nan), alpha, 0.8, scale)
        model = CorrectAndSmooth(50, alpha, 50, 0.8, autoscale=scale == "auto")
        race(f"correction α = {alpha}, scale {scale}", ours, partial(peer, model), accuracies)


if __name__ == "__main__":
    main()
