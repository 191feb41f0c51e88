"""Robust losses."""

import pickle

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.optimize import least_squares

import lsqcore as lsq

PSI = {
    "huber": lambda z: np.clip(z, -1, 1),
    "tukey": lambda z: z * np.maximum(1 - z * z, 0) ** 2,
    "cauchy": lambda z: z / (1 + z * z),
    "soft_l1": lambda z: z / np.sqrt(1 + z * z),
}


@pytest.fixture
def rows(rng):
    X = rng.standard_normal((120, 3))
    return X, 1 + X @ [1, -2, 3] + rng.standard_normal(120) + 20 * (rng.random(120) < 0.1)


def plane(X, p):
    return p[0] + X @ p[1:]


@pytest.mark.parametrize(("loss", "norm"), [("huber", "HuberT"), ("tukey", "TukeyBiweight")])
def test_agrees_with_statsmodels(rows, loss, norm):
    X, y = rows
    model = sm.RLM(y, sm.add_constant(X), getattr(sm.robust.norms, norm)())
    peer = model.fit(conv="coefs", tol=1e-14, maxiter=500)
    frame = dict(zip("abcy", [*X.T, y], strict=True))
    for fit in (
        pickle.loads(pickle.dumps(lsq.regress(X, y, loss=loss))),
        lsq.formula("y ~ a + b + c", frame, loss=loss),
        lsq.nonlinear(plane, X, y, np.ones(4), loss=loss),
    ):
        assert fit.converged
        assert_allclose([*fit.params, fit.scale], [*peer.params, peer.scale], 1e-9)
        assert_allclose(fit.stderr, peer.bse, 1e-8)
        assert f"The loss is {loss}" in fit.summary()


@pytest.mark.parametrize("loss", PSI)
def test_the_gradient_vanishes(rng, rows, loss):
    (X, y), w = rows, rng.uniform(0.5, 2, 120)
    fit = lsq.regress(X, y, loss=loss, scale=4, weights=w)
    pull = w**0.5 * PSI[loss](w**0.5 * fit.residuals(X, y) / 4)
    assert abs(pull @ sm.add_constant(X)).max() < 1e-10
    assert fit.scale == 4


@pytest.mark.parametrize("loss", ["huber", "cauchy", "soft_l1"])
def test_agrees_with_scipy(rng, loss):
    def decay(t, p):
        return p[0] * np.exp(-p[1] * t)

    t = np.linspace(0, 4, 60)
    y = decay(t, [3, 0.8]) + rng.normal(0, 0.05, 60) + 3 * (rng.random(60) < 0.1)
    tight = {"ftol": None, "xtol": 1e-15, "gtol": 1e-15, "jac": "cs"}
    peer = least_squares(lambda p: decay(t, p) - y, [1, 1], loss=loss, f_scale=0.1, **tight)
    assert_allclose(lsq.nonlinear(decay, t, y, [1, 1], loss=loss, scale=0.1).params, peer.x, 1e-7)


@pytest.mark.parametrize("loss", PSI)
@pytest.mark.parametrize("outlier", [0, 50, 1e12])
def test_most_rows_fit_exactly(loss, outlier):
    x = np.arange(30.0)
    y = 1 + 2 * x + outlier * (x == 11)
    for fit in (
        lsq.regress(x, y, loss=loss),
        lsq.nonlinear(lambda x, p: p[0] + p[1] * x, x, y, [3, 3], loss=loss),
    ):
        assert fit.converged
        assert_allclose(fit.params, [1, 2], 1e-11)


def test_responses_gaps_and_bases(rows):
    X, y = rows
    Y = np.column_stack([y, y[::-1]])
    Y[5, 1] = np.nan
    both = lsq.regress(X, Y, loss="huber", missing="drop")
    second = lsq.regress(np.delete(X, 5, 0), np.delete(Y[:, 1], 5), loss="huber")
    assert_allclose(both.params[:, 1], second.params, 1e-11)
    assert_allclose([*both.stderr[:, 1], both.scale[1]], [*second.stderr, second.scale], 1e-11)
    x = X[:, 0]
    powers = lsq.regress(np.column_stack([x, x * x]), y, loss="huber")
    assert_allclose(lsq.regress(x, y, basis=lsq.Polynomial(2), loss="huber").params, powers.params)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "l1"}, "loss must be one of"),
        ({"scale": 1}, "give loss="),
        ({"loss": "huber", "scale": 0}, "positive"),
        ({"loss": "huber", "ridge": 1}, "not supported"),
        ({"loss": "huber", "bounds": (0, 1)}, "not supported"),
        ({"loss": "huber", "cov_type": "hc1"}, "not supported"),
        ({"loss": "huber", "absorb": np.arange(120) % 3}, "not supported"),
        ({"loss": "tukey", "scale": 1e-9}, "larger scale"),
    ],
)
def test_refusals(rows, options, message):
    with pytest.raises(ValueError, match=message):
        lsq.regress(*rows, **options)


