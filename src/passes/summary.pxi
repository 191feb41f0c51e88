# Finished summaries: the Gram matrix AᵀW[A b] with the squares and the scales of the columns. Its
# entries have one to three words.

ctypedef struct Summary:
    # Once made, the arrays are never changed. A summary of no rows of G only measures columns.
    Gram G
    dd* squares  # the diagonal of [A b]ᵀW[A b]; for the columns of A, only to float64
    int* exponents  # Column j has been divided by 2**exponents[j].
    double error  # of G, and of a Cholesky factor in its precision, relative to ‖G‖


cdef inline int new_summary(
    Workspace* memory, Py_ssize_t n, Py_ssize_t columns, int words, Summary* out,
) except -1 nogil:
    """Take room for a summary, with exponents of zero."""
    cdef int stored = max(words, 1)
    out.G = Gram(take_doubles(memory, n * columns * stored), n, columns, stored, 0, 1)
    out.squares = take_pairs(memory, columns)
    out.exponents = <int*>take_zeros(memory, columns * sizeof(int))
    out.error = summary_error(n, words)
    return 0


cdef int view_python_summary(Workspace* memory, summary, Summary* out) except -1:
    """Fill the struct from a `Summary` object, which the workspace then keeps alive."""
    cdef cnp.ndarray G = cnp.PyArray_GETCONTIGUOUS(summary.G)
    cdef cnp.ndarray exponents = cnp.PyArray_GETCONTIGUOUS(summary.exponents)
    cdef cnp.ndarray squares = cnp.PyArray_GETCONTIGUOUS(summary.squares)
    cdef const double* entries = doubles(squares)
    cdef Py_ssize_t j, words = squares.shape[1]
    hold(memory, (G, exponents))
    out.G, out.error = as_gram(G), summary.error
    out.exponents = <int*>entries_of(exponents, cnp.NPY_INT)
    out.squares = take_pairs(memory, squares.shape[0])
    for j in range(squares.shape[0]):
        out.squares[j] = from_words(entries + j * words, words)
    return 0


cdef tuple export_summary(const Summary* summary):
    """The fields of a `Summary` object."""
    cdef Gram G = summary.G
    return (
        array_of(G.data, (G.n, G.columns, G.words)), array_of(summary.squares, (G.columns, 2)),
        array_of(summary.exponents, (G.columns,), cnp.NPY_INT), summary.error,
    )


cdef inline Gram as_gram(cnp.ndarray G) except *:
    return Gram(<double*>doubles(G), G.shape[0], G.shape[1], G.shape[2], 0, 1)


