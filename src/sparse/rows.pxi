# A sparse matrix by rows, cut into pieces for the passes over it.
#
# The matrix is a few CSR blocks above each other, as the data and a penalty. A pass is cut into
# pieces, each of which sums into its own copy of the columns that it touches. The pieces depend on
# the pattern alone and are added in order, so results do not depend on the threads.
#
# Rows that each repeat the one before, one column further on, form a *stencil*. Identities and
# differences consist of those. A pass takes the rows of a stencil together, in vector lanes, and
# reads only the first. It treats any other row as a stencil of one.

cdef enum:
    MOST_BLOCKS = 4

ctypedef struct SparseBlock:
    Py_ssize_t m
    const int* starts
    const int* columns  # rising within each row
    const double* values
    const double* weights  # or null, if every row has the same `weight`
    double weight
    # For each group of STENCIL_GROUP rows, the groups in the stencil that starts there, or 0.
    unsigned char* stencils

ctypedef struct SparsePiece:
    Py_ssize_t block, first, last  # its rows
    Py_ssize_t low, high  # the columns that they touch
    Py_ssize_t offset  # of its sums among those of all the pieces

ctypedef struct SparseMatrix:
    Py_ssize_t n, m, entries, block_count
    SparseBlock blocks[MOST_BLOCKS]
    double* squares  # of the weighted columns
    Py_ssize_t longest_row, longest_column, filled_columns
    const SparseBlock* diagonal  # a block that is a square diagonal matrix, or null
    SparsePiece* pieces
    Py_ssize_t piece_count, span  # The latter is the number of their sums.


cdef inline double weight_of(const SparseBlock* block, Py_ssize_t i) noexcept nogil:
    return block.weights[i] if block.weights else block.weight


cdef inline Py_ssize_t row_length(const SparseBlock* block, Py_ssize_t i) noexcept nogil:
    return block.starts[i + 1] - block.starts[i]


