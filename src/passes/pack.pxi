# Copying part of an array, of any real type and layout, into float64 columns of whole vectors.

ctypedef struct Panel:
    # Adjacent columns of the data. Steps are in bytes; `low_step` leads to a low word, or is 0.
    char* data
    char* end  # of the array
    int kind
    Py_ssize_t columns, row_step, column_step, low_step

ctypedef struct Block:
    # Column j holds `count` vectors from hi + j·stride, then zeros up to a multiple of UNROLL.
    vec* hi
    vec* lo
    Py_ssize_t stride, count
    bint low  # whether `lo` is in use

ctypedef struct Columns:
    # A block that is only read, and may lie in the user's array. Its columns are `step` entries
    # apart, and need not be aligned.
    const double* hi
    const double* lo
    Py_ssize_t step, count
    bint low

cdef enum:
    HALF = LANES // 2

# The sums for a number of adjacent columns, which is thus known at compile time. A FullTile has two
# rows of a HalfTile.
ctypedef struct FullTile:
    ddv sums[LANES]

ctypedef struct HalfTile:
    ddv sums[HALF]

ctypedef struct Single:
    ddv sums[1]

ctypedef fused tile:
    FullTile
    HalfTile
    Single

ctypedef struct half:
    uint16_t bits

ctypedef fused element:
    double
    float
    half
    cnp.npy_longdouble
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    uint64_t


cdef Panel describe(cnp.ndarray array, int axis=0, bint pairs=False) noexcept:
    """The panel whose rows run along `axis`. An array that ends there is one column."""
    cdef Panel panel
    cdef int i, axes = array.ndim - pairs
    panel.data = array.data
    panel.end = array.data + cnp.PyArray_ITEMSIZE(array)
    for i in range(array.ndim):
        panel.end += max(0, (array.shape[i] - 1) * array.strides[i])
    panel.kind = cnp.PyArray_TYPE(array)
    panel.row_step = array.strides[axis]
    panel.columns = array.shape[axis + 1] if axes > axis + 1 else 1
    panel.column_step = array.strides[axis + 1] if axes > axis + 1 else 0
    panel.low_step = array.strides[axes] if pairs else 0
    return panel


cdef inline bint is_long(const Panel* panel) noexcept nogil:
    """Whether entries may need a second word."""
    return panel.low_step != 0 or panel.kind in (
        cnp.NPY_LONG, cnp.NPY_ULONG, cnp.NPY_LONGLONG, cnp.NPY_ULONGLONG, cnp.NPY_LONGDOUBLE
    )


cdef inline bint is_contiguous(const Panel* panel, Py_ssize_t step) noexcept nogil:
    """Whether a panel holds float64 or float32 numbers, and `step` leads to the adjacent one."""
    if panel.kind == cnp.NPY_DOUBLE:
        return step == sizeof(double)
    return panel.kind == cnp.NPY_FLOAT and step == sizeof(float)


cdef inline bint has_plain_columns(const Panel* panel) noexcept nogil:
    return panel.kind == cnp.NPY_DOUBLE and panel.row_step == sizeof(double) and not panel.low_step


cdef inline dd convert(element* p) noexcept nogil:
    cdef dd c = dd(0, 0)
    cdef int power
    if element is half:
        power = (p.bits >> 10) & 31
        c.hi = <double>(<int64_t>((p.bits & 1023) + (1024 if power else 0)) << max(power, 1))
        c.hi = (c.hi / 2.0 ** 25 if power < 31 else INFINITY) * (-1 if p.bits >> 15 else 1)
    elif element is int64_t or element is uint64_t:
        c = normalize(dd(<double>(p[0] >> 32) * 2.0 ** 32, <double><uint32_t>p[0]))
    elif element is cnp.npy_longdouble:
        c.hi = <double>p[0]
        c.lo = <double>(p[0] - c.hi)
    else:
        c.hi = p[0]
    return c


cdef inline bint copy_column(
    element* p, Py_ssize_t step, Py_ssize_t first, Py_ssize_t rows, double* hi, double* lo,
) noexcept nogil:
    cdef Py_ssize_t i
    cdef int low = 0
    cdef dd value
    for i in range(first, rows):
        value = convert(<element*>(<char*>p + i * step))
        hi[i] = value.hi
        if element is int64_t or element is uint64_t or element is cnp.npy_longdouble:
            lo[i] = value.lo
            low |= value.lo != 0
    return low


