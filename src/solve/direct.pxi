# The first rung in one call: summary, Cholesky, solve, and refinement if the bounds ask for it.

cdef int factor_gram(
    pair* G, Py_ssize_t n, Py_ssize_t columns, Py_ssize_t ld, const dd* ridge, word* work,
    bint estimate,
) except -1 nogil:
    """Overwrite the first columns of a summary with their factor.

    `work` has n² + 4n + 2 words, and is left holding σ_min and σ_max, if they are to be estimated,
    then the column norms and the triangle with unit columns.
    """
    cdef Py_ssize_t j
    cdef word* norms = work + 2
    cdef word* T = norms + n
    if (pair is dd and word is double) or (pair is ddv and word is vec):
        for j in range(n):
            if ridge:
                G[j * ld + j] = add(G[j * ld + j], constant_pair(G[0], ridge[j]))
            norms[j] = root(G[j * ld + j].hi)
        factorize(G, n, columns, ld, NULL)
        unit_triangle(&G.hi, n, n, ld, norms, T)
        if estimate:
            estimate_extremes(T, n, n, T + n * n, &work[0], &work[1])
    return 0


def factor_summary(G, penalty):
    """Return [R R⁻ᵀAᵀWb], the column norms, the unit triangle, σ_min and σ_max for a summary."""
    cdef Gram gram = as_gram(G)
    cdef Py_ssize_t i, j, n = gram.n, ld = gram.columns
    cdef cnp.ndarray R = cnp.PyArray_ZEROS(3, [n, ld, 2], cnp.NPY_DOUBLE, False)
    cdef cnp.ndarray results = cnp.PyArray_ZEROS(1, [n * n + 4 * n + 2], cnp.NPY_DOUBLE, False)
    cdef const dd* ridge = NULL if penalty is None else <dd*>doubles(penalty, 2 * n)
    cdef double* work = <double*>results.data
    with nogil:
        for i in range(n):
            for j in range(i, ld):
                (<dd*>R.data)[i * ld + j] = gram_entry(gram, i, j)
        factor_gram(<dd*>R.data, n, ld, ld, ridge, work, True)
    return R, results[2:2 + n], results[2 + n:2 + n + n * n].reshape(n, n), work[0], work[1]


cdef int solve_gram(
    pair* G, Py_ssize_t n, Py_ssize_t k, const pair* squares, const dd* ridge, pair* X,
    word* work, word* table, bint estimate,
) except -1 nogil:
    """Factor a summary, solve for X and fill the table."""
    cdef Py_ssize_t j, ld = n + k
    if (pair is dd and word is double) or (pair is ddv and word is vec):
        factor_gram(G, n, ld, ld, ridge, work, estimate)
        for j in range(n):
            memcpy(X + j * k, G + j * ld + n, k * sizeof(pair))
        substitute(G, n, ld, X, k, k, False)
        assess(
            G + n, ld, X, n, k, squares, ridge, work + 2, work[0], work[1], summary_error(n), table
        )
    return 0


cdef int refine_rows(
    Team team, Iterate* s, const dd* R, Py_ssize_t ld, double* sums,
) except -1 nogil:
    """Refine X, which has room behind it for a gradient and a correction, with the factor R."""
    cdef Py_ssize_t n = s.n, k = s.k
    cdef dd* g = s.X + n * k
    cdef dd* delta = g + n * k
    choose_words(s)
    while True:
        team.gradient(n, s.X, k, s.words, sums)
        form_gradient(s, sums, g)
        memcpy(delta, g, n * k * sizeof(dd))
        substitute(R, n, ld, delta, k, k, True)
        substitute(R, n, ld, delta, k, k, False)
        if correct(s, sums, g, delta):
            return 0


ctypedef struct Answer:
    # Where the results for one problem go.
    double* x
    double* rss
    double* rel_error
    double* cond
    Py_ssize_t* rank
    double* null_vectors  # room for n of them, one after another


