# The constants that change only the time taken: costs, crossovers and block sizes.
#
# Work is counted in *terms*: double-double multiply-adds of the Gram kernel, of which one core does
# about 2e10 a second.

cdef enum:
    # Vectors in a column of a packed block. The error of an offset sum grows with its length.
    DEPTH = 32
    # Vectors handled together to hide latency; packed columns are padded to a multiple of it.
    UNROLL = 4
    # Runs of windows whose lengths differ by less than this leave few lanes idle.
    LIKE_RUNS = 8
    # So many groups are refined one by one sooner than a second pass is set up.
    FEW_SETS = 16
    # Bytes of packed data that stay in the level-2 and the level-1 cache during a sweep.
    CACHE = 1 << 19
    NEAR_CACHE = 1 << 15
    # Columns are prefetched in runs of a page, but of no more than so many blocks.
    PAGE = 1 << 12
    LONGEST_RUN = 4
    # The most pieces that a short pass is cut into, and the least rows and terms in each.
    MOST_PIECES = 16
    PIECE_ROWS = 400
    PIECE_WORK = 400000
    # An idle worker yields this many times, for about 0.2 ms, before it sleeps.
    PATIENCE = 1000
    # Rows of a curve's Jacobian that are summed at once, from the level-1 cache.
    CURVE_BLOCK = 256
    # From this many rows, the vectors of a curve would leave the cache before they are read again.
    # They are then stored past it, which leaves it to the temporaries of f.
    STREAMED_CURVE_ROWS = 1 << 19
    # Rows are transposed in groups of about this many bytes, while the next group is prefetched.
    STRIP_BYTES = 1 << 12
    # A matrix is read by rows if it has this many columns for each response. It is then taken in
    # groups of up to so many bytes, and prefetched at least so far ahead.
    ROW_MAJOR_COLUMNS = 16
    ROW_GROUP_BYTES = 1 << 17
    ROW_LEAD_BYTES = 1 << 14
    # Columns that are read in place are taken in runs of so many rows, of which those of b stay in
    # the level-2 cache. They are prefetched so far ahead.
    PLAIN_COLUMN_ROWS = 1 << 15
    PLAIN_LEAD_BYTES = 1 << 11
    # A short period is repeated up to this width, so that its sums fill the vectors.
    LEAST_CYCLE_WIDTH = 24
    # A matrix goes straight into strips if it has this many columns for each response. Contiguous
    # rows are copied so many at a time.
    INSERTED_COLUMN_RATIO = 8
    COPIED_ROWS = 16
    # Rows of a Cholesky factor that are finished before the trailing matrix is updated.
    PANEL = 32
    # The sums of all the pieces of a pass take no more than this, unless its rows demand it.
    MOST_PIECE_BYTES = 1 << 25
    # The lanes of the widest vectors. Work is cut at multiples of it for every instruction set.
    MOST_LANES = 8

# The cost in terms of packing one entry, and of one entry in a gradient.
cdef const double PACK_COST = 8
cdef const double GRADIENT_COST = 6
# The cost of one product of sparse entries.
cdef const double SPARSE_COST = 60
# The cost of a step of Cholesky factorization or substitution in double-double.
cdef const double FACTOR_COST = 3
# What a float64 Gram matrix saves on each term of a double-double one, to which weights add low
# words, and the fixed cost of refining its solution.
cdef const double FLOAT_SAVING = 0.6
cdef const double WEIGHTED_FLOAT_SAVING = 1.7
cdef const double FLOAT_FIXED_COST = 2e6
cdef const double IN_PLACE_FLOAT_COST = 5e4
# The tiles on its diagonal waste this much for each entry of A, times the square of the lanes. As
# much again is asked of a matrix that has to be packed, or is not large.
cdef const double FLOAT_TILE_WASTE = 0.035
# What float32 products save on each term beyond that.
cdef const double SINGLE_SAVING = 0.14
# In a pass of refinement over stored arrays, the cost of using an entry for one response, and of
# reading it. The latter is for each lane, as wider vectors make a term cheaper but not the memory.
cdef const double READ_COST = 0.5
cdef const double RESPONSE_COST = 3.3

