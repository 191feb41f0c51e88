# The problem restricted to the subspace x = Zc of a truncated SVD, and refined there. The fit is
# then an orthogonal projection of b, whatever the errors of the singular vectors.
#
# The columns of AZ are not scaled again. So the factor's `smallest` estimates σ_min of A on the
# span of Z, and its `largest` is σ_max of A.

cdef inline double product_error(const Source* source) noexcept nogil:
    """The relative error of a source's products with AᵀWA."""
    return summary_error(source.n) + source.noise if has_rows(source) else source.summary.error


cdef int finish_restricted(Workspace* memory, double largest, Factor* out) except -1 nogil:
    cdef Py_ssize_t j
    for j in range(out.n):
        out.norms[j] = 1
    estimate_triangle(memory, out.triangle, &out.smallest, &out.largest)
    out.largest = largest
    return 0


cdef int restrict_in_floats(
    Workspace* memory, const Truncation* truncation, const double* norms, double largest,
    Factor* out,
) except -1 nogil:
    """The factor of AZ that the SVD gives. A solve with it takes about six passes.

    It is diagonal but for an intercept's row, as the centred columns of AZ are orthogonal.
    """
    cdef Matrix rows = truncation.rows
    cdef Py_ssize_t i, j, r = rows.rows, n = rows.columns
    cdef double* z = take_doubles(memory, n)
    out.n, out.R, out.apply, out.norms = r, NULL, NULL, take_doubles(memory, r)
    new_matrix(memory, r, r, &out.triangle)
    for i in range(r):
        for j in range(n):
            z[j] = truncation.basis[i * n + j].hi * norms[j]
        row_of(out.triangle, i)[i] = dot(row_of(rows, i), z, n)
        if truncation.free:
            row_of(out.triangle, 0)[i] = dot(row_of(rows, 0), z, n)
    finish_restricted(memory, largest, out)
    out.contraction = QR_ERROR * condition_of(out)
    return 0


cdef int restrict_precisely(
    Workspace* memory, const Truncation* truncation, const Equations* equations, double largest,
    Factor* out,
) except -1 nogil:
    """The factor of Zᵀ(AᵀWA + penalty)Z, for the price of a pass with r responses."""
    cdef Py_ssize_t i, j, r = truncation.rows.rows, n = truncation.rows.columns
    cdef dd* G = <dd*>take_zeros(memory, r * r * sizeof(dd))
    cdef Workspace mark = memory[0]
    cdef dd* Z = transposed_pairs(memory, truncation.basis, r, n)
    cdef dd* descent = take_pairs(memory, n * r)
    cdef double* sums = take_doubles(memory, (n + 1) * r * 3)
    cdef Source alone
    select_columns(memory, equations.source, NULL, n, NULL, 0, &alone)
    alone.passes.gradient(memory, &alone, equations.exponents, Z, r, 2, sums)
    form_gradient(equations, Z, 0, n, r, sums, descent)
    subtract_product_of(alone.threads, G, truncation.basis, False, descent, r, n, r)
    rewind(memory, mark)
    factor_precisely(memory, Gram(&G.hi, r, r, 2, 0, 1), r, NULL, 0, out)
    for i in range(r):
        for j in range(i, r):
            row_of(out.triangle, i)[j] *= out.norms[j]
    finish_restricted(memory, largest, out)
    out.contraction = product_error(equations.source) * condition_of(out) ** 2
    return 0


cdef int expand_subspace(
    Threads threads, const Truncation* truncation, const dd* c, Py_ssize_t k, dd* X,
) except -1 nogil:
    """X = Zc."""
    cdef Py_ssize_t r = truncation.rows.rows, n = truncation.rows.columns
    memset(X, 0, n * k * sizeof(dd))
    subtract_product_of(threads, X, truncation.basis, True, c, n, r, k)
    negate_all(X, n * k)
    return 0


