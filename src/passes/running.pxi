# The summary of a stream, which changes in place, perhaps once for every row.
#
# Its entries have three words, so that millions of additions do not drift. Row i of G is stored
# from its diagonal on, in whole vectors with the lane order of `load_pairs`. The squares of the
# columns follow as one more row.

ctypedef struct Triple:
    vec words[3]

ctypedef struct Running:
    void* block
    Triple* entries
    Py_ssize_t n, columns, vectors
    int* exponents
    double error


cdef int new_running(Py_ssize_t n, Py_ssize_t columns, Running* out) except -1 nogil:
    """The summary of no rows. Its `block` is the caller's to free."""
    cdef Py_ssize_t i
    out.n, out.columns, out.error = n, columns, summary_error(n)
    out.vectors = count_tasks(columns, LANES)
    for i in range(n):
        out.vectors += count_tasks(columns - i, LANES)
    out.block = allocate_bytes(ALIGNMENT + out.vectors * sizeof(Triple) + columns * sizeof(int))
    out.entries = <Triple*>aligned(out.block)
    out.exponents = <int*>(out.entries + out.vectors)
    clear_running(out)
    return 0


cdef inline void clear_running(Running* total) noexcept nogil:
    memset(total.entries, 0, total.vectors * sizeof(Triple))
    memset(total.exponents, 0, total.columns * sizeof(int))


cdef inline Triple* running_squares(const Running* total) noexcept nogil:
    return total.entries + total.vectors - count_tasks(total.columns, LANES)


cdef Triple* add_entries(
    Triple* row, const double* entries, Py_ssize_t length, Py_ssize_t words,
) noexcept nogil:
    """Add entries of two or three words to a row, and return the next row."""
    cdef dd leading[LANES]
    cdef dd last[LANES]
    cdef Py_ssize_t j, c
    cdef const double* entry
    cdef ddv a
    cdef vec third = splat(0)
    for j from 0 <= j < length by LANES:
        if words == 2:
            a = load_pairs(<dd*>entries + j, length - j)
        else:
            for c in range(min(<Py_ssize_t>LANES, length - j)):
                entry = entries + 3 * (j + c)
                leading[c], last[c] = dd(entry[0], entry[1]), dd(entry[2], 0)
            a, third = load_pairs(leading, length - j), load_pairs(last, length - j).hi
        add_words(row.words, a.hi, a.lo, third)
        row += 1
    return row


cdef inline void write_entries(
    const Triple* row, double* entries, Py_ssize_t length, Py_ssize_t words,
) noexcept nogil:
    """Copy a row to entries of three words, or round it to two."""
    cdef dd leading[LANES]
    cdef dd last[LANES]
    cdef Py_ssize_t j, c
    cdef double* entry
    cdef ddv a
    for j from 0 <= j < length by LANES:
        if words == 2:
            a.hi = two_sum(row.words[0], row.words[1] + row.words[2], &a.lo)
            store_pairs(<dd*>entries + j, a, length - j)
        else:
            store_pairs(leading, ddv(row.words[0], row.words[1]), LANES)
            store_pairs(last, ddv(row.words[2], splat(0)), LANES)
            for c in range(min(<Py_ssize_t>LANES, length - j)):
                entry = entries + 3 * (j + c)
                entry[0], entry[1], entry[2] = leading[c].hi, leading[c].lo, last[c].hi
        row += 1


cdef void write_summary(const Running* total, Summary* out) noexcept nogil:
    """Fill a summary of the last columns, as many as it has room for, in two words or three.

    Its squares need room for all the columns.
    """
    cdef Gram G = out.G
    cdef Py_ssize_t i, j, first = total.n - G.n
    cdef const Triple* row = total.entries
    memset(G.data, 0, G.n * G.columns * G.words * sizeof(double))
    for i in range(total.n):
        if i >= first:
            j = (i - first) * (G.columns + 1)
            write_entries(row, G.data + j * G.words, total.columns - i, G.words)
        row += count_tasks(total.columns - i, LANES)
    write_entries(row, &out.squares.hi, total.columns, 2)
    out.squares += first
    out.error = total.error
    memcpy(out.exponents, total.exponents + first, G.columns * sizeof(int))


cdef int read_running(
    Workspace* memory, const Running* total, Py_ssize_t first, int words, Summary* out,
) except -1 nogil:
    """The summary of the columns from `first` on."""
    new_summary(memory, total.n - first, total.columns - first, words, out)
    out.squares = take_pairs(memory, total.columns)
    write_summary(total, out)
    return 0


cdef inline void add_alike(Running* total, const Summary* part) noexcept nogil:
    """Add a summary that has the same exponents."""
    add_sums(total, part.G, &part.squares.hi, 2)
    total.error = max(total.error, part.error)


