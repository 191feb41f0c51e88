# Arrays under a full weight matrix W as a source, for the objective rᵀWr.
#
# Whitening by a rounded factor of W would change the problem, so the summary and the gradient
# multiply by W itself, in double-double. The source holds the arrays, with the diagonal of W as
# their weights, and the summary of its columns. What needs scaling, or an error message, is left to
# Python's `CorrelatedRows`.

ctypedef struct Correlation:
    # W = DSD, where D has powers of two and S has a diagonal near 1.
    Panel S
    double* powers
    double* diagonal  # of W
    Matrix root  # The Cholesky factor of W with a unit diagonal. It whitens copies for QR.

cdef Passes CORRELATED_PASSES
CORRELATED_PASSES = ARRAY_PASSES
CORRELATED_PASSES.summarize, CORRELATED_PASSES.gradient = same_summary, correlated_gradient
CORRELATED_PASSES.rss, CORRELATED_PASSES.select = correlated_rss, select_correlated
CORRELATED_PASSES.copy, CORRELATED_PASSES.equalize = copy_whitened, equalize_correlated
CORRELATED_PASSES.thin = keep_all_rows


cdef int correlate(Workspace* memory, Source* source, Panel given) except -1 nogil:
    """Put unweighted arrays under a weight matrix, and return whether that could be done.

    Takes m³/6 multiply-adds in float64, and m²(n + k) in double-double.
    """
    cdef Py_ssize_t m = source.m
    cdef Correlation* correlation = <Correlation*>take(memory, sizeof(Correlation))
    if not scale_weight_matrix(memory, given, m, correlation):
        return False
    cdef double spread = factor_weight_matrix(memory, source.threads, m, correlation)
    if isnan(spread):
        return False
    source.correlation, source.weighted = correlation, True
    source.weights = panel_of_doubles(correlation.diagonal, m, 1)
    if summarize_correlated(memory, source, spread) != SOLVED:
        return False
    source.passes, source.has_summary = &CORRELATED_PASSES, True
    source.in_place = source.is_viewed = False
    return True


cdef inline Panel panel_of_doubles(double* data, Py_ssize_t m, Py_ssize_t n) noexcept nogil:
    return Panel(
        <char*>data, <char*>(data + m * n), cnp.NPY_DOUBLE, n, n * sizeof(double), sizeof(double), 0
    )


cdef int scale_weight_matrix(
    Workspace* memory, Panel given, Py_ssize_t m, Correlation* out,
) except -1 nogil:
    """Set S and D; return False unless W is in range, symmetric, and of a type that float64 holds.

    A computed inverse is only nearly symmetric. Its mean with its transpose has low words.
    """
    if given.kind == cnp.NPY_LONGDOUBLE:
        return False
    cdef Py_ssize_t i, j
    cdef double* S = take_doubles(memory, 2 * m * m)
    cdef double* low = S + m * m
    cdef double* inverses = take_doubles(memory, m)
    cdef double upper, lower, most = LARGEST_SQUARE if given.kind == cnp.NPY_DOUBLE else 1 / U
    cdef Source alone
    if fabs(given.column_step) < fabs(given.row_step):  # Its transpose is then copied in order.
        given.row_step, given.column_step = given.column_step, given.row_step
    view_panels(&alone, m, m, &given, 1, NULL, one_thread())
    copy_arrays(memory, &alone, NULL, 0, Matrix(S, m, m, m))
    out.S = panel_of_doubles(S, m, m)
    # S is its own transpose, which is quicker to pack.
    out.S.row_step, out.S.column_step = out.S.column_step, out.S.row_step
    out.powers, out.diagonal = take_doubles(memory, m), take_doubles(memory, m)
    for i in range(m):
        out.diagonal[i] = S[i * m + i]
        if not SMALLEST_SQUARE < out.diagonal[i] < most:
            return False
        out.powers[i] = times_power(1, binade(out.diagonal[i]) >> 1)
        inverses[i] = 1 / out.powers[i]
    for i in range(m):
        upper = inverses[i]
        for j in range(m):
            lower = S[i * m + j] * (upper * inverses[j])
            S[i * m + j] = 0 if fabs(lower) < LEAST_CORRELATION else lower
    if is_symmetric(S, m):
        return True
    out.S.low_step, out.S.end = m * m * sizeof(double), <char*>(low + m * m)
    for i in range(m):
        for j in range(i, m):
            upper, lower = S[i * m + j], S[j * m + i]
            if not fabs(upper - lower) <= sqrt(U):
                return False
            S[i * m + j] = S[j * m + i] = two_sum(upper / 2, lower / 2, low + i * m + j)
            low[j * m + i] = low[i * m + j]
    return True


