"""Find the rows that are of one subject, so that no fold is scored on a subject that it was trained on."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ...arrays import Labels, Rows
from ...errors import InputError, listing
from ..dataset import Dataset, merged
from ..tables.features import FEW_VALUES
from ..tables.identifiers import identifiers, names_a_batch, names_a_sample, names_a_subject
from ..tables.samples import Samples
from ..tables.table import NO_NUMBER
from .copies import LEAST_COLUMNS, copies, nearest_rows, profiles

LEAST_NAMED = 3  # values in a column called `patient`; with two it says who is ill
LEAST_UNNAMED = 6  # subjects, where only the data can show that they are subjects
MOST_WHOLE_COLUMNS = 20  # a table with more columns of whole numbers holds counts, not codes
#: The share of the outcome's variance that lies between subjects, if their rows "share their outcome".
SHARED_OUTCOME = 0.8
FEW_ROWS = 4  # no site, batch or category is this small on average
TURN_OFF = "If the rows are independent, set data.group: none."


@dataclass(frozen=True)
class Candidate:
    """A column, or the stems of a column's names, that may say which subject each row is of."""

    column: str
    labels: Labels  # empty where a row has none
    is_stem: bool = False
    is_measured: bool = False  # a column of numbers among the features

    @cached_property
    def codes(self) -> Rows:
        return merged([np.char.lower(self.labels)])

    @cached_property
    def count(self) -> int:
        return len(set(np.char.lower(self.labels).tolist()) - {""})

    @cached_property
    def repeated(self) -> NDArray[np.bool_]:
        """The rows whose label another row has too."""
        return np.asarray(np.bincount(self.codes)[self.codes] > 1)

    @cached_property
    def typical_size(self) -> float:
        """How many rows have a row's label, averaged over the rows."""
        return float(np.bincount(self.codes)[self.codes].mean())

    @property
    def source(self) -> str:
        where = f"column {self.column!r}" if self.column else "the first column"
        return (
            f"the stems of the names in {where}, such as {str(self.labels[0])!r}" if self.is_stem else where
        )


def with_subjects(data: Dataset, samples: Samples) -> Dataset:
    """The data with their subjects, and without a feature that only names those.

    Rows whose features are copies or near copies are one subject too. Test rows that are also training rows
    are an error.
    """
    if samples.spec.independent_rows:
        return data
    _refuse_shared_names(samples)
    candidates = [_within_environments(each, data) for each in _candidates(samples)]
    if samples.spec.group is None and (subject := _Judge(data, candidates).best()) is not None:
        data = _with(data, subject)
    sets = [data.y, *(each.labels for each in candidates if names_a_batch(each.column))]
    if data.environments is not None:
        sets += [data.environments, np.char.add(data.environments, data.y.astype(str))]
    alike = copies(profiles(data.x, _numeric_columns(data)), sets)
    _refuse_shared_rows(data, alike)
    known = np.arange(len(alike)) if data.units is None else data.units
    if len(np.unique(merged([known, alike]))) == len(np.unique(known)):
        return data
    subjects = alike if data.subjects is None else merged([data.subjects, alike])
    return replace(data, subjects=subjects, notes=[*data.notes, _note_on_copies(data, alike)])


def with_named_subjects(data: Dataset, samples: Samples) -> Dataset:
    """The same from a column that is called like `subject`, and from nothing else."""
    for candidate in _candidates(samples):
        if names_a_subject(candidate.column) and not candidate.is_stem and candidate.count >= LEAST_NAMED:
            return _with(data, candidate)
    return data


def _with(data: Dataset, subject: Candidate) -> Dataset:
    notes = [
        f"Found {len(np.unique(subject.codes)):,} subjects in {len(data.y):,} rows, from {subject.source}. "
        f"Each subject's rows stay in one fold. {TURN_OFF}"
    ]
    if subject.column in data.features and _only_names(subject):
        notes.append(f"Left out column {subject.column!r}: it names the subjects.")
        data = data.without([subject.column])
        if not data.features:
            raise InputError(f"No feature is left. {notes[-1]}")
    return replace(data, subjects=subject.codes, notes=[*data.notes, *notes])


