"""Share independent pieces of work among the CPU's cores."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import torch
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (it loads the BLAS of compiled loops)

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def threads_for_products(count: int) -> Iterator[None]:
    """Let each call into torch or BLAS use this many threads."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        with _blas().limit(limits=count):
            yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def workers(most: int) -> Iterator[ThreadPoolExecutor]:
    """A thread for each core, up to `most`. Work that has not started is dropped on leaving."""
    cores = torch.get_num_threads()
    count = max(1, min(cores, most))
    with threads_for_products(cores // count):
        pool = ThreadPoolExecutor(count)
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)


def each_on_a_core(work: Callable[[Item], Result], items: Sequence[Item], is_large: bool) -> Iterator[Result]:
    """The results in order. Unless the work `is_large`, this thread does it all."""
    if torch.get_num_threads() == 1:
        yield from map(work, items)
    elif is_large:
        with workers(len(items)) as pool:
            yield from pool.map(work, items)
    else:
        with threads_for_products(1):
            yield from map(work, items)
