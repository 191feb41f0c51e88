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


cdef void transpose_to_strips(float_vector* strips, Reader* reader) noexcept nogil:
    """Fill the strips from the loaded block."""
    cdef Py_ssize_t j, v, c, half, width = strip_width(strips)
    cdef const vec* columns[2 * LANES]
    cdef const vec* scales
    cdef vec squares[2 * LANES]
    for j from 0 <= j < reader.columns by width:
        scales = <vec*>(reader.inverse_units + j)
        for c in range(width):  # The block ends with columns of zeros.
            columns[c] = from_column(reader.block, min(j + c, reader.columns)).hi
        for v in range(reader.block.count):
            for half in range(width // LANES):
                for c in range(LANES):
                    squares[half * LANES + c] = columns[half * LANES + c][v]
                vtranspose(squares + half * LANES)
            for c in range(LANES):
                store_in_strip(strips + v * LANES + c, squares + c, LANES, scales)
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
            row[half] = load_part_of_row(entries + half * LANES, columns - half * LANES)
            sums[half] = vfma(row[half], row[half], sums[half])
        store_in_strip(out + i, row, 1, scales)
        entries = <row_element*>(<char*>entries + step)
    for half in range(halves):
        squares[half] = squares[half] + sums[half]


cdef void copy_to_strips(
    float_vector* strips, const row_element* entries, Reader* reader, Py_ssize_t rows,
) noexcept nogil:
    """Fill the strips from rows of the first panel. Their squares go to the reader's `squares`."""
    cdef Py_ssize_t first, count, j, n = reader.panels.columns, step = reader.panels.row_step
    cdef Py_ssize_t width = strip_width(strips)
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


cdef inline void copy_first_panel(
    float_vector* strips, Reader* reader, Py_ssize_t start, Py_ssize_t rows,
) noexcept nogil:
    cdef const char* first = reader.panels.data + start * reader.panels.row_step
    if reader.panels.kind == cnp.NPY_DOUBLE:
        copy_to_strips(strips, <const double*>first, reader, rows)
    else:
        copy_to_strips(strips, <const float*>first, reader, rows)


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


cdef bint load_rows_to_strips(
    float_vector* strips, Reader* reader, Py_ssize_t start, Py_ssize_t n,
) noexcept nogil:
    """Fill the strips from an A that is stored by rows, and load only the responses in the block.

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


cdef bint load_strips(
    float_vector* strips, Reader* reader, Py_ssize_t start, Py_ssize_t n, bint is_first,
) noexcept nogil:
    """As `load_block`, for the strips. The block is left with at least the columns from n on."""
    cdef Py_ssize_t j
    cdef bint by_rows = n > 0 and has_plain_rows(reader, n)
    by_rows &= (reader.columns - n) * INSERTED_COLUMN_RATIO <= n
    for j in range(0 if is_first else n):  # A column of zeros is likely to go on so.
        by_rows &= reader.seen[j] > 0
    if by_rows and load_rows_to_strips(strips, reader, start, n):
        return True
    if not load_block(reader, start):
        return False
    move_units(reader)
    transpose_to_strips(strips, reader)
    return True