cdef bint copy_columns(
    element* data, const Panel* panel, Py_ssize_t rows, Block to, const Py_ssize_t* place,
) noexcept nogil:
    cdef Py_ssize_t i, j, at, first = 0
    cdef bint low = False
    cdef element* p
    if (
        element is double or element is float or element is int32_t or element is uint8_t
        or element is int64_t
    ):
        first = transpose_rows(data, panel, rows, to, place)
    if element is double or element is float:
        first = first or copy_spaced_rows(data, panel, rows, to, place)
    for j in range(panel.columns if first < rows or element is int64_t else 0):
        at = (place[j] if place else j) * to.stride
        if at < 0:
            continue
        if element is int64_t:
            memset(to.lo + at, 0, first * sizeof(double))
        p = <element*>(<char*>data + j * panel.column_step)
        if panel.row_step == sizeof(element):  # A constant step lets the compiler use vectors.
            for i from 0 <= i < (rows * sizeof(element) if j + 2 < panel.columns else 0) by 64:
                prefetch(<char*>p + 2 * panel.column_step + i)
            low |= copy_column(
                p, sizeof(element), first, rows, <double*>(to.hi + at), <double*>(to.lo + at)
            )
        elif panel.row_step == 0:
            low |= copy_column(p, 0, first, rows, <double*>(to.hi + at), <double*>(to.lo + at))
        else:
            low |= copy_column(
                p, panel.row_step, first, rows, <double*>(to.hi + at), <double*>(to.lo + at)
            )
    return low


