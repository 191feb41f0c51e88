# The summary and the gradient of sparse rows, in three words because entries are added one by one.

ctypedef struct Entry:
    Py_ssize_t column
    dd value


@cython.final
cdef class SparseReader(Scratch):
    """A cursor over the nonzero entries of a chunk: its dense panels, then its CSR rows."""

    cdef Reader* dense
    cdef const Py_ssize_t[::1] starts, indices, place
    cdef const double[::1] values
    cdef Py_ssize_t dense_columns
    cdef Entry* entries
    cdef dd weight, root

    def __init__(self, chunk, Py_ssize_t columns):
        self.starts, self.indices, self.values = chunk.sparse
        self.place = chunk.place
        self.dense_columns = sum([describe(p, 0, p.ndim == 3).columns for p in chunk.panels])
        self.dense = read(
            &self.memory, chunk._replace(place=None), np.zeros(self.dense_columns, np.intc)
        )
        self.entries = <Entry*>self.take(columns * sizeof(Entry))

    cdef Py_ssize_t gather(self, Py_ssize_t row) noexcept nogil:
        """List the entries of the next row, unless its weight is zero; return their count."""
        cdef Py_ssize_t i = row % (self.dense.depth * LANES), j, count = 0, column
        cdef dd value
        if i == 0:
            fetch_block(self.dense, row)
        self.weight = self.root = dd(1, 0)
        if self.dense.weighted:
            self.weight = entry_of(self.dense.weights, 0, i, True)
            self.root = entry_of(self.dense.weights, 1, i, True)
            if self.weight.hi == 0:
                return 0
        for j in range(self.starts[row], self.starts[row + 1]):
            column = self.place[self.dense_columns + self.indices[j]]
            if column >= 0 and self.values[j] != 0:
                self.entries[count] = Entry(column, dd(self.values[j], 0))
                count += 1
        for j in range(self.dense_columns):
            value = entry_of(self.dense.block, j, i, self.dense.block.low)
            if self.place[j] >= 0 and value.hi != 0:
                self.entries[count] = Entry(self.place[j], value)
                count += 1
        return count


cdef inline dd entry_of(Block block, Py_ssize_t j, Py_ssize_t i, bint low) noexcept nogil:
    block = from_column(block, j)
    return dd((<double*>block.hi)[i], (<double*>block.lo)[i] if low else 0)


def summarize_sparse(
    chunk, double[:, :, ::1] G, double[:, ::1] squares, uint32_t stripes, uint32_t stripe,
):
    """Add a sparse chunk to an unscaled summary of three words: its rows `stripe` modulo `stripes`.

    Return False if a column needs scaling or is not finite: the dense kernel deals with those.
    """
    cdef Py_ssize_t n = G.shape[0], columns = G.shape[1], row, count, p, q, j
    cdef SparseReader reader = SparseReader(chunk, columns)
    cdef Entry* e = reader.entries
    cdef double* totals = <double*>reader.zeros(3 * columns * sizeof(double))
    cdef char* present = <char*>reader.zeros(columns)
    cdef dd product
    cdef bint good = True
    with nogil:
        for row in range(reader.dense.rows):
            count = reader.gather(row)
            good &= isfinite(reader.root.hi) != 0
            for p in range(count if reader.dense.weighted else 0):
                e[p].value = multiply(e[p].value, reader.root)
            for p in range(count):
                if <uint32_t>e[p].column % stripes != stripe:
                    continue
                product = loose_multiply(e[p].value, e[p].value)
                add_words(totals + 3 * e[p].column, product.hi, product.lo, 0.0)
                present[e[p].column] = True
                for q in range(count if e[p].column < n else 0):
                    if e[q].column >= e[p].column:
                        product = loose_multiply(e[p].value, e[q].value)
                        add_words(&G[e[p].column, e[q].column, 0], product.hi, product.lo, 0.0)
        for j from stripe <= j < columns by stripes:
            product = add((<dd*>&squares[j, 0])[0], round_words(totals + 3 * j))
            (<dd*>&squares[j, 0])[0] = product
            good &= not present[j] or SMALLEST_SQUARE < product.hi < LARGEST_SQUARE
    return good


def gradient_sparse(chunk, Py_ssize_t columns, const double[:, :, ::1] X, double[:, :, ::1] sums):
    """Set `sums` as `gradient` does, for an unscaled sparse chunk."""
    cdef Py_ssize_t n = X.shape[0], k = X.shape[1], row, count, p, c
    cdef SparseReader reader = SparseReader(chunk, columns)
    cdef Entry* e = reader.entries
    cdef double r[3]
    cdef double w[3]
    sums[...] = 0
    with nogil:
        for row in range(reader.dense.rows):
            count = reader.gather(row)
            for c in range(k if count else 0):
                sparse_residual(e, count, <dd*>&X[0, 0, 0], n, k, c, r)
                memcpy(w, r, sizeof(r))
                weigh_words(reader.weight.hi, reader.weight.lo, &w[0], &w[1], &w[2])
                for p in range(count):
                    if e[p].column < n:
                        add_multiple(&sums[e[p].column, c, 0], e[p].value, w)
                add_multiple(&sums[n, c, 0], round_words(r), w)


def residuals_sparse(chunk, Py_ssize_t columns, const double[:, :, ::1] X, double[:, :, :] out):
    """Set `out` as `residuals` does, for an unscaled sparse chunk."""
    cdef Py_ssize_t n = X.shape[0], k = X.shape[1], row, count, c, w
    cdef SparseReader reader = SparseReader(chunk, columns)
    cdef double r[3]
    with nogil:
        for row in range(reader.dense.rows):
            count = reader.gather(row)
            for c in range(k):
                sparse_residual(reader.entries, count, <dd*>&X[0, 0, 0], n, k, c, r)
                (<dd*>r)[0] = round_words(r)
                for w in range(out.shape[2]):
                    out[c, row, w] = r[w]


cdef inline void sparse_residual(
    const Entry* e, Py_ssize_t count, const dd* X, Py_ssize_t n, Py_ssize_t k, Py_ssize_t c,
    double* r,
) noexcept nogil:
    """Entry c of b − aX for one row, in three words."""
    cdef dd fit = dd(0, 0), b = dd(0, 0)
    cdef Py_ssize_t p
    for p in range(count):
        if e[p].column < n:
            fit = multiply_add(e[p].value, X[e[p].column * k + c], fit)
        elif e[p].column == n + c:
            b = e[p].value
    r[0], r[1], r[2] = b.hi, b.lo, 0
    add_words(r, -fit.hi, -fit.lo, 0.0)


cdef inline void add_multiple(double* total, dd a, const double* r) noexcept nogil:
    """total += a·r in three words."""
    cdef double hi = r[0], mid = r[1], lo = r[2]
    weigh_words(a.hi, 0.0, &hi, &mid, &lo)
    add_words(total, hi, mid, lo)
    if a.lo != 0:
        hi = a.lo * r[0]
        add_words(total, 0.0, hi, fma(a.lo, r[0], -hi) + a.lo * r[1])
