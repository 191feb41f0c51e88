# The products of the columns of one packed block, in float64 or float32. Either way they are added
# to a Gram matrix of one word, whose entries below the diagonal are clobbered.

ctypedef fused float_vector:
    vec
    singles

ctypedef fused tile_width:
    FullTile
    Single


cdef Block narrow_block(Reader* reader) noexcept nogil:
    """Overwrite the loaded block with half as many vectors of float32, and return their layout.

    Each column is divided by a power of two near its length, which is left in `units`. Entries too
    small to matter become zero, since some processors are slow on subnormal products.
    """
    cdef Py_ssize_t j, v
    cdef vec scale, first, second, grid = splat(SINGLE_GRID)
    cdef const vec* column
    cdef singles* out
    cdef Block narrow = reader.block
    narrow.count, narrow.stride = (narrow.count + 1) // 2, narrow.stride // 2 + 1
    for j in range(reader.columns):
        column, out = from_column(reader.block, j).hi, <singles*>from_column(narrow, j).hi
        reader.units[j] = lane(vbinade(splat(vsum(reader.norms[j]))), 0) or 1
        scale = splat(1 / reader.units[j])
        for v in range(narrow.count):
            first, second = vfma(column[2 * v], scale, grid), vfma(column[2 * v + 1], scale, grid)
            out[v] = vnarrow(first - grid, second - grid)
    return narrow


cdef inline void add_float_tile(
    const tile_width* shape, const float_vector* entries, Block block, Reader* reader, Gram G,
    Py_ssize_t i, Py_ssize_t j,
) noexcept nogil:
    """Add the products of columns i, ... with column j, or for a FullTile with LANES columns."""
    cdef float_vector s[TILE_ROWS][LANES]
    cdef float_vector held
    cdef const float_vector* a = entries + i * block.stride
    cdef const float_vector* b = entries + j * block.stride
    cdef double* entry = G.data + i * G.columns + j
    cdef Py_ssize_t v, r, c, width = LANES if tile_width is FullTile else 1
    cdef Ahead ahead = next_ahead(reader)
    cdef vec sums[TILE_ROWS]
    for r in range(TILE_ROWS):
        prefetch(entry + r * G.columns - 2 * LANES)  # for a later sweep, further to the left
        for c in range(LANES):
            if float_vector is vec:
                s[r][c] = splat(0)
            else:
                s[r][c] = szero()
    for v in range(block.count):
        prefetch(ahead.start + v * ahead.pace)
        for c in range(width):
            if float_vector is vec:
                held = vhold(b[c * block.stride + v])
                for r in range(TILE_ROWS):
                    s[r][c] = vfma(a[r * block.stride + v], held, s[r][c])
            else:
                held = shold(b[c * block.stride + v])
                for r in range(TILE_ROWS):
                    s[r][c] = sfma(a[r * block.stride + v], held, s[r][c])
    if float_vector is vec:  # In a loop the compiler would pass these through memory.
        sums[0], sums[1], sums[2] = vsums(s[0]), vsums(s[1]), vsums(s[2])
    else:
        sums[0], sums[1], sums[2] = ssums(s[0]), ssums(s[1]), ssums(s[2])
    for r in range(TILE_ROWS):
        if float_vector is singles:
            sums[r] = sums[r] * splat(reader.units[i + r]) * vload(reader.units + j)
        if i + r < G.n and tile_width is FullTile:
            vstore(entry + r * G.columns, vload(entry + r * G.columns) + sums[r])
        elif i + r < G.n:
            entry[r * G.columns] += lane(sums[r], 0)


cdef void add_float_products(
    const float_vector* entries, Block block, Reader* reader, Gram G,
) noexcept nogil:
    """Tiles are aligned with the last column, so only those on the diagonal are partly wasted."""
    cdef Py_ssize_t top = 0, bottom, i, j, end, step = TILE_ROWS * G.stripes
    cdef Py_ssize_t first = TILE_ROWS * G.stripe, ragged = G.columns % LANES
    cdef Py_ssize_t height = CACHE // (block.stride * sizeof(vec)) // TILE_ROWS * step
    cdef FullTile* full = NULL
    cdef Single* one = NULL
    spread_prefetch(reader, G.n * (2 * G.columns - G.n) // (2 * LANES * step))
    while top < G.n:
        bottom = min(G.n, top + height)
        for end from G.columns >= end > max(top, ragged) by LANES:
            for i from top + first <= i < min(bottom, end) by step:
                add_float_tile(full, entries, block, reader, G, i, end - LANES)
        top = bottom
    for j in range(ragged):
        for i from first <= i < min(G.n, j + 1) by step:
            add_float_tile(one, entries, block, reader, G, i, j)


cdef inline void add_float_block(Reader* reader, Gram G) noexcept nogil:
    cdef Block narrow
    if reader.units:
        narrow = narrow_block(reader)
        add_float_products(<singles*>narrow.hi, narrow, reader, G)
    else:
        add_float_products(reader.block.hi, reader.block, reader, G)
