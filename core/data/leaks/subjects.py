"""Find the rows that are of one subject, so that no fold is scored on a subject that it was trained on."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...arrays import Rows
from ...errors import InputError, listing
from ..dataset import Dataset, merged
from ..tables.feature_choice import FEW_VALUES
from ..tables.identifiers import may_name_a_batch, names_a_batch, names_a_sample, names_a_subject
from ..tables.samples import Samples
from .candidates import Candidate, candidates
from .copies import copies, profiles
from .evidence import Evidence, numeric_columns

LEAST_NAMED = 3  # values in a column called `patient`; with two it says who is ill
#: The fewest subjects, in all and for each class, where only the data show that they are subjects. Words
#: and plain numbers need more than codes such as `M1` do, since a few of them are usually a category.
LEAST_CODES, LEAST_CODES_A_CLASS = 4, 2
LEAST_OTHERS, LEAST_OTHERS_A_CLASS = 6, 3
FEW_ROWS = 4  # no site, batch or category is this small on average
TURN_OFF = "If the rows are independent, set data.group: none."


def with_subjects(data: Dataset, samples: Samples) -> Dataset:
    """The data with their subjects, and without a feature that only names those.

    Rows whose features are copies or near copies are one subject too. Test rows that are also training rows
    are an error.
    """
    if samples.spec.independent_rows:
        return data
    _refuse_shared_names(samples)
    found = candidates(samples)
    if samples.spec.group is None:
        data = _with_best(data, found)
    sets = [each.labels for each in found if may_name_a_batch(each.column)]
    if data.environments is not None:
        sets.append(data.environments)
    # The rows that share a number or a time are no class: they are most likely one subject's.
    if data.classes:
        sets.append(data.y)
        if data.environments is not None:
            sets.append(np.char.add(data.environments, data.y.astype(str)))
    alike = copies(profiles(data.x, numeric_columns(data)), sets)
    _refuse_shared_rows(data, alike)
    known = np.arange(len(alike)) if data.units is None else data.units
    if len(np.unique(merged([known, alike]))) == len(np.unique(known)):
        return data
    subjects = alike if data.subjects is None else merged([data.subjects, alike])
    return replace(data, subjects=subjects, notes=[*data.notes, _note_on_copies(data, alike)])


def with_named_subjects(data: Dataset, samples: Samples) -> Dataset:
    """The same from a column that is called like `subject`, and from nothing else."""
    named = next(filter(_is_named, candidates(samples)), None)
    return data if named is None else _with(data, named)


def _with_best(data: Dataset, found: list[Candidate]) -> Dataset:
    evidence = Evidence(data, np.arange(len(data.y)))
    for candidate in _ranked(found, evidence):
        subject = _within_environments(candidate, data)
        if subject.repeated.any():
            return _with(data, subject, is_feature=_is_a_measurement(candidate, evidence))
    return data


def _with(data: Dataset, subject: Candidate, is_feature: bool = False) -> Dataset:
    unlabelled = int((subject.labels == "").sum())
    rest = f" The other {unlabelled:,} row(s) name no subject, and each stands alone." if unlabelled else ""
    notes = [
        f"Found {subject.count:,} subjects in {len(data.y) - unlabelled:,} rows, from {subject.source}. "
        f"Each subject's rows stay in one fold.{rest} {TURN_OFF}"
    ]
    if subject.column in data.features and not is_feature:
        notes.append(f"Left out column {subject.column!r}: it names the subjects.")
        data = data.without([subject.column])
        if not data.features:
            raise InputError(f"No feature is left. {notes[-1]}")
    return replace(data, subjects=subject.codes, notes=[*data.notes, *notes])


def _ranked(found: list[Candidate], evidence: Evidence) -> Iterator[Candidate]:
    """The candidates that hold subjects, the most certain first."""
    found = [each for each in found if not names_a_batch(each.column)]
    columns = sorted((each for each in found if not each.is_stem), key=lambda each: each.count)
    for each in filter(_is_named, columns):
        if not _may_be_a_category(each) or _is_confirmed(each, evidence):
            yield each
    stems = [each for each in found if each.is_stem and _shows_subjects(each, evidence)]
    if stems:
        yield _widest(stems, evidence.data)
    for each in columns:
        if names_a_sample(each.column) and each.count >= LEAST_NAMED and each.is_small:
            yield each
    # A subject's age or town repeats along with the subject, so the column with the most values comes first.
    for each in reversed(columns):
        if _shows_subjects(each, evidence):
            yield each


def _is_named(candidate: Candidate) -> bool:
    return names_a_subject(candidate.column) and not candidate.is_stem and candidate.count >= LEAST_NAMED


def _may_be_a_category(candidate: Candidate) -> bool:
    """A column called `animal` may hold cat, dog and horse."""
    return candidate.is_worded and candidate.count <= FEW_VALUES and not candidate.is_small


def _is_confirmed(candidate: Candidate, evidence: Evidence) -> bool:
    """Whether the data bear out a column that is called like subjects but holds a few words."""
    is_linked = evidence.share_outcome(candidate) or evidence.resemblance(candidate) > 0.5
    return _are_enough(candidate, evidence.data, LEAST_CODES, LEAST_CODES_A_CLASS) and is_linked


def _are_enough(candidate: Candidate, data: Dataset, least: int, least_a_class: int) -> bool:
    return candidate.count >= max(least, least_a_class * len(data.classes))


def _shows_subjects(candidate: Candidate, evidence: Evidence) -> bool:
    """Whether labels that no column's name vouches for are subjects.

    The more they look like sites or categories, the more evidence is needed.
    """
    if (candidate.labels == "").any():
        # Which rows have a label at all may follow the outcome, as a tumour's stage does.
        rows = np.flatnonzero(candidate.labels != "")
        candidate, evidence = candidate.of_rows(rows), Evidence(evidence.data, evidence.rows[rows])
    if _may_be_a_category(repeated := candidate.of_rows(rows := np.flatnonzero(candidate.repeated))):
        # One cohort may describe its tissues in the column where another names its samples.
        candidate, evidence = repeated, Evidence(evidence.data, evidence.rows[rows])
    are_codes = not candidate.is_worded and not candidate.is_numeric
    least = (LEAST_CODES, LEAST_CODES_A_CLASS) if are_codes else (LEAST_OTHERS, LEAST_OTHERS_A_CLASS)
    if not _are_enough(candidate, evidence.data, *least) or candidate.sizes.max() > len(candidate.sizes) / 3:
        return False
    if evidence.repeats_classes(candidate):
        return False

    share_outcome = evidence.share_outcome(candidate) and not _only_predicts(candidate, evidence)
    are_many = candidate.is_small and (candidate.is_stem or candidate.count > FEW_VALUES)
    if not are_many:
        return share_outcome and evidence.resemblance(candidate) > 0.5
    if share_outcome:
        return True
    if candidate.sizes.mean() > FEW_ROWS:
        return not may_name_a_batch(candidate.column) and evidence.resemblance(candidate) > 0.5
    return candidate.has_visits or evidence.resemblance(candidate) > (0.5 if candidate.is_numeric else 0)


def _only_predicts(candidate: Candidate, evidence: Evidence) -> bool:
    """Whether equal numbers have like outcomes merely because the numbers follow the outcome.

    A column of ids that were handed out class by class does so too. Its layout in the file tells it apart.
    """
    if not candidate.is_numeric or not evidence.follows_order(candidate):
        return False
    return candidate.is_stem or not candidate.is_laid_out or evidence.unexplained(candidate) > 1e-9


def _is_a_measurement(subject: Candidate, evidence: Evidence) -> bool:
    """A subject's weight marks its rows too. Unlike an id, it is shared by subjects of different outcomes."""
    if not subject.is_numeric or subject.is_stem or subject.is_laid_out:
        return False
    return evidence.unexplained(subject) > 1e-9


