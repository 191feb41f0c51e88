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


def append_chunk(chunk, const int[::1] exponents, double[:, ::1] R, double[::1] rss, bint check):
    """Update [R Qᵀb] with a chunk of rows, and add the squares that are left of b to `rss`.

    With `check`, return False at an entry that is bad or needs other exponents.
    """
    cdef Py_ssize_t start, i, j, v, n = R.shape[0], columns = R.shape[1]
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef Reader* reader = read(&scratch.memory, chunk, exponents)
    cdef bint good = True
    cdef double square, length, pivot, factor
    cdef const vec* a
    cdef Ahead ahead
    cdef HalfTile* several = NULL
    with nogil:
        for start from 0 <= start < reader.rows by reader.depth * LANES:
            if not check:
                load_weighted(reader, start)
            elif not load_block(reader, start) or reader.rescaled:
                good = False
                break
            spread_prefetch(reader, n)
            for i in range(n):
                a, ahead = from_column(reader.block, i).hi, next_ahead(reader)
                for v in range(DEPTH):
                    prefetch(ahead.start + v * ahead.pace)
                square = vsum(lane_squares(a, reader.block.count))
                if square < SMALLEST_SQUARE ** 3:
                    continue
                length = sqrt(square + R[i, i] * R[i, i]) * (1 if R[i, i] >= 0 else -1)
                pivot, j = R[i, i] + length, i + 1
                R[i, i], factor = -length, 1 / (length * pivot)
                while j + HALF <= columns:
                    reflect(several, from_column(reader.block, j), a, pivot, factor, &R[i, j])
                    j += HALF
                for j in range(j, columns):
                    reflect(<Single*>NULL, from_column(reader.block, j), a, pivot, factor, &R[i, j])
            for j in range(n, columns):
                a = from_column(reader.block, j).hi
                rss[j - n] += vsum(lane_squares(a, reader.block.count))
    return good
