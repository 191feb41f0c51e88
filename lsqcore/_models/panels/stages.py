"""Least squares and two-stage least squares on prepared columns, with their covariances."""

from __future__ import annotations

import numpy as np

from ..._basis.design import Design
from ..._core import limits, pairs
from ..._core.types import Floats, Indices, Pairs
from ..._rows.products import multiply_rows
from ..._rows.rows import Rows
from ..._solve.solved import solve_scaled
from ..regression.estimation import Settings, estimate
from ..regression.part import Part
from ..regression.robust import CovType, Scores, is_robust, sum_whitened_scores, with_scores
from .columns import Columns
from .effects import Effects
from .part import PanelPart
from .runs import find_runs, sum_scores_of_runs


def fit_ordinary(
    columns: Columns, design: Design, inputs: Indices, responses: Indices, cov_type: CovType
) -> PanelPart:
    """Regress some of the columns on others, which the design names."""
    settings = Settings(columns.options(design, columns.tolerances[inputs]), None)
    (part,) = estimate(design, columns.select(inputs, responses), columns.size, settings)
    return _complete(part, columns, inputs, responses, cov_type, inputs, None)


def fit_second_stage(
    columns: Columns, design: Design, exogenous: Indices, responses: Indices, cov_type: CovType
) -> PanelPart:
    """Regress the responses on the design's columns, both projected on the `exogenous` ones.

    With ZᵀWZ = RᵀR, that is the small problem R⁻ᵀZᵀWX·β ≈ R⁻ᵀZᵀWy, all from the Gram matrix.
    """
    n, inputs = design.n, np.arange(design.n)
    summary = columns.summary.take(exogenous, np.concatenate([inputs, responses]))
    first = solve_scaled(summary, columns.options(design, columns.tolerances[exogenous]))
    exponents, projected = first.exponents[len(exogenous) :], first.rotated()
    if not first.rank:
        raise ValueError("the instruments are zero, or the absorbed effects explain them")

    # As with effects, rank is judged against the lengths that the columns had.
    lengths = np.sqrt(columns.squares(inputs, exponents[:n]))
    least = np.maximum(columns.tolerance.relative, columns.tolerances[inputs]) * lengths
    left = pairs.row_lengths(projected[:, :n].swapaxes(0, 1))
    projected[:, (left <= least).nonzero()[0]] = 0
    tolerances = np.divide(least, left, np.zeros(n), where=left > least)
    settings = Settings(columns.options(design, tolerances), None)
    (part,) = estimate(design, Rows([projected], n), columns.size, settings)

    to_fitted = pairs.ldexp(first.X[:, :n], -part.exponents[:n])
    exponents = exponents + part.exponents
    rss = columns.select(inputs, responses).rss(exponents, part.X)
    part.exponents, part.rss, part.is_instrumented = exponents, rss, True
    projection = to_fitted, first.exponents[: len(exogenous)]
    return _complete(part, columns, inputs, responses, cov_type, exogenous, projection)


def _complete(
    part: Part,
    columns: Columns,
    inputs: Indices,
    responses: Indices,
    cov_type: CovType,
    exogenous: Indices,
    projection: tuple[Pairs, Indices] | None,
) -> PanelPart:
    """Add the sums of squares, the effects and the robust covariance, and undo the shifts.

    A `projection` takes the exogenous columns, under its exponents, to the fitted inputs.
    """
    n, exponents, layout = part.design.n, part.exponents, columns.layout
    unshifted = exponents + columns.shifts[np.concatenate([inputs, responses])]
    centred = layout is not None or part.design.intercept > 0
    part.geometry.absorbed = columns.absorbed_rank
    whole = PanelPart(**{name: getattr(part, name) for name in part.__dataclass_fields__})
    whole.centred, whole.rank = centred, part.rank + columns.absorbed_rank
    whole.total = columns.total_squares(responses, unshifted[n:], centred)
    whole.swallowed = (inputs[:, None] == columns.swallowed).nonzero()[0]
    whole.absorbed, whole.notes = columns.names, tuple(columns.notes())
    if len(whole.swallowed):
        names = ", ".join(part.design.names[j] for j in whole.swallowed)
        whole.notes += (f"Explained by the effects, and so not estimated: {names}.",)

    squares = columns.squares(responses, exponents[n:])
    if layout is not None:
        effects = Rows([columns.within.effects], 0).take(inputs, responses)
        whole.effects = Effects.of(part, effects, exponents, columns.redundancy)
        whole.within, squares = squares, np.exp2(2 * (columns.within.sizes[responses] - part.shift))
    # What is left of an exact fit is the error of the effects or of the Gram matrix.
    whole.rss = np.where(part.rss > limits.EFFECTS_ERROR**2 * squares, part.rss, 0.0)

    if is_robust(cov_type):
        root, own = part.geometry.root, exponents[:n]
        if projection is not None:
            root, own = pairs.matmul(projection[0], root), projection[1]
        scores = _sum_scores(whole, columns, cov_type, inputs, responses, exogenous, root, own)
        nested = None if layout is None else columns.nested_rank
        whole = with_scores(whole, cov_type, scores, nested)
    whole.exponents = unshifted.astype(np.intc)
    return whole


def _sum_scores(
    part: Part,
    columns: Columns,
    cov_type: CovType,
    inputs: Indices,
    responses: Indices,
    exogenous: Indices,
    root: Pairs,
    root_exponents: Indices,
) -> Scores:
    """The whitened rows are the `exogenous` columns, under some exponents, times `root`."""
    ways, count = columns.ways, columns.rows.n + columns.rows.k
    is_scaled = np.count_nonzero(part.exponents) or np.count_nonzero(root_exponents)
    if columns.layout and root.size and not is_scaled and (starts := find_runs(ways)) is not None:
        whitening, X = pairs.zeros(count, root.shape[1]), pairs.zeros(count, len(responses))
        whitening[exogenous], X[inputs], X[responses] = root, part.X, -pairs.identity(X.shape[1])
        return sum_scores_of_runs(columns.within, ways[0], starts, whitening, X)
    norms = np.sqrt(columns.squares(exogenous, root_exponents))

    def read(rows: slice) -> tuple[Pairs, Floats, Pairs]:
        chunk = columns.rows.chunk(rows)
        piece = Rows(chunk.panels, 0)
        source = np.arange(piece.k) if chunk.place is None else columns.rows.source
        assert source is not None
        exogenous_rows = piece.placed(source[exogenous], np.arange(0))
        Q = multiply_rows(exogenous_rows, root_exponents, root, norms, 2)
        r = piece.placed(source[inputs], source[responses]).residuals(part.exponents, part.X)
        return Q, r[..., 0], columns.leverage(rows) if cov_type in ("hc2", "hc3") else pairs.ZERO

    return sum_whitened_scores(part, cov_type, columns.sample, ways, read)
