# The steps of a stream, which may come once for every row: adding rows, and forgetting.

cdef cnp.ndarray ENDLESS_ONES = np.broadcast_to(1.0, TWO_WORD_ROWS)


def extend_summary(summary, A, b, tuple threading):
    """Return the fields of a `Summary` object of [1 A b] after a few more rows, in three words.

    The result is None unless A and b are short arrays of its shape, finite and in no need of
    scaling, as the summary must have been too.
    """
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef Workspace* memory = &scratch.memory
    cdef Summary old, new
    cdef Panel panels[3]
    cdef Py_ssize_t i, j, at
    if not (is_readable(A, 2, 2) and is_readable(b, 1, 2, len(A))):
        return None
    view_python_summary(memory, summary, &old)
    cdef Py_ssize_t m = len(A), n = old.G.n, columns = old.G.columns, words = old.G.words
    panels[0], panels[1], panels[2] = describe(ENDLESS_ONES), describe(A), describe(b)
    if panels[1].columns != n - 1 or panels[2].columns != columns - n:
        return None
    cdef double work = cholesky_work(m, n, columns - n)
    if work > SMALL_WORK and m * columns > LONE_ENTRIES:
        return None
    cdef Threads threads = find_threads(threading, m * columns if work > 2 * PIECE_WORK else 0)
    for j in range(columns):
        if old.exponents[j]:
            return None
    new_summary(memory, n, columns, 2, &new)
    cdef Reader* reader = open_reader(
        memory, panels, 3, NULL, NULL, m, columns, summary_depth(n, columns, 2)
    )
    cdef bint good
    with nogil:
        good = sum_gram(memory, reader, threads.count, new.G, new.squares)
    if not good:
        return None

    cdef cnp.ndarray G = np.zeros((n, columns, 3)), squares = np.zeros((columns, 3))
    cdef cnp.ndarray old_squares = np.ascontiguousarray(summary.squares)
    cdef double* total
    for i in range(n):
        for at in range(i * columns + i, (i + 1) * columns):
            total = <double*>G.data + 3 * at
            memcpy(total, old.G.data + words * at, words * sizeof(double))
            add_words(total, new.G.data[2 * at], new.G.data[2 * at + 1], 0.0)
    words = old_squares.shape[1]
    for j in range(columns):
        total = <double*>squares.data + 3 * j
        memcpy(total, <double*>old_squares.data + words * j, words * sizeof(double))
        add_words(total, new.squares[j].hi, new.squares[j].lo, 0.0)
    return G, squares, summary.exponents, old.error


def decay_summary(summary, double factor):
    """Return the fields of a `Summary` object with every weight multiplied by a positive factor.

    The factor's power of four goes to the exponents, so that long decay does not underflow.
    """
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef Summary old, new
    cdef Py_ssize_t i, j
    cdef int power = (ilogb(factor) + 1) >> 1
    cdef dd rest = dd(ldexp(factor, -2 * power), 0)
    cdef double size
    view_python_summary(&scratch.memory, summary, &old)
    cdef Py_ssize_t columns = old.G.columns
    new_summary(&scratch.memory, old.G.n, columns, 2, &new)
    cdef dd* G = <dd*>new.G.data
    cdef int* wanted = <int*>take(&scratch.memory, columns * sizeof(int))
    new.error = old.error
    for i in range(old.G.n):
        memset(G + i * columns, 0, i * sizeof(dd))
        for j in range(i, columns):
            G[i * columns + j] = multiply(gram_entry(old.G, i, j), rest)
    for j in range(columns):
        new.squares[j], new.exponents[j] = multiply(old.squares[j], rest), old.exponents[j] + power
        size = log_length(&new, j) if new.squares[j].hi else 0
        wanted[j] = 0 if fabs(size) < RESCALE_BITS else <int>size
    set_exponents(&scratch.memory, &new, wanted)
    return export_summary(&new)
