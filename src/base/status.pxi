# How a solver has ended.

cdef enum:
    SOLVED = 0
    # No x satisfies all the constraints.
    INFEASIBLE
    # The method has found no point that it can show to be the solution.
    UNFINISHED
    # The solution would be decided by the rounding of the constraints.
    ILL_POSED
    # An entry is NaN or infinite, or a weight is negative.
    NOT_FINITE
    # The solution is too large for float64.
    OVERFLOWED
    # The weights are so unequal that they lower the rank.
    STIFF_WEIGHTS
    # A method that was asked for by name needs full rank, or a smaller condition number.
    RANK_DEFICIENT
    ILL_CONDITIONED
    # A route has found that it cannot reach the last digit, and leaves the problem to the next.
    DECLINED
    # The same, with a forecast: the matrix suits a float32 factor; it needs more than a float64
    # one; or it is singular with no gap in its singular values.
    LOOKS_EASY
    LOOKS_ILL
    LOOKS_SINGULAR
