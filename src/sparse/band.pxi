# Cholesky factorization of a band matrix, in float64 or double-double, in O(n·width²) operations.
#
# Row i of the array holds the entries (i, i) to (i, i + width − 1) of the upper triangle, and those
# that would lie beyond the last column are zero. A factor holds the reciprocals of its diagonal.

ctypedef fused scalar:
    double
    dd


cdef inline double leading_word(scalar a) noexcept nogil:
    if scalar is dd:
        return a.hi
    else:
        return a


cdef inline scalar scalar_like(scalar model, double value) noexcept nogil:
    if scalar is dd:
        return dd(value, 0)
    else:
        return value


cdef inline scalar scalar_product(scalar a, scalar b) noexcept nogil:
    if scalar is dd:
        return multiply(a, b)
    else:
        return a * b


cdef inline scalar scalar_sum(scalar a, scalar b) noexcept nogil:
    if scalar is dd:
        return add(a, b)
    else:
        return a + b


cdef inline scalar less_product(scalar c, scalar a, scalar b) noexcept nogil:
    """c − a·b."""
    if scalar is dd:
        return multiply_add(negate(a), b, c)
    else:
        return fma(-a, b, c)


cdef inline scalar pivot_reciprocal(scalar pivot, double floor) noexcept nogil:
    """1/√pivot, or zero for a pivot that is not above the floor, which drops its column."""
    if not leading_word(pivot) > floor:
        return scalar_like(pivot, 0)
    if scalar is dd:
        return inverse_root(pivot)
    else:
        return 1 / sqrt(pivot)


cdef void factor_band(
    scalar* B, Py_ssize_t n, Py_ssize_t width, const double* floors,
) noexcept nogil:
    """Overwrite B with R, where RᵀR = B. Each pivot has a floor."""
    cdef Py_ssize_t i, j, p, count
    cdef scalar* row
    cdef scalar* below
    cdef scalar root, inverse, multiplier
    for i in range(n):
        row, count = B + i * width, min(width, n - i)
        root = pivot_reciprocal(row[0], floors[i])
        if scalar is dd:
            inverse = multiply(root, root)
        else:  # The next pivot then need not wait for the square root.
            inverse = 1 / row[0] if row[0] > floors[i] else 0
        for p in range(1, count):
            below, multiplier = row + p * width - p, scalar_product(row[p], inverse)
            for j in range(p, count):
                below[j] = less_product(below[j], multiplier, row[j])
        row[0] = root
        for j in range(1, count):
            row[j] = scalar_product(row[j], root)


cdef void solve_band(const scalar* R, Py_ssize_t n, Py_ssize_t width, scalar* x) noexcept nogil:
    """Overwrite x with (RᵀR)⁻¹x. The entries of dropped columns become zero."""
    cdef Py_ssize_t i
    cdef scalar last = scalar_like(R[0], 0)
    cdef const scalar* row
    for i in range(n):
        row = R + i * width
        x[i] = last = band_step(row, 1 - width, x + i, -1, min(width - 1, i), last)
    for i in range(n - 1, -1, -1):
        row = R + i * width
        x[i] = last = band_step(row, 1, x + i, 1, min(width - 1, n - 1 - i), last)


cdef inline scalar band_step(
    const scalar* diagonal, Py_ssize_t step, const scalar* x, Py_ssize_t direction,
    Py_ssize_t count, scalar nearest,
) noexcept nogil:
    """One entry of a substitution. Only its last operation waits for the `nearest` entry before."""
    cdef Py_ssize_t j
    cdef scalar total = x[0]
    for j in range(count, 1, -1):
        total = less_product(total, diagonal[j * step], x[j * direction])
    total = scalar_product(total, diagonal[0])
    if count == 0:
        return total
    return less_product(total, scalar_product(diagonal[step], diagonal[0]), nearest)
