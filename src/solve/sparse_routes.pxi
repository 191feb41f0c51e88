# The routes for large sparse matrices and operators. Each leaves a factor, and solves nothing yet.

ctypedef struct Scaling:
    const SparseSystem* system
    double* norms
    double* least_shares  # for each range, of a column's square that the diagonal block has


cdef inline SparseSystem* system_of(const Source* source) noexcept nogil:
    return <SparseSystem*>(<SparseSolve*>source.sparse).system


cdef int begin_sparse_route(
    Workspace* memory, SparseSystem* system, Threads threads, Solved* out,
) except -1 nogil:
    cdef Py_ssize_t i, n = system.matrix.n
    cdef double least = 1
    memset(out, 0, sizeof(Solved))
    system.scales = take_doubles(memory, n)
    cdef Scaling job = Scaling(
        system, take_doubles(memory, n), take_doubles(memory, count_tasks(n, SUMMED_COLUMNS))
    )
    for i in range(run_on_columns(scale_range, &job, n, threads.count)):
        least = min(least, job.least_shares[i])
    system.cond_bound = sqrt(system.matrix.longest_row / least) if least else INFINITY
    out.n = out.rank = out.factor.n = n
    out.norms = out.factor.norms = job.norms
    out.factor.smallest = out.factor.largest = 1
    system.iterates = system.is_singular = system.is_doubtful = system.is_bounded = False
    system.iteration = Iteration(
        n, &system.matrix, NULL, system.operator, NULL, 1, system.scales, NULL, system.progress,
        MOST_ITERATIONS, INFINITY, 0, 0, 0, 0,
    )
    if system.operator:
        system.iteration.matrix = NULL
    return 0


cdef void scale_range(void* context, Py_ssize_t piece, Py_ssize_t worker) noexcept nogil:
    cdef Scaling job = (<Scaling*>context)[0]
    cdef const SparseMatrix* A = &job.system.matrix
    cdef Py_ssize_t j, first = piece * SUMMED_COLUMNS, last = first + range_length(piece, A.n)
    cdef double* scales = job.system.scales
    cdef vec square, entry
    cdef double least = 0
    for j from first <= j < last by LANES:
        square = vload_first(A.squares + j, last - j)
        entry = square + is_zero_lane(square)
        vstore_first(job.norms + j, vsqrt(entry), last - j)
        vstore_first(scales + j, vkeep(splat(1) / entry, square), last - j)
    if A.diagonal and A.block_count > 1 and not job.system.needs_cond:
        least = 1
        for j in range(first, last):
            least = min(least, weight_of(A.diagonal, j) * A.diagonal.values[j] ** 2 * scales[j])
    job.least_shares[piece] = least


cdef void adopt_bound(SparseSystem* system, double* smallest, double* largest) noexcept nogil:
    """Take bounds for the extreme singular values of the unit columns.

    Further rows lower none, so the least entry of a diagonal block, such as a ridge, is below them
    all. By Cauchy's inequality none is above the root of the number of entries in a row.
    """
    system.is_bounded, largest[0] = True, sqrt(system.matrix.longest_row)
    smallest[0] = largest[0] / system.cond_bound


cdef int probe(Workspace* memory, SparseSystem* system, Threads threads, Goal goal) except -1 nogil:
    """Iterate on a random right-hand side, to find the least eigenvalue; return a status.

    A real one may hardly excite a small singular value, and an iteration would then stop without
    it. A random one has a part near 1 along every vector, so none hides once the residual is small.
    """
    cdef Workspace mark = memory[0]
    cdef Py_ssize_t n = system.matrix.n
    cdef double* z = take_doubles(memory, n)
    fill_random(z, system.matrix.squares, n, 1)
    system.iteration.threads = threads.count
    cdef int status = run_conjugate_gradients(
        memory, &system.iteration, goal, z, take_doubles(memory, n)
    )
    rewind(memory, mark)
    if system.iteration.least < goal.singular * system.iteration.greatest:
        return RANK_DEFICIENT  # The very last steps may be the ones that show it.
    return status


cdef inline bint has_few_sparse_rows(const SparseMatrix* A) noexcept nogil:
    """Whether its shape alone shows that the columns are dependent."""
    return A.m < A.filled_columns


