# Products and triangular solves of matrices of pairs, divided among threads when they are long.

ctypedef struct Product:
    # C −= AB, where C has `length` columns and B has `inner` rows. Each task takes some rows of C.
    dd* C
    const dd* A
    const dd* B
    Py_ssize_t rows, inner, length, task_rows
    Py_ssize_t across, step  # between the rows of A, and between its columns


cdef int subtract_product_task(void* context, Py_ssize_t piece) except -1 nogil:
    cdef Product* job = <Product*>context
    cdef Py_ssize_t first, count, top = piece * job.task_rows
    cdef Py_ssize_t rows = min(job.task_rows, job.rows - top)
    cdef double work = 0
    for first from 0 <= first < job.inner by PANEL:
        count = min(<Py_ssize_t>PANEL, job.inner - first)
        subtract_matrix(
            job.C + top * job.length, job.length, rows, job.length,
            job.A + top * job.across + first * job.step, job.across, job.step,
            job.B + first * job.length, job.length, count,
        )
        poll(&work, rows * count * job.length)
    return 0


cdef int subtract_product_of(
    Threads threads, dd* C, const dd* A, bint transposed, const dd* B, Py_ssize_t rows,
    Py_ssize_t inner, Py_ssize_t length,
) except -1 nogil:
    """C −= AB, or AᵀB, for contiguous matrices. C is rows × length, and B is inner × length."""
    cdef Py_ssize_t size = task_size(rows, inner * length, UNROLL)
    cdef Product job = Product(C, A, B, rows, inner, length, size, inner, 1)
    if transposed:
        job.across, job.step = 1, rows
    if length == 1 and transposed:  # As the product of a row and a matrix, it has long vectors.
        job = Product(C, B, A, 1, inner, rows, 1, 0, 1)
    return run_tasks(threads, subtract_product_task, &job, count_tasks(job.rows, job.task_rows))


cdef dd* product_of(
    Workspace* memory, Threads threads, const dd* A, bint transposed, const dd* B, Py_ssize_t rows,
    Py_ssize_t inner, Py_ssize_t length,
) except NULL nogil:
    """AB, or AᵀB."""
    cdef dd* C = <dd*>take_zeros(memory, rows * length * sizeof(dd))
    subtract_product_of(threads, C, A, transposed, B, rows, inner, length)
    negate_all(C, rows * length)
    return C


