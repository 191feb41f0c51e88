"""Measure the jobs that page.md names, and write docs/benchmarks.md with its chart.

    python -m benchmarks.page [--runs 3] [--resume]

In page.md, {times file:test} becomes the peer's time, ours and their ratio, and {ratio file:test}
the ratio alone. {avx2 file:test} is the ratio with both sides held to AVX2. Rows of the first table
are drawn in the chart. The measurements are kept in build/times/, from which --resume goes on.
"""

import argparse
import json
import os
import platform
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from importlib.metadata import version
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

ROOT = Path(__file__).parents[1]
LOGS = ROOT / "build" / "times"
FIELD = re.compile(r"\{(times|ratio|avx2) (\w+):([^}]+)\}")
# These variables can slow the peers.
UNSET = "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "OPENBLAS_NUM_THREADS", "LSQCORE_KERNELS"
SETTINGS = {"best": {}, "avx2": {"LSQCORE_KERNELS": "avx2", "OPENBLAS_CORETYPE": "Haswell"}}
SWEEP_SEED = 2028


def job_of(field):
    """The instruction set and the test that a field stands for."""
    kind, file, test = field.groups()
    return "avx2" if kind == "avx2" else "best", f"test_{file}.py::test_{test}"


def run(setting, *arguments, check):
    environment = {name: value for name, value in os.environ.items() if name not in UNSET}
    command = [sys.executable, "-m", *map(str, arguments)]
    subprocess.run(command, cwd=ROOT, env=environment | SETTINGS[setting], check=check)


def read_log(name):
    path = LOGS / name
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def read_times():
    """For each job, the two times of every run."""
    times = defaultdict(list)
    for setting in SETTINGS:
        for entry in read_log(setting):
            times[setting, entry["name"]].append((entry["theirs"], entry["ours"]))
    return times


def measure(jobs, runs):
    for done in range(runs):
        times = read_times()
        for setting in SETTINGS:
            due = [job[1] for job in jobs if job[0] == setting and len(times[job]) <= done]
            if due:
                tests = [f"benchmarks/{test}" for test in due]
                log = f"--times={LOGS / setting}"
                # A job that misses its floor fails its test, but its times are still wanted.
                run(setting, "pytest", "-q", "--tb=line", log, *tests, check=False)
    run("best", "benchmarks.sweep", "--seed", SWEEP_SEED, "--log", LOGS / "sweep", check=True)


def middle(runs):
    """The run with the median ratio; of two, the less favourable."""
    return sorted(runs, key=lambda run: run[0] / run[1])[(len(runs) - 1) // 2]


def rounded(value):
    return f"{float(f'{value:.3g}'):,.0f}" if value >= 9.95 else f"{value:#.2g}"


def sweep_fields():
    cases = [entry for entry in read_log("sweep") if entry["theirs"] < np.inf]
    ratios = np.array([entry["theirs"] / entry["ours"] for entry in cases])
    worst = [
        f"| `{cases[i]['name']}` | {cases[i]['label'].strip()} | {rounded(ratios[i])}× |"
        for i in np.argsort(ratios)[:5]
    ]
    return {
        "sweep seed": SWEEP_SEED,
        "sweep cases": len(ratios),
        "sweep mean": f"{rounded(np.exp(np.log(ratios).mean()))}×",
        "sweep twice": f"{np.mean(ratios >= 2):.0%}",
        "sweep slower": f"{np.mean(ratios < 1):.0%}",
        "sweep worst": "\n".join(worst),
    }


def draw(rows, path):
    """One bar for each pair of a label and a ratio."""
    labels, ratios = zip(*sorted(rows, key=lambda row: row[1]), strict=True)
    figure, axes = plt.subplots(figsize=(8, 0.9 + 0.3 * len(rows)), layout="constrained")
    bars = axes.barh(labels, np.subtract(ratios, 1), left=1, color="#3f51b5")
    axes.bar_label(bars, [f"{rounded(ratio)}×" for ratio in ratios], padding=3)
    axes.set(xscale="log", xlim=(1, 1.6 * max(ratios)), xlabel="times as fast as the peer")
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.spines[["top", "right"]].set_visible(False)
    axes.margins(y=0.01)
    figure.savefig(path, dpi=110)


def write(template):
    times = read_times()

    def ratio_of(field):
        return np.divide(*middle(times[job_of(field)]))

    def fill(field):
        cells = [rounded(1e3 * seconds) for seconds in middle(times[job_of(field)])]
        return " | ".join([*cells * (field[1] == "times"), f"{rounded(ratio_of(field))}×"])

    packages = ("NumPy", "SciPy", "scikit-learn")
    versions = [f"Python {platform.python_version()}", *(f"{p} {version(p)}" for p in packages)]
    page = FIELD.sub(fill, template)
    for name, value in (sweep_fields() | {"versions": ", ".join(versions)}).items():
        page = page.replace(f"{{{name}}}", str(value))
    (ROOT / "docs" / "benchmarks.md").write_text(page)

    rows = []
    for line in next(part for part in template.split("\n\n") if FIELD.search(part)).splitlines():
        if field := FIELD.search(line):
            _, job, size, *_ = line.replace("`", "").split("|")
            rows.append((f"{job.strip()}, {size.strip()}", ratio_of(field)))
    draw(rows, ROOT / "docs" / "benchmarks.png")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--resume", action="store_true")
    options = parser.parse_args()
    if not options.resume:
        shutil.rmtree(LOGS, ignore_errors=True)
    LOGS.mkdir(parents=True, exist_ok=True)
    template = (ROOT / "benchmarks" / "page.md").read_text()
    measure(list(dict.fromkeys(map(job_of, FIELD.finditer(template)))), options.runs)
    write(template)


if __name__ == "__main__":
    main()
