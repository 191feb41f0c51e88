# The products of the columns of one packed block, in float64 or float32. Either way they are added
# to a Gram matrix of one word, whose entries below the diagonal are clobbered.

cdef void narrow_block(Reader* reader) noexcept nogil:
    """Overwrite the loaded block with half as many vectors of float32.

    Each column is divided by a power of two near its length, which is left in `units`. Entries too
    small to matter become zero, since some processors are slow on subnormal products.
    """
    cdef Py_ssize_t j, v
    cdef vec scale, first, second, grid = splat(SINGLE_GRID)
    cdef vec* column
    reader.block.count = (reader.block.count + 1) // 2
    for j in range(reader.columns):
        column = from_column(reader.block, j).hi
        reader.units[j] = lane(vbinade(splat(vsum(reader.norms[j]))), 0) or 1
        scale = splat(1 / reader.units[j])
        for v in range(reader.block.count):
            first, second = vfma(column[2 * v], scale, grid), vfma(column[2 * v + 1], scale, grid)
            column[v] = vnarrow(first - grid, second - grid)


cdef inline void add_float_tile(
    Block block, const double* units, Gram G, Py_ssize_t i, Py_ssize_t j, Py_ssize_t width,
    Ahead ahead,
) noexcept nogil:
    """Add the products of columns i, ... with `width` columns from j on, at most LANES.

    The block holds float32 if it has `units`.
    """
    cdef vec s[TILE_ROWS][LANES]
    cdef vec held, sums
    cdef const vec* a = block.hi + i * block.stride
    cdef const vec* b = block.hi + j * block.stride
    cdef double* entry = G.data + i * G.columns + j
    cdef Py_ssize_t v, r, c
    for r in range(TILE_ROWS):
        prefetch(entry + r * G.columns - 2 * LANES)  # for a later sweep, further to the left
        for c in range(LANES):
            s[r][c] = splat(0)
    for v in range(block.count):
        prefetch(ahead.start + v * ahead.pace)
        for c in range(width):
            held = vhold(b[c * block.stride + v])
            for r in range(TILE_ROWS):
                if units:
                    s[r][c] = vfma_singles(a[r * block.stride + v], held, s[r][c])
                else:
                    s[r][c] = vfma(a[r * block.stride + v], held, s[r][c])
    for r in range(TILE_ROWS):
        if i + r < G.n:
            sums = vsums(s[r], units != NULL)
            if units:
                sums = sums * splat(units[i + r]) * vload(units + j)
            if width == LANES:
                vstore(entry, vload(entry) + sums)
            else:
                vstore_first(entry, vload_first(entry, width) + sums, width)
            entry += G.columns


cdef inline void add_float_products(Reader* reader, const double* units, Gram G) noexcept nogil:
    """Tiles are aligned with the last column, so only those on the diagonal are partly wasted."""
    cdef Block block = reader.block
    cdef Py_ssize_t top = 0, bottom, i, j, end, step = TILE_ROWS * G.stripes
    cdef Py_ssize_t first = TILE_ROWS * G.stripe, ragged = G.columns % LANES
    cdef Py_ssize_t height = CACHE // ((DEPTH + 1) * sizeof(vec)) // TILE_ROWS * step
    spread_prefetch(reader, G.n * (2 * G.columns - G.n) // (2 * LANES * step))
    while top < G.n:
        bottom = min(G.n, top + height)
        for end from G.columns >= end > max(top, ragged) by LANES:
            i = top + first
            while i < min(bottom, end):
                add_float_tile(block, units, G, i, end - LANES, LANES, next_ahead(reader))
                i += step
        top = bottom
    for j in range(ragged):
        for i from first <= i < min(G.n, j + 1) by step:
            add_float_tile(block, units, G, i, j, 1, next_ahead(reader))


cdef void add_float_block(Reader* reader, Gram G) noexcept nogil:
    if reader.units:
        narrow_block(reader)
        add_float_products(reader, reader.units, G)
    else:
        add_float_products(reader, NULL, G)
