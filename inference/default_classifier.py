"""`GraphClassifier()` beside PyTorch Geometric's GCN and its MLP with Correct & Smooth.

Every method is given the labels of `train` and `val`. The peers have two layers of 64 and train for 200 epochs.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from sklearn.metrics import roc_auc_score
from torch_geometric.nn import GCN, MLP, CorrectAndSmooth

import gmrf
from inference import protocol

SETS = ["cora", "citeseer", "wisconsin", "minesweeper"]


def ours(graph: gmrf.Graph, X: sparse.csr_array, y: np.ndarray) -> np.ndarray:
    return gmrf.GraphClassifier().fit(graph, X, y).predict_proba()


def trained(network: torch.nn.Module, inputs: tuple, y: np.ndarray) -> torch.Tensor:
    labels = torch.tensor(np.nan_to_num(y, nan=-1)).long()
    optimiser = torch.optim.Adam(network.parameters(), lr=0.01, weight_decay=5e-4)
    for _ in range(200):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(network(*inputs), labels, ignore_index=-1).backward()
        optimiser.step()
    return network.eval()(*inputs).softmax(dim=1).detach()


def gcn(graph: gmrf.Graph, X: sparse.csr_array, y: np.ndarray) -> np.ndarray:
    network = GCN(X.shape[1], 64, 2, int(np.nanmax(y)) + 1, dropout=0.5, cached=True)
    return trained(network, (torch.tensor(X.toarray()).float(), graph.to_pyg().edge_index), y).numpy()


def mlp_with_correct_and_smooth(graph: gmrf.Graph, X: sparse.csr_array, y: np.ndarray) -> np.ndarray:
    network = MLP([X.shape[1], 64, int(np.nanmax(y)) + 1], dropout=0.5, norm=None)
    scores = trained(network, (torch.tensor(X.toarray()).float(),), y)
    known, steps = ~np.isnan(y), CorrectAndSmooth(50, 0.8, 50, 0.8)
    given = torch.tensor(y[known]).long(), torch.tensor(known), graph.to_pyg().edge_index
    scores = steps.smooth(steps.correct(scores, *given), *given).numpy() + 1e-12
    return scores / scores.sum(axis=1, keepdims=True)


METHODS = {"GraphClassifier": ours, "PyG GCN": gcn, "PyG MLP + C&S": mlp_with_correct_and_smooth}


def calibration_error(probabilities: np.ndarray, truth: np.ndarray) -> float:
    """The mean gap between confidence and accuracy, in 15 bins of equal width."""
    confidence, is_right = probabilities.max(axis=1), probabilities.argmax(axis=1) == truth
    return np.abs(np.bincount((15 * confidence).clip(max=14).astype(int), confidence - is_right)).sum() / len(truth)


def study(folder: Path, splits: int) -> pd.DataFrame:
    graph, table = protocol.load(folder)
    X, y, rows = (sparse.csr_array(sparse.load_npz(folder / "features.npz")), table["class"].to_numpy(float), [])
    for _, part in table.filter(like="split").iloc[:, :splits].items():
        given, test = np.where(part.isin(["train", "val"]), y, np.nan), (part == "test").to_numpy()
        for name, method in METHODS.items():
            torch.manual_seed(0)
            probabilities = method(graph, X, given)[test]
            row = {"method": name, "accuracy": np.mean(probabilities.argmax(axis=1) == y[test])}
            if probabilities.shape[1] == 2:
                row["ROC AUC"] = roc_auc_score(y[test], probabilities[:, 1])
            rows.append(row | {"calibration error": calibration_error(probabilities, y[test])})
    return pd.DataFrame(rows).groupby("method", sort=False).mean()


def main() -> None:
    parser = protocol.parser(__doc__)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    arguments = parser.parse_args()
    for name in arguments.sets:
        print(f"{name}\n{study(arguments.data / name, arguments.splits).round(3)}\n", flush=True)


if __name__ == "__main__":
    main()
