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
#
# The points are cut into blocks. First both sweeps run side by side in the lanes of a vector, for
# several ridges at once, and keep only their quadratics at the edges of the blocks. The blocks are
# then independent, so each lane sweeps one of them again and solves at its points.

cdef enum:
    # The entries of a quadratic.
    J_VALUE, J_MIXED, J_SLOPE, DETERMINANT, Z_VALUE, Z_SLOPE, ADJUGATE_VALUE, ADJUGATE_SLOPE
    QUADRATIC_SIZE

cdef enum:
    # The rows of the results.
    SMOOTH_VALUE, SMOOTH_SLOPE, SMOOTH_VARIANCE, SMOOTH_RESIDUAL, SMOOTH_RESULTS

ctypedef struct Points:
    Py_ssize_t count
    const double* x  # sorted
    const double* y
    const double* weights
    Py_ssize_t x_words
    Py_ssize_t y_words

ctypedef struct Stretch:
    # LANES blocks, one in each lane. Points beyond the last have no weight and no gap.
    Py_ssize_t first, length  # the first point, and the number in a block
    ddv* gaps  # the one before each point, and then the one after the last
    ddv* y
    vec* weights
    vec* is_present

ctypedef struct Misfit:
    ddv squares  # Σw(y − g)²
    ddv freedom  # Σ(1 − leverage)
    ddv trace  # Σ leverage

ctypedef fused lanewise:
    # Pairs are left loose within a step, and normalized once at its end.
    vec
    ddv


cdef inline lanewise lanes_like(lanewise model, ddv value) noexcept nogil:
    if lanewise is ddv:
        return value
    else:
        return value.hi


cdef inline vec rounded_lanes(lanewise a) noexcept nogil:
    if lanewise is ddv:
        return a.hi + a.lo
    else:
        return a


cdef inline lanewise lanes_sum(lanewise a, lanewise b) noexcept nogil:
    if lanewise is ddv:
        return loose_add(a, b)
    else:
        return a + b


cdef inline lanewise lanes_difference(lanewise a, lanewise b) noexcept nogil:
    if lanewise is ddv:
        return loose_add(a, negate(b))
    else:
        return a - b


cdef inline lanewise lanes_product(lanewise a, lanewise b) noexcept nogil:
    if lanewise is ddv:
        return loose_multiply(a, b)
    else:
        return a * b


cdef inline lanewise tidy_product(lanewise a, lanewise b) noexcept nogil:
    if lanewise is ddv:
        return multiply(a, b)
    else:
        return a * b


cdef inline lanewise lanes_reciprocal(lanewise a) noexcept nogil:
    cdef vec y
    if lanewise is ddv:
        y = splat(1) / a.hi
        return ddv(y, y * (vfma(-a.hi, y, splat(1)) - a.lo * y))
    else:
        return splat(1) / a


cdef inline lanewise plus_product(lanewise c, lanewise a, lanewise b) noexcept nogil:
    """c + a·b."""
    if lanewise is ddv:
        return loose_multiply_add(a, b, c)
    else:
        return vfma(a, b, c)


cdef inline lanewise minus_product(lanewise c, lanewise a, lanewise b) noexcept nogil:
    """c − a·b."""
    if lanewise is ddv:
        return loose_multiply_add(negate(a), b, c)
    else:
        return vfma(-a, b, c)


cdef inline dd gap_before(const Points* points, Py_ssize_t i) noexcept nogil:
    if not 0 < i < points.count:
        return dd(0, 0)
    cdef const double* x = points.x + (i - 1) * points.x_words
    cdef dd gap
    if points.x_words == 2:
        return add(dd(x[2], x[3]), dd(-x[0], -x[1]))
    gap.hi = two_sum(x[1], -x[0], &gap.lo)
    return gap


cdef inline dd response_at(const Points* points, Py_ssize_t i) noexcept nogil:
    cdef const double* y = points.y + min(i, points.count - 1) * points.y_words
    return dd(y[0], y[1] if points.y_words == 2 else 0)


