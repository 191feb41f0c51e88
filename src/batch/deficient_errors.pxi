# Standard errors for σ = 1 of a fit below full rank, from its summary alone. A coefficient that the
# data does not determine gets NaN. A case that is not clear is left to the rows.

# Up to this κ, a summary shows the singular values and vectors as well as the rows would.
cdef const double CLEAR_SUMMARY_COND = 1e8


cdef bint find_deficient_errors(
    Workspace* memory, const Solved* solved, double* errors,
) except -1 nogil:
    """Set an error for each column; return False if the summary does not settle them."""
    if solved.dependence == TRUNCATED:
        return find_truncated_errors(memory, solved, errors)
    if solved.dependence != RELATED or has_faint_terms(solved):
        return False
    cdef const Relations* relations = &solved.relations
    cdef const double* lengths = inverse_row_norms(memory, &solved.factor)
    cdef Py_ssize_t i, d = relations.d
    for i in range(solved.n):
        errors[relations.order[i]] = NAN
        if i < solved.rank and is_zero(relations.W + i * d, d):
            errors[relations.order[i]] = lengths[i]
    return True


cdef bint has_faint_terms(const Solved* solved) noexcept nogil:
    """Whether a relation has a term so near the noise of a summary that the rows should decide."""
    cdef const Relations* relations = &solved.relations
    cdef Py_ssize_t i, j, r = relations.r, d = relations.d
    cdef double term, least = RANK_MARGIN * RANK_TOL / solved.factor.smallest
    for i in range(r):
        for j in range(d):
            term = fabs(relations.W[i * d + j].hi) * solved.factor.norms[i]
            if 0 < term < least * solved.norms[relations.order[r + j]]:
                return True
    return False


cdef bint find_truncated_errors(
    Workspace* memory, const Solved* solved, double* errors,
) except -1 nogil:
    """Without a gap, only its cosine with the null space shows whether a coefficient is determined.

    A fit from the rows compares that with a limit along each of some null vectors, whose lengths
    are from ½ to 1. A cosine that is so near the limit that their choice matters is not clear.
    """
    cdef Py_ssize_t i, j, n = solved.n, r = solved.rank
    cdef dd* inverse = <dd*>take_zeros(memory, r * r * sizeof(dd))
    cdef dd* root = take_pairs(memory, n * r)
    cdef double squares, limit, share = LEAST_NULL_SHARE
    cdef SVD svd
    invert_factor(memory, one_thread(), &solved.factor, inverse)
    expand(memory, one_thread(), solved, inverse, r, root)
    decompose(memory, solved.truncation.rows, True, &svd)
    for j in range(n):
        share = max(share, MISFIT_MARGIN * solved.truncation.misfit[j])
    for j in range(n):
        errors[j], squares = sqrt(dot_pairs(root + j * r, root + j * r, r).hi), 1
        for i in range(r):
            squares -= row_of(svd.right, i)[j] ** 2
        limit = min(share * errors[j] * solved.norms[j], NULL_COSINE)
        if not errors[j] * solved.norms[j] < CLEAR_SUMMARY_COND:
            return False
        if squares - n * SUBSPACE_ERROR > 4 * (n - r) * limit * limit:
            errors[j] = NAN
        elif squares + n * SUBSPACE_ERROR > limit * limit:
            return False
    return True
