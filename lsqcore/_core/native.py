"""The compiled modules, and the choice of instruction set."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from _lsqcore import cpu, drivers

__all__ = ["AVAILABLE", "drivers", "kernels"]

AVAILABLE = cpu.variants()


def _chosen() -> str:
    name = os.environ.get("LSQCORE_KERNELS") or AVAILABLE[0]
    if name not in AVAILABLE:
        raise ImportError(f"LSQCORE_KERNELS is {name!r}, but this processor runs only {AVAILABLE}")
    return name


if TYPE_CHECKING:
    from _lsqcore import baseline as kernels
else:
    kernels = import_module(f"_lsqcore.{_chosen()}")
