# The Levenberg–Marquardt iteration: what a curve does with each answer that it is given.
#
# A round takes the Jacobian, judges the point by its Gauss–Newton step, and tries steps within a
# trust region until one lowers the sum of squares. Only that judgement can end in `converged`.

cdef void take_values(Curve* curve, const double* given) noexcept nogil:
    """Go on from the values of f at the curve's point."""
    if curve.stage == AT_START:
        try_values(curve, given)
        move_to_trial(curve)
        if isfinite(curve.norms.misfit):
            start_jacobian(curve)
        else:
            curve.cost, curve.scales[curve.settings.n] = NAN, 1
            curve.attempt = FROM_BEST if curve.attempt == BY_COLUMNS else curve.attempt
            end_attempt(curve, False)
    elif curve.stage == AT_FORWARD:
        if take_forward(curve, given):
            linearize(curve)
    elif curve.stage == AT_FIRST_SIDE:
        take_first_side(curve, given)
    elif curve.stage == AT_SECOND_SIDE:
        if take_second_side(curve, given):
            linearize(curve)
    elif curve.stage == AT_LINEAR_CHECK:
        take_linear_check(curve, given)
        if start_column(curve, 0):
            linearize(curve)
    elif curve.stage == AT_LONE_TRIAL:
        judge_lone_trial(curve, try_values(curve, given))
    elif curve.stage == AT_TRIAL:
        judge_trial(curve, try_values(curve, given))
    else:
        judge_last_trial(curve, try_values(curve, given))


cdef void start_jacobian(Curve* curve) noexcept nogil:
    cdef Py_ssize_t j
    # The form of f need not be confirmed again after a step that is too short to matter.
    cdef bint is_confirmed = curve.central and is_settled(curve)
    for j in range(curve.settings.n):
        curve.parameters[j].column_error = 0
    curve.central, curve.noise, curve.rejections = curve.precise, 0, 0
    if curve.amplitude >= 0:
        scale_amplitude(curve)
    if curve.settings.has_jacobian:
        reset_point(curve)
        curve.stage = WANTS_JACOBIAN
    elif curve.central and not is_confirmed and asks_linear_check(curve):
        curve.stage = AT_LINEAR_CHECK
    elif start_column(curve, 0):
        linearize(curve)


cdef void take_jacobian(Curve* curve, const double* columns) noexcept nogil:
    cdef Py_ssize_t j, m = curve.settings.m, padded = curve.settings.padded
    for j in range(curve.settings.n):
        curve.scales[j] = scale_for(store_rows(curve.rows, columns + j * m, curve.J + j * padded))
    if start_column(curve, 0):
        linearize(curve)


cdef void linearize(Curve* curve) noexcept nogil:
    """Sum a complete Jacobian, and find how much of r is the rounding of f and of θ."""
    cdef Py_ssize_t j, n = curve.settings.n
    cdef double reach = curve.settings.roundoff * curve.norms.magnitude / sqrt(curve.settings.m)
    cdef Parameter* p
    if not curve.central:
        find_linear_parameters(curve)
    curve.scales[n] = scale_for(curve.norms.misfit)
    curve.is_rough = n <= ROUGH_PARAMETERS and not (curve.central or curve.is_ill_conditioned)
    sum_curve(curve)
    for j in range(n):
        p = curve.parameters + j
        p.length = sqrt(curve_gram(curve, j, j)) / curve.scales[j]
        p.unit = curve.scales[j] / curve.scales[n]
        reach += p.length * fabs(p.value) * U
    curve.rounding = reach * curve.scales[n]
    if not curve.settings.iterates:
        end_curve(curve)
    elif not isfinite(reach):
        end_attempt(curve, False)
    else:
        shape_region(curve)
        if curve.has_moved or not tries_alone(curve):
            start_full_step(curve)


cdef inline void start_full_step(Curve* curve) noexcept nogil:
    release_parameters(curve)
    curve.stage, curve.is_damped = FULL_STEP, False


cdef void take_solution(Curve* curve, const LaneSolver* solver, Py_ssize_t lane) noexcept nogil:
    """Go on from the solution in a lane. A curve that keeps its stage is solved again."""
    if curve.stage == LAST_FACTOR:
        find_errors(curve, solver, lane)
    elif curve.stage == FULL_STEP:
        if sums_again(curve, solver, lane):
            release_parameters(curve)
        elif not (holds_dependent(curve, solver, lane) or holds_at_limit(curve)):
            judge_point(curve, solver, lane)
    elif curve.stage == DAMPED_STEP or not adjusts_damping(curve, solver, lane):
        curve.stage = DAMPED_STEP
        if not holds_at_limit(curve):
            try_damped_step(curve)


