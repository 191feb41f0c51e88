# The rank rule, the test for a gap, and the choice of columns that span the range.
#
# Each unit column has a tolerance. The rank is the number of singular values above 1 once the
# columns are divided by their tolerances.

ctypedef struct Tolerance:
    # A column's tolerance is the greater of relative·σ_max and its absolute one.
    double relative
    double least, most  # of the absolute tolerances
    const double* absolute  # for each column, or null if they are all the same

ctypedef struct Pivoted:
    # A float64 trapezoidal factor T with unit columns, which stand in the order of the pivots.
    Matrix T
    Py_ssize_t* order
    double* norms  # of the scaled columns, in their own order
    double unseen  # a bound on the length of what T leaves out of each unit column

ctypedef struct Choice:
    # The columns to keep. Without a gap they only stand for the rank.
    Py_ssize_t rank
    Py_ssize_t* order  # the kept columns, then the others, each in rising order
    bint has_gap  # as far as the triangle shows
    bint is_clear  # whether its pivots alone show the gap
    double largest  # σ_max of the unit columns, or an estimate


cdef inline Tolerance uniform_tolerance(double relative, double absolute) noexcept nogil:
    return Tolerance(relative, absolute, absolute, NULL)


cdef inline double column_tolerance(
    Tolerance tolerance, Py_ssize_t j, double largest,
) noexcept nogil:
    cdef double absolute = tolerance.absolute[j] if tolerance.absolute else tolerance.most
    return max(tolerance.relative * largest, absolute)


cdef inline double least_tolerance(Tolerance tolerance, double largest) noexcept nogil:
    return max(tolerance.relative * largest, tolerance.least)


cdef inline double greatest_tolerance(Tolerance tolerance, double largest) noexcept nogil:
    return max(tolerance.relative * largest, tolerance.most)


cdef inline bint is_clear(const Factor* factor, Tolerance tolerance) noexcept nogil:
    """Whether the estimates alone show that the rank is full."""
    return has_full_rank(factor.smallest, factor.largest, tolerance.relative, tolerance.most)


cdef int pivot_summary(
    Workspace* memory, const Summary* summary, const dd* penalty, Pivoted* out,
) except -1 nogil:
    """Pivot by Cholesky factorization, which stops where the summary's rounding begins."""
    cdef Py_ssize_t j, n = summary.G.n
    out.order, out.unseen = index_range(memory, 0, n), sqrt(2 * summary.error)
    out.norms = column_lengths(memory, summary.squares, penalty, n)
    new_matrix(memory, n, n, &out.T)
    cdef Workspace mark = memory[0]
    cdef dd* R = take_pairs(memory, n * n)
    cdef double* lengths = take_doubles(memory, n)
    cdef Pivoting pivoting = Pivoting(out.order, lengths, 2 * summary.error)
    copy_upper(summary.G, n, R)
    for j in range(n):
        lengths[j] = out.norms[j] ** 2
        if penalty:
            R[j * n + j] = add(R[j * n + j], penalty[j])
    out.T.rows = factorize(R, n, n, n, &pivoting)
    for j in range(n):
        lengths[j] = out.norms[out.order[j]]
    unit_triangle(&R.hi, out.T.rows, n, n, lengths, out.T.data)
    rewind(memory, mark)
    return 0


cdef int pivot_unit_columns(
    Workspace* memory, Matrix columns, double* norms, Py_ssize_t free, Pivoted* out,
) except -1 nogil:
    """Pivot by Householder QR, which stops where its own rounding begins. Overwrites the columns.

    A `free` intercept is doubled meanwhile, so that it is chosen first.
    """
    cdef Py_ssize_t i, j, rows, n = columns.rows
    out.order, out.norms, out.unseen = take_indices(memory, n), norms, QR_ERROR
    for i in range(free * columns.columns):
        columns.data[i] *= 2
    rows = pivot_columns(memory, columns, QR_ERROR, out.order)
    new_matrix(memory, rows, n, &out.T)
    for j in range(n):
        for i in range(min(j + 1, rows)):
            row_of(out.T, i)[j] = row_of(columns, j)[i] * (0.5 if out.order[j] < free else 1)
    return 0


cdef int copy_unit_columns(
    Workspace* memory, const Source* source, const Summary* scales, const double* norms,
    Matrix* out,
) except -1 nogil:
    """A dense copy of √W·[A b] by columns, in which those of A are divided by their norms."""
    cdef Py_ssize_t j, m = source.m, width = source.n + source.k
    out[0] = Matrix(take_doubles(memory, width * m), width, m, m)
    source.passes.copy(memory, source, scales.exponents, 0, out[0])
    for j in range(source.n):
        scale_scalars(row_of(out[0], j), m, 1 / norms[j])
    return 0


cdef int pivot_rows(
    Workspace* memory, const Source* source, const Summary* scales, Py_ssize_t free, Pivoted* out,
) except -1 nogil:
    """Pivot a dense copy, for a matrix that is not much taller than it is wide."""
    cdef double* norms = column_lengths(memory, scales.squares, NULL, source.n)
    cdef Matrix columns
    copy_unit_columns(memory, source, scales, norms, &columns)
    return pivot_unit_columns(memory, first_rows(columns, source.n), norms, free, out)


