# Error bounds, and the rules of iterative refinement (Björck 1967; Demmel et al. 2009).
#
# Errors are kept in the energy norm ‖A(x − x*)‖, in which every factor contracts at its own known
# rate. With unit columns, ‖x − x*‖ is at most that error over σ_min.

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


def relative_errors(const double[:] errors, const double[:] sizes):
    cdef cnp.ndarray out = np.empty(errors.shape[0])
    cdef Py_ssize_t c
    for c in range(errors.shape[0]):
        (<double*>out.data)[c] = relative_error(errors[c], sizes[c])
    return out


cdef enum:
    # The rows of a table that describes k solutions.
    RSS, SIZE, ERROR, EXCESS, RSS_EXCESS, TABLE_ROWS


cdef void assess(
    const pair* Z, Py_ssize_t ldz, const pair* X, Py_ssize_t n, Py_ssize_t k, const pair* squares,
    const dd* ridge, const word* norms, word smallest, word largest, double epsilon, word* table,
) noexcept nogil:
    """Fill the table for X = R⁻¹Z, where Z = R⁻ᵀAᵀWb came from a summary with error `epsilon`.

    EXCESS and RSS_EXCESS are the amounts by which the error bounds of x and rss miss their goals.
    """
    cdef Py_ssize_t c, j
    cdef word reach, wanted
    cdef pair rss, x
    if (pair is dd and word is double) or (pair is ddv and word is vec):
        for c in range(k):
            rss = squares[c]
            for j in range(n):
                rss = multiply_add(negate(Z[j * ldz + c]), Z[j * ldz + c], rss)
            for j in range(n if ridge else 0):
                x = X[j * k + c]
                rss = multiply_add(negate(multiply(constant_pair(x, ridge[j]), x)), x, rss)
            wanted = smallest * goal(<word*>(X + c), n, 2 * k, norms, &table[SIZE * k + c])
            reach = largest * table[SIZE * k + c] + root(squares[c].hi)
            table[RSS * k + c] = greater(rss.hi, constant(reach, 0))
            table[ERROR * k + c] = constant(reach, epsilon) * reach * largest / smallest
            table[EXCESS * k + c] = table[ERROR * k + c] - wanted
            reach = reach * reach * constant(reach, epsilon / RSS_ERROR)
            table[RSS_EXCESS * k + c] = reach - rss.hi


ctypedef struct Factor:
    const dd* R
    Py_ssize_t ld
    const double* norms
    double smallest, largest


cdef int solve_rotated(
    Factor factor, Py_ssize_t n, const dd* Z, Py_ssize_t k, Py_ssize_t ldz, const dd* squares,
    const dd* ridge, double epsilon, dd* X, double* table,
) except -1 nogil:
    """Set X to R⁻¹Z, and fill its table."""
    cdef Py_ssize_t j
    for j in range(n):
        memcpy(X + j * k, Z + j * ldz, k * sizeof(dd))
    substitute(factor.R, n, factor.ld, X, k, k, False)
    assess(
        Z, ldz, X, n, k, squares, ridge, factor.norms, factor.smallest, factor.largest, epsilon,
        table,
    )
    return 0


cdef inline bint within(const double* excess, Py_ssize_t count, Py_ssize_t step) noexcept nogil:
    cdef Py_ssize_t c
    for c in range(count):
        if not excess[c * step] <= 0:
            return False
    return True


ctypedef struct Iterate:
    # Solutions X, n × k, of (AᵀWA + ridge)X = AᵀWb + linear, and what is known of the factor.
    Py_ssize_t n, k
    dd* X
    const dd* ridge
    const dd* linear
    const double* norms
    double smallest, largest, contraction
    double noise  # of the residuals, beyond that of the kernel
    double accuracy  # If not zero, the goal is this relative error in the energy norm.
    double* table  # EXCESS holds the size of the last correction.
    int passes, words


cdef inline double energy_goal(Iterate* s, Py_ssize_t c) noexcept nogil:
    cdef double error = goal(&s.X[c].hi, s.n, 2 * s.k, s.norms, &s.table[SIZE * s.k + c])
    cdef dd total = dd(0, 0)
    cdef Py_ssize_t j
    if s.contraction > U * s.largest / s.smallest:  # a float64 factor
        error = min(FLOAT_MARGIN * error, LAST_DIGIT * s.table[SIZE * s.k + c])
    if not s.accuracy:
        return s.smallest * error
    for j in range(s.n):
        total = multiply_add(s.X[j * s.k + c], s.linear[j * s.k + c], total)
    return s.accuracy * sqrt(fabs(total.hi))


cdef inline double gradient_floor(Iterate* s, Py_ssize_t c, int words) noexcept nogil:
    """The error left by rounding AᵀWr."""
    cdef double error = TWO_WORD_ERROR if words == 2 else THREE_WORD_ERROR
    return error * sqrt(s.table[RSS * s.k + c]) / s.smallest


cdef void choose_words(Iterate* s) noexcept nogil:
    cdef Py_ssize_t c
    cdef double wanted
    s.words = 2
    for c in range(s.k):
        wanted = energy_goal(s, c)
        if gradient_floor(s, c, 2) > wanted / 2 and (wanted or s.passes):
            s.words = 3


