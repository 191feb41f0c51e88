# A fill-reducing order by approximate minimum degree (Amestoy, Davis and Duff 1996).
#
# An eliminated variable becomes an *element*, which stands for the clique of its neighbours. A
# variable lists the elements and then the variables next to it, and that list never grows.
# Variables with the same list are merged, and then count with their number as their `size`.

ctypedef struct Node:
    Py_ssize_t start  # of its list: a variable's among the neighbours, an element's in the pool
    int length, elements  # of that list, and how many of a variable's are elements
    int size  # negated while it is in the new element; 0 once it is merged or eliminated
    int degree  # for a variable a bound from above; for an element the sum of its sizes
    int stamp  # 0 for an element that has been absorbed
    int next, previous  # among the variables of the same degree, or of the same hash

ctypedef struct Elimination:
    # The result: a tree of elements, and what factoring along it would take.
    Py_ssize_t count
    int* sequence  # the elements, in the order in which they were made
    int* parent  # of an element, the one that absorbed it; of a variable, what it was merged with
    int* pivots  # for each element, the variables eliminated with it; 0 for other nodes
    int* borders  # and the number of those next to it
    Py_ssize_t dense  # the variables of a huge degree, which are left for last and have no parent
    double entries, work

ctypedef struct QuotientGraph:
    Py_ssize_t n, left  # The latter counts the variables that are still to be eliminated.
    Node* nodes
    int* lists
    int* pool
    Py_ssize_t pool_size, pool_used
    int* by_degree
    int* by_hash
    int least_degree, stamp, largest_element
    Elimination* out


cdef int order_by_degree(
    Workspace* memory, Graph graph, Py_ssize_t n, double most_entries, Elimination* out,
) except -1 nogil:
    """Overwrites the graph. Returns False as soon as the factor has more than `most_entries`."""
    out.sequence, out.borders = take_ints(memory, n), take_ints(memory, n)
    out.parent = <int*>memset(take_ints(memory, n), 255, n * sizeof(int))
    out.pivots = <int*>take_zeros(memory, n * sizeof(int))
    out.count, out.dense, out.entries, out.work = 0, 0, 0, 0
    cdef Workspace mark = memory[0]
    cdef QuotientGraph q
    cdef int pivot
    cdef double size, width, work = 0
    open_quotient_graph(memory, graph, n, out, &q)
    while q.left and out.entries <= most_entries:
        while q.by_degree[q.least_degree] < 0:
            q.least_degree += 1
        pivot = q.by_degree[q.least_degree]
        make_element(&q, pivot)
        measure_overlaps(&q, pivot)
        poll(&work, 10 * update_degrees(&q, pivot))
        merge_twins(&q, pivot)
        close_element(&q, pivot)
        size, width = out.pivots[pivot], out.pivots[pivot] + out.borders[pivot] + out.dense
        out.entries += size * width
        out.work += (width ** 3 - (width - size) ** 3) / 6
        if out.borders[pivot] ** 2.0 / 2 > most_entries:  # That clique is still to be factored.
            out.entries = INFINITY
    out.entries, out.work = out.entries + out.dense ** 2.0, out.work + out.dense ** 3.0 / 6
    rewind(memory, mark)
    return out.entries <= most_entries


cdef int open_quotient_graph(
    Workspace* memory, Graph graph, Py_ssize_t n, Elimination* out, QuotientGraph* q,
) except -1 nogil:
    cdef Py_ssize_t j, length
    q.n, q.out, q.lists, q.nodes = n, out, graph.neighbours, <Node*>take(memory, n * sizeof(Node))
    q.pool_size, q.pool_used = graph.starts[n] + 2 * n, 0
    q.pool = take_ints(memory, q.pool_size)
    q.by_degree = <int*>memset(take_ints(memory, n + 1), 255, (n + 1) * sizeof(int))
    q.by_hash = <int*>memset(take_ints(memory, n), 255, n * sizeof(int))
    q.least_degree, q.stamp, q.largest_element = 0, 2, 0
    for j in range(n):
        length = graph.starts[j + 1] - graph.starts[j]
        q.nodes[j] = Node(graph.starts[j], length, 0, 1, length, 1, -1, -1)
        if length > max(LEAST_LONG_ROW, LONG_ROW_RATIO * sqrt(n)):
            q.nodes[j].size = 0
            out.dense += 1
        else:
            enlist(q, j)
    q.left = n - out.dense
    return 0