cdef int probe_against_factor(
    Workspace* memory, const Problem* problem, const Source* source, bint is_last, double singular,
) except -1 nogil:
    """Probe; unless this is the last route, leave it unfinished once a factor looks quicker."""
    cdef SparseSystem* system = system_of(source)
    cdef Goal goal = Goal(0, PROBE_RESIDUAL, singular, INFINITY, 0)
    cdef double likely = INFINITY if is_last else affordable_steps(problem, system, False)
    cdef double smallest, largest
    if system.cond_bound < min(ITERATION_BOUNDED_COND, likely / STEPS_PER_COND, singular ** -0.5):
        adopt_bound(system, &smallest, &largest)
        system.iteration.least, system.iteration.greatest = smallest ** 2, largest ** 2
        return SOLVED
    cdef bint is_wide = has_few_sparse_rows(&system.matrix)
    if is_last:
        return RANK_DEFICIENT if is_wide else probe(memory, system, source.threads, goal)
    cdef int status = UNFINISHED
    goal.most_cond = likely / STEPS_PER_COND
    system.iteration.most_steps = <Py_ssize_t>min(likely / 2, MOST_ITERATIONS)
    if goal.most_cond > 1:
        status = probe(memory, system, source.threads, goal)
    if status != UNFINISHED:
        return status

    analyse(system)
    cdef double steps = affordable_steps(problem, system, True)
    if not system.fits or steps < PROBE_SHARE * likely:
        return UNFINISHED
    if is_wide and steps > MOST_ITERATIONS:  # A probe could show no more than the shape.
        return RANK_DEFICIENT
    goal.most_cond = INFINITY
    system.iteration.most_steps = <Py_ssize_t>min(steps / PROBE_SHARE, MOST_ITERATIONS)
    return probe(memory, system, source.threads, goal)


cdef int probe_cheaply(
    Workspace* memory, const Problem* problem, const Source* source, bint is_last,
) except -1 nogil:
    """Probe with the normal matrix if the rows are short, and with A if that does not serve."""
    cdef SparseSystem* system = system_of(source)
    cdef const Pattern* pattern = &system.pattern
    cdef Workspace mark = memory[0]
    cdef Iteration before = system.iteration
    cdef double singular = greatest_tolerance(problem.tolerance, 1) ** 2
    cdef double most = min(SHORT_ROW_ENTRIES * system.matrix.entries, 2.0 ** 30, system.room / 16)
    cdef int status = RANK_DEFICIENT
    if pattern.products <= most and not (pattern.long_count or has_few_sparse_rows(&system.matrix)):
        system.iteration.normal = form_normal_matrix(memory, &system.matrix)
        status = probe_against_factor(
            memory, problem, source, is_last, max(singular, NORMAL_MATRIX_COND ** -2)
        )
    if status != RANK_DEFICIENT:
        return status
    rewind(memory, mark)
    system.iteration = before
    system.iteration.matrix = with_sorted_rows(memory, &system.matrix)
    return probe_against_factor(memory, problem, source, is_last, singular)


cdef int by_iteration(
    Workspace* memory, const Problem* problem, const Source* source, bint is_last, Solved* out,
) except -1 nogil:
    """Iterate with scaling alone. Unless this is the last route, decline if a factor is quicker."""
    cdef SparseSystem* system = system_of(source)
    begin_sparse_route(memory, system, source.threads, out)
    system.iterates = True
    if system.operator:  # Products in float64 could not tell a small singular value from zero.
        return SOLVED

    cdef int status = probe_cheaply(memory, problem, source, is_last)
    if status == UNFINISHED and not is_last:
        return DECLINED

    system.iteration.most_steps, system.is_doubtful = MOST_ITERATIONS, status == UNFINISHED
    if status == RANK_DEFICIENT:  # The solves will show the least eigenvalue that is not zero.
        system.is_singular, system.iteration.least, system.iteration.greatest = True, INFINITY, 0
    if system.iteration.greatest:
        describe_iteration(&system.iteration, &out.factor)
    return SOLVED


cdef int analyse(SparseSystem* system) except -1 nogil:
    """Order the columns and find the fronts, unless the factor would not fit."""
    if system.is_analysed:
        return 0
    cdef Workspace scratch = workspace_in(NULL, 0)
    cdef const SparseMatrix* A = &system.matrix
    cdef double most_entries = min(system.room / sizeof(double), MOST_FACTOR_ENTRIES)
    cdef Py_ssize_t room = <Py_ssize_t>min(system.pattern.products, A.n ** 2.0, most_entries)
    cdef Incidence incidence
    cdef Graph graph
    cdef Elimination elimination
    system.is_analysed = True
    try:
        find_incidence(&scratch, A, system.pattern.longest, &incidence)
        system.fits = find_graph(&scratch, A, &incidence, room, &graph)
        if system.fits:
            system.fits = order_by_degree(&scratch, graph, A.n, most_entries, &elimination)
        if system.fits:
            build_tree(
                system.memory, &scratch, A, system.pattern.longest, &incidence, &elimination,
                &system.tree,
            )
    finally:
        close_workspace(&scratch)
    return 0


