"""Conditioning: what the model expects, given what is known."""

from gmrf.inference.cases import conditional_mean
from gmrf.inference.conditioning import Posterior, condition
from gmrf.inference.correct_smooth import correct_and_smooth
from gmrf.inference.filters import lgc_response, sgc_response
from gmrf.inference.propagation import label_propagation, residual_propagation, smooth_features

__all__ = [
    "Posterior",
    "condition",
    "conditional_mean",
    "correct_and_smooth",
    "label_propagation",
    "lgc_response",
    "residual_propagation",
    "sgc_response",
    "smooth_features",
]
