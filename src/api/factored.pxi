# A factored matrix outside the workspace. It is plain arrays, so a fit can be pickled, and opened
# on a processor with another instruction set. Python's `Solved` holds them and asks for the rest.

cdef cnp.ndarray array_of_matrix(Matrix M, bint upper=False):
    cdef cnp.ndarray array = cnp.PyArray_ZEROS(2, [M.rows, M.columns], cnp.NPY_DOUBLE, False)
    cdef Py_ssize_t i, first
    for i in range(M.rows):
        first = i if upper else 0
        memcpy(
            <double*>array.data + i * M.columns + first, row_of(M, i) + first,
            (M.columns - first) * sizeof(double),
        )
    return array


cdef Matrix matrix_in(cnp.ndarray array) except *:
    return Matrix(<double*>entries_of(array), array.shape[0], array.shape[1], array.shape[1])


cdef dict export_dependence(const Solved* solved, Py_ssize_t k):
    """The fields that describe the columns, which are enough for the null space."""
    cdef const Relations* relations = &solved.relations
    cdef const Truncation* truncation = &solved.truncation
    cdef Py_ssize_t n = solved.n, r = solved.rank
    cdef dict fields = {
        "rank": r, "dependence": DEPENDENCE_NAMES[solved.dependence],
        "exponents": array_of(solved.exponents, (n + k,), cnp.NPY_INT),
        "norms": array_of(solved.norms, (n,)),
    }
    if solved.dependence == RELATED:
        fields["order"] = array_of(relations.order, (n,), cnp.NPY_INTP)
        fields["misfit"] = array_of(relations.misfit, (n - r,))
        fields["relations"] = (
            array_of(relations.W, (r, n - r, 2)), relations.free, relations.noise, relations.error
        )
    elif solved.dependence == TRUNCATED:
        fields["misfit"] = array_of(truncation.misfit, (n,))
        fields["truncation"] = (
            array_of_matrix(truncation.rows), array_of(truncation.basis, (r, n, 2)),
            array_of_matrix(truncation.vectors), array_of(truncation.scale, (n - truncation.free,)),
            array_of(truncation.values, (truncation.vectors.rows,)),
            array_of(truncation.turns, (truncation.vectors.rows,)), truncation.free,
            truncation.is_least_norm,
        )
    return fields


cdef dict export_solved(const Solved* solved, Py_ssize_t k):
    """The same with the factor."""
    cdef const Factor* factor = &solved.factor
    cdef Py_ssize_t r = solved.rank, penalized = solved.n if solved.dependence == TRUNCATED else r
    cdef dict fields = export_dependence(solved, k)
    cdef cnp.ndarray R = None
    if r == 0:
        return fields
    if factor.R:
        R = cnp.PyArray_EMPTY(3, [r, r, 2], cnp.NPY_DOUBLE, False)
        copy_pairs(<dd*>R.data, r, factor.R, factor.ld, r, r)
    fields["factor"] = (
        R, array_of_matrix(factor.triangle, True), array_of(factor.norms, (r,)),
        array_of(solved.penalty, (penalized, 2)), factor.smallest,
    )
    fields["cond"], fields["largest"] = condition_of(factor), factor.largest
    fields["contraction"] = factor.contraction
    return fields


cdef int view_solved(known, Solved* out) except -1:
    """The reverse, for a `Solved` object that has to outlive the view."""
    memset(out, 0, sizeof(Solved))
    out.n, out.rank = len(known.norms), known.rank
    out.dependence = <Dependence>DEPENDENCE_NAMES.index(known.dependence)
    out.exponents = <int*>entries_of(known.exponents, cnp.NPY_INT)
    out.norms = <double*>entries_of(known.norms)
    if known.factor is not None:
        R, triangle, norms, penalty, smallest = known.factor
        out.factor = Factor(
            out.rank, <double*>entries_of(norms), matrix_in(triangle), <dd*>entries_of(R), out.rank,
            smallest, known.largest, known.contraction, NULL, NULL,
        )
        out.penalty = <dd*>entries_of(penalty)
    if out.dependence == RELATED:
        W, free, noise, error = known.relations
        out.relations = Relations(
            out.rank, out.n - out.rank, <dd*>entries_of(W),
            <Py_ssize_t*>entries_of(known.order, cnp.NPY_INTP), out.exponents, free,
            <double*>entries_of(known.misfit), noise, error,
        )
    elif out.dependence == TRUNCATED:
        rows, basis, vectors, scale, values, turns, free, is_least_norm = known.truncation
        out.truncation = Truncation(
            free, <dd*>entries_of(basis), matrix_in(rows), <double*>entries_of(known.misfit),
            is_least_norm, <double*>entries_of(scale), <double*>entries_of(values),
            matrix_in(vectors), <double*>entries_of(turns),
        )
    return 0


