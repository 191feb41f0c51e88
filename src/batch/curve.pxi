# The state of one nonlinear fit, and its passes over the rows.
#
# A curve never calls f. Its `stage` says what it waits for: the values of f at `point`, the user's
# Jacobian, or the solution of a small system. Rows are held times √w, padded with zeros to whole
# vectors. The system is scaled by powers of two: a step in θⱼ is zⱼ·scalesⱼ/scalesₙ.

cdef enum CurveStage:
    # These wait for values of f.
    AT_START, AT_FORWARD, AT_FIRST_SIDE, AT_SECOND_SIDE, AT_LINEAR_CHECK, AT_LONE_TRIAL, AT_TRIAL
    AT_LAST_TRIAL
    # These wait for the lane solver.
    FULL_STEP, DAMPING_SEARCH, DAMPED_STEP, LAST_FACTOR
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

ctypedef struct CurveSums:
    # The scratch space of a Gram matrix.
    double* block  # n + 1 columns of CURVE_BLOCK rows
    double* norms  # n + 1 numbers
    Py_ssize_t pairs  # of columns, padded to whole vectors
    Py_ssize_t* left  # the columns of each pair
    Py_ssize_t* right
    ddv* totals

ctypedef struct CurveSettings:
    Py_ssize_t m, n, padded
    bint has_jacobian, iterates, weighted
    bint resumes  # The start is the minimum for other weights, and one good step is enough.
    double roundoff, central_step, forward_step  # u of the type that f returns, ∛u and √u
    double rank_tol
    CurveSums sums

ctypedef struct CurveRows:
    Py_ssize_t m
    double* roots  # √w, or null

ctypedef struct ValueNorms:
    double magnitude, misfit, signal  # the 1-norms of f, of r, and of f less its offset

ctypedef struct Parameter:
    double value, start, best, lower, upper
    double stretch  # the length of its differences, relative to the usual one
    double column_error  # relative, if its difference could not be made long enough to show well
    double length, unit  # the 2-norm of its column, and the step for z = 1
    double metric  # The trust region is ‖metric·step‖ ≤ radius.
    double z, feasible  # the scaled step, and a point on the way to it that is within the limits
    double last_move, last_descent  # the last step, and J₀ᵀr/‖r‖ for the Jacobian from before it
    double secant_scale  # the scale of its column when S was last updated
    double limit  # the value at which it is held, if HELD_AT_LIMIT
    double error  # its standard error for σ = 1, once the curve has ended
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
    CurveRows rows
    const double* y  # as given, without weights or padding
    double* values
    double* other  # the values at a trial, or on the first side of a difference
    double* J  # by columns, except those that are inferred
    Py_ssize_t amplitude, offset  # the parameters whose columns are inferred, or −1
    double* scales  # of the columns of [J r]
    dd* G  # the Gram matrix of the scaled [J r], both triangles
    double* secant  # S, n × n
    double* triangle  # where R with RᵀR = JᵀJ is to go at the end, or null
    Difference difference
    ValueNorms norms, trial_norms
    double cost, rounding  # ‖r‖² and the rounding error of r, both scaled
    double noise  # the relative error of J, if f has proved to be noisy
    double gain, last_gain, best_size  # The last two are not scaled.
    double radius, damping, least_damping, most_damping, predicted, step_length
    int probes  # that are still to be made
    int secant_steps  # those in a row that S has served
    int searches, rejections, rank, clear_rank
    bint precise, central  # whether differences are central from now on, and for this Jacobian
    bint is_rough, is_ill_conditioned  # whether G is in float64, and whether that has failed
    bint has_stumbled  # whether this attempt has taken a step back
    bint has_minimum  # whether the best point so far is one
    bint is_blank  # whether y is all zeros
    bint has_secant  # whether the last step was of the kind that S can follow
    bint is_damped, was_blind, has_moved, converged


cdef int open_curve(Workspace* memory, const CurveSettings* settings, Curve* curve) except -1 nogil:
    cdef Py_ssize_t n = settings.n, rows = settings.padded
    curve.settings, curve.stage = settings, CURVE_ENDED
    curve.parameters = <Parameter*>take(memory, n * sizeof(Parameter))
    curve.point, curve.scales = take_doubles(memory, n), take_doubles(memory, n + 1)
    curve.secant = take_doubles(memory, n * n)
    curve.G = take_pairs(memory, (n + 1) * (n + 1))
    curve.J = take_doubles(memory, n * rows)
    curve.values, curve.other = take_doubles(memory, rows), take_doubles(memory, rows)
    curve.rows.m = settings.m
    curve.rows.roots = take_doubles(memory, rows) if settings.weighted else NULL
    return 0


