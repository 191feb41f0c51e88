# Singular matrices with no gap in their singular values: the subspace of the truncated SVD.
#
# Blur and kernel matrices have singular values that fall steadily through the tolerance. No choice
# of columns spans their range well, so the solution is sought among the leading right singular
# vectors instead (Hansen 1987). Those come from a float64 SVD of a triangle.
#
# The SVD is that of the matrix in the user's units, which gives LAPACK's solution of least norm. If
# the columns differ much in length, that would discard what short ones contribute to the fit. The
# SVD is then that of the unit columns. A free intercept is kept whole, and the SVD is of the other
# columns once they are centred.

ctypedef struct Truncation:
    # The subspace x = Zc, for the scaled columns.
    Py_ssize_t free
    dd* basis  # Zᵀ, whose rows have unit length once the columns of A have; an intercept first
    Matrix rows  # rank × n, whose columns have the products of the truncated unit columns
    double* misfit  # how far each unit column is from the range of the truncated matrix
    bint is_least_norm  # whether the SVD is in the user's units
    # The kept part of the SVD of the unit columns after the intercept, each times its `scale`.
    double* scale
    double* values
    Matrix vectors
    double* turns  # bounds on the errors of those vectors


cdef double* relative_lengths(
    Workspace* memory, const double* norms, const int* exponents, Py_ssize_t n, double* log_longest,
) except NULL nogil:
    """The lengths norms·2**exponents over the greatest of them, whose base-2 logarithm is set."""
    cdef double* lengths = take_doubles(memory, n)
    cdef Py_ssize_t j
    cdef int top = binade(0)
    cdef double longest = 0
    for j in range(n):
        top = max(top, binade(norms[j]) + exponents[j])
    for j in range(n):
        lengths[j] = times_power(norms[j], exponents[j] - top) if norms[j] else 0
        longest = greater(longest, lengths[j])
    log_longest[0], longest = top + log2(longest), 1 / (longest or 1)
    for j in range(n):
        lengths[j] *= longest
    return lengths


cdef Py_ssize_t significant_terms(const SVD* svd, Py_ssize_t rank) noexcept nogil:
    """At most `rank`, less any terms that are lost beside the first."""
    rank = min(rank, svd.count)
    while rank and not svd.values[rank - 1] > U * U * svd.values[0]:
        rank -= 1
    return rank


cdef double* discarded_lengths(
    Workspace* memory, const SVD* svd, Py_ssize_t rank,
) except NULL nogil:
    """The length of what each column loses with the terms from `rank` on."""
    cdef Py_ssize_t i, j, n = svd.right.columns
    cdef double* lengths = <double*>take_zeros(memory, n * sizeof(double))
    for i in range(rank, svd.count):
        for j in range(n):
            lengths[j] += (svd.values[i] * row_of(svd.right, i)[j]) ** 2
    for j in range(n):
        lengths[j] = sqrt(lengths[j])
    return lengths


cdef int centre_columns(Workspace* memory, Matrix T, double* means) except -1 nogil:
    """Project the first column out of all, and set `means` to their components along it."""
    cdef double* direction = take_doubles(memory, T.rows)
    cdef Py_ssize_t i
    for i in range(T.rows):
        direction[i] = row_of(T, i)[0]
    cdef double length = length_of(direction, T.rows) or 1
    for i in range(T.rows):
        add_scaled(means, direction[i] / length, row_of(T, i), T.columns)
    for i in range(T.rows):
        add_scaled(row_of(T, i), -direction[i] / length, means, T.columns)
    return 0


cdef int decompose_in_user_units(
    Workspace* memory, Matrix T, Py_ssize_t rank, const double* lengths, const double* tolerances,
    SVD* svd,
) except -1 nogil:
    """The SVD of T·diag(lengths); False if it blurs a kept term or takes too much from a column."""
    cdef Py_ssize_t j
    cdef Matrix scaled
    for j in range(T.columns):
        if TRUNCATION_LOSS * tolerances[j] * lengths[j] < SUBSPACE_ERROR:
            return False  # The rounding alone would be more.
    scaled_copy(memory, T, lengths, &scaled)
    decompose(memory, scaled, True, svd)
    cdef double rounding = SUBSPACE_ERROR * svd.values[0]
    cdef double* losses = discarded_lengths(memory, svd, significant_terms(svd, rank))
    for j in range(T.columns):
        if losses[j] + rounding > TRUNCATION_LOSS * tolerances[j] * lengths[j]:
            return False
    return not rank or svd.values[rank - 1] > TRUNCATION_LOSS * rounding


