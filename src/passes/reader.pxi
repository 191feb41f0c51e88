# Reading a chunk of rows block by block: packed, weighted, scaled and checked.

cdef enum:
    # The precision of a Gram matrix whose products are formed in float32, as a number of words.
    HALF_WORD = 0

ctypedef struct Ahead:
    # Step v of a tile's loop prefetches the address start + v·pace.
    char* start
    Py_ssize_t pace


ctypedef struct Reader:
    # A cursor over dense panels that stand side by side.
    Panel* panels
    Panel weight_panel
    Py_ssize_t panel_count, rows, columns, depth
    const Py_ssize_t* place
    bint weighted, long_entries

    Block block
    Block weights  # Column 0 has the weights, column 1 the factors applied to the rows.
    bint rounds  # whether those factors give the block a low word
    vec* norms  # of the block's columns, lane by lane
    int* exponents
    double* seen  # each column's sum of squares so far
    bint rescaled  # whether the last block changed an exponent

    # For products in float64 or float32, the block in strips of so many vectors; the squares of
    # its columns; and in float32, what each column is divided by.
    vec* strips
    Py_ssize_t strip_length
    bint in_singles
    double* squares
    double* units
    double* inverse_units

    # The memory that is read next, in segments of `depth` vectors; the place up to which it has
    # been prefetched; and the bytes to prefetch at each step of a tile.
    char** ahead
    Py_ssize_t ahead_count, ahead_index, ahead_offset, pace


