# The passes over a sparse matrix, for one response: the product with AᵀWA, and the gradient.
#
# The functions for a row or a stencil are inlined, and are given literals wherever that lets the
# compiler unroll their loops or drop them.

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

ctypedef struct RowWords:
    # Three words for each row of a stencil or a group.
    double hi[STENCIL_ROWS]
    double mid[STENCIL_ROWS]
    double lo[STENCIL_ROWS]


cdef int open_sparse_pass(
    Workspace* memory, const SparseMatrix* A, int words, SparsePass* out,
) except -1 nogil:
    """Take room for sums of so many words. A product needs two."""
    out.matrix, out.words, out.partial = A, words, take_doubles(memory, words * A.span)
    out.squares = take_doubles(memory, MOST_LANES * A.piece_count)
    return 0


cdef inline void run_sparse_pass(
    SparsePass* job, Task task, Py_ssize_t pieces, Py_ssize_t threads,
) noexcept nogil:
    threads = min(threads, pieces) if job.matrix.entries > SPARSE_PIECE_ENTRIES else 1
    run_pieces(task, job, pieces, start_workers(threads) if threads > 1 else 1)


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
    cdef Py_ssize_t i, count
    cdef double total = 0
    for i in range(piece.low, piece.high):
        slots[i] = Beside(p[i], 0)
    i = piece.first
    while i < piece.last:
        count = stencil_rows(&block, i, piece.last)
        if count > 1:
            total += add_stencil_product(block, i, count, p, slots)
        else:
            count = even_rows(&block, i, min(piece.last, round_up(i + 1, STENCIL_GROUP)))
            total += add_even_rows(&block, i, count, slots)
        i += count
    job.squares[MOST_LANES * index] = total


cdef inline Py_ssize_t even_rows(
    const SparseBlock* block, Py_ssize_t first, Py_ssize_t last,
) noexcept nogil:
    """How many rows of a group have the length of the first, before any that does not."""
    cdef const int* starts = block.starts + first
    cdef int t, differs = 0, length = starts[1] - starts[0]
    prefetch(starts + ROWS_AHEAD)
    if last - first == STENCIL_GROUP:
        for t in range(STENCIL_GROUP):
            differs |= (starts[t + 1] - starts[t]) ^ length
        if not differs:
            return STENCIL_GROUP
    t = 1
    while t < last - first and starts[t + 1] - starts[t] == length:
        t += 1
    return t


cdef inline double add_even_rows(
    const SparseBlock* block, Py_ssize_t i, Py_ssize_t count, Beside* slots,
) noexcept nogil:
    """Add the products of some rows of one length, and return their part of (Ap)ᵀW(Ap)."""
    cdef Py_ssize_t length = row_length(block, i)
    if length == 1:
        return add_rows_of_length(block, i, count, 1, slots)
    elif length == 2:
        return add_rows_of_length(block, i, count, 2, slots)
    elif length == 3:
        return add_rows_of_length(block, i, count, 3, slots)
    elif length == 4:
        return add_rows_of_length(block, i, count, 4, slots)
    elif length == 5:
        return add_rows_of_length(block, i, count, 5, slots)
    elif length == 6:
        return add_rows_of_length(block, i, count, 6, slots)
    elif length == 7:
        return add_rows_of_length(block, i, count, 7, slots)
    elif length == 8:
        return add_rows_of_length(block, i, count, 8, slots)
    elif length == 9:
        return add_rows_of_length(block, i, count, 9, slots)
    elif length == 10:
        return add_rows_of_length(block, i, count, 10, slots)
    elif length == 11:
        return add_rows_of_length(block, i, count, 11, slots)
    elif length == 12:
        return add_rows_of_length(block, i, count, 12, slots)
    cdef double total = 0
    for i in range(i, i + count):
        total += add_any_row(block, i, slots)
    return total


cdef inline double add_rows_of_length(
    const SparseBlock* block, Py_ssize_t i, Py_ssize_t count, Py_ssize_t length, Beside* slots,
) noexcept nogil:
    cdef const double* a = block.values + block.starts[i]
    cdef const int* columns = block.columns + block.starts[i]
    cdef const double* weight = block.weights + i if block.weights else &block.weight
    cdef Py_ssize_t step = block.weights != NULL
    cdef double total = 0
    for _ in range(count):
        fetch_ahead(a, columns)
        total += add_short_row(a, columns, length, weight[0], slots)
        a, columns, weight = a + length, columns + length, weight + step
    return total


