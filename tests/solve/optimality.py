"""The optimality conditions, for constrained problems too large to enumerate."""

import numpy as np


def check_optimal(sol, A, b, bounds=None, eq=None, ineq=None, weights=1.0, ridge=0.0):
    """The Karush–Kuhn–Tucker conditions, each to the rounding of its own terms."""
    x, n, mu = sol.x, A.shape[1], sol.multipliers
    lo, hi = (np.broadcast_to(end, n) for end in bounds or (-np.inf, np.inf))
    (C, d), (G, h) = (pair or (np.zeros((0, n)), np.zeros(0)) for pair in (eq, ineq))
    assert ((lo <= x) & (x <= hi)).all()
    assert (x == np.choose(sol.active.bounds + 1, [lo, x, hi])).all()
    assert (mu.bounds * sol.active.bounds == abs(mu.bounds)).all()
    assert (mu.ineq * sol.active.ineq == abs(mu.ineq)).all()
    assert (abs(C @ x - d) <= 1e-14 * (abs(C) @ abs(x)) + 1e-25).all()
    slack = G @ x - h
    assert (np.where(sol.active.ineq, abs(slack), slack) <= 1e-14 * (abs(G) @ abs(x)) + 1e-25).all()
    reach = abs(A) @ abs(x) + abs(b)
    gradient = A.T @ (weights * (A @ x - b)) + ridge * x + C.T @ mu.eq + G.T @ mu.ineq + mu.bounds
    size = (
        abs(A.T) @ (weights * reach) + abs(C.T) @ abs(mu.eq) + abs(G.T) @ mu.ineq + abs(ridge * x)
    )
    assert (abs(gradient) <= 1e-13 * size + 1e-25).all()
    rss = np.sum(weights * (A @ x - b) ** 2)
    assert abs(np.sqrt(sol.rss) - np.sqrt(rss)) <= 1e-13 * np.linalg.norm(weights**0.5 * reach)
