# The summary of a reader's rows: the upper triangle of AᵀW[A b], and the squares of the columns.

cdef bint add_rows(
    Reader* reader, Gram G, dd* squares, int* exponents, Py_ssize_t start,
) noexcept nogil:
    """Add the rows from `start` on to a summary; return False if an entry or a weight is bad.

    With null `exponents`, so is one that needs scaling.
    """
    cdef Py_ssize_t j, first = start
    cdef bint good
    cdef HalfTile part
    for j in range(G.columns):
        reader.seen[j] = squares[j].hi
    reset_units(reader)
    for start from first <= start < reader.rows by reader.depth * LANES:
        if G.words == 1:
            good = load_for_floats(reader, start, G.n, start == first)
        else:
            good = load_block(reader, start)
        if not good:
            return False
        if reader.rescaled:
            if not exponents:
                return False
            rescale(G, squares, exponents, reader.exponents)
        j = G.n
        while j + HALF <= G.columns:
            square_tile(&part, reader.block, reader.norms, j)
            add_tile(&part, squares + j, 0)
            j += HALF
        for j in range(j, G.columns):
            add_products(<Single*>NULL, reader, j, j, squares + j, 0)
        if G.words == 1:
            add_float_block(reader, min(reader.depth * LANES, reader.rows - start), G)
        else:
            add_block(reader, G)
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


cdef inline Py_ssize_t summary_depth(Py_ssize_t n, Py_ssize_t columns, int words) noexcept nogil:
    """Few rows of G cannot make up for a block that leaves the cache."""
    if words == HALF_WORD:
        return 2 * DEPTH
    return DEPTH if n > LANES else cached_depth(columns, CACHE // 2)


cdef Reader* read_for_summary(Workspace* memory, chunk, exponents, Gram G, int words) except NULL:
    cdef Reader* reader = read(memory, chunk, exponents, summary_depth(G.n, G.columns, words))
    if words < 2:
        add_strips(memory, reader, words == HALF_WORD)
    return reader


cdef void rescale(Gram G, dd* squares, int* exponents, const int* wanted) noexcept nogil:
    cdef Py_ssize_t i, j, w, first = first_row(G, G.stripe), last = first_row(G, G.stripe + 1)
    cdef double* entry
    cdef int shift
    for j in range(G.columns):
        shift = exponents[j] - wanted[j]
        squares[j] = dd(ldexp(squares[j].hi, 2 * shift), ldexp(squares[j].lo, 2 * shift))
        for i in range(first, min(j + 1, last)):
            if shift or exponents[i] != wanted[i]:
                entry = G.data + (i * G.columns + j) * G.words
                for w in range(G.words):
                    entry[w] = ldexp(entry[w], shift + exponents[i] - wanted[i])
    memcpy(exponents, wanted, G.columns * sizeof(int))


def summarize(
    chunk, G, double[:, ::1] squares, int[::1] exponents, int words,
    Py_ssize_t stripe=0, Py_ssize_t stripes=1,
):
    """Add a dense chunk to a summary in place; return False if an entry or a weight is bad.

    The products have so many `words`, and G has as many, or one for HALF_WORD.
    """
    cdef Gram gram = as_gram(G)
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef Reader* reader = read_for_summary(&scratch.memory, chunk, exponents, gram, words)
    cdef bint good
    gram.stripe, gram.stripes = stripe, stripes
    with nogil:
        good = add_rows(reader, gram, <dd*>&squares[0, 0], &exponents[0], 0)
    return good
