"""Coarse and noisy functions, parameters without effect, and wrong Jacobians."""

import numpy as np
import pandas as pd
import pytest
from numpy import exp
from numpy.testing import assert_allclose, assert_array_equal

import lsqcore as lsq

T = np.linspace(0, 10, 60)


def decay(t, p):
    return p[0] * exp(-p[1] * t) + p[2]


def jacobian(t, p):
    return np.column_stack([exp(-p[1] * t), -t * p[0] * exp(-p[1] * t), np.ones_like(t)])


Y = decay(T, [3, 0.7, 0.2]) + 0.02 * np.random.default_rng(0).normal(size=(12, 60))
NOISY = {
    "float32": lambda t, p: decay(t, p).astype("f4"),
    "widened": lambda t, p: decay(t, p).astype("f4").astype(float),
    "rounded": lambda t, p: decay(t, p).round(5),
    "narrow result": lambda t, p: p[0] * exp(-p[1] * t).astype("f4").astype(float) + p[2],
    "narrow argument": lambda t, p: p[0] * exp((-p[1] * t).astype("f4")).astype(float) + p[2],
}


def require_clean_results(f, offset, start, share, **options):
    clean = lsq.nonlinear_stack(decay, T, Y + offset, start, jac=jacobian)
    fits = lsq.nonlinear_stack(f, T, Y + offset, start, **options)
    fit = lsq.nonlinear(f, T, Y[0] + offset, start, **options)
    assert fit.converged
    assert fits.converged.all()
    assert np.all(abs(fits.params - clean.params) <= share * clean.stderr)
    assert np.all(abs(fit.params - clean.params[0]) <= share * clean.stderr[0])
    assert_allclose(fits.stderr, clean.stderr, share)
    assert_allclose(fit.stderr, clean.stderr[0], share)


@pytest.mark.parametrize("rate", [0.4, 0.65, 1])
def test_a_small_effect_on_a_large_float32(kernels, rate):
    require_clean_results(NOISY["float32"], 1e4, [3, rate, 1e4], 0.2)


@pytest.mark.parametrize("jac", [None, jacobian])
@pytest.mark.parametrize("offset", [0, 100])
@pytest.mark.parametrize("name", NOISY)
def test_noise_that_the_type_does_not_show(name, offset, jac):
    require_clean_results(NOISY[name], offset, [1, 1, offset], 0.02, jac=jac)


@pytest.mark.parametrize("name", NOISY)
def test_intervals_allow_for_noise(name):
    options = {"cov_type": "hc1", "bounds": (0, None)}
    fit, clean = (lsq.nonlinear(f, T, Y[0], [1, 1, 0], **options) for f in (NOISY[name], decay))
    assert_allclose(fit.stderr, clean.stderr, 0.01)
    assert_allclose(fit.interval(T, kind="mean"), clean.interval(T, kind="mean"), 0, 2e-4)


@pytest.mark.parametrize("name", ["widened", "narrow result", "narrow argument"])
def test_noise_is_measured_even_where_a_fit_converges_without(name):
    fits, clean = (lsq.nonlinear_stack(f, T, Y, [1, 1, 0]) for f in (NOISY[name], decay))
    assert_allclose(fits.stderr, clean.stderr, 1e-4)
    for y in Y:
        fit, exact = (lsq.nonlinear(f, T, y, [1, 1, 0]) for f in (NOISY[name], decay))
        assert_allclose(fit.cov, exact.cov, 1e-3)


@pytest.mark.filterwarnings("ignore::lsqcore.RankWarning")
@pytest.mark.parametrize("f", [decay, NOISY["float32"], NOISY["widened"]])
@pytest.mark.parametrize("bounds", [None, (0, None)])
@pytest.mark.parametrize("start", [[1, 1, 0], [200, 1, 1]])
def test_a_constant_has_no_rate(f, bounds, start):
    rows = np.array([np.full(60, 65535.0), np.zeros(60), np.full(60, 0.1), Y[0]])
    fits = lsq.nonlinear_stack(f, T, rows, start, bounds=bounds)
    assert fits.converged.tolist() == [False, False, False, True]
    with pytest.warns(RuntimeWarning, match="did not converge"):
        assert not lsq.nonlinear(f, T, rows[0], start, bounds=bounds).converged


