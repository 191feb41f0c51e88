# Products of rows with a small matrix: in float64, and rounded once from double-double.

ctypedef fused csr_index:
    cnp.int32_t
    cnp.int64_t


cdef inline void project_block(
    const vec* X, Py_ssize_t stride, Py_ssize_t inner, const double* W, Py_ssize_t count, vec* out,
) noexcept nogil:
    """Multiply UNROLL vectors of rows, whose columns lie `stride` apart, by `count` rows of W.

    Result c goes to out + c·UNROLL, which has room for a multiple of HALF results.
    """
    cdef Py_ssize_t first, j, c, u
    cdef vec s[HALF][UNROLL]
    cdef const double* w[HALF]
    for first from 0 <= first < count by HALF:
        for c in range(HALF):
            w[c] = W + min(first + c, count - 1) * inner
            for u in range(UNROLL):
                s[c][u] = splat(0)
        for j in range(inner):
            for c in range(HALF):
                for u in range(UNROLL):
                    s[c][u] = vfma(vhold(X[j * stride + u]), splat(w[c][j]), s[c][u])
        for c in range(HALF):
            for u in range(UNROLL):
                out[(first + c) * UNROLL + u] = s[c][u]


cdef inline void store_projections(
    const vec* results, Py_ssize_t count, Py_ssize_t rows, double least, double* out, Py_ssize_t ld,
) noexcept nogil:
    """Write the first rows of the results of `project_block`, or `least` where that is greater."""
    cdef Py_ssize_t c, u
    for c in range(count):
        for u in range(UNROLL):
            vstore_first(
                out + c * ld + u * LANES, greater(splat(least), results[c * UNROLL + u]),
                rows - u * LANES,
            )


def project(const double[::1, :] X, const double[:, ::1] W, double[::1, :] out, double least):
    """Set `out` to max(XWᵀ, least) in float64.

    Unlike the BLAS, this rounds a row in the same way wherever it stands, as refinement needs.
    """
    cdef Py_ssize_t i, j, u, rows = X.shape[0], inner = X.shape[1], count = W.shape[0]
    cdef Scratch scratch = Scratch()
    cdef vec* packed = <vec*>scratch.take((inner + count + HALF) * UNROLL * sizeof(vec))
    cdef vec* results = packed + inner * UNROLL
    with nogil:
        for i from 0 <= i < rows by UNROLL * LANES:
            for j in range(inner):
                for u in range(UNROLL):
                    packed[j * UNROLL + u] = vload_first(&X[i, j] + u * LANES, rows - i - u * LANES)
            project_block(packed, UNROLL, inner, &W[0, 0], count, results)
            store_projections(
                results, count, rows - i, least, &out[i, 0], out.strides[1] // sizeof(double)
            )


cdef inline void bound_products(
    Block A, Py_ssize_t n, const double* shares, vec* out,
) noexcept nogil:
    """Set `out` to |A|·shares for UNROLL vectors of rows."""
    cdef Py_ssize_t j, u
    cdef vec s[UNROLL]
    for u in range(UNROLL):
        s[u] = splat(0)
    for j in range(n):
        for u in range(UNROLL):
            s[u] = vfma(vabs(A.hi[j * A.stride + u]), splat(shares[j]), s[u])
    for u in range(UNROLL):
        out[u] = s[u]


cdef inline void multiply_tile(
    Block A, Py_ssize_t n, const dd** x, vec* highs, vec* lows,
) noexcept nogil:
    """Multiply two vectors of rows by HALF columns x. The words of result c go to c·UNROLL.

    `highs` holds the offsets of the sums until then, since the sums themselves fill the registers.
    """
    cdef Py_ssize_t j, c, u
    cdef vec a[2]
    cdef ddv s[HALF][2]
    for c in range(HALF):
        for u in range(2):
            s[c][u] = ddv(highs[c * UNROLL + u], splat(0))
    for j in range(n):
        a[0], a[1] = vhold(A.hi[j * A.stride]), vhold(A.hi[j * A.stride + 1])
        for c in range(HALF):
            for u in range(2):
                add_long_product(&s[c][u], a[u], spread(x[c][j]))
    for c in range(HALF):
        for u in range(2):
            lows[c * UNROLL + u] = s[c][u].lo
    for c in range(HALF):
        for u in range(2):
            highs[c * UNROLL + u] = s[c][u].hi - highs[c * UNROLL + u]


