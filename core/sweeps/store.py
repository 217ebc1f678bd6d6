"""A sweep's folder, which other sweeps may be writing to as well."""

import csv
import json
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from ..errors import InputError
from ..runs.csv_files import Cell, csv_bytes, read_csv
from ..runs.destinations import Written
from ..runs.folder import (
    INDEX_FILE,
    INDEX_RECORD,
    RUN_FILE,
    SWEEP_FILE,
    check_destination,
    next_free,
    publishing,
    uninterrupted,
)
from ..runs.listener import Listener
from ..runs.read import FORMAT, Run


class Store:
    """The runs and the index in a sweep's folder. Nothing is written until there is a result."""

    def __init__(self, folder: Path, name: str, listener: Listener) -> None:
        self.folder, self.name, self.listener = folder, name, listener
        self.runs, self.lock = folder / "runs", FileLock(folder / ".lock")
        check_destination(folder)

    def _open(self) -> None:
        if (self.folder / SWEEP_FILE).is_file():
            return
        about = {"program": "sparsinv", "format_version": FORMAT, "name": self.name}
        with publishing(self.folder, unless=SWEEP_FILE) as publication:
            (publication.draft / SWEEP_FILE).write_text(json.dumps(about, indent=2) + "\n", encoding="utf-8")
        if publication.earlier:
            self.listener.say(f"The earlier results in {self.folder} are now in {publication.earlier}.")

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Keep other sweeps, and Ctrl-C, waiting. Ctrl-C inside the lock's own code would leave it held."""
        with uninterrupted():
            self._open()
            with self.lock:
                yield

    def keys(self) -> set[str]:
        """The names in runs/, whichever sweep put them there."""
        return {path.name for path in self.runs.glob("*")}

    def _whole(self, key: str) -> Run | None:
        if not os.path.lexists(self.runs / key):
            return None
        run = Run(self.runs / key)
        run.check_whole()
        return run

    def finished(self, key: str) -> Run | None:
        """The run with this key, if it is done. One that is damaged is moved aside, to be done again."""
        with suppress(InputError, FileNotFoundError):
            return self._whole(key)
        with self.alone():  # and look again, since another sweep may have moved it or done it by now
            try:
                return self._whole(key)
            except InputError as error:
                moved = (self.runs / key).rename(next_free(self.runs / key))
                self.listener.say(f"{str(error).partition('. ')[0]}. Moved the run to {moved}.")
                return None

    def add(self, key: str, files: dict[str, bytes]) -> Run:
        """Save a run's files. If another sweep has saved that run meanwhile, its folder stands."""
        self._open()
        with publishing(self.runs / key, unless=RUN_FILE) as publication:
            for name, content in files.items():
                (publication.draft / Path(name).name).write_bytes(content)
        return Run(self.runs / key)

    def index(self, swept: list[str], rows: list[dict[str, Cell]], keys: Collection[str], last: bool) -> None:
        """Write sweep.csv. One that the user edited is moved aside.

        An index of runs other than `keys` is the only record of which values they swept, so it stays: in
        its place until the `last` call, and then under another name.
        """
        path = self.folder / INDEX_FILE
        with self.alone():
            try:
                foreign = path.is_file() and bool({row["run"] for row in read_csv(path)} - set(keys))
            except (ValueError, KeyError, csv.Error):
                foreign = True
            if foreign and not last:
                return
            content = csv_bytes(["run", "status", *swept], rows)
            if moved := Written(self.folder / INDEX_RECORD).write(path, content, keep=foreign):
                self.listener.say(
                    f"The earlier {path} lists other runs or may hold edits, and is now {moved}."
                )
