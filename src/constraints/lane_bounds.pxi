# Many responses under bounds alone, one in each vector lane, by block principal pivoting (Júdice
# and Pires 1994). That may cycle, so a lane counts only if it is clearly optimal.

ctypedef struct LaneBounds:
    Constrained* solver  # loaded, unscaled and of full rank
    const ActiveSet* primal  # the solver's, for G and its spectrum
    const Constraints* given
    Py_ssize_t n
    ddv* H  # n × (n + 1): G with the fixed variables uncoupled, and the descent of the others
    ddv* slopes  # Aᵀb
    ddv* x
    ddv* descent
    vec* free  # 1 or 0
    vec* norms  # of the columns
    double* lower
    double* upper


cdef int open_lane_bounds(
    LaneBounds* lanes, Workspace* memory, Constrained* solver,
) except -1 nogil:
    cdef ScaledProblem* problem = &solver.minimizer.problem
    cdef Py_ssize_t j, n = problem.primal.tableau.n
    lanes.solver, lanes.primal, lanes.given, lanes.n = solver, &problem.primal, &problem.given, n
    lanes.H = <ddv*>take(memory, n * (n + 1) * sizeof(ddv))
    lanes.slopes = <ddv*>take(memory, n * sizeof(ddv))
    lanes.x = <ddv*>take(memory, n * sizeof(ddv))
    lanes.descent = <ddv*>take(memory, n * sizeof(ddv))
    lanes.free = take_vectors(memory, n)
    lanes.norms = take_vectors(memory, n)
    lanes.lower = take_doubles(memory, n)
    lanes.upper = take_doubles(memory, n)
    for j in range(n):
        lanes.norms[j] = splat(problem.primal.norms[j])
        lanes.lower[j] = problem.given.lower[j] / solver.units[j]
        lanes.upper[j] = problem.given.upper[j] / solver.units[j]
    return 0


cdef inline vec clip_lanes(LaneBounds* lanes, Py_ssize_t j, vec x) noexcept nogil:
    return lesser(greater(x, splat(lanes.lower[j])), splat(lanes.upper[j]))


cdef inline vec lane_slack(LaneBounds* lanes, Py_ssize_t j, vec x) noexcept nogil:
    return lesser(x - splat(lanes.lower[j]), splat(lanes.upper[j]) - x)


cdef inline vec inward_descent(LaneBounds* lanes, Py_ssize_t j) noexcept nogil:
    """The descent that leads a fixed variable off its bound; −∞ if it is pinned."""
    cdef vec slope = lanes.descent[j].hi
    if lanes.lower[j] == lanes.upper[j]:
        return splat(-INFINITY)
    return slope - vkeep(slope + slope, lanes.x[j].hi - splat(lanes.lower[j]))


cdef void guess_lane_bounds(LaneBounds* lanes, Py_ssize_t first) noexcept nogil:
    """Load the responses from `first` on, and guess as `guess_by_sweeps` does."""
    cdef Py_ssize_t i, j, n = lanes.n
    cdef const double* row
    cdef vec* slope = lanes.free
    cdef vec new, step
    for j in range(n):
        for i in range(LANES):
            set_lane(lanes.slopes + j, i, times(
                gram_entry(lanes.solver.gram, j, n + first + i), lanes.solver.units[j]
            ))
        lanes.x[j] = spread(dd(0, 0))
        slope[j] = lanes.slopes[j].hi * splat(lanes.solver.reciprocals[j])
    for _ in range(LANE_SWEEPS):
        for j in range(n):
            new = clip_lanes(lanes, j, lanes.x[j].hi + slope[j])
            step, lanes.x[j].hi = lanes.x[j].hi - new, new
            row = <double*>lanes.solver.rough + j * round_up(n, LANES)
            for i in range(n):
                slope[i] = vfma(step, splat(row[i]), slope[i])
    for j in range(n):
        lanes.free[j] = is_positive(lane_slack(lanes, j, lanes.x[j].hi))


cdef void refresh_lane_descent(LaneBounds* lanes) noexcept nogil:
    cdef Py_ssize_t i, j, n = lanes.n
    cdef const dd* G = lanes.primal.G
    cdef ddv* d = lanes.descent
    cdef ddv x
    memcpy(d, lanes.slopes, n * sizeof(ddv))
    for j in range(n):
        x = negate(lanes.x[j])
        for i in range(n):
            d[i] = loose_add(d[i], loose_multiply(spread(G[j * n + i]), x))
    for i in range(n):
        d[i].hi = two_sum(d[i].hi, d[i].lo, &d[i].lo)


