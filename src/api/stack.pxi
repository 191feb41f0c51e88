# The way into the stack's loop from Python.

def solve_stack(
    cnp.ndarray A, cnp.ndarray b, cnp.ndarray weights, cnp.ndarray weight_matrix, options,
    constraints, cnp.ndarray start, tuple threading,
):
    """Solve checked arrays whose first axis has the members.

    Returns the fields of `Results`, and the members that are left to the caller, of those
    with null rows, and of the others whose rank, condition number or null space is still unknown.
    """
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef Py_ssize_t s, m = A.shape[1], n = A.shape[2], k = b.shape[2]
    cdef Problem problem
    cdef Constraints given
    cdef Panel weighting
    cdef Stack stack
    memset(&stack, 0, sizeof(Stack))
    read_options(&scratch.memory, options, n, &problem)
    stack.problem = &problem
    stack.count = problem.members = A.shape[0]
    if constraints is not None:
        given = view_constraints(constraints, n)
        problem.constraints, problem.start = &given, <double*>entries_of(start)

    stack.steps[0], stack.steps[1] = A.strides[0], b.strides[0]
    if weights is not None:
        weighting, stack.steps[2] = describe(weights, 1), weights.strides[0]
    view_arrays(
        &stack.first, m, describe(A, 1), describe(b, 1), NULL if weights is None else &weighting,
        one_thread(),
    )
    if weight_matrix is not None:
        weighting, stack.matrix_step = describe(weight_matrix, 1), weight_matrix.strides[0]
        stack.weight_matrix = &weighting

    results = new_results(&stack, n, k)
    stack.has_null_rows = <char*>scratch.zeros(stack.count)
    cdef Threads threads = find_threads(threading, stack.count * thread_worth(&problem, m, n, k))
    if stack.count and m and n and k and has_small_members(&stack):
        with nogil:
            solve_members(&scratch.memory, &stack, threads)
    left, related = [], []
    cdef Py_ssize_t* pending = take_indices(&scratch.memory, stack.count)
    cdef Py_ssize_t unknown = 0
    for s in range(stack.count):
        if stack.routes[s] == NO_ROUTE:
            left.append(s)
        elif stack.has_null_rows[s]:
            related.append(s)
        elif stack.ranks[s] < n or isnan(stack.conds[s]):
            pending[unknown] = s
            unknown += 1
    return results, left, related, array_of(pending, (unknown,), cnp.NPY_INTP)


cdef tuple new_results(Stack* stack, Py_ssize_t n, Py_ssize_t k):
    """Make the arrays, and point the stack at them."""
    cdef Py_ssize_t count = stack.count
    cdef const Constraints* constraints = stack.problem.constraints
    cdef cnp.ndarray multipliers = None, active = None, null_rows = None
    cdef cnp.ndarray x = cnp.PyArray_EMPTY(3, [count, n, k], cnp.NPY_DOUBLE, False)
    cdef cnp.ndarray rss = cnp.PyArray_EMPTY(2, [count, k], cnp.NPY_DOUBLE, False)
    cdef cnp.ndarray rel_error = cnp.PyArray_EMPTY(2, [count, k], cnp.NPY_DOUBLE, False)
    cdef cnp.ndarray conds = cnp.PyArray_EMPTY(1, [count], cnp.NPY_DOUBLE, False)
    cdef cnp.ndarray ranks = cnp.PyArray_EMPTY(1, [count], cnp.NPY_INTP, False)
    cdef cnp.ndarray routes = cnp.PyArray_ZEROS(1, [count], cnp.NPY_BYTE, False)
    if constraints:
        multipliers = cnp.PyArray_EMPTY(3, [count, n + constraints.count, k], cnp.NPY_DOUBLE, False)
        active = cnp.PyArray_EMPTY(3, [count, n + constraints.count, k], cnp.NPY_BYTE, False)
    elif stack.first.m >= n:  # The null vectors of a wide member would outgrow a copy of it.
        null_rows = cnp.PyArray_ZEROS(3, [count, n, n], cnp.NPY_DOUBLE, False)
    stack.results.x, stack.results.rss = <double*>x.data, <double*>rss.data
    stack.results.rel_error, stack.conds = <double*>rel_error.data, <double*>conds.data
    stack.ranks, stack.routes = <Py_ssize_t*>ranks.data, <signed char*>routes.data
    stack.results.multipliers = <double*>entries_of(multipliers)
    stack.results.active = <signed char*>entries_of(active, cnp.NPY_BYTE)
    stack.null_rows = <double*>entries_of(null_rows)
    return x, rss, rel_error, conds, ranks, routes, multipliers, active, null_rows
