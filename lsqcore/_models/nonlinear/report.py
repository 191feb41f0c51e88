"""The linear model at a nonlinear minimum, which gives its errors and statistics.

The residuals, regressed on the Jacobian, have coefficients of zero and the right errors.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg.blas import dnrm2

from ..._core import native, pairs
from ..._core.record import cached_property
from ..._core.types import Array, Floats
from ..regression.estimation import Settings
from ..regression.losses import Loss
from ..regression.part import Part
from ..regression.regress import finish, fit_sample
from ..regression.robust import CovType, is_robust, sum_scores, with_scores
from ..regression.sample import Sample, Size


class Estimate:
    """The parameters, and what a report needs to know about the observations. It keeps no rows."""

    def __init__(
        self,
        theta: Floats,
        names: tuple[str, ...] | None,
        rank_tol: float,
        y: Floats,
        w: Floats | None,
        loss: Loss | None,
        scale: float | None,
    ) -> None:
        self.theta, self.names, self.rank_tol = theta, names, rank_tol
        self.loss, self.scale = loss, scale
        self.spread = native.kernels.weighted_spread(y, w)
        if w is None:
            self.size = Size(len(y), len(y))
        else:
            w = w[w != 0]
            self.size = Size(len(w), float(w.sum()), float(np.log(w).sum()))

    def regress(self, sample: Sample, held: Array | None, precise: bool) -> Part:
        n = len(self.theta)
        sample.X.names = list(self.names or (f"theta{j}" for j in range(n)))
        design = sample.design(None, False)
        pinned = None if held is None else np.where(held, 0, [[-np.inf], [np.inf]])
        settings = Settings.of(design, np.zeros(n), bounds=pinned, rank_tol=self.rank_tol)
        settings = (settings.precise() if precise else settings)._replace(reported=False)
        return fit_sample(design, sample, settings, True)[0]

    def describe(self, part: Part, residual_length: float, on_bound: bool) -> Part:
        """Put the parameters and the nonlinear sums of squares into the part of that regression."""
        n = len(self.theta)
        X = pairs.ldexp(pairs.of(self.theta[:, None]), part.exponents[:n, None] - part.shift)
        rss, tss = (
            pairs.scale(np.array([a]), -part.shift) ** 2 for a in (residual_length, self.spread)
        )
        part = replace(
            part, X=X, rss=rss, tss=tss, size=self.size, centred=True, on_inequality=on_bound
        )
        if self.loss is None:
            return part
        return replace(part, scale=np.array([self.scale]), notes=(self.loss.note(),))


class PartsFromTriangle(Sequence[Part]):
    """The one part of a plain fit, made from the factor R of its Jacobian when it is first needed.

    On a small problem, making it would take as long as the iteration.
    """

    def __init__(self, estimate: Estimate, R: Floats, residual_length: float) -> None:
        self.estimate, self.R, self.residual_length = estimate, R, residual_length

    @cached_property
    def parts(self) -> list[Part]:
        n = len(self.R)
        sample = Sample(
            np.vstack([self.R, np.zeros(n)]), np.append(np.zeros(n), self.residual_length)
        )
        part = self.estimate.regress(sample, None, False)
        return [self.estimate.describe(part, self.residual_length, False)]

    def __getitem__(self, index: Any) -> Any:
        return self.parts[index]

    def __len__(self) -> int:
        return 1


def parts_from_rows(
    estimate: Estimate,
    sample: Sample,
    held: Array,
    on_bound: bool,
    cov_type: CovType,
) -> list[Part]:
    """The part of any fit, from a sample of its Jacobian and its residuals."""
    robust = is_robust(cov_type)
    part = estimate.regress(sample, held if held.any() else None, robust)
    if robust:
        part = with_scores(
            part, cov_type, sum_scores(part, cov_type, sample, sample.cluster_codes())
        )
    r, w = sample.y.numbers(0), sample.weights
    length = float(dnrm2(r if w is None else r[w != 0] * np.sqrt(w[w != 0])))
    return finish([estimate.describe(part, length, on_bound)], ["y"], True, cov_type)._parts
