"""The quicker ways to a summary or a solution, against exact answers."""

import pickle
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lsqcore as lsq
from lsqcore._core import limits, native, pairs
from lsqcore._data import labels
from lsqcore._rows.rows import Rows

import oracle
from problems import integers, response, spectrum


@pytest.mark.parametrize("shape", [(6401, 3), (30_001, 9), (4000, 70)])
@pytest.mark.parametrize("unit", [1, 2.0**-600])
@pytest.mark.parametrize("residual", [0, 10**9])
def test_pieces_of_a_short_pass(kernels, rng, shape, unit, residual):
    A, b, x, _ = integers(rng, *shape, 2, residual)
    rss = sum(int(r) ** 2 for r in b[:, 0] - A @ x[:, 0])
    A[:, 1] *= unit
    x[1] /= unit
    for count in (1, 5):
        with lsq.threads(count):
            for sol in (lsq.lstsq(A, b), lsq.nnls(A * np.sign(x[:, 0]), b), lsq.factor(A).solve(b)):
                assert (abs(sol.x[:, 0]) == abs(x[:, 0])).all()
                assert sol.rss[0] == pytest.approx(rss, rel=1e-14)


def test_a_bad_entry_in_the_last_piece_is_named(rng):
    A, b = rng.standard_normal((30_000, 9)), rng.standard_normal(30_000)
    A[-1, 4] = np.nan
    with pytest.raises(ValueError, match=r"A\[29999, 4\]"):
        lsq.lstsq(A, b)


@pytest.mark.parametrize("cond", [1, 1e6, 1e12])
@pytest.mark.parametrize("k", [1, 3, 9])
def test_a_stored_factor(kernels, route, rng, cond, k):
    A, weights = spectrum(rng, 90, 6, cond), rng.integers(0, 3, 90)
    factored = lsq.factor(A, weights=weights, ridge=1e-26)
    B = np.column_stack([response(rng, A, noise) for noise in np.resize([0, 1, 1e-9], k)])
    for unit in (1, 2.0**-300):
        sol = factored.solve(B * unit)
        for c in range(min(k, 3)):
            exact = oracle.lstsq(A, B[:, c] * unit, weights=weights, ridge=1e-26)
            assert exact.error(sol.x[:, c]) <= sol.rel_error[c] < 1e-14
            assert sol.rss[c] == pytest.approx(float(exact.rss), rel=1e-10, abs=0)


@pytest.mark.parametrize("shape", [(1100, 1), (544, 6), (2049, 9)])
@pytest.mark.parametrize("cond", [1, 1e11])
def test_a_stored_matrix_is_read_where_it_lies(kernels, rng, shape, cond):
    A = spectrum(rng, *shape, cond)
    factored = lsq.factor(A)
    for b in response(rng, A), rng.integers(2**62, size=len(A)):
        exact = oracle.lstsq(A, b)
        oracle.check(factored.solve(b), exact)
        oracle.check(pickle.loads(pickle.dumps(factored)).solve(b), exact)
    with pytest.raises(ValueError, match=r"b\[300\] is NaN"):
        factored.solve(np.where(np.arange(len(A)) == 300, np.nan, 1))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("real_b", [False, True])
def test_complex_summary_from_parts(kernels, route, rng, order, real_b):
    half = rng.integers(-9, 10, (3000, 5)) + 1j * rng.integers(-9, 10, (3000, 5))
    x, z = rng.integers(1, 9, (5, 2)) + 1j * rng.integers(1, 9, (5, 2)), rng.integers(9, size=3000)
    A, weights = np.vstack([half, half]), np.tile(rng.integers(0, 4, 3000), 2)
    if real_b:
        A[:, 1], x[1], x[2:] = A[:, 0].conj(), x[0].conj(), 0
    b = A @ x + np.append(z, -z)[:, None]
    sol = lsq.lstsq(np.asarray(A, order=order), b.real if real_b else b, weights=weights)
    assert abs(sol.x - x).max() < 1e-25
    assert sol.rss == pytest.approx([2 * weights[:3000] @ z**2] * 2, rel=1e-14)


@pytest.mark.parametrize("degree", [1, 2, 9])
@pytest.mark.parametrize("kind", ["plain", "weighted", "integer", "clustered", "outside", "tiny"])
def test_polynomial_moments(kernels, rng, monkeypatch, degree, kind):
    monkeypatch.setattr(limits, "MOMENT_WORK", 0)
    x, y, weights = rng.uniform(2, 5, 300), rng.standard_normal(300), None
    if kind == "weighted":
        weights = rng.integers(0, 3, 300) * rng.random(300)
    elif kind == "integer":
        x = rng.integers(-(2**62), 2**62, 300) >> np.repeat([0, 20], 150)
    elif kind == "clustered":
        x[2:] = 3.5 + 0.1 * rng.standard_normal(298)
    y *= 2.0**-400 if kind == "tiny" else 1
    basis = lsq.Polynomial(degree, (3, 4) if kind == "outside" else None)
    used = slice(None) if weights is None else weights > 0
    exact = oracle.regress(
        oracle.powers(x[used], degree), y[used], None if weights is None else weights[used]
    )
    x = x if weights is None else np.where(weights, x, np.nan)
    oracle.check_fit(lsq.regress(x, y, basis=basis, weights=weights), exact)


