# Factors of the scaled normal matrix AᵀWA + penalty, behind one interface.
#
# A factor solves the normal equations approximately, at a known rate of contraction. Refinement
# needs no more than that, so it is written once for all of them.

ctypedef struct Factor:
    Py_ssize_t n
    double* norms  # the lengths of the scaled columns, or 1 for a column of zeros
    Matrix triangle  # R in float64 with unit columns. What is below its diagonal has no meaning.
    dd* R  # for a precise factor, [R R⁻ᵀAᵀWb] as `factorize` leaves it; otherwise null
    Py_ssize_t ld
    double smallest, largest  # estimates of the extreme singular values, NaN after a breakdown
    double contraction  # a bound on the factor by which a solve shrinks the energy error
    # A factor with no triangle, such as LU or a sparse one, solves for one response with this.
    int (*apply)(Workspace*, void* state, dd* X) except -1 nogil
    void* state

ctypedef struct Substitution:
    # Triangular solves with a precise factor, in place. Each task takes some columns of X.
    const Factor* factor
    dd* X
    Py_ssize_t k, task_columns
    bint forward, backward  # whether to apply R⁻ᵀ, and then R⁻¹

ctypedef struct UnitGram:
    # T is set to the upper triangle of G + penalty in float64, scaled to a diagonal of ones.
    Gram G
    const dd* penalty
    const double* inverse_norms
    Matrix T


cdef inline double condition_of(const Factor* factor) noexcept nogil:
    return factor.largest / factor.smallest if factor.smallest > 0 else INFINITY


cdef int factor_gram(
    pair* G, Py_ssize_t n, Py_ssize_t columns, Py_ssize_t ld, const dd* ridge, word* norms, word* T,
) except -1 nogil:
    """Overwrite the first columns of a Gram matrix with their factor, once the ridge is added.

    Sets the lengths of the columns, and the float64 triangle T with unit columns unless it is null.
    """
    cdef Py_ssize_t j
    if (pair is dd and word is double) or (pair is ddv and word is vec):
        for j in range(n):
            if ridge:
                G[j * ld + j] = add(G[j * ld + j], constant_pair(G[0], ridge[j]))
            norms[j] = root(G[j * ld + j].hi)
        factorize(G, n, columns, ld, NULL)
        if T:
            unit_triangle(&G.hi, n, n, ld, norms, T)
    return 0


cdef int factor_precisely(
    Workspace* memory, Gram G, Py_ssize_t columns, const dd* penalty, double epsilon, Factor* out,
    bint roughly=False,
) except -1 nogil:
    """Cholesky in double-double, carrying along the responses up to `columns`.

    If they are wanted only `roughly`, the extreme singular values may be bounds from outside.
    """
    cdef Py_ssize_t j, n = G.n
    out.n, out.ld, out.apply = n, columns, NULL
    out.R, out.norms = take_pairs(memory, n * columns), take_doubles(memory, n)
    out.triangle = Matrix(take_doubles(memory, n * n), n, n, n)
    copy_upper(G, columns, out.R)
    factor_gram(out.R, n, columns, columns, penalty, out.norms, out.triangle.data)
    out.smallest, out.largest = 1, 1
    for j in range(n):  # No singular value is above the least pivot, which may settle the matter.
        if not row_of(out.triangle, j)[j] > LEAST_RANK_TOL:
            out.smallest = 0
    if out.smallest and not (roughly and bound_extremes(out.triangle, &out.smallest, &out.largest)):
        estimate_triangle(memory, out.triangle, &out.smallest, &out.largest)
    out.contraction = epsilon * condition_of(out) ** 2
    return 0


cdef inline double diagonal_entry(const UnitGram* job, Py_ssize_t j) noexcept nogil:
    cdef double square = job.G.data[j * (job.G.columns + 1) * job.G.words]
    return square + job.penalty[j].hi if job.penalty else square


