# The normal matrix itself, in float64. For rows of two or three entries, a product with it takes a
# third of the time of one with A and Aᵀ. Its rounding costs κ²u, so it serves only a moderate κ.
#
# On a grid most entries lie on a few diagonals. Those are stored whole and without indices, once
# for both triangles, and are multiplied as vectors.

ctypedef struct NormalMatrix:
    Py_ssize_t n
    const double* main  # the main diagonal
    Py_ssize_t diagonal_count
    Py_ssize_t offsets[MOST_DIAGONALS]
    double* diagonals  # Entry (j, j + offsets[d]) is at d·n + j.
    SparseBlock rest  # the other entries, by rows. It has no rows if there are none.
    int* order  # Row i of those is row order[i] of the matrix, which lies in the same strip.

ctypedef struct NormalProduct:
    const NormalMatrix* G
    const double* p
    double* q
    double* sums  # each piece's part of pᵀq


cdef NormalMatrix* form_normal_matrix(Workspace* memory, const SparseMatrix* A) except NULL nogil:
    cdef NormalMatrix* G = <NormalMatrix*>take_zeros(memory, sizeof(NormalMatrix))
    cdef int* diagonal_at = <int*>take_zeros(memory, A.n * sizeof(int))
    G.n, G.main = A.n, A.squares
    cdef Py_ssize_t room = 2 * choose_diagonals(A, G, diagonal_at)
    if G.diagonal_count:
        G.diagonals = <double*>take_zeros(memory, G.diagonal_count * A.n * sizeof(double))
        sum_diagonals(A, diagonal_at, G.diagonals)
    if room:
        sum_other_entries(memory, A, diagonal_at, room, G)
    return G


cdef Py_ssize_t choose_diagonals(
    const SparseMatrix* A, NormalMatrix* G, int* diagonal_at,
) noexcept nogil:
    """Set the index of the stored diagonal at each offset, or −1; count the products left over."""
    cdef SparseBlock block
    cdef Py_ssize_t b, i, p, q, offset, left = 0
    cdef int* counts = diagonal_at
    for b in range(A.block_count):
        block = A.blocks[b]
        for i in range(block.m):
            for p in range(block.starts[i] + 1, block.starts[i + 1]):
                for q in range(block.starts[i], p):
                    counts[block.columns[p] - block.columns[q]] += 1
    for offset in range(A.n):
        if counts[offset] >= FULL_DIAGONAL_SHARE * A.n and G.diagonal_count < MOST_DIAGONALS:
            G.offsets[G.diagonal_count], diagonal_at[offset] = offset, G.diagonal_count
            G.diagonal_count += 1
        else:
            left += counts[offset]
            diagonal_at[offset] = -1
    return left


cdef void sum_diagonals(const SparseMatrix* A, const int* diagonal_at, double* out) noexcept nogil:
    cdef SparseBlock block
    cdef Py_ssize_t b, i, p, q, d, n = A.n
    cdef double weighted
    for b in range(A.block_count):
        block = A.blocks[b]
        for i in range(block.m):
            for p in range(block.starts[i] + 1, block.starts[i + 1]):
                weighted = weight_of(&block, i) * block.values[p]
                for q in range(block.starts[i], p):
                    d = diagonal_at[block.columns[p] - block.columns[q]]
                    if d >= 0:
                        out[d * n + block.columns[q]] += weighted * block.values[q]


