"""What the plots of series and of candidates show, and where."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lsqcore as lsq

MONTHS = pd.period_range("2020-01", periods=54, freq="M")
HOURS = pd.date_range("2024-03-29", periods=54, freq="h", tz="Europe/Paris", name="hour")
AXES = [
    (MONTHS, MONTHS.to_timestamp().to_numpy(), "time"),
    (HOURS, HOURS.tz_convert(None).to_numpy(), "hour"),
    (pd.timedelta_range(0, periods=54, freq="6h"), np.arange(54) / 4, "time, days"),
    (pd.Index(1950 + np.arange(54), name="year"), 1950 + np.arange(54), "year"),
    (pd.RangeIndex(54), 1 + np.arange(54), "t"),
    (pd.Index([f"week {i}" for i in range(54)]), 1 + np.arange(54), "t"),
]


def band_limits(ax):
    corners = ax.collections[0].get_paths()[0].vertices
    heights = [corners[corners[:, 0] == x, 1] for x in np.unique(corners[:, 0])]
    return list(map(min, heights)), list(map(max, heights))


@pytest.mark.parametrize("model", [lsq.trend, lsq.autoregress])
@pytest.mark.parametrize(("index", "positions", "label"), AXES)
def test_a_forecast_continues_its_series(rng, model, index, positions, label):
    y = pd.Series(rng.normal(size=48), index[:48], name="sales")
    fit = model(y, 2)
    ax = fit.plot(y, forecast=6, level=0.8)
    data, _, future = ax.lines
    assert (ax.get_xlabel(), ax.get_ylabel()) == (label, "sales")
    assert_array_equal(data.get_xdata(), positions[:48])
    assert_array_equal(future.get_xdata(), positions[48:])
    assert_array_equal(future.get_ydata(), fit.forecast(6))
    assert_allclose(band_limits(ax), fit.forecast_interval(6, level=0.8))
    assert ax.get_legend().texts[-1].get_text() == "80% interval"


def test_forecasts_that_are_drawn_apart(rng):
    z, exog = pd.Series(rng.normal(size=48), MONTHS[:48]), rng.normal(size=54)
    fit = lsq.autoregress(z, 2, exog=exog[:48])
    with pytest.raises(ValueError, match="future exog"):
        fit.plot(z, exog[:48], forecast=6)
    ax = fit.forecast(6, exog[48:]).plot(ax=fit.plot(z, exog[:48]), level=None)
    assert_array_equal(ax.lines[2].get_xdata(), MONTHS[48:].to_timestamp())
    assert (ax.get_ylabel(), len(ax.collections)) == ("z", 0)

    fit = lsq.autoregress(z, 2)
    assert_array_equal(fit.plot(z.to_numpy(), forecast=2).lines[2].get_xdata(), [49, 50])
    assert fit.plot(z.to_frame("flow")).get_ylabel() == "flow"
    assert len(fit.plot(z[-10:], forecast=2).lines[0].get_xdata()) == 10
    with pytest.raises(ValueError, match="whole series of 48"):
        fit.plot(z.to_numpy()[-10:], forecast=2)


def test_curves_against_times(rng):
    y = rng.normal(size=54)
    assert lsq.smooth(HOURS, y).plot(HOURS, y).get_xlabel() == "hour, UTC"
    elapsed = HOURS - HOURS[0]
    ax = lsq.regress(elapsed, y).plot(elapsed, y)
    assert ax.get_xlabel() == "hour, days"
    assert_allclose(ax.lines[0].get_xdata(), np.arange(54) / 24)


def test_candidates_are_named_briefly_and_drawn_whole(rng):
    X, y = {"u": rng.random(200), "v": rng.random(200)}, rng.random(200)
    knots = np.linspace(0.1, 0.9, 7)
    bases = {
        "Linear": None,
        "Spline(u, df=4) * Spline(v, df=4) + Fourier(v, period=1, harmonics=2)": (
            lsq.Spline(df=4).on("u") * lsq.Spline(df=4).on("v") + lsq.Fourier(1, 2).on("v")
        ),
        "PiecewiseLinear(knots=[0.3333])": lsq.PiecewiseLinear([1 / 3]),
        "Spline(knots: 7) #4": lsq.Spline(knots),
        "Spline(knots: 7) #5": lsq.Spline(knots**2),
        "Functions(sqrt)": lsq.Functions(np.sqrt),
    }
    choice = lsq.select(X, y, basis=list(bases.values()))
    assert [line.split("  ")[0] for line in repr(choice).splitlines()[2:]] == list(bases)
    ax = choice.plot()
    ax.figure.canvas.draw()
    ticks = ax.get_yticklabels()
    assert [tick.get_text().replace("\n", " ") for tick in ticks] == list(bases)
    assert min(tick.get_window_extent().x0 for tick in ticks) > 0


def test_candidates_are_drawn_against_what_varies(rng):
    X, y = {"u": rng.random(200), "v": rng.random(200)}, rng.random(200)
    bases = [lsq.Spline(df=df).on("u") * lsq.Spline(df=df).on("v") for df in (5, 3, 4)]
    choice = lsq.select(X, y, basis=bases)
    ax = choice.plot()
    assert ax.get_xlabel() == "df"
    assert_array_equal(ax.lines[1].get_xydata(), np.c_[[3, 4, 5], choice.rms[[1, 2, 0]]])

    choice = lsq.select(X, y, basis=bases, ridge=[0.1, 10])
    assert repr(choice).splitlines()[1].split()[:2] == ["basis", "ridge"]
    *paths, best = choice.plot().lines
    assert_array_equal(np.ravel([path.get_ydata() for path in paths]), choice.rms)
    assert best.get_xydata().tolist() == [[choice.best[1], choice.rms.min()]]
