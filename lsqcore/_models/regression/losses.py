"""Robust losses as users choose them. The kernels' `Reweighting` minimizes them."""

from __future__ import annotations

import numbers
from typing import Any, NamedTuple

import numpy as np

from ..._core import native
from ..._core.types import Array, Floats
from ..._data import checks


class Reweighted(NamedTuple):
    """How reweighting ended, with an entry for each problem."""

    scale: Floats
    converged: Array
    collapsed: Array

    def require_scale(self) -> None:
        if self.collapsed.any():
            raise ValueError(
                "most residuals are (nearly) equal or zero, so their median does not measure the "
                "noise in the rows that determine the fit; give scale=, or weights that even out "
                "the noise"
            )


class Loss(NamedTuple):
    name: str
    scale: float | None  # None stands for the median absolute residual, found anew at each step.

    @staticmethod
    def of(loss: Any, scale: Any, cov_type: Any = "classical") -> Loss | None:
        if loss is None:
            if scale is not None:
                raise ValueError("scale belongs to a loss; give loss= as well")
            return None
        checks.require_choice("loss", loss, native.kernels.LOSSES)
        if cov_type != "classical":
            raise ValueError(f"a loss is not supported with cov_type={cov_type!r}")
        if scale is None:
            return Loss(loss, None)
        if isinstance(scale, bool) or not isinstance(scale, numbers.Real):
            raise TypeError(f"scale must be a number or None, not {scale!r}")
        if not 0 < float(scale) < np.inf:
            raise ValueError(f"scale must be positive and finite, not {scale}")
        return Loss(loss, float(scale))

    def usable(self, pseudo: Floats, y: Floats, converged: bool) -> Floats:
        """One problem's pseudo-observations, or y itself if a failed fit has left none."""
        if np.isfinite(pseudo).all():
            return pseudo
        if converged or self.scale is not None:
            raise ValueError(
                f"too few residuals are small for the {self.name} loss; use a larger scale"
            )
        return y

    def note(self) -> str:
        return f"The loss is {self.name}; rms, sigma and r2 are those of the pseudo-observations."
