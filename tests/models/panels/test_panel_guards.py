"""Mistakes with panels that would otherwise give a plausible wrong answer."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lsqcore as lsq

pd = pytest.importorskip("pandas")
pytest.importorskip("formulaic")


@pytest.fixture
def data(rng):
    frame = pd.DataFrame(rng.standard_normal((48, 5)), columns=list("yxszw"))
    firm, year = np.divmod(np.arange(48), 8)
    date = pd.date_range("2020-01-01", periods=8)[year]
    return frame.assign(firm=np.array(list("abcdef"))[firm], year=year, date=date, size=firm**2)


@pytest.fixture
def panel(data):
    return data.set_index(["firm", "date"])


@pytest.mark.parametrize(
    "terms", ["s + [s + x ~ z + w]", "s*year + [s + x ~ z + w]", "[s + x ~ s + z + w]"]
)
def test_an_endogenous_term_is_not_its_own_instrument(data, terms):
    with pytest.raises(ValueError, match="s is endogenous"):
        lsq.formula(f"y ~ {terms}", data)


def test_interactions_may_be_instrumented(data):
    fit = lsq.formula("y ~ x + [s + s:x ~ z + z:x]", data)
    assert fit.first_stage.params.shape[1] == 2
    with pytest.raises(ValueError, match="s:x is endogenous"):
        lsq.formula("y ~ x:s + [s + s:x ~ z + w]", data)


@pytest.mark.parametrize("periods", [False, True])
def test_a_level_of_dates_is_the_time_index(data, periods):
    data = data.assign(date=data.date.dt.to_period("D")) if periods else data
    panel = data.set_index(["firm", "date"])
    back, one = panel[::-1], panel[:8]
    for call in (
        lambda: lsq.rolling(back.x, back.y, 4, by="firm"),
        lambda: lsq.rolling(panel.x, panel.y, 4),
        lambda: lsq.trend(one.y[::-1]),
        lambda: lsq.autoregress(one.y[::-1], 1),
        lambda: lsq.formula("y ~ x", panel.sort_values("z"), cov_type=lsq.HAC(2)),
        lambda: lsq.cross_validate(back.x, back.y, folds=lsq.Forward(2)),
    ):
        with pytest.raises(ValueError, match="order"):
            call()
    assert lsq.trend(one.y).slope == lsq.trend(one.y.to_numpy()).slope
    for rows in panel, back, panel.sort_index(level="date"):
        plain = lsq.regress(rows.x.to_numpy(), rows.y.to_numpy(), cov_type=lsq.HAC(2))
        assert_array_equal(lsq.regress(rows.x, rows.y, cov_type=lsq.HAC(2)).stderr, plain.stderr)
    expected = lsq.rolling(data.x, data.y, 4, by=data.firm).params
    assert_array_equal(lsq.rolling(panel.x, panel.y, 4, by="firm").params, expected)
    fits = lsq.rolling(panel.x, panel.y, "4D", by="firm", min_periods=4)
    assert fits.to_frame().index.names == ["firm", "date"]


@pytest.mark.parametrize("spec", ["y ~ lag(x)", "y.diff() ~ x", "y ~ [s ~ z.shift(1)]"])
def test_lags_do_not_cross_absorbed_groups(data, spec):
    with pytest.raises(ValueError, match="groupby"):
        lsq.formula(f"{spec} | firm", data, missing="drop")
    assert lsq.formula("y ~ I(x.groupby(firm).shift()) | firm", data, missing="drop").n == 42


def test_a_table_shows_no_unidentified_estimate(data):
    with pytest.warns(lsq.RankWarning):
        fit = lsq.formula("y ~ C(year):size + x | firm + year", data)
    cells = lsq.table(fit).to_frame()["(1)"]
    assert {cells[name] for name in fit.names if name != "x"} == {"-"}
    assert cells["x"] != "-"


def test_a_changed_forecast_has_no_interval(data):
    for forecast in lsq.trend(data.y).forecast(2), lsq.autoregress(data.y, 1).forecast(2):
        forecast *= 100
        for each in forecast, pickle.loads(pickle.dumps(forecast)):
            assert_array_equal(each.to_frame().forecast, forecast)
            with pytest.raises(ValueError, match="changed in place"):
                each.to_frame(level=0.9)


def test_anova_needs_the_effects_of_the_smaller_fit(data):
    small = lsq.formula("y ~ x | year", data[:32])
    for terms in "x + s + z + w + year + s:z | firm", "x + C(year):s | firm":
        with pytest.raises(ValueError, match="small absorbs 'year'"):
            lsq.anova(small, lsq.formula(f"y ~ {terms}", data[:32]))
    for terms in "x + C(year) | firm", "x | firm + year":
        assert lsq.anova(small, lsq.formula(f"y ~ {terms}", data[:32])).df == (3, 20)


def test_keys_by_name_and_in_lists(data, panel):
    data = data.assign(late=data.year > 3)
    expected = lsq.grouped(data[["x"]], data.y, data[["firm", "late"]])
    indexed = data.set_index(["firm", "late"])
    for fits in (
        lsq.grouped(data[["x", "firm", "late"]], data.y, ["firm", "late"]),
        lsq.grouped(data[["x"]], data.y, [data.firm, data.late]),
        lsq.grouped(indexed[["x"]], indexed.y, indexed.index),
        lsq.grouped(indexed[["x"]], indexed.y, ["firm", "late"]),
    ):
        pd.testing.assert_frame_equal(fits.to_frame(), expected.to_frame())
    assert lsq.grouped(panel[["x"]], panel.y, "firm").groups.tolist() == list("abcdef")
    fits = lsq.grouped(data[["x", "firm"]], data.y, "firm")
    residuals = fits.residuals(data[["x", "firm"]], data.y, "firm")
    assert_array_equal(residuals, fits.residuals(data[["x"]], data.y, data.firm))
    with pytest.raises(ValueError, match="no column 'frim'"):
        lsq.grouped(panel[["x"]], panel.y, "frim")


def test_intervals_and_periods_are_text_in_polars(data):
    pl = pytest.importorskip("polars")
    keys = {"q": pd.qcut(data.z, 2), "p": data.date.dt.to_period("M")}
    frame = lsq.grouped(data.x, data.y, keys).to_frame("polars")
    assert frame["q"].dtype == frame["p"].dtype == pl.String
    assert frame["p"][0] == "2020-01"


def test_an_interaction_with_an_endogenous_term_is_not_exogenous(rng):
    data = dict(zip("ysgz", rng.standard_normal((4, 50)), strict=True))
    with pytest.raises(ValueError, match="contains the endogenous s"):
        lsq.formula("y ~ g:s + [s ~ z]", data)
    assert len(lsq.formula("y ~ g + [s + g:s ~ z + g:z]", data).params) == 4


@pytest.mark.parametrize(
    "terms",
    [
        "I(s**2) + [s ~ z]",
        "g:np.exp(s) + [s ~ z]",
        "bs(s, df=4) + [s ~ z]",
        "I((s - s.mean())**2) + [s ~ z]",
        "s + [np.exp(s) ~ z]",
        "I(outer**2) + [outer ~ z]",
        "[s ~ z + I(s**2)]",
    ],
)
def test_a_transform_of_an_endogenous_variable_is_not_exogenous(rng, terms):
    data = dict(zip("ysgz", rng.standard_normal((4, 50)), strict=True))
    outer = data["s"]  # noqa: F841
    with pytest.raises(ValueError, match="contains the endogenous"):
        lsq.formula(f"y ~ {terms}", data)


@pytest.mark.parametrize(
    "terms",
    ["[s + I(s**2) ~ z + I(z**2)]", "g + [I(s / g) ~ z]", "g + [s ~ lag(s)]", "s + [lag(s) ~ z]"],
)
def test_lags_and_parts_of_an_endogenous_term_may_be_exogenous(rng, terms):
    data = dict(zip("ysgz", rng.standard_normal((4, 50)), strict=True))
    assert lsq.formula(f"y ~ {terms}", data, missing="drop").rank == 3


@pytest.mark.parametrize("lone_rows", [0, 3])
def test_levels_in_runs_of_any_order_keep_their_own_effects(rng, lone_rows):
    worker = np.repeat(rng.permutation(20), [1] * lone_rows + [4] * (20 - lone_rows))
    m = len(worker)
    columns = {"worker": worker, "year": np.arange(m) % 4, "w": np.arange(m) % 17 > 0}
    data = pd.DataFrame(columns | {"x": rng.random(m), "y": rng.random(m) + worker})
    for options in {}, {"weights": "w"}:
        fit, shuffled = (
            lsq.formula("y ~ x | worker + year", rows, cov_type=lsq.Cluster("worker"), **options)
            for rows in (data, data.sample(frac=1, random_state=0))
        )
        np.testing.assert_allclose(fit.stderr, shuffled.stderr, 1e-13)
        np.testing.assert_allclose(fit.predict(data), shuffled.predict(data), 1e-13)