cdef inline Py_ssize_t stencil_rows(
    const SparseBlock* block, Py_ssize_t i, Py_ssize_t last,
) noexcept nogil:
    """How many rows from i on can be taken together, at most STENCIL_ROWS."""
    if i & (STENCIL_GROUP - 1) or not block.stencils[i // STENCIL_GROUP]:
        return 1
    return min(STENCIL_GROUP * <Py_ssize_t>block.stencils[i // STENCIL_GROUP], last - i)


cdef inline void fetch_ahead(const double* values, const int* columns) noexcept nogil:
    prefetch(values + ENTRIES_AHEAD)
    prefetch(values + ENTRIES_AHEAD + 8)
    prefetch(columns + ENTRIES_AHEAD)


cdef bint repeats_first_row(
    const SparseBlock* block, Py_ssize_t first, Py_ssize_t last,
) noexcept nogil:
    """Whether some rows form a stencil."""
    cdef const int* starts = block.starts
    cdef const int* columns = block.columns
    cdef const int64_t* bits = <const int64_t*>block.values
    cdef Py_ssize_t i, at, start = starts[first], end = starts[last]
    cdef int differs = 0, length = row_length(block, first)
    cdef int64_t changed = 0
    if not length or end - start != (last - first) * length:
        return False
    if columns[end - length] - columns[start] != last - first - 1:
        return False
    for i in range(first, last):
        differs |= (starts[i + 1] - starts[i]) ^ length
    for at in range(start, end - length):
        differs |= (columns[at + length] - columns[at]) ^ 1
    for at in range(start, end - length):
        changed |= bits[at + length] ^ bits[at]
    return not (differs or changed)


cdef void mark_stencils(void* context, Py_ssize_t piece, Py_ssize_t worker) noexcept nogil:
    """Find those in one range of rows. A whole strip is tried before its groups."""
    cdef SparseBlock* block = <SparseBlock*>context
    cdef Py_ssize_t strip, i, end, last = min(block.m, (piece + 1) * SUMMED_COLUMNS)
    cdef unsigned char* group
    cdef bint is_whole
    for strip from piece * SUMMED_COLUMNS <= strip < last by STENCIL_ROWS:
        end = min(last - last % STENCIL_GROUP, strip + STENCIL_ROWS)
        is_whole = end > strip and repeats_first_row(block, strip, end)
        for i from end - STENCIL_GROUP >= i >= strip by STENCIL_GROUP:
            group = block.stencils + i // STENCIL_GROUP
            if is_whole:
                group[0] = (end - i) // STENCIL_GROUP
            elif repeats_first_row(block, i, i + STENCIL_GROUP):
                group[0] = 1
                if i + STENCIL_GROUP < end and repeats_first_row(block, i, i + STENCIL_GROUP + 1):
                    group[0] += group[1]


cdef int arrange_sparse(Workspace* memory, SparseMatrix* A, Py_ssize_t threads) except -1 nogil:
    """Find the stencils and the pieces of a matrix that has its blocks."""
    cdef SparseBlock* block
    cdef Py_ssize_t b
    A.m, A.entries, A.diagonal = 0, 0, NULL
    for b in range(A.block_count):
        block = &A.blocks[b]
        block.stencils = <unsigned char*>take_zeros(memory, block.m // STENCIL_GROUP + 1)
        run_on_columns(mark_stencils, block, block.m, threads)
        A.m, A.entries = A.m + block.m, A.entries + block.starts[block.m]
        if is_diagonal_block(block, A.n):
            A.diagonal = block
    return cut_into_pieces(memory, A)


cdef bint is_diagonal_block(const SparseBlock* block, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i = 0
    while i < block.m and row_length(block, i) == 1 and block.columns[i] == i:
        i += stencil_rows(block, i, block.m)
    return i == block.m == n


cdef int cut_into_pieces(Workspace* memory, SparseMatrix* A) except -1 nogil:
    cdef Py_ssize_t size = max(<Py_ssize_t>SPARSE_PIECE_ENTRIES, A.entries // MOST_PIECES)
    cdef Py_ssize_t b, i, count
    cdef const SparseBlock* block
    cdef SparsePiece piece
    A.pieces = <SparsePiece*>take(memory, (MOST_PIECES + MOST_BLOCKS + 1) * sizeof(SparsePiece))
    A.piece_count = A.span = A.longest_row = 0
    for b in range(A.block_count):
        block, piece = &A.blocks[b], SparsePiece(b, 0, 0, A.n, 0, 0)
        i = 0
        while i < block.m:
            count = stencil_rows(block, i, block.m)
            A.longest_row = max(A.longest_row, row_length(block, i))
            if row_length(block, i):
                piece.low = min(piece.low, block.columns[block.starts[i]])
                piece.high = max(piece.high, block.columns[block.starts[i + 1] - 1] + count)
            i += count
            if block.starts[i] - block.starts[piece.first] >= size or i == block.m:
                piece.last, piece.low = i, min(piece.low, piece.high)
                add_piece(A, piece)
                piece = SparsePiece(b, i, 0, A.n, 0, 0)
    for i in range(A.piece_count):
        A.pieces[i].offset = A.span
        A.span += round_up(A.pieces[i].high - A.pieces[i].low, MOST_LANES)
    return 0


cdef void add_piece(SparseMatrix* A, SparsePiece piece) noexcept nogil:
    """Join it to the last one, if that has few entries for its sums and they share most of them."""
    cdef SparsePiece* last = A.pieces + A.piece_count - 1
    cdef const int* starts = A.blocks[piece.block].starts
    cdef Py_ssize_t span, joint
    if A.piece_count and last.block == piece.block:
        span, joint = last.high - last.low, max(last.high, piece.high) - min(last.low, piece.low)
        if starts[last.last] - starts[last.first] < ENTRIES_PER_SUM * span:
            if 3 * joint < 2 * (span + piece.high - piece.low):
                last.low, last.high = min(last.low, piece.low), max(last.high, piece.high)
                last.last = piece.last
                return
    A.pieces[A.piece_count] = piece
    A.piece_count += 1
