# How a solver has ended.

cdef enum:
    SOLVED = 0
    # No x satisfies all the constraints.
    INFEASIBLE
    # The method has found no point that it can show to be the solution.
    UNFINISHED
    # The solution would be decided by the rounding of the constraints.
    ILL_POSED