cdef int divide_by_tolerances(
    Workspace* memory, Matrix T, const Py_ssize_t* order, Tolerance tolerance, double largest,
    Matrix* out,
) except -1 nogil:
    cdef double* inverses = take_doubles(memory, T.columns)
    cdef Py_ssize_t j
    for j in range(T.columns):
        inverses[j] = 1 / column_tolerance(tolerance, order[j] if order else j, largest)
    return scaled_copy(memory, T, inverses, out)


cdef Py_ssize_t count_rank(
    Workspace* memory, Matrix T, const Py_ssize_t* order, Tolerance tolerance, SVD* svd,
    double* largest,
) except -1 nogil:
    """Apply the rank rule to unit columns that stand in some `order`, or in their own if null.

    Leaves the singular values, in tolerances, in `svd`, and σ_max of T itself in `largest`.
    """
    cdef Py_ssize_t i, rank = 0
    cdef Matrix divided
    if order and T.rows >= LEAST_GRADED_ROWS and tolerance.most == 0:
        find_graded_values(memory, T, tolerance.relative, svd)
    else:
        decompose(memory, T, False, svd)
    largest[0] = (svd.values[0] or 1) if svd.count else 1
    cdef double least = least_tolerance(tolerance, largest[0])
    if least == greatest_tolerance(tolerance, largest[0]):
        for i in range(svd.count):
            svd.values[i] /= least
    else:
        divide_by_tolerances(memory, T, order, tolerance, largest[0], &divided)
        decompose(memory, divided, False, svd)
    while rank < svd.count and svd.values[rank] > 1:
        rank += 1
    return rank


cdef int find_graded_values(Workspace* memory, Matrix T, double relative, SVD* svd) except -1 nogil:
    """The singular values of a pivoted triangle, of which the rank rule needs only the two ends.

    Its rows fall in length, so in T = LQ the large values are those of the first columns of L, and
    the small ones those of the corner that is left (Stewart 1999). Each is good to the square of
    its ratio to the value at the split, and the two halves take a quarter of the time of the whole.
    """
    cdef Py_ssize_t split = 0, p = T.rows
    cdef Matrix L
    cdef Reflections unused
    cdef SVD part
    while split < p and fabs(row_of(T, split)[split]) > GRADED_MARGIN * relative * sqrt(T.columns):
        split += 1
    if not 0 < split < p or fabs(row_of(T, split)[split]) > 1 / GRADED_MARGIN:
        return decompose(memory, T, False, svd)
    svd.count, svd.values = p, take_doubles(memory, p)
    cdef Workspace mark = memory[0]
    lower_triangle(memory, T, &L, &unused)
    decompose(memory, Matrix(L.data, p, split, L.ld), False, &part)
    if not part.values[split - 1] > sqrt(GRADED_MARGIN) * relative * part.values[0]:
        return decompose(memory, T, False, svd)  # The pivots have hidden a small singular value.
    memcpy(svd.values, part.values, split * sizeof(double))
    decompose(memory, from_entry(L, split, split), False, &part)
    memcpy(svd.values + split, part.values, (p - split) * sizeof(double))
    rewind(memory, mark)
    return 0


cdef int confirm_full_rank(
    Workspace* memory, const Factor* factor, Tolerance tolerance,
) except -1 nogil:
    """Whether a factor, accurate enough for the rank rule, has full rank; by an SVD if in doubt."""
    if is_clear(factor, tolerance):
        return True
    if not factor.smallest > tolerance.relative * factor.largest:
        return False
    cdef Workspace mark = memory[0]
    cdef Py_ssize_t i
    cdef double largest
    cdef Matrix T
    cdef SVD svd
    scaled_copy(memory, factor.triangle, NULL, &T)
    for i in range(factor.n):
        memset(row_of(T, i), 0, i * sizeof(double))
    cdef bint full = count_rank(memory, T, NULL, tolerance, &svd, &largest) == factor.n
    rewind(memory, mark)
    return full


cdef int list_kept_first(
    Workspace* memory, const Py_ssize_t* kept, Py_ssize_t rank, Py_ssize_t n, Py_ssize_t* order,
) except -1 nogil:
    """Set `order` to the kept columns and then the others, each in rising order."""
    cdef char* is_kept = <char*>take_zeros(memory, n)
    cdef Py_ssize_t j, front = 0, back = rank
    for j in range(rank):
        is_kept[kept[j]] = True
    for j in range(n):
        if is_kept[j]:
            order[front] = j
            front += 1
        else:
            order[back] = j
            back += 1
    return 0


