# A direct factor of a sparse normal matrix: a band or fronts, in float64 or double-double.
#
# A column whose pivot is not above its floor is *dropped*: its row of R is zero, and a solve gives
# it zero (Heath 1982). The factor is then exactly that of the other columns.

ctypedef struct SparseCholesky:
    Py_ssize_t n
    const Tree* tree  # or null for a band
    Py_ssize_t width  # of the band, or of the widest front
    bint precise
    void* values

ctypedef struct Pins:
    # Columns that are dropped whatever their pivots.
    Py_ssize_t count
    Py_ssize_t columns[MOST_PINS]

ctypedef struct BandSums:
    # The normal matrix of the rows up to the `longest`, as a band. Each thread has a share of it.
    const SparseMatrix* matrix
    Py_ssize_t longest
    SparseCholesky* out
    Py_ssize_t shares


cdef inline size_t entry_bytes(bint precise) noexcept nogil:
    return sizeof(dd) if precise else sizeof(double)


cdef int factor_sparse(
    Workspace* memory, const SparseMatrix* A, const Pattern* pattern, const Tree* tree,
    Threads threads, bint precise, double floor, const Pins* pins, SparseCholesky* out,
) except -1 nogil:
    """Factor all but the long rows. The `floor` of a pivot is relative to its column's square."""
    cdef Py_ssize_t j, n = A.n, entries = tree.entries if tree else n * pattern.band_width
    out[0] = SparseCholesky(n, tree, tree.widest if tree else pattern.band_width, precise, NULL)
    out.values = take(memory, (entries + 2 * STRIP) * entry_bytes(precise))
    if not tree:
        factor_banded_rows(A, pattern, threads.count, floor, pins, out)
        return 0
    cdef Workspace mark = memory[0]
    cdef double* floors = take_doubles(memory, n)
    for j in range(n):
        floors[tree.position[j]] = floor * A.squares[j]
    for j in range(pins.count):
        floors[tree.position[pins.columns[j]]] = INFINITY
    factor_fronts(memory, A, tree, threads, precise, floors, out.values)
    rewind(memory, mark)
    return 0


cdef void factor_banded_rows(
    const SparseMatrix* A, const Pattern* pattern, Py_ssize_t threads, double floor,
    const Pins* pins, SparseCholesky* out,
) noexcept nogil:
    cdef Py_ssize_t j, size = entry_bytes(out.precise)
    cdef Py_ssize_t shares = start_workers(threads) if threads > 1 and A.n > SUMMED_COLUMNS else 1
    cdef BandSums job = BandSums(A, pattern.longest, out, shares)
    run_pieces(sum_band_share, &job, shares, shares)
    for j in range(pins.count):
        memset(<char*>out.values + pins.columns[j] * out.width * size, 0, size)
    if out.precise:
        factor_band(<dd*>out.values, A.n, out.width, floor, A.squares)
    else:
        factor_band(<double*>out.values, A.n, out.width, floor, A.squares)


cdef void sum_band_share(void* context, Py_ssize_t share, Py_ssize_t worker) noexcept nogil:
    cdef const BandSums* job = <BandSums*>context
    cdef Py_ssize_t n = job.matrix.n
    cdef Py_ssize_t low = share * n // job.shares, high = (share + 1) * n // job.shares
    if job.out.precise:
        sum_band_rows(<dd*>job.out.values, job, low, high)
    else:
        sum_band_rows(<double*>job.out.values, job, low, high)


cdef void sum_band_rows(
    scalar* B, const BandSums* job, Py_ssize_t low, Py_ssize_t high,
) noexcept nogil:
    """Set some rows of AᵀWA. Each entry gets its terms in the same order whatever the shares."""
    cdef Py_ssize_t k, i, count, width = job.out.width
    cdef SparsePiece piece
    cdef SparseBlock block
    memset(B + low * width, 0, (high - low) * width * sizeof(scalar))
    for k in range(job.matrix.piece_count):
        piece = job.matrix.pieces[k]
        block, i = job.matrix.blocks[piece.block], piece.first
        while i < piece.last and piece.low < high and low < piece.high:
            count = stencil_rows(&block, i, piece.last)
            if row_length(&block, i) > job.longest:
                pass
            elif count == 1:
                add_band_products(B, width, &block, i, 1, low, high)
            else:
                add_band_products(B, width, &block, i, count, low, high)
            i += count


