# The attempts of a curve: how each starts and shapes its steps, and which result is kept.
#
# The first attempt is bold, and nearly always the only one. The others follow if it ends on a
# plateau, or at a minimum that is doubtful. All begin at the user's start, so the fit stays local.

cdef void start_curve(
    Curve* curve, const double* y, const double* weights, const double* start, const double* lower,
    const double* upper,
) noexcept nogil:
    cdef Py_ssize_t j
    cdef Parameter* p
    if weights:
        set_roots(curve.rows, weights)
    curve.y, curve.is_blank = y, is_all_zeros(curve.rows, y)
    for j in range(curve.settings.n):
        p = curve.parameters + j
        p.lower, p.upper, p.stretch = lower[j], upper[j], 1
        p.value = p.start = p.best = within_bounds(p, start[j])
    curve.best_size, curve.clear_rank, curve.probes, curve.converged = INFINITY, 0, 0, False
    curve.has_minimum = False
    start_attempt(curve, BY_COLUMNS)


cdef inline bint is_all_zeros(CurveRows rows, const double* y) noexcept nogil:
    cdef Py_ssize_t i
    for i from 0 <= i < rows.m by LANES:
        if vsum(vabs(weighted_rows(rows, y, i))) != 0:
            return False
    return True


cdef void start_attempt(Curve* curve, CurveAttempt attempt) noexcept nogil:
    """Later attempts start a little aside, each parameter differently, to break any symmetry."""
    cdef Py_ssize_t j, n = curve.settings.n
    cdef Parameter* p
    for j in range(n):
        p = curve.parameters + j
        p.value = p.best if attempt == FROM_BEST else p.start
        if attempt == PROBING_RANK:
            p.value *= 10.0 ** ((curve.probes + 1) // 2 * (1 if curve.probes % 2 else -1))
        if BY_COLUMNS < attempt < FROM_BEST:
            p.stretch = min(p.stretch, 1)
            p.value = within_bounds(p, p.value + 1e-3 * (j + 1) / n * natural_length(p))
        p.metric, p.cuts, p.hold, p.tried_alone = 0, 0, NOT_HELD, attempt >= BY_SHORT_STEPS
    reset_point(curve)
    curve.attempt, curve.stage, curve.steps = attempt, AT_START, 0
    curve.radius, curve.damping, curve.last_gain, curve.rank = 0, 0, 0, 0
    curve.was_blind, curve.has_moved, curve.has_stumbled = False, False, False
    curve.has_secant, curve.is_ill_conditioned = False, False
    forget_linear_parameters(curve)
    curve.precise = (
        attempt == FROM_BEST or (attempt != BY_COLUMNS and not curve.has_minimum)
        or curve.settings.has_jacobian or not curve.settings.iterates
        or curve.settings.resumes or curve.settings.roundoff > DBL_EPSILON
    )


cdef void end_attempt(Curve* curve, bint is_stationary) noexcept nogil:
    """A stationary point below full rank is a plateau, unless the model never has a higher one."""
    cdef Py_ssize_t j, n = curve.settings.n
    cdef bint is_minimum = is_stationary and curve.rank == n, has_flat = False
    for j in range(n):
        has_flat |= curve.parameters[j].hold == HELD_AS_FLAT
    cdef bint has_usual_rank = not has_flat and curve.rank >= curve.clear_rank
    if curve.attempt == FROM_BEST:
        curve.converged = is_stationary and has_usual_rank
        end_curve(curve)
    elif curve.attempt == PROBING_RANK:
        curve.probes -= 1
        start_attempt(curve, PROBING_RANK if curve.probes else FROM_BEST)
    elif keeps_as_best(curve, is_minimum) and is_minimum and not is_doubtful(curve):
        curve.converged = True
        end_curve(curve)
    else:
        if has_usual_rank and curve.rank < n:
            curve.probes = RANK_PROBES
        if curve.attempt == BY_SHORT_STEPS and (curve.has_minimum or not curve.probes):
            start_attempt(curve, FROM_BEST)
        else:
            start_attempt(curve, <CurveAttempt>(curve.attempt + 1))


cdef inline bint beats_best(const Curve* curve) noexcept nogil:
    cdef double margin = SETTLED_GAIN if curve.has_minimum else REMAINING_GAIN
    return sqrt(curve.cost) / curve.scales[curve.settings.n] < (1 - margin) * curve.best_size


cdef bint keeps_as_best(Curve* curve, bint is_minimum) noexcept nogil:
    """A minimum is better than any other point, and otherwise the lower one is."""
    cdef Py_ssize_t j, n = curve.settings.n
    if not (beats_best(curve) if is_minimum == curve.has_minimum else is_minimum):
        return False
    curve.best_size, curve.has_minimum = sqrt(curve.cost) / curve.scales[n], is_minimum
    for j in range(n):
        curve.parameters[j].best = curve.parameters[j].value
    return True


cdef bint is_doubtful(const Curve* curve) noexcept nogil:
    """Whether a minimum may be a poor one, to which a long step has thrown the iteration.

    The linear model has failed on the way, and the fit is not close. Besides, a parameter has
    changed its sign, perhaps across a pole, or the residuals do not look like noise.
    """
    cdef Py_ssize_t i, j
    cdef double root, r, previous = 0, runs = 0, scale = curve.scales[curve.settings.n]
    if not curve.has_stumbled or sqrt(curve.cost) <= 64 * curve.rounding:
        return False
    if curve.cost <= CLOSE_FIT * (scale * measure_spread(curve.rows, curve.y)) ** 2:
        return False
    for j in range(curve.settings.n):
        if curve.parameters[j].value * curve.parameters[j].start < 0:
            return True
    for i in range(curve.settings.m):
        root = curve.rows.roots[i] if curve.rows.roots else 1
        if root:
            r = (root * curve.y[i] - curve.values[i]) * scale
            runs, previous = runs + r * previous, r
    return runs > SERIAL_CORRELATION * curve.cost


cdef inline bint is_hopeless(const Curve* curve) noexcept nogil:
    """Whether an attempt has nearly settled, or has long been crawling, above a known minimum."""
    if not curve.has_minimum or curve.attempt == FROM_BEST or beats_best(curve):
        return False
    return (
        curve.gain <= MOST_NOISE * sqrt(curve.cost)
        or curve.steps > RIVAL_STEPS * (curve.settings.n + 1)
    )


cdef void shape_region(Curve* curve) noexcept nogil:
    """Bring the metric of the trust region up to date, and give it a radius if it has none."""
    cdef Py_ssize_t j, n = curve.settings.n
    cdef Parameter* p
    cdef double extent = 0
    for j in range(n):
        p = curve.parameters + j
        if curve.attempt != BY_PARAMETERS:
            p.metric = max(p.metric, p.length)
        elif not p.metric or p.metric * fabs(p.value) * min(p.stretch, 1) > 1:
            p.metric = 1 / natural_length(p)
        if not curve.radius:
            extent = hypot(extent, p.metric * min(fabs(p.value), natural_length(p)))
    if not curve.radius:
        extent = extent if extent else sqrt(curve.cost) / curve.scales[n]
        curve.radius = extent * (BOLD_RADIUS if curve.attempt == BY_COLUMNS else CAUTIOUS_RADIUS)


cdef bint tries_alone(Curve* curve) noexcept nogil:
    """An amplitude that starts far too small would let the first step throw all the others out."""
    cdef Py_ssize_t j, chosen = -1, n = curve.settings.n
    cdef Parameter* p = curve.parameters
    cdef double z, step, value = 0
    curve.predicted = 0
    for j in range(n):
        z = curve_gram(curve, j, n) / curve_gram(curve, j, j)
        step = z * p[j].unit
        if p[j].tried_alone or not fabs(step) > WILD_STEP * fabs(p[j].value) > 0:
            continue
        if p[j].lower < p[j].value + step < p[j].upper:
            if z * curve_gram(curve, j, n) > curve.predicted:
                chosen, value, curve.predicted = j, p[j].value + step, z * curve_gram(curve, j, n)
    if chosen < 0:
        return False
    reset_point(curve)
    curve.point[chosen], p[chosen].tried_alone, curve.stage = value, True, AT_LONE_TRIAL
    return True


cdef void judge_lone_trial(Curve* curve, double cost) noexcept nogil:
    """So long a step is kept only if f has proved to be linear in that parameter."""
    cdef Py_ssize_t j
    if fabs(curve.cost - cost - curve.predicted) <= 1e-3 * curve.predicted:
        move_to_trial(curve)
        curve.radius, curve.has_moved = 0, True
        for j in range(curve.settings.n):
            curve.parameters[j].metric = 0
        start_jacobian(curve)
    elif not tries_alone(curve):
        start_full_step(curve)
