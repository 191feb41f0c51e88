# A matrix that is known only by its products, which Python forms in float64.

ctypedef struct Operator:
    # Python's `OperatorRows`: the products of the user's operator, and below them of a penalty.
    PyObject* products
    Py_ssize_t m, n, own_rows
    const double* weights  # of its own rows, or null
    const double* ridges  # the weights of the rows below
    bint has_matrix  # If not, those are the rows of the identity.


cdef double multiply_forward(
    const Operator* A, const double* x, double* out,
) except? -1 with gil:
    """Set out = Ax, and return its weighted square."""
    cdef Py_ssize_t below = A.m - A.own_rows
    rows = <object>A.products
    product = rows.forward(array_of(x, (A.n,)))
    cdef double square = square_and_copy(doubles(product, A.own_rows), A.weights, A.own_rows, out)
    if not isfinite(square):
        rows.refuse(product)
    if A.has_matrix:
        product = rows.penalty_forward(array_of(x, (A.n,)))
        x = doubles(product, below)
    return square + square_and_copy(x, A.ridges, below, out + A.own_rows)


cdef int multiply_backward(const Operator* A, const double* r, double* out) except -1 with gil:
    """Set out = AᵀWr."""
    cdef const double* ridges = A.ridges
    cdef const double* below = r + A.own_rows
    cdef Py_ssize_t j, count = A.m - A.own_rows
    rows = <object>A.products
    product = rows.backward(weighted_entries(r, A.weights, A.own_rows))
    if not isfinite(square_and_copy(doubles(product, A.n), NULL, A.n, out)):
        rows.refuse(product)
    if A.has_matrix:
        product = rows.penalty_backward(weighted_entries(below, ridges, count))
        add_scaled(out, 1, doubles(product, A.n), A.n)
    else:
        for j in range(count):
            out[j] += ridges[j] * below[j]
    return 0


cdef cnp.ndarray weighted_entries(const double* r, const double* weights, Py_ssize_t count):
    cdef cnp.ndarray array = array_of(r, (count,))
    cdef double* entries = <double*>array.data
    cdef Py_ssize_t i
    if weights:
        for i in range(count):
            entries[i] *= weights[i]
    return array


cdef double square_and_copy(
    const double* r, const double* weights, Py_ssize_t count, double* out,
) noexcept nogil:
    """Return rᵀWr, and copy r as it is. The weights and `out` may be null."""
    cdef Py_ssize_t i, u, at, whole = count - count % (UNROLL * LANES)
    cdef vec entries
    cdef vec chains[UNROLL]
    cdef double total = 0
    for u in range(UNROLL):
        chains[u] = splat(0)
    for i from 0 <= i < whole by UNROLL * LANES:
        for u in range(UNROLL):
            at = i + u * LANES
            entries = vload(r + at)
            if out:
                vstore(out + at, entries)
            if weights:
                chains[u] = vfma(entries * vload(weights + at), entries, chains[u])
            else:
                chains[u] = vfma(entries, entries, chains[u])
    for i in range(whole, count):
        total += r[i] * r[i] * (weights[i] if weights else 1)
        if out:
            out[i] = r[i]
    for u in range(UNROLL):
        total += vsum(chains[u])
    return total


cdef double weighted_square(const Operator* A, const double* r) noexcept nogil:
    cdef double square = square_and_copy(r, A.weights, A.own_rows, NULL)
    return square + square_and_copy(r + A.own_rows, A.ridges, A.m - A.own_rows, NULL)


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