cdef inline double cost_rounding(const Curve* curve) noexcept nogil:
    """The least change in the scaled sum of squares that means anything."""
    return 8 * (curve.rounding * sqrt(curve.cost) + DBL_EPSILON * curve.cost)


cdef inline bint is_settled(const Curve* curve) noexcept nogil:
    cdef double share = max(SETTLED_GAIN, curve.settings.rank_tol, min(4 * curve.noise, MOST_NOISE))
    return curve.gain <= share * sqrt(curve.cost) + 64 * curve.rounding


cdef void judge_point(Curve* curve, const LaneSolver* solver, Py_ssize_t lane) noexcept nogil:
    """Decide, from the Gauss–Newton step, whether to end or which step to try."""
    cdef Py_ssize_t j, n = curve.settings.n
    cdef const Parameter* p = curve.parameters
    cdef double size = sqrt(curve.cost), last = curve.last_gain * curve.scales[n]
    cdef bint stops_short = False
    curve.predicted = predict_reduction(curve)
    curve.gain, curve.rank = sqrt(fabs(curve.predicted)), 0
    for j in range(n):
        curve.rank += p[j].hold != HELD_AS_FLAT and p[j].hold != HELD_AS_DEPENDENT
        stops_short |= p[j].hold == HELD_AT_LIMIT and p[j].lower < p[j].limit < p[j].upper
    cdef double forecast = curve.gain * curve.gain / last if curve.gain < last else curve.gain
    cdef bint is_last = (
        curve.gain <= 2 * curve.rounding
        or (curve.gain <= LAST_GAIN * size and forecast <= REMAINING_GAIN * size)
        or (curve.was_blind and curve.gain >= last and is_settled(curve))
    )
    if curve.attempt == PROBING_RANK or is_hopeless(curve):
        end_attempt(curve, False)
    elif curve.central and is_last and not stops_short:
        correct_by_secant(curve, solver, lane)
        take_last_step(curve)
    elif curve.steps >= CURVE_STEPS * (n + 1):
        end_attempt(curve, curve.central and is_settled(curve))
    elif curve.step_length <= 1.1 * curve.radius or (is_settled(curve) and not curve.rejections):
        curve.precise |= forecast <= FORWARD_GAIN * size + 64 * curve.rounding
        allow_for_amplitude(curve)
        correct_by_secant(curve, solver, lane)
        curve.stage = AT_TRIAL
    else:
        start_damping(curve)


cdef void take_last_step(Curve* curve) noexcept nogil:
    """f is asked once more only near an exact fit, where the step changes the sum of squares."""
    cdef Py_ssize_t j
    if curve.gain > LAST_GAIN * sqrt(curve.cost):
        curve.stage = AT_LAST_TRIAL
        return
    for j in range(curve.settings.n):
        curve.parameters[j].value = curve.point[j]
    curve.cost -= curve.predicted
    end_attempt(curve, True)


cdef void try_damped_step(Curve* curve) noexcept nogil:
    curve.predicted = predict_reduction(curve)
    if curve.predicted > cost_rounding(curve):
        curve.stage = AT_TRIAL
    elif not curve.rejections and curve.predicted >= 0:  # The region is too small to show anything.
        curve.radius, curve.steps = 16 * curve.radius, curve.steps + 1
        start_full_step(curve)
    else:
        stall(curve)


cdef void stall(Curve* curve) noexcept nogil:
    """No step helps. That is the end, unless forward differences may be to blame."""
    if not curve.central:
        curve.precise, curve.radius, curve.last_gain, curve.has_secant = True, 0, 0, False
        start_jacobian(curve)
        return
    end_attempt(curve, is_settled(curve))


