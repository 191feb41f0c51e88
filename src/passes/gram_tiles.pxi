# The products of the columns of one packed block, in double-double.

ctypedef struct Gram:
    # Entry (i, j) starts at data + (i·columns + j)·words. Threads may share one, each summing one
    # `stripe` of adjacent rows, out of so many `stripes`.
    double* data
    Py_ssize_t n, columns, words, stripe, stripes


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


cdef inline Py_ssize_t first_row(Gram G, Py_ssize_t stripe) noexcept nogil:
    """Where a stripe starts, so that all have as many entries from the diagonal on."""
    if stripe == 0 or stripe == G.stripes:
        return G.n if stripe else 0
    cdef double entries = G.n * (G.columns - G.n / 2.0) * stripe / G.stripes
    cdef double row = G.columns - sqrt(<double>G.columns * G.columns - 2 * entries)
    return min(G.n, <Py_ssize_t>(row / LANES + 0.5) * LANES)


cdef standalone add_products(
    const tile* shape, Reader* reader, Py_ssize_t i, Py_ssize_t j, dd* entries, Py_ssize_t ld,
) noexcept nogil:
    """Add the tile at columns i and j of the loaded block to entries, in rows `ld` apart."""
    cdef tile sums
    dot_tile(&sums, reader.block, reader.norms, i, j, next_ahead(reader))
    add_tile(&sums, entries, ld if tile is FullTile else 0)


cdef void add_block(Reader* reader, Gram G) noexcept nogil:
    """Add the products of the loaded block, in two words.

    Tiles are aligned with the last column, so only those on the diagonal are partly wasted. They
    clobber entries below it.
    """
    cdef Block block = reader.block
    cdef Py_ssize_t top = first_row(G, G.stripe), last = first_row(G, G.stripe + 1)
    cdef Py_ssize_t bottom, stop, i, j, end, ld = G.columns, ragged = G.columns % HALF
    cdef Py_ssize_t height = CACHE // ((1 + block.low) * block.stride * sizeof(vec)) // 2 * 2
    cdef dd* entries = <dd*>G.data
    spread_prefetch(reader, (G.n + 1) // 2 * (2 * G.columns - G.n + HALF) // (LANES * G.stripes))
    for j in range(ragged):
        for i in range(top, min(last, j + 1)):
            add_products(<Single*>NULL, reader, i, j, entries + i * ld + j, ld)
    while top < last:
        bottom = min(last, top + height)
        for end from G.columns >= end > max(top, ragged) by HALF:
            j, stop = end - HALF, min(bottom, end)
            for i from top <= i < stop - 1 by 2:
                add_products(<FullTile*>NULL, reader, i, j, entries + i * ld + j, ld)
            i = stop - 1
            if stop % 2 and stop == end:
                add_products(<Single*>NULL, reader, i, i, entries + i * ld + i, ld)
            elif stop % 2:
                add_products(<HalfTile*>NULL, reader, i, j, entries + i * ld + j, ld)
        top = bottom
