"""Draw the cases, time them and print the table."""

import argparse
import cProfile
import json
import pstats
import time
import timeit
import warnings
from dataclasses import asdict
from pathlib import Path

import numpy as np
from threadpoolctl import ThreadpoolController

import lsqcore as lsq

from . import __doc__ as usage
from . import curves, regressions, replacements, series, solvers, sparse_solvers
from .case import Case
from .report import Result, show

MODULES = solvers, sparse_solvers, regressions, curves, series, replacements
FAMILIES = {m.__name__.rpartition(".")[2]: [job.__name__ for job in m.JOBS] for m in MODULES}
JOBS = {job.__name__: job for module in MODULES for job in module.JOBS}
BLAS = ThreadpoolController()


def seconds(function):
    once = timeit.timeit(function, number=1)
    calls, repeats = max(1, int(5e-4 / once)), 7 if once < 0.005 else 2 if once < 0.1 else 1
    if once < 1:
        once = min(once, min(timeit.repeat(function, number=calls, repeat=repeats)) / calls)
    busy = time.process_time()
    time.sleep(0.002)
    if time.process_time() - busy > 0.001:  # Let the idle threads of a BLAS stop spinning.
        time.sleep(0.12)
    return once


def draw(name, seed, work):
    """The case of a name such as "nnls:3", its thread count, our call and the peer's."""
    job, _, index = name.partition(":")
    case = Case(np.random.default_rng([seed, int(index), *job.encode()]), work)
    threads = int(case.rng.integers(1, 3))
    with BLAS.limit(limits=1):
        return case, threads, *JOBS[job](case)


def race(name, options):
    case, threads, ours, peer = draw(name, options.seed, options.work)
    case.label += f", {threads} threads"
    times = []
    with BLAS.limit(limits=threads), lsq.threads(threads):
        for side, function in [("lsqcore", ours), ("the peer", peer)]:
            try:
                times.append(seconds(function))
            except Exception as error:
                case.label += f"; {side} raised {error!r:.100}"
                times.append(np.inf)
        if options.profile:
            with cProfile.Profile() as profile:
                timeit.timeit(ours, number=1 + int(0.1 / times[0]))
            pstats.Stats(profile).strip_dirs().sort_stats("cumulative").print_stats(30)
    return Result(name, case.label, *times)


def case_names(only, count):
    if ":" in only:
        return only.split(",")
    jobs = [job for word in only.split(",") for job in FAMILIES.get(word, [word])]
    return [f"{jobs[i % len(jobs)]}:{i // len(jobs)}" for i in range(count)]


def arguments():
    parser = argparse.ArgumentParser(
        description=usage, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--cases", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--work", type=float, default=3e9)
    parser.add_argument("--only", default=",".join(FAMILIES), help="cases, jobs or files of jobs")
    parser.add_argument("--worst", type=int, default=40, help="the number of cases to print")
    parser.add_argument("--profile", action="store_true", help="print a profile of each case")
    parser.add_argument("--log", type=Path, help="a file of results to start from and add to")
    parser.add_argument("--seconds", type=float, default=np.inf, help="start no case after this")
    return parser.parse_args()


def main():
    options = arguments()
    warnings.simplefilter("ignore")
    lines = options.log.read_text().splitlines() if options.log and options.log.exists() else []
    results = {entry["name"]: Result(**entry) for entry in map(json.loads, lines)}
    names, deadline = case_names(options.only, options.cases), time.monotonic() + options.seconds
    for name in names:
        if name not in results and time.monotonic() < deadline:
            results[name] = race(name, options)
            if options.log:
                with options.log.open("a") as log:
                    print(json.dumps(asdict(results[name])), file=log)
    show([results[name] for name in names if name in results], options.worst)
    if left := len(set(names) - set(results)):
        print(f"{left} cases are left")


if __name__ == "__main__":
    main()
