# The one loop that minimizes a robust loss, by reweighting.
#
# It never fits anything itself. It hands out weights, and is given the values of the least-squares
# fit under them. The functions that take those values return whether another fit is wanted.

cdef int open_robust_fit(
    Workspace* memory, const LossSettings* settings, const double* y, const double* weights,
    RobustFit* fit,
) except -1 nogil:
    cdef Py_ssize_t i, padded = round_up(settings.m, LANES)
    cdef vec roots, count = splat(0)
    fit.settings, fit.y, fit.roots = settings, y, take_doubles(memory, padded)
    fit.fitted = take_doubles(memory, padded)
    fit.last_fit = <double*>take_zeros(memory, padded * sizeof(double))
    fit.last_move = <double*>take_zeros(memory, padded * sizeof(double))
    for i in range(padded):
        fit.roots[i] = i < settings.m
    for i from 0 <= i < padded by LANES:
        roots = vsqrt(load_rows(weights, i, settings.m)) if weights else vload(fit.roots + i)
        vstore(fit.roots + i, roots)
        count = count + is_positive(roots)
    fit.count = <Py_ssize_t>vsum(count)
    fit.scale = fit.last_change = fit.last_squares = NAN
    fit.noise, fit.steps, fit.strikes, fit.converged, fit.collapsed = 0, 0, 0, False, False
    # A loss that redescends would drop the good rows too, if they all began beyond its scale.
    fit.is_led = redescends(settings.shape) and settings.scale != 0
    examine_responses(fit)
    return 0


cdef bint take_first_fit(RobustFit* fit, const double* fitted) noexcept nogil:
    cdef Py_ssize_t i
    cdef vec rows, zeros = splat(0)
    for i from 0 <= i < fit.settings.m by LANES:
        rows = load_rows(fitted, i, fit.settings.m)
        vstore(fit.fitted + i, rows)
        zeros = vfma(weighted_size(fit, i, rows), splat(0), zeros)
    return vsum(zeros) == 0


cdef bint choose_weights(RobustFit* fit, double* weights) noexcept nogil:
    """Set the scale and the weights of the next fit, or return False if the scale has collapsed."""
    cdef const LossSettings* settings = fit.settings
    cdef Symptoms symptoms
    measure_residuals(fit, fit.fitted)
    if settings.scale:
        fit.scale = settings.scale
    else:
        fit.scale = max(present_quantile(fit, settings.sizes, 0.5) / NORMAL_MAD, fit.rounding)
        symptoms = find_symptoms(fit)
        fit.collapsed = symptoms.missed or symptoms.flat
        fit.strikes = fit.strikes + 1 if fit.collapsed else 0
        fit.is_led = symptoms.starved and redescends(settings.shape)
        if symptoms.flat or fit.strikes >= COLLAPSE_STEPS:
            return False
    cdef LossShape shape = HUBER if fit.is_led else settings.shape
    set_weights(fit, shape, inverse_unit(fit, shape), weights)
    return True


cdef bint take_refit(RobustFit* fit, const double* weights, const double* fitted) noexcept nogil:
    """Judge the step to the fit under these weights, and move there or beyond."""
    cdef const LossSettings* settings = fit.settings
    cdef Py_ssize_t i, m = settings.m
    cdef vec weight, rows, move, inverse = splat(1 / max(fit.scale, DBL_MIN))
    cdef vec largest = splat(0), squares = splat(0), both = splat(0), kept = splat(0)
    for i from 0 <= i < m by LANES:
        weight, rows = load_rows(weights, i, m), load_rows(fitted, i, m)
        # This is NaN unless the fit is finite, and zero if no row has any weight.
        kept = kept + vfma(weighted_size(fit, i, rows), splat(0), is_positive(weight))
        # A row that has lost its weight counts for as little here.
        move = vkeep(vsqrt(weight) * (rows - vload(fit.fitted + i)), weight)
        largest, move = greater(vabs(move), largest), move * inverse
        squares, both = vfma(move, move, squares), vfma(move, vload(fit.last_move + i), both)
        vstore(fit.last_move + i, move)
    if not vsum(kept) > 0:
        return False

    cdef double change = largest_lane(largest)
    cdef bint is_done = has_come_to_rest(fit, change)
    if fit.is_led and settings.scale:
        fit.is_led = not (
            is_done or change <= LEADING_CHANGE * fit.scale or fit.steps >= MOST_LEADING
        )
        is_done, change = False, NAN  # It says nothing about the rate under the other loss.
    cdef bint may_jump = change < SETTLED_CHANGE * fit.scale and fit.steps < JUMPING_STEPS
    cdef bint has_jumped = move_on(fit, fitted, may_jump and not is_done, vsum(squares), vsum(both))
    fit.last_change, fit.steps = NAN if has_jumped else change, fit.steps + 1
    fit.converged = is_done and not fit.collapsed
    return not is_done and fit.steps < MOST_REWEIGHTINGS