cdef void form_gradient(Iterate* s, double* sums, dd* g) noexcept nogil:
    """g = AᵀWr − ridge·X + linear, from the sums of a pass over the rows."""
    cdef Py_ssize_t i
    cdef dd term
    for i in range(s.n * s.k):
        if s.ridge:
            term = loose_multiply(s.ridge[i // s.k], s.X[i])
            add_words(sums + 3 * i, -term.hi, -term.lo, 0.0)
        if s.linear:
            add_words(sums + 3 * i, s.linear[i].hi, s.linear[i].lo, 0.0)
        g[i] = round_words(sums + 3 * i)


cdef bint correct(Iterate* s, const double* sums, const dd* g, const dd* delta) noexcept nogil:
    """Add the correction that the factor gave for g; return whether refinement is over.

    It is over for a column when x and rss meet their goals, when what is left is rounding, or when
    corrections no longer halve. The error then is not the last correction, which can understate it
    a hundredfold, but follows from the contraction, plus the rounding floor.
    """
    cdef Py_ssize_t c, j, i, k = s.k
    cdef dd gain, rss
    cdef double step, left, floor, wanted, q = min(s.contraction, 0.5)
    cdef bint over = True, stalled, reached
    for c in range(k):
        gain = dd(0, 0)
        rss = round_words(sums + 3 * (s.n * k + c))
        for j in range(s.n):
            i = j * k + c
            gain = multiply_add(g[i], delta[i], gain)
            if s.ridge:
                rss = multiply_add(
                    negate(multiply(s.ridge[j], delta[i])), add(add(s.X[i], s.X[i]), delta[i]), rss
                )
            s.X[i] = add(s.X[i], delta[i])
        s.table[RSS * k + c] = max(0, add(rss, negate(gain)).hi)
        wanted = energy_goal(s, c)
        step = sqrt(fabs(gain.hi))
        floor = gradient_floor(s, c, s.words) + (
            ((4 + s.n) * (4 if s.words == 2 else 1) * U * U + s.noise)
            * s.largest * s.table[SIZE * k + c] + s.noise * sqrt(s.table[RSS * k + c])
        )
        stalled = s.passes > 0 and not step < s.table[EXCESS * k + c] / 2
        left = 2 * (step if stalled else q * step)
        s.table[EXCESS * k + c] = step
        s.table[ERROR * k + c] = left + floor
        reached = left + floor <= wanted or (
            left <= floor and (s.words == 3 or gradient_floor(s, c, 2) <= max(wanted, floor) / 2)
        )
        if s.table[RSS * k + c] <= floor * floor:
            s.table[RSS * k + c] = 0
        if not s.linear:
            reached &= left * step <= RSS_ERROR * s.table[RSS * k + c] + floor * floor
        over &= reached or stalled
    s.passes += 1
    choose_words(s)
    return over or s.passes == MAX_PASSES


cdef Factor as_factor(factor) except *:
    """A view of a `PreciseCholesky`, valid as long as that is."""
    cdef cnp.ndarray R = factor.R, norms = factor.norms
    return Factor(<dd*>R.data, R.shape[1], <double*>norms.data, factor.smallest, factor.largest)


def first_solutions(
    factor, const double[:, :, :] Z, const double[:, :] squares, const double[:, ::1] ridge,
    double epsilon,
):
    """Return X = R⁻¹Z for Z = R⁻ᵀAᵀWb, whose rows are contiguous; its table; and if it is final."""
    cdef Py_ssize_t c, n = Z.shape[0], k = Z.shape[1]
    cdef cnp.ndarray X = cnp.PyArray_EMPTY(3, [n, k, 2], cnp.NPY_DOUBLE, False)
    cdef cnp.ndarray table = cnp.PyArray_EMPTY(2, [TABLE_ROWS, k], cnp.NPY_DOUBLE, False)
    cdef Scratch scratch = Scratch()
    cdef dd* totals = <dd*>scratch.take(k * sizeof(dd))
    cdef const dd* penalty = NULL if ridge is None else <dd*>&ridge[0, 0]
    cdef Factor view = as_factor(factor)
    with nogil:
        for c in range(k):
            totals[c] = from_words(&squares[c, 0], squares.shape[1])
        solve_rotated(
            view, n, <dd*>&Z[0, 0, 0], k, Z.strides[0] // sizeof(dd), totals, penalty, epsilon,
            <dd*>X.data, <double*>table.data,
        )
    return X, table, within(<double*>table.data + EXCESS * k, 2 * k, 1)


@cython.final
cdef class Refinement:
    """The state of refinement, for a caller that makes the passes and applies the factor.

    X and `table`, whose first three rows are rss, ‖x‖ and the error, are updated in place.
    """

    cdef Iterate s
    cdef object arrays

    def __init__(
        self, double[:, :, ::1] X, double[:, ::1] table, factor, const double[:, ::1] ridge,
        const double[:, :, ::1] linear, double noise, double accuracy,
    ):
        cdef const double[::1] norms = factor.norms
        self.arrays = X, table, norms, ridge, linear
        self.s = Iterate(
            X.shape[0], X.shape[1], <dd*>&X[0, 0, 0], NULL, NULL, &norms[0], factor.smallest,
            factor.largest, factor.contraction, noise, accuracy, &table[0, 0], 0, 2,
        )
        if ridge is not None:
            self.s.ridge = <dd*>&ridge[0, 0]
        if linear is not None:
            self.s.linear = <dd*>&linear[0, 0, 0]
        choose_words(&self.s)

    @property
    def words(self):
        """The precision that the next pass needs."""
        return self.s.words

    def correct(self, double[:, :, ::1] sums, solve):
        """Correct X from the sums of a pass, by `solve`; return whether refinement is over."""
        cdef double[:, :, ::1] g = np.empty((self.s.n, self.s.k, 2))
        form_gradient(&self.s, &sums[0, 0, 0], <dd*>&g[0, 0, 0])
        cdef const double[:, :, ::1] delta = solve(g.base)
        return correct(&self.s, &sums[0, 0, 0], <dd*>&g[0, 0, 0], <dd*>&delta[0, 0, 0])
