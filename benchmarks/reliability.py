"""Count how often `nonlinear` and SciPy's `curve_fit` reach the best known minimum.

python benchmarks/reliability.py [draws [tuned | held-back [seed]]]

Each draw of a family's parameters gives four fits: exact and noisy data, from a start of all ones
and from a guess within a factor of three. The best known minimum is the lowest that either solver
finds from that start or from the truth. Every second family is held back when the iteration is
tuned, as a check.
"""

import sys
import warnings

import numpy as np
from numpy import exp, geomspace, linspace, log, sin
from scipy.optimize import curve_fit
from scipy.special import erf

import lsqcore as lsq

NOISE = 0.02  # as a share of the standard deviation of the curve
DOSES, TIMES = geomspace(0.05, 200, 30), linspace(0.25, 12, 48)
AXIS, LAGS = linspace(-6, 12, 80), linspace(0.5, 30, 30)


def gaussian(u, a, c, w):
    return a * exp(-0.5 * ((u - c) / w) ** 2)


def spherical(u, n, s, r):
    return n + s * np.where(u < r, 1.5 * u / r - 0.5 * (u / r) ** 3, 1)


# The function, its inputs, and the range of each parameter.
# fmt: off
FAMILIES = {
    "Michaelis-Menten": (lambda u, a, b: a * u / (b + u), np.arange(1.0, 38), (2, 8), (2, 8)),
    "Langmuir": (lambda u, q, k: q * k * u / (1 + k * u), linspace(1, 100, 25),
        (2, 200), (0.02, 0.5)),
    "Hill": (lambda u, a, k, n: a * u**n / (k**n + u**n), DOSES, (2, 100), (0.5, 20), (0.7, 3)),
    "four-parameter logistic": (lambda u, a, b, c, d: d + (a - d) / (1 + (u / c) ** b), DOSES,
        (0.1, 5), (0.7, 3), (0.5, 20), (10, 100)),
    "logistic": (lambda u, a, k, c: a / (1 + exp(-k * (u - c))), TIMES, (2, 100), (0.5, 2), (3, 8)),
    "Gompertz": (lambda u, a, b, c: a * exp(-b * exp(-c * u)), TIMES,
        (2, 100), (2, 10), (0.3, 1)),
    "decay": (lambda u, a, k, c: a * exp(-k * u) + c, 5 * TIMES, (2, 500), (0.03, 0.5), (0.5, 20)),
    "lifetime": (lambda u, a, t, c: a * exp(-u / t) + c, 5 * TIMES, (2, 500), (2, 30), (0.5, 20)),
    "two decays": (lambda u, a, k, b, r: a * exp(-k * u) + b * exp(-r * u), TIMES,
        (2, 20), (1, 3), (1, 10), (0.05, 0.3)),
    "Bateman": (lambda u, a, k, r: a * (exp(-k * u) - exp(-r * u)), 2 * TIMES,
        (2, 50), (0.05, 0.3), (0.6, 3)),
    "stretched decay": (lambda u, a, t, b: a * exp(-((u / t) ** b)), TIMES,
        (2, 100), (1, 6), (0.4, 0.9)),
    "Weibull": (lambda u, a, t, k: a * (1 - exp(-((u / t) ** k))), TIMES,
        (1, 100), (2, 7), (1.2, 4)),
    "power law": (lambda u, a, b, c: a * u**b + c, linspace(1, 50, 40),
        (0.2, 20), (0.3, 2.5), (1, 20)),
    "learning curve": (lambda u, a, b, c: a * u**-b + c, geomspace(1, 1000, 30),
        (2, 50), (0.2, 1), (0.1, 5)),
    "Gaussian": (lambda u, a, c, w, b: gaussian(u, a, c, w) + b, AXIS,
        (2, 100), (0.5, 5), (0.5, 2.5), (0.2, 5)),
    "Lorentzian": (lambda u, a, c, w, b: a / (1 + ((u - c) / w) ** 2) + b, AXIS,
        (2, 100), (0.5, 5), (0.5, 2.5), (0.2, 5)),
    "damped sine": (lambda u, a, k, w, p: a * exp(-k * u) * sin(w * u + p), TIMES,
        (1, 10), (0.1, 0.5), (0.7, 2.5), (0.2, 2)),
    "sine": (lambda u, a, w, p, c: a * sin(w * u + p) + c, TIMES,
        (1, 10), (0.6, 1.6), (0.2, 2), (0.5, 10)),
    "Arrhenius": (lambda u, a, e: a * exp(-e / (0.008314 * u)), linspace(280, 400, 20),
        (1e3, 1e8), (15, 50)),
    "Antoine": (lambda u, a, b, c: a - b / (c + u), linspace(10, 150, 30),
        (6, 9), (1000, 2000), (180, 260)),
    "rational": (lambda u, a, b, c, d: (a + b * u) / (1 + c * u + d * u * u), TIMES,
        (0.5, 5), (2, 20), (0.1, 1), (0.05, 0.5)),
    "substrate inhibition": (lambda u, v, k, i: v * u / (k + u + u * u / i), DOSES,
        (2, 100), (0.5, 8), (15, 150)),
    "spherical variogram": (spherical, LAGS, (0.1, 2), (2, 20), (6, 22)),
    "Gaussian variogram": (lambda u, n, s, r: n + s * (1 - exp(-((u / r) ** 2))), LAGS,
        (0.1, 2), (2, 20), (4, 15)),
    "saturation": (lambda u, a, k: a * (1 - exp(-k * u)), LAGS, (5, 500), (0.05, 0.6)),
    "von Bertalanffy": (lambda u, a, k, t: a * (1 - exp(-k * (u + t))), LAGS,
        (20, 200), (0.08, 0.5), (0.1, 2)),
    "growth": (lambda u, a, k: a * exp(k * u), LAGS, (0.5, 50), (0.03, 0.3)),
    "Ricker": (lambda u, a, b: a * u * exp(-b * u), 3 * LAGS, (1, 20), (0.02, 0.2)),
    "two Gaussians": (lambda u, *p: gaussian(u, *p[:3]) + gaussian(u, *p[3:]), AXIS,
        (2, 20), (0.5, 2), (0.6, 1.5), (2, 20), (4, 7), (0.6, 1.5)),
    "log-normal peak": (lambda u, a, c, w: gaussian(log(u), a, c, w) / u, LAGS,
        (5, 100), (1, 2.5), (0.3, 0.8)),
    "error function": (lambda u, a, c, w, b: a * erf((u - c) / w) + b, AXIS,
        (1, 50), (1, 6), (0.5, 3), (1, 50)),
    "Richards": (lambda u, a, k, c, v: a / (1 + exp(-k * (u - c))) ** (1 / v), TIMES,
        (5, 100), (0.6, 1.5), (3, 7), (0.5, 2)),
    "Planck": (lambda u, a, t: a / u**5 / (exp(14.4 / (u * t)) - 1), TIMES,
        (10, 1e4), (0.5, 4)),
    "diffusion (FCS)": (lambda u, g, t, c: g / (1 + u / t) / (1 + u / t / 25) ** 0.5 + c, DOSES,
        (0.05, 5), (0.3, 10), (0.5, 2)),
}
# fmt: on


