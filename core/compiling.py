"""How loops are compiled."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])

_compile: Any = partial(njit, nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")


def compiled(function: Callable[..., Any]) -> Any:
    """The function as machine code, which is kept on disk if numba finds a folder that it may write to."""
    try:
        return _compile(cache=True)(function)
    except RuntimeError:  # the installation and the home folder are both read-only
        return _compile()(function)


def subroutine(function: Function) -> Function:
    """A function that only compiled code calls. It is quicker to compile, and is kept with its callers."""
    return cast(Function, _compile(no_cpython_wrapper=True, no_cfunc_wrapper=True)(function))
