"""Formulas mean what they mean in formulaic, and a fit remembers all that it was given."""

import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy
import numpy as np
import pandas as pd
import polars as pl
import pytest
from formulaic import model_matrix
from numpy.testing import assert_allclose

import lsqcore as lsq

import oracle


@pytest.fixture
def data(rng):
    """Shuffled rows with their index, a category, dates and a column with gaps."""
    columns = {
        "x": rng.uniform(1, 6, 60),
        "count": rng.integers(0, 9, 60),
        "g": rng.choice(list("abc"), 60),
        "t": pd.date_range("2025-03-01", periods=60, freq="13h", tz="America/New_York"),
        "holes": np.where(np.arange(60) % 7 == 3, np.nan, rng.normal(size=60)),
        "w": rng.uniform(1, 9, 60),
        "y": rng.uniform(1, 2, 60),
    }
    return pd.DataFrame(columns).sample(frac=1, random_state=0)


@pytest.mark.parametrize("term", ["lag(x)", "x.shift(1)"])
@pytest.mark.parametrize("container", [dict, pd.DataFrame, pl.DataFrame])
def test_a_lag_does_not_skip_a_dropped_row(term, container):
    x, y = [1, 4, 2, 8, 5, 7, 3, 9], np.array([0, 3, 9, np.nan, 17, 11, 15, 7])
    data = container({"x": x, "y": y})
    fit = lsq.formula(f"y ~ {term}", data, missing="drop")
    assert (fit.params.tolist(), fit.n) == ([1, 2], 6)
    assert_allclose(fit.predict(data), [np.nan, 3, 9, 5, 17, 11, 15, 7])
    assert_allclose(fit.predict({"x": [10, 20]}), [np.nan, 21])
    weighted = container({"x": x, "y": np.nan_to_num(y, nan=99), "w": [0, 1, 1, 0, 1, 1, 1, 1]})
    assert lsq.formula(f"y ~ {term}", weighted, weights="w").params.tolist() == [1, 2]
    with pytest.raises(ValueError, match=r"the term .* is missing in row 0"):
        lsq.formula(f"y ~ {term}", weighted)


@pytest.mark.parametrize("term", ["x.fillna(0)", "np.where(ok, x, 0)"])
@pytest.mark.parametrize("missing", ["raise", "drop"])
def test_a_term_may_fill_gaps(term, missing):
    x = np.array([1, np.nan, 3, 4, np.nan])
    data = {"x": x, "ok": ~np.isnan(x), "y": 1 + 2 * np.nan_to_num(x)}
    fit = lsq.formula(f"y ~ {term}", data, missing=missing)
    assert (fit.params.tolist(), fit.n) == ([1, 2], 5)
    assert fit.predict({"x": [np.nan], "ok": [False]}).tolist() == [1]


@pytest.mark.parametrize(
    "terms",
    [
        "I((x - 3).abs())",
        "numpy.log(x)",
        "C(t.dt.hour > 11) * x",
        "C(t.dt.tz_localize(None).dt.to_period('M'))",
        "pd.cut(x, [0, 2, 4, 6])",
        "C(g, contr.sum) + C(count > 3, Treatment(True)):x",
        "C(g, levels=['c', 'a', 'b'])",
        "0 + g:x + g",
        "bs(x, df=5) + poly(holes, 2)",
        "cr(x, df=4) - 1",
        "scale(x) * g",
        "g.str.upper()",
        "I(x.groupby(g).transform('mean')) + holes.ffill()",
        "I(x.rolling(3).mean()) + x.diff()",
        "`count`:holes + {x * 2}",
        "2:x",
        "Q('w') + hashed(count, levels=2):x - 1",
        "bs(x, df=4, include_intercept=True) * g",
        "C(g, contr.poly):poly(x, 2)",
        "C(g, [[1, 0], [0, 2], [3, 3]]) + C(count > 3, spans_intercept=False):x",
        "C(np.float32(count / 10)) + C(t.dt.tz_localize(None).dt.floor('10D'))",
    ],
)
def test_terms_are_those_of_formulaic(data, terms):
    y, A = model_matrix(f"y ~ {terms}", data, context={"numpy": numpy, "pd": pd})
    fit = pickle.loads(pickle.dumps(lsq.formula(f"y ~ {terms}", data, missing="drop")))
    assert [name.lower() for name in fit.names] == [name.lower() for name in A.columns]
    exact = oracle.lstsq(A.to_numpy(float), y.to_numpy()[:, 0])
    assert exact.digits(fit.params) > 14
    fitted = pd.Series(fit.predict(data), data.index).dropna()
    assert_allclose(fitted, A.to_numpy(float) @ fit.params, 1e-12)


