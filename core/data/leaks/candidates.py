"""The columns, and the parts of sample names, that may say which subject each row is of."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...arrays import Flags, Labels, Rows
from ..dataset import merged
from ..tables.identifiers import names_a_sample, names_a_subject, names_an_id
from ..tables.samples import Samples
from ..tables.table import NO_NUMBER

#: Ids stand before or after a table's measurements, so this many columns of whole numbers are tried at each
#: end.
EDGE_COLUMNS = 10
MOST_FIELDS = 8  # of one name; more make a sentence
#: Cells that do not say whose sample a row is.
NO_ID = NO_NUMBER | {"unknown", "unk", "missing", "not available", "not known", "not recorded", "n.d.", "tbd"}

_SEPARATOR = r"[_.:/ -]+"
_LAST_FIELD = re.compile(rf"(.+?){_SEPARATOR}([^\W_]+)")
#: A visit or a replicate that follows a number without a separator, as in `P1a` and `P01wk4`.
_VISIT = re.compile(
    r"(.*\d)((?:[a-z]|wk|week|day|mo|month|yr|year|hr|min|tp|visit|rep|pre|post|bl|base|baseline|fu)\d*)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Candidate:
    """A label for each row, taken from a column or from a part of the names in it."""

    column: str
    labels: Labels  # empty where a row has none
    is_stem: bool = False  # a part of the column's names
    is_numeric: bool = False  # plain numbers, which may be a measurement or a running count
    #: The rest of each sample's name is one of a few endings, as visits and replicates are.
    has_visits: bool = False

    @cached_property
    def codes(self) -> Rows:
        """The labels as numbers, in any letter case. A row without a label has a number of its own."""
        return merged([np.char.lower(self.labels)])

    @cached_property
    def count(self) -> int:
        """The number of different labels."""
        return len(np.unique(self.codes[self.labels != ""]))

    @cached_property
    def sizes(self) -> Rows:
        """For each row, how many rows have its label."""
        return np.asarray(np.bincount(self.codes)[self.codes])

    @property
    def repeated(self) -> Flags:
        """The rows whose label another row has too."""
        return self.sizes > 1

    @property
    def is_small(self) -> bool:
        """Whether the labels outnumber the rows of each, as subjects do and sites or categories seldom do."""
        # Counts pile up at a few low values, so plain numbers are judged by their commonest one.
        size = self.sizes.max() if self.is_numeric else self.sizes.mean()
        return bool(size**2 < len(self.labels))

    @property
    def is_worded(self) -> bool:
        """Whether the labels are words, as `cat` and `dog` are, and not codes such as `M1` or `AB`."""
        text = " ".join(set(self.labels.tolist()))
        return re.search(r"\d", text) is None and re.search(r"[a-z]{2}", text) is not None

    @property
    def is_laid_out(self) -> bool:
        """Whether each label's rows are adjacent or equally many, as a measurement's are not by chance."""
        runs = 1 + np.count_nonzero(np.diff(self.codes))
        return bool(runs == len(np.unique(self.codes)) or np.ptp(self.sizes) == 0)

    @property
    def source(self) -> str:
        """Where the labels come from, for a message."""
        where = f"column {self.column!r}" if self.column else "the first column"
        if not self.is_stem:
            return where
        return f"the stems of the names in {where}, such as {str(self.labels[self.repeated][0])!r}"

    def of_rows(self, rows: Rows) -> "Candidate":
        """The labels of these rows alone."""
        return replace(self, labels=self.labels[rows])


def candidates(samples: Samples) -> list[Candidate]:
    """The columns and stems in which some label repeats."""
    spec, table = samples.spec, samples.parts[0].table
    found = []
    for column in _possible_columns(samples):
        name = table.names[column]
        is_id = spec.id is not None and name.casefold() == spec.id.casefold()
        if column in samples.taken and not is_id and not names_a_subject(name):
            continue
        holds_names = is_id or column == table.index or names_a_sample(name) or names_a_subject(name)
        is_numeric = not holds_names and not table.words.get(column)
        whole = Candidate(name, _labels(samples, column), is_numeric=is_numeric)
        has_decimals = is_numeric and np.char.count(whole.labels, ".").any()
        if not has_decimals:
            found.append(whole)
        if not whole.repeated.any():
            found += _stems(whole, holds_names or (column == 0 and not is_numeric))
    return [each for each in found if each.repeated.any()]


def _possible_columns(samples: Samples) -> list[int]:
    """Text, sample columns, the first column, columns called like ids, and whole numbers at either end."""
    spec, part = samples.spec, samples.parts[0]
    table = part.table
    opening = table.numbers[part.rows[:50]]
    whole = np.flatnonzero((np.isnan(opening) | (opening == np.round(opening))).all(0)).tolist()
    named = [at for at, name in enumerate(table.names) if names_an_id(name)]
    columns = {0, *table.words, *table.annotations, *named, *whole[:EDGE_COLUMNS], *whole[-EDGE_COLUMNS:]}
    listed = spec.keep + (spec.features or [])
    asked = {table.find(name) for name in listed}
    return sorted(at for at in columns if at not in asked and at != part.target)


def _labels(samples: Samples, column: int) -> Labels:
    """A column of the training table, and the one of its name in the test table if that has it."""
    labels, name = [], samples.parts[0].table.names[column]
    for part in samples.parts:
        own = column if part is samples.parts[0] else part.table.find(name) if name else part.table.index
        texts = [""] * len(part.table) if own is None else part.table.text(own)
        labels += ["" if texts[row].casefold() in NO_ID else texts[row] for row in part.rows]
    return np.array(labels)


def _stems(whole: Candidate, holds_names: bool) -> Iterator[Candidate]:
    """`P1_v2_a` has the stems `P1_v2` and `P1`, and `P01wk4` has `P01`.

    The subject may also stand later in the name, as in `V1_P01`, so each later field is a stem too.
    """
    names = whole.labels.tolist()
    for _ in range(MOST_FIELDS):
        for pattern in (_VISIT, _LAST_FIELD):
            stems, has_visits = _shortened(names, pattern)
            # Any number with decimals has a whole part, so there the decimals must look like visits.
            if stems != names and (has_visits or not whole.is_numeric):
                yield replace(
                    whole, labels=np.array(stems), is_stem=True, has_visits=has_visits and holds_names
                )
        if stems == names:
            break
        names = stems
    if whole.is_numeric:
        return
    fields = [_fields(name) for name in whole.labels.tolist()]
    # A place means the same in every name only if all have equally many fields.
    if len(set(map(len, fields))) == 1:
        for labels in np.array(fields).T[1:MOST_FIELDS]:
            yield replace(whole, labels=labels, is_stem=True, is_numeric=bool(np.char.isdigit(labels).all()))


def _shortened(names: list[str], pattern: re.Pattern[str]) -> tuple[list[str], bool]:
    """The names without the ending that the pattern finds, and whether those endings look like visits.

    They do if they are few, and most names have one or they extend other names, as `P1b` does `P1`.
    """
    matches = [pattern.fullmatch(name) for name in names]
    stems = [match[1] if match else name for match, name in zip(matches, names, strict=True)]
    found = list(filter(None, matches))
    are_few = len({match[2] for match in found}) <= len(set(stems)) / 2
    are_regular = 2 * len(found) > len(names) or {match[1] for match in found} <= set(names)
    return stems, are_few and are_regular


def _fields(name: str) -> list[str]:
    """`V1_P01` and `V1P01` both have the fields `V1` and `P01`."""
    return re.split(_SEPARATOR if re.search(_SEPARATOR, name) else r"(?<=\d)(?=[A-Za-z])", name)
