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
_DEAD, _ALIVE = r"dead|death|died|deceased|expired", r"alive|living|survived"
_WHAT_HAPPENED = (
    rf"event|{_DEAD}|relapsed?|recurr(?:ed|ence|ent)|progress(?:ed|ion)|metastasis|fail(?:ed|ure)"
)
_WORDS = {
    True: re.compile(rf"{_WHAT_HAPPENED}|recurred/progressed|(?:dead|died) of disease|dod"),
    False: re.compile(
        rf"cens(?:ored|or)?|{_ALIVE}|alive.*|ned|awd|lost to follow.?up"
        rf"|(?:no|non|not)[ _-]?(?:{_WHAT_HAPPENED})|(?:{_WHAT_HAPPENED}|disease)[ _-]?free"
    ),
}
#: cBioPortal writes the status as a digit before a description, as in `1:DECEASED`.
_DESCRIBED = re.compile(r"([01]) ?: ?(.+)")
#: A code and its meaning in a column's name, as in `status (0=dead, 1=alive)`.
_LEGEND = re.compile(r"(\d) ?[=:] ?([a-z]+(?: [a-z]+)*)")
_NOT_KNOWN = re.compile(r"unknown|missing|not (?:reported|known|available|recorded)|#.+[!?]")
#: In a column with such a name, 1 or `yes` often says that there was no event.
_ASKS_THE_OPPOSITE = re.compile(
    rf"(?:.*[^a-z])?(?:is)?(?:censor(?:ed|ing|ship)?|cnsr|{_ALIVE})(?:[^a-z]?(?:status|flag|ind|indicator))?"
    r"|.*(?:survival|free)"
)


def usual_statuses(labels: Collection[str]) -> dict[str, bool]:
    """Whether each of these plain labels is an event, for those that have a usual spelling.

    As in R, 1 and 2 without a 0 stand for censoring and the event.
    """
    found = {label: is_event for label in labels if (is_event := _meaning(label)) is not None}
    if "2" in labels and "0" not in labels:
        found |= {label: label == "2" for label in ("1", "2") if label in labels}
    return found


def _meaning(label: str) -> bool | None:
    """Whether a plain label is an event, or None if it has no usual spelling."""
    if described := _DESCRIBED.fullmatch(label):
        in_words = _meaning(described[2])
        return described[1] == "1" if in_words is None else in_words
    for is_event in (True, False):
        if _ANSWERS[is_event].fullmatch(label) or _WORDS[is_event].fullmatch(label):
            return is_event
    return None


def tell_dead_from_alive(labels: Collection[str]) -> bool:
    """Whether some of these plain labels say in words that a patient died, and others that one did not."""
    return all(any(re.search(rf"\b(?:{words})\b", label) for label in labels) for words in (_DEAD, _ALIVE))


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
                "name it in data.positive."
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
            _refuse_opposite(table, column, meanings)
        for row in own:
            if labels[row] not in meanings:
                raise InputError(
                    f"{table.cell(row, column)}: {texts[row]!r} is not a known status. The column has "
                    f"{listing(dict.fromkeys(texts[at] for at in own))}, and pairs such as 0/1, 1/2, "
                    "no/yes and alive/dead are understood. Name the event in data.positive, and the others "
                    "count as censored. List a value that means missing in data.missing."
                )
            events[row] = meanings[labels[row]]
        known |= meanings | known
    return events[rows]


def check_among_files(table: Table, column: int, names: Collection[str], positive: str | None) -> None:
    """Stop if one file's codes could be misread once its column joins those of these other `names`."""
    labels = set(map(plain, table.text(column)))
    meanings = usual_statuses(labels)
    doubtful = [name for name in names if _ASKS_THE_OPPOSITE.fullmatch(name.casefold())]
    if positive is None or plain(positive) not in labels:
        _refuse_opposite(table, column, meanings)
    elif meanings.get(plain(positive)) is False and doubtful and table.names[column] not in doubtful:
        raise InputError(
            f"data.positive: {positive!r} may be the event in a column called {listing(doubtful)}, but in "
            f"column {table.title(column)} of {table.source} it probably means censored. Write one file's "
            "statuses as words, such as dead and alive."
        )


def _refuse_opposite(table: Table, column: int, meanings: Mapping[str, bool]) -> None:
    """Stop if the statuses are bare codes or answers, and the column's name casts doubt on their meanings."""
    name = table.names[column].casefold()
    codes = [
        code for code in meanings if code == "2" or any(one.fullmatch(code) for one in _ANSWERS.values())
    ]
    legend = {code: _meaning(words) for code, words in _LEGEND.findall(name)}
    contradicted = any(legend.get(code) == (not meanings[code]) for code in codes)
    if contradicted or (codes and _ASKS_THE_OPPOSITE.fullmatch(name)):
        raise InputError(
            f"{table.source}: in a column called {table.title(column)}, either of {listing(sorted(codes))} "
            "could be the event. Name the value of those who had the event in data.positive."
        )
