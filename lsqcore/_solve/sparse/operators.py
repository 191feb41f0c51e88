"""A `LinearOperator` as rows: the products that the iteration asks for, in float64."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.linalg

from ..._core.types import Floats, Pairs


class OperatorRows:
    """An operator above the rows of its penalty, whose weights are the ridge.

    The `penalty` is a sparse matrix, or None for the identity.
    """

    def __init__(self, A: Any, weights: Floats | None, penalty: Any, ridge: Any) -> None:
        self.A, self.penalty = A, penalty
        self.transposed_penalty: Any = None if penalty is None else penalty.T
        below = 0 if ridge is None else A.shape[1] if penalty is None else penalty.shape[0]
        self.own_rows, self.m = A.shape[0], A.shape[0] + below
        self.weights, self.ridges = weights, np.full(below, 0.0 if ridge is None else ridge)
        self._require_adjoint()

    def forward(self, x: Floats) -> Floats:
        """The operator may overwrite x."""
        return _as_floats("matvec", self.A.matvec(x))

    def backward(self, r: Floats) -> Floats:
        return _as_floats("rmatvec", self.A.rmatvec(r))

    def penalty_forward(self, x: Floats) -> Floats:
        return np.ascontiguousarray(self.penalty @ x, np.float64)

    def penalty_backward(self, r: Floats) -> Floats:
        return np.ascontiguousarray(self.transposed_penalty @ r, np.float64)

    def refuse(self, product: Floats) -> None:
        """Raise for a product whose square is not finite, unless only the square overflows."""
        if not np.isfinite(product).all():
            raise ValueError("the matvec or rmatvec of A gives NaN or inf")

    def rss(self, b: Floats, X: Pairs) -> float:
        r = b - self.forward(X[:, 0].copy())
        return float(np.einsum("i,i", r, r if self.weights is None else r * self.weights))

    def _require_adjoint(self) -> None:
        """Refuse an operator whose two products disagree, as an iteration would not notice."""
        x, y = np.split(np.random.default_rng(0).random(sum(self.A.shape)) - 0.5, [self.A.shape[1]])
        forward = self.forward(x.copy()) * y
        try:
            terms = np.concatenate([forward, self.backward(y) * -x])
        except NotImplementedError:
            raise TypeError(
                "a LinearOperator needs rmatvec, the product with its adjoint"
            ) from None
        self.refuse(terms)
        if abs(terms.sum()) > 1e-5 * scipy.linalg.norm(terms, check_finite=False):
            raise ValueError("the rmatvec of A is not the adjoint of its matvec: yᵀ(Ax) ≠ (Aᵀy)ᵀx")


def _as_floats(name: str, product: Any) -> Floats:
    if product.dtype.kind == "c":
        raise TypeError(f"A has a real dtype, but its {name} gives complex numbers")
    values = np.ascontiguousarray(product, np.float64)
    return values if values.flags.aligned else values.copy()
