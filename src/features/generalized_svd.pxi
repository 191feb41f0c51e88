# The generalized SVD of a sum of summaries, which makes one term and the rest diagonal together.
#
# With LLᵀ the pseudoinverse of the sum and RᵀR a term, the products RL stack up to orthonormal
# columns. Those of the one term are S and those of the others C, and their cosine-sine
# decomposition has CV = U·diag(c), while SV has orthogonal columns of lengths s (Van Loan 1985).
# Every matrix here is stored transposed, with a row for each direction.

ctypedef struct Term:
    Summary summary
    double weight
    dd* R  # [R R⁻ᵀAᵀWb], with its true diagonal

ctypedef struct Directions:
    Matrix U
    double* c
    double* s
    # The squares that each direction would have in C and in S if their columns did not cancel.
    double* c_uncancelled
    double* s_uncancelled


cdef inline double term_noise(const Summary* summary) noexcept nogil:
    return 4 * summary.G.n * summary.error


cdef inline double noise_floor(const Summary* data) noexcept nogil:
    """The share of its uncancelled square below which a term says nothing about a direction."""
    return max(RANK_TOL * RANK_TOL, GCV_NOISE_MARGIN * term_noise(data))


cdef int factor_term(Workspace* memory, Term* term) except -1 nogil:
    """The diagonal is raised by its own rounding error, so that R exists at any rank."""
    cdef Py_ssize_t j, n = term.summary.G.n, ld = term.summary.G.columns
    cdef const dd* squares = term.summary.squares
    cdef dd* R = take_pairs(memory, n * ld)
    copy_upper(term.summary.G, ld, R)
    for j in range(n):
        R[j * ld + j] = add(R[j * ld + j], dd(term_noise(&term.summary) * squares[j].hi or 1, 0))
    factorize(R, n, ld, ld, NULL)
    for j in range(n):
        R[j * ld + j] = reciprocal(R[j * ld + j])
        memset(R + j * ld, 0, (j if squares[j].hi else ld) * sizeof(dd))
    term.R = R
    return 0


cdef int sum_weighted_terms(
    Workspace* memory, const Term* terms, Py_ssize_t count, Summary* out,
) except -1 nogil:
    """The weighted sum, without the responses."""
    cdef Py_ssize_t t, i, j, n = terms.summary.G.n
    cdef int* shifts = take_ints(memory, n)
    cdef const Summary* summary
    cdef double size
    cdef dd fraction
    cdef int power
    new_summary(memory, n, n, 2, out)
    cdef dd* G = <dd*>memset(out.G.data, 0, n * n * sizeof(dd))
    out.error = terms.summary.error
    for j in range(n):
        size = -INFINITY
        for t in range(count):
            size = max(size, log_length(&terms[t].summary, j) + log2(terms[t].weight) / 2)
        out.exponents[j] = <int>size if RESCALE_BITS <= fabs(size) < INFINITY else 0
    for t in range(count):
        summary, power = &terms[t].summary, binade(terms[t].weight) >> 1
        fraction = dd(times_power(terms[t].weight, -2 * power), 0)
        for j in range(n):
            shifts[j] = summary.exponents[j] + power - out.exponents[j]
        for i in range(n):
            for j in range(i, n):
                G[i * n + j] = add(
                    G[i * n + j],
                    shifted(multiply(gram_entry(summary.G, i, j), fraction), shifts[i] + shifts[j]),
                )
    for j in range(n):
        out.squares[j] = G[j * n + j]
    return 0


