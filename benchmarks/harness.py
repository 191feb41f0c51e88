"""Timing lsqcore beside a peer: the best of several runs, with a pause between contestants."""

import time
import timeit

import numpy as np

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
