# The rows that a sparse factor F leaves out, put back by the Woodbury identity:
#
#     (F + BᵀWB)⁻¹r = F⁻¹(r − Bᵀt), where (W⁻¹ + BF⁻¹Bᵀ)t = BF⁻¹r.
#
# B has the long rows. Below them is a unit row for each column that only they determine, whose
# negative weight takes back the pivot that the column was lent. The identity cancels digits, so it
# serves as a preconditioner, under which conjugate gradients need a step or two.

ctypedef struct Completed:
    const SparseCholesky* factor
    const SparseMatrix* A
    const Pattern* pattern
    const Py_ssize_t* revived
    Py_ssize_t count  # the rows of B
    dd* R  # W⁻¹ + BF⁻¹Bᵀ = Rᵀ·diag(I, −I)·R


cdef int complete_factor(Workspace* memory, Completed* out) except -1 nogil:
    """Set R from the other fields, by a solve for each row of B; return whether it exists."""
    cdef Py_ssize_t i, j, n = out.A.n, count = out.count, q = out.pattern.long_count
    cdef dd* R = take_pairs(memory, count * count)
    cdef Workspace mark = memory[0]
    cdef dd* x = take_pairs(memory, n)
    cdef double work = 0
    out.R = R
    for i in range(count):
        memset(x, 0, n * sizeof(dd))
        add_long_row(out, i, dd(1, 0), x)
        solve_sparse(memory, out.factor, x)
        for j in range(count):
            R[i * count + j] = long_row_product(out, j, x) if j >= i else dd(0, 0)
        R[i * count + i] = add(R[i * count + i], inverse_weight(out, i))
        poll(&work, 5e7)
    rewind(memory, mark)

    factorize(R, q, count, count, NULL)
    cdef dd* corner = R + q * count + q
    for i in range(count - q):
        subtract_rows(corner + i * count, count - q, R + q + i, count, R + q, count, q)
        negate_all(corner + i * count, count - q)
    factorize(corner, count - q, count - q, count, NULL)
    for i in range(count):
        if not isfinite(R[i * count + i].hi):
            return False
    return True


cdef dd inverse_weight(const Completed* whole, Py_ssize_t i) noexcept nogil:
    cdef Py_ssize_t q = whole.pattern.long_count
    cdef dd lent
    if i >= q:
        lent = dd(lent_diagonal(whole.A, whole.revived[i - q]), 0)
        return negate(multiply(lent, lent))
    cdef RowRef row = whole.pattern.long_rows[i]
    return reciprocal(dd(weight_of(&whole.A.blocks[row.block], row.row), 0))


cdef inline double lent_diagonal(const SparseMatrix* A, Py_ssize_t j) noexcept nogil:
    """The reciprocal on the factor's diagonal for a column that has no pivot of its own."""
    return 1 / sqrt(A.squares[j])


cdef void add_long_row(const Completed* whole, Py_ssize_t i, dd t, dd* x) noexcept nogil:
    """Add t times row i of B to x."""
    cdef Py_ssize_t at, q = whole.pattern.long_count
    if i >= q:
        x[whole.revived[i - q]] = add(x[whole.revived[i - q]], t)
        return
    cdef RowRef row = whole.pattern.long_rows[i]
    cdef const SparseBlock* block = &whole.A.blocks[row.block]
    for at in range(block.starts[row.row], block.starts[row.row + 1]):
        x[block.columns[at]] = multiply_add(t, dd(block.values[at], 0), x[block.columns[at]])


cdef dd long_row_product(const Completed* whole, Py_ssize_t i, const dd* x) noexcept nogil:
    cdef Py_ssize_t at, q = whole.pattern.long_count
    if i >= q:
        return x[whole.revived[i - q]]
    cdef RowRef row = whole.pattern.long_rows[i]
    cdef const SparseBlock* block = &whole.A.blocks[row.block]
    cdef dd total = dd(0, 0)
    for at in range(block.starts[row.row], block.starts[row.row + 1]):
        total = loose_add(total, loose_multiply(dd(block.values[at], 0), x[block.columns[at]]))
    total.hi = two_sum(total.hi, total.lo, &total.lo)
    return total


cdef int solve_completed(
    Workspace* memory, const Completed* whole, const double* r, double* z,
) except -1 nogil:
    """Set z to (F + BᵀWB)⁻¹r, by two solves with F."""
    cdef Workspace mark = memory[0]
    cdef Py_ssize_t i, j, n = whole.A.n, count = whole.count, q = whole.pattern.long_count
    cdef dd* x = take_pairs(memory, n)
    cdef dd* t = take_pairs(memory, count)
    for j in range(n):
        x[j] = dd(r[j], 0)
    solve_sparse(memory, whole.factor, x)
    for i in range(count):
        t[i] = long_row_product(whole, i, x)
    substitute(whole.R, count, count, t, 1, 1, True)
    negate_all(t + q, count - q)
    substitute(whole.R, count, count, t, 1, 1, False)
    for j in range(n):
        x[j] = dd(r[j], 0)
    for i in range(count):
        add_long_row(whole, i, negate(t[i]), x)
    solve_sparse(memory, whole.factor, x)
    for j in range(n):
        z[j] = x[j].hi
    rewind(memory, mark)
    return 0