cdef int whiten_term(
    Workspace* memory, const Term* term, const Solved* whole, const dd* L, Matrix product,
    Matrix lengths,
) except -1 nogil:
    """Set (√weight·RL)ᵀ, and the same with the lengths of the term's columns in place of R."""
    cdef Workspace mark = memory[0]
    cdef const Summary* summary = &term.summary
    cdef Py_ssize_t i, j, top, rows, first, last, n = whole.n, r = whole.rank
    cdef Py_ssize_t ld = summary.G.columns
    cdef dd* scaled = take_pairs(memory, n * r)
    cdef dd* block = take_pairs(memory, PANEL * r)
    cdef int shift, power = binade(sqrt(term.weight))
    cdef double length, fraction = times_power(sqrt(term.weight), -power), work = 0
    for i in range(n):
        length = sqrt(summary.squares[i].hi)
        shift = summary.exponents[i] - whole.exponents[i] + power if length else 0
        for j in range(r):
            scaled[i * r + j] = shifted(L[i * r + j], shift)
            row_of(lengths, j)[i] = fraction * length * scaled[i * r + j].hi

    # A penalty's R is mostly a narrow band, and at full rank L is a triangle.
    for top from 0 <= top < n by PANEL:
        rows, last = min(<Py_ssize_t>PANEL, n - top), top
        first = top if whole.dependence == FULL_RANK else 0
        for i in range(top, top + rows):
            for j in range(n, last, -1):
                if term.R[i * ld + j - 1].hi:
                    last = j
                    break
        memset(block, 0, rows * r * sizeof(dd))
        subtract_matrix(
            block + first, r, rows, r - first, term.R + top * ld + top, ld, 1,
            scaled + top * r + first, r, last - top,
        )
        for j in range(r):
            for i in range(rows):
                row_of(product, j)[top + i] = -fraction * block[i * r + j].hi
        poll(&work, rows * (last - top) * r)
    rewind(memory, mark)
    return 0


cdef int find_directions(
    Workspace* memory, Threads threads, const Term* terms, Py_ssize_t count, Py_ssize_t varied,
    Directions* out,
) except -1 nogil:
    """Decompose the `varied` one of some factored terms against the others."""
    cdef Problem problem = plain_problem(uniform_tolerance(RANK_TOL, 0))
    cdef Summary total
    cdef Source source
    cdef Result result
    sum_weighted_terms(memory, terms, count, &total)
    view_summary(&source, &total, threads)
    problem.needs_factor = True
    clear_result(&result)
    solve_problem(memory, &problem, &source, &result)
    cdef const Solved* whole = &result.solved
    cdef Py_ssize_t t, n = whole.n, r = whole.rank, place = 0
    memset(out, 0, sizeof(Directions))
    if r == 0:
        return 0
    cdef dd* inverse = <dd*>take_zeros(memory, r * r * sizeof(dd))
    cdef dd* L = take_pairs(memory, n * r)
    invert_factor(memory, threads, &whole.factor, inverse)
    expand(memory, threads, whole, inverse, r, L)

    cdef Matrix C, S, C_lengths, S_lengths, V
    new_matrix(memory, r, n * (count - 1), &C)
    new_matrix(memory, r, n * (count - 1), &C_lengths)
    new_matrix(memory, r, n, &S)
    new_matrix(memory, r, n, &S_lengths)
    for t in range(count):
        if t == varied:
            whiten_term(memory, terms + t, whole, L, S, S_lengths)
        else:
            whiten_term(
                memory, terms + t, whole, L, from_entry(C, 0, place),
                from_entry(C_lengths, 0, place),
            )
            place += n
    cosine_sine(memory, C, S, &V, out)
    for t in range(r):  # A column of zeros in one term leaves the rounding of the SVD, and no more.
        out.c[t] = out.c[t] if out.c[t] > QR_ERROR else 0
        out.s[t] = out.s[t] if out.s[t] > QR_ERROR else 0
    out.c_uncancelled = product_squares(memory, V, C_lengths)
    out.s_uncancelled = product_squares(memory, V, S_lengths)
    return 0


