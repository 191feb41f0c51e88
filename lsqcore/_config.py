"""What this installation runs on."""

import platform

import numpy as np
import scipy

from ._core import native
from ._core.threads import thread_count

__version__ = "0.1.0"


def show_config() -> None:
    """Print the versions, the instruction set and the number of threads in use."""
    lapack = scipy.show_config(mode="dicts")["Build Dependencies"]["lapack"]
    chosen = native.kernels.__name__.rpartition(".")[2]
    facts = {
        "lsqcore": __version__,
        "numpy": np.__version__,
        "scipy": scipy.__version__,
        "python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        "lapack": f"{lapack['name']} {lapack.get('version', '')}",
        "kernels": f"{chosen} (available: {', '.join(native.AVAILABLE)})",
        "threads": thread_count(),
    }
    for name, value in facts.items():
        print(f"{name:8} {value}")
