# Weight matrices for the members of a stack, applied through their Cholesky factors.

cdef double whiten(
    const dd* W, dd* M, Py_ssize_t m, Py_ssize_t columns, dd* R, double* work,
) except? -1 nogil:
    """Overwrite M with RM, where RᵀR = W; return the relative error of RᵀR in the norm of W.

    That is the backward error of the factor times the condition number of W with a unit diagonal
    (Higham 2002, theorem 10.5). It is NaN unless W is symmetric and positive definite, and nothing
    needs scaling. Takes m³/6 + m²·columns/2 multiply-adds.
    """
    cdef Py_ssize_t i, j
    cdef dd skew
    cdef double largest
    for i in range(m):
        if not SMALLEST_SQUARE < W[i * m + i].hi < LARGEST_SQUARE:
            return NAN
        for j in range(i, m):  # A computed inverse is only nearly symmetric.
            skew = add(W[j * m + i], negate(W[i * m + j]))
            if not skew.hi * skew.hi <= U * W[i * m + i].hi * W[j * m + j].hi:
                return NAN
            R[i * m + j] = add(W[i * m + j], times(skew, 0.5))
    for j in range(columns):
        largest = 0
        for i in range(m):
            largest = max(largest, fabs(M[i * columns + j].hi))
        if 0 < largest < SMALLEST_SQUARE:
            return NAN
    factor_gram(R, m, m, m, NULL, work, True)
    if not has_full_rank(work[0], work[1], sqrt(U), 0):
        return NAN
    for i in range(m):
        scale_row(M + i * columns, columns, negate(reciprocal(R[i * m + i])))
        subtract_rows(
            M + i * columns, columns, R + i * (m + 1) + 1, 1, M + (i + 1) * columns, columns,
            m - i - 1,
        )
        scale_row(M + i * columns, columns, dd(-1, 0))
    return summary_error(m) * (work[1] / work[0]) ** 2


def whiten_stack(const double[:, :, :, ::1] W, double[:, :, :, ::1] M):
    """`whiten` each member of stacks in pairs, and return the errors."""
    cdef Py_ssize_t s, m = M.shape[1]
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef dd* R = <dd*>scratch.zeros(m * m * sizeof(dd))
    cdef double* work = <double*>scratch.take((m * m + 4 * m + 2) * sizeof(double))
    cdef double[::1] errors = np.empty(M.shape[0])
    with nogil:
        for s in range(M.shape[0]):
            errors[s] = whiten(<dd*>&W[s, 0, 0, 0], <dd*>&M[s, 0, 0, 0], m, M.shape[2], R, work)
    return errors.base
