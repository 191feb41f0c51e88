import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

from lsqcore import dropin

import oracle


def assert_same(ours, theirs, tolerance):
    assert ours[0].flags.writeable
    for mine, other in zip(ours, theirs, strict=True):
        assert (type(mine), np.shape(mine)) == (type(other), np.shape(other))
        assert np.asarray(mine).dtype == np.asarray(other).dtype
        if np.asarray(other).dtype != object:
            assert_allclose(mine, other, 0, tolerance * np.abs(other).max(initial=0))


def draw(rng, shape, kind):
    values = 9 * rng.standard_normal(shape)
    return (values + 9j * rng.standard_normal(shape) if kind in "FD" else values).astype(kind)


@pytest.mark.parametrize("shape", [(9, 3), (3, 9), (4, 4), (400, 9), (9, 400)])
@pytest.mark.parametrize("kinds", ["dd", "ff", "fd", "bb", "ll", "gg", "FF", "Fd", "dD"])
def test_values_and_types_are_scipys(rng, shape, kinds):
    A, B = draw(rng, shape, kinds[0]), draw(rng, (shape[0], 2), kinds[1])
    for b, driver in (B, None), (B[:, 0], "gelss"), (B, "gelsy"):
        theirs = scipy.linalg.lstsq(A, b, lapack_driver=driver)
        ours = dropin.scipy_lstsq(A, b, lapack_driver=driver)
        assert_same(ours, theirs, 1000 * np.finfo(theirs[0].dtype).eps)


@pytest.mark.parametrize("shape", [(9, 6), (6, 9), (400, 8), (8, 400), (3000, 12)])
@pytest.mark.parametrize("kinds", ["dd", "DD", "dD"])
@pytest.mark.parametrize("cond", [1e-12, 3e-7, 0.3])
@pytest.mark.parametrize("deficient", [False, True])
def test_an_explicit_cutoff_truncates_the_svd(rng, shape, kinds, cond, deficient):
    U, s, Vh = np.linalg.svd(draw(rng, shape, kinds[0]), full_matrices=False)
    A, b = U * 0.1 ** np.arange(len(s)).clip(0, 8) @ Vh, draw(rng, shape[0], kinds[1])
    if deficient:
        A[:, 1] = A[:, 0]
    tolerance = 1e-13 / max(cond, 1e-8)
    assert_same(dropin.scipy_lstsq(A, b, cond), scipy.linalg.lstsq(A, b, cond), tolerance)


def test_dependent_columns_get_the_least_norm_where_scipy_keeps_their_rounding(rng):
    A, b = rng.integers(-99, 99, (40, 6)) * 1.0, rng.standard_normal(40)
    A[:, 4:] = A[:, :4] @ rng.integers(-9, 9, (4, 2))
    x, residues, rank, _ = dropin.scipy_lstsq(A, b)
    assert (rank, residues.size) == (4, 0)
    assert oracle.lstsq(A, b).digits(x) >= 14


@pytest.mark.parametrize("kind", ["d", "f"])
def test_a_discarded_column_stays_only_if_it_is_needed(rng, kind):
    A, noise = rng.standard_normal((50, 3)), rng.standard_normal(50)
    small = (A * [1, 1, np.finfo(kind).eps / 100]).astype(kind)
    for b, rank in (noise, 2), (noise + 9 * A[:, 2], 3):
        assert scipy.linalg.lstsq(small, b.astype(kind))[2] == 2
        assert dropin.scipy_lstsq(small, b.astype(kind))[2] == rank


@pytest.mark.parametrize(
    "shapes", [((2, 3, 7, 2), (7,)), ((3, 7, 2), (2, 1, 7, 4)), ((4, 4), (2, 4, 1))]
)
def test_a_batch_is_its_members(rng, shapes):
    A, b = map(rng.standard_normal, shapes)
    results = dropin.scipy_lstsq(A, b)
    batch = results[2].shape
    assert batch == np.broadcast_shapes(A.shape[:-2], b.shape[:-2])
    for i in np.ndindex(batch):
        member = (np.broadcast_to(M, batch + M.shape[-2:])[i] for M in (A, b))
        for whole, alone in zip(results, dropin.scipy_lstsq(*member), strict=True):
            assert np.array_equal(whole[i], alone)


def test_a_batch_of_mixed_ranks():
    _, residues, rank, _ = dropin.scipy_lstsq([[[1], [1]], [[0], [0]]], [0, 2])
    assert_allclose(residues, [2, np.nan])
    assert rank.tolist() == [1, 0]


@pytest.mark.parametrize(
    ("a", "b", "options", "message"),
    [
        ([1, 2], [1, 2], {}, "at least 2 dimensions"),
        ([[1], [2]], [1], {}, "Shape mismatch"),
        ([[1], [np.nan]], [1, 2], {"check_finite": False}, r"\[1, 0\].* is NaN"),
        ([[[1]], [[np.inf]]], [1], {}, r"a\[1, 0, 0\] is inf"),
        ([[1]], [1], {"lapack_driver": "gels"}, "lapack_driver"),
        (np.ones((0, 1, 1)), [1], {}, "must not be empty"),
    ],
)
def test_errors(a, b, options, message):
    with pytest.raises(ValueError, match=message):
        dropin.scipy_lstsq(a, b, **options)
