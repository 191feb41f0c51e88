# The numeric step of the multifrontal Cholesky factorization of AᵀWA, and solves with its factor.
#
# The normal matrix is never formed: each row of A is added to its own front. Threads first take
# whole subtrees, and then share each of the large fronts above them. Every entry is computed in the
# same order either way.

ctypedef struct Multifrontal:
    const SparseMatrix* matrix
    const Tree* tree
    void* values
    bint precise
    const double* floors  # of the pivots, in the new order
    void** updates  # of the fronts whose parents have yet to take them
    Py_ssize_t* bounds  # Task i takes the unshared fronts from bounds[i] to bounds[i + 1].
    char* is_shared


cdef int factor_fronts(
    Workspace* memory, const SparseMatrix* A, const Tree* tree, Threads threads, bint precise,
    const double* floors, void* values,
) except -1 nogil:
    cdef Workspace mark = memory[0]
    cdef Py_ssize_t f
    cdef Multifrontal job = Multifrontal(
        A, tree, values, precise, floors, <void**>take_zeros(memory, tree.count * sizeof(void*)),
        take_indices(memory, tree.count + 1), <char*>take(memory, tree.count),
    )
    cdef Py_ssize_t tasks = divide_tree(memory, &job, threads.count)
    try:
        run_tasks(threads, subtrees_task, &job, tasks)
        factor_some_fronts(&job, 0, tree.count, True, threads.count)
    finally:
        for f in range(tree.count):
            PyMem_RawFree(job.updates[f])
    rewind(memory, mark)
    return 0


cdef Py_ssize_t divide_tree(
    Workspace* memory, Multifrontal* job, Py_ssize_t threads,
) except -1 nogil:
    """Share the fronts with much work below them, and group the other subtrees into tasks."""
    cdef const Tree* tree = job.tree
    cdef double* below = <double*>take_zeros(memory, tree.count * sizeof(double))
    cdef double gathered = 0
    cdef double most = max(tree.work / (SUBTREES_PER_THREAD * threads), LEAST_TASK_WORK)
    cdef Py_ssize_t f, parent, tasks = 0
    for f in range(tree.count):
        below[f] += front_work(tree.fronts + f)
        job.is_shared[f], parent = below[f] > most, tree.fronts[f].parent
        if parent >= 0:
            below[parent] += below[f]
    job.bounds[0] = 0
    for f in range(tree.count):
        parent = tree.fronts[f].parent
        if not job.is_shared[f] and (parent < 0 or job.is_shared[parent]):
            gathered += below[f]
        if gathered > most / 2 or f + 1 == tree.count:
            tasks, gathered = tasks + 1, 0
            job.bounds[tasks] = f + 1
    return tasks


cdef int subtrees_task(void* context, Py_ssize_t task) except -1 nogil:
    cdef Multifrontal* job = <Multifrontal*>context
    return factor_some_fronts(job, job.bounds[task], job.bounds[task + 1], False, 1)


cdef int factor_some_fronts(
    const Multifrontal* job, Py_ssize_t first, Py_ssize_t last, bint shared, Py_ssize_t threads,
) except -1 nogil:
    cdef Workspace memory = workspace_in(NULL, 0)
    cdef int* places = take_ints(&memory, job.tree.n + job.tree.widest)
    cdef Py_ssize_t f
    cdef double work = 0
    try:
        for f in range(first, last):
            if job.is_shared[f] != shared:
                continue
            if job.precise:
                eliminate_front(<dd*>NULL, job, f, places, threads, &work)
            else:
                eliminate_front(<double*>NULL, job, f, places, threads, &work)
    finally:
        close_workspace(&memory)
    return 0


cdef int eliminate_front(
    scalar* model, const Multifrontal* job, Py_ssize_t f, int* places, Py_ssize_t threads,
    double* work,
) except -1 nogil:
    """`places` is room for the place of each column in the front, and then for one row's."""
    cdef const Front* front = job.tree.fronts + f
    cdef Py_ssize_t i, width = front.pivots + front.border
    cdef int* own = places + job.tree.n
    job.updates[f] = allocate_bytes(<size_t>front.border * front.border * sizeof(scalar) + 1)
    cdef DenseFront dense = DenseFront(
        <scalar*>job.values + front.offset, job.updates[f], front.pivots, front.border, 0, 0
    )
    memset(dense.rows, 0, front.pivots * width * sizeof(scalar))
    for i in range(front.pivots):
        places[front.first + i] = i
    for i in range(front.pivots, width):
        places[front.indices[i - front.pivots]] = i
        memset(front_row(model, &dense, i) + i, 0, (width - i) * sizeof(scalar))

    for i in range(front.first_row, front[1].first_row):
        add_row_products(model, job, job.tree.rows[i], &dense, places, own, work)
    cdef int child = front.child
    while child >= 0:
        add_update(<scalar*>job.updates[child], job.tree.fronts + child, &dense, places, own)
        PyMem_RawFree(job.updates[child])
        job.updates[child], child = NULL, job.tree.fronts[child].sibling
    return factor_front(model, &dense, job.floors + front.first, threads, work)


