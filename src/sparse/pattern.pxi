# The pattern of the normal matrix of the rows that a factor takes in.
#
# A row of p entries couples them all, so one long row would fill the factor. Up to MOST_LONG_ROWS
# of those are left out of it, and long_rows.pxi makes up for them.

ctypedef struct RowRef:
    int block, row

ctypedef struct Pattern:
    Py_ssize_t longest  # Rows with more entries than this are left out.
    Py_ssize_t long_count
    RowRef* long_rows
    Py_ssize_t band_width
    double long_products, products  # Σp² over those, and over the other rows

ctypedef struct Incidence:
    # For each column, the rows that touch it and have another entry.
    Py_ssize_t* starts
    RowRef* rows

ctypedef struct Graph:
    # For each column, the others that share a row with it.
    Py_ssize_t* starts
    int* neighbours


cdef int survey_rows(
    Workspace* memory, const SparseMatrix* A, bint is_optional, Pattern* out,
) except -1 nogil:
    """Choose the rows to leave out: those that would fill the factor.

    If a factor of them all `is_optional`, so are shorter ones that would take most of its time.
    """
    cdef double root = sqrt(A.n)
    out.long_rows = <RowRef*>take(memory, MOST_LONG_ROWS * sizeof(RowRef))
    out.longest = <Py_ssize_t>max(LEAST_LONG_ROW, COSTLY_ROW_RATIO * root)
    if is_optional and A.longest_row > out.longest and list_long_rows(A, out):
        if out.long_products > max(COSTLY_ROWS_SHARE * out.products, COSTLY_ROWS_PRODUCTS * A.n):
            return 0
    out.longest = <Py_ssize_t>max(LEAST_LONG_ROW, LONG_ROW_RATIO * root)
    if not list_long_rows(A, out):
        out.longest = A.n
        list_long_rows(A, out)
    return 0


cdef bint list_long_rows(const SparseMatrix* A, Pattern* out) noexcept nogil:
    """Also measure the other rows. Return False if the long ones are too many."""
    cdef const SparseBlock* block
    cdef Py_ssize_t b, i, length, first, count, width = 1, products = 0
    out.long_count, out.long_products = 0, 0
    for b in range(A.block_count):
        block = &A.blocks[b]
        i = 0
        while i < block.m:
            length, first, count = row_length(block, i), block.starts[i], 1
            if length > out.longest:
                if out.long_count == MOST_LONG_ROWS:
                    return False
                out.long_rows[out.long_count] = RowRef(b, i)
                out.long_count += 1
                out.long_products += <double>length * length
            elif length:
                width = max(width, block.columns[first + length - 1] - block.columns[first] + 1)
                count = stencil_rows(block, i, block.m)
                products += count * length * length
            i += count
    out.band_width, out.products = width, products
    return True


cdef int find_incidence(
    Workspace* memory, const SparseMatrix* A, Py_ssize_t longest, Incidence* out,
) except -1 nogil:
    cdef Py_ssize_t* starts = <Py_ssize_t*>take_zeros(memory, (A.n + 2) * sizeof(Py_ssize_t))
    cdef const SparseBlock* block
    cdef Py_ssize_t b, i, j, at
    for b in range(A.block_count):
        block = &A.blocks[b]
        for i in range(block.m):
            if 1 < row_length(block, i) <= longest:
                for at in range(block.starts[i], block.starts[i + 1]):
                    starts[block.columns[at] + 2] += 1
    for j in range(A.n):
        starts[j + 2] += starts[j + 1]
    out.starts, out.rows = starts, <RowRef*>take(memory, starts[A.n + 1] * sizeof(RowRef))
    for b in range(A.block_count):  # Filling moves each start on to the next column's.
        block = &A.blocks[b]
        for i in range(block.m):
            if 1 < row_length(block, i) <= longest:
                for at in range(block.starts[i], block.starts[i + 1]):
                    j = block.columns[at] + 1
                    out.rows[starts[j]] = RowRef(b, i)
                    starts[j] += 1
    return 0


cdef int find_graph(
    Workspace* memory, const SparseMatrix* A, const Incidence* incidence, Py_ssize_t room,
    Graph* out,
) except -1 nogil:
    """List the neighbours; return False if they are more than there is `room` for.

    Memory that is taken and never touched costs nothing, so they need not be counted first.
    """
    out.starts, out.neighbours = take_indices(memory, A.n + 1), take_ints(memory, room + A.n)
    cdef int* seen_by = <int*>memset(take_ints(memory, A.n), 255, A.n * sizeof(int))
    cdef const SparseBlock* block
    cdef Py_ssize_t j, p, i, at, count = 0
    cdef int other
    cdef double work = 0
    for j in range(A.n):
        out.starts[j], seen_by[j] = count, j
        for p in range(incidence.starts[j], incidence.starts[j + 1]):
            block, i = &A.blocks[incidence.rows[p].block], incidence.rows[p].row
            for at in range(block.starts[i], block.starts[i + 1]):
                out.neighbours[count] = other = block.columns[at]
                count += seen_by[other] != j
                seen_by[other] = j
            poll(&work, row_length(block, i))
        if count > room:
            return False
    out.starts[A.n] = count
    return True
