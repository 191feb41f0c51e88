import numpy as np
import pytest
import statsmodels.api as sm
from scipy.optimize import curve_fit

import lsqcore as lsq

from harness import best, close

START = [2.5, 0.3, 1.2, 0.3]


def peak(t, height, centre, width, base):
    return height * np.exp(-0.5 * ((t - centre) / width) ** 2) + base


def model(t, theta):
    return peak(t, theta[0], theta[1], theta[2], theta[3])


@pytest.mark.parametrize(("m", "goal"), [(100, 1.5), (1_000_000, 3)])
def test_nonlinear(race, rng, m, goal):
    t = np.linspace(-5, 5, m)
    y = peak(t, 3, 0.5, 1, 0.5) + rng.normal(0, 0.05, m)
    stderr, (_, cov) = race(
        lambda: lsq.nonlinear(model, t, y, START).stderr,
        lambda: curve_fit(peak, t, y, START),
        1,
        goal,
    )
    assert close(stderr, np.sqrt(np.diag(cov)), 1e-3)


@pytest.mark.parametrize(("parallel", "floor", "goal"), [(False, 10, 25), (True, 18, 50)])
def test_nonlinear_stack(record, rng, parallel, floor, goal):
    t = np.linspace(-5, 5, 64)
    truth = np.array([3, 0.5, 1, 0.5]) * rng.uniform(0.8, 1.2, (50_000, 4))
    Y = model(t, truth.T[..., None]) + rng.normal(0, 0.05, (50_000, 64))

    def ours():
        return lsq.nonlinear_stack(model, t, Y, START, parallel=parallel).params

    def peer():  # The loop is timed on a fiftieth of the problems.
        return np.array([curve_fit(peak, t, y, START)[0] for y in Y[::50]])

    record(best(ours), 50 * best(peer), floor, goal)
    assert close(ours()[::50], peer(), 1e-5)


def test_huber_regression(race, rng):
    X = rng.standard_normal((200_000, 20))
    y = X @ rng.standard_normal(20) + rng.standard_t(3, len(X))
    A = sm.add_constant(X)
    fit, peer = race(lambda: lsq.regress(X, y, loss="huber"), lambda: sm.RLM(y, A).fit(), 15, 50)
    assert close(fit.params, peer.params, 1e-7)
