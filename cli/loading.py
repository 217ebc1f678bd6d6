"""Load a command's libraries without the garbage collector's attention."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def loading() -> Iterator[None]:
    """For a block of imports. What they create lasts as long as the process, so the collector need not search
    it: neither while it grows, nor during the work, nor at the exit."""
    modules = len(sys.modules)
    gc.disable()
    try:
        yield
    finally:
        if len(sys.modules) > modules:
            gc.freeze()
        gc.enable()
