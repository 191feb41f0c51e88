# Whether the median residual measures the noise that matters to a robust fit.
#
# It does not on a dark background, or with responses that are mostly zero. The share of outliers
# does not tell that from a good fit with many of them; where they lie does. The functions here
# expect the sizes of the fit's residuals.

ctypedef struct Symptoms:
    bint starved  # Most rows where the fit rises are outliers by this scale.
    bint missed  # That holds even without those which are fitted but for rounding.
    bint flat  # The fit is one repeated response, and calls all others outliers.


cdef void examine_responses(RobustFit* fit) noexcept nogil:
    """Find the rounding of y, and the response that most rows have, if any."""
    cdef Py_ssize_t i, m = fit.settings.m
    cdef double* sizes = fit.settings.sizes
    cdef double middle = present_quantile(fit, fit.y, 0.5), typical
    cdef vec y, nonzero = splat(0), ties = splat(0)
    for i from 0 <= i < m by LANES:
        y = load_rows(fit.y, i, m)
        vstore(sizes + i, weighted_size(fit, i, y))
        nonzero = nonzero + is_positive(vload(sizes + i))
        ties = ties + vkeep(is_zero_lane(y - splat(middle)), vload(fit.roots + i))
    fit.usual = middle if 2 * vsum(ties) > fit.count else NAN
    typical = present_quantile(fit, sizes, 0.5)
    if not typical and vsum(nonzero):
        typical = find_quantile(sizes, sizes, m, <Py_ssize_t>vsum(nonzero), 0.5, fit.settings.work)
    fit.rounding = 4 * U * typical / NORMAL_MAD


cdef double measure_rises(const RobustFit* fit) noexcept nogil:
    """Find how far the fit departs from its median, and return the most."""
    cdef vec rise, highest = splat(0), middle = splat(present_quantile(fit, fit.fitted, 0.5))
    cdef Py_ssize_t i
    for i from 0 <= i < fit.settings.m by LANES:
        rise = weighted_size(fit, i, vload(fit.fitted + i) - middle)
        vstore(fit.settings.rises + i, rise)
        highest = greater(rise, highest)
    return largest_lane(highest)


cdef Symptoms find_symptoms(const RobustFit* fit) noexcept nogil:
    """Each stage follows only if the fit may still have a symptom."""
    cdef const LossSettings* settings = fit.settings
    cdef double limit = FAR_SCALES * fit.scale, few = max(fit.parameters, <Py_ssize_t>FEW_ROWS)
    cdef vec rising, far = splat(0), risen = splat(0)
    cdef Py_ssize_t i
    for i from 0 <= i < settings.m by LANES:
        far = far + is_positive(vload(settings.sizes + i) - splat(limit))
    if vsum(far) <= few and isnan(fit.usual):
        return Symptoms(False, False, False)

    cdef double level = max(limit, BACKGROUND_RISE * measure_rises(fit))
    far = splat(0)
    for i from 0 <= i < settings.m by LANES:
        rising = is_positive(vload(settings.rises + i) - splat(level))
        risen = risen + rising
        far = vfma(rising, is_positive(vload(settings.sizes + i) - splat(limit)), far)
    cdef double allowed = max(vsum(risen) / 2, few)
    if vsum(far) <= allowed and isnan(fit.usual):
        return Symptoms(False, False, False)

    cdef Py_ssize_t missed = 0, others_near = 0, others_rising = 0, others_missed = 0
    cdef bint is_missed
    for i in range(settings.m):
        is_missed = settings.sizes[i] > max(
            limit, EXACT_SHARE * settings.rises[i] + 64 * U * fit.roots[i] * fabs(fit.fitted[i])
        )
        missed += is_missed and settings.rises[i] > level
        if fit.roots[i] and fit.y[i] != fit.usual:
            others_near += not settings.sizes[i] > limit
            others_rising += settings.rises[i] > level
            others_missed += is_missed
    cdef bint is_flat = (
        not isnan(fit.usual) and vsum(risen) <= few and others_near <= others_rising
        and others_missed > (FEW_OUTLIERS * fit.count if fit.usual else 0)
    )
    return Symptoms(vsum(far) > allowed, missed > allowed, is_flat)


cdef double signal_noise(Workspace* memory, const RobustFit* fit) except? -1 nogil:
    """The deviation of the noise where the fit rises, or 0 if it seems even.

    Counts are the usual case. The median residual then belongs to the background, while most
    parameters are determined by the few rows of the signal, so errors that rest on it would be far
    too small. The estimate is a median of the sizes, with each row weighted by its rise.
    """
    cdef double* rises = fit.settings.rises
    cdef vec rise, total = splat(0), squares = splat(0), highest = splat(measure_rises(fit))
    cdef Py_ssize_t i, m = fit.settings.m
    for i from 0 <= i < m by LANES:
        rise = vload(rises + i) / highest
        vstore(rises + i, rise)
        total, squares = total + rise, vfma(rise, rise, squares)
    cdef double signal_rows = vsum(total) ** 2 / vsum(squares)
    if not (signal_rows < SIGNAL_SHARE * fit.count and noise_grows_with_rise(fit)):
        return 0

    cdef Workspace mark = memory[0]
    cdef double* entries = take_doubles(memory, 2 * m)
    for i in range(m):
        entries[2 * i], entries[2 * i + 1] = fit.settings.sizes[i], rises[i]
    qsort(entries, m, 2 * sizeof(double), compare_sizes)
    # The fit passes through about as many of these rows as it has parameters. They are skipped.
    cdef double left = vsum(total) * min((1 + fit.parameters / signal_rows) / 2, HIGHEST_QUANTILE)
    for i in range(m):
        left -= entries[2 * i + 1]
        if left <= 0:
            break
    cdef double noise = entries[2 * i] / NORMAL_MAD
    rewind(memory, mark)
    return noise


cdef int compare_sizes(const void* a, const void* b) noexcept nogil:
    return ((<double*>a)[0] > (<double*>b)[0]) - ((<double*>a)[0] < (<double*>b)[0])


cdef bint noise_grows_with_rise(const RobustFit* fit) noexcept nogil:
    """A score test for a trend in the variance of the residuals."""
    cdef double a, b, mean_a = 0, mean_b = 0, aa = 0, ab = 0, bb = 0
    cdef Py_ssize_t i
    for i in range(fit.settings.m):
        mean_a += sqrt(fit.settings.rises[i])
        mean_b += limited_square(fit, i)
    mean_a, mean_b = mean_a / fit.count, mean_b / fit.count
    for i in range(fit.settings.m):
        if fit.roots[i]:
            a, b = sqrt(fit.settings.rises[i]) - mean_a, limited_square(fit, i) - mean_b
            aa, ab, bb = aa + a * a, ab + a * b, bb + b * b
    return ab > TREND_EVIDENCE * sqrt(aa * bb / fit.count)


cdef inline double limited_square(const RobustFit* fit, Py_ssize_t i) noexcept nogil:
    return min(fit.settings.sizes[i] / fit.scale, MOST_SCORE) ** 2
