"""The runs of a BIDS or fMRIPrep tree, each with the files and the timing that it inherits."""

import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...arrays import Floats
from ...errors import InputError, listing, optional, suggestion
from ...grouping import grouped
from ...spec.images import BidsData
from .clock import clock
from .files import ImageFile, open_image

Entities = dict[str, str]
Folder = tuple[str, ...]  # the names that lead to it from a tree's root

#: These tell scan runs apart. Images that differ only in others, such as `space` or `echo`, are of one scan,
#: and must not be on both sides of a split.
SCAN_ENTITIES = ("sub", "ses", "task", "acq", "ce", "dir", "run")
VOLUMES = ("_bold.nii", "_bold.nii.gz")
CIFTI = "_bold.dtseries.nii"
SHORT = {
    "subject": "sub",
    "session": "ses",
    "acquisition": "acq",
    "direction": "dir",
    "resolution": "res",
    "reconstruction": "rec",
    "ceagent": "ce",
    "density": "den",
}
ABSENT = "none"  # in `data.entities`, it picks the images that lack the entity


@dataclass(frozen=True, eq=False)
class Scan:
    """A scan run's image, with its timing and the files that belong to it."""

    image: ImageFile
    entities: Entities
    tr: float  # the median, if the volumes are unevenly spaced
    times: Floats  # at which the volumes start, on the events' clock
    events: Path
    confounds: Path | None
    mask: Path | None
    sidecars: list[Path]
    sheets: list[Path]  # participants.tsv and sessions.tsv, the most specific last

    @property
    def uneven(self) -> bool:
        """Whether the time between volumes varies."""
        return not np.allclose(np.diff(self.times), self.tr, rtol=1e-4)


class Tree:
    """The files under a BIDS root, each with the entities in its name."""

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
            and all(_same(key, value, entities.get(key)) for key, value in own.items())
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


def plain_label(key: str, label: str) -> str:
    """An entity's label without its key and its leading zeros, so that `sub-01`, `01` and `1` are equal."""
    return re.sub(r"^0+(?=\d+$)", "", label.removeprefix(f"{key}-"))


def _same(key: str, label: str, other: str | None) -> bool:
    return other is not None and plain_label(key, label) == plain_label(key, other)


def scans(spec: BidsData) -> list[Scan]:
    """The scan runs that the spec's entities pick, with one image of each."""
    tree = Tree(spec.path)
    # fMRIPrep leaves the events in the raw tree, which its output usually lies in.
    above = (folder.parent for folder in (spec.path, *spec.path.parents[:2]) if folder.name == "derivatives")
    raw = Tree(root) if (root := spec.events or next(above, None)) else None
    paths = _chosen(tree, spec)
    for twins in grouped(paths, lambda path: _identity(tree.files[path], SCAN_ENTITIES)).values():
        if len(twins) > 1:
            raise _one_scan(twins)
    found = [_scan(path, tree, raw, spec.tr) for path in paths]
    _refuse_regridded(found)
    return found


def _scan(path: Path, tree: Tree, raw: Tree | None, given_tr: float | None) -> Scan:
    entities, folder = tree.files[path], tree.folder(path)

    def inherited(ending: str) -> list[Path]:
        general = raw.inherited(entities, _raw_folder(folder, entities), ending) if raw else []
        return general + tree.inherited(entities, folder, ending)

    if not (events := inherited("events.tsv")):
        raise InputError(
            f"{path.name} has no events.tsv in its folder or one above. Choose the task with "
            "data.entities, or name the root of the raw tree in data.events."
        )
    confounds = tree.inherited(entities | {"desc": "confounds"}, folder, "_timeseries.tsv", "_regressors.tsv")
    masks = [
        each
        for each in tree.inherited(entities | {"desc": "brain"}, folder, "_mask.nii", "_mask.nii.gz")
        if each.parent == path.parent and tree.files[each].get("space") == entities.get("space")
    ]
    image, sidecars = open_image(path), inherited("bold.json")
    tr, times = clock(image, sidecars, given_tr)
    mask = None if image.grayordinates else _last(masks)
    sheets = inherited("participants.tsv") + inherited("sessions.tsv")
    return Scan(image, entities, tr, times, events[-1], _last(confounds), mask, sidecars, sheets)


def _last(paths: list[Path]) -> Path | None:
    return paths[-1] if paths else None


def _chosen(tree: Tree, spec: BidsData) -> list[Path]:
    """The images that have the spec's entities. CIFTI files are taken only if no volumes have them."""
    paths = sorted(path for path in tree.files if path.name.endswith((*VOLUMES, CIFTI)))
    if not paths:
        raise InputError(
            f"{tree.root} holds no sub-*/func/*_bold.nii, .nii.gz or .dtseries.nii. "
            "Is it the root of the tree?"
        )
    for name, values in spec.entities.items():
        key, values = SHORT.get(name, name), values or [ABSENT]
        labels = {path: tree.files[path].get(key, ABSENT) for path in paths}
        found = sorted(set(labels.values()))
        for value in values:
            if not any(_same(key, value, each) for each in found):
                advice = suggestion(value, found)
                if found == [ABSENT]:
                    advice = f"Their names have {listing(tree.files[paths[0]])}."
                raise InputError(
                    f"data.entities: no image has {key}-{value.removeprefix(f'{key}-')}. {advice}"
                )
        paths = [path for path in paths if any(_same(key, value, labels[path]) for value in values)]
    return [path for path in paths if path.name.endswith(VOLUMES)] or paths


def _identity(entities: Entities, keys: Iterable[str]) -> tuple[str, ...]:
    return tuple(plain_label(key, entities.get(key, "")) for key in keys)


def _refuse_regridded(found: list[Scan]) -> None:
    """Some trees use `acq` for one scan on two grids. Those images share the events file of their run."""
    keys = [key for key in SCAN_ENTITIES if key != "acq"]
    for first, *others in grouped(found, lambda scan: (scan.events, _identity(scan.entities, keys))).values():
        for other in others:
            if "run" in _entities(first.events) and other.image.shape != first.image.shape:
                raise _one_scan([first.image.path, other.image.path])


def _one_scan(twins: list[Path]) -> InputError:
    first, second = (_entities(path) for path in twins[:2])
    advice = "Remove one."
    if keys := [key for key in first | second if _identity(first, [key]) != _identity(second, [key])]:
        choices = " or ".join(f"{{{keys[0]}: {each.get(keys[0], ABSENT)}}}" for each in (first, second))
        advice = f"Choose one with data.entities, such as {choices}."
    return InputError(f"{listing((path.name for path in twins), 3)} are images of one run. {advice}")
