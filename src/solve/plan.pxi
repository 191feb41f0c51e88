# The plan: which routes a problem tries, and in what order. This is the only cost model.
#
# A route either solves the problem, or fails for a reason that concerns the user, or declines and
# leaves it to the next. So a cheap route may gamble, and the last one of a plan is always sure.
# docs/development.md shows `make_plan` as a table.

cdef enum Condition:
    # When a step is taken. All but the first depend on the worst forecast of the earlier routes.
    ALWAYS, IF_EASY, UNLESS_ILL, UNLESS_SINGULAR, IF_SINGULAR

cdef enum:
    MOST_STEPS = 8

ctypedef struct Plan:
    Py_ssize_t count
    Route routes[MOST_STEPS]
    Condition conditions[MOST_STEPS]

# Tests set these, to take a route whatever it costs, and to read even small arrays in chunks.
cdef Route forced_route = NO_ROUTE
cdef bint forced_chunks = False


cdef void make_plan(const Problem* problem, const Source* source, Plan* plan) noexcept nogil:
    cdef Py_ssize_t m = source.m, n = source.n
    cdef Method method = problem.method
    cdef bint is_default = method == AUTOMATIC and problem.refine
    cdef bint is_wide = has_rows(source) and m < n
    cdef bint can_refine = has_rows(source) and problem.refine and n > 0
    cdef bint may_pay
    plan.count = 0

    if source.sparse:
        plan_sparse(problem, (<SparseSolve*>source.sparse).system, plan)
        return
    if problem.constraints:
        if is_default and has_only_bounds(problem, source):
            if is_wide and takes(UNCONSTRAINED, least_norm_may_fit(problem, source)):
                add_step(plan, UNCONSTRAINED)
            may_pay = columns_pay(problem, source) or columns_may_pay(problem, source)
            if takes(COLUMN_BOUNDS, may_pay):
                add_step(plan, COLUMN_BOUNDS)
            if takes(WORKING_SET, n > WORKING_SET_RATIO * m + WORKING_SET_EXTRA):
                add_step(plan, WORKING_SET)
                return
        if is_default and is_wide and has_no_bounds(problem, source):
            if takes(COLUMN_BASIS, n > BASIS_RATIO * (m + problem.constraints.count) + BASIS_EXTRA):
                add_step(plan, COLUMN_BASIS)
        if can_refine and not is_wide:
            if takes(FLOAT_ACTIVE_SET, floats_pay(problem, source)):
                add_step(plan, FLOAT_ACTIVE_SET, UNLESS_ILL)
        add_step(plan, ACTIVE_SET)
        return

    if problem.members >= LANES and is_default and (problem.ridge or not is_wide):
        if takes(LANE_CHOLESKY, m <= LANE_ROWS and n + source.k <= LANE_COLUMNS):
            add_step(plan, LANE_CHOLESKY)
    if problem.known and problem.refine and not problem.known_lengths:
        if takes(KNOWN_FACTOR, known_factor_pays(problem.known, source)):
            add_step(plan, KNOWN_FACTOR)
            return

    cdef bint is_plain_svd = method == BY_SVD and not problem.refine
    if is_wide and source.is_viewed and m and not (problem.needs_factor or is_plain_svd):
        if not problem.free and takes(DUAL, not problem.ridge or n > dual_crossover(m)):
            add_step(plan, DUAL)
    if problem.fits_constant:
        return
    if is_wide and not problem.ridge:
        if is_plain_svd and m:
            add_step(plan, PLAIN_SVD)
            return
        if method != AUTOMATIC or takes(PIVOTED_QR, not source.has_summary):
            add_step(plan, PIVOTED_QR)
            return

    if has_rows(source) and n and (method == BY_QR or method == BY_SVD):
        add_step(plan, HOUSEHOLDER)
        if is_plain_svd:
            add_step(plan, PLAIN_SVD)
    elif has_rows(source) and n and method == BY_CHOLESKY:
        add_step(plan, FLOAT_CHOLESKY)
    elif can_refine and forced_route == PIVOTED_QR and not source.noise:
        add_step(plan, PIVOTED_QR)
    elif can_refine and problem.slowest:
        plan_float_factors(problem, source, plan)
    add_step(plan, PRECISE_CHOLESKY)


