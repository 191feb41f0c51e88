import numpy as np
import pytest
from exact_splines import assert_root, inner_products
from numpy.testing import assert_allclose, assert_array_equal

import lsqcore as lsq


def term_of(x, basis, **options):
    return lsq.regress(x, np.cos(np.arange(len(x))), basis=basis, **options)._design.terms[0]


@pytest.mark.parametrize(("df", "degree"), [(3, 3), (20, 3), (5, 1), (4, 0)])
def test_df_puts_knots_at_quantiles_of_the_distinct_values(rng, df, degree):
    distinct = rng.exponential(size=100)
    term = term_of(np.r_[distinct, [distinct[0]] * 200], lsq.Spline(df=df, degree=degree))
    assert len(term.names) == df
    expected = np.quantile(distinct, np.linspace(0, 1, df - degree + 2))
    assert_allclose(np.unique(term.knots), expected, 1e-14)


def test_absent_rows_place_no_knots(rng):
    x, basis = rng.uniform(size=50), lsq.Spline(df=8)
    more = np.r_[x, np.nan, 7, 0.5]
    term = term_of(more, basis, weights=np.arange(53) < 50)
    assert_array_equal(term.knots, term_of(x, basis).knots)
    assert_array_equal(term_of(more[:51], basis, missing="drop").knots, term.knots)


def test_df_errors():
    with pytest.raises(TypeError, match="not both"):
        lsq.Spline([1], df=5)
    with pytest.raises(TypeError, match="knots or df"):
        lsq.Spline()
    with pytest.raises(ValueError, match="at least the degree"):
        lsq.Spline(df=2)
    with pytest.raises(ValueError, match="two distinct values"):
        term_of(np.ones(9), lsq.Spline(df=4))
    with pytest.raises(ValueError, match="give knots"):
        lsq.Gram(basis=lsq.Spline(df=4, domain=(0, 9))).update(np.arange(9), np.arange(9))


@pytest.mark.parametrize("degree", [2, 3, 5])
@pytest.mark.parametrize(("origin", "unit"), [(0, 1), (2e4, 1e-3), (0, 1e80)])
@pytest.mark.parametrize("knots", [[], [0.1, 0.5, 0.5 + 1e-6, 0.9], [0.3, 0.3, 0.6, 0.6, 0.6]])
@pytest.mark.parametrize("intercept", [True, False])
def test_curvature(degree, origin, unit, knots, intercept):
    x = origin + unit * np.linspace(0, 1, 200)
    term = term_of(x, lsq.Spline(origin + unit * np.array(knots), degree), intercept=intercept)
    (L,) = term.curvature()
    assert_root(L, inner_products(term.knots, degree, 2)[int(intercept) :, int(intercept) :])


def test_terms_without_curvature():
    for basis in lsq.Spline([4], 1), lsq.Linear(), lsq.Polynomial(2):
        assert term_of(np.arange(9), basis).curvature() == []
