# Powers and Chebyshev polynomials in double-double: values, sums and coefficients.

ctypedef struct Recurrence:
    Py_ssize_t degree
    bint mapped, constant_term
    double centre, factor


cdef inline void run_recurrence(
    Recurrence rule, ddv* value, double* hi, double* lo, Py_ssize_t step,
) noexcept nogil:
    """Write the polynomials of UNROLL vectors of x, `step` apart. x is in `value`, and is lost."""
    cdef Py_ssize_t j, u
    cdef ddv new, one = spread(dd(1, 0))
    cdef ddv t[UNROLL]
    cdef ddv last[UNROLL]
    for u in range(UNROLL):
        t[u] = multiply(add(value[u], spread(dd(-rule.centre, 0))), spread(dd(rule.factor, 0)))
        last[u] = one if rule.constant_term else multiply(value[u], t[u])
        if rule.constant_term:
            value[u] = t[u] if rule.mapped else one
        if rule.mapped:
            t[u] = ddv(t[u].hi + t[u].hi, t[u].lo + t[u].lo)
    for j in range(rule.degree):
        for u in range(UNROLL):
            if j:
                new = loose_multiply(t[u], value[u])
                new = add(new, negate(last[u])) if rule.mapped else normalize(new)
                last[u], value[u] = value[u], new
            vstore(hi + j * step + u * LANES, value[u].hi)
            vstore(lo + j * step + u * LANES, value[u].lo)


def polynomials(const double[:, :] x, Py_ssize_t degree, mapping, bint constant_term):
    """Return `degree` polynomials of x in pairs, with shape (rows, degree, 2).

    Without a `mapping` they are x, x², ..., or with a `constant_term` 1, x, ... With one, and
    t = (x − mapping[0])·mapping[1], they are the Chebyshev polynomials T₁(t), T₂(t), ... beside a
    constant term, or else xT₀(t), xT₁(t), ...
    """
    cdef Py_ssize_t i, u, rows = x.shape[0]
    cdef double[:, :, ::1] out = np.empty((2, degree, round_up(rows, UNROLL * LANES) + LANES))
    cdef Recurrence rule = Recurrence(degree, mapping is not None, constant_term, 0, 1)
    cdef ddv value[UNROLL]
    if rule.mapped:
        rule.centre, rule.factor = mapping
    with nogil:
        for i from 0 <= i < rows by UNROLL * LANES:
            for u in range(UNROLL):
                value[u] = load_entries(x, min(i + u * LANES, rows - 1))
            run_recurrence(rule, value, &out[0, 0, i], &out[1, 0, i], out.shape[2])
    return out.base.T[:rows]


def chebyshev_sums(chunk, G, Py_ssize_t degree, double centre, double factor):
    """Add to G the products of 1, y and T_d with [1 y T_d ... T₁], for a chunk [1 y x].

    Returns False if the rows need scaling or are not finite. The chunk places x last.
    """
    cdef Gram gram = as_gram(G)
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef Reader* reader = read(&scratch.memory, chunk, np.zeros(gram.columns, np.intc), DEPTH, True)
    cdef Recurrence rule = Recurrence(degree, True, True, centre, factor)
    cdef Py_ssize_t start, rows, j, v, u
    cdef ddv value[UNROLL]
    cdef Block x
    with nogil:
        for start from 0 <= start < reader.rows by reader.depth * LANES:
            memset(from_column(reader.block, gram.columns - 1).lo, 0, reader.depth * sizeof(vec))
            rows = fetch_block(reader, start)
            x = from_column(reader.block, gram.columns - 1)
            for v from 0 <= v < x.count by UNROLL:
                for u in range(UNROLL):
                    value[u] = ddv(x.hi[v + u], x.lo[v + u])
                run_recurrence(
                    rule, value, <double*>(x.hi + v), <double*>(x.lo + v), -x.stride * LANES
                )
            for j in range(gram.n - 1, gram.columns):  # Tₖ of the padding is not zero.
                x = from_column(reader.block, j)
                for v in range(rows, round_up(x.count, UNROLL) * LANES):
                    (<double*>x.hi)[v] = (<double*>x.lo)[v] = 0
            reader.block.low = True
            if not prepare_block(reader) or reader.rescaled:
                with gil:
                    return False
            add_block(reader, gram)
    return True


def write_powers(
    cnp.ndarray M, Py_ssize_t first, Py_ssize_t degree, double centre, double factor,
    bint constant_term,
):
    """Expand the columns of `polynomials` in powers of x; return False if that overflows.

    In the square matrix of pairs M, they and x, x², ... both start at `first`. A constant is at 0.
    """
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef Py_ssize_t k, j, n = M.shape[0], ld = degree + 2
    cdef dd* out = <dd*>doubles(M, 2 * n * n)
    # Row k holds 0, and then the coefficients of 1, x, ... in Tₖ(t).
    cdef dd* T = <dd*>take_zeros(&scratch.memory, (degree + 1) * ld * sizeof(dd))
    cdef dd term, shift = multiply(dd(-centre, 0), dd(factor, 0))
    cdef const dd* row
    cdef bint is_finite = True
    T[1].hi = 1
    for k in range(degree):  # T₁ = t·T₀, and Tₖ₊₁ = 2t·Tₖ − Tₖ₋₁
        for j in range(k * ld + 1, k * ld + k + 3):
            term = multiply_add(dd(factor, 0), T[j - 1], multiply(shift, T[j]))
            T[j + ld] = add(times(term, 2), negate(T[j - ld])) if k else term
        row = T + (k + 1) * ld + 1 if constant_term else T + k * ld
        for j in range(k + 2):
            is_finite &= isfinite(row[j].hi + row[j].lo) != 0
            if j or constant_term:
                out[(first + j - 1 if j else 0) * n + first + k] = row[j]
    return is_finite
