"""The pseudoinverse solution in plain float64, for comparisons."""

from functools import partial

import numpy as np

from .._core import limits, native, pairs
from .._core.capacity import require_room
from .._rows.rows import Rows
from .factors import Householder, lengths
from .options import Options
from .rank import count_rank
from .refinement import scaled_size
from .solution import Solution, unscale
from .stiffness import require_visible_rank
from .svd import TruncatedSVD, complement


def truncated_svd(rows: Rows, options: Options) -> Solution:
    """x = VΣ⁺Uᵀb below full rank. The SVD is of the unscaled matrix, as minimum norm requires."""
    n = rows.n
    scales, penalty = rows.measure().with_penalty(options.ridge)
    exponents, norms = scales.exponents, lengths(scales.squares[:n, 0], penalty)
    if rows.m < n and penalty is None:
        require_room(rows.m, n)
        data = rows.dense(exponents, slice(0, rows.m))
        unit, b = data[:, :n] / norms, data[:, n:]
    else:
        qr = Householder(rows, scales, penalty)
        unit, b = qr.triangle, qr.rotated
    shift = exponents[:n] - exponents[:n].max()
    svd = TruncatedSVD.of(np.ldexp(unit * norms, shift), count_rank(unit, options.tolerance))
    plain, s, rank = svd.solve(b), svd.s, svd.rank
    require_visible_rank(rows, rank, options.tolerance)
    X = pairs.of(np.ldexp(plain, shift[:, None]))
    rss = rows.rss(exponents, X) if X.size else np.zeros(0)
    x, lost = unscale(X, exponents[n:] - exponents[:n, None], norms)

    cond = float(s[0] / s[rank - 1]) if rank else 1.0
    reach = s[0] * np.hypot.reduce(plain, axis=0) + np.sqrt(scales.squares[n:, 0]) + cond * rss**0.5
    gap = limits.QR_ERROR + (svd.first_discarded / s[0] if rank else 0)
    error = gap * cond * reach + lost if rank else 0 * rss
    return Solution(
        x,
        pairs.scale(rss, 2 * exponents[n:]),
        rank,
        native.kernels.relative_errors(error, scaled_size(X, norms)),
        "svd",
        cond,
        partial(complement, svd.kept_vectors),
    )
