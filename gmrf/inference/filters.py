"""How much of each eigenvector of N a smoother lets through. Eigenvalues lie in [0, 2]; small means smooth."""

from typing import Any

import numpy as np


def lgc_response(eigenvalues: Any, alpha: float) -> np.ndarray:
    """1 / (1 + ωλ) with ω = α/(1 − α): linear graph convolution, which never changes a sign."""
    return (1 - alpha) / (1 - alpha + alpha * np.asarray(eigenvalues))


def sgc_response(eigenvalues: Any, depth: int, degree: float) -> np.ndarray:
    """(1 − λ d/(d + 1))ᴷ: K steps of simple graph convolution, exact if every node has degree d."""
    return (1 - np.asarray(eigenvalues) * degree / (degree + 1)) ** depth
