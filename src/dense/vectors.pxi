# Float64 columns that are padded with zeros to whole vectors, and searches along them.

cdef inline double dot_vectors(const vec* a, const vec* b, Py_ssize_t count) noexcept nogil:
    cdef vec s = splat(0), t = a[count - 1] * b[count - 1] if count % 2 else splat(0)
    cdef Py_ssize_t v
    for v from 0 <= v < count - 1 by 2:
        s, t = vfma(a[v], b[v], s), vfma(a[v + 1], b[v + 1], t)
    return vsum(s + t)


cdef inline void add_vectors(vec* y, double alpha, const vec* x, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t v
    for v in range(count):
        y[v] = vfma(splat(alpha), x[v], y[v])


cdef inline void dot_each(
    const vec* A, Py_ssize_t height, const Py_ssize_t* listed, Py_ssize_t count, const vec* y,
    double* out,
) noexcept nogil:
    """The products of y with some columns, or the first if the list is null. `out` is padded."""
    cdef const vec* columns[LANES]
    cdef vec sums[LANES]
    cdef Py_ssize_t first = 0, i, c, v
    while count - first > 2:  # One sum across the lanes serves LANES columns.
        for c in range(LANES):
            i = min(first + c, count - 1)
            columns[c], sums[c] = A + (listed[i] if listed else i) * height, splat(0)
        for v in range(height):
            for c in range(LANES):
                sums[c] = vfma(columns[c][v], y[v], sums[c])
        vstore(out + first, vsums(sums))
        first += LANES
    for i in range(first, count):
        out[i] = dot_vectors(A + (listed[i] if listed else i) * height, y, height)


cdef inline double largest_lane(vec a) noexcept nogil:
    cdef vec b
    cdef int size = LANES // 2
    while size:
        b = a
        vexchange(&a, &b, size)
        a, size = greater(a, b), size // 2
    return lane(a, 0)


cdef inline Py_ssize_t first_largest(
    const double* values, Py_ssize_t count, double share=1,
) noexcept nogil:
    """The position of the first entry that has this share of the largest magnitude."""
    cdef Py_ssize_t i
    cdef vec least = splat(0)
    for i from 0 <= i < count by LANES:
        least = vmin(least, -vabs(vload_first(values + i, count - i)))
    cdef double most = largest_lane(-least)
    for i in range(count):
        if fabs(values[i]) >= share * most:
            return i
    return 0
