# Sums of scores in double-double, for robust covariances. A score is a whitened row of the design
# times its residual. A *planar* array of pairs is 2 × columns × rows: all the high words come
# first, so a vector holds adjacent rows.

ctypedef struct Planar:
    # A column of such an array.
    double* hi
    double* lo


cdef inline Planar planar_column(cnp.ndarray array, Py_ssize_t j) noexcept nogil:
    cdef double* hi = <double*>array.data + j * array.shape[2]
    return Planar(hi, hi + array.shape[1] * array.shape[2])


cdef inline cnp.ndarray new_planar(Py_ssize_t columns, Py_ssize_t rows):
    return cnp.PyArray_EMPTY(3, [2, columns, rows], cnp.NPY_DOUBLE, False)


cdef inline ddv load_planar(Planar column, Py_ssize_t i, Py_ssize_t stop) noexcept nogil:
    return ddv(vload_first(column.hi + i, stop - i), vload_first(column.lo + i, stop - i))


cdef inline void store_planar(Planar column, Py_ssize_t i, Py_ssize_t stop, ddv a) noexcept nogil:
    vstore_first(column.hi + i, a.hi, stop - i)
    vstore_first(column.lo + i, a.lo, stop - i)


def leverages(cnp.ndarray Q, cnp.ndarray w):
    """Return the planar column wᵢ‖qᵢ‖², for planar rows qᵢ and weights, which may be None."""
    cdef Py_ssize_t i, j, rank = Q.shape[1], m = Q.shape[2]
    cdef cnp.ndarray result = new_planar(1, m)
    cdef ddv q, weight, total
    doubles(Q, 2 * rank * m)
    if w is not None:
        doubles(w, 2 * m)
    with nogil:
        for i from 0 <= i < m by LANES:
            total = spread(dd(0, 0))
            weight = spread(dd(1, 0)) if w is None else load_planar(planar_column(w, 0), i, m)
            for j in range(rank):
                q = load_planar(planar_column(Q, j), i, m)
                total = loose_add(total, loose_multiply(loose_multiply(weight, q), q))
            store_planar(planar_column(result, 0), i, m, normalize(total))
    return result


def form_scores(cnp.ndarray Q, cnp.ndarray r):
    """Return the planar scores qᵢ·rᵢ for each response in turn, and the lengths of the columns.

    With one response they overwrite Q.
    """
    cdef Py_ssize_t c, i, j, k = r.shape[0], rank = Q.shape[1], m = Q.shape[2]
    cdef cnp.ndarray scores = Q if k == 1 else new_planar(k * rank, m)
    cdef cnp.ndarray lengths = cnp.PyArray_EMPTY(2, [k, rank], cnp.NPY_DOUBLE, False)
    cdef const double* residuals = doubles(r, k * m)
    cdef Planar column, out
    cdef ddv score
    cdef vec squares
    doubles(Q, 2 * rank * m)
    with nogil:
        for c in range(k):
            for j in range(rank):
                column, out = planar_column(Q, j), planar_column(scores, c * rank + j)
                squares = splat(0)
                for i from 0 <= i < m by LANES:
                    score = ddv(vload_first(residuals + c * m + i, m - i), splat(0))
                    score = multiply(load_planar(column, i, m), score)
                    squares = vfma(score.hi, score.hi, squares)
                    store_planar(out, i, m, score)
                (<double*>lengths.data)[c * rank + j] = sqrt(vsum(squares))
    return scores, lengths


cdef inline void add_shifted(
    Planar out, Planar a, Planar b, Py_ssize_t shift, Py_ssize_t count,
) noexcept nogil:
    """out[i] = a[i] + b[i + shift], where `out` may be either of them."""
    cdef Py_ssize_t i
    for i from 0 <= i < count by LANES:
        store_planar(
            out, i, count, add(load_planar(a, i, count), load_planar(b, i + shift, count + shift))
        )


def moving_sums(cnp.ndarray scores, Py_ssize_t length):
    """Return the sum of each run of `length` adjacent rows of planar scores.

    A run is made of runs whose lengths are powers of two, so nothing is subtracted.
    """
    cdef Py_ssize_t j, span, covered, columns = scores.shape[1], m = scores.shape[2]
    cdef Py_ssize_t count = max(m - length + 1, 0)
    cdef cnp.ndarray sums = cnp.PyArray_ZEROS(3, [2, columns, count], cnp.NPY_DOUBLE, False)
    cdef cnp.ndarray doubled = new_planar(1, m)
    cdef Planar runs, out
    doubles(scores, 2 * columns * m)
    with nogil:
        for j in range(columns if count else 0):
            runs, out, span, covered = planar_column(scores, j), planar_column(sums, j), 1, 0
            while covered < length:
                if length & span:
                    add_shifted(out, out, runs, covered, count)
                    covered += span
                if covered < length:
                    add_shifted(planar_column(doubled, 0), runs, runs, span, m - 2 * span + 1)
                    runs, span = planar_column(doubled, 0), 2 * span
    return sums