cdef void write_unit_rows(void* context, Py_ssize_t piece, Py_ssize_t worker) noexcept nogil:
    """Write a panel. Most of the time goes to touching its pages for the first time."""
    cdef const UnitGram* job = <UnitGram*>context
    cdef Gram G = job.G
    cdef Py_ssize_t i, j, first = piece * FLOAT_PANEL_ROWS
    cdef const double* inverse = job.inverse_norms
    cdef const double* given
    cdef double* row
    for i in range(first, min(first + FLOAT_PANEL_ROWS, job.T.rows)):
        row = <double*>memset(row_of(job.T, i), 0, job.T.columns * sizeof(double))
        if i >= G.n:  # The padding is that of an identity matrix.
            row[i] = 1
            continue
        row[i], given = diagonal_entry(job, i) * inverse[i] ** 2, G.data + i * G.columns * G.words
        for j in range(i + 1, G.n):
            row[j] = given[j * G.words] * inverse[i] * inverse[j]


cdef int factor_in_floats(
    Workspace* memory, Threads threads, const Summary* summary, const dd* penalty, bint by_lapack,
    Py_ssize_t* kept, Factor* out,
) except -1 nogil:
    """Cholesky in float64, of the `kept` columns: those that do not seem to depend on others.

    LAPACK's factor keeps them all, or breaks down.
    """
    cdef Gram G = summary.G
    cdef double error = max(summary.error, FLOAT_SUMMARY_ERROR)
    cdef double least_pivot = FLOAT_PIVOT if error < SINGLE_SUMMARY_ERROR else SINGLE_PIVOT
    cdef Py_ssize_t i, j, r = 0, n = G.n, size = round_up(n, STRIP)
    cdef double* norms = take_doubles(memory, n)
    cdef double* inverse = take_doubles(memory, n)
    cdef bint exists = True
    cdef Matrix T = Matrix(take_doubles(memory, size * size), size, size, size)
    cdef UnitGram job = UnitGram(G, penalty, inverse, T)
    for j in range(n):
        norms[j] = sqrt(diagonal_entry(&job, j)) or 1
        inverse[j] = 1 / norms[j]
    run_pieces(
        write_unit_rows, &job, count_tasks(size, FLOAT_PANEL_ROWS), panel_workers(threads.count, n)
    )
    if by_lapack:
        exists = lapack.potrf_lower(n, T.data, size) == 0
    else:
        factorize_floats(memory, threads.count, T, least_pivot)

    for j in range(n):
        if by_lapack or row_of(T, j)[j] != 0:
            kept[r], norms[r] = j, norms[j]
            r += 1
    if r < n:  # This is done in place, as T may be very large.
        for i in range(r):
            for j in range(i, r):
                row_of(T, i)[j] = row_of(T, kept[i])[kept[j]]
    out[0] = Factor(r, norms, Matrix(T.data, r, r, size), NULL, 0, NAN, NAN, INFINITY, NULL, NULL)
    if r and exists:
        estimate_triangle(memory, out.triangle, &out.smallest, &out.largest)
        out.contraction = error * condition_of(out) ** 2
    return 0


cdef int apply_factor(
    Workspace* memory, Threads threads, const Factor* factor, dd* X, Py_ssize_t k,
) except -1 nogil:
    """Overwrite X, n × k, with the factor's approximation to (AᵀWA + penalty)⁻¹X."""
    if factor.apply:
        return apply_by_columns(memory, factor, X, k)
    if factor.R:
        return substitute_columns(threads, factor, X, k, True, True)
    cdef Workspace mark = memory[0]
    cdef Py_ssize_t j, c, n = factor.n
    cdef double* columns = take_doubles(memory, n * k)
    for j in range(n):
        for c in range(k):
            columns[c * n + j] = X[j * k + c].hi / factor.norms[j]
    solve_triangle(factor.triangle, columns, k, True)
    solve_triangle(factor.triangle, columns, k, False)
    from_unit_columns(factor, columns, k, X)
    rewind(memory, mark)
    return 0