cdef bint has_come_to_rest(const RobustFit* fit, double change) noexcept nogil:
    """Whether little change is forecast to remain, or a small one has ceased to shrink."""
    cdef double last = fit.last_change, rate = change / (last - change) if change < last else 1
    cdef double blur = max(fit.rounding, fit.noise)
    if change >= last and change <= STALLED_CHANGE * fit.scale + 64 * blur:
        return True
    cdef double forecast = change * min(max(rate, 1 / RATE_RANGE), RATE_RANGE)
    return forecast <= fit.settings.remaining * fit.scale + blur


cdef bint move_on(
    RobustFit* fit, const double* fitted, bint may_jump, double squares, double both,
) noexcept nogil:
    """Go to the new fit, or jump to where the last two steps point; return whether it jumped.

    Reweighting takes ψ/z for the curvature ψ′, and so falls short by about the ratio of their
    means. The lengthened steps get Anderson's acceleration, of depth one. `squares` and `both` are
    the products of this move with itself and with the last.
    """
    cdef Py_ssize_t i, m = fit.settings.m
    cdef double share = (both - squares) / (fit.last_squares - 2 * both + squares)
    cdef bint jumps = may_jump and squares < fit.last_squares and fabs(share) < LONGEST_JUMP
    cdef vec rows, ahead, excess = splat(fit.relaxation - 1)
    for i from 0 <= i < m by LANES:
        rows = load_rows(fitted, i, m)
        ahead = vfma(excess, rows - vload(fit.fitted + i), rows)
        if jumps:
            rows = vfma(splat(share), ahead - vload(fit.last_fit + i), ahead)
        vstore(fit.fitted + i, rows)
        vstore(fit.last_fit + i, ahead)
    fit.last_squares = squares
    return jumps


cdef int find_pseudo_observations(Workspace* memory, RobustFit* fit, double* out) except -1 nogil:
    """Responses whose least-squares fit is the robust one, with Huber's first covariance.

    They are the fitted values plus K·ψ/mean(ψ′), where K = 1 + (p/m)·var(ψ′)/mean(ψ′)².
    If the median has missed the noise in the signal, that term is enlarged to match it.
    """
    cdef const LossSettings* settings = fit.settings
    cdef Py_ssize_t i, m = settings.m
    cdef vec z, weight, slope, present, pull, inverse = splat(inverse_unit(fit, settings.shape))
    cdef vec slopes = splat(0), slope_squares = splat(0), pull_squares = splat(0), inside = splat(0)
    measure_residuals(fit, fit.fitted)
    for i from 0 <= i < m by LANES:
        z, present = vload(settings.sizes + i) * inverse, vload(fit.roots + i)
        weight = loss_weight(settings.shape, z)
        slope = vkeep(loss_slope(settings.shape, z, weight), present)
        save_rows(out, i, m, weight * (load_rows(fit.y, i, m) - vload(fit.fitted + i)))
        slopes, slope_squares = slopes + slope, vfma(slope, slope, slope_squares)
        pull = vkeep(weight * z, weight)
        pull_squares = vfma(pull, pull, pull_squares)
        inside = inside + vkeep(is_positive(splat(1) - z), present)

    cdef double mean = vsum(slopes) / fit.count, sigma, signal
    cdef double spread = vsum(slope_squares) / fit.count / (mean * mean) - 1
    cdef double factor = (1 + spread * fit.parameters / fit.count) / mean
    if not mean > 0 or isnan(fit.scale):
        factor = NAN
    elif not settings.scale:
        sigma = sqrt(vsum(pull_squares) / (fit.count - fit.parameters)) * factor / lane(inverse, 0)
        signal = signal_noise(memory, fit)
        factor *= signal / sigma if signal > UNEVEN_NOISE * sigma else 1
    elif redescends(settings.shape) and vsum(inside) <= min(fit.parameters, fit.count - 1):
        factor = NAN  # Any fit can pass through as many rows as it has parameters.
    for i from 0 <= i < m by LANES:
        pull = splat(factor) * load_rows(out, i, m)
        save_rows(out, i, m, vkeep(vload(fit.fitted + i) + pull, vload(fit.roots + i)))
    return 0