cdef void plan_float_factors(
    const Problem* problem, const Source* source, Plan* plan,
) noexcept nogil:
    """The part of `make_plan` that tries cheaper factors before the precise one."""
    cdef bint in_floats = takes(FLOAT_CHOLESKY, floats_pay(problem, source))
    # For a broad matrix, QR is quicker than a precise summary, and enough for a truncated SVD.
    cdef bint qr_pays = in_floats and not (is_narrow(source) or source.noise)
    qr_pays &= not needs_precise_factor(problem)
    cdef bint with_lu = tries_lu(problem, source)
    cdef bint is_sampled = in_floats and forced_route == NO_ROUTE and sample_pays(source)

    if is_sampled and (qr_pays or not with_lu):
        add_step(plan, SAMPLE)
    if with_lu:
        add_step(plan, SQUARE_LU, UNLESS_SINGULAR)
    elif forced_route == SINGLE_CHOLESKY and wants_solutions_alone(problem, source):
        add_step(plan, SINGLE_CHOLESKY)
    elif is_sampled and is_large(source):
        add_step(plan, SINGLE_CHOLESKY, IF_EASY)
    if in_floats:  # Where LU has failed, this may still find a few dependent columns, or no gap.
        add_step(plan, FLOAT_CHOLESKY, UNLESS_ILL)
    if qr_pays:
        add_step(plan, PIVOTED_QR, IF_SINGULAR)


cdef void plan_sparse(
    const Problem* problem, const SparseSystem* system, Plan* plan,
) noexcept nogil:
    """The part of `make_plan` for a matrix that `sparse_pays` for, or an operator."""
    cdef bint is_narrow_band = system.pattern.band_width <= MOST_BAND_WIDTH
    if not system.operator and forced_route != ITERATION:
        if takes(FLOAT_BAND, is_narrow_band):
            add_step(plan, FLOAT_BAND)
        if takes(PRECISE_BAND, is_narrow_band) or forced_route == FLOAT_BAND:
            add_step(plan, PRECISE_BAND)
        if takes(QUICK_ITERATION, not problem.needs_factor):
            add_step(plan, QUICK_ITERATION)
        if takes(FLOAT_FRONTS, True):
            add_step(plan, FLOAT_FRONTS)
        add_step(plan, PRECISE_FRONTS)
    add_step(plan, ITERATION)


cpdef bint sparse_pays(double order, double k, double entries) noexcept nogil:
    """Whether the sparse routes are quicker than a dense factor of this order."""
    cdef double dense = order * order * (order / 12 + 100 + FACTOR_COST * k)
    if forced_route != NO_ROUTE:
        return forced_route >= FLOAT_BAND and order > 0
    return dense > SPARSE_ENTRY_COST * (entries + order) * k + SPARSE_FIXED_COST


cdef inline bint is_open(Condition condition, int outlook) noexcept nogil:
    if condition == IF_EASY:
        return outlook == LOOKS_EASY
    if condition == UNLESS_ILL:
        return outlook < LOOKS_ILL
    return condition == ALWAYS or (condition == IF_SINGULAR) == (outlook == LOOKS_SINGULAR)


cdef inline void add_step(Plan* plan, Route route, Condition condition=ALWAYS) noexcept nogil:
    plan.routes[plan.count], plan.conditions[plan.count] = route, condition
    plan.count += 1


cdef inline bint takes(Route route, bint pays) noexcept nogil:
    """Whether a route that is open to a problem is tried."""
    return pays if forced_route == NO_ROUTE else route == forced_route


cdef inline bint has_only_bounds(const Problem* problem, const Source* source) noexcept nogil:
    """Whether a constrained problem can be solved from some of its columns alone."""
    return (
        source.is_viewed and source.m > 0 and source.n * source.k > 0
        and not (problem.constraints.count or problem.ridge or problem.needs_factor)
    )


