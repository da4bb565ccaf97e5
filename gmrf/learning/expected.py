"""The R² that an attribute model expects of the best prediction in each of the four cases."""

import numpy as np
from scipy.linalg import eigh

from gmrf.inference.conditioning import condition
from gmrf.inference.propagation import smooth_features
from gmrf.learning.laplacian_spectrum import LaplacianSpectrum
from gmrf.linalg.boundary import boundary
from gmrf.models import AttributeModel

# Each case by the name of its classic method: whether it sees the features, the labels and the edges.
CASES = {
    "LR": (True, False, False),
    "LP": (False, True, True),
    "LGC": (True, False, True),
    "LGC/RP": (True, True, True),
}


@boundary
def expected_r2(model: AttributeModel, label_share: float = 0.3, seed: int = 0) -> dict[str, float]:
    """1 − E[squared error] / E[variance over the nodes] for the last attribute, at nodes with no label.

    "LR" sees a node's own features, "LP" a random `label_share` of the labels, "LGC" all the features, and
    "LGC/RP" both. The errors come from general conditioning, so they bound those of the classic methods.
    """
    size = model.graph.num_nodes
    if not 0 <= label_share < 1:
        raise ValueError(f"label_share must be at least 0 and below 1, not {label_share}.")
    labelled = np.random.default_rng(seed).permutation(size) < int(label_share * size)
    covariance = pooled_covariance(model, seed)
    errors = {"LR": 1 / np.linalg.inv(covariance)[-1, -1]}
    for name, (sees_features, sees_labels, sees_edges) in CASES.items():
        if sees_edges:
            known = np.column_stack([np.full((size, len(model.b)), sees_features), labelled & sees_labels])
            # The mean over many nodes is far more accurate than any one of them.
            std = condition(model, np.where(known, model.mean, np.nan)).std(rtol=min(0.2, size / 1e4 + 0.01), seed=seed)
            errors[name] = np.mean(std[~known[:, -1], -1] ** 2)
    variance = covariance[-1, -1] - _variance_of_mean(model)
    return {name: float(1 - error / variance) for name, error in errors.items()}


@boundary
def pooled_covariance(model: AttributeModel, seed: int = 0) -> np.ndarray:
    """(q, q) the covariance of one node's attributes, averaged over the nodes."""
    omega, V = eigh(np.diag(model.h), model.H)
    spectrum = LaplacianSpectrum(model.graph, seed=seed)
    spectrum.deepen_for(omega.max())
    return V * (spectrum.weights @ (1 / (1 + np.outer(spectrum.nodes, omega)))) @ V.T / model.graph.num_nodes


def _variance_of_mean(model: AttributeModel) -> float:
    """Of the outcome's mean over the nodes, which an R² does not count."""
    omega, V = eigh(np.diag(model.h), model.H)
    ones = np.ones(model.graph.num_nodes)
    by_field = [smooth_features(model.graph, ones, alpha, rtol=1e-5).mean() for alpha in omega / (1 + omega)]
    return V[-1] ** 2 @ by_field / len(ones)
