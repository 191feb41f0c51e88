# The summary kernel: the upper triangle of AᵀW[A b], and the squares of the columns.

ctypedef struct Gram:
    # Entry (i, j) starts at data + (i·columns + j)·words. Threads may share one, each summing the
    # rows of the tiles whose number is `stripe` modulo `stripes`.
    double* data
    Py_ssize_t n, columns, words, stripe, stripes

cdef enum:
    TILE_ROWS = 3


cdef inline void dot_tile(
    tile* out, Block block, const vec* norms, Py_ssize_t i, Py_ssize_t j, Ahead ahead,
) noexcept nogil:
    """Dot column i, and for a FullTile i + 1 too, with columns j, j + 1, ..., lane by lane.

    A term takes four operations. The error is at most DEPTH²·u² times the product of the norms, and
    typically DEPTH·u²/3.
    """
    cdef Py_ssize_t rows = 2 if tile is FullTile else 1, width = 1 if tile is Single else HALF
    cdef Py_ssize_t chains = UNROLL if tile is Single else 1  # One sum alone would wait for itself.
    cdef Py_ssize_t v, c, r, u, left, right
    cdef Block a = from_column(block, i), b = from_column(block, j)
    cdef vec entry
    cdef ddv s[2][HALF][UNROLL]
    for r in range(rows):
        for c in range(width):
            for u in range(chains):
                s[r][c][u] = ddv(splat(3) * norms[i + r] * norms[j + c], splat(0))
    for v from 0 <= v < (block.count if block.low else 0) by chains:
        for u in range(chains):
            for c in range(width):
                for r in range(rows):
                    left, right = r * a.stride + v + u, c * b.stride + v + u
                    entry = vfma(a.hi[left], b.lo[right], s[r][c][u].lo)
                    s[r][c][u].lo = vfma(a.lo[left], b.hi[right], entry)
    for v from 0 <= v < block.count by chains:
        for u in range(chains):
            prefetch(ahead.start + (v + u) * ahead.pace)
            for c in range(width):
                entry = vhold(b.hi[c * b.stride + v + u])
                for r in range(rows):
                    add_product(&s[r][c][u], a.hi[r * a.stride + v + u], entry)
    for r in range(rows):
        for c in range(width):
            entry = splat(3) * norms[i + r] * norms[j + c]
            out.sums[r * width + c] = above(entry, s[r][c], chains)


cdef inline void square_tile(
    HalfTile* out, Block block, const vec* norms, Py_ssize_t j,
) noexcept nogil:
    """Dot each of the columns j, j + 1, ... with itself."""
    cdef Py_ssize_t v, c
    cdef Block b = from_column(block, j)
    cdef ddv s[HALF]
    cdef vec a
    for c in range(HALF):
        s[c] = ddv(splat(3) * norms[j + c] * norms[j + c], splat(0))
    for v in range(block.count):
        for c in range(HALF):
            a = b.hi[c * b.stride + v]
            add_product(&s[c], a, a)
            if block.low:
                s[c].lo = vfma(a + a, b.lo[c * b.stride + v], s[c].lo)
    for c in range(HALF):
        out.sums[c] = ddv(s[c].hi - splat(3) * norms[j + c] * norms[j + c], s[c].lo)


cdef inline void add_tile(tile* t, dd* entries, Py_ssize_t ld) noexcept nogil:
    """Sum over the lanes of a tile, and add to adjacent entries, in rows that are `ld` apart."""
    cdef ddv same[HALF]
    cdef int c
    cdef ddv s, old
    if tile is Single:
        for c in range(HALF):
            same[c] = t.sums[0]
        s = fold_half(same)
    else:
        s = fold_half(t.sums)
    s = fold(s, fold_half(t.sums + HALF) if tile is FullTile else s, 1)
    if tile is Single:
        entries[0] = add(entries[0], dd(lane(s.hi, 0), lane(s.lo, 0)))
    else:
        old = ddv(vload(&entries.hi), vload(&entries[ld].hi))
        vexchange(&old.hi, &old.lo, 1)
        s = add(old, s)
        vexchange(&s.hi, &s.lo, 1)
        vstore(&entries[ld].hi, s.lo)
        vstore(&entries.hi, s.hi)


