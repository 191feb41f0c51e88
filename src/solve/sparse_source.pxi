# A large sparse matrix or an operator as a source, and its factors behind the `Factor` interface.

ctypedef struct SparseSystem:
    # What is known about the matrix. It outlives the routes that decline.
    Workspace* memory
    SparseMatrix matrix  # An operator has only n and squares of 1.
    const Operator* operator
    PyObject* progress
    double room  # the bytes that a factor may take
    Pattern pattern
    bint is_analysed, fits  # whether the fronts have been sought, and found within that room
    Tree tree
    Pins pins
    bint needs_cond  # whether κ has to be estimated, even where a bound would do

    # What the last route has made.
    SparseCholesky cholesky
    Completed completed
    Iteration iteration
    bint iterates
    double* scales  # 1/‖column‖², or 0 for a column that is held at zero
    double cond_bound  # from a diagonal block, or ∞
    bint is_bounded  # whether the factor has that in place of an estimate
    Py_ssize_t weakest_column  # where the last singular vector of the others is largest
    bint is_singular  # whether an iteration has found that, without finding the rank
    bint is_doubtful  # whether the rank is unclear, or an iteration has not converged

ctypedef struct SparseSolve:
    # One solve. It has its own copy of all that it changes, so several can run at once.
    const SparseSystem* system
    Response responses[MOST_BLOCKS]
    Iteration iteration
    Factor* factor
    const Quality* quality  # of x so far, if its goal is the last digit
    double noise  # the length of the rounding in the last gradient
    bint has_failed
    bint is_at_zero  # whether x is zero, until the first gradient
    # For an operator: how many rows b has, b − Ax at the last gradient, and the length of that x.
    Py_ssize_t response_rows
    double* residual
    double size

cdef Passes SPARSE_PASSES
SPARSE_PASSES.gradient = sparse_gradient


cdef void view_sparse(Source* out, SparseSolve* solve, Threads threads) noexcept nogil:
    cdef const SparseSystem* system = solve.system
    cdef double longest = system.matrix.longest_row
    memset(out, 0, sizeof(Source))
    out.passes, out.sparse, out.threads = &SPARSE_PASSES, solve, threads
    out.m, out.n, out.is_sparse = system.matrix.m, system.matrix.n, True
    out.entries = min(longest, 16 + 4 * sqrt(longest))  # The roundings of a long row cancel.
    out.noise = OPERATOR_ERROR if system.operator else 0


cdef int sparse_gradient(
    Workspace* memory, const Source* source, const int* exponents, const dd* X, Py_ssize_t k,
    int words, double* sums,
) except -1 nogil:
    cdef SparseSolve* solve = <SparseSolve*>source.sparse
    cdef const SparseSystem* system = solve.system
    cdef double work = 0, error = TWO_WORD_ERROR if words == 2 else THREE_WORD_ERROR
    if solve.is_at_zero:
        X, solve.is_at_zero = NULL, False
    if system.operator:
        operator_gradient(memory, solve, X, sums)
        error = U * sqrt(solve.iteration.greatest)
    else:
        sum_sparse_gradient(
            memory, &system.matrix, source.threads.count, solve.responses, X, words, sums
        )
    solve.noise = error * sqrt(sums[3 * source.n])
    return poll(&work, 10.0 * system.matrix.entries)


cdef int operator_gradient(
    Workspace* memory, SparseSolve* solve, const dd* X, double* sums,
) except -1 nogil:
    cdef Workspace mark = memory[0]
    cdef const Operator* A = solve.system.operator
    cdef Py_ssize_t j
    cdef double* x = take_doubles(memory, A.n)
    if X:
        for j in range(A.n):
            x[j] = -X[j].hi
        solve.size = length_of(x, A.n)
        multiply_forward(A, x, solve.residual)
    else:
        memset(solve.residual, 0, A.m * sizeof(double))
    add_scaled(solve.residual, 1, solve.responses[0].data, solve.response_rows)
    multiply_backward(A, solve.residual, x)
    memset(sums, 0, 3 * (A.n + 1) * sizeof(double))
    for j in range(A.n):
        sums[3 * j] = x[j]
    sums[3 * A.n] = weighted_square(A, solve.residual)
    rewind(memory, mark)
    return 0


