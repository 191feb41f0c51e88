"""Names for the kinds of array that the layers pass around."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[Any]

# Double-double numbers: a last axis of length two holds the high word and the low word.
Pairs: TypeAlias = NDArray[np.float64]

# What users pass: anything that `numpy.asarray` reads, a sparse matrix or a data frame.
Data: TypeAlias = Any
