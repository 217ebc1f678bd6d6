"""How the solvers' loops are compiled."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast
from zlib import crc32

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])

OPTIONS: Any = {
    "nogil": True,
    "fastmath": {"reassoc", "contract"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))


def compiled(function: Function) -> Function:
    """The function in machine code, as a part of the functions that call it."""
    return cast(Function, njit(**OPTIONS | {"no_cpython_wrapper": True})(function))


def cached(function: Function) -> Function:
    """The same for a function that Python calls. It is kept on disk, with all that it calls."""
    # numba would notice a change only in the function's own file, so the cache is named for the whole folder.
    function.__qualname__ += f"_{crc32(_SOURCES):x}"
    return cast(Function, njit(cache=True, **OPTIONS)(function))
