# The values of bases. Results are written column by column, as the packer reads them best.

cdef inline ddv load_entries(const double[:, :] x, Py_ssize_t i) noexcept nogil:
    """Up to LANES entries from row i of a matrix with one or two words a row."""
    cdef ddv a = spread(dd(0, 0))
    cdef Py_ssize_t c
    if x.shape[1] == 1 and x.strides[0] == sizeof(double):
        return ddv(vload_first(&x[i, 0], x.shape[0] - i), a.lo)
    for c in range(min(<Py_ssize_t>LANES, x.shape[0] - i)):
        (<double*>&a.hi)[c], (<double*>&a.lo)[c] = x[i + c, 0], x[i + c, 1] if x.shape[1] > 1 else 0
    return a


def polynomials(const double[:, :] x, Py_ssize_t degree, mapping, bint constant_term):
    """Return `degree` polynomials of x in pairs, with shape (rows, degree, 2).

    Without a `mapping` they are x, x², ..., or with a `constant_term` 1, x, ... With one, and
    t = (x − mapping[0])·mapping[1], they are the Chebyshev polynomials T₁(t), T₂(t), ... beside a
    constant term, or else xT₀(t), xT₁(t), ...
    """
    cdef Py_ssize_t i, j, u, rows = x.shape[0]
    cdef double[:, :, ::1] out = np.empty((2, degree, round_up(rows, UNROLL * LANES) + LANES))
    cdef bint mapped = mapping is not None
    cdef ddv centre = spread(dd(-mapping[0] if mapped else 0, 0)), one = spread(dd(1, 0)), new
    cdef ddv factor = spread(dd(mapping[1] if mapped else 1, 0))
    cdef ddv t[UNROLL]
    cdef ddv last[UNROLL]
    cdef ddv value[UNROLL]
    with nogil:
        for i from 0 <= i < rows by UNROLL * LANES:
            for u in range(UNROLL):
                value[u] = load_entries(x, min(i + u * LANES, rows - 1))
                t[u] = multiply(add(value[u], centre), factor)
                last[u] = one if constant_term else multiply(value[u], t[u])
                if constant_term:
                    value[u] = t[u] if mapped else one
                if mapped:
                    t[u] = ddv(t[u].hi + t[u].hi, t[u].lo + t[u].lo)
            for j in range(degree):
                for u in range(UNROLL):
                    vstore(&out[0, j, i + u * LANES], value[u].hi)
                    vstore(&out[1, j, i + u * LANES], value[u].lo)
                    new = loose_multiply(t[u], value[u])
                    new = add(new, negate(last[u])) if mapped else normalize(new)
                    last[u], value[u] = value[u], new
    return out.base.T[:rows]


def hinges(const double[:, :] x, const double[::1] knots):
    """Return max(x − knot, 0) in pairs, with shape (rows, knots, 2)."""
    cdef Py_ssize_t i, j, rows = x.shape[0]
    cdef double[:, :, ::1] out = np.empty((2, knots.shape[0], round_up(rows, LANES) + LANES))
    cdef ddv value, gap
    cdef vec positive
    with nogil:
        for i from 0 <= i < rows by LANES:
            value = load_entries(x, i)
            for j in range(knots.shape[0]):
                gap = add(value, spread(dd(-knots[j], 0)))
                positive = gap.hi + vabs(gap.hi)
                vstore(&out[0, j, i], vkeep(gap.hi, positive))
                vstore(&out[1, j, i], vkeep(gap.lo, positive))
    return out.base.T[:rows]


def intervals(const double[:] x, const double[::1] knots):
    """Return how many of the sorted knots are at most x, by bisection without branches."""
    cdef Py_ssize_t[::1] out = np.zeros(x.shape[0], np.intp)
    cdef Py_ssize_t i, first, last, size, half
    with nogil:
        for first from 0 <= first < (x.shape[0] if knots.shape[0] else 0) by PANEL:
            last, size = min(first + PANEL, x.shape[0]), knots.shape[0] + 1
            while size > 1:
                half = size // 2
                for i in range(first, last):
                    out[i] += half * (knots[out[i] + half - 1] <= x[i])
                size -= half
    return out.base


def bsplines(
    const double[:] x, const Py_ssize_t[:] interval, const double[::1] knots, Py_ssize_t degree,
):
    """Return the degree + 1 B-splines that are not zero on the interval of each x (de Boor 1972).

    `knots` has degree + 1 copies of each end. Neighbours in one interval share a vector.
    """
    cdef Py_ssize_t i = 0, j, r, count, rows = x.shape[0]
    cdef double[:, ::1] out = np.empty((degree + 1, rows + LANES))
    cdef Scratch scratch = Scratch()
    cdef vec* values = <vec*>scratch.take((degree + 1) * sizeof(vec))
    cdef const double* t
    cdef vec at, carry, share
    with nogil:
        while i < rows:
            count = 1
            while count < LANES and i + count < rows and interval[i + count] == interval[i]:
                count += 1
            at = splat(x[i])
            for r in range(1, count):
                (<double*>&at)[r] = x[i + r]
            t = &knots[interval[i] + degree]
            values[0] = splat(1) + (at - at)
            for j in range(1, degree + 1):
                carry = splat(0)
                for r in range(j):
                    share = values[r] * splat(1 / (t[r + 1] - t[r + 1 - j]))
                    values[r] = vfma(splat(t[r + 1]) - at, share, carry)
                    carry = (at - splat(t[r + 1 - j])) * share
                values[j] = carry
            for r in range(degree + 1):
                vstore(&out[r, i], values[r])
            i += count
    return out.base.T[:rows]


def project(const double[::1, :] X, const double[:, ::1] W, double[::1, :] out, double least):
    """Set `out` to max(XWᵀ, least) in float64.

    Unlike the BLAS, this rounds a row in the same way wherever it stands, as refinement needs.
    """
    cdef Py_ssize_t i, j, c, u, rows = X.shape[0], inner = X.shape[1], count = W.shape[0]
    cdef Scratch scratch = Scratch()
    cdef vec* packed = <vec*>scratch.take((inner + count + HALF) * UNROLL * sizeof(vec))
    cdef vec* results = packed + inner * UNROLL
    with nogil:
        for i from 0 <= i < rows by UNROLL * LANES:
            for j in range(inner):
                for u in range(UNROLL):
                    packed[j * UNROLL + u] = vload_first(&X[i, j] + u * LANES, rows - i - u * LANES)
            project_block(packed, UNROLL, inner, &W[0, 0], count, results)
            for c in range(count):
                for u in range(UNROLL):
                    vstore_first(
                        &out[i, c] + u * LANES, greater(splat(least), results[c * UNROLL + u]),
                        rows - i - u * LANES,
                    )
