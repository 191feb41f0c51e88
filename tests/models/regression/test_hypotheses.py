"""Joint tests, the analysis of variance and influence, against fractions and statsmodels."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import lsqcore as lsq

import oracle


@pytest.fixture(scope="module")
def grunfeld():
    """With rows left out, so that the order of the terms matters."""
    data = sm.datasets.grunfeld.load_pandas().data
    return data.assign(late=np.where(data.year > 1943, "yes", "no")).drop(range(0, 220, 7))


@pytest.fixture
def cells(rng):
    a, b, x = rng.integers(3, size=60), rng.integers(3, size=60), rng.normal(size=60)
    return pd.DataFrame({"a": a, "b": b, "x": x, "y": a + x + rng.normal(size=60)})


def exact_f(A, y, R, r, robust=False):
    A, R = oracle.rational(A), oracle.rational(R)
    exact = oracle.lstsq(A, y)
    inverse = oracle.solve(exact.G, oracle.rational(np.eye(exact.rank)))[0]
    cov = inverse * exact.rss / (len(y) - exact.rank)
    if robust:
        scores = A * (oracle.rational(y) - A @ exact.x)[:, None]
        cov = inverse @ oracle.cross(scores, scores) @ inverse
    d = R @ exact.x - oracle.rational(r)
    return float(d @ oracle.solve(R @ cov @ R.T, d[:, None])[0][:, 0] / len(R))


@pytest.mark.parametrize("cov_type", ["classical", "hc0"])
@pytest.mark.parametrize("gap", [1, 1e-5, 1e-10])
def test_wald_is_exact(rng, gap, cov_type):
    X = rng.normal(size=(20, 1)) + gap * rng.normal(size=(20, 3))
    y = X.sum(axis=1) + 1e-9 * rng.normal(size=20)
    R, r = np.array([[0, 1, 0, 0], [0, 0, 1, 0], [1, 0, 2, -1.0]]), [1, 1, 1]
    test = lsq.regress(X, y, cov_type=cov_type).test(R, r)
    exact = exact_f(np.c_[np.ones(20), X], y, R, r, cov_type == "hc0")
    assert test.statistic == pytest.approx(exact, rel=max(1e-11, 1e-15 / gap))
    assert test.df == (3, 16)


def test_powers_of_calendar_years(rng):
    year, y = np.arange(1990.0, 2020), rng.normal(size=30)
    fit = lsq.regress(year, y, basis=lsq.Polynomial(6))
    assert fit.test(np.eye(7)[1:]).statistic == pytest.approx(fit.fvalue, rel=1e-12)
    assert fit.anova().statistic == pytest.approx([fit.fvalue], rel=1e-12)
    cubic = lsq.regress(year, y, basis=lsq.Polynomial(3))
    exact = exact_f(
        np.c_[np.ones(30, int).astype(object), oracle.powers(year, 6)], y, np.eye(7)[4:], [0] * 3
    )
    assert lsq.anova(cubic, fit).statistic == pytest.approx(exact, rel=1e-12)
    assert fit.test(np.eye(7)[4:]).statistic == pytest.approx(exact, rel=1e-12)


@pytest.mark.parametrize("cov_type", ["classical", "hc3"])
@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_units_decide_nothing(rng, unit, cov_type):
    X, y = rng.normal(size=(30, 3)), rng.normal(size=30)
    plain = lsq.regress(X, y, cov_type=cov_type)
    scaled = lsq.regress(X * [unit, 1, 1], y * unit, cov_type=cov_type)
    test = scaled.test(f"{unit} * x0 + x1 = {unit}, {unit} * x0 = x1")
    assert test.statistic == pytest.approx(plain.test("x0 + x1 = 1, x0 = x1").statistic)
    assert_allclose(scaled.anova().statistic, plain.anova().statistic, 1e-11)
    one, other = scaled.influence(X * [unit, 1, 1], y * unit), plain.influence(X, y)
    assert_allclose(one.studentized, other.studentized, 1e-11)


@pytest.mark.parametrize("kind", ["classical", "known", "hc0", "hc1", "hc2", "hc3", "hac", "firm"])
def test_every_covariance_agrees_with_statsmodels(grunfeld, kind):
    ours, theirs, keywords = {
        "classical": ("classical", "nonrobust", {}),
        "known": ("known", "fixed scale", {}),
        "hac": (lsq.HAC(3), "HAC", {"maxlags": 3}),
        "firm": (lsq.Cluster("firm"), "cluster", {"groups": grunfeld.firm.factorize()[0]}),
    }.get(kind, (kind, kind.upper(), {}))
    spec, data = "invest ~ value + capital + late", grunfeld.assign(w=1 / grunfeld.value**2)
    fit = lsq.formula(spec, data, cov_type=ours, weights="w")
    peer = smf.wls(spec, data, weights=data.w).fit(cov_type=theirs, cov_kwds=keywords, use_t=True)
    text, use_f = "value = capital, late[T.yes] = 1", kind != "known"
    test, expected = fit.test(text), peer.wald_test(text, use_f=use_f, scalar=True)
    assert test.statistic * (1 if use_f else 2) == pytest.approx(expected.statistic, rel=1e-9)
    assert test.pvalue == pytest.approx(expected.pvalue, rel=1e-7, abs=0)
    slopes = peer.wald_test(np.eye(4)[1:], use_f=use_f, scalar=True)
    assert fit.f_pvalue == pytest.approx(slopes.pvalue, rel=1e-7, abs=0)
    assert fit.test("value").pvalue == pytest.approx(fit.pvalues[1], rel=1e-10, abs=0)
    small = lsq.formula("invest ~ value", data, weights="w")
    assert lsq.anova(small, fit).pvalue == pytest.approx(fit.test("capital, late[T.yes]").pvalue)


def test_awkward_names(rng):
    names = ["a", "b", "a-b", "a, b", "x = 1", "2020", "0", "I(a + b)", "`q`", "é $", "2nd", "x^2"]
    data = dict(zip(names, rng.normal(size=(len(names), 40)), strict=True))
    fit = lsq.regress(data, rng.normal(size=40))
    for text, row, value in [
        ("a-b", {"a-b": 1}, 0),
        ("a - b", {"a": 1, "b": -1}, 0),
        ("`a`-`b` == 0", {"a": 1, "b": -1}, 0),
        ("a, b = 2", {"a, b": 1}, 2),
        ("x = 1 = -1e-1", {"x = 1": 1}, -0.1),
        ("`2020` + `0` = 2020", {"2020": 1, "0": 1}, 2020),
        ("2*I(a + b) = `q`/4 + 1", {"I(a + b)": 2, "`q`": -0.25}, 1),
        (" -(é $ + 2nd) * 2 = x^2 ", {"é $": 2, "2nd": 2, "x^2": 1}, 0),
    ]:
        assert fit.test(text).statistic == pytest.approx(fit.test(row, value).statistic), text


def test_redundant_restrictions_are_not_counted(cells):
    fit = lsq.formula("y ~ a + b + x", cells)
    first = fit.test("a = b = x")
    for same in fit.test(["a = b", "b = x", "x = a"]), fit.test("a/3 = b/3, 0.1*b = 0.1*x, a = x"):
        assert same.df == (2, 56)
        assert same.statistic == pytest.approx(first.statistic)
    assert fit.test("a = 0.1*b, 10*a = b").df[0] == 1
    assert repr(pickle.loads(pickle.dumps(first))) == repr(first)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Intercept = 0", r"no coefficient is named 'Intercept'.*\['intercept'\]"),
        ("a * b = 0", "must be linear"),
        ("1 / a = 2", "must be linear"),
        ("a > 0", "only equalities"),
        ("a = ", "is missing"),
        ("", "is missing"),
        ("(a = 1", "not closed"),
        ("a) = 1", "not expected"),
        ("a / 0 = 1", "not finite"),
        ("a, 1 = 1", "involves no coefficient"),
        ("a = a", "say nothing"),
        ("a = 0, b = 1, a = b", "restriction 3 cannot be tested: it contradicts"),
    ],
)
def test_bad_text(cells, text, message):
    with pytest.raises(ValueError, match=message):
        lsq.regress(cells[["a", "b"]], cells.y).test(text)


def test_restrictions_that_cannot_be_tested(cells):
    X, y = cells[["a", "b", "x"]], cells.y
    plain = lsq.regress(X, y)
    with pytest.warns(lsq.RankWarning):
        twice = lsq.regress(X.assign(c=X.a), y)
    assert twice.test("a + c = 1").statistic == pytest.approx(plain.test("a = 1").statistic)
    tied = lsq.regress(X, y, eq=([[1, 3, 0]], [1]))
    assert tied.test("a = 0").pvalue == pytest.approx(tied.pvalues[1])
    for fit, arguments, message in [
        (twice, ["a = 0"], "does not determine"),
        (tied, ["a + 3*b = 1"], "already fix"),
        (tied, ["a, b"], "already fix"),
        (lsq.regress(X, y, ridge=1), ["a"], "under ridge"),
        (lsq.regress(X, y, bounds=(None, 0)), ["a"], "active bound"),
        (lsq.regress(X, y, cov_type=lsq.Cluster(np.arange(60) % 3)), ["a, b, x"], "fewer clusters"),
        (plain, [[1, 0]], r"R must have shape \(4,\)"),
        (plain, [np.eye(4), [1, 2]], "r must be a number or have shape"),
        (plain, [np.eye(4), np.nan], "r"),
        (plain, [np.empty((0, 4))], "say nothing"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit.test(*arguments)
    with pytest.raises(TypeError, match="r goes with a matrix"):
        plain.test("a", 1)
    assert np.isnan(lsq.regress(X, 1 + X.a).test("a = 2").pvalue)


@pytest.mark.parametrize("robust", [None, "hc3"])
@pytest.mark.parametrize("kind", [1, 2, 3])
def test_anova_agrees_with_statsmodels(grunfeld, kind, robust):
    spec = "invest ~ firm + late + value + firm:late + late:value"
    table = lsq.formula(spec, grunfeld, cov_type=robust or "classical").anova(type=kind)
    peer = sm.stats.anova_lm(smf.ols(spec, grunfeld).fit(), typ=kind, robust=robust)
    # statsmodels puts categories first, and has no robust test of type 1.
    same = [name for name in table.names if kind > 1 or name in ("firm", "late", "late:value")]
    ours, peer = table.to_frame().set_index("term").loc[same], peer.loc[same]
    assert_allclose(ours.df, peer.df)
    if not robust:
        assert_allclose(ours.sum_sq, peer.sum_sq, 1e-8)
    if kind > 1 or not robust:
        assert_allclose(ours[["F", "p"]], peer[["F", "PR(>F)"]], 1e-7)


def test_anova_with_an_empty_cell_is_exact(cells):
    data = cells[(cells.a != 1) | (cells.b != 2)].assign(z=lambda d: 2 * d.x)
    a, b = np.eye(3)[data.a], np.eye(3)[data.b]
    both, x = np.eye(9)[3 * data.a + data.b], data.x

    def fall(small, big):
        rss = [oracle.lstsq(np.column_stack(columns), data.y).rss for columns in (small, big)]
        return float(rss[0] - rss[1])

    with pytest.warns(lsq.RankWarning):
        fit = lsq.formula("y ~ C(a)*C(b) + x + z", data)
    table = fit.anova()
    assert table.names == ("C(a)", "C(b)", "x", "z", "C(a):C(b)")
    assert table.df.tolist() == [2, 2, 0, 0, 3]
    expected = [fall([b, x], [a, b, x]), fall([a, x], [a, b, x]), 0, 0, fall([a, b, x], [both, x])]
    assert_allclose(table.sum_sq, expected, 1e-11)
    in_order = fit.anova(type=1)
    assert in_order.df.tolist() == [2, 2, 1, 0, 3]
    assert in_order.sum_sq.sum() == pytest.approx(fit.rss * fit.r2 / (1 - fit.r2), rel=1e-11)
    assert repr(pickle.loads(pickle.dumps(table))) == repr(table)


def test_anova_of_bases_and_streams(cells):
    a, x = lsq.OneHot().on("a"), lsq.Linear().on("x")
    table = lsq.regress(cells, cells.y, basis=a + x + a * x).anova()
    assert table.names == ("a", "x", "a:x")
    assert_allclose(table.statistic, lsq.formula("y ~ C(a)*x", cells).anova().statistic)
    X = cells[["a", "x"]]
    streamed = lsq.Gram.from_chunks([(X[:25], cells.y[:25]), (X[25:], cells.y[25:])]).regress()
    assert_allclose(streamed.anova().statistic, lsq.regress(X, cells.y).tvalues[1:] ** 2)
    assert "residual" in repr(lsq.formula("y ~ 1", cells).anova())
    with pytest.raises(ValueError, match="type must be"):
        streamed.anova(type="II")
    with pytest.raises(ValueError, match="without ridge"):
        lsq.regress(X, cells.y, ridge=1).anova()


def test_anova_between_fits(grunfeld):
    for specs in [
        ("invest ~ value", "invest ~ value + capital + firm"),
        ("invest ~ I(value + capital)", "invest ~ value + capital"),
        ("invest ~ year", "invest ~ C(year)"),
        ("invest ~ 1", "invest ~ 0 + firm"),
    ]:
        test = lsq.anova(*(lsq.formula(spec, grunfeld) for spec in specs))
        peer = sm.stats.anova_lm(*(smf.ols(spec, grunfeld).fit() for spec in specs)).iloc[1]
        assert test.df == (peer.df_diff, peer.df_resid)
        assert_allclose([test.statistic, test.pvalue], peer[["F", "Pr(>F)"]], 1e-8)


def test_anova_refuses_what_it_can_see_to_be_wrong(cells):
    def fit(spec, data=cells, **options):
        return lsq.formula(spec, data, **options)

    big, far = fit("y ~ x + a"), cells.assign(y=cells.y + 1e9)
    for small, other, message in [
        (fit("y ~ x", cells[1:]), big, "different rows: small has 59 and big has 60"),
        (fit("y ~ x", cells[1:]), fit("y ~ x + a", cells[:-1]), "different rows"),
        (fit("y ~ 1", far[1:]), fit("y ~ x + a", far[:-1]), "different rows"),
        (fit("y ~ x", cells.assign(x=cells.b)), big, "same name differ"),
        (fit("y ~ x", weights=1 + cells.a), big, "different weights"),
        (fit("b ~ x"), big, "different responses"),
        (big, fit("y ~ x"), "smaller model first"),
        (fit("y ~ b"), big, r"does not use \['b'\]"),
        (fit("y ~ x"), fit("y ~ I(x**2) + b"), "fits worse"),
        (fit("y ~ x"), fit("y ~ 0 + x + a + b"), "can fit a constant"),
        (fit("y ~ a"), fit("y ~ C(a)", cov_type="hc1"), "use big.test"),
        (fit("y ~ x", ridge=1), big, "without ridge"),
        (fit("y + b ~ x"), big, "one response"),
    ]:
        with pytest.raises(ValueError, match=message):
            lsq.anova(small, other)
    with pytest.raises(TypeError, match="big must be a Fit"):
        lsq.anova(big, None)


def test_influence_agrees_with_statsmodels():
    data, spec = sm.datasets.statecrime.load_pandas().data, "murder ~ poverty + single + urban"
    frame = lsq.formula(spec, data).influence(data).to_frame()
    peer = smf.ols(spec, data).fit().get_influence().summary_frame()
    assert_allclose(frame, peer[["hat_diag", "standard_resid", "student_resid", "cooks_d"]], 1e-9)
    assert frame.cooks_distance.idxmax() == "District of Columbia"


@pytest.mark.parametrize(("far", "outlier"), [(1, 0), (1, 1e12), (1e3, 0), (1e8, 0)])
def test_influence_is_exact(rng, far, outlier):
    X, y, w = rng.normal(size=(12, 2)), rng.normal(size=12), rng.uniform(1, 3, 12)
    X[0] *= far
    y[1] += outlier
    found = lsq.regress(X, y, weights=w).influence(X, y, weights=w)
    A = np.c_[np.ones(12), X]
    whole = oracle.lstsq(A, y, w)
    for i in range(3):
        without = oracle.lstsq(A, y, w * (np.arange(12) != i))
        move = whole.x - without.x
        t_squared = (whole.rss - without.rss) / (without.rss / 8)
        assert found.studentized[i] ** 2 == pytest.approx(float(t_squared), rel=1e-11)
        distance = move @ whole.G @ move / (3 * whole.rss / 9)
        assert found.cooks_distance[i] == pytest.approx(float(distance), rel=1e-11)


def test_influence_of_dropped_and_lone_rows(cells):
    data = cells.assign(w=1.0 + cells.b, lone=np.arange(60) == 5)
    data.loc[0, "x"], data.loc[1, "y"], data.loc[2, "w"], data.loc[3, "w"] = (
        np.nan,
        np.nan,
        0,
        np.nan,
    )
    spec = "y ~ x + C(a) + lone"
    found = lsq.formula(spec, data, weights="w", missing="drop").influence(data).to_frame()
    expected = lsq.formula(spec, data[4:], weights="w").influence(data[4:]).to_frame()
    assert found[:4].isna().all(axis=None)
    assert_allclose(found[4:], expected, 1e-12)
    assert_allclose(found.loc[5], [1, np.nan, np.nan, np.nan])
    fit = lsq.regress(cells.x, cells.y, weights=1 + cells.b)
    with pytest.raises(ValueError, match="rows of the fit with their weights"):
        fit.influence(cells.x, cells.y)
    with pytest.raises(ValueError, match="without ridge"):
        lsq.regress(cells.x, cells.y, ridge=1).influence(cells.x, cells.y)
    x, w = cells.x.where(cells.index > 0), cells.index > 0
    assert np.isnan(lsq.regress(x, cells.y, weights=w).influence(x, cells.y, weights=w).leverage[0])
    exact = lsq.regress(cells.a, 3 * cells.a).influence(cells.a, 3 * cells.a)
    assert np.isnan(exact.studentized).all()


def test_responses_are_independent(cells):
    X, Y = (
        cells[["a", "x"]],
        cells[["y", "b"]].assign(b=cells.b.where(cells.index > 3), none=np.nan),
    )
    options = {"missing": "drop", "cov_type": "hc1"}
    joint = lsq.regress(X, Y, **options)
    for name in "y", "b":
        alone = lsq.regress(X, Y[name], **options)
        for result in [
            lambda fit, _: fit,
            lambda fit, _: fit.test("a = x = 1"),
            lambda fit, _: fit.contrast([0, 1, 1]),
            lambda fit, _: fit.contrast(np.eye(3)),
            lambda fit, _: fit.anova(),
            lambda fit, y: fit.influence(X, y),
        ]:
            whole, own = result(joint, Y), result(alone, Y[name]).to_frame()
            frame = whole.to_frame().query("response == @name")
            assert list(frame) == ["response", *own]
            assert_allclose(frame.select_dtypes("number"), own.select_dtypes("number"), 1e-10)
            assert repr(whole)
        assert joint.f_pvalue[list(Y).index(name)] == pytest.approx(alone.f_pvalue)
