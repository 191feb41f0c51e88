"""Functions of NumPy and SciPy, with their signatures and their results, on lsqcore's solver.

A drop-in differs from its original only where the data shows the original to be wrong. Each file
translates the arguments and results of one job. A few errors keep the original's wording, because
programs match it.
"""

from ._curve_fit import curve_fit
from ._lsq_linear import lsq_linear
from ._lstsq import lstsq, scipy_lstsq
from ._nnls import nnls
from ._pinv import pinv
from ._polyfit import polyfit

__all__ = ["curve_fit", "lsq_linear", "lstsq", "nnls", "pinv", "polyfit", "scipy_lstsq"]
