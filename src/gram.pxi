# The summary kernel: the upper triangle of AᵀW[A b], and the squares of the columns.

ctypedef struct Gram:
    # Entry (i, j) starts at data + (i·columns + j)·words. Threads may share one, each summing the
    # groups of TILE_ROWS rows whose number is `stripe` modulo `stripes`.
    double* data
    Py_ssize_t n, columns, words, stripe, stripes

cdef enum:
    TILE_ROWS = 3
    HALF = LANES // 2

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


cdef inline void dot_tile(
    tile* out, Block block, const vec* norms, Py_ssize_t i, Py_ssize_t j, Ahead ahead,
) noexcept nogil:
    """Dot column i with columns j, j + 1, ... in two words, lane by lane: four operations a term.

    The error is at most DEPTH²·u² times the product of the norms, and typically DEPTH·u²/3.
    """
    cdef Py_ssize_t v, c, width = sizeof(tile) // sizeof(ddv)
    cdef Block a = from_column(block, i), b = from_column(block, j)
    cdef vec offset = splat(3) * norms[i]
    cdef ddv s[LANES]
    for c in range(width):
        s[c] = ddv(offset * norms[j + c], splat(0))
    if block.low:
        for v in range(block.count):
            for c in range(width):
                s[c].lo = vfma(a.hi[v], b.lo[c * b.stride + v], s[c].lo)
                s[c].lo = vfma(a.lo[v], b.hi[c * b.stride + v], s[c].lo)
    for v in range(block.count):
        prefetch(ahead.start + v * ahead.pace)
        for c in range(width):
            add_product(&s[c], a.hi[v], vhold(b.hi[c * b.stride + v]))
    for c in range(width):
        out.sums[c] = ddv(s[c].hi - offset * norms[j + c], s[c].lo)


cdef inline ddv fold(ddv a, ddv b, int size) noexcept nogil:
    vexchange(&a.hi, &b.hi, size)
    vexchange(&a.lo, &b.lo, size)
    return loose_add(a, b)


cdef inline void add_tile(
    tile* t, double* entry, Py_ssize_t words, Py_ssize_t skip,
) noexcept nogil:
    """Sum over the lanes of a tile and add to adjacent entries, but for the first `skip`."""
    cdef Py_ssize_t c, width = sizeof(tile) // sizeof(ddv)
    cdef ddv* s = t.sums
    cdef dd* to
    cdef int level, size
    for level in range(3):
        size = 1 << level
        if size < LANES:
            for c in range(max(1, width >> (level + 1))):
                s[2 * c * size] = fold(s[2 * c * size], s[(2 * c + 1) * size % width], size)
    for c in range(skip, width):
        to = <dd*>(entry + c * words)
        to[0] = add(to[0], dd((<double*>&s.hi)[c], (<double*>&s.lo)[c]))


cdef inline bint owns(Gram G, Py_ssize_t i) noexcept nogil:
    return G.stripes == 1 or i // TILE_ROWS % G.stripes == G.stripe