# A job of less work than this reads its arrays in place, whatever its shape. So does a tall one
# that is some times longer, if it has few enough columns and responses for each piece of a pass to
# hold a Gram matrix of its own. Anything longer is cut into chunks by `Rows`.
cdef const double SMALL_WORK = 6e6
cdef const double SHORT_PASS_WORK = 160 * 6e6
cdef enum:
    SHORT_PASS_COLUMNS = 224
    SHORT_PASS_RESPONSES = 64
    SHORT_PASS_ASPECT = 8
    # With fewer entries than this, it is not worth asking how many threads there are.
    LONE_ENTRIES = 10000

# A task for a Python thread is big enough to hide the Python around it. A job has about this many.
cdef const double LEAST_TASK_WORK = 4e6
cdef enum:
    TASKS = 16
    # A task for triangular solves has at least this many right-hand sides.
    LEAST_TASK_COLUMNS = 64

# Refinement on a float64 Cholesky factor pays while each pass gains two digits (κ ≤ 1e6).
cdef const double SLOWEST_CONTRACTION = 1e-2
# Where only the solutions are wanted, this bound is enough, as errors are usually so many times
# smaller. It is κ ≤ 5e6 in float64, and κ ≤ 360 in float32.
cdef const double SLOWEST_PLAIN_CONTRACTION = 0.25
cdef const double USUAL_MARGIN = 50
# Standard errors from a float64 factor lose κ²u, so inference accepts one up to κ = 100.
cdef const double INFERENCE_CONTRACTION = 100 * 2.0 ** -53 * 100 ** 2
# Under constraints each pass factors again, so it has to gain more.
cdef const double ACTIVE_SET_CONTRACTION = 1e-8
# A float64 factor is kept if it has dropped no more than this share of the columns.
cdef const double FLOAT_DROPPED_SHARE = 0.1

# Down to this bound on σ_min, a precise factor needs no more passes than with σ_min itself.
cdef const double LEAST_DETERMINANT_BOUND = 1e-3

# A matrix is likely to be singular with no gap if an ill-conditioned float64 factor kept less than
# this share, as the factor sees 6 of the 13 digits. In a sample, a greater share says as much.
cdef const double KEPT_SHARE = 0.4
cdef const double SAMPLE_KEPT_SHARE = 0.7
# Where pivots go on below the rank tolerance, one this near above it shows that there is no gap.
cdef const double STEADY_PIVOT = 100
# A square matrix is still given to LU if every third row and column have a κ below this. That of
# the whole is some 80 times as great for a cubic kernel, and more for a smoother one.
cdef const double REGULAR_MINOR_COND = 2e10
# A sample of a few columns is cheap beside a precise factor of this cost. A thorough one is cheap
# beside a Gram matrix of this mn², which counts as large.
cdef const double SAMPLED_WORK = 5e5
cdef const double LARGE_GRAM_WORK = 2e7
# A float64 factor is not tried if the forecast of κ is this many times what it can bear.
cdef const double FORECAST_MARGIN = 2
# As many further columns as a sample has raise κ by this power of the fall over half its pivots. It
# would be 2 if pivots fell as fast as singular values do.
cdef const double FALLS_PER_SAMPLE = 2.5
# With fewer rows a column than this, a sample of every third column would cost more than 5%, as
# it does if the matrix is not large. It is then left out if a few adjacent columns have a condition
# number below the second, and their pivots foretell one below the third for the whole.
cdef const double COLUMN_SAMPLE_RATIO = 1.8
cdef const double PLAIN_SAMPLE_COND = 20
cdef const double SUSPECT_COND = 1e4
cdef enum:
    SAMPLE_STEP = 3
    ADJACENT_COLUMNS = 32
    # If the matrix is not large, they are one in so many, but at least the second number.
    ADJACENT_SHARE = 8
    FEW_ADJACENT_COLUMNS = 12
    # From this many rows a column on, a sample can afford to have all the columns.
    ROW_SAMPLE_RATIO = 32
    SMALL_ROW_SAMPLE_RATIO = 128
    # It then tests so many of the columns that its factor has dropped.
    TESTED_COLUMNS = 4
    # LU is quicker than the normal equations from this order on, plus so much for each response.
    LEAST_LU_ORDER = 128
    LU_ORDER_PER_RESPONSE = 32
    # The passes that the SVD's own factor takes for a response, beyond those of a precise one.
    SEMINORMAL_PASSES = 4
    # So many dependent columns are tested for a gap before a good many more are fitted.
    GAP_SAMPLE_COLUMNS = 4
    # Up to this many rows a column, pivoting the rows is as quick as reducing them first.
    DIRECT_PIVOTING_RATIO = 6

