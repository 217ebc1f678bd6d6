"""Which rows of a table are used, and what it says of each: its outcome, name, environment and group."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...arrays import Rows
from ...errors import InputError, suggestion
from ...spec.labelled import Labelled
from .identifiers import names_column
from .missing import mark_missing
from .outcome import are_measurements, read_outcome, refuse_twins
from .survival import read_survival
from .table import NO_LABEL, NO_NUMBER, WORD_OR_MISSING, Table
from .text_cells import from_columns
from .turning import counts_rows

OUTCOME_KEYS = ("data.target", "data.event")


@dataclass(frozen=True)
class Part:
    """The training table or the test table, and the rows of it that are used."""

    table: Table
    rows: Rows
    target: int


def roles(spec: Labelled, fold_column: str | None) -> dict[str, str]:
    """The columns that the spec gives a role, by its key."""
    named = {
        "data.target": spec.target,
        "data.event": spec.event,
        "data.id": spec.id,
        "data.environment": spec.environment,
        "data.group": spec.group_column,
        "evaluation.column": fold_column,
    }
    return {key: name for key, name in named.items() if name is not None}


class Samples:
    """The rows that are used, with their outcomes and labels."""

    def __init__(self, tables: list[Table], spec: Labelled, fold_column: str | None) -> None:
        """The first table is for training."""
        self.spec, self.fold_column, table = spec, fold_column, tables[0]
        self.notes = [note for each in tables for note in each.notes]
        taken = {key: table.column(name, key) for key, name in roles(spec, fold_column).items()}
        for first, second in combinations(taken, 2):
            if first in OUTCOME_KEYS and taken[first] == taken[second]:
                raise InputError(
                    f"{second} and {first} are both {table.title(taken[first])}. "
                    "The outcome can have no other role."
                )
        self.taken = set(taken.values())
        _check_spellings(tables, spec)
        self.parts = [self._used_rows(each, training=each is table) for each in tables]
        self.task = "survival" if spec.event else spec.task
        self.classes: list[str] = []
        #: For survival, whether each status that was found counts as an event.
        self.statuses: dict[str, bool] = {}
        outcomes = [(part.table, part.target, part.rows) for part in self.parts]
        if spec.event:
            self.y, self.statuses, note = read_survival(outcomes, spec.event, _positive(spec))
        else:
            task = "classification" if spec.classes and spec.task == "auto" else spec.task
            self.y, self.classes, note = read_outcome(outcomes, task, _positive(spec))
        self.notes.append(note)

    @property
    def class_codes(self) -> NDArray[Any] | None:
        """Each row's class or, for survival, whether it had the event. A regression has neither."""
        if self.task == "survival":
            return np.asarray(self.y["event"])
        return self.y if self.classes else None

    def reading(self) -> dict[str, Any]:
        """What is needed to read the outcomes of new samples alike."""
        spec = self.spec
        return {
            "target": spec.target,
            "event": spec.event,
            "positive": _positive(spec),
            "statuses": self.statuses,
        }

    def fields(self) -> dict[str, Any]:
        """For a Dataset."""
        spec, groups = self.spec, self.labels(self.spec.group_column)
        if groups is not None and spec.group_before is not None:
            groups = np.array([name.rsplit(spec.group_before, 1)[0] for name in groups.tolist()])
        return {
            "y": self.y,
            "classes": self.classes,
            "task": "" if self.task == "auto" else self.task,
            "samples": [
                name
                for part in self.parts
                for name in sample_names(part.table, spec.id, part.rows, unique=True)
            ],
            "environments": self.labels(spec.environment),
            "groups": groups,
            "fold_labels": self.labels(self.fold_column),
            "test_rows": sum(len(part.rows) for part in self.parts[1:]),
            "id_column": spec.id,
            "environment_column": spec.environment,
            "notes": self.notes,
            "places": [place for part in self.parts for place in self._places(part)],
        }

    def _places(self, part: Part) -> list[str]:
        """Each row's line in its file, or its sample's name, or both."""
        table = part.table
        lines = [f"{table.unit} {table.lines[row]} in {table.source}" for row in part.rows]
        if table.index is None and (self.spec.id is None or table.find(self.spec.id) is None):
            return (
                lines
                if table.origin is None
                else [table.cell(row, part.target).rpartition(", column")[0] for row in part.rows]
            )
        names = [f"sample {name!r}" for name in sample_names(table, self.spec.id, part.rows)]
        if table.origin is not None:
            return names
        return [f"{name} ({line})" for name, line in zip(names, lines, strict=True)]

    def written_names(self, part: Part) -> list[str]:
        """The names of a table's samples. It has none if it only numbers its rows."""
        table, spec = part.table, self.spec
        column = None if spec.id is None else table.find(spec.id)
        if column is not None:
            return sample_names(table, spec.id, part.rows)
        column = names_column(table, roles(spec, self.fold_column).values())
        if column is None or (not table.names[column] and not table.words.get(column)):
            return []
        texts = table.text(column)
        return [] if counts_rows(table, column) else [texts[row] for row in part.rows if texts[row]]

    def labels(self, name: str | None) -> NDArray[np.str_] | None:
        """A test table may lack the column; its labels are then empty."""
        if name is None:
            return None
        labels = [label for part in self.parts for label in set_labels(part.table, name, part.rows)]
        refuse_twins(labels, f"{self.parts[0].table.source}, column {name!r}")
        return np.array(labels)

    def _used_rows(self, table: Table, training: bool) -> Part:
        spec = self.spec
        target = table.column(spec.target or "", "data.target")
        event = table.column(spec.event, "data.event") if spec.event else None
        labelled = target if event is None else event
        naming = [table.find(name) for name in (spec.id, spec.group_column) if name]
        mark_missing(table, spec.missing or [], [table.index, *naming])
        spellings = table.text(labelled)
        if spec.classes:
            _merge_classes(table, labelled, spec.classes)
        used = np.ones(len(table), dtype=bool)
        for name, wanted in spec.where.items():
            if training or table.find(name) is not None:
                column = table.column(name, "data.where")
                both = [table.text(column), *([spellings] if column == labelled else [])]
                used &= _matches(table, column, both, wanted, "data.where" if training else None)
        if not used.all():
            self.notes.append(
                f"data.where keeps {used.sum():,} of the {len(table):,} rows of {table.source}."
            )
        tasks = {target: spec.task} if event is None else {target: "regression", event: "classification"}
        for column, task in tasks.items():
            absent = _spellings_of_no_outcome(table, column, task)
            missing = used & np.array([text.casefold() in absent for text in table.text(column)])
            if missing.any():
                self.notes.append(
                    f"Left out {missing.sum():,} row(s) of {table.source} with no {table.title(column)}."
                )
            used &= ~missing
        rows, texts = np.flatnonzero(used), table.text(target)
        if len(rows) < (3 if training else 1):
            raise InputError(
                f"{table.source} has {len(rows)} usable row(s), which is too few. {' '.join(self.notes)}"
            )
        unread = rows[np.isnan(table.numbers[rows, target])].tolist()
        table.words.setdefault(target, {}).update({row: texts[row] for row in unread})
        return Part(table, rows, target)


