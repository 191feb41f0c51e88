"""`formula`: formulaic gives the terms their meaning, and `regress` fits them."""

from __future__ import annotations

import sys
from collections import ChainMap
from typing import Any

import numpy as np

from ..._core.extras import require
from ..._core.types import Data
from ..._data import checks
from ..._data.distributed import in_memory
from ..._data.table import Table
from ..regression.regress import regress
from ..regression.robust import Cluster, cluster_ids, require_order
from .fit import FormulaFit
from .model import Model, as_data, column_of
from .sides import Side
from .splines import SmoothColumns


def formula(spec: str, data: Data, **options: Any) -> FormulaFit:
    """Fit a model given by a formula such as ``"price ~ area + C(location)"``.

    The language is formulaic's, and the model matrix is built whole. Terms see the whole frame with
    its index, and only afterwards does ``missing="drop"`` leave out the rows in which a term is
    missing. Integers are multiplied as floats, so powers do not overflow. A level that was not
    seen in the fit raises an error.

    Parameters
    ----------
    spec : str
    data : data frame or mapping of columns
    **options
        Those of `regress`, but for `basis` and `intercept`. `weights`, and the ids of a `Cluster`,
        may be the name of a column. ``penalty="curvature"`` applies to each term ``bs(x, ...)``.

    Returns
    -------
    FormulaFit

    Examples
    --------
    >>> fit = lsq.formula("y ~ x + C(g)", {"y": [1, 3, 6, 8], "x": [0, 1, 2, 3], "g": list("aabb")})
    >>> fit.names, fit.params
    (('intercept', 'x', 'C(g)[T.b]'), array([1., 2., 1.]))
    """
    if unwanted := {"basis", "intercept"} & set(options):
        raise TypeError(f"formula takes no {unwanted.pop()}=; say it in the formula")
    checks.require_choice("missing", missing := options.get("missing", "raise"), ("raise", "drop"))
    cov_type = options.pop("cov_type", "classical")
    data, weights, ids = in_memory(
        data=data, weights=options.pop("weights", None), ids=cluster_ids(cov_type)
    )
    table, caller = as_data(data), sys._getframe(1)
    require_order(cov_type, table)
    scope = ChainMap(caller.f_locals, caller.f_globals)
    left, right = (Side(terms, table, scope) for terms in _parse(spec, table))
    model = Model(left, right, missing == "drop", weights, ids)
    X, y, counted = model.learn(table)
    fit = regress(
        X or np.empty((table.m, 0)),
        y,
        basis=SmoothColumns(right) if isinstance(options.get("penalty"), str) else None,
        intercept=right.intercept,
        weights=counted,
        cov_type=cov_type if ids is None else Cluster(column_of("ids", ids, table)),
        **options,
    )
    return FormulaFit(fit._parts, fit._responses, fit._vector, fit.cov_type, True, model)


def _parse(spec: str, table: Table) -> tuple[Any, Any]:
    """The terms on the left of the tilde, and those on the right."""
    formulaic, errors = require("formulaic", "formula"), require("formulaic.errors", "formula")
    try:
        # This key is how formulaic is told what "." stands for.
        available = {"__formulaic_variables_available__": table.names}
        parsed = formulaic.Formula.from_spec(spec, context=available)
    except (errors.FormulaicError, SyntaxError) as error:
        reason = str(error).partition("\n")[0]  # The rest is coloured for a terminal.
        raise ValueError(f"cannot read the formula {spec!r}: {reason}") from None
    if not hasattr(parsed, "lhs"):
        raise ValueError(f"the formula needs a response on the left of '~', but is {spec!r}")
    if isinstance(parsed.lhs, tuple) or isinstance(parsed.rhs, tuple):
        raise ValueError(f"formulas of several parts, joined by '|', are not supported: {spec!r}")
    return parsed.lhs, parsed.rhs
