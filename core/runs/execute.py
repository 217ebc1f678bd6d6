"""From a spec to a run folder."""

import time
from pathlib import Path

from ..data.load import load
from ..device import device_errors
from ..spec.run import Spec
from ..study.study import Study
from .folder import check_destination, publishing
from .listener import Listener
from .read import Run
from .write import write_run


def train(spec: Spec, folder: Path, listener: Listener) -> Run:
    """Fit and score a spec, and save the run in `folder`. Earlier results there are moved aside."""
    started = time.perf_counter()
    check_destination(folder)
    data = load(spec)
    inputs = [Path(name) for name in data.hashes]
    check_destination(folder, inputs)
    listener.describe(data)
    loading = time.perf_counter() - started
    result = Study(spec, data).run(spec, listener.progress)
    for note in result.notes:
        listener.say(note)
    for warning in result.warnings:
        listener.say(f"Warning: {warning}")
    with publishing(folder, inputs) as publication, device_errors():
        write_run(result, publication.draft, loading, started)
    if publication.earlier:
        listener.say(f"The earlier results in {folder} are now in {publication.earlier}.")
    return Run(folder)
