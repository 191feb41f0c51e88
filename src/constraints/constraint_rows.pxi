# The rows of the constraint matrix N: scaled, packed, and searched for the most violated one.
#
# Rows are stored LANES at a time, one to a lane, and only between the first and the last column in
# which one of them has an entry. The rows of a spline or of differences then cost a few terms each.

ctypedef struct RowGroup:
    vec* columns  # from `first` up to `last`
    Py_ssize_t first, last


ctypedef struct ConstraintRows:
    Py_ssize_t n, count, group_count
    const double* given
    RowGroup* groups
    vec* entries
    int* powers  # Row i is held times 2**powers[i], which puts its largest entry near 1.
    double* inverse_norms
    double* ceilings  # the upper bounds, or ∞ for rows that a search is to pass over
    double* excess
    double* farthest  # for each run of RUN_GROUPS groups, its greatest excess or a bound on it
    RowGroup* runs  # the columns in which each run has entries
    double* searched  # the x of the last search


cdef ConstraintRows* open_constraint_rows(
    Workspace* memory, const double* N, Py_ssize_t count, Py_ssize_t n,
) except NULL nogil:
    cdef ConstraintRows* rows = <ConstraintRows*>take_zeros(memory, sizeof(ConstraintRows))
    cdef Py_ssize_t padded = round_up(count, LANES)
    rows.given, rows.n, rows.count, rows.group_count = N, n, count, padded // LANES
    rows.entries = take_vectors(memory, rows.group_count * n)
    rows.groups = <RowGroup*>take(memory, rows.group_count * sizeof(RowGroup))
    rows.powers = take_ints(memory, count)
    rows.inverse_norms = take_doubles(memory, padded)
    rows.ceilings = take_doubles(memory, padded)
    rows.excess = take_doubles(memory, padded)
    cdef Py_ssize_t g, i, runs = count_tasks(rows.group_count, RUN_GROUPS)
    rows.farthest, rows.searched = take_doubles(memory, runs), take_doubles(memory, n)
    rows.runs = <RowGroup*>take(memory, runs * sizeof(RowGroup))
    cdef double* sizes = take_doubles(memory, n)
    cdef RowGroup* run
    cdef RowGroup group = RowGroup(rows.entries, 0, 0)
    for g in range(rows.group_count):
        group = RowGroup(group.columns + group.last - group.first, 0, n)
        find_column_maxima(N + g * LANES * n, min(<Py_ssize_t>LANES, count - g * LANES), n, sizes)
        while group.first < n and not sizes[group.first]:
            group.first += 1
        while group.last > group.first and not sizes[group.last - 1]:
            group.last -= 1
        rows.groups[g], run = group, rows.runs + g // RUN_GROUPS
        if g % RUN_GROUPS == 0:
            run[0] = group
        run.first, run.last = min(run.first, group.first), max(run.last, group.last)
    for i in range(count, padded):
        rows.ceilings[i] = INFINITY
    return rows


cdef void load_constraint_rows(ConstraintRows* rows, const int* column_powers) noexcept nogil:
    """Scale and pack the rows, for variables that are held times 2**column_powers."""
    cdef Py_ssize_t g, i, j
    cdef RowGroup group
    cdef const double* row
    cdef int top
    cdef vec squares
    for g in range(rows.group_count):
        group = rows.groups[g]
        memset(group.columns, 0, (group.last - group.first) * sizeof(vec))
        for i in range(g * LANES, min(rows.count, (g + 1) * LANES)):
            row = rows.given + i * rows.n
            rows.powers[i] = top = row_power(row, column_powers, group.first, group.last)
            for j in range(group.first, group.last):
                (<double*>(group.columns + j - group.first))[i - g * LANES] = times_power(
                    row[j], top - column_powers[j]
                )
        squares = splat(0)
        for j in range(group.last - group.first):
            squares = vfma(group.columns[j], group.columns[j], squares)
        squares = squares + is_zero_lane(squares)
        vstore(rows.inverse_norms + g * LANES, splat(1) / vsqrt(squares))


