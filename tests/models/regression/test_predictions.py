"""Fitted values are rounded once, for any container and any number of responses."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import lsqcore as lsq

import oracle

CONTAINERS = [np.asarray, np.asfortranarray, pd.DataFrame, csr_array]


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("offset", [0, 1e9])
@pytest.mark.parametrize("scale", [1, 1e-200])
def test_many_responses_have_14_digits(rng, container, offset, scale):
    X = scale * (rng.standard_normal((77, 5)) * (rng.random((77, 5)) < 0.5) + offset)
    Y = rng.standard_normal((77, 6))
    predicted = lsq.regress(container(X), Y).predict(container(X))
    A = oracle.rational(np.column_stack([np.ones(77), X]))
    exact = (A @ oracle.solve(oracle.cross(A, A), oracle.cross(A, Y))[0]).astype(float)
    assert (np.linalg.norm(predicted - exact, axis=0) < 1e-14 * np.linalg.norm(exact, axis=0)).all()


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("k", [1, 3, 9])
@pytest.mark.parametrize("intercept", [True, False])
def test_terms_may_cancel(rng, container, k, intercept):
    X = rng.standard_normal((45, 4)) * [1, 1, 1e-6, 1e20]
    fit = lsq.regress(X, rng.standard_normal((45, k)) * np.logspace(-9, 9, k), intercept=intercept)
    X[:, 0] = -(X[:, 1:] @ fit.coef[1:, 0] + fit.intercept[0]) / fit.coef[0, 0] * (1 + 1e-9)
    X[7] *= 1e30
    stored = oracle.rational(fit._parts[0].X).sum(axis=-1)
    exact = oracle.rational(np.column_stack([np.ones(45)] * intercept + [X])) @ stored
    np.testing.assert_allclose(fit.predict(container(X)), exact.astype(float), 3e-16)


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_bad_input_is_named(rng, container, bad):
    X = rng.standard_normal((77, 5))
    fit = lsq.regress(X, rng.standard_normal((77, 6)))
    X[70, 3] = bad
    with pytest.raises(ValueError, match="row 70"):
        fit.predict(container(X))


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_row_that_just_leaves_the_data_has_no_prediction(rng, container):
    X = rng.integers(-9, 9, (77, 5)).astype(float)
    X[:, 4] = X[:, 0] + X[:, 1]
    with pytest.warns(lsq.RankWarning):
        fit = lsq.regress(X, rng.standard_normal(77))
    X[5, 4] += 1e-8
    assert np.flatnonzero(np.isnan(fit.predict(container(X)))).tolist() == [5]


def test_a_pandas_row_is_one_row(rng):
    data = pd.DataFrame(rng.standard_normal((12, 3)), columns=["b", "a", "y"])
    mixed = data.assign(g=list("pqr") * 4, day=pd.date_range("2025-01-01", periods=12))
    for fit, frame in [
        (lsq.regress(data[["a"]], data.y), data),
        (lsq.regress(data[["a", "b"]], data.y), mixed),
        (lsq.regress(mixed[["a"]], data.y, absorb=mixed[["g"]]), mixed),
        (lsq.formula("y ~ a * g + day", mixed), mixed),
        (lsq.formula("y ~ a | g", mixed), mixed),
        (lsq.classify(data[["a", "b"]], mixed.g), mixed),
    ]:
        assert fit.predict(frame.iloc[5]).tolist() == fit.predict(frame)[5:6].tolist()
    lettered = data.set_axis(list("abcdefghijkl"))
    fit = lsq.regress(lettered[["a"]], lettered.y)
    assert fit.predict(lettered.a).tolist() == fit.predict(lettered).tolist()


@pytest.mark.parametrize("call", [lsq.regress, lsq.cross_validate])
def test_a_formula_in_place_of_the_inputs(call):
    with pytest.raises(TypeError, match="takes a formula"):
        call("y ~ x", {"x": [1, 2, 3], "y": [1, 3, 4]})


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("intercept", [False, True])
def test_any_of_many_null_vectors_is_noticed(kernels, rng, container, intercept):
    """Sums and differences of the null vectors must not cancel in the probe that mixes them."""
    X = np.c_[rng.standard_normal((60, 3)), np.zeros((60, 20))]
    with pytest.warns(lsq.RankWarning):
        fit = lsq.regress(container(X), rng.standard_normal(60), intercept=intercept)
    i, j = np.triu_indices(20, 1)
    steps = np.eye(23)[3:]
    outside = X[0] + 1e-9 * np.vstack([steps, steps[i] - steps[j], steps[i] + steps[j]])
    assert np.isnan(fit.predict(container(outside))).all()
    assert np.isfinite(fit.predict(container(X))).all()


@pytest.mark.parametrize("kind", [np.float64, np.float32, np.int64, bool])
@pytest.mark.parametrize("shape", [(1, 3), (77, 40), (3000, 17)])
def test_one_response_is_rounded_once(kernels, rng, kind, shape):
    X = (rng.integers(2, size=(200, shape[1])) * rng.uniform(1, 9, (200, shape[1]))).astype(kind)
    fit = lsq.regress(X, rng.standard_normal(200) + 1e6)
    new = X[rng.integers(200, size=shape[0])]
    expected = -fit.residuals(new, np.zeros(len(new)))
    for stored in (
        new,
        np.asfortranarray(new),
        new.repeat(3, axis=1)[:, ::3],
        new[::-1].copy()[::-1],
    ):
        np.testing.assert_allclose(fit.predict(stored), expected, 3e-16)
    columns = {f"x{j}": column.copy() for j, column in enumerate(new.T)}
    np.testing.assert_allclose(fit.predict(columns), expected, 3e-16)