def test_random_interactions_are_coded_as_in_formulaic(rng):
    columns = {name: rng.choice(list("pqr"), 500) for name in "ab"}
    columns |= {"c": rng.integers(0, 2, 500), "x": rng.random(500), "y": rng.random(500)}
    data = pd.DataFrame(columns)
    factors = ["a", "C(b, contr.sum)", "C(c)", "x"]
    for _ in range(30):
        terms = [":".join(rng.permutation(factors)[: rng.integers(1, 5)]) for _ in range(4)]
        spec = f"y ~ {rng.integers(2)} + {' + '.join(terms[: rng.integers(1, 5)])}"
        fit, A = lsq.formula(spec, data), model_matrix(spec, data).rhs
        assert [name.lower() for name in fit.names] == [name.lower() for name in A.columns]
        assert fit.params.tolist() == pytest.approx(lsq.lstsq(A, data.y).x.tolist(), 1e-11)


def test_transforms_learn_from_the_rows_that_have_values(data):
    fit = lsq.formula("y ~ center(holes) + scale(x)", data, missing="drop")
    columns = {"a": data.holes - data.holes.mean(), "b": (data.x - data.x.mean()) / data.x.std()}
    assert_allclose(fit.params, lsq.regress(columns, data.y, missing="drop").params, 1e-12)
    assert_allclose(fit.predict(data[:3]), fit.predict(data)[:3], 1e-15)


@pytest.mark.parametrize("term", ["z", "I(z + 0 * x)", "np.where(x > 0, z, 0)"])
def test_a_series_in_scope_is_matched_by_index(data, term):
    z = data.x.sort_index()
    expected = lsq.regress(data.x, data.y).params
    fit = lsq.formula(f"y ~ {term}", data)
    assert (fit.params == expected).all()
    assert fit.predict({"x": [1], "z": [2]}) == pytest.approx(expected @ [1, 2])
    with pytest.raises(ValueError, match="no column 'z'"):
        fit.predict(data[:5])
    z = z.set_axis(z.index + 1)
    with pytest.raises(ValueError, match="indexes of data and z disagree"):
        lsq.formula("y ~ z", data)


def test_hours_are_local():
    days = ["2025-01-15 09:00", "2025-01-15 10:00", "2025-07-15 09:00", "2025-07-15 10:00"]
    data = pd.DataFrame({"t": pd.DatetimeIndex(days, tz="America/New_York"), "y": [1, 5, 1, 5]})
    for given in (data, pl.from_pandas(data)):
        fit = lsq.formula("y ~ C(t.dt.hour)", given)
        assert fit.predict(given).tolist() == [1, 5, 1, 5]
        assert fit.predict({"t": data.t.dt.tz_convert("Asia/Tokyo")}).tolist() == [1, 5, 1, 5]


@pytest.mark.parametrize(
    "term",
    [
        "I(x - x.mean())",
        "I(x / max(x))",
        "I(x - x.iloc[0])",
        "x.rank()",
        "x.cumsum()",
        "x.clip(upper=x.quantile(0.9))",
        "holes.fillna(holes.mean())",
        "pd.qcut(x, 3)",
        "I(x > np.median(x))",
        "I((t - t.min()).dt.days)",
    ],
)
def test_a_term_of_the_whole_frame_is_not_applied_to_another(data, term):
    fit = lsq.formula(f"y ~ {term}", data)
    assert np.sum(fit.residuals(data) ** 2) == pytest.approx(fit.rss)
    for other in (data[:30], data.assign(x=data.x + 1, holes=data.holes + 1, t=data.t.max())):
        with pytest.raises(ValueError, match=r"whole frame.*center\(x\)"):
            fit.predict(other)


