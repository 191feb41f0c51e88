"""`table`: several fits side by side."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._core import markup
from ..._core.digits import MOST_DIGITS, aligned, fixed, significant
from ..._core.text import Report, Tabulated, cell
from ..._data.checks import as_count
from ..._data.output import Backend, make_frame
from .display import Offers, coefficient_columns
from .fit import Fit
from .restrictions import position_of

# An estimate gets a star for each of these levels that its p value is below.
STAR_LEVELS = 0.05, 0.01, 0.001


class Cell(NamedTuple):
    text: str = ""
    stars: int = 0
    is_number: bool = False

    def plain(self) -> str:
        return self.text + "*" * self.stars

    def markdown(self) -> str:
        return markup.markdown(self.plain())

    def latex(self) -> str:
        if not self.is_number:
            return markup.latex(self.text)
        mantissa, _, exponent = self.text.strip("()").partition("e")
        text = rf"{mantissa} \times 10^{{{int(exponent)}}}" if exponent else mantissa
        text = f"({text})" if self.text.startswith("(") else text
        return f"${text}{{}}^{{{'*' * self.stars}}}$" if self.stars else f"${text}$"


class FitTable(Tabulated):
    """Fits side by side. It prints as text, and a notebook shows it as HTML."""

    _header: list[str]
    _sections: list[list[list[Cell]]]  # rows of the responses, the estimates and the statistics
    _note: str

    def _rows(self, write: Callable[[Cell], str]) -> list[list[str]]:
        return [list(map(write, row)) for section in self._sections for row in section]

    def _report(self) -> Report:
        rows = self._rows(Cell.plain)
        first = len(self._sections[0])
        estimates = rows[first : first + len(self._sections[1])]
        for j in range(1, len(self._header)):
            for row, text in zip(estimates, aligned([row[j] for row in estimates]), strict=True):
                row[j] = text
        return Report.of("", self._header, rows, [self._note])

    def to_html(self) -> str:
        """Return a `table` element, and a paragraph with the note."""
        return self._report().html

    def to_markdown(self) -> str:
        """Return a table of pipes, as GitHub and pandoc read it."""
        rows = [list(map(markup.markdown, self._header)), *self._rows(Cell.markdown)]
        widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
        rows.insert(1, [":".ljust(widths[0], "-"), *(":".rjust(w, "-") for w in widths[1:])])
        padded = [[row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in rows]
        lines = [f"| {' | '.join(row)} |" for row in padded]
        return "\n".join([*lines, "", markup.markdown(self._note)])

    def to_latex(self) -> str:
        """Return a `tabular` environment that needs no package."""
        count = len(self._header)
        lines = [rf"\begin{{tabular}}{{l{'c' * (count - 1)}}}", r"\hline"]
        lines.append(" & ".join(map(markup.latex, self._header)) + r" \\")
        for section in filter(None, self._sections):
            lines += [" & ".join(map(Cell.latex, row)) + r" \\" for row in section]
            lines.append(r"\hline")
        note = rf"\multicolumn{{{count}}}{{l}}{{\footnotesize {markup.latex(self._note)}}} \\"
        return "\n".join([*lines, note, r"\end{tabular}"])

    def to_frame(self, backend: Backend = "pandas") -> Any:
        """Return the cells as a data frame of text. `Fit.to_frame` has the unrounded numbers."""
        labels, *columns = zip(*self._rows(Cell.plain), strict=True)
        named = dict(zip(self._header[1:], columns, strict=True))
        return make_frame(named, backend, {"name": labels})


class Column(NamedTuple):
    """What the table shows of one response. A key is a name and its count among equal names."""

    response: str
    estimates: dict[tuple[str, int], tuple[Cell, Cell]]
    features: list[str]  # those that get a row of yes and no
    statistics: dict[str, Cell]


def table(
    *fits: Fit,
    titles: Sequence[str] | None = None,
    keep: Sequence[str] | None = None,
    digits: int = 3,
    stars: bool = True,
) -> FitTable:
    """Put fits side by side, with standard errors in parentheses.

    A coefficient that the data does not determine is shown as a dash.

    Parameters
    ----------
    *fits : Fit
        A fit of several responses has a column for each.
    titles : list of str, optional
        One for each column. By default they are numbered.
    keep : list of str, optional
        The coefficients to show, in this order. By default all, as they first appear.
    digits : int, default 3
        Significant digits. An estimate gets more if its standard error is that small.
    stars : bool, default True
        Whether to mark p values below 0.05, 0.01 and 0.001.

    Returns
    -------
    FitTable

    Examples
    --------
    >>> x, y = [0, 1, 2, 3, 4], [1, 3, 4, 8, 9]
    >>> lsq.table(lsq.regress(x, y), lsq.regress(x, y, cov_type="hc3")).to_latex()[:20]
    '\\\\begin{tabular}{lcc}'
    """
    if not fits:
        raise TypeError("table needs at least one fit")
    for fit in fits:
        if not isinstance(fit, Fit):
            raise TypeError(f"table takes each Fit as an argument, not a {type(fit).__name__}")
    if as_count("digits", digits, 1) > MOST_DIGITS:
        raise ValueError(f"digits must be at most {MOST_DIGITS}, not {digits}")
    columns = [column for fit in fits for column in _columns(fit, digits, stars)]

    estimates = []
    for key in _shown_keys(columns, keep):
        values, errors = zip(
            *(c.estimates.get(key, (Cell(), Cell())) for c in columns), strict=True
        )
        estimates += [[Cell(key[0]), *values], [Cell(), *errors]]
    footer = [
        [Cell(name), *(Cell("yes" if name in column.features else "no") for column in columns)]
        for name in dict.fromkeys(name for column in columns for name in column.features)
    ]
    for name in columns[0].statistics:
        if any(column.statistics[name].text for column in columns):
            footer.append([Cell(name), *(column.statistics[name] for column in columns)])
    note = "Standard errors in parentheses."
    if stars:
        note += " " + ", ".join(f"{'*' * i} p < {p}" for i, p in enumerate(STAR_LEVELS, 1)) + "."
    responses = [[Cell(), *(Cell(column.response) for column in columns)]]
    return FitTable(["", *_titles(titles, len(columns))], [responses, estimates, footer], note)


def _titles(titles: Sequence[str] | None, count: int) -> list[str]:
    if titles is None:
        return [f"({j + 1})" for j in range(count)]
    given = list(map(str, titles))
    if isinstance(titles, str) or not len(given) == len(set(given)) == count:
        raise ValueError(f"titles must be a list of {count} different titles, one for each column")
    return given


def _shown_keys(columns: list[Column], keep: Sequence[str] | None) -> list[tuple[str, int]]:
    keys = list(dict.fromkeys(key for column in columns for key in column.estimates))
    if keep is None:
        return keys
    names = [name for name, _ in keys]
    return [keys[position_of(name, names)] for name in ([keep] if isinstance(keep, str) else keep)]


def _number(text: str, stars: int = 0) -> Cell:
    return Cell(text, stars, text.strip("(-")[:1].isdigit())


def _columns(fit: Fit, digits: int, stars: bool) -> list[Column]:
    offers, k = Offers(), len(fit._responses)
    numbers = {n: v.reshape(len(v), k) for n, v in coefficient_columns(fit, offers).items()}
    features = [f"{factor} effects" for factor in fit._parts[0].absorbed]
    features += ["instruments"] if fit._parts[0].is_instrumented else []
    counts: Counter[str] = Counter()
    keys = []
    for name in fit.names:
        keys.append((name, counts[name]))
        counts[name] += 1

    for part in fit._parts:  # A value that only the least norm settles is no estimate.
        lost = np.isnan(part.whiten_contrasts(None)[0]).any(axis=(1, 2))
        unidentified = np.outer(lost, np.isin(np.arange(k), part.responses))
        numbers["estimate"] = np.where(unidentified, np.nan, numbers["estimate"])

    columns, within = [], offers.get(fit, "r2_within")
    for c, response in enumerate(fit._responses):
        estimates = {}
        for j, key in enumerate(keys):
            value, error, p = (numbers[name][j, c] for name in ("estimate", "stderr", "p"))
            marks = sum(bool(p < level) for level in STAR_LEVELS) if stars else 0
            below = Cell() if np.isnan(error) else _number(f"({significant(error, digits)})")
            estimates[key] = _number(significant(value, digits, error), marks), below
        n, r2 = (np.broadcast_to(value, k)[c] for value in (fit.n, fit.r2))
        statistics = {
            "n": _number(cell(n)),
            "R²": _number(fixed(r2, 3)),
            "within R²": Cell() if within is None else _number(fixed(np.ravel(within)[c], 3)),
            "errors": Cell(fit._errors),
        }
        columns.append(Column(response, estimates, features, statistics))
    return columns
