"""What a container knows about its data survives the way in."""

from decimal import Decimal

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import xarray as xr
from numpy.testing import assert_allclose

import lsqcore as lsq
import lsqcore.sklearn as estimators
from lsqcore import dropin

import oracle
from problems import integers


@pytest.mark.parametrize("chunked", [False, True])
def test_xarray(rng, chunked):
    A, b, x, _ = integers(rng, 40, 3)
    X = xr.DataArray(A, {"row": range(40), "input": list("pqr")}, ("row", "input"))
    y = xr.DataArray(b, {"row": range(40)})
    if chunked:
        X, y = X.chunk(row=7), y.chunk(row=11)
    for given in (X, X.drop_vars("input"), X.to_dataset("input")):
        assert (lsq.lstsq(given, y).x == x).all()
        assert (lsq.regress(given, y, intercept=False).params == x).all()
        assert (lsq.rolling(given, y, 40, intercept=False).params[-1] == x).all()
    assert (dropin.lstsq(X, y)[0] == x).all()
    fit = lsq.regress(X, y)
    assert (fit.predict(X[:, ::-1]) == fit.predict(A)).all()
    with pytest.raises(ValueError, match="indexes"):
        lsq.regress(X, y[::-1])


class Column(np.ma.MaskedArray):
    """As astropy's columns are."""


def test_every_mask_holds():
    y = Column([1, 3, -999, 7], [0, 0, 1, 0])
    A, b = np.column_stack([np.ones(4), np.arange(4)]), [1, 3, 5, 7]
    rows = [np.ma.masked_equal(row, 2) for row in A]
    lazy = da.ma.masked_equal(da.from_array(y.data, chunks=2), -999)
    for call in (
        lambda: lsq.lstsq(A, y),
        lambda: lsq.lstsq(rows, b),
        lambda: lsq.lstsq(da.from_array(A), y),
        lambda: lsq.regress(A[:, 1], b, weights=y),
        lambda: lsq.formula("y ~ x", {"x": A[:, 1], "y": y}),
        lambda: estimators.Ridge().fit(A, y),
        lambda: dropin.polyfit(A[:, 1], y, 1),
        lambda: lsq.regress(b, b).predict(lazy),
        lambda: lsq.trend(lazy),
        lambda: estimators.Ridge().fit(A[:, 1:], b).predict(lazy[:, None]),
    ):
        with pytest.raises(ValueError, match=r"masked|NaN|missing"):
            call()
    assert lsq.regress({"x": A[:, 1]}, y, missing="drop").params.tolist() == [1, 2]
    for labels in (list("aaba"), [2**60] * 2 + [1, 2**60], np.array([0, 0, 1, 0], "M8[D]")):
        assert lsq.grouped(A[:, 1], b, Column(labels, y.mask), missing="drop").n.tolist() == [3]


def test_a_record_batch_is_matched_by_name(rng):
    A, b, x, _ = integers(rng, 40, 2)
    first, second = (
        pa.record_batch({"p": A[:, 0], "q": A[:, 1]})[:20],
        pa.record_batch({"q": A[20:, 1], "p": A[20:, 0]}),
    )
    gram = lsq.Gram().update(first, pa.array(b[:20])).update(second, b[20:])
    assert (gram.solve().x == x).all()
    assert (gram.regress(False).predict(second) == A[20:] @ x).all()


@pytest.mark.parametrize("shape", [(9, 3), (3, 9), (3000, 70), (11, 9, 3)])
@pytest.mark.parametrize("order", "CF")
def test_any_nonzero_byte_is_true(kernels, rng, shape, order):
    clean = [np.asarray(rng.random(s) < 0.6, order=order) for s in (shape, shape[:-1], shape[:-1])]
    A, b, w = ((a.view(np.uint8) * np.uint8(255)).view(bool) for a in clean)
    assert (lsq.lstsq(A, b, weights=w).x == lsq.lstsq(*clean[:2], weights=clean[2]).x).all()
    assert_allclose(lsq.nnls(A, b).rss, lsq.nnls(1.0 * clean[0], 1.0 * clean[1]).rss, 0, 1e-12)


