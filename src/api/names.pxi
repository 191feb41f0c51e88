# The solver's codes and constants, by the names that Python knows them by.

# In the order of their enums.
cdef tuple STATUS_NAMES = (
    "solved", "infeasible", "unfinished", "ill-posed", "not finite", "overflowed", "stiff weights",
    "rank deficient", "ill-conditioned", "declined",
)
cdef tuple ROUTE_NAMES = (
    None, "lanes", "known factor", "dual", "householder", "plain svd", "sample", "lu",
    "single cholesky", "float cholesky", "pivoted qr", "precise cholesky", "unconstrained",
    "column bounds", "working set", "float active set", "column basis", "active set", "float band",
    "precise band", "quick iteration", "float fronts", "precise fronts", "iteration",
)
cdef tuple DEPENDENCE_NAMES = ("full rank", "no columns", "related", "truncated")

ROUTES = ROUTE_NAMES

# Python's limits take these from here, so that each is set in one place.
LIMITS = {
    "RANK_TOL": RANK_TOL, "LEAST_RANK_TOL": LEAST_RANK_TOL, "RESCALE_BITS": RESCALE_BITS,
    "SLOWEST_CONTRACTION": SLOWEST_CONTRACTION, "INFERENCE_CONTRACTION": INFERENCE_CONTRACTION,
    "PACK_COST": PACK_COST, "GRADIENT_COST": GRADIENT_COST, "SPARSE_COST": SPARSE_COST,
    "SMALL_WORK": SMALL_WORK, "SHORT_PASS_WORK": SHORT_PASS_WORK, "TWO_WORD_ROWS": TWO_WORD_ROWS,
    "SHORT_PASS_COLUMNS": SHORT_PASS_COLUMNS, "LONE_ENTRIES": LONE_ENTRIES, "TASKS": TASKS,
    "LEAST_TASK_WORK": LEAST_TASK_WORK, "MOST_COLUMNS": MOST_COLUMNS,
    "SHORT_FLOAT_ULPS": SHORT_FLOAT_ULPS, "NORMWISE_ERROR": NORMWISE_ERROR,
    "SETTLED_ERROR": SETTLED_ERROR, "SINGULAR_VALUE_CONTRACTION": SINGULAR_VALUE_CONTRACTION,
    "STATISTICS": STATISTICS, "DOUBTFUL": DOUBTFUL, "INEXACT": INEXACT, "MOST_LANES": MOST_LANES,
    "LEAST_NULL_SHARE": LEAST_NULL_SHARE, "MISFIT_MARGIN": MISFIT_MARGIN,
    "NULL_COSINE": NULL_COSINE,
}


def force(route=None, bint chunks=False):
    """For tests: take a route wherever it is open, and read even small arrays in chunks."""
    global forced_route, forced_chunks
    forced_route, forced_chunks = <Route>ROUTE_NAMES.index(route), chunks


cdef str method_name(const Problem* problem, const Result* result):
    """What `Solution.method` says."""
    cdef const Solved* solved = &result.solved
    cdef Route route = result.route
    if route == ACTIVE_SET or route == FLOAT_ACTIVE_SET or route == COLUMN_BASIS:
        return "active-set"
    if route == WORKING_SET or route == COLUMN_BOUNDS:
        return "working-set"
    if route == UNCONSTRAINED:
        return "minimum-norm"
    if route == PLAIN_SVD:
        return "svd"
    if route == SQUARE_LU:
        return "lu"
    if route != DUAL and solved.dependence != FULL_RANK:
        return ("empty", "minimum-norm", "truncated-svd")[solved.dependence - NO_COLUMNS]
    if route == SINGLE_CHOLESKY:
        return "cholesky32"
    cdef str name = "cholesky"
    if not solved.factor.R:
        name = "qr" if route == PIVOTED_QR or problem.method == BY_QR else "cholesky64"
        name = "svd" if problem.method == BY_SVD else name
    return "dual-" + name if route == DUAL else name
