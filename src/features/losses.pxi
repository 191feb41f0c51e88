# Robust losses, and the state of one fit under them.
#
# A loss ρ applies to z = √w·r/(tuning·scale). See Huber, Robust Statistics (1981), sections 7.6 and
# 7.8. Rows are padded to whole vectors, and one that is absent or padding has a root of zero.

cdef enum LossShape:
    HUBER, TUKEY, CAUCHY, SOFT_L1

ctypedef struct LossSettings:
    LossShape shape
    double scale  # Zero stands for the median absolute residual, found anew at each step.
    double remaining  # the share of the scale by which the residuals may still be forecast to move
    Py_ssize_t m
    # These are scratch for the fit in hand.
    double* sizes  # √w·|r|
    double* rises  # √w·|fitted − its median|
    double* work

ctypedef struct RobustFit:
    const LossSettings* settings
    Py_ssize_t count, parameters  # The first is of the rows that are present.
    const double* y  # not padded
    double* roots  # √w
    double* fitted
    double* last_fit  # where the last step led, before any jump
    double* last_move  # that step, weighted and in units of the scale
    double last_squares, last_change  # the squared 2-norm of that, and the largest entry unscaled
    double scale, rounding  # The second is that of y, at which the scale stops.
    double noise  # the error of weighted fitted values, where it exceeds that of float64
    double relaxation  # the factor by which a step falls short of Newton's, on average
    double usual  # the response of most rows, or NaN if no one is
    int steps, strikes  # The second are those in a row at which the scale has looked collapsed.
    bint is_led  # whether Huber's loss stands in for one that redescends
    bint converged, collapsed


cdef inline vec loss_weight(LossShape shape, vec z) noexcept nogil:
    """ψ/z at |z|, where ψ = ρ′."""
    cdef vec one = splat(1), inside
    if shape == HUBER:
        return one / greater(z, one)
    if shape == TUKEY:
        inside = greater(one - z * z, splat(0))
        return inside * inside
    if shape == CAUCHY:
        return one / (one + z * z)
    inside = lesser(z, splat(1 / U))  # A larger square could overflow.
    return one / greater(z, vsqrt(one + inside * inside))


cdef inline vec loss_slope(LossShape shape, vec z, vec weight) noexcept nogil:
    """ψ′ at |z|, given the weight there."""
    if shape == HUBER:
        return splat(1) - is_positive(z - splat(1))
    if shape == TUKEY:
        return splat(5) * weight - splat(4) * greater(splat(1) - z * z, splat(0))
    if shape == CAUCHY:
        return weight * (weight + weight - splat(1))
    return weight * weight * weight


cdef inline bint redescends(LossShape shape) noexcept nogil:
    return shape == TUKEY or shape == CAUCHY


cdef inline vec weighted_size(const RobustFit* fit, Py_ssize_t i, vec rows) noexcept nogil:
    """√w·|rows| from row i on, which is zero in an absent row whatever that holds."""
    return vkeep(vabs(rows) * vload(fit.roots + i), vload(fit.roots + i))


cdef inline double present_quantile(
    const RobustFit* fit, const double* values, double share,
) noexcept nogil:
    return find_quantile(values, fit.roots, fit.settings.m, fit.count, share, fit.settings.work)


cdef inline double inverse_unit(const RobustFit* fit, LossShape shape) noexcept nogil:
    """What takes a size to z. At a scale of zero, z is huge except in the rows that fit."""
    return 1 / max(fit.scale * (1 if fit.settings.scale else LOSS_TUNING[<int>shape]), DBL_MIN)


cdef void measure_residuals(RobustFit* fit, const double* fitted) noexcept nogil:
    cdef Py_ssize_t i, m = fit.settings.m
    for i from 0 <= i < m by LANES:
        vstore(
            fit.settings.sizes + i,
            weighted_size(fit, i, load_rows(fit.y, i, m) - load_rows(fitted, i, m)),
        )


cdef void set_weights(
    RobustFit* fit, LossShape shape, double inverse, double* weights,
) noexcept nogil:
    """The weights for z = inverse·sizes, times those that were given."""
    cdef Py_ssize_t i, m = fit.settings.m
    cdef vec z, weight, roots, total = splat(0), slopes = splat(0)
    for i from 0 <= i < m by LANES:
        z, roots = vload(fit.settings.sizes + i) * splat(inverse), vload(fit.roots + i)
        weight = loss_weight(shape, z)
        save_rows(weights, i, m, weight * roots * roots)
        total = total + vkeep(weight, roots)
        slopes = slopes + vkeep(loss_slope(shape, z, weight), roots)
    fit.relaxation = vsum(total) / max(vsum(slopes), vsum(total) / MOST_RELAXATION)


cdef void weigh_cautiously(RobustFit* fit, const double* guess, double* weights) noexcept nogil:
    """Weights for the residuals of a mere guess, which only limit the pull of the largest."""
    cdef double* sizes = fit.settings.sizes
    cdef Py_ssize_t i
    measure_residuals(fit, guess)
    for i in range(fit.settings.m):
        if not isfinite(sizes[i]):  # The fit will fail, and say so.
            sizes[i] = 0
    cdef double scale = max(
        present_quantile(fit, sizes, 0.5) / NORMAL_MAD,
        present_quantile(fit, sizes, CAUTIOUS_QUANTILE),
    )
    scale *= LOSS_TUNING[<int>HUBER]
    set_weights(fit, HUBER, 1 / max(scale, DBL_MIN) if scale > 0 else 0, weights)