cdef bint has_no_bounds(const Problem* problem, const Source* source) noexcept nogil:
    """Whether a constrained problem can be solved on any basis of its columns."""
    cdef Py_ssize_t j
    for j in range(source.n):
        if isfinite(problem.constraints.lower[j]) or isfinite(problem.constraints.upper[j]):
            return False
    return (
        source.is_viewed and source.m * source.k > 0 and not (problem.ridge or problem.needs_factor)
        and problem.tolerance.least == problem.tolerance.most
    )


cdef bint least_norm_may_fit(const Problem* problem, const Source* source) noexcept nogil:
    """Whether a large, wide problem has room on both sides of zero for every variable."""
    cdef Py_ssize_t j
    if problem.start or source.n <= 2 * source.m or column_work(source) < SMALL_WORK:
        return False
    for j in range(source.n):
        if not problem.constraints.lower[j] < 0 < problem.constraints.upper[j]:
            return False
    return True


cdef inline bint columns_pay(const Problem* problem, const Source* source) noexcept nogil:
    """Whether bounds are settled sooner from the columns than from the n × n Gram matrix."""
    cdef Py_ssize_t m = source.m, n = source.n
    if gains_from_start(problem, source):
        return False
    if m < n:
        return <double>m * n <= MOST_COPIED_ENTRIES
    return (
        n >= LEAST_COLUMNS_FIRST and m <= ROWS_PER_COLUMN * n and source.k == 1
        and not source.is_sparse
        and column_work(source) < (TASKS if problem.members else 1) * SMALL_WORK
    )


cdef bint columns_may_pay(const Problem* problem, const Source* source) noexcept nogil:
    """Whether they would be if few variables left their bounds, as with ill-conditioned columns."""
    cdef Py_ssize_t j, inside = 0, n = source.n
    if n < LEAST_FEW_COLUMNS or source.k > 1 or source.is_sparse or problem.start:
        return False
    for j in range(n):
        inside += problem.constraints.lower[j] < 0 < problem.constraints.upper[j]
    return 2 * inside < n // COLUMNS_PER_STEP and <double>source.m * n <= TALL_COPIED_ENTRIES


cdef inline bint gains_from_start(const Problem* problem, const Source* source) noexcept nogil:
    """Whether a guess saves more than it costs. A small problem guesses well enough itself."""
    cdef double work = source.k * active_set_work(source.n, source.n + problem.constraints.count)
    return problem.start != NULL and work >= COLD_START_WORK


cdef inline bint known_factor_pays(const Solved* known, const Source* source) noexcept nogil:
    """Beside more responses than columns, factoring again is cheap, and the Gram kernel quicker."""
    return source.k <= known.rank or known.dependence == TRUNCATED


cdef inline bint is_stored(const Source* source) noexcept nogil:
    """Whether a pass reads dense arrays, and has nothing to build."""
    return (source.in_place or source.is_viewed) and not (source.is_sparse or source.has_summary)


cdef inline bint has_plain_rows(const Source* source) noexcept nogil:
    """Whether a pass reads the rows of A where they lie."""
    return (
        source.is_viewed and is_stored(source) and not source.weighted
        and is_contiguous(source.panels, source.panels[0].column_step)
    )


cdef inline bint is_large(const Source* source) noexcept nogil:
    return <double>source.m * source.n * source.n >= LARGE_GRAM_WORK


cdef inline bint sample_pays(const Source* source) noexcept nogil:
    """Whether a forecast is cheap beside a float64 factor that may fail."""
    if source.has_summary or source.is_sparse:
        return False
    return is_large(source) or (
        is_stored(source) and cholesky_work(source.m, source.n, 0) >= SAMPLED_WORK
    )