cdef inline double add_short_row(
    const double* a, const int* columns, Py_ssize_t length, double weight, Beside* slots,
) noexcept nogil:
    """Loads limit the speed, so the row and its slots stay in registers between their two uses."""
    cdef duo* own[REGISTER_ENTRIES]
    cdef duo held[REGISTER_ENTRIES]
    cdef double entries[REGISTER_ENTRIES]
    cdef duo chains[2]
    cdef Py_ssize_t p
    chains[0] = chains[1] = duo_of(0, 0)
    for p in range(length):
        own[p], entries[p] = <duo*>(slots + columns[p]), a[p]
        held[p] = own[p][0]
        chains[p % 2] = duo_add_product(chains[p % 2], entries[p], held[p])
    cdef double fit = duo_first(chains[0] + chains[1])
    for p in range(length):
        own[p][0] = duo_add_product(held[p], entries[p], duo_of(0, weight * fit))
    return fit * (weight * fit)


cdef inline double add_any_row(
    const SparseBlock* block, Py_ssize_t i, Beside* slots,
) noexcept nogil:
    cdef const double* a = block.values + block.starts[i]
    cdef const int* columns = block.columns + block.starts[i]
    cdef Py_ssize_t p, u, length = row_length(block, i), whole = length - length % UNROLL
    cdef double weight = weight_of(block, i)
    fetch_ahead(a, columns)
    cdef duo* both = <duo*>slots
    cdef duo chains[UNROLL]
    cdef duo total = duo_of(0, 0)
    for u in range(UNROLL):
        chains[u] = total
    for p from 0 <= p < whole by UNROLL:
        for u in range(UNROLL):
            chains[u] = duo_add_product(chains[u], a[p + u], both[columns[p + u]])
    for p in range(whole, length):
        total = duo_add_product(total, a[p], both[columns[p]])
    for u in range(UNROLL):
        total = total + chains[u]
    cdef double fit = duo_first(total)
    cdef duo pull = duo_of(0, weight * fit)
    for p in range(length):
        both[columns[p]] = duo_add_product(both[columns[p]], a[p], pull)
    return fit * (weight * fit)


cdef double add_stencil_product(
    SparseBlock block, Py_ssize_t i, Py_ssize_t count, const double* p, Beside* slots,
) noexcept nogil:
    cdef double fit[STENCIL_ROWS]
    cdef double weighted[STENCIL_ROWS]
    cdef Py_ssize_t at, t
    cdef Beside* own
    cdef double a
    memset(fit, 0, count * sizeof(double))
    for at in range(block.starts[i], block.starts[i + 1]):
        add_scaled(fit, block.values[at], p + block.columns[at], count)
    for t in range(count):
        weighted[t] = weight_of(&block, i + t) * fit[t]
    for at in range(block.starts[i], block.starts[i + 1]):
        a, own = block.values[at], slots + block.columns[at]
        for t in range(count):
            own[t] = Beside(own[t].entry, own[t].sum + a * weighted[t])
    return dot(fit, weighted, count)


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


cdef inline dd add_to_fit(dd fit, double a, dd x) noexcept nogil:
    return loose_add(fit, dd(a * x.hi, fma(a, x.lo, fma(a, x.hi, -a * x.hi))))


cdef inline void subtract_fit(dd b, dd fit, double* hi, double* mid, double* lo) noexcept nogil:
    """b − fit in three words, with an error near u²·|fit| however large b is."""
    cdef double carry, low, high = two_sum(b.hi, -fit.hi, &carry)
    low = two_sum(carry, b.lo - fit.lo, &carry)
    hi[0] = two_sum(high, low, &low)
    mid[0] = two_sum(low, carry, lo)


