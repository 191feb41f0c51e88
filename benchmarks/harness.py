"""Timing lsqcore beside a peer: the best of several runs, with a pause between contestants."""

import os
import time
import timeit
from pathlib import Path

import numpy as np
import pytest

PAUSE = 0.2  # Idle BLAS threads spin for up to 90 ms, at the next contestant's expense.
BUDGET = 0.6


def plan(function):
    """Rounds, and calls a round, that fill the budget."""
    time.sleep(PAUSE)
    once = min(timeit.repeat(function, number=1, repeat=2))
    calls = max(1, int(2e-3 / once))
    return max(3, int(BUDGET / (once * calls))), calls


def best(function):
    """The least time of a call, in seconds."""
    rounds, calls = plan(function)
    return min(timeit.repeat(function, number=calls, repeat=rounds)) / calls


def close(ours, theirs, tolerance=1e-9):
    return np.linalg.norm(ours - theirs) <= tolerance * np.linalg.norm(theirs)


def digits():
    """MNIST's training and test sets, with the 493 pixels that are used in 600 or more images."""
    folder = Path(os.environ.get("LSQCORE_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("no reference data; set LSQCORE_DATA")
    data = np.load(folder / "mnist" / "mnist.npz")
    used = (data["train_images"] > 0).sum(axis=0) >= 600
    return [(data[f"{s}_images"].compress(used, 1), data[f"{s}_labels"]) for s in ("train", "test")]
