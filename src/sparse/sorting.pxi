# Rows sorted by length. A product with short rows of random lengths takes twice as long without, as
# the processor cannot foresee where each ends.

ctypedef fused start_index:
    int
    Py_ssize_t


cdef const SparseMatrix* with_sorted_rows(
    Workspace* memory, const SparseMatrix* A,
) except NULL nogil:
    """A matrix with the same AᵀWA, in which short rows are next to others of their length."""
    cdef SparseMatrix* out = <SparseMatrix*>take_copy(memory, A, sizeof(SparseMatrix))
    cdef Py_ssize_t b, i, changes
    cdef SparseBlock block
    for b in range(A.block_count):
        block, changes = A.blocks[b], 0
        if block.starts[block.m] <= REGISTER_ENTRIES * block.m:
            for i in range(1, block.m):
                changes += row_length(&block, i) != row_length(&block, i - 1)
        if changes > UNEVEN_SHARE * block.m:
            sort_block(memory, A, b, &out.blocks[b])
    return out


cdef int sort_block(
    Workspace* memory, const SparseMatrix* A, Py_ssize_t b, SparseBlock* out,
) except -1 nogil:
    """Copy the rows of a block. Each stays in its piece, and near its place."""
    cdef SparseBlock block = A.blocks[b]
    cdef int* starts = take_ints(memory, block.m + 1)
    cdef int* columns = take_ints(memory, block.starts[block.m])
    cdef double* values = take_doubles(memory, block.starts[block.m])
    cdef double* weights = take_doubles(memory, block.m) if block.weights else NULL
    cdef int order[SORTED_ROWS]
    cdef Py_ssize_t i, k, p, first, last, length
    cdef SparsePiece piece
    starts[0] = 0
    for p in range(A.piece_count):
        piece = A.pieces[p]
        if piece.block != b:
            continue
        for first from piece.first <= first < piece.last by SORTED_ROWS:
            last = min(piece.last, first + SORTED_ROWS)
            sort_by_length(<int*>block.starts, first, last, order)
            for k in range(first, last):
                i = order[k - first]
                length = row_length(&block, i)
                memcpy(columns + starts[k], block.columns + block.starts[i], length * sizeof(int))
                memcpy(values + starts[k], block.values + block.starts[i], length * sizeof(double))
                starts[k + 1] = starts[k] + length
                if weights:
                    weights[k] = block.weights[i]
    out.starts, out.columns, out.values, out.weights = starts, columns, values, weights
    out.stencils = <unsigned char*>take_zeros(memory, block.m // STENCIL_GROUP + 1)
    return 0


cdef void sort_by_length(
    start_index* starts, Py_ssize_t first, Py_ssize_t last, int* order,
) noexcept nogil:
    """List some rows by length, in a counting sort."""
    cdef Py_ssize_t j, length
    cdef int places[SORTED_LENGTHS + 2]
    memset(places, 0, sizeof(places))
    for j in range(first, last):
        places[min(starts[j + 1] - starts[j], <Py_ssize_t>SORTED_LENGTHS) + 1] += 1
    for length in range(SORTED_LENGTHS):
        places[length + 1] += places[length]
    for j in range(first, last):
        length = min(starts[j + 1] - starts[j], <Py_ssize_t>SORTED_LENGTHS)
        order[places[length]] = j
        places[length] += 1
