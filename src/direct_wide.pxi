# The first rung for a small wide matrix: x = Aᵀy, where (AAᵀ + ridge)y = b.

def solve_direct_wide(A, b, ridge, tolerance, double most_work):
    """As `solve_direct`, less cond and the null space, for unweighted rows and a scalar ridge.

    The rank is that of scaled columns, so the result stands only if bounds show it to be full.
    """
    if not is_readable(A, 2, 2):
        return None
    cdef Py_ssize_t m = (<cnp.ndarray>A).shape[0], n = (<cnp.ndarray>A).shape[1], i, j, c, start
    cdef double penalty = ridge or 0
    if not (m < n and is_readable(b, 1, 2, m) and 0 <= penalty < LARGEST_SQUARE):
        return None
    cdef cnp.ndarray B = cnp.PyArray_FROM_OTF(b, cnp.NPY_LONGDOUBLE, cnp.NPY_ARRAY_IN_ARRAY)
    cdef Py_ssize_t k = cnp.PyArray_SIZE(B) // m, rows
    if direct_work(n, m, 3 * k) > most_work:
        return None
    cdef double relative, absolute
    relative, absolute = tolerance[A.dtype] if type(tolerance) is dict else tolerance

    cdef Reader reader = Reader.__new__(Reader)
    reader.panels, reader.panel_count = <Panel*>reader.take(sizeof(Panel)), 1
    reader.panels[0] = describe(A.T)
    reader.open(n, m, DEPTH)
    cdef dd* G = <dd*>reader.zeros(
        (m * (m + 2 + k)) * sizeof(dd) + (m * m + 5 * m + 2 + 2 * k) * sizeof(double)
    )
    cdef dd* penalties = G + m * (m + 1)
    cdef dd* Y = penalties + m
    cdef double* work = <double*>(Y + m * k)
    cdef double* sizes = work + m * m + 4 * m + 2
    cdef double* energies = sizes + k
    cdef cnp.ndarray x = frozen_array(B.ndim, n, k)
    cdef cnp.ndarray rss = frozen_array(1, k, 0), errors = frozen_array(1, k, 0)
    cdef double longest = 0, shortest_row = INFINITY, entry, error
    cdef bint good
    cdef vec squares[DEPTH]
    cdef Residual r
    with nogil:
        good = summarize_item(reader, 0, n, m, G, <int*>(energies + k))
        if good:
            for i in range(m):
                penalties[i].hi = penalty
            factor_gram(G, m, m, m, penalties, work, True)
            for i in range(m * k):
                Y[i] = negate(convert(<cnp.npy_longdouble*>B.data + i))
            substitute(G, m, m, Y, k, k, True)
            for i in range(m * k):
                energies[i % k] += Y[i].hi ** 2
            substitute(G, m, m, Y, k, k, False)
        for start from 0 <= start < (n if good else 0) by reader.depth * LANES:
            rows = reader.fetch(start)
            for j in range(reader.block.count):
                squares[j] = splat(penalty)
                for i in range(m):
                    r.hi[0] = reader.block.hi[i * reader.block.stride + j]
                    squares[j] = vfma(r.hi[0], r.hi[0], squares[j])
            for c in range(k):
                form_residual(reader.block, m, NULL, Y + c, k, &r, NULL)
                for j in range(rows):
                    entry = (<double*>x.data)[(start + j) * k + c] = (<double*>r.hi)[j]
                    sizes[c] += entry * entry * (<double*>squares)[j]
                    longest = max(longest, (<double*>squares)[j])
    if not good:
        return None

    longest = sqrt(longest)
    for i in range(m):
        shortest_row = min(shortest_row, work[2 + i])
    cdef double cond = work[1] / work[0], least = sqrt(penalty) or work[0] * shortest_row
    if not has_full_rank(least / longest, sqrt(n), relative, absolute):
        return None
    for c in range(k):
        error = summary_error(m) * cond * cond * sqrt(energies[c]) * longest
        in_range = SMALLEST_SQUARE < energies[c] < LARGEST_SQUARE
        if not (in_range and error < LAST_DIGIT / 16 * sqrt(sizes[c])):
            return None
        (<double*>errors.data)[c] = relative_error(error, sqrt(sizes[c]))
        (<double*>rss.data)[c] = 0
        for i in range(m):
            (<double*>rss.data)[c] += (penalty * Y[i * k + c].hi) ** 2
    return {
        "x": x, "rank": n if penalty else m, "method": "dual-cholesky",
        "rss": rss if B.ndim == 2 else rss.item(0),
        "rel_error": errors if B.ndim == 2 else errors.item(0),
    }
