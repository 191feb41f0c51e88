"""Pictures of plain arrays. Matplotlib is imported when one is drawn."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ._core.extras import require
from ._core.types import Array

# More points than this are thinned: they would only hide each other.
MOST_POINTS = 20_000


def axes(ax: Any, xlabel: str, ylabel: str) -> Any:
    if ax is None:
        ax = require("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]
    ax.set_xlabel(literal(xlabel))
    ax.set_ylabel(literal(ylabel))
    return ax


def literal(text: object) -> str:
    """Text that Matplotlib will not read as mathematics."""
    return str(text).replace("$", r"\$")


def points(ax: Any, x: Array, y: Array, label: str | None = None) -> None:
    """A scatter plot. When thinning, the extremes stay."""
    if len(x) > MOST_POINTS:
        order = np.argsort(y)
        keep = np.r_[order[:500], order[-500:], 0 : len(x) : len(x) // MOST_POINTS]
        x, y = x[keep], y[keep]
    ax.plot(x, y, ".", color="C0", alpha=0.7 if len(x) < 1000 else 0.3, label=label)


def curve(ax: Any, x: Array, y: Array, grid: Array, fitted: Array, band: Any) -> Any:
    points(ax, x, y, "data")
    ax.plot(grid, fitted, color="C1", label="fit")
    if x.dtype.kind == "M":  # Whole dates would overlap.
        concise = require("matplotlib.dates", "plot").ConciseDateFormatter
        ax.xaxis.set_major_formatter(concise(ax.xaxis.get_major_locator()))
    if band is not None:
        ax.fill_between(grid, *band, color="C1", alpha=0.25, lw=0, label="95% interval of the mean")
    ax.legend()
    return ax


def against_line(ax: Any, x: Array, y: Array, slope: float) -> Any:
    points(ax, x, y)
    centre = float(np.mean(x)) if len(x) else 0.0
    ax.axline((centre, slope * centre), slope=slope, color="C1", lw=1)
    return ax


def series(ax: Any, t: Array, y: Array, fitted: Array) -> Any:
    """A series, and fitted values for its end."""
    ax.plot(t, y, ".-", color="C0", lw=0.6, ms=3, label="data")
    ax.plot(t[len(t) - len(fitted) :], fitted, color="C1", lw=1.2, label="fit")
    ax.legend()
    return ax


def errors(ax: Any, x: Sequence[Any], train: Array, test: Array, best: int | None) -> Any:
    """Training and test error, against numbers or against labels."""
    labelled = isinstance(x[0], str)
    at = np.arange(len(x)) if labelled else np.array(x)
    ax.plot(at, train, "o-", ms=4, label="training")
    ax.plot(at, test, "o-", ms=4, label="test")
    if best is not None:
        ax.plot(at[best], test[best], "o", ms=12, mfc="none", mec="black", label="best")
    if labelled:
        ax.set_xticks(at, map(literal, x), rotation=30, ha="right")
    elif at.dtype.kind == "i":
        ax.xaxis.get_major_locator().set_params(integer=True)
    elif at.max() > 100 * (least := np.min(at, where=at > 0, initial=np.inf)):
        ax.set_xscale("log") if at.min() > 0 else ax.set_xscale("symlog", linthresh=least)
    if 0 < 30 * min(train.min(), test.min()) < test.max():
        ax.set_yscale("log")
    ax.legend()
    return ax


def counts(ax: Any, table: Array, labels: Sequence[object]) -> Any:
    shade = np.sqrt(table / max(table.max(), 1))
    ax.imshow(shade, cmap="Blues", vmin=0, vmax=1)
    ax.set_xticks(range(len(labels)), map(literal, labels))
    ax.set_yticks(range(len(labels)), map(literal, labels))
    for (i, j), count in np.ndenumerate(table if len(labels) <= 30 else table[:0]):
        colour = "white" if shade[i, j] > 0.6 else "black"
        ax.text(j, i, count, ha="center", va="center", color=colour, fontsize="small")
    return ax


def histograms(ax: Any, groups: Sequence[Array], labels: Sequence[object]) -> Any:
    edges = np.histogram_bin_edges(np.concatenate(groups), 50)
    bars = [ax.hist(values, edges, alpha=0.6)[2] for values in groups]
    ax.axvline(0, color="black", lw=1)
    legend = ax.legend(bars, [" " + literal(label) for label in labels])  # "_a" would be hidden.
    legend.set_title("class")
    return ax
