"""Ordinary inputs that other solvers get wrong."""

import numpy as np
import pytest

import lsqcore as lsq

import oracle


def with_constant(*columns):
    return np.column_stack([np.ones_like(columns[0]), *columns])


def check(A, b, rank):
    sol = lsq.lstsq(A, b)
    assert sol.rank == rank
    oracle.check(sol, oracle.lstsq(A, b))


@pytest.mark.parametrize(
    ("start", "step"),
    [(1.76e9, 2.0), (1.76e18, 8.64e13), (1_760_000_000_000_000_001, 86_400_000_000_007)],
)
def test_timestamps(rng, start, step):
    k = np.arange(120)
    check(with_constant(start + step * k), 20 + 0.01 * k + rng.normal(0, 0.1, 120), 2)


def test_datetimes_are_refused_by_name():
    days = np.arange("2025-10-09", "2025-10-19", dtype="datetime64[D]")
    with pytest.raises(TypeError, match="A holds dates or durations"):
        lsq.lstsq(days[:, None], np.arange(10))


def test_dollars_beside_a_rate(rng):
    A = with_constant(rng.normal(4e5, 1e5, 500), rng.normal(0.05, 0.01, 500))
    check(A, A @ [3, 1e-5, 200] + rng.normal(0, 0.05, 500), 3)


def test_powers_of_years(rng):
    t = np.arange(1980.0, 2026)
    check(with_constant(t, t**2, t**3), rng.standard_normal(46), 4)


def test_float32_integers(rng):
    A = with_constant(*rng.integers(20_000, 20_401, (2, 100_000))).astype(np.float32)
    assert lsq.lstsq(A, A @ np.float32([7, 2, -3])).x.tolist() == [7, 2, -3]


def test_rows_of_weight_zero(rng):
    A, b = with_constant(rng.standard_normal(40)), rng.standard_normal(40)
    A[10:20], b[20:30] = np.nan, np.inf
    sol = lsq.lstsq(A, b, weights=np.arange(40) < 10)
    oracle.check(sol, oracle.lstsq(A[:10], b[:10]))


@pytest.mark.parametrize("seed", range(20))
def test_dummy_trap(seed):
    rng = np.random.default_rng(seed)
    check(with_constant(*np.eye(12)[:, rng.integers(0, 12, 1000)]), rng.standard_normal(1000), 12)


def test_celsius_beside_kelvin(rng):
    celsius = rng.normal(15, 8, 200)
    y = 3 + 0.5 * celsius + rng.normal(0, 0.1, 200)
    sol = lsq.lstsq(with_constant(celsius, celsius + 273.15), y)
    c = oracle.rational(celsius)
    ideal = oracle.lstsq(np.column_stack([c * 0 + 1, c, c + oracle.rational(273.15)]), y)
    assert sol.rank == 2
    assert ideal.digits(sol.x) >= 14


def test_rss_below_full_rank():
    sol = lsq.lstsq([[1, 2]] * 4, [1, 2, 3, 6])
    assert (sol.rss, sol.rank, sol.x.tolist()) == (14, 1, [0.6, 1.2])


def test_one_bad_entry():
    A, b = np.eye(4), np.ones(4)
    with pytest.raises(ValueError, match=r"b\[2\] is NaN"):
        lsq.lstsq(A, [1, 1, np.nan, 1])
    A[1, 3] = np.inf
    with pytest.raises(ValueError, match=r"A\[1, 3\] \(row 1, column 3\) is inf"):
        lsq.lstsq(A, b)


def test_stack_with_a_zero_column_in_the_middle(rng):
    A, b = rng.standard_normal((3, 10, 3)), rng.standard_normal((3, 10))
    A[1, :, 1] = 0
    sol = lsq.lstsq(A, b)
    assert sol.rank.tolist() == [3, 2, 3]
    assert sol.x[1, 1] == 0
    assert all(oracle.lstsq(A[i], b[i]).digits(sol.x[i]) >= 15 for i in range(3))


def test_nnls_on_small_integers():
    sol = lsq.nnls([[1, 0, 1], [2, -1, -2], [-1, -1, 2], [-2, 0, -2]], [-2, -1, -1, -1])
    assert (sol.rss, sol.x.tolist()) == (5, [0, 1, 0])


@pytest.mark.parametrize("units", [np.full(6, 1e-20), np.geomspace(1e-7, 1e9, 6)])
@pytest.mark.parametrize("bounds", [(0, np.inf), (-0.1, 0.1)])
def test_units_do_not_change_the_active_set(rng, units, bounds):
    A, b = rng.standard_normal((30, 6)), rng.standard_normal(30)
    plain = lsq.lstsq(A, b, bounds=bounds)
    scaled = lsq.lstsq(A * units, b, bounds=(bounds[0] / units, bounds[1] / units))
    assert plain.active.bounds.any()
    assert (scaled.active.bounds == plain.active.bounds).all()
    np.testing.assert_allclose(scaled.x * units, plain.x, rtol=1e-13)


def test_nnls_without_columns():
    sol = lsq.nnls(np.zeros((3, 0)), [1, 2, 2])
    assert (sol.x.shape, sol.rss) == ((0,), 9)


def test_vandermonde_on_the_simplex():
    A = np.vander(np.linspace(1, 2, 30), 9)
    b, eq = A @ np.arange(1, 10) / 45, (np.ones((1, 9)), np.ones(1))
    oracle.check(lsq.nnls(A, b, eq=eq), oracle.constrained(A, b, (0, np.inf), eq))
