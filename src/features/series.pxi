# The summaries of models of a time series, whose structure spares most of the products.

cdef inline dd exact_product(double a, double b) noexcept nogil:
    return loose_multiply(dd(a, 0), dd(b, 0))


cdef object finish_unscaled(Summary* summary):
    """The fields of a `Summary` object, or None if a column needs scaling or is not finite.

    The squares of the response have been set. Those of the other columns come from the diagonal.
    """
    cdef Py_ssize_t j
    for j in range(summary.G.n):
        summary.squares[j] = gram_entry(summary.G, j, j)
    for j in range(summary.G.columns):
        if not SMALLEST_SQUARE < summary.squares[j].hi < LARGEST_SQUARE:
            return None
    return export_summary(summary)


cdef dd* new_unscaled(
    Workspace* memory, Py_ssize_t n, Py_ssize_t columns, Summary* out,
) except NULL nogil:
    """A summary of zeros in two words; returns the entries of its G."""
    new_summary(memory, n, columns, 2, out)
    return <dd*>memset(out.G.data, 0, n * columns * sizeof(dd))


cdef int add_cycles(
    const double* y, Py_ssize_t m, Py_ssize_t width, vec* totals,
) except -1 nogil:
    """Add y, t·y and y² to totals of three words each, by the position in cycles of this width."""
    cdef Py_ssize_t first, j, i, w, stop
    cdef double work = 0
    cdef vec value, times, steps
    cdef ddv s[3]
    for i in range(LANES):
        (<double*>&steps)[i] = i + 1
    for first from 0 <= first < m by DEPTH * width:
        stop = min(m, first + DEPTH * width)
        for j from 0 <= j < width by LANES:
            s[0] = s[1] = s[2] = spread(dd(0, 0))
            times = steps + splat(first + j)
            for i from first + j <= i < stop by width:
                value = vload_first(y + i, min(width - j, stop - i))
                s[0] = loose_add(s[0], ddv(value, splat(0)))
                add_free_product(&s[1], value, times)
                add_free_product(&s[2], value, value)
                times = times + splat(width)
            for w in range(3):
                add_words(totals + 9 * (j // LANES) + 3 * w, s[w].hi, s[w].lo, splat(0))
        poll(&work, DEPTH * width)
    return 0


cdef inline void add_lane(double* total, const vec* words, Py_ssize_t i) noexcept nogil:
    add_words(total, lane(words[0], i), lane(words[1], i), lane(words[2], i))


def summarize_seasons(cnp.ndarray y, Py_ssize_t period):
    """Return the fields of the summary of [1, t, the indicators of all seasons but the first | y].

    t runs from 1. The result is None if y needs scaling or is not finite.
    """
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef const double* values = doubles(y)
    cdef Py_ssize_t j, s, count, m = y.shape[0], n = period + 1, ld = n + 1
    cdef Py_ssize_t width = period * count_tasks(LEAST_CYCLE_WIDTH, period)
    cdef vec* totals = <vec*>take_zeros(&scratch.memory, 9 * row_vectors(width) * sizeof(vec))
    cdef double* sums = <double*>take_zeros(&scratch.memory, 3 * (n + 1) * sizeof(double))
    cdef const vec* own
    cdef Summary summary
    cdef dd* G = new_unscaled(&scratch.memory, n, ld, &summary)
    with nogil:
        add_cycles(values, m, width, totals)
    for j in range(width):  # Season s has column s + 1, unless it is the first.
        own, s = totals + 9 * (j // LANES), j % period
        add_lane(sums, own, j % LANES)
        add_lane(sums + 3, own + 3, j % LANES)
        add_lane(sums + 3 * n, own + 6, j % LANES)
        if s:
            add_lane(sums + 3 * (s + 1), own, j % LANES)
    for j in range(n):
        G[j * ld + n] = round_words(sums + 3 * j)
    summary.squares[n] = round_words(sums + 3 * n)
    G[0], G[1] = dd(m, 0), exact_product(m, (m + 1) / 2.0)
    G[ld + 1] = divide(multiply(G[1], dd(2 * m + 1, 0)), dd(3, 0))
    for s in range(1, period):
        count = count_tasks(m - s, period)
        G[s + 1] = G[(s + 1) * (ld + 1)] = dd(count, 0)
        G[ld + s + 1] = exact_product(count, s + 1 + period * (count - 1) / 2.0)
    return finish_unscaled(&summary)


def summarize_lags(cnp.ndarray core, cnp.ndarray head, cnp.ndarray tail, Py_ssize_t rows):
    """Return the fields of the summary of [1, z[t], z[t − 1], ..., z[t − M]], for t from M on.

    The entry for the lags j − d and j is the sum of z[u]·z[u + d] for u from M − j to T − 1 − j.
    `core` has those sums for u from M to T − M − 1, for d up to M, and then the sum of z[u] alone.
    The rest comes from the first 2M values and the last M, and is added, never subtracted. All are
    pairs. The result is None if z needs scaling.
    """
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef Py_ssize_t d, j, M = tail.shape[0], ld = M + 2
    cdef const dd* shared = <dd*>doubles(core, 2 * ld)
    cdef const dd* first = <dd*>doubles(head, 4 * M)
    cdef const dd* last = <dd*>doubles(tail, 2 * M)
    cdef dd* before = <dd*>take_zeros(&scratch.memory, ld * sizeof(dd))
    cdef dd* after = <dd*>take_zeros(&scratch.memory, ld * sizeof(dd))
    cdef Summary summary
    cdef dd* G = new_unscaled(&scratch.memory, ld, ld, &summary)
    with nogil:
        G[0] = dd(rows, 0)
        for j in range(M + 1):
            if j:
                subtract_rows(before, M + 1, first + M - j, 0, first + M - j, 0, 1)
                before[M + 1] = add(before[M + 1], first[M - j])
            G[1 + j] = before[M + 1]
            for d in range(j + 1):
                G[(1 + j - d) * ld + 1 + j] = before[d]
        for j in range(M, -1, -1):
            if j < M:
                subtract_rows(after, j + 1, last + M - 1 - j, 0, last + M - 1 - j, 0, 1)
                after[M + 1] = add(after[M + 1], last[M - 1 - j])
            G[1 + j] = add(shared[M + 1], add(G[1 + j], after[M + 1]))
            for d in range(j + 1):
                G[(1 + j - d) * ld + 1 + j] = add(
                    shared[d], negate(add(G[(1 + j - d) * ld + 1 + j], after[d]))
                )
    return finish_unscaled(&summary)
