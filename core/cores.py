"""How the CPU's cores are used: each takes a piece of work of its own, such as a training set or a network.

Threads that share one small product gain little, and wait for each other whenever the machine has other work.
So a product has one thread, unless there are more cores than pieces.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from queue import SimpleQueue
from threading import RLock
from typing import Any, TypeVar

import numpy as np
import torch
from threadpoolctl import ThreadpoolController

from .limits import usable_cores
from .settings import shared

Item = TypeVar("Item")
Result = TypeVar("Result")

#: A piece of work on fewer cells of a table than this is mostly Python, which threads cannot share.
CELLS_FOR_THREADS = 2**19
PROGRESS_SECONDS = 0.1

_CORES: ContextVar[int] = ContextVar("cores", default=0)
_BLAS_OWNER = RLock()
_usable_cores = cache(usable_cores)


def cores() -> int:
    """The number of cores for this work: torch's threads when it began, within the limits of a container or
    job."""
    return _CORES.get() or min(torch.get_num_threads(), _usable_cores())


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (it loads the BLAS that compiled loops call)

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def _torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


#: torch's number is each thread's own, but it is also the number that new threads start with.
_keeping_default = shared(lambda: _torch_threads(torch.get_num_threads()))


@contextmanager
def threads_for_products(count: int) -> Iterator[None]:
    """Let each call into torch or BLAS have this many threads. The number of `cores` stays as it is."""
    with _keeping_default(), ExitStack() as stack:
        stack.callback(_CORES.reset, _CORES.set(cores()))
        stack.enter_context(_torch_threads(count))
        # BLAS has one number for the whole process. Of fits that run side by side, the first one sets it.
        if _BLAS_OWNER.acquire(blocking=False):
            stack.callback(_BLAS_OWNER.release)
            stack.enter_context(_blas().limit(limits=count))
        yield


@contextmanager
def workers(most: int) -> Iterator[ThreadPoolExecutor]:
    """A thread for each core, up to `most`. Work that has not started is dropped on leaving."""
    count = max(1, min(cores(), most))
    with threads_for_products(cores() // count):
        pool = ThreadPoolExecutor(count)
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)


def each_on_a_core(work: Callable[[Item], Result], items: Sequence[Item], cells: int) -> Iterator[Result]:
    """The results in order, of work that reads this many cells in all."""
    if cores() == 1 or cells < CELLS_FOR_THREADS * len(items):
        yield from map(work, items)
    else:
        with workers(len(items)) as pool:
            yield from pool.map(work, items)


class StepReports:
    """Lets work on other threads report its steps, and tells it when to stop."""

    def __init__(self) -> None:
        self.stop = np.zeros(1, np.bool_)  # an array, so that compiled loops can look at it too
        self._steps = SimpleQueue[int]()

    def __call__(self, steps: int) -> None:
        if self.stop[0]:
            raise CancelledError
        self._steps.put(steps)

    def collect(self) -> int:
        """The steps that have been reported since the last call."""
        return sum(self._steps.get() for _ in range(self._steps.qsize()))


def each_with_progress(
    work: Callable[[Item, StepReports], Result],
    items: Sequence[Item],
    most: int,
    advance: Callable[[int], None],
) -> list[Result]:
    """The results in order, from at `most` so many threads. This thread tells `advance` of their steps."""
    progress, results = StepReports(), []
    with workers(min(most, len(items))) as pool:
        try:
            for future in [pool.submit(work, item, progress) for item in items]:
                is_done = False
                while not is_done:
                    is_done = bool(wait([future], PROGRESS_SECONDS).done)
                    advance(progress.collect())
                results.append(future.result())
        finally:
            progress.stop[0] = True  # after an error or Ctrl-C, the others need not finish
    return results
