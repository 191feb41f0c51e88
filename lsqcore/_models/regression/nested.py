"""`anova`: the test between two fits.

A fit keeps no rows, so what can be checked is what the sums of the two must have in common.
"""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

import numpy as np

from ..._basis.dense import Columns
from ..._core import limits, pairs
from ..._core.types import Floats
from . import wald
from .fit import Fit
from .hypotheses import FTest, require_covariance
from .part import Part


def anova(small: Fit, big: Fit) -> FTest:
    """Test whether a model fits better than a smaller one that it contains.

    If `big` has the columns of `small` and some more, this is the test that those are zero, with
    `big`'s type of covariance. Otherwise, as for a line within a spline, it is the classical test
    of the fall in rss, and only you can know for certain that the models are nested.

    Parameters
    ----------
    small, big : Fit
        Of one response, on the same rows with the same weights. `big` must use every named input
        that `small` does, and absorb each factor that `small` absorbs or have its dummies.

    Returns
    -------
    FTest

    Examples
    --------
    >>> data = {"y": [1, 3, 7, 8, 9, 14], "x": [0, 1, 2, 3, 4, 5], "g": list("abcabc")}
    >>> lsq.anova(lsq.formula("y ~ x", data), lsq.formula("y ~ x + g", data)).df
    (2, 2)
    """
    for name, fit in ("small", small), ("big", big):
        if not isinstance(fit, Fit):
            raise TypeError(f"{name} must be a Fit, not {type(fit).__name__}")
        if len(fit._responses) > 1:
            raise ValueError("anova compares fits of one response; fit each by itself")
        if fit._parts[0].is_instrumented:
            raise ValueError("anova between fits is not supported with instruments; use fit.test")
        if fit.scale is not None:
            raise ValueError("anova between fits is not supported with a loss; use fit.test")
        fit._require_ordinary("anova")
    big._require_tests()
    (inner,), (outer,) = small._parts, big._parts
    _require_same_rows(inner, outer)
    df = round(inner.df_resid - outer.df_resid)
    if df <= 0:
        raise ValueError(
            f"big must have more parameters than small, but leaves {outer.df_resid} degrees of "
            f"freedom where small leaves {inner.df_resid}; give the smaller model first"
        )
    _require_inputs(small, big)
    _require_effects(inner, outer)

    rss = pairs.scale(inner.rss, 2 * (inner.shift - outer.shift))
    fall, slack = rss - outer.rss, _slack(outer, rss)
    notes: tuple[str, ...] = ()
    if (test := _test_added_columns(inner, outer, df, fall, slack)) is None:
        if fall < -slack:
            raise ValueError("the models are not nested: big fits worse than small")
        if outer.meats is not None:
            raise ValueError(
                f"with {big._errors} errors, big must have the columns and the absorbed effects "
                "of small, and some more columns; use big.test"
            )
        test = wald.of_squares(outer, df, np.maximum(fall, 0))
        notes = ("The test holds if big can fit whatever small can.",)
    require_covariance(big, test.statistic)
    title = f"Test of the smaller model of {big._responses[0]}, with {big._errors} errors"
    notes = (f"rss falls from {np.sum(small.rss):.6g} to {np.sum(big.rss):.6g}.", *notes)
    return FTest(test.statistic.item(), (df, big._freedom), title, None, notes)


def _fitted_squares(part: Part) -> Floats:
    return (part.rotated[..., 0] ** 2).sum(axis=0)


def _slack(part: Part, squares: Floats) -> Floats:
    """How far two routes to a sum of squares may differ by rounding."""
    return limits.SAME_SQUARES * squares + part.floor * _fitted_squares(part)


def _require_same_rows(inner: Part, outer: Part) -> None:
    a, b = inner.size, outer.size
    if a.n != b.n:
        raise ValueError(
            f"the fits are on different rows: small has {a.n} and big has {b.n}; leave out the "
            "rows that either drops, and fit both again"
        )
    weights = [a.weight / b.weight, a.log_weight / a.n], [1, b.log_weight / b.n]
    if not np.allclose(*weights, rtol=limits.SAME_SQUARES, atol=limits.SAME_SQUARES):
        raise ValueError("the fits are on different rows, or have different weights")
    totals = []
    if set(inner.absorbed) == set(outer.absorbed):
        totals.append([p.rss + _fitted_squares(p) for p in (inner, outer)])
    if inner.centred and outer.centred:  # A large mean would hide a difference in the other.
        totals.append([p.rss + np.nan_to_num(p.explained) for p in (inner, outer)])
    for first, second in totals:
        first = pairs.scale(first, 2 * (inner.shift - outer.shift))
        if abs(first - second) > _slack(outer, second):
            raise ValueError(
                "the fits are on different rows, or of different responses: their total sums of "
                "squares differ"
            )


def _require_inputs(small: Fit, big: Fit) -> None:
    inner, outer = small._parts[0], big._parts[0]
    if inner.centred and not (outer.centred or outer.absorbed):
        raise ValueError("the models are not nested: small can fit a constant, and big cannot")
    if small._design.named and big._design.named:
        lacking = {*small._inputs(), *inner.absorbed} - {*big._inputs(), *outer.absorbed}
        if lacking:
            raise ValueError(
                f"the models do not look nested: big does not use {sorted(lacking)}; if its "
                "columns imply them, add them to it all the same"
            )


def _require_effects(inner: Any, outer: Any) -> None:
    """Refuse unless `outer` absorbs each factor that `inner` does, or plainly has its dummies."""
    for name in inner.absorbed:
        if name in outer.absorbed:
            is_spanned = len(inner.effects.labels[name]) == len(outer.effects.labels[name])
        else:
            column = f"`?{re.escape(name)}`?"
            dummy = re.compile(rf"({column}|C\({column}(,.*)?\))\[[^\]]*\]")
            count = sum(bool(dummy.fullmatch(own)) for own in outer.design.names)
            is_spanned = count >= int(np.count_nonzero(inner.effects.places[name] >= 0)) - 1
        if not is_spanned:
            raise ValueError(
                f"the models do not look nested: small absorbs {name!r}, and big neither absorbs "
                "the same factor nor has a dummy for each level; absorb it in big too"
            )


def _test_added_columns(
    inner: Part, outer: Part, df: int, fall: Floats, slack: Floats
) -> wald.Wald | None:
    """The test of the columns that only `outer` has, if they account for the fall in rss."""
    names = set(inner.design.names)
    if not names <= set(outer.design.names) or set(inner.absorbed) != set(outer.absorbed):
        return None
    added = [j for j, name in enumerate(outer.design.names) if name not in names]
    classical = wald.of_columns(replace(outer, meats=None), added)
    if classical.df == df and abs(classical.squares - fall) <= slack:
        return classical if outer.meats is None else wald.of_columns(outer, added)
    designs = inner.design, outer.design
    if all(d.named and all(isinstance(term, Columns) for term in d.terms) for d in designs):
        raise ValueError("the fits are on different rows: their columns of the same name differ")
    return None
