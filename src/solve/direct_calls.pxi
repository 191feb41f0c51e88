# The way into the first rung from Python: which arguments it takes, and what it returns.

cpdef inline double direct_work(double m, double n, double k) noexcept nogil:
    """The cost of the first rung, in multiply-adds of the summary kernel."""
    return (m + 2 * n) * n * (n / 2 + k) + 8 * m * (n + k) + 60 * m * max(n - m, 0) * m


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


cdef Py_ssize_t count_responses(A, b, weights, bint pairs=False):
    """The columns of b, or 0 unless these unchecked arguments can be read as they are."""
    if not is_readable(A, 2 + pairs, 2 + pairs):
        return 0
    cdef Py_ssize_t m = (<cnp.ndarray>A).shape[0]
    if not (is_readable(b, 1, 2, m) and (weights is None or is_readable(weights, 1, 1, m))):
        return 0
    return (<cnp.ndarray>b).shape[1] if (<cnp.ndarray>b).ndim == 2 else 1


cdef inline tolerance_of(A, tolerance):
    return tolerance[A.dtype] if type(tolerance) is dict else tolerance


cdef Direct open_direct(
    A, b, weights, ridge, tolerance, bint pairs, Py_ssize_t threads, bint again=False,
):
    """The solver for readable arrays, or None for a bad scalar ridge."""
    if isinstance(ridge, float) and not 0 < ridge < INFINITY:
        return None
    cdef Direct solver = Direct.__new__(Direct)
    solver.open(A, b, weights, ridge, tolerance_of(A, tolerance), pairs, threads, again)
    return solver


@cython.final
@cython.no_gc
cdef class Results:
    """The arrays of a `Solution` for k responses, which has no last axis if b has none."""

    cdef cnp.ndarray x, sums, errors, multipliers, active
    cdef double rss, rel_error, cond
    cdef Py_ssize_t rank
    cdef Answer answer

    cdef dict fields(self, str method):
        fields = {
            "x": self.x, "_rank": self.rank, "method": method, "_cond": self.cond,
            "rss": self.rss if self.sums is None else self.sums,
            "rel_error": self.rel_error if self.sums is None else self.errors,
        }
        if self.active is not None:
            fields["_multipliers"], fields["_active"] = self.multipliers, self.active
        return fields


cdef Results new_results(cnp.ndarray b, Py_ssize_t n, Py_ssize_t k, Py_ssize_t variables=0):
    cdef Results out = Results.__new__(Results)
    out.x = frozen_array(b.ndim, n, k)
    out.answer = Answer(<double*>out.x.data, &out.rss, &out.rel_error, &out.cond, &out.rank, NULL)
    if b.ndim == 2:
        out.sums, out.errors = frozen_array(1, k, 0), frozen_array(1, k, 0)
        out.answer.rss, out.answer.rel_error = <double*>out.sums.data, <double*>out.errors.data
    if variables:
        out.multipliers = frozen_array(b.ndim, variables, k)
        out.active = frozen_array(b.ndim, variables, k, cnp.NPY_BYTE)
    return out


def solve_direct(
    A, b, weights, ridge, tolerance, double most_work, Py_ssize_t threads, bint inside=False,
    factor=None,
):
    """Return the fields of a `Solution`; None if it was not tried, and False if it is in doubt.

    `tolerance` may be a dict by dtype, and `factor` that of A. A caller from `inside` the package
    may pass A in pairs, and also gets "triangle": R in float64, such that RᵀR is the normal
    matrix. Below full rank its columns are in another order.
    """
    cdef bint pairs = inside and A.ndim == 3
    cdef Py_ssize_t k = count_responses(A, b, weights, pairs)
    if not k:
        return None
    cdef Py_ssize_t m = (<cnp.ndarray>A).shape[0], n = (<cnp.ndarray>A).shape[1]
    cdef bint again = factor is not None and k <= n, solved
    if (direct_work(m, k, n) + 8.0 * n * n * k if again else direct_work(m, n, k)) > most_work:
        return None
    cdef Direct solver = open_direct(A, b, weights, ridge, tolerance, pairs, threads, again)
    if solver is None:
        return None
    cdef Results out = new_results(b, n, k)
    cdef Factor known
    if again:
        known = as_factor(factor)
    out.answer.null_vectors = solver.work + n
    with nogil:
        solved = solver.solve_again(out.answer, known) if again else solver.solve(out.answer)
    if not solved:
        return False
    cdef dict fields = out.fields("cholesky" if out.rank == n else "minimum-norm")
    if out.rank < n:
        fields["_null_space"] = solver.null_vectors(out.rank)
    if inside:
        fields["triangle"] = float_triangle(
            solver.G if out.rank == n else solver.deficient.R, out.rank, n, n + k
        )
    return fields


cdef cnp.ndarray float_triangle(const dd* R, Py_ssize_t rows, Py_ssize_t n, Py_ssize_t ld):
    cdef cnp.ndarray T = cnp.PyArray_ZEROS(2, [rows, n], cnp.NPY_DOUBLE, False)
    cdef Py_ssize_t i, j
    for i in range(rows):
        for j in range(i, n):
            (<double*>T.data)[i * n + j] = R[i * ld + j].hi if j > i else 1 / R[i * ld + j].hi
    return T