cdef int apply_sparse_factor(Workspace* memory, void* state, dd* X) except -1 nogil:
    cdef SparseSolve* solve = <SparseSolve*>state
    if not solve.system.iterates:
        return solve_sparse(memory, &solve.system.cholesky, X)
    cdef Workspace mark = memory[0]
    cdef Py_ssize_t j, n = solve.iteration.n
    cdef double* r = take_doubles(memory, n)
    cdef double* x = <double*>take_zeros(memory, n * sizeof(double))
    cdef double square = 0
    for j in range(n):
        r[j] = X[j].hi
        square += r[j] * r[j] * solve.iteration.scales[j]

    # If the matrix may be singular, the rounding of the right-hand side cannot be solved for. An
    # iteration that tries finds the null space, and is then run again as far as it was sound.
    cdef Goal goal = Goal(iteration_goal(solve.factor), 0, 0, INFINITY, 0)
    cdef Iteration before = solve.iteration
    cdef double* spare = take_doubles(memory, n)
    cdef int status = RANK_DEFICIENT
    if solve.system.is_singular or solve.system.operator:
        goal.residual, goal.singular = max(solve.noise, U * sqrt(square)), RANK_TOL * RANK_TOL
    if solve.system.operator:  # One run goes all the way, and the next only measures what it left.
        goal.reduction = OPERATOR_ERROR / 4
        goal.error = OPERATOR_ERROR / 2 * sqrt(before.greatest) * solve.size
    elif solve.quality:
        goal.error = sufficient_error(solve)
    for _ in range(2):
        if status == RANK_DEFICIENT and not solve.has_failed:
            solve.iteration = before
            memcpy(spare, r, n * sizeof(double))
            status = run_conjugate_gradients(memory, &solve.iteration, goal, spare, x)
            goal.residual = 2 * solve.iteration.least_residual
    solve.has_failed = status != SOLVED
    if not solve.iteration.factor and solve.iteration.greatest:
        describe_iteration(&solve.iteration, solve.factor)
        solve.factor.contraction += max(solve.iteration.reduction - goal.reduction, 0)
    for j in range(n):
        X[j] = dd(x[j], 0)
    rewind(memory, mark)
    return 0


cdef double sufficient_error(const SparseSolve* solve) noexcept nogil:
    """The energy error at which a later pass has done enough for both x and rss, or else zero."""
    cdef const Quality* quality = solve.quality
    # The bound that refinement draws from it is twice as great, and has a floor besides.
    cdef double wanted = LAST_DIGIT * solve.factor.smallest * quality.size / 2.5
    if solve.iteration.factor or not wanted * quality.last_step < RSS_ERROR * quality.rss:
        return 0
    return wanted


cdef inline double iteration_goal(const Factor* factor) noexcept nogil:
    """The reduction with which two passes reach the last digit, if rounding allows."""
    return max(sqrt(SPARSE_ERROR / (3 * condition_of(factor))), U * condition_of(factor))


cdef void describe_iteration(const Iteration* iteration, Factor* factor) noexcept nogil:
    """Take the singular values from an iteration that is preconditioned by scaling alone."""
    factor.smallest, factor.largest = sqrt(iteration.least), sqrt(iteration.greatest)
    factor.contraction = iteration_goal(factor) + QR_ERROR * condition_of(factor)
    if iteration.operator:  # Its products may be rounded more coarsely than float64.
        factor.contraction = 1
    elif iteration.normal:
        factor.contraction += 4 * U * condition_of(factor) ** 2


cdef void open_solve(
    const SparseSystem* system, Threads threads, Factor* factor, SparseSolve* out,
) noexcept nogil:
    """Tie a copy of the system's factor to a new solve, with responses of zero."""
    memset(out, 0, sizeof(SparseSolve))
    out.system, out.iteration, out.factor = system, system.iteration, factor
    out.iteration.threads = threads.count
    factor.apply, factor.state = apply_sparse_factor, out


cdef int refine_sparse(
    Workspace* memory, SparseSolve* solve, Threads threads, const dd* linear, double accuracy,
    dd* X, Quality* quality,
) except -1 nogil:
    """Refine X from where it is, or from zero. Its entries for held columns do not move."""
    cdef Workspace mark = memory[0]
    cdef Source source
    view_sparse(&source, solve, threads)
    cdef Equations equations = Equations(&source, NULL, solve.factor, NULL, linear, accuracy)
    cdef Estimate estimate = Estimate(source.n, 1, X, quality, False)
    memset(quality, 0, sizeof(Quality))
    if not linear:
        solve.quality = quality
    if solve.is_at_zero:
        clear_columns(X, sizeof(dd), source.n, threads.count)
    else:
        quality.size = unit_length(X, source.n, 1, solve.factor.norms)
    reserve(memory, 56 * source.n + 16 * max(solve.system.matrix.span, source.n) + STACK_BYTES)
    if solve.system.operator:
        solve.iteration.residual = solve.residual = take_doubles(memory, source.m)
    iterate(memory, &equations, &estimate)
    quality.error += U * solve.iteration.drift * solve.factor.largest * solve.factor.smallest
    rewind(memory, mark)
    return 0
