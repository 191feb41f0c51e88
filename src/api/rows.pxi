# Python's data as a source: a tuple of arrays, a `Summary`, or `Rows`.
#
# `Rows` makes its own passes, chunk by chunk, so it can build its entries as they are read and can
# be interrupted. Each function here hands a request of the solver to one of its methods.

cdef Passes ROWS_PASSES
ROWS_PASSES = Passes(
    rows_summary, rows_gradient, rows_rss, select_rows, rows_residuals, copy_of_rows,
    reflect_python_rows, rows_responses, rows_weight_range, equalize_rows, rows_transposed,
    thin_rows, create_rows, rows_room,
)


cdef Threads find_threads(tuple threading, Py_ssize_t entries) except *:
    """`threading` is Python's functions to count the spare threads and to run tasks on them."""
    return Threads(threading[0]() if entries > LONE_ENTRIES else 1, <PyObject*>threading[1])


cdef inline bint is_readable(array, int least_axes, int most_axes, Py_ssize_t rows=-1):
    if not cnp.PyArray_CheckExact(array):
        return False
    cdef cnp.ndarray a = <cnp.ndarray>array
    cdef int kind = cnp.PyArray_TYPE(a)
    return (
        (kind <= cnp.NPY_LONGDOUBLE or kind == cnp.NPY_FLOAT16) and cnp.PyArray_ISBEHAVED_RO(a)
        and least_axes <= a.ndim <= most_axes and cnp.PyArray_SIZE(a) > 0
        and (rows < 0 or a.shape[0] == rows)
    )


cdef bint view_unchecked(tuple arrays, Source* out):
    """Make a source of A, b and the weights, if they can be read as they are.

    An A with a third axis is in pairs.
    """
    A, b, weights = arrays[0], arrays[1], arrays[2]
    if not is_readable(A, 2, 3):
        return False
    cdef Py_ssize_t m = (<cnp.ndarray>A).shape[0]
    cdef Panel given
    if not (is_readable(b, 1, 2, m) and (weights is None or is_readable(weights, 1, 1, m))):
        return False
    if weights is not None:
        given = describe(weights)
    cdef Panel matrix = describe(A, 0, (<cnp.ndarray>A).ndim == 3)
    view_arrays(out, m, matrix, describe(b), NULL if weights is None else &given, one_thread())
    return True


cdef int view_stored_rows(rows, Threads threads, Source* out) except -1:
    """Make a source of the arrays of `Rows`; return False if it is more than some arrays."""
    cdef Panel panels[MOST_PANELS]
    cdef Panel given
    cdef Py_ssize_t count = 0, m = rows.m, n = rows.n, k = rows.k
    if not (m and n + k and rows.is_plain and len(rows.panels) <= MOST_PANELS):
        return False
    for panel in rows.panels:
        if not cnp.PyArray_CheckExact(panel):
            return False
        panels[count] = describe(panel, 0, (<cnp.ndarray>panel).ndim == 3)
        count += panels[count].columns > 0
    weights = rows.weights
    if weights is not None:
        if not cnp.PyArray_CheckExact(weights):
            return False
        given = describe(weights, 0, (<cnp.ndarray>weights).ndim == 2)
    view_panels(out, m, n, panels, count, NULL if weights is None else &given, threads)
    if rows.place is not None:
        out.place = <Py_ssize_t*>entries_of(rows.place, cnp.NPY_INTP)
        out.k, out.is_viewed = k, False
    return True


cdef int view_chunked_rows(rows, Threads threads, Source* out) except -1:
    memset(out, 0, sizeof(Source))
    out.passes, out.rows, out.threads = &ROWS_PASSES, <PyObject*>rows, threads
    out.m, out.n, out.k, out.noise = rows.m, rows.n, rows.k, rows.noise
    out.weighted, out.is_viewed, out.is_sparse = rows.is_weighted, rows.is_viewed, rows.sparse
    out.has_summary = rows.has_summary
    out.entries = SPARSE_COST * rows.entries if out.is_sparse else out.n
    if out.is_viewed and cnp.PyArray_CheckExact(rows.panels[0]):  # The plan looks at its layout.
        out.panels[0] = describe(rows.panels[0])
    return 0


cdef int view_rows(rows, const Problem* problem, Threads threads, Source* out) except -1:
    """Make a source of `Rows`, which has to outlive it. Short passes read its arrays in place."""
    if not (view_stored_rows(rows, threads, out) and reads_in_place(problem, out)):
        view_chunked_rows(rows, threads, out)
    return 0


cdef int view_derived_rows(Workspace* memory, rows, const Source* parent, Source* out) except -1:
    """The same for `Rows` that the solver has asked for, which the workspace keeps alive."""
    cdef Threads threads = parent.threads
    hold(memory, rows)
    if view_stored_rows(rows, threads, out) and not forced_chunks:
        if cholesky_work(out.m, out.n, out.k) < SMALL_WORK:
            return SOLVED
    view_chunked_rows(rows, threads, out)
    return SOLVED


cdef cnp.ndarray exponents_of(const Source* source, const int* exponents):
    return array_of(exponents, (source.n + source.k,), cnp.NPY_INT)


