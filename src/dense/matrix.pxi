# Small dense matrices of pairs, stored by rows.

cdef inline word dot(const word* a, const word* b, Py_ssize_t count) noexcept nogil:
    """aᵀb in float64."""
    cdef Py_ssize_t i, done = 0
    cdef vec s = splat(0), t = splat(0)
    cdef word total
    if word is double:
        total = 0
        if count >= 2 * LANES:
            for i from 0 <= i < count - 2 * LANES + 1 by 2 * LANES:
                s = vfma(vload(a + i), vload(b + i), s)
                t = vfma(vload(a + i + LANES), vload(b + i + LANES), t)
            done = count // (2 * LANES) * (2 * LANES)
            total = vsum(s + t)
    else:
        total = s
    for i in range(done, count):
        total = fused_add(a[i], b[i], total)
    return total


cdef inline ddv load_pairs(const dd* p, Py_ssize_t count) noexcept nogil:
    """Up to LANES pairs, in the lane order that `store_pairs` undoes."""
    cdef ddv a = ddv(
        vload_first(<double*>p, 2 * count), vload_first(<double*>p + LANES, 2 * count - LANES)
    )
    vexchange(&a.hi, &a.lo, 1)
    return a


cdef inline void store_pairs(dd* p, ddv a, Py_ssize_t count) noexcept nogil:
    vexchange(&a.hi, &a.lo, 1)
    vstore_first(<double*>p, a.hi, 2 * count)
    vstore_first(<double*>p + LANES, a.lo, 2 * count - LANES)


cdef inline void add_pairs(dd* y, const dd* x, Py_ssize_t count) noexcept nogil:
    while count > 0:
        store_pairs(y, add(load_pairs(y, count), load_pairs(x, count)), count)
        y, x, count = y + LANES, x + LANES, count - LANES