cdef int apply_by_columns(
    Workspace* memory, const Factor* factor, dd* X, Py_ssize_t k,
) except -1 nogil:
    if k == 1:
        return factor.apply(memory, factor.state, X)
    cdef Workspace mark = memory[0]
    cdef Py_ssize_t c
    cdef dd* column = take_pairs(memory, factor.n)
    for c in range(k):
        copy_pairs(column, 1, X + c, k, factor.n, 1)
        factor.apply(memory, factor.state, column)
        copy_pairs(X + c, k, column, 1, factor.n, 1)
    rewind(memory, mark)
    return 0


cdef double estimate_smallest(Workspace* memory, const Factor* factor) except? -1 nogil:
    """σ_min from above, by the power method on `apply`. A singular matrix gives 0 or NaN."""
    cdef Workspace mark = memory[0]
    cdef Py_ssize_t j, n = factor.n
    cdef double* x = power_start(memory, n)
    cdef dd* y = take_pairs(memory, n)
    cdef double before = 1, after = 1
    for _ in range(POWER_STEPS):
        for j in range(n):
            y[j] = dd(x[j] * factor.norms[j], 0)
        factor.apply(memory, factor.state, y)
        before = 0
        for j in range(n):
            before += x[j] * (y[j].hi * factor.norms[j])
            x[j] = y[j].hi * factor.norms[j]
        after = dot(x, x, n)
    rewind(memory, mark)
    return lesser(1.0, sqrt(before / after))


cdef void from_unit_columns(
    const Factor* factor, const double* columns, Py_ssize_t k, dd* X,
) noexcept nogil:
    """Set X from k contiguous solutions for the factor's unit columns."""
    cdef Py_ssize_t j, c, n = factor.n
    for j in range(n):
        for c in range(k):
            X[j * k + c] = dd(columns[c * n + j] / factor.norms[j], 0)


cdef inline Py_ssize_t substitution_task_size(Py_ssize_t n, Py_ssize_t k) noexcept nogil:
    cdef double least = LEAST_TASK_WORK / (FACTOR_COST * (n + 4) ** 2)
    return k if k <= LEAST_TASK_COLUMNS else <Py_ssize_t>max(least, LEAST_TASK_COLUMNS)


cdef int substitute_columns(
    Threads threads, const Factor* factor, dd* X, Py_ssize_t k, bint forward, bint backward,
) except -1 nogil:
    cdef Py_ssize_t size = substitution_task_size(factor.n, k)
    cdef Substitution job = Substitution(factor, X, k, size, forward, backward)
    if size >= k:
        return substitute_both(&job, X, k)
    return run_tasks(threads, substitution_task, &job, count_tasks(k, size))


cdef inline int substitute_both(const Substitution* job, dd* X, Py_ssize_t k) except -1 nogil:
    if job.forward:
        substitute(job.factor.R, job.factor.n, job.factor.ld, X, k, k, True)
    if job.backward:
        substitute(job.factor.R, job.factor.n, job.factor.ld, X, k, k, False)
    return 0


cdef int substitution_task(void* context, Py_ssize_t piece) except -1 nogil:
    """Work on a contiguous copy of some columns, which stays in cache."""
    cdef Substitution* job = <Substitution*>context
    cdef Py_ssize_t n = job.factor.n, first = piece * job.task_columns
    cdef Py_ssize_t count = min(job.task_columns, job.k - first)
    cdef Workspace memory = workspace_in(NULL, 0)
    cdef dd* columns = take_pairs(&memory, n * count)
    try:
        copy_pairs(columns, count, job.X + first, job.k, n, count)
        substitute_both(job, columns, count)
        copy_pairs(job.X + first, job.k, columns, count, n, count)
    finally:
        close_workspace(&memory)
    return 0