cdef inline bint owns(Gram G, Py_ssize_t i) noexcept nogil:
    return G.stripes == 1 or i // (TILE_ROWS if G.words == 1 else 2) % G.stripes == G.stripe


cdef void add_block(Reader* reader, Gram G) noexcept nogil:
    """Add the products of the loaded block, in two words.

    Tiles are aligned with the last column, so only those on the diagonal are partly wasted. They
    clobber entries below it.
    """
    cdef Block block = reader.block
    cdef Py_ssize_t top = 0, bottom, first, i, j, c, end, step = 2 * G.stripes
    cdef Py_ssize_t height = CACHE // ((1 + block.low) * block.stride * sizeof(vec)) // 2 * step
    cdef FullTile full
    cdef HalfTile part
    cdef Single one
    cdef dd* entries = <dd*>G.data
    spread_prefetch(reader, (G.n + 1) // 2 * (2 * G.columns - G.n + HALF) // (LANES * G.stripes))
    while top < G.n:
        bottom = min(G.n, top + height)
        for end from G.columns >= end > top by HALF:
            j = end - HALF
            for first from top + 2 * G.stripe <= first < min(bottom, end) by step:
                if j >= 0 and first + 1 < min(bottom, end):
                    dot_tile(&full, block, reader.norms, first, j, next_ahead(reader))
                    add_tile(&full, entries + first * G.columns + j, G.columns)
                elif j >= 0 and first + 1 < end:
                    dot_tile(&part, block, reader.norms, first, j, next_ahead(reader))
                    add_tile(&part, entries + first * G.columns + j, 0)
                else:
                    for i in range(first, min(first + 2, bottom)):
                        for c in range(i, end):
                            dot_tile(&one, block, reader.norms, i, c, next_ahead(reader))
                            add_tile(&one, entries + i * G.columns + c, 0)
        top = bottom


cdef inline void add_float_tile(
    Block block, Gram G, Py_ssize_t i, Py_ssize_t j, Ahead ahead,
) noexcept nogil:
    """Add the float64 products of columns i, ... with columns j, ..., all of which exist."""
    cdef vec s[TILE_ROWS][LANES]
    cdef vec held
    cdef const vec* a = block.hi + i * block.stride
    cdef const vec* b = block.hi + j * block.stride
    cdef double* entry = G.data + i * G.columns + j
    cdef Py_ssize_t v, r, c
    for r in range(TILE_ROWS):
        prefetch(entry + r * G.columns)
        prefetch(entry + r * G.columns + LANES - 1)
        for c in range(LANES):
            s[r][c] = splat(0)
    for v in range(block.count):
        prefetch(ahead.start + v * ahead.pace)
        for c in range(LANES):
            held = vhold(b[c * block.stride + v])
            for r in range(TILE_ROWS):
                s[r][c] = vfma(a[r * block.stride + v], held, s[r][c])
    for r in range(TILE_ROWS):
        if i + r < G.n:
            vstore(entry, vload(entry) + vsums(s[r]))
            entry += G.columns


cdef void add_float_block(Reader* reader, Gram G) noexcept nogil:
    """Add the products of the loaded block in float64. Entries below the diagonal are clobbered."""
    cdef Block block = reader.block
    cdef Py_ssize_t top = 0, bottom, i, j, end, step = TILE_ROWS * G.stripes
    cdef Py_ssize_t height = CACHE // (block.stride * sizeof(vec)) // TILE_ROWS * step
    cdef Py_ssize_t ragged = G.columns % LANES
    spread_prefetch(reader, G.n * (2 * G.columns - G.n) // (2 * LANES * step))
    while top < G.n:
        bottom = min(G.n, top + height)
        for end from G.columns >= end > max(top, ragged) by LANES:
            i = top + TILE_ROWS * G.stripe
            while i < min(bottom, end):
                add_float_tile(block, G, i, end - LANES, next_ahead(reader))
                i += step
        top = bottom
    for i in range(min(G.n, ragged)):
        for j in range(i, ragged if owns(G, i) else 0):
            G.data[i * G.columns + j] += dot(
                <double*>from_column(block, i).hi, <double*>from_column(block, j).hi,
                block.count * LANES,
            )


cdef bint add_rows(
    Reader* reader, Gram G, dd* squares, int* exponents, Py_ssize_t start,
) noexcept nogil:
    """Add the rows from `start` on to a summary; return False if an entry or a weight is bad.

    With null `exponents`, so is one that needs scaling.
    """
    cdef Py_ssize_t j
    cdef HalfTile part
    cdef Single one
    for j in range(G.columns):
        reader.seen[j] = squares[j].hi
    while start < reader.rows:
        if not load_block(reader, start):
            return False
        start += reader.depth * LANES
        if reader.rescaled:
            if not exponents:
                return False
            rescale(G, squares, exponents, reader.exponents)
        if G.words == 1:
            add_float_block(reader, G)
        else:
            add_block(reader, G)
        j = G.n
        while j + HALF <= G.columns:
            square_tile(&part, reader.block, reader.norms, j)
            add_tile(&part, squares + j, 0)
            j += HALF
        for j in range(j, G.columns):
            dot_tile(&one, reader.block, reader.norms, j, j, next_ahead(reader))
            add_tile(&one, squares + j, 0)
    for j in range(G.n):
        squares[j] = dd(reader.seen[j], 0)
    return True


cdef inline void clear_sums(Reader* reader, Gram G, dd* squares) noexcept nogil:
    memset(G.data, 0, G.n * G.columns * G.words * sizeof(double))
    memset(squares, 0, G.columns * sizeof(dd))
    memset(reader.exponents, 0, G.columns * sizeof(int))


cdef bint sum_unscaled(Reader* reader, Py_ssize_t start, Gram G, dd* squares) noexcept nogil:
    """Set a summary to the rows from `start` on; return False if they need scaling or are bad."""
    clear_sums(reader, G, squares)
    return add_rows(reader, G, squares, NULL, start)


cdef inline Py_ssize_t summary_depth(Py_ssize_t n, Py_ssize_t columns) noexcept nogil:
    """Few rows of G cannot make up for a block that leaves the cache."""
    return DEPTH if n > LANES else cached_depth(columns, CACHE // 2)


cdef void rescale(Gram G, dd* squares, int* exponents, const int* wanted) noexcept nogil:
    cdef Py_ssize_t i, j, w
    cdef double* entry
    cdef int shift
    for j in range(G.columns):
        shift = exponents[j] - wanted[j]
        squares[j] = dd(ldexp(squares[j].hi, 2 * shift), ldexp(squares[j].lo, 2 * shift))
        for i in range(min(j + 1, G.n)):
            if (shift or exponents[i] != wanted[i]) and owns(G, i):
                entry = G.data + (i * G.columns + j) * G.words
                for w in range(G.words):
                    entry[w] = ldexp(entry[w], shift + exponents[i] - wanted[i])
    memcpy(exponents, wanted, G.columns * sizeof(int))


def summarize(
    chunk, G, double[:, ::1] squares, int[::1] exponents,
    Py_ssize_t stripe=0, Py_ssize_t stripes=1,
):
    """Add a dense chunk to a summary in place; return False if an entry or a weight is bad.

    A G of one word is summed in float64, one of two in double-double.
    """
    cdef Gram gram = as_gram(G)
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef Reader* reader = read(
        &scratch.memory, chunk, exponents, summary_depth(gram.n, gram.columns)
    )
    cdef bint good
    gram.stripe, gram.stripes = stripe, stripes
    with nogil:
        good = add_rows(reader, gram, <dd*>&squares[0, 0], &exponents[0], 0)
    return good
