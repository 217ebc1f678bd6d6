"""From a spec to a run folder."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from ..data.dataset import Dataset
from ..data.load import load
from ..evaluation.study import Progress, Study
from ..spec.run import Spec
from .folder import check_destination
from .read import Run
from .write import write_run


@dataclass
class Listener:
    """How a caller follows the work. By default nothing is said."""

    progress: Progress = field(default=lambda name: lambda share: None)
    say: Callable[[str], None] = field(default=lambda text: None)


def train(spec: Spec, folder: Path, listener: Listener) -> Run:
    started = time.perf_counter()
    check_destination(folder)
    data = read_data(spec, listener)
    loading = time.perf_counter() - started
    result = Study(spec, data).run(spec, listener.progress)
    for warning in result.warnings:
        listener.say(f"Warning: {warning}")
    if earlier := write_run(result, folder, loading, started):
        listener.say(f"The earlier results in {folder} are now in {earlier}.")
    return Run(folder)


def read_data(spec: Spec, listener: Listener) -> Dataset:
    data = load(spec)
    test = f" and {data.test_rows:,} test rows" if data.test_rows else ""
    listener.say(f"Read {len(data.train):,} rows{test}, with {len(data.features):,} features.")
    for note in data.notes:
        listener.say(note)
    return data
