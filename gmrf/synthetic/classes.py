"""Classes from one latent field for each: a node takes the class whose score is highest there."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache

import jax
import numpy as np
from scipy.linalg import helmert
from scipy.special import softmax

from gmrf.graph import Graph
from gmrf.synthetic.features import ClassFeatures
from gmrf.synthetic.fields import Fields, own_noise
from gmrf.synthetic.hamiltonian import ClassPosterior
from gmrf.synthetic.measurement import edge_homophily
from gmrf.synthetic.search import calibrated_time
from gmrf.synthetic.shares import balanced_offsets

IMPOSSIBLE = -1e6  # a log-likelihood


@dataclass(frozen=True, eq=False)
class ClassModel:
    """scores = fields @ mixingᵀ + offsets + noise × Gumbel variates, so a class's chance is a softmax of the fields.

    Only differences between scores matter, so there is one field fewer than there are classes.

    Attributes:
        times: (classes − 1,) how long each field has diffused.
        mixing: (classes, classes − 1), with orthonormal columns.
    """

    fields: Fields = field(repr=False)
    times: np.ndarray
    mixing: np.ndarray
    offsets: np.ndarray
    noise: float
    shares: np.ndarray
    features: ClassFeatures = field(repr=False)

    @property
    def graph(self) -> Graph:
        return self.fields.graph

    @property
    def num_classes(self) -> int:
        return len(self.shares)

    def scores(self, rng: np.random.Generator) -> np.ndarray:
        """A draw, (nodes, classes)."""
        size = self.graph.num_nodes
        fields = self.fields.draw(self.times, rng.standard_normal((size, len(self.times)), np.float32))
        return fields @ self.mixing.T + self.offsets + rng.gumbel(scale=self.noise, size=(size, self.num_classes))

    def without_edges(self, X: np.ndarray | None) -> np.ndarray:
        """(nodes, classes) probabilities from each node's own features."""
        return softmax(self._evidence(X) + np.log(self.shares), axis=1)

    def chains(
        self, X: np.ndarray | None, labels: np.ndarray, num_chains: int, rng: np.random.Generator
    ) -> Iterator[np.ndarray]:
        """(nodes, classes, chains) arrays whose mean tends to p(class | X, labels). Unknown labels are −1."""
        evidence, known = self._evidence(X).clip(IMPOSSIBLE), labels >= 0
        evidence[known] = np.where(np.arange(self.num_classes) == labels[known, None], 0, IMPOSSIBLE)
        adjacency = self.fields.adjacency
        arrays = (
            self.mixing / self.noise,
            self.offsets[:, None, None] / self.noise,
            adjacency.enter(evidence).T[..., None],
        )
        posterior = ClassPosterior(
            self.fields.diffusion(self.times), *(jax.device_put(array.astype(np.float32, "C")) for array in arrays)
        )
        return map(adjacency.leave, posterior.chains(num_chains, rng))

    def _evidence(self, X: np.ndarray | None) -> np.ndarray:
        return np.zeros((self.graph.num_nodes, self.num_classes)) if X is None else self.features.log_likelihoods(X)


def calibrated_classes(
    graph: Graph, wanted: float, shares: np.ndarray, attraction: np.ndarray, features: ClassFeatures, seed: int
) -> tuple[ClassModel, np.ndarray]:
    """A model, and (nodes, classes) scores from it whose classes have these shares and the `wanted` edge homophily.

    The eigenvectors of `attraction` are the independent fields, and its eigenvalues make them smoother or rougher.
    If two classes attract each other, the difference of their scores is rough, and so they mingle.
    """
    fields, contrasts = Fields(graph), helmert(len(shares)).T
    leanings, turn = np.linalg.eigh(contrasts.T @ attraction @ contrasts)

    @lru_cache(maxsize=1)
    def drawn(draw: int, time: float) -> tuple[ClassModel, np.ndarray]:
        times = np.sinh(np.arcsinh(time) + leanings)
        model = ClassModel(fields, times, contrasts @ turn, np.zeros(len(shares)), own_noise(time), shares, features)
        scores = model.scores(np.random.default_rng([seed, draw]))
        offsets = balanced_offsets(scores, shares)
        return replace(model, offsets=offsets), scores + offsets

    def measure(draw: int, time: float) -> float:
        return edge_homophily(graph.adjacency, drawn(draw, time)[1].argmax(axis=1))

    return drawn(*calibrated_time(graph, measure, wanted, "class homophily"))
