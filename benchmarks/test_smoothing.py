import numpy as np
import pytest
from scipy.interpolate import make_smoothing_spline

import lsqcore as lsq

from harness import close


@pytest.fixture
def curve(rng):
    x = np.arange(10_000) + rng.uniform(0, 0.5, 10_000)
    return x, np.sin(x / 20) + 0.3 * rng.standard_normal(len(x))


def test_smooth_with_gcv(race, curve):
    x, y = curve
    spline, peer = race(lambda: lsq.smooth(x, y), lambda: make_smoothing_spline(x, y), 50, 250)
    assert close(spline.predict(x), peer(x), 1e-4)


def test_smooth_with_ridge(race, curve):
    x, y = curve
    spline, peer = race(
        lambda: lsq.smooth(x, y, ridge=100), lambda: make_smoothing_spline(x, y, lam=100), 15, 45
    )
    assert close(spline.predict(x), peer(x), 1e-12)
