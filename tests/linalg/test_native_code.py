"""The check of XLA's interface, and the cache of compiled kernels."""

import importlib
from pathlib import Path

import jax
import numpy as np
import pytest

from gmrf.linalg.cpu import handshake
from gmrf.linalg.sparse import PiecewiseMatrix, sparse_matrix


def structures():
    """A call and a version query as XLA 0.3 lays them out, in words."""
    parts = {name: np.zeros(32, np.int64) for name in ("frame", "api", "list", "buffer", "extension", "metadata")}
    at = {name: part.ctypes.data for name, part in parts.items()}
    parts["frame"][[0, 2, 5, 9, 10, 14]] = 168, at["api"], 40, at["list"], 40, at["list"]
    parts["api"][[0, 2, 4]], parts["list"][0], parts["buffer"][0] = (192, 24, 3 << 32), at["buffer"], 48
    parts["extension"][[0, 1, 3]], parts["metadata"][0] = (32, 1, at["metadata"]), 36
    return parts


@pytest.mark.parametrize(
    ("name", "position", "value"),
    [
        ("api", 4, 3 << 32 | 1),  # another major version
        ("api", 4, 2 << 32),
        ("api", 0, 136),
        ("frame", 0, 104),
        ("frame", 5, 48),  # a list that has grown
        ("buffer", 0, 40),
    ],
)
def test_another_version_or_size_is_not_known(name, position, value):
    parts = structures()
    assert handshake.is_known_frame(parts["frame"].ctypes.data)
    parts[name][position] = value
    assert not handshake.is_known_frame(parts["frame"].ctypes.data)


def test_we_claim_our_own_version_whatever_is_offered():
    parts = structures()
    parts["frame"][1], parts["api"][4] = parts["extension"].ctypes.data, 9 << 32
    assert handshake.is_known_frame(parts["frame"].ctypes.data)
    assert parts["metadata"][3] == 3 << 32


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="the kernels are for the CPU")
def test_this_xla_is_known_and_another_gets_the_pure_jax_product(monkeypatch):
    assert handshake.is_known()
    monkeypatch.setattr(handshake, "is_known", lambda: False)
    matrix = sparse_matrix(np.tri(3))
    assert isinstance(matrix, PiecewiseMatrix)
    assert (matrix @ np.ones(3)).tolist() == [1, 2, 3]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_kernel_in_the_cache_is_replaced(tmp_path, monkeypatch, suffix):
    monkeypatch.syspath_prepend(tmp_path)
    source = "from gmrf.linalg.numba_cache import compiled\n@compiled\ndef double(x):\n    return 2 * x\n"
    (tmp_path / f"kernel_{suffix}.py").write_text(source)
    module = importlib.import_module(f"kernel_{suffix}")
    module.double(1)
    (entry,) = Path(module.double.stats.cache_path).glob(f"kernel_{suffix}*.{suffix}")
    entry.write_bytes(entry.read_bytes()[:40])
    for hits in (0, 1):
        assert importlib.reload(module).double(2) == 4
        assert len(module.double.stats.cache_hits) == hits
