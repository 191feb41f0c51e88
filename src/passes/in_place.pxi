# Aᵀb and bᵀb for columns of float64 that are read where they lie.
#
# An offset sum would need their norms, and so a second sweep. With so little arithmetic for each
# entry, it is quicker to find every rounding error outright (Ogita, Rump and Oishi 2005).

cdef inline void add_free_product(ddv* s, vec a, vec b) noexcept nogil:
    """s += a·b in eight operations, for an s of any size. It is not normalized."""
    cdef vec t = s.hi + a * b
    cdef vec part = t - s.hi
    s.lo = s.lo + (vfma(a, b, -part) + (s.hi - (t - part)))
    s.hi = t


cdef bint is_column_major(const Reader* reader, Py_ssize_t n) noexcept nogil:
    """Whether A and one response are panels of contiguous columns that need no scaling."""
    return (
        reader.panel_count == 2 and reader.columns == n + 1 > 1 and not reader.exponents[n]
        and starts_plainly(reader, n)
        and has_plain_columns(reader.panels) and has_plain_columns(reader.panels + 1)
    )


cdef inline Py_ssize_t add_plain_dots(
    const Panel* A, Py_ssize_t first, Py_ssize_t width, const double* b, Py_ssize_t start,
    Py_ssize_t stop, vec* totals,
) noexcept nogil:
    """Add the products of b with up to UNROLL columns of [A b] to their totals; return how many."""
    cdef const double* columns[UNROLL]
    cdef ddv s[UNROLL]
    cdef Py_ssize_t c, i, left
    cdef vec entry
    for c in range(width):
        columns[c] = <double*>(A.data + (first + c) * A.column_step) if first + c < A.columns else b
    while start < stop:
        left = min(stop - start, <Py_ssize_t>DEPTH * LANES)
        for c in range(width):
            s[c] = spread(dd(0, 0))
        for i from start <= i <= start + left - LANES by LANES:
            entry = vhold(vload(b + i))
            for c in range(width):
                prefetch(<char*>(columns[c] + i) + PLAIN_LEAD_BYTES)
                add_free_product(&s[c], vhold(vload(columns[c] + i)), entry)
        start, left = start + left, left % LANES
        if left:
            entry = vload_first(b + start - left, left)
            for c in range(width):
                add_free_product(&s[c], vload_first(columns[c] + start - left, left), entry)
        for c in range(width):
            add_words(totals + 3 * (first + c), s[c].hi, s[c].lo, splat(0))
    return width


cdef void set_plain_products(
    const Reader* reader, Py_ssize_t start, Py_ssize_t n, vec* lanes, double* sums,
) noexcept nogil:
    """As `add_gradient` at X = 0, for a reader that `is_column_major`."""
    cdef const double* b = <double*>reader.panels[1].data
    cdef Py_ssize_t j, stop, left
    memset(lanes, 0, (n + 1) * 3 * sizeof(vec))
    while start < reader.rows:
        stop = min(start + PLAIN_COLUMN_ROWS, reader.rows)
        left = n + 1
        while left:  # Memory delivers several columns together faster than one.
            if left == 2:
                left -= add_plain_dots(reader.panels, n + 1 - left, 2, b, start, stop, lanes)
            elif left == 3 or left == 5:
                left -= add_plain_dots(reader.panels, n + 1 - left, 3, b, start, stop, lanes)
            else:
                left -= add_plain_dots(reader.panels, n + 1 - left, UNROLL, b, start, stop, lanes)
        start = stop
    for j from 0 <= j <= n by LANES:
        add_lanes(sums + 3 * j, 3, lanes + 3 * j, n + 1 - j)
