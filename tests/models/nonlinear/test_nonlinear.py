"""Nonlinear fits."""

import warnings

import numpy as np
import pytest
import scipy.optimize
from numpy import exp
from numpy.testing import assert_allclose

import lsqcore as lsq


def decay(t, theta):
    return theta[0] * np.exp(-theta[1] * t)


@pytest.mark.parametrize("unit", [1, 1e-9])
@pytest.mark.parametrize("analytic", [False, True])
def test_nonlinear(rng, unit, analytic):
    t, w = np.linspace(0, 4, 50), rng.uniform(1, 2, 50)
    y = decay(t, [3, 0.8]) + rng.normal(0, 0.05, 50)
    theta, cov = scipy.optimize.curve_fit(
        lambda t, *p: decay(t, p), t, y, [1, 1], w**-0.5, xtol=1e-14, ftol=1e-14
    )

    def jac(t, p):
        return np.column_stack([decay(t, p) / p[0], -t * decay(t, p)])

    fit = lsq.nonlinear(
        decay, t / unit, y * unit, [unit, unit], weights=w, jac=jac if analytic else None
    )
    assert fit.converged
    assert_allclose(fit.params / unit, theta, 1e-7)
    assert_allclose(fit.cov / unit**2, cov, 1e-5)
    assert_allclose(fit.rss, w @ fit.residuals(t / unit, y * unit) ** 2)
    assert_allclose(np.mean(fit.interval(t / unit), axis=0), fit.predict(t / unit))
    assert fit.plot(t / unit, y * unit).get_xlabel() == "x"


def test_nonlinear_says_where_it_stopped(rng):
    t = np.linspace(0, 4, 50)
    y = decay(t, [3, 0.8]) + rng.normal(0, 0.05, 50)
    fit = lsq.nonlinear(decay, t, y, [1, 0.1], bounds=(0, [9, 0.5]), cov_type="hc1")
    assert (fit.params[1], fit.active.tolist()) == (0.5, [0, 1])
    assert "Stopped on a bound: theta1" in fit.summary()
    with pytest.warns(RuntimeWarning, match="did not converge"):
        fit = lsq.nonlinear(
            lambda u, p: np.array([1e6 * (p[1] - p[0] ** 2), p[0], 0]), None, [0, 1, 1], [-1.2, 1]
        )
    assert not fit.converged
    with pytest.raises(ValueError, match="did not converge"):
        fit.conf_int()
    with pytest.raises(ValueError, match=r"f\(u, theta0\)\[0\] is NaN"):
        lsq.nonlinear(lambda t, p: t * np.nan, t, y, [1])


@pytest.mark.parametrize(
    ("time", "size", "start"), [(1e8, 1, [1, 0]), (1, 1e16, [1, 1]), (1, 1e-11, [1, 1])]
)
@pytest.mark.parametrize("bounds", [None, (0, None)])
def test_nonlinear_from_a_start_of_the_wrong_size(time, size, start, bounds):
    t = np.linspace(0, 4, 40)
    fit = lsq.nonlinear(decay, t * time, decay(t, [3 * size, 0.7]), start, bounds=bounds)
    assert_allclose(fit.params, [3 * size, 0.7 / time], 1e-10)


@pytest.mark.parametrize("origin", [6e4, 2.46e6, 1.7e9])
def test_nonlinear_with_a_date_as_a_parameter(rng, origin):
    def peak(t, p):
        return p[0] * np.exp(-(((t - p[1]) / p[2]) ** 2))

    t = np.arange(40) / 8
    y = peak(t, [3, 2, 0.5]) + rng.normal(0, 0.01, 40)
    fits = [lsq.nonlinear(peak, t + c, y, [2, c + 2.1, 0.6]) for c in (0, origin)]
    assert_allclose(fits[1].stderr, fits[0].stderr, 1e-5)


# The function, its inputs, the true parameters, the noise and the start.
HARD = {
    "saturation": (
        lambda x, b: b[0] * (1 - exp(-b[1] * x)),
        np.arange(1.0, 9),
        [214, 0.55],
        10,
        [1, 1],
    ),
    "three decays": (
        lambda x, b: exp(-np.outer(x, b[1::2])) @ b[::2],
        np.linspace(0, 1.15, 24),
        [0.1, 1, 0.86, 3, 1.56, 5],
        1e-6,
        [0.5, 0.7, 3.6, 4.2, 4, 6.3],
    ),
    "rational": (
        lambda x, b: b[0] * x * (x + b[1]) / (x * x + x * b[2] + b[3]),
        np.geomspace(0.06, 4, 11),
        [0.19, 0.19, 0.12, 0.14],
        2e-3,
        [0.25, 0.39, 0.4, 0.39],
    ),
    "curved valley": (
        lambda x, b: b[0] * exp(b[1] / (x + b[2])),
        np.arange(50, 126, 5.0),
        [5.6e-3, 6181, 345],
        2.6,
        [0.02, 4000, 250],
    ),
}


@pytest.mark.parametrize("name", HARD)
@pytest.mark.parametrize("bounds", [None, (0, None)])
def test_nonlinear_reaches_a_stationary_point(rng, name, bounds):
    f, x, truth, noise, start = HARD[name]
    fitted = f(x, np.array(truth))
    y = fitted + noise * rng.standard_normal(len(x))
    fit = lsq.nonlinear(f, x, y, start, bounds=bounds)
    assert fit.rss < ((y - fitted) ** 2).sum()
    theta = fit.params
    for _ in range(30):  # Complex steps give derivatives that are right to rounding.
        J = np.transpose([f(x, theta + 1e-100j * e).imag * 1e100 for e in np.eye(len(theta))])
        theta = theta + lsq.lstsq(J, y - f(x, theta)).x
    assert_allclose(fit.params, theta, 1e-7)


@pytest.mark.parametrize("bounds", [None, (0, None)])
def test_nonlinear_with_a_function_of_few_digits(rng, bounds):
    t = np.linspace(0, 4, 50)
    y = decay(t, [3, 0.8]) + rng.normal(0, 0.05, 50)
    exact = lsq.nonlinear(decay, t, y, [1, 1])
    single = lsq.nonlinear(lambda t, p: np.float32(decay(t, p)), t, y, [1, 1], bounds=bounds)
    assert_allclose([single.params, single.stderr], [exact.params, exact.stderr], 1e-4)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        rounded = lsq.nonlinear(lambda t, p: decay(t, p).round(9), t, y, [1, 1], bounds=bounds)
    assert_allclose([rounded.params, rounded.stderr], [exact.params, exact.stderr], 1e-3)
