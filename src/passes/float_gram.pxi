# The products of the columns of one block in float64 or float32, as a sum of the outer products of
# its rows. They are added to a Gram matrix of one word, whose entries below the diagonal are
# clobbered.

cdef enum:
    # A tile has LANES rows, and up to this many strips. That takes three quarters of the registers.
    TILE_STRIPS = 3

ctypedef struct OneStrip:
    char unused

ctypedef struct TwoStrips:
    char unused

ctypedef struct ThreeStrips:
    char unused

ctypedef fused tile_width:
    OneStrip
    TwoStrips
    ThreeStrips


cdef inline Py_ssize_t count_strips(const tile_width* shape) noexcept nogil:
    return 1 if tile_width is OneStrip else 2 if tile_width is TwoStrips else 3


cdef standalone add_outer_products(
    const tile_width* shape, const float_vector* a, const float_vector* b, Py_ssize_t length,
    Py_ssize_t rows, Ahead ahead, float_vector* totals,
) noexcept nogil:
    """Add Σ abᵀ over some rows, for the LANES columns at `a` and strips that are `length` apart."""
    cdef float_vector s[LANES][TILE_STRIPS]
    cdef float_vector held[TILE_STRIPS]
    cdef float_vector factor
    cdef Py_ssize_t i, r, c, width = count_strips(shape)
    for r in range(LANES):
        for c in range(width):
            if float_vector is vec:
                s[r][c] = splat(0)
            else:
                s[r][c] = ssplat(0)
    for i in range(rows):
        prefetch(ahead.start + i * ahead.pace)
        for c in range(width):
            if float_vector is vec:
                held[c] = vhold(b[c * length + i])
            else:
                held[c] = shold(b[c * length + i])
        for r in range(LANES):
            if float_vector is vec:
                factor = splat((<double*>(a + i))[r])
                for c in range(width):
                    s[r][c] = vfma(factor, held[c], s[r][c])
            else:
                factor = ssplat((<float*>(a + i))[r])
                for c in range(width):
                    s[r][c] = sfma(factor, held[c], s[r][c])
    for r in range(LANES):
        for c in range(width):
            totals[r * TILE_STRIPS + c] = totals[r * TILE_STRIPS + c] + s[r][c]


cdef inline vec widen_total(
    const float_vector* totals, Reader* reader, Py_ssize_t c, Py_ssize_t i, Py_ssize_t j,
) noexcept nogil:
    """Vector c of the float64 values in a row of totals, which starts at entry (i, j)."""
    if float_vector is vec:
        return totals[c]
    else:
        return (
            vwiden_floats(<float*>totals + c * LANES) * splat(reader.units[i])
            * vload(reader.units + j + c * LANES)
        )


cdef void add_float_tile(
    const tile_width* shape, const float_vector* strips, Reader* reader, Py_ssize_t rows, Gram G,
    Py_ssize_t i, Py_ssize_t j,
) noexcept nogil:
    """Add the products of LANES columns from i on with the strips from column j on.

    They are summed DEPTH rows at a time, as the error of a running sum grows with its length.
    """
    cdef Py_ssize_t first, r, c, width = strip_width(strips), span = count_strips(shape) * width
    cdef Py_ssize_t height = min(<Py_ssize_t>LANES, G.n - i), length = reader.strip_length
    cdef const char* corner = <char*>(strips + i // width * length)
    cdef const float_vector* a = <float_vector*>(corner + i % width * sizeof(vec) // width)
    cdef const float_vector* b = strips + j // width * length
    cdef float_vector totals[LANES * TILE_STRIPS]
    cdef double* row = G.data + i * G.columns + j
    cdef Py_ssize_t left = G.columns - j
    cdef vec sums
    for r in range(LANES):
        for c in range(count_strips(shape)):
            (<vec*>totals)[r * TILE_STRIPS + c] = splat(0)
    for first from 0 <= first < rows by DEPTH:
        for c from 0 <= c <= (span if first < height * DEPTH else -1) by MOST_LANES:
            prefetch(row + first // DEPTH * G.columns + c)
        add_outer_products(
            shape, a + first, b + first, length, min(<Py_ssize_t>DEPTH, rows - first),
            next_ahead(reader), totals,
        )
    for r in range(height):
        for c in range(span // LANES):
            sums = widen_total(totals + r * TILE_STRIPS, reader, c, i + r, j)
            if left >= (c + 1) * LANES:
                vstore(row + c * LANES, vload(row + c * LANES) + sums)
            else:
                sums = sums + vload_first(row + c * LANES, left - c * LANES)
                vstore_first(row + c * LANES, sums, left - c * LANES)
        row += G.columns


cdef void add_float_products(
    const float_vector* strips, Reader* reader, Py_ssize_t rows, Gram G,
) noexcept nogil:
    """Tiles are aligned with the last strip, and narrow towards the diagonal."""
    cdef Py_ssize_t top, i, left, end, width = strip_width(strips), span = TILE_STRIPS * width
    cdef Py_ssize_t first = first_row(G, G.stripe), last = first_row(G, G.stripe + 1)
    cdef Py_ssize_t height = max(1, CACHE // (reader.strip_length * sizeof(vec))) * width
    cdef Py_ssize_t padded = round_up(G.columns, width), tiles = 0
    for i from first <= i < last by LANES:
        tiles += count_tasks(padded - i, span)
    spread_prefetch(reader, tiles * count_tasks(rows, DEPTH))
    for top from first <= top < last by height:
        for end from padded >= end > top by span:
            for i from top <= i < min(top + height, last, end) by LANES:
                left = max(end - span, i - i % width)
                if end - left == width:
                    add_float_tile(<OneStrip*>NULL, strips, reader, rows, G, i, left)
                elif end - left == 2 * width:
                    add_float_tile(<TwoStrips*>NULL, strips, reader, rows, G, i, left)
                else:
                    add_float_tile(<ThreeStrips*>NULL, strips, reader, rows, G, i, left)


cdef inline bint load_for_floats(
    Reader* reader, Py_ssize_t start, Py_ssize_t n, bint is_first,
) noexcept nogil:
    if reader.in_singles:
        return load_strips(<singles*>reader.strips, reader, start, n, is_first)
    return load_strips(reader.strips, reader, start, n, is_first)


cdef inline void add_float_block(Reader* reader, Py_ssize_t rows, Gram G) noexcept nogil:
    if reader.in_singles:
        add_float_products(<singles*>reader.strips, reader, rows, G)
    else:
        add_float_products(reader.strips, reader, rows, G)
