# Residuals r = b − Ax and the sums AᵀWr and rᵀWr for one packed block, in two words or three.

ctypedef struct Residual:
    # r = hi + mid + lo for the rows of a block.
    vec hi[DEPTH]
    vec mid[DEPTH]
    vec lo[DEPTH]
    bint short  # whether hi is all that it has

ctypedef struct Quartet:
    ddv sums[UNROLL]

ctypedef fused dot_columns:
    Quartet
    Single


cdef inline void set_difference(Residual* r, Py_ssize_t v, vec b, ddv product) noexcept nogil:
    """Set vector v of r to b − product, exactly."""
    cdef vec carry
    cdef vec hi = two_sum(b, -product.hi, &carry)
    cdef vec mid = two_sum(carry, -product.lo, &carry)
    r.hi[v] = two_sum(hi, mid, &mid)
    r.mid[v] = two_sum(mid, carry, &r.lo[v])


cdef void form_residual(
    Columns A, Py_ssize_t n, const Block* b, const pair* x, Py_ssize_t step, Residual* r,
    const vec* norms, Reader* ahead=NULL,
) noexcept nogil:
    """r = b − Ax with an error near n·u²·|A||x|, however large b is. A null b is zero.

    Given the columns' `norms`, it is quicker, and the error is relative to those instead of to |A|.
    Meanwhile the next block of the reader `ahead` is prefetched.
    """
    cdef vec offset[UNROLL]
    cdef ddv s[UNROLL]
    cdef ddv xj
    cdef vec bound = splat(0)
    cdef const double* a
    cdef Py_ssize_t v, u, j
    r.short = False
    for j in range(n if norms else 0):
        bound = vfma(norms[j], vabs(spread(x[j * step]).hi), bound)
    for v from 0 <= v < A.count by UNROLL:
        for u in range(UNROLL):
            offset[u] = bound
        for j in range(0 if norms else n):
            a = A.hi + j * A.step + v * LANES
            xj = spread(x[j * step])
            prefetch_step(ahead)
            for u in range(UNROLL):
                offset[u] = vfma(vabs(vload(a + u * LANES)), vabs(xj.hi), offset[u])
        for u in range(UNROLL):
            offset[u] = splat(4) * offset[u]
            s[u] = ddv(offset[u], -b.lo[v + u] if b and b.low else splat(0))
        for j in range(n):
            a = A.hi + j * A.step + v * LANES
            xj = spread(x[j * step])
            prefetch_step(ahead)
            for u in range(UNROLL):
                add_long_product(&s[u], vhold(vload(a + u * LANES)), xj)
        for j in range(n if A.low else 0):
            a = A.lo + j * A.step + v * LANES
            for u in range(UNROLL):
                s[u].lo = vfma(vload(a + u * LANES), spread(x[j * step]).hi, s[u].lo)
        for u in range(UNROLL):
            s[u].hi = s[u].hi - offset[u]
            set_difference(r, v + u, b.hi[v + u] if b else splat(0), s[u])


cdef inline void weigh_words(word w, word w_lo, word* hi, word* mid, word* lo) noexcept nogil:
    """Multiply the three words hi + mid + lo by a weight."""
    cdef word p = w * hi[0], q = w * mid[0], carry
    cdef word error = fused_add(w_lo, hi[0], fused_add(w, hi[0], -p))
    lo[0] = fused_add(w, lo[0], fused_add(w, mid[0], -q))
    mid[0] = two_sum(error, q, &carry)
    lo[0] = lo[0] + carry
    hi[0] = p


cdef inline void add_exactly(ddv* s, vec a) noexcept nogil:
    cdef vec t = s.hi + a
    s.lo = s.lo + (a - (t - s.hi))
    s.hi = t


cdef inline void add_dots(
    dot_columns* width, vec* totals, const double* a, Py_ssize_t step, const vec* norms,
    const Residual* r, Py_ssize_t count, vec size, Reader* ahead,
) noexcept nogil:
    """Add aᵀr in two words to totals of three, for adjacent columns, given size ≥ ‖r‖ by lane."""
    cdef Py_ssize_t v, c, u, columns = sizeof(dot_columns) // sizeof(ddv)
    cdef Py_ssize_t chains = UNROLL if dot_columns is Single else 1  # as in `dot_tile`
    cdef bint short = r.short
    cdef ddv s[UNROLL][UNROLL]
    cdef ddv total
    cdef vec entry
    size = splat(3) * size
    for c in range(columns):
        for u in range(chains):
            s[c][u] = ddv(size * norms[c], splat(0))
    for v from 0 <= v < count by chains:
        prefetch_step(ahead)
        for u in range(chains):
            for c in range(columns):
                entry = vhold(vload(a + c * step + (v + u) * LANES))
                if short:
                    add_product(&s[c][u], entry, r.hi[v + u])
                else:
                    add_long_product(&s[c][u], entry, ddv(r.hi[v + u], r.mid[v + u]))
    for c in range(columns):
        total = above(size * norms[c], s[c], chains)
        add_words(totals + 3 * c, total.hi, total.lo, splat(0))


