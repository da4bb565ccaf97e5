"""SciPy's BLAS inside Numba, on views whose rows are contiguous. Real or complex, and never conjugated.

Fortran sees each matrix transposed, so every call here is the mirror image of what it says. The routines'
addresses are an argument, which lets the callers' machine code be cached.
"""

from functools import cache
from typing import Any

import numba
import numpy as np
from numba.extending import get_cython_function_address

from gmrf.linalg.cpu.intrinsics import call_fortran

GEMM, SYMM, SYRK, TRSM = range(4)
N, T, LEFT, RIGHT, UPPER = b"NTLRU"


@cache
def routines(dtype: np.dtype) -> tuple[int, ...]:
    names = ({"float64": "d", "complex128": "z"}[dtype.name] + name for name in ("gemm", "symm", "syrk", "trsm"))
    return tuple(get_cython_function_address("scipy.linalg.cython_blas", name) for name in names)


@numba.njit
def add_product(blas: Any, out: Any, keep: float, scale: float, A: Any, form_a: int, B: Any, form_b: int) -> None:
    """out = keep · out + scale · A B, where each form is N, or T for the transpose."""
    inner, number = A.shape[1] if form_a == N else A.shape[0], out.dtype.type
    call_fortran(blas[GEMM], (form_b, form_a, out.shape[1], len(out), inner, number(scale), B, A, number(keep), out))


@numba.njit
def set_minus_symmetric_product(blas: Any, out: Any, lower: Any, B: Any) -> None:
    """out = −A B, for the symmetric A with this `lower` triangle."""
    number = out.dtype.type
    call_fortran(blas[SYMM], (RIGHT, UPPER, out.shape[1], len(out), number(-1), lower, B, number(0), out))


@numba.njit
def set_minus_square(blas: Any, out: Any, A: Any) -> None:
    """The lower triangle of out = −A Aᵀ."""
    call_fortran(blas[SYRK], (UPPER, T, len(A), A.shape[1], out.dtype.type(-1), A, out.dtype.type(0), out))


@numba.njit
def divide(blas: Any, out: Any, side: int, lower: Any, form: int) -> None:
    """Multiply `out` from the LEFT or the RIGHT by the inverse of a `lower` triangle, or of its transpose."""
    mirrored = LEFT + RIGHT - side
    call_fortran(blas[TRSM], (mirrored, UPPER, form, N, out.shape[1], len(out), out.dtype.type(1), lower, out))
