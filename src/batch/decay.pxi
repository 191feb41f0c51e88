# Exponential weights, split so that ageing a sum is exact.
#
# The root of a row's weight grows as 2^(t/d), where d is two half-lives. It is kept as a factor
# near 1, in double-double, and a power of two. Sums then age by powers of two alone, and no error
# builds up from row to row.

cdef enum:
    # For |z| ≤ ½·ln 2, the later terms of the series of exp z are below 2⁻¹¹⁰.
    EXP_TERMS = 24
    # So many series are summed side by side, to hide the latency of each.
    EXP_VECTORS = 8


def split_growth(
    const double[:, ::1] times, const double[::1] doubling, double[:, ::1] factors,
    int64_t[::1] powers,
):
    """Set factors[i]·2^powers[i] to 2^(times[i]/doubling). All but the powers are pairs."""
    cdef dd terms[EXP_TERMS]
    cdef ddv z[EXP_VECTORS]
    cdef ddv series[EXP_VECTORS]
    cdef dd d = dd(doubling[0], doubling[1]), t, rest
    cdef dd rate = divide(dd(0.6931471805599453, 2.3190468138462996e-17), d)
    cdef Py_ssize_t first, i, j, v, count
    cdef double whole
    with nogil:
        terms[0] = dd(1, 0)
        for j in range(1, EXP_TERMS):
            terms[j] = divide(terms[j - 1], dd(j, 0))
        memset(z, 0, sizeof(z))
        for first from 0 <= first < times.shape[0] by EXP_VECTORS * LANES:
            count = min(EXP_VECTORS * LANES, times.shape[0] - first)
            for i in range(count):
                t = dd(times[first + i, 0], times[first + i, 1])
                powers[first + i] = <int64_t>(t.hi / d.hi + (0.5 if t.hi > 0 else -0.5))
                whole = powers[first + i]
                rest = multiply_add(dd(-whole, 0), dd(d.hi, 0), dd(t.hi, 0))
                rest = multiply_add(dd(-whole, 0), dd(d.lo, 0), add(rest, dd(t.lo, 0)))
                set_lane(&z[i // LANES], i % LANES, multiply(rest, rate))
            memset(series, 0, sizeof(series))
            for j in range(EXP_TERMS - 1, -1, -1):
                for v in range(EXP_VECTORS):
                    series[v] = multiply_add(series[v], z[v], spread(terms[j]))
            for i in range(count):
                factors[first + i, 0] = in_lane(&series[i // LANES].hi, i % LANES)
                factors[first + i, 1] = in_lane(&series[i // LANES].lo, i % LANES)


cdef inline double ageing(int64_t older, int64_t newer) noexcept nogil:
    """2^(older − newer), which is at most 1, and at least the smallest number with a square."""
    return times_power(1, max(min(older - newer, 0), -511))
