"""What this installation runs on, for people and for threadpoolctl."""

import os
import platform

import numpy as np
import scipy
import threadpoolctl

from ._core import native
from ._core.threads import set_thread_count, thread_count

__version__ = "0.2.1"


class ThreadController(threadpoolctl.LibController):
    """The one setting that limits both the Python threads and the kernels' own."""

    user_api = internal_api = "lsqcore"
    # threadpoolctl knows a library by the name of a shared object that is loaded.
    filename_prefixes = (os.path.basename(native.drivers.__file__).lower(),)

    def get_num_threads(self) -> int:
        return thread_count()

    def set_num_threads(self, num_threads: int) -> None:
        set_thread_count(num_threads)

    def get_version(self) -> str:
        return __version__


threadpoolctl.register(ThreadController)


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