cdef inline dd row_fit(const SparseBlock* block, Py_ssize_t i, const dd* X) noexcept nogil:
    """Entry i of AX, with an error near u²·|A||X|."""
    cdef dd fit = dd(0, 0)
    cdef Py_ssize_t at, first = block.starts[i], last = block.starts[i + 1]
    while True:
        for at in range(first, min(last, first + LOOSE_TERMS)):
            fit = add_to_fit(fit, block.values[at], X[block.columns[at]])
        first += LOOSE_TERMS
        if first >= last:
            return fit
        fit.hi = two_sum(fit.hi, fit.lo, &fit.lo)


cdef inline void add_two_words(double* total, double a, double hi, double mid) noexcept nogil:
    """total += a·(hi + mid)."""
    cdef double carry, high = a * hi
    total[0] = two_sum(total[0], high, &carry)
    total[1] += carry + fma(a, mid, fma(a, hi, -high))


cdef dd weigh_fits(
    SparseBlock block, Response b, Py_ssize_t i, Py_ssize_t count, RowWords* r,
) noexcept nogil:
    """Turn the fits of some rows, in the first two words, into W(b − fit); return rᵀWr."""
    cdef dd plain[STENCIL_ROWS]
    cdef dd weighted[STENCIL_ROWS]
    cdef Py_ssize_t t
    if b.words == 1:
        for t in range(count):
            plain[t] = dd(b.data[i + t], 0)
    elif b.words == 2:
        memcpy(plain, b.data + 2 * i, count * sizeof(dd))
    else:
        memset(plain, 0, count * sizeof(dd))
    for t in range(count):
        subtract_fit(plain[t], dd(r.hi[t], r.mid[t]), &r.hi[t], &r.mid[t], &r.lo[t])
        plain[t] = dd(r.hi[t], r.mid[t])
    for t in range(count):
        weigh_words(weight_of(&block, i + t), 0.0, &r.hi[t], &r.mid[t], &r.lo[t])
        weighted[t] = dd(r.hi[t], r.mid[t])
    return dot_pairs(plain, weighted, count)


cdef dd add_rows_gradient(
    SparseBlock block, Response b, Py_ssize_t first, Py_ssize_t count, const dd* X, int words,
    double* sums,
) noexcept nogil:
    """Add a group's part of AᵀWr to sums of so many words, if any; return its part of rᵀWr.

    All the fits come first, so that no row waits for the sums of the one before. Meanwhile the
    columns of the next group are fetched.
    """
    cdef RowWords r
    cdef Py_ssize_t at, j, t, end = block.starts[first + count]
    cdef Py_ssize_t ahead = min(end - block.starts[first], block.starts[block.m] - end)
    cdef const dd* wanted = X if X else <dd*>sums
    cdef double entry[3]
    cdef dd fit
    prefetch(block.starts + first + ROWS_AHEAD)
    if b.words:
        prefetch(b.data + (first + ROWS_AHEAD) * b.words)
        prefetch(b.data + (first + ROWS_AHEAD + MOST_LANES) * b.words)
    for t in range(count):
        fetch_ahead(block.values + block.starts[first + t], block.columns + block.starts[first + t])
        fit = row_fit(&block, first + t, X) if X else dd(0, 0)
        r.hi[t], r.mid[t] = fit.hi, fit.lo
    cdef dd rss = weigh_fits(block, b, first, count, &r)
    for t in range(count):
        entry[0], entry[1], entry[2] = r.hi[t], r.mid[t], r.lo[t]
        if words == 2:
            for at in range(block.starts[first + t], block.starts[first + t + 1]):
                j = block.columns[at + ahead]
                prefetch(sums + 2 * j)
                prefetch(wanted + j)
                j = block.columns[at]
                add_two_words(sums + 2 * j, block.values[at], entry[0], entry[1])
        elif words == 3:
            for at in range(block.starts[first + t], block.starts[first + t + 1]):
                j = block.columns[at]
                add_multiple(sums + 3 * j, dd(block.values[at], 0), entry)
    return rss


