"""The nonlinear iteration on hard starts, odd units and misbehaving functions."""

import pickle

import numpy as np
import pandas as pd
import pytest
from nist import MODELS, digits, load
from numpy import exp
from numpy.testing import assert_allclose

import lsqcore as lsq

T = np.linspace(0, 4, 40)


def decay(t, p):
    return p[0] * exp(-p[1] * t) + p[2]


def peak(t, p):
    return p[0] * exp(-0.5 * ((t - p[1]) / p[2]) ** 2)


def test_nist(data, kernels):
    found = []
    for name, f in MODELS.items():
        x, y, starts, params, stderr, _ = load(data / "nist_nonlinear", name)
        for start in starts:
            fit = lsq.nonlinear(f, x, y, start)
            found.append(digits(fit.params, params))
            assert fit.converged, name
            assert found[-1] >= 7, name
            assert digits(fit.stderr, stderr) >= (3 if name == "Lanczos1" else 6), name
    assert np.median(found) >= 9.5


@pytest.mark.parametrize("wrap", [list, np.array, pd.Series, lambda t: np.array(t, np.int32)])
def test_integer_inputs_do_not_overflow(wrap):
    t = list(range(0, 100_001, 20_000))
    y = 2 + 3e-20 * np.array(t, float) ** 4
    fit = lsq.nonlinear(lambda t, p: p[0] + p[1] * t**4, wrap(t), y, [1, 1e-20])
    assert_allclose(fit.params, [2, 3e-20], 1e-12)
    assert_allclose(fit.predict(wrap(t)), y, 1e-12)


def test_bytes_do_not_wrap_and_indices_stay_integers():
    t = np.arange(60, dtype=np.uint8)
    y = 3 * exp(-(np.arange(60.0) ** 2) / 800)
    fit = lsq.nonlinear(lambda t, p: p[0] * exp(-(t**2) / p[1]), t, y, [1, 500])
    assert_allclose(fit.params, [3, 800], 1e-12)
    fit = lsq.nonlinear(lambda g, p: exp(p[g]), [0, 0, 1, 1], [1, 3, 4, 6], [0, 0])
    assert_allclose(fit.predict([0, 1]), [2, 5], 1e-9)


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::lsqcore.RankWarning")
@pytest.mark.parametrize(
    ("f", "t", "truth"),
    [
        (peak, np.linspace(400, 700, 100), [5, 510, 20]),
        (peak, np.linspace(0, 700, 100), [5, 510, 20]),
        (decay, np.linspace(0, 5000, 50), [5, 1e-3, 2]),
        (decay, np.linspace(100, 5000, 50), [5, 1e-3, 2]),
        (decay, np.linspace(0, 1000, 50), [100, 3e-3, 10]),
    ],
)
def test_a_plateau_is_no_minimum(rng, f, t, truth):
    noise = rng.normal(0, 0.01, len(t))
    fit = lsq.nonlinear(f, t, f(t, truth) + noise, [1, 1, 1])
    assert not fit.converged or fit.rss <= noise @ noise


@pytest.mark.parametrize("order", [slice(None), np.arange(37) * 10 % 37])
def test_no_fit_stays_beyond_a_pole(kernels, order):
    def saturation(u, p):
        return p[0] * u / (p[1] + u)

    u, truth = np.arange(1.0, 38)[order], np.mgrid[2:9, 2:31].reshape(2, -1).T
    fits = lsq.nonlinear_stack(saturation, u, saturation(u, truth.T[..., None]), [1, 1])
    assert_allclose(fits.params, truth, 1e-10)


def test_a_doubtful_minimum_gets_further_attempts():
    def wave(t, p):
        return p[0] * np.sin(p[1] * t + p[2]) + p[3]

    t, rng = np.linspace(0.25, 12, 48), np.random.default_rng(0)
    Y = wave(t, rng.uniform([1, 0.6, 0.2, 0.5], [10, 1.6, 2, 10], (60, 4)).T[..., None])
    assert np.mean(lsq.nonlinear_stack(wave, t, Y, np.ones(4)).rss < 1e-20) >= 0.8


def test_a_symmetric_start_and_dependent_parameters(rng):
    def two(t, p):
        return p[0] * exp(-p[1] * t) + p[2] * exp(-p[3] * t)

    fit = lsq.nonlinear(two, T, two(T, [2, 3, 1, 0.3]), [1, 1, 1, 1])
    assert_allclose(sorted(fit.params), [0.3, 1, 2, 3], 1e-9)
    y = 6 * T + rng.normal(0, 0.1, 40)
    with pytest.warns(lsq.RankWarning):
        fit = lsq.nonlinear(lambda t, p: p[0] * p[1] * t, T, y, [1, 2])
    assert fit.converged
    assert_allclose(fit.params.prod(), T @ y / (T @ T), 1e-9)


@pytest.mark.parametrize(("x", "size"), [(1e14, 1), (1e-12, 1e-12), (1, 1e150), (1, 1e-150)])
def test_units_decide_nothing(rng, x, size):
    y, start = peak(T, [3, 2, 0.5]) + rng.normal(0, 0.05, 40), np.array([2, 1.8, 0.7])
    plain = lsq.nonlinear(peak, T, y, start)
    fit = lsq.nonlinear(peak, T * x, y * size, start * [size, x, x])
    assert_allclose(fit.params / [size, x, x], plain.params, 1e-8)
    assert_allclose(fit.stderr / [size, x, x], plain.stderr, 1e-6)


