"""Linear restrictions R·params = r, read from text such as "a = b, c = 0" or from matrices."""

from __future__ import annotations

import difflib
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NoReturn

import numpy as np

from ..._core import limits
from ..._core.types import Data, Floats
from ..._data import checks
from ..._data.arrays import as_real
from ..._data.matching import by_name

NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
QUOTED = re.compile(r"`([^`]*)`")
# What may follow a name or a number, and what is reported if the text holds neither.
AFTER_OPERAND = re.compile(r"\s*($|[-+*/=,)])")
WORD = re.compile(r"[^-+*/=,]*")


def position_of(name: str, names: Sequence[str]) -> int:
    """The position of the one coefficient that has this name."""
    if names.count(name) > 1:
        raise ValueError(f"{names.count(name)} coefficients are named {name!r}")
    if name not in names:
        close = difflib.get_close_matches(name, names) or list(names[:10])
        raise ValueError(f"no coefficient is named {name!r}; the names include {close}")
    return names.index(name)


def read_combinations(argument: str, value: Data, names: Sequence[str]) -> Floats:
    """One row of multipliers of the coefficients, or several, from an array or a mapping."""
    value = by_name(argument, value, names, complete=False)
    given, n = as_real(argument, value), len(names)
    if given.ndim not in (1, 2) or given.shape[-1] != n:
        raise ValueError(
            f"{argument} must have shape ({n},) or (contrasts, {n}), not {given.shape}"
        )
    checks.require_finite({argument: value})
    return given


def read_restrictions(R: Data, r: Data, names: Sequence[str]) -> Floats:
    """The matrix [R r], without the rows that follow from earlier ones."""
    if isinstance(R, list | tuple) and R and all(isinstance(text, str) for text in R):
        R = ", ".join(R)
    if isinstance(R, str):
        if r is not None:
            raise TypeError("r goes with a matrix R; write the values into the text, as in 'a = 1'")
        with np.errstate(all="ignore"):
            return _independent(Parser(R, names).restrictions())
    matrix = np.atleast_2d(read_combinations("R", R, names))
    values = as_real("r", 0.0 if r is None else r)
    if values.shape not in ((), (len(matrix),)):
        raise ValueError(f"r must be a number or have shape ({len(matrix)},), not {values.shape}")
    if r is not None:
        checks.require_finite({"r": np.atleast_1d(values)})
    system = np.empty((len(matrix), len(names) + 1))
    system[:, :-1], system[:, -1] = matrix, values
    return _independent(system)


def _independent(system: Floats) -> Floats:
    """Gaussian elimination, in which an entry is zero once it has cancelled to rounding.

    That test compares an entry only with its own terms, so units decide nothing.
    """
    used = system[:, :-1] != 0
    if len(system) and used[:, used.sum(axis=0) == 1].any(axis=1).all():
        return system  # Each row has a coefficient to itself, so none can cancel.
    rest, terms, kept = system.copy(), abs(system), []
    scales = abs(system[:, :-1]).max(axis=0, initial=np.finfo(float).tiny)
    for i, row in enumerate(rest):
        row[abs(row) <= limits.RANK_TOL * terms[i]] = 0
        if not row[:-1].any():
            if row[-1]:
                raise ValueError(
                    f"restriction {i + 1} cannot be tested: it contradicts itself or the others"
                )
            continue
        kept.append(i)
        pivot = (abs(row[:-1]) / scales).argmax()
        below = i + 1 + np.flatnonzero(rest[i + 1 :, pivot])
        multiples = np.outer(rest[below, pivot], row / row[pivot])
        rest[below] -= multiples
        terms[below] += abs(multiples)
    if not kept:
        raise ValueError("the restrictions cannot be tested: they say nothing of any coefficient")
    return system[kept]


class Parser:
    """Recursive descent. An expression is a vector: a multiplier for each name, then a constant.

    Names may hold any characters, so the longest that fits is taken, and a number before a name of
    the same length. Backticks around a name settle any doubt.
    """

    def __init__(self, text: str, names: Sequence[str]) -> None:
        self.text, self.names, self.at = text, names, 0
        self.longest_first = sorted(filter(None, names), key=len, reverse=True)

    def restrictions(self) -> Floats:
        rows = self._equations()
        while self._take(","):
            rows += self._equations()
        if self.at < len(self.text):
            self._fail(f"{self.text[self.at :]!r} is not expected")
        system = np.array(rows)
        if not np.isfinite(system).all():
            self._fail("a number is not finite")
        system[:, -1] *= -1
        return system

    def _fail(self, reason: str) -> NoReturn:
        raise ValueError(f"cannot read the restrictions {self.text!r}: {reason}") from None

    def _take(self, *symbols: str) -> str:
        """Pass over spaces and one of the symbols, which is returned if it is there."""
        self.at = len(self.text) - len(self.text[self.at :].lstrip())
        for symbol in symbols:
            if self.text.startswith(symbol, self.at):
                self.at += len(symbol)
                return symbol
        return ""

    def _equations(self) -> list[Floats]:
        """A chain a = b = c. An expression by itself is set to zero."""
        sides = [self._sum()]
        while self._take("==", "="):
            sides.append(self._sum())
        if not any(side[:-1].any() for side in sides):
            self._fail("one involves no coefficient; put a name that is a number in backticks")
        return [left - right for left, right in pairwise(sides)] or sides

    def _sum(self) -> Floats:
        total = self._product()
        while sign := self._take("+", "-"):
            total = total + self._product() if sign == "+" else total - self._product()
        return total

    def _product(self) -> Floats:
        left = self._operand()
        while operator := self._take("*", "/"):
            right = self._operand()
            if not right[:-1].any():
                left = left * right[-1] if operator == "*" else left / right[-1]
            elif operator == "*" and not left[:-1].any():
                left = left[-1] * right
            else:
                self._fail("they must be linear in the coefficients")
        return left

    def _operand(self) -> Floats:
        self._take()
        name, number = self._name_ahead(), NUMBER.match(self.text, self.at)
        if number and len(number[0]) >= len(name) and AFTER_OPERAND.match(self.text, number.end()):
            self.at = number.end()
            return np.append(np.zeros(len(self.names)), float(number[0]))
        if name:
            self.at += len(name)
            return self._coefficient(name)
        if quoted := QUOTED.match(self.text, self.at):
            self.at = quoted.end()
            return self._coefficient(quoted[1])
        if sign := self._take("+", "-"):
            return self._operand() if sign == "+" else -self._operand()
        if self._take("("):
            inner = self._sum()
            if not self._take(")"):
                self._fail("a parenthesis is not closed")
            return inner
        word = WORD.findall(self.text, self.at)[0].strip()
        if not word:
            self._fail(f"a name or a number is missing after {self.text[: self.at]!r}")
        if word not in self.names and {"<", ">", "!"} & set(word):
            self._fail(f"{word!r} is no name, and only equalities can be tested")
        return self._coefficient(word)

    def _name_ahead(self) -> str:
        for name in self.longest_first:
            end = self.at + len(name)
            if self.text.startswith(name, self.at) and AFTER_OPERAND.match(self.text, end):
                return name
        return ""

    def _coefficient(self, name: str) -> Floats:
        vector = np.zeros(len(self.names) + 1)
        try:
            vector[position_of(name, self.names)] = 1
        except ValueError as error:
            self._fail(str(error))
        return vector
