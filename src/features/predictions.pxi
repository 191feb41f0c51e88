# Fitted values c + AX for stored columns and a few responses, each rounded once.
#
# So little is done with each entry that a second sweep, for the offsets of the sums, would cost as
# much as finding the rounding errors outright.

ctypedef struct PredictionPass:
    ParallelPass division
    Solutions solutions
    const dd* constants
    const double** stored  # where each column starts, if all can be read in place
    const double** packed  # for each worker, where each starts in its block
    double* out  # with a row for each response, `ld` apart
    Py_ssize_t ld

ctypedef struct BlockView:
    # Column j of some rows starts at columns[j] + offset. A low word, if any, is `low` further on.
    const double** columns
    Py_ssize_t offset, low, rows


cdef inline void add_column_products(
    BlockView A, Py_ssize_t first, Py_ssize_t width, const dd* x, Py_ssize_t step, ddv* sums,
) noexcept nogil:
    """Add the products of up to UNROLL columns with their entries of x to the sums of the rows."""
    cdef const double* entries[UNROLL]
    cdef ddv factors[UNROLL]
    cdef Py_ssize_t v, j
    cdef ddv s
    cdef vec a
    for j in range(width):
        entries[j], factors[j] = A.columns[first + j] + A.offset, spread(x[(first + j) * step])
    for v in range(A.rows // LANES):
        s = sums[v]
        for j in range(width):
            a = vhold(vload(entries[j] + v * LANES))
            s.lo = vfma(a, factors[j].lo, s.lo)
            add_free_product(&s, a, factors[j].hi)
        sums[v] = s
    for j in range(width if A.low else 0):
        for v in range(A.rows // LANES):
            a = vload(entries[j] + A.low + v * LANES)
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


cdef const double** find_columns(Workspace* memory, const Reader* reader) except? NULL nogil:
    """Where each column starts, or null unless all are contiguous float64."""
    cdef const double** columns = <const double**>take(memory, reader.columns * sizeof(double*))
    cdef Py_ssize_t p, j, count = 0
    cdef const Panel* panel
    for p in range(reader.panel_count):
        panel = reader.panels + p
        if not has_plain_columns(panel):
            return NULL
        for j in range(panel.columns):
            columns[count + j] = <double*>(panel.data + j * panel.column_step)
        count += panel.columns
    return columns


cdef inline BlockView view_or_pack(
    PredictionPass* job, Py_ssize_t worker, Py_ssize_t start, Py_ssize_t rows,
) noexcept nogil:
    """The columns of a block in whole vectors: where they lie if they can, or else packed."""
    if job.stored and not rows % LANES:
        return BlockView(job.stored, start, 0, rows)
    cdef Reader* reader = job.division.readers[worker]
    cdef const double** columns = job.packed + worker * reader.columns
    cdef Py_ssize_t j, low
    pack_block(reader, start, 0)
    for j in range(reader.columns):
        columns[j] = <double*>from_column(reader.block, j).hi
    low = <double*>reader.block.lo - <double*>reader.block.hi if reader.block.low else 0
    return BlockView(columns, 0, low, reader.block.count * LANES)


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
            A = view_or_pack(job, worker, start, rows)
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


def multiply_arrays(list arrays, cnp.ndarray X, cnp.ndarray out, Py_ssize_t threads):
    """Set `out`, whose rows are contiguous, to (AX)ᵀ for real arrays that stand side by side.

    If the pairs X have one row too many, the first holds constants that are added.
    """
    cdef Py_ssize_t p, count = len(arrays), n = 0, m = out.shape[1], k = X.shape[1]
    cdef char block[STACK_BYTES]
    cdef Workspace memory = workspace_in(block, STACK_BYTES)
    cdef const dd* given = pairs_in(X, X.shape[0], k)
    cdef Panel* panels
    cdef Reader* reader
    cdef PredictionPass job
    job.out, job.ld = <double*>out.data, out.strides[0] // sizeof(double)
    try:
        panels = <Panel*>take(&memory, count * sizeof(Panel))
        for p in range(count):
            panels[p] = describe(arrays[p])
            n += panels[p].columns
        job.constants = NULL
        if X.shape[0] > n:
            job.constants, given = given, given + k
        with nogil:
            reader = open_reader(&memory, panels, count, NULL, NULL, m, n, gradient_depth(n))
            prepare_solutions(&memory, given, n, k, is_row_major(reader, n, k), &job.solutions)
            divide_pass(&memory, reader, GRADIENT_COST / 2 * n * k, threads, 0, &job.division)
            job.stored = find_columns(&memory, reader)
            job.packed = <const double**>take(&memory, job.division.workers * n * sizeof(double*))
            run_pass(&job.division, prediction_piece, &job)
    finally:
        close_workspace(&memory)
