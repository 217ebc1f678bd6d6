"""How the solvers' loops are compiled."""

from collections.abc import Callable
from pathlib import Path
from typing import Any
from zlib import crc32

from ...compiling import compiled

_SOLVERS = Path(__file__).parents[1]
#: Every file whose functions or constants end up in the machine code.
_SOURCES = [
    *sorted(_SOLVERS.rglob("*.py")),
    _SOLVERS.parent / "compiling.py",
    _SOLVERS.parent / "families/risk_sets.py",
]
_VERSION = crc32(b"".join(path.read_bytes() for path in _SOURCES))


def entry_point(function: Callable[..., Any]) -> Any:
    """A compiled function that Python calls. It is kept on disk, with all that it calls."""
    # numba would notice a change only in the function's own file, so the cache is named for all of them.
    function.__qualname__ += f"_{_VERSION:x}"
    return compiled(function)
