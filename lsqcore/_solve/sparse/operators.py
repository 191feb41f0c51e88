"""A `LinearOperator` as rows: the products that the iteration asks for, in float64."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._core.types import Floats, Pairs


class OperatorRows:
    """An operator with its weights, above the sparse rows of a penalty if there is one."""

    def __init__(self, A: Any, weights: Floats | None, penalty: Any, ridge: Floats | float) -> None:
        self.A, self.weights, self.penalty, self.ridge = A, weights, penalty, ridge
        self.m = A.shape[0]

    def multiply_normal(self, p: Floats) -> tuple[Floats, float]:
        """The normal matrix times p, and the product of that with p as a sum of squares."""
        return self._descend(self._forward(p), p)

    def gradient(self, b: Floats, X: Pairs) -> tuple[Floats, float]:
        """AᵀWr less the gradient of the penalty, and the objective."""
        return self._descend(b - self._forward(X[:, 0].copy()), -X[:, 0])

    def rss(self, b: Floats, X: Pairs) -> float:
        r = b - self._forward(X[:, 0].copy())
        return float(np.einsum("i,i", r, self._weighted(r)))

    def _forward(self, x: Floats) -> Floats:
        return _checked("matvec", self.A.matvec(x))

    def _weighted(self, r: Floats) -> Floats:
        return r if self.weights is None else r * self.weights

    def _descend(self, r: Floats, x: Floats) -> tuple[Floats, float]:
        """AᵀWr + ridge·LᵀLx, and rᵀWr + ridge·‖Lx‖²."""
        weighted = self._weighted(r)
        square = float(np.einsum("i,i", r, weighted))
        try:
            total = _checked("rmatvec", self.A.rmatvec(weighted))
        except NotImplementedError:
            raise TypeError(
                "a LinearOperator needs rmatvec, the product with its adjoint"
            ) from None
        if self.penalty is None:
            return total, square
        rough = self.penalty @ x
        weighted = self.ridge * rough
        return total + self.penalty.T @ weighted, square + float(np.einsum("i,i", rough, weighted))


def _checked(name: str, product: Any) -> Floats:
    if np.iscomplexobj(product):
        raise TypeError(f"A has a real dtype, but its {name} gives complex numbers")
    values = np.require(product, np.float64, ["C", "A"])
    if not np.isfinite(values).all():
        raise ValueError(f"the {name} of A gives NaN or inf")
    return values


def require_adjoint(A: Any) -> None:
    """Refuse an operator whose two products disagree, as an iteration would not notice."""
    rows, rng = OperatorRows(A, None, None, 0.0), np.random.default_rng(0)
    x, y = rng.standard_normal(A.shape[1]), rng.standard_normal(A.shape[0])
    forward, backward = rows._forward(x.copy()).copy(), rows._descend(y.copy(), x)[0]
    terms = np.concatenate([forward * y, -backward * x])
    if abs(terms.sum()) > 1e-5 * np.hypot.reduce(terms):
        raise ValueError("the rmatvec of A is not the adjoint of its matvec: yᵀ(Ax) ≠ (Aᵀy)ᵀx")
