# The steps of curves: (JᵀJ + λD²)z = Jᵀr within the bounds, one curve in each lane of the solver.
#
# The damping λ is found as in Moré, "The Levenberg–Marquardt algorithm: implementation and theory"
# (1978). Bounds are met by holding, one at a time, the first parameter that reaches its limit, so
# the linear model falls at every stage.

cdef inline double scaled_metric(const Curve* curve, Py_ssize_t j) noexcept nogil:
    """Dⱼ, kept within a range in which it can be squared."""
    return min(max(curve.parameters[j].metric * curve.scales[j], 1e-100), 1e100)


cdef void release_parameters(Curve* curve) noexcept nogil:
    """Hold only what is pinned, what the gradient presses on a bound, and what has no effect."""
    cdef Py_ssize_t j, n = curve.settings.n
    cdef Parameter* p
    cdef double descent
    for j in range(n):
        p, descent = curve.parameters + j, curve_gram(curve, j, n)
        p.z, p.feasible, p.hold = 0, 0, NOT_HELD
        if p.lower == p.upper:
            p.hold = HELD_BY_BOUND
        elif curve_gram(curve, j, j) == 0:
            p.hold = HELD_AS_FLAT
        elif (p.value == p.lower and descent < 0) or (p.value == p.upper and descent > 0):
            p.hold = HELD_BY_BOUND


cdef void load_system(const Curve* curve, LaneSolver* solver, Py_ssize_t lane) noexcept nogil:
    """Fill a lane. A parameter that is held gets a row of the identity."""
    cdef Py_ssize_t i, j, n = solver.n, ld = n + 1
    cdef const Parameter* p = curve.parameters
    cdef double damping = curve.damping if DAMPING_SEARCH <= curve.stage <= DAMPED_STEP else 0
    cdef const dd* G = curve.G
    cdef ddv* system = solver.G
    cdef dd entry
    for i in range(n):
        for j in range(i, ld):
            set_lane(system + i * ld + j, lane, G[i * ld + j])
        if damping:
            entry = add(G[i * ld + i], dd(damping * scaled_metric(curve, i) ** 2, 0))
            set_lane(system + i * ld + i, lane, entry)
    for j in range(n):
        if p[j].hold == HELD_AT_LIMIT:
            for i in range(n):
                entry = pair_in_lane(system + i * ld + n, lane)
                entry = multiply_add(G[i * ld + j], dd(-p[j].z, 0), entry)
                set_lane(system + i * ld + n, lane, entry)
    for j in range(n):
        if p[j].hold:
            for i in range(ld):
                set_lane(system + min(i, j) * ld + max(i, j), lane, dd(i == j, 0))


cdef void read_step(Curve* curve, LaneSolver* solver, Py_ssize_t lane) noexcept nogil:
    """Take z from a lane, and leave there D²z/‖Dz‖, from which the search finds its slope."""
    cdef Py_ssize_t j, n = solver.n
    cdef Parameter* p = curve.parameters
    cdef double squares = 0, weight
    for j in range(n):
        if not p[j].hold:
            p[j].z = in_lane(&solver.X[j].hi, lane)
        squares += (scaled_metric(curve, j) * p[j].z) ** 2
    curve.step_length = sqrt(squares) / curve.scales[n]
    if curve.stage == DAMPING_SEARCH:
        for j in range(n):
            weight = scaled_metric(curve, j)
            set_lane(solver.X + j, lane, dd(weight * p[j].z / sqrt(squares) * weight, 0))


cdef bint sums_again(Curve* curve, const LaneSolver* solver, Py_ssize_t lane) noexcept nogil:
    """Replace a rough Gram matrix if its factor shows columns that are nearly dependent."""
    cdef Py_ssize_t j, n = solver.n
    for j in range(n):
        if curve.is_rough and not in_lane(solver.triangle + j * n + j, lane) > ROUGH_PIVOT:
            curve.is_rough, curve.is_ill_conditioned = False, True
            sum_curve(curve)
            return True
    return False


cdef bint holds_dependent(Curve* curve, const LaneSolver* solver, Py_ssize_t lane) noexcept nogil:
    """Hold the first column that depends on those before it, if any. Otherwise note the rank."""
    cdef Py_ssize_t j, n = solver.n
    cdef Parameter* p = curve.parameters
    cdef double pivot, doubt = max(curve.settings.rank_tol, curve.noise)
    cdef double least_clear = min(CLEAR_MARGIN * doubt, sqrt(doubt)) if curve.central else INFINITY
    cdef int clear = 0
    for j in range(n):
        if p[j].hold:
            continue
        pivot = in_lane(solver.triangle + j * n + j, lane)
        if not pivot > curve.settings.rank_tol:
            p[j].hold, p[j].z, p[j].feasible = HELD_AS_DEPENDENT, 0, 0
            return True
        clear += pivot > least_clear
    for j in range(n):
        if not p[j].hold and p[j].column_error:
            if own_share(curve, solver, lane, j) < OWN_RISE * p[j].column_error:
                p[j].hold, p[j].z, p[j].feasible = HELD_AS_FLAT, 0, 0
                return True
    curve.clear_rank = max(curve.clear_rank, clear)
    return False


cdef double own_share(
    const Curve* curve, const LaneSolver* solver, Py_ssize_t lane, Py_ssize_t j,
) noexcept nogil:
    """The distance of unit column j from the span of all the others, which is 1/‖R⁻ᵀeⱼ‖."""
    cdef Py_ssize_t i, k, n = solver.n
    cdef double* x = curve.settings.sums.norms
    cdef double squares = 0
    for i in range(j, n):
        x[i] = i == j
        for k in range(j, i):
            x[i] -= in_lane(solver.triangle + k * n + i, lane) * x[k]
        x[i] /= in_lane(solver.triangle + i * n + i, lane)
        squares += x[i] * x[i]
    return 1 / sqrt(squares)


