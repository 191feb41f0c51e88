# Linear constraints as a simplex tableau.
#
# There are n + p variables, each between two bounds: x, then the p values Nx. At any time n of them
# sit in *slots* and are independent; the other p are *basic*, and follow as T times the slots.

cdef enum:
    # What a variable was when the last tableau was left.
    INDEPENDENT, BASIC, TIGHT

ctypedef struct Tableau:
    Py_ssize_t n, p
    dd* N
    dd* T
    Py_ssize_t* variable  # in each slot
    Py_ssize_t* basic  # in each row
    dd* value
    double* lower
    double* upper
    signed char* role
    Py_ssize_t exchanges  # since the tableau was last built from N
    Py_ssize_t deferrals  # how many more contradictions may be left for a later verdict
    bint deferred  # whether any has been
    double work


cdef int open_tableau(
    Tableau* tableau, Workspace* memory, Py_ssize_t n, Py_ssize_t most_rows,
) except -1 nogil:
    tableau.n = n
    tableau.N = take_pairs(memory, most_rows * n)
    tableau.T = take_pairs(memory, most_rows * n)
    tableau.variable = take_indices(memory, n)
    tableau.basic = take_indices(memory, most_rows)
    tableau.value = take_pairs(memory, n + most_rows)
    tableau.lower = take_doubles(memory, n + most_rows)
    tableau.upper = take_doubles(memory, n + most_rows)
    tableau.role = <signed char*>take(memory, n + most_rows)
    return 0


cdef inline bint can_move(Tableau* tableau, Py_ssize_t v, double sign) noexcept nogil:
    return slack_of(tableau, v, sign).hi > 0


cdef inline dd slack_of(Tableau* tableau, Py_ssize_t v, double sign) noexcept nogil:
    """How far variable v may go up, or down if `sign` is negative."""
    cdef double bound = tableau.upper[v] if sign > 0 else tableau.lower[v]
    if not isfinite(bound):
        return dd(INFINITY, 0)
    cdef dd gap = add(dd(bound, 0), negate(tableau.value[v]))
    return gap if sign > 0 else negate(gap)


cdef inline bint is_interior(Tableau* tableau, Py_ssize_t v) noexcept nogil:
    return can_move(tableau, v, 1) and can_move(tableau, v, -1)


cdef inline void clip_to_bounds(Tableau* tableau, Py_ssize_t j) noexcept nogil:
    if tableau.value[j].hi <= tableau.lower[j] and not can_move(tableau, j, -1):
        tableau.value[j] = dd(tableau.lower[j], 0)
    if tableau.value[j].hi >= tableau.upper[j] and not can_move(tableau, j, 1):
        tableau.value[j] = dd(tableau.upper[j], 0)


cdef double sum_terms(Tableau* tableau, Py_ssize_t v) noexcept nogil:
    """The size to which the rounding of a variable is relative: |x|, or |N||x| for a row."""
    cdef Py_ssize_t j, n = tableau.n
    cdef double total = 0
    if v < n:
        return fabs(tableau.value[v].hi)
    for j in range(n):
        total += fabs(tableau.N[(v - n) * n + j].hi * tableau.value[j].hi)
    return total


cdef double evaluate_basic(Tableau* tableau, Py_ssize_t i, dd* value) noexcept nogil:
    """Compute the basic variable of row i from the slots; return the sum of |terms|."""
    cdef Py_ssize_t j
    cdef const dd* T = tableau.T + i * tableau.n
    cdef double terms = 0
    value[0] = dd(0, 0)
    for j in range(tableau.n):
        value[0] = multiply_add(T[j], tableau.value[tableau.variable[j]], value[0])
        terms += fabs(T[j].hi * tableau.value[tableau.variable[j]].hi)
    return terms


