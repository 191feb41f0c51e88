# A sparse matrix by rows, and the passes over it, for one response.
#
# The matrix is a few CSR blocks above each other, as the data and a penalty. A pass is cut into
# pieces, each of which sums into its own copy of the columns that it touches. The pieces depend on
# the pattern alone and are added in order, so results do not depend on the threads.

cdef enum:
    MOST_BLOCKS = 4

ctypedef struct SparseBlock:
    Py_ssize_t m
    const int* starts
    const int* columns  # rising within each row
    const double* values
    const double* weights  # or null, if every row has the same `weight`
    double weight

ctypedef struct SparsePiece:
    Py_ssize_t block, first, last  # its rows
    Py_ssize_t low, high  # the columns that they touch
    Py_ssize_t offset  # of its sums among those of all the pieces

ctypedef struct SparseMatrix:
    Py_ssize_t n, m, entries, block_count
    SparseBlock blocks[MOST_BLOCKS]
    double* squares  # of the weighted columns
    Py_ssize_t longest_row, longest_column
    SparsePiece* pieces
    Py_ssize_t piece_count, span  # The latter is the number of their sums.

ctypedef struct Response:
    # The right-hand side of one block, in one word or two. It is zero if `words` is.
    const double* data
    Py_ssize_t words

ctypedef struct Beside:
    double entry, sum

ctypedef struct SparsePass:
    const SparseMatrix* matrix
    const Response* responses
    const dd* X  # for a gradient
    const double* p  # for a product
    int words
    double* partial
    double* squares  # for each piece, a cache line that starts with its part of rᵀWr
    double* out

ctypedef struct ColumnJob:
    Task task
    void* context
    Py_ssize_t ranges, shares


cdef inline double weight_of(const SparseBlock* block, Py_ssize_t i) noexcept nogil:
    return block.weights[i] if block.weights else block.weight


cdef inline Py_ssize_t row_length(const SparseBlock* block, Py_ssize_t i) noexcept nogil:
    return block.starts[i + 1] - block.starts[i]


cdef inline void fetch_ahead(const SparseBlock* block, Py_ssize_t at) noexcept nogil:
    prefetch(block.values + at + ENTRIES_AHEAD)
    prefetch(block.values + at + ENTRIES_AHEAD + 8)
    prefetch(block.columns + at + ENTRIES_AHEAD)


cdef int measure_sparse(Workspace* memory, SparseMatrix* A) except -1 nogil:
    """Complete a matrix that has its blocks; return False if it needs scaling or is not finite."""
    A.squares = <double*>take_zeros(memory, A.n * sizeof(double))
    cdef Workspace mark = memory[0]
    cdef int* counts = <int*>take_zeros(memory, A.n * sizeof(int))
    cdef double* squares = A.squares
    cdef SparseBlock block
    cdef Py_ssize_t b, i, j, at, longest_row = 0, longest_column = 0
    cdef double w, a
    cdef bint in_range = True
    A.m = A.entries = 0
    for b in range(A.block_count):
        block = A.blocks[b]
        A.m, A.entries = A.m + block.m, A.entries + block.starts[block.m]
        for i in range(block.m):
            w, longest_row = weight_of(&block, i), max(longest_row, row_length(&block, i))
            in_range &= (SMALLEST_SQUARE < w) & (w < LARGEST_SQUARE)
            fetch_ahead(&block, block.starts[i])
            for at in range(block.starts[i], block.starts[i + 1]):
                j, a = block.columns[at], block.values[at]
                squares[j] += w * a * a
                counts[j] += a != 0
    for j in range(A.n):
        longest_column = max(longest_column, counts[j])
        in_range &= (counts[j] == 0) | (SMALLEST_SQUARE < squares[j] < LARGEST_SQUARE)
    A.longest_row, A.longest_column = longest_row, longest_column
    rewind(memory, mark)
    cut_into_pieces(memory, A)
    return in_range