def _one_row_each(subjects: Candidate) -> Rows:
    return np.sort(np.unique(subjects.codes, return_index=True)[1])


def _widest(stems: list[Candidate], data: Dataset) -> Candidate:
    """Of nested stems, such as aliquot, patient and hospital, the widest that still joins related rows."""
    best, *wider = sorted(stems, key=lambda each: -len(np.unique(each.codes)))
    for stem in wider:
        rows = _one_row_each(best)
        joined = stem.of_rows(rows)
        if joined.repeated.any() and _shows_subjects(joined, Evidence(data, rows)):
            best = stem
    return best


def _within_environments(candidate: Candidate, data: Dataset) -> Candidate:
    """Where each site numbers its own patients, patient 1 of one site is not patient 1 of another.

    That is taken to be so if most labels recur at another site, and nothing else links their rows.
    """
    if data.environments is None:
        return candidate
    with_site = np.char.add(np.char.add(data.environments, " "), candidate.labels)
    local = replace(candidate, labels=np.where(candidate.labels == "", "", with_site))
    rows = _one_row_each(local)
    across = candidate.of_rows(rows)
    outside_largest_site = len(rows) - np.unique(data.environments[rows], return_counts=True)[1].max()
    if 2 * (local.count - candidate.count) <= outside_largest_site:
        return candidate
    evidence = Evidence(data, rows)
    # Sites that each number their cases first share outcomes by number, without sharing a patient.
    share_outcome = evidence.share_outcome(across) and not evidence.follows_order(across)
    return candidate if share_outcome or evidence.resemblance(across) > 0 else local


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
