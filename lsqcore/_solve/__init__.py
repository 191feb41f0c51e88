"""The public solvers, as a thin layer over the compiled one.

`problem` checks what users pass and makes it real. `solver` hands it to the kernels, which choose
the route, and turns their statuses into errors. `geometry` finds the rank, the condition number and
the null space when a solution did not need them. The models use `solved`, which keeps the factor.
"""