cdef inline bint wants_solutions_alone(const Problem* problem, const Source* source) noexcept nogil:
    """Whether nothing will be read from the factor: no standard error, singular value or edf."""
    return (
        is_stored(source) and problem.slowest >= SLOWEST_CONTRACTION
        and not (problem.needs_factor or problem.exports_factor or problem.later_responses)
        and not problem.ridge and problem.method == AUTOMATIC
    )


cdef inline bint tries_lu(const Problem* problem, const Source* source) noexcept nogil:
    return (
        wants_solutions_alone(problem, source) and source.m == source.n
        and takes(SQUARE_LU, source.n >= LEAST_LU_ORDER + LU_ORDER_PER_RESPONSE * source.k)
    )


cdef inline double pass_work(const Source* source, double k) noexcept nogil:
    """The cost of a pass of refinement for k responses."""
    if is_stored(source):
        return source.m * source.entries * (READ_COST * LANES + RESPONSE_COST * k)
    return source.m * source.entries * GRADIENT_COST * (k + 1)


cdef inline double gram_terms(const Source* source) noexcept nogil:
    return <double>source.m * source.n * (source.n / 2.0 + source.k)


cdef inline bint floats_pay(const Problem* problem, const Source* source) noexcept nogil:
    return float_gain(problem, source) > 0


cdef inline double float_gain(const Problem* problem, const Source* source) noexcept nogil:
    """By how much a float64 factor and a pass of refinement are quicker than a precise factor.

    Under constraints there are two passes. A caller that wants the factor may need more.
    """
    cdef double n = source.n, k = source.k + problem.later_responses
    cdef double passes = 2 if problem.constraints or problem.needs_factor else 1
    cdef double saved = FACTOR_COST * n * n * (n / 6 + passes * k)
    cdef bint is_plain = has_plain_rows(source) and is_large(source)
    if not (source.has_summary or source.is_sparse):
        saved += (WEIGHTED_FLOAT_SAVING if source.weighted else FLOAT_SAVING) * gram_terms(source)
        saved -= (1 if is_plain else 2) * FLOAT_TILE_WASTE * LANES * LANES * source.m * n
    if passes == 1 and source.in_place:
        return saved - pass_work(source, k) - IN_PLACE_FLOAT_COST
    return saved - (passes if is_stored(source) else 1) * pass_work(source, k) - FLOAT_FIXED_COST


cdef inline double slowest_contraction(const Problem* problem, const Source* source) noexcept nogil:
    return SLOWEST_PLAIN_CONTRACTION if wants_solutions_alone(problem, source) else problem.slowest


cdef double refinement_work(
    const Problem* problem, const Source* source, double error, double cond, Py_ssize_t dropped,
) noexcept nogil:
    """The cost of refinement on a Gram matrix with this relative error, or ∞ if it would fail.

    Each dropped column is one more response, and is refined to twice the digits.
    """
    cdef double contraction = error * max(cond, 1) ** 2
    if not contraction < slowest_contraction(problem, source):
        return INFINITY
    cdef double passes = ceil(log(LAST_DIGIT / 4 / contraction) / log(contraction / USUAL_MARGIN))
    return max(passes, 1) * (2 if dropped else 1) * pass_work(source, source.k + dropped)


cdef bint singles_pay(
    const Problem* problem, const Source* source, double cond, Py_ssize_t dropped,
) noexcept nogil:
    """Whether float32 products save more than the further passes that they need."""
    cdef double further = refinement_work(problem, source, SINGLE_SUMMARY_ERROR, cond, dropped)
    further -= refinement_work(problem, source, FLOAT_SUMMARY_ERROR, cond, dropped)
    return wants_solutions_alone(problem, source) and further < SINGLE_SAVING * gram_terms(source)


cdef bint floats_still_pay(
    const Problem* problem, const Source* source, double cond,
) noexcept nogil:
    """`floats_pay`, once there is a forecast of the condition number."""
    cdef double further = refinement_work(problem, source, FLOAT_SUMMARY_ERROR, cond, 0)
    further -= refinement_work(problem, source, FLOAT_SUMMARY_ERROR, 1, 0)
    return further <= float_gain(problem, source)


