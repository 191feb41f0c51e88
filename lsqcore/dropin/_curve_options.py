"""The options that `curve_fit` passes on to SciPy's `leastsq` or `least_squares`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._core import limits
from ._curve_losses import RobustLoss

# These are accepted. Those that `read_options` does not read steer an iteration that is not ours.
_LEASTSQ = {"ftol", "xtol", "gtol", "maxfev", "col_deriv", "epsfcn", "factor", "diag"}
_LEAST_SQUARES = {"ftol", "xtol", "gtol", "maxfev", "max_nfev", "loss", "f_scale", "diff_step"}
_LEAST_SQUARES |= {"x_scale", "tr_solver", "tr_options", "jac_sparsity", "workers"}
_LEAST_SQUARES |= {"verbose", "callback"}
_SCIPY_TOLERANCE = 1.49012e-8


class CurveOptions(NamedTuple):
    most_calls: float = np.inf  # of f
    tolerance: float = _SCIPY_TOLERANCE  # for a point at which the iteration has not converged
    roundoff: float = limits.U  # the relative noise of f that the user has declared
    by_columns: bool = False  # whether jac returns the transpose
    loss: RobustLoss | None = None
    callback: Callable[..., Any] | None = None
    verbose: bool = False


_DEFAULTS = CurveOptions()


def read_options(given: dict[str, Any], method: str, calls_per_step: int) -> CurveOptions:
    """`least_squares` does not count the calls for differences, so its limit is one on steps."""
    if not given:
        return _DEFAULTS
    if "args" in given:
        raise ValueError("'args' is not supported; f is called as f(xdata, *params)")
    for name in given.keys() - (_LEASTSQ if method == "lm" else _LEAST_SQUARES):
        raise TypeError(
            f"curve_fit got an unexpected keyword argument {name!r} for method={method!r}"
        )
    limit = given.get("max_nfev", given.get("maxfev"))
    if limit is not None and (limit < 0 or (limit == 0 and method != "lm")):
        raise ValueError(f"the limit on calls of f must be positive, not {limit}")
    step = given.get("diff_step")
    noise = given.get("epsfcn") or (0 if step is None else float(np.max(np.square(step))))
    return CurveOptions(
        (limit or np.inf) * (1 if method == "lm" else calls_per_step),
        max(_SCIPY_TOLERANCE, given.get("ftol") or 0, given.get("xtol") or 0),
        min(max(limits.U, noise), limits.MOST_DECLARED_NOISE),
        bool(given.get("col_deriv")),
        RobustLoss.of(given.get("loss", "linear"), given.get("f_scale", 1.0)),
        given.get("callback"),
        bool(given.get("verbose")),
    )
