# The extreme singular values of a triangle, by the power method.

cdef inline uint32_t next_random(uint32_t* state) noexcept nogil:
    state[0] = state[0] * 1664525u + 1013904223u
    return state[0]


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
        next_random(&state)  # A start with no structure for the data to share.
        x[i] = y[i] = constant(T[0], <int32_t>state / 2.0 ** 31 + (-0.5 if state >> 31 else 0.5))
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