cdef inline void add_square_of_scores(
    cnp.ndarray scores, Py_ssize_t i, Py_ssize_t j, const int* codes, dd* sums,
) noexcept nogil:
    """Add up to LANES rows and columns, from row i and column j on, to their clusters."""
    cdef Py_ssize_t u, columns = scores.shape[1], m = scores.shape[2], width = columns - j
    cdef vec highs[LANES]
    cdef vec lows[LANES]
    cdef ddv a
    cdef dd* totals
    for u in range(LANES):  # This is the order of the lanes in `load_pairs`.
        a = load_planar(planar_column(scores, j + min(u // 2 + u % 2 * HALF, width - 1)), i, m)
        highs[u], lows[u] = a.hi, a.lo
    vtranspose(highs)
    vtranspose(lows)
    for u in range(min(<Py_ssize_t>LANES, m - i)):
        totals = sums + codes[i + u] * columns + j
        store_pairs(totals, loose_add(load_pairs(totals, width), ddv(highs[u], lows[u])), width)


def add_scores(cnp.ndarray scores, cnp.ndarray clusters, cnp.ndarray sums):
    """Add each row of planar scores to that of its cluster in `sums`: clusters × columns × 2."""
    cdef Py_ssize_t i, j, row, columns = scores.shape[1], m = scores.shape[2]
    # The last columns are quicker one by one unless they fill half a vector.
    cdef Py_ssize_t vectored = (columns + HALF) // LANES * LANES
    cdef const int* codes = <int*>entries_of(clusters, cnp.NPY_INT)
    cdef dd* totals = pairs_in(sums, sums.shape[0], columns)
    cdef dd* total
    cdef Planar column
    doubles(scores, 2 * columns * clusters.shape[0])
    with nogil:
        for i from 0 <= i < m by LANES:
            for j from 0 <= j < vectored by LANES:
                add_square_of_scores(scores, i, j, codes, totals)
            for j in range(vectored, columns):
                column = planar_column(scores, j)
                for row in range(i, min(i + LANES, m)):
                    total = totals + codes[row] * columns + j
                    total[0] = loose_add(total[0], dd(column.hi[row], column.lo[row]))


def normalize_sums(double[:, ::1] sums):
    """Make proper pairs of sums whose high words may have cancelled."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(sums.shape[0]):
            sums[i, 0] = two_sum(sums[i, 0], sums[i, 1], &sums[i, 1])


def sandwich_errors(cnp.ndarray Q, cnp.ndarray meat, cnp.ndarray lengths, double least_share):
    """Return √(q·meat·qᵀ) for each row q of a contiguous matrix of pairs, whatever its size.

    It is NaN where the variance has cancelled to less than `least_share` of (|q|·lengths)².
    """
    cdef Py_ssize_t i, j, count = Q.shape[0], rank = Q.shape[1]
    cdef const dd* rows = pairs_in(Q, count, rank)
    cdef const dd* middle = pairs_in(meat, rank, rank)
    cdef const double* sizes = doubles(lengths, rank)
    cdef cnp.ndarray errors = cnp.PyArray_EMPTY(1, [count], cnp.NPY_DOUBLE, False)
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef dd* q = take_pairs(&scratch.memory, rank)
    cdef dd* negated = take_pairs(&scratch.memory, rank)
    cdef double terms, variance, work = 0
    cdef int exponent
    with nogil:
        for i in range(count):
            exponent, terms = binade(strided_length(&rows[i * rank].hi, rank, 2)), 0
            for j in range(rank):
                q[j], negated[j] = shifted(rows[i * rank + j], -exponent), dd(0, 0)
                terms += fabs(q[j].hi) * sizes[j]
            subtract_rows(negated, rank, q, 1, middle, rank, rank)
            variance = 0 - dot_pairs(q, negated, rank).hi
            if not variance >= least_share * terms * terms:
                variance = NAN
            (<double*>errors.data)[i] = times_power(sqrt(variance), exponent)
            poll(&work, rank * rank)
    return errors
