"""Tolerances, crossovers and size limits. Those of the solver are in src/base/, with their reasons.

Work is counted in *terms*: double-double multiply-adds of the summary kernel, of which one core
does about 2e10 a second.
"""

from .native import kernels

U = 2.0**-53

# These are the solver's own, which the Python layer has to agree with.
RANK_TOL: float = kernels.LIMITS["RANK_TOL"]
LEAST_RANK_TOL: float = kernels.LIMITS["LEAST_RANK_TOL"]
SHORT_FLOAT_ULPS: float = kernels.LIMITS["SHORT_FLOAT_ULPS"]
NORMWISE_ERROR: float = kernels.LIMITS["NORMWISE_ERROR"]
SETTLED_ERROR: float = kernels.LIMITS["SETTLED_ERROR"]
RESCALE_BITS: int = kernels.LIMITS["RESCALE_BITS"]
SLOWEST_CONTRACTION: float = kernels.LIMITS["SLOWEST_CONTRACTION"]
INFERENCE_CONTRACTION: float = kernels.LIMITS["INFERENCE_CONTRACTION"]
SINGULAR_VALUE_CONTRACTION: float = kernels.LIMITS["SINGULAR_VALUE_CONTRACTION"]
PACK_COST: float = kernels.LIMITS["PACK_COST"]
GRADIENT_COST: float = kernels.LIMITS["GRADIENT_COST"]
SPARSE_COST: float = kernels.LIMITS["SPARSE_COST"]
SMALL_WORK: float = kernels.LIMITS["SMALL_WORK"]
SHORT_PASS_WORK: float = kernels.LIMITS["SHORT_PASS_WORK"]
SHORT_PASS_ROWS: int = kernels.LIMITS["TWO_WORD_ROWS"]
SHORT_PASS_COLUMNS: int = kernels.LIMITS["SHORT_PASS_COLUMNS"]
LONE_ENTRIES: int = kernels.LIMITS["LONE_ENTRIES"]
LEAST_CHUNK_WORK: float = kernels.LIMITS["LEAST_TASK_WORK"]
CHUNKS: int = kernels.LIMITS["TASKS"]
MOST_COLUMNS: int = kernels.LIMITS["MOST_COLUMNS"]
LEAST_NULL_SHARE: float = kernels.LIMITS["LEAST_NULL_SHARE"]
MISFIT_MARGIN: float = kernels.LIMITS["MISFIT_MARGIN"]
NULL_COSINE: float = kernels.LIMITS["NULL_COSINE"]
MOST_LANES: int = kernels.LIMITS["MOST_LANES"]

# Up to this size, or this ratio of its sides, a matrix gives its singular values as quickly itself.
# The factor of a complex matrix has a higher fixed cost.
DIRECT_SVD_ENTRIES, DIRECT_COMPLEX_SVD_ENTRIES, DIRECT_SVD_RATIO = 400, 3000, 1.5
# Products and SVDs of matrices up to this size do not wake the threads of the BLAS.
UNTHREADED_ENTRIES = 2048
# Singular values above this share of the largest are too far from the rank tolerance for a
# truncation without a gap to have ended at them.
CLEAR_OF_CUTOFF = 1e-10
# LAPACK's SVD with vectors can raise a far smaller singular value to this share of the largest.
SVD_FLOOR = 8 * U
# Rows that are this many times larger than all others are heavy. The second ratio holds them too,
# to within its square.
HEAVY_ROW, HOLDING_ROW = 1e9, 1e8
# Bounds on a sparse matrix get a dense factor at once up to this many columns. Beyond, faces of the
# box are searched for the second number of rounds, or the first if a dense factor is still quick.
DENSE_BOUNDS_COLUMNS = 400
FEW_FACE_ROUNDS, FACE_ROUNDS = 50, 1000
# A round takes at most so many gradient steps, each with this share of the gain of its slope.
FACE_GRADIENT_STEPS, FACE_LEAST_GAIN = 50, 0.01
# For unit columns, a gradient below this share of ‖b‖ + ‖x‖ may be the rounding of the residuals.
FACE_GRADIENT_NOISE = 16 * U
LENGTH_PROBES = 8  # Products with so many vectors give the lengths of columns, to a factor of 2.
# `curve_fit` believes a declared relative noise of f up to the first. It tells a callback of a gain
# above the second, which the short moves of differences seldom reach.
MOST_DECLARED_NOISE, REPORTED_GAIN = 1e-4, 1e-4
REVIEWED_VALUES = 1 << 14  # It keeps so many values of f before it looks for the best among them.
# An outlier beyond this many times both the scale and the median residual drowns the others in its
# cost. Rows are then reweighted, at most so often, until the fit moves by this share of the scale.
FAR_OUTLIER, FAR_OUTLIER_ROUNDS, FAR_OUTLIER_CHANGE = 1e4, 200, 1e-9
STALL_TRIALS = 17  # It tries about one damping a decade before it takes a point to have stalled.
# An intercept adds a fixed cost to the m × m system, which this many more columns make up for.
WIDE_EXTRA = 60
# A ridge path costs several n³, so its inputs are rotated into m already at this ratio.
COMPRESSED_RATIO = 1.2
# From so many columns on, a product with rows is quicker in tiles than one column at a time.
TILED_PRODUCTS = 3
# Fewer products of pairs than this are summed sooner than a summary is set up.
FEW_PRODUCTS = 30_000
# Beyond this many inputs, making the design is a negligible part of a fit.
CACHED_INPUTS = 200
# What the Python around a shortcut to a summary costs, in terms.
PYTHON_COST = 2e6