cdef inline void enlist(QuotientGraph* q, int i) noexcept nogil:
    cdef Node* node = q.nodes + i
    node.next, node.previous, q.by_degree[node.degree] = q.by_degree[node.degree], -1, i
    if node.next >= 0:
        q.nodes[node.next].previous = i
    q.least_degree = min(q.least_degree, node.degree)


cdef inline void delist(QuotientGraph* q, const Node* node) noexcept nogil:
    if node.next >= 0:
        q.nodes[node.next].previous = node.previous
    if node.previous >= 0:
        q.nodes[node.previous].next = node.next
    else:
        q.by_degree[node.degree] = node.next


cdef inline void absorb(QuotientGraph* q, int element, int pivot) noexcept nogil:
    q.nodes[element].stamp, q.out.parent[element] = 0, pivot


cdef void make_element(QuotientGraph* q, int pivot) noexcept nogil:
    """Replace the pivot's list by the variables next to it, and absorb the elements that it had."""
    cdef Node* node = q.nodes + pivot
    cdef const int* own = q.lists + node.start
    cdef Py_ssize_t p
    cdef int degree = 0
    if q.pool_used + q.left > q.pool_size:
        compact_pool(q)
    delist(q, node)
    q.out.pivots[pivot], q.left, node.size = node.size, q.left - node.size, 0
    node.start = q.pool_used
    for p in range(node.elements):
        degree += gather_variables(q, q.pool + q.nodes[own[p]].start, q.nodes[own[p]].length)
        absorb(q, own[p], pivot)
    degree += gather_variables(q, own + node.elements, node.length - node.elements)
    node.length, node.degree = q.pool_used - node.start, degree


cdef inline int gather_variables(
    QuotientGraph* q, const int* variables, Py_ssize_t count,
) noexcept nogil:
    """Add to the new element those that it lacks; return the sum of their sizes."""
    cdef Py_ssize_t p
    cdef Node* node
    cdef int total = 0
    for p in range(count):
        node = q.nodes + variables[p]
        if node.size > 0:
            total, node.size = total + node.size, -node.size
            q.pool[q.pool_used] = variables[p]
            q.pool_used += 1
            delist(q, node)
    return total


cdef void compact_pool(QuotientGraph* q) noexcept nogil:
    """Drop the lists of absorbed elements. The others never take more than the graph did."""
    cdef Py_ssize_t i
    cdef Node* node
    q.pool_used = 0
    for i in range(q.out.count):
        node = q.nodes + q.out.sequence[i]
        if node.stamp:
            memmove(q.pool + q.pool_used, q.pool + node.start, node.length * sizeof(int))
            node.start = q.pool_used
            q.pool_used += node.length


cdef void measure_overlaps(QuotientGraph* q, int pivot) noexcept nogil:
    """Leave in the stamp of each nearby element, above q.stamp, its size outside the new one."""
    cdef const int* variables = q.pool + q.nodes[pivot].start
    cdef Py_ssize_t p, e
    cdef const Node* node
    cdef Node* element
    if q.stamp > (1 << 30):  # Stamps start again before they overflow.
        for p in range(q.n):
            q.nodes[p].stamp = q.nodes[p].stamp != 0
        q.stamp = 2
    for p in range(q.nodes[pivot].length):
        node = q.nodes + variables[p]
        for e in range(node.elements):
            element = q.nodes + q.lists[node.start + e]
            if element.stamp >= q.stamp:
                element.stamp += node.size
            elif element.stamp:
                element.stamp = q.stamp + element.degree + node.size


