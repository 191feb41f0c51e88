"""`Fit.to_function`."""

import numpy as np
import pytest
from numpy.polynomial import Chebyshev
from scipy.interpolate import BSpline

import lsqcore as lsq

pytestmark = pytest.mark.filterwarnings("ignore::lsqcore.RankWarning")

BASES = {
    "line": (Chebyshev, lambda at: None),
    "constant": (Chebyshev, lambda at: lsq.Polynomial(0)),
    "polynomial": (Chebyshev, lambda at: lsq.Polynomial(5)),
    "overlapping": (Chebyshev, lambda at: lsq.Linear() + lsq.Polynomial(2)),
    "hinge at zero": (BSpline, lambda at: lsq.PiecewiseLinear(at([0]))),
    "hinges": (BSpline, lambda at: lsq.PiecewiseLinear(at([0.4, -0.3]))),
    "steps": (BSpline, lambda at: lsq.Spline(at([-0.5, 0.1]), degree=0)),
    "spline": (BSpline, lambda at: lsq.Spline(df=12)),
    "jump": (BSpline, lambda at: lsq.Spline(at([0.1] * 4 + [0.7]))),
    "sum": (BSpline, lambda at: lsq.Polynomial(3) + lsq.PiecewiseLinear(at([0.2]))),
}


@pytest.mark.parametrize("name", BASES)
@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
@pytest.mark.parametrize("intercept", [False, True])
def test_the_function_is_the_prediction(rng, name, scale, intercept):
    kind, basis = BASES[name]
    t = rng.uniform(-1, 1, 200)
    y, weights = 3 + np.sin(3 * t) + 0.1 * rng.standard_normal(200), rng.uniform(0, 1e6, 200)
    basis = basis(lambda knots: scale * np.array(knots))
    fit = lsq.regress(scale * t, y, basis=basis, weights=weights, intercept=intercept)
    f = fit.to_function()
    assert type(f) is kind
    x = scale * np.append(t, [-1.05, 0, 0.1, 1.05])
    np.testing.assert_allclose(f(x), fit.predict(x), rtol=0, atol=1e-13)


@pytest.mark.parametrize("options", [{}, {"ridge": 1e-3}, {"bounds": (0, None)}, {"loss": "huber"}])
def test_a_polynomial_keeps_the_range_of_its_data(rng, options):
    years = np.arange(1990, 2021)
    y = np.cos(years / 5) + 0.1 * rng.standard_normal(31)
    fit = lsq.regress(years, y, basis=lsq.Polynomial(4), **options)
    f = fit.to_function()
    assert f.domain.tolist() == [1990, 2020]
    np.testing.assert_allclose(f(years), fit.predict(years), rtol=0, atol=2e-13)


def test_known_functions():
    x = np.arange(9.0)
    cubic = lsq.regress({"z": -x, "x": x}, x**3 - 4 * x, basis=lsq.Polynomial(3).on("x"))
    np.testing.assert_allclose(cubic.to_function().roots(), [-2, 0, 2], atol=1e-13)
    line = lsq.formula("y ~ x", {"x": x, "y": 1 + 2 * x}).to_function()
    np.testing.assert_allclose(line.convert().coef, [1, 2], rtol=1e-14)
    days = np.datetime64("1970-01-01") + np.arange(9)
    spline = lsq.regress(days, x**2, basis=lsq.Spline(df=4)).to_function()
    assert spline.integrate(0, 3) == pytest.approx(9, 1e-14)


def test_fits_that_have_no_such_form(rng):
    x, y = np.linspace(0, 1, 20), rng.standard_normal(20)
    data = {"x": x, "y": y, "g": np.arange(20) % 2}
    fits = {
        "one input": lsq.regress(np.column_stack([x, x**2]), y),
        "one response": lsq.regress(x, np.column_stack([y, y])),
        "cos1": lsq.regress(x, y, basis=lsq.Fourier(1, 1)),
        "sum of Linear": lsq.regress(data["g"], y, basis=lsq.OneHot()),
        "absorbed": lsq.regress(x, y, absorb=data["g"]),
        "only a line": lsq.formula("y ~ np.exp(x)", data),
        "nonlinear": lsq.nonlinear(lambda u, theta: theta[0] * u, x, y, [1]),
        "does not determine": lsq.regress(x, y, basis=lsq.Spline([2, 3], domain=(0, 4))),
    }
    for message, fit in fits.items():
        with pytest.raises(ValueError, match=message):
            fit.to_function()
