"""Read run folders. This needs neither the data nor torch."""

import csv
import json
import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from ..errors import InputError
from ..spec.run import Spec
from .csv_files import read_csv
from .folder import RUN_FILE, SWEEP_FILE

FORMAT = 1
MODEL_FILE = "model.safetensors"
CHANCE = "chance"


class Gap(BaseModel):
    mean: float | None
    margin: float | None


class Description(BaseModel):
    """What a report needs of run.json."""

    name: str
    model: str
    evaluation: str
    classes: list[str]
    rows: int
    features: int
    n_selected: int
    penalties: dict[str, float]
    folds: dict[str, Any]
    nogueira: dict[str, float | None]
    differences: dict[str, Gap]
    warnings: list[str]
    seconds: dict[str, float]


@dataclass(frozen=True)
class Estimate:
    mean: float
    error: float | None  # the standard error over folds

    @classmethod
    def of(cls, values: list[float]) -> "Estimate":
        mean, count = statistics.fmean(values), len(values)
        spread = math.fsum((value - mean) ** 2 for value in values)
        return cls(mean, math.sqrt(spread / (count - 1) / count) if count > 1 else None)


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        if not (folder / RUN_FILE).is_file():
            hint = (
                "It is a sweep: give one of its runs/."
                if (folder / SWEEP_FILE).is_file()
                else f"It has no {RUN_FILE}."
            )
            raise InputError(
                f"{folder} is not a finished run. {hint if folder.is_dir() else 'There is no such folder.'}"
            )
        try:
            content = json.loads((folder / RUN_FILE).read_text(encoding="utf-8"))
            if (found := content["format_version"]) > FORMAT:
                raise InputError(
                    f"{folder} has format {found}, and this sparsinv reads up to {FORMAT}. Upgrade sparsinv."
                )
            self.about = Description.model_validate(content)
        except InputError:
            raise
        except (ValidationError, ValueError, KeyError, TypeError):
            raise self._damaged(RUN_FILE) from None

    def _damaged(self, name: str) -> InputError:
        return InputError(f"{self.folder / name} is missing or damaged. Copy the run again, or train again.")

    def table(self, name: str, text: Iterable[str], numbers: Iterable[str]) -> list[dict[str, Any]]:
        """A CSV file's rows, which must have these columns. `numbers` become floats, or None where empty."""
        text, numbers = list(text), list(numbers)
        try:
            return [
                row
                | {key: row[key] for key in text}
                | {key: float(row[key]) if row[key] else None for key in numbers}
                for row in read_csv(self.folder / name)
            ]
        except (OSError, ValueError, KeyError, IndexError, csv.Error):
            raise self._damaged(name) from None

    @cached_property
    def scores(self) -> dict[str, dict[str, Estimate]]:
        """By model, then by metric, with `overlap`, `jaccard` and `nogueira`. The spec's model is first."""
        values: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        rows = self.table("metrics.csv", ["model", "metric"], ["value"])
        rows += [row | {"model": CHANCE} for row in self.table("chance.csv", ["metric"], ["value"])]
        for row in (row for row in rows if row["value"] is not None):
            values[row["model"]][row["metric"]].append(row["value"])
        scores = {
            model: {name: Estimate.of(each) for name, each in found.items()}
            for model, found in values.items()
        }
        # Pairs of folds are not independent, so their spread is no standard error.
        pairs = self.table("overlap.csv", ["model"], ["overlap", "jaccard"])
        for model, found in scores.items():
            for name in ("overlap", "jaccard"):
                if each := [row[name] for row in pairs if row["model"] == model and row[name] is not None]:
                    found[name] = Estimate(statistics.fmean(each), None)
            if (index := self.about.nogueira.get(model)) is not None:
                found["nogueira"] = Estimate(index, None)
        return scores

    @property
    def own_scores(self) -> dict[str, Estimate]:
        return self.scores.get(self.about.model, {})


def results_under(folder: Path) -> Iterator[Path]:
    """The runs and sweeps at or below a folder.

    Unfinished work, whose name starts with a dot, is passed over.
    """
    if (folder / RUN_FILE).is_file() or (folder / SWEEP_FILE).is_file():
        yield folder
    elif folder.is_dir():
        for child in sorted(folder.iterdir()):
            if not child.name.startswith(".") and not child.is_symlink():
                yield from results_under(child)


def sweep_index(folder: Path) -> tuple[list[str], list[dict[str, str]]]:
    """The swept keys, and the rows of sweep.csv."""
    try:
        rows = read_csv(folder / "sweep.csv")
        swept = [key for key in rows[0] if key.split(".")[0] in Spec.model_fields]
        for row in rows:
            _ = row["run"], row["status"]
            _ = [float(row[key]) for key in row.keys() - {"run", "status", "error", *swept} if row[key]]
    except (OSError, ValueError, KeyError, IndexError, csv.Error):
        raise InputError(
            f"{folder / 'sweep.csv'} is missing or damaged. Run the sweep again: it keeps what is done."
        ) from None
    return swept, rows
