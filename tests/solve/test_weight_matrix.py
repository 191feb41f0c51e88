"""A full weight matrix, which the kernels apply themselves unless its entries need scaling."""

import numpy as np
import pytest
from scipy.linalg import toeplitz

import lsqcore as lsq

import oracle
from problems import spectrum


def weight_matrix(rng, m, kind):
    W = toeplitz(rng.choice([0.3, 0.999]) ** np.arange(m))
    units = 10 ** rng.uniform(-2, 2, m)
    return {
        "plain": W,
        "inverse": np.linalg.inv(W),
        "units": W * units * units[:, None],
        "float32": (W + np.eye(m)).astype("f4"),
        "strided": np.repeat(W, 2, axis=1)[:, ::2],
        "huge": W * 2.0**700,
    }[kind]


@pytest.mark.parametrize("kind", ["plain", "inverse", "units", "float32", "strided", "huge"])
@pytest.mark.parametrize("shape", ["tall", "ill", "dependent", "wide", "ridge"])
def test_last_digits(rng, kind, shape):
    m, n = (5, 8) if shape == "wide" else (19, 4)
    A = spectrum(rng, m, n, 1e8) if shape == "ill" else rng.integers(-9, 10, (m, n)) * 1.0
    if shape == "dependent":
        A[:, -1] = A[:, 0] - A[:, 1]
    b, W = rng.standard_normal(m), weight_matrix(rng, m, kind)
    options = {"weight_matrix": W, "ridge": 0.5 * (shape == "ridge")}
    sol = lsq.lstsq(A, b, **options)
    mean = (oracle.rational(W) + oracle.rational(W.T)) / 2
    oracle.check(sol, oracle.lstsq(A, b, **options | {"weight_matrix": mean}))


@pytest.mark.parametrize("n", [30, 270])
def test_a_large_one_gives_one_answer(rng, force, n):
    """The products take the columns of W in several batches."""
    A, B = rng.standard_normal((450, n)), rng.standard_normal((450, 3))
    W = weight_matrix(rng, 450, "inverse")
    sol, later = lsq.lstsq(A, B, weight_matrix=W), lsq.factor(A, weight_matrix=W).solve(B[:, 1])
    force(None, chunks=True)
    chunked = lsq.lstsq(A, B, weight_matrix=W)
    np.testing.assert_allclose(sol.x, chunked.x, rtol=1e-15)
    np.testing.assert_allclose(later.x, chunked.x[:, 1], rtol=1e-15)
    np.testing.assert_allclose(sol.rss, chunked.rss, rtol=1e-14)
