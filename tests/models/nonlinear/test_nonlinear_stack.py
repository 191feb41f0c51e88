"""Stacks of curves."""

import math
import pickle
import threading
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lsqcore as lsq
from lsqcore._models.nonlinear import stack

T = np.linspace(0, 4, 21)


def decay(t, p):
    return p[0] * np.exp(-p[1] * t)


def decays(rng, *shape):
    return decay(T, rng.uniform(1, 2, (2, *shape, 1))) + rng.normal(0, 0.02, (*shape, len(T)))


FUNCTIONS = {
    "broadcasts": decay,
    "needs numbers": lambda t, p: math.fabs(p[0]) * np.exp(-p[1] * t),
    "branches": lambda t, p: decay(t, p) if p[1] > 0 else p[0] + 0 * t,
    "mixes": lambda t, p: p[0] * np.exp(-p[1] * t) / np.exp(-p[1] * t).mean(),
    "mixes in one parameter": lambda t, p: p[0] * np.exp(-np.max(p[1]) * t),
}


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("loss", [None, "huber"])
def test_a_stack_equals_its_members(rng, kernels, name, loss):
    f, Y, W = FUNCTIONS[name], decays(rng, 3, 3), rng.uniform(1, 2, (3, 3, 21))
    hi = rng.uniform(1.3, 2.5, (3, 3, 2))
    fits = lsq.nonlinear_stack(f, T, Y, [1, 1], weights=W, bounds=(0, hi), loss=loss)
    assert fits.converged.all()
    for k in np.ndindex(3, 3):
        fit = lsq.nonlinear(f, T, Y[k], [1, 1], weights=W[k], bounds=(0, hi[k]), loss=loss)
        assert_allclose(fits.params[k], fit.params, 1e-13)
        assert_allclose(fits.stderr[k], fit.stderr, 1e-7)
        assert_allclose([fits.rss[k], fits.sigma[k]], [fit.rss, fit.sigma], 1e-10)


@pytest.mark.parametrize("loss", [None, "cauchy"])
def test_a_failure_disturbs_no_other(rng, loss):
    Y, starts = decays(rng, 12), np.ones((12, 2))
    clean = lsq.nonlinear_stack(decay, T, Y, starts, loss=loss)
    Y[0], Y[1, 1:], Y[4, 5], starts[2, 1], starts[3, 0] = np.nan, np.nan, np.nan, -1e3, np.nan
    fits = lsq.nonlinear_stack(decay, T, Y, starts, missing="drop", loss=loss)
    assert fits.converged.tolist() == [False] * 4 + [True] * 8
    assert fits.n[:6].tolist() == [0, 1, 21, 21, 20, 21]
    assert np.isnan(fits.params[:4]).all()
    assert_allclose(fits.params[5:], clean.params[5:], 1e-13)
    with pytest.raises(ValueError, match=r"Y\[0, 0\] is nan"):
        lsq.nonlinear_stack(decay, T, Y, starts)


def test_threads_names_and_progress(rng, monkeypatch, capsys):
    monkeypatch.setattr(stack, "CALL_VALUES", 100)
    Y, seen = decays(rng, 200), set()

    def named(t, p):
        seen.add(threading.get_ident())
        return p["size"] * np.exp(-p["rate"] * t)

    with lsq.threads(2):
        fits = lsq.nonlinear_stack(named, T, Y, {"size": Y[:, 0], "rate": 1}, progress=True)
        assert seen == {threading.get_ident()}
        other = lsq.nonlinear_stack(named, T, Y, {"size": Y[:, 0], "rate": 1}, parallel=True)
    assert "200/200" in capsys.readouterr().err
    assert_array_equal(pickle.loads(pickle.dumps(other))["rate"], fits.params[:, 1])
    assert "rate" in repr(fits)


def test_shapes_and_a_jacobian(rng):
    def jac(t, p):
        return np.column_stack([decay(t, p) / p[0], -t * decay(t, p)])

    Y = decays(rng, 5)
    fits = lsq.nonlinear_stack(decay, T, Y, [1, 1], jac=jac)
    assert_allclose(lsq.nonlinear_stack(decay, T, Y[2], [1, 1]).params, fits.params[2], 1e-9)
    assert lsq.nonlinear_stack(decay, T, Y[:0], [1, 1]).params.shape == (0, 2)
    with pytest.raises(ValueError, match="theta0 must have shape"):
        lsq.nonlinear_stack(decay, T, Y, np.ones((4, 2)))
    with pytest.raises(ValueError, match="weights"):
        lsq.nonlinear_stack(decay, T, Y, [1, 1], weights=-T)


def test_working_memory_does_not_grow(rng):
    def working(count):
        Y = np.broadcast_to(decays(rng).astype(np.float32), (count // 100, 100, 21))
        tracemalloc.start()
        fits = lsq.nonlinear_stack(decay, T, Y, [1, 1])
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak - 8 * count * (2 * fits.params.shape[-1] + 5)

    assert working(40_000) < 1.1 * working(13_000)
