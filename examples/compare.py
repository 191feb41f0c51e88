"""Solve least-squares problems with lsqcore and with NumPy, and compare time and correct digits.

python examples/compare.py                    three generated problems
python examples/compare.py A.mtx A_rhs1.mtx   Matrix Market files: each matrix, then its b
"""

import argparse
import time
import timeit
from fractions import Fraction

import numpy as np
import scipy.io
import scipy.linalg
import scipy.sparse

import lsqcore as lsq


def with_residual(rng, A, x, size):
    """Each row twice, with residuals +z and −z: x is then the exact solution."""
    z = rng.integers(-size, size, len(A))
    return np.vstack([A, A]).astype(float), np.concatenate([A @ x + z, A @ x - z], dtype=float), x


def generated():
    rng = np.random.default_rng(0)
    seconds = 1_760_000_000 + np.arange(43_200)
    A = np.column_stack([np.ones_like(seconds), seconds])
    yield "a line through timestamps", *with_residual(rng, A, np.array([-5_279_999_980, 3]), 50)
    A = rng.integers(10**9, 10**10, (50_000, 1)) + rng.integers(-9, 10, (50_000, 8))
    yield "ill-conditioned", *with_residual(rng, A, rng.integers(1, 10, 8), 10**4)
    A = rng.integers(-1000, 1000, (500_000, 20))
    yield "large", *with_residual(rng, A, rng.integers(1, 10, 20), 10**4)


def from_files(paths):
    for matrix, response in zip(paths[::2], paths[1::2], strict=True):
        A, b = (scipy.io.mmread(path, spmatrix=False) for path in (matrix, response))
        b = dense(b)[:, 0]
        yield matrix.rpartition("/")[2], A, b, reference(A, b)


def dense(A):
    return A.toarray() if scipy.sparse.issparse(A) else A


def reference(A, b):
    """The solution by SciPy's QR, corrected with gradients in exact fractions; None if it fails."""
    entries, exact = scipy.sparse.coo_array(A), np.frompyfunc(Fraction, 1, 1)
    if np.iscomplexobj(A) or np.iscomplexobj(b) or np.linalg.matrix_rank(dense(A)) < A.shape[1]:
        return None
    R = np.linalg.qr(dense(A), "r")
    values, x = exact(entries.data.tolist()), exact(np.zeros(A.shape[1]))
    for _ in range(20):
        r, g = exact(b.tolist()), x * 0
        np.subtract.at(r, entries.row, values * x[entries.col])
        np.add.at(g, entries.col, values * r[entries.row])
        step = scipy.linalg.cho_solve((R, False), g.astype(float))
        x += exact(step)
        if np.linalg.norm(step) <= 1e-22 * np.linalg.norm(x.astype(float)):
            return x
    return None


def digits(x, truth, A):
    """Correct digits in the 2-norm, with the columns of A scaled to unit length."""
    if truth is None:
        return "?"
    norms = np.linalg.norm(A, axis=0)
    error = np.array([float(Fraction(a) - b) for a, b in zip(x, truth.tolist(), strict=True)])
    relative = np.linalg.norm(error * norms) / np.linalg.norm(truth.astype(float) * norms)
    return f"{max(0, -np.log10(relative)):.1f}" if relative else "all"


def compare(name, A, b, truth):
    array, times, scores = dense(A), [], []
    for solve in (lambda: lsq.lstsq(A, b).x, lambda: np.linalg.lstsq(array, b)[0]):
        time.sleep(0.2)  # Let the idle threads of the BLAS stop spinning.
        times.append(min(timeit.repeat(solve, number=1, repeat=3)) * 1e3)
        scores.append(digits(solve(), truth, array))
    shape = "{} × {}".format(*A.shape)
    print(f"{name:26}{shape:>14}{times[0]:10.2f}{times[1]:9.2f}{times[1] / times[0]:8.0f}×", end="")
    print(f"{scores[0]:>10}{scores[1]:>8}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("files", nargs="*", help="each matrix, then its right-hand side")
    files = parser.parse_args().files
    if len(files) % 2:
        parser.error("give a right-hand side after each matrix")
    print(f"{'':40}{'time, ms':>19}{'':9}{'correct digits':>18}")
    print(f"{'':40}{'lsqcore':>10}{'NumPy':>9}{'speed-up':>9}{'lsqcore':>10}{'NumPy':>8}")
    try:
        for problem in from_files(files) if files else generated():
            compare(*problem)
    except (OSError, ValueError) as error:
        parser.exit(1, f"error: {error}\n")
