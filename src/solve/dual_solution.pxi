# The solutions of a wide problem, once its m × m equations are factored.

cdef int* scale_responses(
    Workspace* memory, const dd* b, Py_ssize_t m, Py_ssize_t k, const int* exponents, dd* out,
) except NULL nogil:
    """Divide row i by 2**exponents[i], and each column by a power that brings it near 1.

    Returns those powers.
    """
    cdef int* shifts = take_ints(memory, k)
    cdef Py_ssize_t i, c
    for c in range(k):
        shifts[c] = binade(0)
        for i in range(m):
            if b[i * k + c].hi != 0:
                shifts[c] = max(shifts[c], ilogb(b[i * k + c].hi) + 1 - exponents[i])
        for i in range(m):
            out[i * k + c] = shifted(b[i * k + c], -exponents[i] - shifts[c])
    return shifts


cdef int solve_dual_system(
    Workspace* memory, const DualSystem* system, Result* result,
) except -1 nogil:
    cdef Workspace mark = memory[0]
    cdef const Solved* solved = system.solved
    cdef Py_ssize_t c, m = system.m, n = system.n, k = system.k, r = solved.rank
    if k == 0:
        return SOLVED
    cdef dd* linear = take_pairs(memory, m * k)
    cdef dd* Y = take_pairs(memory, r * k)
    cdef dd* X = take_pairs(memory, k * n)  # a row for each response
    cdef double* errors = take_doubles(memory, k)
    cdef double* inexact = <double*>take_zeros(memory, k * sizeof(double))
    cdef int* shifts = scale_responses(memory, system.b, m, k, solved.exponents, linear)
    memset(result.rss, 0, k * sizeof(double))
    if solved.dependence == RELATED:
        linear = project_responses(memory, system, linear, shifts, result.rss, inexact)

    cdef Equations equations
    cdef Source kept
    select_kept(memory, solved, &system.transposed, 0, &kept, &equations)
    equations.linear, equations.accuracy = linear, system.accuracy
    solve_normal_equations(memory, &equations, k, Y, errors)
    negate_all(Y, r * k)
    equations.source.passes.residuals(memory, equations.source, equations.exponents, Y, k, X)

    cdef const double* lengths = result.lengths.relative
    cdef double lost, size, energy, error
    cdef int status = SOLVED
    for c in range(k):
        if system.column_weights:
            multiply_each(X + c * n, system.column_weights, n)
        if system.slack:
            result.rss[c] = dual_rss(system, Y + c, shifts[c])
        lost = unscale(X + c * n, n, 1, shifts[c], NULL, lengths, result.x + c, k)
        size = unit_length(X + c * n, n, 1, lengths)
        if lost < 0 or not size < LARGEST_SQUARE ** 2:
            status = OVERFLOWED if lost < 0 else DECLINED
        energy = sqrt(fabs(column_dot(Y + c, linear + c, r, k).hi))
        error = dual_error(errors[c] + inexact[c], energy, m, condition_of(&solved.factor))
        result.rel_error[c] = relative_error(error + lost, size)
    rewind(memory, mark)
    return status


