"""The runs of a BIDS or fMRIPrep tree, each with the files and the timing that it inherits."""

import json
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...arrays import Floats
from ...errors import InputError, listing, optional, suggestion
from ...grouping import grouped
from ...spec.images import BidsData
from .files import ImageFile, open_image

Entities = dict[str, str]
Folder = tuple[str, ...]  # the names that lead to it from a tree's root

#: Images that differ in one of these are the same scan, and must not be on both sides of a split.
RUN = ("sub", "ses", "task", "run")
SHORT = {
    "subject": "sub",
    "session": "ses",
    "acquisition": "acq",
    "direction": "dir",
    "resolution": "res",
    "reconstruction": "rec",
}
TR_ROUNDING = 0.01
LONGEST_TR = 100  # seconds: anything longer is in another unit


@dataclass(frozen=True, eq=False)
class Scan:
    image: ImageFile
    entities: Entities
    tr: float  # the median, if the volumes are unevenly spaced
    times: Floats  # at which the volumes start, on the events' clock
    events: Path
    confounds: Path | None
    mask: Path | None
    sidecars: list[Path]

    @property
    def uneven(self) -> bool:
        return not np.allclose(np.diff(self.times), self.tr, rtol=1e-4)


class Tree:
    def __init__(self, root: Path) -> None:
        if not root.is_dir():
            raise InputError(f"{root} is not a folder. Name the root of a BIDS tree, which holds sub-*/.")
        bids = optional("bids", "neuro", "Reading BIDS")
        with warnings.catch_warnings(action="ignore"):
            indexer = bids.BIDSLayoutIndexer(
                validate=False, index_metadata=False, ignore=["derivatives", "sourcedata", "code"]
            )
            layout = bids.BIDSLayout(root, validate=False, config=["bids", "derivatives"], indexer=indexer)
        self.root, self._top = root, Path(layout.root)
        paths = (Path(each) for each in layout.get(return_type="file"))
        self.files = {path: _entities(path) for path in paths if not path.name.startswith(".")}

    def folder(self, path: Path) -> Folder:
        """Where a file lies in this tree."""
        return path.parent.relative_to(self._top).parts

    def inherited(self, entities: Entities, folder: Folder, *endings: str) -> list[Path]:
        """The files in the scan's folder or above it whose every entity the scan has too, the most specific
        last."""
        # A longer suffix, such as `physioevents`, is another kind of file.
        suffixes = [ending.removeprefix("_") for ending in endings]
        found = [
            path
            for path, own in self.files.items()
            if path.name.split("_")[-1] in suffixes
            and _holds(self.folder(path), folder)
            and all(_same(value, entities.get(key)) for key, value in own.items())
        ]
        return sorted(found, key=lambda path: (len(path.parts), len(self.files[path])))


def _holds(outer: Folder, inner: Folder) -> bool:
    """Whether the first folder is the second or lies above it. As in file names, `sub-01` is `sub-1`."""
    first, second = ([re.sub(r"-0+(?=\d+$)", "-", name) for name in each] for each in (outer, inner))
    return first == second[: len(first)]


def _raw_folder(folder: Folder, entities: Entities) -> Folder:
    """The folder of the raw tree that matches one of a derivatives tree."""
    for at, name in enumerate(folder):
        if name.startswith("sub-"):
            return folder[at:]
    return (*(f"{key}-{entities[key]}" for key in ("sub", "ses") if key in entities), "func")


def _entities(path: Path) -> Entities:
    return dict(part.split("-", 1) for part in path.name.split(".")[0].split("_") if "-" in part)


def _same(value: str, other: str | None) -> bool:
    return other is not None and (
        value == other or (value.isdigit() and other.isdigit() and int(value) == int(other))
    )


def scans(spec: BidsData) -> Iterator[Scan]:
    tree = Tree(spec.path)
    # fMRIPrep leaves the events in the raw tree, which its output usually lies in.
    above = (folder.parent for folder in (spec.path, *spec.path.parents[:2]) if folder.name == "derivatives")
    raw = Tree(root) if (root := spec.events or next(above, None)) else None
    for path in _chosen(tree, spec):
        entities, folder = tree.files[path], tree.folder(path)
        events = tree.inherited(entities, folder, "events.tsv")
        sidecars = tree.inherited(entities, folder, "bold.json")
        if raw:
            raw_folder = _raw_folder(folder, entities)
            events = events or raw.inherited(entities, raw_folder, "events.tsv")
            sidecars = raw.inherited(entities, raw_folder, "bold.json") + sidecars
        if not events:
            raise InputError(
                f"{path.name} has no events.tsv in its folder or one above. Choose the task with "
                "data.entities, or name the root of the raw tree in data.events."
            )
        confounds = tree.inherited(
            entities | {"desc": "confounds"}, folder, "_timeseries.tsv", "_regressors.tsv"
        )
        masks = [
            each
            for each in tree.inherited(entities | {"desc": "brain"}, folder, "_mask.nii", "_mask.nii.gz")
            if each.parent == path.parent and tree.files[each].get("space") == entities.get("space")
        ]
        image = open_image(path)
        tr, times = _clock(image, sidecars, spec.tr)
        yield Scan(image, entities, tr, times, events[-1], _last(confounds), _last(masks), sidecars)


def _last(paths: list[Path]) -> Path | None:
    return paths[-1] if paths else None


