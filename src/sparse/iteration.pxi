# Conjugate gradients on the normal equations, in float64 (Hestenes and Stiefel 1952).
#
# Each product is formed as AᵀW(Ap), so rounding costs κu in the energy norm and not κ²u. The steps
# also define a tridiagonal matrix, whose extreme eigenvalues tend to those of the preconditioned
# normal matrix from within (Lanczos 1952).

ctypedef struct Iteration:
    Py_ssize_t n
    # The product is that of a matrix, or else of an operator.
    const SparseMatrix* matrix
    const NormalMatrix* normal  # its normal matrix, if that is quicker and accurate enough
    const Operator* operator
    const double* residual  # for an operator, the b − Ax whose gradient is to be solved for
    Py_ssize_t threads
    # Each residual is multiplied by `scales`, or else solved for with `factor`. A scale of zero
    # holds a column at zero, and in either case leaves it out of the residual's length.
    const double* scales
    const Completed* factor
    PyObject* progress  # None, or a function of the steps since it was last called

    Py_ssize_t most_steps
    double least, greatest  # the extreme eigenvalues that have been seen
    double least_residual, reduction  # in the last run; the latter is what its goals came to
    double drift  # a bound on what the runs have put into a null space, over u·σ_max

ctypedef struct Goal:
    # An iteration stops once the first is met, or the residual's length is below the second, or the
    # error in the energy norm is below the last.
    double reduction  # of the error in the energy norm, or 0
    double residual
    double singular  # It gives up if least/greatest falls below this...
    double most_cond  # ...or if the root of the reciprocal rises steadily past this.
    double error

ctypedef struct Tridiagonal:
    # LDLᵀ, with D = 1/α and the squares of L's subdiagonal β.
    Py_ssize_t count
    double* alpha
    double* beta

ctypedef struct Vectors:
    # What a step updates, on threads. Between steps z is the preconditioned residual, and within
    # one it holds the product with p.
    const Iteration* method
    double* x
    double* r
    double* p
    double* z
    double alpha, beta
    double* sums  # one for each range of columns


cdef int run_conjugate_gradients(
    Workspace* memory, Iteration* method, Goal goal, double* r, double* x,
) except -1 nogil:
    """Solve for the right-hand side in r, which is overwritten.

    Returns SOLVED, UNFINISHED, or RANK_DEFICIENT if the matrix proves singular.
    """
    cdef Workspace mark = memory[0]
    cdef Py_ssize_t n = method.n, next_estimate = 8
    cdef double* p = <double*>take_zeros(memory, n * sizeof(double))
    cdef double* z = take_doubles(memory, n)
    cdef Tridiagonal T = Tridiagonal(
        0, take_doubles(memory, method.most_steps), take_doubles(memory, method.most_steps)
    )
    cdef SparsePass job
    cdef Descent descent = Descent(NULL, NULL, 0, False, 0, 0)
    cdef double square, before, alpha, earlier_cond, wanted, beta = 0, cond = 1, energy = 0
    cdef double work = 0
    cdef double* sums = take_doubles(memory, count_tasks(n, SUMMED_COLUMNS))
    cdef Vectors vectors = Vectors(method, x, r, p, z, 0, 0, sums)
    cdef double product = advance(memory, &vectors, &square)
    cdef int status = UNFINISHED
    if method.operator:
        open_descent(memory, method.operator, method.residual, &descent)
    elif not method.normal:
        open_sparse_pass(memory, method.matrix, 2, &job)
    memset(x, 0, n * sizeof(double))
    method.least_residual = INFINITY
    while True:
        method.least_residual = min(method.least_residual, sqrt(square))
        wanted = max(goal.reduction ** 2 * energy, goal.error ** 2)
        if T.count >= next_estimate or product <= wanted * method.least:
            estimate_spectrum(T, method)
            next_estimate = T.count + T.count // 4
            if method.least < goal.singular * method.greatest:
                status = RANK_DEFICIENT
            earlier_cond, cond = cond, sqrt(method.greatest / method.least)
            # A few isolated singular values show up as a steep rise, and cost only a few steps.
            if status != UNFINISHED or goal.most_cond < cond < min(2 * earlier_cond, 4 * T.count):
                break
        if T.count and product <= wanted * method.least or square <= goal.residual ** 2:
            status = SOLVED
        if status == SOLVED or T.count == method.most_steps:
            estimate_spectrum(T, method)
            break

        vectors.beta = beta
        run_on_columns(turn_direction, &vectors, n, method.threads)
        if method.normal:
            alpha = product / multiply_by_normal_matrix(method.normal, method.threads, p, z, sums)
        elif method.matrix:
            alpha = product / multiply_normal(&job, method.threads, p, z)
        else:
            descent.product_square = multiply_forward(method.operator, p, descent.product)
            alpha = product / descent.product_square
        if not 0 < alpha < INFINITY:
            status = RANK_DEFICIENT
            break
        if method.operator:
            method.drift += descend_by_operator(method.operator, &descent, alpha, beta, r, z)
        energy, before, vectors.alpha = energy + alpha * product, product, alpha
        product = advance(memory, &vectors, &square)
        T.alpha[T.count] = alpha
        T.beta[T.count] = beta = product / before
        T.count += 1
        poll(&work, 5e7 if method.factor else 4.0 * (method.matrix.entries if method.matrix else n))
        if method.progress and T.count % PROGRESS_STEPS == 0:
            show_progress(method.progress)
    method.reduction = sqrt(wanted / energy) if energy else 0
    rewind(memory, mark)
    return status


