# Bounded least squares in float64 on the columns themselves (Lawson and Hanson 1974; Stark and
# Parker 1995), to find the free variables of a problem without its n × n summary.
#
# The free columns are kept as QR, by Gram–Schmidt and Givens rotations, and the residual as
# Qz + rest, where `rest` is orthogonal to Q. Freeing or fixing a variable takes O(m²) operations.

ctypedef struct FloatBounds:
    Py_ssize_t m, n, f, height  # The last is the number of vectors in a column.
    vec* A  # with unit columns
    vec* Q
    vec* R  # by columns
    vec* rest
    vec* step
    double* z
    double* x
    double* lower
    double* upper
    double* priorities  # If not null, they multiply the slopes, and there is no shortlist.
    double* rises  # what a positive slope is multiplied by, or 0 if the variable is not to rise
    double* falls
    double* scores
    Py_ssize_t* free
    Py_ssize_t* shortlist
    Py_ssize_t listed
    signed char* state
    double noise, bar, work


cdef FloatBounds* open_float_bounds(
    Workspace* memory, Py_ssize_t m, Py_ssize_t n, vec* A,
) except NULL nogil:
    """The caller fills `rest`, x and its bounds, and then calls `minimize_float_bounds`."""
    cdef FloatBounds* bounds = <FloatBounds*>take_zeros(memory, sizeof(FloatBounds))
    cdef Py_ssize_t height = round_up(m, LANES) // LANES, most_free = min(m, n)
    bounds.m, bounds.n, bounds.height = m, n, height
    bounds.A = A
    bounds.Q = take_vectors(memory, most_free * height)
    bounds.R = take_vectors(memory, most_free * height)
    bounds.rest = take_vectors(memory, height)
    bounds.step = take_vectors(memory, height)
    bounds.z = take_doubles(memory, m)
    bounds.x = take_doubles(memory, n)
    bounds.lower = take_doubles(memory, n)
    bounds.upper = take_doubles(memory, n)
    bounds.rises = take_doubles(memory, n)
    bounds.falls = take_doubles(memory, n)
    bounds.scores = take_doubles(memory, n + LANES)
    bounds.free = take_indices(memory, m)
    bounds.shortlist = take_indices(memory, n)
    bounds.state = <signed char*>take(memory, n)
    return bounds


cdef inline double* price_all_columns(FloatBounds* bounds) noexcept nogil:
    """The slopes along all the columns, which overwrite the scores."""
    dot_each(bounds.A, bounds.height, NULL, bounds.n, bounds.rest, bounds.scores)
    return bounds.scores


cdef inline bint column_can_move(FloatBounds* bounds, Py_ssize_t j, double sign) noexcept nogil:
    return (
        (sign > 0) & (bounds.x[j] < bounds.upper[j]) | (sign < 0) & (bounds.x[j] > bounds.lower[j])
    )


cdef inline void set_state(FloatBounds* bounds, Py_ssize_t j, signed char state) noexcept nogil:
    cdef double weight = (bounds.priorities[j] if bounds.priorities else 1) if state == FIXED else 0
    bounds.state[j] = state
    bounds.rises[j] = weight if bounds.x[j] < bounds.upper[j] else 0
    bounds.falls[j] = weight if bounds.x[j] > bounds.lower[j] else 0


cdef inline vec score_slopes(vec slopes, vec rises, vec falls, double noise) noexcept nogil:
    cdef vec scores = -vmin(-slopes * rises, slopes * falls)
    return vkeep(scores, vmin(splat(noise) - vabs(slopes), splat(0)))


cdef Py_ssize_t steepest_listed(FloatBounds* bounds) noexcept nogil:
    """The best column of the shortlist, or −1 unless its score is above the bar."""
    cdef Py_ssize_t i, j, best = -1
    cdef double* slopes = bounds.scores
    cdef double score, most = bounds.bar
    dot_each(bounds.A, bounds.height, bounds.shortlist, bounds.listed, bounds.rest, slopes)
    for i in range(bounds.listed):
        j = bounds.shortlist[i]
        score = greater(slopes[i] * bounds.rises[j], -slopes[i] * bounds.falls[j])
        if score > most:
            best, most = j, score
    return best if most > bounds.noise else -1


cdef void list_steep_columns(FloatBounds* bounds, double steepest) noexcept nogil:
    """Make the shortlist from the scores of all the columns.

    Of many like columns only the steepest are listed, as each may need a step of its own.
    """
    cdef Py_ssize_t i, j, count = 0, most = SHORTLIST_EXTRA + 2 * bounds.m
    cdef Py_ssize_t* listed = bounds.shortlist
    cdef double least = SHORTLIST * steepest
    for j in range(bounds.n):
        listed[count] = j
        count += bounds.scores[j] > least
    while count > most and least < (1 - FLOAT_DEPENDENT) * steepest:
        bounds.listed, count, least = count, 0, (least + steepest) / 2
        for i in range(bounds.listed):
            listed[count] = j = listed[i]
            count += bounds.scores[j] > least
    bounds.listed, bounds.bar = min(count, most), SHORTLIST * SHORTLIST * steepest


cdef Py_ssize_t column_to_free(FloatBounds* bounds) noexcept nogil:
    cdef Py_ssize_t j, best = steepest_listed(bounds) if bounds.listed else -1
    if best >= 0:
        return best
    cdef double* scores = price_all_columns(bounds)
    for j from 0 <= j < bounds.n by LANES:
        vstore(scores + j, score_slopes(
            vload_first(scores + j, bounds.n - j), vload_first(bounds.rises + j, bounds.n - j),
            vload_first(bounds.falls + j, bounds.n - j), bounds.noise,
        ))
    best = first_largest(scores, bounds.n)
    bounds.work += bounds.m * bounds.n
    if not scores[best] > 0:
        return -1
    if bounds.m * bounds.n > SHORTLIST_ENTRIES and not bounds.priorities:
        list_steep_columns(bounds, scores[best])
    return best