cdef inline bint singles_can_drop(const Source* source, Py_ssize_t dependent) noexcept nogil:
    """Whether to go on with a float32 factor that dropped some columns, or to start again."""
    cdef double again = (1 - FLOAT_SAVING) * gram_terms(source)
    return forced_route == SINGLE_CHOLESKY or 2 * pass_work(source, source.k + dependent) < again


cpdef inline double dual_crossover(double m) noexcept nogil:
    """The columns beyond which ridge on m rows is quicker by the m × m system."""
    return min(WIDE_RIDGE_RATIO * m, LARGE_RIDGE_RATIO * m + LARGE_RIDGE_EXTRA)


cpdef inline double cholesky_work(double m, double n, double k) noexcept nogil:
    """The cost of a precise Gram matrix and its factor."""
    return (m + 2 * n) * n * (n / 2 + k) + PACK_COST * m * (n + k)


cdef inline double active_set_work(double n, double variables) noexcept nogil:
    return ACTIVE_SET_COST * (n + 8) * variables


cdef inline double column_work(const Source* source) noexcept nogil:
    """The cost of an active-set method on the columns, for all the responses."""
    return 8.0 * source.m * (min(source.m, source.n) + 8) * source.n * source.k


cdef double solver_work(const Problem* problem, const Source* source) noexcept nogil:
    """The cost of the first route that a problem is likely to take."""
    cdef double m = source.m, n = source.n, k = source.k
    cdef bint is_wide = m < n and not problem.ridge
    if problem.constraints:
        if has_only_bounds(problem, source) and is_wide:
            return column_work(source)
        return cholesky_work(m, n, k) + k * active_set_work(n, n + problem.constraints.count)
    if problem.known and not problem.known_lengths and k < LEAST_TILED_RESPONSES:
        return cholesky_work(m, k, n) + 8 * n * n * k
    if is_wide or n > dual_crossover(m):
        return cholesky_work(n, m, 2 * k)
    return cholesky_work(m, n, k)


cdef bint reads_in_place(const Problem* problem, const Source* source) noexcept nogil:
    """Whether the passes over some arrays are short enough to need no chunks and no Ctrl-C."""
    cdef Py_ssize_t tall = max(source.m, source.n), narrow = min(source.m, source.n)
    cdef double work = solver_work(problem, source)
    if problem.constraints and source.m >= source.n:  # The active set looks for Ctrl-C itself.
        work = cholesky_work(source.m, source.n, source.k)
    elif problem.constraints and has_only_bounds(problem, source):  # Its passes have one response.
        work = cholesky_work(source.n, source.m, 2) / FREE_WORK_RATIO
        if cholesky_work(source.m, source.n, source.k) > SHORT_PASS_WORK and source.k > 1:
            return False
    if forced_chunks or work < SMALL_WORK:
        return not forced_chunks
    if problem.method == BY_QR or problem.method == BY_SVD:
        return False
    if problem.known and not problem.known_lengths and problem.refine and source.k == 1:
        return work < SHORT_PASS_WORK  # Its passes keep three words, however many rows there are.
    cdef bint is_slender = tall > SHORT_PASS_ASPECT * narrow and narrow < SHORT_PASS_COLUMNS
    return (
        work < SHORT_PASS_WORK and tall <= TWO_WORD_ROWS and source.k <= SHORT_PASS_RESPONSES
        and (is_slender or problem.known and source.k < LEAST_TILED_RESPONSES)
    )


cdef size_t typical_workspace(Py_ssize_t m, Py_ssize_t n, Py_ssize_t k) noexcept nogil:
    """The bytes that a well-conditioned problem takes, under bounds or not, on one thread."""
    cdef size_t narrow = min(m, n)
    cdef size_t rows = min(max(m, n), <Py_ssize_t>DEPTH * LANES) + UNROLL * LANES
    cdef size_t matrices = 160 * narrow * (narrow + k), blocks = 32 * rows * (narrow + k + 4)
    return STACK_BYTES + matrices + blocks + (256 + 32 * k) * n
