"""The table of a draw."""

from dataclasses import dataclass

import numpy as np


@dataclass
class Result:
    """The seconds of each side, which are infinite for one that raised."""

    name: str
    label: str
    ours: float
    theirs: float

    @property
    def ratio(self):
        return self.theirs / self.ours


def figures(title, results):
    ratios = np.array([result.ratio for result in results])
    with np.errstate(divide="ignore"):
        mean = np.exp(np.log(ratios).mean())
    counts = f"{(ratios < 0.5).sum():11}{(ratios < 1).mean():9.1%}"
    return f"{title:20}{len(ratios):6}{ratios.min():8.2f}{counts}{mean:16.2f}"


def show(results, worst):
    raced = sorted((r for r in results if np.isfinite(r.theirs)), key=lambda r: r.ratio)
    print("  ratio   ours, ms  case")
    for result in raced[:worst]:
        print(f"{result.ratio:7.2f} {result.ours * 1e3:10.3f}  {result.name}{result.label}")
    for result in results:
        if not np.isfinite(result.theirs):
            print(f"{'':7} {result.ours * 1e3:10.3f}  {result.name}{result.label}")
    jobs = {}
    for result in raced:
        jobs.setdefault(result.name.partition(":")[0], []).append(result)
    print(f"\n{'job':20} cases   least  under 0.5  under 1  geometric mean")
    for job, members in jobs.items():
        print(figures(job, members))
    if raced:
        print(figures("all", raced))
    print(f"{'floor':26}{0.5:8.2f}{0:11}{0.05:9.1%}{5:16.2f}")
