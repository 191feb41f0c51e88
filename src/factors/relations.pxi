# Dependent columns: how each dropped one follows from the kept ones.
#
# Projecting out null vectors from an SVD loses every digit when units differ widely. Here each
# dropped column is regressed on the kept ones instead, which gives relations that are accurate
# entry by entry, with exact zeros.

ctypedef struct Relations:
    # A[:, dropped] ≈ A[:, kept]·W for the scaled columns.
    Py_ssize_t r, d
    dd* W  # r × d
    const Py_ssize_t* order  # the kept columns, then the dropped ones
    const int* exponents  # of the columns, in their own order
    Py_ssize_t free  # This many leading columns of A are left out of the norm.
    double* misfit  # how far each dropped unit column is from the range of the kept; 0 if in it
    double noise  # An entry that cancels to this share in an exchange is zero.
    double error  # an estimate of the relative error of the entries of W

ctypedef struct Regressions:
    # The fits of the dropped columns, which are the first responses, to the kept ones.
    const Summary* summary
    const Equations* equations
    const Estimate* estimate


cdef inline double dropped_length(Regressions fits, Py_ssize_t j) noexcept nogil:
    return sqrt(fits.summary.squares[fits.estimate.n + j].hi) or 1


cdef inline bint is_exact_relation(Regressions fits, Py_ssize_t j) noexcept nogil:
    cdef const Quality* quality = fits.estimate.quality + j
    return fits.estimate.final and sqrt(quality.rss) <= 4 * quality.error


cdef double* measure_misfit(Workspace* memory, Regressions fits, Py_ssize_t d) except NULL nogil:
    cdef double* misfit = <double*>take_zeros(memory, d * sizeof(double))
    cdef Py_ssize_t j
    for j in range(d):
        if not is_exact_relation(fits, j):
            misfit[j] = sqrt(fits.estimate.quality[j].rss) / dropped_length(fits, j)
    return misfit


cdef int find_relations(
    Workspace* memory, Regressions fits, Tolerance tolerance, Relations* out,
) except -1 nogil:
    """Complete relations that have their order and misfit, from the regressions.

    Terms at the level of a relation's own noise are removed. A change of units would magnify them.
    """
    cdef const Factor* factor = fits.equations.factor
    cdef Py_ssize_t j, r = out.r, d = out.d
    cdef double limit, own
    out.W, out.noise, out.error = take_pairs(memory, r * d), EXACT_RELATION_NOISE, 0
    copy_pairs(out.W, d, fits.estimate.X, fits.estimate.k, r, d)
    cdef Workspace mark = memory[0]
    cdef const double* spread = NULL
    for j in range(d):
        limit = 4 * fits.estimate.quality[j].error
        if not is_exact_relation(fits, j):
            own = column_tolerance(tolerance, out.order[r + j], factor.largest)
            out.noise = max(out.noise, own)
            limit = min(4 * max(out.misfit[j], sqrt(summary_error(r))), own)
            limit *= dropped_length(fits, j)
        if not spread and has_doubtful_terms(factor, out.W + j, d, limit):
            spread = inverse_row_norms(memory, factor)
        remove_small_terms(memory, fits, j, spread, limit, out)
        out.error = max(out.error, relation_error(fits, out, j))
    rewind(memory, mark)
    return 0


cdef bint has_doubtful_terms(
    const Factor* factor, const dd* w, Py_ssize_t step, double limit,
) noexcept nogil:
    """Whether it takes the spreads to judge a relation. They lie from 1 to 1/σ_min."""
    cdef Py_ssize_t i
    for i in range(factor.n):
        if limit < fabs(w[i * step].hi) * factor.norms[i] <= RANK_MARGIN * limit / factor.smallest:
            return True
    return False


cdef int remove_small_terms(
    Workspace* memory, Regressions fits, Py_ssize_t j, const double* spread, double limit,
    Relations* out,
) except -1 nogil:
    """Zero each term of relation j without which its residual would grow by less than `limit`.

    That growth, in quadrature, is the coefficient over its `spread`. Unless those terms were zeros
    anyway, the others are fitted again.
    """
    cdef Workspace mark = memory[0]
    cdef Py_ssize_t i, r = out.r, d = out.d
    cdef const double* norms = fits.equations.factor.norms
    cdef char* needed = <char*>take(memory, r)
    cdef dd* w = out.W + j
    cdef double removed = 0
    for i in range(r):
        needed[i] = fabs(w[i * d].hi) > limit * (spread[i] if spread else 1 / norms[i])
        if not needed[i]:
            removed = max(removed, fabs(w[i * d].hi) * norms[i])
            w[i * d] = dd(0, 0)
    cdef bint is_noise = removed > EXACT_ZERO * dropped_length(fits, j)
    if is_noise and fits.summary.error < U and not is_exact_relation(fits, j):
        refit_relation(memory, fits, j, needed, limit, w, d)
    rewind(memory, mark)
    return 0


cdef int refit_relation(
    Workspace* memory, Regressions fits, Py_ssize_t j, char* support, double limit, dd* w,
    Py_ssize_t step,
) except -1 nogil:
    """Fit dropped column j on its `support`, if the fit survives the loss of the other terms.

    Otherwise terms go one at a time, since two nearly parallel columns can each stand in for the
    other.
    """
    cdef Workspace mark = memory[0]
    cdef Py_ssize_t r = fits.estimate.n
    cdef Factor factor
    cdef bint is_settled = fit_on_support(memory, fits, j, support, w, step, &factor) <= limit ** 2
    if not is_settled:
        memset(support, True, r)
        fit_on_support(memory, fits, j, support, w, step, &factor)
    while not is_settled:
        is_settled = not remove_weakest(memory, &factor, w, step, limit, support)
        rewind(memory, mark)
        if not is_settled:
            fit_on_support(memory, fits, j, support, w, step, &factor)
    rewind(memory, mark)
    return 0


