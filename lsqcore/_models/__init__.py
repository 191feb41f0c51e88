"""Statistical models. Each picks a row source, asks the solvers for an estimate, and wraps it.

`sample` checks the data, `estimation` turns rows or a summary into `Part`s, and `Fit` reports
them. No model has a solver of its own.
"""
