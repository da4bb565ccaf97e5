"""Node ids: numbering them, and joining one set of them to another."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import is_integer_dtype, is_string_dtype

MAX_NODES = 200_000_000
_MANY_IDS = 100_000  # enough for the speed of hashing to matter


def examples(values: Iterable[Any]) -> str:
    """The first few values, quoted so that spaces and control characters show."""
    first = pd.Index(values, tupleize_cols=False)[:4].tolist()
    return ", ".join(repr(value)[:60] for value in first[:3]) + (", ..." if len(first) > 3 else "")


def check_size(num_nodes: int) -> None:
    if num_nodes > MAX_NODES:
        raise ValueError(f"A graph may have at most {MAX_NODES:,} nodes, and this one has {num_nodes:,}.")


def as_ids(values: Any) -> pd.Index:
    """A flat index. Tuples stay tuples, and numbers among text stay numbers."""
    if isinstance(values, pd.MultiIndex):
        return values.to_flat_index()
    if isinstance(values, pd.Index | pd.Series) and isinstance(values.dtype, pd.CategoricalDtype):
        return pd.Index(np.array(values), name=values.name)
    if isinstance(values, pd.Index | pd.Series | range):
        return pd.Index(values, copy=True)
    return pd.Index(np.array(values) if hasattr(values, "shape") else list(values), tupleize_cols=False)


def as_nodes(values: Any, name: str = "nodes") -> pd.Index:
    """Ids that are all present and all different."""
    if isinstance(values, pd.DataFrame | int):
        raise ValueError(f"{name} must be a list of ids, such as table.index or range(n).")
    nodes = as_ids(values)
    check_size(len(nodes))
    if nodes.hasnans:
        raise ValueError(f"Row {nodes.isna().argmax()} of {name} has no id.")
    if not nodes.is_unique:
        raise ValueError(f"Ids appear more than once in {name}: {examples(nodes[nodes.duplicated()].unique())}.")
    return nodes


def ascending(ids: pd.Index) -> np.ndarray:
    """The permutation that sorts ids, with "9" before "10". Ids that cannot be compared keep their order."""
    if len(ids) and is_string_dtype(ids) and ids.str.isdecimal().all():
        ids = ids.str.zfill(min(ids.str.len().max(), 40)) + ids
    try:
        return ids.argsort()
    except TypeError:
        return np.arange(len(ids))


def factorize(ids: np.ndarray | pd.Index) -> tuple[np.ndarray, pd.Index]:
    """Codes and distinct ids, such that ids = distinct[codes]. A missing id has code −1."""
    if isinstance(ids, np.ndarray) and ids.dtype.kind in "iu" and ids.size:
        highest = int(ids.max())
        if ids.min() >= 0 and highest < 4 * ids.size:  # a table is faster and leaner than hashing
            present = np.zeros(highest + 1, bool)
            present[ids] = True
            codes = ids if present.all() else (np.cumsum(present, dtype=np.int32) - 1)[ids]
            return codes, pd.Index(np.flatnonzero(present))
    if isinstance(ids, pd.Index) and ids.dtype == "str" and len(ids) > _MANY_IDS and not ids.hasnans:
        return _factorize_numerals(ids) or _factorize_on_threads(ids)
    codes, distinct = pd.factorize(ids.ravel())
    if distinct.dtype.kind == "f" and ((distinct == np.round(distinct)) & (abs(distinct) < 2**53)).all():
        distinct = distinct.astype(np.int64)  # as np.loadtxt gives them
    return codes.reshape(ids.shape), as_ids(distinct)


def _factorize_numerals(ids: pd.Index) -> tuple[np.ndarray, pd.Index] | None:
    """Without hashing, if every id is a whole number in its one usual spelling."""
    lengths = ids.str.len()
    if lengths.max() > 18 or not pc.all(pc.ascii_is_decimal(text := pa.array(ids.array))).as_py():
        return None
    numbers = text.cast(pa.int64()).to_numpy()
    if ((numbers < (10 ** np.arange(18))[lengths - 1]) & (lengths > 1)).any():  # a leading zero
        return None
    codes, distinct = factorize(numbers)
    return codes, pd.Index(pa.array(distinct).cast(pa.large_string()), dtype=ids.dtype)


def _factorize_on_threads(ids: pd.Index) -> tuple[np.ndarray, pd.Index]:
    """Hashing text is most of the time that reading takes. Parts are numbered apart, then reconciled."""
    text, threads = pa.chunked_array(pa.array(ids.array)), min(pa.cpu_count(), 4)
    step = -(-len(text) // threads)

    def encode(start: int) -> pa.Array:
        return text[start : start + step].dictionary_encode().combine_chunks()

    with ThreadPoolExecutor(threads) as pool:
        parts = pa.chunked_array(pool.map(encode, range(0, len(text), step))).unify_dictionaries().chunks
    return np.concatenate([part.indices for part in parts]), pd.Index(parts[0].dictionary, dtype=ids.dtype)


def locate(nodes: pd.Index, ids: pd.Index, source: str, target: str) -> np.ndarray:
    """The position in `nodes` of each id. The number 7 and the text "7" are one id, and "07" is another."""
    keys = nodes
    if is_integer_dtype(nodes) and is_string_dtype(ids):
        keys = nodes.astype(str)
    elif is_string_dtype(nodes) and is_integer_dtype(ids):
        ids = ids.astype(str)
    positions = keys.get_indexer(ids)
    unknown = ids[positions < 0]
    if len(unknown):
        raise ValueError(
            f"{len(unknown):,} of the ids in {source} cannot be found in {target}: {examples(unknown)}. "
            + _explain_mismatch(nodes, unknown, target)
        )
    return positions


def loosely(values: pd.Index) -> pd.Index:
    """Text without the differences that are usually accidents: case, width, leading zeros, a final point."""
    text = values.astype(str).str.normalize("NFKC").str.strip().str.lower()
    return text.str.removesuffix(".0").str.rstrip(".").str.lstrip("0")


def _explain_mismatch(nodes: pd.Index, unknown: pd.Index, target: str) -> str:
    loose_nodes, loose_unknown = loosely(nodes), loosely(unknown)
    similar = np.flatnonzero(loose_unknown.isin(loose_nodes))
    if not len(similar):
        return f"Ids in {target} look like {examples(nodes)}."
    spelled = nodes[loose_nodes == loose_unknown[similar[0]]]
    return (
        f"Is {examples(unknown[similar[:1]])} meant to be {examples(spelled[:1])}? "
        "Ids must be spelled alike, leading zeros and letter case included."
    )
