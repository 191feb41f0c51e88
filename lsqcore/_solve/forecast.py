"""Early signs of a singular matrix with no gap. They change the route taken, never the rank."""

import numpy as np

from .._core import limits
from .._core.types import Indices
from .._rows.rows import Rows
from .factors import FloatCholesky


def falls_steadily(factor: FloatCholesky, most: float, responses: int) -> bool:
    """Whether a float64 factor kept fewer than `most` columns, and lost the others with no gap.

    It sees singular values down to about 1e-6. If they keep falling, they are likely to pass the
    tolerance before the columns run out. The responses must be few beside the rank.
    """
    ill_conditioned = not factor.contraction < limits.SLOWEST_CONTRACTION
    return ill_conditioned and 0 < limits.SEMINORMAL_PASSES * responses < len(factor.kept) < most


def sample_falls_steadily(rows: Rows) -> bool:
    """The same for evenly spaced columns, at about a tenth of the cost of the whole.

    Most matrices are spared even that, as a few adjacent columns prove to be well-conditioned.
    """
    arrays = rows.panels if rows.weights is None else [*rows.panels, rows.weights]
    viewed = type(rows) is Rows and all(type(array) is np.ndarray for array in arrays)
    if not viewed or rows.place is not None or rows.m * rows.n**2 < limits.SAMPLED_WORK:
        return False
    few = _sample_factor(rows, rows.n // 2 + np.arange(limits.FIRST_SAMPLE_COLUMNS))
    if len(few.kept) == limits.FIRST_SAMPLE_COLUMNS and few.cond < limits.FIRST_SAMPLE_COND:
        return False
    columns = np.arange(0, rows.n, limits.SAMPLE_STEP)
    most = limits.SAMPLE_KEPT_SHARE * len(columns)
    return falls_steadily(_sample_factor(rows, columns), most, rows.k)


def _sample_factor(rows: Rows, columns: Indices) -> FloatCholesky:
    """The factor of some columns, on at least twice as many evenly spaced rows."""
    part = slice(None, None, max(1, rows.m // (2 * len(columns))))
    weights = None if rows.weights is None else rows.weights[part]
    sample = Rows([panel[part] for panel in rows.panels], rows.n, weights)
    return FloatCholesky(sample.take(columns, np.arange(0)).summarize(words=1), None)