cdef bint is_symmetric(const double* S, Py_ssize_t m) noexcept nogil:
    """The upper triangle is read down strips of columns, so that no cache line is loaded twice."""
    cdef Py_ssize_t first, i, j
    cdef bint differs = False
    for first from 0 <= first < m by MOST_LANES:
        for i in range(min(m, first + MOST_LANES)):
            for j in range(first, min(m, first + MOST_LANES)):
                differs |= S[i * m + j] != S[j * m + i]
    return not differs


cdef double factor_weight_matrix(
    Workspace* memory, Threads threads, Py_ssize_t m, Correlation* out,
) except? -1 nogil:
    """Set the root. Returns the 1-norm of W with a unit diagonal, or NaN unless it is definite."""
    cdef Py_ssize_t i, j, size = round_up(m, STRIP)
    cdef const double* S = <double*>out.S.data
    cdef double* scales = take_doubles(memory, m)
    cdef double* sizes = take_doubles(memory, m)
    cdef double* row
    cdef double scale, spread = 0
    new_matrix(memory, size, size, &out.root)
    for i in range(m):
        scales[i] = 1 / sqrt(S[i * m + i])
    for i in range(m):
        row, scale = row_of(out.root, i), scales[i]
        for j in range(m):
            sizes[j] = fabs(S[i * m + j])
        spread = max(spread, scale * dot(sizes, scales, m))
        for j in range(i, m):
            row[j] = S[i * m + j] * scale * scales[j]
    if not spread < 4 * m:
        return NAN
    for i in range(m, size):
        row_of(out.root, i)[i] = 1
    factorize_floats(memory, threads.count, out.root, FLOAT_PIVOT)
    out.root.rows = out.root.columns = m
    for i in range(m):
        if not row_of(out.root, i)[i] > 0:
            return NAN
    return spread


cdef int summarize_correlated(Workspace* memory, Source* source, double spread) except -1 nogil:
    """Set the summary and the noise of arrays that still have their own passes; return a status."""
    cdef Py_ssize_t j, m = source.m, n = source.n, columns = n + source.k
    cdef Summary* summary = <Summary*>take(memory, sizeof(Summary))
    cdef Summary scales
    cdef Factor factor
    cdef Source alone
    cdef int status = measure(memory, source, 0, &scales)
    if status != SOLVED:
        return status
    new_summary(memory, n, columns, 2, summary)
    summary.exponents, source.summary = scales.exponents, summary
    cdef Workspace mark = memory[0]
    cdef dd* data = take_pairs(memory, columns * m)
    select_arrays(memory, source, index_range(memory, 0, columns), 0, columns, NULL, &alone)
    array_residuals(memory, &alone, scales.exponents, data, columns, data)
    cdef dd* weighted = times_weight_matrix(memory, source, data, columns)
    multiply_columns(
        memory, source.threads, panel_of_columns(memory, data, n, m)[0],
        panel_of_columns(memory, weighted, columns, m)[0], m, True, <dd*>summary.G.data,
    )

    # Products with W cancel where the data lies along its small eigenvectors.
    cdef double loss = 1
    for j in range(columns):
        summary.squares[j] = dot_pairs(data + j * m, weighted + j * m, m)
        if scales.squares[j].hi:
            loss = max(loss, spread * scales.squares[j].hi / fabs(summary.squares[j].hi))
    source.noise = TWO_WORD_ERROR * loss
    summary.error = summary_error(n) + source.noise
    if loss > HARMLESS_LOSS and n:  # `CorrelatedRows` has finer products, which the rank may need.
        factor_precisely(memory, summary.G, n, NULL, summary.error, &factor)
        status = SOLVED if factor.contraction < SLOWEST_CONTRACTION else DECLINED
    rewind(memory, mark)
    return status