cdef bint free_column(FloatBounds* bounds, Py_ssize_t j) noexcept nogil:
    """Append column j to QR, unless it depends on the others or would leave its bounds."""
    cdef Py_ssize_t i, f = bounds.f, height = bounds.height
    cdef vec* q = bounds.Q + f * height
    cdef double* r = <double*>(bounds.R + f * height)
    cdef double* shares = bounds.scores
    cdef double length
    for i in range(height):
        q[i] = bounds.A[j * height + i]
    for i in range(f // LANES + 1):
        bounds.R[f * height + i] = splat(0)
    for _ in range(2):  # A second pass restores the orthogonality that cancellation has cost.
        dot_each(bounds.Q, height, NULL, f, q, shares)
        for i in range(f):
            add_vectors(q, -shares[i], bounds.Q + i * height, height)
            r[i] += shares[i]
        length = sqrt(dot_vectors(q, q, height))
        if length > 0.1:
            break
    bounds.z[f] = dot_vectors(q, bounds.rest, height) / length
    if not (length > FLOAT_DEPENDENT and column_can_move(bounds, j, bounds.z[f])):
        return False
    for i in range(height):
        q[i] = q[i] * splat(1 / length)
    add_vectors(bounds.rest, -bounds.z[f], q, height)
    r[f], bounds.free[f], bounds.f = length, j, f + 1
    set_state(bounds, j, FREE)
    return True


cdef void fix_column(FloatBounds* bounds, Py_ssize_t position) noexcept nogil:
    """Remove a column from QR."""
    cdef Py_ssize_t i, j, v, height = bounds.height, ld = height * LANES
    cdef double* R = <double*>bounds.R
    cdef double* z = bounds.z
    cdef double* entry
    cdef double c, s, length
    cdef vec* q
    set_state(bounds, bounds.free[position], FIXED)
    bounds.f -= 1
    for i in range(position, bounds.f):
        bounds.free[i] = bounds.free[i + 1]
        for v in range((i + 1) // LANES + 1):
            bounds.R[i * height + v] = bounds.R[(i + 1) * height + v]
    for i in range(position, bounds.f):
        entry, q = R + i * ld + i, bounds.Q + i * height
        length = sqrt(entry[0] * entry[0] + entry[1] * entry[1])
        c, s = entry[0] / length, entry[1] / length
        for j in range(i, bounds.f):
            entry = R + j * ld + i
            entry[0], entry[1] = c * entry[0] + s * entry[1], c * entry[1] - s * entry[0]
        z[i], z[i + 1] = c * z[i] + s * z[i + 1], c * z[i + 1] - s * z[i]
        for v in range(height):
            q[v], q[height + v] = (
                vfma(splat(c), q[v], splat(s) * q[height + v]),
                vfma(splat(c), q[height + v], splat(-s) * q[v]),
            )
    add_vectors(bounds.rest, z[bounds.f], bounds.Q + bounds.f * height, height)


cdef bint advance_free_columns(FloatBounds* bounds) noexcept nogil:
    """Move towards the minimum over the free variables; return whether no bound was met."""
    cdef Py_ssize_t i, j, obstacle = -1, height = bounds.height
    cdef double* step = <double*>bounds.step
    cdef double rate, slack, share = 1
    for i from 0 <= i < bounds.f by LANES:
        vstore(step + i, vload_first(bounds.z + i, bounds.f - i))
    for i in range(bounds.f - 1, -1, -1):
        j, rate = bounds.free[i], step[i] * (1 / (<double*>(bounds.R + i * height))[i])
        add_vectors(bounds.step, -rate, bounds.R + i * height, (i + LANES - 1) // LANES)
        bounds.scores[j] = rate
        slack = (bounds.upper[j] if rate > 0 else bounds.lower[j]) - bounds.x[j]
        if fabs(slack) < share * fabs(rate):
            obstacle, share = i, fabs(slack / rate)
    for i in range(bounds.f):
        j = bounds.free[i]
        bounds.x[j] = min(
            max(bounds.x[j] + share * bounds.scores[j], bounds.lower[j]), bounds.upper[j]
        )
        bounds.z[i] *= 1 - share
    if obstacle >= 0:
        j = bounds.free[obstacle]
        bounds.x[j] = bounds.upper[j] if bounds.scores[j] > 0 else bounds.lower[j]
        fix_column(bounds, obstacle)
    return obstacle < 0


cdef int minimize_float_bounds(FloatBounds* bounds, Py_ssize_t most_steps) except -1 nogil:
    """Lower the residual in `rest`, from a feasible x, until rounding hides the way."""
    cdef Py_ssize_t i, j
    cdef bint refused = False
    bounds.f = bounds.listed = 0
    bounds.noise = 16 * U * sqrt(dot_vectors(bounds.rest, bounds.rest, bounds.height))
    for j in range(bounds.n):
        set_state(bounds, j, FIXED)
    for _ in range(most_steps):
        j = column_to_free(bounds) if bounds.f < bounds.m else -1
        if j < 0:
            break
        if not free_column(bounds, j):
            set_state(bounds, j, REFUSED)
            refused = True
            continue
        while not advance_free_columns(bounds):
            poll(&bounds.work, bounds.m * bounds.f)
        if refused:
            for i in range(bounds.n):
                if bounds.state[i] == REFUSED:
                    set_state(bounds, i, FIXED)
        refused = False
        poll(&bounds.work, bounds.m * (3 * bounds.f + bounds.listed))
    return 0
