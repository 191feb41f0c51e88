# What the solver is asked, and what it answers. The data itself is a `Source`.

cdef enum Method:
    AUTOMATIC, BY_CHOLESKY, BY_QR, BY_SVD

cdef enum Route:
    # The ways to solve a problem. plan.pxi chooses among them, and says what each does.
    NO_ROUTE, LANE_CHOLESKY, KNOWN_FACTOR, DUAL, HOUSEHOLDER, PLAIN_SVD, SAMPLE, SQUARE_LU
    SINGLE_CHOLESKY, FLOAT_CHOLESKY, PIVOTED_QR, PRECISE_CHOLESKY
    UNCONSTRAINED, COLUMN_BOUNDS, WORKING_SET, FLOAT_ACTIVE_SET, COLUMN_BASIS, ACTIVE_SET
    FLOAT_BAND, PRECISE_BAND, QUICK_ITERATION, FLOAT_FRONTS, PRECISE_FRONTS, ITERATION

cdef enum Dependence:
    # How the unknowns of a factor stand for those of the problem. They are the same; or there are
    # none, at rank 0; or they belong to the kept columns; or to combinations of all the columns.
    FULL_RANK, NO_COLUMNS, RELATED, TRUNCATED

ctypedef struct Solved:
    # A factored matrix and the solutions for its responses, all in scaled terms.
    Py_ssize_t n, rank
    Dependence dependence
    const int* exponents  # of the columns of [A b]
    const double* norms  # of the scaled columns of A
    Factor factor
    const dd* penalty  # of the kept columns, or of all under a truncation
    Relations relations
    Truncation truncation
    Estimate basic  # the solutions in the factor's unknowns
    const Summary* summary  # of all the columns and without the penalty, if the route has made one

ctypedef struct ColumnLengths:
    # The lengths of a wide matrix's columns in the user's units, with weights and ridge.
    const double* relative  # to the longest
    double log_longest, log_shortest  # to base 2, among those that are not zero
    double least_ridge_share  # the least ratio of the root of a column's ridge to its length

ctypedef struct Problem:
    # Minimize Σ wᵢ·(Ax − b)ᵢ² + Σ ridgeⱼ·xⱼ².
    Tolerance tolerance
    const dd* ridge  # in the user's units, or null
    Py_ssize_t free  # Minimum norm leaves out this many leading columns: 1 for an intercept.
    const Constraints* constraints  # or null
    const double* start  # a guess at x, n × k, or null
    Method method
    bint refine
    double slowest  # the greatest contraction that a float64 factor may have

    Py_ssize_t members  # the number of such problems in a stack, or 0
    Py_ssize_t later_responses  # those that the factor will serve besides the source's own
    bint needs_factor  # whether the caller will use the scaled solutions or the factor of A itself
    bint exports_factor  # whether it will take the factor or its triangle, whichever the route has
    bint needs_gap  # whether the caller has no use for a truncated SVD
    bint rough_subspace  # whether it corrects for the errors of that SVD's own factor
    bint ignores_cond  # whether bounds on the extreme singular values serve as well as estimates
    bint fits_constant  # whether a wide problem has an intercept that is not among its columns
    bint trusts_weights  # whether a rank that the weights have lowered is to be accepted
    const Solved* known  # the factor of an earlier solve, or null
    const ColumnLengths* known_lengths  # If not null, that is the factor of Aᵀ.

ctypedef struct Result:
    # The caller's arrays, in the user's units. If x is null, the solutions are left scaled.
    double* x  # n × k
    double* rss
    double* rel_error
    double* multipliers  # (n + constraints) × k
    signed char* active  # likewise
    dd* precise_x  # under constraints, x in pairs, unless it is null
    double* constants  # if the problem fits them

    Py_ssize_t rank  # −1 if the route did not need to find it
    double cond  # likewise NaN
    Route route

    # What the route leaves in the workspace.
    Solved solved  # on the dual route, that of Aᵀ
    dd* X  # the scaled solutions of least norm, on the routes that factor A itself
    double* scaled_rss
    ColumnLengths lengths  # on the dual route
    Summary summary  # on the active-set routes
    Matrix row_space  # on the plain SVD route, orthonormal rows that span it
    bint has_guess  # whether x is a guess for the responses whose rel_error is NaN

    # Why weights were refused.
    Py_ssize_t unweighted_rank
    double lightest, heaviest


cdef inline Problem plain_problem(Tolerance tolerance) noexcept nogil:
    """A problem with every default."""
    cdef Problem problem
    memset(&problem, 0, sizeof(Problem))
    problem.tolerance, problem.refine, problem.slowest = tolerance, True, SLOWEST_CONTRACTION
    return problem


cdef inline void clear_result(Result* result) noexcept nogil:
    memset(result, 0, sizeof(Result))


cdef inline bint needs_precise_factor(const Problem* problem) noexcept nogil:
    """Whether the factor will give standard errors, or serve later responses."""
    return problem.slowest <= INFERENCE_CONTRACTION


cdef inline const Py_ssize_t* kept_columns(const Solved* solved) noexcept nogil:
    """The columns that the factor belongs to, or null for the first `rank`."""
    return solved.relations.order if solved.dependence == RELATED else NULL


cdef inline void set_full_rank(
    Solved* out, const int* exponents, const dd* penalty,
) noexcept nogil:
    """Describe a matrix whose factor is in place."""
    out.n = out.rank = out.factor.n
    out.dependence, out.exponents, out.penalty = FULL_RANK, exponents, penalty
    out.norms = out.factor.norms


cdef inline Equations equations_of(const Solved* solved, const Source* source) noexcept nogil:
    return Equations(source, solved.exponents, &solved.factor, solved.penalty, NULL, 0)


cdef int select_kept(
    Workspace* memory, const Solved* solved, const Source* source, Py_ssize_t k, Source* part,
    Equations* out,
) except -1 nogil:
    """The equations of the kept columns, for the first k responses of a source."""
    cdef Py_ssize_t j, r = solved.rank
    cdef const Py_ssize_t* kept = kept_columns(solved)
    cdef int* exponents
    out[0] = Equations(source, solved.exponents, &solved.factor, solved.penalty, NULL, 0)
    if kept or k < source.k:
        select_columns(memory, source, kept, r, NULL, k, part)
        exponents = take_ints(memory, r + k)
        for j in range(r + k):
            exponents[j] = solved.exponents[solved.n + j - r if j >= r else kept[j] if kept else j]
        out.source, out.exponents = part, exponents
    return 0


cdef inline bint factors_columns(Route route) noexcept nogil:
    """Whether a route leaves the factor of A itself, with scaled solutions."""
    return route in (
        KNOWN_FACTOR, HOUSEHOLDER, SINGLE_CHOLESKY, FLOAT_CHOLESKY, PIVOTED_QR, PRECISE_CHOLESKY
    )
