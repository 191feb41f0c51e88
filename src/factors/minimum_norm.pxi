# The solution of least norm, given the relations A[:, dropped] = A[:, kept]·W of scaled columns.
#
# With x split into independent entries y and dependent ones z, the fit fixes y + Tz = c, and the
# least norm has (I + TTᵀ)y = c and z = Tᵀy. That is accurate in any units once entries have been
# exchanged between y and z until none of T exceeds 2 in the user's units.
#
# In those units the entries of c may span more than the range of float64. They are solved for in
# bands of magnitude, from the greatest down, and what each band leaves is formed in scaled terms.

ctypedef struct Exchanged:
    # The relations as y + Tz = c, for k responses.
    Py_ssize_t count, d, k  # `count` kept columns take part in a relation.
    dd* scaled  # [T c] for the scaled columns, count × (d + k)
    dd* T  # T in the user's units, count × d
    Py_ssize_t* rows  # the columns of A that y stands for
    Py_ssize_t* columns  # and those of z
    const int* exponents


cdef int exchange_relations(
    Workspace* memory, const Relations* relations, const dd* basic, Py_ssize_t k, Exchanged* out,
) except -1 nogil:
    """Set up [T c], where c is the `basic` solutions, and pivot until no entry of T reaches 2."""
    cdef Py_ssize_t i, j, p, q, count = 0, r = relations.r, d = relations.d, ld = d + k
    cdef double work = 0
    out.d, out.k, out.exponents = d, k, relations.exponents
    out.scaled, out.rows = take_pairs(memory, r * ld), take_indices(memory, r)
    out.columns = <Py_ssize_t*>take_copy(memory, relations.order + r, d * sizeof(Py_ssize_t))
    for i in range(r):
        if relations.order[i] >= relations.free and not is_zero(relations.W + i * d, d):
            memcpy(out.scaled + count * ld, relations.W + i * d, d * sizeof(dd))
            copy_pairs(out.scaled + count * ld + d, 1, basic + i * k, 1, k, 1)
            out.rows[count] = relations.order[i]
            count += 1
    out.count = count
    while find_large_entry(out, &p, &q):
        pivot_matrix(out.scaled, count, ld, p, q, relations.noise, 1)
        out.rows[p], out.columns[q] = out.columns[q], out.rows[p]
        poll(&work, count * ld)
    out.T = take_pairs(memory, count * d)
    for i in range(count):
        for j in range(d):
            out.T[i * d + j] = shifted(out.scaled[i * ld + j], change_of_units(out, i, j))
    return 0