@pytest.mark.parametrize("start", [[0, 0, 0], [1, 0, 0], [5, 2, 1], [0, 1, 1]])
def test_zeros_and_starts_on_a_bound(start):
    def checked(t, p):
        assert np.all((p >= 0) & (p <= [5, 2, 1]))
        return decay(t, p)

    fit = lsq.nonlinear(checked, T, decay(T, [3, 0.7, 0]), start, bounds=(0, [5, 2, 1]))
    assert_allclose(fit.params, [3, 0.7, 0], 0, 1e-10)


def test_bounded_fits_meet_the_optimality_conditions(rng, kernels):
    for _ in range(40):
        y = decay(T, [3, 0.8, 1]) + rng.normal(0, 0.1, 40)
        lo = np.array([3, 0.8, 1]) * rng.uniform(0.5, 1.2, 3)
        hi = lo * rng.uniform(1, 1.6, 3)
        fit = lsq.nonlinear(decay, T, y, rng.uniform(lo, hi), bounds=(lo, hi))
        J = np.array([decay(T, fit.params + 1e-100j * e).imag * 1e100 for e in np.eye(3)])
        cosines = J @ fit.residuals(T, y) / np.linalg.norm(J, axis=1) / fit.rss**0.5
        assert np.all(np.where(fit.active, cosines * fit.active > 0, abs(cosines) < 1e-6))


def test_functions_that_misbehave():
    y = 0.1 * T
    fit = lsq.nonlinear(lambda t, p: np.sqrt(p[0]) * t, T, y, [100])  # NaN beyond zero
    assert_allclose(fit.params, [0.01], 1e-10)
    with pytest.raises(ZeroDivisionError):
        lsq.nonlinear(lambda t, p: p[0] * t if p[0] > 0.5 else 1 / 0, T, y, [1])
    with pytest.raises(ValueError, match="f must return 40 values"):
        lsq.nonlinear(lambda t, p: p[0] * t[: 40 if p[0] > 0.5 else 3], T, y, [1])
    with pytest.raises(ValueError, match=r"jac must return shape \(40, 1\)"):
        lsq.nonlinear(lambda t, p: p[0] * t, T, y, [1], jac=lambda t, p: t[None])
    with pytest.warns(lsq.RankWarning), pytest.warns(RuntimeWarning, match="did not converge"):
        lsq.nonlinear(lambda t, p: t if p[0] == 1 else t * np.nan, T, y, [1])
    with pytest.raises(TypeError, match=r"lambda t, theta: f\(t, \*theta\)"):
        lsq.nonlinear(lambda t, a, b: a * t + b, T, y, [1, 1])


def by_name(t, p):
    return p["size"] * exp(-p["rate"] * t) + p[2]


def test_names_and_missing_rows(rng):
    t, y = T.copy(), decay(T, [3, 0.8, 1]) + rng.normal(0, 0.05, 40)
    t[3] = y[7] = np.nan
    start, kept = {"size": 1, "rate": 1, "base": 0}, np.isfinite(t + y)
    fit = pickle.loads(pickle.dumps(lsq.nonlinear(by_name, t, y, start, missing="drop")))
    plain = lsq.nonlinear(decay, t[kept], y[kept], [1, 1, 0], cov_type="known")
    assert (fit.names, fit.n) == (("size", "rate", "base"), 38)
    assert "rate" in fit.summary()
    assert_allclose(fit.params, plain.params, 1e-9)
    assert_allclose(fit.cov, plain.cov * plain.sigma**2, 1e-6)
    assert_allclose([fit.rss, fit.r2, fit.aic], [plain.rss, plain.r2, plain.aic], 1e-12)
    assert_allclose(fit.stderr**2, np.diag(fit.cov), 1e-12)
    assert np.isnan(fit.interval(t)[0]).tolist() == np.isnan(t).tolist()
    capped = lsq.nonlinear(by_name, t, y, start, missing="drop", bounds=(None, {"rate": 0.5}))
    assert capped.active.tolist() == [0, 1, 0]
    with pytest.raises(ValueError, match=r"y\[7\] is NaN"):
        lsq.nonlinear(by_name, t, y, start)


@pytest.mark.parametrize("unit", [1, 1e-120])
def test_large_residuals_do_not_slow_the_last_steps(kernels, unit):
    """The model is wrong, and Gauss–Newton steps alone would gain a digit in several rounds."""
    y, calls = 1 + np.sin(1.5 * T) + 0.8 * np.sin(4 * T), []

    def counted(t, p):
        calls.append(p)
        return peak(t, p)

    fit = lsq.nonlinear(counted, T, unit * y, [2 * unit, 0.9, 0.8])
    theta = fit.params / [unit, 1, 1]
    J = np.array([peak(T, theta + 1e-100j * e).imag * 1e100 for e in np.eye(3)])
    r = y - peak(T, theta)
    assert np.all(abs(J @ r) < 1e-8 * np.linalg.norm(J, axis=1) * np.linalg.norm(r))
    assert len(calls) < 30
