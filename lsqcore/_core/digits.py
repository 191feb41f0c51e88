"""Numbers rounded for a reader, and columns of them that line up."""

from __future__ import annotations

import math
from collections.abc import Sequence

# No number is shown with more digits than this, however small its standard error.
MOST_DIGITS = 12


def significant(value: float, digits: int = 4, error: float = math.nan) -> str:
    """At least so many digits, and enough to reach the second digit of a standard `error`.

    Whole digits are never rounded away, and only very large or small numbers get an exponent.
    """
    if not math.isfinite(value) or value == 0:
        return "-" if math.isnan(value) else f"{value + 0.0:g}"
    exponent = _exponent(value, digits)
    if (
        0 < error < math.inf
        and (needed := min(exponent - _exponent(error, 2) + 2, MOST_DIGITS)) > digits
    ):
        digits, exponent = needed, _exponent(value, needed)
    if -4 <= exponent < max(7, digits):
        return f"{value:.{max(digits - 1 - exponent, 0)}f}"
    return f"{value:.{digits - 1}e}"


def _exponent(value: float, digits: int) -> int:
    """The power of ten of the first digit, after rounding."""
    return int(f"{value:.{digits - 1}e}".partition("e")[2])


def fixed(value: float, decimals: int = 2) -> str:
    """A number without units, such as t, F or R²."""
    return f"{value:z.{decimals}f}" if abs(value) < 1e7 else significant(value, 3)


def probability(p: float) -> str:
    return "<0.0001" if p < 1e-4 else fixed(p, 4)


def aligned(cells: Sequence[str]) -> list[str]:
    """Cells padded on the right, so that their decimal points line up when they are flush right."""
    tails = [len(text.removeprefix("(").removeprefix("-").lstrip("0123456789")) for text in cells]
    longest = max(tails, default=0)
    return [text + " " * (longest - tail) for text, tail in zip(cells, tails, strict=True)]