cdef double fit_on_support(
    Workspace* memory, Regressions fits, Py_ssize_t j, const char* support, dd* w, Py_ssize_t step,
    Factor* factor,
) except -1 nogil:
    """Set w to the fit and `factor` to that of its terms; return its rss."""
    cdef Py_ssize_t i, count = 0, r = fits.estimate.n
    cdef Py_ssize_t* chosen = take_indices(memory, r + 1)
    for i in range(r):
        w[i * step], chosen[count] = dd(0, 0), i
        count += support[i]
    chosen[count], factor.n = r + j, count
    if not count:
        return fits.summary.squares[r + j].hi
    cdef Equations equations = fits.equations[0]
    cdef Summary part
    cdef Estimate fit
    select_entries(memory, fits.summary, chosen, count, count + 1, &part)
    equations.factor = factor
    equations.penalty = select_penalty(memory, equations.penalty, chosen, count)
    factor_precisely(memory, part.G, count + 1, equations.penalty, part.error, factor)
    estimate_from_summary(memory, &equations, &part, &fit)
    for i in range(count):
        w[chosen[i] * step] = fit.X[i]
    return fit.quality.rss


cdef int remove_weakest(
    Workspace* memory, const Factor* factor, const dd* w, Py_ssize_t step, double limit,
    char* support,
) except -1 nogil:
    """Take terms out of the `support`, the weakest first, while one contributes at most `limit`.

    Returns whether any went. With the rows of R⁻¹ as spreads, losing a term projects its row out
    of the others, in O(n²) where a new factor would take O(n³). That is done in float64, so it ends
    before its rounding could decide, and the caller fits again.
    """
    cdef Py_ssize_t i, p, at = 0, n = factor.n, left = factor.n
    cdef Py_ssize_t* terms = take_indices(memory, n)
    cdef double* x = take_doubles(memory, n)
    cdef double* squares = take_doubles(memory, n)
    cdef double* noise = take_doubles(memory, n)
    cdef double share, work = 0
    cdef Matrix spreads
    new_matrix(memory, n, n, &spreads)
    for i in range(n):
        row_of(spreads, i)[i] = 1
    if n:
        solve_triangle(first_rows(factor.triangle, n), spreads.data, n, True)
    for i in range(n):
        while not support[at]:
            at += 1
        terms[i], x[i] = at, w[at * step].hi * factor.norms[i]
        squares[i] = dot(row_of(spreads, i), row_of(spreads, i), n)
        noise[i], at = SWEPT_SHARE * SWEPT_SHARE * squares[i], at + 1
    while left:
        p = 0
        for i in range(left):
            if x[i] * x[i] * squares[p] < x[p] * x[p] * squares[i]:
                p = i
        if not (x[p] * x[p] <= limit * limit * squares[p] and squares[p] > noise[p]):
            break
        support[terms[p]], left = False, left - 1
        for i in range(left + 1):
            if i != p:
                share = dot(row_of(spreads, i), row_of(spreads, p), n) / squares[p]
                add_scaled(row_of(spreads, i), -share, row_of(spreads, p), n)
                x[i] -= share * x[p]
                squares[i] = dot(row_of(spreads, i), row_of(spreads, i), n)
        memmove(row_of(spreads, p), row_of(spreads, left), n * sizeof(double))
        terms[p], x[p], squares[p], noise[p] = terms[left], x[left], squares[left], noise[left]
        poll(&work, 3 * n * left)
    return left < n


cdef const dd* select_penalty(
    Workspace* memory, const dd* penalty, const Py_ssize_t* chosen, Py_ssize_t count,
) except? NULL nogil:
    if not penalty:
        return NULL
    cdef dd* selected = take_pairs(memory, count)
    cdef Py_ssize_t i
    for i in range(count):
        selected[i] = penalty[chosen[i]]
    return selected


cdef double relation_error(
    Regressions fits, const Relations* relations, Py_ssize_t j,
) noexcept nogil:
    """The error of the regression relative to its least term, plus what was removed from it."""
    cdef const Factor* factor = fits.equations.factor
    cdef Py_ssize_t i
    cdef double least = INFINITY, removed = 0
    cdef dd term
    for i in range(relations.r):
        term = relations.W[i * relations.d + j]
        least = min(least, fabs(term.hi) * factor.norms[i] or INFINITY)
        term = add(term, negate(fits.estimate.X[i * fits.estimate.k + j]))
        removed += (term.hi * factor.norms[i]) ** 2
    cdef double error = fits.estimate.quality[j].error / factor.smallest
    return error / least + sqrt(removed) / dropped_length(fits, j)


cdef bint moves_fit(
    const Relations* relations, const double* norms, const dd* x, Py_ssize_t step, double rss,
) noexcept nogil:
    """Whether x may fit otherwise than the solution on the kept columns, whose rss is given."""
    cdef Py_ssize_t j, column
    cdef double moved = 0
    for j in range(relations.d):
        column = relations.order[relations.r + j]
        moved += fabs(x[column * step].hi) * relations.misfit[j] * norms[column]
    return moved > RSS_DRIFT * sqrt(rss)
