# Members of a stack, one in each vector lane. Vector v of a packed column is row v of each.

ctypedef struct Lanes:
    LaneSolver solver
    Py_ssize_t m
    Tolerance tolerance
    Panel A, b, weights  # of the first of the members in hand
    Py_ssize_t steps[3]  # bytes between the members of each
    bint weighted, long_entries
    Block block, roots
    Py_ssize_t* place  # for A, then for b
    vec* norms


cdef Lanes* open_lanes(
    Workspace* memory, const Problem* problem, const Source* first, const Py_ssize_t* steps,
) except NULL nogil:
    cdef Lanes* lanes = <Lanes*>take(memory, sizeof(Lanes))
    cdef Py_ssize_t j, v, n = first.n, k = first.k, depth = min(first.m, <Py_ssize_t>DEPTH)
    open_lane_solver(memory, n, k, problem.ridge, &lanes.solver)
    lanes.m, lanes.tolerance, lanes.weighted = first.m, problem.tolerance, first.weighted
    lanes.long_entries = is_long(&first.panels[0]) or is_long(&first.panels[1])
    memcpy(lanes.steps, steps, sizeof(lanes.steps))
    allocate(&lanes.block, memory, n + k, depth, lanes.long_entries or lanes.weighted)
    allocate(&lanes.roots, memory, 2, depth, True)
    lanes.place, lanes.norms = take_indices(memory, DEPTH * (n + k)), take_vectors(memory, n + k)
    for v in range(depth):
        for j in range(n):
            lanes.place[v * n + j] = j * lanes.block.stride + v
        for j in range(k):
            lanes.place[DEPTH * n + v * k + j] = j * lanes.block.stride + v
    return lanes


cdef void load_lanes(Lanes* lanes, Py_ssize_t start) noexcept nogil:
    """Load up to DEPTH rows, times √w."""
    cdef Py_ssize_t j, n = lanes.solver.n, columns = n + lanes.solver.k
    lanes.block.count = lanes.roots.count = min(<Py_ssize_t>DEPTH, lanes.m - start)
    clear(lanes.block, columns, lanes.block.count)
    if lanes.long_entries and lanes.weighted:
        memset(lanes.block.lo, 0, columns * lanes.block.stride * sizeof(vec))
    cdef Block responses = from_column(lanes.block, n)
    lanes.block.low = (
        pack_members(lanes.A, lanes.steps[0], start, lanes.block, lanes.place)
        | pack_members(lanes.b, lanes.steps[1], start, responses, lanes.place + DEPTH * n)
    )
    if lanes.weighted:
        pack_members(lanes.weights, lanes.steps[2], start, lanes.roots, NULL)
        take_roots(lanes.roots)
        for j in range(columns):
            weigh(from_column(lanes.block, j), from_column(lanes.roots, 1))
        lanes.block.low = True