cdef cnp.ndarray triangle_array(const Solved* solved):
    cdef cnp.ndarray T = cnp.PyArray_ZEROS(2, [solved.rank, solved.n], cnp.NPY_DOUBLE, False)
    write_triangle(solved, matrix_in(T))
    return T


def triangle(known):
    """In float64 and the user's units, rank × n, with the singular values of the matrix."""
    cdef Solved solved
    view_solved(known, &solved)
    return triangle_array(&solved)


def null_rows(known):
    """Well-conditioned rows that span the null space of related columns, in the user's units."""
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef Solved solved
    view_solved(known, &solved)
    cdef cnp.ndarray rows = np.zeros((solved.n - solved.rank, solved.n))
    cdef Matrix out = matrix_in(rows)
    with nogil:
        span_null_space(&scratch.memory, &solved.relations, out)
    return rows


def expand_solutions(known, cnp.ndarray basic, tuple threading):
    """`expand`: the solutions of least norm, from solutions in the factor's unknowns."""
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef Solved solved
    view_solved(known, &solved)
    cdef Py_ssize_t k = basic.shape[1]
    cdef cnp.ndarray X = np.empty((solved.n, k, 2))
    cdef const dd* given = <dd*>doubles(basic, 2 * solved.rank * k)
    cdef Threads threads = find_threads(threading, solved.n * k)
    with nogil:
        expand(&scratch.memory, threads, &solved, given, k, <dd*>X.data)
    return X


def inverse_factor(known, tuple threading):
    """R⁻¹ in pairs, for the factor's scaled unknowns."""
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef Solved solved
    view_solved(known, &solved)
    cdef Py_ssize_t r = solved.rank
    cdef cnp.ndarray X = cnp.PyArray_ZEROS(3, [r, r, 2], cnp.NPY_DOUBLE, False)
    cdef Threads threads = find_threads(threading, r * r)
    with nogil:
        invert_factor(&scratch.memory, threads, &solved.factor, <dd*>X.data)
    return X


def rotate_solutions(known, cnp.ndarray X):
    """RX: the fitted values in the orthonormal basis that the columns give, one by one."""
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef Solved solved
    view_solved(known, &solved)
    cdef Py_ssize_t k = X.shape[1]
    cdef cnp.ndarray Z = cnp.PyArray_ZEROS(3, [solved.rank, k, 2], cnp.NPY_DOUBLE, False)
    cdef const dd* given = <dd*>doubles(X, 2 * solved.rank * k)
    with nogil:
        multiply_by_factor(&scratch.memory, &solved.factor, given, k, <dd*>Z.data)
    return Z


def inverse_normal(known, tuple threading):
    """(RᵀR)⁻¹ in pairs, for a precise factor's scaled unknowns."""
    cdef Solved solved
    view_solved(known, &solved)
    cdef Py_ssize_t r = solved.rank
    cdef cnp.ndarray Y = np.empty((r, r, 2))
    cdef Threads threads = find_threads(threading, r * r)
    with nogil:
        invert_normal(threads, &solved.factor, <dd*>Y.data)
    return Y


def factor_pairs(cnp.ndarray G):
    """Return [R R⁻ᵀC], σ_min and σ_max of the unit columns, for a matrix [RᵀR C] of pairs."""
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef Gram gram = as_gram(G)
    cdef Factor factor
    with nogil:
        factor_precisely(&scratch.memory, gram, gram.columns, NULL, 0, &factor)
    return array_of(factor.R, (gram.n, gram.columns, 2)), factor.smallest, factor.largest
