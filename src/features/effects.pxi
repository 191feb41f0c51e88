# The levels of a panel's factors, and the normal equations of their dummies. Codes and tables are
# as in sweeps.pxi.

def copy_codes(const Py_ssize_t[:] codes, Py_ssize_t levels, Py_ssize_t first, int[::1] out):
    """Set `out` to codes + first, for codes from −1 up to so many levels.

    Returns the count of each level, and the number of codes that are less than the one before.
    """
    cdef Py_ssize_t[::1] counts = np.zeros(1 + levels, np.intp)
    cdef Py_ssize_t i, code, previous = 0, falls = 0
    with nogil:
        for i in range(codes.shape[0]):
            code = codes[i]
            counts[1 + code] += 1
            out[i], falls, previous = code + first, falls + (code < previous), code
    return counts.base[1:], falls


def round_tables(tables):
    """Return the sum of some tables of pairs, in float64."""
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef Py_ssize_t i, j, t, levels = tables[0].shape[0], width = tables[0].shape[2]
    cdef Py_ssize_t count = len(tables)
    cdef cnp.ndarray out = new_table(levels, width, is_cleared=False)
    cdef const double** terms = <const double**>scratch.take(count * sizeof(double*))
    cdef ddv total
    for t in range(count):
        terms[t] = doubles(tables[t], 2 * levels * width)
    with nogil:
        for i in range(levels):
            for j from 0 <= j < width by LANES:
                total = spread(dd(0, 0))
                for t in range(count):
                    total = loose_add(total, load_pair(terms[t] + 2 * i * width + j, width))
                vstore(<double*>out.data + i * width + j, total.hi + total.lo)
    return out


def correct_effects(double[:, :, ::1] effects, const double[:, ::1] correction):
    """Add a float64 table to one in double-double."""
    cdef Py_ssize_t i, j, width = effects.shape[2]
    cdef ddv total
    with nogil:
        for i in range(effects.shape[0]):
            for j from 0 <= j < width by LANES:
                total = load_pair(&effects[i, 0, j], width)
                total = add(total, ddv(vload(&correction[i, j]), splat(0)))
                store_pair(&effects[i, 0, j], width, total)


def drop_singletons(int[:, ::1] codes, Py_ssize_t groups, Py_ssize_t[::1] counts):
    """Mark as absent each row that is alone in a level, until none is; keep `counts` up to date.

    Those are for the `groups` levels of the first factor, and then for the others. A level
    remembers the exclusive or of its rows, which is the row itself when one is left.
    """
    cdef Py_ssize_t[::1] rows = np.zeros(counts.shape[0], np.intp)
    cdef Py_ssize_t[::1] lone = np.empty(counts.shape[0], np.intp)
    cdef Py_ssize_t i, f, level, waiting = 0
    with nogil:
        for i in range(codes.shape[1]):
            if codes[0, i] >= 0:
                for f in range(codes.shape[0]):
                    rows[codes[f, i] + (groups if f else 0)] ^= i
        for level in range(counts.shape[0]):
            if counts[level] == 1:
                lone[waiting] = level
                waiting += 1
        while waiting:
            waiting -= 1
            if counts[lone[waiting]] != 1:
                continue
            i = rows[lone[waiting]]
            for f in range(codes.shape[0]):
                level, codes[f, i] = codes[f, i] + (groups if f else 0), -1
                rows[level] ^= i
                counts[level] -= 1
                if counts[level] == 1:
                    lone[waiting] = level
                    waiting += 1


# In the kernels below the rows are sorted into groups, which are the levels of the largest factor,
# D₁. `starts` says where each begins, and `others` holds the codes of the other factors, D₂.

ctypedef struct GroupElimination:
    Py_ssize_t groups, piece_groups, rows, factors, levels, width
    const Py_ssize_t* starts
    const int* others
    const double* weights  # or null, as each of the tables may be
    const double* group_weights
    const double* given
    const double* x
    double* effects
    double* sums  # for each piece, a table of `levels` rows
    double* squares  # for each piece, one row


