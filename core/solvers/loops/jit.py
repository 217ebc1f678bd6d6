"""How the solvers' loops are compiled."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any
from zlib import crc32

from ...compiling import compiled


def entry_point(function: Callable[..., Any]) -> Any:
    """A compiled function that Python calls. It is kept on disk, with all that it calls from its own folder
    and from this one."""
    # numba would notice a change only in the function's own file, so the cache is named for both folders.
    folders = Path(inspect.getfile(function)).parent, Path(__file__).parent
    sources = b"".join(path.read_bytes() for folder in folders for path in sorted(folder.glob("*.py")))
    function.__qualname__ += f"_{crc32(sources):x}"
    return compiled(function)
