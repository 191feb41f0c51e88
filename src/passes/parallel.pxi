# Passes over one reader's rows, in pieces that native threads take. The pieces and the order of
# their sum depend on the shape alone, so the result does not depend on the threads.

ctypedef struct ParallelPass:
    Reader* readers[MOST_PIECES]  # one for each worker
    Py_ssize_t workers, pieces, rows, height
    char* partial  # for each piece, `stride` bytes for its sums
    Py_ssize_t stride

ctypedef struct GramPass:
    ParallelPass division
    Gram gram
    dd* squares
    long failures

ctypedef struct ResidualPass:
    # A pass that forms b − AX.
    ParallelPass division
    Solutions solutions
    int words
    vec* lanes  # for the gradient, the scratch of each worker
    double* out  # for the residuals themselves, with columns `ld` apart
    Py_ssize_t ld


cdef int divide_pass(
    Workspace* memory, Reader* reader, double cost, Py_ssize_t threads, Py_ssize_t sums,
    ParallelPass* out,
) except -1 nogil:
    """Cut a pass that costs `cost` terms a row into pieces, each with room for so many `sums`.

    With no `threads` it is one piece, as for a chunk that a Python thread has taken.
    """
    cdef Py_ssize_t i, pieces = 1, rows = reader.rows
    cdef double most = rows * min((cost + PACK_COST * reader.columns) / PIECE_WORK, 1. / PIECE_ROWS)
    most = min(
        most, max(MOST_PIECE_BYTES / (8.0 * sums + 1), 2.0 * MOST_PIECES * rows / TWO_WORD_ROWS)
    )
    while threads and 2 * pieces <= min(most, MOST_PIECES):
        pieces *= 2
    out.rows, out.pieces = rows, pieces
    out.height = round_up((rows + pieces - 1) // pieces, UNROLL * LANES)
    out.workers = start_workers(min(threads, pieces)) if min(threads, pieces) > 1 else 1
    out.readers[0] = reader
    for i in range(1, out.workers):
        out.readers[i] = copy_reader(memory, reader)
    out.stride = round_up(sums * sizeof(double), ALIGNMENT)
    out.partial = <char*>take(memory, (pieces - 1) * out.stride)
    return 0


cdef inline Py_ssize_t set_range(
    ParallelPass* division, Py_ssize_t piece, Py_ssize_t worker,
) noexcept nogil:
    """Limit a worker's reader to a piece, and return its first row."""
    division.readers[worker].rows = min(division.rows, (piece + 1) * division.height)
    return piece * division.height


cdef inline double* sums_of(ParallelPass* division, Py_ssize_t piece, void* first) noexcept nogil:
    """Where a piece puts its sums. The first one puts them straight into the result."""
    return <double*>(division.partial + (piece - 1) * division.stride if piece else first)


cdef inline void run_pass(ParallelPass* division, Task task, void* job) noexcept nogil:
    run_pieces(task, job, division.pieces, division.workers)
    division.readers[0].rows = division.rows


cdef void gram_piece(void* context, Py_ssize_t piece, Py_ssize_t worker) noexcept nogil:
    cdef GramPass* job = <GramPass*>context
    cdef Gram G = job.gram
    cdef dd* squares = <dd*>sums_of(&job.division, piece, job.squares)
    cdef Py_ssize_t start = set_range(&job.division, piece, worker)
    if piece:
        G.data = <double*>(squares + G.columns)
    if not sum_unscaled(job.division.readers[worker], start, G, squares):
        fetch_and_add(&job.failures, 1)


cdef int sum_gram(
    Workspace* memory, Reader* reader, Py_ssize_t threads, Gram G, dd* squares,
) except -1 nogil:
    """Set a Gram matrix and the squares; return False if rows need scaling or are not finite."""
    cdef Py_ssize_t piece, i, j
    cdef double* part
    cdef GramPass job
    job.gram, job.squares, job.failures = G, squares, 0
    divide_pass(
        memory, reader, G.n * (G.columns - G.n / 2.0), threads, (G.n * G.words + 2) * G.columns,
        &job.division,
    )
    run_pass(&job.division, gram_piece, &job)
    for piece in range(1, job.division.pieces):
        part = sums_of(&job.division, piece, NULL)
        add_pairs(squares, <dd*>part, G.columns)
        part += 2 * G.columns
        for i in range(G.n):
            j = i * (G.columns + 1)
            if G.words == 2:
                add_pairs(<dd*>G.data + j, <dd*>part + j, G.columns - i)
            else:
                add_scaled(G.data + j, 1, part + j, G.columns - i)
    return not job.failures


cdef void gradient_piece(void* context, Py_ssize_t piece, Py_ssize_t worker) noexcept nogil:
    cdef ResidualPass* job = <ResidualPass*>context
    piece = job.division.pieces - 1 - piece  # The Gram matrix has left the last rows in cache.
    cdef Reader* reader = job.division.readers[worker]
    cdef const Solutions* given = &job.solutions
    cdef Py_ssize_t start = set_range(&job.division, piece, worker)
    cdef vec* lanes = job.lanes + worker * (given.n + 1) * given.k * 3
    cdef double* sums = sums_of(&job.division, piece, job.out)
    if not given.X and is_column_major(reader, given.n):
        set_plain_products(reader, start, given.n, lanes, sums)
    elif given.by_rows:
        add_row_major_gradient(reader, start, given.n, given.arranged, given.k, lanes, sums)
    else:
        add_gradient(reader, start, given.n, given.X, given.k, job.words, lanes, sums)


cdef int sum_gradient(
    Workspace* memory, Reader* reader, Py_ssize_t threads, const dd* X, Py_ssize_t n, Py_ssize_t k,
    int words, double* sums,
) except -1 nogil:
    """As `add_gradient`."""
    cdef Py_ssize_t piece, i, count = (n + 1) * k * 3
    cdef double* part
    cdef ResidualPass job
    job.words, job.out = words, sums
    prepare_solutions(memory, X, n, k, words == 2 and is_row_major(reader, n, k), &job.solutions)
    divide_pass(memory, reader, GRADIENT_COST * n * k, threads, count, &job.division)
    job.lanes = take_vectors(memory, job.division.workers * count)
    run_pass(&job.division, gradient_piece, &job)
    for piece in range(1, job.division.pieces):
        part = sums_of(&job.division, piece, NULL)
        for i from 0 <= i < count by 3:
            add_words(sums + i, part[i], part[i + 1], part[i + 2])
    return 0


cdef void squares_piece(void* context, Py_ssize_t piece, Py_ssize_t worker) noexcept nogil:
    cdef ResidualPass* job = <ResidualPass*>context
    set_residual_squares(
        job.division.readers[worker], set_range(&job.division, piece, worker), &job.solutions,
        sums_of(&job.division, piece, job.out),
    )


cdef int sum_residual_squares(
    Workspace* memory, Reader* reader, Py_ssize_t threads, const dd* X, Py_ssize_t n, Py_ssize_t k,
    double* rss,
) except -1 nogil:
    """As `set_residual_squares`."""
    cdef Py_ssize_t piece
    cdef ResidualPass job
    job.out = rss
    prepare_solutions(memory, X, n, k, is_row_major(reader, n, k), &job.solutions)
    divide_pass(memory, reader, GRADIENT_COST / 2 * n * k, threads, k, &job.division)
    run_pass(&job.division, squares_piece, &job)
    for piece in range(1, job.division.pieces):
        add_scaled(rss, 1, sums_of(&job.division, piece, NULL), k)
    return 0


cdef void residual_piece(void* context, Py_ssize_t piece, Py_ssize_t worker) noexcept nogil:
    cdef ResidualPass* job = <ResidualPass*>context
    write_residuals(
        job.division.readers[worker], set_range(&job.division, piece, worker), &job.solutions,
        job.words, job.out, job.ld,
    )


cdef int form_residuals(
    Workspace* memory, Reader* reader, Py_ssize_t threads, const dd* X, Py_ssize_t n, Py_ssize_t k,
    int words, double* out, Py_ssize_t ld,
) except -1 nogil:
    """As `write_residuals`."""
    cdef ResidualPass job
    job.words, job.out, job.ld = words, out, ld
    prepare_solutions(memory, X, n, k, is_row_major(reader, n, k), &job.solutions)
    divide_pass(memory, reader, GRADIENT_COST / 2 * n * k, threads, 0, &job.division)
    run_pass(&job.division, residual_piece, &job)
    return 0


cdef inline Py_ssize_t residual_depth(Py_ssize_t n, Py_ssize_t k) noexcept nogil:
    """Several responses read a block several times, so it should stay in the nearest cache."""
    return cached_depth(n + 1, NEAR_CACHE if k > 2 else CACHE)


def summarize_unscaled(chunk, G, squares, exponents, int words, Py_ssize_t threads):
    """Set the summary of a dense chunk; return False if it needs scaling or is not finite."""
    cdef Gram gram = as_gram(G)
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef Workspace* memory = &scratch.memory
    cdef Reader* reader = read_for_summary(memory, chunk, exponents, gram, words)
    cdef dd* totals = <dd*>doubles(squares, 2 * gram.columns)
    cdef bint good
    with nogil:
        good = sum_gram(memory, reader, threads, gram, totals)
    return good


def gradient(
    chunk, const int[::1] exponents, const double[:, :, ::1] X, int words, double[:, :, ::1] sums,
    Py_ssize_t threads=0,
):
    """Set `sums` to AᵀWr above rᵀWr, in three words, for r = b − AX. X may be None for zero.

    A chunk that has only the columns of A stands for b = 0. The products are good to `words` words.
    """
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef Workspace* memory = &scratch.memory
    cdef Reader* reader = read(memory, chunk, exponents, gradient_depth(exponents.shape[0]))
    cdef const dd* x = NULL if X is None else <dd*>&X[0, 0, 0]
    with nogil:
        sum_gradient(
            memory, reader, threads, x, sums.shape[0] - 1, sums.shape[1], words, &sums[0, 0, 0]
        )


@cython.boundscheck(False)  # There may be no columns.
def residuals(
    chunk, const int[::1] exponents, const double[:, :, ::1] X, double[:, :, :] out,
    Py_ssize_t threads=0,
):
    """Set `out`, k × rows × (1 or 2 words), to the transpose of b − AX for unweighted rows.

    Its last two axes must be contiguous.
    """
    cdef Py_ssize_t n = X.shape[0], k = X.shape[1], ld = out.strides[0] // sizeof(double)
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef Workspace* memory = &scratch.memory
    cdef Reader* reader = read(memory, chunk, exponents, residual_depth(n, k))
    with nogil:
        form_residuals(
            memory, reader, threads, <dd*>&X[0, 0, 0], n, k, out.shape[2], &out[0, 0, 0], ld
        )