cdef int decompose_for_truncation(
    Workspace* memory, Matrix T, const double* norms, const int* exponents,
    const double* tolerances, Py_ssize_t rank, SVD* svd, Truncation* out,
) except -1 nogil:
    """Choose the units of the SVD, and compute it. A column of zeros must have a norm of zero."""
    cdef Py_ssize_t j, n = T.columns
    cdef double unused, least = INFINITY
    cdef Matrix scaled
    out.scale = relative_lengths(memory, norms, exponents, n, &unused)
    for j in range(n):
        least = min(least, tolerances[j])
        if not norms[j]:
            out.scale[j] = 1
    cdef Workspace mark = memory[0]
    out.is_least_norm = decompose_in_user_units(memory, T, rank, out.scale, tolerances, svd)
    if not out.is_least_norm:
        rewind(memory, mark)
        for j in range(n):
            out.scale[j] = least / tolerances[j]
        scaled_copy(memory, T, out.scale, &scaled)
        decompose(memory, scaled, True, svd)
    return 0


cdef int truncate(
    Workspace* memory, const Pivoted* pivoted, const Choice* choice, const int* exponents,
    Tolerance tolerance, Py_ssize_t free, Truncation* out,
) except -1 nogil:
    """Find the subspace for a pivoted triangle. `free` is 0 or 1."""
    cdef Py_ssize_t i, j, n = pivoted.T.columns
    cdef double* norms = <double*>take_zeros(memory, n * sizeof(double))
    cdef double* tolerances = take_doubles(memory, n)
    cdef Matrix T
    cdef SVD svd
    new_matrix(memory, pivoted.T.rows, n, &T)
    for i in range(T.rows):
        for j in range(n):
            row_of(T, i)[pivoted.order[j]] = row_of(pivoted.T, i)[j]
        for j in range(n):
            norms[j] = pivoted.norms[j] if row_of(T, i)[j] else norms[j]
    for j in range(n):
        tolerances[j] = column_tolerance(tolerance, j, choice.largest)
    out.free = free
    new_matrix(memory, choice.rank, n, &out.rows)
    if free:
        centre_columns(memory, T, out.rows.data)
    decompose_for_truncation(
        memory, from_entry(T, 0, free), norms + free, exponents + free, tolerances + free,
        choice.rank - free, &svd, out,
    )
    out.values = svd.values
    out.vectors = first_rows(svd.right, significant_terms(&svd, choice.rank - free))
    measure_truncation(memory, &svd, pivoted.unseen, out)
    return span_subspace(memory, pivoted.norms, out)


cdef int measure_truncation(
    Workspace* memory, const SVD* svd, double unseen, Truncation* out,
) except -1 nogil:
    """Set the turns of the kept vectors, and the misfit of the columns."""
    cdef Py_ssize_t i, j, kept = out.vectors.rows, n = out.vectors.columns
    cdef double rounding = SUBSPACE_ERROR * svd.values[0]
    cdef double discarded = svd.values[kept] if kept < svd.count else 0
    cdef double* losses = discarded_lengths(memory, svd, kept)
    out.turns = take_doubles(memory, kept)
    out.misfit = <double*>take_zeros(memory, (out.free + n) * sizeof(double))
    unseen *= length_of(out.scale, n)
    for i in range(kept):
        out.turns[i] = vector_turn(svd.values[i], discarded, rounding, unseen)
    for j in range(n):
        out.misfit[out.free + j] = (losses[j] + rounding) / out.scale[j]
    return 0


cdef int span_subspace(Workspace* memory, const double* norms, Truncation* out) except -1 nogil:
    """Set the basis, and the rows after that of the intercept, from the kept vectors."""
    cdef Py_ssize_t i, j, free = out.free, n = out.rows.columns
    cdef double* z = take_doubles(memory, n)
    cdef double* vector
    cdef double length
    out.basis = <dd*>take_zeros(memory, out.rows.rows * n * sizeof(dd))
    if free:
        out.basis[0].hi = 1 / norms[0]
    for i in range(out.vectors.rows):
        vector = row_of(out.vectors, i)
        for j in range(n - free):
            row_of(out.rows, free + i)[free + j] = out.values[i] * vector[j] / out.scale[j]
            z[j] = vector[j] * out.scale[j]
        length = length_of(z, n - free)
        for j in range(free, n):
            out.basis[(free + i) * n + j].hi = z[j - free] / length / norms[j]
    return 0
