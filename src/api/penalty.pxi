# Small problems with a penalty matrix, which is appended to a copy of their rows.

def append_penalty(A, b, weights, L, double ridge, Py_ssize_t most_entries):
    """Return A, b and the weights in float64, above L, zeros and the ridge.

    The arguments need not have been checked. The result is None if they cannot be read in place, if
    float64 would round them, or if the copy would be wide or have more than so many entries.
    """
    cdef Source data
    if not (view_unchecked((A, b, weights), &data) and is_readable(L, 2, 2)):
        return None
    cdef cnp.ndarray below = L, upper = A, response = b
    cdef Py_ssize_t i, m = data.m, n = data.n, k = data.k, height = m + below.shape[0]
    if upper.ndim != 2 or below.shape[1] != n or not n <= height <= most_entries // (n + k):
        return None
    cdef cnp.ndarray matrix = cnp.PyArray_EMPTY(2, [height, n], cnp.NPY_DOUBLE, True)
    cdef cnp.ndarray targets = cnp.PyArray_ZEROS(response.ndim, [height, k], cnp.NPY_DOUBLE, True)
    cdef cnp.ndarray joined = cnp.PyArray_EMPTY(1, [height], cnp.NPY_DOUBLE, False)
    cdef double* w = <double*>joined.data
    for i in range(height):
        w[i] = 1 if i < m else ridge
    if (
        copy_exactly(upper, <double*>matrix.data, height)
        and copy_exactly(below, <double*>matrix.data + m, height)
        and copy_exactly(response, <double*>targets.data, height)
        and (weights is None or copy_exactly(weights, w, height))
    ):
        return matrix, targets, joined
    return None


cdef int copy_exactly(cnp.ndarray array, double* out, Py_ssize_t ld) except -1:
    """Copy columns to places that are `ld` apart; return False if float64 may have rounded them."""
    cdef char block[STACK_BYTES]
    cdef Workspace memory = workspace_in(block, STACK_BYTES)
    cdef Panel panel = describe(array)
    cdef Py_ssize_t i, j, m = array.shape[0]
    cdef Source source
    cdef bint is_exact = panel.kind != cnp.NPY_LONGDOUBLE
    view_panels(&source, m, panel.columns, &panel, 1, NULL, one_thread())
    try:
        copy_arrays(&memory, &source, NULL, 0, Matrix(out, panel.columns, m, ld))
    finally:
        close_workspace(&memory)
    if is_long(&panel):
        for j in range(panel.columns):
            for i in range(m):
                is_exact &= fabs(out[j * ld + i]) < 1 / U
    return is_exact


cdef object upper_rss(
    Workspace* memory, Source source, Py_ssize_t rows, const Result* result, bint is_vector,
):
    """The rss of the first rows of some arrays, in the user's units."""
    cdef const int* exponents = result.solved.exponents
    cdef cnp.ndarray array = frozen_array(1, source.k, 0)
    cdef double* rss = <double*>array.data
    cdef Py_ssize_t c
    source.m = rows
    with nogil:
        array_rss(memory, &source, exponents, result.X, rss)
    for c in range(source.k):
        rss[c] = times_power(rss[c], 2 * exponents[source.n + c])
    return rss[0] if is_vector else array
