"""Where a sweep's tasks run: in this process, in processes of their own, or on a Dask cluster."""

import logging
import multiprocessing
import os
import shutil
import signal
import threading
import warnings
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from typing import Any

import psutil

from ..data.dataset import Dataset
from ..errors import InputError, optional
from .tasks import Outcome, Task

Outcomes = Generator[Outcome, None, None]

CONNECT_SECONDS = 4
PROCESS_BYTES = 2**30  # the libraries, and a wave of models


def _run(task: Task) -> list[Outcome]:
    from .worker import WORKER  # only a worker needs torch

    return WORKER.run(task)


def _failed(task: Task, error: str) -> list[Outcome]:
    return [Outcome(key, error=error) for key in task.specs]


def default_jobs(threads: int, data_bytes: int, may_use_gpus: bool) -> int:
    """One for each GPU; or else as many as there are cores and memory for."""
    if may_use_gpus and shutil.which("nvidia-smi"):
        import torch

        if count := torch.cuda.device_count():
            return count
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(
        1, min(cores // threads, psutil.virtual_memory().available // (PROCESS_BYTES + 8 * data_bytes))
    )


def in_this_process(tasks: list[Task], data: dict[str, Dataset]) -> Outcomes:
    from .worker import Worker

    worker = Worker(data)
    for task in tasks:
        yield from worker.run(task)


def _start(slot: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the sweep ends its workers itself

    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()
    import torch

    if count := torch.cuda.device_count():
        torch.cuda.set_device(slot % count)


def in_processes(tasks: list[Task], jobs: int) -> Outcomes:
    """Each process is a pool of its own, so that one which dies takes only its own task with it."""

    def pool(slot: int) -> ProcessPoolExecutor:
        return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _start, (slot,))

    others, pools, waiting = (
        multiprocessing.active_children(),
        [pool(slot) for slot in range(jobs)],
        tasks[::-1],
    )
    running: dict[Future[list[Outcome]], tuple[int, Task]] = {}
    try:
        while waiting or running:
            for slot in sorted(set(range(jobs)) - {slot for slot, _ in running.values()})[: len(waiting)]:
                task = waiting.pop()
                running[pools[slot].submit(_run, task)] = slot, task
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                slot, task = running.pop(future)
                try:
                    yield from future.result()
                except BrokenProcessPool:
                    pools[slot] = pool(slot)
                    yield from _failed(
                        task, "Its worker was killed, perhaps for lack of memory. Try fewer --jobs."
                    )
    finally:
        for child in set(multiprocessing.active_children()) - set(others) if running else ():
            child.kill()
        for each in pools:
            each.shutdown()


@contextmanager
def cluster(address: str, say: Callable[[str], None]) -> Iterator[Any]:
    distributed = optional("distributed", "cluster", "--scheduler")
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"--scheduler: no Dask scheduler answers at {address} ({error}). "
            "Start one with `dask scheduler`, and give the address that it prints."
        ) from None
    with client:
        if not client.nthreads():
            say(f"Waiting for a worker to join {address}.")
        yield client


def on_cluster(tasks: list[Task], client: Any) -> Outcomes:
    """The scheduler gives a lost worker's tasks to another."""
    futures = {
        client.submit(_run, task, pure=False, priority=-place): task for place, task in enumerate(tasks)
    }
    for future in optional("distributed", "cluster", "--scheduler").as_completed(futures, loop=client.loop):
        task = futures.pop(future)
        try:
            outcomes = future.result()
        except (
            Exception
        ) as error:  # the workers that tried it died, or lack sparsinv, or the scheduler is gone
            outcomes = _failed(task, f"The cluster could not run it ({type(error).__name__}: {error}).")
        yield from outcomes
