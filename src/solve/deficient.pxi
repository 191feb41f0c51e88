# Below full rank: by relations between the columns across a gap, or else by the truncated SVD.

cdef int solve_without_columns(
    Workspace* memory, const Summary* summary, Py_ssize_t n, const dd* penalty, Solved* out,
) except -1 nogil:
    """Solve a problem of rank 0 that has n columns. Only the summary's squares are used."""
    out.n, out.rank, out.dependence, out.penalty = n, 0, NO_COLUMNS, NULL
    out.exponents = summary.exponents
    out.norms = column_lengths(memory, summary.squares, penalty, n)
    new_estimate(memory, 0, summary.G.columns - n, summary.squares + n, &out.basic)
    return SOLVED


cdef int solve_deficient(
    Workspace* memory, const Problem* problem, const Source* source, const Summary* summary,
    const dd* penalty, const Pivoted* pivoted, const Choice* choice, Solved* out,
) except -1 nogil:
    """If the source has rows, the summary need only have their squares and exponents."""
    cdef Workspace mark = memory[0]
    cdef Py_ssize_t n = source.n
    if choice.rank == 0:
        return solve_without_columns(memory, summary, n, penalty, out)
    if choice.has_gap and sample_keeps_gap(memory, problem, source, penalty, choice):
        if solve_on_columns(
            memory, problem, source, summary, penalty, choice.order, choice.rank, NULL, out
        ) == SOLVED:
            return SOLVED
        rewind(memory, mark)
    if problem.needs_gap:
        return RANK_DEFICIENT

    cdef Equations equations = Equations(source, summary.exponents, &out.factor, penalty, NULL, 0)
    cdef Equations products = equations
    cdef Source summed
    out.n, out.rank, out.dependence = n, choice.rank, TRUNCATED
    out.exponents, out.norms, out.penalty = summary.exponents, pivoted.norms, penalty
    truncate(
        memory, pivoted, choice, summary.exponents, problem.tolerance, problem.free, &out.truncation
    )
    cdef Py_ssize_t k = source.k + problem.later_responses
    cdef bint has_few_responses = source.k and SEMINORMAL_PASSES * k < choice.rank
    if problem.rough_subspace or has_few_responses and not needs_precise_factor(problem):
        restrict_in_floats(memory, &out.truncation, out.norms, choice.largest, &out.factor)
    else:
        if summary.G.n:
            view_summary(&summed, summary, source.threads)
            products.source = &summed
        restrict_precisely(memory, &out.truncation, &products, choice.largest, &out.factor)
    solve_on_subspace(memory, &out.truncation, &equations, out.norms, &out.basic)
    return SOLVED


