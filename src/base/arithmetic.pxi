# Double-double arithmetic on a number or on a vector of them (Dekker 1971; Joldes, Muller and
# Popescu 2017). Sums are accurate relative to their operands, which is all that dot products need.

ctypedef struct dd:
    double hi
    double lo

ctypedef struct ddv:
    vec hi
    vec lo

ctypedef fused word:
    double
    vec

ctypedef fused pair:
    dd
    ddv


cdef inline word constant(word like, double value) noexcept nogil:
    if word is vec:
        return splat(value)
    else:
        return value


cdef inline word fused_add(word a, word b, word c) noexcept nogil:
    """a·b + c with one rounding."""
    if word is vec:
        return vfma(a, b, c)
    else:
        return fma(a, b, c)


cdef inline word root(word a) noexcept nogil:
    if word is vec:
        return vsqrt(a)
    else:
        return sqrt(a)


cdef inline word magnitude(word a) noexcept nogil:
    if word is vec:
        return vabs(a)
    else:
        return fabs(a)


cdef inline word lesser(word a, word b) noexcept nogil:
    if word is vec:
        return vmin(a, b)
    else:
        return a if a < b else b


cdef inline word greater(word a, word b) noexcept nogil:
    return -lesser(-a, -b)


cdef inline word two_sum(word a, word b, word* error) noexcept nogil:
    """The rounded a + b; what was rounded off goes to `error`."""
    cdef word s = a + b
    cdef word t = s - a
    error[0] = (a - (s - t)) + (b - t)
    return s


cdef inline pair normalize(pair a) noexcept nogil:
    cdef pair c
    c.hi = a.hi + a.lo
    c.lo = a.lo - (c.hi - a.hi)
    return c


cdef inline pair negate(pair a) noexcept nogil:
    a.hi = -a.hi
    a.lo = -a.lo
    return a


cdef inline pair loose_add(pair a, pair b) noexcept nogil:
    """a + b, not normalized."""
    cdef pair c
    c.hi = two_sum(a.hi, b.hi, &c.lo)
    c.lo = a.lo + (b.lo + c.lo)
    return c


cdef inline pair loose_multiply(pair a, pair b) noexcept nogil:
    """a·b, not normalized."""
    cdef pair c
    c.hi = a.hi * b.hi
    c.lo = fused_add(a.lo, b.hi, fused_add(a.hi, b.lo, fused_add(a.hi, b.hi, -c.hi)))
    return c


cdef inline pair loose_multiply_add(pair a, pair b, pair c) noexcept nogil:
    """a·b + c, not normalized. The product's error is found along with that of the sum."""
    cdef pair d, part
    d.hi = c.hi + a.hi * b.hi
    part.hi = d.hi - c.hi
    part.lo = fused_add(a.lo, b.hi, fused_add(a.hi, b.lo, fused_add(a.hi, b.hi, -part.hi)))
    d.lo = c.lo + (part.lo + (c.hi - (d.hi - part.hi)))
    return d


cdef inline pair add(pair a, pair b) noexcept nogil:
    return normalize(loose_add(a, b))


cdef inline pair multiply(pair a, pair b) noexcept nogil:
    return normalize(loose_multiply(a, b))


cdef inline pair multiply_add(pair a, pair b, pair c) noexcept nogil:
    return add(c, loose_multiply(a, b))


cdef inline dd times(dd a, double power_of_two) noexcept nogil:
    return dd(a.hi * power_of_two, a.lo * power_of_two)


cdef inline double times_power(double a, int exponent) noexcept nogil:
    """`ldexp`, without the call where 2**exponent is a normal number."""
    cdef uint64_t bits = <uint64_t>(exponent + 1023) << 52
    return a * (<double*>&bits)[0] if -1023 < exponent < 1024 else ldexp(a, exponent)


cdef inline dd shifted(dd a, int exponent) noexcept nogil:
    return dd(times_power(a.hi, exponent), times_power(a.lo, exponent))


cdef inline int binade(double a) noexcept nogil:
    """The exponent of a normal number; for zero, one far below them all."""
    return <int>((<uint64_t*>&a)[0] >> 52 & 2047) - 1023 if a else -(1 << 20)


cdef inline dd reciprocal(dd a) noexcept nogil:
    cdef double y = 1 / a.hi
    return normalize(dd(y, y * (fma(-a.hi, y, 1) - a.lo * y)))


cdef inline dd divide(dd a, dd b) noexcept nogil:
    cdef double quotient = a.hi / b.hi
    return normalize(dd(quotient, multiply_add(dd(-quotient, 0), b, a).hi / b.hi))