cdef int by_sparse_cholesky(
    Workspace* memory, const Problem* problem, const Source* source, bint banded, bint precise,
    Solved* out,
) except -1 nogil:
    """A direct factor. In double-double it is the last word, even if the rank stays in doubt."""
    cdef SparseSystem* system = system_of(source)
    cdef Workspace mark = memory[0]
    cdef double entries = <double>system.matrix.n * system.pattern.band_width
    if not banded:
        analyse(system)
        if not system.fits:
            return DECLINED
        entries = system.tree.entries + 2 * system.tree.widest ** 2.0
    if entries * entry_bytes(precise) > system.room:
        return DECLINED
    if not precise:
        if try_sparse_factor(memory, problem, source, banded, False, SPARSE_FLOAT_PIVOT, out):
            return SOLVED
        return DECLINED
    if try_sparse_factor(memory, problem, source, banded, True, 0, out):
        return SOLVED
    rewind(memory, mark)
    if try_sparse_factor(memory, problem, source, banded, True, NOISY_PIVOT, out):
        return SOLVED
    if pin_weak_columns(memory, mark, problem, source, banded, out):
        return SOLVED
    if not problem.tolerance.most:
        system.is_doubtful = True
        return SOLVED

    # No gap shows that columns differ only by their rounding, so short floats are solved as stored.
    cdef Problem as_stored = problem[0]
    as_stored.tolerance = uniform_tolerance(problem.tolerance.relative, 0)
    rewind(memory, mark)
    return by_sparse_cholesky(memory, &as_stored, source, banded, True, out)


cdef int pin_weak_columns(
    Workspace* memory, Workspace mark, const Problem* problem, const Source* source, bint banded,
    Solved* out,
) except -1 nogil:
    """Drop the largest entry of each nearly null vector in turn (Foster 1986), and factor again.

    No pivot shows such a vector if it is tiny in the last columns, as a rotation about them is.
    Returns whether that ends at a gap in the singular values.
    """
    cdef SparseSystem* system = system_of(source)
    cdef const Factor* factor = &out.factor
    cdef double weakest
    while system.pins.count < MOST_PINS:
        weakest = factor.smallest
        if weakest > 2 * greatest_tolerance(problem.tolerance, factor.largest):
            break
        system.pins.columns[system.pins.count] = system.weakest_column
        system.pins.count += 1
        rewind(memory, mark)
        if try_sparse_factor(memory, problem, source, banded, True, NOISY_PIVOT, out):
            if factor.smallest > PINNED_GAP * weakest:
                return True
    system.pins.count = 0
    return False


cdef int try_sparse_factor(
    Workspace* memory, const Problem* problem, const Source* source, bint banded, bint precise,
    double floor, Solved* out,
) except -1 nogil:
    """Factor with a floor for the pivots; return whether the result is sure to refine."""
    cdef SparseSystem* system = system_of(source)
    cdef Factor* factor = &out.factor
    cdef double epsilon, tolerance = greatest_tolerance(problem.tolerance, 1)
    begin_sparse_route(memory, system, source.threads, out)
    factor_sparse(
        memory, &system.matrix, &system.pattern, NULL if banded else &system.tree, source.threads,
        precise, max(floor, tolerance * tolerance), &system.pins, &system.cholesky,
    )
    epsilon = summary_error(system.cholesky.width) if precise else FLOAT_SUMMARY_ERROR
    if bound_suffices(problem, system, epsilon):
        adopt_bound(system, &factor.smallest, &factor.largest)
        factor.contraction = epsilon * system.cond_bound ** 2
        return True
    cdef bint is_sure = hold_dropped_columns(memory, system, source.threads, tolerance)
    estimate_sparse_extremes(memory, system, source.threads, factor)
    if system.iterates:
        factor.contraction = iteration_goal(factor) + QR_ERROR * condition_of(factor)
    else:
        factor.contraction = epsilon * condition_of(factor) ** 2
    if not (precise or factor.contraction < problem.slowest):
        return False
    is_sure &= factor.smallest > 2 * greatest_tolerance(problem.tolerance, factor.largest)
    return is_sure and held_columns_depend(memory, system, source.threads, factor[0], tolerance)


