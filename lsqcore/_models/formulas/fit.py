"""The result of `formula`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Literal

import numpy as np

from ..._core.types import Data, Floats
from ..._data.dates import describe_days
from ..._data.distributed import in_memory
from ..._data.table import Table
from ..panels.fit import PanelFit
from ..regression.fit import Fit
from ..regression.influence import Influence, require_supported
from ..regression.terms import ModelTerm
from .factors import Reach
from .model import Model, as_data


class FormulaFit(Fit):
    """A `Fit` whose methods take data frames, and find its response and its weights in them."""

    _model: Model = None  # type: ignore[assignment]

    def _read(self, X: Data) -> Table:
        return self._design.read(X if isinstance(X, Table) else self._model.inputs(as_data(X)))

    def residuals(self, X: Data, y: Data = None) -> Floats:
        """Return the formula's response less the fitted values, unweighted.

        `y` is needed only if the data lacks the response's column. Residuals of ``np.log(y)`` are
        those of the logarithm.
        """
        return super().residuals(*self._observations(X, y))

    def leverage(self, X: Data, *, weights: Data = None) -> Floats:
        """Return the leverage of each row, by default with the weights of the fit.

        It is NaN for a row that ``missing="drop"`` leaves out.
        """
        X, weights = in_memory(X=X, weights=weights)
        model, table = self._model, as_data(X)
        weights = model.weights_of(table) if weights is None else weights
        values = super().leverage(model.inputs(table, as_fitted=True), weights=weights)
        if model.lenient and model.has_responses(table):
            responses = model.responses(table)
            missing = [responses.missing([c]) for c in range(len(responses.names))]
            values[np.transpose(missing).reshape(values.shape)] = np.nan
        return values

    def interval(
        self,
        X: Data,
        *,
        level: float = 0.95,
        kind: Literal["prediction", "mean"] = "prediction",
        weights: Data = None,
    ) -> tuple[Floats, Floats]:
        """As `Fit.interval`. If the data has the fit's column of weights, those are the default."""
        X, weights = in_memory(X=X, weights=weights)
        table = as_data(X)
        if weights is None and kind == "prediction":
            weights = self._model.weights_of(table, as_fitted=False)
        return super().interval(self._model.inputs(table), level=level, kind=kind, weights=weights)

    def plot(
        self,
        X: Data,
        y: Data = None,
        *,
        kind: Literal["fit", "parity", "residuals", "qq"] = "fit",
        ax: Any = None,
    ) -> Any:
        """As `Fit.plot`, with the response of `residuals`."""
        return super().plot(X, y, kind=kind, ax=ax)

    def _fitted_and_residuals(self, X: Data, y: Data) -> tuple[Floats, Floats]:
        return super()._fitted_and_residuals(*self._observations(X, y))

    def _observations(self, X: Data, y: Data) -> tuple[Table, Data]:
        if isinstance(X, Table):
            return X, y
        X, y = in_memory(X=X, y=y)
        model, table = self._model, as_data(X)
        inputs = model.inputs(table, as_fitted=True)
        if y is None:
            return inputs, model.responses(table)
        if all(factor.is_name for factor in model.left.factors):
            return inputs, y
        # Whether y is the column or its transform shows only in comparison with the data.
        if model.has_responses(table):
            responses, names = model.responses(table), model.left.inputs
            given, raw = Table("y", y), table.aligned(names, True, [])
            if _is_same(given, raw) or _is_same(given, responses):
                return inputs, responses
        raise ValueError(
            f"the response is {' + '.join(self._responses)}, and y could be before or after that "
            f"transform; put {model.left.inputs} in the data, and leave y out"
        )

    def _require_plain_inputs(self) -> None:
        side = self._model.right
        if side.levels or len(side.factors) > 1 or not all(f.is_name for f in side.factors):
            raise ValueError(
                "to_function takes only a line from a formula; for a curve, give regress a basis "
                "such as Polynomial or Spline"
            )

    def _curve_input(self, X: Data) -> tuple[Table, int] | None:
        side = self._model.right
        pointwise = all(factor.reach is Reach.ROW and not factor.outside for factor in side.factors)
        if len(side.inputs) != 1 or side.levels or not pointwise:
            return None
        table = as_data(X).aligned(side.inputs, True, [0])
        return None if table.is_text(0) else (table, 0)

    def influence(self, X: Data, y: Data = None, *, weights: Data = None) -> Influence:
        """As `Fit.influence`, with the response of `residuals` and the weights of the fit."""
        require_supported(self)
        X, weights = in_memory(X=X, weights=weights)
        table = as_data(X)
        weights = self._model.weights_of(table) if weights is None else weights
        measures = super().influence(*self._observations(X, y), weights=weights)
        return replace(measures, _index=table.row_index)

    def _terms(self) -> list[ModelTerm]:
        """The columns, grouped by the terms that they were built from."""
        terms = {term.name: term for term in super()._terms()}
        side = self._model.right
        for written, names in zip(side.written, side.names, strict=True):
            columns = [j for name in names if name in terms for j in terms.pop(name).columns]
            factors = [factor.expr for factor in written.factors]
            if columns:
                name = ":".join(factors)
                terms[name] = ModelTerm(name, columns, frozenset(factors), len(factors) > 1)
        return sorted(terms.values(), key=lambda term: term.columns)

    def _inputs(self) -> list[str]:
        return self._model.right.inputs

    def _notes(self) -> list[str]:
        clocks = self._model.right.clocks
        own = [describe_days(code, clock) for code, clock in clocks.items()]
        return list(dict.fromkeys([*own, *super()._notes()]))


class PanelFormulaFit(PanelFit, FormulaFit):
    """A `PanelFit` that finds its labels, as well as its terms, in data frames."""

    def residuals(self, X: Data, y: Data = None, *, absorb: Data = None) -> Floats:
        """Return the formula's response less the fitted values, with their effects."""
        if absorb is None and not self._factors:
            return FormulaFit.residuals(self, X, y)
        return PanelFit.residuals(
            self, *self._observations(X, y), absorb=self._groupings(X, absorb)
        )

    def _fitted_and_residuals(self, X: Data, y: Data) -> tuple[Floats, Floats]:
        inputs, responses = self._observations(X, y)
        labels = self._groupings(X, None) if self._factors else None
        return self.predict(inputs, absorb=labels), self.residuals(inputs, responses, absorb=labels)


def _is_same(given: Table, known: Table) -> bool:
    if (given.m, len(given.names)) != (known.m, len(known.names)):
        return False
    given = given.matched(known.names)
    return all(
        np.allclose(given.numbers(j), known.numbers(j), 1e-6, 0, equal_nan=True)
        for j in range(len(known.names))
    )
