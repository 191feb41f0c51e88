# The primal active-set method on a tableau, in double-double (Lawson and Hanson 1974, with the
# reduced gradients of Murtagh and Saunders 1978).
#
# Slots are free or fixed. Each step minimizes over the free ones until a variable meets a bound;
# at a minimum, a fixed slot whose gradient leads inward is freed. The Cholesky factor R of the free
# slots' Hessian is updated, not recomputed. A slot that would make R singular stays fixed, which is
# safe in least squares: where there is no curvature there is no slope.

cdef enum:
    FIXED, FREE, REFUSED


ctypedef struct ActiveSet:
    Tableau tableau
    dd* G  # symmetric, with its diagonal between 1 and 4, or zero
    double* norms
    dd* descent  # minus the objective's gradient, shared out among all n + p variables
    dd* reduced  # the same by slot, with the basic variables following
    double* lengths  # by slot: how far a unit step takes x
    double* priorities  # If not null, they replace 1/lengths in the choice of a slot.
    signed char* state
    Py_ssize_t* free
    Py_ssize_t f
    dd* R
    dd* blocks  # room for `reduce_hessian`
    Py_ssize_t* rows  # likewise
    dd* u  # by position in `free`
    dd* by_slot
    dd* direction  # by variable
    dd* product  # by variable
    double smallest, largest  # singular values; the former is 0 below full rank
    double tolerance  # Singular values below it count as zero.
    double epsilon  # the relative error of G
    double noise  # in `descent`
    bint resuming  # whether the tableau and R are left from this very problem
    bint is_updated  # whether R has changed since it was factored
    double least_gain  # A gain in the energy norm below it is rounding.
    bint truncated  # whether the rank tolerance alone keeps x from a lower objective


cdef int open_active_set(
    ActiveSet* primal, Workspace* memory, Py_ssize_t n, Py_ssize_t most_rows,
) except -1 nogil:
    open_tableau(&primal.tableau, memory, n, most_rows)
    primal.G = take_pairs(memory, n * n)
    primal.norms = take_doubles(memory, n)
    primal.descent = take_pairs(memory, n + most_rows)
    primal.reduced = take_pairs(memory, n)
    primal.lengths = take_doubles(memory, n)
    primal.state = <signed char*>take(memory, n)
    primal.free = take_indices(memory, n)
    primal.R = take_pairs(memory, n * n)
    primal.blocks = take_pairs(memory, 3 * min(most_rows, n) * n)
    primal.rows = take_indices(memory, most_rows)
    primal.u = take_pairs(memory, n + 1)
    primal.by_slot = take_pairs(memory, n)
    primal.direction = take_pairs(memory, n + most_rows)
    primal.product = take_pairs(memory, n + most_rows)
    return 0


cdef void reduce_to_slots(ActiveSet* primal, const dd* by_variable, dd* out) noexcept nogil:
    """Carry a gradient from the variables to the slots."""
    cdef Tableau* tableau = &primal.tableau
    cdef Py_ssize_t i, j
    cdef dd share
    for j in range(tableau.n):
        out[j] = by_variable[tableau.variable[j]]
    for i in range(tableau.p):
        share = negate(by_variable[tableau.basic[i]])
        if share.hi != 0:
            subtract_rows(out, tableau.n, &share, 0, tableau.T + i * tableau.n, 0, 1)


cdef double expand_step(ActiveSet* primal, Py_ssize_t count) noexcept nogil:
    """Set `direction` to the step u of the first free slots; return its length in x."""
    cdef Tableau* tableau = &primal.tableau
    cdef Py_ssize_t i, j, n = tableau.n
    memset(primal.by_slot, 0, n * sizeof(dd))
    for i in range(count):
        primal.by_slot[primal.free[i]] = primal.u[i]
    for j in range(n):
        primal.direction[tableau.variable[j]] = primal.by_slot[j]
    for i in range(tableau.p):
        primal.direction[tableau.basic[i]] = dot_pairs(tableau.T + i * n, primal.by_slot, n)
    return scaled_length(primal, primal.direction)


cdef double scaled_length(ActiveSet* primal, const dd* x) noexcept nogil:
    cdef Tableau* tableau = &primal.tableau
    cdef double total = 0
    cdef Py_ssize_t j
    for j in range(tableau.n):
        total += (x[j].hi * primal.norms[j]) ** 2
    return sqrt(total)