cdef void copy_constraint_row(
    ConstraintRows* rows, Py_ssize_t i, double sign, dd* out,
) noexcept nogil:
    cdef RowGroup group = rows.groups[i // LANES]
    cdef Py_ssize_t j
    memset(out, 0, rows.n * sizeof(dd))
    for j in range(group.first, group.last):
        out[j].hi = sign * lane(group.columns[j - group.first], i % LANES)


cdef inline vec rough_excess(ConstraintRows* rows, Py_ssize_t g, const dd* x) noexcept nogil:
    """Nx − ceilings for one group, in float64."""
    cdef RowGroup group = rows.groups[g]
    cdef Py_ssize_t j
    cdef vec total = splat(0)
    for j in range(group.first, group.last):
        total = vfma(group.columns[j - group.first], splat(x[j].hi), total)
    return total - vload(rows.ceilings + g * LANES)


cdef inline vec precise_excess(ConstraintRows* rows, Py_ssize_t g, const dd* x) noexcept nogil:
    """The same in double-double, rounded at the end."""
    cdef RowGroup group = rows.groups[g]
    cdef Py_ssize_t j
    cdef ddv total = spread(dd(0, 0))
    for j in range(group.first, group.last):
        total = loose_add(
            total, loose_multiply(ddv(group.columns[j - group.first], splat(0)), spread(x[j]))
        )
    return (total.hi - vload(rows.ceilings + g * LANES)) + total.lo


cdef Py_ssize_t most_violated_row(
    ConstraintRows* rows, const dd* x, bint resuming, double* distance,
) noexcept nogil:
    """The row whose half-space is farthest from x, if beyond `distance`, which is updated.

    Returns −1 if there is none. Float64 gives each distance to (n + 2)·u·‖x‖ where it matters,
    so double-double is needed only when no row is violated by more, and only for those as near.

    A search that is `resuming` passes over the runs that x has not moved far enough to matter to.
    """
    cdef Py_ssize_t run, i, j, runs = count_tasks(rows.group_count, RUN_GROUPS)
    cdef double margin = 0, farthest = -INFINITY
    for j in range(rows.n):
        margin += x[j].hi * x[j].hi
    margin = (rows.n + 2) * U * sqrt(margin)
    cdef Py_ssize_t likeliest = bound_runs(rows, x, margin if resuming else INFINITY)
    for i in range(runs):
        run = likeliest if i == 0 else i - (i <= likeliest)
        if not rows.farthest[run] < (farthest if farthest > 2 * margin else -margin):
            farthest = greater(farthest, measure_run(rows, run, x, INFINITY))
    if -margin <= farthest <= 2 * margin:
        farthest = -INFINITY
        for run in range(runs):
            if rows.farthest[run] >= -margin:
                measure_run(rows, run, x, margin)
            farthest = greater(farthest, rows.farthest[run])
    for run in range(runs if farthest > distance[0] else 0):
        if rows.farthest[run] == farthest:
            for i in range(run * RUN_GROUPS * LANES, rows.count):
                if rows.excess[i] == farthest:
                    distance[0] = farthest
                    return i
    return -1


cdef Py_ssize_t bound_runs(ConstraintRows* rows, const dd* x, double margin) noexcept nogil:
    """Raise the bounds by the way from the last search to x; return the run with the greatest.

    The rows have unit length, so no distance grows by more than x moves in their columns. With an
    infinite `margin`, nothing is known.
    """
    cdef Py_ssize_t run, j, likeliest = 0
    cdef double square
    for run in range(count_tasks(rows.group_count, RUN_GROUPS)):
        if margin == INFINITY:
            rows.farthest[run] = INFINITY
            continue
        square = 0
        for j in range(rows.runs[run].first, rows.runs[run].last):
            square += (x[j].hi - rows.searched[j]) ** 2
        rows.farthest[run] += (1 + (rows.n + 2) * U) * sqrt(square) + 4 * margin
        likeliest = run if rows.farthest[run] > rows.farthest[likeliest] else likeliest
    for j in range(rows.n):
        rows.searched[j] = x[j].hi
    return likeliest


cdef inline void forget_run(ConstraintRows* rows, Py_ssize_t i) noexcept nogil:
    """Make the next search look at row i, whose ceiling has come down."""
    rows.farthest[i // (RUN_GROUPS * LANES)] = INFINITY


cdef inline double measure_run(
    ConstraintRows* rows, Py_ssize_t run, const dd* x, double margin,
) noexcept nogil:
    """Set the distances of a run of rows, and return the greatest.

    With an infinite `margin` they are rough. Otherwise those within it of zero are made precise.
    """
    cdef ConstraintRows own = rows[0]  # Its fields can then stay in registers.
    cdef Py_ssize_t g
    cdef vec excess, least = splat(INFINITY)
    for g in range(run * RUN_GROUPS, min(own.group_count, (run + 1) * RUN_GROUPS)):
        if margin == INFINITY:
            excess = rough_excess(&own, g, x) * vload(own.inverse_norms + g * LANES)
        else:
            excess = vload(own.excess + g * LANES)
            if largest_lane(excess) >= -margin:
                excess = precise_excess(&own, g, x) * vload(own.inverse_norms + g * LANES)
        vstore(own.excess + g * LANES, excess)
        least = vmin(least, -excess)
    rows.farthest[run] = largest_lane(-least)
    return rows.farthest[run]


cdef Py_ssize_t most_violated_for_its_terms(
    ConstraintRows* rows, const dd* x, double least_size, double* distance,
) noexcept nogil:
    """The row whose violation is the greatest share of |N||x| + `least_size`, and its distance.

    Returns −1 and 0 if every share is negligible. A search by distance would not do where x spans
    many orders of magnitude: the rounding of rows with large terms would hide the other rows.
    """
    cdef Py_ssize_t g, i, worst = -1
    cdef double most = NEGLIGIBLE_VIOLATION
    cdef vec terms, excess
    distance[0] = 0
    for g in range(rows.group_count):
        terms = terms_of_rows(rows, g, x) + splat(least_size)
        if largest_lane(rough_excess(rows, g, x) + splat((rows.n + 2) * U) * terms) <= 0:
            continue
        excess = precise_excess(rows, g, x)
        for i in range(LANES):
            if lane(excess, i) > most * lane(terms, i):
                worst, most = g * LANES + i, lane(excess, i) / lane(terms, i)
                distance[0] = lane(excess, i) * rows.inverse_norms[worst]
    return worst


cdef inline vec terms_of_rows(ConstraintRows* rows, Py_ssize_t g, const dd* x) noexcept nogil:
    """|N||x| for one group."""
    cdef RowGroup group = rows.groups[g]
    cdef Py_ssize_t j
    cdef vec terms = splat(0)
    for j in range(group.first, group.last):
        terms = terms + vabs(group.columns[j - group.first] * splat(x[j].hi))
    return terms


cdef inline vec rounding_of_rows(ConstraintRows* rows, Py_ssize_t g, const dd* x) noexcept nogil:
    """How far the rounding of the data can move Nx, for one group."""
    return splat(2 * DATA_ROUNDING) * terms_of_rows(rows, g, x)


cdef void relax_ceilings(ConstraintRows* rows, const dd* x, Py_ssize_t first) noexcept nogil:
    """Raise the ceilings from row `first` on, by half of their rounding at x."""
    cdef Py_ssize_t g, i
    for g in range(rows.group_count):
        vstore(rows.excess + g * LANES, rounding_of_rows(rows, g, x))
    for i in range(first, rows.count):
        rows.ceilings[i] += rows.excess[i] / 2


cdef bint rows_hold_to_rounding(
    ConstraintRows* rows, const dd* x, Py_ssize_t equalities, double noise,
) noexcept nogil:
    """Whether each row holds but for the rounding of its own terms, and the noise in x.

    The first rows have to hold as equalities.
    """
    cdef Py_ssize_t g, i
    cdef vec excess, allowed
    for g in range(rows.group_count):
        excess, allowed = rough_excess(rows, g, x), rounding_of_rows(rows, g, x) + splat(noise)
        if vsum(is_positive(allowed - excess) + is_zero_lane(allowed - excess)) < LANES:
            return False
        for i in range(min(<Py_ssize_t>LANES, equalities - g * LANES)):
            if lane(excess, i) < -lane(allowed, i):
                return False
    return True


cdef void mark_active_rows(
    ConstraintRows* rows, const dd* x, signed char* active, Py_ssize_t step,
) noexcept nogil:
    """Flag the rows that meet their ceilings to rounding."""
    cdef Py_ssize_t g, i
    cdef vec excess
    for g in range(rows.group_count):
        excess = rough_excess(rows, g, x) + rounding_of_rows(rows, g, x)
        for i in range(min(<Py_ssize_t>LANES, rows.count - g * LANES)):
            active[(g * LANES + i) * step] = lane(excess, i) >= 0


cdef inline int row_power(
    const double* row, const int* column_powers, Py_ssize_t first, Py_ssize_t last,
) noexcept nogil:
    """The power of two that brings a row's largest entry near 1, once the columns are scaled."""
    cdef Py_ssize_t j
    cdef int top = binade(0)
    for j in range(first, last):
        top = max(top, binade(row[j]) - column_powers[j])
    return -top if top > binade(0) // 2 else 0


cdef void find_column_maxima(
    const double* N, Py_ssize_t count, Py_ssize_t n, double* out,
) noexcept nogil:
    """The greatest magnitude in each column of some rows."""
    cdef Py_ssize_t first, i, j
    cdef vec least
    memset(out, 0, n * sizeof(double))
    for first from 0 <= first < count by LANES:
        for j from 0 <= j < n by LANES:
            least = -vload_first(out + j, n - j)
            for i in range(first, min(count, first + LANES)):
                least = vmin(least, -vabs(vload_first(N + i * n + j, n - j)))
            vstore_first(out + j, vabs(least), n - j)
