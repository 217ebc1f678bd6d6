"""The runs of a BIDS or fMRIPrep tree, each with the files and the timing that it inherits."""

import json
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError, listing, optional, suggestion
from ...grouping import grouped
from ...spec.data import BidsData
from .files import ImageFile

Entities = dict[str, str]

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


@dataclass(frozen=True)
class Scan:
    image: ImageFile
    entities: Entities
    tr: float
    start: float  # of the first volume, on the events' clock
    events: Path
    confounds: Path | None
    mask: Path | None
    sidecars: list[Path]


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
        self.root = root
        paths = (Path(each) for each in layout.get(return_type="file"))
        self.files = {path: _entities(path) for path in paths if not path.name.startswith(".")}

    def inherited(self, entities: Entities, *endings: str) -> list[Path]:
        """The files whose every entity the scan has too, the most specific last."""
        found = [
            path
            for path, own in self.files.items()
            if path.name.endswith(endings)
            and all(_same(value, entities.get(key)) for key, value in own.items())
        ]
        return sorted(found, key=lambda path: (len(path.parts), len(self.files[path])))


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
        entities = tree.files[path]
        events = tree.inherited(entities, "events.tsv") or (
            raw.inherited(entities, "events.tsv") if raw else []
        )
        if not events:
            raise InputError(
                f"{path.name} has no events.tsv. Choose the task with data.entities, "
                "or name the raw tree in data.events."
            )
        sidecars = [
            *(raw.inherited(entities, "bold.json") if raw else []),
            *tree.inherited(entities, "bold.json"),
        ]
        about = {key: value for sidecar in sidecars for key, value in _sidecar(sidecar).items()}
        confounds = tree.inherited(entities | {"desc": "confounds"}, "_timeseries.tsv", "_regressors.tsv")
        masks = [
            each
            for each in tree.inherited(entities | {"desc": "brain"}, "_mask.nii", "_mask.nii.gz")
            if each.parent == path.parent and tree.files[each].get("space") == entities.get("space")
        ]
        image = ImageFile(path)
        tr, start = spec.tr or _tr(image, about.get("RepetitionTime")), about.get("StartTime", 0.0)
        yield Scan(image, entities, tr, start, events[-1], _last(confounds), _last(masks), sidecars)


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


def _sidecar(path: Path) -> dict[str, float]:
    try:
        content: dict[str, Any] = json.loads(path.read_text(encoding="utf-8-sig"))
        found: dict[str, float] = {
            key: float(content[key]) for key in ("RepetitionTime", "StartTime") if key in content
        }
        if np.isfinite(list(found.values())).all() and found.get("RepetitionTime", 1) > 0:
            return found
    except (ValueError, TypeError):
        pass
    raise InputError(f"{path} is not JSON with seconds for its RepetitionTime and StartTime.")


def _tr(image: ImageFile, stated: float | None) -> float:
    step, unit = float(image.header["pixdim"][4]), image.time_unit
    advice = "Correct the wrong one, or give the seconds in data.tr."
    if stated is None:
        if unit is None or not 0 < step * unit < 100:
            raise InputError(
                f"{image.path.name} has no RepetitionTime in a sidecar, and its header has {step:g} "
                f"{image.header.get_xyzt_units()[1]} units. Give the seconds in data.tr."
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
