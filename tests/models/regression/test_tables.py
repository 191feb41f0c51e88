"""Results as frames, summaries and tables."""

import pickle
import re
from xml.etree import ElementTree

import narwhals as nw
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import lsqcore as lsq
from lsqcore._core.digits import significant

HOSTILE = ["<b>a</b> & b", "[x]_1^2 | `y`", r"$5 \alpha {%#~}", "*z*--\n"]


@pytest.fixture
def data(rng):
    x, z = rng.normal(size=(2, 50))
    return {"x": 1000 * x, "z": z / 100, "y": 3 + x - z + rng.normal(size=50)}


@pytest.fixture
def hostile(rng):
    X = dict(zip(HOSTILE, rng.normal(size=(4, 30)), strict=True))
    return lsq.table(lsq.regress(X, {"y_<i>": rng.normal(size=30)}), titles=["50% | <u>"])


def test_coefficients_by_name(data):
    fit = lsq.formula("y ~ x + z", data)
    assert fit["z"] == fit.params[2]
    assert "z" in fit
    assert "y" not in fit
    assert lsq.formula("y + z ~ x", data)["x"].shape == (2,)
    with pytest.raises(KeyError, match="intercept"):
        fit["Intercept"]
    with pytest.raises(TypeError, match=r"fit\.params"):
        fit[0]
    with pytest.raises(TypeError, match="not iterable"):
        list(fit)


@pytest.mark.parametrize("backend", ["pandas", "polars", "pyarrow"])
def test_frames(data, backend):
    def check(result, **expected):
        frame = nw.from_native(result.to_frame(backend=backend))
        assert frame.implementation == nw.Implementation.from_backend(backend)
        for name, values in expected.items():
            assert_array_equal(frame[name].to_numpy(), values)
        return frame.columns

    fit, x, y = lsq.formula("y ~ x + z", data), data["x"], data["y"]
    low, high = fit.conf_int().T
    columns = {"name": fit.names, "estimate": fit.params, "stderr": fit.stderr, "t": fit.tvalues}
    columns |= {"p": fit.pvalues, "low": low, "high": high}
    assert check(fit, **columns) == list(columns)
    check(lsq.regress(x, y, ridge=1), p=[np.nan] * 2)
    check(lsq.regress(x[:2], y[:2]), stderr=[np.nan] * 2)
    check(fit.contrast({"z": 1}), estimate=[fit["z"]])
    check(fit.test("x, z"), df=[2], df_denom=[47])
    check(fit.anova(), term=["x", "z"], df=[1, 1])
    check(fit.influence(data), studentized=fit.influence(data).studentized)
    check(lsq.table(fit))
    folds = lsq.cross_validate(x, np.c_[y, -2 * y], ["a", "b"] * 25)
    check(folds, fold=list("abab"), test_rms=folds.test_rms.T.ravel())
    check(lsq.select(x, y, ridge=[1.0, 1e12]), candidate=[1, 1e12], best=[True, False])
    check(lsq.select(x, y, basis=[lsq.Polynomial(1)]), candidate=["Polynomial(degree=1)"])
    curve = lsq.nonlinear(lambda u, t: t[0] * np.exp(t[1] * u), x / 1000, y, [1, 0])
    check(curve, estimate=curve.params, stderr=curve.stderr)
    assert curve.test("theta1 = 0").pvalue == pytest.approx(curve.pvalues[1])
    check(lsq.autoregress(y, 2), estimate=lsq.autoregress(y, 2).params)
    check(lsq.classify([1, 2, 6, 7], list("abcc")), response=list("aabbcc"))
    confusion = lsq.classify([1, 2, 6, 7], list("aabb")).confusion([0, 3, 5], list("abb"))
    check(confusion, outcome=list("aabb"), prediction=list("abab"), count=[1, 0, 1, 1])