def _candidates(samples: Samples) -> Iterator[Candidate]:
    """The columns and stems in which some label repeats."""
    spec, table = samples.spec, samples.parts[0].table
    asked = {table.find(name) for name in (*spec.keep, *(spec.features or ()))}
    opening = table.numbers[samples.parts[0].rows[:50]]
    whole = np.flatnonzero((np.isnan(opening) | (opening == np.round(opening))).all(0)).tolist()
    if len(whole) > MOST_WHOLE_COLUMNS:
        whole = [
            at
            for at in whole
            if not at or names_a_subject(table.names[at]) or names_a_sample(table.names[at])
        ]
    for column in sorted({*table.words, *table.annotations, *whole} - asked - {samples.parts[0].target}):
        name, labels = table.names[column], _labels(samples, column)
        has_other_role = column in samples.taken and name.casefold() != (spec.id or "").casefold()
        if has_other_role and not names_a_subject(name):
            continue
        is_measured = not table.words.get(column) and column not in table.annotations
        candidate = Candidate(name, labels, is_measured=is_measured)
        if candidate.repeated.any():
            yield candidate
        elif not is_measured:
            yield from _stems(name, labels)


def _labels(samples: Samples, column: int) -> Labels:
    """A column of the training table, and the one of its name in the test table if that has it."""
    labels, name = [], samples.parts[0].table.names[column]
    for part in samples.parts:
        own = column if part is samples.parts[0] else part.table.find(name) if name else part.table.index
        texts = [""] * len(part.table) if own is None else part.table.text(own)
        labels += ["" if texts[row].casefold() in NO_NUMBER else texts[row] for row in part.rows]
    return np.array(labels)


def _stems(name: str, labels: Labels) -> Iterator[Candidate]:
    """`P1_v2_a` has the stems `P1_v2` and `P1`. The stem of `P1a` is `P1` too."""
    for _ in range(3):
        matches = [
            re.fullmatch(r"(.+?)(?:[_.:/ -]+[^\W_]+|(?<=\d)[A-Za-z]\d?)", label) for label in labels.tolist()
        ]
        if 2 * sum(match is not None for match in matches) <= len(labels):
            return
        labels = np.array(
            [match[1] if match else label for match, label in zip(matches, labels, strict=True)]
        )
        if (candidate := Candidate(name, labels, is_stem=True)).repeated.any():
            yield candidate


def _within_environments(candidate: Candidate, data: Dataset) -> Candidate:
    """Where each site numbers its own patients, patient 1 of one site is not patient 1 of another.

    That is taken to be so if the rows that have one label at several sites neither share their outcome nor
    resemble each other.
    """
    if (
        data.environments is None
        or candidate.is_stem
        or not (names_a_subject(candidate.column) or names_a_sample(candidate.column))
    ):
        return candidate
    local = np.where(
        candidate.labels == "", "", np.char.add(np.char.add(data.environments, " "), candidate.labels)
    )
    first = np.unique(local, return_index=True)[1]
    across = replace(candidate, labels=candidate.labels[first])
    judge = (
        _Judge(replace(data, x=data.x[first], y=data.y[first]), [candidate])
        if across.repeated.any()
        else None
    )
    if judge is None or across.repeated.mean() < 0.5 or judge.share_outcome(across) or judge.resemble(across):
        return candidate
    return replace(candidate, labels=local)


