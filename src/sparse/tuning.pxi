# The constants of the sparse routes that change only the time taken. Costs are in terms.

cdef enum:
    # A piece of a pass has at least so many entries, and if it can so many for each of its sums.
    SPARSE_PIECE_ENTRIES = 1 << 15
    ENTRIES_PER_SUM = 24
    # The sums of the pieces are added up in ranges of this many columns.
    SUMMED_COLUMNS = 1 << 13
    # Stencils are made of aligned groups of so many rows. They are cut where their sums would leave
    # the first cache. Both numbers are powers of two.
    STENCIL_GROUP = 16
    STENCIL_ROWS = 256
    # A row of up to this many entries fits in the registers.
    REGISTER_ENTRIES = 12
    # A row is left out of the factor if it is longer than LONG_ROW_RATIO·√n and than the first of
    # these, and if there are no more of them than the second. A column with so many neighbours is
    # ordered last.
    LEAST_LONG_ROW = 16
    MOST_LONG_ROWS = 100
    # A band up to this width is factored as one. A wider one gains from the fronts' vector kernels.
    MOST_BAND_WIDTH = 12
    # Threads share a front in stripes of this many rows, and take about so many subtrees each.
    FRONT_STRIPE = 48
    SUBTREES_PER_THREAD = 8
    # Steps of the power method for each extreme singular value.
    SPARSE_POWER_STEPS = 2
    PROGRESS_STEPS = 10
    # A normal matrix stores up to so many diagonals whole, and multiplies by them in strips of rows
    # whose results stay in the first cache.
    MOST_DIAGONALS = 32
    DIAGONAL_STRIP = 512
    # Rows are sorted by length up to the first of these, in strips that keep their locality.
    SORTED_LENGTHS = 32
    SORTED_ROWS = 1024
    # Beside scattered reads, the processor does not fetch a stream of rows early enough by itself.
    # It is asked for the entries and the rows this far ahead.
    ENTRIES_AHEAD = 512
    ROWS_AHEAD = 128
    # Nor does it foresee the rows of a factor, which have gaps and are also read backwards.
    FACTOR_ENTRIES_AHEAD = 1024

cdef const double LONG_ROW_RATIO = 10
# From the first ratio on, a row costs as much inside the factor as the solve that puts it back.
# Such rows are left out if their products are so many times the others', and so many a column.
cdef const double COSTLY_ROW_RATIO = 1.5
cdef const double COSTLY_ROWS_SHARE = 3
cdef const double COSTLY_ROWS_PRODUCTS = 100
# Rows are sorted for an iteration if this share of them differ in length from the one before.
cdef const double UNEVEN_SHARE = 0.15

# A merged front may store a share of zeros between these, which is SMALL_FRONT_PIVOTS over its
# pivots: a small front costs more to assemble than to factor.
cdef const double LEAST_ZERO_SHARE = 0.05
cdef const double MOST_ZERO_SHARE = 0.6
cdef const double SMALL_FRONT_PIVOTS = 5
# What assembling an entry of a front costs, in its multiply-adds, and what one of those costs.
cdef const double ASSEMBLY_COST = 15
cdef const double FRONT_COST = 0.7

# What ordering, factoring and solving are likely to cost for each product of two entries in a row,
# if the pattern is as kind as a plane grid's.
cdef const double ANALYSIS_COST = 1500
# At worst the factor is dense. It then costs this for each such product and for each entry,
# besides its multiply-adds.
cdef const double DENSE_PRODUCT_COST = 70
cdef const double DENSE_ENTRY_COST = 70
cdef const double DENSE_FRONT_COST = 0.4
# A bound on κ takes the place of an estimate up to these values, for a factor and for an iteration.
# However loose it is, it then costs fewer steps than it saves.
cdef const double FACTOR_BOUNDED_COND = 2000
cdef const double ITERATION_BOUNDED_COND = 30
# The cost of a step of the iteration for each entry, row and column, and its fixed cost.
cdef const double ITERATION_COST = 8
cdef const double STEP_FIXED_COST = 2e4
# With the normal matrix, the cost for each column, and for each entry of a whole diagonal. One is
# worth storing if this share of it is filled.
cdef const double NORMAL_COLUMN_COST = 18
cdef const double DIAGONAL_COST = 3
cdef const double FULL_DIAGONAL_SHARE = 0.25
# A probe and two passes take about this many steps for each unit of κ. The probe is a quarter.
cdef const double STEPS_PER_COND = 25
cdef const double PROBE_SHARE = 4
# An iteration forms the normal matrix if rows have on average at most so many entries, and if κ is
# below the second, where its rounding costs refinement at most a pass.
cdef const double SHORT_ROW_ENTRIES = 3.5
cdef const double NORMAL_MATRIX_COND = 1e4
# A sparse matrix is factored as a dense one if that costs less than this for each entry and
# response, plus a fixed cost.
cdef const double SPARSE_ENTRY_COST = 400
cdef const double SPARSE_FIXED_COST = 1e7
