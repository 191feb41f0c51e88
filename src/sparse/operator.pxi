# A matrix that is known only by its products, which Python forms in float64.

ctypedef struct Operator:
    # Python's `OperatorRows`: the products of the user's operator, and below them of a penalty.
    PyObject* products
    Py_ssize_t m, n, own_rows
    const double* weights  # or null
    bint has_matrix  # If not, the rows below are those of the identity.


cdef double multiply_forward(
    const Operator* A, const double* x, double* out,
) except? -1 with gil:
    """Set out = Ax, and return its weighted square."""
    cdef Py_ssize_t below = A.m - A.own_rows
    rows = <object>A.products
    product = rows.forward(array_of(x, (A.n,)))
    memcpy(out, doubles(product, A.own_rows), A.own_rows * sizeof(double))
    if A.has_matrix:
        penalized = rows.penalty_forward(array_of(x, (A.n,)))
        x = doubles(penalized, below)
    memcpy(out + A.own_rows, x, below * sizeof(double))
    cdef double square = weighted_square(A, out)
    if not isfinite(square):
        rows.refuse(product)
    return square


cdef int multiply_backward(const Operator* A, const double* r, double* out) except -1 with gil:
    """Set out = AᵀWr."""
    cdef Py_ssize_t j
    rows = <object>A.products
    product = rows.backward(weighted_entries(A, r, 0, A.own_rows))
    memcpy(out, doubles(product, A.n), A.n * sizeof(double))
    if not isfinite(dot(out, out, A.n)):
        rows.refuse(product)
    if A.has_matrix:
        product = rows.penalty_backward(weighted_entries(A, r, A.own_rows, A.m))
        add_scaled(out, 1, doubles(product, A.n), A.n)
    else:
        for j in range(A.m - A.own_rows):
            out[j] += A.weights[A.own_rows + j] * r[A.own_rows + j]
    return 0


cdef cnp.ndarray weighted_entries(
    const Operator* A, const double* r, Py_ssize_t first, Py_ssize_t last,
):
    cdef cnp.ndarray array = array_of(r + first, (last - first,))
    cdef double* entries = <double*>array.data
    cdef const double* weights = A.weights
    cdef Py_ssize_t i
    if weights:
        for i in range(last - first):
            entries[i] *= weights[first + i]
    return array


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