def ours(f, u, y, start):
    return lsq.nonlinear(lambda u, theta: f(u, *theta), u, y, start).params


def peer(f, u, y, start):
    return curve_fit(f, u, y, start)[0]


def rss(solve, f, u, y, start):
    try:
        return np.nan_to_num(np.sum((y - f(u, *solve(f, u, y, start))) ** 2), nan=np.inf)
    except (RuntimeError, ValueError):
        return np.inf


def survey(family, draws, rng, solvers=(ours, peer)):
    """The successes in 2·draws fits, with a row for each kind of start and a column a solver."""
    f, u, *ranges = family
    successes = np.zeros((2, len(solvers)), int)
    for _ in range(draws):
        truth = exp(rng.uniform(*log(ranges).T))
        exact = f(u, *truth)
        for y in exact, exact + rng.normal(0, NOISE * exact.std(), len(u)):
            known = min(rss(solve, f, u, y, truth) for solve in solvers)
            starts = np.ones(len(truth)), truth * 3 ** rng.uniform(-1, 1, len(truth))
            found = np.array([[rss(solve, f, u, y, s) for solve in solvers] for s in starts])
            successes += found <= 1.001 * min(known, found.min()) + 1e-12 * (y @ y)
    return successes


def main(draws="25", half="", seed="0"):
    chosen = {"": slice(None), "tuned": slice(0, None, 2), "held-back": slice(1, None, 2)}[half]
    print(f"{f'of {2 * int(draws)} fits':26}{'from ones':>20}{'from a guess':>20}")
    print(" " * 26 + f"{'lsqcore':>10}{'curve_fit':>10}" * 2)
    total = np.zeros((2, 2), int)
    for k, name in list(enumerate(FAMILIES))[chosen]:
        counts = survey(FAMILIES[name], int(draws), np.random.default_rng([int(seed), k]))
        total += counts
        mark = "  behind" if (counts[:, 0] < counts[:, 1]).any() else ""
        print(f"{name:26}" + "".join(f"{count:10}" for count in counts.flat) + mark)
    print(f"{'all':26}" + "".join(f"{count:10}" for count in total.flat))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(*sys.argv[1:])
