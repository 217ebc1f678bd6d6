"""Read run folders. This needs neither the data nor torch."""

import csv
import json
import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel

from ..errors import InputError, SparsinvError
from ..families.family import Family, family_for, headlines
from ..grouping import grouped
from ..spec.load import resolved
from ..spec.run import Spec
from .csv_files import read_csv
from .destinations import Written, checksum
from .folder import INDEX_FILE, INDEX_RECORD, RUN_FILE, SWEEP_FILE, manifest

FORMAT = 2
MODEL_FILE = "model.safetensors"
COVARIATES_FILE = "covariates.safetensors"  # the fit on the kept features alone
CHANCE = "chance"
MOST_NAMES = 2  # of one feature, in a report
RISK_GROUPS = ("low", "middle", "high")
VALIDATION = "validation"  # as the kind of evaluation, and as its one fold


class Difference(BaseModel):
    """The model's held-out squared error minus a rival's, and the half-width of its 95% interval."""

    mean: float | None
    margin: float | None


class Discrimination(BaseModel):
    """How well the model orders the held-out samples of one environment, with its 95% interval."""

    measure: str
    value: float
    low: float
    high: float
    units: int
    unit: str
    by_environment: dict[str, float]


class Invariance(BaseModel):
    """The final fit's test of invariance, and the features that the search left out for failing it."""

    p_value: float | None
    rejected: list[str]


class Stability(BaseModel):
    """Stability selection's threshold, and the expected number of false selections."""

    threshold: float
    bound: float


class Permutations(BaseModel):
    """The number of shuffles in the permutation test, and its p-value."""

    count: int
    p_value: float


class Validation(BaseModel):
    """The run that a validation scored, and the file of samples that it was scored on."""

    run: str
    data: str
    training_rows: int


class Description(BaseModel):
    """What a report needs of run.json."""

    name: str
    model: str
    evaluation: str
    task: str
    classes: list[str]
    weighted: bool
    rows: int
    features: int
    n_selected: int
    penalties: dict[str, float]
    folds: dict[str, Any]
    nogueira: dict[str, float | None]
    differences: dict[str, Difference]
    preprocess: dict[str, str]
    #: Runs of format 1 lack these three.
    verdicts: dict[str, str] = {}
    discrimination: Discrimination | None = None
    final_fit_scored: bool | None = None
    outcome: str | None = None  # its column
    threshold: float | None = None
    risk_cuts: list[float] | None = None  # between the risk groups of a survival model
    environments: list[str] = []  # of the training rows
    aligned: bool = False
    #: The mean number of features of the folds' fits, or 0 if no held-out row has helped to train any of
    #: them.
    crossed_features: float = 0
    names: dict[str, str] = {}  # the display names of features that run.json names and support.csv may not
    intercept: list[float] | None = None
    validation: Validation | None = None
    invariance: Invariance | None = None
    stability: Stability | None = None
    permutations: Permutations | None = None
    notes: list[str]
    warnings: list[str]
    files: list[str]
    seconds: dict[str, float]
    versions: dict[str, str] = {}
    data_hashes: dict[str, str] = {}
    #: By file. A run without them, as the first release wrote, is taken as it stands.
    checksums: dict[str, str] | None = None

    @property
    def training_rows(self) -> int:
        """The number of rows of the final fit."""
        return self.validation.training_rows if self.validation else self.rows

    @property
    def family(self) -> Family:
        """The type of the outcome."""
        return family_for(self.task, self.classes)


@dataclass(frozen=True)
class Estimate:
    """A score's mean over the folds."""

    mean: float
    error: float | None  # the standard error over folds

    @classmethod
    def of(cls, values: list[float]) -> "Estimate":
        """The mean of these values, with its standard error if there are two or more."""
        mean, count = statistics.fmean(values), len(values)
        spread = math.fsum((value - mean) ** 2 for value in values)
        return cls(mean, math.sqrt(spread / (count - 1) / count) if count > 1 else None)


