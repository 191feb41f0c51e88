# From a factored problem to its solution in the user's units.

cdef inline int finish_primal(
    Workspace* memory, const Problem* problem, const Source* source, Result* result,
) except -1 nogil:
    """Complete a result whose `solved` holds the factor of A itself; return a status."""
    cdef const Solved* solved = &result.solved
    cdef Py_ssize_t c, k = solved.basic.k
    cdef int status = SOLVED
    result.rank, result.X, result.scaled_rss = solved.rank, solved.basic.X, take_doubles(memory, k)
    result.cond = condition_of(&solved.factor) if solved.rank else 1
    for c in range(k):
        result.scaled_rss[c] = solved.basic.quality[c].rss
    if solved.dependence != FULL_RANK:
        status = finish_deficient(memory, problem, source, result)
    return report(result) if status == SOLVED and result.x else status


cdef int finish_deficient(
    Workspace* memory, const Problem* problem, const Source* source, Result* result,
) except -1 nogil:
    """Find the solutions of least norm, and measure their rss again if that could have moved."""
    cdef const Solved* solved = &result.solved
    cdef Py_ssize_t c, k = solved.basic.k
    cdef double misfit = 1 if source.m < source.n else total_misfit(solved)
    cdef bint moved = False
    if solved.rank and result.route != KNOWN_FACTOR:
        if check_weights(memory, problem, source, solved.rank, misfit, result) != SOLVED:
            return STIFF_WEIGHTS
    result.X = take_pairs(memory, solved.n * k)
    expand(memory, source.threads, solved, solved.basic.X, k, result.X)
    if solved.dependence == RELATED:
        for c in range(k):
            moved |= moves_fit(
                &solved.relations, solved.norms, result.X + c, k, result.scaled_rss[c]
            )
    if moved:
        source.passes.rss(memory, source, solved.exponents, result.X, result.scaled_rss)
    return SOLVED


cdef double solution_error(const Solved* solved, Py_ssize_t c, double size) noexcept nogil:
    """Bound ‖x − x*‖ with unit columns, for the solution of least norm, which has this `size`."""
    cdef const Quality* basic = solved.basic.quality + c
    if solved.dependence == NO_COLUMNS:
        return 0
    if solved.dependence == RELATED:
        return least_norm_error(
            basic, size, solved.factor.smallest, solved.relations.error, total_misfit(solved)
        )
    if solved.dependence == TRUNCATED and not solved.truncation.is_least_norm:
        return INFINITY
    return basic.error / solved.factor.smallest


cdef int report(Result* result) noexcept nogil:
    cdef const Solved* solved = &result.solved
    cdef Py_ssize_t c, n = solved.n, k = solved.basic.k
    cdef double size, lost
    cdef int exponent
    for c in range(k):
        exponent, size = solved.exponents[n + c], solved.basic.quality[c].size
        if solved.dependence != FULL_RANK:
            size = unit_length(result.X + c, n, k, solved.norms)
        lost = unscale(
            result.X + c, n, k, exponent, solved.exponents, solved.norms, result.x + c, k
        )
        if lost < 0:
            return OVERFLOWED
        result.rss[c] = times_power(result.scaled_rss[c], 2 * exponent)
        result.rel_error[c] = relative_error(solution_error(solved, c, size) + lost, size)
    return SOLVED


cdef inline double unscale(
    const dd* scaled, Py_ssize_t n, Py_ssize_t step, int exponent, const int* exponents,
    const double* norms, double* x, Py_ssize_t x_step,
) noexcept nogil:
    """Set x[j] to scaled[j]·2**(exponent − exponents[j]), where null `exponents` are zero.

    Returns the scaled length of what is lost to underflow, or −1 if an entry overflows.
    """
    cdef Py_ssize_t j
    cdef double entry, lost = 0
    cdef int shift
    if not exponents and abs(exponent) < RESCALE_BITS:  # Nothing that matters can underflow.
        entry = times_power(1, exponent)
        for j in range(n):
            x[j * x_step] = scaled[j * step].hi * entry + 0.0
        return 0
    for j in range(n):
        shift = exponent - exponents[j] if exponents else exponent
        x[j * x_step] = entry = times_power(scaled[j * step].hi, shift) + 0.0
        if not DBL_MIN <= fabs(entry) <= DBL_MAX:
            if not isfinite(entry):
                return -1
            if scaled[j * step].hi != 0:
                lost = hypot(lost, (scaled[j * step].hi - times_power(entry, -shift)) * norms[j])
    return lost
