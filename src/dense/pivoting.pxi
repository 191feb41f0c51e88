# Householder QR with column pivoting, which stops at the numerical rank.

cdef Py_ssize_t pivot_columns(
    Workspace* memory, Matrix columns, double floor, Py_ssize_t* order,
) except -1 nogil:
    """Factor the matrix whose columns are these rows, and return the number of rows of R.

    Overwrites them with R, below whose diagonal nothing has meaning. It stops once every column has
    a length of at most `floor` left, and so takes O(mnp) operations for p rows.
    """
    cdef Py_ssize_t m = columns.columns, n = columns.rows
    if min(m, n) <= NARROW_QR_COLUMNS or m * n <= GREEDY_ENTRIES:
        return pivot_greedily(memory, columns, floor, n, order)
    return pivot_in_panels(memory, columns, floor, order)


cdef Py_ssize_t pivot_greedily(
    Workspace* memory, Matrix columns, double floor, Py_ssize_t steps, Py_ssize_t* order,
) except -1 nogil:
    """Take the longest column each time, for at most so many steps (Businger and Golub 1965)."""
    cdef Workspace mark = memory[0]
    cdef Py_ssize_t j, p, done = 0, m = columns.columns, n = columns.rows
    cdef Py_ssize_t height = round_up(m, LANES) // LANES
    cdef vec* entries = take_vectors(memory, (n + 2) * height)  # The last is for the reflection.
    cdef vec** padded = <vec**>take(memory, (n + LANES) * sizeof(vec*))
    cdef double* squares = take_doubles(memory, n + LANES)
    cdef double work = 0
    for j in range(n):
        padded[j], order[j] = entries + j * height, j
        for p in range(height):
            padded[j][p] = vload_first(row_of(columns, j) + p * LANES, m - p * LANES)
        squares[j] = dot_vectors(padded[j], padded[j], height)
    for j in range(n, n + LANES):  # A column of zeros fills up the last group.
        padded[j] = <vec*>memset(entries + n * height, 0, height * sizeof(vec))
    while done < min(m, n, steps):
        p = done + first_largest(squares + done, n - done, TIED_PIVOT)
        if not sqrt(squares[p]) > floor:
            break
        padded[done], padded[p] = padded[p], padded[done]
        squares[done], squares[p] = squares[p], squares[done]
        order[done], order[p] = order[p], order[done]
        eliminate_column(padded, n, height, done, entries + (n + 1) * height, squares)
        done += 1
        poll(&work, m * n)
    for j in range(n):
        memcpy(row_of(columns, j), padded[j], done * sizeof(double))
    rewind(memory, mark)
    return done


cdef void eliminate_column(
    vec** columns, Py_ssize_t n, Py_ssize_t height, Py_ssize_t p, vec* v, double* squares,
) noexcept nogil:
    """Reflect column p onto row p, and the later ones with it. `v` is room for the reflection.

    `squares` holds what is left of each column from row p on, and then from the next row on.
    """
    cdef Py_ssize_t i, j, top = p // LANES, groups = round_up(n - p - 1, LANES) // LANES
    cdef double* diagonal = <double*>columns[p] + p
    cdef double length = sqrt(squares[p]) * (1 if diagonal[0] >= 0 else -1)
    cdef double pivot = diagonal[0] + length
    cdef double below[LANES]
    if squares[p] < SMALLEST_SQUARE ** 3:
        return
    memcpy(v + top, columns[p] + top, (height - top) * sizeof(vec))
    for i in range(LANES):
        below[i] = top * LANES + i > p
        (<double*>(v + top))[i] *= below[i]
    (<double*>v)[p], diagonal[0] = pivot, -length
    for i in range(groups):  # Going back and forth starts with the columns that are in cache.
        j = p + 1 + LANES * (i if p % 2 else groups - 1 - i)
        vstore(
            squares + j,
            reflect_group(columns + j, top, height, v, 1 / (length * pivot), vload(below)),
        )


