"""Run each point of a grid into one folder, keeping the runs that it already holds."""

import hashlib
import json
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from .. import __version__
from ..data.dataset import Dataset
from ..engine.plan import Advance
from ..errors import SparsinvError
from ..evaluation.study import Study
from ..models.method import part
from ..spec.load import Point
from ..spec.run import Spec
from .csv_files import Cell, read_csv, write_csv
from .execute import Listener, read_data
from .folder import RUN_FILE, SWEEP_FILE, check_destination, next_free, publishing, replacing
from .read import FORMAT, Run
from .write import write_run


def run_key(spec: Spec, data: Dataset) -> str:
    """The same for the same work: the filled-in spec, the data's bytes and the program's version."""
    content = [spec.model_dump(mode="json", exclude={"name"}), sorted(data.hashes.values()), __version__]
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:12]


def sweep(points: Sequence[Point], folder: Path, listener: Listener) -> list[SparsinvError]:
    """Returns the errors of the runs that failed."""
    if not (folder / SWEEP_FILE).is_file():
        check_destination(folder)
    advance = part(listener.progress(f"{len(points)} runs"), 1 / len(points))
    sharing = defaultdict(list)
    for index, point in enumerate(points):
        sharing[Study.key(point.spec)].append(index)
    rows: dict[int, dict[str, Cell]] = {}
    errors: list[SparsinvError] = []
    try:
        for indices in sharing.values():
            runner = _Runner(folder, listener, advance, quiet=bool(rows))
            for index in indices:
                swept = {key: _cell(value) for key, value in points[index].values.items()}
                label = ", ".join(f"{key}={value}" for key, value in swept.items())
                try:
                    means = runner.run(points[index].spec, label)
                    rows[index] = {"run": runner.key, "status": "done", **swept, "overlap": None, **means}
                except SparsinvError as error:
                    if len(sharing) == 1 and runner.study is None:
                        raise  # the data or the folds, which every run shares
                    errors.append(error)
                    listener.say(f"Failed ({label}): {error}")
                    rows[index] = {"run": runner.key, "status": "failed", **swept, "error": str(error)}
    finally:
        if rows:
            _open_sweep(folder, points[0].spec.name, listener)
            _write_index(folder, list(points[0].values), [rows[index] for index in sorted(rows)])
    return errors


class _Runner:
    """Runs the specs that share data and folds, which it reads once."""

    def __init__(self, folder: Path, listener: Listener, advance: Advance, quiet: bool) -> None:
        self.folder, self.listener, self.advance, self.quiet = folder, listener, advance, quiet
        self.study: Study | None = None
        self.key = ""  # of the latest run; empty if its data could not be read

    def run(self, spec: Spec, label: str) -> dict[str, float]:
        """The mean of each of the run's scores."""
        started, left = time.perf_counter(), 1.0

        def advance(share: float) -> None:
            nonlocal left
            left -= share
            self.advance(share)

        try:
            self.study = self.study or Study(
                spec, read_data(spec, Listener() if self.quiet else self.listener)
            )
            loading, self.key = time.perf_counter() - started, run_key(spec, self.study.data)
            folder = self.folder / "runs" / self.key
            if not (folder / RUN_FILE).is_file():
                result = self.study.run(spec, lambda name: part(advance, 0.9 * (name == spec.model.kind)))
                for warning in result.warnings:
                    self.listener.say(f"Warning ({label}): {warning}")
                _open_sweep(self.folder, spec.name, self.listener)
                write_run(result, folder, loading, started)
        finally:
            advance(left)
        return {name: each.mean for name, each in Run(folder).own_scores.items()}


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
    return (
        value if isinstance(value, str | int | float) and not isinstance(value, bool) else json.dumps(value)
    )
