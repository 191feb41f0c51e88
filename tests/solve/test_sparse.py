"""Large sparse problems, built in integers around a known solution.

Each row occurs twice, with opposite residuals, which makes Aᵀr exactly zero however large they are.
"""

import os
import pickle
import signal
import threading
import time
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.linalg import norm
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import lsqcore as lsq
from lsqcore._core import limits
from lsqcore._solve.sparse import system

import oracle
from problems import SPARSE_ROUTES, spectrum


def picks(n, columns):
    return sp.eye_array(n, format="csr")[columns]


def band(rng, n, order=2):
    return sp.vstack([picks(n, np.arange(0, n, 7)), 1000 * lsq.difference(n, order)])


def grid(rng, n, order=1, axes=2):
    shape = (round(n ** (1 / axes)),) * axes
    L = lsq.difference(shape, order)
    return sp.vstack([picks(L.shape[1], rng.permutation(L.shape[1])[: max(9, n // 50)]), L])


def incidence(n, first, second):
    return picks(n, first) - picks(n, second)


def network(rng, n):
    """Levelling lines between points that are near each other, in a shuffled numbering."""
    first = np.r_[: n - 1, rng.integers(n - 30, size=n)]
    second, names = first + np.r_[np.ones(n - 1, int), rng.integers(2, 30, n)], rng.permutation(n)
    return incidence(n, names[first], names[second])


def graph(rng, n):
    return sp.vstack([network(rng, n), picks(n, [0])])


def scattered(rng, n):
    rows, columns = np.repeat(np.arange(4 * n), 5), rng.integers(n, size=20 * n)
    A = sp.csr_array((rng.integers(1, 9, 20 * n) * rng.choice([-1.0, 1], 20 * n), (rows, columns)))
    return sp.vstack([A, sp.eye_array(n)])


PATTERNS = {"band": band, "grid": grid, "graph": graph, "scattered": scattered}
PATTERNS |= {"plate": lambda rng, n: grid(rng, n, 2), "solid": lambda rng, n: grid(rng, n, 1, 3)}


def with_near_twin(A, power):
    """The last column becomes 2**power times the first, plus itself."""
    n = A.shape[1]
    return A @ (sp.eye_array(n) + sp.csr_array(([2.0**power], ([0], [n - 1])), shape=(n, n)))


def check(rng, B, x=None, rank=None, residual=1e3, **options):
    """Solve for [B; B], and compare with x and with the exact rss."""
    B, n = sp.csr_array(B), B.shape[1]
    x = rng.integers(-99, 100, n) * 1.0 if x is None else x
    r, A = rng.integers(-9, 10, B.shape[0]) * residual, sp.vstack([B, B], "csr")
    sol = lsq.lstsq(A, A @ x + np.r_[r, -r], **options)
    lengths = sp.linalg.norm(A, axis=0)
    assert norm((sol.x - x) * lengths) <= min(1e-14, sol.rel_error) * norm(x * lengths)
    assert sol.rss == pytest.approx(2 * np.sum(r * r), rel=1e-13, abs=0)
    assert sol.rank == (n if rank is None else rank) or (rank and "iteration" in sol.method)
    assert sol.method.startswith("sparse")
    return sol


@pytest.mark.parametrize(
    ("pattern", "route"),
    [
        ("band", "float band"),
        ("grid", "float fronts"),
        ("plate", "float fronts"),
        ("graph", "float fronts"),
        ("solid", "quick iteration"),
        ("scattered", "quick iteration"),
    ],
)
def test_a_hundred_thousand_unknowns(rng, pattern, route):
    sol = check(rng, PATTERNS[pattern](rng, 105_000), residual=1e6)
    assert sol._route == route
    assert sol.rel_error < 1e-15


@pytest.mark.parametrize("pattern", ["band", "grid", "graph", "scattered"])
def test_a_hidden_singular_value(rng, pattern):
    """The response hardly excites it, so an iteration would stop without it."""
    power = {"band": 29, "grid": 37, "graph": 33, "scattered": 37}[pattern]
    B = with_near_twin(PATTERNS[pattern](rng, 100_000), power)
    x = rng.integers(-99, 100, B.shape[1]) * 1.0
    x[0], x[-1] = 5 - 2.0**power, 1
    assert 1e10 < check(rng, B, x).cond < 1e13


def test_a_small_singular_value_that_shows_in_the_last_step(force, rng):
    force("iteration")
    for cond in 10.0 ** np.linspace(6, 11.5, 40):
        A = spectrum(rng, 250, 2, cond)
        b = A @ rng.standard_normal(2)
        assert oracle.lstsq(A, b).digits(lsq.lstsq(sp.csr_array(A), b).x) >= 14


@pytest.mark.parametrize("scattered_lines", [0, 3000])
@pytest.mark.parametrize(("n", "offsets"), [(9001, [1, 97, 6000]), (700, range(1, 80, 2))])
def test_whole_diagonals_beside_other_entries(force, rng, n, offsets, scattered_lines):
    force("iteration")
    lines = [incidence(n, np.arange(n - d), np.arange(d, n)) for d in offsets]
    lines += [incidence(n, *rng.integers(n, size=(2, scattered_lines))), picks(n, np.r_[:n:5])]
    B = sp.vstack(lines)
    weights = np.tile(rng.uniform(1, 9, B.shape[0]), 2)
    x, r = rng.integers(-99, 100, n), rng.integers(-9, 10, B.shape[0])
    A = sp.vstack([B, B], "csr")
    sol = lsq.lstsq(A, A @ x + np.r_[r, -r], weights=weights)
    assert norm(sol.x - x) < 1e-15 * norm(x)


@pytest.mark.parametrize("order", [3, 4, 6])
def test_a_band_whose_float_factor_overflows(order):
    n = 20_000
    y = np.polyval(np.ones(order), np.arange(n) / 2**14).astype(np.float32).astype(float)
    L = lsq.difference(n, order)
    for ridge in 10.0 ** np.arange(12, 18):
        sol = lsq.lstsq(sp.eye_array(n), y, ridge=ridge, penalty=L)
        assert abs(sol.x - y).max() < 1e-6  # The penalty leaves a polynomial alone.
        passband = ridge ** (-0.5 / order) / (2 * order * np.sin(np.pi / 2 / order))
        assert sol.edf == pytest.approx(n * passband + order / 2, rel=0.01)


def test_a_row_of_rounding_noise_does_not_widen_the_row_space(rng, force):
    force("quick iteration")
    A = sp.random_array((60, 900), density=0.1, rng=rng, format="csr")
    x = A.T @ rng.standard_normal(60)
    noise = sp.random_array((1, 900), density=0.01, rng=rng) * 1e-16
    A = sp.vstack([A, A[:2], noise], format="csr")
    assert norm(lsq.lstsq(A, A @ x).x - x) < 1e-13 * norm(x)


def test_a_singular_iteration_is_kept_if_faint_rows_add_no_direction(rng, force):
    force("iteration")
    B, x = network(rng, 50), centred(rng, np.zeros(50, int))
    A = sp.vstack([B, B[:3] * 2.0**-36])
    sol = lsq.lstsq(A, A @ x)
    assert sol.method == "sparse iteration"
    assert norm(sol.x - x) < 1e-14 * norm(x)


def test_a_singular_iteration_gives_way_if_faint_rows_fix_a_direction(force):
    rng = np.random.default_rng(0)
    A = sp.random_array((30, 43), density=0.2, rng=rng) * 2.0 ** rng.integers(-5, 6, 43)
    b = rng.standard_normal(30)
    x = lsq.lstsq(A.toarray(), b).x
    force("iteration")
    assert norm(lsq.lstsq(A, b, ridge=1e-28).x - x) < 1e-14 * norm(x)


def test_a_tiny_ridge_leaves_twin_columns_equal(force):
    rng = np.random.default_rng(3)
    A = rng.standard_normal((56, 16)) * 2.0 ** rng.integers(-20, 21, 16)
    j = np.argmax(abs(A).sum(axis=0))
    A[:, j - 1] = A[:, j]
    force("float fronts")
    x = lsq.lstsq(sp.csr_array(A), rng.standard_normal(56), ridge=1e-16).x
    assert x[j - 1] == pytest.approx(x[j], rel=1e-14, abs=0)


def test_a_rotation_that_no_pivot_shows(rng):
    """Distances in a plane leave two shifts and a rotation free, the last only up to rounding."""
    side = 40
    points = np.mgrid[:side, :side].reshape(2, -1).T + rng.uniform(-0.3, 0.3, (side**2, 2))
    grid = np.arange(side**2).reshape(side, side)
    starts = np.r_[grid[:-1].ravel(), grid[:, :-1].ravel(), grid[:-1, :-1].ravel()]
    ends = np.r_[grid[1:].ravel(), grid[:, 1:].ravel(), grid[1:, 1:].ravel()]
    lines = picks(side**2, starts) - picks(side**2, ends)
    A = sp.hstack([sp.diags_array(along) @ lines for along in (lines @ points).T], format="csr")
    b = rng.standard_normal(A.shape[0])
    double, single = lsq.lstsq(A, b), lsq.lstsq(A.astype(np.float32), b)
    assert double.rank == single.rank == 2 * side**2 - 3
    assert norm(single.x - double.x) < 1e-4 * norm(double.x)


def test_gcv_on_a_short_band_takes_the_band(rng):
    y = np.sin(np.arange(1000) / 50) + rng.normal(0, 0.3, 1000)
    L = lsq.difference(1000, 2)
    assert lsq.lstsq(sp.eye_array(1000), y, ridge="gcv", penalty=L).method.endswith("band")
    with_sum = sp.vstack([sp.eye_array(410), np.ones((1, 410))])
    sol = lsq.lstsq(with_sum, y[:411], ridge="gcv", penalty=L[:408, :410])
    assert not sol.method.startswith("sparse")


def test_a_response_that_no_column_explains():
    n = 30_000
    twice, b = sp.vstack([sp.eye_array(n)] * 2, "csr"), np.repeat([1.0, -1.0], n)
    for A, eq in (twice, None), (aslinearoperator(twice), None), (twice, (picks(n, [7]), [0])):
        sol = lsq.lstsq(A, b, eq=eq)
        assert (sol.x.any(), sol.rss) == (False, 2 * n)
    assert not lsq.lstsq(lsq.difference(n).T, np.ones(n)).x.any()


def test_a_band_with_many_small_singular_values(rng):
    B = sp.vstack([picks(100_000, np.r_[:100_000:10_000, 99_999]), lsq.difference(100_000, 3)])
    sol = check(rng, B)
    assert 1e10 < sol.cond < 1e13
    assert sol._route == "precise band"


@pytest.mark.parametrize("route", SPARSE_ROUTES)
@pytest.mark.parametrize("pattern", PATTERNS)
def test_every_route(kernels, force, rng, route, pattern):
    force(route)
    for n in 50, 730:
        check(rng, PATTERNS[pattern](rng, n), residual=rng.choice([0, 1e6]))


@pytest.mark.parametrize("pattern", ["band", "grid", "scattered"])
def test_a_dense_row_a_dense_column_and_empty_ones(rng, pattern):
    B = PATTERNS[pattern](rng, 100_000)
    B = sp.hstack([rng.integers(1, 5, (B.shape[0], 1)), B, sp.csr_array((B.shape[0], 3))])
    n = B.shape[1]
    dense = np.r_[rng.integers(1, 5, n - 3), 0, 0, 0]
    B = sp.vstack([sp.csr_array((2, n)), B, dense[None]])
    check(rng, B, rng.integers(-99, 100, n) * (dense > 0) * 1.0, rank=n - 3)


def centred(rng, parts):
    """Integers that sum to zero in each part."""
    x = rng.integers(-99, 100, len(parts)) * 1.0
    x[np.unique(parts, return_index=True)[1]] -= np.bincount(parts, x)
    return x


@pytest.mark.parametrize(("count", "n"), [(1, 100_000), (5, 20_000), (2000, 50)])
def test_free_networks_get_the_least_norm(rng, count, n):
    B = sp.block_diag([network(rng, n) for _ in range(count)], "csr")
    parts = connected_components(B.T @ B)[1]
    sol = check(rng, B, centred(rng, parts), rank=count * (n - 1))
    if count < 10:
        N = pickle.loads(pickle.dumps(sol)).null_space
        np.testing.assert_allclose(N.T @ N, np.eye(count), atol=1e-13)
        assert abs(B @ N).max() < 1e-15


def test_a_dense_row_fixes_one_part_of_a_free_network(rng):
    B = sp.block_diag([network(rng, 30_000), network(rng, 1000)])
    parts = np.repeat([0, 1], [30_000, 1000])
    check(rng, sp.vstack([B, (parts == 0)[None] * 1.0]), centred(rng, parts) + (parts == 0), 30_999)


def test_a_singular_matrix_that_no_factor_fits(rng):
    B = sp.csr_array(scattered(rng, 100_000))
    B = sp.hstack([B, B[:, [0]] + 2 * B[:, [1]]])
    x = rng.integers(-99, 100, 100_001) * 1.0
    x[-1] = x[0] + 2 * x[1]
    assert check(rng, B, x, rank=100_000).rank is None


@pytest.mark.parametrize("pattern", ["grid", "scattered"])
@pytest.mark.parametrize("repeated", [False, True])
def test_wide(rng, pattern, repeated):
    A = sp.csr_array(PATTERNS[pattern](rng, 30_000).T)
    x, r = A.T @ rng.integers(-9, 10, A.shape[0]), np.zeros(A.shape[0] + repeated)
    if repeated:
        A, r[0], r[-1] = sp.vstack([A, A[[0]]], "csr"), 5, -5
    sol = lsq.lstsq(A, A @ x + r)
    assert norm(sol.x - x) <= 1e-14 * norm(x)
    assert sol.rss == pytest.approx(r @ r, rel=1e-13)
    assert sol.rank in (None, A.shape[0] - repeated)


def test_units_weights_and_several_responses(rng):
    B = sp.csr_array(grid(rng, 30_000))
    (m, n), w = B.shape, rng.integers(1, 9, B.shape[0]) * 2.0**-400
    units, X = 2.0 ** rng.integers(-600, 600, n), rng.integers(-99, 100, (n, 3)) * 1.0
    A, R = sp.vstack([B, B, picks(n, [0]) * np.nan], "csr"), rng.integers(-9, 10, (m, 3))
    b = A @ X + np.vstack([R, -R, np.zeros(3)])
    sol = lsq.lstsq(A @ sp.diags_array(units), b, weights=np.r_[w, w, 0])
    assert norm(sol.x * units[:, None] - X) <= 1e-15 * norm(X)
    np.testing.assert_allclose(sol.rss, 2 * w @ (R * R), rtol=1e-13)


@pytest.mark.parametrize("kind", ["ridge", "vector", "penalty"])
@pytest.mark.parametrize("as_operator", [False, True])
def test_penalties(rng, kind, as_operator):
    """With A = I, the residual is the gradient of the penalty."""
    n = 40_000
    x, L = rng.integers(-99, 100, n) * 1.0, lsq.difference((200, 200))
    ridge = rng.integers(0, 4, n) if kind == "vector" else 4
    r = ridge * (L.T @ (L @ x) if kind == "penalty" else x)
    A = aslinearoperator(sp.eye_array(n)) if as_operator else sp.eye_array(n)
    sol = lsq.lstsq(A, x + r, ridge=ridge, penalty=L if kind == "penalty" else None)
    assert norm(sol.x - x) <= min(sol.rel_error, 1e-14) * norm(x)
    assert sol.rss == pytest.approx(r @ r, rel=1e-13)
    if not as_operator:
        waves = 4 * np.sin(np.pi * np.arange(200) / 400) ** 2
        spectrum = np.add.outer(waves, waves) if kind == "penalty" else np.ones(n)
        assert sol.edf == pytest.approx(np.sum(1 / (1 + ridge * spectrum)), rel=1e-6)


def test_gcv_agrees_with_a_search_by_the_spectrum(rng):
    from scipy.fft import dct

    n = 30_000
    y = np.sin(np.linspace(0, 20, n)) + rng.standard_normal(n)
    waves, z = 4 * np.sin(np.pi * np.arange(n) / (2 * n)) ** 2, dct(y, norm="ortho")

    def score(ridge):
        removed = ridge * waves / (1 + ridge * waves)
        return np.sum((removed * z) ** 2) / removed.sum() ** 2

    sol = lsq.lstsq(sp.eye_array(n), y, ridge="gcv", penalty=lsq.difference(n))
    assert score(sol.ridge) <= min(map(score, np.geomspace(1, 1e9, 400))) * (1 + 1e-8)


def test_complex(rng):
    B = sp.csr_array(grid(rng, 10_000))
    B = B + 1j * sp.csr_array((rng.integers(-1, 2, B.nnz), B.indices, B.indptr), B.shape)
    x, r = (rng.integers(-9, 10, (size, 2)) @ [1, 1j] for size in B.shape[::-1])
    A = sp.vstack([B, B])
    for matrix in A, aslinearoperator(A):
        sol = lsq.lstsq(matrix, A @ x + np.r_[r, -r])
        assert norm(sol.x - x) <= 1e-14 * norm(x)


@pytest.mark.parametrize("kind", ["pins", "sum", "ties", "repeated"])
def test_equalities(rng, kind):
    """Further rows equal to C have the residual λ, which its multipliers then have to balance."""
    n = 40_000
    B, x = network(rng, n), rng.integers(-99, 100, n) * 1.0
    C = {
        "pins": picks(n, np.arange(0, n, 9)),
        "sum": np.ones((1, n)),
        "ties": sp.vstack([incidence(n, np.arange(500), np.arange(1, 501)), picks(n, [0])]),
        "repeated": picks(n, [3, 3, 7]),
    }[kind]
    r, multipliers = rng.integers(-9, 10, B.shape[0]), rng.integers(-9, 10, C.shape[0])
    A = sp.vstack([B, B, sp.csr_array(C)])
    sol = lsq.lstsq(A, A @ x + np.r_[r, -r, multipliers], eq=(C, C @ x))
    assert norm(sol.x - x) <= 1e-14 * norm(x)
    assert sol.rel_error < 1e-14
    np.testing.assert_allclose(C.T @ sol.multipliers.eq, C.T @ multipliers, atol=1e-8)


def test_a_datum_for_a_free_network(rng):
    B, x = network(rng, 30_000), centred(rng, np.zeros(30_000, int))
    sol = lsq.lstsq(B, B @ x, eq=(np.ones(30_000), 30_000))
    assert norm(sol.x - x - 1) <= 1e-14 * norm(x)
    assert sol.rank == 29_999
    with pytest.raises(lsq.InfeasibleError):
        lsq.lstsq(B, B @ x, eq=(picks(30_000, [3, 3]), [1, 2]))


@pytest.mark.parametrize("pattern", ["band", "grid", "scattered"])
def test_threads_and_factor_change_nothing(rng, pattern):
    A = sp.csr_array(PATTERNS[pattern](rng, 60_000))
    b, found = rng.standard_normal(A.shape[0]), []
    for count in 1, 2, 5:
        with lsq.threads(count):
            found.append(lsq.lstsq(A, b).x)
    assert found[0].tobytes() == found[1].tobytes() == found[2].tobytes()
    factored = lsq.factor(A)
    A.data[:] = np.nan
    for kept in factored, pickle.loads(pickle.dumps(factored)):
        assert norm(kept.solve(b).x - found[0]) <= 1e-16 * norm(found[0])
        assert kept.rank == A.shape[1]


def test_an_operator_gets_the_least_norm_and_an_honest_error(rng):
    B, w = network(rng, 300), rng.integers(1, 5, 599)
    x, r = centred(rng, np.zeros(300, int)), rng.integers(-9, 10, 599)
    A = sp.vstack([B, B, B[[0]]])
    sol = lsq.lstsq(aslinearoperator(A), A @ x + np.r_[r, -r, np.nan], weights=np.r_[w, w, 0])
    assert norm(sol.x - x) <= min(sol.rel_error, 1e-13) * norm(x)
    assert (sol.rank, sol.rss) == (None, pytest.approx(2 * w @ (r * r), rel=1e-13))


def test_bad_operators(rng):
    M, b = rng.standard_normal((9, 4)), np.ones(9)
    for A, error, message in [
        (LinearOperator((9, 4), M.dot), TypeError, "needs rmatvec"),
        (LinearOperator((9, 4), M.dot, (2 * M).T.dot), ValueError, "not the adjoint"),
        (aslinearoperator(M * np.nan), ValueError, "NaN or inf"),
    ]:
        with pytest.raises(error, match=message):
            lsq.lstsq(A, b)
    with pytest.raises(ValueError, match="not supported with an operator"):
        lsq.nnls(aslinearoperator(M), b)
    with pytest.raises(ValueError, match=r"b\[2\] is NaN"):
        lsq.lstsq(aslinearoperator(M), np.where(np.arange(9) == 2, np.nan, b))


def test_refusals(rng):
    A, b = sp.eye_array(50_000, format="csr"), np.ones(50_000)
    for options in {"bounds": (0, 1)}, {"ineq": (np.ones(50_000), 1)}, {"method": "qr"}:
        with pytest.raises(ValueError, match="needs a dense factor"):
            lsq.lstsq(A, b, **options)
    A.data[7] = np.inf
    with pytest.raises(ValueError, match=r"A\[7, 7\]"):
        lsq.lstsq(A, b)


def test_a_factor_that_would_not_fit_is_never_allocated(rng, monkeypatch):
    monkeypatch.setattr(system, "physical_memory", lambda: 6e7 / limits.SPARSE_FACTOR_SHARE)
    B = sp.vstack([grid(rng, 50_000, 1, 3), 4 * sp.eye_array(37**3)])
    tracemalloc.start()
    factored = lsq.factor(B)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert factored.solve(np.ones(B.shape[0])).method.endswith("iteration")
    assert peak < 6e7


def test_an_iteration_that_falls_short_raises(rng, monkeypatch, capsys):
    monkeypatch.setattr(system, "physical_memory", lambda: 1)
    A = sp.vstack([picks(24_000, [0, -1]), lsq.difference(24_000, 2)])
    with pytest.raises(lsq.ConvergenceError, match="did not converge") as caught:
        lsq.lstsq(A, rng.standard_normal(24_000), progress=True)
    best = pickle.loads(pickle.dumps(caught.value)).solution
    assert (best.x.shape, best.rel_error) == ((24_000,), np.inf)
    assert "steps" in capsys.readouterr().err


def test_a_million_point_smoother_is_lean(rng):
    n = 1_000_000
    A, L, y = sp.eye_array(n, format="csr"), lsq.difference(n, 2), rng.standard_normal(n)
    tracemalloc.start()
    sol = lsq.lstsq(A, y, ridge=1e4, penalty=L)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert abs(sol.x - y + 1e4 * (L.T @ (L @ sol.x))).max() < 1e-10
    assert peak < 3e8


@pytest.mark.parametrize("route", ["precise fronts", "iteration"])
def test_ctrl_c(rng, force, route, request):
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    force(route)
    A = sp.csr_array(grid(rng, 200_000, 3, 3))
    timer = threading.Timer(1.0, os.kill, [os.getpid(), signal.SIGINT])
    start = time.monotonic()
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        lsq.lstsq(A, np.ones(A.shape[0]))
    assert time.monotonic() - start < 5


@pytest.mark.parametrize("residual", [0, 1, 2.0**20])
def test_the_error_of_a_singular_operator_counts_its_null_space(rng, residual):
    for bits in range(0, 16, 3):
        B, C = rng.integers(-9, 10, (30, 12)), rng.integers(-9, 10, (12, 25))
        half = (B * 2.0 ** -np.linspace(0, bits, 12).round()) @ C
        x, r = C.T @ rng.integers(-9, 10, 12), residual * rng.integers(-9, 10, 30)
        A, order = np.vstack([half, half]), rng.permutation(60)
        sol = lsq.lstsq(aslinearoperator(A[order]), (A @ x + np.r_[r, -r])[order])
        assert norm(sol.x - x) <= sol.rel_error * norm(x)
        assert residual or norm(sol.x - x) <= 1e-14 * 2**bits * norm(x)


def test_the_error_of_an_operator_in_float32(rng):
    A, x = rng.integers(-9, 10, (60, 20)).astype("f4"), rng.integers(-9, 10, 20)
    short = LinearOperator(A.shape, lambda v: A @ v.astype("f4"), lambda v: v.astype("f4") @ A)
    sol = lsq.lstsq(short, A @ x + 1 / 3)
    exact = lsq.lstsq(A, A @ x + 1 / 3).x
    assert norm(sol.x - exact) <= min(sol.rel_error, 1e-6) * norm(exact)


def test_block_sums_alone_fix_a_long_smooth_curve(rng):
    """The second differences leave a line free, and their κ is about 10⁹."""
    n = 50_000
    x, L = rng.integers(-99, 100, n) * 1.0, lsq.difference(n, 2)
    C = sp.csr_array((np.ones(n), (np.arange(n) // 5000, np.arange(n))))
    r = rng.integers(-9, 10, n - 2)
    sol = lsq.lstsq(sp.vstack([L, L]), np.r_[L @ x + r, L @ x - r], eq=(C, C @ x))
    assert norm(sol.x - x) <= min(sol.rel_error, 1e-14) * norm(x)


def stencil_rows(rng, n, offsets):
    """Runs of shifted rows, some broken by another value, a missing entry or a missing row."""
    entries = rng.integers(1, 9, len(offsets)) * 1.0
    B = sp.diags_array(entries, offsets=offsets, shape=(n - offsets[-1], n), format="csr")
    B.data[rng.integers(B.nnz, size=6)] = [0, 0, 0, 11, 12, 13]
    B.eliminate_zeros()
    return B[np.delete(np.arange(B.shape[0]), rng.integers(B.shape[0], size=3))]


@pytest.mark.parametrize("route", SPARSE_ROUTES)
@pytest.mark.parametrize("offsets", [[0, 1], [0, 1, 2], [0, 2, 5, 6], list(range(19))])
def test_broken_stencils_with_weights(kernels, force, rng, route, offsets):
    force(route)
    n = 1500
    B = sp.vstack([stencil_rows(rng, n, offsets), 9 * sp.eye_array(n)])
    x, r = rng.integers(-99, 100, n), rng.integers(-9, 10, B.shape[0]) * 2.0**30
    A, w = sp.vstack([B, B], "csr"), rng.uniform(1, 9, B.shape[0])
    sol = lsq.lstsq(A, A @ x + np.r_[r, -r], weights=np.r_[w, w])
    assert norm(sol.x - x) < 1e-15 * norm(x)
    assert sol.rss == pytest.approx(2 * w @ (r * r), rel=1e-13)


def test_rows_of_every_short_length(kernels, force, rng):
    force("iteration")
    lengths, n = rng.integers(0, 16, 5000), 700
    places = np.repeat(np.arange(5000), lengths), rng.integers(n, size=lengths.sum())
    B, w = sp.csr_array((rng.integers(1, 9, lengths.sum()), places)), rng.uniform(1, 9, 5000)
    x, r, A = rng.integers(-99, 100, n), rng.integers(-9, 10, 5000), sp.vstack([B, B], "csr")
    sol = lsq.lstsq(A, A @ x + np.r_[r, -r], weights=np.r_[w, w])
    assert norm(sol.x - x) < 1e-15 * norm(x)


@pytest.mark.parametrize("pattern", ["band", "grid", "scattered"])
@pytest.mark.parametrize("ridge", [1e-9, 1e-3, 30.0])
def test_a_ridge_bounds_the_condition_but_is_not_reported_as_it(rng, pattern, ridge):
    A = sp.csr_array(PATTERNS[pattern](rng, 900))
    (m, n), b = A.shape, rng.standard_normal(A.shape[0])
    whole = sp.vstack([A, sp.eye_array(n)]), np.r_[b, np.zeros(n)]
    expected = lsq.lstsq(*whole, weights=np.repeat([1, ridge], [m, n]))
    sol = lsq.lstsq(A, b, ridge=ridge)
    assert norm(sol.x - expected.x) < 1e-15 * norm(sol.x)
    assert sol.cond == pytest.approx(expected.cond, rel=0.5)
    assert (sol.rank, sol.null_space.shape) == (n, (n, 0))


@pytest.mark.parametrize("residual", [0, 1, 2.0**20])
def test_a_wide_matrix_with_a_few_dependent_rows(force, rng, residual):
    force("float fronts")
    B = sp.csr_array(grid(rng, 900).T)
    A = sp.vstack([B, B[:3] + 2 * B[10:13], sp.csr_array((1, B.shape[1]))], "csr")
    x, r = A.T @ rng.integers(-9, 10, 904), np.zeros(904)
    r[[0, 10, 900, 903]] = np.array([1, 2, -1, 3]) * residual
    sol = lsq.lstsq(A, A @ x + r)
    assert norm(sol.x - x) <= min(sol.rel_error, 1e-15) * norm(x)
    assert (sol.rank, sol.rss) == (900, pytest.approx(r @ r, rel=1e-13, abs=0))


def test_a_quick_iteration_that_fails_gives_way_to_a_factor(rng, monkeypatch):
    solve = system.System.solve

    def fail_to_converge(self, *arguments):
        found = solve(self, *arguments)
        return found._replace(error=np.inf) if "iteration" in self.solver.route else found

    monkeypatch.setattr(system.System, "solve", fail_to_converge)
    assert check(rng, scattered(rng, 1000))._route == "float fronts"


@pytest.mark.parametrize("count", [7, 20])
def test_many_block_sums_stay_out_of_the_band(rng, count):
    n = 4000
    x, B = rng.integers(-99, 100, n) * 1.0, sp.vstack([sp.eye_array(n), lsq.difference(n)], "csr")
    C = sp.csr_array((np.ones(n), (np.arange(n) * count // n, np.arange(n))))
    multipliers = rng.integers(-9, 10, count)
    b = B @ x + np.r_[C.T @ multipliers, np.zeros(n - 1)]
    sol = lsq.lstsq(B, b, eq=(C, C @ x))
    assert norm(sol.x - x) <= min(sol.rel_error, 1e-14) * norm(x)
    assert sol._route == "float band"


@pytest.mark.parametrize("pattern", ["grid", "scattered"])
@pytest.mark.parametrize("ridge", [2.0**-60, 2.0**-12, 2.0**-5, 3.0, 2.0**30])
def test_a_wide_matrix_under_a_ridge(rng, pattern, ridge):
    """With x = Aᵀy, the residual is ridge·y."""
    A = sp.csr_array(PATTERNS[pattern](rng, 900).T)
    A = sp.vstack([A, sp.csr_array((1, A.shape[1]))], "csr")
    y = rng.integers(-1, 2, (A.shape[0], 2)) * 1.0
    x, r = A.T @ y, ridge * y * (ridge > 1e-9)
    sol = lsq.lstsq(A, A @ x + r, ridge=ridge)
    assert norm(sol.x - x) <= 1e-14 * norm(x)
    assert sol.rank == A.shape[1]
    if ridge > 1e-9:
        np.testing.assert_allclose(sol.rss, (r * r).sum(axis=0), rtol=1e-13)
