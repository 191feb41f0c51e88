# Partial Cholesky factorization of one dense front, in float64 or double-double.
#
# Its first rows become rows of R, with the reciprocal of each pivot's root on the diagonal. The
# square that is left, its *update*, goes to the parent. Both are stored by rows, and what lies
# below their diagonals has no meaning.

ctypedef struct DenseFront:
    void* rows  # pivots × (pivots + border), followed by padding that may be read
    void* update  # border × border
    Py_ssize_t pivots, border
    Py_ssize_t first, last  # the finished rows that are being applied to all below them


cdef inline scalar* front_row(scalar* model, const DenseFront* front, Py_ssize_t i) noexcept nogil:
    """Row i, such that its entry j is at index j."""
    if i < front.pivots:
        return <scalar*>front.rows + i * (front.pivots + front.border)
    return <scalar*>front.update + (i - front.pivots) * front.border - front.pivots


cdef inline void subtract_multiple(
    scalar* y, scalar alpha, const scalar* x, Py_ssize_t count,
) noexcept nogil:
    if scalar is dd:
        subtract_rows(y, count, &alpha, 0, x, 0, 1)
    else:
        add_scaled(y, -alpha, x, count)


cdef void apply_finished(
    scalar* model, const DenseFront* front, Py_ssize_t first, Py_ssize_t last, Py_ssize_t top,
    Py_ssize_t bottom,
) noexcept nogil:
    """Subtract the products of finished rows from others, all of R or all of the update."""
    cdef Py_ssize_t i, j, width = front.pivots + front.border
    cdef Py_ssize_t ld = width if top < front.pivots else front.border
    cdef const scalar* finished = front_row(model, front, first)
    cdef scalar* out = front_row(model, front, top) - top * ld
    if scalar is dd:
        for i from top <= i < bottom by UNROLL:
            subtract_matrix(
                out + i * ld + i, ld, min(<Py_ssize_t>UNROLL, bottom - i), width - i, finished + i,
                1, width, finished + i, width, last - first,
            )
    else:
        for j from top <= j < width by STRIP:
            for i from top <= i < min(bottom, j + STRIP) by LANES:
                subtract_float_tile(
                    out + i * ld + j, ld, bottom - i, width - j, finished + i, finished + j, width,
                    last - first,
                )


cdef void finish_rows(scalar* model, const DenseFront* front, const double* floors) noexcept nogil:
    """Factor the rows from `first` to `last`, to which all earlier ones have been applied."""
    cdef Py_ssize_t top, bottom, i, p, width = front.pivots + front.border
    cdef scalar* row
    cdef scalar* above
    for top from front.first <= top < front.last by LANES:
        bottom = min(front.last, top + LANES)
        if top > front.first:
            apply_finished(model, front, front.first, top, top, bottom)
        for i in range(top, bottom):
            row = front_row(model, front, i)
            for p in range(top, i):
                above = front_row(model, front, p)
                subtract_multiple(row + i, above[i], above + i, width - i)
            row[i] = pivot_reciprocal(row[i], floors[i])
            scale_scalars(row + i + 1, width - i - 1, row[i])


cdef inline void scale_scalars(scalar* y, Py_ssize_t count, scalar alpha) noexcept nogil:
    cdef Py_ssize_t j
    if scalar is dd:
        for j from 0 <= j < count by LANES:
            store_pairs(y + j, multiply(load_pairs(y + j, count - j), spread(alpha)), count - j)
    else:
        for j in range(count):
            y[j] *= alpha


cdef inline void update_stripe(
    scalar* model, const DenseFront* front, Py_ssize_t stripe,
) noexcept nogil:
    """Apply the finished rows to one stripe of those below. None straddles R and the update."""
    cdef Py_ssize_t in_R = count_tasks(front.pivots - front.last, FRONT_STRIPE)
    cdef Py_ssize_t top = front.last + stripe * FRONT_STRIPE, end = front.pivots
    if stripe >= in_R:
        top, end = front.pivots + (stripe - in_R) * FRONT_STRIPE, front.pivots + front.border
    apply_finished(model, front, front.first, front.last, top, min(end, top + FRONT_STRIPE))


cdef void float_stripe(void* context, Py_ssize_t stripe, Py_ssize_t worker) noexcept nogil:
    update_stripe(<double*>NULL, <DenseFront*>context, stripe)


cdef void precise_stripe(void* context, Py_ssize_t stripe, Py_ssize_t worker) noexcept nogil:
    update_stripe(<dd*>NULL, <DenseFront*>context, stripe)


cdef int factor_front(
    scalar* model, DenseFront* front, const double* floors, Py_ssize_t threads, double* work,
) except -1 nogil:
    cdef Py_ssize_t stripes, workers, left, depth = PANEL if scalar is dd else FLOAT_PANEL_ROWS
    cdef Task task = float_stripe
    if scalar is dd:
        task = precise_stripe
    front.last = 0
    while front.last < front.pivots:
        front.first, front.last = front.last, min(front.pivots, front.last + depth)
        finish_rows(model, front, floors)
        left = front.pivots - front.last
        stripes = count_tasks(left, FRONT_STRIPE) + count_tasks(front.border, FRONT_STRIPE)
        workers = min(threads, stripes // 2)
        run_pieces(task, front, stripes, start_workers(workers) if workers > 1 else 1)
        poll(work, (left + front.border) ** 2.0 * (front.last - front.first) / 8 + 1000)
    return 0
