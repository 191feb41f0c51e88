# The way into the sparse routes from Python.

@cython.final
cdef class SparseSolver(Scratch):
    """Solves (AᵀWA)x = AᵀWb + linear to the last digit, for a sparse matrix or an operator.

    Below full rank, x is one of the solutions. Several threads may solve at once.
    """

    cdef SparseSystem system
    cdef Operator operator
    cdef Workspace analysis
    cdef Factor factor
    cdef object owners
    cdef readonly bint in_range  # If not, the columns have to be scaled, or are not finite.
    cdef readonly str route

    def __init__(self, Py_ssize_t n, list blocks, operator, tuple threading):
        """Each block is CSR arrays with int32 indices, and the weights as an array or a number.

        Unless the `operator` is None, it takes their place. It is an `OperatorRows`.
        """
        cdef SparseMatrix* A = &self.system.matrix
        cdef Py_ssize_t b
        self.owners, self.system.memory, A.n = (blocks, operator), &self.analysis, n
        if operator is not None:
            self.operator = Operator(
                <PyObject*>operator, operator.m, n, operator.own_rows,
                <double*>entries_of(operator.weights), doubles(operator.ridges),
                operator.penalty is not None,
            )
            self.system.operator, A.m, self.in_range = &self.operator, operator.m, True
            A.squares = take_doubles(&self.memory, n)
            for b in range(n):
                A.squares[b] = 1
            return
        if len(blocks) > MOST_BLOCKS:
            raise ValueError("too many blocks")
        A.block_count = len(blocks)
        for b in range(len(blocks)):
            A.blocks[b] = view_block(blocks[b])
        cdef Threads threads = find_threads(threading, n)
        with nogil:
            self.in_range = measure_sparse(&self.memory, A, threads.count)

    def __dealloc__(self):
        close_workspace(&self.analysis)

    def prepare(
        self, options, bint needs_factor, bint needs_cond, double room, progress, tuple threading,
    ):
        """Follow the plan in so many bytes of `room`. It may iterate unless it `needs_factor`."""
        cdef Threads threads = find_threads(threading, self.system.matrix.entries)
        cdef Problem problem
        cdef SparseSolve solve
        cdef Source source
        cdef Result result
        read_options(&self.memory, options, self.system.matrix.n, &problem)
        problem.needs_factor, self.system.needs_cond = needs_factor, needs_cond
        self.system.room, solve.system = room, &self.system
        self.system.progress = NULL if progress is None else <PyObject*>progress
        view_sparse(&source, &solve, threads)
        clear_result(&result)
        with nogil:
            survey_rows(&self.memory, &self.system.matrix, not needs_factor, &self.system.pattern)
            solve_problem(&self.memory, &problem, &source, &result)
        self.factor, self.route = result.solved.factor, route_of(&result)

    @property
    def is_singular(self):
        """Whether an iteration has found that, without finding the rank."""
        return self.system.is_singular

    @property
    def is_doubtful(self):
        return self.system.is_doubtful

    @property
    def is_bounded(self):
        """Whether `cond` is only a bound from above. It is not if the caller `needs_cond`."""
        return self.system.is_bounded

    @property
    def cond(self):
        return condition_of(&self.factor)

    @property
    def squares(self):
        """Those of the weighted columns."""
        return array_of(self.system.matrix.squares, (self.system.matrix.n,))

    @property
    def held(self):
        """The columns that every solution leaves at zero: the empty, and the dependent ones."""
        if self.system.is_bounded:
            return np.empty(0, np.intp)
        return (array_of(self.system.scales, (self.factor.n,)) == 0).nonzero()[0]

    def log_determinant(self):
        """That of the normal matrix of the columns that are not held, or NaN without its factor."""
        cdef Scratch scratch = Scratch.__new__(Scratch)
        cdef const SparseCholesky* cholesky = &self.system.cholesky
        cdef Py_ssize_t j
        cdef dd total = dd(0, 0)
        if self.system.iterates:
            return NAN
        cdef double** diagonal = find_diagonal(&scratch.memory, cholesky)
        for j in range(cholesky.n):
            total = loose_add(total, dd(log(diagonal[j][0] or 1), 0))
        return -2 * (total.hi + total.lo)

    def solve(
        self, list responses, cnp.ndarray start, cnp.ndarray linear, double accuracy, progress,
        tuple threading,
    ):
        """Refine a start, or zero for None. Each block has a response in one word or two, or None.

        Returns X in n pairs, the rss of all the blocks, ‖x‖ with unit columns, a bound on
        ‖A(x − x*)‖ that is infinite if an iteration has failed, and σ_min and σ_max. With `linear`,
        the goal is a relative `accuracy` in that norm.
        """
        cdef Scratch scratch = Scratch.__new__(Scratch)
        cdef Threads threads = find_threads(threading, self.system.matrix.entries)
        cdef Factor factor = self.factor
        cdef Py_ssize_t b
        cdef SparseSolve solve
        cdef Quality quality
        X = np.empty((factor.n, 2)) if start is None else start.copy()
        cdef dd* x = <dd*>doubles(X, 2 * factor.n)
        cdef const dd* given = NULL if linear is None else <dd*>doubles(linear, 2 * factor.n)
        open_solve(&self.system, threads, &factor, &solve)
        solve.is_at_zero = start is None
        solve.iteration.progress = NULL if progress is None else <PyObject*>progress
        for b in range(len(responses)):
            solve.responses[b] = view_response(responses[b])
        if self.system.operator:
            solve.response_rows = len(responses[0])
        with nogil:
            refine_sparse(&scratch.memory, &solve, threads, given, accuracy, x, &quality)
        error = INFINITY if solve.has_failed else quality.error
        return X, quality.rss, quality.size, error, factor.smallest, factor.largest

    def first_rss(self, cnp.ndarray b, cnp.ndarray X, tuple threading):
        """rᵀWr of the first block alone."""
        cdef Scratch scratch = Scratch.__new__(Scratch)
        cdef const SparseMatrix* A = &self.system.matrix
        cdef Threads threads = find_threads(threading, A.entries)
        cdef Response response = view_response(b)
        cdef const dd* x = <dd*>doubles(X, 2 * A.n)
        cdef double rss
        with nogil:
            rss = first_block_rss(&scratch.memory, A, threads.count, response, x)
        return rss


