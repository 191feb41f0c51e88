# The columns of the Jacobian that need no differences.
#
# Most models have an amplitude a, an offset c or both: f = a·g + c, where g depends on the other
# parameters. Their columns are then (f − c)/a and 1. Forward differences suggest that form, which
# is forgotten at any step that falls short of its forecast. Before central differences rely on it,
# one value of f has to confirm it to rounding.

ctypedef struct CurveColumn:
    # Its entries are (share·source − level·√w)·factor.
    const double* source
    double share, level, factor


cdef inline vec column_rows(CurveColumn column, vec roots, Py_ssize_t i) noexcept nogil:
    cdef vec kept = splat(column.share) * vload(column.source + i)
    return vfma(splat(-column.level), roots, kept) * splat(column.factor)


cdef inline bint is_inferred(const Curve* curve, Py_ssize_t j) noexcept nogil:
    return j == curve.amplitude or j == curve.offset


cdef inline void forget_linear_parameters(Curve* curve) noexcept nogil:
    curve.amplitude = curve.offset = -1


cdef inline CurveColumn offset_column(const Curve* curve, double scale) noexcept nogil:
    return CurveColumn(curve.values, 0, -1, scale)


cdef inline CurveColumn amplitude_column(
    const Curve* curve, Py_ssize_t j, double scale,
) noexcept nogil:
    cdef double level = curve.parameters[curve.offset].value if curve.offset >= 0 else 0
    return CurveColumn(curve.values, 1, level, scale / curve.parameters[j].value)


cdef inline CurveColumn scaled_column(const Curve* curve, Py_ssize_t j) noexcept nogil:
    if j == curve.offset:
        return offset_column(curve, curve.scales[j])
    if j == curve.amplitude:
        return amplitude_column(curve, j, curve.scales[j])
    return CurveColumn(curve.J + j * curve.settings.padded, 1, 0, curve.scales[j])


cdef void find_linear_parameters(Curve* curve) noexcept nogil:
    """Look for an offset and an amplitude among the measured columns."""
    cdef Py_ssize_t j, n = curve.settings.n
    for j in range(n):
        # At such a start an exponent or a rate may hide the true form of f.
        if not curve.has_moved and fabs(curve.parameters[j].value) in (0, 1):
            return
    for j in range(n):
        if curve.offset < 0 and j != curve.amplitude:
            if matches_column(curve, j, offset_column(curve, curve.scales[j])):
                curve.offset = j
    for j in range(n):
        if curve.amplitude < 0 and j != curve.offset:
            if matches_column(curve, j, amplitude_column(curve, j, curve.scales[j])):
                curve.amplitude = j


cdef bint matches_column(const Curve* curve, Py_ssize_t j, CurveColumn guess) noexcept nogil:
    """Whether a measured column is like the guess, when both are scaled to a 1-norm near 1."""
    cdef const double* column = curve.J + j * curve.settings.padded
    cdef vec entries, misses = splat(0), total = splat(0), scale = splat(curve.scales[j])
    cdef Py_ssize_t i
    for i from 0 <= i < curve.rows.m by LANES:
        entries = vload(column + i) * scale
        total = total + vabs(entries)
        misses = misses + vabs(entries - column_rows(guess, row_roots(curve.rows, i), i))
        if i % CURVE_BLOCK == 0 and not vsum(misses) <= LINEAR_MISMATCH:
            return False
    return vsum(misses) < LINEAR_MISMATCH * vsum(total)  # A column of zeros has no such scale.


cdef void scale_amplitude(Curve* curve) noexcept nogil:
    """Set the scale of its column at a new point, or forget it if f − c is mostly rounding."""
    cdef double norm = curve.norms.signal / fabs(curve.parameters[curve.amplitude].value)
    cdef double least = VISIBLE_SIGNAL * curve.norms.magnitude + DBL_MIN / U
    if curve.norms.signal > least and DBL_MIN < norm < DBL_MAX:
        curve.scales[curve.amplitude] = scale_for(norm)
    else:
        curve.amplitude = -1


cdef bint asks_linear_check(Curve* curve) noexcept nogil:
    """Move the amplitude and the offset at once, if their bounds leave room for that."""
    cdef Py_ssize_t j
    cdef const Parameter* p
    cdef double length
    reset_point(curve)
    for j in range(curve.settings.n):
        p = curve.parameters + j
        if is_inferred(curve, j):
            length = LINEAR_STEP * (
                fabs(p.value) if j == curve.amplitude else curve.norms.magnitude * curve.scales[j]
            )
            curve.point[j] += length if p.value + length <= p.upper else -length
            if not p.lower <= curve.point[j] != p.value:
                forget_linear_parameters(curve)
    return curve.amplitude >= 0 or curve.offset >= 0


cdef void take_linear_check(Curve* curve, const double* given) noexcept nogil:
    """Keep the inferred columns only if they account for the change in f."""
    cdef Py_ssize_t i, a = curve.amplitude, c = curve.offset
    cdef CurveColumn by_amplitude = offset_column(curve, 0), by_offset = offset_column(curve, 0)
    cdef CurveRows rows = curve.rows
    cdef const double* values = curve.values
    cdef vec miss, misses = splat(0)
    if a >= 0:
        by_amplitude = amplitude_column(curve, a, curve.point[a] - curve.parameters[a].value)
    if c >= 0:
        by_offset = offset_column(curve, curve.point[c] - curve.parameters[c].value)
    for i from 0 <= i < rows.m by LANES:
        miss = weighted_rows(rows, given, i) - vload(values + i)
        miss = miss - column_rows(by_amplitude, row_roots(rows, i), i)
        misses = misses + vabs(miss - column_rows(by_offset, row_roots(rows, i), i))
    if not vsum(misses) <= LINEAR_ROUNDINGS * U * (curve.norms.magnitude + curve.norms.signal):
        forget_linear_parameters(curve)


cdef void allow_for_amplitude(Curve* curve) noexcept nogil:
    """Correct the point of a Gauss–Newton step for the change in the amplitude.

    The step asks for a change a·Δg in f, but gets (a + Δa)·Δg.
    """
    cdef Py_ssize_t j
    cdef const Parameter* p = curve.parameters
    if curve.amplitude < 0:
        return
    cdef double share = p[curve.amplitude].value / curve.point[curve.amplitude]
    if not 0.5 < share < 2:
        return
    for j in range(curve.settings.n):
        if not (p[j].hold or is_inferred(curve, j)):
            curve.point[j] = within_bounds(p + j, p[j].value + share * p[j].z * p[j].unit)