cdef inline double length_of_x(ActiveSet* primal) noexcept nogil:
    return scaled_length(primal, primal.tableau.value)


cdef double distance_from(ActiveSet* primal, const dd* origin) noexcept nogil:
    """‖x − origin‖, with the difference left in `direction`."""
    cdef Tableau* tableau = &primal.tableau
    cdef Py_ssize_t j
    for j in range(tableau.n):
        primal.direction[j] = add(tableau.value[j], negate(origin[j]))
    return scaled_length(primal, primal.direction)


cdef void subtract_curvature(ActiveSet* primal, const dd* x, dd* out) noexcept nogil:
    """out −= Gx."""
    cdef Tableau* tableau = &primal.tableau
    cdef Py_ssize_t j, first = 0, n = tableau.n
    if n <= PANEL:  # Skipping zeros pays only in long rows.
        subtract_rows(out, n, x, 1, primal.G, n, n)
        return
    for j in range(n + 1):
        if j == n or x[j].hi == 0:
            subtract_rows(out, n, x + first, 1, primal.G + first * n, n, j - first)
            first = j + 1


cdef void hessian_row(ActiveSet* primal, Py_ssize_t slot, dd* out, Py_ssize_t count) noexcept nogil:
    """The Hessian's entries between a slot and the first free slots."""
    cdef Tableau* tableau = &primal.tableau
    cdef Py_ssize_t i, n = tableau.n
    cdef const dd* row = primal.G + slot * n
    if tableau.p:
        memset(primal.direction, 0, (n + tableau.p) * sizeof(dd))
        memset(primal.product, 0, (n + tableau.p) * sizeof(dd))
        primal.direction[tableau.variable[slot]] = dd(-1, 0)
        for i in range(tableau.p):
            primal.direction[tableau.basic[i]] = negate(tableau.T[i * n + slot])
        subtract_curvature(primal, primal.direction, primal.product)
        reduce_to_slots(primal, primal.product, primal.by_slot)
        row = primal.by_slot
    for i in range(count):
        out[i] = row[primal.free[i]]


cdef int reduce_hessian(ActiveSet* primal, Py_ssize_t count) except -1 nogil:
    """Set the upper triangle of R to the Hessian of the first free slots, F.

    The basic entries B of x follow as T times the slots, so it is G_FF + G_FB·T + Tᵀ·W, where
    W = G_BF + G_BB·T. A slot that holds a row has zeros in G.
    """
    cdef Tableau* tableau = &primal.tableau
    cdef Py_ssize_t i, j, v, q = 0, n = tableau.n
    for i in range(tableau.p):
        primal.rows[q] = i
        q += tableau.basic[i] < n
    cdef dd* mixed = primal.blocks  # G_BF, above −T, above W
    cdef dd* T = mixed + q * count
    cdef dd* W = T + q * count
    for i in range(q):
        v = tableau.basic[primal.rows[i]]
        gather_hessian(primal, v, 0, count, mixed + i * count)
        for j in range(count):
            T[i * count + j] = negate(tableau.T[primal.rows[i] * n + primal.free[j]])
        for j in range(q):
            primal.R[i * q + j] = primal.G[v * n + tableau.basic[primal.rows[j]]]
    memcpy(W, mixed, q * count * sizeof(dd))
    if q * count:
        subtract_product_of(one_thread(), W, primal.R, False, T, q, q, count)
    for i from 0 <= i < count by UNROLL:
        for j in range(i, min(count, i + UNROLL)):
            gather_hessian(primal, tableau.variable[primal.free[j]], i, count, primal.R + j * n)
        subtract_matrix(
            primal.R + i * (n + 1), n, min(<Py_ssize_t>UNROLL, count - i), count - i, mixed + i, 1,
            count, T + i, count, 2 * q,
        )
        poll(&tableau.work, UNROLL * (q + 1) * count)
    return 0


cdef inline void gather_hessian(
    ActiveSet* primal, Py_ssize_t v, Py_ssize_t first, Py_ssize_t last, dd* out,
) noexcept nogil:
    """The entries of G between variable v and some free slots, each at its position in `out`."""
    cdef Py_ssize_t i, w, n = primal.tableau.n
    for i in range(first, last):
        w = primal.tableau.variable[primal.free[i]]
        out[i] = primal.G[v * n + w] if v < n and w < n else dd(0, 0)