# A sparse factor may take this share of the memory.
SPARSE_FACTOR_SHARE = 0.5
# Beside a penalty matrix, the dense routes cost as much as for so many times the columns without.
PENALIZED_ORDER_RATIO = 1.7
# The least norm comes from the null vectors if they are few or small, and otherwise from Aᵀ.
FEW_NULL_VECTORS, NULL_ENTRIES = 16, 1 << 19
# A wide matrix is solved by its rows alone if up to so many depend on the others, and if its rank
# tolerance is below this share of the least singular value that any scaling of them could leave.
FEW_ROW_RELATIONS, CLEAR_ROW_RANK = 40, 1e-3
# It is under a ridge too, if that is below this share of the mean square of a column.
DUAL_RIDGE_SHARE = 0.04
# `factor` weighs a sparse factor against an iteration as for this many right-hand sides.
LATER_RESPONSES = 20
# Up to this many further passes give a sparse penalized fit the digits of its rss.
RSS_PASSES = 3
# Sparse equalities get the first weight, which a float64 factor can bear, and if that gains too
# little each round, the second.
EQUALITY_WEIGHTS = 2.0**16, 2.0**44
EQUALITY_ROUNDS = 30
# A row is tested against every null vector if a mixture of them shows this share of its whitened
# length. That is a hundredth of the tolerance, and still above the rounding of its entries.
LEAST_MIXTURE_SHARE = LEAST_NULL_SHARE / 100
# The derivative of a log-determinant is taken over this step, which leaves about seven digits if
# the factor contracts by the second. GCV passes over fits that leave less than the third share of
# the degrees of freedom, where that error would decide.
DETERMINANT_STEP, DETERMINANT_CONTRACTION, LEAST_GCV_FREEDOM = 2.0**-10, 1e-8, 1e-5
# A sparse solution that misses the last digits is found again with a dense factor up to this order.
QUICK_DENSE_COLUMNS = 3000
# GCV is dense up to that order too, unless there are more columns than the first of these and no
# more entries in each than the second.
DENSE_GCV_COLUMNS, SPARSE_GCV_ENTRIES = 400, 30
# An operator's fit counts as zero below this many times uκ‖r‖.
OPERATOR_ZERO = 100
# An iteration on a singular matrix may overlook a row that is shorter than this, with unit columns.
FAINT_ROW = 1e-5

# Up to this mn², a matrix is factored again for each solve.
REFACTOR_WORK = 2000
# A stack of up to this many entries is tried before it is checked, and again if that fails.
UNCHECKED_STACK_ENTRIES = 100_000
# A sparse matrix up to this size is quicker made dense.
DENSIFIED_ENTRIES = 1 << 17
# Up to this many entries, a penalty is quicker appended to a copy of the data than read beside it.
APPENDED_ENTRIES = 1 << 18
# A larger one is quicker as a sparse matrix if no more than this share of it is filled.
THIN_PENALTY_SHARE = 0.03
# A chunk is small enough for a prompt Ctrl-C. Chunks do not depend on the thread count, so neither
# does the result.
MOST_CHUNK_WORK = 1e9
# Rows summed in two words before they join a total of three.
MOST_CHUNK_ROWS = 1 << 17
# Chunks start at multiples of the deepest packed block.
BLOCK_ROWS = 256
# The size of a chunk that has to be built rather than viewed.
BUILT_CHUNK_BYTES = 1 << 21
# Up to this many values of a polynomial are built whole.
BUILT_ENTRIES = 1 << 15
# Converting this many Python objects takes as long as asking pandas for its types.
FEW_OBJECTS = 500
# A data frame of one type, up to this size, is read as a matrix even if that means a copy.
SMALL_FRAME_BYTES = 1 << 24
# Up to this many rows, separate columns are quicker to copy into one matrix than to view.
COPIED_ROWS = 2048
# The columns of a Polars frame are viewed one by one beyond so many rows, and so many for each.
VIEWED_ROWS, VIEWED_ROWS_PER_COLUMN = 1 << 14, 500
# A data frame's library encodes text quicker than Python once each label occurs this often, and
# there are this many more to make up for its overhead.
REPEATS, FEW_LABELS = 8, 10_000
# Summaries that one Dask task merges.
FAN_IN = 8
# Moving windows are summed in blocks of at most this many rows, and in chunks that are short enough
# for the threads to finish together.
WINDOW_BLOCK = 256
WINDOW_CHUNK_ROWS = 1 << 14
# Windows of rows take a run to a lane if the summaries of a run fit in so many entries, about what
# the second-level cache holds, and a window is shorter than so many runs.
WINDOW_LANE_ENTRIES, WINDOW_LANE_RUNS = 13_000, 3