# With ridge, the m × m system replaces the n × n one when n is this many times m, or else when it
# exceeds a lower multiple by enough columns to make up for the fixed costs.
cdef const double WIDE_RIDGE_RATIO = 2
cdef const double LARGE_RIDGE_RATIO = 1.1
cdef const double LARGE_RIDGE_EXTRA = 100

# If the lengths of the columns span more bits, an ill-conditioned m × m system is unlikely to reach
# the last digits.
cdef const double LIKE_BITS = 10

# An active-set method with less work than this is quicker cold than from `x0`.
cdef const double COLD_START_WORK = 7.5e5
# Where a sample of the columns has this κ, few variables are likely to leave their bounds. So it is
# if this share of them starts out pressed against a bound.
cdef const double FEW_COLUMNS_COND = 7
cdef const double HELD_SHARE = 0.8
# Without bounds, a basis of the columns is chosen first if n > ratio·(m + constraints) + extra.
cdef const double BASIS_RATIO = 1.2
cdef const double BASIS_EXTRA = 8
cdef enum:
    # Under bounds, n > ratio·m + extra columns are brought in as they are needed.
    WORKING_SET_RATIO = 4
    WORKING_SET_EXTRA = 100
    # Under bounds alone, a small tall problem is first solved from its columns if it has at least
    # this many of them, and at most so many rows for each.
    LEAST_COLUMNS_FIRST = 12
    ROWS_PER_COLUMN = 4
    # That route copies the matrix, and is left out beyond this many entries.
    MOST_COPIED_ENTRIES = 1 << 27
    # A larger tall problem tries it if it has this many columns, if a sample of them is
    # ill-conditioned, and if the copies take under 32 MB. It gets a step for every few columns.
    LEAST_FEW_COLUMNS = 32
    BOUNDED_SAMPLE_COLUMNS = 16
    TALL_COPIED_ENTRIES = 1300000
    COLUMNS_PER_STEP = 3
    # The free columns of a wide problem usually take this many times less work than m columns.
    FREE_WORK_RATIO = 8

    # Members of a stack go one to a lane while their Gram matrices stay in the first-level caches.
    LANE_COLUMNS = 24
    LANE_ROWS = 192
    # The fixed cost of a member, in terms.
    MEMBER_COST = 2000

    # Rows of a float64 Cholesky factor that are applied at once; a multiple of every strip width.
    FLOAT_PANEL_ROWS = 96
    # From this many responses on, the Gram kernel forms AᵀWb sooner than the gradient kernel.
    LEAST_TILED_RESPONSES = 4
    # The rows and columns of a product with a weight matrix that the Gram kernel forms at once.
    PRODUCT_ROWS = 64
    PRODUCT_COLUMNS = 256
    # Columns of the inverse of a triangle that are formed at once.
    INVERSE_COLUMNS = 256

    # Householder QR of at most this many columns runs in our kernel and on our threads. A broader
    # one is left to LAPACK, in blocks deep enough to keep it busy.
    NARROW_QR_COLUMNS = 256
    BROAD_QR_ROWS = 2048
    # Reflections that LAPACK applies at once: for the few, too few to wake the threads of the BLAS.
    NARROW_QR_PANEL = 4
    LAPACK_PANEL = 32
    # Beyond this many columns, even a few rows are reduced to a triangle before their SVD.
    LONG_SVD_COLUMNS = 256
    # The first block has up to this many rows a column, and so the memory of a few n × n matrices.
    FIRST_QR_RATIO = 6
    FIRST_QR_PANEL = 64
    # Greedy pivoting is quicker than a sketch while the matrix about fits the level-2 cache.
    GREEDY_ENTRIES = 200000
    # From this many rows on, the rank of a graded triangle is counted from its two ends.
    LEAST_GRADED_ROWS = 48
    # Pivots are chosen this many at a time, from a sketch with a few more rows.
    SKETCH_PANEL = 96
    SKETCH_ROWS = 112

cdef enum:
    # The smoothing spline is swept in blocks of this many points, whose states take up to 64 kB.
    SWEEP_POINTS = 64
    # What one point of a sweep costs, in multiply-adds.
    SWEEP_WORK = 300
