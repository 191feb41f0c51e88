import pickle
import tracemalloc
from functools import reduce

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from exact_splines import assert_root, inner_products
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import BSpline

import lsqcore as lsq

import oracle

KNOTS = {"u": np.r_[[0] * 4, 0.4, [1] * 4], "v": np.r_[[0] * 3, 0.3, 0.6, [1] * 3]}
BASES = {
    "u": lsq.Spline([0.4], domain=(0, 1)).on("u"),
    "v": lsq.Spline([0.3, 0.6], 2, (0, 1)).on("v"),
    "g": lsq.OneHot(list("abc")).on("g"),
    "h": lsq.OneHot([0, 1]).on("h"),
    "x": lsq.Linear().on("x"),
    "p": lsq.Polynomial(2, (-4, 4)).on("x"),
}
MODELS = ["u*v", "u+v+u*v", "u*v+v", "g*h", "g+h+g*h", "g*u+g*v", "g*h*v+g*h", "x*g", "x+g+x*g"]
MODELS += ["p*g+p", "x+p*g", "x*u*h", "g*h+h*g", "p+x*x"]


def frame(rng, m=600):
    u, v = rng.uniform(size=(2, m))
    labels = {"g": rng.choice(list("abc"), m), "h": rng.integers(2, size=m)}
    return pd.DataFrame({"u": u, "v": v, "x": rng.normal(size=m)} | labels), rng.normal(size=m)


def basis_of(model):
    products = ([BASES[name] for name in term.split("*")] for term in model.split("+"))
    return reduce(lambda a, b: a + b, (reduce(lambda a, b: a * b, p) for p in products))


def every_column(model, X, intercept):
    own = {
        "u": BSpline.design_matrix(X.u, KNOTS["u"], 3).toarray(),
        "v": BSpline.design_matrix(X.v, KNOTS["v"], 2).toarray(),
        "g": X.g.to_numpy()[:, None] == list("abc"),
        "h": X.h.to_numpy()[:, None] == [0, 1],
        "x": X[["x"]].to_numpy(),
        "p": X[["x"]].to_numpy() ** [1, 2],
    }

    def product(a, b):
        return (a[:, :, None] * b[:, None]).reshape(len(a), -1)

    terms = [reduce(product, [own[name] for name in term.split("*")]) for term in model.split("+")]
    return np.hstack([np.ones((len(X), int(intercept))), *terms])


@pytest.mark.parametrize(
    ("model", "intercept"),
    [(model, True) for model in MODELS] + [(m, False) for m in ("u*v", "g+g*h", "x*g", "g*u+g*v")],
)
@pytest.mark.parametrize("m", [600, 20_000])
def test_full_rank_and_the_whole_span(rng, model, intercept, m):
    X, y = frame(rng, m)
    fit = lsq.regress(X, y, basis=basis_of(model), intercept=intercept)
    A = every_column(model, X, intercept)
    x, _, rank, _ = np.linalg.lstsq(A, y, rcond=1e-11)
    assert fit.rank == len(set(fit.names)) == len(fit.params) == rank
    assert_allclose(fit.predict(X), A @ x, atol=1e-10)


@pytest.mark.parametrize("model", MODELS)
def test_one_answer(rng, tmp_path, model):
    (X, y), basis = frame(rng), basis_of(model)
    fit = lsq.regress(X, y, basis=basis)
    gram = lsq.Gram(pickle.loads(pickle.dumps(basis)))
    gram.update(X[:250], y[:250]).save(tmp_path / "a.gram")
    merged = lsq.Gram.load(tmp_path / "a.gram") + lsq.Gram(basis).update(X[250:], y[250:])
    blocks = dd.from_pandas(X.assign(y=y), 3)
    for other in merged.regress(), lsq.regress(blocks, blocks.y, basis=basis):
        assert other.names == fit.names
        assert_allclose(other.params, fit.params, 1e-14)
        assert_allclose(other.stderr, fit.stderr, 1e-12)
    assert_array_equal(pickle.loads(pickle.dumps(fit)).interval(X), fit.interval(X))
    left_out = fit.residuals(X, y) / (1 - fit.leverage(X))
    found = lsq.cross_validate(X, y, basis=basis, folds="loo")
    assert_allclose(found.test_rms, abs(left_out), 1e-9)
    assert lsq.select(X, y, basis=[BASES["x"], basis], folds=5).best is not None


