# A stream as Python sees it.

cdef cnp.ndarray ENDLESS_ONES = np.broadcast_to(1.0, TWO_WORD_ROWS)

ctypedef struct StreamSize:
    # The fields of Python's `Size`.
    Py_ssize_t rows
    double weight, log_weight
    bint decayed


@cython.final
cdef class Stream:
    """The summary of [1 A b] for the rows so far, and their number and weight.

    It is changed and copied only while the GIL is held, and only by steps that cannot fail. So no
    other thread, no forked child and no exception ever sees half an update.
    """

    cdef Running total
    cdef StreamSize size
    cdef bint is_new  # whether nothing has been added
    cdef bint is_vector  # whether a solution lacks the axis of the responses

    def __cinit__(self, Py_ssize_t n, Py_ssize_t k, bint is_vector):
        new_running(n, n + k, &self.total)
        self.is_vector, self.is_new = is_vector, True

    def __dealloc__(self):
        PyMem_RawFree(self.total.block)

    @property
    def rows(self):
        return self.size.rows

    def add_arrays(self, A, b, tuple threading):
        """Add rows, and return True, if they are finite arrays that can be read in place.

        If b is a float, A is one row.
        """
        cdef char block[STACK_BYTES]
        cdef Workspace memory = workspace_in(block, STACK_BYTES)
        cdef Py_ssize_t m = 1, n = self.total.n, k = self.total.columns - n
        cdef Panel panels[3]
        cdef Source source
        cdef Summary part
        cdef double value
        if isinstance(b, float) and is_readable(A, 1, 1):
            value, panels[1] = b, describe(A)
            panels[1].columns, panels[1].column_step = len(A), panels[1].row_step
            panels[2] = Panel(<char*>&value, <char*>(&value + 1), cnp.NPY_DOUBLE, 1, 0, 0, 0)
        elif is_readable(A, 1, 2) and is_readable(b, 1, 2, len(A)):
            m, panels[1], panels[2] = len(A), describe(A), describe(b)
        else:
            return False
        if panels[1].columns != n - 1 or panels[2].columns != k:
            return False
        panels[0] = describe(ENDLESS_ONES)
        view_panels(&source, m, n, panels, 3, NULL, one_thread())
        try:
            if not (m == 1 and add_outer_product(&self.total, only_row(&memory, &source))):
                if not summarize_short(&memory, &source, threading, &part):
                    return False
                add_summary(&memory, &self.total, part)
            self.is_new = False
            self.size.rows += m
            self.size.weight += m
            return True
        finally:
            close_workspace(&memory)

    def add(self, summary, Py_ssize_t rows, double weight, double log_weight, bint decayed):
        """Add a `Summary` object of the same columns, with the fields of its `Size`."""
        cdef Scratch scratch = Scratch.__new__(Scratch)
        cdef Summary part
        view_python_summary(&scratch.memory, summary, &part)
        if part.G.n != self.total.n or part.G.columns != self.total.columns or part.G.words < 2:
            raise ValueError("expected a precise summary of the stream's columns")
        cdef cnp.ndarray squares = cnp.PyArray_GETCONTIGUOUS(summary.squares)
        if self.is_new:  # A copy of another stream keeps every word.
            memcpy(self.total.exponents, part.exponents, part.G.columns * sizeof(int))
            add_sums(&self.total, part.G, doubles(squares), squares.shape[1])
            self.total.error = max(self.total.error, part.error)
        else:
            add_summary(&scratch.memory, &self.total, part)
        self.add_size(StreamSize(rows, weight, log_weight, decayed))

    def merge(self, Stream other not None):
        """Add the rows of another stream with the same columns."""
        cdef Scratch scratch = Scratch.__new__(Scratch)
        cdef Py_ssize_t columns = self.total.columns
        if other.total.n != self.total.n or other.total.columns != columns:
            raise ValueError("expected a stream with the same columns")
        if self.is_new:
            memcpy(self.total.exponents, other.total.exponents, columns * sizeof(int))
        add_running(&scratch.memory, &self.total, &other.total)
        self.add_size(other.size)

    cdef void add_size(self, StreamSize size) noexcept:
        self.is_new = False
        self.size.rows += size.rows
        self.size.weight += size.weight
        self.size.log_weight += size.log_weight
        self.size.decayed |= size.decayed

    def decay(self, double factor):
        """Multiply the weights of all the rows by a factor from 0 to 1."""
        cdef char block[STACK_BYTES]
        cdef Workspace memory = workspace_in(block, STACK_BYTES)
        if factor == 0:
            clear_running(&self.total)
            self.size = StreamSize(0, 0, 0, False)
            return
        try:
            decay_running(&memory, &self.total, factor)
        finally:
            close_workspace(&memory)
        self.size.weight *= factor
        self.size.log_weight += self.size.rows * log(factor)
        self.size.decayed |= self.size.rows > 0 and factor < 1

    def export(self):
        """Return the fields of a `Summary` object in three words, and those of its `Size`."""
        cdef Py_ssize_t n = self.total.n, columns = self.total.columns
        cdef cnp.ndarray G = np.empty((n, columns, 3)), squares = np.empty((columns, 3))
        cdef cnp.ndarray exponents = np.empty(columns, np.intc)
        cdef Summary copy = Summary(as_gram(G), <dd*>squares.data, <int*>exponents.data, 0)
        cdef StreamSize size = self.size
        write_summary(&self.total, &copy)
        write_entries(running_squares(&self.total), <double*>squares.data, columns, 3)
        return (
            (G, squares, exponents, copy.error),
            (size.rows, size.weight, size.log_weight, size.decayed),
        )


cdef dd* only_row(Workspace* memory, const Source* source) except NULL nogil:
    """The entries of arrays that have one row."""
    cdef dd* row = take_pairs(memory, source.n + source.k)
    cdef const Panel* panel
    cdef Py_ssize_t p, j, first = 0
    for p in range(source.panel_count):
        panel = &source.panels[p]
        if panel.kind == cnp.NPY_DOUBLE:
            for j in range(panel.columns):
                row[first + j] = dd((<double*>(panel.data + j * panel.column_step))[0], 0)
        else:
            copy_panel(memory, panel[0], 1, row + first, 0)
        first += panel.columns
    return row


cdef int summarize_short(
    Workspace* memory, Source* source, tuple threading, Summary* out,
) except -1:
    """Summarize arrays; return False if they are not finite, or too long to be read in place."""
    cdef Problem problem = plain_problem(uniform_tolerance(RANK_TOL, 0))
    cdef Py_ssize_t m = source.m, n = source.n, k = source.k
    cdef int status
    if m * (n + k) > LONE_ENTRIES and not (m >= n and reads_in_place(&problem, source)):
        return False
    source.threads = find_threads(
        threading, m * (n + k) if cholesky_work(m, n, k) > 2 * PIECE_WORK else 0
    )
    with nogil:
        status = array_summary(memory, source, 2, out)
    return status == SOLVED
