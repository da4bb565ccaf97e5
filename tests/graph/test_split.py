import socket
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse import eye_array, triu

import gmrf
from tests.graph.split_worker import answers, answers_in_one_process, whole_graph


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
    return results


@pytest.fixture(scope="module")
def on_four_devices(tmp_path_factory):
    return run(tmp_path_factory.mktemp("split"), [])[0]


def test_four_devices_give_the_answers_of_one(on_four_devices):
    held, entries = on_four_devices["held"], whole_graph().adjacency.nnz
    assert sum(held) == entries
    np.testing.assert_allclose(held, [entries / 4] * 4, rtol=0.05)
    for name, expected in answers_in_one_process(whole_graph()).items():
        np.testing.assert_allclose(on_four_devices[name], expected, atol=1e-5, err_msg=name)


def test_each_of_four_devices_holds_a_small_share_of_a_maps_vectors(on_four_devices):
    assert on_four_devices["shares"].max() < 0.4


def test_two_processes_hold_only_their_own_rows(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
    W = whole_graph().adjacency
    held = [result["held"].tolist() for result in run(tmp_path, [address, "0"], [address, "1"])]
    assert held == [[W[:200].nnz], [W[200:].nnz]]


def test_the_accelerators_product_can_be_split(route):
    graph, x = whole_graph(), np.arange(900.0)
    smoothed = gmrf.inference.smooth_features(gmrf.split_graph(graph), x, 0.5)
    np.testing.assert_allclose(smoothed, gmrf.inference.smooth_features(graph, x, 0.5))


def test_what_cannot_be_split_is_refused():
    W = whole_graph().adjacency
    with pytest.raises(ValueError, match="must be symmetric"):
        gmrf.split_graph(triu(W))
    with pytest.raises(ValueError, match="must be symmetric"):
        gmrf.split_graph(W + 1e-12 * eye_array(900, k=700))
    with pytest.raises(ValueError, match="200 rows in all"):
        gmrf.split_graph(W[:200])
    with pytest.raises(ValueError, match="whole graph in one place"):
        gmrf.learning.fit_correlation(gmrf.split_graph(W), np.arange(900.0), "exact")
