"""Drop-ins and estimators, beside their originals with the same arguments."""

import numpy as np
import scipy.linalg
import scipy.optimize
from sklearn import linear_model

import lsqcore.sklearn
from lsqcore import dropin

from .case import TABLES
from .curves import draw_curves, draw_points


def dropin_lstsq(case):
    A, b = case.data([*TABLES, "complex"], responses=100)
    return lambda: dropin.lstsq(A, b), lambda: np.linalg.lstsq(A, b)


def dropin_scipy_lstsq(case):
    A, b = case.data([*TABLES, "complex"], responses=100)
    return lambda: dropin.scipy_lstsq(A, b), lambda: scipy.linalg.lstsq(A, b)


def dropin_pinv(case):
    A = case.data([*TABLES, "complex"], cost=3)[0]
    return lambda: dropin.pinv(A), lambda: np.linalg.pinv(A)


def dropin_lsq_linear(case):
    A, b = case.data(cost=100)
    arguments = A, b, (-1, 1), case.choose(["trf", "bvls"])
    return lambda: dropin.lsq_linear(*arguments), lambda: scipy.optimize.lsq_linear(*arguments)


def dropin_curve_fit(case):
    f, t, (y,), start = draw_curves(case, case.size(10, case.work / 10**4), 1)
    case.note(len(t))
    box = {"bounds": (0, 10)} if case.flag("bounds") else {}
    return (
        lambda: dropin.curve_fit(f, t, y, start, **box),
        lambda: scipy.optimize.curve_fit(f, t, y, start, **box),
    )


def dropin_nnls(case):
    A, b = case.data(cost=10)
    return lambda: dropin.nnls(A, b), lambda: scipy.optimize.nnls(A, b, maxiter=10**6)


def dropin_polyfit(case):
    (x, y), degree = draw_points(case, 12, 2000), case.size(1, 9)
    case.note(f"by {degree}")
    return lambda: dropin.polyfit(x, y, degree), lambda: np.polyfit(x, y, degree)


def estimator(name):
    def job(case):
        X, y = case.data([*TABLES, "sparse"], responses=100)
        if name == "RidgeClassifier":
            y = y.reshape(len(y), -1)[:, 0].argsort().argsort() * 3 // len(y)
        w = case.weights(len(y))
        ours, peer = getattr(lsqcore.sklearn, name)(), getattr(linear_model, name)()
        return lambda: ours.fit(X, y, w), lambda: peer.fit(X, y, w)

    job.__name__ = name
    return job


JOBS = [dropin_lstsq, dropin_scipy_lstsq, dropin_pinv, dropin_lsq_linear, dropin_curve_fit]
JOBS += [dropin_nnls, dropin_polyfit]
JOBS += map(estimator, ["LinearRegression", "Ridge", "RidgeCV", "RidgeClassifier"])