def test_a_frame_is_the_users_own(data):
    fit = lsq.formula("y ~ x", data)
    frame = fit.to_frame(level=0.5)
    assert_array_equal(frame[["low", "high"]], fit.conf_int(level=0.5))
    frame.loc[0, "estimate"] = 0
    assert fit["intercept"] != 0
    with pytest.raises(ValueError, match="backend"):
        fit.to_frame("numpy")


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (1.5, np.nan, "1.500"),
        (9.99996, 1, "10.00"),
        (-123456.7, 5e3, "-123457"),
        (2020.123456, 0.0021, "2020.1235"),
        (1.23456e-7, 1, "1.235e-07"),
        (1.23456e9, 1e8, "1.235e+09"),
        (-0.0, 1, "0"),
        (np.nan, 1, "-"),
    ],
)
def test_rounding(value, error, text):
    assert significant(value, 4, error) == text


def test_the_summary_lines_up(data):
    lines = lsq.formula("y ~ x + z", data).summary().splitlines()[2:5]
    points = [[found.start() for found in re.finditer(r"\.", line)] for line in lines]
    assert points[0] == points[1] == points[2]
    assert len(points[0]) == 6


def test_a_table_has_each_fit_in_its_column(data):
    fits = lsq.formula("y ~ x", data), lsq.formula("y ~ z + x", data, cov_type="hc3")
    table = lsq.table(*fits, titles=["short", "long"], keep=["z", "x"], digits=6)
    frame = table.to_frame()
    assert list(frame.index) == ["", "z", "", "x", "", "n", "R²", "errors"]
    assert frame.short["z"] == ""
    assert frame.long["z"] == f"{fits[1]['z']:#.6g}***"
    assert frame.long.iloc[2] == f"({fits[1].stderr[1]:#.6g})"
    assert list(frame.loc["errors"]) == ["classical", "hc3"]
    assert "*" not in repr(lsq.table(*fits, stars=False))
    assert "*" not in lsq.table(lsq.formula("y ~ x", data, ridge=1)).to_frame().to_string()
    assert list(lsq.table(lsq.formula("y + z ~ x", data)).to_frame().iloc[0]) == ["y", "z"]
    assert repr(pickle.loads(pickle.dumps(table))) == repr(table)
    assert r"\times 10^{-10}" in lsq.table(lsq.regress(data["x"] * 3e6, data["y"])).to_latex()
    for options in {"titles": ["a"]}, {"titles": "ab"}, {"keep": ["w"]}, {"digits": 0}:
        with pytest.raises(ValueError, match=r"titles|named 'w'|digits"):
            lsq.table(*fits, **options)
    with pytest.raises(TypeError, match="not a list"):
        lsq.table(list(fits))


def cell_texts(html):
    root = ElementTree.fromstring(f"<div>{html}</div>")
    assert not {element.tag for element in root.iter()} & {"b", "i", "u", "em", "code", "a"}
    return {"".join(cell.itertext()) for row in root.iter("tr") for cell in row}


def test_names_stay_text_in_html_and_markdown(hostile):
    expected = {*HOSTILE[:3], "*z*--\\n", "y_<i>", "50% | <u>"}
    assert expected <= cell_texts(hostile._repr_html_())
    assert hostile.to_html() == hostile._repr_html_()
    markdown = pytest.importorskip("markdown")
    assert expected <= cell_texts(markdown.markdown(hostile.to_markdown(), extensions=["tables"]))


def test_names_stay_text_in_latex(hostile):
    labels = [line.split(" & ")[0] for line in hostile.to_latex().splitlines()]
    assert r"\textless{}b\textgreater{}a\textless{}/b\textgreater{} \& b" in labels
    assert r"{[}x{]}\_1\textasciicircum{}2 \textbar{} \textasciigrave{}y\textasciigrave{}" in labels
    assert r"\$5 \textbackslash{}alpha \{\%\#\textasciitilde{}\}" in labels
    assert r"{*}z{*}-{}-\textbackslash{}n" in labels


def test_equal_names_keep_their_rows(rng):
    X = pd.DataFrame({"intercept": rng.normal(size=9)})
    fit = lsq.regress(X, rng.normal(size=9))
    assert repr(lsq.table(fit)).count("intercept") == 2
    with pytest.raises(ValueError, match="2 coefficients are named"):
        fit.test("intercept")