cdef int sample_keeps_gap(
    Workspace* memory, const Problem* problem, const Source* source, const dd* penalty,
    const Choice* choice,
) except -1 nogil:
    """Fit a few of many dropped columns. One misfit that closes the gap spares fitting the rest."""
    cdef Py_ssize_t j, r = choice.rank, d = source.n - r, n = r + GAP_SAMPLE_COLUMNS
    if choice.is_clear or d < 2 * n or penalty:
        return True
    cdef Workspace mark = memory[0]
    cdef Py_ssize_t* columns = <Py_ssize_t*>take_copy(memory, choice.order, n * sizeof(Py_ssize_t))
    cdef Source part
    cdef Summary products
    cdef Factor factor
    cdef Estimate fits
    for j in range(GAP_SAMPLE_COLUMNS):
        columns[r + j] = choice.order[r + (2 * j + 1) * d // (2 * GAP_SAMPLE_COLUMNS)]
    source.passes.select(memory, source, columns, r, GAP_SAMPLE_COLUMNS, NULL, &part)
    part.passes.summarize(memory, &part, 2, &products)
    factor_precisely(memory, products.G, n, NULL, products.error, &factor)
    cdef Equations equations = Equations(&part, products.exponents, &factor, NULL, NULL, 0)
    estimate_from_summary(memory, &equations, &products, &fits)
    refine(memory, &equations, &fits)
    cdef double* misfit = measure_misfit(memory, Regressions(&products, &equations, &fits), n - r)
    cdef bint kept = misfit_confirms_gap(memory, &factor, problem.tolerance, columns, misfit, n - r)
    rewind(memory, mark)
    return kept


cdef int solve_on_columns(
    Workspace* memory, const Problem* problem, const Source* source, const Summary* summary,
    const dd* penalty, const Py_ssize_t* order, Py_ssize_t r, const Factor* factor, Solved* out,
) except -1 nogil:
    """Solve a problem whose columns depend on the first r of `order`, whose factor may be known.

    The other columns are fitted as further responses. That shows a misfit which is too small for a
    triangle, and if it closes the gap the status is DECLINED, with all the fits in `out.basic`. So
    it is if a given `factor`, which cannot have judged the rank, has dropped too much.
    """
    cdef Py_ssize_t j, n = source.n, d = n - r, k = source.k
    cdef Py_ssize_t* chosen = index_range(memory, 0, n + k)
    cdef int* exponents = take_ints(memory, n + k)
    cdef Source reordered
    cdef Summary part
    cdef Estimate fits
    memcpy(chosen, order, n * sizeof(Py_ssize_t))
    for j in range(n + k):
        exponents[j] = summary.exponents[chosen[j]]
    source.passes.select(memory, source, chosen, r, d + k, NULL, &reordered)
    if summary.G.n and has_rows(source):
        select_entries(memory, summary, chosen, r, n + k, &part)
    else:
        reordered.passes.summarize(memory, &reordered, 2, &part)
        set_exponents(memory, &part, exponents)

    out.n, out.rank, out.dependence = n, r, RELATED
    out.exponents = summary.exponents
    out.norms = column_lengths(memory, summary.squares, penalty, n)
    out.penalty = select_penalty(memory, penalty, order, r)
    if factor:
        out.factor = factor[0]
    else:
        factor_precisely(memory, part.G, n + k, out.penalty, part.error, &out.factor)
    cdef Equations equations = Equations(&reordered, exponents, &out.factor, out.penalty, NULL, 0)
    estimate_from_summary(memory, &equations, &part, &fits)
    refine(memory, &equations, &fits)

    cdef Regressions regressions = Regressions(&part, &equations, &fits)
    cdef double* misfit = measure_misfit(memory, regressions, d)
    out.basic = fits
    if factor and length_of(misfit, d) > least_tolerance(problem.tolerance, 1):
        return DECLINED
    if not misfit_confirms_gap(memory, &out.factor, problem.tolerance, order, misfit, d):
        return DECLINED
    out.relations = Relations(r, d, NULL, order, summary.exponents, problem.free, misfit, 0, 0)
    find_relations(memory, regressions, problem.tolerance, &out.relations)
    out.basic = Estimate(r, k, take_pairs(memory, r * k), fits.quality + d, fits.final)
    copy_pairs(out.basic.X, k, fits.X + d, d + k, r, k)
    return SOLVED


cdef inline double total_misfit(const Solved* solved) noexcept nogil:
    """How far the unit columns are, in all, from the range of the matrix of lower rank."""
    if solved.dependence == RELATED:
        return length_of(solved.relations.misfit, solved.relations.d)
    return length_of(solved.truncation.misfit, solved.n) if solved.dependence == TRUNCATED else 0


cdef int expand(
    Workspace* memory, Threads threads, const Solved* solved, const dd* basic, Py_ssize_t k, dd* X,
) except -1 nogil:
    """Set X, n × k, to the solutions of least norm, from solutions in the factor's unknowns."""
    if solved.dependence == FULL_RANK:
        memcpy(X, basic, solved.n * k * sizeof(dd))
    elif solved.dependence == NO_COLUMNS:
        memset(X, 0, solved.n * k * sizeof(dd))
    elif solved.dependence == RELATED:
        least_norm(memory, &solved.relations, basic, k, X)
    else:
        expand_subspace(threads, &solved.truncation, basic, k, X)
    return 0


cdef int write_triangle(const Solved* solved, Matrix out) except -1 nogil:
    """Fill rank × n zeros with a matrix that has the singular values of A, in the user's units."""
    cdef const Relations* relations = &solved.relations
    cdef const Py_ssize_t* kept = kept_columns(solved)
    cdef Py_ssize_t i, j, p, r = solved.rank
    cdef double entry
    cdef double* row
    for i in range(r):
        row = row_of(out, i)
        if solved.dependence == TRUNCATED:
            for j in range(solved.n):
                row[j] = row_of(solved.truncation.rows, i)[j] * solved.norms[j]
        else:
            for p in range(i, r):
                entry = row_of(solved.factor.triangle, i)[p] * solved.factor.norms[p]
                row[kept[p] if kept else p] = entry
                for j in range(solved.n - r):
                    row[kept[r + j]] += entry * relations.W[p * relations.d + j].hi
        for j in range(solved.n):
            row[j] = times_power(row[j], solved.exponents[j])
    return 0
