# Arrays as a source. Their passes need no GIL, and run on native threads.

cdef Passes ARRAY_PASSES
ARRAY_PASSES = Passes(
    array_summary, array_gradient, array_rss, select_arrays, array_residuals, copy_arrays,
    reflect_arrays, array_responses, array_weight_range, equalize_arrays, transpose_arrays,
    thin_arrays, create_arrays, NULL,
)


cdef inline void view_panels(
    Source* out, Py_ssize_t m, Py_ssize_t n, const Panel* panels, Py_ssize_t count,
    const Panel* weights, Threads threads,
) noexcept nogil:
    """Make a source of m rows, of which A is the first n columns. `weights` may be null."""
    cdef Py_ssize_t p
    out.passes, out.threads, out.place, out.sparse = &ARRAY_PASSES, threads, NULL, NULL
    out.m, out.n, out.k, out.panel_count = m, n, -n, count
    for p in range(count):
        out.panels[p] = panels[p]
        out.k += panels[p].columns
    out.in_place, out.is_viewed = True, count <= 2 and panels[0].columns == n
    out.is_sparse = out.has_summary = False
    out.entries, out.noise = n, 0
    out.weighted = weights != NULL
    if weights:
        out.weights = weights[0]


cdef inline void view_arrays(
    Source* out, Py_ssize_t m, Panel A, Panel b, const Panel* weights, Threads threads,
) noexcept nogil:
    cdef Panel panels[2]
    panels[0], panels[1] = A, b
    view_panels(out, m, A.columns, panels, 2, weights, threads)


cdef inline Panel panel_of_pairs(const dd* data, Py_ssize_t m, Py_ssize_t n) noexcept nogil:
    return Panel(
        <char*>data, <char*>(data + m * n), cnp.NPY_DOUBLE, n, n * sizeof(dd), sizeof(dd),
        sizeof(double),
    )


cdef inline Reader* read_source(
    Workspace* memory, const Source* source, const int* exponents, Py_ssize_t depth,
    bint weighted=True,
) except NULL nogil:
    cdef Py_ssize_t columns = source.n + source.k
    cdef Reader* reader = open_reader(
        memory, <Panel*>source.panels, source.panel_count,
        &source.weights if weighted and source.weighted else NULL, source.place, source.m, columns,
        depth,
    )
    if exponents:
        memcpy(reader.exponents, exponents, columns * sizeof(int))
    return reader


cdef int array_summary(
    Workspace* memory, const Source* source, int words, Summary* out,
) except -1 nogil:
    cdef Py_ssize_t n = source.n, columns = n + source.k
    new_summary(memory, n, columns, words, out)
    if source.m > TWO_WORD_ROWS:
        out.error *= <double>source.m / TWO_WORD_ROWS
    cdef Workspace mark = memory[0]
    cdef Reader* reader = read_source(memory, source, NULL, summary_depth(n, columns, words))
    if words < 2:
        add_strips(memory, reader, words == HALF_WORD)
    cdef bint good = sum_gram(memory, reader, source.threads.count, out.G, out.squares)
    if not good:  # One thread alone can move the exponents as it goes.
        clear_sums(reader, out.G, out.squares)
        good = add_rows(reader, out.G, out.squares, out.exponents, 0)
    rewind(memory, mark)
    return SOLVED if good else NOT_FINITE


cdef int array_gradient(
    Workspace* memory, const Source* source, const int* exponents, const dd* X, Py_ssize_t k,
    int words, double* sums,
) except -1 nogil:
    cdef Workspace mark = memory[0]
    cdef Py_ssize_t depth = gradient_depth(source.n + source.k)
    cdef Reader* reader = read_source(memory, source, exponents, depth)
    sum_gradient(memory, reader, source.threads.count, X, source.n, k, words, sums)
    rewind(memory, mark)
    return 0