def eliminate_groups(
    cnp.ndarray starts, cnp.ndarray others, cnp.ndarray weights, const double[::1] group_weights,
    Py_ssize_t piece_groups, cnp.ndarray given, cnp.ndarray x, cnp.ndarray effects,
    cnp.ndarray out, Py_ssize_t threads,
):
    """Solve D₁ᵀW(D₁a + D₂x) = given for a, in float64; return the products aᵀ·given.

    `given` and `effects` are tables of pairs, and a is added to the latter. `out` is set to
    D₂ᵀW(D₁a + D₂x), which without `given` is the product of x with the Schur complement. Any table
    may be None. Pieces of so many groups have sums of their own, which are added in order.
    """
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef cnp.ndarray sized = x if given is None else given
    cdef Py_ssize_t i, piece, width = sized.shape[sized.ndim - 1]
    cdef Py_ssize_t pieces = count_tasks(group_weights.shape[0], piece_groups)
    cdef Py_ssize_t levels = 0 if out is None else out.shape[0], size = levels * width
    cdef double[:, ::1] squares = np.zeros((pieces, width))
    cdef double* total = <double*>entries_of(out)
    cdef GroupElimination job = GroupElimination(
        group_weights.shape[0], piece_groups, others.shape[1], others.shape[0], levels, width,
        <Py_ssize_t*>entries_of(starts, cnp.NPY_INTP), <int*>entries_of(others, cnp.NPY_INT),
        <double*>entries_of(weights), &group_weights[0], <double*>entries_of(given),
        <double*>entries_of(x), <double*>entries_of(effects), NULL, &squares[0, 0],
    )
    if size:
        job.sums = take_doubles(&scratch.memory, pieces * size)
    with nogil:
        run_pieces(eliminate_piece, &job, pieces, start_workers(min(threads, pieces)))
        if size:
            memcpy(total, job.sums, size * sizeof(double))
        for piece in range(1, pieces):
            for i in range(size):
                total[i] += job.sums[piece * size + i]
    return squares.base.sum(axis=0)


cdef void eliminate_piece(void* context, Py_ssize_t piece, Py_ssize_t worker) noexcept nogil:
    cdef GroupElimination job = (<GroupElimination*>context)[0]
    cdef Py_ssize_t first = piece * job.piece_groups
    job.groups = min(first + job.piece_groups, job.groups)
    job.squares += piece * job.width
    if job.sums:
        job.sums += piece * job.levels * job.width
        memset(job.sums, 0, job.levels * job.width * sizeof(double))
    if job.weights or not 0 < job.factors <= 2:
        eliminate_each_group(job, first, job.width, job.factors, job.weights)
    elif job.factors == 1:  # Constants let the compiler simplify the loops.
        eliminate_each_group(job, first, job.width, 1, NULL)
    elif job.width == LANES:
        eliminate_each_group(job, first, LANES, 2, NULL)
    else:
        eliminate_each_group(job, first, job.width, 2, NULL)


cdef inline void eliminate_each_group(
    GroupElimination job, Py_ssize_t first_group, Py_ssize_t width, Py_ssize_t factors,
    const double* weights,
) noexcept nogil:
    cdef Py_ssize_t g, i, j, f, at, first = 0, stop = 0
    cdef double* total
    cdef vec a, given = splat(0), fitted, squares
    for j from 0 <= j < width by LANES:
        squares = splat(0)
        for g in range(first_group, job.groups):
            if factors:
                first, stop = job.starts[g], job.starts[g + 1]
            at = 2 * g * width + j
            if job.given:
                given = vload(job.given + at) + vload(job.given + at + width)
            a = given
            for i in range(first, stop if job.x else first):
                fitted = sum_of_levels(job, i, j, width, factors)
                a = a - (fitted * splat(weights[i]) if weights else fitted)
            a = a * splat(1 / job.group_weights[g])
            squares = vfma(a, given, squares)
            if job.effects:
                total = job.effects + at
                store_pair(total, width, add(load_pair(total, width), ddv(a, splat(0))))
            for i in range(first, stop if job.sums else first):
                fitted = a + sum_of_levels(job, i, j, width, factors) if job.x else a
                if weights:
                    fitted = fitted * splat(weights[i])
                for f in range(factors):
                    total = job.sums + job.others[f * job.rows + i] * width + j
                    vstore(total, vload(total) + fitted)
        vstore(job.squares + j, squares)


cdef inline vec sum_of_levels(
    GroupElimination job, Py_ssize_t i, Py_ssize_t j, Py_ssize_t width, Py_ssize_t factors,
) noexcept nogil:
    """Some entries of row i of D₂x."""
    cdef vec total = vload(job.x + width * job.others[i] + j)
    cdef Py_ssize_t f
    for f in range(1, factors):
        total = total + vload(job.x + width * job.others[f * job.rows + i] + j)
    return total


