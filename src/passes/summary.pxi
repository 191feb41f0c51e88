# Operations on finished summaries. Their matrices have one to three words an entry.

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


def take_entries(G, const Py_ssize_t[::1] chosen, Py_ssize_t n):
    """Return the rows chosen[:n] and the columns `chosen` of a summary's symmetric matrix."""
    cdef Gram gram = as_gram(G)
    cdef Py_ssize_t i, j, w, at, columns = chosen.shape[0]
    cdef cnp.ndarray taken = cnp.PyArray_EMPTY(3, [n, columns, gram.words], cnp.NPY_DOUBLE, False)
    cdef double* out = <double*>taken.data
    with nogil:
        for i in range(n):
            for j in range(columns):
                at = min(chosen[i], chosen[j]) * gram.columns + max(chosen[i], chosen[j])
                for w in range(gram.words):
                    out[(i * columns + j) * gram.words + w] = gram.data[at * gram.words + w]
    return taken


def summary_rss(G, const double[:, :] squares, const double[:, :, :] X):
    """Return bᵀb − 2xᵀAᵀb + xᵀAᵀAx for each column x of X, or 0 if that is negative."""
    cdef Gram gram = as_gram(G)
    cdef Py_ssize_t i, j, c, n = X.shape[0], k = X.shape[1]
    cdef cnp.ndarray rss = cnp.PyArray_EMPTY(1, [k], cnp.NPY_DOUBLE, False)
    cdef Scratch scratch = Scratch()
    cdef dd* row = <dd*>scratch.take((n + 1) * (k + 1) * sizeof(dd))
    cdef dd* x = row + n
    cdef dd* totals = x + n * k
    cdef dd half
    with nogil:
        for c in range(k):
            totals[c] = from_words(&squares[n + c, 0], squares.shape[1])
            for j in range(n):
                x[c * n + j] = dd(X[j, c, 0], X[j, c, 1])
        for i in range(n):
            for j in range(i, n):
                row[j] = times(gram_entry(gram, i, j), 1 if j > i else 0.5)
            for c in range(k):
                half = dot_pairs(row + i, x + c * n + i, n - i)
                half = add(half, negate(gram_entry(gram, i, n + c)))
                totals[c] = multiply_add(times(x[c * n + i], 2), half, totals[c])
        for c in range(k):
            (<double*>rss.data)[c] = max(totals[c].hi, 0)
    return rss