cdef int minimize_free_lanes(LaneBounds* lanes) except -1 nogil:
    """Minimize over the free variables, whatever their bounds."""
    cdef Py_ssize_t i, j, n = lanes.n, ld = n + 1
    cdef const dd* G = lanes.primal.G
    cdef ddv* H = lanes.H
    refresh_lane_descent(lanes)
    for i in range(n):
        H[i * ld + i] = spread(G[i * n + i])
        for j in range(i + 1, n):
            H[i * ld + j] = keep(spread(G[i * n + j]), lanes.free[i] * lanes.free[j])
        H[i * ld + n] = keep(lanes.descent[i], lanes.free[i])
    factorize(H, n, ld, ld, NULL)
    substitute(H, n, ld, H + n, 1, ld, False)
    for j in range(n):
        lanes.x[j] = add(lanes.x[j], H[j * ld + n])
    refresh_lane_descent(lanes)
    return 0


cdef bint exchange_lane_bounds(LaneBounds* lanes, bint eager) noexcept nogil:
    """Fix the variables beyond their bounds, and free those that would leave theirs.

    Unless `eager`, a lane does the second only without the first. Returns whether any changed.
    """
    cdef Py_ssize_t j
    cdef vec outside = splat(0), changes = splat(0), leaving, freed
    for j in range(lanes.n):
        outside = outside + is_positive(-lane_slack(lanes, j, lanes.x[j].hi))
    for j in range(lanes.n):
        leaving = is_positive(-lane_slack(lanes, j, lanes.x[j].hi))
        freed = (splat(1) - lanes.free[j]) * is_positive(inward_descent(lanes, j))
        freed = freed if eager else freed - vkeep(freed, outside)
        lanes.x[j] = ddv(
            clip_lanes(lanes, j, lanes.x[j].hi), vkeep(lanes.x[j].lo, splat(1) - leaving)
        )
        lanes.free[j] = lanes.free[j] + freed - leaving
        changes = changes + freed + leaving
    return vsum(changes) != 0


cdef int solve_lane_bounds(LaneBounds* lanes, Py_ssize_t first) except -1 nogil:
    """Propose a solution for each of the responses from `first` on."""
    guess_lane_bounds(lanes, first)
    for attempt in range(LANE_ROUNDS):
        minimize_free_lanes(lanes)
        if attempt == LANE_ROUNDS - 1 or not exchange_lane_bounds(lanes, attempt < EAGER_ROUNDS):
            break
    return 0


cdef vec write_lane_responses(LaneBounds* lanes, Outcome out, Py_ssize_t first) noexcept nogil:
    """Write the results as `solve_response` does. Return 1 in the lanes where they stand, or 0."""
    cdef Py_ssize_t i, j, at, n = lanes.n, k = out.k
    cdef const dd* ridge = lanes.solver.ridge
    cdef const ActiveSet* primal = lanes.primal
    cdef double unit
    cdef vec size, wanted, scale, noise, rounding, error, gap, free, fixed, high
    cdef vec clear = splat(1), count = splat(0)
    cdef ddv rss, x
    for i in range(LANES):
        set_lane(&rss, i, lanes.solver.squares[n + first + i])
    wanted = goal(&lanes.x.hi, n, 2, lanes.norms, &size)
    scale = vsqrt(rss.hi) + splat(primal.largest) * size
    noise = gradient_noise(primal, splat(primal.epsilon) * vsqrt(rss.hi), size)
    rounding = rounding_of_fit(primal, size)
    error = error_of_noise(primal, noise, rounding, primal.smallest)
    for j in range(n):
        x, unit, at = lanes.x[j], lanes.solver.units[j], j * k + first
        rss = multiply_add(negate(x), add(lanes.slopes[j], lanes.descent[j]), rss)
        if ridge:
            rss = multiply_add(multiply(spread(times(ridge[j], -unit * unit)), x), x, rss)
        free, fixed, count = lanes.free[j], splat(1) - lanes.free[j], count + lanes.free[j]
        gap = lesser(lane_slack(lanes, j, x.hi) - splat(4 * U) * vabs(x.hi), vabs(x.hi))
        clear = clear * is_positive(
            vkeep(gap - error, free)
            - vkeep(inward_descent(lanes, j) + least_holding_slope(primal, error), fixed)
        )
        high = fixed * is_positive(lanes.descent[j].hi)
        vstore(out.x + at, (
            vkeep(x.hi * splat(unit), free) + vkeep(splat(lanes.given.upper[j]), high)
            + vkeep(splat(lanes.given.lower[j]), fixed - high)
        ))
        vstore(out.multipliers + at, vkeep(lanes.descent[j].hi * splat(1 / unit), fixed))
        for i in range(LANES):
            out.X[at + i] = times(dd(lane(x.hi, i), lane(x.lo, i)), unit)
            out.active[at + i] = <signed char>lane(high + high - fixed, i)
    error, clear = vkeep(error, count), clear * is_positive(splat(LARGEST_SQUARE) - size)
    cdef vec miss = miss_of_goals(primal, error, wanted, rss.hi, scale, rounding)
    for i in range(LANES):
        out.states[first + i] = ResponseState(
            rss=max(lane(rss.hi, i), 0), size=lane(size, i), error=lane(error, i),
            last_step=INFINITY, wants_pass=lane(miss, i) > 0,
        )
    return clear
