# The dual active-set method (Goldfarb and Idnani 1983), in double-double.
#
# Shape constraints put thousands of rows through one point, where a primal method stalls. This one
# starts from the free fit, enforces one violated constraint after another, and lets go of those
# whose multipliers fall to zero. The objective rises with each, so no set of constraints returns.
#
# With H the Hessian and B the normals of the q active constraints, it keeps K and a triangle S with
# KHKᵀ = I and KB = [S; 0]. Both change only by orthogonal transformations, so the optimality
# conditions hold to rounding even where B is singular to working precision, as for Gaussian bumps.

ctypedef struct Halfspace:
    # sign·(variable) ≤ limit, where the variables are x and then Nx.
    Py_ssize_t variable
    double sign, limit

ctypedef struct Proximal:
    # A term weight·‖x‖² in the objective. A dependent column gets this share of its square besides.
    double weight, share

ctypedef struct DualActiveSet:
    ConstraintRows* rows
    Py_ssize_t n, q, rank, equalities
    Proximal proximal
    dd* pivoted  # the pivoted Cholesky factor of a singular H
    Py_ssize_t* order  # of its columns
    dd* inverse_factor  # K for q = 0
    double inverse_norm  # its largest entry
    dd* K  # n × n, above a row of zeros
    dd* S  # (n + 1) × (n + 1). Its first q diagonal entries are held as reciprocals.
    Halfspace* active  # and behind them the one that is entering, whose column S has too
    dd* multipliers
    dd* shares  # of the active normals in the entering one
    dd* x
    dd* normal
    dd* spare
    double* lower  # The bounds of x, like the ceilings of the rows, are infinite while active.
    double* upper
    double noise  # in x
    double gradient_size  # about the largest that the gradient can be
    bint relaxed  # whether the ceilings allow for the rounding of the rows
    double work


cdef DualActiveSet* open_dual_active_set(
    Workspace* memory, ConstraintRows* rows, Py_ssize_t equalities,
) except NULL nogil:
    cdef DualActiveSet* dual = <DualActiveSet*>take_zeros(memory, sizeof(DualActiveSet))
    cdef Py_ssize_t n = rows.n
    dual.rows, dual.n, dual.equalities = rows, n, equalities
    dual.pivoted = take_pairs(memory, n * n)
    dual.order = take_indices(memory, n)
    dual.inverse_factor = take_pairs(memory, n * n)
    dual.K = <dd*>take_zeros(memory, (n + 1) * n * sizeof(dd))
    dual.S = take_pairs(memory, (n + 1) * (n + 1))
    dual.active = <Halfspace*>take(memory, (n + 1) * sizeof(Halfspace))
    dual.multipliers = take_pairs(memory, n + 1)
    dual.shares = take_pairs(memory, n + 1)
    dual.x = take_pairs(memory, n)
    dual.normal = take_pairs(memory, n)
    dual.spare = take_pairs(memory, n)
    dual.lower = take_doubles(memory, n)
    dual.upper = take_doubles(memory, n)
    return dual


cdef int factor_hessian(
    DualActiveSet* dual, const dd* G, const int* shifts, double tolerance, Proximal proximal,
) except -1 nogil:
    """Factor H, which is G with row and column j divided by 2**shifts[j].

    If it may be singular, a proximal term makes the objective strictly convex, and the factor
    of the independent columns is kept for `remove_null_slopes`.
    """
    cdef Py_ssize_t i, j, n = dual.n
    cdef dd* R = dual.S
    cdef Pivoting pivoting = Pivoting(dual.order, dual.lower, tolerance ** 2)
    for i in range(n):
        pivoting.order[i], pivoting.squares[i] = i, 1
        for j in range(n):
            R[i * n + j] = shifted(G[i * n + j], -shifts[i] - shifts[j])
    dual.rank, dual.proximal = n, proximal
    if proximal.weight:
        memcpy(dual.pivoted, R, n * n * sizeof(dd))
        dual.rank = factorize(dual.pivoted, n, n, n, &pivoting)
        for i in range(n):
            j = dual.order[i] * (n + 1)
            R[j] = add(R[j], dd(proximal.weight + (i >= dual.rank) * proximal.share * R[j].hi, 0))
    factorize(R, n, n, n, NULL)
    memset(dual.inverse_factor, 0, n * n * sizeof(dd))
    for i in range(n):
        dual.inverse_factor[i * n + i] = dd(1, 0)
    substitute(R, n, n, dual.inverse_factor, n, n, True)
    dual.inverse_norm = largest_entry(dual.inverse_factor, n * n)
    return 0


