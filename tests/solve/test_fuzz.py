"""Random combinations of every option, against exact arithmetic.

For a long run: LSQCORE_PROBLEMS=100000 python -m pytest tests/solve/test_fuzz.py
"""

import os
from importlib import import_module

import numpy as np
import pytest
import scipy.sparse

import lsqcore as lsq
from lsqcore._core import native

import oracle
from problems import SPARSE_ROUTES, response, spectrum

FIRST, COUNT = int(os.environ.get("LSQCORE_FIRST", 0)), int(os.environ.get("LSQCORE_PROBLEMS", 600))
BATCHES = 20
# The routes that a small problem takes only if it is made to. test_plans.py has the wide ones.
FORCED = ["known factor", "dual", "float cholesky", "pivoted qr", "precise cholesky"]
FORCED += ["lu", "single cholesky"]
FORCED += ["unconstrained", "column bounds", "working set", "float active set", "active set"]


def draw(rng):
    def pick(*choices):
        return choices[rng.integers(len(choices))]

    constrained = rng.random() < 0.25
    m, n = (
        pick(rng.integers(1, 9), rng.integers(1, 40), rng.integers(1, 300)),
        rng.integers(1, 4 if constrained else 8),
    )
    if rng.random() < 0.15:
        m = n
    if rng.random() < 0.3:
        rank = rng.integers(0, n + 1)
        A = rng.integers(-2, 3, (m, rank)) @ rng.integers(-2, 3, (rank, n)) * 1.0
        b = pick(rng.standard_normal(m), rng.integers(-3, 4, m), A @ rng.integers(-2, 3, n))
    else:
        A = spectrum(rng, m, n, 10 ** pick(0, rng.uniform(0, 12)))
        b = response(rng, A, pick(0, 1e-12, 1e-4, 1, 1e5))
    span = pick(0, 0, 10, 60, 400)
    units, size = 2.0 ** rng.integers(-span, span + 1, n), pick(1, 1, 2.0**-400, 2.0**400)
    A, b, options = A * units, b * size, {}
    if (kind := rng.integers(6)) < 2:
        options["weights"] = pick(rng.integers(0, 3, m), 10 ** rng.uniform(-3, 3, m)) * pick(
            1, 1e-60, 1e60
        )
    elif kind == 2 and m < 12:
        options["weight_matrix"] = np.eye(m) + pick(0.3, 1e3) * np.outer(
            *[rng.standard_normal(m)] * 2
        )
    if rng.random() < 0.25:
        scale = np.max(options.get("weights", 1)) or 1
        options["ridge"] = (
            10 ** rng.uniform(-20, 2) * scale * units**2 * pick(1, rng.integers(0, 2, n))
        )
    limits = {}
    if constrained:
        centre, N = rng.integers(-2, 3, n) / units * size, rng.integers(-2, 3, (3, n)) * units
        width = rng.choice([0, 1, 1, np.inf], (2, n)) / units * size
        choices = {
            "bounds": (centre - width[0], centre + width[1]),
            "eq": (N[:1], N[:1] @ centre),
            "ineq": (N[1:], N[1:] @ centre + rng.integers(0, 2, 2) * size),
        }
        limits = {name: value for name, value in choices.items() if rng.random() < 0.6}
    route = pick(
        "auto",
        "auto",
        "sparse",
        "fortran",
        "stack",
        "columns",
        "gram",
        "factor",
        "cholesky",
        "qr",
        "svd",
    )
    return A, b, options, limits, route


def solve(A, b, options, limits, route, full_rank):
    """x, rss, rank and rel_error, and whether the rows were read only once."""
    one = slice(None), 0
    if route == "gram" and "weight_matrix" not in options:
        w, gram = options.get("weights", np.ones(len(b))), lsq.Gram()
        for rows in np.array_split(np.arange(len(b)), 3):
            gram.update(A[rows], b[rows], w[rows])
        sol = gram.solve(ridge=options.get("ridge", 0.0), **limits)
        return sol.x, sol.rss, sol.rank, sol.rel_error, True
    if route == "stack":
        stacked = {name: v if name == "ridge" else np.stack([v] * 9) for name, v in options.items()}
        sol = lsq.lstsq(np.stack([A] * 9), np.stack([b] * 9), **stacked, **limits)
        return sol.x[3], sol.rss[3], sol.rank[3], sol.rel_error[3], False
    if route == "columns":
        sol = lsq.lstsq(A, np.column_stack([b, b[::-1], -b] * 3 + [0 * b]), **options, **limits)
        return sol.x[one], sol.rss[0], sol.rank, sol.rel_error[0], False
    if route == "factor" and not limits:
        sol = lsq.factor(A, **options).solve(b)
    else:
        named = not limits and (route == "svd" or (route in ("cholesky", "qr") and full_rank))
        given = {"sparse": scipy.sparse.csr_array, "fortran": np.asfortranarray}.get(
            route, np.asarray
        )
        sol = lsq.lstsq(given(A), b, method=route if named else "auto", **options, **limits)
    return sol.x, sol.rss, sol.rank, sol.rel_error, False


def check(seed, monkeypatch, force):
    """Return whether the problem lay within the promises, and so was judged."""
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(
        native, "kernels", import_module(f"_lsqcore.{rng.choice(native.AVAILABLE)}")
    )
    A, b, options, constraints, route = draw(rng)
    force(rng.choice(FORCED) if rng.random() < 0.6 else None, chunks=rng.random() < 0.4)
    if rng.random() < 0.25:
        force(rng.choice(SPARSE_ROUTES))
        route = "sparse"
    free = oracle.lstsq(A, b, **options)
    exact = oracle.constrained(A, b, **constraints, **options) if constraints else free
    cond = free.cond if free.rank else 1
    if exact is None or cond > 1e12:
        return False
    x, rss, rank, rel_error, once = solve(
        A, b, options, constraints, route, free.rank == A.shape[1]
    )
    assert rank == free.rank or (rank is None and route == "sparse")
    size = exact.length(exact.x)
    reach = size + oracle.real(oracle.normal_equations(A, b, **options)[2]) ** 0.5
    unique = free.rank == A.shape[1] or not constraints
    if 1e-290 < reach**2 < 1e300 and unique:
        floor = 1e-29 * reach**2 if once else (1e-28 * reach) ** 2
        error = abs(rss - oracle.real(exact.rss))
        assert error <= max(1e-10, 1e-15 * cond) * oracle.real(exact.rss) + floor + 1e-300
    if unique and size:
        assert exact.error(x) <= rel_error
        if cond * exact.rho <= 1e18:
            promised = (
                min(14, 29 - 2 * np.log10(cond) - np.log10(max(1, exact.rho))) if once else 14
            )
            assert exact.digits(x) >= promised
    return True


@pytest.mark.parametrize("batch", range(BATCHES))
def test_no_promise_is_broken(batch, monkeypatch, force):
    judged, failures = [], {}
    for seed in range(FIRST + batch, FIRST + COUNT, BATCHES):
        try:
            judged.append(check(seed, monkeypatch, force))
        except Exception as error:
            failures[seed] = repr(error)[:100]
    assert not failures
    assert np.mean(judged) > 0.7