cdef inline void multiply_each(dd* x, const dd* factors, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(n):
        x[j] = multiply(x[j], factors[j])


cdef double dual_rss(const DualSystem* system, const dd* y, int shift) noexcept nogil:
    """Under ridge the residual is slack·y, which has no cancellation."""
    cdef Py_ssize_t i
    cdef double residual, total = 0
    for i in range(system.m):
        residual = y[i * system.k].hi * system.slack[i].hi
        residual = times_power(residual, shift - system.solved.exponents[i])
        total += residual * residual * system.weights[i].hi
    return total


cdef dd* project_responses(
    Workspace* memory, const DualSystem* system, const dd* b, const int* shifts, double* rss,
    double* errors,
) except NULL nogil:
    """The part of the scaled b that dependent rows allow, on the kept rows; with rss and error.

    Every row is a known combination B of the kept ones, so this is a tall fit of b to B.
    """
    cdef const Solved* solved = system.solved
    cdef const Relations* relations = &solved.relations
    cdef Py_ssize_t i, j, c, m = system.m, k = system.k, r = relations.r, d = relations.d
    cdef dd* B = <dd*>take_zeros(memory, m * r * sizeof(dd))
    cdef dd* weights = take_pairs(memory, m)
    cdef int top = solved.exponents[0]
    for j in range(r):
        B[relations.order[j] * r + j] = dd(1, 0)
    for i in range(d):
        copy_pairs(B + relations.order[r + i] * r, 1, relations.W + i, d, r, 1)
    for i in range(m):
        top = max(top, solved.exponents[i])
    for i in range(m):
        weights[i] = shifted(system.weights[i], 2 * (solved.exponents[i] - top))

    cdef Problem problem = plain_problem(uniform_tolerance(RANK_TOL, 0))
    cdef Source source
    cdef Result fit
    problem.needs_factor = problem.trusts_weights = True
    system.transposed.passes.create(memory, &system.transposed, B, b, weights, m, r, k, &source)
    clear_result(&fit)
    solve_problem(memory, &problem, &source, &fit)

    cdef const int* exponents = fit.solved.exponents
    cdef double size, misfit = total_misfit(solved) + relations.error
    for c in range(k):
        size = fit.solved.basic.quality[c].size or 1
        errors[c] = solution_error(&fit.solved, c, size) / size
        errors[c] += misfit * (1 + sqrt(fit.scaled_rss[c]) / size)
        errors[c] *= 2 * condition_of(&solved.factor) * fit.cond
        rss[c] = times_power(fit.scaled_rss[c], 2 * (exponents[r + c] + shifts[c] + top))
        for j in range(r):
            fit.X[j * k + c] = shifted(fit.X[j * k + c], exponents[r + c] - exponents[j])
    return fit.X


cdef int remove_constants(Workspace* memory, DualSystem* system, double* constants) except -1 nogil:
    """Take from each response the constant whose removal leaves the least objective.

    That is where y sums to zero. Returns False if a constant would add to the rank, as it does
    unless it obeys every relation between the rows.
    """
    cdef Workspace mark = memory[0]
    cdef Py_ssize_t i, c, m = system.m, k = system.k, ld = k + 1
    cdef dd* total = <dd*>take_zeros(memory, k * sizeof(dd))
    cdef dd* B = take_pairs(memory, m * ld)  # the responses less their constants, and ones
    cdef dd* scaled = take_pairs(memory, m * ld)
    cdef dd* linear = scaled
    cdef dd* Y = take_pairs(memory, m * ld)
    cdef double* errors = take_doubles(memory, ld)
    cdef double* rss = take_doubles(memory, ld)
    cdef Py_ssize_t r = system.solved.rank
    cdef DualSystem with_ones = system[0]
    cdef Equations equations
    cdef Source kept
    cdef int* shifts
    cdef dd summed, step
    cdef double lightest = INFINITY
    cdef bint cancelled = True
    with_ones.k = ld
    for i in range(m):
        lightest = lesser(lightest, system.weights[i].hi)
    select_kept(memory, system.solved, &system.transposed, 0, &kept, &equations)
    for _ in range(INTERCEPT_ROUNDS):
        for i in range(m):
            for c in range(k):
                B[i * ld + c] = add(system.b[i * k + c], negate(total[c]))
            B[i * ld + k] = dd(1, 0)
        shifts = scale_responses(memory, B, m, ld, system.solved.exponents, scaled)
        if system.solved.dependence == RELATED:
            linear = project_responses(memory, &with_ones, scaled, shifts, rss, errors)
            if not rss[k] / lightest < LEAST_RANK_TOL ** 2:
                return False
        equations.linear, equations.accuracy = linear, system.accuracy
        solve_normal_equations(memory, &equations, ld, Y, errors)
        cancelled = False
        for c in range(k):
            summed = column_dot(linear + k, Y + c, r, ld)
            step = divide(summed, column_dot(linear + k, Y + k, r, ld))
            total[c] = add(total[c], shifted(step, shifts[c] - shifts[k]))
            cancelled |= step.hi * summed.hi > 0.99 * column_dot(linear + c, Y + c, r, ld).hi
        if not cancelled:
            break
    for c in range(k):
        constants[c] = total[c].hi
        for i in range(m):
            system.b[i * k + c] = add(system.b[i * k + c], negate(total[c]))
    rewind(memory, mark)
    return True
