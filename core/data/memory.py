"""Hand freed memory back to the system."""

import ctypes
import platform

import pyarrow


def release_freed_memory() -> None:
    """glibc keeps freed blocks of up to 32 MiB. Work on a large table frees so many that they would outweigh
    the table."""
    pyarrow.default_memory_pool().release_unused()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