cdef bint can_resume(ActiveSet* primal) noexcept nogil:
    """Whether R is the factor that `free_interior` would find, or as good."""
    cdef Tableau* tableau = &primal.tableau
    cdef Py_ssize_t j
    if not primal.resuming or tableau.exchanges:
        return False
    for j in range(tableau.n):
        if is_interior(tableau, tableau.variable[j]):
            # Unless R has changed, such a slot was left out for its pivot.
            if primal.state[j] != FREE and (primal.is_updated or not tableau.p):
                return False
        elif primal.state[j] == FREE:
            return False
    return True


cdef void measure_slots(ActiveSet* primal) noexcept nogil:
    cdef Tableau* tableau = &primal.tableau
    cdef Py_ssize_t i, j, n = tableau.n
    for j in range(n):
        primal.lengths[j] = primal.norms[tableau.variable[j]] if tableau.variable[j] < n else 0
    for i in range(tableau.p):
        if tableau.basic[i] < n:
            for j in range(n):
                primal.lengths[j] += fabs(tableau.T[i * n + j].hi) * primal.norms[tableau.basic[i]]


cdef int free_interior(ActiveSet* primal) except -1 nogil:
    """Factor for all the slots inside their bounds at once, but for doubtful pivots."""
    cdef Tableau* tableau = &primal.tableau
    cdef Py_ssize_t i, j, count = 0
    cdef double* squares = <double*>primal.u
    cdef Pivoting pivoting = Pivoting(
        primal.free, squares, max(DOUBTFUL_PIVOT, RANK_MARGIN * primal.tolerance) ** 2
    )
    measure_slots(primal)
    if can_resume(primal):
        for j in range(tableau.n):
            primal.state[j] = FREE if primal.state[j] == FREE else FIXED
        return 0
    for j in range(tableau.n):
        primal.state[j] = FIXED
        if primal.lengths[j] and is_interior(tableau, tableau.variable[j]):
            primal.free[count], squares[count] = j, primal.lengths[j] ** 2
            count += 1
    reduce_hessian(primal, count)
    primal.is_updated = False
    primal.f = factorize(
        primal.R, count, count, tableau.n, &pivoting if tableau.p or not primal.smallest else NULL
    )
    for i in range(primal.f):
        primal.state[primal.free[i]] = FREE
    return 0


cdef int solve_free_slots(ActiveSet* primal, bint transpose) except -1 nogil:
    cdef Tableau* tableau = &primal.tableau
    return substitute(primal.R, primal.f, tableau.n, primal.u, 1, 1, transpose)


cdef int free_slot(ActiveSet* primal, Py_ssize_t slot) except -1 nogil:
    """Free a slot, unless it depends on the free ones or gains only noise; say which."""
    cdef Tableau* tableau = &primal.tableau
    cdef Py_ssize_t i, f = primal.f, n = tableau.n
    cdef dd* u = primal.u
    cdef dd square, slope = primal.reduced[slot]
    primal.free[f] = slot
    hessian_row(primal, slot, u, f + 1)
    solve_free_slots(primal, True)
    square = add(u[f], negate(dot_pairs(u, u, f)))
    for i in range(f):
        primal.R[i * n + f], u[i] = u[i], negate(u[i])
    solve_free_slots(primal, False)
    u[f] = dd(1, 0)
    for i in range(f):
        slope = multiply_add(u[i], primal.reduced[primal.free[i]], slope)
    cdef double length = expand_step(primal, f + 1)
    cdef bint gains = (
        fabs(slope.hi) > primal.noise * length + primal.least_gain * sqrt(square.hi)
        and can_move(tableau, tableau.variable[slot], slope.hi)
    )
    if not (gains and square.hi > (primal.tolerance * length) ** 2):
        # A column that misses the span of the free ones only by its rounding does depend on them.
        if gains and square.hi > (DATA_ROUNDING ** 2 + primal.epsilon) * length ** 2:
            primal.truncated = True
        primal.state[slot] = REFUSED
        return False
    primal.R[f * n + f] = inverse_root(square)
    primal.state[slot], primal.is_updated = FREE, True
    primal.f += 1
    return True