cdef inline void add_band_products(
    scalar* B, Py_ssize_t width, const SparseBlock* block, Py_ssize_t i, Py_ssize_t count,
    Py_ssize_t low, Py_ssize_t high,
) noexcept nogil:
    """Add the products within the rows of a stencil to the rows of B from `low` to `high`."""
    cdef Py_ssize_t j, p, q, t, last = block.starts[i + 1]
    cdef scalar* entries
    cdef scalar other
    cdef double a
    for p in range(block.starts[i], last):
        j, a = block.columns[p], block.values[p]
        for q in range(p, last):
            entries = B + j * (width - 1) + block.columns[q]
            other = scalar_like(entries[0], block.values[q])
            for t in range(max(0, low - j), min(count, high - j)):
                entries[t * width] = less_product(
                    entries[t * width], weighted_entry(B, -weight_of(block, i + t), a), other
                )


cdef int solve_sparse(Workspace* memory, const SparseCholesky* factor, scalar* x) except -1 nogil:
    """Overwrite x, which may be of either precision, with (RᵀR)⁻¹x."""
    cdef Py_ssize_t words = sizeof(scalar) // sizeof(double)
    if not (factor.tree or factor.precise):
        solve_band(<double*>factor.values, factor.n, factor.width, <double*>x, words)
        return 0
    if not factor.tree and words == 2:
        solve_band(<dd*>factor.values, factor.n, factor.width, <dd*>x, 1)
        return 0
    cdef Workspace mark = memory[0]
    cdef void* room = take(memory, (factor.n + factor.width) * entry_bytes(factor.precise))
    if factor.precise:
        solve_in_order(factor, <dd*>room, <double*>x, words)
    else:
        solve_in_order(factor, <double*>room, <double*>x, words)
    rewind(memory, mark)
    return 0


cdef void solve_in_order(
    const SparseCholesky* factor, scalar* y, double* x, Py_ssize_t words,
) noexcept nogil:
    """Solve for an x of so many words, by way of a copy in the factor's order and precision."""
    cdef const int* position = factor.tree.position if factor.tree else NULL
    cdef Py_ssize_t j, at
    for j in range(factor.n):
        at = position[j] if position else j
        if scalar is dd:
            y[at] = from_words(x + j * words, words)
        else:
            y[at] = x[j * words]
    if position:
        solve_fronts(factor.tree, <scalar*>factor.values, y, y + factor.n)
    else:
        solve_band(<scalar*>factor.values, factor.n, factor.width, y, 1)
    for j in range(factor.n):
        at = position[j] if position else j
        x[j * words] = leading_word(y[at])
        if words == 2:
            if scalar is dd:
                x[2 * j + 1] = y[at].lo
            else:
                x[2 * j + 1] = 0


cdef double** find_diagonal(Workspace* memory, const SparseCholesky* factor) except NULL nogil:
    """For each position, the high word of the reciprocal on the diagonal of R."""
    cdef double** diagonal = <double**>take(memory, factor.n * sizeof(double*))
    cdef Py_ssize_t f, i, words = 1 + factor.precise
    cdef const Front* front
    if not factor.tree:
        for i in range(factor.n):
            diagonal[i] = <double*>factor.values + i * factor.width * words
        return diagonal
    for f in range(factor.tree.count):
        front = factor.tree.fronts + f
        for i in range(front.pivots):
            diagonal[front.first + i] = <double*>factor.values + words * (
                front.offset + i * (front.pivots + front.border + 1)
            )
    return diagonal


cdef inline Py_ssize_t position_of(const SparseCholesky* factor, Py_ssize_t j) noexcept nogil:
    return factor.tree.position[j] if factor.tree else j