cdef Py_ssize_t copy_spaced_rows(
    element* data, const Panel* panel, Py_ssize_t rows, Block to, const Py_ssize_t* place,
) noexcept nogil:
    """Pack rows whose entries have gaps between them, a few at a time; return how many.

    Memory is thus read in its own order, which the processor can foresee.
    """
    cdef Py_ssize_t i, j, r, at, step = panel.row_step, done = rows - rows % MOST_LANES
    cdef Py_ssize_t lead = max(<Py_ssize_t>MOST_LANES, ROW_LEAD_BYTES // max(step, 1)) * step
    cdef char* p
    if not <Py_ssize_t>sizeof(element) < panel.column_step < step:
        return 0
    for i from 0 <= i < done by MOST_LANES:
        for j in range(panel.columns):
            p, at = <char*>data + i * step + j * panel.column_step, place[j] if place else j
            prefetch(p + lead + j % MOST_LANES * step)
            prefetch(p + lead + (j + MOST_LANES // 2) % MOST_LANES * step)
            if at < 0:
                continue
            for r in range(MOST_LANES):
                (<double*>(to.hi + at * to.stride))[i + r] = convert(<element*>(p + r * step)).hi
    return done


cdef inline void transpose_strip(
    element* p, Py_ssize_t step, Py_ssize_t lead, Py_ssize_t vectors, int count, vec** out,
    vec* excess,
) noexcept nogil:
    """Transpose squares down LANES columns, and store the first `count` of them.

    A constant `count` lets the compiler leave out the shuffles for the others.
    """
    cdef vec square[LANES]
    cdef Py_ssize_t v, c
    cdef element* row
    for v in range(vectors):
        for c in range(LANES if lead else 0):
            prefetch(<char*>p + c * step + lead)
        for c in range(LANES):
            row = <element*>(<char*>p + (c % HALF if element is double else c) * step)
            if element is double:  # The loads do the first stage.
                row += c // HALF * HALF
                square[c] = vload_halves(row, <double*>(<char*>row + HALF * step))
            elif element is float:
                square[c] = vwiden_floats(row)
            elif element is int32_t:
                square[c] = vwiden_ints(row)
            elif element is int64_t:
                square[c] = vwiden_longs(row, excess)
            elif element is uint8_t:
                square[c] = vwiden_bytes(row)
        p = <element*>(<char*>p + LANES * step)
        vtranspose_from(square, HALF // 2 if element is double else HALF)
        for c in range(count):
            out[c][v] = square[c]


cdef Py_ssize_t transpose_rows(
    element* data, const Panel* panel, Py_ssize_t rows, Block to, const Py_ssize_t* place,
) noexcept nogil:
    """Pack contiguous rows by transposing squares in registers; return how many were packed.

    A square may reach into the following rows, since masked loads are slow, but not past the array.
    """
    cdef Py_ssize_t j, v, c, at, count, first = 0, last = panel.columns, step = panel.row_step
    cdef vec unwanted[DEPTH]
    cdef vec* out[LANES]
    cdef vec excess = splat(0)
    cdef element* p
    if panel.column_step != sizeof(element) or panel.columns < 2 or step <= panel.column_step:
        return 0
    while place and first < last and place[first] < 0:
        first += 1
    while place and first < last and place[last - 1] < 0:
        last -= 1
    cdef Py_ssize_t room = panel.end - <char*>(data + first + round_up(last - first, LANES))
    cdef Py_ssize_t vectors = min(rows, room // step + 1 if room >= 0 else 0) // LANES
    cdef Py_ssize_t height = min(<Py_ssize_t>DEPTH, STRIP_BYTES // (LANES * step) + 1)
    cdef Py_ssize_t lead = height * LANES * step if panel.end - panel.data > CACHE else 0
    for v from 0 <= v < vectors by height:
        count = min(height, vectors - v)
        for j from first <= j < last by LANES:
            p = <element*>(<char*>(data + j) + v * LANES * step)
            for c in range(LANES):
                at = -1 if j + c >= last else place[j + c] if place else j + c
                out[c] = &unwanted[0] if at < 0 else to.hi + at * to.stride + v
            if last - j <= 2:
                transpose_strip(p, step, lead, count, 2, out, &excess)
            elif last - j <= HALF:
                transpose_strip(p, step, lead, count, HALF, out, &excess)
            else:
                transpose_strip(p, step, lead, count, LANES, out, &excess)
    return 0 if element is int64_t and vsum(excess) else vectors * LANES


cdef void limit_to_one(
    Block to, Py_ssize_t columns, Py_ssize_t rows, const Py_ssize_t* place,
) noexcept nogil:
    """Any nonzero byte is true, and some libraries store 255."""
    cdef Py_ssize_t j, v, at
    for j in range(columns):
        at = (place[j] if place else j) * to.stride
        if at < 0:
            continue
        for v in range(round_up(rows, LANES) // LANES):
            to.hi[at + v] = vmin(to.hi[at + v], splat(1))


cdef bint pack(
    const Panel* panel, char* p, Py_ssize_t rows, Block to, const Py_ssize_t* place,
) noexcept nogil:
    """Copy the rows that start at p; return whether any entry has a low word.

    Column j goes to column place[j], or nowhere if that is negative. A null `place` is 0, 1, ...
    """
    cdef int kind = panel.kind
    if kind == cnp.NPY_DOUBLE:
        copy_columns(<double*>p, panel, rows, to, place)
        if panel.low_step:
            to.hi = to.lo
            copy_columns(<double*>(p + panel.low_step), panel, rows, to, place)
        return panel.low_step != 0
    if kind == cnp.NPY_FLOAT:
        return copy_columns(<float*>p, panel, rows, to, place)
    if kind == cnp.NPY_FLOAT16:
        return copy_columns(<half*>p, panel, rows, to, place)
    if kind == cnp.NPY_LONGDOUBLE:
        return copy_columns(<cnp.npy_longdouble*>p, panel, rows, to, place)
    if kind == cnp.NPY_BYTE:
        return copy_columns(<int8_t*>p, panel, rows, to, place)
    if kind == cnp.NPY_SHORT:
        return copy_columns(<int16_t*>p, panel, rows, to, place)
    if kind == cnp.NPY_INT:
        return copy_columns(<int32_t*>p, panel, rows, to, place)
    if kind == cnp.NPY_LONG or kind == cnp.NPY_LONGLONG:
        return copy_columns(<int64_t*>p, panel, rows, to, place)
    if kind == cnp.NPY_UBYTE or kind == cnp.NPY_BOOL:
        copy_columns(<uint8_t*>p, panel, rows, to, place)
        if kind == cnp.NPY_BOOL:
            limit_to_one(to, panel.columns, rows, place)
        return False
    if kind == cnp.NPY_USHORT:
        return copy_columns(<uint16_t*>p, panel, rows, to, place)
    if kind == cnp.NPY_UINT:
        return copy_columns(<uint32_t*>p, panel, rows, to, place)
    return copy_columns(<uint64_t*>p, panel, rows, to, place)


cdef int allocate(
    Block* block, Workspace* memory, Py_ssize_t columns, Py_ssize_t depth, bint low,
) except -1 nogil:
    # An odd stride spreads the columns over the cache's sets.
    block.stride = round_up(depth, UNROLL) + 1
    block.low = False
    block.hi = block.lo = take_vectors(memory, columns * block.stride)
    if low:
        block.lo = <vec*>take_zeros(memory, columns * block.stride * sizeof(vec))
    return 0


cdef inline Block from_column(Block block, Py_ssize_t j, Py_ssize_t v=0) noexcept nogil:
    """The part of a block that starts at vector v of column j."""
    block.hi += j * block.stride + v
    block.lo += j * block.stride + v
    return block


cdef inline Columns columns_in(Block block) noexcept nogil:
    return Columns(
        <double*>block.hi, <double*>block.lo, block.stride * LANES, block.count, block.low
    )


cdef inline void clear(Block block, Py_ssize_t columns, Py_ssize_t first) noexcept nogil:
    """Zero the vectors from `first` to the end of the padding."""
    cdef Py_ssize_t j, v
    for v in range(first, round_up(block.count, UNROLL)):
        for j in range(columns):
            block.hi[j * block.stride + v] = splat(0)
            block.lo[j * block.stride + v] = splat(0)


cdef inline vec lane_squares(const void* entries, Py_ssize_t count) noexcept nogil:
    cdef vec s[UNROLL]
    cdef vec a
    cdef Py_ssize_t v, u
    for u in range(UNROLL):
        s[u] = splat(0)
    for v from 0 <= v < count by UNROLL:
        for u in range(UNROLL):
            a = vload(<const double*>entries + (v + u) * LANES)
            s[u] = vfma(a, a, s[u])
    return (s[0] + s[1]) + (s[2] + s[3])


cdef inline vec lane_magnitudes(const vec* a, Py_ssize_t count) noexcept nogil:
    cdef vec s = splat(0)
    cdef Py_ssize_t v
    for v in range(count):
        s = s + vabs(a[v])
    return s


cdef inline ddv fold(ddv a, ddv b, int size) noexcept nogil:
    vexchange(&a.hi, &b.hi, size)
    vexchange(&a.lo, &b.lo, size)
    return loose_add(a, b)


cdef inline ddv fold_half(const ddv* s) noexcept nogil:
    """Sum the lanes of HALF vectors, until lanes 2c and 2c + 1 hold what is left of s[c]."""
    if LANES == 2:
        return s[0]
    return fold(fold(s[0], s[1], 2), fold(s[2], s[3], 2), 4) if LANES == 8 else fold(s[0], s[1], 2)


cdef inline bint take_roots(Block weights) noexcept nogil:
    """Put the square roots of column 0 in column 1; return whether products with them round.

    A negative weight gives NaN.
    """
    cdef Py_ssize_t v
    cdef ddv w, r
    cdef vec beyond = splat(0)  # powers of two, such as those of a mask
    for v in range(weights.count):
        w = ddv(weights.hi[v], weights.lo[v])
        r = square_root(w)
        r.lo = vkeep(r.lo, w.hi)
        weights.hi[weights.stride + v], weights.lo[weights.stride + v] = r.hi, r.lo
        beyond = beyond + vabs(r.hi - vbinade(r.hi)) + vabs(r.lo)
    return vsum(beyond) != 0


cdef inline void weigh(Block column, Block factors) noexcept nogil:
    """Multiply a column by `factors`, keeping a low word. A factor of zero erases even NaN."""
    cdef Py_ssize_t v
    cdef ddv a
    for v in range(column.count):
        a = ddv(column.hi[v], column.lo[v] if column.low else splat(0))
        a = loose_multiply(a, ddv(factors.hi[v], factors.lo[v]))
        column.hi[v] = vkeep(a.hi, factors.hi[v])
        column.lo[v] = vkeep(a.lo, factors.hi[v])
