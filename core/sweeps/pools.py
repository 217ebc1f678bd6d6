"""Where a sweep's tasks run: in this process, in processes of their own, or on a Dask cluster."""

import logging
import multiprocessing
import os
import shutil
import signal
import threading
import warnings
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Connection, wait
from typing import Any

from ..data.cache import releasing_pages
from ..data.dataset import Dataset
from ..errors import InputError, optional
from ..limits import free_memory, usable_cores
from ..runs.folder import uninterrupted
from .tasks import Outcome, Task

Outcomes = Generator[Outcome, None, None]

CONNECT_SECONDS = 4
PROCESS_BYTES = 2**30  # a worker's memory without its data: the libraries and the models in training


def _run(task: Task) -> list[Outcome]:
    from .worker import WORKER  # only a worker needs torch

    return WORKER.run(task)


def _run_on_cluster(task: Task) -> list[Outcome]:
    with releasing_pages():
        return _run(task)


def _failed(task: Task, error: str) -> list[Outcome]:
    return [Outcome(key, error=error) for key in task.specs]


def default_jobs(threads: int, data_bytes: int, may_use_gpus: bool) -> int:
    """The number of worker processes: one for each GPU, or else as many as cores and memory allow."""
    if may_use_gpus and shutil.which("nvidia-smi"):
        import torch

        if torch.cuda.is_available():
            return torch.cuda.device_count()
    by_memory = free_memory() // (PROCESS_BYTES + 8 * data_bytes)
    return max(1, min(usable_cores() // threads, by_memory))


def in_this_process(tasks: list[Task], data: dict[str, Dataset]) -> Outcomes:
    """Run the tasks one after another, starting from the `data` that the sweep has read already."""
    from .worker import Worker

    worker = Worker(data)
    for task in tasks:
        yield from worker.run(task)


def _serve(slot: int, connection: Connection) -> None:
    """The life of a worker process: run each task that arrives, and send back its outcomes."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the sweep ends its workers itself

    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()
    import torch

    if torch.cuda.is_available():
        torch.cuda.set_device(slot % torch.cuda.device_count())
    with suppress(EOFError, ConnectionError):  # the sweep has ended
        while True:
            connection.send(_run(connection.recv()))


def in_processes(tasks: list[Task], jobs: int) -> Outcomes:
    """Run the tasks in `jobs` processes. One that dies takes only its own task with it.

    Each has a pipe whose far end it alone holds, so its death is seen at any moment. A ProcessPoolExecutor
    waits for ever for the rest of a result whose worker was killed while sending it.
    """
    context, waiting = multiprocessing.get_context("spawn"), tasks[::-1]
    running: dict[Connection, tuple[int, Task]] = {}

    def start(slot: int) -> Connection:
        ours, theirs = context.Pipe()
        with uninterrupted(), theirs:
            process = context.Process(target=_serve, args=(slot, theirs))
            process.start()
            for step in (ours.close, process.join, process.kill):  # run last to first
                stack.callback(step)
        return ours

    def give(connection: Connection, slot: int) -> None:
        running[connection] = slot, waiting.pop()
        with suppress(OSError):  # a dead worker is noticed when its answer is read
            connection.send(running[connection][1])

    with ExitStack() as stack:
        for slot in range(min(jobs, len(tasks))):
            give(start(slot), slot)
        while running:
            ready = wait(list(running))
            answered = [each for each in running if each in ready]
            for connection in answered:
                slot, task = running.pop(connection)
                try:
                    outcomes = connection.recv()
                except (EOFError, OSError):
                    outcomes = _failed(
                        task, "Its worker was killed, perhaps for lack of memory. Try fewer --jobs."
                    )
                    if waiting:
                        connection = start(slot)
                if waiting:
                    give(connection, slot)
                yield from outcomes


@contextmanager
def cluster(address: str, say: Callable[[str], None]) -> Iterator[Any]:
    """Connect to the Dask scheduler at this address, and yield the client."""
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
    """Run the tasks on a Dask cluster. The scheduler gives a lost worker's tasks to another."""
    futures = {
        client.submit(_run_on_cluster, task, pure=False, priority=-place): task
        for place, task in enumerate(tasks)
    }
    for future in optional("distributed", "cluster", "--scheduler").as_completed(futures, loop=client.loop):
        task = futures.pop(future)
        try:
            outcomes = future.result()
        except Exception as error:  # its workers died or lack sparsinv, or the scheduler is gone
            outcomes = _failed(task, f"The cluster could not run it ({type(error).__name__}: {error}).")
        yield from outcomes
