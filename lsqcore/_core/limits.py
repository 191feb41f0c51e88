"""Tolerances, crossovers and size limits. Those of the kernels are in src/base/limits.pxi.

Work is counted in *terms*: double-double multiply-adds of the summary kernel, of which one core
does about 2e10 a second.
"""

U = 2.0**-53

# Rank. The default leaves three digits above the rounding of float64 data. A double-double summary
# cannot tell singular values below the least tolerance from zero.
RANK_TOL = 1e-13
LEAST_RANK_TOL = 1e-14
SHORT_FLOAT_ULPS = 4

# The truncated SVD. This is the error of a float64 triangle and its SVD along one singular vector,
# relative to σ_max; a tenth of it is usual.
SUBSPACE_ERROR = 4 * U
# Truncating in the user's units may take this many tolerances from a column, which is always enough
# for columns whose lengths differ by less.
TRUNCATION_LOSS = 16
# With no gap, weights may push a singular value below the tolerance from this many times above it,
# which at the default leaves the light rows a fit of seven digits.
HIDDEN_TOLERANCES = 1e6

# An inequality counts as violated beyond this share of its terms, in which each coefficient has at
# least the second share of the largest. Rounding alone stays a million times below.
MOST_VIOLATION = 1e-9
NOISE_SHARE = 1e-4
# A solution under inequalities with a larger error bound than this needs a second one, whose rss
# agrees as closely.
CERTAIN_ERROR = AGREED_RSS = 1e-7
# A relation between unit columns that refinement finds exact misses by less than this.
EXACT_MISFIT = 1e-25
# The passes that the SVD's own factor takes for a response, beyond those of a precise one.
SEMINORMAL_PASSES = 4
# A matrix is likely to be singular if an ill-conditioned float64 factor kept less than this share,
# as the factor sees 6 of the 13 digits. In a sample of columns, a greater share says as much.
KEPT_SHARE, SAMPLE_KEPT_SHARE = 0.4, 0.7
# That sample is every third column, unless a few adjacent ones are well-conditioned. The
# fixed cost of the first sample is small beside a summary from this mn² on.
SAMPLE_STEP = 3
FIRST_SAMPLE_COLUMNS, FIRST_SAMPLE_COND = 32, 100
SAMPLED_WORK = 4e7
# Up to this many rows a column, pivoting the rows is as quick as reducing them to a triangle first.
DIRECT_PIVOTING_RATIO = 2

# A ridge penalty whose root is this many bits from its column's scale sets the scale itself.
RESCALE_BITS = 140
# A scaled solution whose square overflows is at least this many bits too large.
LIFT_BITS = 400

# Backward errors, with a margin, of float64 normal equations and of Householder QR.
FLOAT_SUMMARY_ERROR = 100 * U
QR_ERROR = 32 * U

# Refinement on a float64 Cholesky factor pays while each pass gains two digits (κ ≤ 1e6). Without
# refinement the factor is refused where κ²u nears 1, as it then hides singularity.
SLOWEST_CONTRACTION = 1e-2
PLAIN_CHOLESKY_COND = 2e7
# A smaller float64 pivot marks its column as dependent, which refinement then has to confirm. That
# pays for up to this share of the columns.
FLOAT_PIVOT = 1e-11
FLOAT_DROPPED_SHARE = 0.1
# Standard errors from a float64 factor lose κ²u, so inference accepts one up to κ = 100.
INFERENCE_CONTRACTION = FLOAT_SUMMARY_ERROR * 100**2
# Up to this contraction, its least singular value has about ten digits.
SINGULAR_VALUE_CONTRACTION = 1e-7
# Under constraints each pass factors again, so it has to gain more.
ACTIVE_SET_CONTRACTION = 1e-8

# Minimum-norm solutions and pseudoinverses are refined to this relative error in the 2-norm.
NORMWISE_ERROR = U / 64
# A wide problem whose error bound stays above this is solved again by another route.
SETTLED_ERROR = 1e-15
# With ridge, the m × m dual system replaces the n × n one when n is this many times m, or else when
# it exceeds a lower multiple by enough columns to make up for the fixed costs.
WIDE_RIDGE_RATIO = 2
LARGE_RIDGE_RATIO, LARGE_RIDGE_EXTRA = 1.1, 100
WIDE_EXTRA = 60  # An intercept adds a fixed cost, which this many more columns make up for.
# A ridge path costs several n³, so its inputs are rotated into m already at this ratio.
COMPRESSED_RATIO = 1.2
# Each round for the intercept of a wide problem gains 17 digits, of which cancellation may take 13.
CONSTANT_ROUNDS = 3
# rss is measured again for a solution of least norm whose residual may have moved by this share.
RSS_DRIFT = 1e-14
# Under bounds, n > ratio·m + extra columns are brought in as they are needed, when their gradients
# exceed the noise.
WORKING_SET_RATIO = 4
WORKING_SET_EXTRA = 100
WORKING_SET_NOISE = 1e-29

