"""Dense solvers, beside NumPy and SciPy. A job returns our call and the peer's."""

import numpy as np
import scipy.linalg
import scipy.optimize
from sklearn.linear_model import Ridge

import lsqcore as lsq

from .case import ARRAYS, TABLES, dense


def lstsq(case):
    A, b = case.data([*TABLES, "complex", "sparse"], responses=100)
    w = case.weights(len(b))
    if w is None:
        return lambda: lsq.lstsq(A, b), lambda: np.linalg.lstsq(dense(A), b)
    return (
        lambda: lsq.lstsq(A, b, weights=w),
        lambda: np.linalg.lstsq(dense(A) * w[:, None] ** 0.5, (b.T * w**0.5).T),
    )


def ridge(case):
    A, b = case.data([*TABLES, "sparse"], responses=100)
    w, peer = case.weights(len(b)), Ridge(fit_intercept=False)
    return lambda: lsq.lstsq(A, b, weights=w, ridge=1.0), lambda: peer.fit(A, b, w)


def weight_matrix(case):
    m = case.size(10, case.work ** (1 / 3))
    n = case.size(1, m // 2)
    case.note(f"{m}x{n}")
    A, W = case.structure()(case.rng, m, n), scipy.linalg.toeplitz(0.5 ** np.arange(m))
    b = case.response(A)

    def peer():
        root = scipy.linalg.cholesky(W)
        return np.linalg.lstsq(root @ A, root @ b)

    return lambda: lsq.lstsq(A, b, weight_matrix=W), peer


def penalty(case):
    A, b = case.data(ARRAYS, columns=(3, 1000))
    L = np.diff(np.eye(A.shape[1]), case.choose([1, 2]), axis=0)
    return (
        lambda: lsq.lstsq(A, b, ridge=0.01, penalty=L),
        lambda: np.linalg.lstsq(np.vstack([A, 0.1 * L]), np.append(b, np.zeros(len(L)))),
    )


def gcv(case):
    A, b = case.data(ARRAYS, cost=3)

    def peer():
        U, s, Vt = np.linalg.svd(A, full_matrices=False)
        c = U.T @ b
        outside = np.sum((b - U @ c) ** 2)

        def score(exponent):
            left = 1 / (1 + (s / s[0]) ** 2 / 10**exponent)
            return (outside + np.sum((left * c) ** 2)) / (len(b) - len(s) + left.sum()) ** 2

        best = scipy.optimize.minimize_scalar(score, bounds=(-16, 2)).x
        return Vt.T @ (s * c / (s**2 + s[0] ** 2 * 10**best))

    return lambda: lsq.lstsq(A, b, ridge="gcv"), peer


def factor(case):
    """A factor and ten solves, or one solve with a factor at hand."""
    A, b = case.data(tall=True)

    def by_qr(Q, R):
        return scipy.linalg.solve_triangular(R, Q.T @ b)

    if case.flag("solve", 0.5):
        factored, (Q, R) = lsq.factor(A), np.linalg.qr(dense(A))
        return lambda: factored.solve(b), lambda: by_qr(Q, R)

    def ours():
        factored = lsq.factor(A)
        return [factored.solve(b) for _ in range(10)]

    def peer():
        Q, R = np.linalg.qr(A)
        return [by_qr(Q, R) for _ in range(10)]

    return ours, peer


def pinv(case):
    A = case.data([*TABLES, "complex"], cost=3)[0]
    return lambda: lsq.pinv(A), lambda: np.linalg.pinv(A)


def draw_stack(case):
    """Up to 50 different matrices of one structure, repeated with different responses."""
    n = case.size(1, 40)
    m = case.size(max(2, n // 2), 300)
    count = case.size(2, case.work / (m * n * 3000 + 10**5))
    case.note(f"{count}x{m}x{n}")
    structure = case.structure()
    A = np.resize([structure(case.rng, m, n) for _ in range(min(count, 50))], (count, m, n))
    b = A @ case.rng.standard_normal((count, n, 1))
    return A, b + 0.1 * b.std() * case.rng.standard_normal(b.shape)


def stack(case):
    A, b = draw_stack(case)
    return lambda: lsq.lstsq(A, b), lambda: np.linalg.pinv(A) @ b


def by_nnls(A, b):
    return scipy.optimize.nnls(A, b, maxiter=10**6)


def nnls(case):
    A, b = case.data(responses=100, cost=10)
    columns = b.reshape(len(b), -1).T
    return lambda: lsq.nnls(A, b), lambda: [by_nnls(A, column) for column in columns]


def nnls_stack(case):
    A, b = draw_stack(case)
    return lambda: lsq.nnls(A, b), lambda: list(map(by_nnls, A, b[..., 0]))


def bounds(case):
    A, b = case.data(cost=30)
    return (
        lambda: lsq.lstsq(A, b, bounds=(-1, 1)),
        lambda: scipy.optimize.lsq_linear(dense(A), b, (-1, 1), "bvls"),
    )


def equalities(case):
    """The peer eliminates them, which also serves where they are redundant."""
    A, b = case.data(ARRAYS, columns=(2, 1000), cost=3)
    n = A.shape[1]
    C = case.rng.standard_normal((case.size(1, n // 2), n))
    case.note(f"by {len(C)}")
    if case.flag("repeated"):
        C = np.vstack([C, C[:1]])
    d = C @ case.rng.standard_normal(n)

    def peer():
        x, Z = np.linalg.lstsq(C, d)[0], scipy.linalg.null_space(C)
        return x + Z @ np.linalg.lstsq(A @ Z, b - A @ x)[0]

    return lambda: lsq.lstsq(A, b, eq=(C, d)), peer


def inequalities(case):
    """Shape constraints are degenerate: all their rows pass through x = 0."""
    A, b = case.data(columns=(2, 60), tall=True, cost=100)
    n, shape = A.shape[1], case.choose(["monotone", "convex", "on a grid", "random"])
    if shape == "on a grid":
        G = -np.polynomial.chebyshev.chebvander(np.linspace(-1, 1, 10 * n), n - 1)
    elif shape == "random":
        G = case.rng.standard_normal((2 * n, n))
    else:
        order = 1 + (shape == "convex")
        G = -np.diff(np.eye(n + order), order, axis=0)[:, order:]
    h = np.full(len(G), float(shape == "random"))

    def peer():
        M = dense(A) / np.linalg.norm(b)
        H, c = M.T @ M, M.T @ b / np.linalg.norm(b)
        return scipy.optimize.minimize(
            lambda x: (x @ H @ x / 2 - c @ x, H @ x - c),
            np.zeros(n),
            jac=True,
            method="SLSQP",
            constraints=scipy.optimize.LinearConstraint(G, ub=h),
        )

    return lambda: lsq.lstsq(A, b, ineq=(G, h)), peer


JOBS = [lstsq, ridge, weight_matrix, penalty, gcv, factor, pinv, stack]
JOBS += [nnls, nnls_stack, bounds, equalities, inequalities]