cdef void judge_trial(Curve* curve, double cost) noexcept nogil:
    """Resize the trust region, and move if the sum of squares fell.

    Near the minimum that sum cannot show a fall, and a full step is taken blindly unless it rises.
    """
    cdef Py_ssize_t j
    cdef Parameter* p = curve.parameters
    cdef double fall = curve.cost - cost, ratio = fall / curve.predicted
    cdef bint is_blind = curve.predicted <= cost_rounding(curve) and -fall <= cost_rounding(curve)
    curve.steps += 1
    if not (is_blind or ratio >= 0.25):
        curve.radius = min(curve.radius, curve.step_length) * (0.5 if ratio > -1 else 0.25)
    elif ratio >= 0.75 or not curve.is_damped:
        curve.radius = max(2 * curve.step_length, curve.radius if is_blind else 0)
    if is_blind or (fall > 0 and ratio >= 1e-4):
        for j in range(curve.settings.n):
            if p[j].hold == HELD_AT_LIMIT:
                p[j].cuts += 1
            elif not p[j].hold:
                p[j].cuts = 0
        note_step(curve, cost)
        if not (is_blind or ratio >= 0.75):
            forget_linear_parameters(curve)
        curve.last_gain = curve.gain / curve.scales[curve.settings.n]
        curve.was_blind, curve.has_moved = is_blind and curve.central, True
        curve.precise |= is_blind
        if curve.settings.resumes and (is_blind or ratio >= 0.75) and is_plain_step(curve):
            curve.converged = True
            end_curve(curve)
        else:
            start_jacobian(curve)
    elif curve.radius > 0 and curve.steps < CURVE_STEPS * (curve.settings.n + 1):
        curve.rejections, curve.has_stumbled = curve.rejections + 1, True
        forget_linear_parameters(curve)
        start_damping(curve)
    else:
        stall(curve)


cdef bint is_plain_step(const Curve* curve) noexcept nogil:
    """Whether the first attempt has just taken a whole Gauss–Newton step of full rank."""
    cdef Py_ssize_t j, n = curve.settings.n
    for j in range(n):
        if curve.parameters[j].hold == HELD_AT_LIMIT:
            return False
    return curve.attempt == BY_COLUMNS and curve.rank == n and not curve.is_damped


cdef void judge_last_trial(Curve* curve, double cost) noexcept nogil:
    if cost <= curve.cost + cost_rounding(curve):
        move_to_trial(curve)
        curve.cost = cost
    end_attempt(curve, True)


cdef inline bint waits_for_solver(const Curve* curve) noexcept nogil:
    return (curve.stage >= FULL_STEP) & (curve.stage <= LAST_FACTOR)


cdef int solve_curves(Curve* curves, Py_ssize_t count, LaneSolver* solver) except -1 nogil:
    """Solve systems, LANES at a time, until no curve waits for one."""
    cdef Curve* seated[LANES]
    cdef Py_ssize_t i, kept, filled = 0, following = 0, n = solver.n
    cdef bint searches
    while True:
        while filled < LANES and following < count:
            seated[filled] = curves + following
            filled += waits_for_solver(curves + following)
            following += 1
        if not filled:
            return 0
        memset(solver.G, 0, n * (n + 1) * sizeof(ddv))
        for i in range(filled):
            load_system(seated[i], solver, i)
        solve_lanes(solver)
        searches = False
        for i in range(filled):
            read_step(seated[i], solver, i)
            searches |= seated[i].stage == DAMPING_SEARCH
        if searches:
            substitute(solver.G, n, n + 1, solver.X, 1, 1, True)
        kept = 0
        for i in range(filled):
            take_solution(seated[i], solver, i)
            if waits_for_solver(seated[i]):
                seated[kept] = seated[i]
                kept += 1
        filled = kept


ctypedef struct CurveResults:
    # Each has an entry, or a row, for every member. The last may be null.
    double* params
    double* errors
    double* sizes
    char* converged
    char* noisy
    double* jacobians


cdef void report_curve(const Curve* curve, CurveResults* out) noexcept nogil:
    cdef Py_ssize_t j, k = curve.member, n = curve.settings.n, m = curve.settings.m
    cdef const Parameter* p = curve.parameters
    out.sizes[k], out.converged[k] = sqrt(curve.cost) / curve.scales[n], curve.converged
    out.noisy[k] = curve.converged and curve.noise > 0 and not curve.settings.resumes
    for j in range(n):
        out.params[k * n + j], out.errors[k * n + j] = p[j].value, p[j].error
    if out.jacobians and isfinite(curve.norms.misfit):  # Otherwise there is no Jacobian.
        for j in range(n):
            memcpy(
                out.jacobians + (k * n + j) * m, curve.J + j * curve.settings.padded,
                m * sizeof(double),
            )
