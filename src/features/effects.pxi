# Passes over the rows of a panel whose factors are absorbed. The columns of the data lie side by
# side in the lanes of vectors, so one pass serves them all.
#
# `codes` holds the levels of each row, a column for each factor, numbered through all the factors.
# A table has a row for each level, padded to whole vectors; in double-double its shape is
# levels × 2 × width.

cdef enum:
    SWEPT_ROWS = 128  # These are turned from columns into rows within the first-level cache.
    SWEEP_AHEAD = 16  # So many rows take as long as a load from the last-level cache.


def new_table(*shape):
    """Return zeros whose last axis is padded to whole vectors, each within one cache line."""
    shape = *shape[: len(shape) - 1], (shape[len(shape) - 1] + LANES - 1) // LANES * LANES
    size = np.prod(shape)
    memory = np.zeros(size + LANES)
    first = -memory.ctypes.data // 8 % LANES
    return memory[first : first + size].reshape(shape)


ctypedef struct SweptColumn:
    char* data
    Py_ssize_t step  # the bytes from one row to the next
    Py_ssize_t low  # the bytes from a high word to its low one, or 0 if there is none
    double scale


cdef inline ddv load_pair(const double* high, Py_ssize_t width) noexcept nogil:
    return ddv(vload(high), vload(high + width))


cdef inline void store_pair(double* high, Py_ssize_t width, ddv value) noexcept nogil:
    vstore(high, value.hi)
    vstore(high + width, value.lo)


cdef inline vec load_column(const char* first, Py_ssize_t step, Py_ssize_t rows) noexcept nogil:
    """Up to LANES entries that lie `step` bytes apart."""
    cdef double entries[LANES]
    cdef Py_ssize_t i
    if step == sizeof(double):
        return vload_first(<double*>first, rows)
    for i in range(LANES):
        entries[i] = (<double*>(first + i * step))[0] if i < rows else 0
    return vload(entries)


cdef void read_swept_rows(
    const SweptColumn* columns, Py_ssize_t first, Py_ssize_t rows, Py_ssize_t width, int part,
    double* tile,
) noexcept nogil:
    """Turn one word of some columns into rows of the tile. A column without data is zero."""
    cdef Py_ssize_t i, j, c
    cdef const SweptColumn* column
    cdef vec square[LANES]
    for j from 0 <= j < width by LANES:
        for i from 0 <= i < rows by LANES:
            for c in range(LANES):
                column, square[c] = columns + j + c, splat(0)
                if column.data and (column.low or not part):
                    square[c] = splat(column.scale) * load_column(
                        column.data + (first + i) * column.step + part * column.low, column.step,
                        rows - i,
                    )
            vtranspose(square)
            for c in range(LANES):
                vstore(tile + (2 * (i + c) + part) * width + j, square[c])


cdef void write_swept_rows(
    const double* swept, Py_ssize_t rows, Py_ssize_t width, Py_ssize_t count, double* out,
    Py_ssize_t ld,
) noexcept nogil:
    """The reverse, for one word of `count` columns that lie `ld` apart."""
    cdef Py_ssize_t i, j, c
    cdef vec square[LANES]
    for j from 0 <= j < count by LANES:
        for i from 0 <= i < rows by LANES:
            for c in range(LANES):
                square[c] = vload(swept + 2 * (i + c) * width + j)
            vtranspose(square)
            for c in range(LANES):
                if j + c < count:
                    vstore_first(out + (j + c) * ld + i, square[c], rows - i)


ctypedef struct Sweep:
    const SweptColumn* columns
    Py_ssize_t next_row  # the first of the next tile
    const int* codes
    Py_ssize_t ahead  # Up to this row, there are codes for the rows that are prefetched.
    const double* weights  # or null
    const double* tile
    const double* effects
    double* sums  # or null, if the residuals are to go to `swept`
    double* other_sums  # those of the later factors, indexed as `sums` is
    double* swept


