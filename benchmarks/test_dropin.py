"""The drop-ins and estimators: twice as fast as the originals, and no slower on tiny inputs."""

import subprocess
import sys

import numpy as np
import pytest
import scipy.optimize
from sklearn import linear_model

import lsqcore.sklearn
from lsqcore import dropin

from harness import close

sizes = pytest.mark.parametrize(
    ("m", "n", "floor"), [(20, 3, 1), (5000, 20, 2), (100_000, 100, 2), (20_000, 500, 2)]
)


def problem(rng, m, n):
    A = rng.standard_normal((m, n))
    return A, A @ rng.standard_normal(n) + rng.standard_normal(m)


@sizes
@pytest.mark.parametrize("peer", [np.linalg.lstsq, scipy.optimize.nnls], ids=["lstsq", "nnls"])
def test_solvers(race, rng, peer, m, n, floor):
    (A, b), ours = problem(rng, m, n), getattr(dropin, peer.__name__)
    mine, theirs = race(lambda: ours(A, b), lambda: peer(A, b), floor, 2 * floor)
    assert close(mine[0], theirs[0])


@pytest.mark.parametrize(("m", "degree", "floor"), [(10, 1, 1), (5000, 3, 2), (1_000_000, 8, 2)])
def test_polyfit(race, rng, m, degree, floor):
    x, y = rng.uniform(-1, 1, (2, m))
    assert close(
        *race(
            lambda: dropin.polyfit(x, y, degree), lambda: np.polyfit(x, y, degree), floor, 2 * floor
        )
    )


@sizes
@pytest.mark.parametrize("name", lsqcore.sklearn.__all__)
def test_estimators(race, rng, name, m, n, floor):
    X, y = problem(rng, m, n)
    y = (y > 0) * 1 if name == "RidgeClassifier" else y
    ours, peer = getattr(lsqcore.sklearn, name), getattr(linear_model, name)
    mine, theirs = race(lambda: ours().fit(X, y), lambda: peer().fit(X, y), floor, 2 * floor)
    assert close(mine.coef_, theirs.coef_, 1e-7)


def test_import_time(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # An installation has bytecode.
    monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path))

    def seconds(module):
        script = (
            f"import time; t = time.perf_counter(); import {module}; print(time.perf_counter() - t)"
        )
        return min(float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(9))

    extra = seconds("lsqcore") - seconds("scipy.linalg")
    print(f"import lsqcore takes {extra * 1e3:.0f} ms more than import scipy.linalg")
    assert extra < 0.05
