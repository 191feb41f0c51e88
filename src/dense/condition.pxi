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


cdef double estimate_largest(Workspace* memory, Matrix M, const double* lengths) except -1 nogil:
    """σ_max from below, once the rows of a matrix are divided by their `lengths`."""
    cdef Workspace mark = memory[0]
    cdef Py_ssize_t i, n = M.columns
    cdef double* x = power_start(memory, n)
    cdef double* y = take_doubles(memory, n)
    cdef double product, before = 1
    for _ in range(POWER_STEPS):
        memset(y, 0, n * sizeof(double))
        before = 0
        for i in range(M.rows):
            product = dot(row_of(M, i), x, n) / lengths[i]
            before += product * product
            add_scaled(y, product / lengths[i], row_of(M, i), n)
        x, y = y, x
    product = dot(x, x, n)
    rewind(memory, mark)
    return sqrt(product / before) if product > before else 1


cdef inline void add_both_products(
    const double* B, Py_ssize_t ld, Py_ssize_t columns, double sign, const double* p, double* Bp,
    const double* q, double* qB,
) noexcept nogil:
    """For a block of LANES rows, add sign·Bp to `Bp`, and subtract sign·qᵀB from `qB`."""
    cdef vec dots[LANES]
    cdef vec entries, given, total
    cdef Py_ssize_t r, j
    for r in range(LANES):
        dots[r] = splat(0)
    for j from 0 <= j < columns by LANES:
        given, total = vload_first(p + j, columns - j), splat(0)
        for r in range(LANES):
            entries = vload_first(B + r * ld + j, columns - j)
            dots[r], total = vfma(entries, given, dots[r]), vfma(entries, splat(q[r]), total)
        total = vfma(splat(-sign), total, vload_first(qB + j, columns - j))
        vstore_first(qB + j, total, columns - j)
    vstore(Bp, vfma(splat(sign), vsums(dots), vload(Bp)))


cdef inline void sweep_down(
    const word* T, Py_ssize_t n, Py_ssize_t ld, const word* inverse, word* x, word* y,
) noexcept nogil:
    """x = Tx and y = T⁻ᵀy."""
    cdef Py_ssize_t i, j
    cdef word a, b
    for i in range(n):
        a, b = x[i] * T[i * ld + i], y[i] * inverse[i]
        for j in range(i + 1, n):
            a, y[j] = fused_add(T[i * ld + j], x[j], a), fused_add(-b, T[i * ld + j], y[j])
        x[i], y[i] = a, b


cdef inline void sweep_up(
    const word* T, Py_ssize_t n, Py_ssize_t ld, const word* inverse, word* x, word* y,
) noexcept nogil:
    """x = Tᵀx and y = T⁻¹y."""
    cdef Py_ssize_t i, j
    cdef word a, b
    for i in range(n - 1, -1, -1):
        a, b = x[i], y[i]
        for j in range(n - 1, i, -1):
            x[j], b = fused_add(a, T[i * ld + j], x[j]), fused_add(-T[i * ld + j], y[j], b)
        x[i], y[i] = a * T[i * ld + i], b * inverse[i]


cdef void estimate_extremes(
    const word* T, Py_ssize_t n, Py_ssize_t ld, word* work, word* smallest, word* largest,
) noexcept nogil:
    """Estimate σ_min from above and σ_max from below, with 3n words of `work`.

    Iterates are not normalized. They overflow, to give NaN, only if T is numerically singular.
    """
    cdef word* x = work
    cdef word* y = work + n
    cdef word* inverse = work + 2 * n
    cdef word x_square, y_square
    cdef Py_ssize_t i, j, blocked = 0
    cdef uint32_t state = 1
    if word is double:  # One matrix is taken in blocks of rows, so that vectors run along them.
        blocked = max(n - 1, 0) // LANES * LANES
    cdef const word* corner = T + blocked * (ld + 1)
    for i in range(n):
        x[i] = y[i] = constant(T[0], random_entry(&state))
        inverse[i] = constant(T[0], 1) / T[i * ld + i]
    for _ in range(POWER_STEPS):
        if word is double:
            for i from 0 <= i < blocked by LANES:
                j = i + LANES
                sweep_down(T + i * ld + i, LANES, ld, inverse + i, x + i, y + i)
                add_both_products(T + i * ld + j, ld, n - j, 1, x + j, x + i, y + i, y + j)
        sweep_down(corner, n - blocked, ld, inverse + blocked, x + blocked, y + blocked)
        x_square, y_square = dot(x, x, n), dot(y, y, n)
        sweep_up(corner, n - blocked, ld, inverse + blocked, x + blocked, y + blocked)
        if word is double:
            for j from blocked >= j > 0 by LANES:
                i = j - LANES
                add_both_products(T + i * ld + j, ld, n - j, -1, y + j, y + i, x + i, x + j)
                sweep_up(T + i * ld + i, LANES, ld, inverse + i, x + i, y + i)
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
