"""Constrained solutions against exact enumeration and against the optimality conditions."""

import os
import pickle

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
from solve.optimality import check_optimal

import lsqcore as lsq

import oracle
from problems import response, spectrum


def draw_constraints(rng, kind, centre):
    n = len(centre)
    C, G = rng.standard_normal((1, n)), rng.standard_normal((3, n))
    choices = {
        "nonnegative": {"bounds": (0, np.inf)},
        "box": {"bounds": (centre - rng.uniform(0, 2, n), centre + rng.uniform(0, 2, n))},
        "eq": {"eq": (C, C @ centre)},
        "ineq": {"ineq": (G, G @ centre + rng.uniform(0, 1, 3))},
    }
    simple = {"bounds": (centre - 1, np.inf)}
    return choices.get(kind, choices["eq"] | choices["ineq"] | simple)


COLUMNWISE = ["x", "rss", "rel_error", "_multipliers", "_active"]
KINDS = ["nonnegative", "box", "eq", "ineq", "all"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("cond", [1, 1e4, 1e8, 1e12])
def test_against_enumeration(kernels, route, rng, kind, cond):
    for noise in (0, 1e-14, 1):
        A = spectrum(rng, 12, 4, cond)
        b, limits = response(rng, A, noise), draw_constraints(rng, kind, rng.standard_normal(4))
        sol = lsq.lstsq(A, b, **limits)
        oracle.check(sol, oracle.constrained(A, b, **limits))
        check_optimal(sol, A, b, **limits)


@pytest.mark.parametrize("option", ["weights", "ridge", "weight_matrix", "units", "x0", "tiny"])
@pytest.mark.parametrize("kind", KINDS)
def test_with_other_options(route, rng, kind, option):
    A = spectrum(rng, 12, 4, 1e9)
    b, limits = response(rng, A, 1e-9), draw_constraints(rng, kind, rng.standard_normal(4))
    choices = {"weights": rng.uniform(0, 1, 12), "ridge": 1e-15, "weight_matrix": np.eye(12) + 0.3}
    options = {option: choices[option]} if option in choices else {}
    if option in ("units", "tiny"):
        units = np.logspace(-100, 100, 4) if option == "units" else np.full(4, 1e-290)
        A = A * units
        limits = {
            name: (left / units, right / units) if name == "bounds" else (left * units, right)
            for name, (left, right) in limits.items()
        }
    x0 = rng.standard_normal(4) * 100 if option == "x0" else None
    exact = oracle.constrained(A, b, **limits, **options)
    oracle.check(lsq.lstsq(A, b, x0=x0, **limits, **options), exact)


@pytest.mark.parametrize("gap", [1e-4, 1e-8, 1e-11])
def test_nearly_parallel_equalities(kernels, rng, gap):
    A, b = rng.standard_normal((9, 5)), rng.standard_normal(9)
    C = rng.standard_normal(5) + gap * rng.standard_normal((3, 5))
    eq = C, C @ rng.standard_normal(5)
    oracle.check(lsq.lstsq(A, b, eq=eq), oracle.constrained(A, b, eq=eq))


def test_large_multipliers_beside_an_ill_conditioned_free_part(kernels, route, rng):
    A = np.column_stack([spectrum(rng, 20, 3, 1e10), rng.standard_normal(20)])
    b, eq = A @ [1, 2, 3, 1e5], (np.array([[1e-11, 2e-11, 0, 1]]), np.array([0.3]))
    oracle.check(lsq.lstsq(A, b, eq=eq), oracle.constrained(A, b, eq=eq))


def test_constraints_make_a_wide_problem_unique(kernels, rng):
    A, b, C = rng.standard_normal((3, 5)), rng.standard_normal(3), rng.standard_normal((2, 5))
    A[:, 4] = 0
    limits = {"eq": (C, np.ones(2)), "bounds": (-0.9, 9)}
    sol = lsq.lstsq(A, b, **limits)
    oracle.check(sol, oracle.constrained(A, b, **limits))
    assert (sol.null_space.shape, sol.cond < 1e3) == ((5, 2), True)


@pytest.mark.parametrize("seed", range(4))
def test_degenerate_integer_problems(kernels, seed):
    rng = np.random.default_rng(seed)
    for _ in range(int(os.environ.get("LSQCORE_EXAMPLES", 400))):
        m, n, p, q = rng.integers([0, 1, 0, 0], [7, 8, 3, 12])
        A, C, G = (rng.integers(-1, 2, (rows, n)) for rows in (m, p, q))
        A[:, rng.integers(n)] = A[:, 0] * rng.integers(-1, 2)
        b, point = rng.integers(-2, 3, m), rng.integers(-1, 2, n)
        room = rng.choice([0, 0, 1, np.inf, np.inf], (2, n))
        h = G @ point + rng.choice([0, 0, 0, 0, 0, 1, 1, -1], q)
        limits = {
            "bounds": (point - room[0], point + room[1]),
            "eq": (C, C @ point),
            "ineq": (G, h),
        }
        if rng.random() < 0.3:
            limits = {"bounds": (0, np.inf)}
        try:
            sol = lsq.lstsq(A, b, **limits)
        except lsq.InfeasibleError:
            box = np.transpose(limits["bounds"])
            assert scipy.optimize.linprog(np.zeros(n), G, h, C, C @ point, box).status == 2
        else:
            check_optimal(sol, A, b, **limits)


@pytest.mark.parametrize("shape", [(400, 60), (3000, 300), (40, 120), (90, 90)])
@pytest.mark.parametrize("kind", ["nonnegative", "box", "monotone", "cone", "simplex"])
@pytest.mark.parametrize("cond", [1, 1e7])
def test_larger_problems(rng, shape, kind, cond):
    m, n = shape
    A, b = spectrum(rng, m, n, cond), rng.standard_normal(m)
    limits = {
        "nonnegative": {"bounds": (0, np.inf)},
        "box": {"bounds": (-1, 0.5)},
        "monotone": {"ineq": (-np.diff(np.eye(n), axis=0), np.zeros(n - 1))},
        "cone": {"ineq": (rng.standard_normal((n + 20, n)), np.zeros(n + 20))},
        "simplex": {"bounds": (0, np.inf), "eq": (np.ones((1, n)), np.ones(1))},
    }[kind]
    sol = lsq.lstsq(A, b, **limits)
    check_optimal(sol, A, b, **limits)
    assert sol.rel_error < 1e-14
    warm = lsq.lstsq(A, b, x0=sol.x, **limits)
    check_optimal(warm, A, b, **limits)
    assert m < n or np.linalg.norm(warm.x - sol.x) <= 1e-15 * np.linalg.norm(sol.x)


@pytest.mark.parametrize("bounds", [(0, np.inf), (-0.01, 0.01), (0.5, 1), (-np.inf, np.inf)])
@pytest.mark.parametrize("kind", ["signed", "positive", "deficient", "sparse"])
def test_very_wide(rng, bounds, kind):
    A, b, w = (
        rng.standard_normal((12, 30_000)),
        300 * rng.standard_normal(12),
        rng.uniform(1, 2, 12),
    )
    A = {"positive": abs(A), "deficient": A[np.arange(12) // 2], "sparse": A * (A > 2)}.get(
        kind, A
    )[:, : 900 if bounds[1] < 9 else None]
    sol = lsq.lstsq(
        scipy.sparse.csr_array(A) if kind == "sparse" else A, b, weights=w, bounds=bounds
    )
    check_optimal(sol, A, b, bounds, weights=w)
    assert sol.rank == (6 if kind == "deficient" else 12)


def test_exact_zeros_in_an_exact_fit(route, rng):
    A, x = rng.integers(0, 9, (30, 8)), np.array([1, 0, 0, 2, 0, 3, 0, 0])
    sol = lsq.nnls(A, A @ x)
    assert (sol.x == x).all()
    assert (sol.active.bounds == np.where(x, 0, -1)).all()


def test_rounded_dependence_is_not_exploited(rng):
    celsius = rng.normal(15, 8, 200)
    A, b = np.column_stack([celsius * 0 + 1, celsius, celsius + 273.15]), rng.normal(celsius)
    sol = lsq.lstsq(A, b, bounds=([None, None, 0], None))
    assert sol.rank == 2
    assert abs(sol.x).max() < 1e3
    assert sol.rss == pytest.approx(lsq.lstsq(A, b).rss, rel=1e-12)


def decays(m, n):
    return np.exp(-np.linspace(0, 5, m)[:, None] / np.geomspace(0.1, 10, n))


@pytest.mark.parametrize(("m", "n"), [(200, 20), (64, 40), (20, 30)])
@pytest.mark.parametrize("noise", [1e-7, 1e-3])
def test_float32_decays_are_solved_as_stored(kernels, route, rng, m, n, noise):
    short = decays(m, n).astype(np.float32)
    A = short.astype(float)
    b = A @ rng.random(n) + noise * rng.standard_normal(m)
    sol, stack = lsq.nnls(short, b), lsq.nnls(np.stack([short] * 2), np.stack([b] * 2))
    assert sol.rank < 15

    # The exact fit of the free columns is the minimizer if it meets the conditions exactly.
    free = sol.x > 0
    exact = oracle.lstsq(A[:, free], b)
    G, c, _ = oracle.normal_equations(A, b)
    assert (exact.x > 0).all()
    assert (G[:, free] @ exact.x >= c).all()
    for x, rel_error in (sol.x, sol.rel_error), (stack.x[1], stack.rel_error[1]):
        assert not x[~free].any()
        assert exact.error(x[free]) <= rel_error <= 1e-14


@pytest.mark.parametrize("shape", [(100, 4), (40, 14)])
def test_a_rounded_float32_relation_is_not_exploited(route, rng, shape):
    A, b = rng.standard_normal(shape).astype(np.float32), rng.standard_normal(shape[0])
    A[:, -1] = A[:, 0] + A[:, 1]
    sol = lsq.lstsq(A, b, bounds=(-1e9, 1e9))
    assert abs(sol.x).max() < 10
    assert sol.rss == pytest.approx(lsq.lstsq(A, b).rss, rel=1e-6)


@pytest.mark.parametrize("rank_tol", [1e-6, 1e-9, None])
def test_a_stop_at_the_rank_tolerance_shows_in_rel_error(kernels, route, rng, rank_tol):
    A, x = decays(64, 40), rng.random(40)
    sol = lsq.nnls(A, A @ x, rank_tol=rank_tol)
    assert sol.rss > np.sum((A @ x * 2.0**-52) ** 2)
    assert sol.rel_error == np.inf


def test_constraints_that_agree_only_to_rounding():
    C = np.array([[1, 0, 0], [0, 1, 0], [1, 1, 0], [0.1, 0.1, 0]])
    assert lsq.lstsq(np.eye(3), [1, 1, 1], eq=(C, [0.1, 0.2, 0.3, 0.03])).x == pytest.approx(
        [0.1, 0.2, 1], rel=1e-15
    )
    sol = lsq.lstsq(np.eye(10), np.arange(10), bounds=(0.1, None), eq=(np.ones(10), 1))
    assert (sol.x == 0.1).all()


@pytest.mark.parametrize("spelling", ["eq", "ineq", "many ineq"])
def test_a_repeated_row_whose_right_sides_cancel(route, rng, spelling):
    """They differ by the rounding of |C||x|, which is far more than their own last digits."""
    for _ in range(30):
        A, x, c = rng.standard_normal((30, 6)), rng.standard_normal(6), rng.standard_normal(6)
        c -= (c @ x - 0.002) * x / (x @ x)
        b, d = A @ x + rng.standard_normal(30), sorted([c @ x, sum(c[::-1] * x[::-1])])
        copies = 4 if spelling == "many ineq" else 1
        limits = {"ineq": (np.array([c, -c] * copies), np.array([d[0], -d[1]] * copies))}
        limits = {"eq": (np.array([c, c]), np.array(d))} if spelling == "eq" else limits
        sol = lsq.lstsq(A, b, **limits)
        check_optimal(sol, A, b, **limits)
        assert oracle.constrained(A, b, eq=([c], d[:1])).digits(sol.x) >= 14


@pytest.mark.parametrize("noise", [0, 1])
def test_many_responses_and_stacks(rng, noise):
    A = rng.uniform(0, 1, (30, 5))
    b = A @ rng.dirichlet(np.full(5, 0.3), 3000).T + noise * rng.standard_normal((30, 3000))
    eq = np.ones(5), 1
    sol = lsq.nnls(scipy.sparse.csr_array(A), b, eq=eq)
    stack = lsq.nnls(np.stack([A] * 4), b[:, :4].T, eq=eq)
    assert (sol.multipliers.eq.shape, stack.multipliers.eq.shape) == ((1, 3000), (4, 1))
    assert (stack.active.bounds == sol.active.bounds[:, :4].T).all()
    np.testing.assert_allclose(stack.x, sol.x[:, :4].T, atol=1e-16)
    for c in (0, 1500, 2999):
        one = lsq.nnls(A, b[:, c], eq=eq)
        np.testing.assert_allclose(sol.x[:, c], one.x, atol=1e-16)
        assert sol.rss[c] == pytest.approx(one.rss, rel=1e-10)
    assert not pickle.loads(pickle.dumps(sol)).multipliers.bounds.flags.writeable


def test_complex_equalities(rng):
    A, C = (rng.standard_normal((m, 4)) + 1j * rng.standard_normal((m, 4)) for m in (9, 2))
    b, d = rng.standard_normal(9), np.array([1j, 2])
    sol = lsq.lstsq(A, b, eq=(C, d))
    assert abs(C @ sol.x - d).max() < 1e-14
    assert abs(A.conj().T @ (A @ sol.x - b) + C.conj().T @ sol.multipliers.eq).max() < 1e-13
    with pytest.raises(ValueError, match="not supported for complex"):
        lsq.nnls(A, b)


def test_bounds_far_below_the_data(route):
    sol = lsq.lstsq(np.eye(3), [1e40, -1e40, 1e40], bounds=(0, [1, 1, np.inf]))
    assert sol.x.tolist() == [1, 0, 1e40]
    assert sol.active.bounds.tolist() == [1, -1, 0]


@pytest.mark.parametrize("power", [390, 450])
def test_constraints_that_together_force_a_far_larger_solution(route, power):
    """The scale is guessed from one constraint at a time, and the squares would overflow."""
    units, size = 2.0 ** np.array([-176, -47, power]), 2.0**-400
    N, ends = np.array([[2, -1, 2], [2, 2, -2], [1, -1, -2]]) * units, np.array([2, 4, -1]) * size
    bounds = np.array([[-np.inf, 0, -np.inf], [2, 2, np.inf]]) * size / units
    options = {"ridge": [0, 1e24, 2.0**955], "bounds": tuple(bounds)}
    options |= {"eq": (N[:1], ends[:1]), "ineq": (N[1:], ends[1:])}
    A, b = np.zeros((2, 3)), np.zeros(2)
    assert oracle.constrained(A, b, **options).digits(lsq.lstsq(A, b, **options).x) >= 14


def test_a_bound_far_above_the_data(route):
    A, b, bounds = np.array([[1, -1], [0, 1], [1, 0]]), np.ones(3), ([1e200, 0], np.inf)
    oracle.check(lsq.lstsq(A, b, bounds=bounds), oracle.constrained(A, b, bounds))


@pytest.mark.parametrize(
    "limits",
    [
        {"eq": ([[1, 1], [2, 2]], [1, 2 + 1e-12])},
        {"eq": ([1, 1], -1e-30), "bounds": (0, None)},
        {"ineq": ([[1, 0], [-1, 1], [0, -1]], [0, 0, -1])},
        {"ineq": ([0, 0], -1)},
    ],
)
def test_infeasible(kernels, limits):
    with pytest.raises(lsq.InfeasibleError, match="contradict"):
        lsq.lstsq(np.eye(2), np.ones(2), **limits)


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"bounds": ([0, 2], 1)}, r"bounds leave no room for x\[1\]"),
        ({"bounds": (0, [1, np.nan])}, r"bounds: hi\[1\] is NaN"),
        ({"bounds": ([0, 0, 0], 1)}, r"bounds: lo must be a number or have shape \(2,\)"),
        ({"bounds": 0}, "bounds must be a pair"),
        ({"eq": ([[1, np.inf]], [1])}, r"eq: C\[0, 1\]"),
        ({"eq": ([[1, 1, 1]], [1])}, r"eq: C must have shape \(p, 2\)"),
        ({"ineq": ([[1, 1]], [np.nan])}, r"ineq: h\[0\] is NaN"),
        ({"ineq": ([[1, 1]], [1, 2])}, "ineq: h must be"),
        ({"bounds": (0, 1), "x0": [1, 2, 3]}, "x0 must have the shape of x"),
        ({"bounds": (0, 1), "x0": [1, np.nan]}, r"x0\[1\] is NaN"),
        ({"bounds": (0, 1), "method": "qr"}, "not supported with constraints"),
        ({"bounds": (0, 1), "weights": [1, np.nan]}, r"weights\[1\] is NaN"),
    ],
)
def test_errors_name_the_argument(limits, message):
    with pytest.raises(ValueError, match=message):
        lsq.lstsq(np.eye(2), np.ones(2), **limits)