def multiply_chunk(
    chunk, const int[::1] exponents, const double[:, :, ::1] Xt, const double[::1] norms,
    double[:, :, :] out,
):
    """Set `out` to (AX)ᵀ, in one word or two, for the scaled columns A of a dense chunk.

    Its second axis must be contiguous. The zeros that end the columns of X are skipped.
    One bound gives the offsets of a row's sums for all columns: |X[j, c]| ≤ shares[j]·scales[c].
    So before it is rounded, an entry is good to about n·u²·Σ(|a|/norms)·max(|x|·norms).
    """
    cdef Py_ssize_t k = Xt.shape[0], n = Xt.shape[1], start = 0, rows, first, i, j, c, u, v
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef Reader* reader = read(&scratch.memory, chunk, exponents, cached_depth(n, NEAR_CACHE))
    cdef double* scales = <double*>scratch.zeros((k + HALF) * sizeof(double))
    cdef double* shares = <double*>scratch.zeros(n * sizeof(double))
    cdef const dd** columns = <const dd**>scratch.take((k + HALF) * sizeof(dd*))
    cdef Py_ssize_t* used = <Py_ssize_t*>scratch.zeros(k * sizeof(Py_ssize_t))  # by tile
    cdef Py_ssize_t count, inner, ld = out.strides[0] // sizeof(double)
    cdef vec sizes[DEPTH]
    cdef vec* results = <vec*>scratch.take(HALF * UNROLL * sizeof(vec))
    cdef vec* lows = <vec*>scratch.take(HALF * UNROLL * sizeof(vec))
    cdef double* following
    cdef vec low
    cdef Block A
    with nogil:
        for c in range(k + HALF):
            columns[c] = <dd*>&Xt[min(c, k - 1), 0, 0]
        for c in range(k):
            for j in range(n):
                scales[c] = max(scales[c], fabs(columns[c][j].hi) * norms[j])
                if columns[c][j].hi:
                    used[c // HALF] = max(used[c // HALF], j + 1)
            for j in range(n if scales[c] else 0):
                shares[j] = max(shares[j], fabs(columns[c][j].hi) / scales[c])
        while start < reader.rows:
            rows = load_weighted(reader, start)
            for v from 0 <= v < reader.block.count by UNROLL:
                bound_products(from_column(reader.block, 0, v), n, shares, sizes + v)
            for c from 0 <= c < k by HALF:
                count, inner = min(<Py_ssize_t>HALF, k - c), used[c // HALF]
                following = &out[c, start, 0] + HALF * ld  # where the next tiles write
                for v from 0 <= v < reader.block.count by UNROLL:
                    A, first = from_column(reader.block, 0, v), v * LANES
                    for i in range(HALF):
                        for u in range(UNROLL):
                            results[i * UNROLL + u] = sizes[v + u] * splat(4 * scales[c + i])
                            prefetch(following + i * ld + first + u * LANES)
                    for u from 0 <= u < UNROLL by 2:
                        multiply_tile(
                            from_column(A, 0, u), inner, columns + c, results + u, lows + u
                        )
                    for j in range(inner if A.low else 0):
                        for i in range(HALF * UNROLL):
                            low = A.lo[j * A.stride + i % UNROLL]
                            lows[i] = vfma(low, splat(columns[c + i // UNROLL][j].hi), lows[i])
                    for i in range(HALF * UNROLL):
                        results[i] = two_sum(results[i], lows[i], &lows[i])
                    for i in range(out.shape[2]):
                        store_projections(
                            lows if i else results, count, rows - first, -INFINITY,
                            &out[c, start + first, i], ld,
                        )
            start += rows


cdef inline word load_word(word like, const double* p) noexcept nogil:
    if word is vec:
        return vload(p)
    else:
        return p[0]


cdef inline word multiply_sparse_row(
    word hi, word lo, const csr_index* indices, const double* values, Py_ssize_t count,
    const double* table, Py_ssize_t width,
) noexcept nogil:
    """hi + lo plus a row times one column of a table, or times one column in each lane."""
    cdef Py_ssize_t p
    cdef const double* x
    cdef word a, product, error, carry
    for p in range(count):
        a, x = constant(hi, values[p]), table + 2 * width * indices[p]
        product = a * load_word(hi, x)
        error = fused_add(a, load_word(hi, x), -product)
        hi = two_sum(hi, product, &carry)
        lo = lo + fused_add(a, load_word(hi, x + width), error + carry)
    return hi + lo


@cython.boundscheck(False)  # There may be no entries.
def multiply_csr(
    const csr_index[::1] starts, const csr_index[::1] indices, const double[::1] values,
    const double[:, :, ::1] table, double[:, ::1] out,
):
    """Set `out` to [A 1]·table, for a table of pairs as `new_table` makes it.

    The entries of A begin with that of `starts[0]`. Sums are compensated (Ogita, Rump and Oishi
    2005), with the columns of the table side by side in the lanes.
    """
    cdef Py_ssize_t i, c, count, k = out.shape[1], width = table.shape[2]
    cdef const csr_index* columns = &indices[0]
    cdef const double* entries = &values[0]
    cdef const double* X = &table[0, 0, 0]
    cdef const double* hi = &table[table.shape[0] - 1, 0, 0]
    cdef const double* lo = hi + width
    cdef vec sums
    with nogil:
        for i in range(out.shape[0]):
            count = starts[i + 1] - starts[i]
            if k == 1:
                out[i, 0] = multiply_sparse_row(hi[0], lo[0], columns, entries, count, X, width)
            else:
                for c from 0 <= c < k by LANES:
                    sums = multiply_sparse_row(
                        vload(hi + c), vload(lo + c), columns, entries, count, X + c, width
                    )
                    vstore_first(&out[i, c], sums, k - c)
            columns += count
            entries += count
