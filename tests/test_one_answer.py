"""One problem with a known answer goes through every interface, in every container.

Its rows come in pairs of equal weight whose residuals are +z and −z, and all its numbers are small
integers times powers of two. So the planted coefficients are the exact solution, in any order of
the rows and with any pairs left out.
"""

from dataclasses import dataclass
from random import Random

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import xarray as xr
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import lsqcore as lsq
import lsqcore.sklearn as estimators
from lsqcore import dropin

import oracle


@dataclass
class Case:
    A: np.ndarray
    Y: np.ndarray
    w: np.ndarray  # zero in rows that hold nonsense
    x: np.ndarray  # with the intercept, which is zero
    rss: np.ndarray

    @property
    def names(self):
        return [f"c{j}" for j in range(self.A.shape[1])]

    def check(self, params, rss=None):
        params = np.reshape(params, (-1, self.x.shape[1]))
        assert_allclose(params, self.x[-len(params) :], 1e-13, 1e-18)
        if rss is not None:
            assert_allclose(rss, self.rss, 1e-12)


def make(seed, half, n, k, fading, junk=99.0):
    """With `fading`, the last column is about 1e-60 in most rows, which come first."""
    rng = np.random.default_rng(seed)
    A = rng.integers(8, 20, (half, n)) + 40.0 * np.eye(half, n)
    x, z = rng.integers(1, 4, (n, k)) * 1.0, rng.integers(1, 9, (half, k)) * 1.0
    faint = np.arange(half) >= n + 3 if fading else np.zeros(half, bool)
    A[faint, :-1], A[faint, -1], z[faint] = 0, A[faint, -1] * 2.0**-200, 0
    w = rng.integers(1, 4, half) * 1.0
    rows = np.vstack([np.c_[A, A @ x + s * z, w] for s in (1, -1)] + [[junk] * (n + k) + [0]] * 3)
    rows = rows[rng.permutation(len(rows))]
    rows = rows[np.argsort(rows[:, n - 1] >= 1, kind="stable")] if fading else rows
    return Case(rows[:, :n], rows[:, n:-1], rows[:, -1], np.vstack([0 * x[0], x]), 2 * w @ z**2)


def cases(**options):
    return st.builds(
        make,
        st.integers(0, 2**32),
        st.sampled_from([14, 45, 400]),
        st.sampled_from([1, 3, 10]),
        st.sampled_from([1, 2, 9, 256, 257, 300, 600]),
        **options,
    )


def columns(M, stem):
    return {f"{stem}{j}": M[:, j] for j in range(M.shape[1])}


class Masked(np.ma.MaskedArray):
    pass


