# The state of one nonlinear fit, and its passes over the rows.
#
# A curve never calls f. Its `stage` says what it waits for: the values of f at `point`, the user's
# Jacobian, or the solution of a small system. Rows are held times √w, padded with zeros to whole
# vectors. The system is scaled by powers of two: a step in θⱼ is zⱼ·scalesⱼ/scalesₙ.

cdef enum CurveStage:
    # These wait for values of f.
    AT_START, AT_FORWARD, AT_FIRST_SIDE, AT_SECOND_SIDE, AT_LONE_TRIAL, AT_TRIAL, AT_LAST_TRIAL
    # These wait for the lane solver.
    FULL_STEP, DAMPING_SEARCH, DAMPED_STEP
    WANTS_JACOBIAN, CURVE_ENDED

cdef enum CurveAttempt:
    # What is tried, in order, until one reaches a minimum beyond doubt. The first scales steps by
    # the columns of J, as MINPACK does. The second scales them by the parameters, and the third
    # starts with short steps. If they ended with dependent columns, probes look whether the rank is
    # higher far from the start. The last attempt resumes from the best point so far.
    BY_COLUMNS, BY_PARAMETERS, BY_SHORT_STEPS, PROBING_RANK, FROM_BEST

cdef enum Hold:
    # Why a parameter is left out of the system.
    NOT_HELD, HELD_BY_BOUND, HELD_AS_FLAT, HELD_AS_DEPENDENT, HELD_AT_LIMIT

ctypedef struct CurveSettings:
    Py_ssize_t m, n, padded
    bint has_jacobian, iterates, weighted
    bint resumes  # The start is the minimum for other weights, and one good step is enough.
    double roundoff, central_step, forward_step  # u of the type that f returns, ∛u and √u
    double rank_tol
    double* block  # scratch for n + 1 columns of CURVE_BLOCK rows
    double* norms  # scratch for n + 1 numbers

ctypedef struct Parameter:
    double value, start, best, lower, upper
    double stretch  # the length of its differences, relative to the usual one
    double column_error  # relative, if its difference could not be made long enough to show well
    double metric  # The trust region is ‖metric·step‖ ≤ radius.
    double z, feasible  # the scaled step, and a point on the way to it that is within the limits
    double last_step, last_move  # the previous Gauss–Newton step, and the step taken in its place
    double limit  # the value at which it is held, if HELD_AT_LIMIT
    Hold hold
    int cuts  # the steps in a row that have stopped short of a bound
    bint tried_alone

ctypedef struct Difference:
    # The search for the length of a central difference in one parameter.
    Py_ssize_t column
    double length, first, second  # The last two are the offsets at which f is evaluated.
    double last_bend  # relative to the rise, or 0 if it was too large to be noise
    double last_length
    int tries
    bint has_grown, has_shrunk, is_final

ctypedef struct Curve:
    const CurveSettings* settings
    Py_ssize_t member, steps
    CurveStage stage
    CurveAttempt attempt
    Parameter* parameters
    double* point
    double* y
    double* roots
    double* values
    double* other  # the values at a trial, or on the first side of a difference
    double* J  # by columns
    double* scales  # of the columns of [J r]
    dd* G  # the Gram matrix of the scaled [J r], both triangles
    Difference difference
    double magnitude, misfit  # the 1-norms of the values and of r
    double cost, rounding  # ‖r‖² and the rounding error of r, both scaled
    double noise  # the relative error of J, if f has proved to be noisy
    double gain, last_gain, best_size  # The last two are not scaled.
    double radius, damping, least_damping, most_damping, predicted, step_length
    int probes  # that are still to be made
    int searches, rejections, rank, clear_rank
    bint precise, central  # whether differences are central from now on, and for this Jacobian
    bint has_stumbled  # whether this attempt has taken a step back
    bint has_minimum  # whether the best point so far is one
    bint is_blank  # whether y is all zeros
    bint has_secant  # whether the parameters have a last step
    bint is_damped, was_blind, has_moved, converged


cdef int open_curve(Workspace* memory, const CurveSettings* settings, Curve* curve) except -1 nogil:
    cdef Py_ssize_t n = settings.n, rows = settings.padded
    curve.settings, curve.stage = settings, CURVE_ENDED
    curve.parameters = <Parameter*>take(memory, n * sizeof(Parameter))
    curve.point, curve.scales = take_doubles(memory, n), take_doubles(memory, n + 1)
    curve.G = take_pairs(memory, (n + 1) * (n + 1))
    curve.y, curve.J = take_doubles(memory, rows), take_doubles(memory, n * rows)
    curve.values, curve.other = take_doubles(memory, rows), take_doubles(memory, rows)
    curve.roots = take_doubles(memory, rows) if settings.weighted else NULL
    return 0


