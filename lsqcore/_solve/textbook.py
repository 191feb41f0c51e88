"""The pseudoinverse solution in plain float64, for comparisons."""

from functools import partial

import numpy as np
import scipy.linalg

from .._core import limits, native, pairs
from .._core.capacity import require_room
from .._core.types import Array, Floats
from .._rows.rows import Rows
from .factors import Householder, lengths
from .options import Options
from .rank import count_rank
from .refinement import scaled_size
from .solution import Solution, unscale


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
    U, s, Vt = native.drivers.svd(np.ldexp(unit * norms, shift))
    rank = min(count_rank(unit, options.tolerance), int((s > limits.U**2 * s[0]).sum()))
    y = native.drivers.product(U[:, :rank].T, b) / s[:rank, None]
    plain = native.drivers.product(Vt[:rank].T, y)
    X = pairs.of(np.ldexp(plain, shift[:, None]))
    rss = rows.rss(exponents, X) if X.size else np.zeros(0)
    x, lost = unscale(X, exponents[n:] - exponents[:n, None], norms)

    cond = float(s[0] / s[rank - 1]) if rank else 1.0
    reach = s[0] * np.hypot.reduce(plain, axis=0) + np.sqrt(scales.squares[n:, 0]) + cond * rss**0.5
    gap = limits.QR_ERROR + (s[rank] / s[0] if 0 < rank < len(s) else 0)
    error = gap * cond * reach + lost if rank else 0 * rss
    return Solution(
        x,
        pairs.scale(rss, 2 * exponents[n:]),
        rank,
        native.kernels.relative_errors(error, scaled_size(X, norms)),
        "svd",
        cond,
        partial(_complement, Vt[:rank]),
    )


def _complement(Vt: Floats) -> Floats:
    Q: Array = scipy.linalg.qr(Vt.T)[0] if len(Vt) else np.eye(Vt.shape[1])
    return Q[:, len(Vt) :]
