# The Jacobian of a curve by differences, one value of f at a time and never outside the bounds.
#
# Forward differences serve far from the minimum. Central ones search for a length that is long
# enough to show and short enough not to bend. The size of a parameter says little about that: it
# may be zero, or a date. The functions that take values return whether the Jacobian is complete.

cdef inline double natural_length(const Parameter* p) noexcept nogil:
    """The change in a parameter over which f is thought to bend."""
    return p.stretch * (fabs(p.value) if p.value else 1)


cdef inline bint is_faint(const Curve* curve, double rise) noexcept nogil:
    return rise < curve.settings.central_step / 64 * curve.norms.magnitude


cdef inline bint keeps_given_column(const Curve* curve, Py_ssize_t j) noexcept nogil:
    """At an exact fit, a faint derivative may be all rounding, which only a difference can tell."""
    if not curve.settings.has_jacobian:
        return False
    if not curve.settings.iterates or curve.norms.misfit > CLEAR_RISE * value_rounding(curve):
        return True
    return not is_faint(curve, fabs(curve.parameters[j].value) / curve.scales[j])


cdef bint start_column(Curve* curve, Py_ssize_t j) noexcept nogil:
    """Ask for the first value of the next column from j on."""
    cdef const CurveSettings* settings = curve.settings
    cdef Parameter* p = curve.parameters + j
    cdef double length
    while j < settings.n:
        if p.lower == p.upper:
            if not settings.has_jacobian:
                memset(curve.J + j * settings.padded, 0, settings.padded * sizeof(double))
                curve.scales[j] = 1
        elif not (is_inferred(curve, j) or keeps_given_column(curve, j)):
            break
        j, p = j + 1, p + 1
    reset_point(curve)
    if j == settings.n:
        return True
    memset(&curve.difference, 0, sizeof(Difference))
    curve.difference.column = j
    if curve.central:
        # A stretch that has grown belongs to a value near zero, which may since have been left.
        p.stretch = min(p.stretch, 1)
        curve.difference.length = settings.central_step * natural_length(p)
        ask_first_side(curve)
        return False
    length = settings.forward_step * natural_length(p)
    length = length if p.value + length <= p.upper else -length
    curve.point[j] = within_bounds(p, p.value + length)
    curve.stage = AT_FORWARD
    return False


cdef bint take_forward(Curve* curve, const double* given) noexcept nogil:
    cdef Py_ssize_t i, j = curve.difference.column
    cdef double* column = curve.J + j * curve.settings.padded
    cdef double offset = curve.point[j] - curve.parameters[j].value
    cdef double usual = curve.settings.forward_step * curve.norms.magnitude
    cdef CurveRows rows = curve.rows
    cdef const double* values = curve.values
    cdef vec slope, total = splat(0), inverse = splat(1 / offset)
    for i from 0 <= i < rows.m by LANES:
        slope = (weighted_rows(rows, given, i) - vload(values + i)) * inverse
        put_rows(rows, column + i, slope)
        total = total + vabs(slope)
    if not usual / FORWARD_RANGE < vsum(total) * fabs(offset) < usual * FORWARD_RANGE:
        curve.central = True
        start_column(curve, j)
        curve.central = False
        return False
    curve.scales[j] = scale_for(vsum(total))
    return start_column(curve, j + 1)


cdef void ask_first_side(Curve* curve) noexcept nogil:
    """Choose a point on each side, or two on one side if a bound is in the way."""
    cdef Difference* d = &curve.difference
    cdef const Parameter* p = curve.parameters + d.column
    cdef double above = p.upper - p.value, below = p.value - p.lower
    d.length = max(d.length, 4 * DBL_EPSILON * fabs(p.value))
    if min(above, below) >= d.length:
        d.first, d.second = -d.length, d.length
    else:
        d.second = min(2 * d.length, above) if above >= below else -min(2 * d.length, below)
        d.first = d.second / 2
    curve.point[d.column] = within_bounds(p, p.value + d.first)
    d.first, curve.stage = curve.point[d.column] - p.value, AT_FIRST_SIDE


