"""How loops are compiled."""

from collections.abc import Callable
from functools import partial
from typing import Any

from numba import njit

_compile: Any = partial(njit, nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")


def compiled(function: Callable[..., Any]) -> Any:
    """The function as machine code, which is kept on disk if numba finds a folder that it may write to."""
    try:
        return _compile(cache=True)(function)
    except RuntimeError:  # the installation and the home folder are both read-only
        return _compile()(function)
