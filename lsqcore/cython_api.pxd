"""lsqcore's solver for Cython code. Nothing here needs the GIL, raises, or starts a thread.

Every solver returns a status, and unless that is SOLVED it fills x with NaN. Working memory comes
from the caller's `workspace`, or from 32 kB of the stack if that is null, and from the heap when it
runs out. Threads must not share a workspace.
"""

cimport cython


cdef enum:
    SOLVED = 0
    INFEASIBLE = 1
    UNFINISHED = 2
    NOT_FINITE = 4
    OVERFLOWED = 5
    STIFF_WEIGHTS = 6
    BAD_ARGUMENT = 16
    TOO_LARGE = 17
    NO_MEMORY = 18

cdef enum:
    # NumPy's numbers for two of the types that `solve_strided` reads.
    FLOAT32 = 11
    FLOAT64 = 12


# The bytes of workspace with which a well-conditioned m × n problem with k responses needs no heap.
cdef size_t workspace_size(Py_ssize_t m, Py_ssize_t n, Py_ssize_t k) noexcept nogil

# What a status means, as a static string.
cdef const char* status_message(int status) noexcept nogil

# Minimize Σ wᵢ·(Ax − b)ᵢ² + ridge·‖x‖² with lower ≤ x ≤ upper, and x ≥ 0 if `nonnegative`.
#
# A is m × n and b is m × k. Their types are NumPy's numbers for float64, float32, an integer or
# bool, and their steps are in bytes. x gets n × k entries, by rows, and `rss` gets k. `rank` gets
# −1 if the bounds made it needless. The pointers from `weights` on may be null, except for x.
cdef int solve_strided(
    Py_ssize_t m, Py_ssize_t n, Py_ssize_t k,
    const void* A, int A_type, Py_ssize_t A_row_step, Py_ssize_t A_column_step,
    const void* b, int b_type, Py_ssize_t b_row_step, Py_ssize_t b_column_step,
    const double* weights, double ridge, const double* lower, const double* upper, int nonnegative,
    double* x, double* rss, Py_ssize_t* rank, void* workspace, size_t size,
) noexcept nogil


cdef inline int lstsq(
    const double[:, :] A, const double[:] b, double[::1] x, void* workspace, size_t size,
) noexcept nogil:
    """Set x to the minimizer of ‖Ax − b‖; below full rank, to the one of least norm."""
    return solve_views(A, b, x, False, workspace, size)


cdef inline int nnls(
    const double[:, :] A, const double[:] b, double[::1] x, void* workspace, size_t size,
) noexcept nogil:
    """Set x to the minimizer of ‖Ax − b‖ with x ≥ 0."""
    return solve_views(A, b, x, True, workspace, size)


cdef inline int solve_views(
    const double[:, :] A, const double[:] b, double[::1] x, bint nonnegative, void* workspace,
    size_t size,
) noexcept nogil:
    # A negative count is refused, and leaves NaN in the entries that x really has.
    cdef bint fits = b.shape[0] == A.shape[0] and x.shape[0] == A.shape[1]
    with cython.boundscheck(False), cython.initializedcheck(False):
        return solve_strided(
            A.shape[0] if fits else -1, x.shape[0], 1, &A[0, 0], FLOAT64, A.strides[0],
            A.strides[1], &b[0], FLOAT64, b.strides[0], 0, NULL, 0, NULL, NULL, nonnegative, &x[0],
            NULL, NULL, workspace, size,
        )
