# Residuals and gradients of a matrix that is stored by rows, read where it lies.
#
# Packing such a matrix means transposing it, which takes as long as the arithmetic on one response.
# Here the lanes of a vector are adjacent columns instead. The sums are those of residual.pxi with
# their roles exchanged, and have the same error bounds. The last vector of a row overlaps the one
# before it, so that nothing is read beyond the row. Of the two sweeps over a group of rows, one
# prefetches for the even rows and the other for the odd ones.

ctypedef fused row_element:
    double
    float

ctypedef struct RowRange:
    # Up to DEPTH rows, padded to a multiple of MOST_LANES with the last of them.
    const char* rows[DEPTH]
    Py_ssize_t count, padded, n
    Py_ssize_t lead  # the bytes from an entry to the one that is prefetched beside it


cdef inline Py_ssize_t row_vectors(Py_ssize_t n) noexcept nogil:
    return (n + LANES - 1) // LANES


cdef inline Py_ssize_t first_column(Py_ssize_t v, Py_ssize_t n) noexcept nogil:
    return min(v * LANES, n - LANES)


cdef inline Py_ssize_t lane_of_column(Py_ssize_t j, Py_ssize_t n) noexcept nogil:
    return j - first_column(j // LANES, n)


cdef inline vec load_row(const row_element* p) noexcept nogil:
    if row_element is double:
        return vload(p)
    else:
        return vwiden_floats(p)


cdef inline vec load_first(const row_element* p, Py_ssize_t count) noexcept nogil:
    """The first `count` entries, and then zeros."""
    if count >= LANES:
        return load_row(p)
    if row_element is double:
        return vload_first(p, count)
    else:
        return vwiden_first(p, count)


cdef inline bint is_row_major(const Reader* reader, Py_ssize_t n, Py_ssize_t k) noexcept nogil:
    """Whether A is a panel of contiguous rows that need no scaling, and long enough to gain."""
    return (
        0 < k * ROW_MAJOR_COLUMNS <= n and is_contiguous(reader.panels, reader.panels.column_step)
        and starts_plainly(reader, n)
    )


cdef ddv* arrange_by_lanes(
    Workspace* memory, const dd* X, Py_ssize_t n, Py_ssize_t k,
) except NULL nogil:
    """Each column of X as the vectors of a row, with zeros where they overlap."""
    cdef Py_ssize_t j, c, vectors = row_vectors(n)
    cdef ddv* arranged = <ddv*>take_zeros(memory, k * vectors * sizeof(ddv))
    for j in range(n):
        for c in range(k):
            set_lane(arranged + c * vectors + j // LANES, lane_of_column(j, n), X[j * k + c])
    return arranged


cdef inline void find_range(
    const Panel* A, Py_ssize_t start, Py_ssize_t stop, RowRange* span,
) noexcept nogil:
    """Take as many of the rows from `start` to `stop` as stay in cache together."""
    cdef Py_ssize_t i, size = A.columns * A.column_step
    cdef Py_ssize_t most = min(<Py_ssize_t>DEPTH, round_up(ROW_GROUP_BYTES // size + 1, MOST_LANES))
    span.count, span.n = min(most, stop - start), A.columns
    span.padded = round_up(span.count, MOST_LANES)
    span.lead = max(most, ROW_LEAD_BYTES // size) * A.row_step
    for i in range(span.padded):
        span.rows[i] = A.data + (start + min(i, span.count - 1)) * A.row_step


cdef inline void find_column_norms(
    const row_element* kind, const RowRange* span, vec* norms,
) noexcept nogil:
    cdef Py_ssize_t v, i, u, j
    cdef vec s[UNROLL]
    cdef vec entry
    for v in range(row_vectors(span.n)):
        j = first_column(v, span.n)
        for u in range(UNROLL):
            s[u] = splat(0)
        for i from 0 <= i < span.padded by UNROLL:
            for u in range(UNROLL):
                entry = load_row(<row_element*>span.rows[i + u] + j)
                s[u] = vfma(entry, entry, s[u])
        norms[v] = vsqrt((s[0] + s[1]) + (s[2] + s[3]))


cdef inline ddv multiply_rows(
    const row_element* kind, const RowRange* span, Py_ssize_t first, const ddv* x,
    const vec* bound,
) noexcept nogil:
    """The products of LANES rows with x, one in each lane.

    `bound` is at least |a||x| in each lane for every row. If it is null, each row gets its own.
    """
    cdef const row_element* rows[LANES]
    cdef vec offset[LANES]
    cdef ddv s[LANES]
    cdef Py_ssize_t i, v, j, vectors = row_vectors(span.n)
    for i in range(LANES):  # Folding interleaves the two halves.
        rows[i] = <row_element*>span.rows[first + 2 * (i % HALF) + i // HALF]
        offset[i] = bound[0] if bound else splat(0)
    for v in range(0 if bound else vectors):
        j = first_column(v, span.n)
        for i in range(LANES):
            if i >= HALF:
                prefetch(<char*>(rows[i] + j) + span.lead)
            offset[i] = vfma(vabs(load_row(rows[i] + j)), vabs(x[v].hi), offset[i])
    for i in range(LANES):
        offset[i] = splat(4) * offset[i]
        s[i] = ddv(offset[i], splat(0))
    for v in range(vectors):
        j = first_column(v, span.n)
        for i in range(LANES):
            if i < HALF:
                prefetch(<char*>(rows[i] + j) + span.lead)
            add_long_product(&s[i], vhold(load_row(rows[i] + j)), x[v])
    for i in range(LANES):
        s[i].hi = s[i].hi - offset[i]
    return fold(fold_half(s), fold_half(s + HALF), 1)


cdef inline void form_range_residual(
    const row_element* kind, const RowRange* span, const ddv* x, const vec* norms, const Block* b,
    Py_ssize_t first, Residual* r,
) noexcept nogil:
    """As `form_residual`, for the rows of a block from `first` on. The `norms` may be null."""
    cdef Py_ssize_t i, v
    cdef vec present, bound = splat(0)
    cdef ddv product
    for v in range(row_vectors(span.n) if norms else 0):
        bound = vfma(norms[v], vabs(x[v].hi), bound)
    for i from 0 <= i < span.count by LANES:
        v = (first + i) // LANES
        product = multiply_rows(kind, span, i, x, &bound if norms else NULL)
        if i + LANES > span.count:
            present = splat(0)
            vstore_first(<double*>&present, splat(1), span.count - i)
            product = keep(product, present)
        if b and b.low:
            product.lo = product.lo - b.lo[v]
        set_difference(r, v, b.hi[v] if b else splat(0), product)


cdef inline void add_range_dots(
    const row_element* kind, const RowRange* span, Py_ssize_t v, Py_ssize_t width,
    const vec* norms, const double* hi, const double* mid, vec size, vec* totals,
) noexcept nogil:
    """Add Aᵀr to totals of three words for one or two vectors of columns, given size ≥ 3‖r‖.

    r is hi + mid, and `mid` may be null.
    """
    cdef Py_ssize_t i, c, u, chains = UNROLL // width
    cdef const row_element* entries
    cdef ddv s[2][UNROLL]
    cdef ddv total
    cdef vec entry
    for c in range(width):
        for u in range(chains):
            s[c][u] = ddv(size * norms[v + c], splat(0))
    for i from 0 <= i < span.padded by chains:
        for u in range(chains):
            for c in range(width):
                entries = <row_element*>span.rows[i + u] + first_column(v + c, span.n)
                if u % 2 or not mid:
                    prefetch(<char*>entries + span.lead)
                entry = vhold(load_row(entries))
                if mid:
                    add_long_product(&s[c][u], entry, ddv(splat(hi[i + u]), splat(mid[i + u])))
                else:
                    add_product(&s[c][u], entry, splat(hi[i + u]))
    for c in range(width):
        total = above(size * norms[v + c], s[c], chains)
        add_words(totals + 3 * (v + c), total.hi, total.lo, splat(0))


cdef void add_range_gradient(
    const row_element* kind, const RowRange* span, const ddv* X, Py_ssize_t k, Reader* reader,
    Py_ssize_t first, vec* lanes,
) noexcept nogil:
    """Add AᵀWr and rᵀWr for some rows, which start at row `first` of the reader's block.

    Each response has a total of three words for each vector of columns, and one more for rᵀr.
    """
    cdef Py_ssize_t c, v, vectors = row_vectors(span.n), count = span.padded // LANES
    cdef Residual r
    cdef Block b
    cdef vec norm, size
    cdef vec* totals
    cdef const vec* norms = reader.norms
    find_column_norms(kind, span, reader.norms)
    for c in range(k):
        b = from_column(reader.block, span.n + c, first // LANES)
        totals = lanes + c * (vectors + 1) * 3
        for v in range(span.count // LANES, round_up(count, UNROLL)):
            r.hi[v] = r.mid[v] = splat(0)
        r.short = X == NULL and not b.low
        if X == NULL:
            memcpy(r.hi, b.hi, round_up(span.count, LANES) * sizeof(double))
            if b.low:
                memcpy(r.mid, b.lo, round_up(span.count, LANES) * sizeof(double))
        else:
            form_range_residual(
                kind, span, X + c * vectors, norms, &b if reader.columns > span.n else NULL, 0, &r
            )
        norm = lane_squares(r.hi, count)
        size, norm = splat(3 * sqrt(vsum(norm))), vsqrt(norm)
        for v from 0 <= v < vectors - 1 by 2:
            if r.short:
                add_range_dots(kind, span, v, 2, norms, <double*>r.hi, NULL, size, totals)
            else:
                add_range_dots(kind, span, v, 2, norms, <double*>r.hi, <double*>r.mid, size, totals)
        if vectors % 2:
            add_range_dots(
                kind, span, vectors - 1, 1, norms, <double*>r.hi,
                NULL if r.short else <double*>r.mid, size, totals,
            )
        add_square(totals + 3 * vectors, &r, &r, count, norm, norm)


cdef void add_row_major_gradient(
    Reader* reader, Py_ssize_t start, Py_ssize_t n, const ddv* X, Py_ssize_t k, vec* lanes,
    double* sums,
) noexcept nogil:
    """As `add_gradient` in two words, for an X that has been arranged by lanes."""
    cdef Py_ssize_t c, j, w, rows, first, vectors = row_vectors(n)
    cdef const vec* totals
    cdef RowRange span
    memset(lanes, 0, k * (vectors + 1) * 3 * sizeof(vec))
    while start < reader.rows:
        rows, first = load_responses(reader, start, n), 0
        while first < rows:
            find_range(reader.panels, start + first, start + rows, &span)
            if reader.panels.kind == cnp.NPY_DOUBLE:
                add_range_gradient(<double*>NULL, &span, X, k, reader, first, lanes)
            else:
                add_range_gradient(<float*>NULL, &span, X, k, reader, first, lanes)
            first += span.count
        start += rows
    for c in range(k):
        totals = lanes + c * (vectors + 1) * 3
        for j in range(n):
            for w in range(3):
                sums[(j * k + c) * 3 + w] = lane(totals[3 * (j // LANES) + w], lane_of_column(j, n))
        add_lanes(sums + (n * k + c) * 3, 0, totals + 3 * vectors, 1)


cdef void form_row_major_residual(
    const Panel* A, Py_ssize_t start, Py_ssize_t rows, const Block* b, const ddv* x, Residual* r,
) noexcept nogil:
    """As `form_residual` without norms, for the block at row `start`."""
    cdef Py_ssize_t v, first = 0
    cdef RowRange span
    for v in range(rows // LANES, round_up(rows, UNROLL * LANES) // LANES):
        r.hi[v] = splat(0)
    while first < rows:
        find_range(A, start + first, start + rows, &span)
        if A.kind == cnp.NPY_DOUBLE:
            form_range_residual(<double*>NULL, &span, x, NULL, b, first, r)
        else:
            form_range_residual(<float*>NULL, &span, x, NULL, b, first, r)
        first += span.count