cdef void take_first_side(Curve* curve, const double* given) noexcept nogil:
    cdef Difference* d = &curve.difference
    cdef const Parameter* p = curve.parameters + d.column
    store_rows(curve.rows, given, curve.other)
    curve.point[d.column] = within_bounds(p, p.value + d.second)
    d.second, curve.stage = curve.point[d.column] - p.value, AT_SECOND_SIDE


cdef bint take_second_side(Curve* curve, const double* given) noexcept nogil:
    """Set the column to the slope of the parabola through the three points, and judge it."""
    cdef const CurveSettings* settings = curve.settings
    cdef Difference* d = &curve.difference
    cdef Parameter* p = curve.parameters + d.column
    cdef double* column = curve.J + d.column * settings.padded
    cdef double span = d.second - d.first
    cdef vec over_first = splat(1 / d.first), over_second = splat(1 / d.second)
    cdef vec share = splat(d.first / span), slopes = splat(0), bends = splat(0), slope, change
    cdef Py_ssize_t i
    cdef CurveRows rows = curve.rows
    cdef const double* values = curve.values
    cdef const double* first_side = curve.other
    for i from 0 <= i < rows.m by LANES:
        slope = (vload(first_side + i) - vload(values + i)) * over_first
        change = (weighted_rows(rows, given, i) - vload(values + i)) * over_second - slope
        slope = slope - share * change
        put_rows(rows, column + i, slope)
        slopes, bends = slopes + vabs(slope), bends + vabs(change)
    cdef double rise = vsum(slopes) * fabs(span)
    cdef double bend = vsum(bends) * fabs(d.first / span * d.second)
    if not d.is_final and changes_length(curve, rise, bend):
        ask_first_side(curve)
        return False
    curve.scales[d.column] = scale_for(vsum(slopes))
    if shows_no_slope(curve, rise, bend):
        memset(column, 0, settings.padded * sizeof(double))
        curve.scales[d.column], p.stretch = 1, 1
    elif not d.is_final:
        p.stretch *= d.length / (settings.central_step * natural_length(p))
    if is_faint(curve, rise) or settings.has_jacobian:
        p.column_error = value_rounding(curve) / rise
    return start_column(curve, d.column + 1)


cdef inline double value_rounding(const Curve* curve) noexcept nogil:
    """A bound on the 1-norm of the rounding errors in the values."""
    return curve.settings.roundoff * curve.norms.magnitude + DBL_MIN


cdef inline bint is_straight(const Curve* curve, double rise, double bend) noexcept nogil:
    return isfinite(rise) and bend <= curve.settings.central_step * rise + 8 * value_rounding(curve)


cdef bint shows_no_slope(const Curve* curve, double rise, double bend) noexcept nogil:
    cdef const Difference* d = &curve.difference
    if d.has_grown and d.tries == DIFFERENCE_TRIES and not is_straight(curve, rise, bend):
        return True
    if rise <= CLEAR_RISE * value_rounding(curve):
        return rise <= LEAST_RISE * value_rounding(curve) or 4 * bend > rise
    return bend > rise


cdef bint changes_length(Curve* curve, double rise, double bend) noexcept nogil:
    """Shorten a difference that bends, or lengthen one that hardly shows."""
    cdef Difference* d = &curve.difference
    cdef double shortest = 32 * DBL_EPSILON * fabs(curve.parameters[d.column].value)
    d.tries += 1
    if d.last_bend and not bend < d.last_bend * rise:  # Noise has taken over, so go back.
        curve.noise = max(curve.noise, d.last_bend)
        d.length, d.is_final = d.last_length, True
        return True
    if d.tries == DIFFERENCE_TRIES:
        return False
    if not is_straight(curve, rise, bend) and d.length > shortest:
        d.last_length, d.has_shrunk = d.length, True
        d.length /= 2 if rise < 8 * CLEAR_RISE * value_rounding(curve) else 8
        d.last_bend = bend / rise if bend < NOISY_BEND * rise else 0
        return True
    if is_faint(curve, rise) and not d.has_shrunk and fabs(d.second) > d.length / 2:
        d.length, d.has_grown = 64 * d.length, True
        if not rise and d.tries > PATIENT_TRIES:
            d.length = min(times_power(d.length, 8 * (d.tries - PATIENT_TRIES)), DBL_MAX / 1024)
        return True
    return False
