"""What participants.tsv and sessions.tsv say of each scan run."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ...errors import InputError, listing
from .layout import Scan, plain_label
from .tsv import read_tsv, spelled_alike

ID_COLUMNS = {"sub": "participant_id", "ses": "session_id"}


@dataclass(frozen=True)
class Fact:
    """One cell about a scan run's subject or session."""

    text: str
    place: str  # for messages


class _Sheet:
    """A table with one row for each subject, or for each session."""

    def __init__(self, path: Path) -> None:
        self.table = table = read_tsv(path, None)
        # The sessions table in a subject's folder has that subject in its name, and needs no column for it.
        self.keys = {"participants.tsv": ["sub"], "sessions.tsv": ["sub", "ses"]}.get(path.name, ["ses"])
        columns = [table.column(ID_COLUMNS[key], "data.path") for key in self.keys]
        self.rows: dict[tuple[str, ...], int] = {}
        for row, cells in enumerate(zip(*map(table.text, columns), strict=True)):
            labels = tuple(map(plain_label, self.keys, cells))
            if (first := self.rows.setdefault(labels, row)) != row and all(labels):
                raise InputError(
                    f"{table.cell(row, columns[-1])}: {cells[-1]!r} is also on line {table.lines[first]}. "
                    "Keep one row."
                )

    def owner(self, scan: Scan) -> str:
        """The name of the row that the scan run needs."""
        return "_".join(f"{key}-{scan.entities.get(key, '')}" for key in self.keys)

    def row(self, scan: Scan) -> int | None:
        """The scan run's row, if it has one."""
        return self.rows.get(tuple(plain_label(key, scan.entities.get(key, "")) for key in self.keys))

    def facts(self, scan: Scan) -> Iterator[tuple[str, Fact]]:
        """Each column's cell for the scan run. The cells are empty if it has no row."""
        table, row = self.table, self.row(scan)
        for name in filter(None, table.names):
            column = table.column(name, "data.path")  # which refuses two columns of one name
            if row is None:
                yield name, Fact("", f"{table.source} has no row for {self.owner(scan)}, so its {name!r}")
            else:
                yield name, Fact(table.text(column)[row], table.cell(row, column))


def read_facts(found: list[Scan]) -> tuple[list[dict[str, Fact]], list[str]]:
    """Each scan run's cells by column, and notes. Of two tables with a column, the more specific counts."""
    sheets = {path: _Sheet(path) for path in dict.fromkeys(path for scan in found for path in scan.sheets)}
    by_run, notes, spellings = [], [], dict[str, str]()
    for scan in found:
        facts: dict[str, Fact] = {}
        for path in scan.sheets:
            for name, fact in spelled_alike(dict(sheets[path].facts(scan)), spellings).items():
                if fact.text or name not in facts:
                    facts[name] = fact
        by_run.append(facts)
    for path, sheet in sheets.items():
        if absent := [sheet.owner(scan) for scan in found if path in scan.sheets and sheet.row(scan) is None]:
            notes.append(f"Warning: {path.name} has no row for {listing(dict.fromkeys(absent))}.")
    return by_run, notes