cdef int choose_columns(
    Workspace* memory, const Pivoted* pivoted, Tolerance tolerance, Py_ssize_t free, Choice* out,
) except -1 nogil:
    """Apply the rank rule to a pivoted triangle, and look for a gap below the kept values.

    Pivots alone do not reveal the rank (Kahan 1966), so they are trusted only across a clear gap.
    Otherwise the SVD counts, and its leading right vectors choose (Golub, Klema and Stewart 1976).
    """
    cdef Py_ssize_t n = pivoted.T.columns
    out.order, out.has_gap = take_indices(memory, n), True
    cdef Workspace mark = memory[0]
    cdef const Py_ssize_t* kept = pivoted.order
    cdef double discarded
    cdef SVD svd
    out.is_clear = pivots_show_rank(memory, pivoted, tolerance, free, out)
    if not out.is_clear:
        out.rank = count_rank(memory, pivoted.T, pivoted.order, tolerance, &svd, &out.largest)
        if 0 < out.rank < n:
            discarded = svd.values[out.rank] if out.rank < svd.count else 0
            if discarded > QR_ERROR * svd.values[0]:
                out.has_gap = has_gap(svd.values[out.rank - 1], discarded)
            if out.has_gap:
                kept = best_spanning_columns(memory, pivoted, tolerance, free, out.rank)
    list_kept_first(memory, kept, out.rank, n, out.order)
    rewind(memory, mark)
    return 0


cdef int pivots_show_rank(
    Workspace* memory, const Pivoted* pivoted, Tolerance tolerance, Py_ssize_t free, Choice* out,
) except -1 nogil:
    """Whether the pivots fall through the tolerance across a clear gap; if so, set the rank."""
    cdef Matrix T = pivoted.T
    cdef Py_ssize_t i, rank = 0
    cdef double smallest, left = 0
    cdef bint keeps_free = not free
    while rank < T.rows and fabs(row_of(T, rank)[rank]) > greatest_tolerance(tolerance, 1):
        keeps_free |= pivoted.order[rank] == 0
        rank += 1
    if not (rank and keeps_free):
        return False
    for i in range(rank, T.rows):
        left += dot(row_of(T, i), row_of(T, i), T.columns)
    out.rank, left = rank, sqrt(left)
    estimate_triangle(memory, first_rows(T, rank), &smallest, &out.largest)
    return (
        has_full_rank(smallest, sqrt(T.columns), tolerance.relative, tolerance.most)
        and has_gap(smallest, left) and left < least_tolerance(tolerance, out.largest)
    )


cdef bint pivots_show_no_gap(const Pivoted* pivoted, Tolerance tolerance) noexcept nogil:
    """Whether the rank is not full, and a gap is unlikely. That takes no SVD."""
    cdef Matrix T = pivoted.T
    cdef Py_ssize_t rank = 0
    cdef double limit = least_tolerance(tolerance, 1)
    while rank < T.rows and fabs(row_of(T, rank)[rank]) > limit:
        rank += 1
    return 0 < rank < T.columns and fabs(row_of(T, rank - 1)[rank - 1]) < STEADY_PIVOT * limit


cdef Py_ssize_t* best_spanning_columns(
    Workspace* memory, const Pivoted* pivoted, Tolerance tolerance, Py_ssize_t free,
    Py_ssize_t rank,
) except NULL nogil:
    """The columns that pivoted QR picks first from the leading right singular vectors."""
    cdef Py_ssize_t i, j, n = pivoted.T.columns
    cdef Py_ssize_t* chosen = take_indices(memory, n)
    cdef Matrix divided, vectors
    cdef SVD svd
    divide_by_tolerances(memory, pivoted.T, pivoted.order, tolerance, 1, &divided)
    decompose(memory, divided, True, &svd)
    transposed_copy(memory, first_rows(svd.right, rank), &vectors)
    for j in range(n):
        if pivoted.order[j] < free:  # An intercept is chosen first.
            for i in range(rank):
                row_of(vectors, j)[i] *= 2.0 ** 40
    pivot_columns(memory, vectors, -1, chosen)
    for j in range(rank):
        chosen[j] = pivoted.order[chosen[j]]
    return chosen


cdef int misfit_confirms_gap(
    Workspace* memory, const Factor* factor, Tolerance tolerance, const Py_ssize_t* order,
    const double* misfit, Py_ssize_t dropped,
) except -1 nogil:
    """Whether the misfit of the dropped columns lies far below the kept columns' singular values.

    Both are measured in tolerances. The `factor` is that of the kept columns, which lead `order`.
    """
    cdef Workspace mark = memory[0]
    cdef Py_ssize_t j, r = factor.n
    cdef double least = least_tolerance(tolerance, factor.largest)
    cdef double smallest = factor.smallest, largest, worst = 0
    cdef double* shares = take_doubles(memory, r)
    cdef Matrix shrunk
    if least < greatest_tolerance(tolerance, factor.largest):
        for j in range(r):
            shares[j] = least / column_tolerance(tolerance, order[j], factor.largest)
        scaled_copy(memory, factor.triangle, shares, &shrunk)
        estimate_triangle(memory, shrunk, &smallest, &largest)
    for j in range(dropped):
        worst = max(worst, misfit[j] / column_tolerance(tolerance, order[r + j], factor.largest))
    rewind(memory, mark)
    return has_gap(smallest / least, worst)
