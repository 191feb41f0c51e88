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
    scalar* B, Py_ssize_t n, Py_ssize_t width, double floor, const double* squares,
) noexcept nogil:
    """Overwrite B with R, where RᵀR = B. The floor of a pivot is relative to its square.

    The usual widths are given as literals, so that their loops are unrolled.
    """
    cdef Py_ssize_t i, whole = max(n - width, 0)
    cdef scalar pivot = B[0]
    if width == 2:
        for i in range(whole):
            pivot = eliminate_band_row(B + 2 * i, 2, 2, pivot, floor * squares[i])
    elif width == 3:
        for i in range(whole):
            pivot = eliminate_band_row(B + 3 * i, 3, 3, pivot, floor * squares[i])
    else:
        whole = 0
    for i in range(whole, n):
        pivot = B[i * width]
        eliminate_band_row(B + i * width, width, min(width, n - i), pivot, floor * squares[i])


cdef inline scalar eliminate_band_row(
    scalar* row, Py_ssize_t width, Py_ssize_t count, scalar pivot, double floor,
) noexcept nogil:
    """Return the next pivot, which waits for no more than a division and a multiply-add."""
    cdef Py_ssize_t j, p
    cdef scalar* below
    cdef scalar root, inverse, multiplier
    if scalar is dd:
        root = pivot_reciprocal(pivot, floor)
        inverse = multiply(root, root)
    else:
        inverse = 1 / pivot if pivot > floor else 0
        root = sqrt(inverse)
    if count > 1:
        pivot = row[width] = less_product(row[width], scalar_product(row[1], row[1]), inverse)
    for p in range(1, count):
        below, multiplier = row + p * width - p, scalar_product(row[p], inverse)
        for j in range(max(p, 2), count):
            below[j] = less_product(below[j], multiplier, row[j])
    row[0] = root
    for j in range(1, count):
        row[j] = scalar_product(row[j], root)
    return pivot


cdef void solve_band(
    const scalar* R, Py_ssize_t n, Py_ssize_t width, scalar* x, Py_ssize_t step,
) noexcept nogil:
    """Overwrite every `step`th entry of x with (RᵀR)⁻¹x, and any between them with zero.

    The entries of dropped columns become zero.
    """
    substitute_band(R, width, 1 - width, x, step, n, width - 1)
    substitute_band(R + (n - 1) * width, -width, 1, x + (n - 1) * step, -step, n, width - 1)


cdef void substitute_band(
    const scalar* diagonal, Py_ssize_t down, Py_ssize_t across, scalar* x, Py_ssize_t step,
    Py_ssize_t n, Py_ssize_t reach,
) noexcept nogil:
    """One sweep, in either direction. Entry i depends on so many before it as it can `reach`.

    Its coefficients are `across` apart. Only its last operations wait for the nearest two entries.
    """
    cdef Py_ssize_t i, j, count
    cdef scalar total, root, zero = scalar_like(x[0], 0)
    cdef scalar nearest = zero, second = zero
    for i in range(n):
        total, root, count = x[0], diagonal[0], min(i, reach)
        for j in range(count, 2, -1):
            total = less_product(total, diagonal[j * across], x[-j * step])
        total = scalar_product(total, root)
        if count > 1:
            total = less_product(total, scalar_product(diagonal[2 * across], root), second)
        if count > 0:
            total = less_product(total, scalar_product(diagonal[across], root), nearest)
        if step == 2:
            x[1] = zero
        x[0], second, nearest = total, nearest, total
        x, diagonal = x + step, diagonal + down