cdef bint bound_suffices(
    const Problem* problem, const SparseSystem* system, double epsilon,
) noexcept nogil:
    """Whether the bound on κ shows that a factor has dropped no column, and refines quickly."""
    cdef double cond = system.cond_bound
    return (
        cond < FACTOR_BOUNDED_COND and not system.pattern.long_count
        and epsilon * cond * cond < problem.slowest
        and 2 * greatest_tolerance(problem.tolerance, 1) * cond < 1
    )


cdef int hold_dropped_columns(
    Workspace* memory, SparseSystem* system, Threads threads, double tolerance,
) except -1 nogil:
    """Hold at zero the columns that the factor has dropped, but for those that long rows determine.

    With long rows the factor only preconditions an iteration. Returns whether that converges.
    """
    cdef Py_ssize_t* revived = take_indices(memory, system.pattern.long_count)
    cdef Workspace mark = memory[0]
    cdef double** diagonal = find_diagonal(memory, &system.cholesky)
    cdef Py_ssize_t j, count = 0, n = system.matrix.n
    cdef Py_ssize_t* dropped = take_indices(memory, n)
    for j in range(n):
        if system.scales[j] and diagonal[position_of(&system.cholesky, j)][0] == 0:
            dropped[count], system.scales[j] = j, 0
            count += 1
    system.iterates = system.pattern.long_count > 0
    if system.iterates and count:
        count = revive_columns(memory, system, diagonal, dropped, count, tolerance, revived)
    rewind(memory, mark)
    if not system.iterates:
        return True
    system.completed = Completed(
        &system.cholesky, &system.matrix, &system.pattern, revived,
        system.pattern.long_count + count, NULL,
    )
    system.iteration.factor, system.iteration.most_steps = &system.completed, LONG_ROW_STEPS
    if not complete_factor(memory, &system.completed):
        return False
    return probe(memory, system, threads, Goal(0, PROBE_RESIDUAL, 0, INFINITY, 0)) == SOLVED


cdef Py_ssize_t revive_columns(
    Workspace* memory, SparseSystem* system, double** diagonal, const Py_ssize_t* dropped,
    Py_ssize_t count, double tolerance, Py_ssize_t* revived,
) except -1 nogil:
    """Give a pivot to the dropped columns whose null vectors the long rows D see best.

    With a pivot for every dropped column j, the factor F has F⁻¹eⱼ as a null vector of the other
    rows. So entry j of F⁻¹dᵀ is the product of that vector with a long row d. Lists those
    columns in `revived`, and returns their count.
    """
    cdef const SparseMatrix* A = &system.matrix
    cdef Py_ssize_t i, j, p, at, rank, q = system.pattern.long_count
    cdef Py_ssize_t* order = take_indices(memory, count)
    cdef dd* d = take_pairs(memory, A.n)
    cdef const SparseBlock* block
    cdef Matrix products
    new_matrix(memory, count, q, &products)
    for i in range(count):
        diagonal[position_of(&system.cholesky, dropped[i])][0] = lent_diagonal(A, dropped[i])
    for p in range(q):
        block, i = &A.blocks[system.pattern.long_rows[p].block], system.pattern.long_rows[p].row
        memset(d, 0, A.n * sizeof(dd))
        for at in range(block.starts[i], block.starts[i + 1]):
            d[block.columns[at]].hi = block.values[at]
        solve_sparse(memory, &system.cholesky, d)
        for j in range(count):
            at = dropped[j]
            row_of(products, j)[p] = d[at].hi * sqrt(A.squares[at] * weight_of(block, i))
    cdef double noise = tolerance if system.cholesky.precise else sqrt(SPARSE_FLOAT_PIVOT)
    noise = max(noise, RANK_TOL * length_of(products.data, count * q))
    rank = pivot_columns(memory, products, noise, order)
    for i in range(count):
        j = dropped[order[i]]
        if i < rank:
            revived[i], system.scales[j] = j, 1 / A.squares[j]
        else:
            diagonal[position_of(&system.cholesky, j)][0] = 0
    return rank


