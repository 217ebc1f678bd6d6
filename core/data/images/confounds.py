"""The columns of each run's confounds file that `data.confounds` names."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase

import numpy as np

from ...arrays import Floats
from ...errors import InputError, listing, suggestion
from ..tables.table import Table
from .layout import Scan
from .tsv import DOTS, read_tsv

#: Columns that compare a volume with earlier ones, and so have no value at the start of a run.
DERIVATIVE = re.compile(r"deriv|displacement|dvars|rmsd|(^|_)(fd|dt|diff|lag)\d*(_|$)", re.IGNORECASE)
MOST_LEADING_GAPS = 5
#: Columns that fMRIPrep writes only for the runs that need them.
OCCASIONAL = re.compile(r"outlier|aroma|cosine", re.IGNORECASE)


@dataclass(frozen=True)
class Confounds:
    by_run: list[Floats]  # each is [volumes, columns]
    optional: list[str]  # the patterns that another tree need not match
    notes: list[str]


def read_confounds(found: list[Scan], patterns: list[str], optional: Collection[str] = ()) -> Confounds:
    """A name must be a column in every run, and a pattern that is not `optional` must match in some run."""
    if not patterns:
        return Confounds([np.empty((scan.image.volumes, 0)) for scan in found], [], [])
    by_run, headers = [], []
    for scan in found:
        table = _table(scan, patterns)
        columns = [at for at, name in enumerate(table.names) if any(_fits(name, each) for each in patterns)]
        values = table.values(columns, np.arange(len(table)), DOTS)
        gaps = np.isnan(values)
        for column, missing in zip(columns, gaps.T, strict=True):
            _check_gaps(table, column, np.flatnonzero(missing).tolist())
        by_run.append(np.where(gaps, np.nansum(values, axis=0) / np.maximum((~gaps).sum(0), 1), values))
        headers.append(table.names)

    known = list(dict.fromkeys(name for header in headers for name in header))
    occasional, notes = [], []
    for pattern in patterns:
        matches = {name for name in known if _fits(name, pattern)}
        if not matches and pattern not in optional:
            raise InputError(
                f"data.confounds: {pattern!r} matches no column of any run's confounds file. "
                f"{_better_pattern(pattern, known)}"
            )
        without = sum(matches.isdisjoint(header) for header in headers)
        if without:
            notes.append(
                f"data.confounds: {pattern!r} matches no column in {without:,} of {len(found):,} run(s)."
            )
        if without or all(OCCASIONAL.search(name) for name in matches):
            occasional.append(pattern)
    return Confounds(by_run, occasional, notes)


def _fits(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)


def _table(scan: Scan, patterns: list[str]) -> Table:
    if scan.confounds is None:
        raise InputError(
            f"data.confounds: {scan.image.path.name} has no desc-confounds_timeseries.tsv beside it."
        )
    table = read_tsv(scan.confounds, [])
    if len(table) != scan.image.volumes:
        raise InputError(
            f"{table.source} has {len(table):,} rows, and its image has {scan.image.volumes:,} volumes."
        )
    for pattern in patterns:
        if not re.search(r"[*?\[]", pattern) and pattern not in table.names:
            raise InputError(
                f"data.confounds: {table.source} has no column {pattern!r}. "
                f"{suggestion(pattern, table.names)}"
            )
    return table


def _check_gaps(table: Table, column: int, rows: list[int]) -> None:
    """`rows` are those in which the column has no value."""
    allowed = 0
    if DERIVATIVE.search(table.names[column]):
        allowed = MOST_LEADING_GAPS
    for count, row in enumerate(rows):
        if row != count or row >= allowed:
            raise InputError(
                f"{table.cell(row, column)}: the confound is missing, in {len(rows):,} of the {len(table):,} "
                f"rows in all. Only the first rows of a derivative, up to {MOST_LEADING_GAPS}, may be n/a. "
                "Complete the column, or leave it out of data.confounds."
            )


def _better_pattern(pattern: str, known: list[str]) -> str:
    """A sentence that offers the pattern for the columns whose names start most like this one."""
    stem = re.sub(r"\[.*?\]|[*?]", "", pattern).strip("_-").casefold()
    if not stem:
        return suggestion(pattern, known)
    starts = dict.fromkeys(name[: len(stem)] for name in known if name.casefold().startswith(stem))
    if not starts:
        starts = dict.fromkeys(name.rstrip("0123456789") for name in known)
        starts |= dict.fromkeys(name[: at.end()] for name in known for at in re.finditer("_", name))
    by_folded = {start.casefold(): start for start in starts}
    close = get_close_matches(stem, by_folded, n=1)
    if not close:
        return f"Remove it, or choose from {listing(known, 16)}."
    better = f"{by_folded[close[0]]}*"
    return f"Did you mean {better!r}, which matches {listing((n for n in known if _fits(n, better)), 3)}?"
