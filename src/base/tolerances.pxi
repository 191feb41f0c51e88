# The constants that change answers. Those that change only the time taken are in tuning.pxi.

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
# The relative error bound at which a residual sum of squares is accepted.
cdef const double RSS_ERROR = 1e-13
# A row leaves the row space if its product with a unit null vector exceeds this share of its
# whitened length, and this many times what the relation's own misfit allows.
cdef const double LEAST_NULL_SHARE = 1e-12
cdef const double MISFIT_MARGIN = 100
# So does a contrast whose cosine with a null vector exceeds this, whatever the misfit.
cdef const double NULL_COSINE = 1e-3

# Up to this contraction, which is κ = 3000, the least singular value of a float64 factor has about
# ten digits. So has the trace of the hat matrix, which is not refined either.
cdef const double SINGULAR_VALUE_CONTRACTION = 1e-7

# The rank rule. The default leaves three digits above the rounding of float64 data. A double-double
# Gram matrix cannot tell singular values below the least tolerance from zero.
cdef const double RANK_TOL = 1e-13
cdef const double LEAST_RANK_TOL = 1e-14
# Columns of float32 or float16 are dependent within this many units in their last place.
cdef const double SHORT_FLOAT_ULPS = 4
# An estimated singular value settles the rank only if it clears the tolerance by this factor.
cdef const double RANK_MARGIN = 16
# Singular values have a gap if they fall by this factor at the rank. A solution from relations
# between columns misses the truncated SVD's by about the reciprocal, and LAPACK's error at the
# default tolerance is the same.
cdef const double RANK_GAP = 1000
# Columns whose squares are within this share are tied as pivots, and the first is taken. Otherwise
# rounding, and so the instruction set, would choose among the columns of a symmetric matrix.
cdef const double TIED_PIVOT = 0.999
# Singular values this far from the point where a graded triangle is split have ten digits.
cdef const double GRADED_MARGIN = 1e5
# A tableau entry that cancels to this share is zero: the rank tolerance, applied to constraints.
cdef const double CANCELLATION = 1e-13

# Backward errors, with a margin, of float64 normal equations and of Householder QR.
cdef const double FLOAT_SUMMARY_ERROR = 100 * 2.0 ** -53
cdef const double QR_ERROR = 32 * 2.0 ** -53
# That of LU, before it is multiplied by √n and by the growth of the entries.
cdef const double LU_ERROR = 4 * 2.0 ** -53
# That of normal equations whose products are summed in float32, DEPTH at a time.
cdef const double SINGLE_SUMMARY_ERROR = 32 * 2.0 ** -24
# For those products, a column is divided by a unit that leaves its sum of squares in this range.
cdef const double SMALLEST_SINGLE_SQUARE = 2.0 ** -4
cdef const double LARGEST_SINGLE_SQUARE = 2.0 ** 60
# Adding and subtracting this then rounds its entries to multiples of 2⁻⁴⁰.
cdef const double SINGLE_GRID = 3 * 2.0 ** 11
# Without refinement a float64 Cholesky factor is refused where κ²u nears 1, as it then hides
# singularity.
cdef const double PLAIN_CHOLESKY_COND = 2e7
# A smaller float64 pivot marks its column as dependent, which refinement then has to confirm.
cdef const double FLOAT_PIVOT = 1e-11
cdef const double SINGLE_PIVOT = 4e-4

# The error of a float64 triangle and its SVD along one singular vector, relative to σ_max. A tenth
# of it is usual.
cdef const double SUBSPACE_ERROR = 4 * 2.0 ** -53
# Truncating in the user's units may take this many tolerances from a column, which is always enough
# for columns whose lengths differ by less.
cdef const double TRUNCATION_LOSS = 16
# With no gap, weights may push a singular value below the tolerance from this many times above it,
# which at the default leaves the light rows a fit of seven digits.
cdef const double HIDDEN_TOLERANCES = 1e6

# If products with a weight matrix cancel by no more than this, a summary still sees the rank
# tolerance.
cdef const double HARMLESS_LOSS = 100
# Beside a diagonal near 1, smaller entries of a weight matrix are far below the rounding of its
# products. They are set to zero, since the tails of a decay would otherwise need scaling.
cdef const double LEAST_CORRELATION = 2.0 ** -145

