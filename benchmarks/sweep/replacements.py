"""Drop-ins and estimators, beside their originals with the same arguments."""

import numpy as np
import scipy.optimize
from sklearn import linear_model

import lsqcore.sklearn
from lsqcore import dropin

from .case import TABLES
from .curves import draw_points


def dropin_lstsq(case):
    A, b = case.data([*TABLES, "complex"], responses=100)
    return lambda: dropin.lstsq(A, b), lambda: np.linalg.lstsq(A, b)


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


JOBS = [dropin_lstsq, dropin_nnls, dropin_polyfit]
JOBS += map(estimator, ["LinearRegression", "Ridge", "RidgeCV", "RidgeClassifier"])
