"""Rows of enormous weight or size, and data without any signal."""

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose

import lsqcore as lsq
from lsqcore import dropin

T, START = np.linspace(0, 10, 40), [80, 0.4, 1]


def decay(t, p):
    return p[0] * np.exp(-p[1] * t) + p[2]


def spread(t, *p):
    return decay(t, p)


@pytest.fixture
def y(rng):
    return decay(T, [100, 0.5, 3]) + rng.standard_normal(len(T))


@pytest.mark.parametrize(
    ("factor", "is_in_f"), [(1e8, False), (1e10, False), (1e60, False), (1e10, True), (1e12, True)]
)
@pytest.mark.parametrize("row", [0, 10])
@pytest.mark.parametrize("most", [np.inf, 95])
def test_a_heavy_row_holds_the_curve(y, factor, row, is_in_f, most):
    def through(t, p):
        return p[0] * (np.exp(-p[1] * t) - np.exp(-p[1] * T[row])) + y[row]

    others, upper = np.arange(len(T)) != row, [most, np.inf, np.inf]
    exact = lsq.nonlinear(through, T[others], y[others], START[:2], bounds=(None, upper[:2]))
    roots = np.where(others, 1, factor)
    inside, outside = (roots, np.ones(len(T))) if is_in_f else (1, roots)

    def f(t, p):
        return inside * decay(t, p)

    options = {"weights": outside**2, "bounds": (None, upper)}
    fit = lsq.nonlinear(f, T, inside * y, START, **options)
    fits = lsq.nonlinear_stack(f, T, [inside * y] * 2, START, **options)
    for params, stderr in (fit.params, fit.stderr), (fits.params[1], fits.stderr[1]):
        assert_allclose(params[:2], exact.params, 1e-8)
        assert_allclose(stderr[:2], exact.stderr, 1e-5, 1e-12)
    assert fit.converged
    assert_allclose([fit.rss, fits.rss[0]], exact.rss, 1e-8)

    popt, pcov = dropin.curve_fit(
        lambda t, *p: f(t, p), T, inside * y, START, 1 / outside, bounds=(-np.inf, upper)
    )
    assert_allclose(popt[:2], exact.params, 1e-8)
    assert_allclose(pcov[1, 1] ** 0.5, exact.stderr[1], 1e-5 if most == np.inf else 0.5)


def test_unequal_weights_that_force_nothing_are_obeyed(rng):
    """They are those of relative errors, over twenty decades."""
    y = 100 * np.exp(-4.6 * T) * (1 + 0.02 * rng.standard_normal(len(T)))
    ratio = lsq.nonlinear(lambda t, p: decay(t, [*p, 0]) / y, T, np.ones(len(T)), [80, 4.5])
    fit = lsq.nonlinear(lambda t, p: decay(t, [*p, 0]), T, y, [80, 4.5], weights=y**-2)
    assert_allclose([fit.params, fit.stderr], [ratio.params, ratio.stderr], 1e-7)


@pytest.mark.parametrize("loss", ["huber", "soft_l1", "cauchy"])
@pytest.mark.parametrize("outlier", [4e9, 1e15, 1e37])
def test_curve_fit_is_stationary_beside_a_far_outlier(y, loss, outlier):
    y[20] = outlier
    p, _ = dropin.curve_fit(spread, T, y, START, method="trf", loss=loss)
    r, e = decay(T, p) - y, np.exp(-p[1] * T)
    pull = (
        r / {"huber": np.maximum(abs(r), 1), "soft_l1": np.hypot(r, 1), "cauchy": 1 + r * r}[loss]
    )
    assert abs(np.array([e, T * e, np.ones(len(T))]) @ pull).max() < 1e-6


def test_all_zeros_are_fitted_exactly():
    zeros = np.zeros(len(T))
    line = lsq.nonlinear(lambda t, p: p[0] * t + p[1], T, zeros, [1, 1])
    assert (line.params.tolist(), line.converged) == ([0, 0], True)
    with pytest.warns(scipy.optimize.OptimizeWarning):
        popt, _ = dropin.curve_fit(spread, T, zeros, START)
    assert not decay(T, popt).any()


def test_a_small_root_of_residuals_is_not_taken_for_zero():
    fit = lsq.nonlinear(lambda t, p: (p[0] - 1e-9) * t + p[1] - 2, T, np.zeros(len(T)), [1, 1])
    assert_allclose(fit.params, [1e-9, 2], 1e-6)


@pytest.mark.filterwarnings("ignore::lsqcore.RankWarning")
def test_a_fit_that_ends_without_a_slope_has_not_converged(y):
    with pytest.warns(RuntimeWarning, match="did not converge"):
        fit = lsq.nonlinear(lambda t, p: p[0] + t * np.sqrt(p[1]), T, y, [1, 0])
    assert not fit.converged
    assert np.isnan(fit.stderr[1])


def test_a_heavy_row_does_not_stall_the_fit():
    rng, t, row = np.random.default_rng(0), np.linspace(0, 5, 40), 10
    Y, weights = 3 * np.exp(-0.7 * t) + rng.normal(0, 0.05, (40, 40)), np.ones(40)
    weights[row] = 1e20

    def f(t, p):
        return p[0] * np.exp(-p[1] * t)

    fits = lsq.nonlinear_stack(f, t, Y, [1, 1], weights=weights)
    for y, params in zip(Y, fits.params, strict=True):
        exact = lsq.nonlinear(lambda s, p: np.exp(-p[0] * s), t - t[row], y / y[row], [1])
        fit = lsq.nonlinear(f, t, y, [1, 1], weights=weights)
        assert_allclose([fit.params[1], params[1]], exact.params[0], 1e-7)


@pytest.mark.parametrize("level", [0.1, 1 / 3, 1e200])
def test_a_constant_response_has_no_r2(level):
    fit = lsq.nonlinear(lambda t, p: p[0] * (1 + t / 100), T, np.full(len(T), level), [level])
    assert np.isnan(fit.r2)
