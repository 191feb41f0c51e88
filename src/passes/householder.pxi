# Householder QR of a few columns in float64, on packed blocks while they are in cache. LAPACK's
# tpqrt takes three times as long, in its calls to level-2 routines.

cdef inline void reflect(
    tile* width, Block block, const vec* v, double pivot, double factor, double* top,
) noexcept nogil:
    """Apply I − factor·uuᵀ, with u = (pivot, v), to adjacent columns that start with `top`."""
    cdef Py_ssize_t i, c, columns = sizeof(tile) // sizeof(ddv)
    cdef vec s[LANES]
    cdef vec t[LANES]
    cdef double share
    for c in range(columns):
        s[c] = t[c] = splat(0)
    for i from 0 <= i < block.count by 2:
        for c in range(columns):
            s[c] = vfma(v[i], block.hi[c * block.stride + i], s[c])
            t[c] = vfma(v[i + 1], block.hi[c * block.stride + i + 1], t[c])
    for c in range(columns):
        share = factor * (pivot * top[c] + vsum(s[c] + t[c]))
        top[c] -= share * pivot
        s[c] = splat(-share)
    for i in range(block.count):
        t[0] = v[i]
        for c in range(columns):
            block.hi[c * block.stride + i] = vfma(s[c], t[0], block.hi[c * block.stride + i])


cdef void reflect_block(Reader* reader, Matrix R) noexcept nogil:
    """Update [R Qᵀb] with the loaded block, and leave in its b the part that is orthogonal to A."""
    cdef Py_ssize_t i, j, v
    cdef double square, length, pivot, factor
    cdef double* row
    cdef const vec* a
    cdef Ahead ahead
    spread_prefetch(reader, R.rows)
    for i in range(R.rows):
        row, a, ahead = row_of(R, i), from_column(reader.block, i).hi, next_ahead(reader)
        for v in range(DEPTH):
            prefetch(ahead.start + v * ahead.pace)
        square = vsum(lane_squares(a, reader.block.count))
        if square < SMALLEST_SQUARE ** 3:
            continue
        length = sqrt(square + row[i] * row[i]) * (1 if row[i] >= 0 else -1)
        pivot, j = row[i] + length, i + 1
        row[i], factor = -length, 1 / (length * pivot)
        while j + HALF <= R.columns:
            reflect(<HalfTile*>NULL, from_column(reader.block, j), a, pivot, factor, row + j)
            j += HALF
        for j in range(j, R.columns):
            reflect(<Single*>NULL, from_column(reader.block, j), a, pivot, factor, row + j)


cdef int reflect_rows(
    Workspace* memory, Reader* reader, bint unchecked, Matrix out, double* rss,
) except -1 nogil:
    """Set the rows of `out` to the columns of [R Qᵀb], and `rss` to the squares left of b.

    Rows that are `unchecked` return False at an entry that is bad or needs other exponents.
    """
    cdef Py_ssize_t start, i, j, n = out.columns
    cdef Matrix R
    new_matrix(memory, n, out.rows, &R)
    memset(rss, 0, (out.rows - n) * sizeof(double))
    for start from 0 <= start < reader.rows by reader.depth * LANES:
        if not unchecked:
            load_weighted(reader, start)
        elif not load_block(reader, start) or reader.rescaled:
            return False
        reflect_block(reader, R)
        for j in range(n, out.rows):
            rss[j - n] += vsum(lane_squares(from_column(reader.block, j).hi, reader.block.count))
    for j in range(out.rows):
        for i in range(n):
            row_of(out, j)[i] = row_of(R, i)[j]
    return True


@cython.boundscheck(False)  # There may be no responses.
def reflect_chunk(
    chunk, const int[::1] exponents, bint unchecked, double[:, ::1] R, double[::1] rss,
):
    """`reflect_rows` for a chunk."""
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef Reader* reader = read(&scratch.memory, chunk, exponents)
    cdef Matrix out = Matrix(&R[0, 0], R.shape[0], R.shape[1], R.shape[1])
    cdef bint good
    with nogil:
        good = reflect_rows(&scratch.memory, reader, unchecked, out, &rss[0])
    return good
