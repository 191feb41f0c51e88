import json
from pathlib import Path

import numpy as np
import pytest

import harness

RESULTS = []


def pytest_addoption(parser):
    parser.addoption("--times", type=Path, help="a file to which both times of each job are added")


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.fixture
def record(request):
    """Enter two times in the table of ratios, and fail below the floor."""

    def record(ours, theirs, floor, goal):
        RESULTS.append((request.node.name.removeprefix("test_"), ours, theirs, floor, goal))
        if path := request.config.getoption("--times", None):
            with path.open("a") as log:
                name = f"{request.path.name}::{request.node.name}"
                print(json.dumps({"name": name, "ours": ours, "theirs": theirs}), file=log)
        assert theirs / ours >= floor

    return record


@pytest.fixture
def race(benchmark, record):
    """Time ours and the peer's, record them, and return both results to be checked."""

    def race(ours, peer, floor, goal):
        theirs = harness.best(peer)
        rounds, calls = harness.plan(ours)
        result = benchmark.pedantic(ours, rounds=rounds, iterations=calls)
        benchmark.extra_info["peer"] = theirs
        record(benchmark.stats.stats.min, theirs, floor, goal)
        return result, peer()

    return race


def pytest_terminal_summary(terminalreporter):
    write = terminalreporter.write_line
    write(f"{'job':44}{'ours, ms':>10}{'peer, ms':>10}{'ratio':>8}{'floor':>7}{'goal':>6}")
    for name, ours, theirs, floor, goal in RESULTS:
        ratio = theirs / ours
        verdict = "goal" if ratio >= goal else "floor" if ratio >= floor else "MISSED"
        times = f"{ours * 1e3:10.4g}{theirs * 1e3:10.4g}"
        write(f"{name:44}{times}{ratio:8.1f}{floor:7g}{goal:6g}  {verdict}")
