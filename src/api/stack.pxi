# The way into the stack's loop from Python.

def solve_stack(
    cnp.ndarray A, cnp.ndarray b, cnp.ndarray weights, cnp.ndarray weight_matrix, options,
    constraints, cnp.ndarray start, results, tuple threading,
):
    """Fill `Results` for checked arrays whose first axis has the members.

    A member that is refused, or that is too large to be solved here, keeps the route None.
    """
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef Py_ssize_t m = A.shape[1], n = A.shape[2], k = b.shape[2]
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
    if not has_small_members(&stack):
        return

    x, rss, rel_error, cond, rank, routes, multipliers, active, nulls, has_nulls = results
    stack.results.x, stack.results.rss = <double*>entries_of(x), <double*>entries_of(rss)
    stack.results.rel_error = <double*>entries_of(rel_error)
    stack.results.multipliers = <double*>entries_of(multipliers)
    stack.results.active = <signed char*>entries_of(active, cnp.NPY_BYTE)
    stack.conds = <double*>entries_of(cond)
    stack.ranks = <Py_ssize_t*>entries_of(rank, cnp.NPY_INTP)
    stack.routes = <signed char*>entries_of(routes, cnp.NPY_BYTE)
    stack.null_rows = <double*>entries_of(nulls)
    stack.has_null_rows = <char*>entries_of(has_nulls, cnp.NPY_BOOL)
    cdef Threads threads = find_threads(threading, stack.count * thread_worth(&problem, m, n, k))
    with nogil:
        solve_members(&scratch.memory, &stack, threads)
