"""Draws from a model. Its fields are drawn apart and then mixed, so the Kronecker matrix is never formed."""

from numbers import Integral

import numpy as np

from gmrf.checks import checked_choice
from gmrf.graph import Graph
from gmrf.latent.field_draws import cholesky_fields, favours_cholesky, lanczos_fields
from gmrf.linalg.boundary import boundary
from gmrf.models import Model, ResidualModel, checked_model

SAMPLERS = ("auto", "cholesky", "lanczos")


@boundary
def sample(
    model: Model, seed: int = 0, num_samples: int | None = None, method: str = "auto", *, tolerance: float = 0.01
) -> np.ndarray:
    """Draws of shape (nodes, q), or (nodes,) from a `ResidualModel`; `num_samples` adds a first axis.

    Args:
        method: "cholesky"; "lanczos", which needs no factor; or "auto", the one forecast to be faster.
        tolerance: for "lanczos". Each cell, sum, contrast or other linear summary of a draw lies within this
            many of its own standard deviations of an exact draw.
    """
    fields, count = checked_model(model).precision.fields(), checked_count(num_samples)
    if not 0 < tolerance < 1:
        raise ValueError(f"tolerance must lie between 0 and 1, not {tolerance}.")
    rng = np.random.default_rng(seed)
    if chosen_sampler(model.graph, fields.alphas, count, method) == "cholesky":
        draws = fields.mix(cholesky_fields(model.graph, fields.alphas, count, rng))
    else:
        draws = fields.mix(lanczos_fields(model.graph, fields.alphas, count, rng, tolerance))
    draws += model.mean
    draws = draws[..., 0] if isinstance(model, ResidualModel) else draws
    return draws[0] if num_samples is None else draws


def chosen_sampler(graph: Graph, alphas: np.ndarray, count: int, method: str = "auto") -> str:
    if checked_choice("method", method, SAMPLERS) != "auto":
        return method
    return "cholesky" if favours_cholesky(graph, alphas, count) else "lanczos"


def checked_count(num_samples: int | None) -> int:
    if num_samples is not None and not (isinstance(num_samples, Integral) and num_samples > 0):
        raise ValueError(f"num_samples must be None or a positive whole number, not {num_samples!r}.")
    return 1 if num_samples is None else int(num_samples)