cdef inline scalar weighted_entry(scalar* model, double weight, double a) noexcept nogil:
    if scalar is dd:
        return dd(weight * a, fma(weight, a, -weight * a))
    else:
        return weight * a


cdef inline int add_row_products(
    scalar* model, const Multifrontal* job, RowRef row, const DenseFront* front, const int* places,
    int* own, double* work,
) except -1 nogil:
    cdef const SparseBlock* block = &job.matrix.blocks[row.block]
    cdef Py_ssize_t p, q, first = block.starts[row.row], length = row_length(block, row.row)
    cdef const double* a = block.values + first
    cdef scalar* out
    cdef scalar weighted
    for p in range(length):
        own[p] = places[job.tree.position[block.columns[first + p]]]
    for p in range(length):
        out = front_row(model, front, own[p])
        weighted = weighted_entry(model, -weight_of(block, row.row), a[p])
        for q in range(length):
            if own[q] >= own[p]:
                out[own[q]] = less_product(out[own[q]], weighted, scalar_like(weighted, a[q]))
    return poll(work, length * length)


cdef void add_update(
    const scalar* update, const Front* child, const DenseFront* front, const int* places, int* own,
) noexcept nogil:
    cdef Py_ssize_t i, j, border = child.border
    cdef scalar* out
    for i in range(border):
        own[i] = places[child.indices[i]]
    for i in range(border):
        out = front_row(<scalar*>update, front, own[i])
        for j in range(i, border):
            out[own[j]] = scalar_sum(out[own[j]], update[i * border + j])


cdef void solve_fronts(const Tree* tree, const scalar* R, scalar* x, scalar* v) noexcept nogil:
    """Overwrite x, in the new order, with (RᵀR)⁻¹x. `v` is room for the widest front."""
    cdef const Front* front
    cdef const scalar* row
    cdef Py_ssize_t f, i, width, lead
    for f in range(tree.count):
        front = tree.fronts + f
        width = gather_front(front, x, v)
        lead = FACTOR_ENTRIES_AHEAD // max(width, 1) + 1
        for i in range(front.pivots):
            row = R + front.offset + i * width
            fetch_factor_row(row + lead * width, i + lead if i + lead < front.pivots else 0, width)
            x[front.first + i] = v[i] = scalar_product(v[i], row[i])
            subtract_multiple(v + i + 1, v[i], row + i + 1, width - i - 1)
        for i in range(front.border):
            x[front.indices[i]] = v[front.pivots + i]
    for f in range(tree.count - 1, -1, -1):
        front = tree.fronts + f
        width = gather_front(front, x, v)
        lead = FACTOR_ENTRIES_AHEAD // max(width, 1) + 1
        for i in range(front.pivots - 1, -1, -1):
            row = R + front.offset + i * width
            fetch_factor_row(row - lead * width, max(i - lead, 0), width)
            if scalar is dd:
                v[i] = add(v[i], negate(dot_pairs(row + i + 1, v + i + 1, width - i - 1)))
            else:
                v[i] -= masked_dot(row + i + 1, v + i + 1, width - i - 1)
            x[front.first + i] = v[i] = scalar_product(v[i], row[i])


cdef inline void fetch_factor_row(
    const scalar* row, Py_ssize_t first, Py_ssize_t width,
) noexcept nogil:
    """Ask for a later row from its diagonal on, or for as much of the neighbouring front."""
    cdef Py_ssize_t at
    for at from first * sizeof(scalar) <= at < width * sizeof(scalar) by ALIGNMENT:
        prefetch(<char*>row + at)


cdef inline Py_ssize_t gather_front(const Front* front, const scalar* x, scalar* v) noexcept nogil:
    """Copy a front's entries of x, and return their count."""
    cdef Py_ssize_t i
    memcpy(v, x + front.first, front.pivots * sizeof(scalar))
    for i in range(front.border):
        v[front.pivots + i] = x[front.indices[i]]
    return front.pivots + front.border


cdef inline double masked_dot(const double* a, const double* b, Py_ssize_t count) noexcept nogil:
    """`dot` with no scalar tail, for the short rows of which most fronts are made."""
    cdef Py_ssize_t i, whole = count - count % LANES
    cdef vec total = vload_first(a + whole, count - whole) * vload_first(b + whole, count - whole)
    for i from 0 <= i < whole by LANES:
        total = vfma(vload(a + i), vload(b + i), total)
    return vsum(total)
