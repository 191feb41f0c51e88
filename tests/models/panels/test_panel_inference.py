"""Tests, tables and summaries of fits with absorbed effects or instruments."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import lsqcore as lsq

import oracle


@pytest.fixture
def panel(rng):
    x, z, w, u, v = rng.normal(size=(5, 80))
    firm, year, g = np.arange(80) % 10, rng.integers(4, size=80), rng.choice(list("abc"), 80)
    data = pd.DataFrame({"firm": firm, "year": year, "g": g, "x": x, "z": z, "w": w})
    return data.assign(s=z + w + u, y=z + w + x / 4 + firm + 2 * u + v, age=firm**2)


@pytest.mark.parametrize("cov_type", ["classical", "known", "hc0", "hc1"])
def test_absorbed_effects_test_as_dummies_do(panel, cov_type):
    def fit(spec):
        return lsq.formula(spec, panel, cov_type=cov_type)

    absorbed, dummies = fit("y ~ x*g | firm + year"), fit("y ~ x*g + C(firm) + C(year)")
    text = "x = 1, g[T.b] = g[T.c]"
    assert_allclose(absorbed.test(text).to_frame(), dummies.test(text).to_frame(), 1e-10)
    assert absorbed.f_pvalue == pytest.approx(dummies.test(absorbed.names).pvalue, 1e-10, 0)
    terms = absorbed.anova().to_frame().set_index("term")
    assert list(terms.index) == ["x", "g", "x:g"]
    assert_allclose(terms, dummies.anova().to_frame().set_index("term").loc[terms.index], 1e-10)
    ours = lsq.anova(fit("y ~ x | firm + year"), absorbed)
    theirs = lsq.anova(fit("y ~ x + C(firm) + C(year)"), dummies)
    assert_allclose(ours.to_frame(), theirs.to_frame(), 1e-10)


def test_whether_the_effects_matter(panel):
    both, dummies = (
        lsq.formula(f"y ~ x {s}", panel) for s in ("| firm + year", "+ C(firm) + C(year)")
    )
    for spec in "y ~ x", "y ~ x | firm":
        small = lsq.formula(spec, panel)
        assert_allclose(
            lsq.anova(small, both).to_frame(), lsq.anova(small, dummies).to_frame(), 1e-10
        )
    with pytest.raises(ValueError, match="different rows"):
        lsq.anova(lsq.formula("y ~ x", panel[1:]), lsq.formula("y ~ x | firm", panel[:-1]))
    with pytest.raises(ValueError, match=r"does not use \['year'\]"):
        lsq.anova(lsq.formula("y ~ x | year", panel), lsq.formula("y ~ x | firm", panel))


def test_a_column_that_the_effects_explain(panel):
    with pytest.warns(lsq.RankWarning):
        fit = lsq.formula("y ~ age + x | firm", panel, cov_type=lsq.Cluster("firm"))
    assert np.isnan(fit["age"])
    assert fit.anova().df.tolist() == [0, 1]
    assert fit.test("x").df == (1, 9)
    assert_allclose([fit.test("x").pvalue, fit.f_pvalue, fit.anova().pvalue[1]], fit.pvalues[1])
    assert lsq.table(fit).to_frame().loc["age"].item() == "-"
    with pytest.raises(ValueError, match="cannot be tested"):
        fit.test("age = 0")


@pytest.mark.parametrize("cov_type", ["classical", "hc0"])
def test_instrumented_tests_are_exact(panel, cov_type):
    fit = lsq.formula("y ~ x + [s ~ z + w] | firm", panel, cov_type=cov_type)
    dummies, y = np.eye(10)[panel.firm], oracle.rational(panel.y)
    X, Z = (oracle.rational(np.c_[panel[list(names)], dummies]) for names in ("xs", "xzw"))
    fitted = oracle.cross(Z.T, oracle.solve(oracle.cross(Z, Z), oracle.cross(Z, X))[0])
    hat = oracle.solve(oracle.cross(fitted, fitted), fitted.T)[0]
    params = hat @ y
    r = y - X @ params
    cov = (hat[:2] * (r * r if cov_type == "hc0" else r @ r / 68)) @ hat[:2].T
    d = params[:2] - [0, 1]
    F = float(d @ oracle.solve(cov, d[:, None])[0][:, 0] / 2)
    assert fit.test("x = 0, s = 1").statistic == pytest.approx(F, rel=1e-11)
    assert_allclose(fit.anova().statistic, fit.tvalues**2, 1e-11)
    assert np.isnan(fit.anova().sum_sq).all()
    assert fit.f_pvalue == pytest.approx(stats.f.sf(fit.fvalue, 2, 68), 1e-10, 0)
    assert fit.first_stage.f_pvalue == pytest.approx(fit.first_stage.test("z, w").pvalue, 1e-10, 0)


def test_what_is_not_supported(panel):
    absorbed, two_stage = lsq.formula("y ~ x | firm", panel), lsq.formula("y ~ x + [s ~ z]", panel)
    with pytest.raises(ValueError, match="not supported with absorbed effects"):
        absorbed.influence(panel)
    with pytest.raises(ValueError, match="not supported with instruments"):
        two_stage.influence(panel)
    with pytest.raises(ValueError, match="not supported with instruments"):
        lsq.anova(lsq.formula("y ~ x", panel), two_stage)


def test_the_summary_and_the_table_say_what_was_done(panel):
    panel.loc[:2, "x"] = np.nan
    options = {"missing": "drop", "cov_type": lsq.Cluster(["firm", "year"])}
    specs = "y ~ x", "y ~ x | firm", "y ~ x + [s ~ z] | firm + year"
    fits = [lsq.formula(spec, panel, **options) for spec in specs]
    assert all("Dropped 3 of 80 rows." in fit.summary() for fit in fits)
    for words in "Two-stage", "Absorbed: firm (10 levels), year (4 levels)", "r2_within":
        assert words in fits[2].summary()
    assert fits[2].summary().count("r2_within") == 1
    assert "year (4 clusters); tests have 3 degrees of freedom, from year" in fits[2].summary()
    frame = lsq.table(*fits).to_frame()
    assert list(frame.loc["firm effects"]) == ["no", "yes", "yes"]
    assert list(frame.loc["year effects"]) == ["no", "no", "yes"]
    assert list(frame.loc["within R²"][:2]) == ["", f"{fits[1].r2_within:.3f}"]
    assert list(frame.loc["instruments"]) == ["no", "no", "yes"]
    assert set(frame.loc["errors"]) == {"Cluster(firm, year)"}