cdef void exchange_variables(Tableau* tableau, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    """Put the basic variable of row i in slot j."""
    pivot_matrix(tableau.T, tableau.p, tableau.n, i, j, CANCELLATION, -1)
    tableau.basic[i], tableau.variable[j] = tableau.variable[j], tableau.basic[i]
    tableau.exchanges += 1


cdef void pin_to_bound(Tableau* tableau, Py_ssize_t i, Py_ssize_t j, double bound) noexcept nogil:
    """Exchange, and move the variable that is now in slot j to a bound."""
    exchange_variables(tableau, i, j)
    move_slot(tableau, j, bound)


cdef void move_slot(Tableau* tableau, Py_ssize_t j, double bound) noexcept nogil:
    cdef Py_ssize_t i
    cdef dd step = add(dd(bound, 0), negate(tableau.value[tableau.variable[j]]))
    cdef dd* value = tableau.value
    value[tableau.variable[j]] = dd(bound, 0)
    for i in range(tableau.p):
        value[tableau.basic[i]] = multiply_add(
            tableau.T[i * tableau.n + j], step, value[tableau.basic[i]]
        )


cdef int rebuild_tableau(Tableau* tableau, bint guessing) except -1 nogil:
    """Start again from N and x, which sheds the rounding errors of past exchanges.

    Constraints that were tight go back into the slots of variables that were basic. When
    `guessing`, those are the violated constraints and the variables inside their bounds.
    """
    cdef Py_ssize_t i, j, best, v, n = tableau.n
    cdef double size, most, widest, terms
    memcpy(tableau.T, tableau.N, tableau.p * n * sizeof(dd))
    for j in range(n):
        tableau.variable[j] = j
        if guessing:
            tableau.role[j] = BASIC if is_interior(tableau, j) else INDEPENDENT
    for i in range(tableau.p):
        tableau.basic[i] = n + i
        tableau.value[n + i] = dot_pairs(tableau.N + i * n, tableau.value, n)
    for i in range(tableau.p):
        v, best, most, widest, terms = n + i, -1, 0, 0, 0
        if not (guessing or tableau.role[v] == TIGHT):
            continue
        for j in range(n):
            size = fabs(tableau.T[i * n + j].hi)
            widest = max(widest, size)
            terms += size * fabs(tableau.value[tableau.variable[j]].hi)
            if size > most and tableau.variable[j] == j and tableau.role[j] == BASIC:
                best, most = j, size
        if guessing and (
            most < GUESSED_PIVOT * widest
            or tableau.lower[v] < tableau.upper[v]
            and slack_of(tableau, v, 1).hi > CANCELLATION * terms
        ):
            continue
        if best >= 0:
            pin_to_bound(tableau, i, best, tableau.upper[v])
            poll(&tableau.work, tableau.p * n)
    tableau.exchanges = 0
    clear_origin(tableau)
    return 0


cdef bint is_as_rebuilt(Tableau* tableau) noexcept nogil:
    """Whether `rebuild_tableau` would only find the same slots again, and shed no rounding."""
    cdef Py_ssize_t i, j, v
    cdef bint is_same = not tableau.exchanges
    for j in range(tableau.n):
        v = tableau.variable[j]
        is_same &= tableau.role[v] == (INDEPENDENT if v < tableau.n else TIGHT)
    for i in range(tableau.p):
        is_same &= tableau.role[tableau.basic[i]] == BASIC
    return is_same


cdef void tighten_rows(Tableau* tableau) noexcept nogil:
    """For such a tableau, move x as `rebuild_tableau` would, in O(pn) operations and not O(p²n)."""
    cdef Py_ssize_t i, j, n = tableau.n
    for i in range(tableau.p):
        tableau.value[n + i] = dot_pairs(tableau.N + i * n, tableau.value, n)
    for j in range(n):
        if tableau.variable[j] >= n:
            move_slot(tableau, j, tableau.upper[tableau.variable[j]])
    clear_origin(tableau)


cdef void clear_origin(Tableau* tableau) noexcept nogil:
    """Where every slot is zero, remove the rounding that the pivots have left in the rest."""
    cdef Py_ssize_t j
    for j in range(tableau.n):
        if tableau.value[tableau.variable[j]].hi != 0:
            return
    memset(tableau.value, 0, (tableau.n + tableau.p) * sizeof(dd))


cdef void record_roles(Tableau* tableau) noexcept nogil:
    cdef Py_ssize_t i, j, v
    for j in range(tableau.n):
        v = tableau.variable[j]
        tableau.role[v] = TIGHT if v >= tableau.n and not is_interior(tableau, v) else INDEPENDENT
    for i in range(tableau.p):
        tableau.role[tableau.basic[i]] = BASIC


cdef bint accept_violation(Tableau* tableau, Py_ssize_t i, double sign) noexcept nogil:
    """Accept the basic variable of row i, which no slot can move to its bound, or refuse it.

    The row combines constraints that contradict each other. Rounding their data changes that
    combination by u times the same combination of |N||x|, and a contradiction of that size is
    none. The x that counts is the solution, so before there is one the verdict is deferred.
    """
    cdef Py_ssize_t j, v = tableau.basic[i]
    cdef const dd* T = tableau.T + i * tableau.n
    cdef double terms = sum_terms(tableau, v)
    for j in range(tableau.n):
        if T[j].hi != 0:
            terms += fabs(T[j].hi) * sum_terms(tableau, tableau.variable[j])
    evaluate_basic(tableau, i, tableau.value + v)
    if -slack_of(tableau, v, -sign).hi > DATA_ROUNDING * terms:
        if not tableau.deferrals:
            return False
        tableau.deferrals, tableau.deferred = tableau.deferrals - 1, True
    tableau.value[v] = dd(tableau.lower[v] if sign > 0 else tableau.upper[v], 0)
    return True


cdef int find_feasible(Tableau* tableau) except -1 nogil:
    """Bring the basic variables within their bounds (Dutertre and de Moura 2006).

    The worst violation and the largest pivot are chosen at first, and later the least indices,
    which cannot cycle (Bland 1977). A row with no way to move proves infeasibility, unless its
    violation is only the rounding of the data: then that bound gives way.
    """
    cdef Py_ssize_t i, j, v, row, slot, step, n = tableau.n
    cdef double worst, excess, sign = 0, terms, size, most
    cdef bint bland
    cdef dd* T
    for step in range(STEPS_PER_VARIABLE * (n + tableau.p + 1)):
        bland, row, worst = step > 2 * (n + tableau.p), -1, 0
        for i in range(tableau.p):
            v = tableau.basic[i]
            excess = -min(slack_of(tableau, v, 1).hi, slack_of(tableau, v, -1).hi)
            if excess > 0 and (row < 0 or (v < tableau.basic[row] if bland else excess > worst)):
                row, worst = i, excess
        if row < 0:
            return SOLVED
        v, T, slot, most = tableau.basic[row], tableau.T + row * n, -1, 0
        sign = 1 if slack_of(tableau, v, -1).hi < 0 else -1
        terms = evaluate_basic(tableau, row, tableau.value + v)
        for j in range(n):
            size = fabs(T[j].hi)
            if size and can_move(tableau, tableau.variable[j], sign * T[j].hi) and (
                slot < 0 or (tableau.variable[j] < tableau.variable[slot] if bland else size > most)
            ):
                slot, most = j, size
        excess = -slack_of(tableau, v, -sign).hi
        if slot >= 0 and excess > TWO_WORD_ERROR * terms:
            pin_to_bound(tableau, row, slot, tableau.lower[v] if sign > 0 else tableau.upper[v])
        elif excess > 0 and not accept_violation(tableau, row, sign):
            return INFEASIBLE
        poll(&tableau.work, tableau.p * n)
    return UNFINISHED