cdef inline pair square_root(pair a) noexcept nogil:
    cdef pair c
    c.hi = root(a.hi)
    c.lo = (fused_add(-c.hi, c.hi, a.hi) + a.lo) / (c.hi + c.hi)
    return c


cdef inline pair inverse_root(pair a) noexcept nogil:
    """1/√a: one Newton step from the float64 value."""
    cdef pair y, t
    y.hi = constant(a.hi, 1) / root(a.hi)
    y.lo = constant(a.hi, 0)
    t = loose_multiply(loose_multiply(a, y), y)
    y.lo = constant(a.hi, 0.5) * y.hi * ((constant(a.hi, 1) - t.hi) - t.lo)
    return normalize(y)


cdef inline ddv spread(pair a) noexcept nogil:
    """A pair in every lane."""
    if pair is dd:
        return ddv(splat(a.hi), splat(a.lo))
    else:
        return a


cdef inline ddv keep(ddv a, vec unless_zero) noexcept nogil:
    return ddv(vkeep(a.hi, unless_zero), vkeep(a.lo, unless_zero))


cdef inline vec is_positive(vec a) noexcept nogil:
    """1 or 0 in each lane, and 0 for NaN."""
    return vkeep(splat(1), greater(a, splat(0)))


cdef inline vec load_rows(const double* rows, Py_ssize_t i, Py_ssize_t m) noexcept nogil:
    """A vector from row i on, of an array that is not padded."""
    return vload(rows + i) if i + LANES <= m else vload_first(rows + i, m - i)


cdef inline void save_rows(double* rows, Py_ssize_t i, Py_ssize_t m, vec values) noexcept nogil:
    if i + LANES <= m:
        vstore(rows + i, values)
    else:
        vstore_first(rows + i, values, m - i)


cdef inline void set_lane(ddv* a, Py_ssize_t i, dd value) noexcept nogil:
    (<double*>&a.hi)[i], (<double*>&a.lo)[i] = value.hi, value.lo


cdef inline vec is_zero_lane(vec a) noexcept nogil:
    return splat(1) - vkeep(splat(1), a)


cdef inline pair constant_pair(pair like, dd value) noexcept nogil:
    if pair is dd:
        return value
    else:
        return spread(value)


cdef inline void add_product(ddv* s, vec a, vec b) noexcept nogil:
    """s += a·b in four operations, for an s.hi that started at an offset σ ≥ 3·Σ|a·b|.

    The offset keeps successive sums within a factor of two, so their difference is exact and the
    second FMA recovers what the first rounded off. At the end, s.hi − σ is exact too.
    """
    cdef vec t = vfma(a, b, s.hi)
    s.lo = s.lo + vfma(a, b, s.hi - t)
    s.hi = t


cdef inline void add_long_product(ddv* s, vec a, ddv b) noexcept nogil:
    """The same for a pair b."""
    cdef vec t = vfma(a, b.hi, s.hi)
    s.lo = s.lo + vfma(a, b.lo, vfma(a, b.hi, s.hi - t))
    s.hi = t


cdef inline void add_pair_product(ddv* s, ddv a, ddv b) noexcept nogil:
    """The same for two pairs."""
    cdef vec t = vfma(a.hi, b.hi, s.hi)
    s.lo = s.lo + vfma(a.lo, b.hi, vfma(a.hi, b.lo, vfma(a.hi, b.hi, s.hi - t)))
    s.hi = t


cdef inline ddv above(vec offset, const ddv* s, Py_ssize_t chains) noexcept nogil:
    """The total of sums that started at one offset. Their high words add exactly."""
    cdef ddv total = ddv(s[0].hi - offset, s[0].lo)
    cdef Py_ssize_t u
    for u in range(1, chains):
        total = ddv(total.hi + (s[u].hi - offset), total.lo + s[u].lo)
    return total


cdef inline void add_words(word* total, word a, word b, word c) noexcept nogil:
    """Add a + b + c, of decreasing size, to a total of three words."""
    cdef word carry, first, second
    a = two_sum(total[0], a, &carry)
    b = two_sum(two_sum(total[1], b, &first), carry, &second)
    total[0] = two_sum(a, b, &total[1])
    total[2] = total[2] + (c + first + second)


cdef inline dd round_words(const double* total) noexcept nogil:
    cdef dd c
    c.hi = two_sum(total[0], total[1] + total[2], &c.lo)
    return c


cdef inline dd from_words(const double* entry, Py_ssize_t words) noexcept nogil:
    return round_words(entry) if words == 3 else dd(entry[0], entry[1] if words == 2 else 0)
