"""An orthonormal, sparse basis for values that sum to zero, so that no constraint has to hold them there."""

import numpy as np
from scipy import sparse


def zero_sum_basis(is_summed: np.ndarray) -> sparse.csr_array:
    """(values, values − 1): Haar's wavelets on the values in the mask, and one column for each of the others.

    Each wavelet is the contrast between the two halves of a run, so a row has about log₂(values) entries.
    """
    columns = [(np.array([place]), np.ones(1)) for place in np.flatnonzero(~is_summed)]
    runs = [np.flatnonzero(is_summed)]
    while runs:
        if len(run := runs.pop()) > 1:
            first, second = halves = np.array_split(run, 2)
            heights = np.repeat([1 / len(first), -1 / len(second)], [len(first), len(second)])
            columns.append((run, heights / np.linalg.norm(heights)))
            runs += halves
    places, heights = zip(*columns, strict=True)
    starts = np.cumsum([0, *map(len, places)])
    shape = len(is_summed), len(columns)
    return sparse.csc_array((np.concatenate(heights), np.concatenate(places), starts), shape).tocsr()