def _chosen(tree: Tree, spec: BidsData) -> list[Path]:
    paths = sorted(path for path in tree.files if path.name.endswith(("_bold.nii", "_bold.nii.gz")))
    if not paths:
        raise InputError(
            f"{tree.root} holds no sub-*/func/*_bold.nii or .nii.gz. Is it the root of the tree?"
        )
    for name, values in spec.entities.items():
        key = SHORT.get(name, name)
        found = sorted({tree.files[path][key] for path in paths if key in tree.files[path]})
        values = [value.removeprefix(f"{key}-") for value in values]
        for value in (value for value in values if not any(_same(value, each) for each in found)):
            advice = (
                suggestion(value, found) if found else f"Their names have {listing(tree.files[paths[0]])}."
            )
            raise InputError(f"data.entities: no image has {key}-{value}. {advice}")
        paths = [path for path in paths if any(_same(value, tree.files[path].get(key)) for value in values)]
    for twins in grouped(
        paths, lambda path: tuple(tree.files[path].get(key) for key in (*RUN, "dir"))
    ).values():
        if len(twins) > 1:
            first, second = (tree.files[path] for path in twins[:2])
            keys = [key for key in first | second if first.get(key) != second.get(key)]
            choice = (
                f"Choose one with data.entities, such as {{{keys[0]}: {(second | first)[keys[0]]}}}."
                if keys
                else "Remove one."
            )
            raise InputError(f"{listing((path.name for path in twins), 3)} are images of one run. {choice}")
    return paths


def _sidecar(path: Path) -> dict[str, Any]:
    """The keys that bear on timing. `VolumeTiming` is checked where it is used."""
    try:
        content: dict[str, Any] = json.loads(path.read_text(encoding="utf-8-sig"))
        found: dict[str, Any] = {
            key: float(content[key]) for key in ("RepetitionTime", "StartTime") if key in content
        }
        if np.isfinite(list(found.values())).all() and found.get("RepetitionTime", 1) > 0:
            if "VolumeTiming" in content:
                found["VolumeTiming"] = content["VolumeTiming"]
            return found
    except (ValueError, TypeError):
        pass
    raise InputError(f"{path} is not JSON with seconds for its RepetitionTime and StartTime.")


def _clock(image: ImageFile, sidecars: list[Path], tr: float | None) -> tuple[float, Floats]:
    """The TR, and the time at which each volume starts. A given `tr` overrides the files."""
    about: dict[str, Any] = {}
    listed_in = None
    for sidecar in sidecars:
        own = _sidecar(sidecar)
        if own.get("VolumeTiming") is not None:
            listed_in = sidecar
            about.pop("RepetitionTime", None)  # a more general sidecar's
        about |= own
    start, stated = about.get("StartTime", 0.0), about.get("RepetitionTime")
    if tr is not None or listed_in is None:
        tr = tr or _tr(image, stated)
        return tr, start + tr * np.arange(image.volumes)
    times = _volume_times(image, about["VolumeTiming"], stated, listed_in)
    if len(times) == 1:
        return _tr(image, stated), start + times
    return float(np.median(np.diff(times))), start + times


def _volume_times(image: ImageFile, listed: Any, stated: float | None, sidecar: Path) -> Floats:
    """BIDS asks for one time in seconds for each volume, none negative, in increasing order."""

    def wrong(fault: str) -> InputError:
        return InputError(
            f"{sidecar.name}: VolumeTiming {fault}. Correct it or, if the volumes are evenly spaced, "
            "give the seconds between them in data.tr."
        )

    if not isinstance(listed, list) or any(type(each) not in (int, float) for each in listed):
        raise wrong("is not a list of numbers")
    times = np.array(listed, np.float64)
    if len(times) != image.volumes:
        raise wrong(f"has {len(times):,} times, and {image.path.name} has {image.volumes:,} volumes")
    if not np.isfinite(times).all() or times.min() < 0:
        raise wrong("has a time that is negative or not finite")
    steps = np.diff(times)
    if (steps <= 0).any():
        at = int(np.argmax(steps <= 0))
        raise wrong(f"must increase, but {times[at + 1]:g} follows {times[at]:g}")
    if len(steps) and np.median(steps) >= LONGEST_TR:
        raise wrong(f"must be in seconds, but puts the volumes {np.median(steps):g} apart")
    if stated is not None and (np.abs(steps - stated) > TR_ROUNDING * stated).any():
        raise wrong(f"contradicts the RepetitionTime of {stated:g} s, and BIDS allows only one of the two")
    return times


def _tr(image: ImageFile, stated: float | None) -> float:
    step, unit = image.step, image.time_unit
    advice = "Correct the wrong one, or give the seconds in data.tr."
    if stated is None:
        if unit is None or not 0 < step * unit < LONGEST_TR:
            raise InputError(
                f"{image.path.name} has no RepetitionTime in a sidecar, and its header's step of {step:g} "
                "is no plausible time. Give the seconds in data.tr."
            )
        return float(f"{step * unit:.6g}")
    # Without a unit, a step of 0 or 1 is what a header holds when nobody set it.
    readings = [step * unit] if unit else [step, step / 1000]
    if (
        step > 0
        and (unit or step != 1)
        and all(abs(each - stated) > TR_ROUNDING * stated for each in readings)
    ):
        raise InputError(
            f"{image.path.name}: the TR is {stated:g} s by the sidecar's RepetitionTime, "
            f"but {readings[0]:g} s by the header. {advice}"
        )
    return stated