cdef int remove_null_slopes(DualActiveSet* dual, dd* descent) except -1 nogil:
    """Make the slopes those of columns that lie exactly in the span of the independent ones.

    What they miss is rounding, which the fit must not exploit.
    """
    cdef Py_ssize_t i, n = dual.n, rank = dual.rank
    cdef dd* c = dual.spare
    for i in range(n):
        c[i] = descent[dual.order[i]] if i < rank else dd(0, 0)
    substitute(dual.pivoted, rank, n, c, 1, 1, True)
    subtract_rows(c + rank, n - rank, c, 1, dual.pivoted + rank, n, rank)
    for i in range(rank, n):
        descent[dual.order[i]] = negate(c[i])
    return 0


cdef inline double* limit_of(DualActiveSet* dual, Halfspace constraint) noexcept nogil:
    """Where the search for violations finds sign·limit."""
    if constraint.variable >= dual.n:
        return dual.rows.ceilings + constraint.variable - dual.n
    return (dual.upper if constraint.sign > 0 else dual.lower) + constraint.variable


cdef void copy_normal(DualActiveSet* dual, Halfspace constraint, dd* out) noexcept nogil:
    if constraint.variable >= dual.n:
        copy_constraint_row(dual.rows, constraint.variable - dual.n, constraint.sign, out)
    else:
        memset(out, 0, dual.n * sizeof(dd))
        out[constraint.variable].hi = constraint.sign


cdef dd entering_excess(DualActiveSet* dual) noexcept nogil:
    """By how much x violates the entering constraint, once an inequality is given a margin.

    Where the feasible set has no interior, or next to none, rounding errors would leave it
    empty. A margin as large as they are keeps it open, and the multipliers bounded.
    """
    cdef Halfspace entering = dual.active[dual.q]
    cdef double margin = 0 if is_equality(dual, entering) else dual.noise / 2
    cdef dd value = dot_pairs(dual.normal, dual.x, dual.n)
    return add(add(value, dd(-entering.limit, 0)), dd(-margin, 0))


cdef bint find_violated(DualActiveSet* dual, bint resuming, Halfspace* worst) noexcept nogil:
    """Find the constraint that is farthest from holding, if that is more than noise."""
    cdef Py_ssize_t i, j
    cdef double above, below, distance = dual.noise
    for j in range(dual.n):
        above = (dual.x[j].hi - dual.upper[j]) + dual.x[j].lo
        below = (dual.lower[j] - dual.x[j].hi) - dual.x[j].lo
        if above > distance:
            worst[0], distance = Halfspace(j, 1, dual.upper[j]), above
        if below > distance:
            worst[0], distance = Halfspace(j, -1, -dual.lower[j]), below
    i = most_violated_row(dual.rows, dual.x, resuming, &distance)
    if i >= 0:
        worst[0] = Halfspace(dual.n + i, 1, dual.rows.ceilings[i])
    return distance > dual.noise


