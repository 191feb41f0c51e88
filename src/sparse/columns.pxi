# Work on long vectors, which threads share in ranges of SUMMED_COLUMNS entries.

ctypedef struct ColumnJob:
    Task task
    void* context
    Py_ssize_t ranges, shares

ctypedef struct Clearing:
    char* data
    size_t size  # of an entry
    Py_ssize_t n


cdef inline Py_ssize_t range_length(Py_ssize_t piece, Py_ssize_t n) noexcept nogil:
    return min(n - piece * SUMMED_COLUMNS, <Py_ssize_t>SUMMED_COLUMNS)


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


cdef void clear_columns(void* data, size_t size, Py_ssize_t n, Py_ssize_t threads) noexcept nogil:
    """Set n entries to zero. Most of the time goes to their fresh pages, which threads share."""
    cdef Clearing job = Clearing(<char*>data, size, n)
    run_on_columns(clear_range, &job, n, threads)


cdef void clear_range(void* context, Py_ssize_t piece, Py_ssize_t worker) noexcept nogil:
    cdef Clearing job = (<Clearing*>context)[0]
    memset(job.data + piece * SUMMED_COLUMNS * job.size, 0, range_length(piece, job.n) * job.size)