def test_diagnostics_that_need_least_squares_refuse(rows):
    X, y = rows
    small, big = lsq.regress(X[:, :2], y, loss="huber"), lsq.regress(X, y, loss="huber")
    assert_allclose(big.test("x2 = 0").statistic, big.tvalues[3] ** 2)
    with pytest.raises(ValueError, match="not supported"):
        big.influence(X, y)
    with pytest.raises(ValueError, match="not supported"):
        lsq.anova(small, big)


@pytest.mark.parametrize("loss", PSI)
@pytest.mark.parametrize("huge", [1e20, 9.97e36])
def test_the_size_of_a_gross_outlier_does_not_matter(rng, loss, huge):
    def decay(t, p):
        return p[0] * np.exp(-p[1] * t)

    t = np.linspace(0, 2, 40)
    y = decay(t, [3, 0.8]) + rng.normal(0, 0.05, 40)
    for fit in (
        lambda y: lsq.regress(t, y, loss=loss),
        lambda y: lsq.nonlinear(decay, t, y, [1, 1], loss=loss),
    ):
        large, gross = (fit(np.where(t == t[5], value, y)) for value in (1e7, huge))
        assert_allclose([gross.params, gross.stderr], [large.params, large.stderr], 1e-6)


T = np.linspace(0, 10, 60)


def peak(t, p):
    return p[0] * np.exp(-0.5 * ((t - p[1]) / p[2]) ** 2)


@pytest.mark.parametrize("loss", PSI)
@pytest.mark.parametrize("read_noise", [0, 0.01])
def test_a_dark_background_gives_no_scale(loss, read_noise):
    rng, start = np.random.default_rng(0), [90, 4.1, 0.5]
    Y = rng.poisson(peak(T, [100, 4, 0.4]), (20, 60)) + rng.normal(0, read_noise, (20, 60))
    with pytest.raises(ValueError, match=r"equal or zero.*scale=.*weights"):
        lsq.nonlinear(peak, T, Y[0], start, loss=loss)
    assert lsq.nonlinear(peak, T, Y[0], start, loss=loss, scale=30).stderr[0] > 0.5
    Y[-1] = peak(T, [100, 4, 0.4]) + rng.normal(0, 1, 60)
    fits = lsq.nonlinear_stack(peak, T, Y, start, loss=loss)
    assert fits.converged.tolist() == [False] * 19 + [True]
    assert_allclose(fits.params[-1], lsq.nonlinear(peak, T, Y[-1], start, loss=loss).params)


@pytest.mark.parametrize("loss", ["huber", "tukey"])
@pytest.mark.parametrize("background", [0.5, 3, None])
def test_errors_match_the_scatter_of_the_signal(loss, background):
    def raised(t, p):
        return peak(t, p) + p[3]

    rng, start = np.random.default_rng(0), [90, 4.1, 0.5, 1]
    clean = np.tile(raised(T, [100, 4, 0.4, background or 0]), (100, 1))
    Y = (
        rng.poisson(clean)
        if background
        else rng.normal(clean) + 30 * (rng.random((100, 60)) < 0.03)
    )
    fits = lsq.nonlinear_stack(raised, T, Y, start, loss=loss)
    heights, errors = fits.params[fits.converged, 0], fits.stderr[fits.converged, 0]
    ratios = errors / np.quantile(abs(heights - 100), 0.68)
    assert 0.6 < np.median(ratios) < 1.6
    assert np.mean((ratios < 1 / 3) | (ratios > 3)) < 0.2
    first = lsq.nonlinear(raised, T, Y[fits.converged][0], start, loss=loss)
    assert_allclose(first.stderr[0], errors[0], 1e-6)


@pytest.mark.parametrize("loss", PSI)
@pytest.mark.parametrize(("level", "share"), [(0, 0.05), (0, 0.2), (7, 0.25)])
def test_repeated_responses_give_no_scale(rng, loss, level, share):
    x = rng.standard_normal(200)
    y = level + (np.arange(200) < 200 * share) * rng.lognormal(size=200)
    with pytest.raises(ValueError, match="equal or zero"):
        lsq.regress(x, y, loss=loss)
    with pytest.raises(ValueError, match="equal or zero"):
        lsq.regress(x, np.append(y[:-1], np.nan), loss=loss, missing="drop")


@pytest.mark.parametrize("loss", PSI)
def test_exact_data_with_outliers_is_no_collapse(loss):
    spikes = 40.0 * (np.arange(60) % 10 == 3)
    for slope in (2, 0):
        fit = lsq.regress(T, 1 + slope * T + spikes, loss=loss)
        assert_allclose(fit.params, [1, slope], atol=1e-11)
    for added in (0, spikes):
        fit = lsq.nonlinear(peak, T, peak(T, [100, 4, 0.4]) + added, [90, 4.1, 0.5], loss=loss)
        assert_allclose(fit.params, [100, 4, 0.4], 1e-9)