cdef SparseBlock view_block(block) except *:
    starts, columns, values, weights = block
    cdef SparseBlock out
    memset(&out, 0, sizeof(SparseBlock))
    out.m, out.values = len(starts) - 1, doubles(values)
    out.starts = <int*>entries_of(starts, cnp.NPY_INT)
    out.columns = <int*>entries_of(columns, cnp.NPY_INT)
    if isinstance(weights, float):
        out.weight = weights
    else:
        out.weights = doubles(weights, out.m)
    return out


cdef Response view_response(cnp.ndarray b) except *:
    cdef const double* data = <double*>entries_of(b)
    return Response(data, 0 if b is None else b.ndim)


def sparse_residuals(block, cnp.ndarray b, cnp.ndarray X):
    """Return b − AX, with it and X in pairs."""
    cdef SparseBlock rows = view_block(block)
    cdef Response response = view_response(b)
    cdef const dd* x = <dd*>doubles(X)
    cdef cnp.ndarray residuals = np.empty((rows.m, 2))
    cdef dd* out = <dd*>residuals.data
    cdef double lost
    cdef dd target
    cdef Py_ssize_t i
    with nogil:
        for i in range(rows.m):
            target = dd(0, 0)
            if response.words:
                target = from_words(response.data + i * response.words, response.words)
            subtract_fit(target, row_fit(&rows, i, x), &out[i].hi, &out[i].lo, &lost)
    return residuals


def bound_relative_error(double error, double size):
    return relative_error(error, size)
