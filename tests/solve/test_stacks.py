"""Stacks whose members are wide, singular without a gap, or under weight matrices."""

import pickle
import tracemalloc

import numpy as np
import pytest
from solve.optimality import check_optimal

import lsqcore as lsq

import oracle
from problems import response, spectrum

BY_MEMBER = ["x", "rss", "rel_error", "_multipliers", "_active"]


def member(sol, i):
    fields = {name: value[i] for name in BY_MEMBER if (value := getattr(sol, name)) is not None}
    return sol.replace(**fields, _rank=sol.rank[i], _cond=sol.cond[i], _stack_axes=0)


def decays(rng, count, m, n, noise):
    rates = rng.uniform(0.9, 1.1, (count, 1, 1)) / np.geomspace(10, 2000, n)
    A = np.exp(-np.linspace(10, 320, m)[:, None] * rates)
    x = rng.random((count, n, 1)) * (rng.random((count, n, 1)) < 0.2)
    return A, (A @ x)[..., 0] + noise * rng.standard_normal((count, m))


@pytest.mark.parametrize("shape", [(32, 20), (32, 40), (120, 20)])
@pytest.mark.parametrize("noise", [0, 1e-2])
def test_decays(kernels, rng, shape, noise):
    A, b = decays(rng, 4, *shape, noise)
    sol = lsq.nnls(A, b)
    for i in range(len(A)):
        check_optimal(member(sol, i), A[i], b[i], (0, np.inf))
        assert sol.rank[i] == lsq.lstsq(A[i], b[i]).rank
    if noise:
        free = sol.x[0] > 0
        exact = oracle.lstsq(A[0][:, free], b[0])
        assert exact.error(sol.x[0, free]) <= sol.rel_error[0] < 1e-15


@pytest.mark.parametrize("kind", ["plain", "weights", "long", "responses", "ridge", "simplex"])
def test_wide_members_under_bounds(kernels, rng, kind):
    """Among them are one that needs scaling, one with a repeated row and a zero response."""
    A, b = rng.integers(-9, 10, (2, 6, 3, 7)), 20 * rng.standard_normal((2, 6, 3, 2))
    A[0, 1, 2], b[0, 2], b[0, 3] = A[0, 1, 0], 0, 1e200 * b[0, 3]
    A[1, ::2] = A[1, ::2] * 2**55 + 1 if kind == "long" else A[1, ::2]
    b = b if kind == "responses" else b[..., 0]
    weights = rng.integers(0, 4, (2, 6, 3)) if kind == "weights" else None
    options = {"ridge": {"ridge": 0.5}, "simplex": {"eq": (np.ones(7), 1)}}.get(kind, {})
    sol = lsq.lstsq(A, b, weights=weights, bounds=(-0.2, 0.5), **options)
    assert sol.active.bounds.shape == sol.multipliers.bounds.shape == sol.x.shape
    for i in np.ndindex(2, 6):
        own = None if weights is None else weights[i]
        one = lsq.lstsq(A[i], b[i], weights=own, bounds=(-0.2, 0.5), **options)
        np.testing.assert_allclose(sol.x[i], one.x, rtol=1e-15)
        np.testing.assert_allclose(sol.rss[i], one.rss, rtol=1e-13)
        assert (sol.rank[i], sol.null_space[i].shape) == (one.rank, one.null_space.shape)


@pytest.mark.parametrize("ridge", [0.0, 0.5])
def test_wide_members(kernels, rng, ridge):
    A, b = rng.standard_normal((5, 3, 12)), rng.standard_normal((5, 3))
    weights = rng.uniform(1, 2, (5, 3))
    A[1, 2], weights[2, 0] = A[1, 0], 0
    sol = lsq.lstsq(A, b, weights=weights, ridge=ridge)
    for i in range(5):
        oracle.check(member(sol, i), oracle.lstsq(A[i], b[i], weights[i], ridge=ridge))


@pytest.mark.parametrize("bounds", [None, (0, np.inf)])
@pytest.mark.parametrize(("correlation", "worst"), [(0.5, 1e11), (1 - 1e-9, 1e7)])
def test_weight_matrices(kernels, rng, bounds, correlation, worst):
    """Whitened, the worst member has a condition number near 1e11."""
    A = np.stack([spectrum(rng, 8, 3, cond) for cond in (1, 1e3, 1e6, worst, 1)])
    b = np.stack([response(rng, matrix, 1) for matrix in A])
    W = correlation ** abs(np.subtract.outer(np.arange(8), np.arange(8))) * np.ones((5, 1, 1))
    W[1], W[4], A[4] = np.linalg.inv(W[1] + np.eye(8)), W[4] * 1e-80, A[4] * 1e-290
    sol = lsq.lstsq(A, b, weight_matrix=W, bounds=bounds)
    for i in range(5):
        oracle.check(member(sol, i), oracle.constrained(A[i], b[i], bounds, weight_matrix=W[i]))


@pytest.mark.parametrize(("entry", "message"), [((0, 0), "positive definite"), ((0, 1), "symm")])
def test_one_bad_weight_matrix(rng, entry, message):
    W = np.tile(np.eye(4), (9, 1, 1))
    W[5][entry] = -0.5
    with pytest.raises(ValueError, match=message):
        lsq.lstsq(rng.standard_normal((9, 4, 2)), np.ones((9, 4)), weight_matrix=W)


@pytest.mark.parametrize("bounds", [None, (0, None)])
def test_null_spaces_wait_until_they_are_asked_for(rng, bounds):
    A, b = rng.standard_normal((2000, 3, 100)), rng.standard_normal((2000, 3))
    tracemalloc.start()
    lsq.lstsq(A, b, bounds=bounds)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * A.nbytes

    given = A[:4].copy()
    sol = pickle.loads(pickle.dumps(lsq.lstsq(given, b[:4], bounds=bounds)))
    given[:] = 0
    assert (sol.rank == 3).all()
    assert (sol.cond < 3).all()
    for matrix, space in zip(A, sol.null_space, strict=False):
        assert space.shape == (100, 97)
        assert abs(matrix @ space).max() < 1e-13


def test_threads_change_nothing(rng):
    A, b = decays(rng, 300, 32, 20, 1e-5)
    with lsq.threads(1):
        alone = lsq.nnls(A, b)
    with lsq.threads(3):
        together = lsq.nnls(A, b)
        assert (lsq.nnls(rng.random((60, 3, 100)), b[:60, :3]).rank == 3).all()
    for name in BY_MEMBER:
        np.testing.assert_array_equal(getattr(alone, name), getattr(together, name))
