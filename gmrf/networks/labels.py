"""Labels as a network is trained on them: scaled, with some held out to stop by."""

import jax
import jax.numpy as jnp
import numpy as np

from gmrf.estimators.data import NodeData
from gmrf.estimators.tuning import make_folds

MIN_LABELS_TO_HOLD_OUT = 10  # in regression
MIN_CLASS_SIZE_TO_HOLD_OUT = 5


def centre_and_scale(data: NodeData) -> tuple[float, float]:
    """The labels' mean and standard deviation, which is 0 if they are all equal. Classes are left as they are."""
    known = data.y[data.observed]
    return (float(known.mean()), float(known.std())) if data.classes is None else (0.0, 1.0)


def scaled_targets(data: NodeData) -> np.ndarray:
    """(nodes,) float32 standardised values, or int32 classes, with 0 where the label is unknown."""
    centre, scale = centre_and_scale(data)
    return np.nan_to_num((data.y - centre) / (scale or 1)).astype(np.float32 if data.classes is None else np.int32)


def hold_out(data: NodeData, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the labels to train on, and of a fifth to stop by. Too few labels to split serve for both."""
    if data.classes is None:
        can_spare = data.observed & (data.observed.sum() >= MIN_LABELS_TO_HOLD_OUT)
    else:
        sizes = np.bincount(data.y[data.observed].astype(int))
        can_spare = np.isin(data.y, np.flatnonzero(sizes >= MIN_CLASS_SIZE_TO_HOLD_OUT))
    if not can_spare.any():
        return data.observed, data.observed
    held_out = can_spare & make_folds(data, seed)[:, 0]
    return data.observed & ~held_out, held_out


def errors(outputs: jax.Array, targets: jax.Array) -> jax.Array:
    """The loss of each row: cross-entropy for integer targets, and else the squared error."""
    if jnp.issubdtype(targets.dtype, jnp.integer):
        is_target = targets[:, None] == jnp.arange(outputs.shape[1])
        return jax.nn.logsumexp(outputs, axis=1) - jnp.where(is_target, outputs, 0).sum(axis=1)
    return (outputs[:, 0] - targets) ** 2