cdef inline void sweep_tile(
    Sweep job, Py_ssize_t rows, Py_ssize_t width, Py_ssize_t factors,
) noexcept nogil:
    cdef Py_ssize_t i, j, f, at
    cdef const int* levels
    cdef double* total
    cdef ddv r
    for i in range(rows):
        levels = job.codes + i * factors
        for j from i % 8 <= j < width by 8:  # Each column of the next tile gets a line in turn.
            if job.columns[j].data:
                prefetch(job.columns[j].data + (job.next_row + i) * job.columns[j].step)
        for f in range(min(factors, 2) if i < job.ahead else 0):  # These are the largest tables.
            at = 2 * width * levels[SWEEP_AHEAD * factors + f]
            prefetch(<char*>(job.effects + at))
            prefetch(<char*>(job.effects + at + width))
            if job.sums:
                total = (job.other_sums if f else job.sums) + at
                prefetch(<char*>total)
                prefetch(<char*>(total + width))
        if levels[0] < 0:
            memset(job.swept + 2 * i * width, 0, 2 * width * sizeof(double))
            continue
        for j from 0 <= j < width by LANES:
            r = load_pair(job.tile + 2 * i * width + j, width)
            for f in range(factors):
                r = loose_add(r, negate(load_pair(job.effects + 2 * width * levels[f] + j, width)))
            r.hi = two_sum(r.hi, r.lo, &r.lo)
            if not job.sums:
                store_pair(job.swept + 2 * i * width + j, width, r)
                continue
            if job.weights:
                r = loose_multiply(r, spread(dd(job.weights[i], 0)))
            for f in range(factors):
                total = (job.other_sums if f else job.sums) + 2 * width * levels[f] + j
                store_pair(total, width, loose_add(load_pair(total, width), r))


def sweep_effects(
    list columns, const double[::1] scales, const int[:, ::1] codes, const double[::1] weights,
    const double[:, :, ::1] effects, double[:, :, ::1] sums, double[:, :, ::1] other_sums,
    double[:, :, ::1] out,
):
    """Find r = v·scale − D·effects in double-double, for columns v of shape rows × words.

    DᵀWr is added to the tables `sums`, for the first factor, and `other_sums`. If those are None,
    r goes to `out`, 2 × columns × rows.
    A row whose first code is negative is absent, and has r = 0.
    """
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef Py_ssize_t count = len(columns), m = codes.shape[0], factors = codes.shape[1]
    cdef Py_ssize_t first, rows, j, width = effects.shape[2]
    cdef SweptColumn* sources = <SweptColumn*>scratch.zeros(width * sizeof(SweptColumn))
    cdef double* tile = take_doubles(&scratch.memory, 2 * SWEPT_ROWS * width)
    cdef double* swept = take_doubles(&scratch.memory, 2 * SWEPT_ROWS * width)
    cdef double* totals = NULL if sums is None else &sums[0, 0, 0]
    cdef bint is_weighted = weights is not None
    cdef const double[:, :] column
    cdef bint has_low = False
    cdef int part
    cdef Sweep job = Sweep(sources, 0, NULL, 0, NULL, tile, &effects[0, 0, 0], totals, NULL, swept)
    if totals and factors > 1:
        job.other_sums = &other_sums[0, 0, 0] - 2 * width * sums.shape[0]
    for j in range(count):
        column = columns[j]
        sources[j] = SweptColumn(
            <char*>&column[0, 0], column.strides[0], column.strides[1] * (column.shape[1] - 1),
            scales[j],
        )
        has_low |= sources[j].low != 0
    memset(swept, 0, 2 * SWEPT_ROWS * width * sizeof(double))
    memset(tile, 0, 2 * SWEPT_ROWS * width * sizeof(double))
    with nogil:
        for first from 0 <= first < m by SWEPT_ROWS:
            rows = min(<Py_ssize_t>SWEPT_ROWS, m - first)
            for part in range(1 + has_low):
                read_swept_rows(sources, first, rows, width, part, tile)
            job.codes, job.ahead = &codes[first, 0], m - first - SWEEP_AHEAD
            job.next_row = first + SWEPT_ROWS
            job.weights = &weights[first] if is_weighted else NULL
            if width == LANES and factors == 2:  # Constants let the compiler unroll the loops.
                sweep_tile(job, rows, LANES, 2)
            elif width == LANES and factors == 3:
                sweep_tile(job, rows, LANES, 3)
            else:
                sweep_tile(job, rows, width, factors)
            for part in range(0 if totals else 2):
                write_swept_rows(swept + part * width, rows, width, count, &out[part, 0, first], m)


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