cdef double* inverse_row_norms(Workspace* memory, const Factor* factor) except NULL nogil:
    """The lengths of the rows of R⁻¹ for the scaled columns, in float64.

    Their squares are the diagonal of the inverse of the normal matrix.
    """
    cdef Py_ssize_t first, last, i, c, n = factor.n
    cdef double* lengths = <double*>take_zeros(memory, n * sizeof(double))
    cdef Workspace mark = memory[0]
    cdef double work = 0
    cdef Matrix columns
    for first from 0 <= first < n by INVERSE_COLUMNS:
        last = min(n, first + INVERSE_COLUMNS)
        new_matrix(memory, last - first, last, &columns)
        for c in range(first, last):
            row_of(columns, c - first)[c] = 1
        solve_triangle(first_rows(factor.triangle, last), columns.data, last - first, False)
        for c in range(last - first):
            for i in range(last):
                lengths[i] += row_of(columns, c)[i] ** 2
        rewind(memory, mark)
        poll(&work, <double>last * last * (last - first))
    for i in range(n):
        lengths[i] = sqrt(lengths[i]) / factor.norms[i]
    return lengths


cdef int invert_factor(
    Workspace* memory, Threads threads, const Factor* factor, dd* X,
) except -1 nogil:
    """Fill n × n zeros with R⁻¹, for the scaled columns."""
    cdef Py_ssize_t j, n = factor.n
    cdef Matrix columns
    if factor.R:
        for j in range(n):
            X[j * n + j].hi = 1
        return substitute_columns(threads, factor, X, n, False, True)
    new_matrix(memory, n, n, &columns)
    for j in range(n):
        row_of(columns, j)[j] = 1
    solve_triangle(factor.triangle, columns.data, n, False)
    from_unit_columns(factor, columns.data, n, X)
    return 0


cdef int invert_normal(Threads threads, const Factor* factor, dd* X) except -1 nogil:
    """Set X to (RᵀR)⁻¹ for a precise factor, in n³/3 multiply-adds."""
    cdef Py_ssize_t n = factor.n, size = substitution_task_size(n, n)
    cdef Substitution job = Substitution(factor, X, n, size, True, True)
    return run_tasks(threads, inversion_task, &job, count_tasks(n, size))


cdef int inversion_task(void* context, Py_ssize_t piece) except -1 nogil:
    """Some columns from the diagonal down, which need only that corner of R, and their mirror."""
    cdef Substitution* job = <Substitution*>context
    cdef Py_ssize_t i, c, n = job.k, ld = job.factor.ld, first = piece * job.task_columns
    cdef Py_ssize_t rows = n - first, count = min(job.task_columns, rows)
    cdef const dd* corner = job.factor.R + first * (ld + 1)
    cdef dd* X = job.X + first * (n + 1)
    cdef Workspace memory = workspace_in(NULL, 0)
    cdef dd* columns = <dd*>take_zeros(&memory, rows * count * sizeof(dd))
    try:
        for c in range(count):
            columns[c * count + c].hi = 1
        substitute(corner, rows, ld, columns, count, count, True)
        substitute(corner, rows, ld, columns, count, count, False)
        for i in range(rows):
            for c in range(min(i + 1, count)):
                X[i * n + c] = X[c * n + i] = columns[i * count + c]
    finally:
        close_workspace(&memory)
    return 0


cdef int multiply_by_factor(
    Workspace* memory, const Factor* factor, const dd* X, Py_ssize_t k, dd* Z,
) except -1 nogil:
    """Fill n × k zeros with RX."""
    cdef Py_ssize_t i, j, n = factor.n
    cdef dd* row = take_pairs(memory, n)
    cdef double work = 0
    for i in range(n):
        for j in range(i, n):
            if factor.R:
                row[j] = factor.R[i * factor.ld + j]
            else:
                row[j] = dd(row_of(factor.triangle, i)[j] * factor.norms[j], 0)
        if factor.R:
            row[i] = reciprocal(row[i])
        subtract_rows(Z + i * k, k, row + i, 1, X + i * k, k, n - i)
        poll(&work, (n - i) * k)
    negate_all(Z, n * k)
    return 0
