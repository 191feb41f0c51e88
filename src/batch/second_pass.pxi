# A second pass over the rows of suspect fits, which are taken in runs that have nearly one fit.
#
# Subtracting that fit from y changes no residual, but removes what dwarfed them. Dividing the
# inputs by the run's Cholesky factor R changes no fitted value, but leaves them well-conditioned in
# each of its sets. A batch fits what is left, z, and x is the run's fit plus R⁻¹z.

def reduce_runs(
    chunk, const Py_ssize_t[::1] starts, const double[:, :, ::1] fits, const uint8_t[::1] whitens,
    double[:, :, ::1] columns, double[:, :, :, ::1] factors,
):
    """Reduce run r, which is rows starts[r] to starts[r + 1] of a chunk, by fits[r].

    The result goes to the same rows of `columns`, which is (n + k) × m pairs. factors[r] gets an
    item that starts with R; that is the identity unless whitens[r] is set and the run has a factor.
    """
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef Py_ssize_t r, j, count, n = fits.shape[1], k = fits.shape[2], m = columns.shape[1]
    cdef Reader* reader = read(&scratch.memory, chunk, np.zeros(n + k, np.intc))
    cdef dd* fit = take_pairs(&scratch.memory, n * k)
    cdef dd* A
    cdef dd* R
    cdef Reader* unweighted = read(
        &scratch.memory, chunk._replace(weights=None), np.zeros(n + k, np.intc)
    )
    with nogil:
        for r in range(fits.shape[0]):
            A, count = <dd*>&columns[0, starts[r], 0], starts[r + 1] - starts[r]
            R = <dd*>&factors[r, 0, 0, 0]
            read_pairs(unweighted, starts[r], starts[r + 1], A, 1, m)
            for j in range(n * k):
                fit[j] = dd(fits[r, j // k, j % k], 0)
            subtract_matrix(A + n * m, m, k, count, fit, 1, k, A, m, n)
            if whitens[r] and factor_rows(reader, starts[r], starts[r + 1], n, R):
                substitute(R, n, n + k, A, count, m, True)
                continue
            memset(R, 0, n * (n + k) * sizeof(dd))
            for j in range(n):
                R[j * (n + k + 1)] = dd(1, 0)


cdef bint factor_rows(
    Reader* reader, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t n, dd* item,
) except -1 nogil:
    """Overwrite an item with the factor of some rows; return False if they have none."""
    cdef Py_ssize_t j
    summarize_item(reader, start, stop, n, item)
    factorize(item, n, n, reader.columns, NULL)
    for j in range(n):
        if not isfinite(item[j * (reader.columns + 1)].hi):
            return False
    return True


def adopt_second_fits(
    estimates, second_estimates, const Py_ssize_t[::1] chosen, const Py_ssize_t[::1] runs,
    const double[:, :, ::1] fits, const double[:, :, :, ::1] factors, Py_ssize_t start,
    Py_ssize_t stop,
):
    """Refine set chosen[s], of run runs[s], by the second fit s; or else give it a rank of −1."""
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef EstimatesView first = view_estimates(estimates), second = view_estimates(second_estimates)
    cdef Py_ssize_t s, j, target, n = first.n, k = first.k
    cdef dd* X = take_pairs(&scratch.memory, n * k)
    cdef double* params
    cdef bint is_precise, is_inexact
    with nogil:
        for s in range(start, stop):
            target, params = chosen[s], first.params + chosen[s] * n * k
            is_precise = restores_digits(&first, target, &second, s)
            is_inexact = first.doubts[target] & INEXACT and not is_precise
            if is_inexact or not settles_rss(&first, target, &second, s):
                first.ranks[target] = -1
                continue
            adopt_sigma(&first, target, &second, s)
            for j in range(n * k):
                X[j] = dd(second.params[s * n * k + j], second.corrections[s * n * k + j])
            substitute(<dd*>&factors[runs[s], 0, 0, 0], n, n + k, X, k, k, False)
            for j in range(n * k):
                X[j] = add(X[j], dd(fits[runs[s], j // k, j % k], 0))
                if is_precise:
                    params[j] = X[j].hi
                first.corrections[target * n * k + j] = add(X[j], dd(-params[j], 0)).hi


cdef bint settles_rss(
    const EstimatesView* first, Py_ssize_t target, const EstimatesView* second, Py_ssize_t s,
) noexcept nogil:
    """Whether a second fit has the rank of the first, and residuals that are clear or zero."""
    cdef Py_ssize_t c
    cdef double noise
    for c in range(first.k):
        noise = statistic(second, NOISE, s)[c]
        if noise > sqrt(LOCAL_RSS_ERROR) * statistic(second, SIGMA, s)[c]:
            if noise > EXACT_FIT_NOISE * statistic(first, NOISE, target)[c]:
                return False
    return second.ranks[s] == first.ranks[target]


cdef bint restores_digits(
    const EstimatesView* first, Py_ssize_t target, const EstimatesView* second, Py_ssize_t s,
) noexcept nogil:
    """Whether the coefficients from a second fit are unique, and likely to be right.

    Let σ and σ′ be the least singular values before and after the division by R. Its rounding moves
    A by about ε/σ′, and so x by that times (‖x‖ + ‖r‖/σ)/σ (Wedin 1973). With the scale of the
    second fit for ‖r‖, this covers the error of that fit too.
    """
    cdef Py_ssize_t c
    cdef double size, error, smallest = statistic(first, SMALLEST, target)[0]
    cdef double change = LIKELY_SUMMARY_ERROR / statistic(second, SMALLEST, s)[0]
    for c in range(first.k):
        size = statistic(first, SIZE, target)[c]
        error = change * (size + statistic(second, SCALE, s)[c] / smallest) / smallest
        if not error <= LOCAL_PARAMS_ERROR * size:
            return False
    return first.ranks[target] == first.n


cdef void adopt_sigma(
    EstimatesView* first, Py_ssize_t target, const EstimatesView* second, Py_ssize_t s,
) noexcept nogil:
    """Take σ from a second fit, or zero if noise hides it there too; rescale the errors to it."""
    cdef Py_ssize_t c, j
    cdef double sigma, noise, used
    for c in range(first.k):
        sigma, noise = statistic(second, SIGMA, s)[c], statistic(first, NOISE, target)[c]
        if sigma <= max(statistic(second, NOISE, s)[c], U * noise):
            sigma = 0
        used = max(statistic(first, SIGMA, target)[c], noise)
        for j in range(first.n):
            first.stderr[(target * first.n + j) * first.k + c] *= sigma / (used or 1)
        statistic(first, SIGMA, target)[c] = sigma