cdef double estimate_sparse_norm(
    Workspace* memory, const SparseSystem* system, Threads threads, const double* start, double* y,
) except -1 nogil:
    """σ_max of the unit columns. It lies between 1 and the root of the entries in a row."""
    cdef Py_ssize_t j, n = system.matrix.n
    cdef bint is_band = not (system.cholesky.tree or system.iterates)
    if is_band and system.matrix.longest_row <= 4:
        return sqrt(max(1, system.matrix.longest_row))
    cdef Workspace mark = memory[0]
    cdef double* z = <double*>take_copy(memory, start, n * sizeof(double))
    cdef double energy = 0
    cdef SparsePass job
    open_sparse_pass(memory, &system.matrix, 2, &job)
    for _ in range(1 if is_band else SPARSE_POWER_STEPS):
        for j in range(n):
            y[j] = z[j] * system.scales[j]
        energy = multiply_normal(&job, threads.count, y, z)
    for j in range(n):
        y[j] = z[j] * system.scales[j]
    cdef double largest = max(1, sqrt(dot(y, z, n) / energy)) if energy else 1
    rewind(memory, mark)
    return largest


cdef int estimate_sparse_extremes(
    Workspace* memory, SparseSystem* system, Threads threads, Factor* out,
) except -1 nogil:
    """The extreme singular values of the unit columns that are not held, by the power method."""
    cdef Workspace mark = memory[0]
    cdef Py_ssize_t j, n = system.matrix.n
    cdef const double* scales = system.scales
    cdef const double* squares = system.matrix.squares
    cdef double* z = take_doubles(memory, n)
    cdef double* y = take_doubles(memory, n)
    cdef double length = 0, energy = 0
    cdef Iteration iteration = system.iteration
    fill_random(z, squares, n, 2)
    out.largest = estimate_sparse_norm(memory, system, threads, z, y)
    for j in range(n):
        length += z[j] * z[j] * scales[j]
    for _ in range(SPARSE_POWER_STEPS):
        if system.iterates:
            run_conjugate_gradients(memory, &iteration, Goal(1e-3, 0, 0, INFINITY, 0), z, y)
        else:
            solve_sparse(memory, &system.cholesky, <double*>memcpy(y, z, n * sizeof(double)))
        for j in range(n):
            z[j] = y[j] * squares[j]
        energy, length = length, dot(y, z, n)
    out.smallest = min(1, sqrt(sqrt(energy / length))) if length else 1
    if not 0 <= length < INFINITY:  # The inverse of a spoilt band can grow from row to row.
        out.smallest = U * U
    system.weakest_column, energy = 0, 0
    for j in range(n):
        if y[j] * z[j] > energy:
            system.weakest_column, energy = j, y[j] * z[j]
    rewind(memory, mark)
    return 0


cdef int held_columns_depend(
    Workspace* memory, const SparseSystem* system, Threads threads, Factor factor, double tolerance,
) except -1 nogil:
    """Whether the other columns fit a random combination of the held ones, to the tolerance."""
    cdef Workspace mark = memory[0]
    cdef Py_ssize_t j, n = system.matrix.n
    cdef const double* squares = system.matrix.squares
    cdef bint has_held = False
    for j in range(n):
        has_held |= squares[j] != 0 and system.scales[j] == 0
    if not has_held:
        return True
    cdef double* z = take_doubles(memory, n)
    cdef dd* X = take_pairs(memory, n)
    cdef SparseSolve solve
    cdef Quality quality
    fill_random(z, squares, n, 4)
    for j in range(n):
        X[j] = dd(z[j] / squares[j] if squares[j] and not system.scales[j] else 0, 0)
    open_solve(system, threads, &factor, &solve)
    refine_sparse(memory, &solve, threads, NULL, 0, X, &quality)
    rewind(memory, mark)
    return sqrt(quality.rss) <= max(tolerance, 4 * U * quality.size) * factor.largest


cdef double affordable_steps(
    const Problem* problem, const SparseSystem* system, bint is_analysed,
) noexcept nogil:
    """The steps of an iteration that take as long as a factor does, or is likely to."""
    cdef const SparseMatrix* A = &system.matrix
    cdef double work = ANALYSIS_COST * min(system.pattern.products, A.n ** 2.0)
    cdef double step = ITERATION_COST * (A.entries + A.m + A.span + A.n)
    if system.iteration.normal:
        step = normal_step_cost(system.iteration.normal)
        # A grid has up to two products for each entry. More come from repeats, which add no fill.
        work = min(work, ANALYSIS_COST * 2 * count_normal_entries(system.iteration.normal))
    cdef double dense = DENSE_PRODUCT_COST * system.pattern.products
    dense += A.n ** 2.0 * (DENSE_ENTRY_COST + DENSE_FRONT_COST * A.n / 6)
    if not has_few_sparse_rows(A):  # A factor may need many tries to drop so many columns.
        work = min(work, dense)
    if is_analysed:
        work = FRONT_COST * system.tree.work
    return work / (step + STEP_FIXED_COST) / max(1, problem.later_responses)