def seal(draft: Path) -> None:
    """Add the checksum of each file of a newly written run to its run.json, so that edits are noticed."""
    content = json.loads((draft / RUN_FILE).read_text(encoding="utf-8"))
    checksums = {name: checksum((draft / name).read_bytes()) for name in content["files"]}
    content["checksums"] = checksums | {RUN_FILE: _own_checksum(content)}
    (draft / RUN_FILE).write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")


def _own_checksum(content: dict[str, Any]) -> str:
    return checksum(json.dumps(content | {"checksums": None}, sort_keys=True).encode())


def _number(text: str, sealed: bool) -> float | None:
    """A cell's number, or None if it is empty. Without checksums, one that is not finite counts as damage."""
    if not text:
        return None
    if not math.isfinite(value := float(text)) and not sealed:
        raise ValueError(text)
    return value


@contextmanager
def suspecting(*results: "Run | SweepIndex") -> Iterator[None]:
    """Turn a failure to use these results into an InputError, unless checksums show that they are whole.

    Without checksums, files can contradict each other in more ways than a check could list. With them, a
    failure is sparsinv's own, and is not hidden.
    """
    try:
        yield
    except (SparsinvError, OSError, MemoryError):
        raise
    except Exception as error:
        if not (suspects := [str(each.folder) for each in results if not each.sealed]):
            raise
        raise InputError(
            f"The files in {' or '.join(suspects)} are damaged or were edited, and do not fit together "
            f"({type(error).__name__}: {error}). Copy them again, or train again."
        ) from None


def leading(support: Iterable[Mapping[str, Any]], is_linear: bool) -> list[Mapping[str, Any]]:
    """Those rows of support.csv whose features have a weight, with the ones that explain the most first.

    A linear model's feature explains its effect times its correlation (Pratt's measure), so one that only
    offsets the others comes late. A network's may matter without any correlation, and goes by its importance.
    """
    used = [row for row in support if row["importance"]]
    if not is_linear:
        return used
    return sorted(used, key=lambda row: -abs(row["importance"] * (row.get("correlation") or 0)))