cdef void sum_lanes(Lanes* lanes) noexcept nogil:
    """Set the solver's Gram matrix and squares."""
    cdef Py_ssize_t start, i, j, n = lanes.solver.n, ld = n + lanes.solver.k
    cdef Ahead ahead = Ahead(lanes.A.data + LANES * lanes.steps[0], sizeof(vec) // 2)
    cdef ddv* G = lanes.solver.G
    cdef HalfTile part
    cdef Single one
    memset(G, 0, (n + 1) * ld * sizeof(ddv))
    for start from 0 <= start < lanes.m by DEPTH:
        load_lanes(lanes, start)
        for j in range(ld):
            lanes.norms[j] = vsqrt(lane_squares(from_column(lanes.block, j).hi, lanes.block.count))
        for i in range(n):
            j = i
            while j + HALF <= ld:
                dot_tile(&part, lanes.block, lanes.norms, i, j, ahead)
                add_each(G + i * ld + j, part.sums, HALF)
                j += HALF
                ahead.start += lanes.block.count * ahead.pace
            for j in range(j, ld):
                dot_tile(&one, lanes.block, lanes.norms, i, j, ahead)
                add_each(G + i * ld + j, one.sums, 1)
                ahead.start += lanes.block.count * ahead.pace
        for j in range(n, ld):
            dot_tile(&one, lanes.block, lanes.norms, j, j, ahead)
            add_each(lanes.solver.squares + j, one.sums, 1)
    for j in range(n):
        lanes.solver.squares[j] = G[j * ld + j]


cdef int solve_members_in_lanes(Lanes* lanes, const Source* first) except -1 nogil:
    """Solve LANES members, from the `first` on."""
    cdef LaneSolver* solver = &lanes.solver
    cdef Py_ssize_t c
    cdef bint has_cancelled = False
    lanes.A, lanes.b, lanes.weights = first.panels[0], first.panels[1], first.weights
    sum_lanes(lanes)
    solve_lanes(solver)
    estimate_extremes(
        solver.triangle, solver.n, solver.n, solver.work, &solver.smallest, &solver.largest
    )
    assess_lanes(solver)
    for c in range(solver.k):
        if lanes.m == solver.n and not solver.ridge:  # As many columns as rows fit exactly.
            solver.quality[c].rss = solver.quality[c].rss_excess = splat(0)
        has_cancelled |= vsum(is_positive(solver.quality[c].rss_excess)) > 0
    if has_cancelled:
        measure_lane_rss(lanes)
    return 0


cdef void measure_lane_rss(Lanes* lanes) noexcept nogil:
    """Take rss from the rows, since that of the summary cancels near an exact fit."""
    cdef LaneQuality* quality = lanes.solver.quality
    cdef Py_ssize_t start, c, n = lanes.solver.n, k = lanes.solver.k
    cdef Residual r
    cdef Block b
    for c in range(k):
        quality[c].rss = splat(0)
    for start from 0 <= start < lanes.m by DEPTH:
        if lanes.m > DEPTH:
            load_lanes(lanes, start)
        for c in range(k):
            b = from_column(lanes.block, n + c)
            form_residual(columns_in(lanes.block), n, &b, lanes.solver.X + c, k, &r, NULL)
            quality[c].rss = quality[c].rss + lane_squares(r.hi, lanes.block.count)
    for c in range(k):
        quality[c].rss_excess = measured_rss_excess(
            quality[c].error, quality[c].rss, lanes.solver.ridge != NULL
        )


cdef inline bint report_lane(const Lanes* lanes, Py_ssize_t i, Result* result) noexcept nogil:
    """Copy out the solution in lane i, unless that member has to be solved again by itself."""
    cdef const LaneSolver* solver = &lanes.solver
    cdef const LaneQuality* quality = solver.quality
    cdef Py_ssize_t j, c, n = solver.n, k = solver.k
    cdef double smallest = in_lane(&solver.smallest, i), largest = in_lane(&solver.largest, i)
    for j in range(n + k):
        if not SMALLEST_SQUARE < in_lane(&solver.squares[j].hi, i) < LARGEST_SQUARE:
            return False
    if not has_full_rank(smallest, largest, lanes.tolerance.relative, lanes.tolerance.most):
        return False
    for c in range(k):
        if not in_lane(&quality[c].error_excess, i) <= 0 >= in_lane(&quality[c].rss_excess, i):
            return False
        for j in range(n):
            result.x[j * k + c] = in_lane(&solver.X[j * k + c].hi, i)
        result.rss[c] = in_lane(&quality[c].rss, i)
        result.rel_error[c] = relative_error(
            in_lane(&quality[c].error, i) / smallest, in_lane(&quality[c].size, i)
        )
    result.cond, result.rank, result.route = largest / smallest, n, LANE_CHOLESKY
    return True


cdef inline void add_each(ddv* total, const ddv* terms, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t c
    for c in range(count):
        total[c] = add(total[c], terms[c])


cdef bint pack_members(
    Panel panel, Py_ssize_t step, Py_ssize_t start, Block to, const Py_ssize_t* place,
) noexcept nogil:
    """Pack LANES members, `step` bytes apart, as rows whose columns are a member's entries.

    `place` has the positions in `to` of the entries of DEPTH rows, one row after another.
    """
    cdef Panel across = panel
    cdef Py_ssize_t i
    cdef bint low = False
    cdef char* p = panel.data + start * panel.row_step
    cdef Block flat = to
    across.row_step, flat.stride = step, 1
    if panel.columns > 1 and panel.row_step == panel.columns * panel.column_step:
        across.columns = to.count * panel.columns
        return pack(&across, p, LANES, flat, place)
    if panel.columns > 1 and fabs(panel.column_step) < fabs(panel.row_step):
        for i in range(to.count):
            low |= pack(&across, p + i * panel.row_step, LANES, from_column(to, 0, i), NULL)
        return low
    across.columns, across.column_step = to.count, panel.row_step
    for i in range(panel.columns):
        flat.hi, flat.lo = from_column(to, i).hi, from_column(to, i).lo
        low |= pack(&across, p + i * panel.column_step, LANES, flat, NULL)
    return low
