"""Gram matrices, residuals and gradients in every layout, against exact arithmetic."""

from fractions import Fraction

import numpy as np
import pytest

import lsqcore as lsq
from lsqcore._core import limits
from lsqcore._rows.rows import Rows

LAYOUTS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "float32": lambda A: A.astype(np.float32),
    "F float32": lambda A: np.asfortranarray(A, np.float32),
    "strided": lambda A: A.repeat(2, axis=1)[:, ::2],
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


def drifting_integers(rng, m, columns):
    """Integers of 24 bits times powers of two, in columns that grow, shrink, start late or stay."""
    digits = rng.integers(-(2**24), 2**24, (m, columns))
    powers = np.linspace(rng.integers(0, 70, columns), rng.integers(0, 70, columns), m).astype(int)
    digits[: m // 2, 3::11] = 0
    digits[:, ::7], powers[:, ::7] = digits[0, ::7], 0
    return digits.astype(object) << powers.astype(object)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("words", [0, 1])
@pytest.mark.parametrize(("m", "n", "k"), [(5, 2, 3), (1100, 3, 0), (530, 16, 1), (70, 53, 2)])
def test_float_gram(kernels, rng, layout, words, m, n, k):
    integers = drifting_integers(rng, m, n + k)
    data = integers.astype(float) * 2.0**-40
    summary = Rows([LAYOUTS[layout](data[:, :n]), data[:, n:]], n).summarize(words)

    G, squares = integers[:, :n].T @ integers, (integers**2).sum(axis=0).astype(float)
    scales = 2.0 ** (summary.exponents + 40)
    found = summary.G[..., 0] * np.outer(scales[:n], scales)
    errors = abs(np.triu(exact(found[..., None]) - G)).astype(float)
    assert (errors <= summary.error / 2 * np.sqrt(np.outer(squares[:n], squares))).all()
    np.testing.assert_allclose(summary.squares[:, 0] * scales**2, squares, rtol=1e-14)


@pytest.mark.parametrize("words", [0, 1, 2])
def test_threads_share_a_summary_without_changing_it(kernels, monkeypatch, force, rng, words):
    force(chunks=True)
    monkeypatch.setattr(limits, "SHARED_SUMMARY_COLUMNS", 1)
    data = rng.standard_normal((1300, 62)) * 2.0 ** np.linspace(0, rng.integers(0, 400, 62), 1300)
    found = []
    for count in 1, 2, 5, 16:
        with lsq.threads(count):
            summary = Rows([data[:, :61], data[:, 61]], 61).summarize(words)
        found.append(summary.G[np.triu_indices(61, m=62)])
    assert all(np.array_equal(G, found[0]) for G in found)
