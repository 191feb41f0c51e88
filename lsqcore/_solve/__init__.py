"""From summaries to solutions.

A `Factor` (Cholesky, QR or SVD) solves the normal equations approximately, at a known rate of
contraction, and one loop refines any of them against the rows. `ladder` picks the cheapest factor
that will do, and turns to `rank` if none has full rank: then `dependence` solves across a gap in
the singular values, and `truncation` where there is none. Wide matrices and pseudoinverses are the
same normal equations with another right-hand side. Small problems take the ladder's first rung in
one compiled call.
"""