cdef inline void add_exact_dots(
    dot_columns* width, vec* totals, const double* a, Py_ssize_t step, const vec* norms,
    const Residual* r, Py_ssize_t count, vec size, Reader* ahead,
) noexcept nogil:
    """The same in three words.

    What the first offset sum rounds off is summed exactly above a second offset.
    """
    cdef Py_ssize_t v, c, columns = sizeof(dot_columns) // sizeof(ddv)
    cdef vec s[UNROLL]
    cdef ddv rest[UNROLL]
    cdef vec entry, t, p, second = splat(24 * DEPTH * U) * size
    size = splat(3) * size
    for c in range(columns):
        s[c], rest[c] = size * norms[c], ddv(second * norms[c], splat(0))
    for v in range(count):
        prefetch_step(ahead)
        for c in range(columns):
            entry = vhold(vload(a + c * step + v * LANES))
            p = entry * r.hi[v]
            t = s[c] + p
            add_exactly(&rest[c], p - (t - s[c]))
            add_exactly(&rest[c], vfma(entry, r.hi[v], -p))
            add_long_product(&rest[c], entry, ddv(r.mid[v], r.lo[v]))
            s[c] = t
    for c in range(columns):
        rest[c].hi = rest[c].hi - second * norms[c]
        add_words(totals + 3 * c, s[c] - size * norms[c], rest[c].hi, rest[c].lo)


cdef inline void add_column_dots(
    Columns A, Py_ssize_t n, const vec* norms, const Residual* r, vec size, int words,
    Reader* ahead, vec* totals,
) noexcept nogil:
    """Add Aᵀr in so many words, for four columns at a time to hide the latency."""
    cdef Py_ssize_t j, done = n - n % UNROLL
    cdef Single* one = NULL
    cdef Quartet* four = NULL
    for j from 0 <= j < done by UNROLL:
        add_tile_dots(four, A, j, norms, r, size, words, ahead, totals)
    for j in range(done, n):
        add_tile_dots(one, A, j, norms, r, size, words, ahead, totals)
    for j in range(n if A.low else 0):
        add_dots(
            one, totals + 3 * j, A.lo + j * A.step, 0, norms + j, r, A.count, splat(2 * U) * size,
            NULL,
        )


cdef inline void add_tile_dots(
    dot_columns* width, Columns A, Py_ssize_t j, const vec* norms, const Residual* r, vec size,
    int words, Reader* ahead, vec* totals,
) noexcept nogil:
    cdef const double* a = A.hi + j * A.step
    if words == 2:
        add_dots(width, totals + 3 * j, a, A.step, norms + j, r, A.count, size, ahead)
    else:
        add_exact_dots(width, totals + 3 * j, a, A.step, norms + j, r, A.count, size, ahead)


cdef inline void add_square(
    vec* total, const Residual* r, const Residual* weighted, Py_ssize_t count, vec norm, vec size,
) noexcept nogil:
    """Add rᵀWr to a total of three words, given ‖r‖ and size ≥ ‖Wr‖ by lane."""
    cdef Single* one = NULL
    add_dots(one, total, <double*>r.hi, 0, &norm, weighted, count, size, NULL)
    if not r.short:
        size = splat(2 * U) * size
        add_dots(one, total, <double*>r.mid, 0, &norm, weighted, count, size, NULL)


cdef void add_lanes(
    double* sums, Py_ssize_t step, const vec* lanes, Py_ssize_t count,
) noexcept nogil:
    """Sum over the lanes of up to LANES totals of three words."""
    cdef vec words[3][LANES]
    cdef vec total[3]
    cdef Py_ssize_t i, w
    for w in range(3):
        for i in range(LANES):
            words[w][i] = lanes[3 * min(i, count - 1) + w]
        vtranspose(words[w])
        total[w] = splat(0)
    for i in range(LANES):
        add_words(total, words[0][i], words[1][i], words[2][i])
    for i in range(min(<Py_ssize_t>LANES, count)):
        for w in range(3):
            sums[i * step + w] = (<double*>&total[w])[i]


cdef inline Py_ssize_t cached_depth(Py_ssize_t columns, Py_ssize_t cache) noexcept nogil:
    """The depth of a block that stays in a cache of this many bytes."""
    cdef Py_ssize_t depth = cache // (max(columns, 1) * sizeof(vec)) // UNROLL * UNROLL
    return max(<Py_ssize_t>UNROLL, min(<Py_ssize_t>DEPTH, depth))