cdef dd add_stencil_gradient(
    SparseBlock block, Response b, Py_ssize_t i, Py_ssize_t count, const dd* X, int words,
    double* sums,
) noexcept nogil:
    """The same for the rows of a stencil, which are in the innermost loops."""
    cdef RowWords r
    cdef Py_ssize_t at, j, t, first = block.starts[i], last = block.starts[i + 1]
    cdef double a
    cdef double entry[3]
    cdef dd fit
    for t in range(count):
        r.hi[t] = r.mid[t] = 0
    for at in range(first, last if X else first):
        a, j = block.values[at], block.columns[at]
        for t in range(count):
            fit = add_to_fit(dd(r.hi[t], r.mid[t]), a, X[j + t])
            r.hi[t], r.mid[t] = fit.hi, fit.lo
        if (at - first) % LOOSE_TERMS == LOOSE_TERMS - 1:
            for t in range(count):
                r.hi[t] = two_sum(r.hi[t], r.mid[t], &r.mid[t])
    cdef dd rss = weigh_fits(block, b, i, count, &r)
    for at in range(first, last):
        a, j = block.values[at], block.columns[at]
        if words == 2:
            for t in range(count):
                add_two_words(sums + 2 * (j + t), a, r.hi[t], r.mid[t])
        elif words == 3:
            for t in range(count):
                entry[0], entry[1], entry[2] = r.hi[t], r.mid[t], r.lo[t]
                add_multiple(sums + 3 * (j + t), dd(a, 0), entry)
    return rss


cdef void sparse_gradient_piece(void* context, Py_ssize_t index, Py_ssize_t worker) noexcept nogil:
    cdef SparsePass* job = <SparsePass*>context
    cdef SparsePiece piece = job.matrix.pieces[index]
    cdef SparseBlock block = job.matrix.blocks[piece.block]
    cdef Response b = job.responses[piece.block]
    cdef const dd* X = job.X
    cdef int words = job.words
    cdef double* sums = job.partial + words * (piece.offset - piece.low)
    cdef Py_ssize_t count, i = piece.first
    cdef dd rss = dd(0, 0)
    memset(sums + words * piece.low, 0, words * (piece.high - piece.low) * sizeof(double))
    while i < piece.last and (X or b.words):
        count = stencil_rows(&block, i, piece.last)
        if count > 1:
            rss = loose_add(rss, add_stencil_gradient(block, b, i, count, X, words, sums))
        else:
            count = min(piece.last, round_up(i + 1, STENCIL_GROUP)) - i
            rss = loose_add(rss, add_rows_gradient(block, b, i, count, X, words, sums))
        i += count
    job.squares[MOST_LANES * index], job.squares[MOST_LANES * index + 1] = rss.hi, rss.lo


cdef void run_gradient_pieces(
    SparsePass* job, Py_ssize_t pieces, Py_ssize_t threads, double* total,
) noexcept nogil:
    """Run the first pieces of a gradient, and set their rᵀWr in three words."""
    cdef Py_ssize_t i
    run_sparse_pass(job, sparse_gradient_piece, pieces, threads)
    memset(total, 0, 3 * sizeof(double))
    for i in range(pieces):
        add_words(total, job.squares[MOST_LANES * i], job.squares[MOST_LANES * i + 1], 0.0)


cdef int sum_sparse_gradient(
    Workspace* memory, const SparseMatrix* A, Py_ssize_t threads, const Response* responses,
    const dd* X, int words, double* sums,
) except -1 nogil:
    """Set `sums`, (n + 1) × 3, to AᵀWr above rᵀWr for r = b − AX, good to so many words."""
    cdef Workspace mark = memory[0]
    cdef SparsePass job
    open_sparse_pass(memory, A, words if A.longest_column <= TWO_WORD_TERMS else 3, &job)
    job.responses, job.X, job.p, job.out = responses, X, NULL, sums
    run_gradient_pieces(&job, A.piece_count, threads, sums + 3 * A.n)
    run_on_columns(collect_sums, &job, A.n, threads)
    rewind(memory, mark)
    return 0


cdef double first_block_rss(
    Workspace* memory, const SparseMatrix* A, Py_ssize_t threads, Response b, const dd* X,
) except? -1 nogil:
    cdef Py_ssize_t pieces = 0
    cdef double total[3]
    cdef SparsePass job
    open_sparse_pass(memory, A, 0, &job)
    job.responses, job.X = &b, X
    while pieces < A.piece_count and A.pieces[pieces].block == 0:
        pieces += 1
    run_gradient_pieces(&job, pieces, threads, total)
    return round_words(total).hi