cdef bint holds_at_limit(Curve* curve) noexcept nogil:
    """Go toward z until a parameter reaches its limit, and hold that one."""
    cdef Py_ssize_t j, first = -1, n = curve.settings.n
    cdef Parameter* p = curve.parameters
    cdef double limit, room, share, least = 1, first_limit = 0
    cdef int patience = 2 if curve.attempt == BY_COLUMNS else 8
    for j in range(n):
        limit = p[j].upper if p[j].z > 0 else p[j].lower
        if p[j].hold or not isfinite(limit):
            continue
        if p[j].cuts < patience:
            limit -= (1 - BOUND_SHARE) * (limit - p[j].value)
        room = (limit - p[j].value) / p[j].unit
        share = (room - p[j].feasible) / (p[j].z - p[j].feasible)
        if fabs(p[j].z) > fabs(room) and share <= least:
            first, least, first_limit = j, share, limit
    if first < 0:
        return False
    for j in range(n):
        p[j].feasible += least * (p[j].z - p[j].feasible)
    p[first].hold, p[first].limit = HELD_AT_LIMIT, first_limit
    p[first].z = (first_limit - p[first].value) / p[first].unit
    return True


cdef void start_damping(Curve* curve) noexcept nogil:
    cdef Py_ssize_t j, n = curve.settings.n
    cdef double squares = 0
    release_parameters(curve)
    for j in range(n):
        if not curve.parameters[j].hold:
            squares += (curve_gram(curve, j, n) / scaled_metric(curve, j)) ** 2
    curve.least_damping, curve.most_damping = 0, sqrt(squares) / (curve.radius * curve.scales[n])
    curve.searches, curve.stage, curve.is_damped = 0, DAMPING_SEARCH, True
    curve.has_secant = False
    safeguard_damping(curve)


cdef inline void safeguard_damping(Curve* curve) noexcept nogil:
    if not curve.least_damping < curve.damping < curve.most_damping:
        curve.damping = max(
            curve.most_damping / 1000, sqrt(curve.least_damping) * sqrt(curve.most_damping)
        )


cdef bint adjusts_damping(Curve* curve, const LaneSolver* solver, Py_ssize_t lane) noexcept nogil:
    """Take a Newton step on 1/‖Dz‖ = 1/radius, unless the step is within a tenth of the radius."""
    cdef Py_ssize_t j
    cdef double slope = 0, excess = curve.step_length / curve.radius - 1
    curve.searches += 1
    if fabs(excess) <= 0.1 or curve.searches == DAMPING_TRIES:
        return False
    if excess < 0:
        curve.most_damping = curve.damping
    else:
        curve.least_damping = curve.damping
    for j in range(solver.n):
        slope += in_lane(&solver.X[j].hi, lane) ** 2
    curve.damping += excess / slope
    safeguard_damping(curve)
    return True


cdef double predict_reduction(Curve* curve) noexcept nogil:
    """Set the point to θ + step, and return the fall 2zᵀJᵀr − ‖Jz‖² of the linear model."""
    cdef Py_ssize_t i, j, n = curve.settings.n
    cdef const Parameter* p = curve.parameters
    cdef double fall = 0
    cdef dd row
    for i in range(n):
        row = times(curve.G[i * (n + 1) + n], 2)
        if curve.is_rough:
            for j in range(n):
                row.hi = fma(curve_gram(curve, i, j), -p[j].z, row.hi)
        else:
            for j in range(n):
                row = loose_multiply_add(curve.G[i * (n + 1) + j], dd(-p[j].z, 0), row)
        fall += (row.hi + row.lo) * p[i].z
        if p[i].hold == HELD_AT_LIMIT:
            curve.point[i] = p[i].limit
        else:
            curve.point[i] = within_bounds(p + i, stepped(curve, i))
    return fall


cdef inline double stepped(const Curve* curve, Py_ssize_t j) noexcept nogil:
    """θⱼ + step. Toward y = 0, f and its rounding would shrink together until they underflow."""
    cdef const Parameter* p = curve.parameters + j
    cdef double value = p.value + p.z * p.unit
    return 0 if curve.is_blank and fabs(value) < VANISHING_SHARE * fabs(p.value) else value


cdef void end_curve(Curve* curve) noexcept nogil:
    """Ask for the factor that gives the errors, without the parameters that are on a bound."""
    cdef Py_ssize_t j
    cdef Parameter* p
    for j in range(curve.settings.n):
        p = curve.parameters + j
        p.hold = HELD_BY_BOUND if p.value == p.lower or p.value == p.upper else NOT_HELD
        p.error = NAN
    curve.stage = LAST_FACTOR if isfinite(curve.norms.misfit) else CURVE_ENDED


cdef void find_errors(Curve* curve, const LaneSolver* solver, Py_ssize_t lane) noexcept nogil:
    """Set the roots of the diagonal of (JᵀJ)⁻¹: zero on a bound, but NaN below full rank."""
    cdef Py_ssize_t i, j, n = solver.n
    cdef Parameter* p = curve.parameters
    cdef double length
    cdef bint is_regular = True
    for j in range(n):
        is_regular &= in_lane(solver.triangle + j * n + j, lane) > curve.settings.rank_tol
    for j in range(n):
        length = in_lane(solver.norms + j, lane) / curve.scales[j]
        if is_regular:
            p[j].error = 0 if p[j].hold else 1 / (length * own_share(curve, solver, lane, j))
        if curve.triangle:
            for i in range(n):
                curve.triangle[i * n + j] = (
                    length * in_lane(solver.triangle + i * n + j, lane) if i <= j else 0
                )
    curve.stage = CURVE_ENDED
