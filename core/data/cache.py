"""The folder for what is downloaded or derived from the inputs, and matrices that are built there once."""

import errno
import hashlib
import json
import mmap
import os
import shutil
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from weakref import ref

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray
from platformdirs import user_cache_path

from .. import __version__
from ..errors import InputError

RELEASE_SECONDS = 0.02  # in which a process reads some hundred MB at most
_MAPPINGS: list[ref[Any]] = []  # the memory maps of the matrices that this process has opened


def cache_folder() -> Path:
    """The folder that SPARSINV_CACHE names, or else the user's cache folder."""
    return Path(os.environ.get("SPARSINV_CACHE") or user_cache_path("sparsinv"))


def cached(
    inputs: object,
    shape: tuple[int, int],
    build: Callable[[], Iterable[tuple[Iterable[int], NDArray[np.float32]]]],
) -> NDArray[np.float32]:
    """A matrix on disk, mapped into memory. `build` yields its rows with their numbers, in any order, and
    `inputs` is everything that they depend on."""
    key = hashlib.sha256(json.dumps([inputs, shape, __version__], sort_keys=True).encode()).hexdigest()[:32]
    path, size = cache_folder() / "matrices" / f"{key}.f32", 4 * shape[0] * shape[1]
    partial = path.with_suffix(".partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with FileLock(path.with_suffix(".lock")):
            if not path.is_file() or path.stat().st_size != size:
                try:
                    _write(partial, size, shape[1], build)
                    partial.replace(path)
                finally:
                    partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot write {size / 2**30:,.2f} GiB of images to the cache in {path.parent}: "
            f"{error.strerror}. Free some space, or set SPARSINV_CACHE to a folder on another disk."
        ) from None
    # torch wants an array that can be written to, though nothing does. A private copy would reserve memory.
    matrix = np.memmap(path, np.float32, "r+", shape=shape)
    _MAPPINGS.append(ref(matrix.base))
    return matrix


@contextmanager
def releasing_pages() -> Iterator[None]:
    """Keep the pages of cached matrices out of this process's resident memory while the block runs.

    Dask ends a worker whose resident memory passes its limit, and counts every page of a mapped file that
    the worker has read. A released page stays in the system's file cache, and returns when it is read.
    """
    done = threading.Event()

    def release() -> None:
        while not done.wait(RELEASE_SECONDS):
            _release_pages()
        _release_pages()

    thread = threading.Thread(target=release, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _release_pages() -> None:
    for reference in _MAPPINGS:
        if (mapping := reference()) is not None and hasattr(mapping, "madvise"):  # Windows has none
            mapping.madvise(mmap.MADV_DONTNEED)


def _write(
    path: Path,
    size: int,
    width: int,
    build: Callable[[], Iterable[tuple[Iterable[int], NDArray[np.float32]]]],
) -> None:
    with path.open("wb") as file:
        if shutil.disk_usage(path.parent).free < size:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        for rows, block in build():
            for row, values in zip(rows, block, strict=True):
                file.seek(4 * width * int(row))
                file.write(values.astype(np.float32, copy=False).tobytes())
        file.flush()
        os.fsync(file.fileno())
