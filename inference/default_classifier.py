"""`GraphClassifier()` on real graphs, beside our other methods and label spreading.

Every method is given the same labels: those of `train` and `val`, unless a case says otherwise.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.metrics import roc_auc_score

import gmrf
from inference import protocol

SETS = ["cora", "citeseer", "wisconsin", "chameleon_filtered", "minesweeper", "tolokers", "lastfm_asia"]


class Split(NamedTuple):
    graph: gmrf.Graph
    X: Any
    y: np.ndarray
    train: np.ndarray
    test: np.ndarray

    @property
    def problem(self) -> tuple[gmrf.Graph, Any, np.ndarray]:
        return self.graph, self.X, np.where(self.train, self.y, np.nan)


def splits(folder: Path, count: int, case: str = "supplied") -> Iterator[Split]:
    """The `case` is "supplied"; "noise", with shuffled classes; labels for each class, as "20"; or a share, as "5%"."""
    graph, table = protocol.load(folder)
    X = sparse.csr_array(sparse.load_npz(folder / "features.npz")) if (folder / "features.npz").exists() else None
    y, supplied = table["class"].to_numpy(float), table.filter(like="split")
    for seed in range(min(count, supplied.shape[1]) if case == "supplied" else count):
        rng = np.random.default_rng(seed)
        if case in ("supplied", "noise") and supplied.size:
            part = supplied.iloc[:, seed % supplied.shape[1]]
            train, test = part.isin(["train", "val"]).to_numpy(), (part == "test").to_numpy()
        else:
            draws = pd.Series(rng.random(len(y)))
            few = draws.groupby(y).rank() <= int(case) if case.isdigit() else None
            train = (draws < (0.05 if case == "noise" else float(case[:-1]) / 100) if few is None else few).to_numpy()
            test = ~train
        classes = y[np.argsort(rng.random(len(y)))] if case == "noise" else y
        yield Split(graph, X, classes, train, (~train if case == "noise" else test) & ~np.isnan(classes))


def label_spreading(graph: gmrf.Graph, _: Any, y: np.ndarray) -> np.ndarray:
    """Zhou et al. (2004) at α = 0.9, written apart from the package."""
    scale = sparse.diags_array(graph.adjacency.sum(axis=1).clip(1e-12) ** -0.5)
    scores = seeds = 1.0 * (y[:, None] == np.unique(y[~np.isnan(y)]))
    for _ in range(100):
        scores = 0.9 * (scale @ (graph.adjacency @ (scale @ scores))) + 0.1 * seeds
    return (scores + 1e-30) / (scores + 1e-30).sum(axis=1, keepdims=True)


def calibration_error(confidence: np.ndarray, is_right: np.ndarray) -> float:
    """The mean gap between confidence and accuracy, in 15 bins of equal width."""
    return np.abs(np.bincount((15 * confidence).clip(max=14).astype(int), confidence - is_right)).sum() / len(is_right)


def scores(name: str, cases: list[Split]) -> pd.Series:
    """Means over the splits. The calibration error pools their nodes, as a few dozen cannot measure it."""
    rows, pooled = [], []
    for split in cases:
        truth, classes = split.y[split.test, None], pd.unique(np.sort(split.problem[2]))
        is_true = truth == classes[~np.isnan(classes)]
        if name == "spreading":
            fitted, probabilities = None, label_spreading(*split.problem)[split.test]
        else:
            fitted = gmrf.standard_methods("classification", [name])[name].fit(*split.problem)
            probabilities = fitted.predict_proba()[split.test]
        is_right = is_true[np.arange(len(truth)), probabilities.argmax(axis=1)]
        rows.append({"accuracy": is_right.mean()})
        pooled.append((probabilities.max(axis=1), is_right))
        if probabilities.shape[1] == 2:
            rows[-1]["ROC AUC"] = roc_auc_score(is_true[:, 1], probabilities[:, 1])
        if name == "default":
            sets = fitted.predict_set()[split.test]
            rows[-1] |= {"held-out": fitted.scores_["model"], "90% sets cover": (sets & is_true).sum() / len(sets)}
            rows[-1] |= {"their size": sets.sum() / len(sets)}
    error = calibration_error(*map(np.concatenate, zip(*pooled, strict=True)))
    return pd.DataFrame(rows).assign(**{"calibration error": error}).mean()


def main() -> None:
    parser = protocol.parser(__doc__)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--cases", nargs="+", default=["supplied"], help=splits.__doc__.replace("%", "%%"))
    parser.add_argument("--methods", nargs="+", default=["default"], help="standard methods' names, or spreading")
    arguments = parser.parse_args()
    for name in arguments.sets:
        for case in arguments.cases:
            for each in ["5%", "50%"] if (name, case) == ("lastfm_asia", "supplied") else [case]:
                cases = list(splits(arguments.data / name, arguments.splits, each))
                table = pd.DataFrame({method: scores(method, cases) for method in arguments.methods}).T
                print(f"{name}, {each}\n{table.round(3).to_string()}\n", flush=True)


if __name__ == "__main__":
    main()
