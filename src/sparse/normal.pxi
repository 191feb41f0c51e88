# The normal matrix itself, in float64. For rows of two or three entries, a product with it takes a
# third of the time of one with A and Aᵀ. Its rounding costs κ²u, so it serves only a moderate κ.

ctypedef struct NormalProduct:
    const SparseBlock* G
    const double* p
    double* q


cdef SparseBlock* form_normal_matrix(
    Workspace* memory, const SparseMatrix* A, Py_ssize_t room,
) except NULL nogil:
    """AᵀWA by rows, each of which starts with its diagonal entry. It has at most `room` others."""
    cdef SparseBlock* G = <SparseBlock*>take(memory, sizeof(SparseBlock))
    cdef int* starts = take_ints(memory, A.n + 1)
    cdef int* columns = take_ints(memory, room + A.n)
    cdef double* values = take_doubles(memory, room + A.n)
    cdef Workspace mark = memory[0]
    cdef int* places = <int*>memset(take_ints(memory, A.n), 255, A.n * sizeof(int))
    cdef const SparseBlock* block
    cdef Incidence incidence
    cdef Py_ssize_t j, p, i, at, other, count = 0
    cdef double own = 0
    find_incidence(memory, A, A.n, &incidence)
    for j in range(A.n):
        starts[j], columns[count], values[count] = count, j, A.squares[j]
        count += 1
        for p in range(incidence.starts[j], incidence.starts[j + 1]):
            block, i = &A.blocks[incidence.rows[p].block], incidence.rows[p].row
            for at in range(block.starts[i], block.starts[i + 1]):
                if block.columns[at] == j:
                    own = block.values[at] * weight_of(block, i)
            for at in range(block.starts[i], block.starts[i + 1]):
                other = block.columns[at]
                if other != j and places[other] < starts[j]:
                    places[other], columns[count], values[count] = count, other, 0
                    count += 1
                if other != j:
                    values[places[other]] += own * block.values[at]
    starts[A.n] = count
    G[0] = SparseBlock(A.n, starts, columns, values, NULL, 1)
    rewind(memory, mark)
    return G


cdef double multiply_by_normal_matrix(
    const SparseBlock* G, Py_ssize_t threads, const double* p, double* q,
) noexcept nogil:
    """Set q = Gp, and return pᵀq."""
    cdef NormalProduct job = NormalProduct(G, p, q)
    cdef Py_ssize_t pieces = count_tasks(G.m, SUMMED_COLUMNS), workers = min(threads, pieces)
    run_pieces(normal_rows_piece, &job, pieces, start_workers(workers) if workers > 1 else 1)
    return dot(p, q, G.m)


cdef void normal_rows_piece(void* context, Py_ssize_t piece, Py_ssize_t worker) noexcept nogil:
    cdef NormalProduct job = (<NormalProduct*>context)[0]
    cdef SparseBlock G = job.G[0]
    cdef Py_ssize_t j, at, first = piece * SUMMED_COLUMNS
    cdef double total
    for j in range(first, min(G.m, first + SUMMED_COLUMNS)):
        total = 0
        for at in range(G.starts[j], G.starts[j + 1]):
            total = fma(G.values[at], job.p[G.columns[at]], total)
        job.q[j] = total
