"""Small pieces of float32 arithmetic, written so that the compiler can apply them to many values at once."""

import math
from typing import Any, cast

import numpy as np

from ...compiling import subroutine

#: numba compiles a function anew for each literal integer that it is called with, but not for this one.
ZERO = cast(int, np.int64(0))
#: A plain 0 or 1 would turn float32 arithmetic into float64.
NOUGHT: Any = np.float32(0)
ONE: Any = np.float32(1)

_LOG_2, _LEAST_POWER = np.float32(math.log(2)), np.float32(-100)
_EXP_SERIES = tuple(np.float32(1 / math.factorial(power)) for power in range(7, -1, -1))
_LOG_SERIES = tuple(np.float32(2 / power) for power in range(13, 0, -2))


@subroutine
def add_multiple(target: Any, factor: float, vectors: Any, which: int) -> None:
    """target += factor · vectors[which]."""
    single = np.float32(factor)
    for i in range(len(target)):
        target[i] += single * vectors[which, i]


@subroutine
def falling_exp(value: Any) -> Any:
    """exp(−|value|), but at least 2⁻¹⁰⁰. The C library's would take one value at a time."""
    power = max(-abs(value) / _LOG_2, _LEAST_POWER)
    whole = np.rint(power)
    rest, total = (power - whole) * _LOG_2, NOUGHT
    for coefficient in _EXP_SERIES:
        total = total * rest + coefficient
    return total * np.int32((np.int32(whole) + 127) << 23).view(np.float32)  # the bits of 2^whole


@subroutine
def log_one_plus(value: Any) -> Any:
    """log(1 + value) for a value from 0 to 1, by the series of 2·atanh(value/(2 + value))."""
    ratio, total = value / (ONE + ONE + value), NOUGHT
    for coefficient in _LOG_SERIES:
        total = total * ratio * ratio + coefficient
    return total * ratio
