# The symbolic step of a multifrontal factorization (Duff and Reid 1983; Liu 1992).
#
# The columns are renumbered so that each *front* eliminates a run of them, after its children. Its
# *border* is the later columns that those are coupled with. The rows of R that it makes are dense
# on its pivots and its border.

ctypedef struct Front:
    int first, pivots, border
    int parent, child, sibling  # or −1
    int* indices  # of the border, rising
    Py_ssize_t offset  # of its rows in the factor
    Py_ssize_t first_row  # among the rows of A, sorted by the front that takes each in

ctypedef struct Tree:
    Py_ssize_t n, count, entries, widest
    Front* fronts  # Children come before parents. A further one marks the end of the rows.
    int* position  # of each column in the new order
    RowRef* rows
    double work  # multiply-adds


cdef int build_tree(
    Workspace* memory, Workspace* scratch, const SparseMatrix* A, Py_ssize_t longest,
    const Incidence* incidence, Elimination* elimination, Tree* out,
) except -1 nogil:
    """Overwrites the elimination. What the tree does not keep comes from `scratch`."""
    cdef Py_ssize_t f, n = A.n
    cdef Front* front
    cdef double width
    cdef int* front_at = take_ints(scratch, n)
    cdef int* owners[MOST_BLOCKS]
    out.n, out.position = n, take_ints(memory, n)
    merge_small_elements(scratch, elimination, n)
    number_columns(elimination, list_fronts(memory, scratch, elimination, out), out, front_at)
    assign_rows(memory, scratch, A, longest, front_at, out, owners)
    find_borders(memory, scratch, incidence, front_at, owners, out)
    out.entries, out.widest, out.work = 0, 0, 0
    for f in range(out.count):
        front = out.fronts + f
        front.offset, width = out.entries, front.pivots + front.border
        out.entries += <Py_ssize_t>front.pivots * (front.pivots + front.border)
        out.widest, out.work = max(out.widest, <Py_ssize_t>width), out.work + front_work(front)
    return 0


cdef inline double front_work(const Front* front) noexcept nogil:
    """Multiply-adds, with an allowance for assembly."""
    cdef double border = front.border, width = front.pivots + border
    return (width ** 3 - border ** 3) / 6 + ASSEMBLY_COST * width * width


cdef int merge_small_elements(Workspace* scratch, Elimination* tree, Py_ssize_t n) except -1 nogil:
    """Merge an element with its parent if that stores few zeros (Ashcraft and Grimes 1989)."""
    cdef double* zeros = <double*>take_zeros(scratch, n * sizeof(double))
    cdef Py_ssize_t i
    cdef int child, parent
    cdef double pivots, stored, added, share
    for i in range(tree.count):
        child = tree.sequence[i]
        parent = tree.parent[child]
        if parent < 0:
            continue
        pivots = tree.pivots[child] + tree.pivots[parent]
        stored = pivots * (pivots / 2 + tree.borders[parent])
        added = tree.pivots[parent] + tree.borders[parent] - tree.borders[child]
        added = added * tree.pivots[child] + zeros[child] + zeros[parent]
        share = max(LEAST_ZERO_SHARE, min(MOST_ZERO_SHARE, SMALL_FRONT_PIVOTS / pivots))
        if added <= share * stored:
            tree.pivots[parent], tree.pivots[child], zeros[parent] = <int>pivots, 0, added
    return 0


cdef int surviving_element(Elimination* tree, int node) noexcept nogil:
    """The element that eliminates a node after all merging, or −1 for a dense variable."""
    cdef int following, found = node
    while found >= 0 and not tree.pivots[found]:
        found = tree.parent[found]
    while node != found:
        following, tree.parent[node] = tree.parent[node], found
        node = following
    return found