cdef int array_rss(
    Workspace* memory, const Source* source, const int* exponents, const dd* X, double* rss,
) except -1 nogil:
    cdef Workspace mark = memory[0]
    cdef Reader* reader = read_source(memory, source, exponents, residual_depth(source.n, source.k))
    sum_residual_squares(memory, reader, source.threads.count, X, source.n, source.k, rss)
    rewind(memory, mark)
    return 0


cdef int array_residuals(
    Workspace* memory, const Source* source, const int* exponents, const dd* X, Py_ssize_t k,
    dd* out,
) except -1 nogil:
    cdef Workspace mark = memory[0]
    cdef Reader* reader = read_source(memory, source, exponents, residual_depth(source.n, k), False)
    form_residuals(memory, reader, source.threads.count, X, source.n, k, 2, &out.hi, 2 * source.m)
    rewind(memory, mark)
    return 0


cdef int copy_arrays(
    Workspace* memory, const Source* source, const int* exponents, Py_ssize_t first, Matrix out,
) except -1 nogil:
    cdef Workspace mark = memory[0]
    cdef Reader* reader = read_source(memory, source, exponents, DEPTH)
    reader.rows = first + out.columns
    write_rows(reader, first, out.data, out.ld)
    rewind(memory, mark)
    return 0


cdef int reflect_arrays(
    Workspace* memory, const Source* source, const int* exponents, Matrix out, double* rss,
) except -1 nogil:
    cdef Workspace mark = memory[0]
    cdef Reader* reader = read_source(memory, source, exponents, DEPTH)
    cdef bint good = reflect_rows(memory, reader, exponents == NULL, out, rss)
    rewind(memory, mark)
    return SOLVED if good else DECLINED


cdef int select_arrays(
    Workspace* memory, const Source* source, const Py_ssize_t* chosen, Py_ssize_t n, Py_ssize_t k,
    const dd* responses, Source* out,
) except -1 nogil:
    cdef Py_ssize_t j, p, first = source.panels[0].columns, stored = 0
    for p in range(source.panel_count):
        stored += source.panels[p].columns
    cdef Py_ssize_t* place = take_indices(memory, max(stored, first + k))
    cdef Py_ssize_t* moved = take_indices(memory, source.n + source.k)
    cdef bint in_order = not responses
    out[0] = source[0]
    out.n, out.k, out.entries, out.place, out.is_viewed = n, k, n, place, False
    for j in range(source.n + source.k):
        moved[j] = -1
    for j in range(n if responses else n + k):
        moved[chosen[j]] = j
    for j in range(stored):
        place[j] = source.place[j] if source.place else j
        place[j] = moved[place[j]] if place[j] >= 0 else -1
        in_order &= place[j] == (j if j < n + k else -1)
    if responses:
        out.panels[1], out.panel_count = panel_of_pairs(responses, source.m, k), 2
        for j in range(k):
            place[first + j] = n + j
    elif in_order:  # Leading columns need no list, and are packed faster without one.
        out.place, out.panel_count, stored = NULL, 0, n + k
        while stored:
            out.panels[out.panel_count].columns = min(stored, out.panels[out.panel_count].columns)
            stored -= out.panels[out.panel_count].columns
            out.panel_count += 1
    return 0


cdef int copy_panel(
    Workspace* memory, Panel panel, Py_ssize_t m, dd* out, Py_ssize_t ld,
) except -1 nogil:
    """Copy all the entries of a panel exactly, to rows that are `ld` apart."""
    cdef Workspace mark = memory[0]
    cdef Py_ssize_t start = 0, rows, i, j, k = panel.columns
    cdef Reader* reader = open_reader(memory, &panel, 1, NULL, NULL, m, k, DEPTH)
    cdef Block column
    while start < m:
        rows = fetch_block(reader, start)
        for j in range(k):
            column = from_column(reader.block, j)
            for i in range(rows):
                out[(start + i) * ld + j] = dd(
                    (<double*>column.hi)[i], (<double*>column.lo)[i] if column.low else 0
                )
        start += rows
    rewind(memory, mark)
    return 0


