"""NIST's StRD nonlinear regression problems: their models, and a reader for their files."""

import numpy as np
from numpy import arctan, cos, exp, pi, sin


def saturation(x, b):
    return b[0] * (1 - exp(-b[1] * x))


def chwirut(x, b):
    return exp(-b[0] * x) / (b[1] + b[2] * x)


def lanczos(x, b):
    return b[0] * exp(-b[1] * x) + b[2] * exp(-b[3] * x) + b[4] * exp(-b[5] * x)


def lanczos_rounded_once(x, b):
    """Lanczos1's residuals are 1e-13, so the last bit of `exp` would decide σ's third digit."""
    return lanczos(np.longdouble(x), np.asarray(b, np.longdouble)).astype(float)


def gauss(x, b):
    peaks = b[2] * exp(-(((x - b[3]) / b[4]) ** 2)) + b[5] * exp(-(((x - b[6]) / b[7]) ** 2))
    return b[0] * exp(-b[1] * x) + peaks


def cubics(x, b):
    return (b[0] + x * (b[1] + x * (b[2] + x * b[3]))) / (1 + x * (b[4] + x * (b[5] + x * b[6])))


def enso(x, b):
    cycles = [(12, b[1], b[2]), b[3:6], b[6:9]]
    return b[0] + sum(c * cos(2 * pi * x / t) + s * sin(2 * pi * x / t) for t, c, s in cycles)


MODELS = {
    "Bennett5": lambda x, b: b[0] * (b[1] + x) ** (-1 / b[2]),
    "BoxBOD": saturation,
    "Chwirut1": chwirut,
    "Chwirut2": chwirut,
    "DanWood": lambda x, b: b[0] * x ** b[1],
    "ENSO": enso,
    "Eckerle4": lambda x, b: b[0] / b[1] * exp(-0.5 * ((x - b[2]) / b[1]) ** 2),
    "Gauss1": gauss,
    "Gauss2": gauss,
    "Gauss3": gauss,
    "Hahn1": cubics,
    "Kirby2": lambda x, b: (b[0] + x * (b[1] + x * b[2])) / (1 + x * (b[3] + x * b[4])),
    "Lanczos1": lanczos_rounded_once,
    "Lanczos2": lanczos,
    "Lanczos3": lanczos,
    "MGH09": lambda x, b: b[0] * x * (x + b[1]) / (x * x + x * b[2] + b[3]),
    "MGH10": lambda x, b: b[0] * exp(b[1] / (x + b[2])),
    "MGH17": lambda x, b: b[0] + b[1] * exp(-x * b[3]) + b[2] * exp(-x * b[4]),
    "Misra1a": saturation,
    "Misra1b": lambda x, b: b[0] * (1 - (1 + b[1] * x / 2) ** -2),
    "Misra1c": lambda x, b: b[0] * (1 - (1 + 2 * b[1] * x) ** -0.5),
    "Misra1d": lambda x, b: b[0] * b[1] * x / (1 + b[1] * x),
    "Nelson": lambda x, b: b[0] - b[1] * x[0] * exp(-b[2] * x[1]),
    "Rat42": lambda x, b: b[0] / (1 + exp(b[1] - b[2] * x)),
    "Rat43": lambda x, b: b[0] / (1 + exp(b[1] - b[2] * x)) ** (1 / b[3]),
    "Roszman1": lambda x, b: b[0] - b[1] * x - arctan(b[2] / (x - b[3])) / pi,
    "Thurber": cubics,
}


def load(folder, name):
    """The inputs, the responses, both starts, and the certified parameters, errors and rss."""
    lines = (folder / f"{name}.dat").read_text().splitlines()
    table = np.array([line.split()[2:] for line in lines[40:60] if " = " in line], float).T
    rss = next(float(line.split()[-1]) for line in lines if line.startswith("Residual Sum"))
    y, *x = np.loadtxt(lines[60:]).T
    return np.squeeze(x), np.log(y) if name == "Nelson" else y, table[:2], *table[2:], rss


def digits(found, certified):
    return -np.log10(np.max(abs(found / certified - 1), initial=1e-11))