cdef void add_block(Reader reader, Gram G) noexcept nogil:
    """Add the products of the loaded block, in two words.

    Tiles are aligned with the last column, so only those on the diagonal are partly wasted.
    """
    cdef Block block = reader.block
    cdef Py_ssize_t top = 0, bottom, i, j, end
    cdef Py_ssize_t height = CACHE // ((1 + block.low) * block.stride * sizeof(vec))
    cdef FullTile full
    cdef HalfTile part
    cdef Single one
    cdef double* row
    reader.spread_prefetch(G.n * (2 * G.columns - G.n + LANES) // (2 * LANES * G.stripes))
    while top < G.n:
        bottom = min(G.n, top + height)
        for end from G.columns >= end > top by LANES:
            for i in range(top, min(bottom, end)):
                if not owns(G, i):
                    continue
                row = G.data + i * G.columns * G.words
                if end - i > HALF and end >= LANES:
                    j = end - LANES
                    dot_tile(&full, block, reader.norms, i, j, reader.next_ahead())
                    add_tile(&full, row + j * G.words, G.words, max(0, i - j))
                    continue
                j = end
                while j > i and j >= HALF:
                    j -= HALF
                    dot_tile(&part, block, reader.norms, i, j, reader.next_ahead())
                    add_tile(&part, row + j * G.words, G.words, max(0, i - j))
                while j > i:
                    j -= 1
                    dot_tile(&one, block, reader.norms, i, j, reader.next_ahead())
                    add_tile(&one, row + j * G.words, G.words, 0)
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


cdef void add_float_block(Reader reader, Gram G) noexcept nogil:
    """Add the products of the loaded block in float64. Entries below the diagonal are clobbered."""
    cdef Block block = reader.block
    cdef Py_ssize_t top = 0, bottom, i, j, end, step = TILE_ROWS * G.stripes
    cdef Py_ssize_t height = CACHE // (block.stride * sizeof(vec)) // TILE_ROWS * step
    cdef Py_ssize_t ragged = G.columns % LANES
    reader.spread_prefetch(G.n * (2 * G.columns - G.n) // (2 * LANES * step))
    while top < G.n:
        bottom = min(G.n, top + height)
        for end from G.columns >= end > max(top, ragged) by LANES:
            i = top + TILE_ROWS * G.stripe
            while i < min(bottom, end):
                add_float_tile(block, G, i, end - LANES, reader.next_ahead())
                i += step
        top = bottom
    for i in range(min(G.n, ragged)):
        for j in range(i, ragged if owns(G, i) else 0):
            G.data[i * G.columns + j] += dot(
                <double*>from_column(block, i).hi, <double*>from_column(block, j).hi,
                block.count * LANES,
            )


cdef bint add_rows(
    Reader reader, Gram G, dd* squares, int* exponents, Py_ssize_t start,
) noexcept nogil:
    """Add the rows from `start` on to a summary; return False if an entry or a weight is bad."""
    cdef Py_ssize_t j
    cdef Single one
    for j in range(G.columns):
        reader.seen[j] = squares[j].hi
    while start < reader.rows:
        if not reader.load(start):
            return False
        start += reader.depth * LANES
        if reader.rescaled:
            rescale(G, squares, exponents, reader.exponents)
        if G.words == 1:
            add_float_block(reader, G)
        else:
            add_block(reader, G)
        for j in range(G.n, G.columns):
            dot_tile(&one, reader.block, reader.norms, j, j, reader.next_ahead())
            add_tile(&one, <double*>(squares + j), 2, 0)
    for j in range(G.n):
        squares[j] = dd(reader.seen[j], 0)
    return True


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


@cython.boundscheck(False)  # G may be empty.
cdef inline Gram as_gram(const double[:, :, ::1] G) noexcept nogil:
    return Gram(<double*>&G[0, 0, 0], G.shape[0], G.shape[1], G.shape[2], 0, 1)


def summarize(
    chunk, double[:, :, ::1] G, double[:, ::1] squares, int[::1] exponents,
    Py_ssize_t stripe=0, Py_ssize_t stripes=1,
):
    """Add a dense chunk to a summary in place; return False if an entry or a weight is bad.

    A G of one word is summed in float64, any other in double-double.
    """
    cdef Reader reader = read(chunk, exponents)
    cdef Gram gram = as_gram(G)
    cdef bint good
    gram.stripe, gram.stripes = stripe, stripes
    with nogil:
        good = add_rows(reader, gram, <dd*>&squares[0, 0], &exponents[0], 0)
    return good


def accumulate(double[:, :, ::1] total, const double[:, :, ::1] part, bint triangle=False):
    """Add a matrix of two or three words, or only its upper triangle, to one of three."""
    cdef Py_ssize_t i, j
    with nogil:
        for i in range(total.shape[0]):
            for j in range(i if triangle else 0, total.shape[1]):
                add_words(
                    &total[i, j, 0], part[i, j, 0], part[i, j, 1],
                    part[i, j, 2] if part.shape[2] == 3 else 0.0,
                )
