"""What passes between a sweep and its workers, and which runs go together."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, field

from .. import __version__
from ..grouping import grouped
from ..spec.generators import Synthetic
from ..spec.run import Spec

BATCH = 6  # settings that are fitted together


@dataclass(frozen=True)
class Task:
    """The runs that one worker fits together."""

    specs: dict[str, Spec]  # by the run's key
    hashes: dict[str, str]  # of the data, as the sweep read them
    threads: int
    version: str = __version__


@dataclass(frozen=True)
class Outcome:
    """A run's files, or why it has none. Workers write nothing, so they need no shared output folder."""

    key: str
    files: dict[str, bytes] = field(default_factory=dict)
    error: str = ""
    wrong_input: bool = False


def run_key(spec: Spec, hashes: dict[str, str]) -> str:
    """The name of a run's folder: a hash of its filled-in spec, its data's bytes and the program's
    version."""
    content = [spec.model_dump(mode="json", exclude={"name"}), list(hashes.values()), __version__]
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:12]


def data_key(spec: Spec) -> str:
    """A key that is equal for specs whose data are the same."""
    drawn = isinstance(spec.data, Synthetic) or spec.data.kind == "mnist"
    read = [spec.data.model_dump(mode="json"), str(spec.model.groups), spec.evaluation.column]
    return json.dumps([*read, drawn and spec.seed])


def study_key(spec: Spec) -> str:
    """A key that is equal for specs that share their data, folds, preprocessing and baselines' fits."""
    return data_key(spec) + spec.model_dump_json(exclude={"name", "model", "baselines", "stability", "sweep"})


def batches(specs: dict[str, Spec]) -> Iterator[dict[str, Spec]]:
    """Split the specs into batches that differ only in given penalties or τ.

    The number of workers plays no part, so it cannot change a result.
    """

    def kind(key: str) -> str:
        model = specs[key].model
        if (given := model.given()) is None or model.max_features == "auto":
            return key
        others = model.model_dump(mode="json", exclude={**dict.fromkeys(given, True), "ilc": {"threshold"}})
        # A zero changes how a model is fitted.
        return json.dumps([others, [value == 0 for value in given.values()]])

    for study in grouped(specs, lambda key: study_key(specs[key])).values():
        for alike in grouped(study, kind).values():
            for start in range(0, len(alike), BATCH):
                yield {key: specs[key] for key in alike[start : start + BATCH]}
