# The cubic smoothing spline, which minimizes Σw(y − g)² + ∫g″²/q, in O(n) operations.
#
# The points on one side of x, with the curvature among them, cost at least a quadratic in the value
# and the slope of g at x. A sweep from each end carries that quadratic along, and the sum of the
# two is least at the solution. This is the two-filter smoother for an integrated Wiener process.
#
# The quadratic is vᵀJv − 2zᵀv, where v is the value and the slope towards the points behind. Beside
# J and z, a sweep carries det J and adj(J)·z. Every update of J and of its determinant is then a
# sum of positive terms, and none divides by a gap. So points may lie arbitrarily close or coincide,
# and q may be zero. Band equations for the same spline have a condition number of at least
# (range/gap)² and up to n⁴, which is too much even for double-double.

cdef enum:
    # The entries of a quadratic.
    J_VALUE, J_MIXED, J_SLOPE, DETERMINANT, Z_VALUE, Z_SLOPE, ADJUGATE_VALUE, ADJUGATE_SLOPE
    QUADRATIC_SIZE

cdef enum:
    # The rows of the results.
    SMOOTH_VALUE, SMOOTH_SLOPE, SMOOTH_VARIANCE, SMOOTH_RESIDUAL

ctypedef struct Points:
    Py_ssize_t count
    const double* x  # sorted
    const double* y
    const double* weights
    Py_ssize_t x_words
    Py_ssize_t y_words

ctypedef struct Misfit:
    dd squares  # Σw(y − g)²
    dd freedom  # Σ(1 − leverage)
    dd trace  # Σ leverage


cdef inline scalar rounded_like(scalar model, dd value) noexcept nogil:
    if scalar is dd:
        return value
    else:
        return value.hi


cdef inline scalar scalar_reciprocal(scalar a) noexcept nogil:
    if scalar is dd:
        return reciprocal(a)
    else:
        return 1 / a


cdef inline scalar plus_product(scalar c, scalar a, scalar b) noexcept nogil:
    """c + a·b."""
    if scalar is dd:
        return multiply_add(a, b, c)
    else:
        return c + a * b


cdef inline scalar scalar_difference(scalar a, scalar b) noexcept nogil:
    if scalar is dd:
        return add(a, negate(b))
    else:
        return a - b


cdef inline dd gap_after(const Points* points, Py_ssize_t i) noexcept nogil:
    cdef Py_ssize_t words = points.x_words
    cdef const double* x = points.x + i * words
    return add(from_words(x + words, words), negate(from_words(x, words)))


cdef inline dd response_at(const Points* points, Py_ssize_t i) noexcept nogil:
    return from_words(points.y + i * points.y_words, points.y_words)


cdef inline void observe_point(scalar* s, scalar w, scalar y) noexcept nogil:
    """Add w(y − g)² to the quadratic s."""
    cdef scalar gain = scalar_product(w, s[J_SLOPE])
    s[ADJUGATE_VALUE] = plus_product(s[ADJUGATE_VALUE], gain, y)
    s[ADJUGATE_SLOPE] = plus_product(s[ADJUGATE_SLOPE], w, less_product(s[Z_SLOPE], s[J_MIXED], y))
    s[DETERMINANT] = scalar_sum(s[DETERMINANT], gain)
    s[J_VALUE] = scalar_sum(s[J_VALUE], w)
    s[Z_VALUE] = plus_product(s[Z_VALUE], w, y)


