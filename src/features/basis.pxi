# The values of bases. Results are written column by column, as the packer reads them best.

cdef inline ddv load_entries(const double[:, :] x, Py_ssize_t i) noexcept nogil:
    """Up to LANES entries from row i of a matrix with one or two words a row."""
    cdef ddv a = spread(dd(0, 0))
    cdef Py_ssize_t c
    if x.shape[1] == 1 and x.strides[0] == sizeof(double):
        return ddv(vload_first(&x[i, 0], x.shape[0] - i), a.lo)
    for c in range(min(<Py_ssize_t>LANES, x.shape[0] - i)):
        (<double*>&a.hi)[c], (<double*>&a.lo)[c] = x[i + c, 0], x[i + c, 1] if x.shape[1] > 1 else 0
    return a


def extremes(cnp.ndarray x):
    """Return the least and the greatest of contiguous numbers, or NaN if any is not finite."""
    cdef const double* entries = doubles(x)
    cdef Py_ssize_t i, m = x.shape[0], whole = m - m % LANES
    cdef vec a, least = splat(INFINITY), most = splat(-INFINITY), faults = splat(0)
    cdef double low = INFINITY, high = -INFINITY, fault = 0
    with nogil:
        for i from 0 <= i < whole by LANES:
            a = vload(entries + i)
            least, most, faults = lesser(a, least), greater(a, most), faults + (a - a)
        for i in range(LANES):
            low, high = lesser(lane(least, i), low), greater(lane(most, i), high)
        for i in range(whole, m):
            low, high = lesser(entries[i], low), greater(entries[i], high)
            fault += entries[i] - entries[i]
    fault += vsum(faults)
    return low + fault, high + fault


def spread_entries(const double[:, :] values, const Py_ssize_t[:, :] columns, Py_ssize_t width):
    """Return the dense rows that have `values` in the transpose of `columns`.

    An entry whose column is −1 is left out, but still spoils its row if it is not finite.
    """
    cdef Py_ssize_t i, j, c, rows = values.shape[0]
    cdef cnp.ndarray out = cnp.PyArray_ZEROS(2, [rows, width], cnp.NPY_DOUBLE, True)
    cdef double* entries = <double*>out.data
    with nogil:
        for j in range(values.shape[1] if width else 0):
            for i in range(rows):
                c = columns[j, i]
                entries[max(c, 0) * rows + i] += values[i, j] * (c >= 0)
    return out


def hinges(const double[:, :] x, const double[::1] knots):
    """Return max(x − knot, 0) in pairs, with shape (rows, knots, 2)."""
    cdef Py_ssize_t i, j, rows = x.shape[0]
    cdef double[:, :, ::1] out = np.empty((2, knots.shape[0], round_up(rows, LANES) + LANES))
    cdef ddv value, gap
    cdef vec positive
    with nogil:
        for i from 0 <= i < rows by LANES:
            value = load_entries(x, i)
            for j in range(knots.shape[0]):
                gap = add(value, spread(dd(-knots[j], 0)))
                positive = gap.hi + vabs(gap.hi)
                vstore(&out[0, j, i], vkeep(gap.hi, positive))
                vstore(&out[1, j, i], vkeep(gap.lo, positive))
    return out.base.T[:rows]


def intervals(const double[:] x, const double[::1] knots):
    """Return how many of the sorted knots are at most x.

    A table over a uniform grid leaves few candidates, and bisection without branches does the rest.
    """
    cdef Py_ssize_t[::1] out = np.zeros(x.shape[0], np.intp)
    cdef Py_ssize_t i, first, last, size, half, count = knots.shape[0], most = 0
    if not count:
        return out.base
    cdef Py_ssize_t cells = 4 * count if x.shape[0] > 16 * count else 0
    cdef Py_ssize_t[::1] below = np.zeros(cells + 2, np.intp)
    cdef double scale = cells / (knots[count - 1] - knots[0])
    with nogil:
        for i in range(count):
            below[cell_of(knots[i], knots[0], scale, cells) + 1] += 1
        for i in range(cells + 1):
            most = max(most, below[i + 1])
            below[i + 1] += below[i]
        for first from 0 <= first < x.shape[0] by PANEL:
            last, size = min(first + PANEL, x.shape[0]), most + 1
            for i in range(first, last):
                out[i] = min(below[cell_of(x[i], knots[0], scale, cells)], count - most)
            while size > 1:
                half = size // 2
                for i in range(first, last):
                    out[i] += half * (knots[out[i] + half - 1] <= x[i])
                size -= half
    return out.base


cdef inline Py_ssize_t cell_of(double x, double low, double scale, Py_ssize_t last) noexcept nogil:
    """It never falls as x rises, and is 0 for NaN."""
    cdef double position = (x - low) * scale
    return <Py_ssize_t>lesser(position if position > 0 else 0, <double>last)


def bsplines(
    const double[:] x, const Py_ssize_t[:] interval, const double[::1] knots, Py_ssize_t degree,
):
    """Return the degree + 1 B-splines that are not zero on the interval of each x (de Boor 1972).

    `knots` has degree + 1 copies of each end. Neighbours in one interval share a vector.
    """
    cdef Py_ssize_t i = 0, j, r, count, known = -1, rows = x.shape[0]
    cdef double[:, ::1] out = np.empty((degree + 1, rows + LANES))
    cdef Scratch scratch = Scratch()
    cdef vec* values = <vec*>scratch.take((degree + 1) * (sizeof(vec) + degree * sizeof(double)))
    cdef double* inverses = <double*>(values + degree + 1)
    cdef const double* t
    cdef vec at, carry, share
    with nogil:
        while i < rows:
            count = 1
            while count < LANES and i + count < rows and interval[i + count] == interval[i]:
                count += 1
            at = splat(x[i])
            if count == LANES and x.strides[0] == sizeof(double):
                at = vload(&x[i])
            else:
                for r in range(1, count):
                    (<double*>&at)[r] = x[i + r]
            t = &knots[interval[i] + degree]
            for j in range(1, degree + 1 if interval[i] != known else 0):
                for r in range(j):
                    inverses[j * degree + r] = 1 / (t[r + 1] - t[r + 1 - j])
            known = interval[i]
            values[0] = splat(1) + (at - at)
            for j in range(1, degree + 1):
                carry = splat(0)
                for r in range(j):
                    share = values[r] * splat(inverses[j * degree + r])
                    values[r] = vfma(splat(t[r + 1]) - at, share, carry)
                    carry = (at - splat(t[r + 1 - j])) * share
                values[j] = carry
            for r in range(degree + 1):
                vstore(&out[r, i], values[r])
            i += count
    return out.base.T[:rows]