class Run:
    """A finished run. Each file is checked when it is read, and one that was changed is an InputError."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        if not (resolved(folder) / RUN_FILE).is_file():
            hint = f"It has no {RUN_FILE}." if folder.is_dir() else "There is no such folder."
            if (folder / SWEEP_FILE).is_file():
                hint = "It is a sweep: give one of its runs/."
            raise InputError(f"{folder} is not a finished run. {hint}")
        try:
            content = json.loads((folder / RUN_FILE).read_text(encoding="utf-8-sig"))
            if (found := content["format_version"]) > FORMAT:
                raise InputError(
                    f"{folder} has format {found}, and this sparsinv reads up to {FORMAT}. Upgrade sparsinv."
                )
            self.about = Description.model_validate(content)
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, RecursionError):
            raise self.damaged(RUN_FILE) from None
        self.sealed = self.about.checksums is not None
        self._compare(RUN_FILE, _own_checksum(content))

    def _compare(self, name: str, found: str) -> None:
        if self.about.checksums is not None and self.about.checksums.get(name) != found:
            raise InputError(
                f"{self.folder / name} is missing or damaged, or was edited after the run was saved. "
                "Copy the run again, or train again. To use it as it stands, "
                f'delete "checksums" from its {RUN_FILE}.'
            )

    def file(self, name: str) -> Path:
        """The path of one of the run's files, which must be there and unchanged."""
        if not (path := self.folder / name).is_file():
            raise self.damaged(name)
        self._compare(name, checksum(path.read_bytes()))
        return path

    def damaged(self, name: str) -> InputError:
        """The error for a file of the run that cannot be used."""
        return InputError(f"{self.folder / name} is missing or damaged. Copy the run again, or train again.")

    def table(self, name: str, text: Sequence[str], numbers: Sequence[str]) -> list[dict[str, Any]]:
        """A CSV file's rows, which must have these columns. `numbers` become floats, or None where empty."""
        path = self.file(name)
        try:
            rows: list[dict[str, Any]] = read_csv(path)
            for row in rows:
                row |= {key: row[key] for key in text}  # a missing column is a KeyError
                row |= {key: _number(row[key], self.sealed) for key in numbers}
            return rows
        except (OSError, ValueError, KeyError, IndexError, csv.Error):
            raise self.damaged(name) from None

    def optional(self, name: str, text: Sequence[str], numbers: Sequence[str]) -> list[dict[str, Any]]:
        """The rows of a CSV file as `table` gives them, or none if this run has no such file."""
        return self.table(name, text, numbers) if name in self.about.files else []

    def check_whole(self) -> None:
        """Raise an InputError unless every file of the run is there and unchanged."""
        with suspecting(self):
            for name in sorted(set(self.about.files) - {RUN_FILE}):
                self.file(name)
            _ = self.scores

    @cached_property
    def spec(self) -> dict[str, Any]:
        """The keys of spec.yaml, as they were written."""
        content = self.file("spec.yaml").read_bytes()
        try:
            return dict(yaml.safe_load(content))
        except (yaml.YAMLError, ValueError, TypeError):
            raise self.damaged("spec.yaml") from None

    @cached_property
    def support(self) -> list[dict[str, Any]]:
        """The rows of support.csv: each feature that any fit selected, with its importance and rates."""
        rows = self.table("support.csv", ["feature"], ["selected", "importance", "fold_rate"])
        further = {
            "coefficient",
            "effect",
            "correlation",
            "member_rate",
            "stability_rate",
            "cluster_rate",
            "stable",
        }.intersection(rows[0] if rows else ())
        try:
            return [row | {key: _number(row[key], self.sealed) for key in further} for row in rows]
        except ValueError:
            raise self.damaged("support.csv") from None

    @cached_property
    def leading(self) -> list[Mapping[str, Any]]:
        """The rows of the features that have a weight, with the ones that explain the most first."""
        return leading(self.support, self.about.intercept is not None)

    @cached_property
    def _names(self) -> dict[str, str]:
        return {row["feature"]: row["name"] for row in self.support if row.get("name")} | self.about.names

    def name(self, feature: str) -> str:
        """A feature's display name, or else its own. Of a probe's many genes, only the first are named."""
        names = self._names.get(feature, "").split(" / ")
        shown = "/".join(names[:MOST_NAMES]) + ("/…" if names[MOST_NAMES:] else "")
        return shown or feature

    def label(self, feature: str) -> str:
        """A feature as reports show it: with its display name before it, if it has one."""
        name = self.name(feature)
        return feature if name == feature else f"{name} ({feature})"

    @cached_property
    def effects(self) -> dict[str, list[dict[str, Any]]]:
        """Each feature's rows of environments.csv. With many classes, those of the class that it affects
        most."""
        rows = self.optional(
            "environments.csv", ["feature", "environment", "class", "level"], ["effect", "error", "adjusted"]
        )
        references = {row["feature"] for row in self.support if not row["importance"]}
        rows, effects = [row for row in rows if row["feature"] not in references], {}
        for (feature, level), own in grouped(rows, lambda row: (row["feature"], row["level"])).items():
            by_class = grouped(own, lambda row: row["class"])
            label = max(by_class, key=lambda name: abs(sum(row["effect"] or 0 for row in by_class[name])))
            name = f"{self.label(feature)} = {level}" if level else self.label(feature)
            effects[f"{name} → {label}" if len(by_class) > 1 else name] = by_class[label]
        return effects

    @cached_property
    def fold_scores(self) -> list[dict[str, Any]]:
        """A row for each model, fold and metric. Chance counts as a model."""
        rows = self.table("metrics.csv", ["model", "fold", "metric"], ["value"])
        chance = self.table("chance.csv", ["fold", "metric"], ["value"])
        return rows + [row | {"model": CHANCE} for row in chance]

    @cached_property
    def environment_scores(self) -> list[dict[str, Any]]:
        """A row for each model, environment and metric."""
        return self.optional("environment_scores.csv", ["model", "environment", "metric"], ["value"])

    @cached_property
    def worst_environments(self) -> dict[str, tuple[str, float, float]]:
        """By model: the environment with the worst headline score, that score, and the mean of all."""
        metric, higher_is_better = self.about.family.headline
        worst = min if higher_is_better else max
        rows = [row for row in self.environment_scores if row["metric"] == metric]
        found = {}
        for model, own in grouped(rows, lambda row: row["model"]).items():
            values = {row["environment"]: row["value"] or 0.0 for row in own}
            name = worst(values, key=values.__getitem__)
            found[model] = name, values[name], statistics.fmean(values.values())
        return found

    @cached_property
    def scores(self) -> dict[str, dict[str, Estimate]]:
        """The held-out scores and the supports' agreement, by model and then metric. The spec's model is
        first."""
        values: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        for row in self.fold_scores:
            if row["value"] is not None:
                values[row["model"]][row["metric"]].append(row["value"])
        scores = {
            model: {name: Estimate.of(each) for name, each in found.items()}
            for model, found in values.items()
        }
        # Pairs of folds are not independent, so their spread is no standard error.
        pairs = self.optional("overlap.csv", ["model"], ["overlap", "jaccard"])
        for model, found in scores.items():
            for name in ("overlap", "jaccard"):
                if each := [row[name] for row in pairs if row["model"] == model and row[name] is not None]:
                    found[name] = Estimate(statistics.fmean(each), None)
            if (index := self.about.nogueira.get(model)) is not None:
                found["nogueira"] = Estimate(index, None)
            if model in self.worst_environments:
                name = f"worst_{self.about.family.headline[0]}"
                found[name] = Estimate(self.worst_environments[model][1], None)
        return scores

    @property
    def own_scores(self) -> dict[str, Estimate]:
        """The scores of the spec's model, by metric."""
        return self.scores.get(self.about.model, {})


