import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from statsmodels.tsa.ar_model import AutoReg

import lsqcore as lsq
from lsqcore._models.series.trend import KEPT_ENTRIES

import oracle


def simulate(rng, T):
    z = rng.standard_normal(T)
    for t in range(3, T):
        z[t] += 0.5 * z[t - 1] - 0.4 * z[t - 3]
    return z


def lagged(z, lags):
    return np.column_stack([z[max(lags) - j : -j] for j in lags])


@pytest.mark.parametrize("period", [None, 1, 7])
def test_trend(rng, period):
    t = np.arange(1, 31)
    y = 1e6 + 3 * t + t % 7 + rng.standard_normal(30)
    fit, P = lsq.trend(y, period), period or 1
    seasons = np.eye(P)[(t - 1) % P]
    exact = oracle.regress(np.column_stack([t, seasons[:, :-1] - seasons[:, -1:]]), y)
    assert_allclose([fit.params[: P + 1], fit.stderr[: P + 1]], [exact.params, exact.stderr], 1e-14)
    assert fit.seasonal.sum() == pytest.approx(0, abs=1e-14)
    assert_allclose(fit.residuals(y), exact.residuals, 1e-13)
    assert_allclose(fit.forecast(P), fit.predict(np.arange(31 - P, 31)) + P * fit.slope, 1e-15)
    assert fit.predict(3) == pytest.approx(y[2] - exact.residuals[2])
    assert len(fit.plot(y).lines) == 2


@pytest.mark.parametrize("period", [None, 1, 7, 130])
@pytest.mark.parametrize("beyond", [0, 1, 300])
def test_trend_within_and_beyond_its_kept_rows(rng, period, beyond):
    P = period or 1
    t = np.arange(1, max(KEPT_ENTRIES // (P + 1), P + 2) + beyond + 1)
    y = 1e6 + 3 * t + t % 7 + rng.standard_normal(len(t))
    seasons = np.eye(P)[(t - 1) % P]
    plain = lsq.regress(np.column_stack([t, seasons[:, :-1] - seasons[:, -1:]]), y)
    fit = lsq.trend(y, period)
    assert_allclose([fit.params[: P + 1], fit.stderr[: P + 1]], [plain.params, plain.stderr], 1e-14)


@pytest.mark.parametrize("period", [None, 2, 7, 24, 61])
@pytest.mark.parametrize("scale", [1, 1e-200, 1e200])
def test_a_long_trend_from_sums_by_season(kernels, rng, period, scale):
    """The noise is so small that an error in any sum would show in the standard errors."""
    P, t = period or 1, np.arange(1, 9002)
    y = scale * (1e9 + 3 * t + t % P + rng.standard_normal(len(t)))
    fit, strided = lsq.trend(y, period), lsq.trend(y.repeat(2)[::2], period)
    assert_allclose(fit.params, strided.params, 1e-15)
    assert_allclose(fit.stderr, strided.stderr, 1e-10)


@pytest.mark.parametrize("T", [400, 4001])
@pytest.mark.parametrize("order", [2, 26, [1, 12], list(range(30, 1, -1))])
@pytest.mark.parametrize("kind", ["level", "outliers", "exog", "huge", "integers"])
def test_autoregression_equals_the_lag_matrix(kernels, rng, T, order, kind):
    z, exog = simulate(rng, T), rng.standard_normal((T, 2)) if kind == "exog" else None
    z = {"level": z + 1e9, "huge": z * 1e200, "integers": (z * 2**55).astype(np.int64)}.get(kind, z)
    if kind == "outliers":
        z[0] = z[-1] = 1e14
    lags = order if isinstance(order, list) else range(1, order + 1)
    X = lagged(z, lags) if exog is None else np.hstack([lagged(z, lags), exog[max(lags) :]])
    fit = lsq.autoregress(z, order, exog=exog, intercept=kind != "integers")
    plain = lsq.regress(X, z[max(lags) :], intercept=kind != "integers")
    assert_allclose(fit.params, plain.params, 1e-14)
    assert_allclose(fit.stderr, plain.stderr, 1e-10)
    assert_allclose(fit.predict(z, exog), plain.predict(X), 1e-13)


def test_around_a_high_level(rng):
    z = simulate(rng, 200) + 1e9
    fit, exact = lsq.autoregress(z, 2), oracle.regress(lagged(z, [1, 2]), z[2:])
    assert_allclose(fit.params, exact.params, 1e-15)
    assert_allclose(fit.stderr, exact.stderr, 1e-11)


def test_forecasts(rng):
    z, exog = simulate(rng, 3000), rng.standard_normal((3005, 1))
    fit, peer = lsq.autoregress(z, [1, 3], exog=exog[:-5]), AutoReg(z, [1, 3], exog=exog[:-5]).fit()
    theirs = peer.get_prediction(3000, 3004, exog_oos=exog[-5:])
    assert_allclose(fit.forecast(5, exog[-5:]), theirs.predicted_mean, 1e-10)
    assert_allclose(
        fit.forecast_interval(5, exog[-5:], level=0.8), theirs.conf_int(0.2).T, atol=3e-3
    )
    assert len(fit.plot(z, exog[:-5]).lines) == 2
    with pytest.raises(ValueError, match="fitted with exog"):
        fit.forecast(5)
    assert lsq.autoregress(z, 0).forecast(2) == pytest.approx([z.mean()] * 2)


@pytest.mark.parametrize("criterion", ["aic", "bic"])
@pytest.mark.parametrize("seed", range(4))
def test_order_selection_equals_the_refits(criterion, seed):
    rng = np.random.default_rng(seed)
    z, exog = simulate(rng, 150), rng.standard_normal((150, 1))
    X = np.hstack([exog[25:], lagged(z, range(1, 26))])
    values = [getattr(lsq.regress(X[:, : 1 + p], z[25:]), criterion) for p in range(1, 26)]
    fit = lsq.autoregress(z, 25, exog=exog, criterion=criterion)
    assert fit.order == np.argmin(values) + 1
    assert (fit.params == lsq.autoregress(z, fit.order, exog=exog).params).all()


def test_order_of_an_exact_recurrence():
    assert lsq.autoregress(np.tile([1, 2, 4], 30), 9, criterion="aic").order == 2


def test_errors():
    with pytest.raises(ValueError, match="too short for its order"):
        lsq.autoregress(np.arange(9.0), 5)
    with pytest.raises(ValueError, match="too short"):
        lsq.trend(np.arange(12.0), 12)
    days = pd.date_range("2025-01-01", periods=9)
    for fit in (lsq.trend, lambda z: lsq.autoregress(z, 1)):
        with pytest.raises(ValueError, match=r"has a gap: .\[2\] is NaN"):
            fit([1, 2, np.nan, 4, 5])
        with pytest.raises(ValueError, match=r"has a gap.*2025-01-04.*2025-01-06"):
            fit(pd.Series(np.arange(9.0), days).drop(days[4]))
        with pytest.raises(ValueError, match=r"has a gap.*2020-01-28.*2020-01-30"):
            fit(pd.Series(np.arange(40.0), pd.bdate_range("2020", periods=41).delete(20)))
        for index in (
            pd.bdate_range("2025-01-01", periods=9),
            pd.period_range("2025-01", periods=9, freq="M"),
        ):
            assert fit(pd.Series(np.arange(9.0), index)).rms < 1e-20
