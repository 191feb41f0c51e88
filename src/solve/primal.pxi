# The routes that factor A itself, or its normal matrix. Each returns a status, and if that is
# SOLVED has filled `out` with solutions that are refined as far as the problem asks.

cdef int by_precise_cholesky(
    Workspace* memory, const Problem* problem, const Source* source, Solved* out,
) except -1 nogil:
    """The sure route: the Gram matrix and its factor in double-double, pivoted if need be."""
    cdef Summary* summary = <Summary*>take(memory, sizeof(Summary))
    cdef const dd* penalty
    cdef Source summed
    cdef int status = source.passes.summarize(memory, source, 2, summary)
    if status != SOLVED:
        return status
    scale_penalty(memory, summary, problem.ridge, source.n, &penalty)
    out.summary = summary
    if not problem.refine:  # The rows are then read only once.
        view_summary(&summed, summary, source.threads)
        source = &summed
    if source.n == 0:
        return solve_without_columns(memory, summary, 0, penalty, out)

    cdef Workspace mark = memory[0]
    cdef Pivoted pivoted
    cdef Choice choice
    factor_precisely(
        memory, summary.G, summary.G.columns, penalty, summary.error, &out.factor,
        problem.ignores_cond,
    )
    if not is_clear(&out.factor, problem.tolerance):
        rewind(memory, mark)
        pivot_summary(memory, summary, penalty, &pivoted)
        if problem.needs_gap and pivots_show_no_gap(&pivoted, problem.tolerance):
            return RANK_DEFICIENT
        choose_columns(memory, &pivoted, problem.tolerance, problem.free, &choice)
        if choice.rank < source.n:
            if problem.method == BY_CHOLESKY:
                return RANK_DEFICIENT
            return solve_deficient(
                memory, problem, source, summary, penalty, &pivoted, &choice, out
            )
        factor_precisely(memory, summary.G, summary.G.columns, penalty, summary.error, &out.factor)
    set_full_rank(out, summary.exponents, penalty)
    cdef Equations equations = equations_of(out, source)
    estimate_from_summary(memory, &equations, summary, &out.basic)
    refine(memory, &equations, &out.basic)
    return SOLVED


cdef int by_float_cholesky(
    Workspace* memory, const Problem* problem, const Source* source, int words, Solved* out,
) except -1 nogil:
    """The Gram matrix in one word or half, and its float64 factor, if refinement bears them out."""
    cdef Summary* summary = <Summary*>take(memory, sizeof(Summary))
    cdef const dd* penalty
    cdef Py_ssize_t n = source.n
    cdef Py_ssize_t* kept = take_indices(memory, n)
    cdef bint is_named = problem.method == BY_CHOLESKY
    cdef int status = source.passes.summarize(memory, source, words, summary)
    if status != SOLVED:
        return status
    scale_penalty(memory, summary, problem.ridge, n, &penalty)
    out.summary = summary
    factor_in_floats(memory, source.threads, summary, penalty, is_named, kept, &out.factor)
    cdef Factor factor = out.factor
    cdef int failure = DECLINED
    if words == HALF_WORD:
        if factor.n < n and not singles_can_drop(source, n - factor.n):
            return failure
    elif falls_steadily(&factor, KEPT_SHARE * n, source.k):
        failure = LOOKS_SINGULAR
    if not problem.refine:
        failure = ILL_CONDITIONED
        if not condition_of(&factor) < PLAIN_CHOLESKY_COND:
            return failure
    elif not factor.contraction < slowest_contraction(problem, source):
        return failure

    cdef Equations equations
    if factor.n == n:
        if not confirm_full_rank(memory, &factor, problem.tolerance):
            return failure
        set_full_rank(out, summary.exponents, penalty)
        equations = equations_of(out, source)
        estimate_from_summary(memory, &equations, summary, &out.basic)
        if not problem.refine:
            return measure_plain_rss(memory, source, out)
        refine(memory, &equations, &out.basic)
    elif penalty or not drop_float_columns(memory, problem, source, summary, &factor, kept, out):
        return failure
    return SOLVED if has_last_digits(&out.basic, &out.factor) else failure


cdef int drop_float_columns(
    Workspace* memory, const Problem* problem, const Source* source, const Summary* summary,
    const Factor* factor, const Py_ssize_t* kept, Solved* out,
) except -1 nogil:
    """Solve with a float64 factor that dropped a few columns; return whether that was done."""
    cdef Py_ssize_t n = source.n, r = factor.n
    cdef Py_ssize_t* order = take_indices(memory, n)
    if n - r > FLOAT_DROPPED_SHARE * n or not is_clear(factor, problem.tolerance):
        return False
    list_kept_first(memory, kept, r, n, order)
    if solve_on_columns(memory, problem, source, summary, NULL, order, r, factor, out) == SOLVED:
        return total_misfit(out) <= least_tolerance(problem.tolerance, 1)
    if not wants_solutions_alone(problem, source):
        return False
    return solve_bordered(memory, problem, source, summary, factor, order, out.basic, out)