cdef inline void cross_gap(scalar* s, scalar h, scalar q) noexcept nogil:
    """Move the quadratic s on by h, minimizing over the cubic in between.

    A straight line first carries J and z across. Then J becomes (J⁻¹ + Q)⁻¹, which is
    (J + det J·adj Q)/det(I + JQ), where adj Q = q·[[h, h²/2], [h²/2, h³/3]].
    """
    cdef scalar third = rounded_like(h, dd(1.0 / 3, 2.0 ** -54 / 3))
    cdef scalar linear = scalar_product(q, h), square = scalar_product(linear, h)
    cdef scalar half = scalar_product(square, scalar_like(h, 0.5))
    cdef scalar cube = scalar_product(square, scalar_product(h, third))
    cdef scalar determinant = s[DETERMINANT], adjugate_slope = s[ADJUGATE_SLOPE]

    cdef scalar growth = plus_product(scalar_like(h, 1), cube, s[J_VALUE])
    growth = plus_product(plus_product(growth, square, s[J_MIXED]), linear, s[J_SLOPE])
    growth = plus_product(growth, scalar_product(scalar_product(half, third), half), determinant)
    cdef scalar shrink = scalar_reciprocal(growth)

    cdef scalar mixed = plus_product(s[J_MIXED], h, s[J_VALUE])
    cdef scalar slope = plus_product(s[J_SLOPE], h, scalar_sum(s[J_MIXED], mixed))
    cdef scalar z_slope = plus_product(s[Z_SLOPE], h, s[Z_VALUE])
    cdef scalar adjugate_value = less_product(s[ADJUGATE_VALUE], h, adjugate_slope)
    cdef scalar z_value = plus_product(s[Z_VALUE], linear, adjugate_value)
    z_slope = plus_product(z_slope, half, adjugate_value)

    s[J_VALUE] = scalar_product(plus_product(s[J_VALUE], determinant, linear), shrink)
    s[J_MIXED] = scalar_product(plus_product(mixed, determinant, half), shrink)
    s[J_SLOPE] = scalar_product(plus_product(slope, determinant, cube), shrink)
    s[DETERMINANT] = scalar_product(determinant, shrink)
    s[Z_VALUE] = scalar_product(plus_product(z_value, half, adjugate_slope), shrink)
    s[Z_SLOPE] = scalar_product(plus_product(z_slope, cube, adjugate_slope), shrink)
    s[ADJUGATE_VALUE] = scalar_product(adjugate_value, shrink)
    s[ADJUGATE_SLOPE] = scalar_product(adjugate_slope, shrink)


cdef inline scalar joint_determinant(const scalar* left, const scalar* right) noexcept nogil:
    """det J for the sum of the quadratics from both sides, whose slopes point apart."""
    cdef scalar total = scalar_sum(left[DETERMINANT], right[DETERMINANT])
    total = plus_product(total, left[J_VALUE], right[J_SLOPE])
    total = plus_product(total, right[J_VALUE], left[J_SLOPE])
    return plus_product(total, scalar_sum(left[J_MIXED], left[J_MIXED]), right[J_MIXED])


cdef inline scalar value_share(const scalar* own, const scalar* other) noexcept nogil:
    """One side's share of det J times the value. The two shares add."""
    cdef scalar share = plus_product(own[ADJUGATE_VALUE], other[J_SLOPE], own[Z_VALUE])
    return plus_product(share, other[J_MIXED], own[Z_SLOPE])


cdef inline scalar slope_share(const scalar* own, const scalar* other) noexcept nogil:
    """One side's share of det J times the slope towards that side."""
    cdef scalar share = plus_product(own[ADJUGATE_SLOPE], other[J_VALUE], own[Z_SLOPE])
    return plus_product(share, other[J_MIXED], own[Z_VALUE])


cdef void sweep_rightwards(
    const Points* points, Py_ssize_t start, Py_ssize_t stop, scalar q, scalar* quadratics,
) noexcept nogil:
    """From the quadratic of the points before `start`, set those before each point up to `stop`."""
    cdef scalar s[QUADRATIC_SIZE]
    cdef Py_ssize_t i
    memcpy(s, quadratics, sizeof(s))
    for i in range(start, stop):
        observe_point(
            &s[0], scalar_like(q, points.weights[i]), rounded_like(q, response_at(points, i))
        )
        cross_gap(&s[0], rounded_like(q, gap_after(points, i)), q)
        memcpy(quadratics + (i + 1 - start) * QUADRATIC_SIZE, s, sizeof(s))