def step_conjugately(
    double[:, ::1] x, double[:, ::1] r, double[:, ::1] direction, const double[:, ::1] product,
    const double[::1] scales, const double[::1] squares,
):
    """Take a step of conjugate gradients in each column, given S·direction and rᵀ·scales·r.

    Returns the new squares. A column whose `squares` are zero stays as it is. The new ones are NaN
    for any other that lacks positive curvature.
    """
    cdef Py_ssize_t i, j, levels = x.shape[0]
    cdef double[::1] result = np.empty(x.shape[1])
    cdef vec before, after, curvature, step, entry
    with nogil:
        for j from 0 <= j < x.shape[1] by LANES:
            before, after, curvature = vload(&squares[j]), splat(0), splat(0)
            for i in range(levels):
                curvature = vfma(vload(&direction[i, j]), vload(&product[i, j]), curvature)
            step = vkeep(before / curvature + nan_unless(curvature), before)
            for i in range(levels):
                vstore(&x[i, j], vfma(step, vload(&direction[i, j]), vload(&x[i, j])))
                entry = vload(&r[i, j]) - step * vload(&product[i, j])
                vstore(&r[i, j], entry)
                after = vfma(entry * splat(scales[i]), entry, after)
            step = vkeep(after / before, before)
            for i in range(levels):
                entry = vload(&r[i, j]) * splat(scales[i])
                vstore(&direction[i, j], vfma(step, vload(&direction[i, j]), entry))
            vstore(&result[j], after)
    return result.base


ctypedef struct Classes:
    # Sets of levels, as trees. A factor is open until all its levels are in one.
    int* parents
    Py_ssize_t factors  # the number that are open, each with an entry in the next two
    const int** codes
    Py_ssize_t* counts  # of their classes
    Py_ssize_t merges


def merge_equal_levels(const Py_ssize_t[::1] starts, const int[:, ::1] others, level_counts):
    """Return for each level the first that is sure to have the same entry in every null vector.

    If two rows of a group differ in one factor only, a null vector of [D₁ D₂] is equal at those two
    levels, which from then on count as one (Weeks and Williams 1964). For two factors this finds
    the connected components. Also returns the rows that still differ from the row before them.
    """
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef Py_ssize_t f, level, merges, turn = 0, idle = 0, left = 1, factors = others.shape[0]
    cdef int[::1] parents = np.arange(sum(level_counts), dtype=np.intc)
    cdef Py_ssize_t[::1] last_rows = np.empty(parents.shape[0], np.intp)
    cdef uint8_t[::1] differs = np.zeros(others.shape[1], np.uint8)
    cdef Classes classes = Classes(
        &parents[0], 0, <const int**>scratch.take(factors * sizeof(int*)),
        take_indices(&scratch.memory, factors), 0,
    )
    for f in range(factors):
        classes.codes[classes.factors] = &others[f, 0]
        classes.counts[classes.factors] = level_counts[f]
        classes.factors += level_counts[f] > 1
    while left and idle < classes.factors:
        last_rows[:] = -1
        turn, merges = turn + 1, classes.merges
        with nogil:
            left = merge_in_groups(&classes, starts, turn, &last_rows[0], &differs[0])
        idle = 0 if classes.merges > merges else idle + 1
        PyErr_CheckSignals()
    for level in range(parents.shape[0]):
        parents[level] = class_of(&parents[0], level)
    return parents.base, np.flatnonzero(differs.base) if classes.factors > 1 else np.arange(0)


cdef Py_ssize_t merge_in_groups(
    Classes* classes, const Py_ssize_t[::1] starts, Py_ssize_t turn, Py_ssize_t* last_rows,
    uint8_t* differs,
) noexcept nogil:
    """Compare each row with the one before it, and count those that differ in several factors.

    It is also compared with the last in its group that shared a class in the factor whose turn it
    is.
    """
    cdef Py_ssize_t g, i, key, before, left = 0
    for g in range(starts.shape[0] - 1):
        if not classes.factors:
            break
        for i in range(starts[g], starts[g + 1]):
            if classes.factors > 1:
                key = class_of(classes.parents, classes.codes[turn % classes.factors][i])
                before, last_rows[key] = last_rows[key], i
                if starts[g] <= before < i - 1:
                    merge_rows(classes, before, i)
            differs[i] = i > starts[g] and merge_rows(classes, i - 1, i) > 1
            left += differs[i]
    return left


cdef inline int class_of(int* parents, int level) noexcept nogil:
    while parents[level] != level:
        parents[level] = parents[parents[level]]
        level = parents[level]
    return level


