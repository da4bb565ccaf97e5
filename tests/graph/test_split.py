import socket
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse import triu

import gmrf
from tests.graph.split_worker import answers, whole_graph


@cache
def on_one_device():
    return answers(whole_graph())


def run(folder, *clusters):
    """The results of one worker for each list of arguments, which must be those of one device."""
    files = [folder / f"{rank}.npz" for rank in range(len(clusters))]
    command, root = [sys.executable, "-m", "tests.graph.split_worker"], Path(__file__).parents[2]
    workers = [subprocess.Popen([*command, file, *more], cwd=root) for file, more in zip(files, clusters, strict=True)]
    try:
        assert [worker.wait(timeout=300) for worker in workers] == [0] * len(workers)
    finally:
        for worker in workers:
            worker.kill()
    results = [np.load(file) for file in files]
    for result in results:
        for name, expected in on_one_device().items():
            np.testing.assert_allclose(result[name], expected, atol=1e-3 if name == "fits" else 1e-5)
    return [result["held"].tolist() for result in results]


def test_four_devices_give_the_answers_of_one(tmp_path):
    (held,), entries = run(tmp_path, []), whole_graph().adjacency.nnz
    assert sum(held) == entries
    np.testing.assert_allclose(held, [entries / 4] * 4, rtol=0.05)


def test_two_processes_hold_only_their_own_rows(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
    W = whole_graph().adjacency
    assert run(tmp_path, [address, "0"], [address, "1"]) == [[W[:200].nnz], [W[200:].nnz]]


def test_the_accelerators_product_can_be_split(route):
    graph, x = whole_graph(), np.arange(900.0)
    smoothed = gmrf.inference.smooth_features(gmrf.split_graph(graph), x, 0.5)
    np.testing.assert_allclose(smoothed, gmrf.inference.smooth_features(graph, x, 0.5))


def test_what_cannot_be_split_is_refused():
    W = whole_graph().adjacency
    with pytest.raises(ValueError, match="must be symmetric"):
        gmrf.split_graph(triu(W))
    with pytest.raises(ValueError, match="200 rows in all"):
        gmrf.split_graph(W[:200])
    with pytest.raises(ValueError, match="whole graph in one place"):
        gmrf.learning.fit_correlation(gmrf.split_graph(W), np.arange(900.0), "exact")
