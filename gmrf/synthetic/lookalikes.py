"""Synthetic stand-ins for a real table."""

from typing import Any

import numpy as np

from gmrf.graph.values import node_columns, shaped_like
from gmrf.graph.wild_values import blanked
from gmrf.inference.conditioning import condition, in_model_order
from gmrf.models import Model
from gmrf.sampling import sample


def lookalike(model: Model, table: Any, seed: int = 0) -> Any:
    """A draw from `model`, moved as little as possible to have the column means and covariance of `table`.

    A fit to a real map puts much variance into one level for each component, so a plain draw is shifted far
    from the table and varies too little. Missing cells of `table` are drawn from the model first.
    """
    # A stream of its own: with the noise of `generate`, the look-alike of a benchmark would be a copy.
    size, seeds = model.graph.num_nodes, np.random.SeedSequence([seed, 1]).generate_state(2).tolist()
    table = in_model_order(model, table)
    cells = node_columns(model.graph, table, "table", allow_missing=True)
    cells, _ = blanked(cells, model.graph.nodes, getattr(table, "columns", None))
    real = condition(model, shaped_like(model.graph, table, cells)).sample(seeds[0]).reshape(size, -1)
    draw = sample(model, seeds[1]).reshape(size, -1)
    if size <= real.shape[1] or not np.ptp(real, axis=0).all():
        raise ValueError("The table needs more rows than columns, and no constant column.")
    scale = real.std(axis=0)
    draw = (draw - draw.mean(axis=0)) / scale
    have, want = draw.T @ draw / size, np.atleast_2d(np.corrcoef(real.T))
    root = _power(want, 0.5)
    transport = root @ _power(root @ have @ root, -0.5) @ root
    return shaped_like(model.graph, table, real.mean(axis=0) + draw @ transport * scale)


def _power(matrix: np.ndarray, exponent: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * values.clip(1e-14) ** exponent @ vectors.T
