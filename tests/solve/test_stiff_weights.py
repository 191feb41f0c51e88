"""Weights of any ratio give the exact solution, or an error that names `eq=`."""

import numpy as np
import pytest
import scipy.sparse

import lsqcore as lsq
from lsqcore.sklearn import LinearRegression

import oracle


def one_heavy(m, ratio):
    return np.where(np.arange(m) == m // 2, ratio, 1.0)


CALLS = {
    "lstsq": lambda A, b, w: lsq.lstsq(A, b, weights=w),
    "ridge": lambda A, b, w: lsq.lstsq(A, b, weights=w, ridge=1.0),
    "svd": lambda A, b, w: lsq.lstsq(A, b, weights=w, method="svd"),
    "plain svd": lambda A, b, w: lsq.lstsq(A, b, weights=w, method="svd", refine=False),
    "weight_matrix": lambda A, b, w: lsq.lstsq(A, b, weight_matrix=np.diag(w)),
    "complex": lambda A, b, w: lsq.lstsq(A * (1 + 2j), b, weights=w),
    "sparse": lambda A, b, w: lsq.lstsq(scipy.sparse.csr_array(A), b, weights=w),
    "stack": lambda A, b, w: lsq.lstsq([A] * 9, [b] * 9, weights=[0 * w + 1] * 8 + [w]),
    "wide": lambda A, b, w: lsq.lstsq(A.T, b[:3], weights=w[14:17]),
    "factor": lambda A, b, w: lsq.factor(A, weights=w).solve(b),
    "nnls": lambda A, b, w: lsq.nnls(A, b, weights=w),
    "regress": lambda A, b, w: lsq.regress(A, b, weights=w),
    "polynomial": lambda A, b, w: lsq.regress(A[:, 0], b, weights=w, basis=lsq.Polynomial(2)),
    "estimator": lambda A, b, w: LinearRegression().fit(A, b, w),
}


@pytest.mark.parametrize("call", CALLS)
def test_one_huge_weight_is_refused(route, rng, call):
    A, b = rng.standard_normal((30, 3)), rng.standard_normal(30)
    with pytest.raises(ValueError, match="eq="):
        CALLS[call](A, b, one_heavy(30, 1e40))


@pytest.mark.parametrize("shape", [(12, 3, 3), (12, 4, 3), (3, 6, 3), (5, 7, 3)])
def test_no_ratio_gives_a_wrong_answer(route, rng, shape):
    m, n, rank = shape
    A = rng.integers(-9, 10, (m, rank)) @ rng.integers(-9, 10, (rank, n)) * 1.0
    b = rng.standard_normal(m)
    for power in [4, 12, *range(20, 32, 2), 44, 52, 70, 300]:
        w = one_heavy(m, 10.0**power)
        exact = oracle.lstsq(A, b, w)
        try:
            sol = lsq.lstsq(A, b, weights=w)
        except ValueError as error:
            refusal = str(error)
        else:
            refusal = None
            assert sol.rank == rank
            assert exact.error(sol.x) <= min(sol.rel_error, 1e-14 if power < 22 else 1e-10)
        assert refusal is None or (power >= 22 and "eq=" in refusal)


def test_unequal_weights_that_hide_nothing_are_accepted(route, rng):
    groups, b = np.arange(40) % 4, rng.standard_normal(40)
    dummies, w = np.eye(4)[groups], np.array([1e40, 1, 1e-40, 1])[groups] * (np.arange(40) > 2)
    A = np.column_stack([dummies, dummies[:, 1]])
    exact = oracle.lstsq(A, b, w)
    A[:3] = np.nan
    oracle.check(lsq.lstsq(A, b, weights=w), exact)


def test_one_light_row_that_alone_separates_two_columns(route, rng):
    A, b = rng.standard_normal((30, 2))[:, [0, 1, 1]], rng.standard_normal(30)
    A[15, 2] += 1
    for ratio in (1e-30, 1e-50, 1e-100):
        with pytest.raises(ValueError, match="eq="):
            lsq.lstsq(A, b, weights=one_heavy(30, ratio))


def test_with_no_gap_only_a_large_loss_is_refused(rng):
    t = np.linspace(0, 1, 200)
    K = np.exp(-(((t[:, None] - t[::4]) / 0.2) ** 2))
    b = K @ np.sin(t[::4])
    sol = lsq.lstsq(K, b, weights=10 ** rng.uniform(-4, 4, 200))
    assert abs(K @ sol.x - b).max() < 1e-7
    with pytest.raises(ValueError, match="eq="):
        lsq.lstsq(K, b, weights=one_heavy(200, 1e22))


def test_ordinary_weights_on_an_ill_conditioned_matrix(route):
    t, w = np.arange(10.0, 330, 10), np.geomspace(1, 1e-7, 32)
    A, b = np.exp(-t[:, None] / np.geomspace(10, 2000, 12)), np.exp(-t / 20)
    by_hand = lsq.nnls(A * w[:, None] ** 0.5, b * w**0.5)
    assert lsq.nnls(A, b, weights=w).rss == pytest.approx(by_hand.rss, rel=1e-9)