cdef int* list_fronts(
    Workspace* memory, Workspace* scratch, Elimination* tree, Tree* out,
) except NULL nogil:
    """Make the fronts in postorder, with bounds for their borders; return that of each element.

    The dense variables, even if there are none, are a last front above all the others.
    """
    cdef int* descendants = <int*>take_zeros(scratch, out.n * sizeof(int))
    cdef int* numbers = take_ints(scratch, out.n)
    cdef int* vacant = take_ints(scratch, out.n)  # the last number that is free below an element
    cdef Py_ssize_t i
    cdef int element, parent, top = 0
    for i in range(tree.count):
        element = tree.sequence[i]
        if tree.pivots[element]:
            tree.parent[element] = parent = surviving_element(tree, tree.parent[element])
            top += 1
            if parent >= 0:
                descendants[parent] += descendants[element] + 1
    out.count, out.fronts = top + 1, <Front*>take(memory, (top + 2) * sizeof(Front))
    out.fronts[top] = Front(0, tree.dense, 0, -1, -1, -1, NULL, 0, 0)
    cdef int above, vacant_at_top = top - 1
    cdef int* slot
    for i in range(tree.count - 1, -1, -1):
        element = tree.sequence[i]
        if tree.pivots[element]:
            parent = tree.parent[element]
            slot = vacant + parent if parent >= 0 else &vacant_at_top
            above = numbers[parent] if parent >= 0 else top
            numbers[element], vacant[element] = slot[0], slot[0] - 1
            slot[0] -= descendants[element] + 1
            out.fronts[numbers[element]] = Front(
                0, tree.pivots[element], tree.borders[element] + tree.dense, above, -1,
                out.fronts[above].child, NULL, 0, 0,
            )
            out.fronts[above].child = numbers[element]
    return numbers


cdef void number_columns(
    Elimination* tree, const int* numbers, Tree* out, int* front_at,
) noexcept nogil:
    """Set the positions of the columns, and the front that eliminates each position."""
    cdef Py_ssize_t f, j
    cdef int element, total = 0
    for f in range(out.count):  # Each `first` starts at the front's end, and is counted down.
        total += out.fronts[f].pivots
        out.fronts[f].first = total
    for j in range(out.n - 1, -1, -1):
        element = surviving_element(tree, j)
        f = numbers[element] if element >= 0 else out.count - 1
        out.fronts[f].first -= 1
        out.position[j], front_at[out.fronts[f].first] = out.fronts[f].first, f


cdef int assign_rows(
    Workspace* memory, Workspace* scratch, const SparseMatrix* A, Py_ssize_t longest,
    const int* front_at, Tree* out, int** owners,
) except -1 nogil:
    """Give each row to the front of its earliest column, which has all its other columns too."""
    cdef const SparseBlock* block
    cdef Py_ssize_t b, i, f, at, total = 0
    cdef int earliest
    for b in range(A.block_count):
        block, owners[b] = &A.blocks[b], take_ints(scratch, A.blocks[b].m)
        for i in range(block.m):
            earliest, owners[b][i] = A.n, -1
            if 0 < row_length(block, i) <= longest:
                for at in range(block.starts[i], block.starts[i + 1]):
                    earliest = min(earliest, out.position[block.columns[at]])
                owners[b][i] = front_at[earliest]
                out.fronts[owners[b][i]].first_row += 1
    for f in range(out.count):  # Again each starts at its end.
        total += out.fronts[f].first_row
        out.fronts[f].first_row = total
    out.fronts[out.count].first_row, out.rows = total, <RowRef*>take(memory, total * sizeof(RowRef))
    for b in range(A.block_count - 1, -1, -1):
        for i in range(A.blocks[b].m - 1, -1, -1):
            if owners[b][i] >= 0:
                out.fronts[owners[b][i]].first_row -= 1
                out.rows[out.fronts[owners[b][i]].first_row] = RowRef(b, i)
    return 0


cdef int find_borders(
    Workspace* memory, Workspace* scratch, const Incidence* incidence, const int* front_at,
    int** owners, Tree* out,
) except -1 nogil:
    """A column is in the border of each front on the way up from a row that has it.

    Taking the columns in their new order leaves every border sorted.
    """
    cdef int* column_at = take_ints(scratch, out.n)
    cdef Py_ssize_t f, j, p, at, total = 0
    cdef Front* front
    cdef double work = 0
    for f in range(out.count):
        total += out.fronts[f].border
    cdef int* indices = take_ints(memory, total)
    for f in range(out.count):
        front = out.fronts + f
        front.indices, indices, front.border = indices, indices + front.border, 0
    for j in range(out.n):
        column_at[out.position[j]] = j
    for at in range(out.n):
        j = column_at[at]
        for p in range(incidence.starts[j], incidence.starts[j + 1]):
            f = owners[incidence.rows[p].block][incidence.rows[p].row]
            while f != front_at[at]:
                front = out.fronts + f
                if front.border and front.indices[front.border - 1] == at:
                    break
                front.indices[front.border] = at
                front.border, f = front.border + 1, front.parent
        poll(&work, 100)
    return 0
