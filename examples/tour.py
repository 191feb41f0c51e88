"""Every public name, once, in a script that passes `mypy --strict`."""

import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import lsqcore as lsq
from lsqcore import dropin
from lsqcore.sklearn import LinearRegression, Ridge, RidgeClassifier, RidgeCV

Vector = NDArray[np.float64]


def decay(t: Vector, theta: Vector) -> Vector:
    return np.exp(-theta[0] * t)


rng = np.random.default_rng(0)
X, y, groups = rng.random((200, 2)), rng.random(200), np.arange(200) % 4
lsq.show_config()

with lsq.threads(1):
    solution: lsq.Solution = lsq.lstsq(X, y, method="qr")
factored: lsq.Factorization = lsq.factor(X, ridge=0.1)
active: lsq.Active = lsq.nnls(X, y).active
multipliers: lsq.Multipliers = lsq.lstsq(X, y, eq=([1, 1], 1)).multipliers
print(solution.x, factored.solve(y).rss, active.bounds, multipliers.eq, lsq.pinv(X).shape)
print(issubclass(lsq.InfeasibleError, ValueError), issubclass(lsq.RankWarning, UserWarning))

bases: list[lsq.Basis] = [lsq.Linear(), lsq.Polynomial(2), lsq.PiecewiseLinear([0.5])]
bases += [lsq.Spline([0.5]), lsq.Fourier(1, 2), lsq.RandomReLU(2, 0), lsq.Functions(np.sqrt).on(0)]
selection: lsq.Selection = lsq.select(X, y, basis=bases, folds=lsq.Forward(3))
folds: lsq.CrossValidation = lsq.cross_validate(groups, y, basis=lsq.OneHot())
fit: lsq.Fit = lsq.regress(X, y, cov_type=lsq.HAC(2))
contrast: lsq.Contrast = fit.contrast([0, 1, -1])
print(selection.best, folds.rms, contrast.pvalue, fit.interval(X[:1]), fit.conf_int(level=0.9))
print(lsq.formula("y ~ x", {"x": X[:, 0], "y": y}, cov_type=lsq.Cluster(groups)).summary())

curve: lsq.NonlinearFit = lsq.nonlinear(decay, X[:, 0], y, [1.0])
line: lsq.Trend = lsq.trend(y, period=4)
memory: lsq.Autoregression = lsq.autoregress(y, 3, criterion="bic")
windows: lsq.RollingFit = lsq.rolling(X, y, 50)
by_group: lsq.GroupedFit = lsq.grouped(X, y, groups)
local: list[lsq.Fits] = [windows, by_group]
classifier: lsq.Classifier = lsq.classify(X, groups)
confusion: lsq.Confusion = classifier.confusion(X, groups)
print(curve.converged, line.forecast(1), memory.forecast(1), local[1].r2, confusion.error_rate)

with tempfile.TemporaryDirectory() as folder:
    (lsq.Gram().update(X, y).decay(0.5) + lsq.Gram.from_chunks([(X, y)])).save(Path(folder, "g"))
    print(lsq.Gram.load(Path(folder, "g")).regress().params)

print(dropin.lstsq(X, y)[0], dropin.nnls(X, y)[1], dropin.polyfit(X[:, 0], y, 1))
print(
    [
        model.fit(X, groups).coef_.shape
        for model in (LinearRegression(), Ridge(), RidgeCV(), RidgeClassifier())
    ]
)
