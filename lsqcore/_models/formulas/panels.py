"""The parts of a formula that formulaic does not read: ``| firm + year`` and ``[s ~ z]``."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from .expressions import KEPT_EXPRESSIONS


class Pieces(NamedTuple):
    """A formula in pieces that formulaic reads."""

    structural: str  # with the endogenous terms in place of the brackets
    reduced: str | None  # with the instruments there
    factors: list[str]
    endogenous: str = ""  # the left of the tilde in the brackets


@lru_cache(maxsize=KEPT_EXPRESSIONS)
def split_formula(spec: str) -> Pieces:
    main, *rest = _split(spec, "|")
    if len(rest) > 1 or any(len(_split(text, "~")) > 1 for text in rest):
        raise ValueError(
            "formulas of several parts are not supported, but for one '|' before the absorbed "
            f"factors, as in 'y ~ x + [s ~ z] | firm + year'; this is {spec!r}"
        )
    factors = [_name(text, spec) for part in rest for text in _split(part, "+")]
    marks = [at for at, char in _outside(main) if char in "[]"]
    stages = [
        (start, stop, sides)
        for start, stop in zip(marks[::2], marks[1::2], strict=False)
        if len(sides := _split(main[start + 1 : stop], "~")) > 1
    ]
    if not stages:
        return Pieces(main, None, factors)
    start, stop, sides = stages[0]
    if len(stages) > 1 or len(sides) > 2 or not all(side.strip() for side in sides):
        raise ValueError(f"instruments go in one bracket, as [s + t ~ z1 + z2]; this is {spec!r}")
    structural, reduced = (f"{main[:start]}({side}){main[stop + 1 :]}" for side in sides)
    return Pieces(structural, reduced, factors, sides[0])


def _outside(text: str) -> Iterator[tuple[int, str]]:
    """The characters that no quotes or brackets enclose, with their positions."""
    depth, quote = 0, ""
    for at, char in enumerate(text):
        if quote or char in "'\"`":
            quote = "" if char == quote else quote or char
            continue
        depth -= char in ")]}"
        if not depth:
            yield at, char
        depth += char in "([{"


def _split(text: str, separator: str) -> list[str]:
    cuts = [-1, *(at for at, char in _outside(text) if char == separator), len(text)]
    return [text[start + 1 : stop] for start, stop in zip(cuts, cuts[1:], strict=False)]  # noqa: RUF007


def _name(text: str, spec: str) -> str:
    """The name of an absorbed factor, which may stand in backticks or in C()."""
    text = re.sub(r"^C\((.*)\)$", r"\1", text.strip()).strip()
    if not (found := re.fullmatch(r"`([^`]+)`|([\w.]+)", text)):
        raise ValueError(
            f"after '|' come the names of columns or index levels, joined by '+', but {spec!r} has "
            f"{text!r}; make that a column of the data"
        )
    return found[1] or found[2]
