# Gradients, residuals and their squares for all the rows of a reader.

ctypedef struct Solutions:
    # X, n × k. If A is read by rows where it lies, X is also arranged by lanes.
    const dd* X
    Py_ssize_t n, k
    bint by_rows
    const ddv* arranged


cdef inline int prepare_solutions(
    Workspace* memory, const dd* X, Py_ssize_t n, Py_ssize_t k, bint by_rows, Solutions* out,
) except -1 nogil:
    out[0] = Solutions(X, n, k, by_rows, NULL)
    if by_rows and X:
        out.arranged = arrange_by_lanes(memory, X, n, k)
    return 0


cdef inline Py_ssize_t gradient_depth(Py_ssize_t columns) noexcept nogil:
    """Shallower blocks would stay in cache, but memory is slow to deliver such short columns."""
    return max(cached_depth(columns, CACHE), <Py_ssize_t>DEPTH // 2)


cdef void add_gradient(
    Reader* reader, Py_ssize_t start, Py_ssize_t n, const dd* X, Py_ssize_t k, int words,
    vec* lanes, double* sums,
) noexcept nogil:
    """Set sums, (n + 1) × k × 3, to AᵀWr above rᵀWr for the rows from `start` on.

    `lanes` is as many vectors of scratch. A null X is zero, and needs b and two words.
    """
    cdef Residual r, wr
    cdef Residual* weighted = &wr if reader.weighted else &r
    cdef Columns A
    cdef Block b
    cdef Py_ssize_t c, j, v
    cdef vec size, norm
    cdef vec* total
    wr.short = False
    memset(lanes, 0, (n + 1) * k * 3 * sizeof(vec))
    while start < reader.rows:
        start += load_exactly(reader, start, n, &A)
        for c in range(k):
            b = from_column(reader.block, n + c)
            if X or b.low or reader.weighted:
                form_residual(
                    A, n if X else 0, &b if reader.columns > n else NULL, X + c if X else X, k, &r,
                    reader.norms if words == 2 else NULL, reader,
                )
            else:
                memcpy(r.hi, b.hi, round_up(b.count, UNROLL) * sizeof(vec))
                r.short = True
            size = norm = vsqrt(lane_squares(r.hi, A.count))
            if reader.weighted:
                size = splat(4) * norm
                for v in range(round_up(A.count, UNROLL)):
                    wr.hi[v], wr.mid[v], wr.lo[v] = r.hi[v], r.mid[v], r.lo[v]
                    weigh_words(
                        reader.weights.hi[v], reader.weights.lo[v], &wr.hi[v], &wr.mid[v], &wr.lo[v]
                    )
            total = lanes + c * (n + 1) * 3
            add_column_dots(A, n, reader.norms, weighted, size, words, reader, total)
            add_square(total + 3 * n, &r, weighted, A.count, norm, size)
    for c in range(k):
        for j from 0 <= j <= n by LANES:
            add_lanes(sums + (j * k + c) * 3, 3 * k, lanes + (c * (n + 1) + j) * 3, n + 1 - j)


cdef inline Py_ssize_t load_for_residuals(
    Reader* reader, Py_ssize_t start, const Solutions* solutions,
) noexcept nogil:
    if solutions.by_rows:
        return load_responses(reader, start, solutions.n)
    return load_weighted(reader, start)


cdef inline void form_loaded_residual(
    Reader* reader, Py_ssize_t start, Py_ssize_t rows, const Solutions* solutions, Py_ssize_t c,
    Residual* r,
) noexcept nogil:
    """The residual of response c in the block at row `start`, to an error relative to each row."""
    cdef Py_ssize_t n = solutions.n
    cdef Block column = from_column(reader.block, n + c)
    cdef const Block* b = &column if reader.columns > n else NULL
    if solutions.by_rows:
        form_row_major_residual(
            reader.panels, start, rows, b, solutions.arranged + c * row_vectors(n), r
        )
    else:
        form_residual(columns_in(reader.block), n, b, solutions.X + c, solutions.k, r, NULL, reader)


cdef void write_residuals(
    Reader* reader, Py_ssize_t start, const Solutions* solutions, int words, double* out,
    Py_ssize_t ld,
) noexcept nogil:
    """Write b − AX for the rows from `start` on, in one word or two, with columns `ld` apart."""
    cdef Py_ssize_t rows, c, i
    cdef Residual r
    cdef double* row
    while start < reader.rows:
        rows = load_for_residuals(reader, start, solutions)
        for c in range(solutions.k):
            form_loaded_residual(reader, start, rows, solutions, c, &r)
            row = out + c * ld + start * words
            if words == 1:
                memcpy(row, r.hi, rows * sizeof(double))
            for i in range(rows if words == 2 else 0):
                row[2 * i], row[2 * i + 1] = (<double*>r.hi)[i], (<double*>r.mid)[i]
        start += rows


cdef void set_residual_squares(
    Reader* reader, Py_ssize_t start, const Solutions* solutions, double* rss,
) noexcept nogil:
    """Set `rss` to the weighted ‖b − AX‖² of the rows from `start` on, in float64."""
    cdef Py_ssize_t rows, c
    cdef Residual r
    memset(rss, 0, solutions.k * sizeof(double))
    while start < reader.rows:
        rows = load_for_residuals(reader, start, solutions)
        for c in range(solutions.k):
            form_loaded_residual(reader, start, rows, solutions, c, &r)
            rss[c] += vsum(lane_squares(r.hi, reader.block.count))
        start += rows