def test_center_remembers():
    fit = lsq.formula("y ~ center(x)", {"x": range(1, 6), "y": range(3, 13, 2)})
    assert fit.predict({"x": [10, 20]}).tolist() == [21, 41]


@pytest.mark.parametrize("y", [["3.0", "5.0", "7.0", "9.0"], pd.Categorical([3, 5, 7, 9])])
def test_a_response_of_labels_is_refused(y):
    with pytest.raises(TypeError, match="response y holds text or categories"):
        lsq.formula("y ~ x", {"x": [1, 2, 3, 4], "y": y})


def test_residuals_are_those_of_the_formulas_response(data):
    fit, exact = lsq.formula("np.log(y) ~ x", data), oracle.regress(data.x, np.log(data.y))
    for y in (None, data.y, np.log(data.y)):
        assert_allclose(fit.residuals(data, y), exact.residuals, 1e-12)
        assert_allclose(fit.plot(data, y).lines[0].get_ydata(), np.log(data.y), 1e-12)
    with pytest.raises(ValueError, match="before or after"):
        fit.residuals(data[["x"]], data.y)
    assert lsq.formula("y ~ x", data).residuals(data[["x"]], data.y).sum() == pytest.approx(0)


def test_weights_of_text_are_refused():
    with pytest.raises(TypeError, match="weights holds text"):
        lsq.formula("y ~ x", {"x": [1, 2, 3], "y": [1, 3, 2], "w": ["a", "b", "c"]}, weights="w")


@pytest.mark.parametrize("by_name", [True, False])
def test_weights_are_remembered(data, by_name):
    data.loc[5, "y"] = data.loc[6, "w"] = np.nan
    fit = lsq.formula("y ~ x + holes", data, weights="w" if by_name else data.w, missing="drop")
    assert np.nansum(fit.leverage(data)) == pytest.approx(fit.rank)
    assert np.isnan(fit.leverage(data)).sum() == len(data) - fit.n
    assert_allclose(fit.interval(data), fit.interval(data, weights=data.w))
    new = data[["x", "holes"]][:3]
    assert_allclose(fit.interval(new), fit.interval(new, weights=1))


@pytest.mark.parametrize("column", ["w", "firm", "y", "x"])
def test_a_level_goes_with_its_rows(data, column):
    data["firm"] = data["count"].astype(float)
    data.loc[7, ["g", column]] = "A", np.nan
    options = {"weights": "w", "cov_type": lsq.Cluster("firm")}
    fit = lsq.formula("y ~ x + g", data, missing="drop", **options)
    expected = lsq.formula("y ~ x + g", data.drop(7), **options)
    assert fit.names == expected.names == ("intercept", "x", "g[T.b]", "g[T.c]")
    assert_allclose([fit.params, fit.stderr], [expected.params, expected.stderr], 1e-13)
    assert data.index[np.isnan(fit.residuals(data))].tolist() == [7]
    options = {"weights": data.w, "cov_type": lsq.Cluster(data.firm), "missing": "drop"}
    plain = lsq.regress(data, data.y, basis=lsq.Linear().on("x") + lsq.OneHot().on("g"), **options)
    assert_allclose(plain.stderr, expected.stderr, 1e-13)


@pytest.mark.parametrize("term", ["g", "C(g)", "C(g, levels=['a', 'b', 'c'])"])
def test_an_unseen_level_is_an_error_on_every_thread(data, term):
    fit = lsq.formula(f"y ~ {term}", data)

    def predict(i):
        try:
            return fit.predict({"g": ["az"[i % 2]]})[0]
        except ValueError as error:
            return "unseen level 'z'" in str(error)

    with warnings.catch_warnings(action="ignore"):
        filters = list(warnings.filters)
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(predict, range(80))) == [fit.intercept, True] * 40
        assert warnings.filters == filters


def test_long_integers_are_not_rounded():
    t = 1_760_000_000_000_000_001 + np.arange(5)
    data = {"t": t, "y": [1, 3, 5, 7, 9]}
    assert lsq.formula("y ~ I(t - 1_760_000_000_000_000_001)", data).params.tolist() == [1, 2]


