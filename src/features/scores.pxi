# Sums of scores in double-double, for robust covariances. A score is a whitened row of the design
# times its residual. Arrays of scores hold one column after another: columns × rows × 2.

def sum_by_code(const double[:, :, ::1] scores, const Py_ssize_t[::1] codes, Py_ssize_t count):
    """Return the sum of the rows that have each code in range(count)."""
    cdef double[:, :, ::1] sums = np.zeros((scores.shape[0], count, 2))
    cdef Py_ssize_t i, j
    cdef dd* total
    with nogil:
        for j in range(scores.shape[0]):
            for i in range(codes.shape[0]):
                total = <dd*>&sums[j, codes[i], 0]
                total[0] = add(total[0], dd(scores[j, i, 0], scores[j, i, 1]))
    return sums.base


def moving_sums(const double[:, :, ::1] scores, Py_ssize_t length):
    """Return the sum of each run of `length` adjacent rows.

    Each is a suffix of one block of that length plus a prefix of the next, so nothing is
    subtracted (van Herk 1992).
    """
    cdef Py_ssize_t i, j, first, count = max(scores.shape[1] - length + 1, 0)
    cdef double[:, :, ::1] sums = np.empty((scores.shape[0], count, 2))
    cdef const dd* column
    cdef dd* out
    cdef dd total
    with nogil:
        for j in range(scores.shape[0]):
            for first from 0 <= first < count by length:
                column, out = <dd*>&scores[j, first, 0], <dd*>&sums[j, first, 0]
                total = dd(0, 0)
                for i in range(length - 1, -1, -1):
                    total = add(total, column[i])
                    if first + i < count:
                        out[i] = total
                total = dd(0, 0)
                for i in range(1, min(length, count - first)):
                    total = add(total, column[length + i - 1])
                    out[i] = add(out[i], total)
    return sums.base


def add_scores(
    const double[:, :, ::1] Q, const double[:, ::1] r, const int[::1] codes,
    double[:, :, :, ::1] sums,
):
    """Add the scores qᵢ·rᵢ of each response to their clusters: responses × clusters × rank × 2."""
    cdef Py_ssize_t c, i, j
    cdef dd* totals
    with nogil:
        for c in range(r.shape[0]):
            for i in range(codes.shape[0]):
                totals = <dd*>&sums[c, codes[i], 0, 0]
                for j in range(Q.shape[0]):
                    totals[j] = loose_add(
                        totals[j], loose_multiply(dd(Q[j, i, 0], Q[j, i, 1]), dd(r[c, i], 0))
                    )


def normalize_sums(double[:, ::1] sums):
    """Make proper pairs of sums whose high words may have cancelled."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(sums.shape[0]):
            sums[i, 0] = two_sum(sums[i, 0], sums[i, 1], &sums[i, 1])
