# Fitted values c + AX for a stored matrix and a few responses, each rounded once.
#
# So little is done with each entry that a second sweep, for the offsets of the sums, would cost as
# much as finding the rounding errors outright.

ctypedef struct PredictionPass:
    ParallelPass division
    Solutions solutions
    const dd* constants
    double* out  # with a row for each response, `ld` apart
    Py_ssize_t ld

ctypedef struct BlockView:
    # Column j of some rows has its words at hi + j·stride and lo + j·stride. `lo` may be null.
    const double* hi
    const double* lo
    Py_ssize_t stride, rows


cdef inline void add_column_products(
    BlockView A, Py_ssize_t first, Py_ssize_t width, const dd* x, Py_ssize_t step, ddv* sums,
) noexcept nogil:
    """Add the products of up to UNROLL columns with their entries of x to the sums of the rows."""
    cdef const double* entries = A.hi + first * A.stride
    cdef ddv factors[UNROLL]
    cdef Py_ssize_t v, j
    cdef ddv s
    cdef vec a
    for j in range(width):
        factors[j] = spread(x[(first + j) * step])
    for v in range(A.rows // LANES):
        s = sums[v]
        for j in range(width):
            a = vhold(vload(entries + j * A.stride + v * LANES))
            s.lo = vfma(a, factors[j].lo, s.lo)
            add_free_product(&s, a, factors[j].hi)
        sums[v] = s
    for j in range(width if A.lo else 0):
        for v in range(A.rows // LANES):
            a = vload(A.lo + (first + j) * A.stride + v * LANES)
            sums[v].lo = vfma(a, factors[j].hi, sums[v].lo)


cdef void add_products_by_columns(
    BlockView A, Py_ssize_t n, const dd* x, Py_ssize_t step, ddv* sums,
) noexcept nogil:
    """Add Ax to the sums of the rows, which fill whole vectors."""
    cdef Py_ssize_t j, done = n - n % UNROLL
    for j from 0 <= j < done by UNROLL:
        add_column_products(A, j, UNROLL, x, step, sums)
    if n - done >= 2:
        add_column_products(A, done, 2, x, step, sums)
        done += 2
    if done < n:
        add_column_products(A, done, 1, x, step, sums)


cdef inline BlockView view_or_pack(
    Reader* reader, Py_ssize_t start, Py_ssize_t rows,
) noexcept nogil:
    """The columns of a block in whole vectors: where they lie if they can, or else packed."""
    cdef const Panel* A = reader.panels
    if has_plain_columns(A) and not rows % LANES and not A.column_step % sizeof(double):
        return BlockView(<double*>A.data + start, NULL, A.column_step // <int>sizeof(double), rows)
    pack_block(reader, start, 0)
    cdef Block block = reader.block
    cdef BlockView view
    view = BlockView(<double*>block.hi, NULL, block.stride * LANES, block.count * LANES)
    if block.low:
        view.lo = <double*>block.lo
    return view


cdef void prediction_piece(void* context, Py_ssize_t piece, Py_ssize_t worker) noexcept nogil:
    cdef PredictionPass* job = <PredictionPass*>context
    cdef const Solutions* given = &job.solutions
    cdef Reader* reader = job.division.readers[worker]
    cdef Py_ssize_t c, v, rows, count, start = set_range(&job.division, piece, worker)
    cdef ddv sums[DEPTH]
    cdef ddv constant
    cdef BlockView A
    cdef Residual r
    while start < reader.rows:
        rows = min(reader.depth * LANES, reader.rows - start)
        count = count_tasks(rows, LANES)
        if not given.by_rows:
            A = view_or_pack(reader, start, rows)
        for c in range(given.k):
            constant = spread(job.constants[c] if job.constants else dd(0, 0))
            if given.by_rows:
                form_row_major_residual(
                    reader.panels, start, rows, NULL, given.arranged + c * row_vectors(given.n), &r
                )
                for v in range(count):
                    sums[v] = loose_add(constant, ddv(-r.hi[v], -r.mid[v]))
            else:
                for v in range(count):
                    sums[v] = constant
                add_products_by_columns(A, given.n, given.X + c, given.k, sums)
            for v in range(count):
                vstore_first(
                    job.out + c * job.ld + start + v * LANES, sums[v].hi + sums[v].lo,
                    rows - v * LANES,
                )
        start += rows


def multiply_matrix(cnp.ndarray A, cnp.ndarray X, cnp.ndarray out, Py_ssize_t threads):
    """Set `out`, whose rows are contiguous, to (AX)ᵀ for a matrix of any real type and layout.

    If the pairs X have one row too many, the first holds constants that are added.
    """
    cdef Py_ssize_t m = A.shape[0], n = A.shape[1], k = X.shape[1], first = X.shape[0] - n
    cdef char block[STACK_BYTES]
    cdef Workspace memory = workspace_in(block, STACK_BYTES)
    cdef const dd* given = pairs_in(X, first + n, k)
    cdef Panel panel = describe(A)
    cdef Reader* reader
    cdef PredictionPass job
    job.constants = given if first else NULL
    job.out, job.ld = <double*>out.data, out.strides[0] // sizeof(double)
    try:
        with nogil:
            reader = open_reader(&memory, &panel, 1, NULL, NULL, m, n, gradient_depth(n))
            prepare_solutions(
                &memory, given + first * k, n, k, is_row_major(reader, n, k), &job.solutions
            )
            divide_pass(&memory, reader, GRADIENT_COST / 2 * n * k, threads, 0, &job.division)
            run_pass(&job.division, prediction_piece, &job)
    finally:
        close_workspace(&memory)
