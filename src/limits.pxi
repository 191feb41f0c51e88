# The kernels' block sizes and error constants. Those of the Python layer are in _core/limits.py.

cdef enum:
    # Vectors in a column of a packed block. The error of an offset sum grows with its length.
    DEPTH = 32
    # Vectors handled together to hide latency; packed columns are padded to a multiple of it.
    UNROLL = 4
    # Bytes of packed data that stay in the level-2 cache while a kernel sweeps over them.
    CACHE = 1 << 19
    # Rows of a Cholesky factor that are finished before the trailing matrix is updated.
    PANEL = 32
    # Steps of the power method: enough for an extreme singular value within a factor of two.
    POWER_STEPS = 3
    # Corrections must halve, and the slowest factor in use gains more than a digit a pass.
    MAX_PASSES = 40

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
# The relative error bound at which a residual sum of squares is accepted.
cdef const double RSS_ERROR = 1e-13

# An estimated singular value settles the rank only if it clears the tolerance by this factor.
cdef const double RANK_MARGIN = 16


cpdef inline double summary_error(Py_ssize_t n) noexcept nogil:
    """The relative backward error of a double-double summary of n columns and its factor."""
    return TWO_WORD_ERROR + 4 * n * U * U
