"""Draws from a model, by sparse Cholesky factors or by the Lanczos process."""

from gmrf.sampling.draws import sample

__all__ = ["sample"]
