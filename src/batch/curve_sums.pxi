# The Gram matrix of a curve's scaled [J r], summed over blocks of rows that stay in the cache.
#
# The products of LANES pairs of columns are summed side by side, and end in the lanes of a vector.

cdef int open_curve_sums(Workspace* memory, Py_ssize_t n, CurveSums* sums) except -1 nogil:
    cdef Py_ssize_t j, k, pair = 0
    sums.pairs = round_up((n + 1) * (n + 2) // 2, LANES)
    sums.block = take_doubles(memory, (n + 1) * CURVE_BLOCK)
    sums.norms = take_doubles(memory, n + 1)
    sums.totals = <ddv*>take(memory, sums.pairs // LANES * sizeof(ddv))
    sums.left = <Py_ssize_t*>take_zeros(memory, sums.pairs * sizeof(Py_ssize_t))
    sums.right = <Py_ssize_t*>take_zeros(memory, sums.pairs * sizeof(Py_ssize_t))
    for j in range(n + 1):
        for k in range(j + 1):
            sums.left[pair], sums.right[pair], pair = j, k, pair + 1
    return 0


cdef void sum_curve(Curve* curve) noexcept nogil:
    """Set G: in float64 if it may be rough, and otherwise in double-double."""
    cdef CurveSums sums = curve.settings.sums
    cdef Py_ssize_t start, count, j, k, pair, n = curve.settings.n, padded = curve.settings.padded
    cdef ddv* total
    memset(sums.totals, 0, sums.pairs // LANES * sizeof(ddv))
    for start from 0 <= start < padded by CURVE_BLOCK:
        count = min(<Py_ssize_t>CURVE_BLOCK, padded - start)
        fill_curve_block(curve, start, count)
        if curve.is_rough:
            for pair from 0 <= pair < sums.pairs by LANES:
                total = sums.totals + pair // LANES
                total.hi = total.hi + plain_dots(&sums, pair, count)
        else:
            for j in range(n + 1):
                sums.norms[j] = sqrt(dot(block_column(&sums, j), block_column(&sums, j), count))
            for pair from 0 <= pair < sums.pairs by LANES:
                total = sums.totals + pair // LANES
                total[0] = add(total[0], offset_dots(&sums, pair, count))
    for pair in range((n + 1) * (n + 2) // 2):
        j, k, total = sums.left[pair], sums.right[pair], sums.totals + pair // LANES
        curve.G[j * (n + 1) + k] = curve.G[k * (n + 1) + j] = dd(
            in_lane(&total.hi, pair % LANES), in_lane(&total.lo, pair % LANES)
        )
    curve.cost = curve_gram(curve, n, n)


cdef inline double* block_column(const CurveSums* sums, Py_ssize_t j) noexcept nogil:
    return sums.block + j * CURVE_BLOCK


cdef inline void fill_curve_block(
    const Curve* curve, Py_ssize_t start, Py_ssize_t count,
) noexcept nogil:
    cdef Py_ssize_t i, j, n = curve.settings.n
    cdef CurveRows rows = curve.rows
    cdef const double* values = curve.values
    cdef const double* column
    cdef InferredColumn inferred
    cdef double* out
    cdef double scale
    cdef vec r
    for j in range(n + 1):
        out, scale = block_column(&curve.settings.sums, j), curve.scales[j]
        if j == n:
            column = curve.y
            for i from 0 <= i < count by LANES:
                r = weighted_rows(rows, column, start + i) - vload(values + start + i)
                vstore(out + i, r * splat(scale))
        elif is_inferred(curve, j):
            inferred = inferred_column(curve, j, scale)
            for i from 0 <= i < count by LANES:
                vstore(out + i, inferred_rows(inferred, rows, values, start + i))
        else:
            column = curve.J + j * curve.settings.padded + start
            for i from 0 <= i < count by LANES:
                vstore(out + i, vload(column + i) * splat(scale))


cdef inline vec plain_dots(const CurveSums* sums, Py_ssize_t pair, Py_ssize_t count) noexcept nogil:
    cdef vec totals[LANES]
    cdef const double* a
    cdef const double* b
    cdef Py_ssize_t i, k
    for k in range(LANES):
        totals[k] = splat(0)
    for i from 0 <= i < count by LANES:
        for k in range(LANES):
            a, b = block_column(sums, sums.left[pair + k]), block_column(sums, sums.right[pair + k])
            totals[k] = vfma(vload(a + i), vload(b + i), totals[k])
    return vsums(totals)


cdef ddv offset_dots(const CurveSums* sums, Py_ssize_t pair, Py_ssize_t count) noexcept nogil:
    """Offset sums from 3‖a‖‖b‖. The lanes' high words share its grid, so they add exactly."""
    cdef ddv totals[LANES]
    cdef vec highs[LANES]
    cdef vec lows[LANES]
    cdef double offsets[LANES]
    cdef const double* a
    cdef const double* b
    cdef Py_ssize_t i, k
    for k in range(LANES):
        offsets[k] = 3 * sums.norms[sums.left[pair + k]] * sums.norms[sums.right[pair + k]]
        totals[k] = ddv(splat(offsets[k]), splat(0))
    for i from 0 <= i < count by LANES:
        for k in range(LANES):
            a, b = block_column(sums, sums.left[pair + k]), block_column(sums, sums.right[pair + k])
            add_product(totals + k, vload(a + i), vload(b + i))
    for k in range(LANES):
        highs[k], lows[k] = totals[k].hi - splat(offsets[k]), totals[k].lo
    return ddv(vsums(highs), vsums(lows))
