"""A synthetic data set that knows the best prediction there is, and the files that it exports to."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import triu
from scipy.special import ndtr

from gmrf.atomic import PathLike, atomic_write
from gmrf.graph import Graph
from gmrf.inference import condition, conditional_mean
from gmrf.io import write_table
from gmrf.learning.expected import CASES, pooled_covariance
from gmrf.models import AttributeModel, Model, RegressionModel
from gmrf.synthetic.homophily import edge_correlation

CSV_FILES = ("edges.csv", "nodes.csv", "oracle.csv")


@dataclass(frozen=True, eq=False, repr=False)
class Benchmark:
    """What `generate` returns. Rows follow `graph.nodes`.

    Attributes:
        model: the law of the table [X, latent].
        X: (nodes, features).
        latent: (nodes,) the real outcome, which is `y` unless there are classes.
        splits: (nodes,) masks named "train", "val" and "test".
        h0: the model's smoothness; negative if the outcome is heterophilous.
        thresholds: where `latent` is cut into classes, or None.
    """

    model: Model
    X: np.ndarray
    latent: np.ndarray
    splits: dict[str, np.ndarray]
    h0: float
    thresholds: np.ndarray | None = None

    @property
    def graph(self) -> Graph:
        return self.model.graph

    @cached_property
    def y(self) -> np.ndarray:
        return self.latent if self.thresholds is None else np.digitize(self.latent, self.thresholds)

    @property
    def homophily(self) -> float:
        """The measured correlation of the real outcome across edges."""
        return edge_correlation(self.graph, self.latent)

    @property
    def class_homophily(self) -> float:
        """The share of edges that join equal classes; NaN without classes."""
        ends = self.y[self.graph.edges()]
        return np.nan if self.thresholds is None else float(np.mean(ends[:, 0] == ends[:, 1]))

    def __repr__(self) -> str:
        return f"<Benchmark: {self.X.shape[1]} features; homophily {self.homophily:.2f}; on {self.graph}>"

    def oracle(self, features: bool = True, labelled: Any = None, *, edges: bool = True) -> np.ndarray:
        """(nodes,) the true model's prediction: the conditional mean, or the most probable class.

        With classes, it sees the real outcome at the labelled nodes, so it bounds methods that see less.

        Args:
            features: whether X is seen.
            labelled: a (nodes,) mask of the nodes whose outcome is seen.
            edges: if false, the best linear prediction from each node's own features.
        """
        seen = np.asarray(self.graph.align(np.zeros(len(self.X), bool) if labelled is None else labelled, "labelled"))
        if seen.dtype != bool or seen.ndim != 1:
            raise ValueError('labelled must be a boolean mask of shape (nodes,), such as splits["train"].')
        return self._oracle(features, seen, edges)

    def _oracle(self, features: bool, seen: np.ndarray, edges: bool, level_from: Any = None) -> np.ndarray:
        X, y = self.X if features else np.full_like(self.X, np.nan), np.where(seen, self.latent, np.nan)
        if edges:
            mean = conditional_mean(self.model, X if X.size else None, y)
        else:
            mean = np.where(seen, y, np.nan_to_num(X) @ self._own_coefficients())
        if level_from is not None:
            mean += np.mean((self.latent - mean)[level_from])
        if self.thresholds is None:
            return mean
        std = np.std(self.latent - mean)
        if edges:
            std = condition(self.model, np.column_stack([X, y])).std(rtol=0.2)[:, -1]
        below = ndtr((self.thresholds[:, None] - mean) / np.where(seen, 1, std))
        return np.where(seen, self.y, np.diff(below, axis=0, prepend=0, append=1).argmax(axis=0))

    def _own_coefficients(self) -> np.ndarray:
        if not isinstance(self.model, AttributeModel):
            return self.model.b if isinstance(self.model, RegressionModel) else np.empty(0)
        covariance = pooled_covariance(self.model)
        return np.linalg.solve(covariance[:-1, :-1], covariance[:-1, -1])

    @cached_property
    def oracles(self) -> pd.DataFrame:
        """The oracle's prediction in each of the four cases, with the labels of the training split.

        The two cases without labels are still told their level, as is any method that fits an intercept.
        """
        train = self.splits["train"]
        predictions = {
            name: self._oracle(features, train & labels, edges, level_from=None if labels else train)
            for name, (features, labels, edges) in CASES.items()
        }
        return pd.DataFrame(predictions, self.graph.nodes)

    @property
    def oracle_scores(self) -> dict[str, float]:
        return {name: self.score(prediction) for name, prediction in self.oracles.items()}

    def score(self, prediction: Any) -> float:
        """R² on the test split, or accuracy if there are classes."""
        test = self.splits["test"]
        y, predicted = (self.y[test], np.asarray(self.graph.align(prediction, "prediction")).reshape(len(test))[test])
        return float(
            1 - np.mean((predicted - y) ** 2) / y.var() if self.thresholds is None else np.mean(predicted == y)
        )

    def to_frame(self) -> pd.DataFrame:
        """The columns x1, x2, ..., y and split, by node."""
        table = pd.DataFrame(self.X, self.graph.nodes, [f"x{k + 1}" for k in range(self.X.shape[1])])
        return table.assign(y=self.y, split=np.select(list(self.splits.values()), list(self.splits), ""))

    def to_csv(self, folder: PathLike) -> None:
        """Write edges.csv, nodes.csv and oracle.csv. The oracle stands apart, so that no method takes it in."""
        edges = _edge_table(self.graph)
        edges = edges.assign(source=self.graph.nodes[edges.source], target=self.graph.nodes[edges.target])
        Path(folder).mkdir(parents=True, exist_ok=True)
        for name, table in zip(CSV_FILES, [edges.set_index("source"), self.to_frame(), self.oracles], strict=True):
            write_table(table, Path(folder, name))

    def to_npz(self, path: PathLike) -> None:
        """Write nodes, edges (by id), any weight and type, X, y, latent, the splits and the oracles."""
        nodes, edges = _plain(self.graph.nodes), _edge_table(self.graph)
        arrays: dict[str, Any] = {name: _plain(column) for name, column in edges.iloc[:, 2:].items()}
        arrays |= {f"oracle_{name.replace('/', '_')}": column.to_numpy() for name, column in self.oracles.items()}
        arrays |= {"X": self.X, "y": self.y, "latent": self.latent, **self.splits}
        with atomic_write(path) as draft, draft.open("wb") as file:
            np.savez(file, nodes=nodes, edges=nodes[edges.iloc[:, :2].to_numpy()], **arrays)

    def to_pyg(self) -> Any:
        """A PyTorch Geometric `Data` with x, y, train_mask, val_mask and test_mask."""
        data = self.graph.to_pyg()
        import torch

        data.x = torch.tensor(self.X, dtype=torch.get_default_dtype())
        data.y = torch.tensor(self.y, dtype=data.x.dtype if self.thresholds is None else torch.long)
        return data.update({f"{name}_mask": torch.tensor(mask) for name, mask in self.splits.items()})


def _edge_table(graph: Graph) -> pd.DataFrame:
    """The rows at each edge's ends, with its weight and type if the graph has them."""
    parts = {kind: triu(W, format="coo") for kind, W in (graph.adjacency_by_type or {"": graph.adjacency}).items()}
    table = pd.concat(
        pd.DataFrame({"source": W.row, "target": W.col, "weight": W.data, "type": kind}) for kind, W in parts.items()
    )
    return table.loc[:, [True, True, (table.weight != 1).any(), bool(graph.edge_types)]]


def _plain(values: Any) -> np.ndarray:
    """Text in place of Python objects, which an .npz could hold only as a pickle."""
    array = np.asarray(values)
    return array.astype(str) if array.dtype == object else array