@pytest.mark.parametrize("wrap", [np.asarray, scipy.sparse.csr_array])
def test_products_are_exact(kernels, rng, wrap):
    X, y = 1e4 + rng.standard_normal((40, 2)), rng.standard_normal(40)
    fit = lsq.regress(wrap(X), y, basis=lsq.Linear() + lsq.Linear() * lsq.Linear())
    assert fit.names == ("intercept", "x0", "x1", "x0:x0", "x0:x1", "x1:x1")
    a, b = oracle.rational(X).T
    oracle.check_fit(fit, oracle.regress(np.column_stack([a, b, a * a, a * b, b * b]), y))


def test_inputs_of_a_product(rng):
    X, y = frame(rng)
    spline = lsq.Spline(df=4)
    aimed = lsq.regress(X, y, basis=(spline * spline).on("u", "v"))
    assert aimed.names[1:3] == ("B0(u):B1(v)", "B0(u):B2(v)")
    assert_array_equal(lsq.regress(X[["u", "v"]], y, basis=spline * spline).params, aimed.params)
    with pytest.raises(ValueError, match="same input"):
        lsq.regress(X.u, y, basis=spline * spline)
    with pytest.raises(ValueError, match="too large"):
        lsq.regress(X, y, basis=lsq.OneHot().on("u") * lsq.OneHot().on("v"))
    with pytest.raises(TypeError):
        spline * 2


def test_algebra():
    u, v, g = map(BASES.get, "uvg")
    assert (u + v) * g == u * g + v * g != u + g + v + g
    assert (u * v) * g == u * (v * g)
    assert repr(u * (v + g)) == f"{u!r} * {v!r} + {u!r} * {g!r}"


@pytest.mark.parametrize("model", ["g*u", "x+x*g"])
def test_bad_and_missing_inputs(rng, model):
    (X, y), basis = frame(rng), basis_of(model)
    fit = lsq.regress(X[1:], y[1:], basis=basis)
    with pytest.raises(ValueError, match="unseen level 'z'"):
        fit.predict(X.assign(g="z"))
    X.loc[0, ["u", "x"]] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        lsq.regress(X, y, basis=basis)
    assert_allclose(lsq.regress(X, y, basis=basis, missing="drop").params, fit.params, 1e-14)


def test_dates_in_a_product(rng):
    X, y = frame(rng)
    days = rng.integers(20_000, 21_000, len(X))
    dated = X.assign(t=days.astype("M8[D]"))
    for margin in lsq.Spline(df=4), lsq.Linear():
        basis = margin.on("t") * BASES["g"]
        fit = lsq.regress(dated, y, basis=basis)
        assert_allclose(fit.params, lsq.regress(X.assign(t=days), y, basis=basis).params, 1e-14)
        with pytest.raises(TypeError, match="holds numbers"):
            fit.predict(X.assign(t=days))


def test_curvature(rng):
    X, y = frame(rng)
    mass, bend = ([inner_products(KNOTS[j], d, k) for j, d in [("u", 3), ("v", 2)]] for k in (0, 2))
    first_u, first_v = np.unravel_index(np.arange(25), (5, 5))
    for model, kept in ("u*v", first_u + first_v > 0), ("u+v+u*v", first_u * first_v > 0):
        along_u, along_v = lsq.regress(X, y, basis=basis_of(model))._design.terms[-1].curvature()
        assert_root(along_u, np.kron(bend[0], mass[1])[np.ix_(kept, kept)])
        assert_root(along_v, np.kron(mass[0], bend[1])[np.ix_(kept, kept)])
    (L,) = lsq.regress(X, y, basis=basis_of("g*u"))._design.terms[0].curvature()
    assert_root(L, np.kron(np.eye(3), bend[0])[1:, 1:])


@pytest.mark.parametrize("model", ["u*v", "u+v+u*v", "x*u*h"])
def test_a_product_is_never_built_whole(rng, model):
    X, y = frame(rng, 1_000_000)
    tracemalloc.start()
    lsq.regress(X, y, basis=basis_of(model))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6
