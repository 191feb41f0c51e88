"""Directions that the originals keep, and that the solver's own rule for the rank would lose."""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

import lsqcore as lsq
from lsqcore import dropin


@pytest.mark.parametrize("weight", [1e10, 1e13, 1e14, 1e15])
def test_a_heavy_row_holds_a_sum(rng, weight):
    t = np.linspace(0, 10, 200)
    bands, shares = np.exp(-(np.subtract.outer(t, t[::20]) ** 2)), rng.random(10)
    shares[:3] = 0
    y, ones = bands @ shares / shares.sum() + 1e-3 * rng.standard_normal(200), np.ones((1, 10))
    A, b = np.vstack([bands, weight * ones]), np.append(y, weight)
    free = lsq.lstsq(bands, y, eq=(ones, [1])).x
    bounded = lsq.lstsq(bands, y, eq=(ones, [1]), bounds=(0, None)).x
    x, _, rank, s = dropin.scipy_lstsq(A, b)
    assert (rank, len(s)) == (10, 10)
    assert_allclose(x, free, 0, 1e-13)
    assert_allclose(dropin.nnls(A, b)[0], bounded, 0, 1e-13)
    assert_allclose(dropin.lsq_linear(A, b, (0, np.inf)).x, bounded, 0, 1e-13)


def test_rows_of_rounding_stay_out(rng):
    A = rng.standard_normal((4, 4)) * np.array([1, 1, 1e-18, 1e-18])[:, None]
    assert dropin.scipy_lstsq(A, np.ones(4))[2] == 2


@pytest.mark.parametrize("solve", [dropin.lstsq, dropin.scipy_lstsq])
def test_deconvolution_with_faint_last_columns(solve):
    t = np.linspace(0, 10, 200)
    A = scipy.linalg.toeplitz(np.exp(-(((t - 1) / 0.2) ** 2)), np.zeros(200))
    assert abs(solve(A, A @ np.exp(-t))[0] - np.exp(-t)).max() < 0.05


def test_raw_powers_keep_their_better_fit(rng):
    t = np.linspace(400, 800, 300)
    A, y = np.vander(t, 25), np.sin(t / 30) + 0.01 * rng.standard_normal(300)
    assert np.std(A @ dropin.scipy_lstsq(A, y)[0] - y) < 0.02
