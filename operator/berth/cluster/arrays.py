"""The arrays that rules work on. Each has one entry per row of the node table."""

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
# Floats divide several times faster than integers, and are exact up to 2**53: 8 PiB of memory.
Vector = NDArray[np.float64]
Indices = NDArray[np.intp]