@cython.final
@cython.no_gc
cdef class Direct(Scratch):
    """A solver for problems of one shape and layout that need no scaling."""

    cdef Reader* reader
    cdef Team team
    cdef Deficient deficient
    cdef Py_ssize_t n, k
    cdef double relative, absolute
    cdef dd* ridge
    cdef dd* G
    cdef dd* unfactored
    cdef dd* squares
    cdef dd* X  # and behind it the gradient and the correction
    cdef double* table
    cdef double* work
    cdef double* sums

    cdef int open(
        self, cnp.ndarray A, cnp.ndarray b, cnp.ndarray weights, ridge, tolerance, bint pairs=False,
        Py_ssize_t threads=1, bint again=False,
    ) except -1:
        """Prepare for the last two axes of A, and for `solve` or else for `solve_again`."""
        cdef Py_ssize_t j, axis = A.ndim - 1 - pairs, n = A.shape[axis]
        cdef Py_ssize_t k = b.shape[axis] if b.ndim > axis else 1, top = 0 if again else n
        cdef Py_ssize_t depth = cached_depth(n + k, CACHE) if again else summary_depth(n, n + k)
        self.reader = read_arrays(&self.memory, A, b, weights, pairs, depth)
        self.team = form_team(self.reader, n, k, n * (k + top / 2.0), threads, 2 * top)
        self.n, self.k = n, k
        self.relative, self.absolute = tolerance[0], tolerance[1]
        self.G = <dd*>self.take(
            ((2 * top + 1) * (n + k) + 3 * n * k) * sizeof(dd)
            + ((3 * n + 3 + TABLE_ROWS) * k + n * top + 4 * n + 2) * sizeof(double)
        )
        self.squares = self.G + top * (n + k)
        self.unfactored = self.squares + n + k
        self.X = self.unfactored + top * (n + k)
        self.sums = <double*>(self.X + 3 * n * k)
        self.table = self.sums + (n + 1) * k * 3
        self.work = self.table + TABLE_ROWS * k
        if ridge is not None:
            self.ridge = <dd*>self.take(n * sizeof(dd))
            for j in range(n):
                self.ridge[j] = dd(ridge if isinstance(ridge, float) else ridge[j], 0)
        return 0

    cdef bint summarize(self) noexcept nogil:
        """Sum the reader's rows; return False if they need scaling or are not finite."""
        cdef Py_ssize_t j
        for j in range(self.n if self.ridge else 0):
            if self.ridge[j].hi > LARGEST_SQUARE:
                return False
        return self.team.summarize(Gram(&self.G.hi, self.n, self.n + self.k, 2, 0, 1), self.squares)

    cdef inline void save(self) noexcept nogil:
        memcpy(self.unfactored, self.G, self.n * (self.n + self.k) * sizeof(dd))

    cdef object null_vectors(self, Py_ssize_t rank):
        """Those that `solve_deficient` left behind the norms in `work`."""
        if rank == self.n:
            return None
        cdef cnp.ndarray vectors = frozen_array(2, self.n - rank, self.n)
        memcpy(vectors.data, self.work + self.n, self.n * (self.n - rank) * sizeof(double))
        return vectors

    cdef int solve(self, Answer answer) except -1 nogil:
        """Solve the reader's problem; return False if it has to go further up the ladder."""
        cdef Py_ssize_t n = self.n, k = self.k
        cdef double* work = self.work
        if not self.summarize():
            return False
        self.save()
        if self.reader.rows < n and not self.ridge:
            return self.solve_deficient(answer)
        solve_gram(self.G, n, k, self.squares + n, self.ridge, self.X, work, self.table, True)
        if not has_full_rank(work[0], work[1], self.relative, self.absolute):
            return self.solve_deficient(answer)
        return self.finish(answer, Factor(self.G, n + k, work + 2, work[0], work[1]))

    cdef int solve_again(self, Answer answer, Factor factor) except -1 nogil:
        """The same with the factor of an earlier call. AᵀWb is the gradient at zero."""
        cdef Py_ssize_t i, n = self.n, k = self.k
        cdef dd* Z = self.X + n * k
        cdef dd* squares = Z + n * k
        self.team.gradient(n, NULL, k, 2, self.sums)
        for i in range((n + 1) * k):
            Z[i] = round_words(self.sums + 3 * i)
            if i >= n * k and not SMALLEST_SQUARE < Z[i].hi < LARGEST_SQUARE:
                return False
        substitute(factor.R, n, factor.ld, Z, k, k, True)
        solve_rotated(factor, n, Z, k, k, squares, self.ridge, summary_error(n), self.X, self.table)
        return self.finish(answer, factor)

    cdef int finish(self, Answer answer, Factor factor) except -1 nogil:
        """Refine X if the table asks for it, and write the answer."""
        cdef Py_ssize_t j, c, n = self.n, k = self.k
        cdef double* table = self.table
        cdef double cond = factor.largest / factor.smallest
        cdef bint square = self.reader.rows == n and not self.ridge
        cdef Iterate s = Iterate(
            n, k, self.X, self.ridge, NULL, factor.norms, factor.smallest, factor.largest,
            summary_error(n) * cond * cond, 0, 0, table, 0, 2,
        )
        if not within(table + EXCESS * k, k if square else 2 * k, 1):
            refine_rows(self.team, &s, factor.R, factor.ld, self.sums)
        for j in range(n * k):
            answer.x[j] = self.X[j].hi
        for c in range(k):
            answer.rss[c] = 0 if square else table[RSS * k + c]
            answer.rel_error[c] = relative_error(
                table[ERROR * k + c] / factor.smallest, table[SIZE * k + c]
            )
        answer.cond[0], answer.rank[0] = cond, n
        return True

    cdef int solve_deficient(self, Answer answer) except -1 nogil:
        """The same below full rank, where one pass is enough and the rows confirm the relations."""
        cdef Py_ssize_t i, j, c, n = self.n, k = self.k
        if self.ridge:
            return False
        if self.deficient is None:
            with gil:
                self.deficient = Deficient.__new__(Deficient)
                self.deficient.open(n, k, 0)
        if not self.deficient.solve(self.unfactored, self.relative, self.absolute, self.X):
            return False
        cdef Relations* s = &self.deficient.s
        cdef double smallest = self.deficient.work[0], largest = self.deficient.work[1]
        cdef double misfit = 0, size, reach, error
        cdef double* norms = self.work
        cdef dd* vector = self.X + n * k
        cdef bint exact_fit = s.r == self.reader.rows
        for j in range(n):
            norms[j] = sqrt(self.squares[j].hi)
        memset(answer.null_vectors, 0, n * s.d * sizeof(double))
        for j in range(s.d):
            answer.null_vectors[j * n + s.columns[j]] = 1
            for i in range(s.count):
                answer.null_vectors[j * n + s.rows[i]] = -s.T[i * (s.d + k) + j].hi
            size = 0
            if norms[s.order[s.r + j]] and not exact_fit:
                memset(vector, 0, n * sizeof(dd))
                vector[s.order[s.r + j]] = dd(-1, 0)
                for i in range(s.r):
                    vector[s.order[i]] = s.W[i * (s.d + k) + j]
                size = self.team.sum_squares(n, vector, 1, -1) / self.squares[s.order[s.r + j]].hi
            # Terms were rightly dropped if they are zeros, or lie below the relation's own noise.
            if self.deficient.pruned[j] > PRUNED_SHARE * size:
                return False
            misfit += size
        for c in range(k):
            goal(&self.X[c].hi, n, 2 * k, norms, &size)
            reach = sqrt(n) * size + sqrt(self.squares[n + c].hi)
            answer.rss[c] = 0 if exact_fit else self.deficient.rss(self.squares[n + c], c)
            error = summary_error(n) * reach * reach + 2 * size * sqrt(misfit * answer.rss[c])
            if not (exact_fit or error < RSS_ERROR * answer.rss[c]):
                answer.rss[c] = self.team.sum_squares(n, self.X + c, k, n + c)
            error = summary_error(n) * largest * reach / smallest ** 2
            error /= min(1, self.deficient.least)
            if not error <= LAST_DIGIT * size:
                return False
            if answer.rss[c] <= (summary_error(n) * reach * largest / smallest) ** 2:
                answer.rss[c] = 0
            error += 2 * sqrt(misfit) / smallest * (size + sqrt(answer.rss[c]) / smallest)
            answer.rel_error[c] = relative_error(error, size)
        for j in range(n * k):
            answer.x[j] = self.X[j].hi
        answer.cond[0] = self.deficient.row_cond() if exact_fit else largest / smallest
        answer.rank[0] = s.r
        return not self.has_stiff_weights(sqrt(misfit))

    cdef bint has_stiff_weights(self, double misfit) noexcept nogil:
        """Whether the weights differ enough to hide a real difference behind this misfit.

        Equal weights would multiply it by at most the root of their ratio. Spends the packed block.
        """
        cdef Panel* panel = &self.reader.weight_panel
        cdef const double* weights = <double*>self.reader.weights.hi
        cdef Py_ssize_t start, rows, i, height = self.reader.depth * LANES
        cdef double lightest = INFINITY, heaviest = 0
        if not self.reader.weighted:
            return False
        for start from 0 <= start < self.reader.rows by height:
            rows = min(height, self.reader.rows - start)
            pack(panel, panel.data + start * panel.row_step, rows, self.reader.weights, NULL)
            for i in range(rows):
                if weights[i] > 0:
                    lightest, heaviest = min(lightest, weights[i]), max(heaviest, weights[i])
        cdef double ratio = sqrt(heaviest) / sqrt(lightest)
        return has_gap(ratio, 1) and (misfit + EXACT_ZERO) * ratio >= self.relative
