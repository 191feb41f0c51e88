import numpy as np
import pytest

import lsqcore as lsq

from harness import close

SIZES = [
    (20, 3, 2, 3),
    (1000, 10, 4, 8),
    (2_000_000, 5, 12, 35),
    (1_000_000, 20, 16, 45),
    (200_000, 100, 12, 28),
    (50_000, 500, 3.5, 5.5),
    (10_000, 2000, 4.5, 7),
    (1500, 1500, 4, 10),
    (200, 2000, 1.5, 4),
]


@pytest.mark.parametrize("layout", ["C", "F", "float32"])
@pytest.mark.parametrize(("m", "n", "floor", "goal"), SIZES, ids=[f"{m}x{n}" for m, n, *_ in SIZES])
def test_lstsq(race, rng, m, n, floor, goal, layout):
    A = rng.standard_normal((m, n))
    b = A @ rng.standard_normal(n) + rng.standard_normal(m)
    A = A.astype(np.float32) if layout == "float32" else np.asarray(A, order=layout)
    sol, theirs = race(lambda: lsq.lstsq(A, b), lambda: np.linalg.lstsq(A, b), floor, goal)
    assert close(sol.x, theirs[0])
    assert sol.rel_error < 1e-15


@pytest.mark.parametrize("kind", ["ill-conditioned", "deficient"])
def test_hard(race, rng, kind):
    s = np.geomspace(1, 1e-11, 20) if kind == "ill-conditioned" else np.arange(20.0)
    A = rng.standard_normal((1_000_000, 20)) * s @ np.linalg.qr(rng.standard_normal((20, 20)))[0]
    b = A @ rng.standard_normal(20) + rng.standard_normal(len(A))
    sol, theirs = race(lambda: lsq.lstsq(A, b), lambda: np.linalg.lstsq(A, b, 1e-13), 4, 12)
    assert sol.rank == theirs[2]
    assert close(sol.x, theirs[0], 1e-3 if kind == "ill-conditioned" else 1e-9)


def test_blur(race):
    t = np.linspace(0, 1, 400)
    K, bump = np.exp(-(((t[:, None] - t) / 0.03) ** 2) / 2), np.exp(-(((t - 0.5) / 0.1) ** 2))
    b = K @ bump
    sol, theirs = race(lambda: lsq.lstsq(K, b), lambda: np.linalg.lstsq(K, b), 0.7, 1.5)
    assert close(sol.x, bump, 2e-4)
    assert close(sol.x, theirs[0], 1e-3)


def test_tanh_features(race, rng):
    points = rng.uniform(-1, 1, (4000, 2))
    A = np.tanh(points @ rng.standard_normal((2, 1000)) + rng.standard_normal(1000))
    b = np.sin(3 * points[:, 0]) * np.cos(2 * points[:, 1])
    sol, theirs = race(lambda: lsq.lstsq(A, b), lambda: np.linalg.lstsq(A, b), 1, 3)
    assert sol.rank < 1000
    assert np.linalg.norm(A @ sol.x - b) <= np.linalg.norm(A @ theirs[0] - b)


@pytest.mark.parametrize(("m", "n", "k"), [(50, 4, 10_000), (2000, 20, 300)])
def test_weights_for_each_response(race, rng, m, n, k):
    A, B, W = rng.standard_normal((m, n)), rng.standard_normal((m, k)), rng.random((m, k))

    def loop():
        pairs = zip(B.T, np.sqrt(W.T), strict=True)
        return [np.linalg.lstsq(A * root[:, None], b * root)[0] for b, root in pairs]

    sol, theirs = race(lambda: lsq.lstsq(A, B, weights=W), loop, 2, 6)
    assert close(sol.x, np.transpose(theirs))


def test_plain_qr(race, rng):
    A, b = rng.standard_normal((1_000_000, 20)), rng.standard_normal(1_000_000)
    sol, theirs = race(
        lambda: lsq.lstsq(A, b, method="qr", refine=False), lambda: np.linalg.lstsq(A, b), 4, 10
    )
    assert close(sol.x, theirs[0])


def test_pinv(race, rng):
    A = rng.standard_normal((200_000, 50))
    assert close(*race(lambda: lsq.pinv(A), lambda: np.linalg.pinv(A), 2, 5))


def test_stack(race, rng):
    A, b = rng.standard_normal((100_000, 32, 6)), rng.standard_normal((100_000, 32, 1))
    sol, x = race(lambda: lsq.lstsq(A, b), lambda: np.linalg.solve(A.mT @ A, A.mT @ b), 3, 8)
    assert close(sol.x, x)
