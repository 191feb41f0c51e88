"""The table and the pictures of a `Fit`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ... import _plots
from ..._core.digits import aligned, fixed, probability, significant
from ..._core.text import Report, cell
from ..._core.types import Array, Data, Floats
from ..._data.dates import Dates
from ..._data.table import Table
from .statistics import Statistics

Numbers = list[float]

HEADINGS = "estimate", "stderr", "t", "p", "2.5%", "97.5%"
# The lines below the coefficients: the attributes, and how each is written.
FOOTER: list[dict[str, Callable[[Any], str]]] = [
    {"n": cell, "rank": cell, "df_resid": cell, "rms": significant, "sigma": significant},
    {
        "r2": partial(fixed, decimals=4),
        "r2_adj": partial(fixed, decimals=4),
        "r2_within": partial(fixed, decimals=4),
        "fvalue": fixed,
        "f_pvalue": probability,
        "aic": partial(fixed, decimals=1),
        "bic": partial(fixed, decimals=1),
    },
]


class Offers:
    """Asks a fit for numbers, and keeps the reasons why it refuses some."""

    def __init__(self) -> None:
        self.refusals: dict[str, None] = {}

    def get(self, fit: Statistics, name: str) -> Any:
        """An attribute, or None if it would mislead or the fit has none."""
        try:
            return getattr(fit, name, None)
        except ValueError as error:
            self.refusals[str(error)] = None
            return None


def coefficient_columns(fit: Statistics, offers: Offers, level: float = 0.95) -> dict[str, Floats]:
    """The estimates with their errors, tests and limits, which are NaN if the fit refuses them."""
    stderr = offers.get(fit, "stderr")
    offers.get(fit, "tvalues")
    test = fit._test(fit.params, np.full(fit.params.shape, np.nan) if stderr is None else stderr)
    return test._columns(level)


def summary(fit: Statistics) -> Report:
    offers, k = Offers(), len(fit._responses)
    columns = coefficient_columns(fit, offers)
    notes = [f"Note: {text}." for text in offers.refusals] + fit._notes()
    shown = len(HEADINGS)
    if offers.refusals:
        shown = 1 if offers.get(fit, "stderr") is None else 2
    lines = [{name: offers.get(fit, name) for name in line} for line in FOOTER]
    method = "Least-squares"
    if fit._parts[0].is_instrumented:  # It maximizes no likelihood.
        method, lines[1]["aic"], lines[1]["bic"] = "Two-stage least-squares", None, None

    reports = []
    for c, response in enumerate(fit._responses):
        own = {
            name: values.reshape(len(values), k)[:, c].tolist() for name, values in columns.items()
        }
        footer = [
            "   ".join(
                f"{name} {formats[name](value[c] if isinstance(value, np.ndarray) else value)}"
                for name, value in line.items()
                if value is not None
            )
            for line, formats in zip(lines, FOOTER, strict=True)
        ]
        facts = [note for part in fit._parts if c in part.responses for note in part.notes]
        title = f"{method} fit of {response}, with {fit._errors} errors"
        rows = list(zip(fit.names, *_cells(**own)[:shown], strict=True))
        reports.append(Report.of(title, ["", *HEADINGS[:shown]], rows, footer + facts + notes))
    return Report.stack(reports)


def _cells(
    estimate: Numbers, stderr: Numbers, t: Numbers, p: Numbers, low: Numbers, high: Numbers
) -> list[list[str]]:
    def resolved(values: Numbers) -> list[str]:
        return aligned([significant(v, 4, error) for v, error in zip(values, stderr, strict=True)])

    tests = [aligned(list(map(fixed, t))), list(map(probability, p))]
    return [resolved(estimate), resolved(stderr), *tests, resolved(low), resolved(high)]


def diagnostic(kind: str, name: str, fitted: Floats, r: Floats, ax: Any) -> Any:
    """Draw the residuals r, their quantiles, or else the observed against the fitted values."""
    if kind == "residuals":
        return _plots.against_line(_plots.axes(ax, f"fitted {name}", "residual"), fitted, r, 0)
    if kind == "qq":
        from scipy.special import ndtri

        normal = ndtri((np.arange(len(r)) + 0.5) / len(r))
        ax = _plots.axes(ax, "normal quantile", "standardized residual")
        return _plots.against_line(ax, normal, np.sort(r - r.mean()) / (r.std() or 1), 1)
    return _plots.against_line(_plots.axes(ax, f"fitted {name}", name), fitted, fitted + r, 1)


def input_label(table: Table, j: int) -> str:
    """The name of input j on an axis, where dates with a time zone are shown in UTC."""
    dates = table.dates(j)
    return table.names[j] + ("" if dates is None or dates.zone is None else ", UTC")


def curve_grid(table: Table, j: int, shown: Array) -> tuple[Array, Array, Data]:
    """The shown values of input j, an even grid over them, and that grid in the table's form."""
    dates = table.dates(j)
    x = (table.numbers(j) if dates is None else dates.values)[shown]
    x = x.astype(np.float64) if dates is None else x
    grid = np.minimum(x.min() + (x.max() - x.min()) * np.linspace(0, 1, 500), x.max())
    if dates is not None:
        X: Any = dict.fromkeys(table.names, Dates(grid, dates.zone))
    elif table.named:
        X = {table.names[j]: grid}
    else:
        X = grid if table.vector else np.repeat(grid[:, None], len(table.names), axis=1)
    return x, grid, X
