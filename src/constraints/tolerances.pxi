# The constants of the constrained solver that can change an answer.

cdef enum:
    # The active set takes a step or two for each variable. Beyond this it reports failure.
    STEPS_PER_VARIABLE = 200
    # Fresh tableaus for one solution. The second usually confirms the first.
    MAX_ROUNDS = 8
    # A column may be this many bits shorter in A than in the constraints, beside the longest one,
    # before the dual method scales it by the constraints.
    IMBALANCE_BITS = 8
    # A coefficient that has outgrown the fit gets a scale this many bits beyond its size, so that
    # the next run can take it further. Its noise grows with the scale, which forbids many more.
    RESCALING_LEAD_BITS = 12
    # A run can enlarge a coefficient by 1e13 and more, so this many cover the range of float64.
    MAX_RESCALINGS = 24
    # The objective may stay level while the coefficients grow. This many such runs end the search.
    IDLE_RESCALINGS = 3

# Constraints that contradict each other by less than this share differ only by their rounding.
cdef const double DATA_ROUNDING = 2.0 ** -49
# The rounding that the dual method gathers over its steps, relative to the largest x on the way.
cdef const double DUAL_NOISE = 2.0 ** -101
# A row that x violates by less than this share of its terms cannot move a digit, even at κ = 1e10.
cdef const double NEGLIGIBLE_VIOLATION = 1e-26
# Where its Hessian may be singular, the dual method adds this times ‖x‖², which moves the gradient
# by far less than its rounding. The method's own errors grow as the inverse root.
cdef const double PROXIMAL_WEIGHT = 1e-21
# A light weight is the square of the default rank tolerance: it holds back no direction above that.
cdef const double LIGHT_PROXIMAL_WEIGHT = 1e-26
# A firm one is the most that the rounding of the gradient hides. Its noise is about 1e-22.
cdef const double FIRM_PROXIMAL_WEIGHT = 1e-17
# The dual method's own point stands if it is the minimizer for rows that differ by this share of
# their lengths. Even 2**IMBALANCE_BITS times as much is far below the last digit of the fit.
cdef const double DUAL_ROW_ERROR = 1e-21
# Below full rank, a gradient as large as the rank tolerance is ignored. If x is this many times the
# fit, that can hide 1e-7 of the objective, so x is compared with the dual method's point.
cdef const double DOUBTFUL_CANCELLATION = 1e6
# A multiplier this many times the gradient is taken as a sign that the tight rows are dependent but
# for their rounding.
cdef const double HUGE_MULTIPLIER = 1e8
# Smaller Cholesky pivots are left to the careful test that frees one slot at a time.
cdef const double DOUBTFUL_PIVOT = 1e-9
# A bound on the share of its movement that a round on a fresh tableau leaves as error.
cdef const double ROUND_CONTRACTION = 1e-3
# A variable is put on a bound that it misses by less than this share of x, and than its error.
cdef const double SNAP = 1e-20