cdef inline dd weight_at(const Points* points, Py_ssize_t i) noexcept nogil:
    return dd(points.weights[i] if i < points.count else 0, 0)


cdef inline ddv alternate(dd even, dd odd) noexcept nogil:
    cdef ddv a = spread(even), b = spread(odd)
    vexchange(&a.hi, &b.hi, 1)
    vexchange(&a.lo, &b.lo, 1)
    return a


cdef inline void copy_lane(
    lanewise* to, Py_ssize_t at, const lanewise* source, Py_ssize_t origin,
) noexcept nogil:
    """Copy a quadratic from lane `origin` to lane `at`."""
    cdef Py_ssize_t v
    for v in range(QUADRATIC_SIZE * sizeof(lanewise) // sizeof(vec)):
        (<double*>to)[v * LANES + at] = (<double*>source)[v * LANES + origin]


cdef inline void observe_point(lanewise* s, lanewise w, lanewise y) noexcept nogil:
    """Add w(y − g)² to the quadratic s."""
    cdef lanewise gain = lanes_product(w, s[J_SLOPE])
    cdef lanewise pull = minus_product(s[Z_SLOPE], s[J_MIXED], y)
    s[ADJUGATE_VALUE] = plus_product(s[ADJUGATE_VALUE], gain, y)
    s[ADJUGATE_SLOPE] = plus_product(s[ADJUGATE_SLOPE], w, pull)
    s[DETERMINANT] = lanes_sum(s[DETERMINANT], gain)
    s[J_VALUE] = lanes_sum(s[J_VALUE], w)
    s[Z_VALUE] = plus_product(s[Z_VALUE], w, y)


cdef inline void cross_gap(lanewise* s, lanewise h, lanewise q) noexcept nogil:
    """Move the quadratic s on by h, minimizing over the cubic in between.

    A straight line first carries J and z across. Then J becomes (J⁻¹ + Q)⁻¹, which is
    (J + det J·adj Q)/det(I + JQ), where adj Q = q·[[h, h²/2], [h²/2, h³/3]].
    """
    cdef lanewise third = lanes_like(h, spread(dd(1.0 / 3, 2.0 ** -54 / 3)))
    cdef lanewise linear = lanes_product(q, h), square = lanes_product(linear, h)
    cdef lanewise half = lanes_product(square, lanes_like(h, spread(dd(0.5, 0))))
    cdef lanewise cube = lanes_product(square, lanes_product(h, third))
    cdef lanewise determinant = s[DETERMINANT], adjugate_slope = s[ADJUGATE_SLOPE]

    cdef lanewise growth = plus_product(lanes_like(h, spread(dd(1, 0))), cube, s[J_VALUE])
    growth = plus_product(plus_product(growth, square, s[J_MIXED]), linear, s[J_SLOPE])
    growth = plus_product(growth, lanes_product(lanes_product(half, third), half), determinant)
    cdef lanewise shrink = lanes_reciprocal(growth)

    cdef lanewise mixed = plus_product(s[J_MIXED], h, s[J_VALUE])
    cdef lanewise slope = plus_product(s[J_SLOPE], h, lanes_sum(s[J_MIXED], mixed))
    cdef lanewise z_slope = plus_product(s[Z_SLOPE], h, s[Z_VALUE])
    cdef lanewise adjugate_value = minus_product(s[ADJUGATE_VALUE], h, adjugate_slope)
    cdef lanewise z_value = plus_product(s[Z_VALUE], linear, adjugate_value)
    z_slope = plus_product(z_slope, half, adjugate_value)

    s[J_VALUE] = tidy_product(plus_product(s[J_VALUE], determinant, linear), shrink)
    s[J_MIXED] = tidy_product(plus_product(mixed, determinant, half), shrink)
    s[J_SLOPE] = tidy_product(plus_product(slope, determinant, cube), shrink)
    s[DETERMINANT] = tidy_product(determinant, shrink)
    s[Z_VALUE] = tidy_product(plus_product(z_value, half, adjugate_slope), shrink)
    s[Z_SLOPE] = tidy_product(plus_product(z_slope, cube, adjugate_slope), shrink)
    s[ADJUGATE_VALUE] = tidy_product(adjugate_value, shrink)
    s[ADJUGATE_SLOPE] = tidy_product(adjugate_slope, shrink)


cdef inline lanewise joint_determinant(const lanewise* left, const lanewise* right) noexcept nogil:
    """det J for the sum of the quadratics from both sides, whose slopes point apart."""
    cdef lanewise total = lanes_sum(left[DETERMINANT], right[DETERMINANT])
    total = plus_product(total, left[J_VALUE], right[J_SLOPE])
    total = plus_product(total, right[J_VALUE], left[J_SLOPE])
    return plus_product(total, lanes_sum(left[J_MIXED], left[J_MIXED]), right[J_MIXED])


cdef inline lanewise value_share(const lanewise* own, const lanewise* other) noexcept nogil:
    """One side's share of det J times the value. The two shares add."""
    cdef lanewise share = plus_product(own[ADJUGATE_VALUE], other[J_SLOPE], own[Z_VALUE])
    return plus_product(share, other[J_MIXED], own[Z_SLOPE])


cdef inline lanewise slope_share(const lanewise* own, const lanewise* other) noexcept nogil:
    """One side's share of det J times the slope towards that side."""
    cdef lanewise share = plus_product(own[ADJUGATE_SLOPE], other[J_VALUE], own[Z_SLOPE])
    return plus_product(share, other[J_MIXED], own[Z_VALUE])


cdef int sweep_to_edges(
    const Points* points, Py_ssize_t blocks, Py_ssize_t length, lanewise q, lanewise* edges,
) except -1 nogil:
    """Sweep rightwards in the even lanes and leftwards in the odd ones, over all but one block.

    edges[b] gets the quadratics of the first b blocks that each has passed.
    """
    cdef lanewise s[QUADRATIC_SIZE]
    cdef ddv w, y, gap
    cdef Py_ssize_t block, i, j
    cdef double work = 0
    memset(s, 0, sizeof(s))
    memcpy(edges, s, sizeof(s))
    for block in range(1, blocks):
        for i in range((block - 1) * length, block * length):
            j = blocks * length - 1 - i
            w = alternate(weight_at(points, i), weight_at(points, j))
            y = alternate(response_at(points, i), response_at(points, j))
            gap = alternate(gap_before(points, i + 1), gap_before(points, j))
            observe_point(&s[0], lanes_like(q, w), lanes_like(q, y))
            cross_gap(&s[0], lanes_like(q, gap), q)
        memcpy(edges + block * QUADRATIC_SIZE, s, sizeof(s))
        poll(&work, length * SWEEP_WORK)
    return 0


cdef void load_stretch(const Points* points, Stretch* out) noexcept nogil:
    cdef Py_ssize_t at, t, i
    for at in range(LANES):
        for t in range(out.length + 1):
            i = out.first + at * out.length + t
            set_lane(out.gaps + t, at, gap_before(points, i))
            set_lane(out.y + t, at, response_at(points, i))
            (<double*>(out.weights + t))[at] = weight_at(points, i).hi
            (<double*>(out.is_present + t))[at] = i < points.count


cdef void sweep_rightwards(const Stretch* points, lanewise q, lanewise* quadratics) noexcept nogil:
    """From the quadratic of the points before a block, set those before each of its points."""
    cdef lanewise s[QUADRATIC_SIZE]
    cdef Py_ssize_t t
    memcpy(s, quadratics, sizeof(s))
    for t in range(points.length - 1):
        observe_point(
            &s[0], lanes_like(q, ddv(points.weights[t], splat(0))), lanes_like(q, points.y[t])
        )
        cross_gap(&s[0], lanes_like(q, points.gaps[t + 1]), q)
        memcpy(quadratics + (t + 1) * QUADRATIC_SIZE, s, sizeof(s))


cdef void sweep_leftwards(
    const Stretch* points, lanewise q, const lanewise* quadratics, lanewise* right, Misfit* misfit,
    vec* results,
) noexcept nogil:
    """Carry `right`, the quadratic of the points after a block, across it, and solve on the way.

    The quadratics are joined without the point itself, so that neither its residual nor
    1 − leverage is a difference that vanishes as the spline comes to interpolate.
    """
    cdef Py_ssize_t t
    cdef const lanewise* left
    cdef lanewise w, y, without, value, stiffness, gain, inverse, slope
    cdef vec residual, scale, is_present
    cdef vec* result
    for t in range(points.length - 1, -1, -1):
        left, is_present = quadratics + t * QUADRATIC_SIZE, points.is_present[t]
        w, y = lanes_like(q, ddv(points.weights[t], splat(0))), lanes_like(q, points.y[t])
        without = joint_determinant(left, right)
        value = lanes_sum(value_share(left, right), value_share(right, left))
        stiffness = lanes_sum(left[J_SLOPE], right[J_SLOPE])
        gain = lanes_product(w, stiffness)
        inverse = lanes_reciprocal(lanes_sum(without, gain))
        scale = rounded_lanes(inverse)
        residual = -rounded_lanes(minus_product(value, without, y)) * scale

        add_present(&misfit.squares, points.weights[t] * residual * residual, is_present)
        add_present(&misfit.freedom, rounded_lanes(without) * scale, is_present)
        add_present(&misfit.trace, rounded_lanes(gain) * scale, is_present)
        observe_point(right, w, y)
        if results:
            result, value = results + t * SMOOTH_RESULTS, plus_product(value, gain, y)
            slope = lanes_difference(slope_share(right, left), slope_share(left, right))
            result[SMOOTH_VALUE] = rounded_lanes(lanes_product(value, inverse))
            result[SMOOTH_SLOPE] = rounded_lanes(lanes_product(slope, inverse))
            result[SMOOTH_VARIANCE] = rounded_lanes(stiffness) * scale
            result[SMOOTH_RESIDUAL] = residual
        cross_gap(right, lanes_like(q, points.gaps[t]), q)


cdef inline void add_present(ddv* total, vec term, vec is_present) noexcept nogil:
    cdef vec carry
    total.hi = two_sum(total.hi, vkeep(term, is_present), &carry)
    total.lo = total.lo + carry


cdef double sum_of_lanes(ddv a) noexcept nogil:
    cdef Py_ssize_t at
    cdef dd total = dd(0, 0)
    for at in range(LANES):
        total = add(total, dd(lane(a.hi, at), lane(a.lo, at)))
    return total.hi


cdef void store_stretch(
    const Stretch* stretch, const vec* results, Py_ssize_t n, double* out,
) noexcept nogil:
    cdef Py_ssize_t at, row, t, first
    for row in range(SMOOTH_RESULTS):
        for at in range(LANES):
            first = stretch.first + at * stretch.length
            for t in range(min(stretch.length, n - first)):
                out[row * n + first + t] = in_lane(results + t * SMOOTH_RESULTS + row, at)


cdef int sweep_both_ways(
    Workspace* memory, const Points* points, const dd* q, Py_ssize_t count, double* sums,
    double* out, const lanewise* model,
) except -1 nogil:
    """Set three sums for each of up to LANES/2 values of q, in the precision of `model`."""
    cdef Workspace mark = memory[0]
    cdef Py_ssize_t n = points.count, length = min(count_tasks(n, LANES), <Py_ssize_t>SWEEP_POINTS)
    cdef Py_ssize_t first, r, at, b, blocks = count_tasks(n, length)
    cdef size_t size = QUADRATIC_SIZE * sizeof(lanewise)
    cdef lanewise* edges = <lanewise*>take(memory, blocks * size)
    cdef lanewise* quadratics = <lanewise*>take_zeros(memory, length * size)
    cdef lanewise* right = <lanewise*>take_zeros(memory, size)
    cdef Misfit* misfits = <Misfit*>take_zeros(memory, count * sizeof(Misfit))
    cdef vec* results = take_vectors(memory, length * SMOOTH_RESULTS) if out else NULL
    cdef Stretch stretch = Stretch(
        0, length, <ddv*>take_vectors(memory, 2 * length + 2),
        <ddv*>take_vectors(memory, 2 * length + 2), take_vectors(memory, length + 1),
        take_vectors(memory, length + 1),
    )
    cdef ddv each = spread(dd(0, 0))
    cdef lanewise own
    cdef double work = 0
    for at in range(2 * count):
        set_lane(&each, at, q[at // 2])
    sweep_to_edges(points, blocks, length, lanes_like(right[0], each), edges)
    for first from 0 <= first < blocks by LANES:
        stretch.first = first * length
        load_stretch(points, &stretch)
        for r in range(count):
            for at in range(LANES):
                b = min(first + at, blocks - 1)
                copy_lane(quadratics, at, edges + b * QUADRATIC_SIZE, 2 * r)
                copy_lane(right, at, edges + (blocks - 1 - b) * QUADRATIC_SIZE, 2 * r + 1)
            own = lanes_like(right[0], spread(q[r]))
            sweep_rightwards(&stretch, own, quadratics)
            sweep_leftwards(&stretch, own, quadratics, right, misfits + r, results)
        if out:
            store_stretch(&stretch, results, n, out)
        poll(&work, 3 * count * length * SWEEP_WORK)
    for r in range(count):
        sums[3 * r] = sum_of_lanes(misfits[r].squares)
        sums[3 * r + 1] = sum_of_lanes(misfits[r].freedom)
        sums[3 * r + 2] = sum_of_lanes(misfits[r].trace)
    rewind(memory, mark)
    return 0


def smooth_points(
    const double[:, ::1] x, const double[:, ::1] y, const double[::1] weights, list ridges,
    double[:, ::1] out=None,
):
    """Return Σw(y − g)², Σ(1 − leverage) and Σ leverage, in a row for each ridge.

    x is sorted, and x and y have one or two words a row. The range of x, y and the weights are
    scaled to at most about 1, and a ridge is at least 1e-120. The sweeps are in float64 unless
    there is an `out`, for one ridge. Its rows get the value of g, its slope, its variance for unit
    noise, and y − g.
    """
    cdef Py_ssize_t first, count, n = x.shape[0], total = len(ridges)
    if not 0 < n == y.shape[0] == weights.shape[0] or out is not None and out.size != 4 * n:
        raise ValueError("expected arrays with an entry for each point")
    cdef Points points = Points(n, &x[0, 0], &y[0, 0], &weights[0], x.shape[1], y.shape[1])
    cdef double* results = NULL if out is None else &out[0, 0]
    cdef cnp.ndarray found = np.empty((total, 3))
    cdef Scratch scratch = Scratch()
    cdef Workspace* memory = &scratch.memory
    cdef dd* q = take_pairs(memory, total)
    cdef double* sums
    for first in range(total):
        q[first] = reciprocal(dd(ridges[first], 0)) if ridges[first] < INFINITY else dd(0, 0)
    with nogil:
        for first from 0 <= first < total by LANES // 2:
            count, sums = min(LANES // 2, total - first), <double*>found.data + 3 * first
            if results:
                sweep_both_ways(memory, &points, q + first, count, sums, results, <ddv*>NULL)
            else:
                sweep_both_ways(memory, &points, q + first, count, sums, NULL, <vec*>NULL)
    return found
