"""How the solvers' loops are compiled."""

from collections.abc import Callable
from pathlib import Path
from typing import Any
from zlib import crc32

from ....compiling import compiled

_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))


def entry_point(function: Callable[..., Any]) -> Any:
    """A compiled function that Python calls. It is kept on disk, with all that it calls from this folder."""
    # numba would notice a change only in the function's own file, so the cache is named for the whole folder.
    function.__qualname__ += f"_{crc32(_SOURCES):x}"
    return compiled(function)