cdef void turn_direction(void* context, Py_ssize_t piece, Py_ssize_t worker) noexcept nogil:
    cdef Vectors v = (<Vectors*>context)[0]
    cdef Py_ssize_t j
    for j in range(piece * SUMMED_COLUMNS, min(v.method.n, (piece + 1) * SUMMED_COLUMNS)):
        v.p[j] = fma(v.beta, v.p[j], v.z[j])


cdef double advance(Workspace* memory, Vectors* v, double* square) except? -1 nogil:
    """Move by α, if it is not zero. Set z and the residual's scaled square, and return rᵀz."""
    cdef const Iteration* method = v.method
    square[0] = sum_in_order(v.sums, run_on_columns(advance_piece, v, method.n, method.threads))
    if not method.factor:
        return square[0]
    solve_completed(memory, method.factor, v.r, v.z)
    return dot(v.r, v.z, method.n)


cdef void advance_piece(void* context, Py_ssize_t piece, Py_ssize_t worker) noexcept nogil:
    cdef Vectors v = (<Vectors*>context)[0]
    cdef const double* scales = v.method.scales
    cdef Py_ssize_t j, first = piece * SUMMED_COLUMNS
    cdef Py_ssize_t count = min(v.method.n - first, <Py_ssize_t>SUMMED_COLUMNS)
    if v.alpha:
        add_scaled(v.x + first, v.alpha, v.p + first, count)
        if v.method.matrix:  # An operator has updated its own residual.
            add_scaled(v.r + first, -v.alpha, v.z + first, count)
    for j in range(first, first + count):
        v.z[j] = v.r[j] * scales[j]
    v.sums[piece] = dot(v.r + first, v.z + first, count)


cdef int show_progress(PyObject* progress) except -1 with gil:
    (<object>progress)(PROGRESS_STEPS)
    return 0


cdef void estimate_spectrum(Tridiagonal T, Iteration* method) noexcept nogil:
    if T.count:
        method.least = min(method.least, bisect_eigenvalue(T, 0))
        method.greatest = max(method.greatest, bisect_eigenvalue(T, T.count - 1))


cdef double bisect_eigenvalue(Tridiagonal T, Py_ssize_t index) noexcept nogil:
    """An eigenvalue to 2%, however small: the count below a shift comes from LDLᵀ itself.

    That is the stationary qd transform (Dhillon and Parlett 2004).
    """
    cdef double shift, s, pivot, low = -1000, high = 1000
    cdef Py_ssize_t i, below
    for _ in range(16):
        shift = exp2((low + high) / 2)
        s, below = -shift, 0
        for i in range(T.count):
            pivot = 1 / T.alpha[i] + s or DBL_MIN
            below += pivot < 0
            s = T.beta[i] / T.alpha[i] * (s / pivot) - shift
        if below > index:
            high = (low + high) / 2
        else:
            low = (low + high) / 2
    return exp2(low if index == 0 else high)


cdef void fill_random(double* z, const double* squares, Py_ssize_t n, uint32_t seed) noexcept nogil:
    """Entries from ±0.5 to ±1.5 times the lengths of their columns, with no structure."""
    cdef Py_ssize_t j
    cdef double entry
    for j in range(n):
        entry = <int32_t>next_random(&seed) / 2.0 ** 31
        z[j] = (entry + (0.5 if entry > 0 else -0.5)) * sqrt(squares[j])