cdef void append_normal(DualActiveSet* dual) noexcept nogil:
    """Give S the column K·normal, with one reflection of the last rows of K to end it at q."""
    cdef Py_ssize_t i, n = dual.n, q = dual.q, first = 0, last = n
    cdef dd* d = dual.shares
    cdef dd* w = dual.spare
    cdef dd square, length, factor
    while first < last and dual.normal[first].hi == 0:
        first += 1
    while first < last and dual.normal[last - 1].hi == 0:
        last -= 1
    for i in range(n):
        d[i] = dot_pairs(dual.K + i * n + first, dual.normal + first, last - first)
    square, length = dot_pairs(d + q, d + q, n - q), dd(0, 0)
    if square.hi > SMALLEST_SQUARE:
        length = normalize(square_root(square))
        length = length if d[q].hi > 0 else negate(length)
        d[q] = add(d[q], length)
        memset(w, 0, n * sizeof(dd))
        subtract_rows(w, n, d + q, 1, dual.K + q * n, n, n - q)
        scale_row(w, n, negate(reciprocal(multiply(length, d[q]))))
        for i in range(q, n):
            subtract_rows(dual.K + i * n, n, d + i, 0, w, 0, 1)
    d[q] = negate(length)
    for i in range(q + 1):
        dual.S[i * (n + 1) + q] = d[i]


cdef void drop_constraint(DualActiveSet* dual, Py_ssize_t position) noexcept nogil:
    """Let go of an active constraint: remove its column, and rotate S back to a triangle."""
    cdef Py_ssize_t i, n = dual.n, ld = n + 1, q = dual.q, behind = q - position
    cdef Halfspace leaving = dual.active[position]
    cdef dd* S = dual.S
    cdef Rotation rotation
    limit_of(dual, leaving)[0] = leaving.sign * leaving.limit
    if leaving.variable >= n:
        forget_run(dual.rows, leaving.variable - n)
    memmove(dual.active + position, dual.active + position + 1, behind * sizeof(Halfspace))
    memmove(dual.multipliers + position, dual.multipliers + position + 1, behind * sizeof(dd))
    for i in range(q + 1):
        if position < i < q:
            S[i * ld + i] = reciprocal(S[i * ld + i])
        memmove(S + i * ld + position, S + i * ld + position + 1, behind * sizeof(dd))
    for i in range(position, q):
        if S[(i + 1) * ld + i].hi != 0:
            rotation = givens(S + i * ld + i, S[(i + 1) * ld + i])
            apply_rotation(rotation, S + i * ld + i + 1, S + (i + 1) * (ld + 1), q - i - 1)
            apply_rotation(rotation, dual.K + i * n, dual.K + (i + 1) * n, n)
        if i < q - 1:
            S[i * ld + i] = reciprocal(S[i * ld + i])
    dual.q -= 1


cdef Py_ssize_t first_to_leave(DualActiveSet* dual, double least_share) noexcept nogil:
    """The inequality whose multiplier the entering one's first takes to zero, or −1."""
    cdef Py_ssize_t i, leaving = -1
    cdef double ratio, least = INFINITY
    for i in range(dual.q):
        if dual.shares[i].hi > least_share and not is_equality(dual, dual.active[i]):
            ratio = dual.multipliers[i].hi / dual.shares[i].hi
            if ratio < least:
                leaving, least = i, ratio
    return leaving


cdef inline bint is_equality(DualActiveSet* dual, Halfspace constraint) noexcept nogil:
    return dual.n <= constraint.variable < dual.n + dual.equalities


cdef int find_shares(DualActiveSet* dual) except -1 nogil:
    cdef Py_ssize_t i
    for i in range(dual.q):
        dual.shares[i] = dual.S[i * (dual.n + 1) + dual.q]
    return substitute(dual.S, dual.q, dual.n + 1, dual.shares, 1, 1, False)