def drop_singletons(int[:, ::1] codes, Py_ssize_t[::1] counts):
    """Mark as absent each row that is alone in a level, until none is; keep `counts` up to date.

    A level remembers the exclusive or of its rows, which is the row itself when one is left.
    """
    cdef Py_ssize_t[::1] rows = np.zeros(counts.shape[0], np.intp)
    cdef Py_ssize_t[::1] lone = np.empty(counts.shape[0], np.intp)
    cdef Py_ssize_t i, f, level, waiting = 0
    with nogil:
        for i in range(codes.shape[0]):
            if codes[i, 0] >= 0:
                for f in range(codes.shape[1]):
                    rows[codes[i, f]] ^= i
        for level in range(counts.shape[0]):
            if counts[level] == 1:
                lone[waiting] = level
                waiting += 1
        while waiting:
            waiting -= 1
            if counts[lone[waiting]] != 1:
                continue
            i = rows[lone[waiting]]
            for f in range(codes.shape[1]):
                level, codes[i, f] = codes[i, f], -1
                rows[level] ^= i
                counts[level] -= 1
                if counts[level] == 1:
                    lone[waiting] = level
                    waiting += 1


# In the kernels below the rows are sorted into groups, which are the levels of the largest factor,
# D₁. `starts` says where each begins, and `others` holds the levels of the other factors, D₂.

ctypedef struct GroupElimination:
    Py_ssize_t groups
    const Py_ssize_t* starts
    const int* others
    const double* weights
    const double* group_weights
    const double* given
    const double* x
    double* solved
    double* out


def eliminate_groups(
    const Py_ssize_t[::1] starts, const int[:, ::1] others, const double[::1] weights,
    const double[::1] group_weights, const double[:, ::1] given, const double[:, ::1] x,
    double[:, ::1] solved, double[:, ::1] out,
):
    """Solve D₁ᵀW(D₁a + D₂x) = given for a, and add D₂ᵀW(D₁a + D₂x) to `out`.

    Without `given`, which is then zero, that is the product of x with the Schur complement.
    `solved` gets a. Either of the results may be None.
    """
    cdef Py_ssize_t factors = others.shape[1], width = x.shape[1]
    cdef GroupElimination job = GroupElimination(
        group_weights.shape[0], &starts[0], &others[0, 0], NULL, &group_weights[0], NULL, &x[0, 0],
        NULL, NULL,
    )
    if weights is not None:
        job.weights = &weights[0]
    if given is not None:
        job.given = &given[0, 0]
    if solved is not None:
        job.solved = &solved[0, 0]
    if out is not None:
        job.out = &out[0, 0]
    with nogil:
        if width == LANES and factors == 1:  # Constants let the compiler unroll the loops.
            eliminate_each_group(job, LANES, 1)
        elif width == LANES and factors == 2:
            eliminate_each_group(job, LANES, 2)
        else:
            eliminate_each_group(job, width, factors)


cdef inline void eliminate_each_group(
    GroupElimination job, Py_ssize_t width, Py_ssize_t factors,
) noexcept nogil:
    cdef Py_ssize_t g, i, j, f, first, stop
    cdef double* total
    cdef vec a, fitted
    for g in range(job.groups):
        first, stop = job.starts[g], job.starts[g + 1]
        for j from 0 <= j < width by LANES:
            a = vload(job.given + g * width + j) if job.given else splat(0)
            for i in range(first, stop):
                fitted = sum_of_levels(job.x + j, width, job.others + i * factors, factors)
                a = a - (fitted * splat(job.weights[i]) if job.weights else fitted)
            a = a * splat(1 / job.group_weights[g])
            if job.solved:
                vstore(job.solved + g * width + j, a)
            if not job.out:
                continue
            for i in range(first, stop):
                fitted = a + sum_of_levels(job.x + j, width, job.others + i * factors, factors)
                if job.weights:
                    fitted = fitted * splat(job.weights[i])
                for f in range(factors):
                    total = job.out + job.others[i * factors + f] * width + j
                    vstore(total, vload(total) + fitted)


cdef inline vec sum_of_levels(
    const double* table, Py_ssize_t width, const int* levels, Py_ssize_t factors,
) noexcept nogil:
    cdef vec total = vload(table + width * levels[0])
    cdef Py_ssize_t f
    for f in range(1, factors):
        total = total + vload(table + width * levels[f])
    return total