cdef int solve_on_subspace(
    Workspace* memory, const Truncation* truncation, const Equations* equations,
    const double* norms, Estimate* out,
) except -1 nogil:
    """The coefficients c for the responses of a source, with their rss and errors.

    These are the corrected seminormal equations (Björck 1987), iterated from zero until the
    corrections no longer halve, or move the fit by less than the rounding of x would.
    """
    cdef const Source* source = equations.source
    cdef const Factor* factor = equations.factor
    cdef Py_ssize_t c, r = factor.n, n = source.n, k = source.k
    new_estimate(memory, r, k, NULL, out)
    cdef Workspace mark = memory[0]
    cdef dd* Z = transposed_pairs(memory, truncation.basis, r, n)
    cdef dd* X = <dd*>take_zeros(memory, n * k * sizeof(dd))
    cdef const dd* current = NULL if has_rows(source) else X  # A null X spares the residuals.
    cdef dd* g = take_pairs(memory, n * k)
    cdef double* sums = take_doubles(memory, (n + 1) * k * 3)
    cdef char* done = <char*>take_zeros(memory, k)
    cdef Quality* quality
    cdef double error
    for c in range(k):
        out.quality[c].last_step = INFINITY
    while k:
        source.passes.gradient(memory, source, equations.exponents, current, k, 2, sums)
        form_gradient(equations, X, 0, n, k, sums, g)
        for c in range(k):
            out.quality[c].rss = sums[3 * (n * k + c)]
            out.quality[c].size = unit_length(X + c, n, k, norms)
        if correct_on_subspace(memory, equations, Z, g, done, out):
            break
        expand_subspace(source.threads, truncation, out.X, k, X)
        current = X
    for c in range(k):
        quality = out.quality + c
        error = subspace_error(memory, truncation, norms, X + c, g + c, k) + truncation_rounding(
            quality.size, quality.rss, factor.largest, condition_of(factor), product_error(source)
        )
        quality.error = 2 * quality.last_step + error * factor.smallest
    rewind(memory, mark)
    return 0


cdef int correct_on_subspace(
    Workspace* memory, const Equations* equations, const dd* Z, const dd* g, char* done,
    Estimate* estimate,
) except -1 nogil:
    """Correct the coefficients that are not `done`, from the gradient; return whether all are."""
    cdef Workspace mark = memory[0]
    cdef Threads threads = equations.source.threads
    cdef Py_ssize_t i, c, r = estimate.n, k = estimate.k
    cdef dd* projected = product_of(memory, threads, Z, True, g, r, equations.source.n, k)
    cdef dd* delta = <dd*>take_copy(memory, projected, r * k * sizeof(dd))
    cdef Quality* quality
    cdef double step
    cdef bint all_done = True
    apply_factor(memory, threads, equations.factor, delta, k)
    for c in range(k):
        quality = estimate.quality + c
        step = sqrt(fabs(column_dot(projected + c, delta + c, r, k).hi))
        done[c] |= step <= NORMWISE_ERROR * equations.factor.largest * quality.size
        done[c] |= not step < quality.last_step / 2
        quality.last_step = step
        all_done &= done[c]
        if not done[c]:
            for i in range(r):
                estimate.X[i * k + c] = add(estimate.X[i * k + c], delta[i * k + c])
    rewind(memory, mark)
    return all_done


cdef double subspace_error(
    Workspace* memory, const Truncation* truncation, const double* norms, const dd* x, const dd* g,
    Py_ssize_t step,
) except -1 nogil:
    """A first-order bound on what the errors of the singular vectors do to x.

    A kept vector that turns by θ takes that share of its coefficient with it. It also picks up that
    share of the gradient g, which lies along the discarded vectors and is divided by σ².
    """
    cdef Workspace mark = memory[0]
    cdef Py_ssize_t i, j, free = truncation.free, n = truncation.vectors.columns
    cdef const double* means = truncation.rows.data
    cdef double* solution = take_doubles(memory, n)
    cdef double* slope = take_doubles(memory, n)
    cdef double* vector
    cdef double carried = 0, gain = 0, turn
    # What is left of the last correction lies along the intercept and the kept vectors.
    cdef double along_intercept = means[0] * g[0].hi / norms[0] if free else 0
    for j in range(free, free + n):
        solution[j - free] = x[j * step].hi * norms[j] / truncation.scale[j - free]
        slope[j - free] = g[j * step].hi / norms[j] - means[j] * along_intercept
        slope[j - free] *= truncation.scale[j - free]
    for i in range(truncation.vectors.rows):
        vector, turn = row_of(truncation.vectors, i), truncation.turns[i]
        add_scaled(slope, -dot(vector, slope, n), vector, n)
        carried = hypot(carried, turn * dot(vector, solution, n))
        gain = hypot(gain, turn / truncation.values[i] ** 2)
    cdef double error = carried + gain * length_of(slope, n)
    rewind(memory, mark)
    # An intercept takes up the mean of any change in the others.
    return error * (1 + length_of(means + 1, n)) if free else error