cdef void add_sums(Running* total, Gram G, const double* squares, Py_ssize_t words) noexcept nogil:
    """Add a Gram matrix, and squares that have so many words."""
    cdef Triple* row = total.entries
    cdef Py_ssize_t i
    for i in range(G.n):
        row = add_entries(row, G.data + i * (G.columns + 1) * G.words, G.columns - i, G.words)
    add_entries(row, squares, G.columns, words)


cdef int rescale_running(Workspace* memory, Running* total, const int* wanted) except -1 nogil:
    """Give the columns other exponents. Only data of extreme sizes ever needs that."""
    cdef Summary copy
    if memcmp(total.exponents, wanted, total.columns * sizeof(int)):
        read_running(memory, total, 0, 3, &copy)
        rescale(copy.G, copy.squares, copy.exponents, wanted)
        clear_running(total)
        add_alike(total, &copy)
        memcpy(total.exponents, wanted, total.columns * sizeof(int))
    return 0


cdef int measure_running(Workspace* memory, const Running* total, Summary* out) except -1 nogil:
    """The squares and a copy of the exponents, as a summary of no rows of G."""
    new_summary(memory, 0, total.columns, 2, out)
    write_entries(running_squares(total), &out.squares.hi, total.columns, 2)
    memcpy(out.exponents, total.exponents, total.columns * sizeof(int))
    return 0


cdef int add_summary(Workspace* memory, Running* total, Summary part) except -1 nogil:
    """Add a summary. Each column takes the exponent of the side on which it is longer."""
    cdef Summary own
    cdef Py_ssize_t j
    if memcmp(total.exponents, part.exponents, total.columns * sizeof(int)):
        measure_running(memory, total, &own)
        for j in range(total.columns):
            if log_length(&own, j) < log_length(&part, j):
                own.exponents[j] = part.exponents[j]
        set_exponents(memory, &part, own.exponents)
        rescale_running(memory, total, own.exponents)
    add_alike(total, &part)
    return 0


cdef int add_running(Workspace* memory, Running* total, const Running* part) except -1 nogil:
    cdef Summary copy
    cdef const vec* words
    cdef Py_ssize_t j
    if memcmp(total.exponents, part.exponents, total.columns * sizeof(int)):
        read_running(memory, part, 0, 2, &copy)
        return add_summary(memory, total, copy)
    for j in range(total.vectors):
        words = part.entries[j].words
        add_words(total.entries[j].words, words[0], words[1], words[2])
    total.error = max(total.error, part.error)
    return 0


cdef bint add_outer_product(Running* total, const dd* a) noexcept nogil:
    """Add one row; return False, and change nothing, if it needs scaling or is not finite.

    The Gram kernel has rows in its lanes, and would take ten times as long.
    """
    cdef Triple* row = total.entries
    cdef Py_ssize_t i, j, columns = total.columns
    cdef ddv factor, product
    for j in range(columns):
        if total.exponents[j] or a[j].hi and not SMALLEST_SQUARE < a[j].hi ** 2 < LARGEST_SQUARE:
            return False
    for i in range(total.n):
        factor = spread(a[i])
        for j from i <= j < columns by LANES:
            product = loose_multiply(factor, load_pairs(a + j, columns - j))
            add_words(row.words, product.hi, product.lo, splat(0))
            row += 1
    for j from 0 <= j < columns by LANES:
        factor = load_pairs(a + j, columns - j)
        product = loose_multiply(factor, factor)
        add_words(row.words, product.hi, product.lo, splat(0))
        row += 1
    return True


cdef inline void multiply_words(vec* words, vec factor) noexcept nogil:
    """Multiply a number of three words, with an error of about u³."""
    cdef vec first = words[0] * factor, second = words[1] * factor, carry
    cdef vec third = vfma(words[2], factor, vfma(words[1], factor, -second))
    second = two_sum(second, vfma(words[0], factor, -first), &carry)
    words[0] = two_sum(first, second, &words[1])
    words[2] = third + carry


cdef int decay_running(Workspace* memory, Running* total, double factor) except -1 nogil:
    """Multiply every weight by a positive factor.

    Where a column would become too short, the factor's power of four goes to the exponents, so
    that long decay does not underflow.
    """
    cdef Py_ssize_t j
    cdef int size, power = (ilogb(factor) + 1) >> 1
    cdef bint is_plain = power > -RESCALE_BITS
    cdef Summary own
    measure_running(memory, total, &own)
    for j in range(total.columns):
        size = own.exponents[j] + power + binade(own.squares[j].hi) // 2
        own.exponents[j] = size if own.squares[j].hi and abs(size) >= RESCALE_BITS else 0
        is_plain &= not (own.exponents[j] or total.exponents[j])
    if not is_plain:
        for j in range(total.columns):
            own.exponents[j] -= power
        rescale_running(memory, total, own.exponents)
        for j in range(total.columns):
            total.exponents[j] += power
        factor = ldexp(factor, -2 * power)
    for j in range(total.vectors):
        multiply_words(total.entries[j].words, splat(factor))
    return 0