@pytest.mark.parametrize("cond", [1, 1e4, 1e9])
@pytest.mark.parametrize("ridge", [0.0, 0.3])
@pytest.mark.parametrize(
    "bounds", [(0, np.inf), ([-np.inf, 0.25, -0.5, 1e-310], [0.5, 0.25, np.inf, 1])]
)
def test_responses_in_lanes(kernels, route, rng, cond, ridge, bounds):
    """Among them are a zero, exact and near fits, a vertex and one that needs scaling."""
    A = np.round(spectrum(rng, 9, 4, cond) * 2**40) / 2**40
    B = A @ rng.standard_normal((4, 19)) + rng.standard_normal((9, 19)) * (np.arange(19) > 2)
    B[:, 3], B[:, 9], B[:, 10] = 0, A @ [0, 0.25, 2, 0], -np.linalg.pinv(A).sum(axis=0)
    B[:, 11] *= 1e-200 if route == "chunked" else 1
    sol = lsq.lstsq(A, B, bounds=bounds, ridge=ridge)
    for c, b in enumerate(B.T):
        one = sol.replace(**{name: getattr(sol, name)[..., [c]] for name in COLUMNWISE}).as_vector()
        oracle.check(one, oracle.constrained(A, b, bounds=bounds, ridge=ridge))
        check_optimal(one, A, b, bounds, ridge=ridge)


