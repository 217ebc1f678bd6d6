"""A survival outcome: a time, and a status that says whether the event happened then."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...arrays import Flags, Floats, Rows
from ...errors import InputError, listing, suggestion
from ...families.cox import survival_outcomes
from ...grouping import grouped
from .outcome import Part
from .positive import plain
from .table import FILE, Table

_ANSWERS = {
    True: re.compile(r"1|true|t|yes|y"),
    False: re.compile(r"0|false|f|no|n"),
}
_WHAT_HAPPENED = (
    r"event|dead|death|died|deceased|expired|relapsed?|recurr(?:ed|ence|ent)|progress(?:ed|ion)"
    r"|metastasis|fail(?:ed|ure)"
)
#: cBioPortal writes the status as a digit before a description, as in `1:DECEASED`.
_WORDS = {
    True: re.compile(rf"1 ?:.+|(?:{_WHAT_HAPPENED})|recurred/progressed|(?:dead|died) of disease|dod"),
    False: re.compile(
        rf"0 ?:.+|cens(?:ored|or)?|alive.*|living|survived|ned|awd|lost to follow.?up"
        rf"|(?:no|non|not)[ _-]?(?:{_WHAT_HAPPENED})|(?:{_WHAT_HAPPENED}|disease)[ _-]?free"
    ),
}
_NOT_KNOWN = re.compile(r"unknown|missing|not (?:reported|known|available|recorded)|#.+[!?]")
#: In a column with such a name, 1 or `yes` probably says that there was no event.
_ASKS_THE_OPPOSITE = re.compile(r"(?:.*[^a-z])?(?:is)?(?:censored|cnsr|alive|living|survived)", re.IGNORECASE)


def usual_statuses(labels: Collection[str]) -> dict[str, bool]:
    """Whether each of these plain labels is an event, for those that have a usual spelling.

    As in R, 1 and 2 without a 0 stand for censoring and the event.
    """
    found = {
        label: is_event
        for patterns in (_ANSWERS, _WORDS)
        for is_event, pattern in patterns.items()
        for label in labels
        if pattern.fullmatch(label)
    }
    if "2" in labels and "0" not in labels:
        found |= {label: label == "2" for label in ("1", "2") if label in labels}
    return found


def read_survival(
    parts: Sequence[Part], event: str, positive: str | None, known: Mapping[str, bool] | None = None
) -> tuple[NDArray[Any], dict[str, bool], str]:
    """The outcome of every part, whether each status is an event, and a note.

    Each file may spell its statuses in its own way. `known` holds the statuses of the training data, if these
    are new samples.
    """
    times = np.concatenate([_times(*part) for part in parts])
    statuses = dict(known or {})
    said: dict[bool, dict[str, None]] = {True: {}, False: {}}
    events = []
    for table, _, rows in parts:
        column = table.column(event, "data.event")
        if positive is not None and not statuses:
            _check_positive(table, column, rows, positive)
        own, texts = _events(table, column, rows, positive, statuses), table.text(column)
        if not own.any():
            raise InputError(
                f"{table.source}: no row has an event in column {table.title(column)}, which holds "
                f"{listing(dict.fromkeys(texts[row] for row in rows))}. If one of those is the event, "
                "name it "
                "in data.positive."
            )
        for row, is_event in zip(rows.tolist(), own.tolist(), strict=True):
            said[is_event][texts[row]] = None
        events.append(own)
    table, column, rows = parts[0]
    censored = f", and censoring is {listing(said[False])}" if said[False] else ""
    note = (
        f"Outcome {table.title(column)}: survival, with {events[0].sum():,} events in {len(rows):,} rows. "
        f"In column {event!r}, the event is {listing(said[True])}{censored}; data.positive changes that."
    )
    y = survival_outcomes(times, np.concatenate(events))
    return y, statuses, note


def _times(table: Table, column: int, rows: Rows) -> Floats:
    times = table.values([column], rows, " (or list it in data.missing)")[:, 0]
    if (negative := np.flatnonzero(times < 0)).size:
        raise InputError(
            f"{table.cell(rows[negative[0]], column)}: found {times[negative[0]]:g}, and a survival time "
            "cannot be negative. Correct it, or list it in data.missing to leave the row out."
        )
    return times.astype(np.float64)


def _check_positive(table: Table, column: int, rows: Rows, positive: str) -> None:
    texts = np.array(table.text(column))[rows].tolist()
    if plain(positive) not in map(plain, texts):
        raise InputError(
            f"data.positive: no row of {table.source} has {positive!r} in column {table.title(column)}. "
            + suggestion(positive, dict.fromkeys(texts))
        )


def _events(table: Table, column: int, rows: Rows, positive: str | None, known: dict[str, bool]) -> Flags:
    """Which of these rows had the event. The statuses that are met are added to `known`."""
    texts = table.text(column)
    labels = [plain(text) for text in texts]
    files = [""] * len(table) if (named := table.find(FILE)) is None else table.text(named)
    by_file = grouped(rows.tolist(), files.__getitem__).values()
    events = np.zeros(len(table), dtype=bool)
    # A file that holds nothing but 1s is read as the others are, so it comes last.
    for own in sorted(by_file, key=lambda some: len({labels[row] for row in some}) == 1):
        found = dict.fromkeys(labels[row] for row in own)
        if positive is not None and plain(positive) in found:
            meanings = {label: label == plain(positive) for label in found if not _NOT_KNOWN.fullmatch(label)}
        elif found.keys() <= known.keys() and (len(found) == 1 or positive is not None):
            meanings = {label: known[label] for label in found}
        else:
            meanings = usual_statuses(found)
            _refuse_opposite(table, column, found)
        for row in own:
            if labels[row] not in meanings:
                raise InputError(
                    f"{table.cell(row, column)}: {texts[row]!r} is not a known status. The column has "
                    f"{listing(dict.fromkeys(texts[at] for at in own))}, and pairs such as 0/1, 1/2, "
                    "no/yes and "
                    "alive/dead are understood. Name the event in data.positive, and the others count as "
                    "censored. List a value that means missing in data.missing."
                )
            events[row] = meanings[labels[row]]
        known |= meanings | known
    return events[rows]


def _refuse_opposite(table: Table, column: int, labels: Collection[str]) -> None:
    are_answers = all(any(each.fullmatch(label) for each in _ANSWERS.values()) for label in labels)
    if are_answers and _ASKS_THE_OPPOSITE.fullmatch(table.names[column]):
        raise InputError(
            f"{table.source}: in a column called {table.title(column)}, either of {listing(sorted(labels))} "
            "could be the event. Name the value of those who had the event in data.positive."
        )