@pytest.mark.parametrize("name", estimators.__all__)
@pytest.mark.parametrize("shape", [(10, 30), (30, 10)])
@pytest.mark.parametrize("kind", [">i4", ">f8", Decimal])
def test_estimators_read_any_type(rng, name, shape, kind):
    X, y = rng.integers(-9, 9, shape), np.arange(shape[0]) % 3
    given = np.vectorize(lambda v: Decimal(int(v)))(X) if kind is Decimal else X.astype(kind)
    native, model = (getattr(estimators, name)().fit(a, y.astype(">i2")) for a in (1.0 * X, given))
    assert_allclose(model.coef_, native.coef_, 1e-13)
    assert_allclose(model.predict(given), native.predict(X), atol=1e-13)


@pytest.mark.parametrize("m", [70, 3000])
def test_sparse_forms(rng, m):
    A = scipy.sparse.random_array((m, 60), density=0.05, rng=rng).tocsr() + scipy.sparse.eye(m, 60)
    Y = scipy.sparse.random_array((m, 3), density=0.5, rng=rng).tocsr()
    expected = lsq.regress(A.toarray(), Y.toarray())
    for X in ((A * (1 + 1j)).real, A.todok(), A.tolil(), scipy.sparse.coo_matrix(A)):
        assert_allclose(lsq.regress(X, Y).params, expected.params, 1e-13)
        assert_allclose(lsq.lstsq(X, Y).x, lsq.lstsq(A.toarray(), Y.toarray()).x, 1e-13)
        assert_allclose(expected.residuals(X, Y), Y - expected.predict(A), atol=1e-13)
    A.indices[-1] = 60
    with pytest.raises(ValueError, match="outside its 60 columns"):
        lsq.lstsq(A, Y)


@pytest.mark.parametrize("form", ["coo", "csr", "csc", "dok", "lil", "dia", "bsr"])
@pytest.mark.parametrize("options", [{}, {"ridge": 2}, {"bounds": (0, None)}])
def test_a_small_sparse_matrix_is_solved_as_its_array(rng, form, options):
    """Many of the entries are given twice."""
    places = rng.integers(12, size=50), rng.integers(5, size=50)
    A = scipy.sparse.coo_array((rng.integers(-9, 10, 50), places), shape=(12, 5))
    b = rng.normal(size=12)
    sol, expected = (lsq.lstsq(M, b, **options) for M in (A.asformat(form), A.toarray()))
    assert (sol.x == expected.x).all()
    assert (sol.rss, sol.rank) == (expected.rss, expected.rank)


def test_a_small_sparse_matrix_is_checked():
    A = scipy.sparse.csr_array(np.diag([1, np.nan, 3]))
    with pytest.raises(ValueError, match=r"A\[1, 1\].* is NaN"):
        lsq.lstsq(A, np.ones(3))
    A.indices[-1] = 3
    with pytest.raises(ValueError, match="outside its 3 columns"):
        lsq.lstsq(A, np.ones(3))


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame,
        lambda frame: frame.astype("Float32"),
        lambda frame: frame.astype("float[pyarrow]"),
        pl.from_pandas,
        pa.Table.from_pandas,
        dict,
    ],
)
def test_each_column_of_a_frame_keeps_its_precision(rng, convert):
    a, c, b = rng.standard_normal((3, 50))
    frame = convert(pd.DataFrame({"a": a, "third": (a / 3).astype(np.float32), "c": c}))
    assert lsq.lstsq(frame, b).rank == lsq.lstsq(frame, 1j * b).rank == lsq.factor(frame).rank == 2
    assert lsq.nnls(frame, b).rank == 2
    assert max(abs(lsq.lstsq(frame, b).x).max(), abs(lsq.pinv(frame)).max()) < 1


def test_a_short_column_does_not_lower_the_rank_of_long_ones(rng):
    short, y = rng.standard_normal((2, 40))
    X = pd.DataFrame({"t": 1.76e9 + np.arange(40), "short": short.astype(np.float32)})
    exact = oracle.regress(X.to_numpy(), y).params
    assert_allclose(lsq.lstsq(X.assign(one=1), y).x, np.roll(exact, -1), 1e-14)
    assert_allclose(lsq.rolling(X, y, 40).params[-1], exact, 1e-12)
    small = pl.DataFrame({"t": pl.Series([None, *range(30_000, 30_039)], dtype=pl.Int16)})
    assert lsq.regress(small, y, missing="drop").rank == 2


