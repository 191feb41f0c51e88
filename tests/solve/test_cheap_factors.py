"""The float32 and LU routes on data that is hard for them, and the forecast that chooses."""

import numpy as np
import pytest
from numpy.linalg import norm

import lsqcore as lsq
from lsqcore._rows.rows import Rows

from problems import spectrum


def planted(rng, B):
    """A, b and the exact x, for integers B. Each row occurs twice, with opposite residuals."""
    x, r = rng.integers(1, 99, B.shape[1]), rng.integers(-99, 99, len(B))
    A = np.vstack([B, B]).astype(float)
    return 3 * A, A @ x + np.concatenate([r, -r]), x.astype(np.longdouble) / 3


def periodic(rng, m, n):
    """The roundings of float32 sums repeat, and so add up."""
    return np.tile(rng.integers(2**20, 2**24, (2 * n, n)), (m // (2 * n), 1))


def blocks(rng, m, n):
    """So they do in long runs of equal rows."""
    return np.repeat(rng.integers(-(2**26), 2**26, (2 * n, n)), m // (2 * n), axis=0)


def outliers(rng, m, n):
    return rng.integers(-9, 10, (m, n)) * np.where(rng.random((m, n)) < 0.002, 2**30, 1)


def rare(rng, m, n):
    return np.eye(n)[np.r_[:n, rng.zipf(1.5, m - n) % n]]


@pytest.mark.parametrize("build", [periodic, blocks, outliers, rare])
def test_float32_products_leave_the_last_digits(kernels, force, route, rng, build):
    force("single cholesky", chunks=route == "chunked")
    A, b, x = planted(rng, build(rng, 6000, 21))
    units = 2.0 ** rng.integers(-500, 500, 21)
    for scale in 1, units:
        sol, lengths = lsq.lstsq(A * scale, b), norm(A, axis=0)
        assert sol.method == "cholesky32"
        error = norm((sol.x * scale - x) * lengths) / norm(x * lengths)
        assert error <= sol.rel_error < 2.3e-16


@pytest.mark.parametrize("name", ["single cholesky", "float cholesky"])
@pytest.mark.parametrize("bits", [(12,), (24,), (36,), (22, 30, 26)])
def test_nearly_dependent_columns_keep_the_factor(kernels, force, route, rng, name, bits):
    force(name, chunks=route == "chunked")
    B = rng.integers(-9, 10, (150, 40))
    for j, shift in enumerate(bits):
        B[:, 11 * j + 5] += (B[:, j] - B[:, 39]) << shift
    A, b, x = planted(rng, B)
    sol, lengths = lsq.lstsq(A, np.column_stack([b, -2 * b])), norm(A, axis=0)
    assert (sol._route, sol.rank) == (name, 40)
    assert 0.3 < sol.cond / np.linalg.cond(A / lengths) < 1.01
    for found, rel_error in zip((sol.x / [1, -2]).T, sol.rel_error, strict=True):
        assert norm((found - x) * lengths) / norm(x * lengths) <= rel_error < 2.3e-16


@pytest.mark.parametrize("n", [200, 331])
@pytest.mark.parametrize("cond", [10, 1e8])
def test_lu_estimates_the_condition_number(kernels, rng, n, cond):
    A = spectrum(rng, n, n, cond)
    sol = lsq.lstsq(A, rng.standard_normal(n))
    assert (sol.method, sol.rank, sol.rss, sol.null_space.shape) == ("lu", n, 0, (n, 0))
    assert 0.3 < sol.cond / np.linalg.cond(A / norm(A, axis=0)) < 1.01


def test_growth_and_singularity_are_left_to_other_routes(kernels, rng):
    n = 200
    x = rng.integers(-99, 99, n).astype(float)
    wilkinson = np.eye(n) - np.tri(n, k=-1)
    wilkinson[:, -1] = 1
    assert lsq.lstsq(wilkinson, wilkinson @ x).x == pytest.approx(x, rel=0, abs=1e-14)
    cycle = np.eye(n) - np.roll(np.eye(n), 1, axis=0)
    sol = lsq.lstsq(cycle, cycle @ x)
    assert sol.rank == n - 1
    assert sol.x == pytest.approx(x - x.mean(), rel=0, abs=1e-13)


def with_last_column(rng, m, n, noise):
    A = rng.integers(-999, 999, (m, n)).astype(float)
    A[:, -1] = A[:, 0] + A[:, 7] + noise * rng.standard_normal(m)
    return A


@pytest.mark.parametrize(
    ("build", "suitable"),
    [
        (lambda rng: spectrum(rng, 1500, 300, 3), [0]),
        (lambda rng: spectrum(rng, 1500, 300, 1e4), [1]),
        (lambda rng: spectrum(rng, 1500, 300, 1e9), [2]),
        (lambda rng: spectrum(rng, 8000, 60, 1e4), [1]),
        (lambda rng: spectrum(rng, 8000, 60, 1e8), [2]),
        (lambda rng: with_last_column(rng, 8000, 60, 0), [0, 1]),
        (lambda rng: with_last_column(rng, 8000, 60, 1e-6), [2]),
        (lambda rng: with_last_column(rng, 1500, 300, 1e-6), [0]),
        (lambda rng: rare(rng, 8000, 60), [0, 1]),
    ],
)
def test_no_gram_matrix_is_summed_in_vain(kernels, monkeypatch, force, rng, build, suitable):
    """Where two precisions are suitable, the choice depends on the width of the vectors."""
    A, made, summarize = build(rng), [], Rows._summarize

    def spy(rows, words):
        if (rows.m, rows.n) == A.shape:
            made.append(words)
        return summarize(rows, words)

    force(chunks=True)
    monkeypatch.setattr(Rows, "_summarize", spy)
    lsq.lstsq(A, rng.standard_normal(len(A)))
    assert len(made) == 1
    assert made[0] in suitable


@pytest.mark.parametrize(
    ("shape", "penalty"), [((1500, 120), None), ((120, 1500), None), ((1500, 120), np.eye(120))]
)
@pytest.mark.parametrize("cond", [1e3, 3e4, 8e5])
def test_edf_keeps_its_digits_under_a_small_ridge(kernels, rng, shape, penalty, cond):
    """Singular values in float64 give each term of the trace to about κu."""
    A = spectrum(rng, max(shape), min(shape), 1e9)
    A = A if shape[0] > shape[1] else A.T
    squares = np.linalg.svd(A, compute_uv=False) ** 2
    ridge = squares[0] / cond**2
    sol = lsq.lstsq(A, rng.standard_normal(len(A)), ridge=ridge, penalty=penalty)
    assert sol.edf == pytest.approx(np.sum(squares / (squares + ridge)), rel=1e-10)