cdef int sum_other_entries(
    Workspace* memory, const SparseMatrix* A, const int* diagonal_at, Py_ssize_t room,
    NormalMatrix* out,
) except -1 nogil:
    cdef int* starts = take_ints(memory, A.n + 1)
    cdef int* columns = take_ints(memory, room)
    cdef double* values = take_doubles(memory, room)
    cdef int* order = take_ints(memory, A.n)
    cdef Workspace mark = memory[0]
    cdef int* places = <int*>memset(take_ints(memory, A.n), 255, A.n * sizeof(int))
    cdef const SparseBlock* block
    cdef Incidence incidence
    cdef Py_ssize_t j, k, p, i, at, other, count = 0
    cdef double own = 0
    find_incidence(memory, A, A.n, &incidence)
    for j from 0 <= j < A.n by DIAGONAL_STRIP:
        sort_by_length(incidence.starts, j, min(A.n, j + DIAGONAL_STRIP), order + j)
    for k in range(A.n):
        starts[k], j = count, order[k]
        for p in range(incidence.starts[j], incidence.starts[j + 1]):
            block, i = &A.blocks[incidence.rows[p].block], incidence.rows[p].row
            for at in range(block.starts[i], block.starts[i + 1]):
                if block.columns[at] == j:
                    own = block.values[at] * weight_of(block, i)
            for at in range(block.starts[i], block.starts[i + 1]):
                other = block.columns[at]
                if other == j or diagonal_at[max(other - j, j - other)] >= 0:
                    continue
                if places[other] < starts[k]:
                    places[other], columns[count], values[count] = count, other, 0
                    count += 1
                values[places[other]] += own * block.values[at]
    starts[A.n] = count
    out.rest, out.order = SparseBlock(A.n, starts, columns, values, NULL, 1, NULL), order
    rewind(memory, mark)
    return 0


cdef inline double count_other_entries(const NormalMatrix* G) noexcept nogil:
    return G.rest.starts[G.n] if G.rest.m else 0


cdef inline double count_normal_entries(const NormalMatrix* G) noexcept nogil:
    return (1.0 + 2 * G.diagonal_count) * G.n + count_other_entries(G)


cdef inline double normal_step_cost(const NormalMatrix* G) noexcept nogil:
    cdef double column = NORMAL_COLUMN_COST + DIAGONAL_COST * G.diagonal_count
    return column * G.n + ITERATION_COST * count_other_entries(G)


cdef double multiply_by_normal_matrix(
    const NormalMatrix* G, Py_ssize_t threads, const double* p, double* q, double* sums,
) noexcept nogil:
    """Set q = Gp, and return pᵀq. `sums` has room for a number for each range of columns."""
    cdef NormalProduct job = NormalProduct(G, p, q, sums)
    return sum_in_order(sums, run_on_columns(normal_rows_piece, &job, G.n, threads))


cdef void normal_rows_piece(void* context, Py_ssize_t piece, Py_ssize_t worker) noexcept nogil:
    cdef NormalProduct job = (<NormalProduct*>context)[0]
    cdef Py_ssize_t first, last, end = min(job.G.n, (piece + 1) * SUMMED_COLUMNS)
    cdef double total = 0
    for first from piece * SUMMED_COLUMNS <= first < end by DIAGONAL_STRIP:
        last = min(end, first + DIAGONAL_STRIP)
        multiply_diagonals(job.G, first, last, job.p, job.q)
        if job.G.rest.m:
            multiply_other_entries(job.G.rest, job.G.order, first, last, job.p, job.q)
        total += dot(job.p + first, job.q + first, last - first)
    job.sums[piece] = total


cdef inline void multiply_diagonals(
    const NormalMatrix* G, Py_ssize_t first, Py_ssize_t last, const double* p, double* q,
) noexcept nogil:
    cdef Py_ssize_t j, d, offset, n = G.n
    cdef const double* entries = G.main
    for j in range(first, last):
        q[j] = entries[j] * p[j]
    for d in range(G.diagonal_count):
        entries, offset = G.diagonals + d * n, G.offsets[d]
        for j in range(first, min(last, n - offset)):
            q[j] = fma(entries[j], p[j + offset], q[j])
        for j in range(max(first, offset), last):
            q[j] = fma(entries[j - offset], p[j - offset], q[j])


cdef inline void multiply_other_entries(
    SparseBlock rows, const int* order, Py_ssize_t first, Py_ssize_t last, const double* p,
    double* q,
) noexcept nogil:
    cdef Py_ssize_t j, at
    cdef double total
    for j in range(first, last):
        total = 0
        for at in range(rows.starts[j], rows.starts[j + 1]):
            total += rows.values[at] * p[rows.columns[at]]
        q[order[j]] += total
