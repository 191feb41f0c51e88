"""A fit of one input as a Chebyshev series or a B-spline.

The terms say which piecewise polynomials the fit is one of, and its predictions then say which one.
So it does not matter how the terms overlap, or in which form their coefficients are kept.
"""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..._basis.basis import Term
from ..._basis.dense import Columns, Hinges
from ..._basis.polynomial import Powers
from ..._basis.sparse import BSplines
from ..._core import pairs
from ..._core.types import Floats
from ..._data.table import Table
from ..._solve.lstsq import lstsq
from .part import Part

if TYPE_CHECKING:
    from numpy.polynomial import Chebyshev
    from scipy.interpolate import BSpline


class Pieces(NamedTuple):
    """The piecewise polynomials that a term is made of."""

    degree: int
    domain: tuple[float, float] | None  # if the term has one
    knots: Floats | None = None  # Each copy of a knot removes one derivative there.


def to_function(part: Part) -> Chebyshev | BSpline:
    design = part.design
    if part.absorbed:
        raise ValueError("a fit with absorbed effects is another function for each of their levels")
    if len(design.needed) != 1:
        inputs = [design.inputs[j] for j in design.needed]
        raise ValueError(f"to_function needs a fit of one input, but this one has {inputs}")
    terms = [_pieces(term) for term in design.terms]
    degree, domain = max(term.degree for term in terms), _domain(part, terms)
    if all(term.knots is None for term in terms):
        return _series(part, degree, domain)
    copies: Counter[float] = Counter(dict.fromkeys(domain, degree + 1))
    for term in terms:
        for knot, count in Counter([] if term.knots is None else term.knots.tolist()).items():
            copies[knot] = max(copies[knot], min(count + degree - term.degree, degree + 1))
    return _spline(part, degree, np.sort(list(copies.elements())))


def _pieces(term: Term) -> Pieces:
    if isinstance(term, Columns):
        return Pieces(1, None)
    if isinstance(term, Powers):
        return Pieces(term.degree, term.domain)
    if isinstance(term, Hinges):
        return Pieces(1, None, np.unique(term.knots))
    if isinstance(term, BSplines):
        knots, order = term.knots, term.length
        return Pieces(order - 1, (knots[0], knots[-1]), knots[order:-order])
    raise ValueError(
        "to_function needs a sum of Linear, Polynomial, PiecewiseLinear and Spline, but this fit "
        f"has the columns {term.names[:3]}; use predict"
    )


def _domain(part: Part, terms: list[Pieces]) -> tuple[float, float]:
    """An interval with every knot inside it, and as wide as the data."""
    ends = [end for term in terms for end in term.domain or ()]
    knots = [knot for term in terms if term.knots is not None for knot in term.knots]
    if ends and min(ends) < min(knots, default=np.inf) and max(knots, default=-np.inf) < max(ends):
        low, high = min(ends), max(ends)
        return (low, high) if low < high else (low - abs(low) - 1, high + abs(high) + 1)
    # A line keeps no range of its input. The root mean square of its column gives the scale.
    j = part.design.intercept
    rms = pairs.scale(part.geometry.norms[j : j + 1], part.exponents[j : j + 1])[0]
    reach = 2 * max([rms / part.size.weight**0.5, *np.abs([*ends, *knots])])
    return -reach, reach


def _series(part: Part, degree: int, domain: tuple[float, float]) -> Chebyshev:
    from numpy.polynomial import Chebyshev, chebyshev

    centre, half = domain[0] / 2 + domain[1] / 2, domain[1] / 2 - domain[0] / 2
    x = centre + half * chebyshev.chebpts1(degree + 1)
    # The points are mapped back, since x has been rounded.
    T = chebyshev.chebvander((x - centre) / half, degree)
    return Chebyshev(lstsq(T, _values(part, x)).x, domain)


def _spline(part: Part, degree: int, knots: Floats) -> BSpline:
    """Interpolation at the averages of the knots, which is well conditioned."""
    from scipy.interpolate import BSpline

    supports = np.lib.stride_tricks.sliding_window_view(knots, degree + 2)
    averages = (supports[:, 1:-1] / max(degree, 1)).sum(axis=1)
    # At a jump, two averages are the same. Each is moved to the side of its own B-spline.
    x = np.clip(averages, supports[:, 0], np.nextafter(supports[:, -1], -np.inf))
    B = BSpline.design_matrix(x, knots, degree)
    return BSpline(knots, lstsq(B, _values(part, x)).x, degree)


def _values(part: Part, x: Floats) -> Floats:
    table = Table("X", np.broadcast_to(x[:, None], (len(x), len(part.design.inputs))))
    for row in part.undetermined(table)[:1]:
        raise ValueError(
            f"the data does not determine the fit at {x[row]:g}; use fewer terms, or a ridge"
        )
    return part.predict(table)[:, 0]
