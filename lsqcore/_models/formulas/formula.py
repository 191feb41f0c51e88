"""`formula`: formulaic gives the terms their meaning, and `regress` fits them."""

from __future__ import annotations

import sys
from collections import ChainMap
from functools import lru_cache
from typing import Any

import numpy as np

from ..._core.extras import require
from ..._core.types import Data
from ..._data import checks
from ..._data.distributed import in_memory, is_dask
from ..._data.groupings import Grouping, as_groupings
from ..._data.table import Table
from ..panels.fit import PanelFit
from ..regression.regress import regress
from ..regression.robust import Cluster, cluster_ids, require_order
from .expressions import KEPT_EXPRESSIONS
from .fit import FormulaFit, PanelFormulaFit
from .model import Model, as_data
from .panels import Pieces, split_formula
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
        ``y ~ x | firm + year`` absorbs the effects of those columns or index levels, and
        ``y ~ x + [s ~ z1 + z2]`` instruments s.
    data : data frame or mapping of columns
    **options
        Those of `regress`, but for `basis`, `intercept`, `endog` and `instruments`. `weights`, and
        the ids of a `Cluster`, may be names of columns.
        ``penalty="curvature"`` applies to each term ``bs(x, ...)``.

    Returns
    -------
    FormulaFit

    Examples
    --------
    >>> fit = lsq.formula("y ~ x + C(g)", {"y": [1, 3, 6, 8], "x": [0, 1, 2, 3], "g": list("aabb")})
    >>> fit.names, fit.params
    (('intercept', 'x', 'C(g)[T.b]'), array([1., 2., 1.]))
    """
    if unwanted := {"basis", "intercept", "endog", "instruments"} & set(options):
        raise TypeError(f"formula takes no {unwanted.pop()}=; say it in the formula")
    checks.require_choice("missing", missing := options.get("missing", "raise"), ("raise", "drop"))
    cov_type = options.pop("cov_type", "classical")
    pieces = split_formula(spec) if isinstance(spec, str) else Pieces(spec, None, [])
    absorb = options.pop("absorb", None)
    if pieces.factors and absorb is not None:
        raise ValueError("give the absorbed factors after '|' or as absorb=, not both")
    absorb = pieces.factors or absorb
    if absorb is not None and is_dask(data, absorb):
        raise ValueError("absorb is not supported with Dask; compute the data first")
    data, weights, ids, absorb = in_memory(
        data=data, weights=options.pop("weights", None), ids=cluster_ids(cov_type), absorb=absorb
    )
    table, caller = as_data(data), sys._getframe(1)
    require_order(cov_type, table)
    scope = ChainMap(caller.f_locals, caller.f_globals)
    factors = as_groupings("absorb", absorb, table) if absorb is not None else []
    clusters = [] if ids is None else as_groupings("ids", ids, table, factors)
    left, right = (Side(t, table, scope) for t in _parse(pieces.structural, table, factors))
    reduced = None
    if pieces.reduced:
        reduced = Side(_parse(pieces.reduced, table, factors)[1], table, scope)
        _require_endogenous(_parse(f"y ~ {pieces.endogenous}", table, factors)[1], right, reduced)
    if factors:
        _require_no_lags(left, right, reduced)
    model = Model(left, right, missing == "drop", weights)
    X, y, counted, Z = model.learn(table, [*factors, *clusters], reduced)
    if reduced is not None:
        options["endog"] = [name for name in X if name not in Z]
        options["instruments"] = {name: Z[name] for name in Z if name not in X}
        if not (options["endog"] and options["instruments"]):
            raise ValueError(
                f"the brackets in {spec!r} need an endogenous term, and an instrument that the "
                "model leaves out"
            )
    fit = regress(
        Table("X", X or np.empty((table.m, 0))),
        y,
        basis=SmoothColumns(right) if isinstance(options.get("penalty"), str) else None,
        intercept=right.intercept,
        weights=counted,
        cov_type=cov_type if ids is None else Cluster(clusters),
        absorb=factors or None,
        **options,
    )
    if isinstance(fit, PanelFit):
        fields: dict[str, Any] = {**vars(fit), "_lenient": True, "_model": model}
        return PanelFormulaFit(**fields)
    return FormulaFit(fit._parts, fit._responses, fit._vector, fit.cov_type, True, model)


def _require_endogenous(terms: Any, right: Side, reduced: Side) -> None:
    """Refuse an endogenous term that is in the first stage too, and would be its own instrument."""
    for term in terms:
        if term in reduced.terms:
            raise ValueError(
                f"{term} is endogenous, but also stands outside the brackets or among the "
                "instruments; write it only on the left of the '~' in the brackets, and mind that "
                "a*b includes a and b"
            )
    for term in (term for term in terms if term in right.terms):
        for other in reduced.terms:
            if right.sources(term) <= reduced.sources(other):
                raise ValueError(
                    f"{other} contains the endogenous {term}, and so is endogenous too; write it "
                    "on the left of the '~' in the brackets, with an instrument of its own, or "
                    "make it a column if it is exogenous after all"
                )


def _require_no_lags(*sides: Side | None) -> None:
    for factor in (factor for side in sides if side for factor in side.factors):
        if factor.is_lag:
            raise ValueError(
                f"{factor.code} takes values from other rows whatever their group, so it is not "
                "supported with absorbed effects; sort the rows by time and make it a column, as "
                "in data['x_lag'] = data.groupby('firm')['x'].shift()"
            )


def _parse(spec: str, table: Table, absorbed: list[Grouping]) -> tuple[Any, Any]:
    """The terms on the left of the tilde, and those on the right."""
    labels = {factor.name for factor in absorbed}
    names = tuple(name for name in table.names if name not in labels)
    read = _read if isinstance(spec, str) else _read.__wrapped__
    return read(spec, names)


@lru_cache(maxsize=KEPT_EXPRESSIONS)
def _read(spec: str, names: tuple[str, ...]) -> tuple[Any, Any]:
    formulaic, errors = require("formulaic", "formula"), require("formulaic.errors", "formula")
    try:
        # This key is how formulaic is told what "." stands for.
        available = {"__formulaic_variables_available__": list(names)}
        parsed = formulaic.Formula.from_spec(spec, context=available)
    except (errors.FormulaicError, SyntaxError) as error:
        reason = str(error).partition("\n")[0]  # The rest is coloured for a terminal.
        raise ValueError(f"cannot read the formula {spec!r}: {reason}") from None
    if not hasattr(parsed, "lhs"):
        raise ValueError(f"the formula needs a response on the left of '~', but is {spec!r}")
    if isinstance(parsed.lhs, tuple) or isinstance(parsed.rhs, tuple):
        raise ValueError(f"formulas of several parts, joined by '|', are not supported: {spec!r}")
    return tuple(parsed.lhs), tuple(parsed.rhs)