@pytest.mark.parametrize(("f", "jac"), [(decay, None), (NOISY["float32"], None), (decay, jacobian)])
@pytest.mark.parametrize("bounds", [None, (0, None)])
def test_a_size_that_is_all_rounding_gives_no_rate(f, jac, bounds):
    rows = np.outer(np.r_[:20, 1.7 ** np.arange(-10, 20)], np.ones(60))
    fits = lsq.nonlinear_stack(f, T, rows, [200, 1, 1], jac=jac, bounds=bounds)
    assert not fits.converged.any()


@pytest.mark.parametrize("jac", [None, jacobian])
def test_a_parameter_of_zero_is_no_plateau(jac):
    fit = lsq.nonlinear(decay, T, decay(T, [3, 0.7, 0]), [1, 1, 1], jac=jac)
    assert fit.converged
    assert_allclose(fit.params, [3, 0.7, 0], 0, 1e-14)


@pytest.mark.parametrize(
    ("f", "factor"),
    [(f, a) for f in (decay, NOISY["float32"], NOISY["rounded"]) for a in (T, 1 / 3, -1, 0)]
    + [(f, a) for f in (decay, *NOISY.values()) for a in (1.01, 0.95)],
)
def test_a_wrong_jacobian_is_refused(f, factor):
    def wrong(t, p):
        J = jacobian(t, p)
        J[:, 1] *= factor
        return J

    with pytest.raises(ValueError, match=r"jac is not the derivative.*theta\[1\]"):
        lsq.nonlinear(f, T, Y[0], [1, 1, 0], jac=wrong)
    with pytest.raises(ValueError, match=r"jac is not the derivative.*theta\['k'\]"):
        lsq.nonlinear_stack(f, T, Y[:2], {"a": 1, "k": 1, "c": 0}, jac=wrong)


def test_a_right_jacobian_passes_at_bounds_kinks_and_dates():
    def checked(t, p):
        assert np.all((p >= [0, 0.8, 0.3]) & (p <= [2, 1, 0.3]))
        return decay(t, p)

    bounds = [0, 0.8, 0.3], [2, 1, 0.3]
    assert lsq.nonlinear(checked, T, Y[0], [1, 1, 0], jac=jacobian, bounds=bounds).converged
    fit = lsq.nonlinear(
        lambda t, p: abs(t - p[0]), T, abs(T - T[9]), [2], jac=lambda t, p: np.c_[np.sign(p - t)]
    )
    assert_allclose(fit.params, T[9])
    t, y = T + 1.7e9, np.tanh(T - 4)
    fit = lsq.nonlinear(
        lambda t, p: np.tanh(t - p), t, y, [t[20]], jac=lambda t, p: np.c_[np.tanh(t - p) ** 2 - 1]
    )
    assert_allclose(fit.params - 1.7e9, 4, 1e-6)


@pytest.mark.parametrize("size", [1e30, 1e60, 1e140, 1e-60])
def test_a_start_of_zero_has_any_scale(size):
    fit, plain = (lsq.nonlinear(decay, T, Y[0] * a, [a, 1, 0]) for a in (size, 1))
    assert_allclose(fit.params / [size, 1, size], plain.params, 1e-8)


def test_a_series_names_the_parameters():
    start, upper = pd.Series({"a": 1, "k": 1, "c": 0}), pd.Series({"k": 0.5})
    for function in lsq.nonlinear, lsq.nonlinear_stack:
        fit = function(decay, T, Y[0], start, bounds=(None, upper))
        assert (fit.names, fit["k"]) == (("a", "k", "c"), 0.5)
        assert function(decay, T, Y[0], pd.Series([1, 1, 0])).names[0] == "theta0"
        with pytest.raises(TypeError, match="theta0"):
            function(decay, T, Y[0], [1, 1, np.datetime64("2000-01-01")])


def test_predictions_on_a_grid_and_at_gaps():
    fit, t = lsq.nonlinear(decay, T, Y[0], [1, 1, 0]), np.array([[1, np.nan], [2, 3]])
    assert_array_equal(fit.predict(t), decay(t, fit.params))
    assert_array_equal(fit.interval(t), np.reshape(fit.interval(t.ravel()), (2, 2, 2)))
    assert_array_equal(np.isnan(fit.interval(t)[0]), np.isnan(t))