cdef inline dd gram_entry(Gram G, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    """Entry (i, j) of the symmetric matrix whose upper triangle G holds."""
    return from_words(G.data + (min(i, j) * G.columns + max(i, j)) * G.words, G.words)


def accumulate(double[:, :, ::1] total, const double[:, :, ::1] part, bint triangle=False):
    """Add a matrix, or only its upper triangle, to one of two or three words and no fewer."""
    cdef Py_ssize_t i, j, first, columns = total.shape[1]
    with nogil:
        for i in range(total.shape[0]):
            first = i if triangle else 0
            if total.shape[2] == 2:
                add_pairs(<dd*>&total[i, first, 0], <dd*>&part[i, first, 0], columns - first)
            for j in range(first, columns if total.shape[2] == 3 else 0):
                add_words(
                    &total[i, j, 0], part[i, j, 0], part[i, j, 1],
                    part[i, j, 2] if part.shape[2] == 3 else 0.0,
                )


cdef void copy_upper(Gram G, Py_ssize_t columns, dd* out) noexcept nogil:
    """Copy the first columns of G to a matrix of pairs. What is below the diagonal is finite."""
    cdef Py_ssize_t i, j
    if G.words == 2:
        copy_pairs(out, columns, <dd*>G.data, G.columns, G.n, columns)
        return
    for i in range(G.n):
        memset(out + i * columns, 0, i * sizeof(dd))
        for j in range(i, columns):
            out[i * columns + j] = gram_entry(G, i, j)


cdef int select_entries(
    Workspace* memory, const Summary* summary, const Py_ssize_t* chosen, Py_ssize_t n,
    Py_ssize_t columns, Summary* out,
) except -1 nogil:
    """The summary of the first n `chosen` columns, with the others as the responses."""
    cdef Gram G = summary.G
    cdef Py_ssize_t i, j, w, at
    new_summary(memory, n, columns, G.words, out)
    out.error = summary.error
    for i in range(n):
        for j in range(columns):
            at = min(chosen[i], chosen[j]) * G.columns + max(chosen[i], chosen[j])
            for w in range(G.words):
                out.G.data[(i * columns + j) * G.words + w] = G.data[at * G.words + w]
    for j in range(columns):
        at = chosen[j]
        out.exponents[j], out.squares[j] = summary.exponents[at], summary.squares[at]
        if j >= n and at < G.n and G.words > 1:  # As a response it needs all its digits.
            out.squares[j] = gram_entry(G, at, at)
    return 0


cdef int set_exponents(Workspace* memory, Summary* summary, const int* wanted) except -1 nogil:
    """Replace a summary by a copy with other exponents, unless it has them."""
    cdef Gram G = summary.G
    if not memcmp(summary.exponents, wanted, G.columns * sizeof(int)):
        return 0
    summary.G.data = <double*>take_copy(memory, G.data, G.n * G.columns * G.words * sizeof(double))
    summary.squares = <dd*>take_copy(memory, summary.squares, G.columns * sizeof(dd))
    summary.exponents = <int*>take_copy(memory, summary.exponents, G.columns * sizeof(int))
    rescale(summary.G, summary.squares, summary.exponents, wanted)
    return 0


cdef inline double log_length(const Summary* summary, Py_ssize_t j) noexcept nogil:
    """The base-2 logarithm of a column's length in the user's units."""
    return summary.exponents[j] + log2(summary.squares[j].hi) / 2


cdef int scale_penalty(
    Workspace* memory, Summary* summary, const dd* ridge, Py_ssize_t n, const dd** penalty,
) except -1 nogil:
    """Give a summary exponents that suit its sum with a ridge, and scale that to the `penalty`.

    A null ridge gives a null penalty.
    """
    cdef Py_ssize_t j
    cdef int own
    cdef bint as_given = True
    penalty[0] = ridge
    if not ridge:
        return 0
    for j in range(n):
        as_given &= not summary.exponents[j] and summary.squares[j].hi != 0
        as_given &= binade(ridge[j].hi) < RESCALE_BITS
    if as_given:
        return 0
    cdef int* wanted = <int*>take_copy(memory, summary.exponents, summary.G.columns * sizeof(int))
    cdef dd* scaled = take_pairs(memory, n)
    for j in range(n):
        if ridge[j].hi > 0:
            own = (ilogb(ridge[j].hi) + 1) >> 1
            if abs(own - wanted[j]) > RESCALE_BITS and own > log_length(summary, j):
                wanted[j] = own
        scaled[j] = shifted(ridge[j], -2 * wanted[j])
    penalty[0] = scaled
    return set_exponents(memory, summary, wanted)


cdef double* column_lengths(
    Workspace* memory, const dd* squares, const dd* penalty, Py_ssize_t n,
) except NULL nogil:
    """The lengths of scaled columns with their penalty, and 1 for a column of zeros."""
    cdef double* lengths = take_doubles(memory, n)
    cdef Py_ssize_t j
    for j in range(n):
        lengths[j] = sqrt(squares[j].hi + (penalty[j].hi if penalty else 0)) or 1
    return lengths


cdef int rss_from_summary(
    Workspace* memory, Gram G, const dd* squares, const dd* X, Py_ssize_t k, double* rss,
) except -1 nogil:
    """Set `rss` to bᵀb − 2xᵀAᵀb + xᵀAᵀAx for each column x of X, or 0 if that is negative."""
    cdef Py_ssize_t i, j, c, n = G.n
    cdef dd* row = take_pairs(memory, n)
    cdef dd* x = transposed_pairs(memory, X, n, k)
    cdef dd* totals = <dd*>take_copy(memory, squares + n, k * sizeof(dd))
    cdef dd half
    for i in range(n):
        for j in range(i, n):
            row[j] = times(gram_entry(G, i, j), 1 if j > i else 0.5)
        for c in range(k):
            half = dot_pairs(row + i, x + c * n + i, n - i)
            half = add(half, negate(gram_entry(G, i, n + c)))
            totals[c] = multiply_add(times(x[c * n + i], 2), half, totals[c])
    for c in range(k):
        rss[c] = max(totals[c].hi, 0)
    return 0


def select_summary_columns(summary, cnp.ndarray chosen, Py_ssize_t n):
    """`select_entries` for a `Summary` object; return the fields of another."""
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef const Py_ssize_t* columns = <Py_ssize_t*>entries_of(chosen, cnp.NPY_INTP)
    cdef Summary whole, part
    view_python_summary(&scratch.memory, summary, &whole)
    with nogil:
        select_entries(&scratch.memory, &whole, columns, n, chosen.shape[0], &part)
    return export_summary(&part)


def penalized_exponents(summary, cnp.ndarray ridge):
    """The exponents that `scale_penalty` gives a `Summary` object."""
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef Summary view
    cdef const dd* penalty
    view_python_summary(&scratch.memory, summary, &view)
    view.G.n = 0  # Only the squares need be scaled.
    scale_penalty(&scratch.memory, &view, <dd*>entries_of(ridge), len(ridge), &penalty)
    return array_of(view.exponents, (view.G.columns,), cnp.NPY_INT)


def summary_rss(summary, cnp.ndarray X):
    """`rss_from_summary` for a `Summary` object."""
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef cnp.ndarray rss = np.empty(X.shape[1])
    cdef const dd* x = <dd*>entries_of(X)
    cdef Summary view
    view_python_summary(&scratch.memory, summary, &view)
    with nogil:
        rss_from_summary(&scratch.memory, view.G, view.squares, x, X.shape[1], <double*>rss.data)
    return rss
