"""Statistical models. Each picks a row source, asks the solver for an estimate, and wraps it.

No model has a solver of its own.
"""
