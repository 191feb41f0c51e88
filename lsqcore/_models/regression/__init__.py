"""Linear regression with inference, which the other models build on.

`sample` checks the data, `estimation` turns rows or a summary into `Part`s, and `Fit` reports them.
"""