# A term of a relation between unit columns is a zero if it is below this.
cdef const double EXACT_ZERO = 1e-25
# A spread that has been projected down to this share of itself is found anew before it is trusted.
cdef const double SWEPT_SHARE = 1e-8
# The relative noise of the entries of exact relations, below which an exchange takes them for zero.
cdef const double EXACT_RELATION_NOISE = 2.0 ** -80
# rss is measured again for a solution of least norm whose residual may have moved by this share.
cdef const double RSS_DRIFT = 1e-14

# Wide problems and pseudoinverses are refined to this relative error in the 2-norm.
cdef const double NORMWISE_ERROR = 2.0 ** -59
# A wide problem whose error bound stays above this is solved again by another route.
cdef const double SETTLED_ERROR = 1e-15
# The m × m system is not used if the ridge and a weight are this many bits apart.
cdef const double SLACK_BITS = 900
# Under bounds, a column joins the working set if its slope exceeds this times √n.
cdef const double WORKING_SET_NOISE = 1e-29

# GCV looks this far beyond the extreme ratios c²/s², where the fit has all but reached its limit.
cdef const double GCV_REACH = 1e6
# It trusts a square that is this many times the error of a summary, and stays as far from the rank
# tolerance.
cdef const double GCV_NOISE_MARGIN = 100

# A sparse factor cannot pivot, so the rounding of a pivot that should be zero grows with the square
# of its null vector's length. A float64 pivot below the first is dropped, and so, if nothing else
# gives a clear rank, is a precise one below the second. Refinement then has to confirm it.
cdef const double SPARSE_FLOAT_PIVOT = 1e-8
cdef const double NOISY_PIVOT = 1e-19
# Up to so many more columns are dropped, if the last of them raises σ_min by this factor.
cdef enum:
    MOST_PINS = 6
cdef const double PINNED_GAP = 100
# A sparse solution is refined until its error bound is that of rounding it, in the 2-norm.
cdef const double SPARSE_ERROR = 2.0 ** -53
# A probe ends at this residual. It then misses a singular value about once in a thousand times.
cdef const double PROBE_RESIDUAL = 1e-3
# The relative error of a float64 product with a matrix.
cdef const double OPERATOR_ERROR = 8 * 2.0 ** -53
# An operator's gradient is formed afresh while it is above this share of σ_max·‖r‖, which is well
# above the rounding even of products in float32.
cdef const double AFRESH_GRADIENT = 1e-5
# A factor with more entries would take many minutes, and is left to the iteration.
cdef const double MOST_FACTOR_ENTRIES = 1e9

cdef enum:
    # A term of a guess that is this many bits larger than b is of no use to a singular problem.
    START_BITS = 8
    # An iteration fails after this many steps, or with a factor and long rows after so many.
    MOST_ITERATIONS = 20000
    LONG_ROW_STEPS = 50
    # A sparse column of up to this many entries is summed in two words within TWO_WORD_ERROR.
    TWO_WORD_TERMS = 200
    # The sum along a sparse row is normalized after so many terms, or its low word would grow.
    LOOSE_TERMS = 16
    # A ridge penalty whose root is this many bits from its column's scale sets the scale itself.
    RESCALE_BITS = 140
    # A scaled solution whose square overflows is at least this many bits too large. So many steps
    # of that size cover the range of float64.
    LIFT_BITS = 400
    MOST_LIFTS = 6
    # Each round for the intercept of a wide problem gains 17 digits, of which cancellation may
    # take 13.
    INTERCEPT_ROUNDS = 3
    # Sixteen pieces of so many rows in all can each be summed in two words without drifting.
    TWO_WORD_ROWS = 1 << 21
    # Steps of the power method: enough for an extreme singular value within a factor of two.
    POWER_STEPS = 3
    # Corrections must halve, and the slowest factor in use gains more than a digit a pass.
    MAX_PASSES = 40
    # A solution of least norm is found in bands of this many bits, within which no low word
    # underflows. This many cover all that columns from 1e-300 to 1e300 can give.
    NORM_BAND_BITS = 800
    NORM_BANDS = 6
    # The SVD's workspace of 4n² + 7n entries must be indexable by a 32-bit LAPACK integer.
    MOST_COLUMNS = 23000


cpdef inline double summary_error(Py_ssize_t n, int words=2) noexcept nogil:
    """The relative backward error of a summary of n columns and its factor.

    With no whole word, its products are formed in float32.
    """
    if words < 2:
        return FLOAT_SUMMARY_ERROR if words else SINGLE_SUMMARY_ERROR
    return TWO_WORD_ERROR + 4 * n * U * U
