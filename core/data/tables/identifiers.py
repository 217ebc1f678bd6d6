"""Find the numeric columns that name or number the samples.

Files are often sorted by outcome, so such a column can give the outcome away.
"""

import re
from collections.abc import Iterable

import numpy as np

from ...arrays import Values
from .table import Table

_THING = "sample|subject|subj|patient|participant|case|record|specimen|donor|animal|mouse|row|obs|observation"
_NAMED = re.compile(
    rf"(?i:(?:{_THING})[ ._-]?(?:id|ids|no|nr|num|number|name|names|index|code)|.*[ ._-]id|id[ ._-].*"
    r"|id|idx|index|samples?|subjects?|patients?|participants?|rownames?|mrn|barcode|accession"
    r"|unnamed: ?\d+|\.\.\.1)|.*[a-z]I[Dd]|ids|IDs"  # IDS and Ids are genes
)
_ID = r"(?:[ ._-]?(?:id|ids|no|nr|num|number|name|code|barcode|identifier))?"
_SUBJECT = re.compile(
    r"(?:host[ ._-]?|bcr_)?(?:subject|subj|sub|patient|pat|pt|participant|person|individual|donor|volunteer"
    rf"|animal|mouse|rat|host){_ID}|case[ ._-]?(?:id|no|nr|number)|pid|ptid|u?subjid|iid|eid|mrn",
    re.IGNORECASE,
)
_SAMPLE = re.compile(rf"(?:sample|specimen|record|id|name){_ID}", re.IGNORECASE)
_BATCH = re.compile(
    r"(?<![a-z])(?:site|batch|cent(?:er|re)|hospital|clinic|cohort|study|dataset|lab|plate|chip|slide|lane|run"
    r"|session|visit|scanner|platform|country|city|region|date|day|week|year|time|age|type|subtype|cluster"
    r"|category|class|stage|grade|tissue|diagnosis|treatment|icd)(?:e?s|id)?(?![a-z])",
    re.IGNORECASE,
)
#: A number that an institution gives out. It may be a patient's, or the institution's own.
_REGISTERED = re.compile(
    r"(?:study|trial|clinic|hospital|lab|cohort|cent(?:er|re))[ ._-]?(?:id|no|nr|num|number|code)",
    re.IGNORECASE,
)
_NUMBERED = re.compile(r"(?i:.*[ ._-](?:no|nr|num|number|code)\.?)|.*[a-z](?:No|Nr|Num|Number|Code)|[A-Z]+ID")
LEAST_TO_DIFFER = 3  # rows; in fewer, a category has a different value in each as well
# More columns than this that look like row numbers are ranks.
MOST_COUNTERS = 3


def names_a_subject(name: str) -> bool:
    """Whether a column of this name holds people or animals, as `patient_id` and `Donor` do."""
    return _SUBJECT.fullmatch(name) is not None


def names_a_sample(name: str) -> bool:
    """Whether a column of this name holds the names of samples, as `ID` and `sample_name` do."""
    return _SAMPLE.fullmatch(name) is not None


def names_an_id(name: str) -> bool:
    """Whether a column of this name holds names or numbers of any kind of thing."""
    return any(pattern.fullmatch(name) for pattern in (_NAMED, _SUBJECT, _SAMPLE, _REGISTERED))


def may_name_a_batch(name: str) -> bool:
    """Whether this name has a word for sites, batches, times or categories."""
    return _BATCH.search(name) is not None


def names_a_batch(name: str) -> bool:
    """Whether a column of this name surely holds those. `study_id` and `clinic_number` may hold patients."""
    return may_name_a_batch(name) and _REGISTERED.fullmatch(name) is None


def names_column(table: Table, others: Iterable[str]) -> int | None:
    """The column of sample names, where the spec names none. `others` are columns with another role.

    It has a different value in every row, and is called like a column of names, or has no name, or is text.
    """
    if table.index is not None:
        return table.index
    taken = {name.casefold() for name in others}
    free = {at: name for at, name in enumerate(table.names) if name.casefold() not in taken}
    named = [at for at, name in free.items() if names_a_sample(name) or names_a_subject(name)]
    named += [at for at, name in free.items() if _NAMED.fullmatch(name) and not may_name_a_batch(name)]
    possible = [at for at, name in free.items() if not names_a_batch(name) and _may_hold_names(table, at)]
    for column in (*named, *possible):
        texts = table.text(column)
        if all(texts) and len(set(texts)) == len(texts):
            return column
    return next(iter(named), None)


def _may_hold_names(table: Table, column: int) -> bool:
    """For a column that is not called like one of names: it has no name, is a registry number, or is text."""
    name, words = table.names[column], table.words.get(column, {})
    if not name or _REGISTERED.fullmatch(name) or (column == 0 and _NUMBERED.fullmatch(name)):
        return True
    if 2 * len(words) <= len(table):
        return False
    return len(table) >= LEAST_TO_DIFFER or all(re.search(r"\d", word) for word in words.values())


def identifiers(names: list[str], x: Values) -> dict[int, str]:
    """The reason for each column of `x` that is no feature."""
    rows, count = x.shape
    whole = np.flatnonzero((x[:8] == np.round(x[:8])).all(0))
    whole = whole[((x[:, whole] == np.round(x[:, whole])) & (np.abs(x[:, whole]) < np.float64(1e150))).all(0)]
    found = {at: "it has no name" for at, name in enumerate(names) if not name}
    ordered = np.sort(x[:, whole], axis=0)
    distinct = (np.diff(ordered, axis=0) > 0).all(0)
    for at, name in enumerate(names):
        if _NAMED.fullmatch(name):
            known = x[:, at][~np.isnan(x[:, at])]
            # Sample 101.2 is the second of subject 101.
            if (known == np.round(known)).all() or (names_a_sample(name) and len(np.unique(known)) == rows):
                found[at] = "it names the samples"
    if rows < 8:
        return found

    # Distinct whole numbers count rows if they are in order, or fill their range too well for chance:
    # n draws from R values are all different with a probability of about exp(−n²/2R).
    steps = np.diff(x[:, whole], axis=0)
    in_order = ((steps > 0).all(0) | (steps < 0).all(0)) & (rows >= 12)
    span = ordered[-1] - ordered[0] + 1
    packed = (span == rows) | (rows * (rows - 1) / (2 * span) > np.log(1000 * max(len(whole), 1)))
    counters = whole[distinct & (in_order | packed)].tolist()
    if len(counters) > MOST_COUNTERS:
        counters = whole[distinct & in_order].tolist()[:MOST_COUNTERS]
    # Among many measurements with decimals, a leading column of distinct whole numbers is a code.
    if count > rows and len(whole) <= MOST_COUNTERS and 0 in whole[distinct]:
        counters.append(0)
    return dict.fromkeys(counters, "it numbers the rows") | found
