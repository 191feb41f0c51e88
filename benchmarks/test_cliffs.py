"""Other spellings of a small problem beside the plain call, and the call from numba."""

import numba
import numpy as np
import pytest

import lsqcore as lsq
from lsqcore.numba import lstsq

from harness import close


@pytest.mark.parametrize("spelling", ["x0", "ridge", "units", "regress"])
def test_spelling(race, rng, spelling):
    """The peer is lsqcore's own plain call."""
    A, b = rng.standard_normal((50, 10)), rng.standard_normal(50)
    x, huge = lsq.nnls(A, b).x, A * np.where(np.arange(10) == 3, 2.0**200, 1)
    ours, plain, floor = {
        "x0": (lambda: lsq.nnls(A, b, x0=x), lambda: lsq.nnls(A, b), 0.7),
        "ridge": (lambda: lsq.lstsq(A, b, ridge=1), lambda: lsq.lstsq(A, b), 0.7),
        "units": (lambda: lsq.lstsq(huge, b), lambda: lsq.lstsq(A, b), 0.7),
        "regress": (lambda: lsq.regress(A, b), lambda: lsq.lstsq(A, b), 0.2),
    }[spelling]
    found, usual = race(ours, plain, floor, 1)
    assert found.rss == pytest.approx(usual.rss, rel=0.2)


def test_from_numba(race, rng):
    def loop(solve):
        @numba.njit
        def solve_all(A, b):
            x = np.empty((len(A), A.shape[2]))
            for i in range(len(A)):
                x[i] = solve(A[i], b[i])
            return x

        return lambda: solve_all(A, b)

    A, b = rng.standard_normal((1000, 20, 3)), rng.standard_normal((1000, 20))
    peer = numba.njit(lambda A, b: np.linalg.lstsq(A, b)[0])
    assert close(*race(loop(lstsq), loop(peer), 2, 5))
