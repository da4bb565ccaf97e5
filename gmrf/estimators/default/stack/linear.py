"""Members that are linear in some columns. Each node gets the score that the other nodes give it."""

import numpy as np
from scipy import linalg, sparse

from gmrf.estimators.default.inputs import chunks
from gmrf.estimators.default.stack.views import Views

PENALTIES = np.logspace(-1.5, 3, 10)  # in units of a row's mean square
LABELS_TO_TUNE = 10  # for each class
MAX_TUNING_ROWS = 3000
WORD_PSEUDO_COUNT = 0.3


def ridge_scores(columns: np.ndarray, views: Views, trains: np.ndarray) -> np.ndarray:
    """Ridge regression of the one-hot classes on centred `columns`, with the labels that each view `trains` on."""
    nodes, trains, one_hot = (part[trains[:, -1]] for part in (views.labelled, trains, views.one_hot))
    rows = columns[nodes]
    is_wide = rows.shape[1] > len(rows)
    values, vectors = linalg.eigh(rows @ rows.T if is_wide else rows.T @ rows, driver="evd", check_finite=False)
    is_kept = values > max(1e-5 * values[-1], 1e-12)
    values, vectors = values[is_kept], vectors[:, is_kept]
    axes = vectors * np.sqrt(values) if is_wide else rows @ vectors  # the labels along the principal axes
    penalty = _penalty(axes, values, one_hot - one_hot.mean(axis=0)) if len(values) else 1.0
    shrink, targets = (values + penalty) ** -0.5, one_hot[:, None] - views.frequencies
    spread = axes * shrink

    # Each view differs from the whole by its own fold, whose rows are taken out again.
    slopes = shrink[:, None] * np.hstack(
        [_without(spread[~kept], spread.T @ (targets[:, view] * kept[:, None])) for view, kept in enumerate(trains.T)]
    )
    weights = rows.T @ (vectors / np.sqrt(values) @ slopes) if is_wide else vectors @ slopes
    scores = (columns @ weights).reshape(len(columns), trains.shape[1], -1)

    leverage = np.einsum("ij,ij->i", spread, spread).clip(max=0.99)[:, None, None] * trains[:, :, None]
    scores[nodes] = (scores[nodes] - leverage * targets) / (1 - leverage)
    return scores


def _without(rows: np.ndarray, right: np.ndarray) -> np.ndarray:
    """(I − rowsᵀ rows)⁻¹ `right`, through the smaller of the two Gram matrices."""
    if len(rows) >= rows.shape[1]:
        return np.linalg.solve(np.eye(rows.shape[1], dtype=rows.dtype) - rows.T @ rows, right)
    return right + rows.T @ _without(rows.T, rows @ right) if len(rows) else right


def _penalty(axes: np.ndarray, values: np.ndarray, targets: np.ndarray) -> float:
    """The one with the least leave-one-out error."""
    unit = float(values.sum() / len(axes))
    if len(targets) < LABELS_TO_TUNE * targets.shape[1]:
        return unit
    pull, some = axes.T @ targets, axes[:MAX_TUNING_ROWS]
    squares = some**2

    def error(penalty: float) -> float:
        shrink = 1 / (values + penalty)
        misses = targets[: len(some)] - some @ (shrink[:, None] * pull)
        return float(np.sum((misses / (1 - squares @ shrink).clip(1e-3)[:, None]) ** 2))

    return min((unit * PENALTIES).tolist(), key=error)


def word_scores(counts: sparse.csr_array, memberships: np.ndarray) -> np.ndarray:
    """Naive Bayes for sparse counts, from each node's share in each class. It costs only their entries."""
    shares, lengths = memberships.reshape(len(memberships), -1), counts.sum(axis=1)[:, None]
    table = counts.T @ shares + WORD_PSEUDO_COUNT
    logs = -lengths * np.log((table.sum(axis=0) - lengths * shares).clip(WORD_PSEUDO_COUNT))
    for part in chunks(len(shares), shares.shape[1] * (1 + counts.nnz // len(shares))):
        words = counts[part].tocoo()
        others = (table[words.col] - words.data[:, None] * shares[part][words.row]).clip(WORD_PSEUDO_COUNT)
        by_node = sparse.csr_array((words.data, (words.row, np.arange(words.nnz))), (words.shape[0], words.nnz))
        logs[part] += by_node @ np.log(others)
    scores = (logs / (5 * np.sqrt(1 + lengths))).reshape(memberships.shape)  # words are far from independent
    return scores - scores.mean(axis=2, keepdims=True)
