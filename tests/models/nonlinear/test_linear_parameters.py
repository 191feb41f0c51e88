"""Amplitudes and offsets, whose columns take no differences, and parameters that only seem so."""

import numpy as np
import pytest
from numpy import exp
from numpy.testing import assert_allclose

import lsqcore as lsq

T, TRUTH, START = np.linspace(0, 4, 43), np.array([3, 0.8, 0.5]), [2.5, 0.7, 0.3]


def decay(t, p):
    return p[0] * exp(-p[1] * t) + p[2]


FORMS = {
    "both": decay,
    "amplitude": lambda t, p: p[0] * (exp(-p[1] * t) + p[2]),
    "offset": lambda t, p: exp(p[0] / 3 - p[1] * t) + p[2],
    "faint amplitude": lambda t, p: decay(t, p) + 100,
    "nearly an amplitude": lambda t, p: decay(t, p) + 1e-6 * p[0] ** 2 * np.sin(5 * t),
    "nearly an offset": lambda t, p: decay(t, p) + 3e-6 * p[2] * np.sin(5 * t),
    "an offset at first": lambda t, p: decay(t, p) + (p[2].real > 0.4) * (p[2] - 0.4) ** 2 * t,
    "an amplitude at first": lambda t, p: decay(t, p) + (p[0].real > 2.7) * (p[0] - 2.7) ** 2 * t,
}


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.parametrize("weighted", [False, True])
def test_the_minimum_and_its_errors_are_those_of_exact_derivatives(rng, kernels, name, weighted):
    f, w = FORMS[name], rng.integers(0, 3, len(T)) if weighted else None
    y = f(T, TRUTH) + rng.normal(0, 0.02, len(T))
    fit = lsq.nonlinear(f, T, y, START, weights=w)
    J = np.transpose([f(T, fit.params + 1e-100j * e).imag * 1e100 for e in np.eye(3)])
    step = lsq.regress(J, fit.residuals(T, y), intercept=False, weights=w)
    assert fit.converged
    assert np.all(abs(step.params) < 1e-7 * step.stderr)
    assert_allclose(fit.stderr, step.stderr, 1e-7)


@pytest.mark.parametrize("room", [1e-9, 1e-4, 0.1])
def test_the_check_of_the_form_stays_within_the_bounds(rng, room):
    y = decay(T, TRUTH) + rng.normal(0, 0.02, len(T))
    free = lsq.nonlinear(decay, T, y, START).params
    for lower, upper in (free - [room, 1, room], free + room), (0, free + room):

        def checked(t, p, lower=lower, upper=upper):
            assert np.all((lower <= p) & (p <= upper))
            return decay(t, p)

        assert_allclose(lsq.nonlinear(checked, T, y, START, bounds=(lower, upper)).params, free)


def test_linear_parameters_and_a_shared_start_save_values_of_f(rng):
    Y, counts = decay(T, TRUTH) + rng.normal(0, 0.02, (50, len(T))), []

    def counted(t, p):
        counts.append(np.size(p[0]))
        return decay(t, p)

    singles = [lsq.nonlinear(counted, T, y, START).params for y in Y]
    alone = sum(counts)
    assert_allclose(lsq.nonlinear_stack(counted, T, Y, START).params, singles, 1e-13)
    assert alone < 17 * len(Y)
    assert sum(counts) - alone < alone - 3 * len(Y)


@pytest.mark.parametrize(("m", "n"), [(2**19 + 3, 3), *((301, n) for n in range(1, 8))])
def test_every_width_and_a_long_curve(rng, kernels, m, n):
    """The sums have a kernel for each small width, and long vectors are stored past the cache."""
    t, w = np.linspace(-1, 1, m), rng.integers(0, 3, m)
    powers = np.vander(t, n, increasing=True)
    y = exp(powers @ rng.uniform(0.2, 0.5, n)) + rng.normal(0, 0.01, m)
    fit = lsq.nonlinear(lambda t, p: exp(powers @ p), t, y, np.full(n, 0.3), weights=w)
    fitted = fit.predict(t)
    step = lsq.regress(powers * fitted[:, None], y - fitted, intercept=False, weights=w)
    assert np.all(abs(step.params) < 1e-6 * step.stderr)
    assert_allclose(fit.stderr, step.stderr, 1e-7)
    assert_allclose(fit.r2, 1 - fit.rss / (w @ (y - np.average(y, weights=w)) ** 2), 0, 1e-14)
