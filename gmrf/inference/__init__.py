"""Conditioning: what the model expects, given what is known."""

from gmrf.inference.propagation import label_propagation, residual_propagation, smooth_features

__all__ = ["label_propagation", "residual_propagation", "smooth_features"]