def results_under(folder: Path) -> Iterator[Path]:
    """The runs and sweeps at or below a folder.

    Unfinished work, whose name starts with a dot, is passed over.
    """
    if (resolved(folder) / RUN_FILE).is_file() or (folder / SWEEP_FILE).is_file():
        yield folder
    elif folder.is_dir():
        for child in sorted(folder.iterdir()):
            if not child.name.startswith(".") and not child.is_symlink():
                yield from results_under(child)


class SweepIndex:
    """The rows of sweep.csv, and which of their columns are swept keys."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        if manifest(folder) is None:
            raise InputError(f"{folder / SWEEP_FILE} is missing or damaged. Copy the sweep again.")
        path, written = folder / INDEX_FILE, Written(folder / INDEX_RECORD)
        self.sealed = written.record.is_file()
        if self.sealed and path.is_file() and not written.untouched(path):
            raise InputError(
                f"{path} was edited or damaged after the sweep wrote it. Run the sweep again: it keeps what "
                "is done, and moves this file aside."
            )
        try:
            self.rows = read_csv(path)
            self.swept = [key for key in self.rows[0] if key.split(".")[0] in Spec.model_fields]
            for row in self.rows:
                # A missing column or a score that is no number fails here, and not in the report.
                _ = row["run"], row["status"]
                for key in row.keys() - {"run", "status", "error", *self.swept}:
                    _number(row[key], self.sealed)
        except (OSError, ValueError, KeyError, IndexError, csv.Error):
            raise InputError(
                f"{path} is missing or damaged. Run the sweep again: it keeps what is done."
            ) from None

    def ranked(self) -> list[dict[str, str]]:
        """The rows from the best down, by the log loss where there is one and else by the headline score."""
        higher_is_better = {"log_loss": False} | headlines()

        def loss(row: dict[str, str]) -> float:
            for name, higher in higher_is_better.items():
                if row.get(name):
                    return -float(row[name]) if higher else float(row[name])
            return math.inf

        return sorted(self.rows, key=lambda row: (loss(row), row["status"]))
