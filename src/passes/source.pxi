# A source of rows: all that the solver may ask of the data, whatever holds it.
#
# The solver never reads an entry itself. It asks a `Source` for passes, and arrays (arrays.pxi), a
# Gram matrix (gram_source.pxi) and Python's row objects (api/rows.pxi) each have their own.
# Column j of [A b] enters a pass divided by 2**exponents[j]. X is always n × k, by rows.

cdef enum:
    # Arrays side by side, as a constant, the inputs and the responses.
    MOST_PANELS = 4

cdef struct Source

ctypedef struct Passes:
    # The summary, in at least so many words, or HALF_WORD. The status is SOLVED or NOT_FINITE.
    int (*summarize)(Workspace*, const Source*, int words, Summary* out) except -1 nogil

    # AᵀWr above rᵀWr, (n + 1) × k × 3, for r = b − AX and products good to so many words. A null X
    # is zero. A source without responses has b = 0.
    int (*gradient)(
        Workspace*, const Source*, const int* exponents, const dd* X, Py_ssize_t k, int words,
        double* sums,
    ) except -1 nogil

    # rᵀWr alone, in float64.
    int (*rss)(
        Workspace*, const Source*, const int* exponents, const dd* X, double* rss,
    ) except -1 nogil

    # A source whose A is the first n `chosen` columns, and whose b is the other k. If there are
    # `responses`, m × k, they are b instead; that needs a source that `is_viewed`.
    int (*select)(
        Workspace*, const Source*, const Py_ssize_t* chosen, Py_ssize_t n, Py_ssize_t k,
        const dd* responses, Source* out,
    ) except -1 nogil

    # The rest need the rows, and are null for a Gram matrix.

    # The transpose of b − AX, k × m, in pairs and without the weights.
    int (*residuals)(
        Workspace*, const Source*, const int* exponents, const dd* X, Py_ssize_t k, dd* out,
    ) except -1 nogil

    # Rows of √W·[A b] from `first` on, rounded to float64. Each row of `out` gets a column.
    int (*copy)(
        Workspace*, const Source*, const int* exponents, Py_ssize_t first, Matrix out,
    ) except -1 nogil

    # Householder QR of a narrow source: the columns of [R Qᵀb] as the rows of `out`, and the
    # squares that are left of b. Null exponents are zero, and then the status may be DECLINED.
    int (*reflect)(
        Workspace*, const Source*, const int* exponents, Matrix out, double* rss,
    ) except -1 nogil

    # b, m × k, and the weights, both as they were given. Either may be null, to be left out.
    # Only for a source that `is_viewed`.
    int (*copy_responses)(Workspace*, const Source*, dd* b, dd* weights) except -1 nogil

    # The least positive weight and the greatest.
    int (*weight_range)(
        Workspace*, const Source*, double* lightest, double* heaviest,
    ) except -1 nogil

    # A source of A alone, whose positive weights are all 1.
    int (*equalize)(Workspace*, const Source*, Source* out) except -1 nogil

    # A source of Aᵀ, with weights of its own or none. Only for a source that `is_viewed`.
    int (*transpose)(Workspace*, const Source*, const dd* weights, Source* out) except -1 nogil

    # A source of every so many rows. The status is DECLINED unless they are all in arrays.
    int (*thin)(Workspace*, const Source*, Py_ssize_t step, Source* out) except -1 nogil

    # A source of the same kind as this one, for other data in pairs: A, b and the weights.
    int (*create)(
        Workspace*, const Source*, const dd* A, const dd* b, const dd* weights, Py_ssize_t m,
        Py_ssize_t n, Py_ssize_t k, Source* out,
    ) except -1 nogil

    # Raise if working matrices of this shape would not fit the machine. It may be null.
    int (*require_room)(const Source*, Py_ssize_t rows, Py_ssize_t columns) except -1 nogil

cdef struct Source:
    const Passes* passes
    Py_ssize_t m, n, k
    bint weighted
    Threads threads

    # What the plan has to know.
    bint in_place  # whether it is arrays that the kernels read without help from Python
    bint is_viewed  # whether A is one stored matrix and b another, neither built as it is read
    bint is_sparse
    bint has_summary  # whether it has a precise summary, or a shortcut to one
    double entries  # the cost of a row of A in dense entries; if it is `sparse`, its roundings
    double noise  # the relative error of residuals, beyond that of the kernel

    # The data, of which each kind of source uses its own.
    Panel panels[MOST_PANELS]
    Py_ssize_t panel_count
    Panel weights
    const Py_ssize_t* place
    const Summary* summary
    const void* correlation
    PyObject* rows
    void* sparse


cdef inline bint has_rows(const Source* source) noexcept nogil:
    return source.passes.residuals != NULL


cdef inline int require_room(
    const Source* source, Py_ssize_t rows, Py_ssize_t columns,
) except -1 nogil:
    if source.passes.require_room:
        source.passes.require_room(source, rows, columns)
    return 0


cdef inline Py_ssize_t* index_range(
    Workspace* memory, Py_ssize_t first, Py_ssize_t count,
) except NULL nogil:
    cdef Py_ssize_t* indices = take_indices(memory, count)
    cdef Py_ssize_t j
    for j in range(count):
        indices[j] = first + j
    return indices


cdef int select_columns(
    Workspace* memory, const Source* source, const Py_ssize_t* columns, Py_ssize_t n,
    const Py_ssize_t* responses, Py_ssize_t k, Source* out,
) except -1 nogil:
    """Some columns as A, and some as b. A null list stands for the first of A, or of b."""
    cdef Py_ssize_t* chosen = take_indices(memory, n + k)
    cdef Py_ssize_t j
    for j in range(n):
        chosen[j] = columns[j] if columns else j
    for j in range(k):
        chosen[n + j] = responses[j] if responses else source.n + j
    return source.passes.select(memory, source, chosen, n, k, NULL, out)


cdef int measure(
    Workspace* memory, const Source* source, Py_ssize_t first, Summary* out,
) except -1 nogil:
    """One pass for the squares and exponents of the columns from `first` on; return a status.

    A column that only starts with tiny entries, as those of a blur do, is left unscaled.
    """
    cdef Py_ssize_t j, count = source.n + source.k - first
    cdef Source alone
    source.passes.select(memory, source, index_range(memory, first, count), 0, count, NULL, &alone)
    cdef int status = alone.passes.summarize(memory, &alone, 2, out)
    if status != SOLVED:
        return status
    cdef int* wanted = <int*>take_copy(memory, out.exponents, count * sizeof(int))
    for j in range(count):
        if wanted[j] and fabs(log_length(out, j)) < RESCALE_BITS:
            wanted[j] = 0
    set_exponents(memory, out, wanted)
    return SOLVED