cdef int check_dependence(DualActiveSet* dual) noexcept nogil:
    """Judge an entering constraint that may be a combination of active ones which oppose it.

    If their limits contradict its own by more than the same combination of u·|N||x|, there is
    no solution (Farkas's lemma). A violation that is only the rounding of the data is no reason
    to move x, since it would have to move far. Returns INFEASIBLE, SOLVED if the constraint
    is to give way, and UNFINISHED if it has to be enforced.
    """
    cdef Py_ssize_t i, j, n = dual.n, q = dual.q
    cdef double weight = 1, share, own = 0, terms, remainder = 0
    cdef double pivot = fabs(dual.S[q * (n + 2)].hi), contradiction = -dual.active[q].limit
    cdef dd* row = dual.spare
    cdef double* rest = <double*>(dual.S + n * (n + 1))  # A row that S needs only the end of.
    for i in range(q):
        weight += fabs(dual.shares[i].hi)
    if first_to_leave(dual, CANCELLATION * weight) >= 0:
        return UNFINISHED
    if pivot > CANCELLATION * weight * largest_entry(dual.K + q * n, n):
        return UNFINISHED
    for j in range(n):
        rest[j] = dual.normal[j].hi
        own += fabs(rest[j] * dual.x[j].hi)
    terms = own
    for i in range(q):
        copy_normal(dual, dual.active[i], row)
        share = dual.shares[i].hi
        if share < 0 or is_equality(dual, dual.active[i]):
            contradiction += share * dual.active[i].limit
        for j in range(n):
            rest[j] -= share * row[j].hi
            terms += fabs(share * row[j].hi * dual.x[j].hi)
    for j in range(n):
        remainder = max(remainder, fabs(rest[j]))
    if entering_excess(dual).hi <= DATA_ROUNDING * own + dual.noise:
        return SOLVED
    if remainder > CANCELLATION * weight:
        return UNFINISHED
    if is_equality(dual, dual.active[q]):  # Its verdict waits for the size of the solution.
        return SOLVED
    if contradiction > DATA_ROUNDING * terms + dual.noise * weight:
        return INFEASIBLE
    if pivot > DUAL_NOISE * weight * dual.inverse_norm:
        return UNFINISHED
    return UNFINISHED if first_to_leave(dual, DUAL_NOISE * weight) >= 0 else SOLVED


cdef int enforce_constraint(DualActiveSet* dual, Halfspace entering) except -1 nogil:
    """Move x to the boundary of a violated constraint and make that active; return a status.

    With [s; α] its column of S, a multiplier t for it moves x by −tα times row q of K, lowers
    the violation by tα², and lowers the other multipliers by t·S⁻¹s. It grows until the
    constraint holds, and each one whose multiplier reaches zero on the way is dropped.
    """
    cdef Py_ssize_t q = dual.q, leaving, n = dual.n
    cdef dd pivot, step, limit, distance
    dual.active[q], dual.multipliers[q] = entering, dd(0, 0)
    copy_normal(dual, entering, dual.normal)
    append_normal(dual)
    find_shares(dual)
    cdef int status = check_dependence(dual)
    if status == SOLVED and not is_equality(dual, entering):
        if not dual.relaxed:
            return ILL_POSED
        limit_of(dual, entering)[0] += (
            2 * entering.sign * (entering_excess(dual).hi + dual.noise + U * fabs(entering.limit))
        )
    if status != UNFINISHED:
        return status
    cdef double most = INFINITY
    if not (dual.relaxed or is_equality(dual, entering)):
        most = HUGE_MULTIPLIER * (dual.gradient_size + largest_entry(dual.x, n))
    while True:
        q = dual.q
        pivot, leaving = dual.S[q * (n + 2)], first_to_leave(dual, 0)
        step = multiply(entering_excess(dual), reciprocal(multiply(pivot, pivot)))
        if leaving >= 0:
            limit = multiply(dual.multipliers[leaving], reciprocal(dual.shares[leaving]))
            if step.hi <= limit.hi:
                leaving = -1
            else:
                step = limit
        if not isfinite(step.hi):
            return UNFINISHED if dual.relaxed else ILL_POSED
        if step.hi > 0:
            subtract_rows(dual.multipliers, q, &step, 0, dual.shares, 0, 1)
            dual.multipliers[q] = add(dual.multipliers[q], step)
            if largest_entry(dual.multipliers, q + 1) > most:
                return ILL_POSED
            distance = multiply(step, pivot)
            subtract_rows(dual.x, n, &distance, 0, dual.K + q * n, 0, 1)
        poll(&dual.work, STEP_COST * n * n)
        if leaving < 0:
            break
        drop_constraint(dual, leaving)
        find_shares(dual)
    dual.S[q * (n + 2)] = reciprocal(pivot)
    if not is_equality(dual, entering):
        limit_of(dual, entering)[0] = entering.sign * INFINITY
    dual.q += 1
    return SOLVED


