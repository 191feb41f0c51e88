# Early signs of how a matrix is conditioned, from a sample that costs a few percent of its Gram
# matrix. They change the route taken, never the rank.

ctypedef struct Sample:
    # Some columns on evenly spaced rows, and their float64 factor.
    Source source
    Summary summary
    Factor factor
    Py_ssize_t* kept
    Py_ssize_t nonzero  # the columns that are not zero on those rows
    double cond  # that of the kept columns, less what having few rows adds to it


cdef inline bint falls_steadily(const Factor* factor, double most, Py_ssize_t k) noexcept nogil:
    """Whether a float64 factor kept fewer than `most` columns, and lost the others with no gap.

    It sees singular values down to about 1e-6. If they keep falling, they are likely to pass the
    tolerance before the columns run out. The k responses must be few beside the rank.
    """
    return (
        not factor.contraction < SLOWEST_CONTRACTION and 0 < SEMINORMAL_PASSES * k < factor.n < most
    )


cdef int forecast_condition(
    Workspace* memory, const Problem* problem, const Source* source,
) except -1 nogil:
    """Return LOOKS_EASY, LOOKS_ILL or LOOKS_SINGULAR, or DECLINED if nothing is to be said."""
    cdef double ratio = ROW_SAMPLE_RATIO if is_large(source) else SMALL_ROW_SAMPLE_RATIO
    if source.m >= ratio * source.n:
        return forecast_from_rows(memory, problem, source)
    return forecast_from_columns(memory, problem, source)