cdef inline int merge_rows(Classes* classes, Py_ssize_t first, Py_ssize_t second) noexcept nogil:
    """Return the number of factors in which two rows differ; if it is one, merge those classes."""
    cdef int a, b, low = 0, high = 0, differences = 0
    cdef Py_ssize_t f, last = 0
    for f in range(classes.factors):
        a, b = classes.codes[f][first], classes.codes[f][second]
        if a != b:
            a, b = class_of(classes.parents, a), class_of(classes.parents, b)
        if a != b:
            low, high, last = min(a, b), max(a, b), f
            differences += 1
    if differences == 1:
        classes.parents[high] = low
        classes.merges += 1
        classes.counts[last] -= 1
        if classes.counts[last] == 1:
            classes.factors -= 1
            classes.codes[last] = classes.codes[classes.factors]
            classes.counts[last] = classes.counts[classes.factors]
    return differences


def schur_edges(
    const Py_ssize_t[::1] starts, const int[:, ::1] others, const double[::1] weights,
    const double[::1] group_weights, Py_ssize_t count, double most_products,
):
    """Return the pairs i < j and the values −Sᵢⱼ of S = D₂ᵀWD₂ − NᵀM⁻¹N, row by row.

    Here N = D₁ᵀWD₂ and M = D₁ᵀWD₁. The result is None if it would take too many products.
    """
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef Py_ssize_t factors = others.shape[0], groups = group_weights.shape[0]
    cdef Py_ssize_t g, i, f, at, level, entries = 0, edges = 0, first_edge
    cdef int other
    cdef double share, products = 0
    cdef bint is_weighted = weights is not None
    # N by rows; then for each level, the groups that have it and its entry in their rows.
    cdef Py_ssize_t* row_starts = take_indices(&scratch.memory, groups + 1)
    cdef Py_ssize_t* factor_of = take_indices(&scratch.memory, count)
    cdef int[::1] columns = np.empty(others.shape[1] * factors, np.intc)
    cdef double[::1] values = np.empty(others.shape[1] * factors)
    cdef Py_ssize_t[::1] places = np.full(count, -1, np.intp)
    cdef Py_ssize_t[::1] level_starts = np.zeros(count + 2, np.intp)
    with nogil:
        for g in range(groups):
            row_starts[g] = entries
            for i in range(starts[g], starts[g + 1]):
                for f in range(factors):
                    level = others[f, i]
                    if places[level] < row_starts[g]:
                        places[level], columns[entries], values[entries] = entries, level, 0
                        level_starts[level + 2] += 1
                        factor_of[level] = f
                        entries += 1
                    values[places[level]] += weights[i] if is_weighted else 1
            products += <double>(entries - row_starts[g]) * (entries - row_starts[g])
            if products > most_products:
                break
        row_starts[groups] = entries
    if products > most_products:
        return None

    cdef int[:, ::1] members = np.empty((entries, 2), np.intc)
    cdef Py_ssize_t room = <Py_ssize_t>(min(products, count ** 2.0) / 2) + 1
    cdef int[:, ::1] ends = np.empty((room, 2), np.intc)  # Pages that stay unused cost nothing.
    cdef double[::1] sums = np.empty(room)
    places[:] = -1
    with nogil:
        for level in range(count):
            level_starts[level + 2] += level_starts[level + 1]
        for g in range(groups):
            for at in range(row_starts[g], row_starts[g + 1]):
                i = level_starts[columns[at] + 1]
                members[i, 0], members[i, 1], level_starts[columns[at] + 1] = g, at, i + 1
        for level in range(count):
            first_edge = edges
            for at in range(level_starts[level], level_starts[level + 1]):
                g = members[at, 0]
                share = values[members[at, 1]] / group_weights[g]
                for i in range(row_starts[g], row_starts[g + 1]):
                    other = columns[i]
                    if other <= level:
                        continue
                    if places[other] < first_edge:
                        places[other], sums[edges] = edges, 0
                        ends[edges, 0], ends[edges, 1] = level, other
                        edges += 1
                    sums[places[other]] += share * values[i]
                if factor_of[level] == factors - 1:
                    continue
                for i in range(starts[g], starts[g + 1]):  # These are the terms of D₂ᵀWD₂.
                    if others[factor_of[level], i] == level:
                        for f in range(factor_of[level] + 1, factors):
                            sums[places[others[f, i]]] -= weights[i] if is_weighted else 1
    return ends.base[:edges].copy(), sums.base[:edges].copy()
