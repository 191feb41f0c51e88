"""The drop-ins for NumPy's `lstsq` and `polyfit` and for SciPy's `nnls`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from lsqcore import dropin

import oracle


@pytest.mark.parametrize("bad", [np.nan, np.inf, complex(0, np.inf)])
@pytest.mark.parametrize("shape", [(3, 3), (3, 9), (5000, 40)])
def test_lstsq_refuses_nan_and_inf_as_numpy_does(bad, shape):
    A = np.ones(shape, type(bad))
    A[2, 1] = bad
    with pytest.raises(np.linalg.LinAlgError, match=r"A\[2, 1\]"):
        dropin.lstsq(A, np.ones(len(A)))


@pytest.mark.parametrize("shape", [(9, 3), (3, 9), (40_000, 30), (100, 900), (2000, 150)])
@pytest.mark.parametrize("kind", ["plain", "deficient", "complex", "cutoff"])
def test_lstsq(rng, shape, kind):
    A, b = rng.standard_normal(shape), rng.standard_normal((shape[0], 2))
    if kind == "deficient":
        A[-1], A[:, -1] = A[0], A[:, 0]
        A[-1, -1] = A[0, 0]
    A = A * {"complex": np.exp(1j * np.arange(shape[1])), "cutoff": 0.5 ** np.arange(shape[1])}.get(
        kind, 1
    )
    rcond = 0.3 if kind == "cutoff" else None
    for mine, theirs in zip(dropin.lstsq(A, b, rcond), np.linalg.lstsq(A, b, rcond), strict=True):
        assert (np.shape(mine), mine.dtype) == (np.shape(theirs), theirs.dtype)
        assert_allclose(mine, theirs, 1e-10, 1e-12)


@pytest.mark.parametrize("m", [30, 100_000])
@pytest.mark.parametrize(
    "options", [{}, {"full": True, "rcond": 1e-12}, {"cov": True}, {"cov": "unscaled"}]
)
def test_polyfit(rng, m, options):
    x, y, w = rng.uniform(1, 2, m), rng.standard_normal((m, 2)), rng.uniform(1, 2, m)
    results = [fit(x, y, 3, w=w, **options) for fit in (dropin.polyfit, np.polyfit)]
    for mine, theirs in zip(*results, strict=True):
        assert_allclose(mine, theirs, 1e-8)


@pytest.mark.parametrize("size", [1e-200, 1e200])
def test_nothing_is_squared_out_of_range(size):
    assert dropin.nnls([[1], [1]], [size, 3 * size])[1] == pytest.approx(
        2**0.5 * size, rel=1e-15, abs=0
    )
    assert_allclose(
        *(dropin.polyfit([0, 1, 2], [1, 3, 6], 1, w=np.arange(1, 4) * s) for s in (size, 1))
    )


def test_polyfit_is_exact_on_years(rng):
    x, y = np.arange(1980, 2026), rng.standard_normal(46)
    assert_allclose(
        dropin.polyfit(x, y, 4)[::-1], oracle.regress(oracle.powers(x, 4), y).params, 1e-15
    )
    with pytest.warns(np.exceptions.RankWarning):
        assert dropin.polyfit([0, 0], [1, 3], 2).tolist() == [0, 0, 2]
    with pytest.raises(ValueError, match=r"x\[1\] is NaN"):
        dropin.polyfit([0, np.nan], [1, 3], 1)
