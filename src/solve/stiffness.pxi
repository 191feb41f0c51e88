# Weights so unequal that they hide what the light rows determine.
#
# One row of weight 1e40 makes the weighted columns parallel to 1e-20. The rank rule then discards
# directions that the data fixes perfectly well, and no factor of the normal matrix can recover them
# (Björck 1996, section 4.4). Such weights stand for equality constraints, which the error suggests.

cdef int check_weights(
    Workspace* memory, const Problem* problem, const Source* source, Py_ssize_t rank, double misfit,
    Result* result,
) except -1 nogil:
    """Return STIFF_WEIGHTS if the rows have more than this `rank` once their weights are equal.

    In an ill-conditioned matrix, ordinary weights move some singular values across the tolerance,
    so only one from far above it counts. This takes another pass, but only below full rank and if
    the roots of the weights differ by as much as a gap. Equal weights multiply the `misfit` of the
    dependent unit columns by at most that ratio, so exact relations need no check.
    """
    if problem.trusts_weights or not source.weighted or rank >= min(source.m, source.n):
        return SOLVED
    source.passes.weight_range(memory, source, &result.lightest, &result.heaviest)
    cdef double ratio = sqrt(result.heaviest) / sqrt(result.lightest)
    if source.noise:  # The ratio is that of a weight matrix's diagonal, and bounds nothing.
        misfit = 1
    if not has_gap(ratio, 1) or (misfit + EXACT_ZERO) * ratio < problem.tolerance.relative:
        return SOLVED

    cdef Workspace mark = memory[0]
    cdef Source equal
    cdef Summary summary
    cdef Pivoted pivoted
    cdef SVD svd
    cdef double largest
    source.passes.equalize(memory, source, &equal)
    if source.m < source.n:
        measure(memory, &equal, 0, &summary)
        pivot_rows(memory, &equal, &summary, 0, &pivoted)
    else:
        equal.passes.summarize(memory, &equal, 2, &summary)
        pivot_summary(memory, &summary, NULL, &pivoted)
    result.rank = rank
    result.unweighted_rank = count_rank(
        memory, pivoted.T, pivoted.order, problem.tolerance, &svd, &largest
    )
    cdef bint is_hidden = result.unweighted_rank > rank and svd.values[rank] > HIDDEN_TOLERANCES
    rewind(memory, mark)
    return STIFF_WEIGHTS if is_hidden else SOLVED