@pytest.mark.parametrize("n", [1, 6, 70])
def test_plain_qr_on_packed_blocks(kernels, route, rng, n):
    A, b, x, rss = integers(rng, 1500, n, 3)
    for unit in (1, 2.0**700):
        sol = lsq.lstsq(A * unit, b, method="qr", refine=False)
        assert abs(sol.x * unit - x).max() < 1e-11
        assert sol.rss == pytest.approx(rss, rel=1e-12)


@pytest.mark.parametrize("shape", [(4, 4, 1), (9, 37, 19)])
def test_products_of_pairs(kernels, rng, shape):
    def draw(*size):
        high = rng.standard_normal(size) * 2.0 ** rng.integers(-40, 40, size)
        return np.stack([high, high * rng.uniform(-1, 1, size) * limits.U / 2], axis=-1)

    A, B = draw(*shape[:2]), draw(*shape[1:])
    a, b, product = (oracle.rational(M).sum(axis=-1) for M in (A, B, pairs.matmul(A, B)))
    assert (abs(product - a @ b) <= 1e-30 * (abs(a) @ abs(b))).all()


FLOATS = st.floats(allow_nan=False, allow_infinity=False)


@given(
    st.lists(FLOATS, max_size=5), st.lists(FLOATS, min_size=1, max_size=9), st.sampled_from([1, 99])
)
def test_intervals(knots, values, repeats):
    knots = np.sort(np.array(knots + knots[:1], float))
    x = np.tile(np.append(values, knots), repeats)
    assert (native.kernels.intervals(x, knots) == np.searchsorted(knots, x, "right")).all()


@given(st.data(), st.sampled_from(["i1", "u1", "i8", "u8"]))
def test_integer_labels(data, dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    some = st.sampled_from([low, low + 1, 0, 1, 2, 5, high - 1, high])
    column, others = (np.array(data.draw(st.lists(some)) * 3, dtype) for _ in range(2))
    levels, codes = labels.factorize("g", column)
    assert levels.tolist() == sorted(set(column.tolist()))
    assert (levels[codes] == column).all()
    known = {level: i for i, level in enumerate(levels.tolist())}
    assert labels.encode(others, levels).tolist() == [known.get(v, -1) for v in others.tolist()]


@pytest.mark.parametrize("big", [2**51 - 1, 2**51, -(2**51) - 1, 2**62 + 1, -(2**63)])
def test_one_large_integer_among_small_ones(kernels, rng, big):
    A, b = rng.integers(-99, 99, (600, 3)), rng.standard_normal(600)
    A[5, :2] = big, big + 1
    A[5, 2] = 0
    exact = oracle.lstsq(A, b, ridge=2.0**70)
    oracle.check(lsq.lstsq(A, b, ridge=2.0**70), exact)


@pytest.mark.parametrize("residual", [0, 100])
def test_dependent_columns_in_pieces(kernels, rng, residual):
    A, b, x, rss = integers(rng, 20_000, 5, residual=residual)
    sol = lsq.lstsq(np.column_stack([A, A[:, 0]]), b)
    assert sol.x.tolist() == [x[0] / 2, *x[1:], x[0] / 2]
    assert (sol.rank, sol.rss) == (5, rss)


@pytest.mark.parametrize("m", [14, 30, 60])
def test_a_rounded_relation_among_few_rows(kernels, force, rng, m):
    A, b = rng.standard_normal((m, 12)), rng.standard_normal(m)
    A[:, -1] = A[:, 0] + A[:, 4]
    quick = lsq.lstsq(A, b)
    force(chunks=True)
    np.testing.assert_allclose(quick.x, lsq.lstsq(A, b).x, 1e-13)
    assert quick.rank == 11
    assert np.flatnonzero(abs(quick.null_space) > 1e-20).tolist() == [0, 4, 11]


@pytest.mark.parametrize("shape", [(33001, 1), (301, 2), (259, 5), (67, 8), (31, 3)])
def test_products_of_columns_read_in_place(kernels, rng, shape):
    m, n = shape
    A = np.asfortranarray(rng.standard_normal(shape) * 10.0 ** rng.integers(-8, 8, shape))
    b = rng.standard_normal(m) * 10.0 ** rng.integers(-8, 8, m)
    sums = Rows([A, b], n).gradient(np.zeros(n + 1, np.intc), None, 2)[:, 0]
    for column, words in zip([*A.T, b], sums, strict=True):
        exact = sum(Fraction(u) * Fraction(v) for u, v in zip(column, b, strict=True))
        assert abs(sum(map(Fraction, words)) - exact) < 1e-30 * abs(column) @ abs(b)


def test_a_column_that_only_begins_small_is_not_scaled(kernels):
    A = np.exp(-(np.subtract.outer(np.linspace(0, 25, 9000), np.linspace(0, 25, 12)) ** 2))
    summary = Rows([A], 12).summarize()
    assert not summary.exponents.any()
    assert np.allclose(np.triu(summary.G[..., 0]), np.triu(A.T @ A), 1e-13, 1e-20)


def test_a_large_stored_factor_below_full_rank(rng):
    A, b, _, _ = integers(rng, 12_000, 30)
    A = np.column_stack([A, A[:, 0]]).astype(int)
    sol = lsq.factor(A).solve(b)
    np.testing.assert_allclose(sol.x, lsq.lstsq(A, b).x, 1e-15, 1e-25)
    assert (sol.rank, sol.x[0]) == (30, sol.x[-1])
