"""Plot correct digits and time against the condition number, for each method and each peer.

python benchmarks/conditioning.py [docs/conditioning.png]
"""

import sys
import time
import timeit
import warnings
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import scipy.linalg
import statsmodels.api as sm
from sklearn.linear_model import LinearRegression

import lsqcore as lsq

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import oracle
from problems import response, spectrum

M, N, CONDS = 20_000, 12, 10.0 ** np.arange(16)


def ours(A, b, **options):
    return lsq.lstsq(A, b, **options).x


SOLVERS = {
    "lsqcore auto": (ours, {"color": "black", "lw": 3}),
    "lsqcore Gram, one pass": (
        lambda A, b: lsq.Gram().update(A, b).solve().x,
        {"color": "0.5", "lw": 2},
    ),
    **{
        f"lsqcore {method}, {'refined' if refine else 'plain'}": (
            partial(ours, method=method, refine=refine),
            {"color": f"C{i}", "ls": "-" if refine else "--", "lw": 1.2},
        )
        for i, method in enumerate(["cholesky", "qr", "svd"])
        for refine in (True, False)
    },
    "NumPy": (lambda A, b: np.linalg.lstsq(A, b)[0], {"color": "C3", "ls": ":", "marker": "o"}),
    "SciPy": (lambda A, b: scipy.linalg.lstsq(A, b)[0], {"color": "C4", "ls": ":", "marker": "s"}),
    "scikit-learn": (
        lambda A, b: LinearRegression(fit_intercept=False).fit(A, b).coef_,
        {"color": "C5", "ls": ":", "marker": "^"},
    ),
    "statsmodels": (
        lambda A, b: sm.OLS(b, A).fit().params,
        {"color": "C6", "ls": ":", "marker": "v"},
    ),
}


def measure(solve, problems):
    """Digits and milliseconds for each problem; NaN where the solver refuses."""
    time.sleep(0.2)
    for A, b, exact in problems:
        try:
            digits = np.clip(exact.digits(solve(A, b)), 0, 17)
            yield digits, 1e3 * min(timeit.repeat(partial(solve, A, b), number=1, repeat=7))
        except np.linalg.LinAlgError:
            yield np.nan, np.nan


def main(path="docs/conditioning.png"):
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(0)
    figure, axes = plt.subplots(
        2, 2, figsize=(11, 7), sharex=True, sharey="row", layout="constrained"
    )
    for (top, bottom), rho, title in zip(axes.T, [1e-10, 1], ["small", "large"], strict=True):
        matrices = [spectrum(rng, M, N, cond) for cond in CONDS]
        problems = [(A, b := response(rng, A, rho), oracle.lstsq(A, b)) for A in matrices]
        for name, (solve, style) in SOLVERS.items():
            digits, times = np.transpose(list(measure(solve, problems)))
            top.semilogx(CONDS, digits, ms=3, label=name, **style)
            bottom.loglog(CONDS, times, ms=3, **style)
        top.set_title(f"{title} residual: ‖r‖/‖x‖ = {rho:g}")
        bottom.set_xlabel("condition number")
        for ax in (top, bottom):
            ax.axvspan(1e13, 1e15, color="0.92", zorder=0)
            ax.grid(alpha=0.3)
    axes[0, 0].set_ylabel("correct digits")
    axes[1, 0].set_ylabel(f"time for {M} × {N}, ms")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside right center")
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    main(*sys.argv[1:])