class _Judge:
    """Tells subjects from sites, batches and categories."""

    def __init__(self, data: Dataset, candidates: list[Candidate]) -> None:
        self.data = data
        self.candidates = [
            each
            for each in candidates
            if each.repeated.any() and (each.is_stem or not names_a_batch(each.column))
        ]

    def best(self) -> Candidate | None:
        """A column's name is the best evidence, and of nested labels the widest is the safest.

        Among columns whose names say nothing, the one with the most values is taken, since a subject's age or
        town repeats along with the subject.
        """
        columns = [each for each in self.candidates if not each.is_stem]
        stems = [each for each in self.candidates if each.is_stem]
        named = [each for each in columns if each.count >= LEAST_NAMED]
        in_order = [
            *sorted((each for each in named if names_a_subject(each.column)), key=lambda each: each.count),
            *sorted(filter(self._shows_subjects, stems), key=lambda each: each.count),
            *(each for each in named if names_a_sample(each.column) and self._is_small(each)),
            *sorted(filter(self._shows_subjects, columns), key=lambda each: -each.count),
        ]
        return in_order[0] if in_order else None

    @staticmethod
    def _is_small(candidate: Candidate) -> bool:
        """Subjects outnumber the rows of each, and sites and categories seldom do."""
        return candidate.typical_size**2 < len(candidate.labels)

    def _shows_subjects(self, candidate: Candidate) -> bool:
        rows = len(candidate.labels)
        if candidate.count < max(LEAST_UNNAMED, 3 * len(self.data.classes)):
            return False
        if np.bincount(candidate.codes).max() > rows / 4 or candidate.repeated.mean() < 0.25:
            return False
        resemble, share_outcome = self.resemble(candidate), self.share_outcome(candidate)
        if resemble and share_outcome:
            return True
        if not self._is_small(candidate) or not (candidate.is_stem or candidate.count > FEW_VALUES):
            return False
        if candidate.is_measured:
            return resemble
        are_codes = all(
            re.search(r"\d", label) and re.search(r"[^\d.]", label) for label in candidate.labels if label
        )
        are_few = candidate.typical_size <= FEW_ROWS and (are_codes or candidate.is_stem)
        return resemble or share_outcome or are_few

    def share_outcome(self, candidate: Candidate) -> bool:
        """Whether nearly all of the outcome's variance lies between the labels."""
        data, repeated = self.data, candidate.repeated
        codes = np.unique(candidate.codes[repeated], return_inverse=True)[1]
        spare = len(codes) - len(np.unique(codes))
        y = data.family.perfect(data.y)
        means = np.column_stack([np.bincount(codes, each) / np.bincount(codes) for each in y[repeated].T])
        within = ((y[repeated] - means[codes]) ** 2).sum() / max(spare, 1)
        return bool(spare >= LEAST_UNNAMED and within < (1 - SHARED_OUTCOME) * y.var(0).sum())

    def resemble(self, candidate: Candidate) -> bool:
        """Whether most rows have the label of the row that is most like them."""
        if self._nearest is None:
            return False
        rows, nearest = self._nearest
        same = (candidate.codes[rows] == candidate.codes[nearest])[candidate.repeated[rows]]
        return bool(2 * same.sum() > len(same))

    @cached_property
    def _nearest(self) -> tuple[Rows, Rows] | None:
        """By the features that are no candidates themselves."""
        data, names = self.data, {each.column for each in self.candidates}
        columns = [at for at in _numeric_columns(data).tolist() if data.features[at] not in names]
        x = profiles(data.x, np.array(columns, dtype=np.int64))
        if x.shape[1] < LEAST_COLUMNS:
            return None
        rows, neighbours, _ = nearest_rows(x, 1)
        return rows, neighbours[:, 0]


def _numeric_columns(data: Dataset) -> Rows:
    return np.setdiff1d(np.arange(len(data.features)), list(data.levels)).astype(np.int64)


def _only_names(subject: Candidate) -> bool:
    """A subject's age tells its rows from others' too, but it is a measurement, and stays a feature."""
    if not subject.is_measured or names_a_subject(subject.column) or names_a_sample(subject.column):
        return True
    values = np.array([float(label) for label in dict.fromkeys(subject.labels.tolist()) if label])
    return bool(identifiers([subject.column], values[:, None]))


def _note_on_copies(data: Dataset, alike: Rows) -> str:
    repeated = np.flatnonzero(np.bincount(alike)[alike] > 1)
    first, second = np.flatnonzero(alike == alike[repeated[0]])[:2]
    return (
        f"{len(repeated):,} rows are copies or near copies of another, such as {data.places[first]} and "
        f"{data.places[second]}. Copies stay in one fold. {TURN_OFF}"
    )


def _refuse_shared_rows(data: Dataset, alike: Rows) -> None:
    shared = data.test[np.isin(alike[data.test], alike[data.train])]
    if len(shared):
        twin = np.flatnonzero(alike == alike[shared[0]])[0]
        raise InputError(
            f"data.test: {len(shared):,} test row(s) are copies or near copies of training rows, such as "
            f"{data.places[shared[0]]} of {data.places[twin]}. Remove them from one of the tables. {TURN_OFF}"
        )


def _refuse_shared_names(samples: Samples) -> None:
    if len(samples.parts) < 2:
        return
    training, test = (samples.written_names(part) for part in samples.parts)
    if shared := sorted(set(training) & set(test)):
        raise InputError(
            f"data.test: {len(shared):,} test sample(s) have the names of training samples: "
            f"{listing(shared, 4)}. Remove them from one of the tables or, if they are other samples, rename "
            "them or set data.group: none."
        )