cdef int cut_into_pieces(Workspace* memory, SparseMatrix* A) except -1 nogil:
    cdef Py_ssize_t b, i, size = max(<Py_ssize_t>SPARSE_PIECE_ENTRIES, A.entries // MOST_PIECES)
    cdef const SparseBlock* block
    cdef SparsePiece piece
    A.pieces = <SparsePiece*>take(memory, (MOST_PIECES + MOST_BLOCKS + 1) * sizeof(SparsePiece))
    A.piece_count = A.span = 0
    for b in range(A.block_count):
        block, piece = &A.blocks[b], SparsePiece(b, 0, 0, A.n, 0, 0)
        for i in range(block.m):
            if row_length(block, i):
                piece.low = min(piece.low, block.columns[block.starts[i]])
                piece.high = max(piece.high, block.columns[block.starts[i + 1] - 1] + 1)
            if block.starts[i + 1] - block.starts[piece.first] >= size or i + 1 == block.m:
                piece.last, piece.low = i + 1, min(piece.low, piece.high)
                add_piece(A, piece)
                piece = SparsePiece(b, i + 1, 0, A.n, 0, 0)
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


cdef inline void run_sparse_pass(
    SparsePass* job, Task task, Py_ssize_t pieces, Py_ssize_t threads,
) noexcept nogil:
    threads = min(threads, pieces) if job.matrix.entries > SPARSE_PIECE_ENTRIES else 1
    run_pieces(task, job, pieces, start_workers(threads) if threads > 1 else 1)


cdef Py_ssize_t run_on_columns(
    Task task, void* context, Py_ssize_t n, Py_ssize_t threads,
) noexcept nogil:
    """Run a task for each range of SUMMED_COLUMNS columns, and return their number.

    Each thread takes neighbouring ranges, so that from call to call they stay in its own cache.
    """
    cdef Py_ssize_t ranges = count_tasks(n, SUMMED_COLUMNS), workers = min(threads, ranges)
    cdef ColumnJob job = ColumnJob(task, context, ranges, 1)
    if workers > 1:
        job.shares = start_workers(workers)
    run_pieces(run_column_share, &job, job.shares, job.shares)
    return ranges


cdef void run_column_share(void* context, Py_ssize_t share, Py_ssize_t worker) noexcept nogil:
    cdef ColumnJob job = (<ColumnJob*>context)[0]
    cdef Py_ssize_t i
    for i in range(share * job.ranges // job.shares, (share + 1) * job.ranges // job.shares):
        job.task(job.context, i, worker)


cdef inline double sum_in_order(const double* terms, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    cdef double total = 0
    for i in range(count):
        total += terms[i]
    return total


cdef int open_sparse_pass(
    Workspace* memory, const SparseMatrix* A, int words, SparsePass* out,
) except -1 nogil:
    """Take room for sums of so many words. A product needs two."""
    out.matrix, out.words, out.partial = A, words, take_doubles(memory, words * A.span)
    out.squares = take_doubles(memory, MOST_LANES * A.piece_count)
    return 0


cdef double multiply_normal(
    SparsePass* job, Py_ssize_t threads, const double* p, double* q,
) noexcept nogil:
    """Set q = AᵀW(Ap) in float64, reading A once; return (Ap)ᵀW(Ap), which cannot cancel."""
    cdef Py_ssize_t i
    cdef double total = 0
    job.p, job.out = p, q
    run_sparse_pass(job, normal_piece, job.matrix.piece_count, threads)
    run_on_columns(collect_sums, job, job.matrix.n, threads)
    for i in range(job.matrix.piece_count):
        total += job.squares[MOST_LANES * i]
    return total


cdef void normal_piece(void* context, Py_ssize_t index, Py_ssize_t worker) noexcept nogil:
    """Each entry of p lies beside its sum, so that a row misses the cache once a column."""
    cdef SparsePass* job = <SparsePass*>context
    cdef SparsePiece piece = job.matrix.pieces[index]
    cdef SparseBlock block = job.matrix.blocks[piece.block]
    cdef Beside* slots = <Beside*>job.partial + piece.offset - piece.low
    cdef const double* p = job.p
    cdef Py_ssize_t i, first, length
    cdef double w, total = 0
    for i in range(piece.low, piece.high):
        slots[i] = Beside(p[i], 0)
    for i in range(piece.first, piece.last):
        first, length, w = block.starts[i], row_length(&block, i), weight_of(&block, i)
        fetch_ahead(&block, first)
        if length >= 8:
            total += add_normal_row(&block, first, 8, length, w, slots)
        elif length >= 4:
            total += add_normal_row(&block, first, 4, length, w, slots)
        elif length >= 2:
            total += add_normal_row(&block, first, 2, length, w, slots)
        else:
            total += add_normal_row(&block, first, 0, length, w, slots)
    job.squares[MOST_LANES * index] = total


cdef inline double add_normal_row(
    const SparseBlock* block, Py_ssize_t first, Py_ssize_t head, Py_ssize_t length, double weight,
    Beside* slots,
) noexcept nogil:
    """The loops over the `head` of the row are unrolled, since the caller gives it as a literal."""
    cdef const int* columns = block.columns + first
    cdef const double* a = block.values + first
    cdef Py_ssize_t p
    cdef double fit = 0
    for p in range(head):
        fit = fma(a[p], slots[columns[p]].entry, fit)
    for p in range(head, length):
        fit = fma(a[p], slots[columns[p]].entry, fit)
    weight *= fit
    for p in range(head):
        slots[columns[p]].sum = fma(a[p], weight, slots[columns[p]].sum)
    for p in range(head, length):
        slots[columns[p]].sum = fma(a[p], weight, slots[columns[p]].sum)
    return fit * weight


cdef void collect_sums(void* context, Py_ssize_t index, Py_ssize_t worker) noexcept nogil:
    """Add up the pieces' sums for one range of columns, in one word for a product or three."""
    cdef SparsePass* job = <SparsePass*>context
    cdef const SparsePiece* piece
    cdef Py_ssize_t i, j, low, high, first = index * SUMMED_COLUMNS
    cdef Py_ssize_t last = min(job.matrix.n, first + SUMMED_COLUMNS), words = 1 if job.p else 3
    cdef const double* sums
    cdef double* out = job.out
    cdef double carry
    memset(out + words * first, 0, words * (last - first) * sizeof(double))
    for i in range(job.matrix.piece_count):
        piece = job.matrix.pieces + i
        low, high = max(first, piece.low), min(last, piece.high)
        sums = job.partial + job.words * (piece.offset - piece.low)
        if job.p:
            for j in range(low, high):
                out[j] += sums[2 * j + 1]
        elif job.words == 2:
            for j in range(low, high):
                out[3 * j] = two_sum(out[3 * j], sums[2 * j], &carry)
                out[3 * j + 1] += carry + sums[2 * j + 1]
        else:
            for j in range(low, high):
                add_words(out + 3 * j, sums[3 * j], sums[3 * j + 1], sums[3 * j + 2])


cdef inline void row_residual(
    const SparseBlock* block, Response b, Py_ssize_t i, const dd* X, double* r,
) noexcept nogil:
    """Entry i of b − AX in three words, with an error near u²·|A||X| however large b is.

    A null X is zero.
    """
    cdef dd fit = dd(0, 0), term
    cdef Py_ssize_t at
    cdef double a, carry
    for at in range(block.starts[i], block.starts[i + 1] if X else 0):
        a, term = block.values[at], X[block.columns[at]]
        term = dd(a * term.hi, fma(a, term.lo, fma(a, term.hi, -a * term.hi)))
        fit = loose_add(fit, term)
        if at % 16 == 15:  # The low word of a long row must not grow.
            fit.hi = two_sum(fit.hi, fit.lo, &fit.lo)
    term = from_words(b.data + i * b.words, b.words) if b.words else dd(0, 0)
    r[0] = two_sum(term.hi, -fit.hi, &carry)
    r[1] = two_sum(carry, term.lo - fit.lo, &carry)
    r[0] = two_sum(r[0], r[1], &r[1])
    r[1] = two_sum(r[1], carry, &r[2])


cdef int sum_sparse_gradient(
    Workspace* memory, const SparseMatrix* A, Py_ssize_t threads, const Response* responses,
    const dd* X, int words, double* sums,
) except -1 nogil:
    """Set `sums`, (n + 1) × 3, to AᵀWr above rᵀWr for r = b − AX, good to so many words."""
    cdef Workspace mark = memory[0]
    cdef Py_ssize_t i
    cdef SparsePass job
    open_sparse_pass(memory, A, words if A.longest_column <= TWO_WORD_TERMS else 3, &job)
    job.responses, job.p, job.out = responses, NULL, sums
    job.X = X
    if is_zero(X, A.n):
        job.X = NULL
    if job.words == 2:
        run_sparse_pass(&job, two_word_piece, A.piece_count, threads)
    else:
        run_sparse_pass(&job, three_word_piece, A.piece_count, threads)
    run_on_columns(collect_sums, &job, A.n, threads)
    memset(sums + 3 * A.n, 0, 3 * sizeof(double))
    for i in range(A.piece_count):
        add_words(sums + 3 * A.n, job.squares[MOST_LANES * i], job.squares[MOST_LANES * i + 1], 0.0)
    rewind(memory, mark)
    return 0


cdef void two_word_piece(void* context, Py_ssize_t index, Py_ssize_t worker) noexcept nogil:
    sum_gradient_piece(<SparsePass*>context, index, 2)


cdef void three_word_piece(void* context, Py_ssize_t index, Py_ssize_t worker) noexcept nogil:
    sum_gradient_piece(<SparsePass*>context, index, 3)


cdef inline void sum_gradient_piece(SparsePass* job, Py_ssize_t index, int words) noexcept nogil:
    cdef SparsePiece piece = job.matrix.pieces[index]
    cdef SparseBlock block = job.matrix.blocks[piece.block]
    cdef Response b = job.responses[piece.block]
    cdef double* sums = job.partial + words * (piece.offset - piece.low)
    cdef const dd* X = job.X
    cdef double* total
    cdef Py_ssize_t i, at
    cdef double r[3]
    cdef double a, high, carry
    cdef dd residual, rss = dd(0, 0)
    memset(sums + words * piece.low, 0, words * (piece.high - piece.low) * sizeof(double))
    for i in range(piece.first, piece.last):
        if not X and (not b.words or b.data[i * b.words] == 0):
            continue
        fetch_ahead(&block, block.starts[i])
        row_residual(&block, b, i, X, r)
        residual = dd(r[0], r[1])
        if block.weights or block.weight != 1:
            weigh_words(weight_of(&block, i), 0.0, &r[0], &r[1], &r[2])
        rss = loose_add(rss, loose_multiply(residual, dd(r[0], r[1])))
        for at in range(block.starts[i], block.starts[i + 1]):
            a, total = block.values[at], sums + words * block.columns[at]
            if words == 3:
                add_multiple(total, dd(a, 0), r)
            else:
                high = a * r[0]
                total[0] = two_sum(total[0], high, &carry)
                total[1] += carry + fma(a, r[1], fma(a, r[0], -high))
    job.squares[MOST_LANES * index], job.squares[MOST_LANES * index + 1] = rss.hi, rss.lo


cdef double block_residuals(
    const SparseBlock* block, Response b, const dd* X, dd* out,
) noexcept nogil:
    """Return rᵀWr for r = b − AX, and write r unless `out` is null."""
    cdef Py_ssize_t i
    cdef double r[3]
    cdef double carry
    cdef dd rss = dd(0, 0)
    for i in range(block.m):
        row_residual(block, b, i, X, r)
        rss.hi = two_sum(rss.hi, r[0] * r[0] * weight_of(block, i), &carry)
        rss.lo += carry
        if out:
            out[i] = dd(r[0], r[1])
    return rss.hi + rss.lo