cdef int forecast_from_rows(
    Workspace* memory, const Problem* problem, const Source* source,
) except -1 nogil:
    """Factor all the columns, which shows even a single one that nearly depends on others."""
    cdef Py_ssize_t n = source.n, rows = max(2 * n, min(8 * n, source.m // (2 * ROW_SAMPLE_RATIO)))
    cdef Sample sample
    if not factor_sample(memory, problem, source, 0, 1, n, rows, &sample):
        return DECLINED
    if falls_steadily(&sample.factor, KEPT_SHARE * sample.nonzero, source.k):
        return LOOKS_SINGULAR
    if is_too_ill(problem, source, &sample, sample.cond):
        return LOOKS_ILL
    if sample.factor.n < sample.nonzero and not dropped_are_dependent(memory, problem, &sample):
        return LOOKS_ILL
    if singles_pay(problem, source, sample.cond, sample.nonzero - sample.factor.n):
        return LOOKS_EASY
    return DECLINED


cdef int forecast_from_columns(
    Workspace* memory, const Problem* problem, const Source* source,
) except -1 nogil:
    """Factor a few adjacent columns, as those of kernels are much alike, and then every third."""
    cdef Py_ssize_t n = source.n, adjacent = min(<Py_ssize_t>ADJACENT_COLUMNS, n // SAMPLE_STEP)
    cdef Py_ssize_t count = (n + SAMPLE_STEP - 1) // SAMPLE_STEP
    cdef Sample sample
    if not is_large(source):
        adjacent = min(adjacent, max(<Py_ssize_t>FEW_ADJACENT_COLUMNS, n // ADJACENT_SHARE))
    if not factor_sample(memory, problem, source, n // 2, 1, adjacent, 2 * adjacent, &sample):
        return DECLINED
    cdef double cond = sample.cond
    cdef bint looks_plain = sample.factor.n == adjacent and cond < PLAIN_SAMPLE_COND
    if looks_plain and not (is_large(source) and source.m >= COLUMN_SAMPLE_RATIO * n):
        if extrapolate_condition(&sample, n) < SUSPECT_COND:
            return DECLINED
    if not factor_sample(memory, problem, source, 0, SAMPLE_STEP, count, 2 * count, &sample):
        return DECLINED
    if falls_steadily(&sample.factor, SAMPLE_KEPT_SHARE * sample.nonzero, source.k):
        if tries_lu(problem, source) and minor_is_regular(memory, problem, source):
            return DECLINED
        return LOOKS_SINGULAR
    cond = max(cond, extrapolate_condition(&sample, n))
    if is_too_ill(problem, source, &sample, cond):
        return LOOKS_ILL
    cond *= sqrt(SAMPLE_STEP) * random_condition(source.m, n)
    count = SAMPLE_STEP * (sample.nonzero - sample.factor.n)
    return LOOKS_EASY if singles_pay(problem, source, cond, count) else DECLINED


cdef int minor_is_regular(
    Workspace* memory, const Problem* problem, const Source* source,
) except -1 nogil:
    """Whether LU serves for every third row and column of a square matrix, at 1/27 of the cost.

    The singular values of a cubic or Matérn kernel fall at first as those of a Gaussian do, and
    level off only below what the normal equations can see.
    """
    cdef Py_ssize_t j
    cdef Source thinned, minor
    cdef Solved solved
    if source.passes.thin(memory, source, SAMPLE_STEP, &thinned) != SOLVED:
        return False
    cdef Py_ssize_t* columns = take_indices(memory, thinned.m)
    for j in range(thinned.m):
        columns[j] = j * SAMPLE_STEP
    select_columns(memory, &thinned, columns, thinned.m, NULL, 0, &minor)
    if by_lu(memory, problem, &minor, &solved) != SOLVED:
        return False
    return condition_of(&solved.factor) < REGULAR_MINOR_COND


cdef inline bint is_too_ill(
    const Problem* problem, const Source* source, const Sample* sample, double cond,
) noexcept nogil:
    """Whether a precise factor is all but sure to be quicker. A wrong yes costs more than a no."""
    return (
        2 * sample.factor.n < sample.nonzero
        or not floats_still_pay(problem, source, cond / FORECAST_MARGIN)
    )


cdef inline double random_condition(double m, double n) noexcept nogil:
    """The condition number of an m × n matrix of independent entries (Bai and Yin 1993)."""
    return (sqrt(m) + sqrt(n)) / (sqrt(m) - sqrt(n)) if m > n else INFINITY


cdef inline double extrapolate_condition(const Sample* sample, double n) noexcept nogil:
    """The κ of n columns, if those that were left out go on as the sample's last half does."""
    return sample.cond * fall_of_pivots(sample) ** (FALLS_PER_SAMPLE * (n / sample.source.n - 1))


cdef double fall_of_pivots(const Sample* sample) noexcept nogil:
    """The mean ratio of the pivots in the second quarter of a sample to those in the last.

    Pivot j of independent entries in m rows is √(1 − j/m), which does not count as a fall.
    """
    cdef Matrix R = sample.factor.triangle
    cdef Py_ssize_t j, quarter = R.rows // 4, m = sample.source.m
    cdef double total = 0, ratio
    for j in range(R.rows - quarter, R.rows):
        ratio = row_of(R, j - 2 * quarter)[j - 2 * quarter] / row_of(R, j)[j]
        total += log(ratio * sqrt(max(m - j, 1) / <double>max(m - j + 2 * quarter, 1)))
    return max(1, exp(total / max(quarter, 1)))


cdef int few_columns_may_move(
    Workspace* memory, const Problem* problem, const Source* source, double* cond,
) except -1 nogil:
    """Whether few variables are likely to leave their bounds, judging by evenly spaced columns.

    Those must have much in common. They must also be ill-conditioned, or mostly be pressed against
    bounds at zero by the one response. `cond` gets their κ.
    """
    cdef Py_ssize_t j, held = 0, count = BOUNDED_SAMPLE_COLUMNS, step = source.n // count
    cdef const Constraints* bounds = problem.constraints
    cdef double slope
    cdef Sample sample
    if not factor_sample(memory, problem, source, 0, step, count, 2 * count, &sample, 1):
        return False
    if 2 * sample.nonzero <= count or 4 * sample.factor.largest ** 2 < sample.factor.n:
        return False
    cond[0] = sample.cond if sample.factor.n == sample.nonzero else INFINITY
    for j in range(count):
        slope = gram_entry(sample.summary.G, j, count).hi
        held += bounds.upper[j * step] <= 0 if slope > 0 else bounds.lower[j * step] >= 0
    return cond[0] >= FEW_COLUMNS_COND or held >= HELD_SHARE * count


cdef int factor_sample(
    Workspace* memory, const Problem* problem, const Source* source, Py_ssize_t first,
    Py_ssize_t step, Py_ssize_t count, Py_ssize_t rows, Sample* out, Py_ssize_t k=0,
) except -1 nogil:
    """Factor some columns on at least so many rows, with k responses; return whether it worked."""
    cdef Py_ssize_t* columns = take_indices(memory, count)
    cdef Py_ssize_t j, spacing = max(1, source.m // max(rows, 1))
    cdef Source thinned
    cdef dd* ridge = take_pairs(memory, count) if problem.ridge else NULL
    cdef const dd* penalty
    spacing -= 1 if spacing % 2 == 0 else 0  # Data often repeats after an even number of rows.
    if count == 0 or source.passes.thin(memory, source, spacing, &thinned) != SOLVED:
        return False
    for j in range(count):
        columns[j] = first + j * step
        if ridge:
            ridge[j] = dd(problem.ridge[columns[j]].hi / spacing, 0)
    select_columns(memory, &thinned, columns, count, NULL, k, &out.source)
    if out.source.passes.summarize(memory, &out.source, 1, &out.summary) != SOLVED:
        return False
    scale_penalty(memory, &out.summary, ridge, count, &penalty)
    out.kept, out.nonzero = take_indices(memory, count), 0
    factor_in_floats(memory, source.threads, &out.summary, penalty, False, out.kept, &out.factor)
    for j in range(count):
        out.nonzero += out.summary.squares[j].hi > 0 or (ridge != NULL and ridge[j].hi > 0)
    out.cond = max(1, condition_of(&out.factor) / random_condition(thinned.m, out.factor.n))
    return out.factor.n > 0


cdef int dropped_are_dependent(
    Workspace* memory, const Problem* problem, const Sample* sample,
) except -1 nogil:
    """Whether the first few columns that a sample's factor dropped depend exactly on the others.

    A float64 factor cannot tell that from a misfit of 1e-6, but refinement on the sample can.
    """
    if problem.ridge:
        return False
    cdef Py_ssize_t j, n = sample.source.n, r = sample.factor.n, count = 0
    cdef Py_ssize_t* order = take_indices(memory, n)
    cdef const dd* squares = sample.summary.squares
    cdef Source regressions
    cdef Summary part
    cdef Estimate fits
    cdef Equations equations
    list_kept_first(memory, sample.kept, r, n, order)
    for j in range(r, n):
        if squares[order[j]].hi > 0 and count < TESTED_COLUMNS:
            order[r + count] = order[j]
            count += 1
    select_columns(memory, &sample.source, order, r, order + r, count, &regressions)
    select_entries(memory, &sample.summary, order, r, r + count, &part)
    equations = Equations(&regressions, part.exponents, &sample.factor, NULL, NULL, 0)
    estimate_from_summary(memory, &equations, &part, &fits)
    refine(memory, &equations, &fits)
    cdef double tolerance = RANK_MARGIN * greatest_tolerance(problem.tolerance, 1)
    for j in range(count):
        if fits.quality[j].rss > tolerance * tolerance * squares[order[r + j]].hi:
            return False
    return True
