# The first pass over a sparse matrix, for the squares of its columns and their counts of entries.

ctypedef struct Tally:
    double square, count

ctypedef struct RangeExtent:
    # What some columns have: the most entries in one, how many have any, and safe squares.
    Py_ssize_t longest, filled
    bint in_range

ctypedef struct Measuring:
    SparsePass sums
    RangeExtent* extents


cdef int measure_sparse(Workspace* memory, SparseMatrix* A, Py_ssize_t threads) except -1 nogil:
    """Complete a matrix that has its blocks; return False if it needs scaling or is not finite."""
    arrange_sparse(memory, A, threads)
    A.squares = take_doubles(memory, A.n)
    cdef Workspace mark = memory[0]
    cdef Py_ssize_t i, ranges = count_tasks(A.n, SUMMED_COLUMNS)
    cdef bint in_range = True
    cdef Measuring job
    open_sparse_pass(memory, A, 2, &job.sums)
    job.extents = <RangeExtent*>take(memory, ranges * sizeof(RangeExtent))
    run_sparse_pass(&job.sums, tally_piece, A.piece_count, threads)
    run_on_columns(collect_tallies, &job, A.n, threads)
    A.longest_column = A.filled_columns = 0
    for i in range(ranges):
        A.longest_column = max(A.longest_column, job.extents[i].longest)
        A.filled_columns += job.extents[i].filled
        in_range &= job.extents[i].in_range
    for i in range(A.block_count):
        in_range &= has_safe_weights(A.blocks[i])
    rewind(memory, mark)
    return in_range


cdef inline bint is_safe_square(double square) noexcept nogil:
    return (SMALLEST_SQUARE < square) & (square < LARGEST_SQUARE)


cdef bint has_safe_weights(SparseBlock block) noexcept nogil:
    if not block.weights:
        return is_safe_square(block.weight)
    cdef Py_ssize_t i
    cdef bint is_safe = True
    for i in range(block.m):
        is_safe &= is_safe_square(block.weights[i])
    return is_safe


cdef void tally_piece(void* context, Py_ssize_t index, Py_ssize_t worker) noexcept nogil:
    cdef SparsePass* job = <SparsePass*>context
    cdef SparsePiece piece = job.matrix.pieces[index]
    cdef SparseBlock block = job.matrix.blocks[piece.block]
    cdef Tally* tallies = <Tally*>job.partial + piece.offset - piece.low
    cdef Py_ssize_t count, i = piece.first
    memset(tallies + piece.low, 0, (piece.high - piece.low) * sizeof(Tally))
    while i < piece.last:
        count = stencil_rows(&block, i, piece.last)
        if count == 1:
            fetch_ahead(block.values + block.starts[i], block.columns + block.starts[i])
            tally_rows(&block, i, 1, tallies)
        else:
            tally_rows(&block, i, count, tallies)
        i += count


cdef inline void tally_rows(
    const SparseBlock* block, Py_ssize_t i, Py_ssize_t count, Tally* tallies,
) noexcept nogil:
    cdef Py_ssize_t at, t
    cdef Tally* own
    cdef double a, is_filled
    for at in range(block.starts[i], block.starts[i + 1]):
        a, own = block.values[at], tallies + block.columns[at]
        is_filled = a != 0
        for t in range(count):
            own[t].square += weight_of(block, i + t) * a * a
            own[t].count += is_filled


cdef void collect_tallies(void* context, Py_ssize_t index, Py_ssize_t worker) noexcept nogil:
    cdef Measuring* job = <Measuring*>context
    cdef const SparseMatrix* A = job.sums.matrix
    cdef Py_ssize_t i, j, first = index * SUMMED_COLUMNS, last = first + range_length(index, A.n)
    cdef double* squares = A.squares
    cdef int counts[SUMMED_COLUMNS]
    cdef int longest = 0, filled = 0, unsafe = 0
    cdef const Tally* tallies
    cdef SparsePiece piece
    memset(squares + first, 0, (last - first) * sizeof(double))
    memset(counts, 0, (last - first) * sizeof(int))
    for i in range(A.piece_count):
        piece = A.pieces[i]
        tallies = <Tally*>job.sums.partial + piece.offset - piece.low
        for j in range(max(first, piece.low), min(last, piece.high)):
            squares[j] += tallies[j].square
            counts[j - first] += <int>tallies[j].count
    for j in range(last - first):
        longest, filled = max(longest, counts[j]), filled + (counts[j] > 0)
        unsafe |= (counts[j] > 0) & (not is_safe_square(squares[first + j]))
    job.extents[index] = RangeExtent(longest, filled, not unsafe)
