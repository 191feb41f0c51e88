"""Regression with absorbed effects or with instruments.

The effects are removed from every column in double-double (`within`), as the rows are read. What
is left is an ordinary regression with the same slopes and residuals (Frisch and Waugh 1933), and
goes to the one solver. An error in the effects changes the slopes only by its square.
"""
