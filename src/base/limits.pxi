# The kernels' block sizes and error constants. Those of the Python layer are in _core/limits.py.

cdef enum:
    # Vectors in a column of a packed block. The error of an offset sum grows with its length.
    DEPTH = 32
    # Vectors handled together to hide latency; packed columns are padded to a multiple of it.
    UNROLL = 4
    # Bytes of packed data that stay in the level-2 and the level-1 cache during a sweep.
    CACHE = 1 << 19
    NEAR_CACHE = 1 << 15
    # The most pieces that a short pass is cut into, and the least rows and terms in each.
    MOST_PIECES = 16
    PIECE_ROWS = 400
    PIECE_WORK = 400000
    # An idle worker yields this many times, for about 0.2 ms, before it sleeps.
    PATIENCE = 1000
    # Rows are transposed in groups of about this many bytes, while the next group is prefetched.
    STRIP_BYTES = 1 << 12
    # Rows of a Cholesky factor that are finished before the trailing matrix is updated.
    PANEL = 32
    # Steps of the power method: enough for an extreme singular value within a factor of two.
    POWER_STEPS = 3
    # Corrections must halve, and the slowest factor in use gains more than a digit a pass.
    MAX_PASSES = 40
    # A solution of least norm is found in bands of this many bits, within which no low word
    # underflows. This many cover all that columns from 1e-300 to 1e300 can give.
    NORM_BAND_BITS = 800
    NORM_BANDS = 6

# The unit roundoff of float64.
cdef const double U = 2.0 ** -53

# A column is rescaled when its sum of squares leaves this range, inside which products of four
# entries, and their low words, are normal numbers.
cdef const double SMALLEST_SQUARE = 2.0 ** -300
cdef const double LARGEST_SQUARE = 2.0 ** 300

# Errors of a dot product relative to the norms of its vectors, in two words and in three. Random
# data does a hundred times better; constant columns, whose roundings share a sign, come close.
cdef const double TWO_WORD_ERROR = 1e-29
cdef const double THREE_WORD_ERROR = 1e-43

# Every coefficient is wanted to this relative error, a quarter of its last digit at most...
cdef const double LAST_DIGIT = 2.0 ** -55
# ...unless its share of the scaled solution is less than this: a zero has no last digit.
cdef const double SMALLEST_SHARE = 1e-9
# The bounds of a float64 factor exceed its errors by more than this, which single coefficients
# may count on. The solution as a whole may not.
cdef const double FLOAT_MARGIN = 100
# The goal for ‖x‖ in a wide problem, which leaves room for columns of different lengths.
cdef const double DUAL_ACCURACY = 2.0 ** -61
# The relative error bound at which a residual sum of squares is accepted.
cdef const double RSS_ERROR = 1e-13

# An estimated singular value settles the rank only if it clears the tolerance by this factor.
cdef const double RANK_MARGIN = 16
# Singular values have a gap if they fall by this factor at the rank. A solution from relations
# between columns misses the truncated SVD's by about the reciprocal, and LAPACK's error at the
# default tolerance is the same.
cdef const double RANK_GAP = 1000

# A term of a relation between unit columns is dropped below the first. With the rows at hand, one
# above the second has to be shown to be noise.
cdef const double NEGLIGIBLE_TERM = 1e-14
cdef const double EXACT_ZERO = 1e-25
# Such terms are noise if leaving them out at most quadruples the residual of the relation.
cdef const double PRUNED_SHARE = 15 / 16.0

# A tableau entry that cancels to this share is zero: the rank tolerance, applied to constraints.
cdef const double CANCELLATION = 1e-13


cpdef inline double summary_error(Py_ssize_t n) noexcept nogil:
    """The relative backward error of a double-double summary of n columns and its factor."""
    return TWO_WORD_ERROR + 4 * n * U * U
