"""A synthetic data set that knows the best prediction there is, and the files that it exports to."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gmrf.atomic import PathLike, atomic_write
from gmrf.graph import Graph
from gmrf.io import write_table
from gmrf.learning.expected import CASES
from gmrf.linalg.boundary import boundary
from gmrf.synthetic.classes import ClassModel
from gmrf.synthetic.exports import edge_table, plain
from gmrf.synthetic.gaussian import BinnedOutcome, GaussianOutcome
from gmrf.synthetic.measurement import edge_correlation, edge_homophily
from gmrf.synthetic.oracle import NUM_CHAINS, BayesOracle, averaged
from gmrf.synthetic.smooth_numbers import NumberModel

ClassLaw = ClassModel | BinnedOutcome
NumberLaw = NumberModel | GaussianOutcome


@dataclass(frozen=True, eq=False, repr=False)
class Benchmark:
    """What `generate` returns. Rows follow `graph.nodes`. No oracle is computed until it is asked for.

    Attributes:
        X: (nodes, features).
        y: (nodes,) numbers, or classes from 0.
        latent: `y` itself; or the (nodes,) number that was cut into classes; or (nodes, classes) scores, of which the
            highest gave the class.
        splits: (nodes,) masks named "train", "val" and "test".
        h0: the smoothness of a published model, negative if the outcome is heterophilous; otherwise NaN.
    """

    _law: ClassLaw | NumberLaw
    X: np.ndarray
    y: np.ndarray
    latent: np.ndarray
    splits: dict[str, np.ndarray]
    h0: float = np.nan
    _known: dict[Any, BayesOracle] = field(default_factory=dict, init=False)

    @property
    def graph(self) -> Graph:
        return self._law.graph

    @property
    def model(self) -> Any:
        """The law of the data. If there is an `h0`, it is a model of the table [X, latent] for `gmrf.sampling`."""
        return getattr(self._law, "model", self._law)

    @property
    def thresholds(self) -> np.ndarray | None:
        """Where `latent` is cut into classes, if it is."""
        return getattr(self._law, "thresholds", None)

    @property
    def num_classes(self) -> int | None:
        return self._law.num_classes if isinstance(self._law, ClassLaw) else None

    @property
    def homophily(self) -> float:
        """The measured correlation of `latent` across edges; with a score for each class, the mean over them."""
        columns = self.latent.reshape(len(self.y), -1).T
        return float(np.mean([edge_correlation(self.graph, column) for column in columns]))

    @property
    def class_homophily(self) -> float:
        """The share of edges that join equal classes; NaN without classes."""
        return edge_homophily(self.graph.adjacency, self.y) if self.num_classes else np.nan

    def __repr__(self) -> str:
        outcome = f"homophily {self.homophily:.2f}"
        if self.num_classes:
            outcome = f"{self.num_classes} classes; class homophily {self.class_homophily:.2f}; latent {outcome}"
        return f"<Benchmark: {self.X.shape[1]} features; {outcome}; on {self.graph}>"

    @boundary
    def bayes_oracle(
        self, features: bool = True, labelled: Any = None, *, tolerance: float = 0.02, seed: int = 0
    ) -> BayesOracle:
        """Each class's probability under the true model, given only what a method sees, by Markov chain Monte Carlo.

        Args:
            features: whether X is seen.
            labelled: a (nodes,) mask of the nodes whose class is seen; by default, the training split.
            tolerance: for the root mean square, over the other nodes, of each one's largest standard error.
        """
        if not isinstance(self._law, ClassLaw):
            raise ValueError("bayes_oracle is for classes. For numbers, the best prediction is oracle().")
        if not 0.001 <= tolerance < 1:
            raise ValueError(f"tolerance must lie between 0.001 and 1, not {tolerance}.")
        seen = self._mask(self.splits["train"] if labelled is None else labelled)
        if seen.all():
            certain = np.eye(self._law.num_classes)[self.y]
            return BayesOracle(certain, 0 * certain)
        if (key := (bool(features), seen.tobytes(), tolerance, seed)) not in self._known:
            # A stream of its own: chains that started from the data's noise would know the answers.
            rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=[1]))
            rounds = self._law.chains(self.X if features else None, np.where(seen, self.y, -1), NUM_CHAINS, rng)
            self._known[key] = averaged(rounds, ~seen, tolerance)
        return self._known[key]

    def oracle(self, features: bool = True, labelled: Any = None, *, edges: bool = True) -> np.ndarray:
        """(nodes,) the true model's prediction: the conditional mean, or the most probable class of `bayes_oracle`.

        Args:
            features: whether X is seen.
            labelled: a (nodes,) mask of the nodes whose outcome is seen; by default, none.
            edges: if false, the best prediction from each node's own features; for numbers, the best linear one.
        """
        seen, X = (
            self._mask(np.zeros(len(self.y), bool) if labelled is None else labelled),
            self.X if features else None,
        )
        if not edges:
            alone = self._law.without_edges(X)
            return np.where(seen, self.y, alone.argmax(axis=1) if self.num_classes else alone)
        if isinstance(self._law, ClassLaw):
            return self.bayes_oracle(features, seen).prediction
        return self._law.conditional_mean(X, np.where(seen, self.y, np.nan))

    def _mask(self, labelled: Any) -> np.ndarray:
        seen = np.asarray(self.graph.align(labelled, "labelled"))
        if seen.dtype != bool or seen.ndim != 1:
            raise ValueError('labelled must be a boolean mask of shape (nodes,), such as splits["train"].')
        return seen

    @cached_property
    def oracles(self) -> pd.DataFrame:
        """The oracle's prediction in each of the four cases, with the labels of the training split.

        For numbers, the two cases without labels are still told their level, as is any method that fits an intercept.
        """
        train, predictions = self.splits["train"], {}
        for name, (features, labels, edges) in CASES.items():
            prediction = self.oracle(features, train & labels, edges=edges)
            predictions[name] = prediction + (
                0 if labels or self.num_classes else np.mean((self.y - prediction)[train])
            )
        return pd.DataFrame(predictions, self.graph.nodes)

    @property
    def oracle_scores(self) -> dict[str, float]:
        return {name: self.score(prediction) for name, prediction in self.oracles.items()}

    def score(self, prediction: Any) -> float:
        """R² on the test split, or accuracy if there are classes."""
        test = self.splits["test"]
        y, predicted = (self.y[test], np.asarray(self.graph.align(prediction, "prediction")).reshape(len(test))[test])
        return float(np.mean(predicted == y) if self.num_classes else 1 - np.mean((predicted - y) ** 2) / y.var())

    def to_frame(self) -> pd.DataFrame:
        """The columns x1, x2, ..., y and split, by node."""
        table = pd.DataFrame(self.X, self.graph.nodes, [f"x{k + 1}" for k in range(self.X.shape[1])])
        return table.assign(y=self.y, split=np.select(list(self.splits.values()), list(self.splits), ""))

    def to_csv(self, folder: PathLike, oracle: bool | None = None) -> None:
        """Write edges.csv and nodes.csv; and oracle.csv, which stands apart so that no method takes it in.

        By default a set from `class_homophily` has no `oracle`, since its oracles can take minutes.
        """
        edges = edge_table(self.graph)
        edges = edges.assign(source=self.graph.nodes[edges.source], target=self.graph.nodes[edges.target])
        tables = {"edges": edges.set_index("source"), "nodes": self.to_frame(), "oracle": self._exported(oracle)}
        Path(folder).mkdir(parents=True, exist_ok=True)
        for name, table in tables.items():
            if len(table.columns):
                write_table(table, Path(folder, f"{name}.csv"))

    def to_npz(self, path: PathLike, oracle: bool | None = None) -> None:
        """Write nodes, edges (by id), any weight and type, X, y, latent, the splits, and oracles as `to_csv` does."""
        nodes, edges = plain(self.graph.nodes), edge_table(self.graph)
        arrays: dict[str, Any] = {name: plain(column) for name, column in edges.iloc[:, 2:].items()}
        arrays |= {f"oracle_{name.replace('/', '_')}": plain(column) for name, column in self._exported(oracle).items()}
        arrays |= {"X": self.X, "y": self.y, "latent": self.latent, **self.splits}
        with atomic_write(path) as draft, draft.open("wb") as file:
            np.savez(file, nodes=nodes, edges=nodes[edges.iloc[:, :2].to_numpy()], **arrays)

    def _exported(self, oracle: bool | None) -> pd.DataFrame:
        return self.oracles if oracle or (oracle is None and not isinstance(self._law, ClassModel)) else pd.DataFrame()

    def to_pyg(self) -> Any:
        """A PyTorch Geometric `Data` with x, y, train_mask, val_mask, test_mask, and num_classes if there are any.

        Without features, x is a column of ones, since a network needs an input.
        """
        data = self.graph.to_pyg()
        import torch

        data.x = torch.tensor(self.X if self.X.size else np.ones((len(self.y), 1)), dtype=torch.get_default_dtype())
        data.y = torch.tensor(self.y, dtype=torch.long if self.num_classes else data.x.dtype)
        data.num_classes = self.num_classes
        return data.update({f"{name}_mask": torch.tensor(mask) for name, mask in self.splits.items()})
