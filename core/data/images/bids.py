"""`data.kind: bids`: the events of each run, as samples of its image."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...errors import InputError, listing
from ...spec.images import BidsData
from ..dataset import Dataset, merged
from ..tables.samples import Samples, roles
from ..tables.table import Table
from .event_table import Entry, event_table
from .events import timing
from .files import open_image
from .layout import Scan, scans
from .masks import masked
from .nuisance import Nuisance, Nuisances, read_nuisances
from .sampling import RunSamples, condition_estimates, event_estimates, volume_samples
from .series import LEAST_VOLUMES, Series, image_dataset, run_numbers
from .tsv import read_tsv

#: The keys that say how a tree is read, which a stored model needs in order to read another.
READING = {"entities", "lag", "condition", "tr", "resample", "target"}
READING |= {"clean", "confounds", "high_pass", "dummy_volumes", "fd_threshold"}


@dataclass(frozen=True)
class TreeSamples:
    """The samples of a BIDS tree, before any is chosen."""

    table: Table
    series: list[Series]
    scans: list[Scan]  # of each row
    #: By row, why an event does not fit in its run. Such rows come last, and have no values.
    misfits: dict[int, str]
    joined: set[str]  # the case-folded names of the columns from participants.tsv and sessions.tsv


def read_bids(spec: BidsData, fold_column: str | None) -> Dataset:
    """The samples of a raw BIDS or an fMRIPrep tree."""
    found = scans(spec)
    nuisances = read_nuisances(found, spec)
    named = [*roles(spec, fold_column).values(), *spec.where]
    tree = tree_samples(found, nuisances, spec, named)
    samples = Samples([tree.table], spec.model_copy(update={"group": spec.group or "run"}), fold_column)
    rows = samples.parts[0].rows
    if used := tree.misfits.keys() & set(rows.tolist()):
        raise InputError(f"{tree.misfits[min(used)]} To leave the event out, use data.where.")

    masks = [open_image(path) for path in _mask_files(found, spec)]
    grid = masked([scan.image for scan in found], masks, spec.resample, samples.notes)
    files = [path for scan in found for path in _files_read(scan, spec, bool(tree.joined))]
    files += [path for mask in masks for path in mask.parts]
    reading = spec.model_dump(mode="json", include=READING)
    reading |= {"scaled_estimates": True, "optional_confounds": nuisances.optional}
    reading["joined"] = [name for name in named if name.casefold() in tree.joined]
    data = image_dataset(samples, [tree.series], grid, spec, files, reading)
    if spec.condition:  # one GLM gives all of a run's estimates, which ties them together as cleaning does
        data = replace(data, cleaned_runs=run_numbers(tree.series, len(tree.table))[rows])
    if (spec.target or "").casefold() in tree.joined and not spec.independent_rows:
        return _with_outcome_owners(data, [tree.scans[row] for row in rows])
    return data


def _mask_files(found: list[Scan], spec: BidsData) -> list[Path]:
    """The spec's mask, or else the scans' own masks if every scan has one."""
    if spec.mask:
        return [spec.mask]
    own = [scan.mask for scan in found if scan.mask]
    return list(dict.fromkeys(own)) if len(own) == len(found) else []


def _files_read(scan: Scan, spec: BidsData, joined: bool) -> Iterator[Path]:
    yield from (scan.events, *scan.sidecars)
    if scan.confounds and (spec.confounds or spec.fd_threshold or spec.dummy_volumes == "auto"):
        yield scan.confounds
        if "compcor" in spec.confounds:  # its components are described there
            yield scan.confounds.with_suffix(".json")
    if joined:
        yield from scan.sheets


def _with_outcome_owners(data: Dataset, found: list[Scan]) -> Dataset:
    """Keep each subject in one fold if it has one outcome, and otherwise each session, whatever the group is.

    A model could otherwise score well by recognising whose scan it is. `found` has each row's scan run.
    """
    owner, owners = "subject", [scan.entities.get("sub", "") for scan in found]
    if len(set(zip(owners, map(str, data.y), strict=True))) > len(set(owners)):
        owner, owners = (
            "session",
            [f"{scan.entities.get('sub')} {scan.entities.get('ses')}" for scan in found],
        )
    subjects = merged([np.array(owners)] if data.subjects is None else [np.array(owners), data.subjects])
    note = f"Each {owner} has one outcome, so its rows stay in one fold."
    return replace(data, subjects=subjects, notes=[*data.notes, note])


def tree_samples(
    found: list[Scan],
    nuisances: Nuisances,
    spec: BidsData,
    named: Collection[str],
    labelled: bool = True,
    scaled: bool = True,
) -> TreeSamples:
    """A row for each sample. `named` are the columns that are asked for.

    For `predict`, events need not be `labelled`, and those that do not fit in their run get no row. Models of
    format 1 were trained on GLM estimates that are not `scaled` to one variance.
    """
    series, entries, drawn = list[Series](), list[Entry](), list[RunSamples]()
    misfits, too_short, undated = list[tuple[Entry, str]](), list[str](), 0
    for run, (scan, nuisance) in enumerate(zip(found, nuisances.by_run, strict=True)):
        if nuisance.censored.any() and _is_used_up(nuisance):
            too_short.append(scan.image.path.name)
            continue
        events = read_tsv(scan.events, None)
        timed = timing(events, scan.times, scan.tr)
        undated += len(events) - len(timed.rows) - len(timed.misfits)
        for row, fault in timed.misfits.items():
            if not labelled and len(timed.misfits) > len(timed.rows):
                raise InputError(fault)
            misfits.append((Entry(run, f"event-{row}", events, np.array([row])), fault))
        if spec.lag is not None:
            own = volume_samples(scan, events, timed, nuisance, spec.lag, spec.target if labelled else None)
        elif spec.condition:
            own = condition_estimates(scan, events, timed, nuisance, spec)
        else:
            own = event_estimates(scan, timed, nuisance, scaled)
        numbers = np.arange(len(entries), len(entries) + len(own.names))
        removed, volumes = nuisance.regressors if spec.clean else None, range(len(scan.times))
        series.append(
            Series(scan.image, volumes, numbers, own.mix, removed, own.glm_basis, nuisance.censored)
        )
        entries += [Entry(run, name, events, rows) for name, rows in zip(own.names, own.events, strict=True)]
        drawn.append(own)

    notes = [_summary(len(drawn), spec), *_left_out(drawn, undated, too_short), *nuisances.notes]
    if not entries:
        advice = "Are data.lag and the TR right?"
        if any(map(_is_used_up, nuisances.by_run)):
            advice = "Censor less, remove fewer confounds, or lower data.high_pass."
        elif misfits:
            raise InputError(misfits[0][1])
        raise InputError(f"No event of {spec.path} gives a sample. {' '.join([*notes[1:], advice])}")
    faults = {}
    if labelled:
        faults = {len(entries) + at: fault for at, (_, fault) in enumerate(misfits)}
        entries += [entry for entry, _ in misfits]
    elif misfits:
        notes.append(f"Warning: left out {len(misfits):,} event(s). {misfits[0][1]}")
    table, joined = event_table(found, entries, named)
    table.notes += notes
    return TreeSamples(table, series, [found[entry.run] for entry in entries], faults, joined)


def _is_used_up(nuisance: Nuisance) -> bool:
    """Whether a scan run has confounds, cosines or censored volumes, and too few volumes beside them."""
    volumes, regressors = nuisance.regressors.shape
    return bool(regressors and volumes < LEAST_VOLUMES + regressors)


def _summary(runs: int, spec: BidsData) -> str:
    if spec.lag is not None:
        how = f"the volumes {spec.lag:g} s after each event (data.lag)"
    else:
        how = f"a GLM estimate for each {'run and condition' if spec.condition else 'event'}"
    cleaned = ", each detrended and scaled" if spec.clean else ""
    return f"From {runs:,} run(s){cleaned}, the samples are {how}."


def _left_out(drawn: list[RunSamples], undated: int, too_short: list[str]) -> Iterator[str]:
    if too_short:
        yield (
            f"Left out {len(too_short):,} run(s) with too few uncensored volumes for their confounds and "
            f"drifts: {listing(too_short, 3)}."
        )
    if lost := undated + sum(each.lost for each in drawn):
        yield f"Left out {lost:,} event(s) with no onset, or whose response is outside the run or censored."
    if shared := sum(each.shared for each in drawn):
        yield f"Left out {shared:,} volume(s) that events with different outcomes share."
