# Every bound on the error of an unconstrained solution, with its derivation.
#
# Columns have unit length, and u = 2⁻⁵³. Errors are kept in the energy norm ‖A(x − x*)‖, in which
# each factor contracts at its own known rate. ‖x − x*‖ is at most that error over σ_min. The size
# to which rounding errors are relative is σ_max·‖x‖ + ‖b‖, called `scale` below.

ctypedef struct Quality:
    # What is known about one scaled solution.
    double rss
    double size  # ‖x‖
    double error  # a bound on ‖A(x − x*)‖
    double error_excess, rss_excess  # by how much the bounds on x and on rss miss their goals
    double last_step  # the energy norm of the last correction

ctypedef struct LaneQuality:
    # The same for a solution in each lane.
    vec rss, size, error, error_excess, rss_excess

ctypedef fused quality:
    Quality
    LaneQuality


cdef inline word goal(
    const word* x, Py_ssize_t n, Py_ssize_t step, const word* norms, word* size,
) noexcept nogil:
    """The error in the scaled x that leaves every last digit right; its norm goes to `size`."""
    cdef word entry, squares = constant(x[0], 0), smallest = constant(x[0], INFINITY)
    cdef Py_ssize_t j
    for j in range(n):
        entry = magnitude(x[j * step]) * norms[j]
        squares = squares + entry * entry
        if word is double:  # A zero, as on a bound, has no last digit.
            entry = entry or INFINITY
        else:
            entry = entry + vkeep(splat(INFINITY), is_zero_lane(entry))
        smallest = lesser(smallest, entry)
    size[0] = root(squares)
    smallest = greater(lesser(smallest, size[0]), constant(x[0], SMALLEST_SHARE) * size[0])
    return constant(x[0], LAST_DIGIT) * smallest


cdef inline double relative_error(double error, double size) noexcept nogil:
    """Bound ‖x − x*‖/‖x*‖ once x, of norm `size` and within `error` of x*, is rounded."""
    if error < size:
        return U + error / (size - error)
    return 0 if error == 0 else 1 if size == 0 else INFINITY


cdef inline word normal_equations_error(double epsilon, word scale, word cond) noexcept nogil:
    """The energy error of a solution from a Gram matrix with the relative error `epsilon`.

    The computed x satisfies AᵀA(x − x*) = δ with ‖δ‖ ≤ ε·σ_max·scale, and ‖A(x − x*)‖ is at most
    ‖δ‖/σ_min (Higham 2002, section 20.4).
    """
    return constant(scale, epsilon) * scale * cond


cdef inline double householder_error(double scale, double cond, double rss) noexcept nogil:
    """The energy error of a solution by QR, which is backward stable (Wedin 1973)."""
    return QR_ERROR * (scale + cond * sqrt(rss))


cdef inline double lu_error(Py_ssize_t n, double growth) noexcept nogil:
    """The backward error of LU, where `growth` is the length of the longest column of U.

    The worst case is n·u·|L||U| (Higham 2002, theorem 9.3), but independent roundings leave √n in
    the place of n (Higham and Mary 2019). If this were too small, refinement would stall.
    """
    return LU_ERROR * sqrt(n) * growth


cdef void assess(
    const pair* Z, Py_ssize_t ldz, const pair* X, Py_ssize_t n, Py_ssize_t k, const pair* squares,
    const dd* ridge, const word* norms, word smallest, word largest, double epsilon, quality* out,
) noexcept nogil:
    """Describe X = R⁻¹Z, where Z = R⁻ᵀAᵀWb came from a Gram matrix with the error `epsilon`.

    rss is bᵀWb − ‖Z‖² less the penalty. Its terms are as large as scale², and so is its error.
    """
    cdef Py_ssize_t c, j
    cdef word scale, wanted
    cdef pair rss, x
    if (
        (pair is dd and word is double and quality is Quality)
        or (pair is ddv and word is vec and quality is LaneQuality)
    ):
        for c in range(k):
            rss = squares[c]
            for j in range(n):
                rss = multiply_add(negate(Z[j * ldz + c]), Z[j * ldz + c], rss)
            if ridge:
                for j in range(n):
                    x = X[j * k + c]
                    rss = multiply_add(negate(multiply(constant_pair(x, ridge[j]), x)), x, rss)
            wanted = smallest * goal(<word*>(X + c), n, 2 * k, norms, &out[c].size)
            scale = largest * out[c].size + root(squares[c].hi)
            out[c].rss = greater(rss.hi, constant(scale, 0))
            out[c].error = normal_equations_error(epsilon, scale, largest / smallest)
            out[c].error_excess = out[c].error - wanted
            out[c].rss_excess = scale * scale * constant(scale, epsilon / RSS_ERROR) - rss.hi


