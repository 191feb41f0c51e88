"""The solver for Cython code: ``from lsqcore.cython_api cimport lstsq, nnls``.

The declarations are in cython_api.pxd, beside this file. When a module that cimports them is
loaded, it finds the functions here, compiled for the processor that it is running on.
"""

from pathlib import Path

from ._core.native import kernels

__all__ = ["get_include"]

__pyx_capi__ = kernels.__pyx_capi__


def get_include() -> str:
    """Return the folder to put on Cython's include path, if the package is not on `sys.path`."""
    return str(Path(__file__).parents[1])
