# The Gram matrix of a curve's scaled [J r].
#
# Forward differences of a few parameters are summed in float64, in one sweep that keeps every sum
# in a register. All others are summed in double-double, over blocks of rows that stay in the cache.

cdef inline Py_ssize_t pair_index(Py_ssize_t j, Py_ssize_t k) noexcept nogil:
    """The place of the sum for two columns, in a lower triangle that is stored by rows."""
    return j * (j + 1) // 2 + k if k <= j else k * (k + 1) // 2 + j


cdef int open_curve_sums(Workspace* memory, Py_ssize_t n, CurveSums* sums) except -1 nogil:
    cdef Py_ssize_t j, k
    sums.pairs = round_up(pair_index(n + 1, 0), LANES)
    sums.block = take_doubles(memory, (n + 1) * CURVE_BLOCK)
    sums.norms = take_doubles(memory, n + 1)
    sums.totals = <ddv*>take(memory, sums.pairs // LANES * sizeof(ddv))
    sums.left = <Py_ssize_t*>take_zeros(memory, sums.pairs * sizeof(Py_ssize_t))
    sums.right = <Py_ssize_t*>take_zeros(memory, sums.pairs * sizeof(Py_ssize_t))
    for j in range(n + 1):
        for k in range(j + 1):
            sums.left[pair_index(j, k)], sums.right[pair_index(j, k)] = j, k
    return 0


cdef void sum_curve(Curve* curve) noexcept nogil:
    cdef Py_ssize_t n = curve.settings.n
    if not curve.is_rough:
        sum_precisely(curve)
    elif n == 1:  # The compiler unrolls the loops for each of these constants.
        sum_roughly(curve, 1)
    elif n == 2:
        sum_roughly(curve, 2)
    elif n == 3:
        sum_roughly(curve, 3)
    elif n == 4:
        sum_roughly(curve, 4)
    else:
        sum_roughly(curve, ROUGH_PARAMETERS)
    curve.cost = curve_gram(curve, n, n)


cdef inline void sum_roughly(Curve* curve, Py_ssize_t n) noexcept nogil:
    cdef CurveColumn columns[ROUGH_PARAMETERS]
    cdef vec entries[ROUGH_PARAMETERS + 1]
    cdef vec sums[ROUGH_PAIRS]
    cdef double totals[ROUGH_PAIRS]
    cdef CurveRows rows = curve.rows
    cdef dd* G = curve.G
    cdef Py_ssize_t i, j, k, pairs = round_up(pair_index(n + 1, 0), LANES)
    cdef vec roots
    for j in range(n):
        columns[j] = scaled_column(curve, j)
    for k in range(pairs):
        sums[k] = splat(0)
    for i from 0 <= i < rows.m by LANES:
        roots = row_roots(rows, i)
        for j in range(n):
            entries[j] = column_rows(columns[j], roots, i)
        entries[n] = scaled_residuals(curve, rows, i)
        for j in range(n + 1):
            add_row_of_products(sums + pair_index(j, 0), entries, j)
    for k from 0 <= k < pairs by LANES:
        vstore(totals + k, vsums(sums + k))
    for j in range(n + 1):
        for k in range(n + 1):
            G[j * (n + 1) + k] = dd(totals[pair_index(j, k)], 0)


cdef inline void add_row_of_products(vec* sums, const vec* entries, Py_ssize_t j) noexcept nogil:
    """Add entry j times each one up to it. A loop that ended at j would not be unrolled."""
    cdef Py_ssize_t k
    for k in range(ROUGH_PARAMETERS + 1):
        if k <= j:
            sums[k] = vfma(entries[j], entries[k], sums[k])


cdef inline vec scaled_residuals(const Curve* curve, CurveRows rows, Py_ssize_t i) noexcept nogil:
    cdef vec r = weighted_rows(rows, curve.y, i) - vload(curve.values + i)
    return r * splat(curve.scales[curve.settings.n])


cdef void sum_precisely(Curve* curve) noexcept nogil:
    cdef CurveSums sums = curve.settings.sums
    cdef CurveRows rows = curve.rows
    cdef CurveColumn column
    cdef Py_ssize_t start, count, i, j, k, n = curve.settings.n, padded = curve.settings.padded
    cdef double* out
    memset(sums.totals, 0, sums.pairs // LANES * sizeof(ddv))
    for start from 0 <= start < padded by CURVE_BLOCK:
        count = min(<Py_ssize_t>CURVE_BLOCK, padded - start)
        for j in range(n + 1):
            out = sums.block + j * CURVE_BLOCK
            if j < n:
                column = scaled_column(curve, j)
                for i from 0 <= i < count by LANES:
                    vstore(out + i, column_rows(column, row_roots(rows, start + i), start + i))
                    prefetch(column.source + start + CURVE_BLOCK + i)
            else:
                for i from 0 <= i < count by LANES:
                    vstore(out + i, scaled_residuals(curve, rows, start + i))
                    prefetch(curve.y + start + CURVE_BLOCK + i)
            sums.norms[j] = sqrt(dot(out, out, count))
        for k in range(sums.pairs // LANES):
            sums.totals[k] = add(sums.totals[k], offset_dots(&sums, k * LANES, count))
    for i in range(pair_index(n + 1, 0)):
        j, k = sums.left[i], sums.right[i]
        curve.G[j * (n + 1) + k] = pair_in_lane(sums.totals + i // LANES, i % LANES)
        curve.G[k * (n + 1) + j] = curve.G[j * (n + 1) + k]


cdef ddv offset_dots(const CurveSums* sums, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    """aᵀb for LANES pairs of columns, by offset sums from 3‖a‖‖b‖.

    The high words of a sum's lanes share the grid of its offset, so they add exactly.
    """
    cdef const Py_ssize_t* left = sums.left + first
    cdef const Py_ssize_t* right = sums.right + first
    cdef ddv totals[LANES]
    cdef vec highs[LANES]
    cdef vec lows[LANES]
    cdef double offsets[LANES]
    cdef Py_ssize_t i, k
    for k in range(LANES):
        offsets[k] = 3 * sums.norms[left[k]] * sums.norms[right[k]]
        totals[k] = ddv(splat(offsets[k]), splat(0))
    for i from 0 <= i < count by LANES:
        for k in range(LANES):
            add_product(
                totals + k, vload(sums.block + left[k] * CURVE_BLOCK + i),
                vload(sums.block + right[k] * CURVE_BLOCK + i),
            )
    for k in range(LANES):
        highs[k], lows[k] = totals[k].hi - splat(offsets[k]), totals[k].lo
    return ddv(vsums(highs), vsums(lows))
