"""What a spec and its data come to, without a fit."""

from collections.abc import Iterator

import numpy as np

from ..arrays import Rows
from ..data.dataset import Dataset
from ..data.sparse import missing_counts
from ..errors import listing
from ..evaluation.splits import in_order
from ..spec.run import Spec
from .memory import peak_bytes
from .study import Study

MOST_LINES = 30


class Preview:
    """It raises the errors that `train` would raise before its first fit."""

    def __init__(self, spec: Spec, data: Dataset) -> None:
        self.spec, self.data = spec, data
        study = Study(spec.model_copy(update={"device": "cpu"}), self.data)
        self.kind, self.folds = study.kind, study.folds
        _, self.notes, self.warnings = study.check(spec)
        self.peak_bytes = peak_bytes(self.data, spec.model, len(self.folds))

    def facts(self) -> Iterator[str]:
        """Sentences on the data, the preprocessing, the folds and the memory."""
        data, on_disk = self.data, isinstance(self.data.x, np.memmap)
        test = f" and {data.test_rows:,} test rows" if data.test_rows else ""
        task = f"classification into {len(data.classes)} classes" if data.classes else data.family.task
        yield f"{len(data.train):,} rows{test}, {data.feature_count:,} features; {task}."
        yield f"Features: {listing(dict.fromkeys(data.features), 6)}."
        if data.kept:
            yield f"Always in the model: {listing(data.features[at] for at in data.whole(data.kept))}."
        yield from (*data.notes, *self.notes)
        missing = missing_counts(data.x).sum()
        if not missing or on_disk:
            yield f"{missing:,} missing values."
        if data.units is not None:
            yield f"{len(np.unique(data.units[data.train])):,} groups."
        yield f"Model: {self.spec.model.kind}. Evaluation: {self.kind}, {len(self.folds)} fold(s)."
        where = " on disk" if on_disk else ""
        yield (
            f"Memory: the data take {data.x.nbytes / 2**20:,.1f} MiB{where}, and a run about "
            f"{self.peak_bytes / 2**30:,.1f} GiB."
        )

    def counts(self) -> Iterator[tuple[str, list[str], list[list[str]]]]:
        """Tables, each as its title, headings and rows."""
        data = self.data
        headings = ["rows", *data.family.summary(data.y)]
        sets = {"all": data.train}
        if data.environments is not None:
            sites = data.environments[data.train]
            sets = {name: data.train[sites == name] for name in in_order(sites)[:MOST_LINES]} | {
                "(all)": data.train
            }
        yield (
            "The outcome",
            ["environment" if len(sets) > 1 else "", *headings],
            [[name, *self._cells(rows)] for name, rows in sets.items()],
        )
        if self.folds:
            rows = [
                [fold.name, f"{len(fold.train):,}", *self._cells(fold.test)]
                for fold in self.folds[:MOST_LINES]
            ]
            yield "Held out in each fold", ["fold", "trained on", *headings], rows

    def _cells(self, rows: Rows) -> list[str]:
        return [f"{len(rows):,}", *self.data.family.summary(self.data.y[rows]).values()]
