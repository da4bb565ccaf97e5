import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest

from gmrf import Graph
from gmrf.inference import smooth_features
from tests import dense

W, X = dense.grid(8), np.random.default_rng(0).normal(size=(64, 2))
JOBS = [(Graph.from_adjacency(W), X, alpha) for alpha in (0.2, 0.5, 0.8, -0.5)]


def in_threads():
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(lambda job: smooth_features(*job), JOBS))


def in_joblib():
    return joblib.Parallel(2)(joblib.delayed(smooth_features)(*job) for job in JOBS)


def in_a_pool(start_method="spawn"):
    with multiprocessing.get_context(start_method).Pool(1) as pool:
        return pool.starmap_async(smooth_features, JOBS).get(timeout=120)


@pytest.mark.parametrize("run", [in_threads, in_joblib, in_a_pool])
def test_workers_give_the_right_answers(run):
    for (_, _, alpha), result in zip(JOBS, run(), strict=True):
        expected = (1 - alpha) * dense.residual_covariance(W, alpha) @ X
        np.testing.assert_allclose(result, expected, atol=1e-8)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_worker_forked_from_a_running_jax_raises_instead_of_hanging():
    smooth_features(*JOBS[0])
    with pytest.raises(RuntimeError, match="spawn"):
        in_a_pool("fork")
