# A block of rows in the layout that float_gram.pxi multiplies: strips of adjacent columns, one
# vector wide, in float64 or float32. Vector i of a strip belongs to row i.
#
# For float32 each column is divided by its unit, a power of two that keeps products in range.
# Entries too small to matter become zero, since some processors are slow on subnormal products.

ctypedef fused float_vector:
    vec
    singles


cdef inline Py_ssize_t strip_width(const float_vector* strips) noexcept nogil:
    return LANES if float_vector is vec else 2 * LANES


cdef inline void store_in_strip(
    float_vector* out, const vec* entries, Py_ssize_t step, const vec* scales,
) noexcept nogil:
    """Store one vector of entries, or for float32 two that are `step` apart."""
    cdef vec grid = splat(SINGLE_GRID)
    if float_vector is vec:
        out[0] = entries[0]
    else:
        out[0] = vnarrow(
            vfma(entries[0], scales[0], grid) - grid, vfma(entries[step], scales[1], grid) - grid
        )


cdef void reset_units(Reader* reader) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(round_up(reader.columns, 2 * LANES) if reader.in_singles else 0):
        reader.units[j] = reader.inverse_units[j] = 1


cdef bint move_units(Reader* reader) noexcept nogil:
    """Bring the units near the lengths that the columns have so far; return whether any moved."""
    cdef Py_ssize_t j
    cdef bint moved = False
    cdef double share
    for j in range(reader.columns if reader.in_singles else 0):
        share = reader.seen[j] * reader.inverse_units[j] ** 2
        if share and not SMALLEST_SINGLE_SQUARE < share < LARGEST_SINGLE_SQUARE:
            reader.units[j] = times_power(1, binade(reader.seen[j]) // 2)
            reader.inverse_units[j], moved = 1 / reader.units[j], True
    return moved


cdef inline void transpose_square(
    float_vector* out, const row_element** columns, Py_ssize_t i, Py_ssize_t rows,
    const vec* scales, vec* squares,
) noexcept nogil:
    """Copy up to LANES rows of a strip's columns, from row i on, and add up their squares."""
    cdef Py_ssize_t c, half
    cdef vec entries[2 * LANES]
    cdef vec sums
    for half in range(strip_width(out) // LANES):
        for c in range(half * LANES, (half + 1) * LANES):
            entries[c] = load_first(columns[c] + i, rows)
        vtranspose(entries + half * LANES)
        sums = splat(0)
        for c in range(half * LANES, (half + 1) * LANES):
            sums = vfma(entries[c], entries[c], sums)
        squares[half] = squares[half] + sums
    for c in range(LANES):
        store_in_strip(out + i + c, entries + c, LANES, scales)


cdef void transpose_to_strips(
    float_vector* strips, const row_element* entries, Py_ssize_t step, Py_ssize_t n,
    Py_ssize_t rows, Reader* reader,
) noexcept nogil:
    """Fill the strips and the reader's `squares` from n columns that are `step` bytes apart."""
    cdef Py_ssize_t i, j, c, width = strip_width(strips)
    cdef const row_element* zeros = <row_element*>from_column(reader.block, reader.columns).hi
    cdef const row_element* columns[2 * LANES]
    cdef const vec* scales
    cdef vec squares[2]
    for j from 0 <= j < n by width:
        scales, squares[0], squares[1] = <vec*>(reader.inverse_units + j), splat(0), splat(0)
        for c in range(width):
            columns[c] = <row_element*>(<char*>entries + (j + c) * step) if j + c < n else zeros
        for i from 0 <= i <= rows - LANES by LANES:
            transpose_square(strips, columns, i, LANES, scales, squares)
        if rows % LANES:
            transpose_square(strips, columns, rows - rows % LANES, rows % LANES, scales, squares)
        memcpy(reader.squares + j, squares, width * sizeof(double))
        strips += reader.strip_length


cdef inline void copy_strip(
    float_vector* out, const row_element* entries, Py_ssize_t step, Py_ssize_t rows,
    Py_ssize_t columns, const vec* scales, vec* squares,
) noexcept nogil:
    """Copy adjacent columns of some rows that are `step` bytes apart, and add up their squares."""
    cdef Py_ssize_t i, half, halves = strip_width(out) // LANES
    cdef vec row[2]
    cdef vec sums[2]
    sums[0] = sums[1] = splat(0)
    for i in range(rows):
        for half in range(halves):
            row[half] = load_first(entries + half * LANES, columns - half * LANES)
            sums[half] = vfma(row[half], row[half], sums[half])
        store_in_strip(out + i, row, 1, scales)
        entries = <row_element*>(<char*>entries + step)
    for half in range(halves):
        squares[half] = squares[half] + sums[half]


cdef void copy_to_strips(
    float_vector* strips, const row_element* entries, Py_ssize_t step, Py_ssize_t n,
    Py_ssize_t rows, Reader* reader,
) noexcept nogil:
    """The same from rows that are `step` bytes apart."""
    cdef Py_ssize_t first, count, j, width = strip_width(strips)
    cdef const row_element* row
    cdef float_vector* out
    cdef vec* squares
    cdef const vec* scales
    memset(reader.squares, 0, round_up(n, width) * sizeof(double))
    for first from 0 <= first < rows by COPIED_ROWS:
        count = min(<Py_ssize_t>COPIED_ROWS, rows - first)
        row, out = <row_element*>(<char*>entries + first * step), strips + first
        for j from 0 <= j < n by width:
            scales, squares = <vec*>(reader.inverse_units + j), <vec*>(reader.squares + j)
            if j + width <= n:  # A constant width needs no masks.
                copy_strip(out, row + j, step, count, width, scales, squares)
            else:
                copy_strip(out, row + j, step, count, n - j, scales, squares)
            out += reader.strip_length


cdef void copy_first_panel(
    float_vector* strips, Reader* reader, Py_ssize_t start, Py_ssize_t rows,
) noexcept nogil:
    cdef const Panel* A = reader.panels
    cdef const char* first = A.data + start * A.row_step
    cdef bint by_rows = is_contiguous(A, A.column_step)
    if by_rows and A.kind == cnp.NPY_DOUBLE:
        copy_to_strips(strips, <const double*>first, A.row_step, A.columns, rows, reader)
    elif by_rows:
        copy_to_strips(strips, <const float*>first, A.row_step, A.columns, rows, reader)
    elif A.kind == cnp.NPY_DOUBLE:
        transpose_to_strips(strips, <const double*>first, A.column_step, A.columns, rows, reader)
    else:
        transpose_to_strips(strips, <const float*>first, A.column_step, A.columns, rows, reader)


cdef void insert_column(
    float_vector* strips, Reader* reader, Py_ssize_t j, Py_ssize_t rows,
) noexcept nogil:
    """Put column j of the loaded block in its lane."""
    cdef Py_ssize_t i, width = strip_width(strips)
    cdef const double* column = <double*>from_column(reader.block, j).hi
    cdef double entry
    strips += j // width * reader.strip_length
    for i in range(rows):
        if float_vector is vec:
            (<double*>(strips + i))[j % width] = column[i]
        else:
            entry = (column[i] * reader.inverse_units[j] + SINGLE_GRID) - SINGLE_GRID
            (<float*>(strips + i))[j % width] = <float>entry


cdef bint load_directly(
    float_vector* strips, Reader* reader, Py_ssize_t start, Py_ssize_t n,
) noexcept nogil:
    """Fill the strips from A where it lies, and load only the responses in the block.

    Returns False if a column needs scaling, has a bad entry, or may be all zeros.
    """
    cdef Py_ssize_t j, rows = min(reader.depth * LANES, reader.rows - start)
    copy_first_panel(strips, reader, start, rows)
    for j in range(n):
        if not SMALLEST_SQUARE < reader.seen[j] + reader.squares[j] < LARGEST_SQUARE:
            return False
    fetch_block(reader, start, n)
    if not prepare_block(reader, n):
        return False
    for j in range(n):
        reader.seen[j] += reader.squares[j]
    if move_units(reader):
        copy_first_panel(strips, reader, start, rows)
    for j in range(n, reader.columns):
        insert_column(strips, reader, j, rows)
    return True


cdef bint can_load_directly(const Reader* reader, Py_ssize_t n, bint is_first) noexcept nogil:
    cdef const Panel* A = reader.panels
    cdef Py_ssize_t j
    for j in range(0 if is_first else n):  # A column of zeros is likely to go on so.
        if not reader.seen[j]:
            return False
    return (
        n > 0 and (reader.columns - n) * INSERTED_COLUMN_RATIO <= n and starts_plainly(reader, n)
        and (is_contiguous(A, A.column_step) or is_contiguous(A, A.row_step))
    )


cdef bint load_strips(
    float_vector* strips, Reader* reader, Py_ssize_t start, Py_ssize_t n, bint is_first,
) noexcept nogil:
    """As `load_block`, for the strips. The block is left with at least the columns from n on."""
    if can_load_directly(reader, n, is_first) and load_directly(strips, reader, start, n):
        return True
    if not load_block(reader, start):
        return False
    move_units(reader)
    transpose_to_strips(
        strips, <const double*>reader.block.hi, reader.block.stride * sizeof(vec), reader.columns,
        reader.block.count * LANES, reader,
    )
    return True