cdef inline word measured_rss_excess(word error, word rss, bint penalized) noexcept nogil:
    """By how much an rss that was summed from the residuals at x misses its goal.

    The residual at x* is orthogonal to A(x − x*), so rss is off by error². Under a penalty it is
    not, and 2·error·√rss is added.
    """
    cdef word bound = error * error
    if penalized:
        bound = bound + (error + error) * root(rss)
    return bound - constant(rss, RSS_ERROR) * rss


cdef inline double gradient_error(int words, double rss, double smallest) noexcept nogil:
    """The energy error left by rounding AᵀWr, which is relative to ‖r‖."""
    return (TWO_WORD_ERROR if words == 2 else THREE_WORD_ERROR) * sqrt(rss) / smallest


cdef inline double residual_error(
    Py_ssize_t n, int words, double noise, double fitted, double rss,
) noexcept nogil:
    """The error of b − Ax, where `fitted` is σ_max·‖x‖ and the source adds a relative `noise`.

    Each of the n products and sums rounds at u² times |A||x|. The two-word kernel takes its offset
    from the norms of the columns, which may be a few times larger.
    """
    return ((4 + n) * (4 if words == 2 else 1) * U * U + noise) * fitted + noise * sqrt(rss)


cdef inline double least_norm_error(
    const Quality* basic, double size, double smallest, double relation_error, double misfit,
) noexcept nogil:
    """Bound ‖x − x*‖ for the solution of least norm, of this `size`, that relations give.

    The first term is the error of the `basic` solution on the kept columns. The second is what the
    relative error of the relations does to it. Where columns only nearly depend on the others, to
    this `misfit`, the truncated problem is itself defined no better than the third (Wedin 1973).
    """
    cdef double defined = misfit / smallest * (size + sqrt(basic.rss) / smallest)
    return 2 * (basic.error / smallest + relation_error * (size + basic.size) + defined)


cdef inline double truncation_rounding(
    double size, double rss, double largest, double cond, double epsilon,
) noexcept nogil:
    """What rounding does to ‖x‖ on a truncated subspace, apart from turning the subspace.

    That of the data moves x by about κu, and that of its products by κ² times their `epsilon`.
    """
    return (SUBSPACE_ERROR + epsilon * cond) * cond * (size + sqrt(rss) / largest)


cdef inline double vector_turn(
    double value, double discarded, double error, double unseen,
) noexcept nogil:
    """The sine by which a kept singular vector may have turned towards the discarded ones.

    An `error` in the 2-norm turns it by at most error/(value − discarded) (Wedin 1972). Rows of
    norm `unseen` that the matrix lacks change only AᵀA, and add unseen²/(value² − discarded²)
    (Davis and Kahan 1970).
    """
    cdef double change = error + unseen * unseen / (value + discarded)
    return change / max(value - discarded, change)


cdef inline double plain_svd_error(
    double scale, double rss, double cond, double discarded_share,
) noexcept nogil:
    """Bound ‖x − x*‖ for a float64 pseudoinverse, to which the discarded terms are an error too."""
    return (QR_ERROR + discarded_share) * cond * (scale + cond * sqrt(rss))


cdef inline double dual_error(
    double relative, double energy, Py_ssize_t m, double cond,
) noexcept nogil:
    """Bound ‖x − x*‖ in the user's units, for x = Aᵀy with ‖x‖ = `energy`.

    That is the energy norm of the error in y, to which forming Aᵀy adds m·u²·|A||y| ≤ m·u²·κ·‖x‖.
    """
    return (relative + m * U * U * cond) * energy