# The cost in terms of packing one entry, of one entry in a gradient, and of one sparse product.
PACK_COST = 8
GRADIENT_COST = 6
SPARSE_COST = 60
# The cost of a step of Cholesky factorization or substitution in double-double.
FACTOR_COST = 3
# What a float64 summary saves on each term of a double-double one, to which weights add low words.
FLOAT_SAVING = 0.6
WEIGHTED_FLOAT_SAVING = 1.7
# What the Python around a float64 factor and its refinement costs.
PYTHON_COST = 2e6

# A job smaller than this is done in one compiled call, whatever its shape. So is a pass that is
# some times longer, on the kernels' own threads, if two words can sum each of its 16 pieces and
# their summaries are small.
DIRECT_WORK = 6e6
SHORT_PASS_RATIO = 160
SHORT_PASS_ROWS = 1 << 21
SHORT_PASS_COLUMNS = 224
# An active-set method with less than this share of that work is quicker cold than from `x0`.
COLD_START_SHARE = 1 / 8
# With fewer entries than this, it is not worth asking how many threads there are.
LONE_ENTRIES = 10_000
# Up to this mn², a matrix is factored again for each solve.
REFACTOR_WORK = 2000
# A sparse matrix up to this size is quicker made dense.
DENSIFIED_ENTRIES = 1 << 17
# A chunk is big enough to hide the Python around it, and small enough for a prompt Ctrl-C.
LEAST_CHUNK_WORK = 4e6
MOST_CHUNK_WORK = 1e9
# The chunks that a job is cut into, between those bounds. It does not depend on the thread count,
# so neither does the result.
CHUNKS = 16
# Rows summed in two words before they join a total of three.
MOST_CHUNK_ROWS = 1 << 17
# Chunks start at multiples of the deepest packed block.
BLOCK_ROWS = 256
# The size of a chunk that has to be built rather than viewed.
BUILT_CHUNK_BYTES = 1 << 21
# Converting this many Python objects takes as long as asking pandas for its types.
FEW_OBJECTS = 500
# A data frame of one type, up to this size, is read as a matrix even if that means a copy.
SMALL_FRAME_BYTES = 1 << 24
# A data frame's library encodes text quicker than Python once each label occurs this often, and
# there are this many more to make up for its overhead.
REPEATS, FEW_LABELS = 8, 10_000
# Summaries that one Dask task merges.
FAN_IN = 8
# Moving windows are summed in blocks of at most this many rows, and in chunks that are short enough
# for the threads to finish together.
WINDOW_BLOCK = 256
WINDOW_CHUNK_ROWS = 1 << 14

# From this many columns on, threads share one summary instead of holding one each.
SHARED_SUMMARY_COLUMNS = 320
# Right-hand sides are taken in batches whose packed block and accumulators stay in cache.
BATCH_COLUMNS = 256
BATCH_ENTRIES = 1 << 14
FEW_COLUMNS = 8  # Beside so few columns of A, the kernels pack shallow blocks.
LEAST_BATCH = 4
LEAST_BUILT_BATCH = 16
SOLVE_BATCH_COLUMNS = 64

# Rows of a float64 Cholesky factor that are applied at once; a multiple of every strip width.
FLOAT_PANEL_ROWS = 96

# Members of a stack go one to a lane while their summaries stay in the first-level caches.
LANE_COLUMNS = 24
LANE_ROWS = 192
# Under bounds alone, a member of a stack is solved from its columns before its summary is tried if
# it has at least this many of them, and at most so many rows for each.
LEAST_COLUMNS_FIRST = 12
ROWS_PER_COLUMN = 4
# A stack's weight matrices are factored in double-double up to this order. Then LAPACK is quicker.
WHITENED_ROWS = 160
# The fixed cost of a member, in terms.
MEMBER_COST = 2000
# A pseudoinverse of at most this many rows is solved for as the columns of an identity matrix.
PINV_BY_COLUMNS = 64