def test_long_integers_in_a_frame_are_read_whole(rng):
    columns = {"t": 2**60 + 10**7 * np.arange(20) + 1, "one": np.ones(20)}
    A, b = np.column_stack(list(map(oracle.rational, columns.values()))), rng.standard_normal(20)
    for frame in (pd.DataFrame(columns), pl.DataFrame(columns)):
        oracle.check(lsq.lstsq(frame, b), oracle.lstsq(A, b))


def test_lstsq_matches_labels(rng):
    A, b, _, _ = integers(rng, 20, 2)
    frame, series = pd.DataFrame(A, columns=["p", "q"]), pd.Series(b)
    given = {"ridge": {"q": 5, "p": 0}, "bounds": (pd.Series({"q": -9, "p": -99}), None)}
    plain = {"ridge": [0, 5], "bounds": ([-99, -9], None), "ineq": ([[0, 1]], 3)}
    given |= {"ineq": (pd.DataFrame({"q": [1]}), 3)}
    assert (lsq.lstsq(frame, b, **given).x == lsq.lstsq(A, b, **plain).x).all()
    assert (lsq.regress(frame, b, **given).coef == lsq.regress(A, b, **plain).coef).all()
    for call in (
        lambda: lsq.lstsq(frame, series[::-1]),
        lambda: lsq.lstsq(frame, b, weights=abs(series[::-1])),
        lambda: lsq.factor(frame).solve(series[::-1]),
        lambda: lsq.regress({"p": frame.p, "q": frame.q[::-1]}, b),
        lambda: lsq.regress({"p": frame.p}, series[::-1]),
        lambda: lsq.regress(frame, b).leverage(frame, weights=abs(series[::-1])),
    ):
        with pytest.raises(ValueError, match="indexes"):
            call()
    tiny = frame * [1e-200, 1]  # A drop-in goes by position, as its original does.
    assert (dropin.lstsq(tiny, series[::-1], 0)[0] == dropin.lstsq(tiny, b[::-1], 0)[0]).all()


def test_labels_keep_their_identity():
    x = np.arange(8.0)
    decimals = [Decimal(10**17 + i % 2) for i in range(8)]
    for labels in (decimals, pl.Series(decimals), pa.array(decimals), pd.Series(decimals)):
        assert lsq.grouped(x, x, labels).n.tolist() == [4, 4]
    for absent in (np.nan, None):
        text = np.array([*"ababab", absent, absent], np.dtypes.StringDType(na_object=absent))
        assert lsq.grouped(x, x, text, missing="drop").groups.tolist() == ["a", "b"]
        with pytest.raises(ValueError, match="missing in row 6"):
            lsq.regress(text, x, basis=lsq.OneHot())


def test_ordered_categories_keep_their_order():
    order, y = ["none", "low", "mid", "high"], [0, 1, 2] * 2
    ordered = pd.Categorical(order[1:] * 2, order, ordered=True)
    for given in (ordered, pl.Series(order[1:] * 2, dtype=pl.Enum(order)), pa.array(ordered)):
        fit = lsq.regress({"g": given}, y, basis=lsq.OneHot())
        assert fit.names == ("intercept", "g[mid]", "g[high]")
        assert_allclose(fit.params, [0, 1, 2], atol=1e-30)
        assert lsq.grouped(range(6), y, given).groups.tolist() == order[1:]
        assert lsq.classify(y, given).classes.tolist() == ["high", "low", "mid"]


def test_a_pandas_index_in_an_arrow_table_is_no_input():
    frame = pd.DataFrame({"x": [1.0, 2, 4]}, [7, 3, 8])
    assert lsq.regress(pa.table(frame), [3, 5, 9]).params.tolist() == [1, 2]


def test_unusual_polars_columns():
    wide = pl.Series([1, 2, 4], dtype=pl.Int128)
    assert lsq.regress(wide, [3, 5, 9]).params.tolist() == [1, 2]
    with pytest.raises(TypeError, match="its own column"):
        lsq.regress(pl.Series(np.eye(3)), [3, 5, 9], missing="drop")
