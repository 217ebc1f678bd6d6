"""The table of a BIDS tree's samples, with the columns of their events, subjects and sessions."""

from collections.abc import Collection
from dataclasses import dataclass

from ...arrays import Rows
from ..tables.table import Table
from .layout import SCAN_ENTITIES, Scan
from .participants import Fact, read_facts
from .sampling import shared_cell
from .tsv import from_cells, spelled_alike


@dataclass(frozen=True)
class Entry:
    """A row of the table."""

    run: int  # the scan run's place among all
    name: str  # within the scan run
    events: Table
    rows: Rows  # of `events`


def event_table(found: list[Scan], entries: list[Entry], named: Collection[str]) -> tuple[Table, set[str]]:
    """The table, and the case-folded names of its columns from participants.tsv and sessions.tsv.

    Those files are read only if the events lack one of the `named` columns.
    """
    needed, runs = {name.casefold() for name in named}, _run_names(found)
    spellings: dict[str, str] = {}
    records = [
        spelled_alike(_record(found[entry.run], runs[entry.run], entry, needed), spellings)
        for entry in entries
    ]
    keys = list(dict.fromkeys(key for record in records for key in record))
    if not any(record["session"] for record in records):
        keys.remove("session")

    own = {key.casefold() for key in keys}
    facts, notes = ([dict[str, Fact]()] * len(found), []) if needed <= own else read_facts(found)
    joined = dict.fromkeys(name for each in facts for name in each if name.casefold() not in own)
    for record, entry in zip(records, entries, strict=True):
        record |= {name: fact.text for name, fact in facts[entry.run].items() if name in joined}
    keys += joined

    def origin(row: int, column: int) -> str:
        entry, name = entries[row], keys[column]
        if name not in joined:
            line = entry.events.lines[entry.rows[0]]
            return f"{entry.events.source}, line {line}, column {table.title(column)}"
        if fact := facts[entry.run].get(name):
            return fact.place
        return f"No table has {name!r} for {found[entry.run].image.path.name}, so it"

    source = "the table of events, participants and sessions" if joined else "the table of events"
    table = from_cells(source, keys, ([record.get(key, "") for key in keys] for record in records))
    table.index, table.origin = 0, origin
    table.notes += notes
    return table, {name.casefold() for name in joined}


def _record(scan: Scan, run: str, entry: Entry, needed: set[str]) -> dict[str, str]:
    """The cells of a sample's scan run and of its events, by column."""
    about = {
        "": f"{run}_{entry.name}",
        "subject": scan.entities.get("sub", ""),
        "session": scan.entities.get("ses", ""),
        "task": scan.entities.get("task", ""),
        "run": run,
    }
    return about | {
        name: shared_cell(entry.events, column, entry.rows, name.casefold() in needed)
        for column, name in enumerate(entry.events.names)
        if name.casefold() not in about
    }


def _run_names(found: list[Scan]) -> list[str]:
    """By the entities that differ. Where that is only the run, its number alone."""
    keys = [key for key in SCAN_ENTITIES if len({scan.entities.get(key) for scan in found}) > 1]
    if keys in ([], ["run"]):
        return [scan.entities.get("run", "1") for scan in found]
    return ["_".join(f"{key}-{scan.entities[key]}" for key in keys if key in scan.entities) for scan in found]