def test_an_empty_cell_has_no_prediction():
    data = {"a": list("ppqqpp"), "b": list("uuuuvv"), "y": [1, 3, 5, 7, 9, 11]}
    for spec in ("y ~ a * b", "y ~ C(a, contr.sum) * b", "y ~ 0 + a:b"):
        with pytest.warns(lsq.RankWarning):
            fit = lsq.formula(spec, data)
        assert_allclose(fit.predict({"a": list("pqpq"), "b": list("uuvv")}), [2, 6, 10, np.nan])


@pytest.mark.parametrize("term", ["poly(t, 2)", "bs(t, df=4)", "cr(t, df=3) - 1", "scale(t)"])
def test_transforms_of_dates_count_days(data, term):
    data.loc[5, "t"] = pd.NaT
    days = data.assign(t=(data.t - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1))
    fit, plain = (lsq.formula(f"y ~ {term}", given, missing="drop") for given in (data, days))
    assert fit.n == 59
    for unit in ("s", "ns"):
        assert_allclose(fit.predict({"t": data.t.dt.as_unit(unit)}), plain.predict(days), 1e-9)


@pytest.mark.parametrize(
    "term",
    [
        "I(t.dt.day_of_year**5)",
        "I(day * day**4)",
        "np.power(day, 5)",
        "t.dt.day_of_year.pow(5)",
        "I(`the day`**5)",
    ],
)
def test_integers_from_anywhere_do_not_overflow(data, term):
    day = data.t.dt.day_of_year
    assert day.dtype == np.int32
    fit = lsq.formula(f"y ~ {term}", data.assign(**{"the day": day}))
    assert (fit.params == lsq.regress(day.astype(float) ** 5, data.y).params).all()


@pytest.mark.parametrize(
    "term", ["I(count & 1)", "I(np.array([0, 1])[count % 2])", "I((count % 2).astype(str) == '1')"]
)
def test_integers_are_still_integers(data, term):
    fit = lsq.formula(f"y ~ {term}", data)
    assert (fit.params == lsq.regress(data["count"] % 2, data.y).params).all()
    assert fit.plot(data).get_ylabel() == "y"


@pytest.mark.parametrize("term", ["I(lag(x, 40) - x.mean())", "I(x.rolling(40).sum() / x.max())"])
def test_a_long_window_does_not_hide_a_term_of_the_whole_frame(data, term):
    with pytest.raises(ValueError, match="whole frame"):
        lsq.formula(f"y ~ {term}", data, missing="drop").predict(data[5:])


def test_a_fit_keeps_its_own_copy_of_variables(data):
    knots = [3.0]
    fit = lsq.formula("y ~ np.maximum(x - knots[0], 0)", data)
    before, knots[0] = fit.predict({"x": [5]}), 4.0
    assert fit.predict({"x": [5]}) == before


@pytest.mark.parametrize(
    "term",
    [
        "I(t.dt.isocalendar().week - 26)",
        "I(-t.dt.isocalendar().week + 2 * k - 26)",
        "I(small - 26)",
        "I(small.astype('u1') - 26)",
        "I(k.map(lambda v: max(v, 0) * 1) - 26)",
        "np.array([v * 1 - 26 for v in k])",
    ],
)
def test_short_integers_do_not_wrap_around(term):
    small = np.arange(1, 53, dtype=np.uint8)
    data = {"t": pd.date_range("2024-01-01", periods=52, freq="W"), "k": small, "y": small - 26.0}
    assert_allclose(lsq.formula(f"y ~ {term}", data).params, [0, 1], atol=1e-25)


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("m", [60, 1200])
@pytest.mark.parametrize("labels", [["b", "a", "c", None], [7, -1, 300]])
def test_a_bare_category_is_coded_as_an_evaluated_one(rng, container, m, labels):
    x, y = rng.standard_normal((2, m))
    data = container({"x": x, "y": y, "g": [labels[i % len(labels)] for i in range(m)]})
    bare, evaluated = (
        lsq.formula(f"y ~ {g} * x", data, missing="drop") for g in ("C(g)", "C(I(g))")
    )
    assert bare.names == tuple(name.replace("I(g)", "g") for name in evaluated.names)
    assert_allclose(bare.params, evaluated.params, 1e-15)
    assert_allclose(bare.predict(data[:9]), evaluated.predict(data[:9]), 1e-15)