cdef inline dd dot_pairs(const dd* a, const dd* b, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, done = count - count % LANES if count >= 2 * LANES else 0
    cdef ddv s = spread(dd(0, 0))
    cdef dd total = dd(0, 0)
    for i from 0 <= i < done by LANES:
        s = loose_add(s, loose_multiply(load_pairs(a + i, LANES), load_pairs(b + i, LANES)))
    for i in range(LANES if done else 0):
        total = loose_add(total, dd(lane(s.hi, i), lane(s.lo, i)))
    for i in range(done, count):
        total = loose_add(total, loose_multiply(a[i], b[i]))
    total.hi = two_sum(total.hi, total.lo, &total.lo)
    return total


cdef inline ddv dot_rows(const dd* A, Py_ssize_t ld, const dd* x, Py_ssize_t count) noexcept nogil:
    """The products of LANES rows with x, one in each lane. They are not normalized."""
    cdef vec highs[LANES]
    cdef vec lows[LANES]
    cdef ddv s, entries
    cdef Py_ssize_t r, j
    for r in range(LANES):
        highs[r] = lows[r] = splat(0)
    for j from 0 <= j < count by LANES:
        entries = load_pairs(x + j, count - j)
        for r in range(LANES):
            s = ddv(highs[r], lows[r])
            s = loose_multiply_add(load_pairs(A + r * ld + j, count - j), entries, s)
            highs[r], lows[r] = s.hi, s.lo
    vtranspose(highs)
    s = ddv(highs[0], vsums(lows))
    for r in range(1, LANES):
        s = loose_add(s, ddv(highs[r], splat(0)))
    return s


cdef inline void subtract_strip(
    dd* y, Py_ssize_t width, const dd* alpha, Py_ssize_t step, const dd* X, Py_ssize_t ld,
    Py_ssize_t count,
) noexcept nogil:
    cdef ddv s = negate(load_pairs(y, width))
    cdef Py_ssize_t i
    for i in range(count):
        s = loose_add(s, loose_multiply(spread(alpha[i * step]), load_pairs(X + i * ld, width)))
    store_pairs(y, negate(normalize(s)), width)


cdef inline void subtract_rows(
    pair* y, Py_ssize_t length, const pair* alpha, Py_ssize_t step, const pair* X, Py_ssize_t ld,
    Py_ssize_t count,
) noexcept nogil:
    """y −= Σ alpha[i·step]·X[i] over `count` rows of X, which lie `ld` apart."""
    cdef Py_ssize_t first, rows, i, j, done
    cdef pair s
    for first from 0 <= first < count by PANEL:
        rows = min(<Py_ssize_t>PANEL, count - first)
        done = 0
        if pair is dd:
            while length - done >= LANES:
                subtract_strip(y + done, LANES, alpha, step, X + done, ld, rows)
                done += LANES
            if (length - done) * rows > 8 and length - done > 1:
                subtract_strip(y + done, length - done, alpha, step, X + done, ld, rows)
                done = length
        for j in range(done, length):
            s = negate(y[j])
            for i in range(rows):
                s = loose_add(s, loose_multiply(alpha[i * step], X[i * ld + j]))
            y[j] = negate(normalize(s))
        alpha += rows * step
        X += rows * ld


cdef inline void subtract_tile(
    dd* Y, Py_ssize_t ldy, Py_ssize_t width, const dd* alpha, const double* sizes, const dd* X,
    Py_ssize_t ld, Py_ssize_t count,
) noexcept nogil:
    """Update UNROLL rows of one strip, by sums above offsets. `sizes` holds 4·|alpha|."""
    cdef vec offset[UNROLL]
    cdef ddv s[UNROLL]
    cdef ddv x
    cdef Py_ssize_t i, r
    for r in range(UNROLL):
        offset[r] = splat(0)
    for i in range(count):
        x = load_pairs(X + i * ld, width)
        for r in range(UNROLL):
            offset[r] = vfma(splat(sizes[i * UNROLL + r]), vabs(x.hi), offset[r])
    for r in range(UNROLL):
        s[r] = ddv(offset[r], splat(0))
    for i in range(count):
        x = load_pairs(X + i * ld, width)
        for r in range(UNROLL):
            add_pair_product(&s[r], spread(alpha[i * UNROLL + r]), x)
    for r in range(UNROLL):
        x = add(load_pairs(Y + r * ldy, width), ddv(offset[r] - s[r].hi, -s[r].lo))
        store_pairs(Y + r * ldy, x, width)


cdef void subtract_tiles(
    dd* Y, Py_ssize_t ldy, Py_ssize_t length, const dd* alpha, Py_ssize_t across, Py_ssize_t step,
    const dd* X, Py_ssize_t ld, Py_ssize_t count,
) noexcept nogil:
    """`subtract_matrix` for UNROLL rows of Y and at most PANEL of X."""
    cdef dd packed[PANEL * UNROLL]
    cdef double sizes[PANEL * UNROLL]
    cdef Py_ssize_t i, r, j, whole = length - length % LANES
    for i in range(count):
        for r in range(UNROLL):
            packed[i * UNROLL + r] = alpha[r * across + i * step]
            sizes[i * UNROLL + r] = 4 * fabs(alpha[r * across + i * step].hi)
    for j from 0 <= j < whole by LANES:
        subtract_tile(Y + j, ldy, LANES, packed, sizes, X + j, ld, count)
    if whole < length:
        subtract_tile(Y + whole, ldy, length - whole, packed, sizes, X + whole, ld, count)


cdef inline void subtract_matrix(
    pair* Y, Py_ssize_t ldy, Py_ssize_t rows, Py_ssize_t length, const pair* alpha,
    Py_ssize_t across, Py_ssize_t step, const pair* X, Py_ssize_t ld, Py_ssize_t count,
) noexcept nogil:
    """`subtract_rows` for several rows of Y, whose multipliers start `across` apart."""
    cdef Py_ssize_t first, r, tiled = 0
    if pair is dd:
        tiled = rows - rows % UNROLL if count >= UNROLL else 0
        for first from 0 <= first < count by PANEL:
            for r from 0 <= r < tiled by UNROLL:
                subtract_tiles(
                    Y + r * ldy, ldy, length, alpha + r * across + first * step, across, step,
                    X + first * ld, ld, min(<Py_ssize_t>PANEL, count - first),
                )
    for r in range(tiled, rows if count else 0):
        subtract_rows(Y + r * ldy, length, alpha + r * across, step, X, ld, count)


cdef inline void scale_row(pair* y, Py_ssize_t length, pair alpha) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(length):
        y[j] = multiply(y[j], alpha)


cdef void pivot_matrix(
    dd* T, Py_ssize_t rows, Py_ssize_t columns, Py_ssize_t p, Py_ssize_t q, double noise,
    double sign,
) noexcept nogil:
    """Exchange y[p] and x[q] in the relation y + sign·Tx = 0 (Gauss–Jordan).

    An entry that cancels to `noise` times its former size becomes zero.
    """
    cdef Py_ssize_t i, j
    cdef dd* top = T + p * columns
    cdef dd* row
    cdef dd alpha, inverse = times(reciprocal(top[q]), sign)
    cdef ddv old, new
    cdef vec kept
    top[q] = dd(sign, 0)
    scale_row(top, columns, inverse)
    for i in range(rows):
        row = T + i * columns
        alpha = times(row[q], -sign)
        if i == p or alpha.hi == 0:
            continue
        row[q] = dd(0, 0)
        for j from 0 <= j < columns by LANES:
            old = load_pairs(row + j, columns - j)
            new = multiply_add(spread(alpha), load_pairs(top + j, columns - j), old)
            kept = vmin(splat(noise) * vabs(old.hi) - vabs(new.hi), splat(0))
            store_pairs(row + j, ddv(vkeep(new.hi, kept), vkeep(new.lo, kept)), columns - j)


def pivot(double[:, :, ::1] T, Py_ssize_t p, Py_ssize_t q):
    """Exchange y[p] and x[q] in the relation y = Tx, between the rows of a set of constraints."""
    with nogil:
        pivot_matrix(<dd*>&T[0, 0, 0], T.shape[0], T.shape[1], p, q, CANCELLATION, -1)
