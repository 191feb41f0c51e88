"""Weights with the shape of b: each response is a problem of its own."""

import pickle
from types import SimpleNamespace

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import lsqcore as lsq

import oracle


def holes(rng, m, n, k):
    """A problem whose responses lack different rows, where they hold NaN."""
    A, B = rng.integers(-9, 10, (m, n)).astype(float), rng.normal(size=(m, k))
    W = rng.integers(0, 4, (m, k)) * rng.uniform(0.5, 2, (m, k))
    return A, np.where(W > 0, B, np.nan), W


@settings(max_examples=40)
@given(
    st.integers(0, 2**32),
    st.integers(1, 14),
    st.integers(1, 5),
    st.integers(2, 10),
    st.sampled_from([0, 0.5]),
    st.sampled_from([np.asarray, np.ndarray.tolist, sp.csr_array, pd.DataFrame]),
)
def test_each_response_is_exact(seed, m, n, k, ridge, container):
    A, B, W = holes(np.random.default_rng(seed), m, n, k)
    sol = lsq.lstsq(container(A), B, weights=W, ridge=ridge)
    assert sol.x.shape == (n, k)
    assert sol.rss.shape == sol.rank.shape == sol.cond.shape == sol.null_space.shape == (k,)
    for j in range(k):
        exact = oracle.lstsq(A, np.nan_to_num(B[:, j]), weights=W[:, j], ridge=ridge)
        fields = {name: getattr(sol, name)[..., j] for name in ("x", "rss", "rank", "rel_error")}
        oracle.check(SimpleNamespace(**fields), exact)
        assert sol.null_space[j].shape == (n, n - exact.rank)


@pytest.mark.parametrize("stack", [(), (2,), (2, 3)])
@pytest.mark.parametrize(
    "options",
    [
        {"method": "svd"},
        {"bounds": (0, None)},
        {"bounds": (0, None), "x0": np.ones(3)},
        {"eq": ([1, 1, 1], 1), "ineq": ([[1, -1, 0], [0, 1, -1]], [0, 0])},
    ],
)
def test_options_and_stacks_act_as_on_one_response(rng, stack, options):
    A, B = rng.normal(size=(*stack, 12, 3)), rng.normal(size=(*stack, 12, 4))
    W = rng.uniform(0.1, 2, B.shape)
    sol = pickle.loads(pickle.dumps(lsq.lstsq(A, B, weights=W, **options)))
    for j in range(4):
        one = lsq.lstsq(A, B[..., j], weights=W[..., j], **options)
        assert_allclose(sol.x[..., j], one.x, rtol=1e-14)
        assert_array_equal(sol.rank[..., j], one.rank)
        assert_array_equal(sol.active.bounds[..., j], one.active.bounds)
        for name in ("eq", "ineq", "bounds"):
            expected = getattr(one.multipliers, name)
            assert_allclose(getattr(sol.multipliers, name)[..., j], expected, rtol=1e-12)


def test_complex_responses(rng):
    A, B = rng.normal(size=(9, 2, 2)) @ [1, 1j], rng.normal(size=(9, 3, 2)) @ [1, 1j]
    W = rng.uniform(0.1, 2, B.shape)
    X = lsq.lstsq(A, B, weights=W).x
    assert_allclose(A.conj().T @ (W * (A @ X - B)), 0, atol=1e-14)


@pytest.mark.parametrize(
    "frame", [pd.DataFrame, pl.DataFrame, dict, lambda c: pd.DataFrame(c).to_xarray()]
)
def test_frames_pair_their_columns_by_name(rng, frame):
    A, B, W = holes(rng, 20, 2, 2)
    responses = frame({"u": B[:, 0], "v": B[:, 1]})
    expected = lsq.lstsq(A, B, weights=W).x
    for weights in ({"v": W[:, 1], "u": W[:, 0]}, {"p": W[:, 0], "q": W[:, 1]}):
        assert_array_equal(lsq.lstsq(A, responses, weights=frame(weights)).x, expected)
    with pytest.raises(ValueError, match="give both the same names"):
        lsq.lstsq(A, responses, weights=frame({"V": W[:, 1], "u": W[:, 0]}))


def test_named_axes_are_paired_by_name(rng):
    A, B, W = holes(rng, 4, 2, 4)
    responses, weights = xr.DataArray(B, dims=["t", "v"]), xr.DataArray(W.T, dims=["v", "t"])
    assert_array_equal(lsq.lstsq(A, responses, weights=weights).x, lsq.lstsq(A, B, weights=W).x)


def test_masks_and_absent_rows(rng):
    A, B, W = holes(rng, 20, 2, 3)
    W[4], A[4] = 0, np.nan
    expected = lsq.lstsq(np.delete(A, 4, 0), np.delete(B, 4, 0), weights=np.delete(W, 4, 0))
    assert_allclose(lsq.lstsq(A, np.ma.masked_invalid(B), weights=W).x, expected.x, rtol=1e-15)


def test_errors_name_the_entry():
    A, B, W = np.eye(3, 2), np.ones((3, 2)), np.ones((3, 2))
    for name, value in [("A", np.nan), ("b", np.inf), ("weights", -1)]:
        given = {"A": A.copy(), "b": B.copy(), "weights": W.copy()}
        given[name][2, 1] = value
        with pytest.raises(ValueError, match=rf"{name}\[2, 1\]"):
            lsq.lstsq(**given)
    with pytest.raises(ValueError, match="for each entry of b, not shape"):
        lsq.lstsq(A, B, weights=np.eye(3))
    with pytest.raises(ValueError, match="not supported with Dask"):
        lsq.lstsq(da.from_array(A), da.from_array(B), weights=da.from_array(W))
