"""`lsqcore.numba`: the digits of the Python calls, from compiled loops."""

import subprocess
import sys

import numpy as np
import pytest

import lsqcore as lsq

import oracle
from problems import spectrum

numba = pytest.importorskip("numba")

from lsqcore.numba import lstsq, nnls, try_lstsq, try_nnls  # noqa: E402


@numba.njit(parallel=True, nogil=True)
def solve_all(A, b):
    x = np.zeros((2, len(A), A.shape[2]))
    for i in numba.prange(len(A)):
        x[0, i], x[1, i] = lstsq(A[i], b[i]), nnls(A[i], b[i])
    return x


@pytest.mark.parametrize("shape", [(20, 3), (5, 9), (40, 20), (3000, 120), (1, 1), (0, 2), (4, 0)])
def test_a_prange_loop_gives_the_digits_of_python(rng, shape):
    A, b = rng.standard_normal((9, *shape)), rng.standard_normal((9, shape[0]))
    A[1, :, -1:], A[2], A[3, :, :1], b[4] = A[1, :, :1], 0, 1e200 * A[3, :, :1], 0
    x = solve_all(A, b)
    for i in range(len(A)):
        np.testing.assert_array_equal(x[0, i], lsq.lstsq(A[i], b[i]).x)
        np.testing.assert_array_equal(x[1, i], lsq.nnls(A[i], b[i]).x)


def test_no_columns_and_no_responses():
    assert lstsq(np.ones((5, 0)), np.ones((5, 0))).shape == (0, 0)


def test_last_digits(rng):
    A, b = spectrum(rng, 50, 6, 1e11), rng.standard_normal(50)
    assert oracle.lstsq(A, b).digits(lstsq(A, b)) >= 15


def test_types_and_layouts(rng):
    A, B = rng.integers(-9, 9, (30, 4)), rng.integers(-9, 9, (30, 2))
    short = rng.standard_normal((30, 3)).astype(np.float32)
    short[:, 2] = short[:, 0] + short[:, 1]
    for matrix, b in [(A * 2**56 + 1, B), (short, B[:, 0]), ((A > 0)[::-1, ::2], B * 1.0)]:
        np.testing.assert_array_equal(lstsq(matrix, b), lsq.lstsq(matrix, b).x)


@pytest.mark.parametrize(("solve", "attempt"), [(lstsq, try_lstsq), (nnls, try_nnls)])
def test_bad_input(solve, attempt):
    A, b = np.eye(3, 2), np.ones(3)
    for matrix, response, message in [
        (A, b[:2], "same number of rows"),
        (A * np.nan, b, "NaN or infinite"),
        (A, b * np.inf, "NaN or infinite"),
        (A * 1e-300, b * 1e300, "overflows"),
    ]:
        with pytest.raises(ValueError, match=message):
            solve(matrix, response)
        x, status = attempt(matrix, response)
        assert status
        assert np.isnan(x).all()
    assert attempt(A, b)[1] == 0
    with pytest.raises(numba.TypingError, match="A must be a real array of 2 dimensions"):
        solve(A * 1j, b)


@pytest.mark.skipif(numba.config.NUMBA_NUM_THREADS < 2, reason="there is no worker thread")
def test_bad_input_on_a_worker_thread_is_not_lost(rng):
    A, b = rng.standard_normal((1000, 20, 3)), rng.standard_normal((1000, 20))
    b[-2, 0] = np.nan
    with pytest.warns(RuntimeWarning, match="NaN or infinite"):
        x = solve_all(A, b)
    assert np.flatnonzero(np.isnan(x).any(axis=(0, 2))).tolist() == [998]
    np.testing.assert_array_equal(x[0, -1], lsq.lstsq(A[-1], b[-1]).x)


def test_a_caller_can_be_cached(tmp_path):
    script = tmp_path / "cached.py"
    script.write_text(
        f"import sys; sys.path[:0] = {sys.path!r}\n"
        "import numba, numpy as np\n"
        "from lsqcore.numba import lstsq\n"
        "@numba.njit(cache=True)\n"
        "def mean(b): return lstsq(np.ones((len(b), 1)), b)[0]\n"
        "print(mean(np.arange(5.0)), len(mean.stats.cache_hits))\n"
    )
    command = [sys.executable, "-W", "error", script]
    runs = [subprocess.check_output(command, text=True).split() for _ in range(2)]
    assert runs == [["2.0", "0"], ["2.0", "1"]]
