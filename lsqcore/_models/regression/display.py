"""The table and the pictures of a `Fit`."""

from __future__ import annotations

from typing import Any

import numpy as np

from ... import _plots
from ..._core.text import Report, cell
from ..._core.types import Array, Data, Floats
from ..._data.dates import Dates
from ..._data.table import Table
from .statistics import Statistics


def summary(fit: Statistics) -> Report:
    refusals: dict[str, None] = {}

    def offered(get: Any) -> Any:
        """A value, or None if it would mislead."""
        try:
            return get()
        except ValueError as error:
            refusals[str(error)] = None
            return None

    columns = {
        "estimate": fit.params,
        "stderr": offered(lambda: fit.stderr),
        "t": offered(lambda: fit.tvalues),
        "p": offered(lambda: fit.pvalues),
        "2.5%": offered(lambda: fit.conf_int()[:, 0]),
        "97.5%": offered(lambda: fit.conf_int()[:, 1]),
    }
    columns = {name: values for name, values in columns.items() if values is not None}
    notes = [f"Note: {text}." for text in refusals] + fit._notes()
    lines = [("n", "rank", "df_resid", "rms", "sigma"), ("r2", "r2_adj", "fvalue", "aic", "bic")]
    numbers = [
        {name: offered(lambda name=name: getattr(fit, name)) for name in line} for line in lines
    ]

    reports = []
    for c, response in enumerate(fit._responses):
        own = [values if fit._vector else values[:, c] for values in columns.values()]
        footer = [
            "   ".join(
                f"{name} {cell(value[c] if np.ndim(value) else value)}"
                for name, value in line.items()
                if value is not None
            )
            for line in numbers
        ]
        title = f"Least-squares fit of {response}, with {fit.cov_type} errors"
        rows = list(zip(fit.names, *own, strict=True))
        reports.append(Report.of(title, ["", *columns], rows, footer + notes))
    return Report.stack(reports)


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