cdef inline void negate_all(dd* a, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        a[i] = negate(a[i])


cdef inline void copy_pairs(
    dd* to, Py_ssize_t to_step, const dd* source, Py_ssize_t step, Py_ssize_t rows,
    Py_ssize_t columns,
) noexcept nogil:
    """Copy a matrix between arrays whose rows are so many entries apart."""
    cdef Py_ssize_t i
    if columns == 1:
        for i in range(rows):
            to[i * to_step] = source[i * step]
    else:
        for i in range(rows):
            memcpy(to + i * to_step, source + i * step, columns * sizeof(dd))


cdef dd* transposed_pairs(
    Workspace* memory, const dd* A, Py_ssize_t rows, Py_ssize_t columns,
) except NULL nogil:
    cdef dd* T = take_pairs(memory, rows * columns)
    cdef Py_ssize_t i
    for i in range(rows):
        copy_pairs(T + i, rows, A + i * columns, 1, columns, 1)
    return T


cdef dd column_dot(const dd* a, const dd* b, Py_ssize_t count, Py_ssize_t step) noexcept nogil:
    """The dot product of two columns whose entries are `step` apart."""
    cdef dd total = dd(0, 0)
    cdef Py_ssize_t i
    if step == 1:
        return dot_pairs(a, b, count)
    for i in range(count):
        total = multiply_add(a[i * step], b[i * step], total)
    return total


cdef double unit_length(
    const dd* x, Py_ssize_t n, Py_ssize_t step, const double* norms,
) noexcept nogil:
    """The length of a column once its entries are multiplied by `norms`, free of underflow."""
    cdef Py_ssize_t j, u
    cdef double total = 0
    cdef double chains[UNROLL]
    memset(chains, 0, sizeof(chains))
    for j from 0 <= j <= n - UNROLL by UNROLL:
        for u in range(UNROLL):
            chains[u] += (x[(j + u) * step].hi * norms[j + u]) ** 2
    for j in range(n - n % UNROLL, n):
        total += (x[j * step].hi * norms[j]) ** 2
    for u in range(UNROLL):
        total += chains[u]
    if SMALLEST_SQUARE < total < INFINITY:
        return sqrt(total)
    total = 0
    for j in range(n):
        if x[j * step].hi:
            total = hypot(total, x[j * step].hi * norms[j])
    return total


cdef inline dd* pairs_in(cnp.ndarray array, Py_ssize_t rows, Py_ssize_t columns) except NULL:
    return <dd*>doubles(array, 2 * rows * columns)


def subtract_product(cnp.ndarray C, cnp.ndarray A, cnp.ndarray B):
    """C −= AB for contiguous matrices of pairs."""
    cdef Py_ssize_t rows = C.shape[0], inner = B.shape[0], length = C.shape[1]
    cdef dd* out = pairs_in(C, rows, length)
    cdef const dd* left = pairs_in(A, rows, inner)
    cdef const dd* right = pairs_in(B, inner, length)
    with nogil:
        subtract_product_of(one_thread(), out, left, False, right, rows, inner, length)


def column_dots(cnp.ndarray A, cnp.ndarray B):
    """Return the diagonal of AᵀB, for contiguous matrices of pairs."""
    cdef Py_ssize_t i, j, rows = A.shape[0], columns = A.shape[1]
    cdef const dd* a = pairs_in(A, rows, columns)
    cdef const dd* b = pairs_in(B, rows, columns)
    cdef cnp.ndarray result = cnp.PyArray_ZEROS(2, [columns, 2], cnp.NPY_DOUBLE, False)
    cdef dd* out = <dd*>result.data
    cdef ddv total
    with nogil:
        for i in range(rows):
            for j from 0 <= j < columns by LANES:
                total = multiply_add(
                    load_pairs(a + i * columns + j, columns - j),
                    load_pairs(b + i * columns + j, columns - j), load_pairs(out + j, columns - j),
                )
                store_pairs(out + j, total, columns - j)
    return result


cdef double strided_length(const double* x, Py_ssize_t n, Py_ssize_t step) noexcept nogil:
    """The length of a vector whose entries are `step` apart, free of underflow and overflow."""
    cdef Py_ssize_t j
    cdef double total = 0
    for j in range(n):
        total += x[j * step] ** 2
    if SMALLEST_SQUARE < total < INFINITY:
        return sqrt(total)
    total = 0
    for j in range(n):
        if x[j * step]:
            total = hypot(total, x[j * step])
    return total


def row_lengths(cnp.ndarray A):
    """Return the length of each row of a float64 matrix in any layout."""
    if cnp.PyArray_TYPE(A) != cnp.NPY_DOUBLE or A.ndim != 2:
        raise ValueError("expected a float64 matrix")
    cdef Py_ssize_t i, rows = A.shape[0], n = A.shape[1]
    cdef Py_ssize_t down = A.strides[0], step = A.strides[1] // <Py_ssize_t>sizeof(double)
    cdef cnp.ndarray result = cnp.PyArray_EMPTY(1, [rows], cnp.NPY_DOUBLE, False)
    with nogil:
        for i in range(rows):
            (<double*>result.data)[i] = strided_length(<double*>(A.data + i * down), n, step)
    return result


def orthonormalize(cnp.ndarray rows, Py_ssize_t width, const double[::1] least):
    """Gram–Schmidt in place on the first `width` entries of rows of pairs, with the rest carried.

    The lengths become 1 only to float64, and projecting twice makes up for that. A row becomes NaN
    unless it keeps more than its `least` length.
    """
    cdef Py_ssize_t i, j, count = rows.shape[0], total = rows.shape[1]
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef dd* shares = take_pairs(&scratch.memory, count)
    cdef dd* basis = pairs_in(rows, count, total)
    cdef dd* row
    cdef double length
    with nogil:
        for i in range(count):
            row = basis + i * total
            for _ in range(2):
                for j in range(i):
                    shares[j] = dot_pairs(row, basis + j * total, width)
                subtract_rows(row, total, shares, 1, basis, total, i)
            length = strided_length(&row.hi, width, 2)
            for j in range(total):
                row[j] = divide(row[j], dd(length if length > least[i] else NAN, 0))


def multiply_small(A, B):
    """Return AB for matrices of pairs that are so small that the GIL can be kept."""
    cdef cnp.ndarray left = cnp.PyArray_GETCONTIGUOUS(A), right = cnp.PyArray_GETCONTIGUOUS(B)
    cdef Py_ssize_t rows = left.shape[0], inner = right.shape[0], length = right.shape[1]
    cdef cnp.ndarray C = cnp.PyArray_ZEROS(3, [rows, length, 2], cnp.NPY_DOUBLE, False)
    cdef const dd* a = <dd*>doubles(left, 2 * rows * inner)
    cdef const dd* b = <dd*>doubles(right, 2 * inner * length)
    subtract_matrix(<dd*>C.data, length, rows, length, a, inner, 1, b, length, inner)
    negate_all(<dd*>C.data, rows * length)
    return C