cdef Panel* panel_of_columns(
    Workspace* memory, const dd* columns, Py_ssize_t count, Py_ssize_t m,
) except NULL nogil:
    """A copy of contiguous columns with the words apart, and without low words that are all zero.

    It is packed many times, which is quickest in this form.
    """
    cdef Py_ssize_t i, size = count * m
    cdef double* words = take_doubles(memory, 2 * size)
    cdef Panel* panel = <Panel*>take(memory, sizeof(Panel))
    cdef bint has_low = False
    for i in range(size):
        words[i] = columns[i].hi
        has_low |= columns[i].lo != 0
    if has_low:
        for i in range(size):
            words[size + i] = columns[i].lo
    panel[0] = Panel(
        <char*>words, <char*>(words + 2 * size), cnp.NPY_DOUBLE, count, sizeof(double),
        m * sizeof(double), size * sizeof(double) if has_low else 0,
    )
    return panel


cdef int multiply_columns(
    Workspace* memory, Threads threads, Panel A, Panel B, Py_ssize_t m, bint is_triangle, dd* out,
) except -1 nogil:
    """AᵀB by the Gram kernel, or only its upper triangle, with the columns of B as responses.

    The kernel also forms the triangle of AᵀA, so it is given few columns of A at a time.
    """
    cdef Py_ssize_t top, first, k = B.columns
    cdef Panel rows, batch
    cdef double work = 0
    if is_triangle:
        memset(out, 0, A.columns * k * sizeof(dd))
    for top from 0 <= top < A.columns by PRODUCT_ROWS:
        rows = some_columns(A, top, PRODUCT_ROWS)
        for first from (top if is_triangle else 0) <= first < k by PRODUCT_COLUMNS:
            batch = some_columns(B, first, PRODUCT_COLUMNS)
            multiply_batch(memory, threads, rows, batch, m, out + top * k + first, k)
            poll(&work, <double>m * rows.columns * batch.columns)
    return 0


cdef inline Panel some_columns(Panel panel, Py_ssize_t first, Py_ssize_t most) noexcept nogil:
    panel.data += first * panel.column_step
    panel.columns = min(most, panel.columns - first)
    return panel


cdef int multiply_batch(
    Workspace* memory, Threads threads, Panel A, Panel B, Py_ssize_t m, dd* out, Py_ssize_t ld,
) except -1 nogil:
    cdef Workspace mark = memory[0]
    cdef Py_ssize_t i, j, n = A.columns
    cdef Source source
    cdef Summary summary
    view_arrays(&source, m, A, B, NULL, threads)
    cdef bint is_finite = array_summary(memory, &source, 2, &summary) == SOLVED
    for i in range(n):
        for j in range(n, n + B.columns):
            out[i * ld + j - n] = shifted(
                gram_entry(summary.G, i, j), summary.exponents[i] + summary.exponents[j]
            ) if is_finite else dd(NAN, NAN)
    rewind(memory, mark)
    return 0


cdef dd* times_weight_matrix(
    Workspace* memory, const Source* source, const dd* rows, Py_ssize_t count,
) except NULL nogil:
    cdef const Correlation* W = <Correlation*>source.correlation
    cdef Py_ssize_t m = source.m
    cdef dd* product = take_pairs(memory, count * m)
    cdef Workspace mark = memory[0]
    cdef dd* scaled = <dd*>take_copy(memory, rows, count * m * sizeof(dd))
    times_powers(scaled, count, W.powers, m)
    cdef Panel panel = panel_of_columns(memory, scaled, count, m)[0]
    multiply_columns(memory, source.threads, panel, W.S, m, False, product)
    rewind(memory, mark)
    times_powers(product, count, W.powers, m)
    return product


cdef void times_powers(
    dd* rows, Py_ssize_t count, const double* powers, Py_ssize_t m,
) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(count):
        for j in range(m):
            rows[i * m + j] = times(rows[i * m + j], powers[j])


