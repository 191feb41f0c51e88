"""Race every entry point on random problems against the usual call, and print the worst first.

    python benchmarks/sweep.py [--cases 200] [--seed 0] [--only lstsq,nnls]

Sizes are log-uniform, and are drawn again until the peer's work is below --work flops. Each case
draws a thread count, which applies to both sides. Set LSQCORE_KERNELS for another instruction set.
"""

import argparse
import time
import timeit
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy.linalg
import scipy.optimize
import scipy.sparse
from numpy.lib.stride_tricks import sliding_window_view
from scipy.interpolate import make_lsq_spline
from sklearn import linear_model
from sklearn.model_selection import cross_val_score
from threadpoolctl import threadpool_limits

import lsqcore as lsq
import lsqcore.sklearn
from lsqcore import dropin

KINDS = ["C", "C", "F", "strided", "float32", "int", "frame", "ill", "deficient"]


@dataclass
class Case:
    rng: np.random.Generator
    work: float
    label: str = ""

    def size(self, low, high):
        return int(np.exp(self.rng.uniform(np.log(low), np.log(high + 1))))

    def flag(self, name, chance=0.25):
        chosen = self.rng.random() < chance
        self.label += f" {name}" * chosen
        return chosen

    def data(self, kinds=KINDS, columns=3000, responses=1, tall=False, cost=1):
        """A and b. Each entry counts as 100 flops, and `cost` multiplies the peer's work."""
        while True:
            m, n = self.size(5, 10**7), self.size(1, columns)
            k = self.size(1, responses) if self.rng.random() < 0.3 else 1
            flops = cost * m * (n + k) * (min(m, n) + 100)
            if flops < self.work and not (tall and m < 2 * n + 10):
                break
        kind, rng = self.rng.choice(kinds), self.rng
        self.label += f" {m}x{n} k={k} {kind}"
        A = rng.standard_normal((m, n))
        if kind == "ill":
            A = A[:, :1] + 1e-8 * A
        elif kind == "deficient":
            A[:, -1] = A[:, 0] + A[:, n // 3] * (n > 2)
        elif kind == "sparse":
            A *= rng.random((m, n)) < max(0.01, 3 / min(m, n))
        elif kind == "complex":
            A = A + 1j * rng.standard_normal((m, n))
        b = A @ rng.standard_normal((n, k)) + rng.standard_normal((m, k))
        convert = {
            "F": np.asfortranarray,
            "strided": lambda A: np.repeat(A, 2, axis=1)[:, ::2],
            "float32": np.float32,
            "int": lambda A: (100 * A).astype(int),
            "frame": pd.DataFrame,
            "sparse": scipy.sparse.csr_array,
        }
        return convert.get(kind, np.asarray)(A), b if k > 1 else b[:, 0].copy()


def dense(A):
    return A.toarray() if scipy.sparse.issparse(A) else np.asarray(A)


def lstsq(case):
    A, b = case.data([*KINDS, "complex", "sparse"], responses=100)
    w = case.rng.uniform(1, 2, len(b)) if case.flag("weights") else None
    if not np.iscomplexobj(b) and case.flag("ridge", 0.15):
        peer = linear_model.Ridge(fit_intercept=False)
        return lambda: lsq.lstsq(A, b, weights=w, ridge=1.0), lambda: peer.fit(A, b, w)
    if w is None:
        return lambda: lsq.lstsq(A, b), lambda: np.linalg.lstsq(dense(A), b)
    return (
        lambda: lsq.lstsq(A, b, weights=w),
        lambda: np.linalg.lstsq(dense(A) * w[:, None] ** 0.5, (b.T * w**0.5).T),
    )


def factor(case):
    A, b = case.data(tall=True)
    factored, (Q, R) = lsq.factor(A), np.linalg.qr(dense(A))
    return lambda: factored.solve(b), lambda: scipy.linalg.solve_triangular(R, Q.T @ b)


def stack(case):
    n = case.size(1, 30)
    m = case.size(max(2, n // 2), 300)
    A = case.rng.standard_normal((case.size(2, int(case.work / (m * n * 3000))), m, n))
    case.label += f" {A.shape}"
    b = case.rng.standard_normal((*A.shape[:2], 1))
    return lambda: lsq.lstsq(A, b), lambda: np.linalg.pinv(A) @ b


def pinv(case):
    A = case.data([*KINDS, "complex"], cost=3)[0]
    return lambda: lsq.pinv(A), lambda: np.linalg.pinv(A)


def nnls(case):
    A, b = case.data(responses=100, cost=10)
    columns = b.reshape(len(b), -1).T
    return lambda: lsq.nnls(A, b), lambda: [
        scipy.optimize.nnls(A, c, maxiter=10**6) for c in columns
    ]


def bounds(case):
    A, b = case.data(cost=10)
    return lambda: lsq.lstsq(A, b, bounds=(-1, 1)), lambda: scipy.optimize.lsq_linear(
        dense(A), b, (-1, 1), "bvls"
    )


def inequalities(case):
    A, b = case.data(columns=60, tall=True, cost=100)
    G = np.diff(np.eye(A.shape[1] + 1), axis=0)[:, 1:]

    def peer():
        M = dense(A) / np.sqrt(len(b))
        H, c = M.T @ M, M.T @ b / np.sqrt(len(b))
        return scipy.optimize.minimize(
            lambda x: (x @ H @ x / 2 - c @ x, H @ x - c),
            np.zeros(len(c)),
            jac=True,
            method="SLSQP",
            constraints=scipy.optimize.LinearConstraint(G, ub=0),
        )

    return lambda: lsq.lstsq(A, b, ineq=(G, 0)), peer


def regress(case):
    X, y = case.data([*KINDS, "sparse"], responses=100, tall=True)
    w = case.rng.uniform(1, 2, len(y)) if case.flag("weights") else None
    ridge = 1.0 * case.flag("ridge")
    peer = linear_model.Ridge() if ridge else linear_model.LinearRegression()
    return lambda: lsq.regress(X, y, weights=w, ridge=ridge).params, lambda: peer.fit(X, y, w)


def predict(case):
    X, y = case.data([*KINDS, "sparse"], responses=100, tall=True)
    fit, peer = lsq.regress(X, y), linear_model.LinearRegression().fit(X, y)
    return lambda: fit.predict(X), lambda: peer.predict(X)


def formula(case):
    X, y = case.data(["frame"], columns=30, tall=True, cost=10)
    X = X.add_prefix("x").assign(g=np.arange(len(y)) % case.size(2, min(50, len(y) // 4)))
    text, data = f"y ~ {' + '.join(X.columns[:-1])} + C(g)", X.assign(y=y)
    return lambda: lsq.formula(text, data).params, lambda: linear_model.LinearRegression().fit(
        pd.get_dummies(X, columns=["g"], drop_first=True), y
    )


def nonlinear(case):
    u = case.rng.uniform(0, 4, case.size(10, int(case.work / 10_000)))
    case.label += f" {len(u)}"

    def model(u, *theta):
        return theta[0] * np.exp(-theta[1] * u) + theta[2]

    y = model(u, 3, 1.5, 1) + 0.05 * case.rng.standard_normal(len(u))
    return (
        lambda: lsq.nonlinear(lambda u, theta: model(u, *theta), u, y, [1, 1, 0]).stderr,
        lambda: scipy.optimize.curve_fit(model, u, y, [1, 1, 0]),
    )


def bases(case):
    x, y = case.rng.random((2, case.size(500, int(case.work / 2000))))
    count = case.size(1, 20)
    case.label += f" {len(x)} by {count}"
    if case.flag("polynomial", 0.5):
        return (
            lambda: lsq.regress(x, y, basis=lsq.Polynomial(count)).params,
            lambda: np.polynomial.Polynomial.fit(x, y, count),
        )
    knots = np.linspace(0, 1, count + 2)[1:-1]

    def peer():
        order = np.argsort(x)
        return make_lsq_spline(x[order], y[order], np.r_[[0] * 4, knots, [1] * 4])

    return lambda: lsq.regress(x, y, basis=lsq.Spline(knots)).params, peer


def series(case):
    M = case.size(1, 200)
    z = case.rng.standard_normal(case.size(3 * M + 5, int(case.work / (M * (M + 100)))))
    case.label += f" {len(z)} by {M}"
    if case.flag("trend", 0.3):
        t = np.arange(len(z))
        return lambda: lsq.trend(z, M).params, lambda: linear_model.LinearRegression().fit(
            np.column_stack([t, np.eye(M)[t % M, 1:]]), z
        )
    return lambda: lsq.autoregress(z, M).params, lambda: linear_model.LinearRegression().fit(
        sliding_window_view(z[:-1], M), z[M:]
    )


def validation(case):
    X, y = case.data(tall=True, cost=10)
    if case.flag("select", 0.5):
        ridges = np.logspace(-2, 2, case.size(2, 50))
        return lambda: lsq.select(X, y, ridge=ridges, folds="loo"), lambda: linear_model.RidgeCV(
            ridges
        ).fit(X, y)
    return lambda: lsq.cross_validate(X, y), lambda: cross_val_score(
        linear_model.LinearRegression(), X, y
    )


def classify(case):
    X, y = case.data()
    labels = np.argsort(y) % min(case.size(2, 10), len(y) // 2)
    return (
        lambda: lsq.classify(X, labels, ridge=1.0).params,
        lambda: linear_model.RidgeClassifier().fit(X, labels),
    )


def gram(case):
    A, b = case.data(tall=True, responses=100)
    parts = [slice(start, start + len(b) // 3 + 1) for start in range(0, len(b), len(b) // 3 + 1)]
    chunks = [(A[p], b[p]) for p in parts]
    return (
        lambda: lsq.Gram.from_chunks(chunks).solve(),
        lambda: linear_model.LinearRegression(fit_intercept=False).fit(
            *map(np.concatenate, zip(*chunks, strict=True))
        ),
    )


def local(case):
    X, y = case.data(KINDS[:6], columns=30, tall=True, cost=300)
    size = case.size(X.shape[1] + 3, len(y))
    case.label += f" of {size}"
    A = np.column_stack([np.ones(len(y)), X])
    if case.flag("rolling", 0.5) and len(y) * size < case.work / 1000:
        ends = range(size, len(y) + 1)
        return lambda: lsq.rolling(X, y, size), lambda: [
            np.linalg.lstsq(A[t - size : t], y[t - size : t]) for t in ends
        ]
    case.label = case.label.removesuffix(" rolling")
    groups = case.rng.permutation(len(y)) % (len(y) // size)

    def peer():
        rows = np.split(np.argsort(groups), np.bincount(groups).cumsum()[:-1])
        return [linear_model.LinearRegression().fit(X[r], y[r]) for r in rows]

    return lambda: lsq.grouped(X, y, groups), peer


def dropins(case):
    if case.flag("polyfit", 0.3):
        (x, y), degree = case.rng.random((2, case.size(12, int(case.work / 2000)))), case.size(1, 9)
        case.label += f" {len(x)} by {degree}"
        return lambda: dropin.polyfit(x, y, degree), lambda: np.polyfit(x, y, degree)
    if case.flag("nnls", 0.3):
        A, b = case.data(cost=10)
        return lambda: dropin.nnls(A, b), lambda: scipy.optimize.nnls(A, b, maxiter=10**6)
    A, b = case.data(responses=100)
    return lambda: dropin.lstsq(A, b), lambda: np.linalg.lstsq(A, b)


def estimators(case):
    name = case.rng.choice(["LinearRegression", "Ridge", "RidgeCV", "RidgeClassifier"])
    case.label += f" {name}"
    X, y = case.data(responses=100)
    if name == "RidgeClassifier":
        y = np.argsort(y.reshape(len(y), -1)[:, 0]) % 3
    ours, peer = getattr(lsqcore.sklearn, name)(), getattr(linear_model, name)()
    return lambda: ours.fit(X, y), lambda: peer.fit(X, y)


JOBS = [*[lstsq] * 6, factor, stack, pinv, nnls, nnls, bounds, regress, regress, bases, series]
JOBS += [validation, classify, gram, local, dropins, estimators]
JOBS += [inequalities, predict, formula, nonlinear]


def seconds(function):
    once = timeit.timeit(function, number=1)
    calls = max(1, int(1e-3 / once))
    runs = timeit.repeat(function, number=calls, repeat=2 if once > 0.05 else 7)
    busy = time.process_time()
    time.sleep(0.005)
    if time.process_time() - busy > 0.002:  # Let the idle threads of a BLAS stop spinning.
        time.sleep(0.2)
    return min(runs) / calls


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--cases", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--work", type=float, default=3e9)
    parser.add_argument("--only", default="")
    options = parser.parse_args()
    jobs = [job for job in JOBS if not options.only or job.__name__ in options.only.split(",")]
    warnings.simplefilter("ignore")
    results = []
    for index in range(options.cases):
        case = Case(np.random.default_rng([options.seed, index]), options.work)
        job, threads = jobs[index % len(jobs)], int(case.rng.integers(1, 3))
        with threadpool_limits(threads), lsq.threads(threads):
            ours, theirs = map(seconds, job(case))
        results.append((theirs / ours, ours, f"{job.__name__}{case.label}, {threads} threads"))
    print("  ratio   ours, ms  case")
    for ratio, ours, label in sorted(results):
        print(f"{ratio:7.2f} {ours * 1e3:10.3f}  {label}")
    ratios = np.array([ratio for ratio, *_ in results])
    print(
        f"slower: {(ratios < 1).sum()} of {len(ratios)}; at least twice as fast: "
        f"{(ratios >= 2).mean():.0%}; geometric mean: {np.exp(np.log(ratios).mean()):.1f}"
    )


if __name__ == "__main__":
    main()
