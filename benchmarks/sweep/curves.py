"""Curves through points: bases, the smoothing spline and nonlinear models."""

import numpy as np
from scipy.interpolate import make_lsq_spline, make_smoothing_spline
from scipy.optimize import curve_fit

import lsqcore as lsq


def draw_points(case, least, cost):
    x = case.rng.random(case.size(least, case.work / cost))
    case.note(len(x))
    if case.flag("sorted", 0.5):
        x.sort()
    return x, np.sin(6 * x) + 0.1 * case.rng.standard_normal(len(x))


def polynomial(case):
    (x, y), degree = draw_points(case, 30, 2000), case.size(1, 20)
    case.note(f"by {degree}")
    return (
        lambda: lsq.regress(x, y, basis=lsq.Polynomial(degree)).params,
        lambda: np.polynomial.Polynomial.fit(x, y, degree),
    )


def spline(case):
    x, y = draw_points(case, 100, 2000)
    knots = np.linspace(0, 1, case.size(1, min(200, len(x) // 20)) + 2)[1:-1]
    case.note(f"by {len(knots)}")

    def peer():
        order = slice(None) if "sorted" in case.label else np.argsort(x)
        return make_lsq_spline(x[order], y[order], np.r_[[0] * 4, knots, [1] * 4])

    return lambda: lsq.regress(x, y, basis=lsq.Spline(knots)).params, peer


def smooth(case):
    ridge = 1e-3 if case.flag("ridge given", 0.5) else None
    m = case.size(20, case.work / (10**5 if ridge else 3 * 10**6))
    case.note(m)
    x = (np.arange(m) + case.rng.uniform(0, 0.5, m)) / m
    y = np.sin(6 * x) + 0.1 * case.rng.standard_normal(m)
    return (
        lambda: lsq.smooth(x, y, ridge=ridge or "gcv"),
        lambda: make_smoothing_spline(x, y, lam=ridge),
    )


def decay(t, height, rate, base):
    return height * np.exp(-rate * t) + base


def peak(t, height, centre, width, base):
    return height * np.exp(-0.5 * ((t - centre) / width) ** 2) + base


def logistic(t, height, centre, rate):
    return height / (1 + np.exp(-rate * (t - centre)))


TRUTHS = {decay: [3, 1.5, 1], peak: [3, 2, 0.5, 1], logistic: [3, 2, 3]}


def draw_curves(case, m, count):
    """A model, its input, a row of data for each curve, and a start within 30% of the truth."""
    f, t = case.choose(list(TRUTHS)), np.linspace(0, 4, m)
    truth = np.array(TRUTHS[f])
    theta = truth * case.rng.uniform(0.9, 1.1, (count, len(truth)))
    Y = f(t, *theta.T[..., None]) + 0.05 * case.rng.standard_normal((count, m))
    return f, t, Y, truth * case.rng.uniform(0.8, 1.2, len(truth))


def nonlinear(case):
    f, t, (y,), start = draw_curves(case, case.size(10, case.work / 10**4), 1)
    case.note(len(t))
    box = {"bounds": (0, 10)} if case.flag("bounds") else {}
    return (
        lambda: lsq.nonlinear(lambda t, theta: f(t, *theta), t, y, start, **box).stderr,
        lambda: curve_fit(f, t, y, start, **box),
    )


def nonlinear_stack(case):
    m = case.size(10, 1000)
    f, t, Y, start = draw_curves(case, m, case.size(2, case.work / (10**4 * (m + 300))))
    case.note("{}x{}".format(*Y.shape))
    return (
        lambda: lsq.nonlinear_stack(lambda t, theta: f(t, *theta), t, Y, start).stderr,
        lambda: [curve_fit(f, t, y, start) for y in Y],
    )


JOBS = [polynomial, spline, smooth, nonlinear, nonlinear_stack]
