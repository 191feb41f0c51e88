"""Pictures of plain arrays. Matplotlib is imported when one is drawn."""

import re
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from ._core.extras import require
from ._core.types import Array

# More points than this are thinned: they would only hide each other.
MOST_POINTS = 20_000
# Longer labels are broken into lines.
LABEL_WIDTH = 36


def axes(ax: Any, xlabel: str, ylabel: str) -> Any:
    if ax is None:
        ax = require("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]
    ax.set_xlabel(literal(xlabel))
    ax.set_ylabel(literal(ylabel))
    return ax


def literal(text: object) -> str:
    """Text that Matplotlib will not read as mathematics."""
    return str(text).replace("$", r"\$")


def wrapped(text: object) -> str:
    """A label in lines, which break between the terms of a sum or a product where they can."""
    lines = [""]
    for term in re.split(r"(?= [+*] )", str(text)):
        if lines[-1] and len(lines[-1] + term) > LABEL_WIDTH:
            lines.append("")
        lines[-1] += term
    return literal("\n".join(textwrap.fill(line.strip(), LABEL_WIDTH + 8) for line in lines))


def along(ax: Any, x: Array, zone: Any = None) -> Array:
    """Prepare the horizontal axis for numbers, dates or durations, and return their positions."""
    if x.dtype.kind == "m":
        if not ax.get_xlabel().endswith(", days"):
            ax.set_xlabel(ax.get_xlabel() + ", days")
        return x / np.timedelta64(1, "D")
    if x.dtype.kind == "M":  # Whole dates would overlap.
        dates = require("matplotlib.dates", "plot")
        locator = dates.AutoDateLocator(zone, minticks=4, maxticks=9)
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, zone))
    return x