def _positive(spec: Labelled) -> str | None:
    """`data.positive`, or the class under `data.classes` of which it is a spelling."""
    for name, spellings in spec.classes.items():
        if (spec.positive or "").casefold() in map(str.casefold, spellings):
            return name
    return spec.positive


def _spellings_of_no_outcome(table: Table, target: int, task: str) -> frozenset[str]:
    """More spellings mean "missing" among numbers than among labels, and most among measurements."""
    numbers = table.numbers[:, target]
    known = numbers[~np.isnan(numbers)]
    if (task not in ("auto", "classification") and len(known)) or (
        task == "auto" and are_measurements(known)
    ):
        return NO_NUMBER
    return NO_LABEL if target in table.words or not len(known) else NO_NUMBER.difference(WORD_OR_MISSING)


def _check_spellings(tables: list[Table], spec: Labelled) -> None:
    """Each spelling under `data.classes` must occur, in the training table or in the test table."""
    if not spec.classes:
        return
    key, name = ("data.event", spec.event) if spec.event else ("data.target", spec.target or "")
    found = [text for table in tables for text in table.text(table.column(name, key))]
    known = set(map(str.lower, found))
    for spelling in (each for spellings in spec.classes.values() for each in spellings):
        if spelling.lower() not in known:
            raise InputError(
                f"data.classes: no row of {tables[0].source} has {spelling!r} in column {name!r}. "
                + suggestion(spelling, dict.fromkeys(found))
            )


def _merge_classes(table: Table, target: int, classes: dict[str, list[str]]) -> None:
    texts = table.text(target)
    merged, done = np.array(texts, object), np.zeros(len(texts), dtype=bool)
    for name, spellings in classes.items():
        found = _matches(table, target, [texts], spellings, None, any_case=True)
        if (twice := np.flatnonzero(found & done)).size:
            raise InputError(
                f"data.classes: {texts[twice[0]]!r} is under both {merged[twice[0]]!r} and {name!r}."
            )
        merged[found], done = name, done | found
    table.fill(target, from_columns(table.source, [("", merged.tolist())]), 0)


def _matches(
    table: Table,
    column: int,
    spellings: list[list[str]],
    wanted: list[str],
    key: str | None,
    any_case: bool = False,
) -> NDArray[np.bool_]:
    """With `key`, a value that no row has is an error."""
    texts = np.array(spellings)
    found = np.zeros(len(table), dtype=bool)
    for value in wanted:
        same = texts == value
        same = same if same.any() and not any_case else np.char.lower(texts) == value.lower()
        if key and not same.any():
            raise InputError(
                f"{key}: no row of {table.source} has {value!r} in column {table.title(column)}. "
                + suggestion(value, dict.fromkeys(texts.ravel().tolist()))
            )
        found |= same.any(0)
    return found


def set_labels(table: Table, name: str, rows: Rows) -> list[str]:
    """A column that sorts the rows into sets; empty labels if the table lacks it."""
    if (column := table.find(name)) is None:
        return [""] * len(rows)
    texts = table.text(column)
    for row in rows:
        # `none` can be a condition, such as no treatment.
        if texts[row].casefold() in NO_NUMBER - {"none"}:
            found = f"holds {texts[row]!r}, which means missing" if texts[row] else "is empty"
            raise InputError(f"{table.cell(row, column)} {found}. Fill it in, or remove the row.")
    return [texts[row] for row in rows]


def sample_names(table: Table, name: str | None, rows: Rows, unique: bool = False) -> list[str]:
    """Without a column of names, each row's number from 0."""
    column = None if name is None else table.find(name)
    if (column := table.index if column is None else column) is None:
        return [str(row) for row in rows]
    texts = table.text(column)
    if unique:
        _refuse_repeated_names(table, column, rows)
    return [texts[row] for row in rows]


def _refuse_repeated_names(table: Table, column: int, rows: Rows) -> None:
    texts, seen = table.text(column), dict[str, int]()
    for row in rows.tolist():
        if (first := seen.setdefault(texts[row], row)) != row:
            raise InputError(
                f"{table.cell(row, column)}: the sample {texts[row]!r} is also at "
                f"{table.cell(first, column)}. "
                "If one subject has several rows, give each its own name, and make the subject's column "
                "data.group."
            )