cdef int find_ridge_directions(
    Workspace* memory, const Term* data, double ridge, double most_spread, Matrix* responses,
    Directions* out,
) except -1 nogil:
    """The same against the identity, from the singular values alone; return whether they will do.

    They err by u·σ_max, whatever the units. That is harmless if the columns' lengths differ by at
    most `most_spread`, or if no value is near that error. The `responses` are then replaced by
    their parts along the singular vectors, so U is the identity.
    """
    cdef const Summary* summary = &data.summary
    cdef Py_ssize_t i, j, filled = 0, n = summary.G.n, k = responses.rows
    cdef Py_ssize_t size = LAPACK_PANEL * (2 * n + k)
    cdef double* lengths = take_doubles(memory, n)
    cdef double total, shortest = INFINITY, longest = 0
    cdef Matrix columns, rotated
    for j in range(n):
        lengths[j] = times_power(sqrt(summary.squares[j].hi), summary.exponents[j])
        if summary.squares[j].hi:
            shortest, longest = min(shortest, lengths[j]), max(longest, lengths[j])
            filled += 1
    if not (filled and SMALLEST_SQUARE < shortest and longest < LARGEST_SQUARE):
        return False
    longest_columns_first(memory, data, lengths, &columns)
    scaled_copy(memory, responses[0], NULL, &rotated)
    out.c, out.s = take_doubles(memory, n), take_doubles(memory, n)
    cdef double* work = take_doubles(memory, 3 * n + size)
    if lapack.rotate_by_svd(n, k, columns.data, out.c, rotated.data, work, size):
        return False
    cdef double floor = GCV_NOISE_MARGIN * sqrt(noise_floor(summary)) * longest
    if longest > most_spread * shortest and not out.c[filled - 1] > floor:
        return False

    responses[0] = rotated
    new_matrix(memory, n, n, &out.U)
    out.c_uncancelled, out.s_uncancelled = take_doubles(memory, n), take_doubles(memory, n)
    for i in range(n):
        total = hypot(out.c[i], sqrt(ridge))
        row_of(out.U, i)[i], out.c[i], out.s[i] = 1, out.c[i] / total, sqrt(ridge) / total
        out.c_uncancelled[i], out.s_uncancelled[i] = (longest / total) ** 2, out.s[i] ** 2
        if i >= filled:  # A column of zeros has no noise for the search to stay clear of.
            out.c[i] = out.c_uncancelled[i] = 0
    return True


cdef int longest_columns_first(
    Workspace* memory, const Term* term, const double* lengths, Matrix* out,
) except -1 nogil:
    """The columns of a term's triangle in the user's units, in the order that suits reflections."""
    cdef Py_ssize_t i, j, place, n = term.summary.G.n, ld = term.summary.G.columns
    new_matrix(memory, n, n, out)
    for j in range(n):
        place = 0
        for i in range(n):
            place += (lengths[i] > lengths[j]) | ((lengths[i] == lengths[j]) & (i < j))
        for i in range(j + 1):
            row_of(out[0], place)[i] = times_power(term.R[i * ld + j].hi, term.summary.exponents[j])
    return 0


cdef int cosine_sine(
    Workspace* memory, Matrix C, Matrix S, Matrix* V, Directions* out,
) except -1 nogil:
    """Cosines near 1 do not tell small sines apart, so those get an SVD of their own."""
    cdef Py_ssize_t i, large = 0, r = C.rows
    cdef SVD svd
    cdef Matrix turn, turned
    decompose(memory, C, True, &svd)
    transposed_copy(memory, svd.left, V)
    out.U, out.c, out.s = svd.right, svd.values, take_doubles(memory, r)
    for i in range(r):
        out.s[i] = sqrt(max(1 - out.c[i] ** 2, 0))
        large += out.c[i] ** 2 > 0.5
    if not large:
        return 0
    multiply_floats(memory, first_rows(V[0], large), S, &turned)
    decompose(memory, turned, True, &svd)
    transposed_copy(memory, svd.left, &turn)
    multiply_floats(memory, turn, first_rows(V[0], large), &turned)
    memcpy(V.data, turned.data, large * r * sizeof(double))
    multiply_floats(memory, first_rows(V[0], large), C, &turned)
    for i in range(large):
        out.s[i], out.c[i] = svd.values[i], length_of(row_of(turned, i), C.columns)
        memcpy(row_of(out.U, i), row_of(turned, i), C.columns * sizeof(double))
        scale_scalars(row_of(out.U, i), C.columns, 1 / out.c[i])
    return 0


cdef int multiply_floats(Workspace* memory, Matrix A, Matrix B, Matrix* out) except -1 nogil:
    """AB, for contiguous matrices."""
    out[0] = Matrix(take_doubles(memory, A.rows * B.columns), A.rows, B.columns, B.columns)
    lapack.gemm(B.columns, A.rows, A.columns, B.data, A.data, out.data)
    return 0


cdef double* product_squares(Workspace* memory, Matrix A, Matrix B) except NULL nogil:
    """The squares of the rows of AB."""
    cdef double* squares = take_doubles(memory, A.rows)
    cdef Workspace mark = memory[0]
    cdef Py_ssize_t i
    cdef Matrix M
    multiply_floats(memory, A, B, &M)
    for i in range(M.rows):
        squares[i] = dot(row_of(M, i), row_of(M, i), M.columns)
    rewind(memory, mark)
    return squares