cdef int minimize_dual(DualActiveSet* dual, dd* descent) except -1 nogil:
    """Minimize from any x, at which minus the gradient is `descent`; return a status.

    The caller sets x, its bounds and the ceilings of the rows. Each step takes O(n²) operations
    and a pass over the rows. Errors in x are u² times the largest that it can be on the way.
    """
    cdef Py_ssize_t i, n = dual.n
    cdef int status = SOLVED
    cdef Halfspace entering
    cdef dd* c = dual.shares
    memcpy(dual.K, dual.inverse_factor, n * n * sizeof(dd))
    if dual.rank < n:
        remove_null_slopes(dual, descent)
    for i in range(n):
        c[i] = negate(dot_pairs(dual.K + i * n, descent, n))
    dual.q, dual.gradient_size = 0, largest_entry(c, n)
    dual.noise = DUAL_NOISE * dual.inverse_norm * dual.gradient_size
    subtract_rows(dual.x, n, c, 1, dual.K, n, n)
    for i in range(dual.equalities):
        entering = Halfspace(n + i, 1, dual.rows.ceilings[i])
        dual.rows.ceilings[i] = INFINITY
        copy_normal(dual, entering, dual.normal)
        dual.active[dual.q] = entering
        if entering_excess(dual).hi < 0:
            entering.sign, entering.limit = -1, -entering.limit
        status = enforce_constraint(dual, entering)
        if status != SOLVED:
            return status
    for i in range(STEPS_PER_VARIABLE * (n + 1) + dual.rows.count):
        dual.noise = max(dual.noise, DUAL_NOISE * largest_entry(dual.x, n))
        if not find_violated(dual, i > 0, &entering):
            return SOLVED
        status = enforce_constraint(dual, entering)
        if status != SOLVED:
            return status
        poll(&dual.work, dual.rows.count * n / LANES)
    return UNFINISHED


cdef void settle_dual_point(DualActiveSet* dual) noexcept nogil:
    """Clear the entries of x that are noise, and put those at or beyond a bound on it."""
    cdef Py_ssize_t i, j
    cdef Halfspace tight
    for j in range(dual.n):
        if fabs(dual.x[j].hi) <= dual.noise:
            dual.x[j] = dd(0, 0)
        if not dual.lower[j] < dual.x[j].hi < dual.upper[j]:
            dual.x[j] = dd(min(max(dual.x[j].hi, dual.lower[j]), dual.upper[j]), 0)
    for i in range(dual.q):
        tight = dual.active[i]
        if tight.variable < dual.n:
            j = tight.variable
            dual.x[j] = dd(dual.upper[j] if tight.sign > 0 else dual.lower[j], 0)


cdef double gain_from_margins(DualActiveSet* dual) noexcept nogil:
    """By how much the objective may be too low, since the rows hold only to rounding and noise."""
    cdef Py_ssize_t i, j
    cdef double gain = 0, terms, share = DATA_ROUNDING if dual.relaxed else U
    for i in range(dual.q):
        copy_normal(dual, dual.active[i], dual.normal)
        terms = 0
        for j in range(dual.n):
            terms += fabs(dual.normal[j].hi * dual.x[j].hi)
        gain += 2 * fabs(dual.multipliers[i].hi) * (share * terms + dual.noise)
    return gain


cdef inline double largest_entry(const dd* a, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t j
    cdef double most = 0
    for j in range(count):
        most = max(most, fabs(a[j].hi))
    return most
