"""The columns of each run's confounds file that `data.confounds` names."""

import re
import warnings
from collections.abc import Collection
from difflib import get_close_matches
from fnmatch import fnmatchcase

import numpy as np

from ...arrays import Flags, Floats
from ...errors import InputError, listing, optional, suggestion
from ..tables.table import Table
from .layout import Scan
from .tsv import DOTS, read_tsv

#: The presets of nilearn's `load_confounds_strategy`.
STRATEGIES = ("simple", "scrubbing", "compcor", "ica_aroma")
#: Columns that compare a volume with earlier ones, and so have no value at the start of a run.
DERIVATIVE = re.compile(r"deriv|displacement|dvars|rmsd|(^|_)(fd|dt|diff|lag)\d*(_|$)", re.IGNORECASE)
MOST_LEADING_GAPS = 5
#: Columns that fMRIPrep writes only for the runs that need them.
OCCASIONAL = re.compile(r"outlier|aroma|cosine", re.IGNORECASE)


def read_confounds(scan: Scan, key: str, only_with: str = "") -> Table | None:
    """The table that the spec's `key` needs. It is None if no column's name starts with `only_with`."""
    if scan.confounds is None:
        raise InputError(f"{key}: {scan.image.path.name} has no desc-confounds_timeseries.tsv beside it.")
    table = read_tsv(scan.confounds, [])
    if not any(name.startswith(only_with) for name in table.names):
        return None
    if len(table) != scan.image.volumes:
        raise InputError(
            f"{key}: {table.source} has {len(table):,} rows, and its image has "
            f"{scan.image.volumes:,} volumes. Give one row for each volume."
        )
    return table


def column_values(table: Table, columns: list[int], censored: Flags, fill: float | None = None) -> Floats:
    """These columns, [volumes, columns]. The gaps that are allowed take `fill`, or else the column's mean."""
    values = table.values(columns, np.arange(len(table)), DOTS)
    gaps = np.isnan(values)
    for column, missing in zip(columns, gaps.T, strict=True):
        _check_gaps(table, column, missing, censored)
    means = np.nansum(values, axis=0) / np.maximum((~gaps).sum(0), 1)
    return np.where(gaps, means if fill is None else fill, values)


def pattern_values(table: Table, patterns: list[str], censored: Flags) -> Floats:
    """The columns that these names and patterns match. A name must be a column."""
    for pattern in patterns:
        if not re.search(r"[*?\[]", pattern) and pattern not in table.names:
            raise InputError(
                f"data.confounds: {table.source} has no column {pattern!r}. "
                f"{suggestion(pattern, [*STRATEGIES, *table.names])}"
            )
    columns = [at for at, name in enumerate(table.names) if any(_fits(name, each) for each in patterns)]
    return column_values(table, columns, censored)


def strategy_values(
    scan: Scan, table: Table, strategy: str, fd_threshold: float | None, censored: Flags
) -> tuple[Floats, Flags]:
    """The regressors of one of nilearn's strategies, and the volumes that it censors."""
    fmriprep = optional("nilearn.interfaces.fmriprep", "neuro", "A confound strategy")
    # nilearn never opens the image. It finds the confounds from its name, and takes only some endings.
    image = scan.image.path
    if strategy != "ica_aroma" and scan.confounds:
        image = scan.confounds.with_name(scan.confounds.name.split("_desc-")[0] + "_desc-preproc_bold.nii.gz")
    options = {"fd_threshold": fd_threshold} if strategy == "scrubbing" else {}
    try:
        with warnings.catch_warnings(action="ignore"):  # about a run that is censored whole
            chosen, kept = fmriprep.load_confounds_strategy(str(image), strategy, **options)
    except (ValueError, KeyError, TypeError) as error:
        fault = str(error)
        if isinstance(error, KeyError):  # pandas quotes the absent columns, and may add their dtype
            absent = re.findall(r"'(\w+)'", fault.partition("dtype")[0])
            fault = f"It has no column {listing(absent)}."
        raise InputError(
            f"data.confounds: nilearn cannot apply the strategy {strategy!r} to {table.source}. {fault} "
            "A strategy needs the files that fMRIPrep wrote; for others, list the columns."
        ) from None
    dropped = np.zeros(len(table), dtype=bool) if kept is None else ~np.isin(np.arange(len(table)), kept)
    # nilearn lets missing values through, so the columns are checked as any others are.
    column_values(
        table, [table.column(name, "data.confounds") for name in chosen.columns], censored | dropped
    )
    return np.nan_to_num(chosen.to_numpy(np.float64)), dropped


def review_patterns(
    patterns: list[str], headers: list[list[str]], may_be_absent: Collection[str]
) -> tuple[list[str], list[str]]:
    """The patterns that another tree need not match, and notes. `headers` are each run's columns."""
    known = list(dict.fromkeys(name for header in headers for name in header))
    occasional, notes = [], []
    for pattern in patterns:
        matches = {name for name in known if _fits(name, pattern)}
        if not matches and pattern not in may_be_absent:
            raise InputError(
                f"data.confounds: {pattern!r} matches no column of any run's confounds file. "
                f"{_better_pattern(pattern, known)}"
            )
        without = sum(matches.isdisjoint(header) for header in headers)
        if without:
            notes.append(
                f"data.confounds: {pattern!r} matches no column in {without:,} of {len(headers):,} run(s)."
            )
        if without or all(OCCASIONAL.search(name) for name in matches):
            occasional.append(pattern)
    return occasional, notes


def _fits(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)


def _check_gaps(table: Table, column: int, missing: Flags, censored: Flags) -> None:
    """A value may be missing for a censored volume, and in the first rows of a derivative."""
    allowed = censored.copy()
    if DERIVATIVE.search(table.names[column]):
        allowed[:MOST_LEADING_GAPS] |= np.logical_and.accumulate(missing[:MOST_LEADING_GAPS])
    for row in np.flatnonzero(missing & ~allowed).tolist():
        raise InputError(
            f"{table.cell(row, column)}: the confound is missing, in {missing.sum():,} of the {len(table):,} "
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