cdef void sweep_leftwards(
    const Points* points, Py_ssize_t start, Py_ssize_t stop, scalar q, const scalar* quadratics,
    scalar* right, Misfit* misfit, double* results,
) noexcept nogil:
    """Carry `right` from the point before `stop` past `start`, and solve at each on the way.

    The quadratics are joined without the point itself, so that neither its residual nor
    1 − leverage is a difference that vanishes as the spline comes to interpolate.
    """
    cdef Py_ssize_t i, n = points.count
    cdef const scalar* left
    cdef scalar w, y, without, value, stiffness, gain, inverse, slope
    cdef double residual
    for i in range(stop - 1, start - 1, -1):
        left = quadratics + (i - start) * QUADRATIC_SIZE
        w, y = scalar_like(q, points.weights[i]), rounded_like(q, response_at(points, i))
        without = joint_determinant(left, right)
        value = scalar_sum(value_share(left, right), value_share(right, left))
        stiffness = scalar_sum(left[J_SLOPE], right[J_SLOPE])
        gain = scalar_product(w, stiffness)
        inverse = scalar_reciprocal(scalar_sum(without, gain))
        residual = -leading_word(less_product(value, without, y)) * leading_word(inverse)

        misfit.squares = loose_add(misfit.squares, dd(points.weights[i] * residual * residual, 0))
        misfit.freedom = loose_add(
            misfit.freedom, dd(leading_word(without) * leading_word(inverse), 0)
        )
        misfit.trace = loose_add(misfit.trace, dd(leading_word(gain) * leading_word(inverse), 0))
        observe_point(right, w, y)
        if results:
            value = plus_product(value, gain, y)
            slope = scalar_difference(slope_share(right, left), slope_share(left, right))
            results[SMOOTH_VALUE * n + i] = leading_word(scalar_product(value, inverse))
            results[SMOOTH_SLOPE * n + i] = leading_word(scalar_product(slope, inverse))
            results[SMOOTH_VARIANCE * n + i] = leading_word(stiffness) * leading_word(inverse)
            results[SMOOTH_RESIDUAL * n + i] = residual
        if i > 0:
            cross_gap(right, rounded_like(q, gap_after(points, i - 1)), q)


cdef int sweep_both_ways(
    Workspace* memory, const Points* points, scalar q, Misfit* misfit, double* results,
) except -1 nogil:
    """The first sweep keeps one quadratic a block, and the others are made again when needed."""
    cdef Py_ssize_t block, start, stop, length = min(points.count, <Py_ssize_t>SWEEP_POINTS)
    cdef Py_ssize_t blocks = (points.count + length - 1) // length
    cdef size_t size = QUADRATIC_SIZE * sizeof(scalar)
    cdef scalar* firsts = <scalar*>take_zeros(memory, blocks * size)
    cdef scalar* quadratics = <scalar*>take_zeros(memory, (length + 1) * size)
    cdef scalar* right = <scalar*>take_zeros(memory, size)
    cdef double work = 0
    for block in range(1, blocks):
        sweep_rightwards(points, (block - 1) * length, block * length, q, quadratics)
        memcpy(quadratics, quadratics + length * QUADRATIC_SIZE, size)
        memcpy(firsts + block * QUADRATIC_SIZE, quadratics, size)
        poll(&work, length * SWEEP_WORK)
    for block in range(blocks - 1, -1, -1):
        start, stop = block * length, min((block + 1) * length, points.count)
        memcpy(quadratics, firsts + block * QUADRATIC_SIZE, size)
        sweep_rightwards(points, start, stop - 1, q, quadratics)
        sweep_leftwards(points, start, stop, q, quadratics, right, misfit, results)
        poll(&work, 3 * length * SWEEP_WORK)
    return 0


def smooth_points(
    const double[:, ::1] x, const double[:, ::1] y, const double[::1] weights, double ridge,
    bint precise, double[:, ::1] out=None,
):
    """Return Σw(y − g)², Σ(1 − leverage) and Σ leverage, in double-double if `precise`.

    x is sorted, and x and y have one or two words a row. The range of x, y and the weights are
    scaled to at most about 1, and the ridge is at least 1e-120. The rows of `out` get the value
    of g, its slope, its variance for unit noise, and y − g.
    """
    cdef Py_ssize_t n = x.shape[0]
    if not 0 < n == y.shape[0] == weights.shape[0] or out is not None and out.size != 4 * n:
        raise ValueError("expected arrays with an entry for each point")
    cdef Points points = Points(n, &x[0, 0], &y[0, 0], &weights[0], x.shape[1], y.shape[1])
    cdef Misfit misfit = Misfit(dd(0, 0), dd(0, 0), dd(0, 0))
    cdef double* results = NULL if out is None else &out[0, 0]
    cdef dd q = reciprocal(dd(ridge, 0)) if ridge < INFINITY else dd(0, 0)
    cdef Scratch scratch = Scratch()
    with nogil:
        if precise:
            sweep_both_ways(&scratch.memory, &points, q, &misfit, results)
        else:
            sweep_both_ways(&scratch.memory, &points, q.hi, &misfit, results)
    return normalize(misfit.squares).hi, normalize(misfit.freedom).hi, normalize(misfit.trace).hi