# From this many columns on, threads share one summary instead of holding one each.
SHARED_SUMMARY_COLUMNS = 320
# Threads share the zeroing of a large summary, so many bytes at a time.
FILLED_BYTES = 1 << 22
# Right-hand sides are taken in batches whose packed block and accumulators stay in cache.
BATCH_COLUMNS = 256
BATCH_ENTRIES = 1 << 14
FEW_COLUMNS = 8  # Beside so few columns of A, the kernels pack shallow blocks.
LEAST_BATCH = 4
LEAST_BUILT_BATCH = 16

# The fixed cost of a member, in terms.
MEMBER_COST = 2000
# A pseudoinverse of at most this many rows is solved for as the columns of an identity matrix.
PINV_BY_COLUMNS = 64
# For a single matrix, that is quickest up to this m²n.
TINY_PINV_WORK = 50_000
# A wide one of this many entries is factored first. If its columns differ in length by less than
# this factor, the pseudoinverse of its transpose then has the same digits.
PINV_BY_ROWS, LIKE_COLUMNS = 2048, 2
# From this order on, or half of it if complex, a square matrix is inverted with one Newton step.
# That leaves 14 digits up to this condition number in the 1-norm, and this relative step.
NEWTON_ORDER, NEWTON_COND, NEWTON_STEP = 64, 1e7, 1e-8
NEWTON_PANEL = 32  # The reflections that its QR factorization applies at once.
# The product (AᵀA)⁻¹Aᵀ in float64 errs by less than u·√n/σ_min, for unit columns. Up to this
# multiple of u it keeps 14 digits.
FLOAT_PINV_GROWTH = 64
# From this many columns on, three products in float64 are quicker than one in double-double.
SPLIT_COLUMNS = 96
# Multiplying so many terms by zero is quicker than selecting the other columns.
UNSELECTED_WORK = 100_000

# A matrix must be indexable by a 32-bit LAPACK integer.
MOST_ENTRIES = 2**31 - 1
# A summary, its factor and the float64 triangle, and the copy of those two that a model keeps, for
# each entry of an n × n matrix.
BYTES_PER_ENTRY = 64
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
MOMENT_WORK = 1e6
MOMENT_LOSS = 8
# The cost of the summary of lags, for each value of a series and each lag up to the longest, and
# that of the Python around it.
LAG_COST, LAG_FIXED_COST = 2.5, 6e5