cdef void set_roots(CurveRows rows, const double* weights) noexcept nogil:
    cdef Py_ssize_t i
    for i from 0 <= i < rows.m by LANES:
        vstore(rows.roots + i, vsqrt(load_rows(weights, i, rows.m)))


cdef inline vec weighted_rows(CurveRows rows, const double* given, Py_ssize_t i) noexcept nogil:
    """A vector of rows from row i on, times √w. A row of weight zero is zero, even if it is NaN."""
    if rows.roots:
        return vkeep(load_rows(given, i, rows.m) * vload(rows.roots + i), vload(rows.roots + i))
    return load_rows(given, i, rows.m)


cdef double[8] UNIT_WEIGHTS = [1, 1, 1, 1, 1, 1, 1, 1]


cdef inline vec row_roots(CurveRows rows, Py_ssize_t i) noexcept nogil:
    """√w from row i on, which is zero in the padding."""
    if rows.roots:
        return vload(rows.roots + i)
    return splat(1) if i + LANES <= rows.m else vload_first(UNIT_WEIGHTS, rows.m - i)


cdef inline void put_rows(CurveRows rows, double* out, vec values) noexcept nogil:
    if rows.m < STREAMED_CURVE_ROWS:
        vstore(out, values)
    else:
        vstream(out, values)


cdef double store_rows(CurveRows rows, const double* given, double* out) noexcept nogil:
    """Store weighted rows, and return their 1-norm."""
    cdef Py_ssize_t i
    cdef vec values, total = splat(0)
    for i from 0 <= i < rows.m by LANES:
        values = weighted_rows(rows, given, i)
        put_rows(rows, out + i, values)
        total = total + vabs(values)
    return vsum(total)


cdef double try_values(Curve* curve, const double* given) noexcept nogil:
    """Keep the values at a trial, and return their scaled sum of squared residuals."""
    cdef Py_ssize_t i
    cdef CurveRows rows = curve.rows
    cdef const double* y = curve.y
    cdef double* kept = curve.other
    cdef vec values, r, cost = splat(0), magnitude = splat(0), misfit = splat(0), signal = splat(0)
    cdef vec scale = splat(curve.scales[curve.settings.n])
    cdef vec level = splat(curve.point[curve.offset] if curve.offset >= 0 else 0)
    for i from 0 <= i < rows.m by LANES:
        values = weighted_rows(rows, given, i)
        put_rows(rows, kept + i, values)
        r = weighted_rows(rows, y, i) - values
        cost = vfma(r * scale, r * scale, cost)
        magnitude, misfit = magnitude + vabs(values), misfit + vabs(r)
        signal = signal + vabs(vfma(-level, row_roots(rows, i), values))
    curve.trial_norms = ValueNorms(vsum(magnitude), vsum(misfit), vsum(signal))
    return vsum(cost)


cdef inline void move_to_trial(Curve* curve) noexcept nogil:
    cdef Py_ssize_t j
    curve.values, curve.other, curve.norms = curve.other, curve.values, curve.trial_norms
    for j in range(curve.settings.n):
        curve.parameters[j].value = curve.point[j]


cdef inline double scale_for(double norm) noexcept nogil:
    """The power of two that brings a 1-norm near 1; NaN if that is not finite."""
    if not isfinite(norm):
        return NAN
    return times_power(1, -binade(norm)) if norm >= DBL_MIN else 1


cdef double measure_spread(CurveRows rows, const double* y) noexcept nogil:
    """The root of Σw(y − ȳ)², for the weighted mean ȳ."""
    cdef Py_ssize_t i
    cdef vec values, roots, weight = splat(0), moment = splat(0), size = splat(0)
    for i from 0 <= i < rows.m by LANES:
        values, roots = weighted_rows(rows, y, i), row_roots(rows, i)
        weight, moment = vfma(roots, roots, weight), vfma(roots, values, moment)
        size = size + vabs(values)
    cdef double scale = scale_for(vsum(size))
    cdef vec mean = splat(vsum(moment) / vsum(weight)), squares = splat(0), bias = splat(0)
    for i from 0 <= i < rows.m by LANES:
        roots = row_roots(rows, i)
        values = (weighted_rows(rows, y, i) - mean * roots) * splat(scale)
        squares, bias = vfma(values, values, squares), vfma(roots, values, bias)
    # The second term undoes the rounding of the mean, so that a constant has no spread.
    return sqrt(max(vsum(squares) - vsum(bias) / vsum(weight) * vsum(bias), 0)) / scale


cdef inline double curve_gram(const Curve* curve, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    return curve.G[i * (curve.settings.n + 1) + j].hi


cdef inline void reset_point(Curve* curve) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(curve.settings.n):
        curve.point[j] = curve.parameters[j].value


cdef inline double within_bounds(const Parameter* p, double value) noexcept nogil:
    return min(max(value, p.lower), p.upper)
