"""Bases, as row sources that are never built whole.

A `Basis` is what the user writes. Bound to the columns of a table, it becomes `Term`s, which know
their knots, levels or domain. A `Design` is the terms with an intercept, and makes the `Rows`.
"""
