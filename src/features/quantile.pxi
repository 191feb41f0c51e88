# Quantiles by selection (Hoare 1961), in a band that a sample has narrowed (Floyd and Rivest 1975).

cdef enum:
    # From this many values on, a sample pays.
    SAMPLED_VALUES = 600

# The band reaches this many standard deviations of the sample's quantile to either side.
cdef double BAND_DEVIATIONS = 3


cdef double find_quantile(
    const double* values, const double* present, Py_ssize_t m, Py_ssize_t count, double share,
    double* work,
) noexcept nogil:
    """The quantile, interpolated, of the `count` among m values where `present` is not zero.

    `work` has room for m values.
    """
    cdef double place = share * (count - 1), low = -INFINITY, high = INFINITY
    cdef Py_ssize_t rank = <Py_ssize_t>place, below, kept
    if count >= SAMPLED_VALUES:
        bracket_quantile(values, present, m, share, work, &low, &high)
    kept = keep_between(values, present, m, low, high, work, &below)
    if not below <= rank <= ceil(place) < below + kept:
        kept = keep_between(values, present, m, -INFINITY, INFINITY, work, &below)
    if not 0 <= place <= below + kept - 1:  # There are no values, or some are NaN.
        return NAN
    low = select_rank(work, kept, rank - below)
    if place == rank:
        return low
    high = select_rank(work + rank - below + 1, kept - (rank - below + 1), 0)
    return low if low == high else (rank + 1 - place) * low + (place - rank) * high


cdef void bracket_quantile(
    const double* values, const double* present, Py_ssize_t m, double share, double* work,
    double* low, double* high,
) noexcept nogil:
    """Narrow the ends to two values that very likely enclose the quantile."""
    cdef Py_ssize_t i, size = 0, step = <Py_ssize_t>(m ** (1.0 / 3)) | 1
    for i from 0 <= i < m by step:
        work[size] = values[i]
        size += present[i] != 0
    cdef double margin = BAND_DEVIATIONS * sqrt(share * (1 - share) * size) + 1
    if share * size + margin < size:
        high[0] = select_rank(work, size, <Py_ssize_t>(share * size + margin))
    if share * size - margin > 0:
        low[0] = select_rank(work, size, <Py_ssize_t>(share * size - margin))


cdef Py_ssize_t keep_between(
    const double* values, const double* present, Py_ssize_t m, double low, double high,
    double* kept, Py_ssize_t* below,
) noexcept nogil:
    """Copy the values from `low` to `high`, and return their number. Count those below them."""
    cdef Py_ssize_t i, size = 0, lower = 0
    cdef double value
    for i in range(m):
        if present[i]:
            kept[size] = value = values[i]
            size += (value <= high) - (value < low)
            lower += value < low
    below[0] = lower
    return size


cdef double select_rank(double* values, Py_ssize_t count, Py_ssize_t rank) noexcept nogil:
    """Return the value of some rank, and leave it in its sorted place with no smaller one after."""
    cdef Py_ssize_t split
    cdef uint64_t state = 1
    cdef double pivot
    while count > 1:
        # A pivot from a fixed place would take quadratic time on a peak.
        state = state * 6364136223846793005ULL + 1442695040888963407ULL
        pivot = values[(state >> 32) * <uint64_t>count >> 32]
        split = move_to_front(values, count, pivot, False)
        if not split:
            split = move_to_front(values, count, pivot, True)
            if rank < split:
                return pivot
        if rank < split:
            count = split
        else:
            values, count, rank = values + split, count - split, rank - split
    return values[0]


cdef inline Py_ssize_t move_to_front(
    double* values, Py_ssize_t count, double pivot, bint with_ties,
) noexcept nogil:
    """Put first the values below the pivot, without a branch, and return their number."""
    cdef Py_ssize_t i, split = 0
    cdef double value
    for i in range(count):
        value, values[i] = values[i], values[split]
        values[split] = value
        split += not value > pivot if with_ties else value < pivot
    return split
