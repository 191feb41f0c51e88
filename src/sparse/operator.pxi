# A matrix that is known only by its products, which Python forms in float64.

ctypedef struct Operator:
    PyObject* products  # It has the methods `forward`, `backward` and `refuse`.
    Py_ssize_t m, n
    const double* weights  # or null


cdef double multiply_forward(
    const Operator* A, const double* x, double* out,
) except? -1 with gil:
    """Set out = Ax, and return its weighted square."""
    product = (<object>A.products).forward(array_of(x, (A.n,)))
    return weighted_square(A, copy_product(A, product, A.m, out))


cdef int multiply_backward(const Operator* A, const double* r, double* out) except -1 with gil:
    """Set out = AᵀWr."""
    cdef cnp.ndarray weighted = array_of(r, (A.m,))
    cdef double* entries = <double*>weighted.data
    cdef Py_ssize_t i
    if A.weights:
        for i in range(A.m):
            entries[i] *= A.weights[i]
    copy_product(A, (<object>A.products).backward(weighted), A.n, out)
    return 0


cdef double* copy_product(const Operator* A, product, Py_ssize_t size, double* out) except NULL:
    memcpy(out, doubles(product, size), size * sizeof(double))
    if not isfinite(dot(out, out, size)):
        (<object>A.products).refuse(product)
    return out


cdef double weighted_square(const Operator* A, const double* r) noexcept nogil:
    if not A.weights:
        return dot(r, r, A.m)
    cdef Py_ssize_t i
    cdef vec entries, total = splat(0)
    for i from 0 <= i < A.m by LANES:
        entries = vload_first(r + i, A.m - i)
        total = vfma(entries * vload_first(A.weights + i, A.m - i), entries, total)
    return vsum(total)


ctypedef struct Descent:
    # What conjugate gradients keep for an operator: b − Ax, the product Ap, and the drift.
    #
    # The rounding of Aᵀr has a part in the null space, which no step can remove, and which the
    # steps multiply by more than κ². So while r shrinks, the gradient is formed from it afresh
    # (Björck, Elfving and Strakoš 1998). Near the end it is updated instead, since only then does
    # it fall below its own rounding. A recurrence for an eigenvalue of zero follows the harm.
    double* residual
    double* product
    double product_square
    bint is_afresh
    double noise, direction  # bounds on the null parts of the gradient and of p, over u·σ_max


cdef int open_descent(
    Workspace* memory, const Operator* A, const double* residual, Descent* out,
) except -1 nogil:
    out.residual = <double*>take_copy(memory, residual, A.m * sizeof(double))
    out.product, out.is_afresh = take_doubles(memory, A.m), True
    out.noise, out.direction = sqrt(weighted_square(A, residual)), 0
    return 0


cdef double descend_by_operator(
    const Operator* A, Descent* descent, double alpha, double beta, double* gradient, double* spare,
) except? -1 nogil:
    """Update the gradient for a step α along p, whose product is at hand; return the drift."""
    descent.direction = descent.noise + beta * descent.direction
    if descent.is_afresh:
        add_scaled(descent.residual, -alpha, descent.product, A.m)
        multiply_backward(A, descent.residual, gradient)
        descent.noise = sqrt(weighted_square(A, descent.residual))
        # The reciprocal of α is a Rayleigh quotient, which is at most σ_max².
        descent.is_afresh = (
            alpha * dot(gradient, gradient, A.n) > (AFRESH_GRADIENT * descent.noise) ** 2
        )
    else:
        multiply_backward(A, descent.product, spare)
        add_scaled(gradient, -alpha, spare, A.n)
        descent.noise += alpha * sqrt(descent.product_square)
    return alpha * descent.direction