def test_many_responses_agree_with_single_ones(kernels, rng):
    A = np.exp(-(np.subtract.outer(np.linspace(0, 1, 60), rng.random(20)) ** 2) * 70)
    A += 0.02 * rng.random(A.shape)
    B = A @ np.maximum(rng.standard_normal((20, 300)), 0) + 0.01 * rng.standard_normal((60, 300))
    singles = [lsq.nnls(A, b) for b in B.T]
    for sol in lsq.nnls(A, B), lsq.Gram().update(A, B).solve(bounds=(0, None)):
        np.testing.assert_allclose(sol.x.T, [one.x for one in singles], 3e-16)
        np.testing.assert_allclose(sol.rss, [one.rss for one in singles], 1e-14)
        assert sol.rel_error.max() < 1e-15


@pytest.mark.parametrize("kind", KINDS)
def test_members_of_a_stack(kernels, rng, kind):
    """Among them are an ill-conditioned one, a deficient one and one that needs scaling."""
    A, b = rng.standard_normal((2, 3, 9, 4)), rng.standard_normal((2, 3, 9, 2))
    weights, limits = rng.uniform(0, 2, (2, 3, 9)), draw_constraints(rng, kind, np.ones(4))
    A[0, 1], A[0, 2, :, 3], A[1, 0, :, 2] = spectrum(rng, 9, 4, 1e11), A[0, 2, :, 0], 1e-200
    sol = lsq.lstsq(A, b, weights=weights, **limits)
    assert sol.rank.tolist() == [[4, 4, 3], [4, 4, 4]]
    assert sol.null_space[0, 2].shape == (4, 1)
    for i in np.ndindex(2, 3):
        one = lsq.lstsq(A[i], b[i], weights=weights[i], **limits)
        for name in COLUMNWISE:
            np.testing.assert_array_equal(getattr(sol, name)[i], getattr(one, name))
    with pytest.raises(lsq.InfeasibleError):
        lsq.nnls(A, b, eq=(np.ones((1, 4)), -1))