cdef inline vec weighted_rows(const Curve* curve, const double* given, Py_ssize_t i) noexcept nogil:
    """A vector of rows from row i on, times √w. A row of weight zero is zero, even if it is NaN."""
    cdef Py_ssize_t left = curve.settings.m - i
    cdef vec rows = vload(given + i) if left >= LANES else vload_first(given + i, left)
    if curve.roots:
        return vkeep(rows * vload(curve.roots + i), vload(curve.roots + i))
    return rows


cdef double store_rows(const Curve* curve, const double* given, double* out) noexcept nogil:
    """Store weighted rows, and return their 1-norm."""
    cdef Py_ssize_t i
    cdef vec rows, total = splat(0)
    for i from 0 <= i < curve.settings.m by LANES:
        rows = weighted_rows(curve, given, i)
        vstore(out + i, rows)
        total = total + vabs(rows)
    return vsum(total)


cdef double try_values(Curve* curve, const double* given) noexcept nogil:
    """Keep the values at a trial, and return their scaled sum of squared residuals."""
    cdef Py_ssize_t i
    cdef vec rows, r, total = splat(0), scale = splat(curve.scales[curve.settings.n])
    for i from 0 <= i < curve.settings.m by LANES:
        rows = weighted_rows(curve, given, i)
        vstore(curve.other + i, rows)
        r = (vload(curve.y + i) - rows) * scale
        total = vfma(r, r, total)
    return vsum(total)


cdef void move_to_trial(Curve* curve) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef vec magnitude = splat(0), misfit = splat(0)
    curve.values, curve.other = curve.other, curve.values
    for j in range(curve.settings.n):
        curve.parameters[j].value = curve.point[j]
    for i from 0 <= i < curve.settings.m by LANES:
        magnitude = magnitude + vabs(vload(curve.values + i))
        misfit = misfit + vabs(vload(curve.y + i) - vload(curve.values + i))
    curve.magnitude, curve.misfit = vsum(magnitude), vsum(misfit)


cdef inline double scale_for(double norm) noexcept nogil:
    """The power of two that brings a 1-norm near 1; NaN if that is not finite."""
    if not isfinite(norm):
        return NAN
    return times_power(1, -binade(norm)) if norm >= DBL_MIN else 1


cdef inline double curve_gram(const Curve* curve, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    return curve.G[i * (curve.settings.n + 1) + j].hi


cdef inline double column_length(const Curve* curve, Py_ssize_t j) noexcept nogil:
    return sqrt(curve_gram(curve, j, j)) / curve.scales[j]


cdef void sum_curve(Curve* curve) noexcept nogil:
    """Set G in double-double, by offset sums over blocks of rows."""
    cdef const CurveSettings* settings = curve.settings
    cdef Py_ssize_t start, count, i, j, k, n = settings.n, ld = n + 1
    cdef double* column
    cdef vec rows, squares
    curve.scales[n] = scale_for(curve.misfit)
    memset(curve.G, 0, ld * ld * sizeof(dd))
    for start from 0 <= start < settings.padded by CURVE_BLOCK:
        count = min(<Py_ssize_t>CURVE_BLOCK, settings.padded - start)
        for j in range(ld):
            column, squares = settings.block + j * CURVE_BLOCK, splat(0)
            for i from 0 <= i < count by LANES:
                if j < n:
                    rows = vload(curve.J + j * settings.padded + start + i)
                else:
                    rows = vload(curve.y + start + i) - vload(curve.values + start + i)
                rows = rows * splat(curve.scales[j])
                vstore(column + i, rows)
                squares = vfma(rows, rows, squares)
            settings.norms[j] = sqrt(vsum(squares))
            for k in range(j + 1):
                curve.G[k * ld + j] = curve.G[j * ld + k] = add(curve.G[k * ld + j], offset_dot(
                    column, settings.block + k * CURVE_BLOCK, count,
                    3 * settings.norms[j] * settings.norms[k],
                ))
    curve.cost = curve_gram(curve, n, n)


cdef inline dd offset_dot(
    const double* a, const double* b, Py_ssize_t count, double offset,
) noexcept nogil:
    """aᵀb, for an offset of 3‖a‖‖b‖. The lanes' high words share its grid, so they add exactly."""
    cdef Py_ssize_t i
    cdef ddv total
    total.hi, total.lo = splat(offset), splat(0)
    for i from 0 <= i < count by LANES:
        add_product(&total, vload(a + i), vload(b + i))
    return dd(vsum(total.hi - splat(offset)), vsum(total.lo))


cdef inline void reset_point(Curve* curve) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(curve.settings.n):
        curve.point[j] = curve.parameters[j].value


cdef inline double within_bounds(const Parameter* p, double value) noexcept nogil:
    return min(max(value, p.lower), p.upper)
