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
    """Overwrite B with R, where RᵀR = B. Each pivot has a floor, which is zero if they are null."""
    cdef Py_ssize_t i, j, p, count
    cdef scalar* row
    cdef scalar* below
    for i in range(n):
        row, count = B + i * width, min(width, n - i)
        row[0] = pivot_reciprocal(row[0], floors[i] if floors else 0)
        for j in range(1, count):
            row[j] = scalar_product(row[j], row[0])
        for p in range(1, count):
            below = row + p * width - p
            for j in range(p, count):
                below[j] = less_product(below[j], row[p], row[j])


cdef void solve_band(const scalar* R, Py_ssize_t n, Py_ssize_t width, scalar* x) noexcept nogil:
    """Overwrite x with (RᵀR)⁻¹x. The entries of dropped columns become zero."""
    cdef Py_ssize_t i, j
    cdef scalar total
    for i in range(n):  # The nearest entry comes last, as it is the one that is waited for.
        total = x[i]
        for j in range(min(width - 1, i), 0, -1):
            total = less_product(total, R[(i - j) * width + j], x[i - j])
        x[i] = scalar_product(total, R[i * width])
    for i in range(n - 1, -1, -1):
        total = x[i]
        for j in range(min(width, n - i) - 1, 0, -1):
            total = less_product(total, R[i * width + j], x[i + j])
        x[i] = scalar_product(total, R[i * width])


cdef void invert_band(const scalar* R, Py_ssize_t n, Py_ssize_t width, scalar* S) noexcept nogil:
    """Set S to the band of (RᵀR)⁻¹, from RS = R⁻ᵀ (Hutchinson and de Hoog 1985)."""
    cdef Py_ssize_t i, j, p, at, count
    cdef const scalar* row
    cdef scalar total
    memset(S, 0, n * width * sizeof(scalar))
    for i in range(n - 1, -1, -1):
        row, count = R + i * width, min(width, n - i)
        for j in range(count - 1, -1, -1):
            total = row[0] if j == 0 else scalar_like(row[0], 0)
            for p in range(1, count):
                at = (i + min(p, j)) * width + max(p, j) - min(p, j)
                total = less_product(total, row[p], S[at])
            S[i * width + j] = scalar_product(total, row[0])
