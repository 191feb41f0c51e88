# The extreme singular values of a matrix, by the power method.

cdef inline uint32_t next_random(uint32_t* state) noexcept nogil:
    state[0] = state[0] * 1664525u + 1013904223u
    return state[0]


cdef inline double random_entry(uint32_t* state) noexcept nogil:
    """An entry of a start that has no structure for the data to share."""
    next_random(state)
    return <int32_t>state[0] / 2.0 ** 31 + (-0.5 if state[0] >> 31 else 0.5)


cdef double* power_start(Workspace* memory, Py_ssize_t n) except NULL nogil:
    cdef double* x = take_doubles(memory, n)
    cdef uint32_t state = 1
    cdef Py_ssize_t i
    for i in range(n):
        x[i] = random_entry(&state)
    return x


cdef double estimate_largest(Workspace* memory, Matrix M) except -1 nogil:
    """σ_max from below, for a matrix whose rows have length 1."""
    cdef Workspace mark = memory[0]
    cdef Py_ssize_t i, n = M.columns
    cdef double* x = power_start(memory, n)
    cdef double* y = take_doubles(memory, n)
    cdef double product, before = 1
    for _ in range(POWER_STEPS):
        memset(y, 0, n * sizeof(double))
        before = 0
        for i in range(M.rows):
            product = dot(row_of(M, i), x, n)
            before += product * product
            add_scaled(y, product, row_of(M, i), n)
        x, y = y, x
    product = dot(x, x, n)
    rewind(memory, mark)
    return sqrt(product / before) if product > before else 1


cdef void estimate_extremes(
    const word* T, Py_ssize_t n, Py_ssize_t ld, word* work, word* smallest, word* largest,
) noexcept nogil:
    """Estimate σ_min from above and σ_max from below, with 3n words of `work`.

    Iterates are not normalized. They overflow, to give NaN, only if T is numerically singular.
    """
    cdef word* x = work
    cdef word* y = work + n
    cdef word* inverse = work + 2 * n
    cdef const word* row
    cdef word a, b, x_square, y_square
    cdef Py_ssize_t i, j
    cdef uint32_t state = 1
    for i in range(n):
        x[i] = y[i] = constant(T[0], random_entry(&state))
        inverse[i] = constant(T[0], 1) / T[i * ld + i]
    for _ in range(POWER_STEPS):
        for i in range(n):  # x = Tx and y = T⁻ᵀy
            row = T + i * ld
            x[i] = dot(row + i, x + i, n - i)
            y[i] = b = y[i] * inverse[i]
            for j in range(i + 1, n):
                y[j] = fused_add(-b, row[j], y[j])
        x_square, y_square = dot(x, x, n), dot(y, y, n)
        for i in range(n - 1, -1, -1):  # x = Tᵀx and y = T⁻¹y
            row = T + i * ld
            a = x[i]
            x[i] = a * row[i]
            for j in range(i + 1, n):
                x[j] = fused_add(a, row[j], x[j])
            y[i] = (y[i] - dot(row + i + 1, y + i + 1, n - i - 1)) * inverse[i]
    # Columns of unit length put 1 between the two.
    largest[0] = greater(constant(T[0], 1), root(dot(x, x, n) / x_square))
    smallest[0] = lesser(constant(T[0], 1), root(y_square / dot(y, y, n)))


cdef inline bint bound_extremes(Matrix T, double* smallest, double* largest) noexcept nogil:
    """Bound σ_min and σ_max of a triangle with unit columns; return whether that is close enough.

    The squares of the singular values add up to n, so any n − 1 have a product below e, and σ_min
    exceeds det(T)/√e.
    """
    cdef Py_ssize_t j
    smallest[0], largest[0] = 0.6, sqrt(T.rows)
    for j in range(T.rows):
        smallest[0] *= row_of(T, j)[j]
    return smallest[0] > LEAST_DETERMINANT_BOUND


cdef inline bint has_full_rank(
    double smallest, double largest, double relative, double absolute,
) noexcept nogil:
    """Whether estimated singular values are safely clear of a relative and an absolute limit."""
    return smallest > RANK_MARGIN * max(relative * largest, absolute) and largest < INFINITY


cdef inline bint has_gap(double kept, double discarded) noexcept nogil:
    """Whether the least singular value that is kept lies far above the greatest that is not."""
    return kept >= RANK_GAP * discarded


cdef int estimate_triangle(
    Workspace* memory, Matrix T, double* smallest, double* largest,
) except -1 nogil:
    """`estimate_extremes` for the leading triangle of T, whose columns have length 1."""
    cdef Workspace mark = memory[0]
    estimate_extremes(T.data, T.rows, T.ld, take_doubles(memory, 3 * T.rows), smallest, largest)
    rewind(memory, mark)
    return 0