cdef Py_ssize_t update_degrees(QuotientGraph* q, int pivot) noexcept nogil:
    """Prune the lists of the new element's variables, and bound their degrees outside it.

    Returns the number of entries read.
    """
    cdef Node* new = q.nodes + pivot
    cdef Py_ssize_t p, read = 0
    cdef Node* node
    cdef int i
    for p in range(new.length):
        i = q.pool[new.start + p]
        node = q.nodes + i
        read += node.length
        if prune_list(q, node, pivot):
            node.next, q.by_hash[node.previous] = q.by_hash[node.previous], i
        else:  # It has no other neighbours, so it is eliminated along with the pivot.
            q.out.parent[i], q.out.pivots[pivot] = pivot, q.out.pivots[pivot] - node.size
            new.degree, q.left, node.size = new.degree + node.size, q.left + node.size, 0
    q.largest_element = max(q.largest_element, new.degree)
    q.stamp += q.largest_element + 1
    return read


cdef inline bint prune_list(QuotientGraph* q, Node* node, int pivot) noexcept nogil:
    """Leave the list's hash in `previous`; return False if the new element is all that is left."""
    cdef int* own = q.lists + node.start
    cdef Py_ssize_t p, elements, kept = 0, degree = 0
    cdef uint32_t code = 0
    cdef int other, outside
    for p in range(node.elements):
        other = own[p]
        outside = q.nodes[other].stamp - q.stamp
        if outside > 0:
            degree, code, own[kept] = degree + outside, code + other, other
            kept += 1
        elif outside == 0:  # It lies inside the new element.
            absorb(q, other, pivot)
    elements = kept
    for p in range(node.elements, node.length):
        other = own[p]
        if q.nodes[other].size > 0:
            degree, code, own[kept] = degree + q.nodes[other].size, code + other, other
            kept += 1
    if kept == 0:
        return False
    # The pivot, or an element that it has absorbed, has left room for the new element.
    own[kept] = own[elements]
    own[elements] = own[0]
    own[0] = pivot
    node.elements, node.length = elements + 1, kept + 1
    node.degree, node.previous = min(node.degree, degree), code % <uint32_t>q.n
    return True


cdef void merge_twins(QuotientGraph* q, int pivot) noexcept nogil:
    """Merge the variables of the new element that have the same lists."""
    cdef Py_ssize_t p
    cdef Node* node
    cdef int i
    for p in range(q.nodes[pivot].length):
        node = q.nodes + q.pool[q.nodes[pivot].start + p]
        if node.size < 0:
            i, q.by_hash[node.previous] = q.by_hash[node.previous], -1
            while i >= 0 and q.nodes[i].next >= 0:
                merge_with_followers(q, i)
                i = q.nodes[i].next


cdef void merge_with_followers(QuotientGraph* q, int i) noexcept nogil:
    cdef Node* node = q.nodes + i
    cdef Node* before = node
    cdef Node* other
    cdef Py_ssize_t p
    cdef bint same
    for p in range(1, node.length):
        q.nodes[q.lists[node.start + p]].stamp = q.stamp
    while before.next >= 0:
        other, p = q.nodes + before.next, 1
        same = other.length == node.length and other.elements == node.elements
        while same and p < node.length:
            same, p = q.nodes[q.lists[other.start + p]].stamp == q.stamp, p + 1
        if same:
            q.out.parent[before.next] = i
            node.size, other.size, before.next = node.size + other.size, 0, other.next
        else:
            before = other
    q.stamp += 1


cdef void close_element(QuotientGraph* q, int pivot) noexcept nogil:
    """Put its variables back among the candidates, with their new degrees."""
    cdef Node* new = q.nodes + pivot
    cdef int* variables = q.pool + new.start
    cdef Py_ssize_t p, kept = 0
    cdef Node* node
    for p in range(new.length):
        node = q.nodes + variables[p]
        if node.size < 0:
            node.size = -node.size
            node.degree = min(<Py_ssize_t>node.degree + new.degree, q.left) - node.size
            enlist(q, variables[p])
            variables[kept] = variables[p]
            kept += 1
    new.length, new.stamp, q.pool_used = kept, kept > 0, new.start + kept
    q.out.sequence[q.out.count], q.out.borders[pivot] = pivot, new.degree
    q.out.count += 1
