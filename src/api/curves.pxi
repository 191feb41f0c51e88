# The way into the nonlinear iteration from Python, which supplies the values of f.

def curve_rank_tol(double roundoff, bint has_jacobian):
    """The least relative singular value that a Jacobian can show."""
    return RANK_TOL if has_jacobian else DIFFERENCE_MARGIN * roundoff ** (2.0 / 3)


def weighted_spread(cnp.ndarray y, cnp.ndarray weights):
    """The root of Σw(y − ȳ)², for some weights or None."""
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef CurveRows rows = CurveRows(y.shape[0], NULL)
    cdef const double* entries = doubles(y)
    cdef double spread
    if weights is not None:
        rows.roots = take_doubles(&scratch.memory, round_up(rows.m, LANES))
        set_roots(rows, doubles(weights, rows.m))
    with nogil:
        spread = measure_spread(rows, entries)
    return spread


cdef inline bint is_float_vector(value, Py_ssize_t size) noexcept:
    if not cnp.PyArray_CheckExact(value):
        return False
    cdef cnp.ndarray array = <cnp.ndarray>value
    cdef bint plain = cnp.PyArray_TYPE(array) == cnp.NPY_DOUBLE and cnp.PyArray_ISCARRAY_RO(array)
    return plain and cnp.PyArray_SIZE(array) == size


ctypedef struct Opening:
    # The first points at which f is asked, and its values there. Curves with the same start ask
    # for the same Jacobian, so the first goes ahead alone and the others take it from here.
    Py_ssize_t count, room
    double* points
    double* values


cdef void record_opening(Opening* opening, const Curve* curve, const double* values) noexcept nogil:
    cdef Py_ssize_t m = curve.settings.m, n = curve.settings.n
    memcpy(opening.points + opening.count * n, curve.point, n * sizeof(double))
    memcpy(opening.values + opening.count * m, values, m * sizeof(double))
    opening.count += 1


cdef void replay_opening(const Opening* opening, Curve* curve) noexcept nogil:
    cdef Py_ssize_t k, m = curve.settings.m, n = curve.settings.n
    for k in range(opening.count):
        if curve.stage > AT_LAST_TRIAL:
            return
        if memcmp(curve.point, opening.points + k * n, n * sizeof(double)):
            return
        take_values(curve, opening.values + k * m)


def fit_curves(
    evaluate, convert, evaluate_many, differentiate, cnp.ndarray Y, cnp.ndarray weights,
    cnp.ndarray starts, cnp.ndarray lower, cnp.ndarray upper, double roundoff, Py_ssize_t slots=1,
    bint iterates=True, cnp.ndarray triangles=None, cnp.ndarray jacobians=None,
    cnp.ndarray first=None, bint resumes=False,
):
    """Fit each row of Y; return the fields of `Minima`.

    Every array is contiguous, with a row a problem. `evaluate(theta)` gives m values,
    `evaluate_many(points)` a row of them for each row of points, and `differentiate(theta)` the
    transposed Jacobian; the last two may be None. Up to `slots` problems are in hand at once, and
    one that ends gives its place to the next. Without `iterates`, each is only linearized.
    `convert` makes a contiguous float64 vector of any other result of `evaluate`, or raises.
    `first` has the values at the start of a single problem, if they are known.
    With `resumes`, a Gauss–Newton step that does what it predicted ends a fit as converged.
    """
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef Workspace* memory = &scratch.memory
    cdef Py_ssize_t count = Y.shape[0], m = Y.shape[1], n = starts.shape[1]
    cdef Py_ssize_t i, j, k, waiting = 0, following = 0, busy = 0
    cdef CurveSums sums
    open_curve_sums(memory, n, &sums)
    cdef CurveSettings settings = CurveSettings(
        m, n, round_up(m, LANES), differentiate is not None, iterates, weights is not None,
        resumes, roundoff, roundoff ** (1.0 / 3), sqrt(roundoff),
        curve_rank_tol(roundoff, differentiate is not None), sums,
    )
    results = (
        np.empty((count, n)), np.empty((count, n)), np.empty(count), np.empty(count, bool),
        np.empty(count, bool),
    )
    cdef CurveResults out = CurveResults(
        <double*>entries_of(results[0]), <double*>entries_of(results[1]),
        <double*>entries_of(results[2]), <char*>entries_of(results[3], cnp.NPY_BOOL),
        <char*>entries_of(results[4], cnp.NPY_BOOL), <double*>entries_of(jacobians),
    )
    cdef double* R = <double*>entries_of(triangles)
    cdef const double* y = doubles(Y)
    cdef const double* w = NULL if weights is None else doubles(weights, count * m)
    cdef const double* start = doubles(starts, count * n)
    cdef const double* low = doubles(lower, count * n)
    cdef const double* high = doubles(upper, count * n)
    cdef const double* values = NULL
    cdef cnp.ndarray answer, points
    cdef bint may_start
    cdef tuple shape = (n,)
    cdef LaneSolver solver
    open_lane_solver(memory, n, 1, NULL, &solver)
    slots = 1 if evaluate_many is None else min(slots, count)
    cdef Curve* curves = <Curve*>take_zeros(memory, slots * sizeof(Curve))
    cdef Py_ssize_t* asking = take_indices(memory, slots)
    cdef double* asked = take_doubles(memory, slots * n)  # their points, by parameters
    for i in range(slots):
        open_curve(memory, &settings, curves + i)
        curves[i].member = -1
    cdef Opening opening = Opening(0, 0, NULL, NULL)
    if count > 1 and not memcmp(start, start + n, n * sizeof(double)):
        k = n + 1 if differentiate is None else 1
        opening = Opening(0, k, take_doubles(memory, k * n), take_doubles(memory, k * m))

    while True:
        PyErr_CheckSignals()
        with nogil:
            if waiting and opening.count < opening.room:
                record_opening(&opening, curves + asking[0], values)
            for i in range(waiting):
                take_values(curves + asking[i], values + i * m)
            solve_curves(curves, slots, &solver)
            waiting = 0
            for i in range(slots):
                if curves[i].stage == CURVE_ENDED and curves[i].member >= 0:
                    report_curve(curves + i, &out)
                    curves[i].member, busy = -1, busy - 1
                may_start = opening.count == opening.room or not busy
                if curves[i].member < 0 and following < count and may_start:
                    k, following, busy = following, following + 1, busy + 1
                    curves[i].member, curves[i].triangle = k, R + k * n * n if R else NULL
                    start_curve(
                        curves + i, y + k * m, w + k * m if w else NULL, start + k * n, low + k * n,
                        high + k * n,
                    )
                    replay_opening(&opening, curves + i)
                asking[waiting] = i
                waiting += curves[i].stage <= AT_LAST_TRIAL
            for i in range(waiting):
                for j in range(n):
                    asked[j * waiting + i] = curves[asking[i]].point[j]
        if not busy:
            return results
        answer = result = None  # f can then use the memory of its last values again.
        if differentiate is not None:
            for i in range(slots):
                if curves[i].stage == WANTS_JACOBIAN:
                    answer = differentiate(array_of(curves[i].point, shape))
                    values = doubles(answer, n * m)
                    with nogil:
                        take_jacobian(curves + i, values)
        if not waiting:
            continue
        if first is not None:
            answer, first = first, None
        elif waiting == 1:
            result = evaluate(array_of(asked, shape))
            answer = result if is_float_vector(result, m) else convert(result)
        else:
            points = np.empty((waiting, n), order="F")
            memcpy(points.data, asked, waiting * n * sizeof(double))
            answer = evaluate_many(points)
        values = doubles(answer, waiting * m)
