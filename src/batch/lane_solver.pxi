# The precise Cholesky route for LANES small problems at once, from their Gram matrices. Stacks,
# groups and windows all fill one of these. It uses the scalar route's own fused functions.

ctypedef struct LaneSolver:
    vec smallest, largest  # the extreme singular values, which the caller finds from the triangle
    Py_ssize_t n, k
    const dd* ridge
    ddv* G  # n × (n + k), which becomes [R R⁻ᵀAᵀWb]
    ddv* squares  # of the columns of [A b], as a further row of G
    ddv* X
    vec* norms
    vec* triangle  # R in float64, with unit columns; the caller may set it to null
    vec* work
    LaneQuality* quality


cdef inline double in_lane(const vec* a, Py_ssize_t i) noexcept nogil:
    return (<double*>a)[i]


cdef inline dd pair_in_lane(const ddv* a, Py_ssize_t i) noexcept nogil:
    return dd(in_lane(&a.hi, i), in_lane(&a.lo, i))


cdef int open_lane_solver(
    Workspace* memory, Py_ssize_t n, Py_ssize_t k, const dd* ridge, LaneSolver* out,
) except -1 nogil:
    out.n, out.k, out.ridge = n, k, ridge
    out.G = <ddv*>take_zeros(memory, ((n + 1) * (n + k) + LANES) * sizeof(ddv))
    out.squares, out.X = out.G + n * (n + k), <ddv*>take(memory, n * k * sizeof(ddv))
    out.norms, out.work = take_vectors(memory, n), take_vectors(memory, 3 * n)
    out.triangle = take_vectors(memory, n * n)
    out.quality = <LaneQuality*>take(memory, k * sizeof(LaneQuality))
    return 0


cdef int solve_lanes(LaneSolver* solver) except -1 nogil:
    """Factor G and solve for X. A lane whose matrix is singular gets NaN."""
    cdef Py_ssize_t j, n = solver.n, k = solver.k, ld = n + k
    factor_gram(solver.G, n, ld, ld, solver.ridge, solver.norms, solver.triangle)
    for j in range(n):
        memcpy(solver.X + j * k, solver.G + j * ld + n, k * sizeof(ddv))
    return substitute(solver.G, n, ld, solver.X, k, k, False)


cdef inline void assess_lanes(LaneSolver* solver) noexcept nogil:
    cdef Py_ssize_t n = solver.n, k = solver.k
    assess(
        solver.G + n, n + k, solver.X, n, k, solver.squares + n, solver.ridge, solver.norms,
        solver.smallest, solver.largest, summary_error(n), solver.quality,
    )
