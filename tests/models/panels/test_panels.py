"""Absorbed effects, clusters in several ways and instruments, against exact arithmetic."""

import pickle
from fractions import Fraction
from itertools import combinations

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import lsqcore as lsq
from lsqcore._core import limits
from lsqcore._models.panels import stages

from oracle import cross, rational, solve


def dummies(ids):
    return np.hstack([own[:, None] == np.unique(own) for own in ids.T]).astype(int)


def without_singletons(ids):
    kept = np.ones(len(ids), bool)
    while True:
        D = dummies(ids) * kept[:, None]
        if not (lone := D[:, D.sum(axis=0) == 1].any(axis=1)).any():
            return kept
        kept &= ~lone


def project(A, B, w):
    coefficients, rank = solve(cross(A, A * w[:, None]), cross(A, B * w[:, None]))
    return cross(A.T, coefficients), rank


class Exact:
    """Two-stage least squares with explicit dummies D; without Z, ordinary least squares."""

    def __init__(self, X, y, D, w=None, Z=None):
        w = rational(np.ones(len(y)) if w is None else w)
        self.n, n, D = len(y), X.shape[1], rational(D)
        V = rational(np.column_stack([X, y, X if Z is None else Z]))
        explained, self.absorbed = project(D, V, w)
        V -= explained
        X, within = V[:, :n], V[:, n]
        fitted = project(V[:, n + 1 :], X, w)[0]
        self.bread = solve(cross(fitted, fitted * w[:, None]), rational(np.eye(n)))[0]
        self.slopes = self.bread @ (fitted.T @ (w * within))
        self.r = within - X @ self.slopes
        self.scores, self.rss = fitted * (w * self.r)[:, None], w @ self.r**2
        self.df = self.n - n - self.absorbed
        self.r2_within = 1 - self.rss / (w @ within**2)
        self.r2 = 1 - self.rss / (w @ (rational(y) - w @ rational(y) / w.sum()) ** 2)
        self.w, self.D, self.fitted = w, D, fitted

    def cov(self, kind):
        S = self.scores
        if kind == "classical":
            return self.bread * self.rss / self.df
        if kind == "hc3":
            own = (self.fitted @ self.bread * self.fitted).sum(axis=1)
            S = S / (1 - self.w * (own + self.D @ (1 / (self.w @ self.D))))[:, None]
        meat = cross(S, S) * (Fraction(self.n, self.df) if kind == "hc1" else 1)
        if isinstance(kind, lsq.HAC):
            meat = meat + (cross(S[1:], S[:-1]) + cross(S[:-1], S[1:])) / 2
        return self.bread @ meat @ self.bread

    def clustered(self, ids, nested=None):
        meat, fewest = 0, min(len(set(own)) for own in ids.T)
        for count in range(1, ids.shape[1] + 1):
            for chosen in combinations(range(ids.shape[1]), count):
                cells = np.unique(ids[:, chosen], axis=0, return_inverse=True)[1].reshape(-1, 1)
                sums = cross(rational(dummies(cells)), self.scores)
                G = len(sums) if nested is None else fewest
                meat = meat - (-1) ** count * Fraction(G, G - 1) * cross(sums, sums)
        return self.bread @ meat @ self.bread * Fraction(self.n - 1, self.df + (nested or 0))

    def check(self, fit, cov):
        assert (fit.n, fit.df_resid) == (self.n, self.df)
        assert_allclose(fit.coef, self.slopes.astype(float), 1e-14)
        assert_allclose(fit.stderr[-len(cov) :], cov.diagonal().astype(float) ** 0.5, 1e-12)
        assert_allclose([fit.rss, fit.r2], [float(self.rss), float(self.r2)], 1e-12)


