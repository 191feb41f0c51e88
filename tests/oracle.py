"""Exact least squares in integers and fractions, for the very numbers that were passed in."""

import math
from dataclasses import dataclass
from fractions import Fraction
from itertools import combinations

import mpmath
import numpy as np


def rational(values):
    """An object array of the fractions equal to `values`."""
    values = np.asarray(values)
    if values.dtype == object:
        return values
    if values.dtype.kind == "f":
        exact = [Fraction(*v.as_integer_ratio()) for v in values.flat]
    else:
        exact = [Fraction(int(v)) for v in values.flat]
    return np.array(exact, object).reshape(values.shape)


def _integers(M):
    """Integers, and one denominator a column."""
    scales = np.array([math.lcm(*(v.denominator for v in column)) for column in M.T], object)
    whole = [
        [v.numerator * (s // v.denominator) for v, s in zip(r, scales, strict=True)] for r in M
    ]
    return np.array(whole, object).reshape(M.shape), scales


def cross(A, B):
    """AᵀB."""
    (a, s), (b, t) = _integers(rational(A)), _integers(rational(B))
    return (a.T @ b) * Fraction(1) / np.outer(s, t)


def eliminate(M, n):
    """The nonzero rows of the reduced echelon form of M, pivoting in its first n columns."""
    M, scales = _integers(M)
    pivots, previous = [], 1
    for j in range(n):  # Bareiss's fraction-free elimination
        r = len(pivots)
        below = np.flatnonzero(M[r:, j] != 0)
        if len(below):
            M[[r, r + below[0]]] = M[[r + below[0], r]]
            row = M[r].copy()
            M = (M * row[j] - np.outer(M[:, j], row)) // previous
            M[r], previous = row, row[j]
            pivots.append(j)
    reduced = M[: len(pivots)] * Fraction(1, previous) / scales * scales[pivots, None]
    return reduced, pivots


def solve(G, C):
    """The X of least norm with GX = C, and the rank, for a consistent system."""
    n = G.shape[1]
    reduced, pivots = eliminate(np.hstack([G, C]), n)
    R, X = reduced[:, :n], reduced[:, n:]
    if not pivots:
        return rational(np.zeros((n, C.shape[1]))), 0
    if len(pivots) < n:
        X = cross(R, solve(cross(R.T, R.T), X)[0])
    return X, len(pivots)


def real(value):
    return mpmath.mpf(value.numerator) / value.denominator


@dataclass
class Exact:
    x: np.ndarray
    rss: Fraction
    rank: int
    G: np.ndarray

    def length(self, x):
        """The norm of x when the columns have unit length."""
        return mpmath.sqrt(sum(real(v * v * g) for v, g in zip(x, self.G.diagonal(), strict=True)))

    def error(self, x):
        difference, size = self.length(rational(x) - self.x), self.length(self.x)
        return float(difference / size) if size else math.inf if difference else 0.0

    def digits(self, x):
        return -math.log10(self.error(x) or 1e-99)

    @property
    def rho(self):
        return float(mpmath.sqrt(real(self.rss)) / (self.length(self.x) or 1e-300))

    @property
    def cond(self):
        with mpmath.workdps(60):
            d = [mpmath.sqrt(real(g)) or 1 for g in self.G.diagonal()]
            unit = [
                [real(g) / (a * b) for g, b in zip(r, d, strict=True)]
                for r, a in zip(self.G, d, strict=True)
            ]
            values = sorted(mpmath.eigsy(mpmath.matrix(unit), eigvals_only=True), reverse=True)
            return float(mpmath.sqrt(values[0] / values[self.rank - 1]))


def normal_equations(A, b, weights=None, weight_matrix=None, ridge=0.0):
    """AᵀWA + ridge, AᵀWb and bᵀWb."""
    M = np.column_stack([rational(A), rational(b)])
    weighted = M if weights is None else M * rational(weights)[:, None]
    if weight_matrix is not None:
        W = rational(weight_matrix)
        weighted = cross((W + W.T) / 2, M)
    S = cross(M, weighted)
    n = len(S) - 1
    return S[:n, :n] + np.diag(rational(np.broadcast_to(ridge, n))), S[:n, n], S[n, n]


def lstsq(A, b, weights=None, weight_matrix=None, ridge=0.0):
    G, c, square = normal_equations(A, b, weights, weight_matrix, ridge)
    X, rank = solve(G, c[:, None])
    x = X[:, 0]
    return Exact(x, square - c @ x - (rational(np.broadcast_to(ridge, len(x))) * x) @ x, rank, G)


def check(sol, exact, digits=14):
    """Assert the promised digits and rank, an honest error estimate, and an accurate rss."""
    assert sol.rank == exact.rank
    assert exact.digits(sol.x) >= digits
    assert exact.error(sol.x) <= sol.rel_error <= 10.0**-digits
    rss = real(exact.rss)
    if 1e-290 < rss < 1e300 or rss == 0:
        floor = (1e-28 * exact.length(exact.x)) ** 2
        assert abs(sol.rss - rss) <= 1e-10 * rss + floor or math.isinf(floor)


def constrained(A, b, bounds=None, eq=None, ineq=None, **options):
    """The minimizer, by trying every active set; None if there is no feasible point."""
    G, c, square = normal_equations(A, b, **options)
    n = len(c)
    lo, hi = (np.broadcast_to(end, n) for end in bounds or (-np.inf, np.inf))
    limits = [(-np.eye(n)[j], -lo[j]) for j in range(n) if lo[j] > -np.inf]
    limits += [(np.eye(n)[j], hi[j]) for j in range(n) if hi[j] < np.inf]
    limits += list(zip(*ineq, strict=True)) if ineq else []
    fixed = list(zip(*eq, strict=True)) if eq else []
    table = rational(np.array([[*row, end] for row, end in fixed + limits]).reshape(-1, n + 1))
    N, ends = table[:, :n], table[:, n]
    for size in range(min(n, len(limits)) + 1):
        for chosen in combinations(range(len(fixed), len(N)), size):
            tight = [*range(len(fixed)), *chosen]
            K = np.block([[G, N[tight].T], [N[tight], rational(np.zeros((len(tight),) * 2))]])
            right = np.concatenate([c, ends[tight]])
            z = solve(K, right[:, None])[0][:, 0]
            x = z[:n]
            if (
                (K @ z == right).all()
                and (z[n + len(fixed) :] >= 0).all()
                and (N @ x <= ends).all()
            ):
                penalty = rational(np.broadcast_to(options.get("ridge", 0.0), n)) * x
                return Exact(x, square - 2 * c @ x + x @ (G @ x - penalty), solve(G, G)[1], G)
    return None


@dataclass
class Inference:
    params: np.ndarray
    stderr: np.ndarray
    sigma: float
    r2: float
    fvalue: float
    leverage: np.ndarray
    residuals: np.ndarray


def regress(X, y, weights=None, intercept=True, meat=None):
    """Exact inference at full rank. `meat` maps the scores and leverages to a robust middle."""
    y, X = rational(y), rational(X).reshape(len(y), -1)
    A = np.column_stack([y * 0 + 1, X]) if intercept else X
    w = rational(np.ones(len(y)) if weights is None else weights)
    exact = lstsq(A, y, w)
    inverse = solve(exact.G, rational(np.eye(exact.rank)))[0]
    r, h = y - A @ exact.x, w * (cross(A.T, inverse) * A).sum(axis=1)
    variance = exact.rss / (len(y) - exact.rank)
    cov = inverse * variance if meat is None else inverse @ meat(A * (w * r)[:, None], h) @ inverse
    tss = w @ (y - (w @ y / w.sum() if intercept else 0)) ** 2
    f = (tss - exact.rss) / (exact.rank - intercept) / variance if variance else math.inf
    roots = np.array([float(mpmath.sqrt(real(v))) for v in (*cov.diagonal(), variance)])
    r2 = float(1 - exact.rss / tss)
    return Inference(
        exact.x.astype(float), roots[:-1], roots[-1], r2, float(f), h.astype(float), r.astype(float)
    )


def powers(x, degree):
    return np.column_stack([rational(x) ** k for k in range(1, degree + 1)])


def check_fit(fit, exact, rtol=1e-13):
    for name in ("params", "stderr", "sigma", "r2"):
        np.testing.assert_allclose(getattr(fit, name), getattr(exact, name), rtol, err_msg=name)