def merge_equal_levels(const Py_ssize_t[::1] starts, const int[:, ::1] others, Py_ssize_t count):
    """Return for each level the first that is sure to have the same entry in every null vector.

    If two rows of a group differ in one factor only, a null vector of [D₁ D₂] is equal at those two
    levels, which from then on count as one (Weeks and Williams 1964). For two factors this finds
    the connected components. Also returns the rows that still differ from the row before them.
    """
    cdef int[::1] classes = np.arange(count, dtype=np.intc)
    cdef Py_ssize_t[::1] last_rows = np.empty(count, np.intp)
    cdef uint8_t[::1] differs = np.zeros(others.shape[0], np.uint8)
    cdef Py_ssize_t g, i, key, before, factors = others.shape[1], turn = 0, idle = 0, left = 1
    cdef Py_ssize_t unmerged = count - factors
    cdef int* parents = &classes[0]
    cdef int outcome
    while left and unmerged and idle < factors:
        last_rows[:] = -1
        idle, left, turn = idle + 1, 0, turn + 1
        with nogil:
            for g in range(starts.shape[0] - 1):
                if not unmerged:  # Each factor is one class, so no rows differ.
                    break
                for i in range(starts[g], starts[g + 1]):
                    # A row is compared with the one before it, and with the last in its group
                    # that shared a class in the factor whose turn it is.
                    key = class_of(parents, others[i, turn % factors])
                    before, last_rows[key] = last_rows[key], i
                    if starts[g] <= before < i - 1:
                        if merge_rows(parents, &others[before, 0], &others[i, 0], factors) == 1:
                            idle, unmerged = 0, unmerged - 1
                    if i > starts[g]:
                        outcome = merge_rows(parents, &others[i - 1, 0], &others[i, 0], factors)
                        differs[i] = outcome > 1
                        left += outcome > 1
                        if outcome == 1:
                            idle, unmerged = 0, unmerged - 1
        PyErr_CheckSignals()
    for i in range(count):
        classes[i] = class_of(parents, i)
    return classes.base, np.flatnonzero(differs.base) if unmerged else np.arange(0)


cdef inline int class_of(int* parents, int level) noexcept nogil:
    while parents[level] != level:
        parents[level] = parents[parents[level]]
        level = parents[level]
    return level


cdef inline int merge_rows(
    int* parents, const int* first, const int* second, Py_ssize_t factors,
) noexcept nogil:
    """Return the number of factors in which two rows differ; if it is one, merge those classes."""
    cdef int a, b, low = 0, high = 0, differences = 0
    cdef Py_ssize_t f
    for f in range(factors):
        a, b = class_of(parents, first[f]), class_of(parents, second[f])
        if a != b:
            low, high = min(a, b), max(a, b)
            differences += 1
    if differences == 1:
        parents[high] = low
    return differences


def schur_edges(
    const Py_ssize_t[::1] starts, const int[:, ::1] others, const double[::1] weights,
    const double[::1] group_weights, Py_ssize_t count, double most_products,
):
    """Return the pairs i < j and the values −Sᵢⱼ of S = D₂ᵀWD₂ − NᵀM⁻¹N, row by row.

    Here N = D₁ᵀWD₂ and M = D₁ᵀWD₁. The result is None if it would take too many products.
    """
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef Py_ssize_t factors = others.shape[1], groups = group_weights.shape[0]
    cdef Py_ssize_t g, i, f, at, level, entries = 0, edges = 0, first_edge
    cdef int other
    cdef double share, products = 0
    cdef bint is_weighted = weights is not None
    # N by rows; then for each level, the groups that have it and its entry in their rows.
    cdef Py_ssize_t* row_starts = take_indices(&scratch.memory, groups + 1)
    cdef Py_ssize_t* factor_of = take_indices(&scratch.memory, count)
    cdef int[::1] columns = np.empty(others.shape[0] * factors, np.intc)
    cdef double[::1] values = np.empty(others.shape[0] * factors)
    cdef Py_ssize_t[::1] places = np.full(count, -1, np.intp)
    cdef Py_ssize_t[::1] level_starts = np.zeros(count + 2, np.intp)
    with nogil:
        for g in range(groups):
            row_starts[g] = entries
            for i in range(starts[g], starts[g + 1]):
                for f in range(factors):
                    level = others[i, f]
                    if places[level] < row_starts[g]:
                        places[level], columns[entries], values[entries] = entries, level, 0
                        level_starts[level + 2] += 1
                        factor_of[level] = f
                        entries += 1
                    values[places[level]] += weights[i] if is_weighted else 1
            products += (entries - row_starts[g]) ** 2.0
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
                    if others[i, factor_of[level]] == level:
                        for f in range(factor_of[level] + 1, factors):
                            sums[places[others[i, f]]] -= weights[i] if is_weighted else 1
    return ends.base[:edges].copy(), sums.base[:edges].copy()
