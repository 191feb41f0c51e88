"""`lsqcore.cython_api`, from a module that is compiled against the package."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import lsqcore as lsq
from lsqcore import cython_api

SOURCE = """
from libc.stdlib cimport free, malloc

from lsqcore cimport cython_api as api
from lsqcore.cython_api cimport lstsq, nnls, status_message, workspace_size

STATUSES = {
    "infeasible": api.INFEASIBLE, "not finite": api.NOT_FINITE, "overflowed": api.OVERFLOWED,
    "stiff": api.STIFF_WEIGHTS, "bad argument": api.BAD_ARGUMENT, "too large": api.TOO_LARGE,
}

def message(int status):
    return status_message(status).decode()

def solve(const double[:, :] A, const double[:] b, double[::1] x, bint nonnegative, double share):
    cdef size_t size = <size_t>(share * workspace_size(A.shape[0], A.shape[1], 1))
    cdef void* workspace = malloc(size) if size else NULL
    cdef int status
    with nogil:
        status = nnls(A, b, x, workspace, size) if nonnegative else lstsq(A, b, x, workspace, size)
    free(workspace)
    return status

def solve_fully(
    const double[:, :] A, const double[:, :] b, const double[::1] weights, double ridge,
    const double[::1] lower, const double[::1] upper, double[:, ::1] x, double[::1] rss,
):
    cdef Py_ssize_t rank = -2
    cdef int status = api.solve_strided(
        A.shape[0], A.shape[1], b.shape[1], &A[0, 0], api.FLOAT64, A.strides[0], A.strides[1],
        &b[0, 0], api.FLOAT64, b.strides[0], b.strides[1], &weights[0], ridge,
        NULL if lower is None else &lower[0], NULL if upper is None else &upper[0], False,
        &x[0, 0], &rss[0], &rank, NULL, 0,
    )
    return status, rank
"""
MANUAL = (Path(__file__).parents[1] / "docs" / "compiled.md").read_text(encoding="utf-8")
MANUAL_SAMPLE = "".join(re.findall(r"```cython\n(.*?)```", MANUAL, re.DOTALL))


@pytest.fixture(scope="module")
def user(tmp_path_factory):
    pytest.importorskip("Cython")
    if not shutil.which("cc"):
        pytest.skip("no C compiler")
    folder = tmp_path_factory.mktemp("cython")
    (folder / "user.pyx").write_text(SOURCE + MANUAL_SAMPLE)
    build = (
        "from setuptools import setup; from Cython.Build import cythonize; "
        f"setup(ext_modules=cythonize('user.pyx', include_path=[{cython_api.get_include()!r}]))"
    )
    command = [sys.executable, "-c", build, "build_ext", "--inplace"]
    subprocess.run(command, cwd=folder, env=os.environ | {"CFLAGS": "-O0"}, check=True)
    spec = importlib.util.spec_from_file_location("user", next(folder.glob("user.*.so")))
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.mark.parametrize("shape", [(20, 3), (5, 9), (300, 40), (0, 2), (4, 0)])
@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_the_digits_of_python_with_any_workspace(user, rng, shape, share):
    def check(A):
        x = np.empty(shape[1])
        for nonnegative, solve in enumerate([lsq.lstsq, lsq.nnls]):
            assert user.solve(A, b, x, nonnegative, share) == 0
            np.testing.assert_array_equal(x, solve(A, b).x)

    stack, b = rng.standard_normal((4, *shape)), rng.standard_normal(shape[0])
    stack[0, :, -1:] = stack[0, :, :1]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(check, [*stack, np.asfortranarray(stack[1]), stack[2, ::-1]]))


@pytest.mark.parametrize("bounded", [False, True])
def test_weights_ridge_bounds_and_responses(user, rng, bounded):
    A, B, w = rng.standard_normal((30, 4)), rng.standard_normal((30, 3)), rng.random(30)
    bounds = (np.full(4, -0.05), np.full(4, 0.1)) if bounded else None
    x, rss = np.empty((4, 3)), np.empty(3)
    assert user.solve_fully(A, B, w, 0.5, *(bounds or [None] * 2), x, rss) == (0, 4)
    sol = lsq.lstsq(A, B, weights=w, ridge=0.5, bounds=bounds)
    assert (x.tolist(), rss.tolist()) == (sol.x.tolist(), sol.rss.tolist())


def test_bad_input_gives_a_status_and_nan(user, rng):
    A, B, w, one = rng.random((5, 2)), np.ones((5, 1)), np.ones(5), np.ones(2)
    for name, word, arguments in [
        ("not finite", "NaN", (A * np.nan, B, w, 0, None, None)),
        ("not finite", "negative", (A, B, -w, 0, None, None)),
        ("overflowed", "overflows", (A * 1e-300, B * 1e300, w, 0, None, None)),
        ("stiff", "unequal", (A, B, np.r_[1e40, w[1:]], 0, None, None)),
        ("infeasible", "bounds", (A, B, w, 0, one, -one)),
        ("bad argument", "ridge", (A, B, w, -1, None, None)),
    ]:
        x = np.zeros((2, 1))
        status, _ = user.solve_fully(*arguments, x, np.empty(1))
        assert status == user.STATUSES[name]
        assert word in user.message(status)
        assert np.isnan(x).all()
    assert user.solve(A, w[:4], np.empty(2), False, 0) == user.STATUSES["bad argument"]
    assert user.solve(A, w, np.empty(1), False, 0) == user.STATUSES["bad argument"]
    huge = np.broadcast_to(1.0, (10**5, 10**5))
    assert user.solve(huge, huge[0], np.empty(10**5), False, 0) == user.STATUSES["too large"]


def test_the_sample_in_the_manual(user, rng):
    A, b, x = rng.standard_normal((5, 9, 3)), rng.standard_normal((5, 9)), np.empty((5, 3))
    expected = lsq.lstsq(A, b).x
    b[4, 0] = np.nan
    assert user.solve_all(A, b, x) == 1
    np.testing.assert_allclose(x[:4], expected[:4], 1e-14)