cdef int copy_into(void* out, array) except -1:
    cdef cnp.ndarray entries = np.ascontiguousarray(array, np.float64)
    memcpy(out, entries.data, cnp.PyArray_NBYTES(entries))
    return 0


cdef object as_columns(Matrix M):
    """A view of a matrix's transpose, for Python to fill before the workspace moves on."""
    cdef cnp.npy_intp shape[2]
    shape[0], shape[1] = M.rows, M.ld
    return cnp.PyArray_SimpleNewFromData(2, shape, cnp.NPY_DOUBLE, M.data)[:, :M.columns].T


cdef int rows_summary(
    Workspace* memory, const Source* source, int words, Summary* out,
) except -1 with gil:
    view_python_summary(memory, (<object>source.rows).summarize(words), out)
    return SOLVED


cdef int rows_gradient(
    Workspace* memory, const Source* source, const int* exponents, const dd* X, Py_ssize_t k,
    int words, double* sums,
) except -1 with gil:
    solutions = array_of(X, (source.n, k, 2))
    rows = <object>source.rows
    return copy_into(sums, rows.gradient(exponents_of(source, exponents), solutions, words))


cdef int rows_rss(
    Workspace* memory, const Source* source, const int* exponents, const dd* X, double* rss,
) except -1 with gil:
    solutions = array_of(X, (source.n, source.k, 2))
    return copy_into(rss, (<object>source.rows).rss(exponents_of(source, exponents), solutions))


cdef int select_rows(
    Workspace* memory, const Source* source, const Py_ssize_t* chosen, Py_ssize_t n, Py_ssize_t k,
    const dd* responses, Source* out,
) except -1 with gil:
    rows, columns = <object>source.rows, array_of(chosen, (n,), cnp.NPY_INTP)
    if responses:
        rows = rows.with_responses(array_of(responses, (source.m, k, 2)))
        others = np.arange(source.n, source.n + k)
    else:
        others = array_of(chosen + n, (k,), cnp.NPY_INTP)
    return view_derived_rows(memory, rows.take(columns, others), source, out)


cdef int rows_residuals(
    Workspace* memory, const Source* source, const int* exponents, const dd* X, Py_ssize_t k,
    dd* out,
) except -1 with gil:
    solutions = array_of(X, (source.n, k, 2))
    rows = <object>source.rows
    return copy_into(out, rows.residuals(exponents_of(source, exponents), solutions, 2))


cdef int copy_of_rows(
    Workspace* memory, const Source* source, const int* exponents, Py_ssize_t first, Matrix out,
) except -1 with gil:
    part = slice(first, first + out.columns)
    (<object>source.rows).dense(exponents_of(source, exponents), part, as_columns(out))
    return 0


cdef int reflect_python_rows(
    Workspace* memory, const Source* source, const int* exponents, Matrix out, double* rss,
) except -1 with gil:
    found = (<object>source.rows).reflect(exponents_of(source, exponents))
    if found is None:
        return DECLINED
    copy_into(out.data, found[0])
    copy_into(rss, found[1])
    return SOLVED


cdef int rows_responses(
    Workspace* memory, const Source* source, dd* b, dd* weights,
) except -1 with gil:
    if b and source.k:
        copy_into(b, (<object>source.rows).response_pairs())
    if weights:
        copy_into(weights, (<object>source.rows).weight_pairs())
    return 0


cdef int rows_weight_range(
    Workspace* memory, const Source* source, double* lightest, double* heaviest,
) except -1 with gil:
    lightest[0], heaviest[0] = (<object>source.rows).weight_range()
    return 0


cdef int equalize_rows(Workspace* memory, const Source* source, Source* out) except -1 with gil:
    return view_derived_rows(memory, (<object>source.rows).equally_weighted(), source, out)


cdef int rows_transposed(
    Workspace* memory, const Source* source, const dd* weights, Source* out,
) except -1 with gil:
    transposed = (<object>source.rows).transposed(array_of(weights, (source.n, 2)))
    return view_derived_rows(memory, transposed, source, out)


cdef int thin_rows(
    Workspace* memory, const Source* source, Py_ssize_t step, Source* out,
) except -1 with gil:
    cdef Source stored
    if cholesky_work(source.m // step, source.n, 0) < SHORT_PASS_WORK and not forced_chunks:
        if view_stored_rows(<object>source.rows, source.threads, &stored):
            return thin_arrays(memory, &stored, step, out)
    thinned = (<object>source.rows).thinned(step)
    return DECLINED if thinned is None else view_derived_rows(memory, thinned, source, out)


cdef int create_rows(
    Workspace* memory, const Source* like, const dd* A, const dd* b, const dd* weights,
    Py_ssize_t m, Py_ssize_t n, Py_ssize_t k, Source* out,
) except -1 with gil:
    panels = [array_of(A, (m, n, 2)), array_of(b, (m, k, 2))]
    rows = type(<object>like.rows)(panels, n, array_of(weights, (m, 2)))
    return view_derived_rows(memory, rows, like, out)


cdef int rows_room(const Source* source, Py_ssize_t rows, Py_ssize_t columns) except -1 with gil:
    (<object>source.rows).require_room(rows, columns)
    return 0
