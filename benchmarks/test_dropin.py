"""The drop-ins and estimators: twice as fast as the originals, and no slower on tiny inputs."""

import subprocess
import sys

import numpy as np
import pytest
import scipy.linalg
import scipy.optimize
import scipy.sparse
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


TALL = [(5000, 20), (20_000, 200)]
SMALL = [(3, 3), (20, 3), (200, 20), (200, 200), (100, 500)]
STACKS = [(500, 4, 3), (20, 200, 20)]
KINDS = ["real", "float32", "complex", "deficient"]


def shapes(*floors_of_one):
    cases = [(shape, 1) for shape in floors_of_one] + [(shape, 2) for shape in TALL]
    ids = ["x".join(map(str, shape)) for shape, _ in cases]
    return pytest.mark.parametrize(("shape", "floor"), cases, ids=ids)


def of_kind(rng, shape, kind):
    A, b = rng.standard_normal(shape), rng.standard_normal(shape[-2])
    if kind == "deficient":
        A[..., -1] = A[..., 0]
        A[..., -1, :] = A[..., 0, :]
    if kind == "complex":
        return A + 1j * rng.standard_normal(shape), b + 0j
    return (A.astype("f"), b.astype("f")) if kind == "float32" else (A, b)


def may_fall_short(request, condition, reason):
    request.applymarker(pytest.mark.xfail(condition, reason=reason, strict=False))


@shapes(*SMALL, *STACKS)
@pytest.mark.parametrize("kind", KINDS)
def test_pinv(race, rng, request, shape, floor, kind):
    A, _ = of_kind(rng, shape, kind)
    is_short = kind == "deficient" and shape in [(200, 200), (500, 4, 3)]
    may_fall_short(request, is_short, "the rank and the last digits are found in double-double")
    mine, _ = race(lambda: dropin.pinv(A), lambda: np.linalg.pinv(A), floor, 2 * floor)
    assert close(mine, np.linalg.pinv(A, 1e-12), 1e-6 if kind == "float32" else 1e-9)


@shapes(*SMALL, *STACKS)
@pytest.mark.parametrize("kind", KINDS)
def test_scipy_lstsq(race, rng, request, shape, floor, kind):
    A, b = of_kind(rng, shape, kind)
    is_short = kind == "complex" and shape == (200, 200)
    may_fall_short(request, is_short, "the singular values alone take most of SciPy's time")
    cond = 1e-12 if kind == "deficient" else None  # SciPy's default keeps rounding.
    ours, peer = dropin.scipy_lstsq, scipy.linalg.lstsq
    mine, theirs = race(lambda: ours(A, b, cond), lambda: peer(A, b, cond), floor, 2 * floor)
    assert close(mine[0], theirs[0], 1e-2 if kind == "float32" else 1e-9)


@shapes(*SMALL)
@pytest.mark.parametrize("bounds", [(-np.inf, np.inf), (0, 0.1)], ids=["free", "bounded"])
@pytest.mark.parametrize("kind", ["real", "float32", "deficient"])
def test_lsq_linear(race, rng, shape, floor, bounds, kind):
    A, b = of_kind(rng, shape, kind)
    options = {"bounds": bounds, "method": "bvls"}  # This is SciPy's quicker method here.
    ours, peer = dropin.lsq_linear, scipy.optimize.lsq_linear
    mine, _ = race(lambda: ours(A, b, **options), lambda: peer(A, b, **options), floor, 2 * floor)
    assert mine.optimality < (1e-5 if kind == "float32" else 1e-11) * len(A)


@pytest.mark.parametrize(("m", "n"), [(20, 5), (2000, 400), (500, 1000), (20_000, 4000)])
@pytest.mark.parametrize("bounds", [(-np.inf, np.inf), (0, np.inf)], ids=["free", "bounded"])
def test_sparse_lsq_linear(race, rng, m, n, bounds):
    A = scipy.sparse.random_array((m, n), density=4 / n, format="csr", random_state=rng)
    b = rng.standard_normal(m)
    ours, peer = dropin.lsq_linear, scipy.optimize.lsq_linear
    mine, theirs = race(lambda: ours(A, b, bounds), lambda: peer(A, b, bounds), 1, 2)
    assert mine.cost <= theirs.cost * (1 + 1e-14)


def peak(t, height, centre, width, base):
    return height * np.exp(-(((t - centre) / width) ** 2)) + base


@pytest.mark.parametrize("m", [20, 200, 5000, 100_000])
@pytest.mark.parametrize("case", ["plain", "sigma", "maxfev", "bounds", "loss"])
def test_curve_fit(race, rng, request, m, case):
    t = np.linspace(0, 4, m)
    arguments = peak, t, peak(t, 3, 2, 0.7, 1) + rng.normal(0, 0.05, m), [2.5, 2.2, 1, 0.5]
    options = {
        "sigma": {"sigma": 1 + t},
        "maxfev": {"maxfev": 10_000},
        "bounds": {"bounds": (0, 9)},
        "loss": {"method": "trf", "loss": "soft_l1", "f_scale": 0.05},
    }.get(case, {})
    is_short = case == "loss" or (m <= 200 and case != "bounds")
    may_fall_short(request, is_short, "SciPy stops at fewer digits, after fewer calls of f")
    ours, peer = dropin.curve_fit, scipy.optimize.curve_fit
    mine, theirs = race(
        lambda: ours(*arguments, **options), lambda: peer(*arguments, **options), 1, 2
    )
    assert close(mine[0], theirs[0], 1e-5)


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
