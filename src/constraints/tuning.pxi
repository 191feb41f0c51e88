# The constants of the constrained solver that change only its time: they steer guesses, which the
# test of optimality accepts or rejects.

cdef enum:
    # In float64 the active set may cycle, so it gives up after this many steps a variable.
    FLOAT_STEPS = 6
    # Sweeps of coordinate descent for a first guess; each costs less than one active-set step.
    LEAST_SWEEPS = 2
    MAX_SWEEPS = 60
    # Responses under bounds go one to a lane up to this many variables. They get a fixed number of
    # sweeps, then rounds of pivoting, of which the first exchange all that they can.
    LANE_VARIABLES = 32
    LANE_SWEEPS = 6
    LANE_ROUNDS = 10
    EAGER_ROUNDS = 3
    # The cost of an active-set solve for each entry of its tableau, in terms of the summary kernel.
    ACTIVE_SET_COST = 120
    # The multiply-adds of one step of an active-set method, for each entry of its matrices.
    STEP_COST = 4
    # A matrix of fewer entries has all its columns priced as quickly as a shortlist of them.
    SHORTLIST_ENTRIES = 4096
    # A shortlist has at most two columns for each row, and this many more.
    SHORTLIST_EXTRA = 48
    # The search for the most violated row keeps a maximum for so many groups of rows.
    RUN_GROUPS = 16

# The least pivot, relative to its row, for which a guessed constraint enters the tableau.
cdef const double GUESSED_PIVOT = 1e-3
# Beyond this condition number, coordinate descent guesses no better than the origin.
cdef const double SWEEP_COND = 1e6
# Columns whose slopes are within this share of the steepest are tried before all are priced again.
cdef const double SHORTLIST = 0.6
# In float64, a unit column this near the span of the free ones is taken to depend on them.
cdef const double FLOAT_DEPENDENT = 1e-12
