"""Run each point of a sweep into one folder, keeping the runs that it already holds."""

import json
import math
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..data.dataset import Dataset
from ..data.load import load
from ..errors import InputError
from ..grouping import grouped
from ..runs.csv_files import Cell
from ..runs.folder import check_destination
from ..runs.listener import Listener
from ..runs.read import Run, SweepIndex
from ..spec.load import Point
from . import pools
from .store import Store
from .tasks import Outcome, Task, batches, data_key, run_key

INDEX_SECONDS = 2  # between two writes of sweep.csv


@dataclass(frozen=True)
class Workers:
    """Where a sweep runs: in `jobs` processes on this machine, or on the cluster at `scheduler`."""

    jobs: int | None = None
    threads: int = 1  # of each run
    scheduler: str | None = None


class Sweep:
    """Plans a sweep's runs, hands them to workers, and saves their results as they arrive."""

    def __init__(self, points: Sequence[Point], folder: Path, listener: Listener) -> None:
        self.points, self.listener = points, listener
        self.store = Store(folder, points[0].spec.name, listener)
        self.planned: dict[str, Point] = {}  # by the run's key
        self.rows: dict[str, dict[str, Cell]] = {}
        self.failures: list[Outcome] = []
        self.data: dict[str, Dataset] = {}  # only the data set that was read last, by its `data_key`
        self.data_bytes = self.data_cells = 0
        self.index: SweepIndex | None = None  # as this sweep left it

    def run(self, workers: Workers) -> SweepIndex:
        """Do the runs that the folder lacks, and return the index as this sweep left it."""
        with ExitStack() as stack:
            client = None
            if workers.scheduler is not None:
                client = stack.enter_context(pools.cluster(workers.scheduler, self.listener.say))
            tasks = self._plan(workers.threads)
            count = sum(len(task.specs) for task in tasks)
            if done := len(self.rows) - len(self.failures):
                self.listener.say(f"{done:,} of the {len(self.planned):,} runs are done already.")
            outcomes = self._here(tasks, workers) if client is None else pools.on_cluster(tasks, client)
            stack.callback(self._index, last=True)
            advance, written = self.listener.progress(f"{count:,} runs"), -np.inf
            for outcome in stack.enter_context(closing(outcomes)):
                self._take(outcome)
                advance(1 / count)
                if time.monotonic() > written + INDEX_SECONDS:
                    self._index(last=False)
                    written = time.monotonic()
        assert self.index is not None
        return self.index

    def _here(self, tasks: list[Task], workers: Workers) -> pools.Outcomes:
        gpus = any(
            spec.model.suits_gpu(self.data_cells) if spec.device == "auto" else spec.device != "cpu"
            for spec in (point.spec for point in self.points)
        )
        jobs = min(workers.jobs or pools.default_jobs(workers.threads, self.data_bytes, gpus), len(tasks))
        if jobs == 1:
            return pools.in_this_process(tasks, self.data)
        self.data.clear()
        return pools.in_processes(tasks, jobs)

    def _plan(self, threads: int) -> list[Task]:
        """Give each point its key, record the runs that are done, and return tasks for the others."""
        tasks, keys = [], dict[int, str]()
        sharing = grouped(range(len(self.points)), lambda place: data_key(self.points[place].spec))
        for number, places in enumerate(sharing.values()):
            spec, hashes, error = self.points[places[0]].spec, {}, ""
            try:
                # The first data set is described to the user. Later generated ones have no file to hash,
                # unless they have groups.
                if number == 0 or spec.data.kind != "synthetic" or spec.model.groups is not None:
                    hashes = self._read(self.points[places[0]], describe=number == 0)
            except InputError as wrong:
                if len(sharing) == 1:
                    raise
                error = str(wrong)
            if hashes:
                check_destination(self.store.folder, [Path(name) for name in hashes])
            keys |= {place: run_key(self.points[place].spec, hashes) for place in places}
            own = {keys[place]: self.points[place] for place in places}
            self.planned |= own
            for key in own:
                if error:
                    self._take(Outcome(key, error=error, wrong_input=True))
                elif run := self.store.finished(key):
                    self._record(key, run)
            for batch in batches({key: point.spec for key, point in own.items()}):
                if left := {key: spec for key, spec in batch.items() if key not in self.rows}:
                    tasks.append(Task(left, hashes, threads))
        self.planned = {keys[place]: point for place, point in enumerate(self.points)}
        return tasks

    def _read(self, point: Point, describe: bool) -> dict[str, str]:
        self.data.clear()
        data = self.data[data_key(point.spec)] = load(point.spec)
        if describe:
            self.listener.describe(data)
        in_memory = min(data.x.nbytes, 2**28) if isinstance(data.x, np.memmap) else data.x.nbytes
        self.data_bytes = max(self.data_bytes, in_memory)
        self.data_cells = max(self.data_cells, math.prod(data.x.shape))
        return data.hashes

    def _swept(self, key: str) -> dict[str, Cell]:
        return {name: _cell(value) for name, value in self.planned[key].values.items()}

    def _take(self, outcome: Outcome) -> None:
        key = outcome.key
        label = ", ".join(f"{name}={value}" for name, value in self._swept(key).items())
        if outcome.files:
            self._record(key, run := self.store.add(key, outcome.files))
            for warning in run.about.warnings:
                self.listener.say(f"Warning ({label}): {warning}")
        else:
            self.failures.append(outcome)
            self.rows[key] = {"run": key, "status": "failed", **self._swept(key), "error": outcome.error}
            self.listener.say(f"Failed ({label}): {outcome.error}")

    def _record(self, key: str, run: Run) -> None:
        means = {name: each.mean for name, each in run.own_scores.items()}
        self.rows[key] = {"run": key, "status": "done", **self._swept(key), "overlap": None, **means}

    def _index(self, last: bool) -> None:
        """Write sweep.csv, with the runs that another sweep saved, or that were saved just before Ctrl-C."""
        if not self.rows and not self.store.keys() & self.planned.keys():
            return
        with self.store.alone():
            done = {key for key, row in self.rows.items() if row["status"] == "done"}
            for key in (self.store.keys() & self.planned.keys()) - done:
                if run := self.store.finished(key):
                    self._record(key, run)
            if rows := [self.rows[key] for key in self.planned if key in self.rows]:
                self.store.index(list(self.points[0].values), rows, self.planned, last)
                if last:
                    self.index = SweepIndex(self.store.folder)


def _cell(value: object) -> Cell:
    if isinstance(value, str | int | float) and not isinstance(value, bool):
        return value
    return json.dumps(value)
