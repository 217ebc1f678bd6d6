"""From a spec to a run folder: once, or for each point of a sweep."""

import hashlib
import json
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .. import __version__
from ..data.dataset import Dataset
from ..data.load import load
from ..engine.plan import Advance
from ..errors import SparsinvError
from ..evaluation.study import Progress, Study
from ..spec.load import Point
from ..spec.run import Spec
from .csv_files import Cell, read_csv, write_csv
from .folder import RUN_FILE, SWEEP_FILE, check_destination, next_free, publishing, replacing
from .read import FORMAT, Run
from .write import write_run


def _silent(name: str) -> Advance:
    return lambda share: None


@dataclass
class Listener:
    """How a caller follows the work. By default nothing is said."""

    progress: Progress = _silent
    say: Callable[[str], None] = field(default=lambda text: None)


def train(spec: Spec, folder: Path, listener: Listener) -> Run:
    started = time.perf_counter()
    check_destination(folder)
    data = _read(spec, listener)
    loading = time.perf_counter() - started
    result = Study(spec, data).run(spec, listener.progress)
    for warning in result.warnings:
        listener.say(f"Warning: {warning}")
    if earlier := write_run(result, folder, loading, started):
        listener.say(f"The earlier results in {folder} are now in {earlier}.")
    return Run(folder)


def _read(spec: Spec, listener: Listener) -> Dataset:
    data = load(spec)
    test = f" and {data.test_rows:,} test rows" if data.test_rows else ""
    listener.say(f"Read {len(data.train):,} rows{test}, with {len(data.features):,} features.")
    for note in data.notes:
        listener.say(note)
    return data


def run_key(spec: Spec, data: Dataset) -> str:
    """The same for the same work: the filled-in spec, the data's bytes and the program's version."""
    content = [spec.model_dump(mode="json", exclude={"name"}), sorted(data.hashes.values()), __version__]
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:12]


def sweep(points: Sequence[Point], folder: Path, listener: Listener) -> list[SparsinvError]:
    """Run each point that is not yet in the folder. Returns the errors of those that failed."""
    if not (folder / SWEEP_FILE).is_file():
        check_destination(folder)
    advance = listener.progress(f"{len(points)} runs")
    rows: dict[int, dict[str, Cell]] = {}
    errors: list[SparsinvError] = []
    study: Study | None = None
    shared = {
        key: place for place, key in enumerate(dict.fromkeys(Study.key(point.spec) for point in points))
    }
    try:
        for index in sorted(range(len(points)), key=lambda index: shared[Study.key(points[index].spec)]):
            spec, started = points[index].spec, time.perf_counter()
            swept = {key: _cell(value) for key, value in points[index].values.items()}
            key = ""
            try:
                if study is None or Study.key(study.spec) != Study.key(spec):
                    study = None  # frees the last data before the next are read
                    study = Study(spec, _read(spec, Listener() if rows else listener))
                loading = time.perf_counter() - started
                key = run_key(spec, study.data)
                _open_sweep(folder, spec.name, listener)
                if not (folder / "runs" / key / RUN_FILE).is_file():
                    result = study.run(spec, _silent)
                    for warning in result.warnings:
                        listener.say(f"Warning ({_label(swept)}): {warning}")
                    write_run(result, folder / "runs" / key, loading, started)
                means = {name: each.mean for name, each in Run(folder / "runs" / key).own_scores.items()}
                rows[index] = {"run": key, "status": "done", **swept, "overlap": None, **means}
            except SparsinvError as error:
                if len(shared) == 1 and study is None:
                    raise
                errors.append(error)
                listener.say(f"Failed ({_label(swept)}): {error}")
                rows[index] = {"run": key, "status": "failed", **swept, "error": str(error)}
            advance(1 / len(points))
    finally:
        if rows:
            _open_sweep(folder, points[0].spec.name, listener)
            _write_index(folder, list(points[0].values), [rows[index] for index in sorted(rows)])
    return errors


def _open_sweep(folder: Path, name: str, listener: Listener) -> None:
    if (folder / SWEEP_FILE).is_file():
        return
    with publishing(folder) as publication:
        about = {"program": "sparsinv", "format_version": FORMAT, "name": name}
        (publication.draft / SWEEP_FILE).write_text(json.dumps(about, indent=2) + "\n", encoding="utf-8")
    if publication.earlier:
        listener.say(f"The earlier results in {folder} are now in {publication.earlier}.")


def _write_index(folder: Path, swept: list[str], rows: list[dict[str, Cell]]) -> None:
    path = folder / "sweep.csv"
    with replacing(path) as draft:
        write_csv(draft, ["run", "status", *swept], rows)
        # An index of other runs is the only record of which values they swept.
        if path.is_file() and {row.get("run") for row in read_csv(path)} - {row["run"] for row in rows} - {
            ""
        }:
            path.rename(next_free(path, ".csv"))


def _cell(value: object) -> Cell:
    plain = isinstance(value, str | int | float) and not isinstance(value, bool)
    return value if plain and isinstance(value, str | int | float) else json.dumps(value)


def _label(swept: dict[str, Cell]) -> str:
    return ", ".join(f"{key}={value}" for key, value in swept.items())
