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
    cdef Workspace mark = memory[0]
    cdef double* floors = take_doubles(memory, n)
    for j in range(n):
        floors[tree.position[j] if tree else j] = floor * A.squares[j]
    for j in range(pins.count):
        floors[position_of(out, pins.columns[j])] = INFINITY
    if tree:
        factor_fronts(memory, A, tree, threads, precise, floors, out.values)
    elif precise:
        factor_banded_rows(<dd*>out.values, A, pattern, floors)
    else:
        factor_banded_rows(<double*>out.values, A, pattern, floors)
    rewind(memory, mark)
    return 0


cdef int factor_banded_rows(
    scalar* B, const SparseMatrix* A, const Pattern* pattern, const double* floors,
) except -1 nogil:
    cdef Py_ssize_t b, i, p, q, first, last, width = pattern.band_width
    cdef SparseBlock block
    cdef scalar* row
    cdef scalar weighted
    cdef double work = 0
    memset(B, 0, A.n * width * sizeof(scalar))
    for b in range(A.block_count):
        block = A.blocks[b]
        for i in range(block.m):
            first, last = block.starts[i], block.starts[i + 1]
            if last - first > pattern.longest:
                continue
            for p in range(first, last):
                row = B + block.columns[p] * (width - 1)
                weighted = weighted_entry(B, -weight_of(&block, i), block.values[p])
                for q in range(p, last):
                    row[block.columns[q]] = less_product(
                        row[block.columns[q]], weighted, scalar_like(weighted, block.values[q])
                    )
            poll(&work, (last - first) * (last - first))
    factor_band(B, A.n, width, floors)
    return 0


cdef int solve_sparse(Workspace* memory, const SparseCholesky* factor, scalar* x) except -1 nogil:
    """Overwrite x, which may be of either precision, with (RᵀR)⁻¹x."""
    if not factor.tree and sizeof(scalar) == entry_bytes(factor.precise):
        solve_band(<scalar*>factor.values, factor.n, factor.width, x)
        return 0
    cdef Workspace mark = memory[0]
    cdef void* room = take(memory, (factor.n + factor.width) * entry_bytes(factor.precise))
    if factor.precise:
        solve_in_order(factor, <dd*>room, <double*>x, sizeof(scalar) // sizeof(double))
    else:
        solve_in_order(factor, <double*>room, <double*>x, sizeof(scalar) // sizeof(double))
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
        solve_band(<scalar*>factor.values, factor.n, factor.width, y)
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