cdef inline int change_of_units(const Exchanged* s, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    return s.exponents[s.columns[j]] - s.exponents[s.rows[i]]


cdef bint find_large_entry(const Exchanged* s, Py_ssize_t* p, Py_ssize_t* q) noexcept nogil:
    """Find the largest entry of T in the user's units, if it reaches 2."""
    cdef Py_ssize_t i, j
    cdef int size, most = 0
    for i in range(s.count):
        for j in range(s.d):
            size = binade(s.scaled[i * (s.d + s.k) + j].hi) + change_of_units(s, i, j)
            if size > most:
                p[0], q[0], most = i, j, size
    return most > 0


cdef dd* factor_exchanged(Workspace* memory, const Exchanged* s) except NULL nogil:
    """The Cholesky factor of I + TTᵀ, or of I + TᵀT if that is smaller."""
    cdef Py_ssize_t i, j, order = min(s.count, s.d), length = max(s.count, s.d)
    cdef dd* S = <dd*>take_zeros(memory, order * order * sizeof(dd))
    cdef const dd* T = transposed_pairs(memory, s.T, s.count, s.d) if s.d < s.count else s.T
    cdef double work = 0
    for i in range(order):
        for j in range(i, order):
            S[i * order + j] = add(dot_pairs(T + i * length, T + j * length, length), dd(i == j, 0))
        poll(&work, order * length)
    factorize(S, order, order, order, NULL)
    return S


cdef int solve_exchanged(const Exchanged* s, const dd* S, dd* y, dd* z) except -1 nogil:
    """Overwrite c with y, and set z = Tᵀy. That z is also the solution of (I + TᵀT)z = Tᵀc."""
    cdef Py_ssize_t i, count = s.count, d = s.d
    if count <= d:
        substitute(S, count, count, y, 1, 1, True)
        substitute(S, count, count, y, 1, 1, False)
    memset(z, 0, d * sizeof(dd))
    subtract_rows(z, d, y, 1, s.T, d, count)
    negate_all(z, d)
    if count > d:
        substitute(S, d, d, z, 1, 1, True)
        substitute(S, d, d, z, 1, 1, False)
        for i in range(count):
            y[i] = add(y[i], negate(dot_pairs(s.T + i * d, z, d)))
    return 0


cdef int solve_magnitudes(
    const Exchanged* s, const dd* S, Py_ssize_t c, dd* y, dd* z, dd* X,
) except -1 nogil:
    """Add to column c of X the solution for the greatest entries of c; return whether any are left.

    S is from `factor_exchanged`. Rows within NORM_BAND_BITS of the greatest are finished. The
    others may have lost terms to underflow, and keep their residual c − y − Tz for the next band.
    """
    cdef Py_ssize_t i, j, count = s.count, d = s.d, ld = d + s.k
    cdef dd* target = s.scaled + d + c
    cdef int size, shift = binade(0)
    cdef bint left = False
    for i in range(count):
        shift = max(shift, binade(target[i * ld].hi) - s.exponents[s.rows[i]])
    for i in range(count):
        y[i] = shifted(target[i * ld], -s.exponents[s.rows[i]] - shift)
    solve_exchanged(s, S, y, z)
    for j in range(d):
        z[j] = shifted(z[j], s.exponents[s.columns[j]] + shift)
        X[s.columns[j] * s.k + c] = add(X[s.columns[j] * s.k + c], z[j])
    for i in range(count):
        size = max(binade(y[i].hi), binade(target[i * ld].hi) - s.exponents[s.rows[i]] - shift)
        y[i] = shifted(y[i], s.exponents[s.rows[i]] + shift)
        X[s.rows[i] * s.k + c] = add(X[s.rows[i] * s.k + c], y[i])
        if size > -NORM_BAND_BITS:
            target[i * ld] = dd(0, 0)
        else:
            y[i] = add(y[i], dot_pairs(s.scaled + i * ld, z, d))
            target[i * ld] = add(target[i * ld], negate(y[i]))
            left |= target[i * ld].hi != 0
    return left


cdef int least_norm(
    Workspace* memory, const Relations* relations, const dd* basic, Py_ssize_t k, dd* X,
) except -1 nogil:
    """Of all X with the fit of `basic` on the kept columns, find the least in the user's units."""
    cdef Workspace mark = memory[0]
    cdef Exchanged s
    exchange_relations(memory, relations, basic, k, &s)
    cdef Py_ssize_t i, j, c, count = s.count, r = relations.r, d = relations.d
    cdef const Py_ssize_t* order = relations.order
    cdef const dd* S = factor_exchanged(memory, &s)
    cdef dd* y = take_pairs(memory, count)
    cdef dd* z = take_pairs(memory, d)
    cdef double work = 0
    memset(X, 0, (r + d) * k * sizeof(dd))
    for c in range(k):
        for _ in range(NORM_BANDS):
            if not solve_magnitudes(&s, S, c, y, z, X):
                break
        # The kept entries follow from the dropped ones, so the fit is right whatever underflowed.
        for j in range(d):
            z[j] = X[order[r + j] * k + c]
        for i in range(r):
            X[order[i] * k + c] = add(
                basic[i * k + c], negate(dot_pairs(relations.W + i * d, z, d))
            )
        poll(&work, r * (r + 2 * d))
    rewind(memory, mark)
    return 0


cdef int span_null_space(Workspace* memory, const Relations* relations, Matrix out) except -1 nogil:
    """Fill d × n zeros with well-conditioned rows that span the null space in the user's units."""
    cdef Py_ssize_t i, j
    cdef Exchanged s
    exchange_relations(memory, relations, relations.W, 0, &s)
    for j in range(s.d):
        row_of(out, j)[s.columns[j]] = 1
        for i in range(s.count):
            row_of(out, j)[s.rows[i]] = -s.T[i * s.d + j].hi
    return 0
