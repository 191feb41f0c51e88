"""Jobs that take minutes. Each runs once, in a process of its own, whose memory is measured."""

import json
import subprocess
import sys
import time

import numpy as np

import lsqcore as lsq

import harness


def features():
    (X, labels), (new, truth) = harness.digits()
    basis = lsq.Linear() + lsq.RandomReLU(5000, np.random.default_rng(0))
    start = time.perf_counter()
    model = lsq.classify(X, labels, basis=basis)
    seconds = time.perf_counter() - start
    zero = np.mean((model.decision_function(new)[:, 0] >= 0) != (truth == 0))
    return {"seconds": seconds, "error": model.confusion(new, truth).error_rate, "zero": zero}


def spoiled_features():
    """The same with 20 duplicated pixels and a dead one."""
    sets = [
        (np.column_stack([X, X[:, :20], 0 * X[:, 0]]), labels) for X, labels in harness.digits()
    ]
    harness.digits = lambda: sets
    return features()


def peer():
    (X, labels), _ = harness.digits()
    rng, start = np.random.default_rng(0), time.perf_counter()
    Z = (X - X.mean(axis=0)) / 255
    W = rng.standard_normal((493, 5000)) / np.sqrt(Z.var(axis=0).sum())
    A = np.column_stack([np.ones(len(X)), Z, np.maximum(Z @ W + rng.uniform(-1, 1, 5000), 0)])
    np.linalg.lstsq(A, np.where(labels[:, None] == np.arange(10), 1.0, -1))
    return {"seconds": time.perf_counter() - start}


def stream():
    """10⁹ rows of 10 columns. Each chunk is a window, at a random place, on a pool of numbers."""
    rng, x, start = np.random.default_rng(0), np.arange(1.0, 11), time.perf_counter()
    pool, gram = rng.integers(-1000, 1000, 2_000_000).astype(float), lsq.Gram()
    for offset in rng.integers(0, 1_000_000, 10_000):
        A = pool[offset : offset + 1_000_000].reshape(-1, 10)
        gram.update(A, np.einsum("ij,j", A, x))
    return {
        "seconds": time.perf_counter() - start,
        "rows": gram.n,
        "exact": bool((gram.solve().x == x).all()),
    }


def measure(job):
    result = json.loads(subprocess.check_output([sys.executable, __file__, job.__name__]))
    print(job.__name__, result)
    return result


def test_random_features(record):
    harness.digits()
    ours, spoiled = measure(features), measure(spoiled_features)
    for result in (ours, spoiled):
        assert result["error"] <= 0.029
        assert result["zero"] <= 0.0035
        assert result["bytes"] <= 1.5e9
    record(ours["seconds"], measure(peer)["seconds"], 2.5, 5)


def test_a_billion_rows():
    result = measure(stream)
    assert (result["rows"], result["exact"]) == (10**9, True)
    assert result["bytes"] < 200e6


if __name__ == "__main__":
    result = globals()[sys.argv[1]]()
    with open("/proc/self/status") as status:  # getrusage would include the parent's peak.
        print(
            json.dumps(result | {"bytes": 1024 * int(status.read().split("VmHWM:")[1].split()[0])})
        )