def test_a_zero_response(route, rng):
    for _ in range(10):
        A, b = rng.standard_normal((4, 2)), np.zeros(4)
        assert not lsq.nnls(A, b, x0=[0.3, 0.7]).x.any()
        for bound in (1e-200, 1e-290):
            A, bounds = spectrum(rng, 4, 2, 1e10), ([bound, -np.inf], np.inf)
            oracle.check(lsq.lstsq(A, b, bounds=bounds), oracle.constrained(A, b, bounds=bounds))


@pytest.mark.parametrize("shape", [(10, 3), (200, 90), (5, 200)])
@pytest.mark.parametrize("unit", [1, 1e15, 1e30])
def test_a_far_start_on_dependent_columns(rng, shape, unit):
    A, b = unit * rng.standard_normal(shape), rng.standard_normal(shape[0])
    A[:, 1], options = 2 * A[:, 0], {"bounds": (-1, 1), "x0": np.ones(shape[1])}
    cold, sol = lsq.lstsq(A, b, bounds=(-1, 1)), lsq.lstsq(A, b, **options)
    assert np.sum((A @ sol.x - b) ** 2) == pytest.approx(cold.rss, rel=1e-10, abs=1e-24)
    assert sol.rss == pytest.approx(cold.rss, rel=1e-10, abs=1e-24)
    np.testing.assert_allclose(lsq.lstsq(A[None], b[None], **options).x[0], sol.x, rtol=1e-14)


@pytest.mark.parametrize("shape", [(60, 40), (300, 70), (12, 40)])
def test_many_equalities_have_the_last_digits(kernels, rng, shape):
    """The residual is orthogonal to A, so that the minimizer is known exactly."""
    (m, n), p = shape, 30
    half, C = rng.integers(-9, 10, (m, n)), rng.integers(-9, 10, (p, n))
    x, noise = rng.integers(1, 99, n), rng.integers(-99, 100, m)
    A, C = np.vstack([half, half]), np.vstack([C, C[:1]])
    sol = lsq.lstsq(A, A @ x + np.r_[noise, -noise], eq=(C, C @ x))
    assert np.array_equal(sol.x, x)
    assert sol.rss == pytest.approx(2 * noise @ noise, rel=1e-14)