ARRAYS = {
    "fortran": np.asfortranarray,
    "list": np.ndarray.tolist,
    "big-endian": lambda M: M.astype(">f8"),
    "long double": lambda M: M.astype(np.longdouble),
    "objects": lambda M: M.astype(object),
    "masked": lambda M: Masked(np.nan_to_num(M, nan=-9), np.isnan(M)),
    "xarray": xr.DataArray,
    "chunked xarray": lambda M: xr.DataArray(M).chunk(dim_0=300),
    "csc": scipy.sparse.csc_array,
    "dask": lambda M: da.from_array(M, (290, 200)),
}
FRAMES = {
    "dict": dict,
    "pandas": pd.DataFrame,
    "nullable": lambda c: pd.DataFrame(c).astype("Float64"),
    "polars": lambda c: pl.DataFrame(c, nan_to_null=True),
    "arrow": pa.table,
    "batch": pa.record_batch,
    "dask": lambda c: dd.from_pandas(pd.DataFrame(c), npartitions=3),
}
FADING = make(0, 400, 10, 300, True, np.nan)
few = settings(max_examples=max(3, settings().max_examples // 20))


def through_the_solver(case, A, Y, w):
    for sol in (
        lsq.lstsq(A, Y, weights=w),
        lsq.factor(A, weights=w).solve(Y),
        lsq.Gram().update(A, Y, w).solve(),
    ):
        case.check(sol.x, sol.rss)


def through_the_models(case, A, Y, w):
    fit, m = lsq.regress(A, Y, weights=w, missing="drop"), len(case.w)
    case.check(fit.params, fit.rss)
    assert fit.n == m - 3
    reference = lsq.regress(case.A, case.Y[:, -1], weights=case.w)
    assert_allclose(np.reshape(fit.stderr, case.x.shape)[:, -1], reference.stderr, 1e-12)
    groups = lsq.grouped(A, Y, np.zeros(m, int), weights=w, missing="drop")
    case.check(groups.params[0], groups.sigma[0] ** 2 * fit.df_resid)
    return fit


@pytest.mark.parametrize("kind", ARRAYS)
@few
@given(cases(fading=st.booleans(), junk=st.just(np.nan)))
@example(FADING)
def test_arrays(kind, case):
    A, Y = ARRAYS[kind](case.A), ARRAYS[kind](case.Y)
    through_the_solver(case, A, Y, case.w)
    through_the_models(case, A, Y, np.maximum(case.w, 1))  # The gaps now mark the absent rows.


@pytest.mark.parametrize("dtype", [f"{order}{code}" for order in "<>" for code in "hHiIqQefd"])
@few
@given(cases(fading=st.just(False)))
def test_types(dtype, case):
    A, Y, w = (M.astype(dtype) for M in (case.A, case.Y, case.w))
    through_the_solver(case, A, Y, w)
    case.check(estimators.LinearRegression().fit(A, Y, w).coef_.T)
    case.check(lsq.regress(A, Y, weights=w).params)


@pytest.mark.parametrize("kind", FRAMES)
@few
@given(cases(fading=st.booleans(), junk=st.just(np.nan)), st.randoms())
@example(FADING, Random(0))
def test_frames(kind, case, random):
    convert, inputs = FRAMES[kind], columns(case.A, "c")
    A, Y = convert(inputs), convert(columns(case.Y, "y"))
    through_the_solver(case, A, Y, convert({"w": case.w})["w"])
    w = convert({"w": np.maximum(case.w, 1)})["w"]
    fit = through_the_models(case, A, Y, w)

    shuffled = {name: inputs[name] for name in random.sample(case.names, len(inputs))}
    fitted = fit.predict(convert(shuffled))
    assert_allclose(fitted, case.A @ case.x[1:], 1e-13, 1e-18)
    head = {name: column[:9] for name, column in inputs.items()}
    rest = {name: column[9:] for name, column in shuffled.items()}
    gram = lsq.Gram()
    for chunk, rows in [(head, slice(9)), (rest, slice(9, None))]:
        weights = convert({"w": case.w[rows]})["w"]
        gram.update(convert(chunk), convert(columns(case.Y[rows], "y")), weights)
    case.check(gram.regress().params)

    responses = columns(case.Y[:, :3], "y")
    spec = f"{' + '.join(responses)} ~ {' + '.join(case.names)}"
    data = convert(shuffled | responses | {"w": np.maximum(case.w, 1)})
    params = lsq.formula(spec, data, weights="w", missing="drop").params
    assert_allclose(params.reshape(len(case.x), -1), case.x[:, :3], 1e-13, 1e-18)


@few
@given(cases(fading=st.booleans()))
@example(make(0, 400, 10, 600, True))
def test_the_other_interfaces(case):
    A, Y, w = case.A, case.Y, case.w
    repeated = [np.repeat(M, w.astype(int), axis=0) for M in (A, Y)]
    case.check(*dropin.lstsq(*repeated)[:2])
    case.check(lsq.nnls(A, Y, weights=w).x)
    case.check(lsq.lstsq(A[None], Y[None], weights=w[None]).x)
    case.check(lsq.rolling(A, Y, None, min_periods=len(A) - 3, weights=w).params[-1])
    for model in (estimators.LinearRegression(), estimators.Ridge(0)):
        case.check(model.fit(A, Y, w).coef_.T)
        case.check(model.fit(*repeated).partial_fit(A, Y, w).coef_.T)
    twice = [np.concatenate([M, M]) for M in (A, Y, w)]
    case.check(lsq.cross_validate(*twice[:2], 2, weights=twice[2]).params[0])


def test_fading_peaks_with_many_responses(rng):
    t = np.linspace(0, 1, 1000)
    A = np.exp(-(((t[:, None] - np.linspace(0, 1, 20)) / 0.02) ** 2))
    Y = A @ rng.standard_normal((20, 300)) + rng.standard_normal((1000, 300))
    expected = lsq.lstsq(A, Y[:, -1])
    rounded = np.where(A < 1e-40, 0, A)  # This keeps the fractions short, and moves no digit.
    assert oracle.lstsq(rounded, Y[:, -1]).digits(expected.x) > 14
    for sol in (lsq.Gram().update(A, Y).solve(), lsq.lstsq(da.from_array(A), Y), lsq.lstsq(A, Y)):
        assert_allclose(sol.x[:, -1], expected.x, 1e-14)
