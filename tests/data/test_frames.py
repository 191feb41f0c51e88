"""Data frames, formulas and reports."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import lsqcore as lsq
from lsqcore._data.groupings import number_labels
from lsqcore._data.table import as_column

import oracle

BASIS = lsq.Linear().on("x", "count") + lsq.OneHot().on("town")


@pytest.fixture
def columns(rng):
    towns = rng.choice(["Ayr", "Bath", "Cork"], 40).tolist()
    return {
        "x": rng.normal(size=40),
        "count": rng.integers(0, 60_000, 40, np.int32),
        "town": towns,
        "y": rng.normal(size=40),
    }


FRAMES = {
    "pandas": pd.DataFrame,
    "nullable": lambda c: pd.DataFrame(c).convert_dtypes(),
    "categorical": lambda c: pd.DataFrame(c).astype({"town": "category"}),
    "object": lambda c: pd.DataFrame(c).astype(object),
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "dict": dict,
}


@pytest.fixture(params=FRAMES)
def frame(request):
    return FRAMES[request.param]


def test_frames_give_the_result_of_arrays(frame, columns):
    town = np.array(columns["town"])
    A = np.column_stack([columns["x"], columns["count"], town == "Bath", town == "Cork"])
    data, plain = frame(columns), lsq.regress(A, columns["y"])
    fit = lsq.regress(data, data["y"], basis=BASIS)
    assert fit.names == ("intercept", "x", "count", "town[Bath]", "town[Cork]")
    assert (fit.params == plain.params).all()
    shuffled = frame({name: columns[name] for name in ("town", "count", "x")})
    assert (fit.predict(shuffled) == plain.predict(A)).all()
    assert (lsq.formula("y ~ x + count + town", data).predict(shuffled) == plain.predict(A)).all()
    clustered = [
        lsq.regress(A, data["y"], cov_type=lsq.Cluster(ids)).stderr for ids in (town, data["town"])
    ]
    assert_allclose(*clustered)


def test_nulls(frame, columns):
    columns |= {name: list(np.array(columns[name]).tolist()) for name in ("count", "town")}
    columns["count"][3] = columns["town"][5] = None
    data, w = frame(columns), np.linspace(1, 2, 40)
    with pytest.raises(ValueError, match=r"row 3, column 'count'\) is NaN or missing"):
        lsq.regress(data, data["y"], basis=BASIS)
    with pytest.raises(ValueError, match=r"'town'.* is missing in row 5"):
        lsq.regress(data, data["y"], basis=lsq.OneHot().on("town"))
    with pytest.raises(ValueError, match=r"'town'.* is missing in row 5"):
        lsq.formula("y ~ town", data)
    whole = pd.DataFrame(columns).dropna()
    expected = lsq.regress(whole, whole.y, basis=BASIS, weights=w[whole.index])
    dropped = lsq.regress(data, data["y"], basis=BASIS, weights=w, missing="drop")
    for fit in (dropped, lsq.formula("y ~ x + count + town", data, weights=w, missing="drop")):
        assert_allclose(fit.stderr, expected.stderr, 1e-14)
        assert np.flatnonzero(np.isnan(fit.predict(data))).tolist() == [3, 5]


def test_errors_name_the_cause(frame, columns):
    data = frame(columns)
    with pytest.raises(TypeError, match=r"X\['town'\] holds text"):
        lsq.regress(data, data["y"])
    for fit in (
        lsq.regress(data, data["y"], basis=BASIS),
        lsq.formula("y ~ x + count + C(town)", data),
    ):
        with pytest.raises(ValueError, match="unseen level 'Derby'"):
            fit.predict(frame({"x": [0.0], "count": [1], "town": ["Derby"]}))
        with pytest.raises(ValueError, match="no column 'count'"):
            fit.predict(frame({"x": [0.0], "town": ["Ayr"]}))


def test_more_errors(columns):
    data = pd.DataFrame(columns)
    with pytest.raises(ValueError, match="indexes of X and y disagree"):
        lsq.regress(data[["x"]], data.y.sort_values())
    with pytest.raises(ValueError, match="indexes of X and weights disagree"):
        lsq.regress(data[["x"]], data.y, weights=data["count"][::-1])
    with pytest.raises(ValueError, match="too few rows: 2 for 3 parameters"):
        lsq.regress(data[["x", "count"]][:2], data.y[:2])
    with pytest.raises(ValueError, match="X has 40 rows, but y has 39"):
        lsq.regress(data.x, data.y[1:])
    with pytest.raises(TypeError, match="y holds dates"):
        lsq.regress(data.x, pd.date_range("2025-01-01", periods=40))
    with pytest.raises(TypeError, match="must be real"):
        lsq.regress(data.x * 1j, data.y)
    with pytest.raises(ValueError, match="cov_type must be one of"):
        lsq.regress(data.x, data.y, cov_type="HC9")
    with pytest.raises(ValueError, match="must have 2 columns"):
        lsq.regress(data[["x", "count"]], data.y).predict([1, 2])
    with pytest.raises(ValueError, match="absent"):
        lsq.formula("y ~ absent", data)


def test_each_column_keeps_the_tolerance_of_its_type(rng):
    a, y = rng.standard_normal((2, 50))
    X = pd.DataFrame({"a": a, "short": (a / 3).astype(np.float32), "time": 1.76e9 + np.arange(50)})
    with pytest.warns(lsq.RankWarning, match="dependent: a, short$"):
        assert lsq.regress(X, y).rank == 3


def test_float32_integers(rng):
    X = rng.integers(20_000, 20_401, (100_000, 2)).astype(np.float32)
    for given in (X, pd.DataFrame(X), pd.DataFrame(X, copy=False)):
        assert lsq.regress(given, 7 + X @ np.float32([2, -3])).params.tolist() == [7, 2, -3]


@pytest.mark.parametrize(
    "spec",
    [
        "y ~ C(town) * x",
        "y ~ 0 + town + np.exp(x)",
        "y ~ 1",
        "np.exp(y) ~ center(x) + double(x ** 2)",
    ],
)
def test_formulas_against_statsmodels(columns, spec):
    def double(x):
        return 2 * x

    data = pd.DataFrame(columns)
    fit, peer = (
        lsq.formula(spec, data, weights="count"),
        smf.wls(spec, data, weights=data["count"]).fit(),
    )
    assert_allclose(sorted(fit.stderr), sorted(peer.bse), 1e-9)
    assert_allclose(fit.predict(data[:4]), peer.predict(data[:4]), 1e-9)


def test_formula_powers_do_not_overflow(columns):
    fit = lsq.formula("y ~ count + I(count**2)", pd.DataFrame(columns))
    oracle.check_fit(fit, oracle.regress(oracle.powers(columns["count"], 2), columns["y"]))
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(columns), fit.predict(columns))


def test_unseen_levels_of_a_computed_category(columns):
    fit = lsq.formula("y ~ C(count > 70000) + C(count // 20000)", columns)
    with pytest.raises(ValueError, match="unseen level"):
        fit.predict({"count": [60_001]})


def test_names_stay_text(rng):
    name = "<b>$x_$&\n"
    X, y = pd.DataFrame({name: rng.normal(size=9)}), pd.Series(rng.normal(size=9), name="$y^$")
    fit = lsq.regress(X, y)
    assert "<b>$x_$&\\n " in fit.summary()
    assert "<b>" not in fit._repr_html_()
    assert "&lt;b&gt;" in fit.summary()._repr_html_()
    for kind in ("fit", "parity", "residuals", "qq"):
        ax = fit.plot(X, y, kind=kind)
        ax.figure.canvas.draw()  # Mathematical text this malformed would raise.
        assert len(ax.lines[0].get_xdata()) == 9


def test_a_formula_remembers_what_was_a_category():
    y = [10, 20, 30, 11, 21, 31]
    fit = lsq.formula("y ~ .", {"y": y, "g": pd.Categorical([1, 2, 3] * 2)})
    assert fit.predict({"g": [1, 2, 3]}).tolist() == [10.5, 20.5, 30.5]
    text = lsq.formula("y ~ g", {"y": y, "g": list("abcabc")})
    assert text.plot({"g": list("abcabc")}, y).get_xlabel() == "fitted y"
    for model in (fit, text):
        with pytest.raises(ValueError, match="unseen level 5"):
            model.predict({"g": [5]})
    with pytest.raises(TypeError, match="holds text"):
        lsq.formula("y ~ g", {"y": y, "g": range(6)}).predict({"g": ["a"]})


@pytest.mark.parametrize(
    "column", [pd.Categorical, lambda v, levels: pl.Series(v, dtype=pl.Enum(levels))]
)
def test_a_formula_keeps_the_order_of_categories(column):
    data = {
        "y": [0, 1, 2] * 2,
        "o": column(["low", "mid", "high"] * 2, ["none", "low", "mid", "high"]),
    }
    assert lsq.formula("y ~ o", data).params == pytest.approx([0, 1, 2])
    assert lsq.formula("y ~ I(o > 'low')", data).params == pytest.approx([0, 1.5])


@pytest.mark.parametrize("spec", ["y ~ a:b", "y ~ I(Q('a') * Q('b'))"])
def test_products_of_integers_do_not_overflow(spec):
    a, b = np.int32([[50_000, 60_000, 70_000, 10_000], [50_000, 40_000, 60_000, 20_000]])
    assert lsq.formula(spec, {"a": a, "b": b, "y": 1 + 2.0 * a * b}).params.tolist() == [1, 2]


def test_labels_are_matched_not_positions(columns):
    data = pd.DataFrame(columns)
    X, Y, turned = data[["x", "count"]], data[["y", "count"]], data[::-1]
    fit = lsq.regress(X, data.y, ridge=pd.Series({"count": 0, "x": 1e9}))
    assert (fit.params == lsq.regress(X, data.y, ridge=[1e9, 0]).params).all()
    assert fit.contrast(pd.Series({"count": 1, "x": 0, "intercept": 0})).value == fit.coef[1]
    errors = [
        lsq.select(data.x, Y, ridge=[0, 1], test=(data.x, y)).rms for y in (Y, Y[["count", "y"]])
    ]
    assert_allclose(*errors)
    for call in [
        lambda: lsq.formula("y ~ x", data).residuals(data, turned.y),
        lambda: lsq.rolling(data.x, data.y, 5).residuals(data.x, turned.y),
        lambda: lsq.grouped(data.x, data.y, data.town).residuals(data.x, data.y, turned.town),
        lambda: lsq.autoregress(data.y, 2, exog=data.x).predict(data.y, turned.x),
    ]:
        with pytest.raises(ValueError, match="indexes"):
            call()
    with pytest.raises(ValueError, match="same name"):
        lsq.regress(X.set_axis([1, "1"], axis=1), data.y)


def test_large_labels_with_nulls_stay_apart(columns):
    groups = pd.Series([2**60, 2**60 + 1] * 19 + [None] * 2, dtype="Int64")
    fits = lsq.grouped(columns["x"], columns["y"], groups, missing="drop")
    assert fits.groups.tolist() == [2**60, 2**60 + 1]
    assert np.isnan(fits.residuals(columns["x"], columns["y"], groups)).sum() == 2


TEXT = {
    "pandas": pd.Series,
    "pandas objects": lambda values: pd.Series(values, dtype=object),
    "pandas categories": lambda values: pd.Series(pd.Categorical(values, list("zcba"))),
    "polars": pl.Series,
    "polars enum": lambda values: pl.Series(values, dtype=pl.Enum(list("zabc"))),
    "arrow": lambda values: pa.chunked_array([values[:99], values[99:]], pa.string()),
}


@pytest.mark.parametrize("kind", TEXT)
def test_long_columns_of_text(rng, kind):
    codes, y = rng.integers(3, size=70_000), rng.standard_normal(70_000)
    labels = np.array(list("abc"), object)[codes]
    column, basis = TEXT[kind](labels.tolist()), lsq.OneHot()
    fit = lsq.regress(column, y, basis=basis)
    assert (fit.params == lsq.regress(codes, y, basis=basis).params).all()
    assert (lsq.classify(y, column).params == lsq.classify(y, codes).params).all()
    labels[-1] = "z"
    with pytest.raises(ValueError, match="unseen level 'z' in row 69999"):
        fit.predict(TEXT[kind](labels.tolist()))

    labels[:50_000] = labels[-1] = None
    column, kept = TEXT[kind](labels.tolist()), slice(50_000, -1)
    with pytest.raises(ValueError, match="missing in row 0"):
        lsq.regress(column, y, basis=basis)
    assert_allclose(
        lsq.regress(column, y, basis=basis, missing="drop").params,
        lsq.regress(codes[kept], y[kept], basis=basis).params,
        1e-15,
    )
    fits = lsq.grouped(codes**2 + y, y**2, column, missing="drop")
    assert fits.n.tolist() == np.bincount(codes[kept]).tolist()
    assert np.isnan(fits.residuals(codes**2 + y, y**2, column)).sum() == 50_001


def test_many_levels_share_one_summary(rng):
    codes, y = rng.integers(400, size=150_000), rng.integers(-99, 99, 150_000)
    fit = lsq.regress(codes, y, basis=lsq.OneHot(), intercept=False)
    assert (fit.params == np.bincount(codes, y) / np.bincount(codes)).all()


@pytest.mark.parametrize("kind", ["bool", "boolean", "Int64", "float64[pyarrow]"])
def test_lstsq_on_a_frame_of_mixed_types(rng, kind):
    A, b = rng.standard_normal((400, 3)), rng.standard_normal(400)
    A[:, 1] = A[:, 1] > 0
    frame = pd.DataFrame(A).astype({1: kind})
    assert (lsq.lstsq(frame, b).x == lsq.lstsq(A, b).x).all()
    frame.iloc[7, 2 if kind == "bool" else 1] = None
    with pytest.raises(ValueError, match=r"A\[7, .* is NaN"):
        lsq.lstsq(frame, b)


def test_long_columns_of_unusual_types():
    x, times = np.arange(30_000.0), pa.array([1, 2] * 15_000, pa.timestamp("ns"))
    for labels in pa.array(["a", "b"] * 15_000, pa.string_view()), times.dictionary_encode():
        assert lsq.grouped(x, x, pa.chunked_array([labels])).n.tolist() == [15_000] * 2
    for labels in times.to_pandas().astype("category"), pd.Series(pd.cut(x, 2)):
        assert lsq.grouped(x, x, labels).n.tolist() == [15_000] * 2


def test_large_categories_with_nulls_stay_apart():
    x = np.arange(9.0)
    labels = pd.Series(2**60 + np.arange(9) % 2, dtype="category").where(x > 0)
    assert lsq.grouped(x, x, labels, missing="drop").n.tolist() == [4, 4]


@pytest.mark.parametrize("count", [0, 1, 3, 700])
def test_common_and_rare_text_is_numbered_in_order(rng, count):
    names = np.array([None, *(f"{i}é" for i in range(count))], object)
    labels = names[rng.integers(0, count + 1, 2000)].tolist()
    levels, codes = number_labels("g", as_column("g", pl.Series(labels, dtype=pl.String)))
    assert levels.tolist() == sorted(set(labels) - {None})
    assert np.append(levels, None)[codes].tolist() == labels
