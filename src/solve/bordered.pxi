# A matrix that is ill-conditioned only because a few columns nearly depend on the others, as a
# timestamp does on an intercept. A float64 factor drops those, and need not be given up for it.
#
# Let W be the coefficients of the dropped columns on the kept ones, and E the residuals. The kept
# columns and E are orthogonal, so in that basis the normal matrix has two diagonal blocks: the one
# that is factored already, and the small EᵀE.

ctypedef struct BorderedFactor:
    Factor kept, border
    const Py_ssize_t* order  # the kept columns, then the others
    dd* V  # n × d, such that AV = −E


cdef int solve_bordered(
    Workspace* memory, const Problem* problem, const Source* source, const Summary* summary,
    const Factor* kept, const Py_ssize_t* order, Estimate fits, Solved* out,
) except -1 nogil:
    """Solve at full rank, given `fits` of the dropped columns and of b; return if that was done."""
    cdef Py_ssize_t i, n = source.n, k = source.k, r = kept.n, d = n - r
    cdef BorderedFactor* parts = <BorderedFactor*>take(memory, sizeof(BorderedFactor))
    cdef Factor* factor = &out.factor
    parts.kept, parts.order = kept[0], order
    parts.V = <dd*>take_zeros(memory, n * d * sizeof(dd))
    new_estimate(memory, n, k, NULL, &out.basic)
    for i in range(r):
        memcpy(parts.V + order[i] * d, fits.X + i * (d + k), d * sizeof(dd))
        memcpy(out.basic.X + order[i] * k, fits.X + i * (d + k) + d, k * sizeof(dd))
    for i in range(d):
        parts.V[order[r + i] * d + i] = dd(-1, 0)
    for i in range(k):
        out.basic.quality[i].rss = fits.quality[d + i].rss
    factor_border(memory, source, summary.exponents, parts, d)

    memset(factor, 0, sizeof(Factor))
    factor.n, factor.apply, factor.state = n, apply_bordered, parts
    factor.norms = column_lengths(memory, summary.squares, NULL, n)
    factor.smallest, factor.largest = estimate_smallest(memory, factor), kept.largest
    factor.contraction = kept.contraction + parts.border.contraction
    factor.contraction += QR_ERROR * condition_of(factor)
    if not (factor.contraction < SLOWEST_PLAIN_CONTRACTION and is_clear(factor, problem.tolerance)):
        return False
    set_full_rank(out, summary.exponents, NULL)
    cdef Equations equations = equations_of(out, source)
    refine(memory, &equations, &out.basic)
    return True


cdef int factor_border(
    Workspace* memory, const Source* source, const int* exponents, BorderedFactor* parts,
    Py_ssize_t d,
) except -1 nogil:
    """Factor EᵀE = −Vᵀ(AᵀE), where AᵀE is the gradient at V for b = 0."""
    cdef Py_ssize_t i, n = source.n
    cdef double* sums = take_doubles(memory, (n + 1) * d * 3)
    cdef dd* products = take_pairs(memory, n * d)
    cdef Source matrix
    select_columns(memory, source, NULL, n, NULL, 0, &matrix)
    matrix.passes.gradient(memory, &matrix, exponents, parts.V, d, 2, sums)
    for i in range(n * d):
        products[i] = negate(round_words(sums + 3 * i))
    cdef dd* squares = product_of(memory, source.threads, parts.V, True, products, d, n, d)
    return factor_precisely(memory, Gram(&squares.hi, d, d, 2, 0, 1), d, NULL, U, &parts.border)


cdef int apply_bordered(Workspace* memory, void* state, dd* X) except -1 nogil:
    """X becomes the kept columns' own solution, plus V(EᵀE)⁻¹VᵀX."""
    cdef const BorderedFactor* parts = <BorderedFactor*>state
    cdef Workspace mark = memory[0]
    cdef Py_ssize_t i, r = parts.kept.n, d = parts.border.n, n = r + d
    cdef dd* border = product_of(memory, one_thread(), parts.V, True, X, d, n, 1)
    cdef dd* kept = take_pairs(memory, r)
    for i in range(r):
        kept[i] = X[parts.order[i]]
    apply_factor(memory, one_thread(), &parts.kept, kept, 1)
    apply_factor(memory, one_thread(), &parts.border, border, 1)
    for i in range(n):
        X[i] = dot_pairs(parts.V + i * d, border, d)
    for i in range(r):
        X[parts.order[i]] = add(X[parts.order[i]], kept[i])
    rewind(memory, mark)
    return 0
