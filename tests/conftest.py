import os
from pathlib import Path

import jax
import pytest
from hypothesis import settings

from tests.dense import AWKWARD_GRAPHS

# On a GPU, the workers and the commands that tests start share one card, and dense references need full float32.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
jax.config.update("jax_default_matmul_precision", "highest")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(params=AWKWARD_GRAPHS)
def weights(request):
    """The dense weight matrix of each small, awkward graph in turn."""
    return AWKWARD_GRAPHS[request.param].copy()


@pytest.fixture(scope="session")
def data_folder():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the reference data is not in ../shared/data")
    return folder


@pytest.fixture(params=["default", "jax"])
def route(request, monkeypatch):
    """The machine's own product, then the accelerators' pure JAX one."""
    monkeypatch.setenv("GMRF_PRODUCT", request.param)


@pytest.fixture
def compilations():
    """A list that grows by one with each XLA compilation."""
    events = []

    def listen(event, *_, **__):
        if event.endswith("backend_compile_duration"):
            events.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield events
    jax.monitoring.unregister_event_duration_listener(listen)