cdef int measure_plain_rss(Workspace* memory, const Source* source, Solved* out) except -1 nogil:
    """Give unrefined solutions the rss that they attain."""
    cdef double* rss = take_doubles(memory, source.k)
    cdef Py_ssize_t c
    if source.k:
        source.passes.rss(memory, source, out.exponents, out.basic.X, rss)
    for c in range(source.k):
        out.basic.quality[c].rss = rss[c]
    return SOLVED


cdef int by_householder(
    Workspace* memory, const Problem* problem, const Source* source, Solved* out,
) except -1 nogil:
    """Householder QR at full rank, followed for the method "svd" by the SVD of its triangle."""
    cdef Reflected qr
    cdef SVD svd
    cdef int status = factor_by_reflections(memory, source, problem.ridge, &qr)
    if status != SOLVED:
        return status
    if problem.method == BY_SVD:
        decompose(memory, qr.factor.triangle, True, &svd)
        qr.factor.smallest, qr.factor.largest = svd.values[source.n - 1], svd.values[0]
        qr.factor.contraction = QR_ERROR * condition_of(&qr.factor)
    if not confirm_full_rank(memory, &qr.factor, problem.tolerance):
        return RANK_DEFICIENT if problem.method == BY_QR else DECLINED
    cdef const SVD* decomposed = &svd if problem.method == BY_SVD else NULL
    return solve_reflected(memory, problem, source, &qr, decomposed, out)


cdef int solve_reflected(
    Workspace* memory, const Problem* problem, const Source* source, const Reflected* qr,
    const SVD* svd, Solved* out,
) except -1 nogil:
    """Solve with a QR factor of full rank: by the `svd` of its triangle, unless that is null."""
    cdef Matrix solutions
    if svd:
        apply_pseudoinverse(memory, svd, source.n, qr.rotated, &solutions)
    else:
        scaled_copy(memory, qr.rotated, NULL, &solutions)
        solve_triangle(qr.factor.triangle, solutions.data, source.k, False)
    out.factor = qr.factor
    set_full_rank(out, qr.scales.exponents, qr.penalty)
    estimate_from_reflections(memory, qr, solutions.data, &out.basic)
    cdef Equations equations = equations_of(out, source)
    if problem.refine:
        refine(memory, &equations, &out.basic)
    elif qr.penalty:
        measure_plain_rss(memory, source, out)
    return SOLVED


cdef int by_pivoted_qr(
    Workspace* memory, const Problem* problem, const Source* source, Solved* out,
) except -1 nogil:
    """Find the rank by Householder QR in float64, which is all that a truncated SVD needs."""
    cdef Py_ssize_t m = source.m, n = source.n
    cdef bint pivots_rows = not problem.ridge and m <= DIRECT_PIVOTING_RATIO * n
    cdef Reflected qr
    cdef Matrix columns
    cdef Pivoted pivoted
    cdef Choice choice
    cdef int status
    if pivots_rows:
        require_room(source, min(m, n), n)
        status, qr.penalty = measure(memory, source, 0, &qr.scales), NULL
        if status != SOLVED:
            return status
        if m == 0:
            return solve_without_columns(memory, &qr.scales, n, NULL, out)
        pivot_rows(memory, source, &qr.scales, problem.free, &pivoted)
    else:
        status = factor_by_reflections(memory, source, problem.ridge, &qr)
        if status != SOLVED:
            return status
        if is_clear(&qr.factor, problem.tolerance) and qr.factor.contraction < problem.slowest:
            return solve_reflected(memory, problem, source, &qr, NULL, out)
        transposed_copy(memory, qr.factor.triangle, &columns)
        pivot_unit_columns(memory, columns, qr.factor.norms, problem.free, &pivoted)
    choose_columns(memory, &pivoted, problem.tolerance, problem.free, &choice)
    if choice.rank == n:
        return DECLINED
    if problem.method == BY_CHOLESKY or problem.method == BY_QR:
        if choice.rank < count_present_rows(memory, source):
            return RANK_DEFICIENT
    return solve_deficient(memory, problem, source, &qr.scales, qr.penalty, &pivoted, &choice, out)


