"""Recognise the columns of an endpoint: a time, and a status that says whether the event was seen then."""

import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from ...arrays import Rows
from .outcome import are_measurements
from .positive import plain
from .survival import tell_dead_from_alive, usual_statuses
from .table import NO_NUMBER, Table

MOST_STATUSES = 5  # different values in one column

_TIME = r"times?|t|tte|days?|weeks?|months?|mos?|years?|yrs?|duration|length"
_EVENT = r"events?|e|cens(?:or(?:ed|ing|ship)?)?|cnsr"
_STATUS = rf"{_EVENT}|status|stat|ind|indicator|delta|observed"
#: The endpoints that are known by name. Those that are not about overall survival go by their own word.
_OVERALL = r"os|overall|death|dead|died|deceased|vital|mortality|alive"
_OTHER = (
    r"[dpr]f[sil]|dss|css|efs|mfs|d[mr]fs|tdm|tt[pr]|relapsed?|recur(?:rence|red)?|progress(?:ion|ed)"
    r"|metastasis|diseasefree|diseasespecific"
)
_FILLER = r"surv(?:ival)?|follow|up|followup|fu|to|in|of|is|last|contact|free|interval|distant"
_WORD = re.compile(f"{_STATUS}|{_TIME}|{_OVERALL}|{_OTHER}|{_FILLER}")
#: A name such as `futime` or `rfstime`, whose words are not set apart.
_JOINED = re.compile(rf"({_OVERALL}|{_OTHER}|surv(?:ival)?|fu|followup)({_STATUS}|{_TIME})")
#: What says nothing of the endpoint: GEO's `:ch1`, `patient's` before more words, and a legend of codes.
_DECORATION = re.compile(r":ch\d$|^patient(?:'?s)?[\W_]+(?=\w)|\([^()]*\d ?[=:][^()]*\)")


@dataclass(frozen=True)
class _Name:
    """What a column's name says."""

    endpoint: str  # such as `os` for `OS_MONTHS`; empty for `time`
    is_known: bool  # the endpoint is empty or one of the usual ones
    says_time: bool
    says_status: bool
    says_event: bool  # it has a word that only the status of an endpoint has

    @classmethod
    def of(cls, name: str) -> "_Name":
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()
        spaced = _DECORATION.sub("", spaced)
        spaced = re.sub(r"disease\W?_?(free|specific)", r"disease\1", spaced)
        words: list[str] = []
        for word in re.findall(r"[^\W_]+", spaced):
            joined = _JOINED.fullmatch(word)
            words += joined.groups() if joined and not _WORD.fullmatch(word) else [word]

        def has(pattern: str) -> bool:
            return any(re.fullmatch(pattern, word) for word in words)

        rest = [word for word in words if not re.fullmatch(f"{_TIME}|{_STATUS}|{_FILLER}", word)]
        endpoint = " ".join(dict.fromkeys("os" if re.fullmatch(_OVERALL, word) else word for word in rest))
        is_known = bool(words) and all(map(_WORD.fullmatch, rest))
        return cls(endpoint, is_known, has(_TIME), has(_STATUS) and not has(_TIME), has(_EVENT))

    def goes_with(self, status: "_Name") -> bool:
        """Whether this time and that status are of one endpoint. `smoking_years` and `smoking_status` are
        not."""
        if self.endpoint == status.endpoint and self.is_known == status.is_known:
            return self.is_known or (self.says_time and status.says_event)
        return self.is_known and status.is_known and not (self.endpoint and status.endpoint)


def may_name_an_endpoint(title: str) -> bool:
    """Whether a column of this name could hold the times or the statuses of an endpoint."""
    name = _Name.of(title)
    return name.is_known or name.says_time or name.says_event


class Endpoints:
    """The times and statuses among a table's columns, judged by their names and by these rows."""

    def __init__(self, table: Table, rows: Rows) -> None:
        self.times: dict[int, _Name] = {}
        self.statuses: dict[int, _Name] = {}
        # This passes over nearly all of a million probes at little cost.
        likely = re.compile(rf"(?<![a-z0-9])(?:{_WORD.pattern})(?![0-9])|time|event", re.IGNORECASE)
        for column, title in enumerate(table.names):
            if column == table.index or not likely.search(title):
                continue
            name = _Name.of(title)
            if (
                (name.is_known or name.says_event)
                and not name.says_time
                and _holds_statuses(table, column, rows, name.says_status)
            ):
                self.statuses[column] = name
            elif (
                (name.is_known or name.says_time)
                and not name.says_status
                and _holds_times(table, column, rows, name.says_time)
            ):
                self.times[column] = name
        #: The columns of any name whose cells say who died.
        self.vital = [
            column
            for column in sorted({*table.words, *table.categorical} - {table.index})
            if len(labels := set(_cells(table, column, rows))) <= MOST_STATUSES
            and tell_dead_from_alive(labels)
        ]

    def statuses_of(self, time: int) -> list[int]:
        """The columns that fit best as the status of this one."""
        if (name := self.times.get(time)) is None:
            return []
        found = [at for at, status in self.statuses.items() if name.goes_with(status)]
        if not found and name.is_known and name.endpoint in ("", "os"):
            return self.vital
        own = [at for at in found if self.statuses[at].endpoint == name.endpoint]
        return own or [at for at in found if self.statuses[at].endpoint in ("", "os")] or found

    def times_of(self, status: int) -> list[int]:
        """The columns of which this one is the status."""
        return [time for time in self.times if status in self.statuses_of(time)]

    def columns(self, outcome: Collection[int]) -> set[int]:
        """Every time and status that has a partner outside the `outcome`, or that names its endpoint.

        One word alone, such as `EFS`, may be a gene, and a lone `duration` may be a feature.
        """
        paired = set[int]()
        for time in self.times.keys() - outcome:
            if statuses := set(self.statuses_of(time)).difference(outcome):
                paired |= {time, *statuses}
        named = {
            at
            for at, name in (self.times | self.statuses).items()
            if name.endpoint and name.is_known and (name.says_time or name.says_status)
        }
        return paired | named | set(self.vital)


def _holds_times(table: Table, column: int, rows: Rows, may_be_few: bool) -> bool:
    numbers = table.numbers[rows, column]
    known = numbers[~np.isnan(numbers)]
    are_varied = are_measurements(known) or (may_be_few and len(np.unique(known)) > 2)
    # A few negative times are mistakes in the file.
    return are_varied and bool((known < 0).mean() < 0.1)


def _holds_statuses(table: Table, column: int, rows: Rows, may_be_codes: bool) -> bool:
    """Most cells must be a usual status or, if `may_be_codes`, one digit or letter. A further status, such as
    a competing event, does not hide the column."""
    cells = _cells(table, column, rows)
    labels = set(cells)
    usual = set(usual_statuses(labels))
    if may_be_codes:
        usual |= {label for label in labels if len(label) == 1}
    return len(labels) <= MOST_STATUSES and 2 * sum(cell in usual for cell in cells) > len(cells)


def _cells(table: Table, column: int, rows: Rows) -> list[str]:
    texts = table.text(column)
    return [plain(texts[row]) for row in rows if texts[row].casefold() not in NO_NUMBER]
