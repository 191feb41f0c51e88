"""Large sparse problems, beside `spsolve` where a factor is usual and `lsmr` elsewhere."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import aslinearoperator, lsmr, spsolve

import lsqcore as lsq

from . import matrices


def by_lsmr(A, b, damp=0.0):
    x, reason, *_ = lsmr(A, b, damp, atol=1e-14, btol=1e-14, conlim=0, maxiter=10_000)
    if reason == 7:  # It returns what it has, which is no solution.
        raise RuntimeError("lsmr did not converge in 10,000 steps")
    return x


def draw_rows(case):
    structure = case.choose([matrices.scattered, matrices.network, matrices.tomography])
    n = case.size(100, case.work / (10**6 if structure is matrices.tomography else 10**5))
    A = structure(case.rng, case.size(n // 2, 8 * n), n)
    case.note("{}x{}".format(*A.shape))
    return A, case.response(A), float(case.flag("ridge"))


def sparse(case):
    A, b, ridge = draw_rows(case)
    return lambda: lsq.lstsq(A, b, ridge=ridge), lambda: by_lsmr(A, b, ridge)


def operator(case):
    A, b, ridge = draw_rows(case)
    A = aslinearoperator(A)
    return lambda: lsq.lstsq(A, b, ridge=ridge), lambda: by_lsmr(A, b, ridge)


def grid(case):
    """A smooth field through noisy values at some points, whose sums over blocks may be fixed."""
    axes, order = int(case.rng.integers(1, 4)), int(case.rng.integers(1, 3))
    points = case.size(200, case.work / [10**4, 10**5, 10**6][axes - 1])
    shape, share = (round(points ** (1 / axes)),) * axes, case.rng.uniform(0.1, 1)
    case.note(f"{shape} order {order}")
    L, ridge = lsq.difference(shape, order), 10 ** case.rng.uniform(-2, 4)
    n = L.shape[1]
    A = sp.eye_array(n, format="csr")[case.rng.random(n) < share]
    b = case.rng.standard_normal(A.shape[0])
    if n > 20_000 or not case.flag("block sums"):  # Beyond that the peer can run out of memory.
        return (
            lambda: lsq.lstsq(A, b, ridge=ridge, penalty=L),
            lambda: spsolve(A.T @ A + ridge * (L.T @ L), A.T @ b),
        )
    count = case.size(1, 20)
    C = sp.csr_array((np.ones(n), (np.arange(n) * count // n, np.arange(n))))
    d = case.rng.standard_normal(count)

    def peer():
        K = sp.block_array([[A.T @ A + ridge * (L.T @ L), C.T], [C, None]], format="csc")
        return spsolve(K, np.append(A.T @ b, d))

    return lambda: lsq.lstsq(A, b, ridge=ridge, penalty=L, eq=(C, d)), peer


JOBS = [sparse, operator, grid]