cdef void fix_slot(ActiveSet* primal, Py_ssize_t q, const dd* coupling) noexcept nogil:
    """Remove position q from R. After an exchange, `coupling` is the row that took its slot."""
    cdef Tableau* tableau = &primal.tableau
    cdef Py_ssize_t i, f = primal.f, n = tableau.n, first = 0 if coupling else q
    cdef dd* R = primal.R
    cdef dd* u = primal.u
    primal.state[primal.free[q]], primal.is_updated = FIXED, True
    memmove(primal.free + q, primal.free + q + 1, (f - q - 1) * sizeof(Py_ssize_t))
    for i in range(f):
        if i >= first:
            R[i * n + i] = reciprocal(R[i * n + i])
        if i <= q:
            u[i] = R[i * n + q]
        if 0 < i <= q:
            R[i * n + i - 1] = dd(0, 0)
        memmove(R + i * n + q, R + i * n + q + 1, (f - q - 1) * sizeof(dd))
    if coupling:  # Add u times that row: rotate u into the first row, and add it there.
        for i in range(q, 0, -1):
            rotate(u + i - 1, u[i], R + (i - 1) * (n + 1), R + i * n + i - 1, f - i)
        for i in range(f - 1):
            R[i] = multiply_add(u[0], coupling[primal.free[i]], R[i])
    for i in range(first, f - 1):
        rotate(
            R + i * (n + 1), R[(i + 1) * n + i], R + i * (n + 1) + 1, R + (i + 1) * (n + 1),
            f - i - 2,
        )
        R[i * (n + 1)] = reciprocal(R[i * (n + 1)])
    primal.f -= 1


cdef Py_ssize_t first_obstacle(ActiveSet* primal, dd* step, double slack) noexcept nogil:
    """The least variable that `direction` first takes to a bound, or −1; and the step."""
    cdef Tableau* tableau = &primal.tableau
    cdef Py_ssize_t v, obstacle = -1
    cdef dd rate, gap
    step[0] = dd(1, 0)
    for v in range(tableau.n + tableau.p):
        rate = primal.direction[v]
        if rate.hi == 0:
            continue
        gap = slack_of(tableau, v, rate.hi)
        if gap.hi <= slack:
            gap = dd(0, 0)
        if gap.hi <= fabs(rate.hi) * step.hi * (1 + 8 * U):
            gap = multiply(gap, reciprocal(rate if rate.hi > 0 else negate(rate)))
            if add(gap, negate(step[0])).hi < 0:
                obstacle, step[0] = v, gap
    return obstacle


cdef void stop_at_bound(ActiveSet* primal, Py_ssize_t v) noexcept nogil:
    """Fix a variable that has met its bound."""
    cdef Tableau* tableau = &primal.tableau
    cdef Py_ssize_t i = 0, q, best = 0
    tableau.value[v] = dd(tableau.upper[v] if primal.direction[v].hi > 0 else tableau.lower[v], 0)
    for q in range(primal.f):
        if tableau.variable[primal.free[q]] == v:
            fix_slot(primal, q, NULL)
            return
    while tableau.basic[i] != v:
        i += 1
    cdef dd* row = tableau.T + i * tableau.n
    for q in range(primal.f):
        if fabs(row[primal.free[q]].hi) > fabs(row[primal.free[best]].hi):
            best = q
    exchange_variables(tableau, i, primal.free[best])
    fix_slot(primal, best, row)


cdef Py_ssize_t slot_to_free(ActiveSet* primal, bint bland) noexcept nogil:
    """The fixed slot with the steepest way inward, or under Bland's rule the least variable."""
    cdef Tableau* tableau = &primal.tableau
    cdef Py_ssize_t j, best = -1
    cdef double slope, score, steepest = 0
    cdef bint better
    for j in range(tableau.n):
        slope = fabs(primal.reduced[j].hi) / primal.lengths[j]
        score = fabs(primal.reduced[j].hi) * primal.priorities[j] if primal.priorities else slope
        better = best < 0 or (
            tableau.variable[j] < tableau.variable[best] if bland else score > steepest
        )
        if (
            better and primal.state[j] == FIXED and primal.noise < slope < INFINITY
            and can_move(tableau, tableau.variable[j], primal.reduced[j].hi)
        ):
            best, steepest = j, score
    return best