cdef inline vec reflect_group(
    vec** group, Py_ssize_t top, Py_ssize_t height, const vec* v, double factor, vec below,
) noexcept nogil:
    """Apply I − factor·vvᵀ to LANES columns, from vector `top` on, and return their squares.

    In that first vector, only the lanes where `below` is 1 count towards the squares.
    """
    cdef vec* columns[LANES]
    cdef vec sums[LANES]
    cdef double shares[LANES]
    cdef vec entry, along
    cdef Py_ssize_t i, c
    for c in range(LANES):
        columns[c], sums[c] = group[c], splat(0)
    for i in range(top, height):
        for c in range(LANES):
            sums[c] = vfma(columns[c][i], v[i], sums[c])
    vstore(shares, vsums(sums) * splat(-factor))
    for c in range(LANES):
        columns[c][top] = entry = vfma(splat(shares[c]), v[top], columns[c][top])
        sums[c] = entry * entry * below
    for i in range(top + 1, height):
        along = v[i]
        for c in range(LANES):
            columns[c][i] = entry = vfma(splat(shares[c]), along, columns[c][i])
            sums[c] = vfma(entry, entry, sums[c])
    return vsums(sums)


cdef Py_ssize_t pivot_in_panels(
    Workspace* memory, Matrix columns, double floor, Py_ssize_t* order,
) except -1 nogil:
    """Choose each panel of pivots from a small sketch of what is left (Duersch and Gu 2017).

    Greedy pivoting reads the whole matrix for every column, and this only for every panel. The
    sketch decides the order alone: the test for stopping uses the true lengths.
    """
    cdef Workspace mark = memory[0]
    cdef Py_ssize_t j, count, done = 0, m = columns.columns, n = columns.rows
    cdef double* signs = take_doubles(memory, m)
    cdef double* t = take_doubles(memory, SKETCH_PANEL * SKETCH_PANEL)
    cdef double* work = take_doubles(memory, SKETCH_PANEL * n)
    cdef Py_ssize_t* picks = take_indices(memory, n)
    cdef Matrix sketch = Matrix(take_doubles(memory, n * SKETCH_ROWS), n, SKETCH_ROWS, SKETCH_ROWS)
    cdef Matrix left
    cdef uint32_t state = 1
    cdef double done_work = 0
    for j in range(m):
        signs[j] = 1 if next_random(&state) >> 31 else -1
    for j in range(n):
        order[j] = j
    while done < min(m, n):
        left, sketch.rows = from_entry(columns, done, done), n - done
        if sketch_columns(left, signs, sketch) <= floor:
            break
        count = min(<Py_ssize_t>SKETCH_PANEL, min(m, n) - done)
        count = min(count, max(pivot_greedily(memory, sketch, floor / 2, count, picks), LANES))
        bring_forward(from_entry(columns, done, 0), picks, count, order + done)
        lapack.reflect_panel(m - done, n - done, count, left.data, m, t, work)
        done += count
        poll(&done_work, <double>m * n * count)
    rewind(memory, mark)
    return done


cdef double sketch_columns(Matrix columns, const double* signs, Matrix sketch) noexcept nogil:
    """Fold each column into a few sums with random signs; return the greatest true length."""
    cdef Py_ssize_t i, j, first, m = columns.columns
    cdef double longest = 0
    cdef const double* column
    cdef double* sums
    for j in range(columns.rows):
        column, sums = row_of(columns, j), row_of(sketch, j)
        memset(sums, 0, SKETCH_ROWS * sizeof(double))
        for first from 0 <= first < m by SKETCH_ROWS:
            for i in range(min(<Py_ssize_t>SKETCH_ROWS, m - first)):
                sums[i] = fma(signs[first + i], column[first + i], sums[i])
        longest = max(longest, dot(column, column, m))
    return sqrt(longest)


cdef void bring_forward(
    Matrix columns, Py_ssize_t* picks, Py_ssize_t count, Py_ssize_t* order,
) noexcept nogil:
    """Swap the first picks into the first places, in the columns and in their `order`."""
    cdef Py_ssize_t i, j, p
    cdef double* a
    cdef double* b
    for j in range(count):
        p = picks[j]
        while p < j:  # An earlier swap has moved this column to where that pick stood.
            p = picks[p]
        picks[j], a, b = p, row_of(columns, j), row_of(columns, p)
        order[j], order[p] = order[p], order[j]
        for i in range(columns.columns):
            a[i], b[i] = b[i], a[i]
