"""Carry out a sweep's tasks, keeping the data and the folds from one to the next."""

import threading
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from threadpoolctl import threadpool_limits

from .. import __version__
from ..data.dataset import Dataset
from ..data.load import load
from ..device import device_errors
from ..errors import FitError, InputError, SparsinvError
from ..runs.listener import Listener
from ..runs.write import write_run
from ..spec.run import Spec
from ..study.study import Study
from .tasks import Outcome, Task, data_key, study_key


class Worker(threading.local):
    """Runs tasks, and remembers the last data set and study. Each thread has its own."""

    def __init__(self, data: dict[str, Dataset] | None = None) -> None:
        self.data = data or {}
        self.studies: dict[str, Study] = {}

    def run(self, task: Task) -> list[Outcome]:
        """Do a task's runs on its own number of threads, since that decides the last digits of a sum."""
        before = torch.get_num_threads()
        torch.set_num_threads(task.threads)
        try:
            with threadpool_limits(task.threads, "blas"):
                if len(specs := list(task.specs.values())) > 1:
                    with suppress(Exception):  # each is then tried alone, and gives its own error
                        self._study(specs[0], task).prepare(specs)
                return [self._outcome(key, spec, task) for key, spec in task.specs.items()]
        finally:
            torch.set_num_threads(before)

    def _study(self, spec: Spec, task: Task) -> Study:
        if task.version != __version__:
            raise FitError(f"A worker has sparsinv {__version__}, and the sweep has {task.version}.")
        if (data := self.data.get(data_key(spec))) is None or data.hashes != task.hashes:
            self.data, self.studies = {}, {}
            data = self.data[data_key(spec)] = load(spec)
        if data.hashes != task.hashes:
            raise FitError(
                "The data changed during the sweep, or a worker has other files under their names."
            )
        if study_key(spec) not in self.studies:
            self.studies = {study_key(spec): Study(spec, data)}
        return self.studies[study_key(spec)]

    def _outcome(self, key: str, spec: Spec, task: Task) -> Outcome:
        try:
            started = time.perf_counter()
            study = self._study(spec, task)
            loading = time.perf_counter() - started
            result = study.run(spec, Listener().progress)
            with TemporaryDirectory() as folder, device_errors():
                write_run(
                    result, Path(folder), loading, time.perf_counter() - loading - result.seconds["fit"]
                )
                return Outcome(key, {path.name: path.read_bytes() for path in Path(folder).iterdir()})
        except SparsinvError as error:
            return Outcome(key, error=str(error), wrong_input=isinstance(error, InputError))
        except Exception as error:  # whatever went wrong, the other runs go on
            return Outcome(key, error=f"{type(error).__name__}: {error}")


WORKER = Worker()
