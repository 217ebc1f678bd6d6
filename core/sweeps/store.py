"""A sweep's folder, which other sweeps may be writing to as well."""

import json
from collections.abc import Collection
from pathlib import Path

from filelock import FileLock

from ..errors import InputError
from ..runs.csv_files import Cell, read_csv, write_csv
from ..runs.folder import (
    RUN_FILE,
    SWEEP_FILE,
    check_destination,
    next_free,
    publish_once,
    publishing,
    replacing,
)
from ..runs.listener import Listener
from ..runs.read import FORMAT, Run


class Store:
    def __init__(self, folder: Path, name: str, listener: Listener) -> None:
        self.folder, self.name, self.listener = folder, name, listener
        check_destination(folder)

    def _open(self) -> None:
        if (self.folder / SWEEP_FILE).is_file():
            return
        about = (
            json.dumps({"program": "sparsinv", "format_version": FORMAT, "name": self.name}, indent=2) + "\n"
        )
        if not (self.folder / RUN_FILE).is_file():
            publish_once(self.folder, {SWEEP_FILE: about.encode()})
            return
        with publishing(self.folder) as publication:
            (publication.draft / SWEEP_FILE).write_text(about, encoding="utf-8")
        self.listener.say(f"The earlier results in {self.folder} are now in {publication.earlier}.")

    def finished(self, key: str) -> Run | None:
        """A run that is damaged is moved aside, so that it is done again."""
        if not (folder := self.folder / "runs" / key).exists():
            return None
        try:
            run = Run(folder)
            run.check_whole()
        except InputError as error:
            self.listener.say(f"{error} Moved it to {folder.rename(next_free(folder.with_name(f'.{key}')))}.")
            return None
        return run

    def add(self, key: str, files: dict[str, bytes]) -> Run:
        self._open()
        publish_once(self.folder / "runs" / key, files)
        return Run(self.folder / "runs" / key)

    def index(self, swept: list[str], rows: list[dict[str, Cell]], keys: Collection[str], last: bool) -> None:
        """An index of other runs is the only record of which values they swept, so it is kept: in its place
        until the `last` call, and then under another name."""
        self._open()
        path = self.folder / "sweep.csv"
        with FileLock(self.folder / ".lock"):
            try:
                foreign = path.is_file() and bool({row["run"] for row in read_csv(path)} - set(keys))
            except (ValueError, KeyError):
                foreign = True
            if last or not foreign:
                with replacing(path) as draft:
                    write_csv(draft, ["run", "status", *swept], rows)
                    if foreign:
                        next_free(path, ".csv").write_bytes(path.read_bytes())