cdef Py_ssize_t count_present_rows(Workspace* memory, const Source* source) except -1 nogil:
    """The rows whose weight is not zero."""
    cdef Py_ssize_t i, count = 0
    if not (source.weighted and source.is_viewed):
        return source.m
    cdef dd* weights = take_pairs(memory, source.m)
    source.passes.copy_responses(memory, source, NULL, weights)
    for i in range(source.m):
        count += weights[i].hi != 0
    return count


cdef int by_known_factor(
    Workspace* memory, const Problem* problem, const Source* source, Solved* out,
) except -1 nogil:
    """Solve for new responses with the factor of an earlier solve."""
    cdef Py_ssize_t n = source.n, k = source.k
    cdef int* exponents = take_ints(memory, n + k)
    cdef Summary scales
    cdef int status
    out[0] = problem.known[0]
    memcpy(exponents, out.exponents, n * sizeof(int))
    out.exponents = exponents
    if k == 0:
        new_estimate(memory, out.rank, 0, NULL, &out.basic)
        return SOLVED
    cdef bint has_precise_factor = out.rank and out.factor.R and not source.noise
    cdef dd* Z = NULL
    if has_precise_factor and out.dependence != TRUNCATED and k < LEAST_TILED_RESPONSES:
        Z = unscaled_products(memory, out, source, &scales)
    if not Z:
        status = measure(memory, source, n, &scales)
        if status != SOLVED:
            return status
    memcpy(exponents + n, scales.exponents, k * sizeof(int))

    cdef Equations equations = equations_of(out, source)
    cdef Source kept
    if out.dependence == TRUNCATED:
        solve_on_subspace(memory, &out.truncation, &equations, out.norms, &out.basic)
        return SOLVED
    if out.rank == 0:
        new_estimate(memory, out.rank, k, scales.squares, &out.basic)
        return SOLVED
    select_kept(memory, out, source, k, &kept, &equations)
    if has_precise_factor:
        if not Z:
            Z = cross_products(memory, &equations)
        substitute_columns(source.threads, &out.factor, Z, k, True, False)
        estimate_from_rotated(
            memory, &equations, Z, k, k, scales.squares, summary_error(out.rank), &out.basic
        )
    else:
        new_estimate(memory, out.rank, k, scales.squares, &out.basic)
    refine(memory, &equations, &out.basic)
    return SOLVED


cdef dd* unscaled_products(
    Workspace* memory, const Solved* solved, const Source* source, Summary* scales,
) except? NULL nogil:
    """AᵀWb for the kept columns and the `scales` of b, in one pass; or null if b needs scaling."""
    cdef Py_ssize_t i, c, n = source.n, k = source.k
    cdef const Py_ssize_t* kept = kept_columns(solved)
    cdef int* exponents = <int*>take_zeros(memory, (n + k) * sizeof(int))
    cdef double* sums = take_doubles(memory, (n + 1) * k * 3)
    cdef dd* products = take_pairs(memory, solved.rank * k)
    memcpy(exponents, solved.exponents, n * sizeof(int))
    source.passes.gradient(memory, source, exponents, NULL, k, 2, sums)
    new_summary(memory, 0, k, 2, scales)
    for c in range(k):
        scales.squares[c] = round_words(sums + 3 * (n * k + c))
        if not SMALLEST_SQUARE < scales.squares[c].hi < LARGEST_SQUARE:
            return NULL
        for i in range(solved.rank):
            products[i * k + c] = round_words(sums + 3 * ((kept[i] if kept else i) * k + c))
    return products


cdef dd* cross_products(Workspace* memory, const Equations* equations) except NULL nogil:
    """AᵀWb. It is the gradient at zero, or for many responses part of their own Gram matrix."""
    cdef const Source* source = equations.source
    cdef Py_ssize_t i, j, n = source.n, k = source.k
    cdef dd* products = take_pairs(memory, n * k)
    cdef Workspace mark = memory[0]
    cdef double* sums
    cdef Source swapped
    cdef Summary summary
    cdef int shift
    if k < LEAST_TILED_RESPONSES or source.is_sparse:
        sums = take_doubles(memory, (n + 1) * k * 3)
        source.passes.gradient(memory, source, equations.exponents, NULL, k, 2, sums)
        for i in range(n * k):
            products[i] = round_words(sums + 3 * i)
    else:
        select_columns(
            memory, source, index_range(memory, n, k), k, index_range(memory, 0, n), n, &swapped
        )
        swapped.passes.summarize(memory, &swapped, 2, &summary)
        for i in range(n):
            for j in range(k):
                shift = summary.exponents[j] - equations.exponents[n + j]
                shift += summary.exponents[k + i] - equations.exponents[i]
                products[i * k + j] = shifted(gram_entry(summary.G, j, k + i), shift)
    rewind(memory, mark)
    return products
