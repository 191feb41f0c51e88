# A square matrix of full rank needs only its LU factors, which take half the multiply-adds of the
# normal equations and do not square κ. They serve the one refinement loop as (AᵀA)⁻¹ = A⁻¹A⁻ᵀ.

ctypedef struct SquareFactor:
    Matrix T  # Neither the pivots nor the errors depend on the lengths of the columns.
    Py_ssize_t* pivots


cdef int by_lu(
    Workspace* memory, const Problem* problem, const Source* source, Solved* out,
) except -1 nogil:
    cdef Py_ssize_t j, c, n = source.n, k = source.k, size = round_up(n, STRIP)
    cdef SquareFactor* lu = <SquareFactor*>take(memory, sizeof(SquareFactor))
    cdef Factor* factor = &out.factor
    cdef Summary scales
    cdef Matrix columns
    cdef int status = measure(memory, source, 0, &scales)
    if status != SOLVED:
        return status
    new_matrix(memory, size + k, size, &columns)
    source.passes.copy(memory, source, scales.exponents, 0, Matrix(columns.data, n + k, n, size))
    cdef double* solutions = take_doubles(memory, n * k)
    for c in range(k):
        memcpy(solutions + c * n, row_of(columns, n + c), n * sizeof(double))

    memset(factor, 0, sizeof(Factor))
    factor.n, factor.apply, factor.state = n, apply_lu, lu
    factor.norms = column_lengths(memory, scales.squares, NULL, n)
    lu.T, lu.pivots = Matrix(columns.data, n, n, size), take_indices(memory, size)
    for j in range(n, size):  # The padding is that of an identity matrix.
        memset(row_of(columns, j), 0, size * sizeof(double))
        row_of(columns, j)[j] = 1
    factor.largest = estimate_largest(memory, lu.T, factor.norms)
    factorize_lu(memory, source.threads.count, Matrix(columns.data, size, size, size), lu.pivots)
    factor.smallest = estimate_smallest(memory, factor)
    factor.contraction = lu_error(n, growth_of(lu.T, factor.norms)) * condition_of(factor)
    if not is_clear(factor, problem.tolerance):
        return DECLINED
    if not factor.contraction < SLOWEST_PLAIN_CONTRACTION:
        return LOOKS_ILL

    set_full_rank(out, scales.exponents, NULL)
    new_estimate(memory, n, k, NULL, &out.basic)
    for c in range(k):
        solve_lu(lu.T, lu.pivots, solutions + c * n)
        for j in range(n):
            out.basic.X[j * k + c].hi = solutions[c * n + j]
    cdef Equations equations = equations_of(out, source)
    refine(memory, &equations, &out.basic)
    return SOLVED if has_last_digits(&out.basic, factor) else DECLINED


cdef int apply_lu(Workspace* memory, void* state, dd* X) except -1 nogil:
    cdef const SquareFactor* lu = <SquareFactor*>state
    cdef Workspace mark = memory[0]
    cdef Py_ssize_t j, n = lu.T.rows
    cdef double* x = take_doubles(memory, n)
    for j in range(n):
        x[j] = X[j].hi
    solve_transposed_lu(lu.T, lu.pivots, x)
    solve_lu(lu.T, lu.pivots, x)
    for j in range(n):
        X[j] = dd(x[j], 0)
    rewind(memory, mark)
    return 0


cdef double growth_of(Matrix T, const double* norms) noexcept nogil:
    """The length of the longest column of U, relative to its column of A."""
    cdef double squares = 1
    cdef Py_ssize_t j
    for j in range(T.rows):
        squares = max(squares, dot(row_of(T, j), row_of(T, j), j + 1) / norms[j] ** 2)
    return sqrt(squares)
