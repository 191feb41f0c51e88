import functools

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
from numpy.testing import assert_allclose
from scipy.optimize import OptimizeWarning

import lsqcore as lsq
from lsqcore.dropin import curve_fit

import oracle

T = np.linspace(0, 4, 40)
Y = 2.5 * np.exp(-1.3 * T) + 0.5 + np.random.default_rng(1).normal(0, 0.05, 40)
COVARIANCE = 0.6 ** abs(np.subtract.outer(range(40), range(40)))


def decay(t, a, k, c):
    return a * np.exp(-k * t) + c


def derivatives(t, a, k, c):
    return np.column_stack([np.exp(-k * t), -a * t * np.exp(-k * t), np.ones_like(t)])


def line(x, a, b):
    return a + b * x


def cauchy(z):
    return np.array([np.log1p(z), 1 / (1 + z), -1 / (1 + z) ** 2])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"sigma": [0.1], "absolute_sigma": True},
        {"sigma": np.where(T < 3, 1 + T, np.inf), "maxfev": 500},
        {"sigma": COVARIANCE, "absolute_sigma": True},
        {"bounds": (0, [2, 9, np.inf]), "sigma": COVARIANCE},
        {"bounds": scipy.optimize.Bounds([-np.inf, 0, 0], [9, 9, 0.4]), "method": "dogbox"},
        *(
            {"method": "trf", "loss": loss, "f_scale": 0.06, "sigma": 1 + T / 9}
            for loss in ["linear", "huber", "soft_l1", "cauchy", "arctan", cauchy]
        ),
    ],
)
@pytest.mark.parametrize("jac", [None, derivatives])
def test_it_is_scipys_at_scipys_tightest(options, jac):
    ours = curve_fit(decay, T, Y, jac=jac, full_output=True, **options)
    tight = {"ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15}
    theirs = scipy.optimize.curve_fit(decay, T, Y, jac=jac, full_output=True, **options, **tight)
    assert_allclose(ours[0], theirs[0], 1e-6)
    assert_allclose(ours[1], theirs[1], 1e-4)
    assert ours[2].keys() == theirs[2].keys()
    assert_allclose(ours[2]["fvec"], theirs[2]["fvec"], 0, 1e-5)
    assert (type(ours[3]), ours[4]) == (str, 1)


@pytest.mark.parametrize("unit", [1e-150, 1, 1e150])
@pytest.mark.parametrize("method", ["lm", "trf"])
def test_a_linear_model_is_exact_in_any_units(unit, method):
    def jac(x, a, b):
        return np.column_stack([np.ones_like(x), x])

    sigma = 2.0 ** (np.arange(40) % 3)
    exact = oracle.regress(T * unit, Y, sigma**-2)
    popt, pcov = curve_fit(line, T * unit, Y, [1, 1 / unit], sigma, jac=jac, method=method)
    assert_allclose(popt, exact.params, 1e-14)
    assert_allclose(np.sqrt(np.diag(pcov)), exact.stderr, 1e-13)


@pytest.mark.parametrize("loss", [None, "huber", "soft_l1", "cauchy"])
def test_one_answer_with_nonlinear(loss):
    options = {"loss": loss, "scale": 0.06} if loss else {}
    fit = lsq.nonlinear(lambda t, p: decay(t, *p), T, Y, [1, 1, 1], **options)
    popt, pcov = curve_fit(decay, T, Y, method="trf", loss=loss or "linear", f_scale=0.06)
    assert_allclose(popt, fit.params, 1e-9)
    if not loss:
        assert_allclose(pcov, fit.cov, 1e-9)


def test_minpacks_factor():
    _, pcov, info, _, _ = curve_fit(decay, T, Y, absolute_sigma=True, full_output=True)
    theirs = scipy.optimize.curve_fit(decay, T, Y, full_output=True)[2]
    R = np.triu(info["fjac"].T[:3])[:, np.argsort(info["ipvt"])]
    assert_allclose(R.T @ R @ pcov, np.eye(3), 0, 1e-12)
    for name in "fjac", "ipvt", "qtf":
        assert (info[name].shape, info[name].dtype) == (theirs[name].shape, theirs[name].dtype)


def test_the_signature_gives_the_parameters():
    def keywords(t, a, /, k, c=0, *, unit=1):
        return decay(t, a, k, c) * unit

    class Callable:
        def __call__(self, t, a, k, c):
            return decay(t, a, k, c)

    for f in keywords, Callable(), functools.partial(keywords, unit=1):
        assert np.array_equal(curve_fit(f, T, Y)[0], curve_fit(decay, T, Y, [1, 1, 1])[0])


@pytest.mark.parametrize(
    ("xdata", "read"),
    [
        (T.tolist(), lambda x: x),
        ((T / 2, T / 2), lambda x: x[0] + x[1]),
        (np.c_[T, T], lambda x: x[:, 1]),
        (pd.Series(T), lambda x: x),
        (pd.DataFrame({"t": T, "label": "a"}), lambda x: x["t"]),
        ({"t": T}, lambda x: x["t"]),
        (None, lambda x: T),
        ("text", lambda x: T),
        (np.arange(40).astype("M8[D]"), lambda x: x * (4 / 39)),
    ],
)
def test_any_xdata(xdata, read):
    popt, _ = curve_fit(lambda x, a, k, c: decay(read(x), a, k, c), xdata, pd.Series(Y))
    assert_allclose(popt, curve_fit(decay, T, Y)[0], 1e-9)


def test_shapes_of_results():
    assert_allclose(curve_fit(lambda x, c: c, T, Y)[0], Y.mean(), 1e-12)
    expected = curve_fit(decay, T, Y)[0]
    assert_allclose(curve_fit(decay, T.reshape(5, 8), Y.reshape(5, 8))[0], expected, 1e-12)
    assert_allclose(curve_fit(lambda *a: decay(*a).tolist(), T, Y, [1] * 3)[0], expected, 1e-12)
    assert_allclose(curve_fit(lambda *a: decay(*a).astype("f"), T, Y, [1] * 3)[0], expected, 1e-4)
    transposed = curve_fit(decay, T, Y, jac=lambda *a: derivatives(*a).T, col_deriv=True)
    assert_allclose(transposed[0], expected, 1e-9)


def test_a_reused_buffer():
    buffer = np.empty(40)
    popt, _ = curve_fit(lambda t, a, k, c: np.add(a * np.exp(-k * t), c, out=buffer), T, Y)
    assert np.array_equal(popt, curve_fit(decay, T, Y)[0])


def test_a_wrong_jacobian_gives_way_to_differences():
    popt, _ = curve_fit(decay, T, Y, jac=lambda *a: derivatives(*a) * [1, -1, 1])
    assert_allclose(popt, curve_fit(decay, T, Y)[0], 1e-9)


def test_the_limit_on_calls():
    popt, _, info, _, _ = curve_fit(decay, T, Y, full_output=True)
    assert_allclose(curve_fit(decay, T, Y, maxfev=info["nfev"] - 3)[0], popt, 1e-5)
    for options in {"maxfev": 6}, {"method": "trf", "max_nfev": 1}:
        with pytest.raises(RuntimeError, match="Optimal parameters not found: Number of calls"):
            curve_fit(decay, T, Y, **options)


def test_callbacks():
    costs, points = [], []

    def by_result(intermediate_result):
        costs.append(intermediate_result.cost)

    def stop(x):
        raise StopIteration

    popt, _ = curve_fit(decay, T, Y, method="trf", callback=points.append)
    assert_allclose(points[-1], popt, 1e-2)
    curve_fit(decay, T, Y, method="trf", callback=by_result)
    assert len(costs) == len(points) > 1
    assert (np.diff(costs) < 0).all()
    with pytest.raises(RuntimeError, match="callback"):
        curve_fit(decay, T, Y, method="trf", callback=stop)


def test_no_covariance():
    def peak(t, a, centre):
        return a * np.exp(-((t - centre) ** 2))

    for f, x, y in (line, T[:2], Y[:2]), (lambda t, a, b: a * t, T, Y), (peak, T + 1e9, Y):
        with pytest.warns(OptimizeWarning, match="Covariance") as caught:
            assert (curve_fit(f, x, y)[1] == np.inf).all()
        assert caught[0].filename == __file__


def test_trf_takes_a_pseudoinverse_and_few_rows():
    arguments = lambda t, a, b: a * t, T, Y
    theirs = scipy.optimize.curve_fit(*arguments, method="trf")
    assert_allclose(curve_fit(*arguments, method="trf")[1], theirs[1], 1e-6)
    popt, pcov = curve_fit(decay, T[:2], Y[:2], method="trf", absolute_sigma=True)
    assert_allclose(decay(T[:2], *popt), Y[:2], 1e-12)
    assert np.isfinite(pcov).all()


def test_omitting_keeps_the_rest(rng):
    t, y = np.where(np.arange(40) == 3, np.nan, T), np.ma.array(Y, mask=np.arange(40) == 7)
    kept = np.delete(np.arange(40), [3, 7])
    omitted = curve_fit(decay, t, y, sigma=COVARIANCE, nan_policy="omit")
    expected = curve_fit(decay, T[kept], Y[kept], sigma=COVARIANCE[np.ix_(kept, kept)])
    assert all(map(np.array_equal, omitted, expected))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"ydata": Y * np.inf, "check_finite": False}, ValueError, r"ydata\[0\] is inf"),
        ({"ydata": Y * np.nan, "nan_policy": "omit"}, ValueError, "no observation"),
        ({"ydata": Y[:, None]}, ValueError, "f returns shape"),
        ({"ydata": Y[1:]}, ValueError, "f returns shape"),
        ({"p0": [1, -1000, 1]}, ValueError, r"f\(xdata, \*p0\)\[7\] is inf"),
        ({"p0": [1, np.nan, 1]}, ValueError, r"p0\[1\] is NaN"),
        ({"f": lambda t, *p: t}, ValueError, "give p0"),
        ({"f": lambda t, a: 1j * a * t}, TypeError, "must be real"),
        ({"sigma": T}, ValueError, r"sigma\[0\] is 0"),
        ({"sigma": [1, 2]}, ValueError, "sigma must be a number or"),
        ({"sigma": -COVARIANCE}, ValueError, "positive definite"),
        ({"jac": lambda *a: derivatives(*a).T}, ValueError, "40 × 3"),
        ({"jac": "4-point"}, ValueError, "jac must be"),
        ({"loss": "huber"}, TypeError, "unexpected keyword argument 'loss'"),
        ({"method": "trf", "loss": "l1"}, ValueError, "loss must be"),
        ({"method": "trf", "max_nfev": 0}, ValueError, "positive"),
    ],
)
def test_errors(options, error, message):
    with pytest.raises(error, match=message):
        curve_fit(**{"f": decay, "xdata": T, "ydata": Y} | options)