cdef int minimize_primal(ActiveSet* primal) except -1 nogil:
    """Descend from a feasible point until no slot can be freed.

    Between releases the objective falls, so no set of free slots returns, except at a
    degenerate point. After many steps there that go nowhere, one slot moves at a time under
    Bland's rule: that is the simplex method on the gradient, which leaves the point or ends.
    """
    cdef Tableau* tableau = &primal.tableau
    cdef Py_ssize_t i, j, v, stalls = 0, n = tableau.n, variables = n + tableau.p
    cdef bint at_minimum = False
    cdef double length
    cdef dd step
    free_interior(primal)
    for _ in range(STEPS_PER_VARIABLE * (variables + 1)):
        reduce_to_slots(primal, primal.descent, primal.reduced)
        if at_minimum or primal.f == 0:
            primal.truncated = False
            measure_slots(primal)
            while True:
                j = slot_to_free(primal, stalls > variables)
                if j < 0:
                    return SOLVED
                if free_slot(primal, j):
                    break
                poll(&tableau.work, STEP_COST * n * (primal.f + tableau.p))
        for i in range(primal.f):
            primal.u[i] = primal.reduced[primal.free[i]]
        solve_free_slots(primal, True)
        solve_free_slots(primal, False)
        length = expand_step(primal, primal.f)
        v = first_obstacle(
            primal, &step, TWO_WORD_ERROR * length_of_x(primal) if stalls > variables else 0
        )
        if step.hi:
            scale_row(primal.direction, variables, step)
            for i in range(variables):
                tableau.value[i] = add(tableau.value[i], primal.direction[i])
            subtract_curvature(primal, primal.direction, primal.descent)
            primal.noise += primal.epsilon * length * step.hi
        at_minimum = v < 0
        if not at_minimum:
            stop_at_bound(primal, v)
        stalls = 0 if at_minimum or length * step.hi > primal.noise else stalls + 1
        for j in range(n):
            if primal.state[j] == REFUSED or stalls > variables:
                primal.state[j] = FIXED
        if stalls > variables:
            primal.f = 0
        poll(&tableau.work, STEP_COST * n * (primal.f + tableau.p))
    return UNFINISHED


cdef double smallest_free_singular_value(ActiveSet* primal) except? -1 nogil:
    """Estimate σ_min over the directions in which x is free, by inverse iteration."""
    cdef Tableau* tableau = &primal.tableau
    cdef Py_ssize_t i, j
    cdef double length = 1
    if primal.f == 0:
        return 1
    for i in range(primal.f):
        primal.u[i] = dd(1 / (1.5 + i % 7) - 0.3, 0)
    for _ in range(POWER_STEPS):
        length = expand_step(primal, primal.f)
        memset(primal.product, 0, (tableau.n + tableau.p) * sizeof(dd))
        for j in range(tableau.n):
            primal.product[j].hi = primal.direction[j].hi * primal.norms[j] ** 2 / length
        reduce_to_slots(primal, primal.product, primal.by_slot)
        for i in range(primal.f):
            primal.u[i] = primal.by_slot[primal.free[i]]
        solve_free_slots(primal, True)
        solve_free_slots(primal, False)
    return min(1, 1 / sqrt(expand_step(primal, primal.f)))


ctypedef struct Rotation:
    dd cosine, sine


cdef inline Rotation givens(dd* a, dd b) noexcept nogil:
    """The rotation that takes (a, b) to (‖(a, b)‖, 0). That length replaces a."""
    cdef dd square = multiply_add(a[0], a[0], multiply(b, b)), inverse = inverse_root(square)
    cdef Rotation rotation = Rotation(multiply(a[0], inverse), multiply(b, inverse))
    a[0] = multiply(square, inverse)
    return rotation


cdef inline void apply_rotation(Rotation rotation, dd* x, dd* y, Py_ssize_t length) noexcept nogil:
    cdef ddv c = spread(rotation.cosine), s = spread(rotation.sine), top, bottom
    cdef Py_ssize_t j
    for j from 0 <= j < length by LANES:
        top, bottom = load_pairs(x + j, length - j), load_pairs(y + j, length - j)
        store_pairs(x + j, multiply_add(c, top, loose_multiply(s, bottom)), length - j)
        store_pairs(y + j, multiply_add(c, bottom, negate(loose_multiply(s, top))), length - j)


cdef void rotate(dd* a, dd b, dd* x, dd* y, Py_ssize_t length) noexcept nogil:
    """Apply to the rows x and y the Givens rotation that takes (a, b) to (‖(a, b)‖, 0)."""
    if b.hi != 0:
        apply_rotation(givens(a, b), x, y, length)