def test_many_gross_outliers_are_no_collapse(rng):
    y = 1 + 2 * T + rng.normal(0, 0.01, 60) + 50 * np.resize([0, 1, 0, 0, -1, 0], 60)
    assert_allclose(lsq.regress(T, y, loss="tukey").params, [1, 2], atol=0.02)


@pytest.mark.parametrize("loss", ["tukey", "cauchy"])
@pytest.mark.parametrize("outlier", [30, 1e3, 1e30])
def test_a_given_scale_may_be_below_every_first_residual(rng, loss, outlier):
    y = 1 + 2 * T + rng.normal(0, 0.02, 60)
    y[30] = outlier
    for fit in (
        lsq.regress(T, y, loss=loss, scale=0.1),
        lsq.nonlinear(lambda t, p: p[0] + p[1] * t, T, y, [0, 0], loss=loss, scale=0.1),
    ):
        assert fit.converged
        assert_allclose(fit.params, [1, 2], atol=0.02)
        assert abs(PSI[loss](fit.residuals(T, y) / 0.1).sum()) < 1e-6


@pytest.mark.parametrize("m", [101, 4000, 4001])
@pytest.mark.parametrize("order", ["random", "sorted", "periodic"])
def test_a_fit_is_a_fixed_point_of_reweighting(rng, kernels, m, order):
    """Long fits find the median from a sample of the rows, which a period can mislead."""
    X, noise = rng.standard_normal((m, 3)), rng.standard_t(2, m)
    if order == "sorted":
        noise = noise[np.argsort(abs(noise))]
    elif order == "periodic":
        noise[::15] *= 100
    y, w = X @ [1, 2, 3] + noise, rng.integers(0, 4, m)
    fit = lsq.regress(X, y, weights=w, loss="huber")
    sizes = np.sqrt(w) * abs(y - fit.predict(X))
    assert_allclose(fit.scale, np.median(sizes[w > 0]) / 0.6744897501960817, 1e-11)
    again = lsq.regress(X, y, weights=w / np.maximum(sizes / (1.345 * fit.scale), 1))
    assert_allclose(fit.params, again.params, 0, 1e-12)


@pytest.mark.parametrize("loss", PSI)
@pytest.mark.parametrize("offset", [-1e12, 1_700_000_000_000_000_001])
@pytest.mark.parametrize("intercept", [True, False])
def test_an_offset_of_y_costs_no_digits(rng, loss, offset, intercept):
    x, w = rng.integers(100, size=301), rng.integers(4, size=301)
    y = x + rng.integers(100, size=301) + 900 * (rng.random(301) < 0.1)
    X = x if intercept else np.c_[np.ones(301), x]
    near, far = (
        lsq.regress(X, y + c, weights=w, intercept=intercept, loss=loss) for c in (0, offset)
    )
    assert far.converged
    assert_allclose(far.params, near.params + np.array([offset, 0]), 1e-11)
    assert_allclose([*far.stderr, far.scale, far.rss], [*near.stderr, near.scale, near.rss], 1e-11)


@pytest.mark.parametrize("loss", ["huber", "cauchy"])
@pytest.mark.parametrize("coarsen", [np.float32, lambda values: values.round(6)])
@pytest.mark.parametrize("sigma", [0.02, 0.3])
def test_reweighting_allows_for_the_noise_of_f(rng, loss, coarsen, sigma):
    t, calls = np.linspace(0, 5, 41), []

    def decay(t, p):
        return p[0] * np.exp(-p[1] * t) + p[2]

    def noisy(t, p):
        calls.append(None)
        return coarsen(decay(t, p))

    Y = decay(t, [3, 0.7, 1]) + sigma * rng.standard_normal((8, 41))
    clean = lsq.nonlinear_stack(decay, t, Y, [1, 1, 1], loss=loss)
    stack = lsq.nonlinear_stack(noisy, t, Y, [1, 1, 1], loss=loss)
    singles = [lsq.nonlinear(noisy, t, y, [1, 1, 1], loss=loss) for y in Y]
    assert len(calls) < 16 * 10_000  # The first fit may take thousands before it finds the noise.
    assert stack.converged.all()
    assert all(fit.converged for fit in singles)
    for params, stderr in (
        (stack.params, stack.stderr),
        ([fit.params for fit in singles], [fit.stderr for fit in singles]),
    ):
        assert (abs(params - clean.params) < 0.01 * clean.stderr).all()
        assert_allclose(stderr, clean.stderr, 5e-3)
