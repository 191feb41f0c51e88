# Early signs of a singular matrix with no gap. They change the route taken, never the rank.

cdef inline bint falls_steadily(const Factor* factor, double most, Py_ssize_t k) noexcept nogil:
    """Whether a float64 factor kept fewer than `most` columns, and lost the others with no gap.

    It sees singular values down to about 1e-6. If they keep falling, they are likely to pass the
    tolerance before the columns run out. The k responses must be few beside the rank.
    """
    return (
        not factor.contraction < SLOWEST_CONTRACTION and 0 < SEMINORMAL_PASSES * k < factor.n < most
    )


cdef int sample_spectrum(Workspace* memory, const Source* source) except -1 nogil:
    """The same for evenly spaced columns, at about a tenth of the cost of the whole.

    Most matrices are spared even that, as a few adjacent columns prove to be well-conditioned.
    Returns LOOKS_SINGULAR or DECLINED.
    """
    cdef Py_ssize_t count = (source.n + SAMPLE_STEP - 1) // SAMPLE_STEP
    cdef Factor factor
    if not factor_sample(memory, source, source.n // 2, 1, FIRST_SAMPLE_COLUMNS, &factor):
        return DECLINED
    if factor.n == FIRST_SAMPLE_COLUMNS and condition_of(&factor) < FIRST_SAMPLE_COND:
        return DECLINED
    if not factor_sample(memory, source, 0, SAMPLE_STEP, count, &factor):
        return DECLINED
    if falls_steadily(&factor, SAMPLE_KEPT_SHARE * count, source.k):
        return LOOKS_SINGULAR
    return DECLINED


cdef int factor_sample(
    Workspace* memory, const Source* source, Py_ssize_t first, Py_ssize_t step, Py_ssize_t count,
    Factor* out,
) except -1 nogil:
    """Factor some columns on at least twice as many evenly spaced rows; return if that was done."""
    cdef Py_ssize_t* columns = take_indices(memory, count)
    cdef Py_ssize_t j
    cdef Source thinned, sample
    cdef Summary summary
    for j in range(count):
        columns[j] = first + j * step
    if source.passes.thin(memory, source, max(1, source.m // (2 * count)), &thinned) != SOLVED:
        return False
    select_columns(memory, &thinned, columns, count, NULL, 0, &sample)
    if sample.passes.summarize(memory, &sample, 1, &summary) != SOLVED:
        return False
    factor_in_floats(
        memory, source.threads, summary.G, NULL, False, take_indices(memory, count), out
    )
    return True
