"""Names for the kinds of NumPy arrays that pass between modules."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
#: Features, which are float32 for images and float64 otherwise.
Values = NDArray[np.floating[Any]]
#: Places in an array, such as the numbers of rows, or codes that count from 0.
Rows = NDArray[np.int64]
Flags = NDArray[np.bool_]
Labels = NDArray[np.str_]
