# Cholesky factorization in float64, for lsqcore's own threads. LAPACK's would wake those of the
# BLAS, which then spin for a tenth of a second and halve the speed of the passes around it.
#
# The matrix is padded to whole strips of columns. Finished rows are also kept in `packed`, strip by
# strip, so that the update reads contiguous memory.

cdef enum:
    STRIP = 2 * LANES


cdef inline void subtract_outer(
    double* T, Py_ssize_t ld, const double* packed, Py_ssize_t height, Py_ssize_t count,
    Py_ssize_t i, Py_ssize_t j,
) noexcept nogil:
    """Update LANES rows from i in the strip that starts at column j, by `count` packed rows."""
    cdef const double* a = packed + (i - i % STRIP) * height + i % STRIP
    cdef const double* b = packed + j * height
    cdef double* out = T + i * ld + j
    cdef vec s[LANES][2]
    cdef vec left, right, factor
    cdef Py_ssize_t p, r
    for r in range(LANES):
        s[r][0] = s[r][1] = splat(0)
        prefetch(out + r * ld)
        prefetch(out + r * ld + STRIP - 1)
    for p in range(count):
        left, right = vhold(vload(b + p * STRIP)), vhold(vload(b + p * STRIP + LANES))
        for r in range(LANES):
            factor = splat(a[p * STRIP + r])
            s[r][0] = vfma(factor, left, s[r][0])
            s[r][1] = vfma(factor, right, s[r][1])
    for r in range(LANES):
        vstore(out + r * ld, vload(out + r * ld) - s[r][0])
        vstore(out + r * ld + LANES, vload(out + r * ld + LANES) - s[r][1])


def unit_gram(const double[:, :, ::1] G, const double[:] diagonal, const double[::1] norms):
    """Return G in float64 with a new diagonal and unit columns, padded with the identity."""
    cdef Py_ssize_t i, j, n = G.shape[0], size = round_up(n, STRIP)
    cdef double[:, ::1] T = np.zeros((size, size))
    cdef double[::1] inverse = np.reciprocal(norms)
    with nogil:
        for i in range(size):
            T[i, i] = 1 if i >= n else diagonal[i] * inverse[i] * inverse[i]
            for j in range(i + 1, n):
                T[i, j] = G[i, j, 0] * inverse[i] * inverse[j]
    return T.base


def factor_panel(double[:, ::1] T, Py_ssize_t first, Py_ssize_t last, double floor):
    """Finish rows first to last, and return them packed. A pivot below `floor` gives a zero row."""
    cdef Py_ssize_t top, i, j, p, n = T.shape[0]
    cdef double[:, :, ::1] packed = np.empty((n // STRIP, last - first, STRIP))
    cdef double factor
    cdef double* row
    cdef double* above
    with nogil:
        for top from first <= top < last by LANES:
            for j from top - top % STRIP <= j < n by STRIP:
                subtract_outer(&T[0, 0], n, &packed[0, 0, 0], last - first, top - first, top, j)
            for i in range(top, top + LANES):
                row = &T[i, 0]
                for p in range(top, i):
                    above, factor = &T[p, 0], T[p, i]
                    for j in range(i, n):
                        row[j] = row[j] - factor * above[j]
                factor = 1 / sqrt(row[i]) if row[i] > floor else 0
                for j in range(i, n):
                    row[j] *= factor
                for j from top - top % STRIP <= j < n by STRIP:
                    memcpy(&packed[j // STRIP, i - first, 0], row + j, STRIP * sizeof(double))
    return packed


def update_rows(
    double[:, ::1] T, const double[:, :, ::1] packed, Py_ssize_t first, Py_ssize_t last,
):
    """Subtract the products of a packed panel from rows first to last."""
    cdef Py_ssize_t i, j, height = packed.shape[1]
    with nogil:
        for j from first <= j < T.shape[1] by STRIP:
            for i from first <= i < min(last, j + STRIP) by LANES:
                subtract_outer(&T[0, 0], T.shape[1], &packed[0, 0, 0], height, height, i, j)
