# Linear constraints, as a problem holds them.

ctypedef struct Constraints:
    # lower ≤ (x, Nx) ≤ upper. N is count × n, by rows, and each bound has n + count entries.
    const double* N
    const double* lower
    const double* upper
    # The first rows of N are equalities, and the others have no lower end.
    Py_ssize_t count, equalities
    # Whether to free variables by their unscaled gradients, which picks SciPy's among equal minima.
    bint like_lawson_hanson
