import os
from importlib import import_module
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from lsqcore._core import limits, native

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("LSQCORE_EXAMPLES", 60)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


plt.switch_backend("agg")

CHUNK_LIMITS = "SMALL_WORK", "SHORT_PASS_WORK", "LEAST_CHUNK_WORK"


@pytest.fixture(autouse=True)
def no_figures_left():
    yield
    plt.close("all")


@pytest.fixture
def rng():
    return np.random.default_rng(2027)


@pytest.fixture(params=native.AVAILABLE)
def kernels(request, monkeypatch):
    """Each instruction set that this processor runs."""
    monkeypatch.setattr(native, "kernels", import_module(f"_lsqcore.{request.param}"))


@pytest.fixture
def force(monkeypatch):
    """A function that makes the plan take a route, or read even small arrays in chunks."""
    modules = [import_module(f"_lsqcore.{name}") for name in native.AVAILABLE]
    usual = {name: getattr(limits, name) for name in CHUNK_LIMITS}

    def set_plan(route=None, chunks=False):
        for module in modules:
            module.force(route, chunks)
        for name, value in usual.items():
            monkeypatch.setattr(limits, name, 1.0 if chunks else value)

    yield set_plan
    set_plan()


@pytest.fixture(params=["direct", "chunked"])
def route(request, force):
    """Arrays that are read in place, or the threads and chunks of large ones."""
    force(chunks=request.param == "chunked")
    return request.param


@pytest.fixture(scope="session")
def data():
    """The folder of reference data sets, which are not part of the project."""
    folder = Path(os.environ.get("LSQCORE_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("no reference data; set LSQCORE_DATA")
    return folder
