# The constants of the constrained solver that can change an answer.

cdef enum:
    # The active set takes a step or two for each variable. Beyond this it reports failure.
    STEPS_PER_VARIABLE = 200
    # Fresh tableaus for one solution. The second usually confirms the first.
    MAX_ROUNDS = 8
    # A column may be this many bits shorter in A than in the constraints, beside the longest one,
    # before the dual method scales it by the constraints.
    IMBALANCE_BITS = 8
    # Beyond this many more, a test of optimality in norm can miss a violated row.
    UNCHECKED_SHIFT = 12

# Constraints that contradict each other by less than this share differ only by their rounding.
cdef const double DATA_ROUNDING = 2.0 ** -49
# The rounding that the dual method gathers over its steps, relative to the largest x on the way.
cdef const double DUAL_NOISE = 2.0 ** -101
# A row that x violates by less than this share of its size cannot move a digit, even at κ = 1e10.
cdef const double NEGLIGIBLE_VIOLATION = 1e-26
# Below full rank the dual method adds this times ‖x − x₀‖², which moves the gradient by far less
# than its rounding. The method's own errors grow as the inverse root.
cdef const double PROXIMAL_WEIGHT = 1e-21
# A multiplier this many times the gradient is taken as a sign that the tight rows are dependent but
# for their rounding.
cdef const double HUGE_MULTIPLIER = 1e8
# Smaller Cholesky pivots are left to the careful test that frees one slot at a time.
cdef const double DOUBTFUL_PIVOT = 1e-9
# A bound on the share of its movement that a round on a fresh tableau leaves as error.
cdef const double ROUND_CONTRACTION = 1e-3
# A variable is put on a bound that it misses by less than this share of x, and than its error.
cdef const double SNAP = 1e-20