cdef int array_responses(
    Workspace* memory, const Source* source, dd* b, dd* weights,
) except -1 nogil:
    if b and source.k:
        copy_panel(memory, source.panels[1], source.m, b, source.k)
    if weights:
        copy_panel(memory, source.weights, source.m, weights, 1)
    return 0


cdef int array_weight_range(
    Workspace* memory, const Source* source, double* lightest, double* heaviest,
) except -1 nogil:
    cdef Workspace mark = memory[0]
    cdef Py_ssize_t start = 0, rows, i
    cdef Reader* reader = open_reader(
        memory, <Panel*>&source.weights, 1, NULL, NULL, source.m, 1, DEPTH
    )
    cdef const double* weights = <double*>reader.block.hi
    cdef double least = INFINITY, most = 0
    while start < source.m:
        rows = fetch_block(reader, start)
        for i in range(rows):
            least, most = lesser(least, weights[i] or INFINITY), greater(most, weights[i])
        start += rows
    lightest[0], heaviest[0] = least, most
    rewind(memory, mark)
    return 0


cdef int equalize_arrays(Workspace* memory, const Source* source, Source* out) except -1 nogil:
    cdef dd* weights = take_pairs(memory, source.m)
    cdef Py_ssize_t i
    copy_panel(memory, source.weights, source.m, weights, 1)
    for i in range(source.m):
        weights[i] = dd(weights[i].hi > 0, 0)
    select_columns(memory, source, NULL, source.n, NULL, 0, out)
    out.weights = panel_of_pairs(weights, source.m, 1)
    return 0


cdef int transpose_arrays(
    Workspace* memory, const Source* source, const dd* weights, Source* out,
) except -1 nogil:
    cdef Panel A = source.panels[0], given = panel_of_pairs(weights, source.n, 1)
    A.columns, A.row_step, A.column_step = source.m, A.column_step, A.row_step
    view_panels(out, source.n, source.m, &A, 1, &given if weights else NULL, source.threads)
    return 0


cdef int thin_arrays(
    Workspace* memory, const Source* source, Py_ssize_t step, Source* out,
) except -1 nogil:
    cdef Py_ssize_t p
    out[0] = source[0]
    out.m = (source.m + step - 1) // step
    for p in range(source.panel_count):
        out.panels[p].row_step *= step
    if source.weighted:
        out.weights.row_step *= step
    return SOLVED


cdef int create_arrays(
    Workspace* memory, const Source* like, const dd* A, const dd* b, const dd* weights,
    Py_ssize_t m, Py_ssize_t n, Py_ssize_t k, Source* out,
) except -1 nogil:
    cdef Panel given = panel_of_pairs(weights, m, 1)
    view_arrays(out, m, panel_of_pairs(A, m, n), panel_of_pairs(b, m, k), &given, like.threads)
    return 0


cdef int sum_row_squares(
    Workspace* memory, const Source* source, const dd* weights, double* squares,
) except -1 nogil:
    """For each row of unscaled arrays, the float64 sum of its squares with a weight for each.

    Returns whether all are in range. `squares` is padded to whole vectors.
    """
    cdef Workspace mark = memory[0]
    cdef Reader* reader = read_source(memory, source, NULL, DEPTH, False)
    cdef Py_ssize_t start = 0, rows, i, j, v
    cdef vec a, total
    cdef bint in_range = True
    while start < source.m:
        rows = fetch_block(reader, start)
        for v in range(reader.block.count):
            total = splat(0)
            for j in range(source.n):
                a = from_column(reader.block, j).hi[v]
                total = vfma(splat(weights[j].hi) * a, a, total)
            vstore(squares + start + v * LANES, total)
        start += rows
    for i in range(source.m):
        in_range &= (SMALLEST_SQUARE < squares[i]) & (squares[i] < LARGEST_SQUARE)
    rewind(memory, mark)
    return in_range