# A fold is fitted again from its rows if the error bound from summaries is above this.
FOLD_ERROR = 1e-11
# Up to this many folds, or this many bytes of their summaries, all are kept and one pass is enough.
FEW_FOLDS = 16
FOLD_BYTES = 1 << 24
# Leaving a row out divides by 1 − leverage, which below this has lost too many digits.
LEAST_ROOM = 1e-5
# How far a ridge path reaches from its anchor, as the growth of the normal matrix.
RIDGE_REACH = 1e4
# Up to so many ridge values on so many rows or more, a wide problem is quicker with a factor for
# each than with one eigendecomposition. Its largest eigenvalue then comes from a few steps.
FEW_WIDE_RIDGES, LEAST_FACTORED_ROWS, EIGENVALUE_STEPS = 5, 40, 3
# A tall fit, and a rotation that serves many ridge values, take as long as the leverages of so many
# rows for each column.
FIT_ROWS, ROTATION_ROWS = 3, 14
# Wide columns are centred first if their means are this many times what chance would leave.
OFFSET_RATIO = 4
# A factor in double-double gives its leave-one-out errors while it contracts by this much.
PRECISE_DUAL_ERROR = 1e-15
# The objective less its penalty is taken for rss while its rounding error is below this share.
PENALIZED_RSS_ERROR = 1e-13
# GCV chooses several ridges in rounds, until one lowers the score by less than this share.
MOST_GCV_ROUNDS, LEAST_GCV_GAIN = 50, 1e-9
# For GCV, wide rows are rotated into m columns if they have more than this many times m.
ROTATED_GCV_RATIO = 1.15
# Rows with a lower condition number than this hide nothing that short columns add to them.
ROTATION_COND = 1e6
# A plain ridge needs only singular values if the columns' lengths differ by no more than this.
PLAIN_GCV_SPREAD = 1e3
# The middle of its search must leave room for the ends within the range of float64.
MOST_RIDGE_BITS = 850
# After refinement, a sum of squares below this share of bᵀWb is rounding.
REFINED_SQUARES = 1e-56
# Up to this many features, an estimator's `fit` is no slower for keeping a precise summary.
INCREMENTAL_COLUMNS = 64
# From so many distinct penalties on, one eigendecomposition is quicker than a factor for each.
MANY_PENALTIES = 8
# Its backward error, with a margin, before that is multiplied by √n.
EIGENVALUE_ERROR = 32 * U
# Leverages lose κu in float64, so up to this κ they keep 13 digits.
FLOAT_WHITENING_COND = 100
# A robust variance, or 1 − leverage, that cancels to this share of its terms has seven digits.
LEAST_VARIANCE_SHARE = 1e-24
# Two sums of squares of the same rows agree to this share, which leaves room for a float64 factor.
SAME_SQUARES = 1e-8
# Below this share, 1 − leverage needs a factor in double-double, and rss less a row another fit.
FLOAT_ROOM = 1e-3
# Up to this many columns, a few rows are tried before a pass asks whether they span a constant.
SAMPLED_COLUMNS = 32
SAMPLED_MISFIT = 1e-2  # That rules it out even for float16.

# The least ridge of a smoothing spline, in units where the range of x and the weights are near 1.
# Its square, with a low word, must not underflow.
LEAST_SMOOTHING = 1e-120
# GCV searches this factor beyond the ridges at which the spline begins to interpolate and to bend,
# and prefers the straight line unless another score is lower by more than this share.
SMOOTHING_MARGIN = 1e5
SMOOTHING_TIE = 1e-12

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
# Columns whose means are below this share of their magnitudes have been centred.
CENTRED_MEAN = 1e-3
# scikit-learn discards singular values below this share of the largest. A column may be somewhat
# longer than the singular value that it causes.
SKLEARN_CUTOFF = 1e-6
CUTOFF_MARGIN = 10
RESPONSE_ROUNDING = 16 * U  # A column that explains only this share of y is needless too.

# Absorbed effects are refined until their error is this share of a column. The slopes feel its
# square times κ²ρ, which the promise of the last digits limits to 1e30.
EFFECTS_ERROR = 1e-22
# The first error is enough if every combination of the columns, and every residual, keeps the
# second share of its length: it is then still right to 14 digits.
EFFECTS_FIRST_ERROR, EFFECTS_SEPARATION = 1e-17, 1e-3
# A correction in float64 aims at this gain, well above the rounding of sums over long levels.
EFFECTS_STEP = 1e-10
# The last one aims this far below the goal, as its residual may understate its error.
EFFECTS_MARGIN = 100
# Products from before that correction are kept if their relative error is below this.
EARLY_SUMMARY_ERROR = 1e-18
# Up to so many columns, their products are summed as the effects are removed.
SWEPT_COLUMNS = 64
# After so many corrections, the exact dummies take the place of their Schur complement.
EFFECTS_ROUNDS = 7
# Conjugate gradients give way to a factor unless so many steps gain so much: 70 for a correction.
EFFECTS_WINDOW, EFFECTS_WINDOW_GAIN = 4, 0.3
# The rank of several factors is first sought with this many rows for each class of levels.
SAMPLED_DIFFERENCES = 12
# A step is shared out in at most so many pieces. Each has at least the second number of rows, and
# the third for every sum that it keeps.
EFFECTS_PIECES, EFFECTS_PIECE_ROWS, EFFECTS_ROWS_PER_SUM = 16, 1 << 16, 40
# The Schur complement is formed only if that takes at most so many products for each label. Up to
# the second number, it costs less than the iterations that would show that it is needed.
SCHUR_PRODUCTS, THIN_SCHUR_PRODUCTS = 100, 0.5
# So many of its columns take less time as a dense table than entry by entry.
NARROW_LEVELS = 32
# From this order on, a solve with its factor is long enough to share the columns among threads.
THREADED_LEVELS = 2000
# Removing the effects from a row takes as long as so many terms for each column.
SWEEP_COST = 25
# With so many rows for each level, a second table of sums pays for a second thread.
ROWS_PER_SUM = 6
# A lighter level, beside the heaviest row, would have squares that underflow.
LEAST_LEVEL_WEIGHT = 1e-150