cdef dd* weigh_residuals(
    Workspace* memory, const Source* source, const int* exponents, const dd* X, Py_ssize_t k,
    dd* rss,
) except NULL nogil:
    """The transpose of Wr, k × m. Also sets rᵀWr."""
    cdef Py_ssize_t c, m = source.m
    cdef dd* r = take_pairs(memory, k * m)
    if not X:
        X = <dd*>take_zeros(memory, source.n * k * sizeof(dd))
    array_residuals(memory, source, exponents, X, k, r)
    cdef dd* weighted = times_weight_matrix(memory, source, r, k)
    for c in range(k):
        rss[c] = dot_pairs(r + c * m, weighted + c * m, m)
    return weighted


cdef int correlated_gradient(
    Workspace* memory, const Source* source, const int* exponents, const dd* X, Py_ssize_t k,
    int words, double* sums,
) except -1 nogil:
    cdef Workspace mark = memory[0]
    cdef Py_ssize_t c, n = source.n
    cdef dd* rss = take_pairs(memory, k)
    cdef dd* weighted = weigh_residuals(memory, source, exponents, X, k, rss)
    cdef int* own = <int*>take_zeros(memory, (n + k) * sizeof(int))
    cdef dd* zeros = <dd*>take_zeros(memory, n * k * sizeof(dd))
    cdef double* last
    cdef Source plain
    memcpy(own, exponents, n * sizeof(int))
    weighted = transposed_pairs(memory, weighted, k, source.m)
    select_arrays(memory, source, index_range(memory, 0, n), n, k, weighted, &plain)
    plain.weighted = False
    array_gradient(memory, &plain, own, zeros, k, words, sums)
    for c in range(k):
        last = sums + 3 * (n * k + c)
        last[0], last[1], last[2] = rss[c].hi, rss[c].lo, 0
    rewind(memory, mark)
    return 0


cdef int correlated_rss(
    Workspace* memory, const Source* source, const int* exponents, const dd* X, double* rss,
) except -1 nogil:
    cdef Workspace mark = memory[0]
    cdef dd* precise = take_pairs(memory, source.k)
    cdef Py_ssize_t c
    weigh_residuals(memory, source, exponents, X, source.k, precise)
    for c in range(source.k):
        rss[c] = precise[c].hi
    rewind(memory, mark)
    return 0


cdef int select_correlated(
    Workspace* memory, const Source* source, const Py_ssize_t* chosen, Py_ssize_t n, Py_ssize_t k,
    const dd* responses, Source* out,
) except -1 nogil:
    cdef Summary* taken = <Summary*>take(memory, sizeof(Summary))
    select_entries(memory, source.summary, chosen, n, n + k, taken)
    select_arrays(memory, source, chosen, n, k, NULL, out)
    out.summary = taken
    return 0


cdef int copy_whitened(
    Workspace* memory, const Source* source, const int* exponents, Py_ssize_t first, Matrix out,
) except -1 nogil:
    """The copy of the arrays has the roots of the diagonal, and the unit triangle does the rest."""
    cdef Workspace mark = memory[0]
    cdef Matrix T = from_entry((<Correlation*>source.correlation).root, first, first)
    cdef Py_ssize_t i, j, m = T.rows
    cdef Matrix columns = Matrix(take_doubles(memory, out.rows * m), out.rows, m, m)
    cdef double work = 0
    copy_arrays(memory, source, exponents, first, columns)
    for i in range(out.columns):
        for j in range(out.rows):
            row_of(out, j)[i] = dot(row_of(T, i) + i, row_of(columns, j) + i, m - i)
        poll(&work, out.rows * m)
    rewind(memory, mark)
    return 0


cdef int equalize_correlated(Workspace* memory, const Source* source, Source* out) except -1 nogil:
    select_arrays(memory, source, index_range(memory, 0, source.n), source.n, 0, NULL, out)
    out.passes, out.weighted, out.noise = &ARRAY_PASSES, False, 0
    return 0


cdef int keep_all_rows(
    Workspace* memory, const Source* source, Py_ssize_t step, Source* out,
) except -1 nogil:
    return DECLINED