def panel(kind, m=60):
    rng = np.random.default_rng(3)
    worker, firm, year = rng.integers(14, size=m), rng.integers(5, size=m), rng.integers(4, size=m)
    half = worker % 2
    chain = [[90, 0], [90, 50], [91, 50], [91, 51], [92, 0]]
    ids = {
        "one": np.c_[worker],
        "two": np.c_[year, worker],
        "three": np.c_[worker, firm, year],
        "nested": np.c_[worker, worker // 4, year],
        "disconnected": np.c_[worker, 10 * half + firm],
        "three disconnected": np.c_[worker, 10 * half + firm, 10 * half + year],
        "cohorts": np.c_[worker % 6, year, worker % 6 + year],
        "singletons": np.r_[np.c_[worker, firm][5:], chain],
    }[kind]
    X = rng.integers(-99, 99, (m, 2)) / 8 + ids[:, :1]
    y = X @ [1, -2] + ids.sum(axis=1) + rng.integers(-99, 99, m) / 4
    return X, y, ids, rng.integers(1, 9, m) / 4


KINDS = ["one", "two", "three", "nested", "disconnected", "three disconnected", "cohorts"]
ROUTES = {
    "iteration": {},
    "schur": {"EFFECTS_WINDOW": 0, "NARROW_LEVELS": 0},
    "narrow": {"EFFECTS_WINDOW": 0},
    "thin": {"EFFECTS_PIECE_ROWS": 9, "NARROW_LEVELS": 4, "THIN_SCHUR_PRODUCTS": 100},
    "dummies": {"EFFECTS_WINDOW": 0, "NARROW_LEVELS": 0, "SCHUR_PRODUCTS": 0},
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("kind", [*KINDS, "singletons"])
def test_equals_explicit_dummies(kind, route, monkeypatch):
    for name, value in ROUTES[route].items():
        monkeypatch.setattr(limits, name, value)
    X, y, ids, w = panel(kind)
    kept = without_singletons(ids)
    exact = Exact(X[kept], y[kept], dummies(ids[kept]), w[kept])
    fit = lsq.regress(X, y, absorb=ids, weights=w)
    exact.check(fit, exact.cov("classical"))
    assert_allclose(fit.r2_within, float(exact.r2_within), 1e-13)
    assert_allclose(fit.fvalue, float(exact.df / 2 * (1 / (1 - exact.r2_within) - 1)), 1e-12)
    r, fitted = fit.residuals(X, y, absorb=ids), fit.predict(X, absorb=ids)
    assert_allclose(r[kept], exact.r.astype(float), 1e-14, 1e-18)
    assert np.isnan(fitted[~kept]).all()
    effects = [[own[i] for i in ids[kept, f]] for f, own in enumerate(fit.effects.values())]
    assert_allclose(X[kept] @ fit.coef + np.sum(effects, axis=0), fitted[kept], atol=1e-12)
    zeros = sum(abs(value) < 1e-18 for own in fit.effects.values() for value in own.values())
    assert zeros == dummies(ids[kept]).shape[1] - exact.absorbed


@pytest.mark.parametrize("instrumented", [False, True])
@pytest.mark.parametrize("absorbed", [False, True])
@pytest.mark.parametrize("kind", ["classical", "hc0", "hc1", "hc3", lsq.HAC(1), "clusters"])
def test_covariances(kind, absorbed, instrumented):
    X, y, ids, w = panel("three", 40)
    rng, groups = np.random.default_rng(0), ids[:, 1:2]
    Z = X[:, 1:] + rng.integers(-9, 9, (40, 2))
    D = dummies(groups) if absorbed else np.ones((40, 1))
    exact = Exact(X, y, D, w, np.c_[X[:, 0], Z] if instrumented else None)
    options = {"weights": w, "absorb": groups if absorbed else None}
    options["cov_type"] = lsq.Cluster(ids[:, :2]) if kind == "clusters" else kind
    fit = lsq.regress(X, y, **options, **({"endog": 1, "instruments": Z} if instrumented else {}))

    def cov(exact):
        return (
            exact.clustered(ids[:, :2], 4 if absorbed else None) if clustered else exact.cov(kind)
        )

    clustered = kind == "clusters"
    with np.errstate(invalid="ignore"):
        exact.check(fit, cov(exact))
        if instrumented:
            first = Exact(np.c_[X[:, 0], Z], X[:, 1], D, w)
            first.check(fit.first_stage, V := cov(first))
    if instrumented and np.linalg.eigvalsh(V[1:, 1:].astype(float))[0] > 0:
        F = first.slopes[1:] @ solve(V[1:, 1:], first.slopes[1:, None])[0] / 2
        assert_allclose(fit.first_stage.fvalue, float(F[0]), 1e-11)


@pytest.mark.parametrize("instrumented", [False, True])
@pytest.mark.parametrize("kind", ["two", "three", "singletons"])
def test_clusters_that_are_runs_of_rows(kernels, monkeypatch, kind, instrumented):
    monkeypatch.setattr(stages, "sum_whitened_scores", None)
    X, y, ids, w = panel(kind, 150)
    X, y, ids, w = (a[np.argsort(-ids[:, 0])] for a in (X, y, ids, w))
    Z, kept = X[:, 1:] + np.arange(len(y))[:, None] % 7, without_singletons(ids)
    chosen = np.c_[X[:, 0], Z][kept] if instrumented else None
    exact = Exact(X[kept], y[kept], dummies(ids[kept]), w[kept], chosen)
    options = {"endog": 1, "instruments": Z} if instrumented else {}
    fit = lsq.regress(X, y, absorb=ids, weights=w, cov_type=lsq.Cluster("absorb0"), **options)
    exact.check(fit, exact.clustered(ids[kept, :1], len(set(ids[kept, 0])) - 1))


@pytest.mark.parametrize(("columns", "dtype"), [(3, float), (11, np.longdouble), (70, np.float32)])
def test_the_order_of_the_rows_changes_nothing(kernels, rng, monkeypatch, columns, dtype):
    monkeypatch.setattr(limits, "EFFECTS_PIECE_ROWS", 500)
    monkeypatch.setattr(limits, "MOST_CHUNK_ROWS", 512)
    m, shuffle = 3001, rng.permutation(3001)
    ids = np.c_[np.sort(rng.integers(90, size=m)), rng.integers(9, size=m)]
    X = np.asfortranarray(rng.standard_normal((m, columns)) + ids[:, 1:]).astype(dtype) / 3
    X[:, 0] = ids[:, 0] % 5
    Y, w = X[:, 1:3] + rng.standard_normal((m, 2)), rng.integers(1, 50, m)
    with pytest.warns(lsq.RankWarning):
        first, second = (
            lsq.regress(X[i], Y[i], absorb=ids[i], weights=w[i], cov_type=lsq.Cluster("absorb0"))
            for i in (slice(None), shuffle)
        )
    assert_allclose(first.coef, second.coef, 1e-14)
    assert_allclose(first.stderr, second.stderr, 1e-13)


@pytest.mark.parametrize("noise", [2.0**-30, 1, 2.0**10, 2.0**30])
def test_last_digits_after_many_iterations(rng, noise):
    """Residuals that the effects and the inputs cannot explain leave the slopes as they are."""
    ids = np.repeat(rng.integers([2000, 300, 40], size=(10_000, 3)), 2, axis=0)
    X = np.repeat(rng.integers(-99, 99, (10_000, 2)), 2, axis=0) + 9.0 * ids[:, 1:]
    z = noise * rng.integers(99, size=10_000)
    y = X @ [3, -2] + ids @ [1, 5, 7] + np.c_[z, -z].ravel()
    assert_allclose(lsq.regress(X, y, absorb=ids).coef, [3, -2], 1e-15)


def test_three_ways_and_nested_factors():
    X, y, ids, _ = panel("three")
    exact = Exact(X, y, np.ones((60, 1)))
    with np.errstate(invalid="ignore"):
        exact.check(lsq.regress(X, y, cov_type=lsq.Cluster(list(ids.T))), exact.clustered(ids))
    X, y, ids, _ = panel("nested")
    X, y, ids = (a[without_singletons(ids)] for a in (X, y, ids))
    exact, workers = Exact(X, y, dummies(ids)), len(set(ids[:, 0]))
    fit = lsq.regress(X, y, absorb=ids, cov_type=lsq.Cluster(ids[:, 1]))
    exact.check(fit, exact.clustered(ids[:, 1:2], workers - 1))


@pytest.mark.parametrize("scale", [1, 2.0**-900, 2.0**900])
def test_columns_that_the_effects_nearly_explain(scale):
    X, y, ids, w = panel("three")
    X, y, ids, w = (a[without_singletons(ids)] for a in (X, y, ids, w))
    X = X + 1e11 * np.sin(ids[:, :2])
    exact = Exact(X, y, dummies(ids), w)
    fit = lsq.regress(X * scale, y * scale, absorb=ids, weights=w / scale, cov_type="hc1")
    assert_allclose(fit.coef, exact.slopes.astype(float), 1e-14)
    assert_allclose(fit.stderr**2, exact.cov("hc1").diagonal().astype(float), 1e-10)


@pytest.mark.parametrize("decades", [5, 10])
@pytest.mark.parametrize("kind", ["one", "two", "three", "cohorts"])
def test_weights_that_differ_widely(kind, decades):
    X, y, ids, _ = panel(kind)
    X, y, ids = (a[without_singletons(ids)] for a in (X, y, ids))
    w = 2.0 ** np.random.default_rng(0).integers(-3 * decades, 3 * decades, len(y))
    exact, errors = Exact(X, y, dummies(ids), w), "hc3" if kind == "one" else "hc1"
    fit = lsq.regress(X, y, absorb=ids, weights=w, cov_type=errors)
    assert_allclose(fit.coef, exact.slopes.astype(float), 1e-14)
    assert_allclose(fit.stderr**2, exact.cov(errors).diagonal().astype(float), 1e-10)
    assert_allclose(fit.residuals(X, y, absorb=ids), exact.r.astype(float), 1e-12, 1e-11)


def test_explained_regressor_and_undetermined_predictions():
    X, y, ids, _ = panel("disconnected")
    plain = lsq.regress(X, y, absorb=ids)
    more = np.c_[np.sin(ids[:, 0]) + 0.1 * ids[:, 1], X]
    with pytest.warns(lsq.RankWarning, match="x0"):
        fit = lsq.regress(more, y, absorb=ids)
    assert_allclose(fit.params, [np.nan, *plain.params], 1e-15)
    assert_allclose(fit.stderr, [np.nan, *plain.stderr], 1e-14)
    assert_allclose(fit.predict(more, absorb=ids), plain.predict(X, absorb=ids), 1e-14)
    assert np.isnan(fit.predict(more + 1, absorb=ids)).all()
    assert np.isnan(plain.predict(X[:2], absorb=[[0, 0], [1, 11]])).tolist() == [False, True]


def test_no_regressors_and_exact_fits():
    X, y, ids, _ = panel("three")
    X, y, ids = (a[without_singletons(ids)] for a in (X, y, ids))
    fit = lsq.regress(X[:, :0], y, absorb=ids, cov_type="hc1")
    assert_allclose(fit.rss, lsq.lstsq(dummies(ids), y).rss, 1e-14)
    fit = lsq.regress(X, np.c_[X @ [1, 2] + ids[:, 1], ids[:, 2]], absorb=ids)
    assert fit.params.T.tolist() == [[1, 2], [0, 0]]
    assert not fit.stderr.any()


def test_thin_panel_returns_planted_slopes():
    rng, workers, firms = np.random.default_rng(0), 100_000, 5000
    moves = (rng.random((workers, 10)) < 0.03) * rng.choice([-1, 1], (workers, 10))
    firm = (rng.integers(firms, size=(workers, 1)) + moves).clip(0, firms - 1).ravel()
    worker, year = np.divmod(np.arange(10 * workers), 10)
    X = rng.integers(-999, 999, (len(firm), 2)) + firm[:, None] * 1.0
    y = X @ [0.75, -2.5] + rng.integers(999, size=workers)[worker] + firm**2.0 + year
    fit = lsq.regress(X, y, absorb={"worker": worker, "firm": firm, "year": year})
    assert_allclose(fit.coef, [0.75, -2.5], 1e-15)
    assert_allclose(list(fit.effects["year"].values()), np.arange(10), 1e-14)


def frame():
    X, y, ids, w = panel("three")
    columns = {"x": X[:, 0], "s": X[:, 1], "y": y, "w": w, "z": X[:, 1] + np.sin(y)}
    return pd.DataFrame(columns | dict(zip(["worker", "firm", "year"], ids.T, strict=True)))


def test_one_answer_from_every_spelling():
    data = frame()
    labels, both = data[["firm", "year"]], lsq.Cluster(["worker", "firm"])
    options = {"endog": "s", "instruments": data.z, "weights": data.w}
    by_frame = lsq.Cluster(data[["worker", "firm"]])
    first = lsq.regress(data[["x", "s"]], data.y, absorb=labels, cov_type=by_frame, **options)
    text = data.assign(firm="f" + data.firm.astype(str), worker=data.worker * 10**12)
    indexed = data.set_index(["worker", "year"])
    polars = pl.DataFrame(text.to_dict("list"))
    for own in data, text, text.astype({"firm": "category"}), indexed, polars:
        fit = lsq.formula("y ~ x + [s ~ z] | firm + year", own, weights="w", cov_type=both)
        fit = pickle.loads(pickle.dumps(fit))
        assert_allclose([fit.params, fit.stderr], [first.params, first.stderr], 1e-14)
        assert_allclose(fit.predict(own), first.predict(data), 1e-14)
        assert_allclose(fit.residuals(own), first.residuals(data, data.y), 1e-14)
        assert "params" in repr(fit) + str(fit.summary()) + str(fit.first_stage.summary())
    fit = lsq.regress(indexed[["x", "firm"]], indexed.y, absorb=["firm", "year"], cov_type=both)
    assert_allclose(fit.stderr, lsq.formula("y ~ x | firm + year", data, cov_type=both).stderr)


@pytest.mark.parametrize("library", [pd, pl])
def test_text_labels_in_runs(library):
    rng, codes = np.random.default_rng(0), np.arange(3000) // 5 % 200
    x, y = rng.standard_normal((2, 3000))
    labels = [None if i % 700 < 2 else f"w{code}" for i, code in enumerate(codes)]
    fit = lsq.regress(x, y, absorb=library.Series(labels), missing="drop")
    same = lsq.regress(x, y, absorb=codes, weights=np.arange(3000) % 700 >= 2)
    assert_allclose([fit.params, fit.stderr], [same.params, same.stderr], 1e-14)
    assert_allclose(fit.effects["absorb"]["w7"], same.effects["absorb"][7], 1e-14)


def test_bases_and_categories():
    data = frame()
    whole = lsq.formula("y ~ x + I(x**2) + C(year) + C(firm)", data)
    basis = lsq.OneHot().on("year") + lsq.Polynomial(2).on("x")
    for fit in (
        lsq.formula("y ~ x + I(x**2) + C(year) | firm", data),
        lsq.regress(data, data.y, basis=basis, absorb="firm"),
    ):
        assert_allclose(np.sort(fit.params), np.sort(whole.params[1:6]), 1e-13)
        assert_allclose([fit.aic, fit.r2_adj, fit.rank], [whole.aic, whole.r2_adj, whole.rank])
        assert_allclose(fit.predict(data), whole.predict(data), 1e-13)


def test_missing_values():
    data = frame().astype({"firm": float})
    data.loc[0, "firm"] = data.loc[1, "x"] = data.loc[2, "z"] = data.loc[3, "y"] = np.nan
    options = {"cov_type": lsq.Cluster("worker"), "missing": "drop"}
    for spec, rows in [
        ("y ~ x + [s ~ z] | firm", [0, 1, 2, 3]),
        ("y ~ x | firm + year", [0, 1, 3]),
    ]:
        fit, clean = (lsq.formula(spec, d, **options) for d in (data, data.drop(rows)))
        assert_allclose([fit.params, fit.stderr], [clean.params, clean.stderr], 1e-14)
    both = lsq.formula("y + z ~ x | firm + year", data, **options)
    assert_allclose(both.stderr[:, 0], clean.stderr, 1e-14)
    assert_allclose(both.residuals(data)[:, 0], fit.residuals(data), 1e-14)
    assert_allclose(both.effects["year"][2][0], clean.effects["year"][2], 1e-14)


@pytest.mark.parametrize(
    ("spec", "options", "message"),
    [
        ("y ~ x | gap", {}, r"data\['gap'\]\[0\] is missing"),
        ("y ~ x | plant", {}, "no column 'plant'"),
        ("y ~ x | firm:year", {}, "make that a column"),
        ("y ~ x | z", {}, "alone in a level"),
        ("y ~ [x + s ~ z]", {}, "fewer instruments"),
        ("y ~ x + [s ~ x]", {}, "an instrument that the model leaves out"),
        ("y ~ x + [s ~ gap]", {}, "missing in row 0"),
        ("y ~ x + [s ~ I(2 * firm)] | firm", {}, "adds nothing"),
        ("y ~ x | firm", {"ridge": 1}, "ridge is not supported"),
        ("y ~ x | firm + year", {"cov_type": "hc3"}, "several absorbed"),
    ],
)
def test_bad_formulas(spec, options, message):
    data = frame()
    with pytest.raises(ValueError, match=message):
        lsq.formula(spec, data.assign(gap=data.firm.shift()), **options)


def test_bad_arguments():
    import dask.array as da

    X, y, ids, _ = panel("one")
    fit = lsq.regress(X, y, absorb=ids)
    for call, message in [
        (lambda: fit.predict(X[:1], absorb=[77]), "unseen level 77"),
        (lambda: fit.predict(X), "pass absorb="),
        (lambda: fit.interval(X), "not supported"),
        (lambda: lsq.regress(da.from_array(X), da.from_array(y), absorb=ids), "Dask"),
        (lambda: lsq.regress(X, y, endog=0), "together"),
        (lambda: lsq.regress(X, y, endog="s", instruments=y), "not one of"),
        (lambda: lsq.regress(X, y, endog=0, instruments=y * np.nan), "instruments.*NaN"),
        (lambda: lsq.regress(X, y * np.nan, absorb=ids), "y.*NaN"),
        (lambda: lsq.regress([1, 1, 2, 2], y[:4], endog=0, instruments=[0, 1, 0, 1]), "identify"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize("is_split", [False, True])
def test_the_rank_of_four_crossed_factors(rng, is_split):
    """Rows rarely agree in two of the small factors, so no levels merge."""
    group = np.arange(12_000) // 4
    ids = rng.integers(0, [160, 120, 100], (len(group), 3))
    if is_split:  # The two halves then share no level.
        ids = ids // 2 * 2 + (group % 2)[:, None]
    ids = np.column_stack([group, ids])
    x, effects = rng.integers(-9, 10, len(ids)), rng.integers(-99, 99, (3000, 4))
    y = 3.0 * x + np.take_along_axis(effects, ids, axis=0).sum(axis=1)
    fit = lsq.regress(x, y, absorb=ids)
    assert fit.rank == 1 + 3000 + 380 - 3 * (1 + is_split)
    assert fit.params.tolist() == [3]
    assert_allclose(fit.predict(x, absorb=ids), y, rtol=0, atol=1e-12)


def test_threads_change_nothing(rng):
    ids = rng.integers(0, [20_000, 300, 12], (200_000, 3))
    x, y = rng.standard_normal((2, len(ids)))
    fits = []
    for count in 1, 3:
        with lsq.threads(count):
            fits.append(lsq.regress(x, y, absorb=ids))
    assert (fits[0].params, fits[0].effects) == (fits[1].params, fits[1].effects)
