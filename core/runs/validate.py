"""Score a finished run, unchanged, on a labelled cohort, and save the result as a folder like a run's."""

import json
import shutil
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ..data.dataset import Dataset
from ..errors import InputError, listing
from ..evaluation.splits import Fold
from ..models.portable import PortableModel
from ..spec.load import resolved
from ..spec.run import COVARIATES
from .cohort import Cohort, read_cohort
from .comparisons import comparisons
from .csv_files import Record, write_csv
from .description import versions, write_description
from .distributions import distribution_rows
from .folder import RUN_FILE, check_destination, publishing
from .listener import Listener
from .model_file import load_model
from .new_samples import NewData, final_fit
from .read import COVARIATES_FILE, FORMAT, VALIDATION, Run
from .scoring import Entry, Scoring

#: The files that describe the model, and what they are called in a validation's folder.
COPIED = {name: name for name in ("spec.yaml", "support.csv", "levels.csv", "groups.csv", "rule.csv")}
COPIED["summary.csv"] = "training_summary.csv"
#: The keys of run.json that describe the model.
OF_THE_MODEL = ["program", "status", "model", "task", "classes", "features", "n_selected", "penalties"]
OF_THE_MODEL += ["preprocess", "intercept", "threshold", "risk_cuts", "environments", "aligned"]
WARNING = "Warning: "


def validate(
    folder: Path, new: NewData, target: str | None, settings: Sequence[str], out: Path, listener: Listener
) -> Run:
    """Score the run in `folder` on new samples, and save the scores in `out`. Nothing is learned from
    them."""
    started, run = time.perf_counter(), Run(folder)
    model = final_fit(run)
    if resolved(out) == resolved(folder):
        raise InputError(f"--out: {out} is the run that is validated, and is left alone. Give a new folder.")
    inputs = [folder / RUN_FILE, *filter(None, (new.path, *new.blocks, new.labels))]
    check_destination(out, inputs)
    if target is not None:
        settings = [f"data.target={json.dumps(target)}", *settings]
    cohort = read_cohort(run, model, new, settings)
    data = cohort.data
    data.notes.extend(WARNING + text for text in _cautions(run, data))
    listener.describe(data)
    with publishing(out, inputs) as publication:
        description = _description(run, data, new) | _write(run, model, cohort, publication.draft)
        write_description(
            publication.draft, description | {"seconds": {"total": time.perf_counter() - started}}
        )
    if publication.earlier:
        listener.say(f"The earlier results in {out} are now in {publication.earlier}.")
    return Run(out)


def _write(run: Run, model: PortableModel, cohort: Cohort, draft: Path) -> dict[str, Any]:
    """Write the tables, and return the comparison with chance. Chance knows the cohort's own mix of
    outcomes."""
    data, kind = cohort.data, run.about.model
    entries = {kind: Entry([cohort.predicted], [model.threshold], [run.about.risk_cuts])}
    scoring = Scoring(
        data, [Fold(VALIDATION, data.train, data.train)], entries | _covariates(run, model, cohort)
    )
    scoring.write(draft)
    rows: list[Record] = [
        {"model": name, "fold": VALIDATION, "metric": metric, "value": value}
        for name in scoring.entries
        for metric, value in scoring.fold_scores(name)[0].items()
    ]
    size: Record = {"model": kind, "fold": VALIDATION, "metric": "n_selected", "value": run.about.n_selected}
    write_csv(draft / "metrics.csv", [], [*rows, size])
    leading = [row["feature"] for row in run.leading]
    if records := list(distribution_rows(data, data.train, cohort.x, model.inputs, leading)):
        write_csv(draft / "distributions.csv", [], records)
    for name in COPIED.keys() & run.about.files:
        shutil.copyfile(run.file(name), draft / COPIED[name])
    return comparisons(scoring)


def _covariates(run: Run, model: PortableModel, cohort: Cohort) -> dict[str, Entry]:
    """The baseline of the kept features alone, if the run has one and the model has read all that it
    needs."""
    if COVARIATES_FILE not in run.about.files:
        return {}
    baseline = load_model(run.file(COVARIATES_FILE))
    read, needed = (
        [(name, each.inputs.levels.get(place)) for place, name in enumerate(each.inputs.features)]
        for each in (model, baseline)
    )
    if not set(needed) <= set(read):
        return {}
    predicted = baseline.predict(cohort.x[:, list(map(read.index, needed))], cohort.data.environments)
    return {f"baseline:{COVARIATES}": Entry([predicted], [baseline.threshold], [None])}


def _description(run: Run, data: Dataset, new: NewData) -> dict[str, Any]:
    trained = json.loads((run.folder / RUN_FILE).read_text(encoding="utf-8-sig"))
    return {key: trained[key] for key in OF_THE_MODEL if key in trained} | {
        "format_version": FORMAT,
        "name": f"{run.about.name} on {new.path.name}",
        "evaluation": VALIDATION,
        "validation": {"run": str(run.folder), "data": new.path.name, "training_rows": run.about.rows},
        "outcome": data.reading["outcome"]["target"],
        "weighted": False,
        "rows": len(data.y),
        "folds": {VALIDATION: {}},
        "nogueira": {},
        "final_fit_scored": True,
        "notes": [note for note in data.notes if not note.startswith(WARNING)],
        "warnings": [note.removeprefix(WARNING) for note in data.notes if note.startswith(WARNING)],
        "versions": versions(),
        "data_hashes": data.hashes,
    }


def _cautions(run: Run, data: Dataset) -> Iterator[str]:
    """Signs that the samples are not new, or cannot show whether the model tells outcomes apart."""
    about, source = run.about, run.spec["data"]
    files = source["path"] if isinstance(source.get("path"), list) else [source]
    # Of a file that data.where has cut, these may be the other rows.
    trained_on = [] if source.get("where") else [about.data_hashes.get(each.get("path")) for each in files]
    consequence = (
        "A model looks better on the samples that it learned from, so this is no independent validation."
    )
    if same := [Path(path).name for path, digest in data.hashes.items() if digest in trained_on]:
        yield f"The run was trained on {listing(same)}. {consequence}"
    elif not about.final_fit_scored:
        # Under cross-validation, the held-out samples are those of the final fit. Numbers name nobody.
        known = {row["sample"] for row in run.table("predictions.csv", ["sample"], [])}
        if shared := [name for name in data.samples if name in known and not name.isdigit()]:
            yield (
                f"{len(shared):,} sample(s) are called like training samples: {listing(shared, 3)}. "
                f"If they are the same, leave them out. {consequence}"
            )
    if not data.family.informative(data.y):
        yield "All samples have the same outcome, so they cannot show whether the model tells outcomes apart."