cdef Reader* open_reader(
    Workspace* memory, Panel* panels, Py_ssize_t count, const Panel* weights,
    const Py_ssize_t* place, Py_ssize_t rows, Py_ssize_t columns, Py_ssize_t depth, bint low=False,
) except NULL nogil:
    """A reader of some panels, with exponents of zero. Its block has a low word if asked or needed.

    `weights` and `place` may be null. The panels and `place` have to outlive the reader.
    """
    cdef Reader* reader = <Reader*>take_zeros(memory, sizeof(Reader))
    cdef Py_ssize_t p
    reader.panels, reader.panel_count, reader.place = panels, count, place
    reader.rows, reader.columns = rows, columns
    reader.depth = max(1, min(depth, round_up(rows, LANES) // LANES))
    reader.long_entries = low
    for p in range(count):
        reader.long_entries |= is_long(&panels[p])
    if weights:
        reader.weighted, reader.weight_panel = True, weights[0]
        allocate(&reader.weights, memory, 2, reader.depth, True)
    # The last tile of a kernel may read up to two columns past the end.
    low = reader.long_entries or reader.weighted
    allocate(&reader.block, memory, columns + 2, reader.depth, low)
    memset(from_column(reader.block, columns).hi, 0, 2 * reader.block.stride * sizeof(vec))
    reader.norms = <vec*>take_zeros(memory, (columns + 2) * sizeof(vec))
    reader.seen = <double*>take_zeros(memory, columns * sizeof(double))
    reader.exponents = <int*>take_zeros(memory, columns * sizeof(int))
    reader.ahead = <char**>take(memory, (columns + LONGEST_RUN) * sizeof(char*))
    return reader


cdef int add_strips(Workspace* memory, Reader* reader, bint in_singles) except -1 nogil:
    """Give a reader the room that strips.pxi fills."""
    cdef Py_ssize_t padded = round_up(reader.columns, 2 * LANES)
    cdef Py_ssize_t count = count_tasks(reader.columns, 2 * LANES if in_singles else LANES)
    reader.in_singles, reader.strip_length = in_singles, reader.depth * LANES + 1
    reader.strips = take_vectors(memory, count * reader.strip_length)
    memset(reader.strips + (count - 1) * reader.strip_length, 0, reader.strip_length * sizeof(vec))
    reader.units, reader.inverse_units = take_doubles(memory, padded), take_doubles(memory, padded)
    reader.squares = take_doubles(memory, padded)
    return 0


cdef Reader* copy_reader(Workspace* memory, const Reader* reader) except NULL nogil:
    """Another cursor over the same panels, with the same exponents."""
    cdef Reader* other = open_reader(
        memory, reader.panels, reader.panel_count,
        &reader.weight_panel if reader.weighted else NULL, reader.place, reader.rows,
        reader.columns, reader.depth,
    )
    memcpy(other.exponents, reader.exponents, reader.columns * sizeof(int))
    if reader.strips:
        add_strips(memory, other, reader.in_singles)
    return other


cdef Py_ssize_t fetch_block(Reader* reader, Py_ssize_t start, Py_ssize_t j=0) noexcept nogil:
    """Pack the block of raw entries and weights at row `start`; return its row count.

    The first panel is left out if `j` is its width.
    """
    cdef Py_ssize_t rows = pack_block(reader, start, j)
    plan_prefetch(reader, start + rows)
    return rows


cdef Py_ssize_t pack_block(Reader* reader, Py_ssize_t start, Py_ssize_t j) noexcept nogil:
    cdef Py_ssize_t p, rows = min(reader.depth * LANES, reader.rows - start)
    cdef Panel* panel
    reader.block.count = reader.weights.count = round_up(rows, LANES) // LANES
    reader.block.low = False
    clear(from_column(reader.block, j), reader.columns - j, rows // LANES)
    if reader.long_entries and reader.weighted:
        memset(reader.block.lo, 0, reader.columns * reader.block.stride * sizeof(vec))
    for p in range(j > 0, reader.panel_count):
        panel = &reader.panels[p]
        reader.block.low |= pack(
            panel, panel.data + start * panel.row_step, rows,
            reader.block if reader.place else from_column(reader.block, j),
            reader.place + j if reader.place else NULL,
        )
        j += panel.columns
    if reader.weighted:
        panel = &reader.weight_panel
        clear(reader.weights, 2, rows // LANES)
        pack(panel, panel.data + start * panel.row_step, rows, reader.weights, NULL)
        reader.rounds = take_roots(reader.weights)
    return rows


cdef bint load_block(Reader* reader, Py_ssize_t start) noexcept nogil:
    """Load rows times √w, moving exponents as needed; return False on a bad entry."""
    fetch_block(reader, start)
    return prepare_block(reader)


cdef bint prepare_block(Reader* reader, Py_ssize_t first=0) noexcept nogil:
    """The part of `load_block` that follows `fetch_block`, for the columns from `first` on."""
    cdef Py_ssize_t j
    cdef vec squares
    cdef Block column
    reader.rescaled = False
    for j in range(first, reader.columns):
        column = from_column(reader.block, j)
        squares = scaled_squares(reader, column, reader.exponents[j])
        if not SMALLEST_SQUARE < reader.seen[j] + vsum(squares) < LARGEST_SQUARE:
            if not choose_exponent(reader, j):
                return False
            squares = scaled_squares(reader, column, reader.exponents[j])
        scale(column, reader.exponents[j])
        if reader.weighted:
            weigh(column, from_column(reader.weights, 1))
        reader.seen[j] += vsum(squares)
        reader.norms[j] = vsqrt(squares)
    reader.block.low |= reader.rounds
    return True


cdef bint starts_plainly(const Reader* reader, Py_ssize_t n) noexcept nogil:
    """Whether the first n columns are the first panel as it lies, with no weights or scaling."""
    cdef Py_ssize_t j
    if reader.weighted or reader.place != NULL:
        return False
    for j in range(n):
        if reader.exponents[j]:
            return False
    return reader.panels.columns == n and not reader.panels.low_step


cdef inline bint can_view(Reader* reader, Py_ssize_t start, Py_ssize_t n) noexcept nogil:
    """Whether the first panel has n columns, whose block at `start` is best read where it lies.

    A copy pays if columns that are not aligned are read for several responses, or if they all fall
    on the same sets of the cache.
    """
    cdef Panel* A = reader.panels
    cdef Py_ssize_t rows = min(reader.depth * LANES, reader.rows - start)
    cdef uintptr_t offsets = <uintptr_t>A.data + start * sizeof(double) | A.column_step
    if not (has_plain_columns(A) and starts_plainly(reader, n)) or rows % (UNROLL * LANES):
        return False
    if offsets % sizeof(vec) == 0:
        return True
    return offsets % sizeof(double) == 0 and reader.columns <= n + 1 and A.column_step % PAGE != 0


cdef Py_ssize_t load_exactly(
    Reader* reader, Py_ssize_t start, Py_ssize_t n, Columns* A,
) noexcept nogil:
    """Load rows, which have been checked before, without rounding; return their count.

    The first n columns are to be read from `A`. A row is multiplied only by the power of two in √w.
    The rest of its weight, between 1 and 4, is left in `weights`.
    """
    cdef Py_ssize_t j, v, viewed = n if can_view(reader, start, n) else 0
    cdef Py_ssize_t rows = fetch_block(reader, start, viewed)
    cdef vec* factors = reader.weights.hi + reader.weights.stride
    cdef vec inverse
    cdef Block column
    A[0] = columns_in(reader.block)
    if viewed:
        A.hi, A.low = <double*>reader.panels.data + start, False
        A.step = reader.panels.column_step // <Py_ssize_t>sizeof(double)
    for j in range(viewed):
        reader.norms[j] = vsqrt(lane_squares(A.hi + j * A.step, A.count))
    if reader.weighted:
        for v in range(reader.block.count):
            factors[v] = vbinade(factors[v])
            inverse = vkeep(splat(1) / factors[v], factors[v])
            reader.weights.hi[v] = reader.weights.hi[v] * inverse * inverse
            reader.weights.lo[v] = reader.weights.lo[v] * inverse * inverse
    for j in range(viewed, reader.columns):
        column = from_column(reader.block, j)
        scale(column, reader.exponents[j])
        if reader.weighted:
            for v in range(column.count):
                column.hi[v] = vkeep(column.hi[v] * factors[v], factors[v])
                if column.low:
                    column.lo[v] = vkeep(column.lo[v] * factors[v], factors[v])
        reader.norms[j] = vsqrt(lane_squares(column.hi, column.count))
    return rows


cdef Py_ssize_t load_weighted(Reader* reader, Py_ssize_t start) noexcept nogil:
    """Load rows, which have been checked before, times √w; return their count."""
    cdef Py_ssize_t j, rows = fetch_block(reader, start)
    for j in range(reader.columns):
        scale(from_column(reader.block, j), reader.exponents[j])
        if reader.weighted:
            weigh(from_column(reader.block, j), from_column(reader.weights, 1))
    reader.block.low |= reader.rounds
    return rows


cdef Py_ssize_t load_responses(Reader* reader, Py_ssize_t start, Py_ssize_t n) noexcept nogil:
    """The same without weights, for all but the n columns of the first panel."""
    cdef Py_ssize_t i, j, rows = pack_block(reader, start, n)
    cdef const Panel* b = &reader.panels[reader.panel_count - 1]
    for i from 0 <= i < (rows if reader.columns > n else 0) by MOST_LANES:
        prefetch(b.data + (start + rows + i) * b.row_step)
    for j in range(n, reader.columns):
        scale(from_column(reader.block, j), reader.exponents[j])
    return rows


cdef inline vec scaled_squares(Reader* reader, Block column, int exponent) noexcept nogil:
    if exponent == 0 and not reader.weighted:
        return lane_squares(column.hi, column.count)
    cdef vec first = power(-(exponent // 2)), second = power(exponent // 2 - exponent)
    cdef vec a, factor, s = splat(0)
    cdef Py_ssize_t v
    for v in range(column.count):
        factor = reader.weights.hi[reader.weights.stride + v] if reader.weighted else splat(1)
        a = vkeep(column.hi[v] * first * second * factor, factor)
        s = vfma(a, a, s)
    return s


cdef bint choose_exponent(Reader* reader, Py_ssize_t j) noexcept nogil:
    """Scale column j by its largest weighted entry. A column of zeros keeps its exponent."""
    cdef double* a = <double*>from_column(reader.block, j).hi
    cdef double* factors = <double*>from_column(reader.weights, 1).hi
    cdef double factor
    cdef int top = 0, exponent
    cdef bint found = False
    cdef Py_ssize_t i
    cdef Py_ssize_t first = 0, last = reader.block.count * LANES
    cdef double total = vsum(lane_magnitudes(<vec*>a, reader.block.count))
    if not reader.weighted and isfinite(total):  # Then only the largest entry matters.
        if total == 0:
            return True
        first = first_largest(a, last)
        last = first + 1
    for i in range(first, last):
        factor = factors[i] if reader.weighted else 1
        if factor != 0 and not (isfinite(a[i]) and isfinite(factor)):
            return False
        if factor != 0 and a[i] != 0:
            exponent = ilogb(a[i]) + ilogb(factor)
            top = max(top, exponent) if found else exponent
            found = True
    if found:
        if reader.seen[j] != 0:
            top = max(top, reader.exponents[j] + ilogb(reader.seen[j]) // 2)
        if SMALLEST_SQUARE < ldexp(1, 2 * top) < sqrt(LARGEST_SQUARE):  # It only began small.
            top = 0
        reader.seen[j] = ldexp(reader.seen[j], 2 * (reader.exponents[j] - top))
        reader.exponents[j] = top
        reader.rescaled = True
    return True


cdef void plan_prefetch(Reader* reader, Py_ssize_t start) noexcept nogil:
    """List the memory that follows row `start`, for the kernel to ask for as it computes."""
    cdef Py_ssize_t p, rows = min(reader.depth * LANES, reader.rows - start)
    cdef const Panel* panel
    reader.ahead_count = reader.ahead_index = reader.ahead_offset = 0
    for p in range(reader.panel_count if rows else 0):
        panel = &reader.panels[p]
        if panel.columns > 1 and has_plain_columns(panel):
            list_column_runs(reader, panel, start)
        else:
            list_block(reader, panel, start, rows)


cdef inline void list_block(
    Reader* reader, const Panel* panel, Py_ssize_t start, Py_ssize_t rows,
) noexcept nogil:
    cdef Py_ssize_t j, step = panel.column_step, count = panel.columns
    cdef Py_ssize_t segment = reader.depth * sizeof(vec)
    if 0 <= step < panel.row_step <= 2 * count * <Py_ssize_t>sizeof(double):
        step, count = segment, count_tasks(rows * panel.row_step, segment)
    for j in range(min(count, reader.columns)):
        list_segment(reader, panel.data + start * panel.row_step + j * step)


cdef inline void list_column_runs(
    Reader* reader, const Panel* panel, Py_ssize_t start,
) noexcept nogil:
    """Memory delivers long runs faster, so columns take turns to be fetched for several blocks."""
    cdef Py_ssize_t j, i, height = reader.depth * LANES, segment = reader.depth * sizeof(vec)
    cdef Py_ssize_t blocks = min(PAGE // segment, <Py_ssize_t>LONGEST_RUN)
    cdef char* first = panel.data + start * panel.row_step
    if blocks < 1 or panel.columns * PAGE > CACHE:
        blocks = 1
    for j from start // height % blocks <= j < panel.columns by blocks:
        for i in range(blocks):
            list_segment(reader, first + j * panel.column_step + i * segment)


cdef inline void list_segment(Reader* reader, char* start) noexcept nogil:
    if reader.ahead_count < reader.columns + LONGEST_RUN:
        reader.ahead[reader.ahead_count] = start
        reader.ahead_count += 1


cdef inline void spread_prefetch(Reader* reader, Py_ssize_t tiles) noexcept nogil:
    """Prefetch evenly over this many tiles. The processor drops requests that come too fast."""
    reader.pace = sizeof(vec)
    cdef Py_ssize_t wanted = reader.ahead_count * sizeof(vec) * count_tasks(reader.depth, DEPTH)
    while reader.pace > 1 and tiles * reader.pace >= 2 * wanted:
        reader.pace //= 2


cdef inline char* advance_prefetch(Reader* reader, Py_ssize_t size) noexcept nogil:
    """The next so many bytes to prefetch, or null if there are no more."""
    if reader.ahead_index >= reader.ahead_count:
        return NULL
    cdef char* start = reader.ahead[reader.ahead_index] + reader.ahead_offset
    reader.ahead_offset += size
    if reader.ahead_offset >= reader.depth * <Py_ssize_t>sizeof(vec):
        reader.ahead_index, reader.ahead_offset = reader.ahead_index + 1, 0
    return start


cdef inline Ahead next_ahead(Reader* reader) noexcept nogil:
    """What the next tile of a Gram matrix prefetches, in up to DEPTH steps."""
    cdef char* start = advance_prefetch(reader, min(reader.depth, <Py_ssize_t>DEPTH) * reader.pace)
    return Ahead(start, reader.pace) if start else Ahead(<char*>reader.block.hi, 0)


cdef inline void prefetch_step(Reader* reader) noexcept nogil:
    """Prefetch beside a step over UNROLL vectors, so that two sweeps cover the next block."""
    cdef Py_ssize_t line, size = UNROLL * sizeof(vec) // 2
    cdef char* start = advance_prefetch(reader, size) if reader else NULL
    for line from 0 <= line < (size if start else 0) by 64:
        prefetch(start + line)


cdef inline vec power(int exponent) noexcept nogil:
    return splat(times_power(1, exponent))


cdef inline void scale(Block column, int exponent) noexcept nogil:
    """Divide by 2**exponent, in two steps because that number may not be representable."""
    if exponent == 0:
        return
    cdef vec first = power(-(exponent // 2)), second = power(exponent // 2 - exponent)
    cdef Py_ssize_t v
    for v in range(column.count):
        column.hi[v] = column.hi[v] * first * second
        if column.low:
            column.lo[v] = column.lo[v] * first * second


@cython.boundscheck(False)  # There may be no dense columns.
cdef Reader* read(
    Workspace* memory, chunk, const int[::1] exponents, Py_ssize_t depth=DEPTH, bint low=False,
) except NULL:
    """Open the dense panels of a `Chunk`, with a copy of `exponents`; with low words if asked."""
    cdef const Py_ssize_t[::1] place = chunk.place
    cdef Py_ssize_t count = 0, columns = exponents.shape[0]
    cdef Panel* panels = <Panel*>take(memory, len(chunk.panels) * sizeof(Panel))
    cdef Panel weights
    cdef cnp.ndarray array
    for array in chunk.panels:
        panels[count] = describe(array, 0, array.ndim == 3)
        count += 1
    array = chunk.weights
    if array is not None:
        weights = describe(array, 0, array.ndim == 2)
    cdef Reader* reader = open_reader(
        memory, panels, count, NULL if array is None else &weights,
        NULL if place is None else &place[0], chunk.rows, columns, depth, low,
    )
    memcpy(reader.exponents, &exponents[0], columns * sizeof(int))
    return reader


cdef void write_rows(Reader* reader, Py_ssize_t first, double* out, Py_ssize_t ld) noexcept nogil:
    """Write the scaled rows from `first` on, times √w, in float64 and with columns `ld` apart."""
    cdef Py_ssize_t start = first, rows, j
    while start < reader.rows:
        rows = load_weighted(reader, start)
        for j in range(reader.columns):
            memcpy(
                out + j * ld + start - first, from_column(reader.block, j).hi, rows * sizeof(double)
            )
        start += rows


def copy_rows(chunk, const int[::1] exponents, double[:, :] out):
    """`write_rows` for a chunk. The columns of `out` must be contiguous."""
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef Reader* reader = read(&scratch.memory, chunk, exponents)
    with nogil:
        write_rows(reader, 0, &out[0, 0], out.strides[1] // sizeof(double))
