"""Large sparse problems and operators.

The kernels factor or iterate, and refine one solution of the normal equations: that is a `System`.
The least norm, equalities and the choice of a penalty are each a few such solves.
"""
