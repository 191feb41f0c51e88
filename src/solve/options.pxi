# A problem's options, as Python's `Options` and `Constraints` tuples hold them.

cdef int read_options(Workspace* memory, tuple_like, Py_ssize_t n, Problem* out) except -1:
    """Set a problem of n columns from an `Options` tuple. Its arrays are copied."""
    cdef tuple options = <tuple>tuple_like
    (
        tolerance, ridge, method, refine, free, slowest, later_responses, trusts_weights, needs_gap,
        rough_subspace,
    ) = options
    out[0] = plain_problem(read_tolerance(memory, <tuple>tolerance, n))
    out.refine, out.free, out.slowest, out.later_responses = refine, free, slowest, later_responses
    out.trusts_weights, out.needs_gap = trusts_weights, needs_gap
    out.rough_subspace = rough_subspace
    if method != "auto":
        out.method = BY_CHOLESKY if method == "cholesky" else BY_QR if method == "qr" else BY_SVD
    if ridge is not None:
        out.ridge = read_ridge(memory, ridge, n)
    return 0


cdef Tolerance read_tolerance(Workspace* memory, tuple tolerance, Py_ssize_t n) except *:
    relative, absolute = tolerance
    if isinstance(absolute, float):
        return uniform_tolerance(relative, absolute)
    cdef cnp.ndarray array = np.ascontiguousarray(absolute, np.float64)
    if array.shape[0] != n:
        array = np.full(n, array)
    cdef double* each = <double*>take_copy(memory, doubles(array, n), n * sizeof(double))
    cdef Tolerance out = Tolerance(relative, INFINITY if n else 0, 0, each)
    cdef Py_ssize_t j
    for j in range(n):
        out.least, out.most = min(out.least, each[j]), max(out.most, each[j])
    return out


cdef dd* read_ridge(Workspace* memory, ridge, Py_ssize_t n) except NULL:
    """From a number, a number for each column, or a pair for each."""
    cdef dd* out = take_pairs(memory, n)
    cdef Py_ssize_t j
    cdef double shared
    if isinstance(ridge, float):
        shared = ridge
        for j in range(n):
            out[j] = dd(shared, 0)
        return out
    cdef cnp.ndarray array = cnp.PyArray_GETCONTIGUOUS(ridge)
    cdef const double* entries = doubles(array, n * array.ndim)
    for j in range(n):
        out[j] = from_words(entries + j * array.ndim, array.ndim)
    return out


cdef Constraints view_constraints(constraints, Py_ssize_t n) except *:
    """The C view of a `Constraints` tuple, which has to outlive it."""
    N, lower, upper, equalities, like_lawson_hanson = <tuple>constraints
    cdef Py_ssize_t count = len(N)
    return Constraints(
        doubles(N, count * n), doubles(lower, n + count), doubles(upper, n + count), count,
        equalities, like_lawson_hanson,
    )
