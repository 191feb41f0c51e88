from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

_Floats: TypeAlias = NDArray[np.float64]

def cholesky(G: _Floats) -> bool: ...
def product(A: _Floats, B: _Floats) -> _Floats: ...
def eigh(S: _Floats) -> tuple[_Floats, _Floats]: ...
