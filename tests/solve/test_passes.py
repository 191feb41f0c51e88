"""Residuals and gradients in every layout, against exact arithmetic."""

from fractions import Fraction

import numpy as np
import pytest

from lsqcore._rows.rows import Rows

LAYOUTS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "float32": lambda A: A.astype(np.float32),
    "reversed": lambda A: A[::-1].copy()[::-1],
    "inner": lambda A: np.pad(A, 1, constant_values=np.nan)[1:-1, 1:-1],
}


def exact(words):
    return np.vectorize(Fraction, otypes=[object])(words).sum(axis=-1)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("m", "n", "k"), [(1, 16, 1), (37, 17, 1), (262, 23, 1), (41, 39, 2)])
def test_two_words(kernels, rng, layout, m, n, k):
    """Rows and columns differ in size, and b has a low word and an exponent."""
    A = rng.standard_normal((m, n)).astype(np.float32).astype(float)
    A *= 2.0 ** rng.integers(-20, 20, n) * 2.0 ** rng.integers(-20, 20, (m, 1))
    X = rng.standard_normal((n, k, 2)) * [1, 2.0**-54]
    b = rng.integers(-(2**62), 2**62, (m, k))
    rows, exponents = Rows([LAYOUTS[layout](A), b], n), np.intc([0] * n + [60] * k)
    entries, responses = exact(A[..., None]), b.astype(object) / Fraction(2**60)
    r = responses - entries @ exact(X)

    found = exact(rows.residuals(exponents, X, words=2)).T
    assert (abs(found - r) <= (n * 2.0**-52) ** 2 * (abs(A) @ abs(X[..., 0]) + 4)).all()

    lengths = np.linalg.norm(A, axis=0)
    for given, residual, scale in (X, r, lengths @ abs(X[..., 0])), (None, responses, 0):
        sums, size = exact(rows.gradient(exponents, given, 2)), scale + 4 * m**0.5
        assert (abs(sums[:n] - entries.T @ residual) <= 1e-29 * lengths[:, None] * size).all()
        assert (abs(sums[n] - (residual * residual).sum(axis=0)) <= 1e-29 * size**2).all()
