"""A labelled cohort on which a finished run is validated: its outcomes, and the model's predictions."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..arrays import Floats
from ..data.dataset import Dataset, file_hashes
from ..data.leaks.subjects import with_named_subjects, with_subjects
from ..data.tables.formats import files_of
from ..data.tables.new_outcomes import NewSamples
from ..data.tables.table import Table
from ..errors import InputError
from ..models.portable import PortableModel
from ..spec.load import Draft
from ..spec.tables import TableData
from .new_samples import Applied, NewData, applied, read_samples
from .read import Run

#: The keys of `data` that name a column. One that the run used applies if the new table has it.
COLUMNS = ("target", "event", "id", "environment", "group")
#: The other keys that carry over from the run, and those that describe the new file alone.
CARRIED = ("positive", "classes", "where", "group_before")
OF_THE_FILE = ("missing", "sheet", "decimal", "layer", "orientation")


@dataclass(frozen=True)
class Cohort:
    """The samples that have an outcome and could be scored."""

    data: Dataset
    x: Floats  # the model's own columns
    predicted: Floats


def read_cohort(run: Run, model: PortableModel, new: NewData, settings: Sequence[str]) -> Cohort:
    """Read new samples as the run read its own, except where `settings` such as `data.target=x` differ."""
    trained = run.spec["data"]
    spec, given = _spec(run, trained, new, settings)
    files = trained["path"] if isinstance(trained.get("path"), list) else []
    names = {
        key: [getattr(spec, key)] if key in given else [trained.get(key), *(each.get(key) for each in files)]
        for key in COLUMNS
    }
    new = replace(
        new,
        **{key: getattr(spec, key) for key in (*OF_THE_FILE, "id")},
        seek_codes=spec.missing != [],
        columns=tuple(filter(None, [*spec.where, *(name for own in names.values() for name in own)])),
    )
    table, x, sample_names = read_samples(new, model)
    spec = _with_columns(spec, table, names, given, model)
    if spec.event and "positive" not in given:
        # The value that was the event in the run's column may mean censoring in another.
        is_same = any(spec.event == each.get("event") for each in (trained, *files))
        spec = spec.model_copy(update={"positive": spec.positive if is_same else None})
    statuses = model.inputs.reading.get("outcome", {}).get("statuses", {})
    samples = NewSamples(table, spec, model.inputs.classes, statuses, strict="where" in given)
    rows, fields = samples.parts[0].rows, samples.fields()
    fields["samples"] = [sample_names[row] for row in rows]
    result = applied(model, new, x[rows], fields["samples"], fields["environments"])
    paths = [path for path in (new.path, *new.blocks, new.labels) if path]
    if model.inputs.grid_shape is None:
        paths = [each for path in paths for each in files_of(path)]
    data = Dataset(
        x=result.x,
        features=model.inputs.features,
        levels=model.inputs.levels,
        reading={"outcome": samples.reading()},
        hashes=file_hashes(filter(lambda path: path.is_file(), paths)),
        **fields,
    )
    return _scored_rows(_with_subjects(data, samples, model), result)


def _spec(
    run: Run, trained: dict[str, Any], new: NewData, settings: Sequence[str]
) -> tuple[TableData, set[str]]:
    """How to read the new samples, and the keys of `data` that the settings give."""
    keys = [setting.partition("=")[0].strip().split(".") for setting in settings]
    allowed = [*COLUMNS, *CARRIED, *OF_THE_FILE]
    for key in keys:
        if len(key) < 2 or key[0] != "data" or key[1] not in allowed:
            raise InputError(
                f"--set {'.'.join(key)}: validate leaves the model as it is, and takes only the keys that "
                f"say how to read the new samples: {', '.join(f'data.{name}' for name in allowed)}."
            )
    carried = {key: trained[key] for key in (*COLUMNS, *CARRIED) if trained.get(key)}
    carried["missing"] = trained.get("missing")
    source = {"path": str(new.path), "target": "y"} | carried
    spec = Draft.read(run.file("spec.yaml"), [f"data={json.dumps(source)}", *settings]).spec().data
    assert isinstance(spec, TableData)
    return spec, {key[1] for key in keys}


def _with_columns(
    spec: TableData, table: Table, names: dict[str, list[str | None]], given: set[str], model: PortableModel
) -> TableData:
    """The spec with those of the run's columns that this table has. Each file may have had its own
    outcome."""
    found: dict[str, Any] = {}
    for key, own in names.items():
        present = (name for name in own if name and table.find(name) is not None)
        found[key] = own[0] if key in given else next(present, None)
    if spec.independent_rows:
        found["group"] = spec.group
    elif spec.group and not found["group"]:
        table.notes.append(f"{table.source} has no column {spec.group!r}, which held the run's groups.")
    family = model.fit.family
    table.column(found["target"] or spec.target or "", "--target")
    if family.task == "survival":
        table.column(found["event"] or next(filter(None, names["event"]), "event"), "--set data.event")
    elif found["event"]:
        raise InputError(f"--set data.event: the run is a {family.task}, and has no events. Remove it.")
    if family.classes and "positive" in given and spec.positive != family.classes[-1]:
        raise InputError(
            f"--set data.positive: the run's positive class is {family.classes[-1]!r}, and cannot change. "
            "If these samples spell it otherwise, say so with --set data.classes."
        )
    # A filter on the run's outcome is one on this outcome, whatever its column is called.
    outcomes = {*names["target"], model.inputs.reading.get("outcome", {}).get("target")}
    where = {found["target"] if name in outcomes else name: values for name, values in spec.where.items()}
    return spec.model_copy(update=found | {"where": where, "task": family.task})


def _with_subjects(data: Dataset, samples: NewSamples, model: PortableModel) -> Dataset:
    """The rows of one subject count as one in an interval, also where no key names the subjects."""
    if samples.spec.independent_rows:
        return data
    if model.inputs.grid_shape is None:
        subjects = (with_subjects if data.features else with_named_subjects)(data, samples).subjects
    elif (subjects := with_named_subjects(data, samples).subjects) is None and data.groups is None:
        # The images are of one subject or a few, and the samples of one scan run are not independent.
        runs = samples.labels(model.inputs.reading.get("run") or "run")
        if runs is not None and len(set(runs)) > 1:
            return replace(data, groups=runs, notes=[*data.notes, "The intervals count each scan run once."])
    if subjects is None:
        return data
    note = (
        f"Found {len(np.unique(subjects)):,} subjects in {len(subjects):,} rows, and the intervals allow "
        "for that. If the rows are independent, add --set data.group=none."
    )
    return replace(data, subjects=subjects, notes=[*data.notes, note])


def _scored_rows(data: Dataset, result: Applied) -> Cohort:
    """The cohort without the rows that the model cannot score."""
    notes, rows = [*data.notes, *result.notes], np.setdiff1d(data.train, list(result.unscored))
    if not len(rows):
        raise InputError(f"No sample could be scored. {notes[-1]}")
    if result.unscored:
        notes.append(f"Warning: {len(result.unscored):,} row(s) could not be scored, and are left out.")

    def kept(values: Any) -> Any:
        return None if values is None else values[rows]

    data = replace(
        data,
        **{key: kept(getattr(data, key)) for key in ("x", "y", "environments", "groups", "subjects")},
        samples=[data.samples[row] for row in rows],
        places=[data.places[row] for row in rows],
        notes=notes,
    )
    return Cohort(data, result.x[rows], result.predicted[rows])
