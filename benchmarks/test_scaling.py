"""Ten times the rows takes at most twelve times as long, and only the memory that is listed."""

import tracemalloc

import pytest

import lsqcore as lsq

import harness

# Each job, and the bytes a row that it needs for its result or for an index of the rows.
JOBS = {
    "lstsq": (lambda X, y, g: lsq.lstsq(X, y), 0),
    "qr": (lambda X, y, g: lsq.lstsq(X, y, method="qr"), 0),
    "nnls": (lambda X, y, g: lsq.nnls(X, y), 0),
    "pinv": (lambda X, y, g: lsq.pinv(X), 80),
    "regress": (lambda X, y, g: lsq.regress(X, y, cov_type="hc3"), 0),
    "polynomial": (lambda X, y, g: lsq.regress(y, X[:, 0], basis=lsq.Polynomial(5)), 0),
    "one-hot": (lambda X, y, g: lsq.regress(g, y, basis=lsq.OneHot()), 0),
    "gram": (lambda X, y, g: lsq.Gram().update(X, y), 0),
    "autoregress": (lambda X, y, g: lsq.autoregress(y, 20), 0),
    "cross_validate": (lambda X, y, g: lsq.cross_validate(X, y), 0),
    "select": (lambda X, y, g: lsq.select(X, y, ridge=[0, 1], folds="loo"), 0),
    "trend": (lambda X, y, g: lsq.trend(y, 12), 0),
    "classify": (lambda X, y, g: lsq.classify(X, g), 0),
    "grouped": (lambda X, y, g: lsq.grouped(X, y, g), 8),
    "rolling": (lambda X, y, g: lsq.rolling(X, y, 100), 240),
}


@pytest.mark.parametrize("name", JOBS)
def test_scaling(rng, name):
    (job, allowance), times, peaks = JOBS[name], [], []
    for m in (800_000, 8_000_000):
        data = rng.random((m, 10)), rng.random(m), rng.integers(0, 5, m)
        times.append(harness.best(lambda data=data: job(*data)))
        tracemalloc.start()
        job(*data)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    print(f"{name}: {times[1] / times[0]:.1f} times as long; bytes {peaks}")
    assert times[1] <= 12 * times[0]
    assert peaks[1] <= 32e6 + allowance * m