def points(ax: Any, x: Array, y: Array, label: str | None = None) -> None:
    """A scatter plot. When thinning, the extremes stay."""
    if len(x) > MOST_POINTS:
        order = np.argsort(y)
        keep = np.r_[order[:500], order[-500:], 0 : len(x) : len(x) // MOST_POINTS]
        x, y = x[keep], y[keep]
    ax.plot(x, y, ".", color="C0", alpha=0.7 if len(x) < 1000 else 0.3, label=label)


def curve(ax: Any, x: Array, y: Array, grid: Array, fitted: Array, band: Any) -> Any:
    x, grid = along(ax, x), along(ax, grid)
    points(ax, x, y, "data")
    ax.plot(grid, fitted, color="C1", label="fit")
    if band is not None:
        ax.fill_between(grid, *band, color="C1", alpha=0.25, lw=0, label="95% interval of the mean")
    ax.legend()
    return ax


def against_line(ax: Any, x: Array, y: Array, slope: float) -> Any:
    points(ax, x, y)
    centre = float(np.mean(x)) if len(x) else 0.0
    ax.axline((centre, slope * centre), slope=slope, color="C1", lw=1)
    return ax


def series(ax: Any, t: Array, y: Array, fitted: Array, zone: Any) -> Any:
    """A series, and fitted values for its end."""
    t = along(ax, t, zone)
    ax.plot(t, y, ".-", color="C0", lw=0.6, ms=3, label="data")
    ax.plot(t[len(t) - len(fitted) :], fitted, color="C1", lw=1.2, label="fit")
    _legend_in_a_row(ax)
    return ax


def forecast(
    ax: Any, t: Array, y: Array, band: tuple[float, Array, Array] | None, zone: Any
) -> Any:
    """Future values. A band is a level with its lower and upper limits."""
    t, is_single = along(ax, t, zone), len(t) == 1
    ax.plot(t, y, ".-" if len(t) < 10 else "-", color="C2", lw=1.2, label="forecast")
    if band is not None:
        level, low, high = band
        label, width = f"{100 * level:g}% interval", 4 if is_single else 0
        ax.fill_between(t, low, high, color="C2", alpha=0.25, lw=width, label=label)
    _legend_in_a_row(ax)
    return ax


def errors(
    ax: Any, name: str, x: Sequence[Any], train: Array, test: Array, best: int | None
) -> Any:
    """Training and test error: as lines against numbers, or as dots beside labels."""
    if isinstance(x[0], str):
        ax, rows = axes(ax, "RMS error", name), np.arange(len(x))
        ax.plot(train, rows, "o", ms=5, label="training")
        ax.plot(test, rows, "o", ms=5, label="test")
        if best is not None:
            _circle(ax, test[best], best)
        step = 1 + len(x) // 40
        ax.set_yticks(rows[::step], map(wrapped, x[::step]), fontsize="small")
        ax.set_ylim(len(x) - 0.5, -0.5 - len(x) / 10)
        ax.set_xscale(_error_scale(np.append(train, test)))
        ax.grid(axis="y", alpha=0.3)
        _legend_in_a_row(ax)
    else:
        ax, at, order = axes(ax, name, "RMS error"), np.array(x), np.argsort(x)
        style = "o-" if len(x) <= 100 else "."
        ax.plot(at[order], train[order], style, ms=4, label="training")
        ax.plot(at[order], test[order], style, ms=4, label="test")
        if best is not None:
            _circle(ax, at[best], test[best])
        _scale_candidates(ax, at)
        ax.set_yscale(_error_scale(np.append(train, test)))
        ax.legend()
    return ax


def paths(ax: Any, ridges: Sequence[float], labels: Sequence[str], test: Array) -> Any:
    """A line of test errors against the ridge for each label."""
    ax, at, order = axes(ax, "ridge", "test RMS error"), np.array(ridges), np.argsort(ridges)
    for label, path in zip(labels, test, strict=True):
        ax.plot(at[order], path[order], "o-", ms=4, label=wrapped(label))
    _circle(ax, at[test.argmin() % len(at)], test.min())
    _scale_candidates(ax, at)
    ax.set_yscale(_error_scale(test))
    ax.legend(fontsize="small")
    return ax


def _legend_in_a_row(ax: Any) -> None:
    """A legend along the top, for data that leaves no corner free."""
    ax.margins(y=0.15)
    ax.legend(loc="upper left", ncols=4, fontsize="small", columnspacing=1, handletextpad=0.4)


def _circle(ax: Any, x: float, y: float) -> None:
    ax.plot(x, y, "o", ms=12, mfc="none", mec="black", label="best")


def _scale_candidates(ax: Any, at: Array) -> None:
    if at.dtype.kind == "i":
        ax.xaxis.get_major_locator().set_params(integer=True)
    elif at.max() >= 100 * (least := np.min(at, where=at > 0, initial=np.inf)):
        ax.set_xscale("log") if at.min() > 0 else ax.set_xscale("symlog", linthresh=least)


def _error_scale(rms: Array) -> str:
    return "log" if 0 < 30 * rms.min() < rms.max() else "linear"


def counts(ax: Any, table: Array, labels: Sequence[object]) -> Any:
    shade = np.sqrt(table / max(table.max(), 1))
    ax.imshow(shade, cmap="Blues", vmin=0, vmax=1)
    is_crowded = len(labels) * max(len(str(label)) + 1 for label in labels) > 40
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    ax.set_xticks(range(len(labels)), map(literal, labels), **slant)
    ax.set_yticks(range(len(labels)), map(literal, labels))
    for (i, j), count in np.ndenumerate(table if len(labels) <= 30 else table[:0]):
        colour = "white" if shade[i, j] > 0.6 else "black"
        ax.text(j, i, count, ha="center", va="center", color=colour, fontsize="small")
    return ax


def histograms(ax: Any, groups: Sequence[Array], labels: Sequence[object]) -> Any:
    pooled = np.concatenate(groups)
    edges = np.histogram_bin_edges(pooled, int(np.clip(1.5 * np.sqrt(len(pooled)), 10, 60)))
    bars = [ax.hist(values, edges, alpha=0.6)[2] for values in groups]
    ax.axvline(0, color="black", lw=1)
    ax.yaxis.get_major_locator().set_params(integer=True)
    ax.margins(y=0.25)  # This leaves room for the legend.
    legend = ax.legend(bars, [" " + literal(label) for label in labels])  # "_a" would be hidden.
    legend.set_title("class")
    return ax