# Householder QR of at most this many columns runs in our kernel and on our threads. A broader one
# is left to LAPACK, in blocks deep enough to keep it busy.
NARROW_QR_COLUMNS = 256
BROAD_QR_ROWS = 2048
# Reflections that LAPACK applies at once: for the few, too few to wake the threads of the BLAS.
NARROW_QR_PANEL = 4
BROAD_QR_PANEL = 32
# The first block has up to this many rows a column, and so the memory of a few n × n matrices.
FIRST_QR_RATIO, FIRST_QR_PANEL = 6, 64

# The SVD's workspace of 4n² + 7n entries must be indexable by a 32-bit LAPACK integer.
MOST_COLUMNS = 23_000
MOST_ENTRIES = 2**31 - 1
# A summary, its factor and the float64 triangle, for each entry of an n × n matrix.
BYTES_PER_ENTRY = 48
# Only a wide fit can use more columns than that. Beyond this many, a basis is not even listed.
MOST_BUILT_COLUMNS = 200_000
# Counts of rows, lags and windows stay far enough below 2⁶³ that their sums cannot overflow.
MOST_COUNT = 2**60
MOST_THREADS = 1024

# The fixed cost of a run of rows that share a sparsity pattern, in terms for each product, and of
# sorting and evaluating one row.
SEGMENT_COST = 200
SORT_COST = 300
# Residuals of banded rows skip the zeros when there are this many columns to an entry.
BANDED_GAIN = 3
# A polynomial's summary comes from its moments beyond this work, unless the squares of its columns
# differ by this ratio, by which the error would grow.
MOMENT_WORK = 5e5
MOMENT_LOSS = 8
# The lag summary pays when the square of the number of lags is this many times the longest.
LAG_CROSSOVER = 12

# A fold is fitted again from its rows if the error bound from summaries is above this.
FOLD_ERROR = 1e-11
# Up to this many folds, or this many bytes of their summaries, all are kept and one pass is enough.
FEW_FOLDS = 16
FOLD_BYTES = 1 << 24
# The rss of a window or a group is taken from its rows again if its error bound is above this.
LOCAL_RSS_ERROR = 1e-10
# Subtracting a fit in float64 lowers the noise of an exact fit to about u times what it was.
EXACT_FIT_NOISE = 1e-13
# Leaving a row out divides by 1 − leverage, which below this has lost too many digits.
LEAST_ROOM = 1e-5
# How far a ridge path reaches from its anchor, as the growth of the normal matrix.
RIDGE_REACH = 1e4
# After refinement, a sum of squares below this share of bᵀWb is rounding.
REFINED_SQUARES = 1e-56
# Up to this many features, an estimator's `fit` is no slower for keeping a precise summary.
INCREMENTAL_COLUMNS = 64
# Leverages lose κu in float64, so up to this κ they keep 13 digits.
FLOAT_WHITENING_COND = 100
# A row leaves the row space if its product with a unit null vector exceeds this share of its
# whitened length, and this many times what the relation's own misfit allows.
LEAST_NULL_SHARE, MISFIT_MARGIN = 1e-12, 100
# So does a contrast whose cosine with a null vector exceeds this, whatever the misfit.
NULL_COSINE = 1e-3
# A robust variance, or 1 − leverage, that cancels to this share of its terms has seven digits.
LEAST_VARIANCE_SHARE = 1e-24
# Below this share, 1 − leverage is computed in double-double.
FLOAT_ROOM = 1e-3
# Up to this many columns, a few rows are tried before a pass asks whether they span a constant.
SAMPLED_COLUMNS = 32
SAMPLED_MISFIT = 1e-2  # That rules it out even for float16.

# A column may be rounding if its length is below eps^ROUNDING_POWER times that of the longest: in
# float64 2e-10, which is the noise of sin(πt) near t = 10⁵. `regress` takes a column that is even
# shorter than the least share to have small units. The fit needs such a column if chance would
# explain its gain less often than the level.
ROUNDING_POWER = 0.625
LEAST_ROUNDING_SHARE = 1e-40
CHANCE_LEVEL = 1e-5
# Entries above this size would be the rounding of numbers beyond 1e12. They are taken for data.
LARGEST_ROUNDING = 1e-4
ROUNDING_SAMPLE = 256  # The rows that are tried first.
# scikit-learn discards singular values below this share of the largest. A column may be somewhat
# longer than the singular value that it causes.
SKLEARN_CUTOFF = 1e-6
CUTOFF_MARGIN = 10
RESPONSE_ROUNDING = 16 * U  # A column that explains only this share of y is needless too.
