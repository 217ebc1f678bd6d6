"""The one shape that every reader gives."""

import hashlib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arrays import Flags, Floats, Labels, Rows
from ..families.family import Family, family_for
from .images.regions import Regions
from .images.space import Grayordinates, Space
from .sparse import Features


@dataclass(frozen=True)
class Truth:
    """What a generator knows of its own data."""

    support: tuple[int, ...]
    signal: NDArray[np.float64] | None = None  # each row's outcome without its noise


@dataclass(frozen=True, eq=False)
class Grid:
    """Where the features of images lie. A feature is a voxel, or the mean of a region's voxels."""

    shape: tuple[int, ...]
    affine: Floats
    voxels: Rows  # the places in the flattened grid of those that are used, in increasing order
    space: Space = field(default_factory=Space)
    grayordinates: Grayordinates | None = None  # for CIFTI files, whose shape and affine mean nothing
    regions: Regions | None = None

    @property
    def averaged(self) -> Regions | None:
        """The regions, if their means are the features."""
        return self.regions if self.regions and self.regions.averaged else None

    @property
    def feature_of_voxels(self) -> Rows:
        """For each voxel that is used, the feature that it belongs to."""
        return self.averaged.of_voxels if self.averaged else np.arange(len(self.voxels))

    def only(self, used: Flags) -> "Grid":
        """The grid with some of its voxels."""
        return replace(self, voxels=self.voxels[used], regions=self.regions and self.regions.only(used))

    def indices(self) -> Rows:
        """I, J and K of each voxel that is used."""
        return np.column_stack(np.unravel_index(self.voxels, self.shape))

    def millimetres(self, indices: NDArray[Any]) -> Floats:
        """The positions of these rows of I, J and K."""
        return np.asarray(indices @ self.affine[:3, :3].T + self.affine[:3, 3])

    def positions(self) -> Floats:
        """Each feature's position in mm, which for a region is its centre."""
        if self.grayordinates:
            positions = self.grayordinates.positions(self.voxels)
        else:
            positions = self.millimetres(self.indices())
        return np.asarray(self.averaged.means(positions.T).T, np.float64) if self.averaged else positions

    def names(self) -> list[str]:
        """Each feature's name."""
        if self.averaged:
            return self.averaged.names
        if self.grayordinates:
            return self.grayordinates.names(self.voxels)
        return [f"voxel_{i}_{j}_{k}" for i, j, k in self.indices().tolist()]


@dataclass(frozen=True, eq=False)
class Dataset:
    """Features, outcomes and what is known of each sample. Test rows, where there are any, come last."""

    x: Features  # NaN where a value is missing; images are a file mapped into memory
    #: A place in `classes`, the outcome of a regression, or for survival the fields `time` and `event`.
    y: NDArray[Any]
    features: list[str]  # the name of each column; a category's columns all have its name
    samples: list[str]
    #: As written; empty unless the task is classification. Of two, the second counts as the event.
    classes: list[str] = field(default_factory=list)
    environments: NDArray[np.str_] | None = None
    groups: NDArray[np.str_] | None = None  # as the spec names them
    #: A label for each row, which the rows that were found to be of one subject share.
    subjects: Rows | None = None
    #: For images, the run of each row if the runs were detrended and scaled.
    cleaned_runs: Rows | None = None
    fold_labels: NDArray[np.str_] | None = None
    test_rows: int = 0
    id_column: str | None = None
    environment_column: str | None = None
    #: For the adjacent 0/1 columns of a category, the value that each stands for.
    levels: dict[int, str] = field(default_factory=dict)
    kept: tuple[int, ...] = ()
    #: For files that were joined side by side, the block of each column. A sample column's is "".
    blocks: tuple[str, ...] = ()
    grid: Grid | None = None
    #: How new samples must be read to be like these, in the reader's own terms.
    reading: dict[str, Any] = field(default_factory=dict)
    truth: Truth | None = None
    hashes: dict[str, str] = field(default_factory=dict)  # SHA-256 by file
    notes: list[str] = field(default_factory=list)  # what the reader decided, to be said aloud
    places: list[str] = field(default_factory=list)  # where each row stands in its file, for messages
    task: str = ""  # as under `data.task`; by default it follows from `classes`
    display_names: dict[str, str] = field(default_factory=dict)  # by feature, for those that have one
    #: The columns of each group of features, by its name. A category is whole in it, and no column is kept.
    feature_groups: dict[str, Rows] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.environments is not None:
            object.__setattr__(self, "y", self.family.within(self.y, self.environments))

    @cached_property
    def family(self) -> Family:
        """The type of the outcome."""
        return family_for(self.task, self.classes)

    @property
    def plain_outcome(self) -> NDArray[Any]:
        """One number for each row: `y`, or for survival the time."""
        return np.asarray(self.y["time"]) if self.task == "survival" else self.y

    @cached_property
    def cohorts(self) -> Labels:
        """Each row's environment, but with the test rows apart, as they would be for `predict`."""
        labels = np.full(len(self.y), "") if self.environments is None else self.environments
        return np.concatenate([labels[self.train], np.char.add(labels[self.test], " (test rows)")])

    @cached_property
    def units(self) -> Rows | None:
        """A label for each row, which it shares with the rows that must stay in its fold.

        It is None if the rows are independent.
        """
        known = [each for each in (self.groups, self.subjects, self.cleaned_runs) if each is not None]
        return merged(known) if known else None

    @cached_property
    def owners(self) -> Rows:
        """For each column, the first column of its feature."""
        owners = np.arange(self.x.shape[1])
        for column in sorted(self.levels):
            if column - 1 in self.levels and self.features[column - 1] == self.features[column]:
                owners[column] = owners[column - 1]
        return owners

    @cached_property
    def feature_count(self) -> int:
        """The number of features, with a category counted once."""
        return int((self.owners == np.arange(len(self.owners))).sum())

    @property
    def untransformed(self) -> tuple[int, ...]:
        """The columns that are never logged, ranked or scaled by cohort: categories and kept features."""
        return tuple(sorted({*self.levels, *self.kept}))

    def whole(self, columns: Iterable[int]) -> Rows:
        """The features that these columns belong to, each as its first column."""
        return np.unique(self.owners[np.fromiter(columns, np.int64)])

    def group_names(self, labels: Iterable[int]) -> list[str]:
        """The names of the groups with these labels. A feature that stands alone has a higher label than
        any."""
        names = list(self.feature_groups)
        return [names[label] for label in labels if label < len(names)]

    def cell(self, row: int, column: int | None = None) -> str:
        """Where a value is, for a message. Without a column, the value is the outcome."""
        place = self.places[row] if self.places else f"row {row}"
        return f"the outcome of {place}" if column is None else f"{self.features[column]!r} of {place}"

    def without(self, names: Collection[str]) -> "Dataset":
        """The same data without these features."""
        columns = [column for column, name in enumerate(self.features) if name not in names]
        if len(columns) == len(self.features):
            return self
        return replace(
            self,
            x=self.x.take(columns, axis=1),
            features=[self.features[column] for column in columns],
            levels={new: self.levels[old] for new, old in enumerate(columns) if old in self.levels},
            blocks=tuple(self.blocks[column] for column in columns) if self.blocks else (),
        )

    @property
    def train(self) -> Rows:
        """The rows that are not test rows."""
        return np.arange(len(self.y) - self.test_rows)

    @property
    def test(self) -> Rows:
        """The rows of the test data."""
        return np.arange(len(self.y) - self.test_rows, len(self.y))


def linked(count: int, pairs: Sequence[tuple[int, int]] | Rows) -> Rows:
    """A label for each of `count` rows, which is the same for rows that a chain of these pairs joins."""
    from scipy.sparse import coo_array, csgraph

    first, second = np.array(pairs, dtype=np.int32).reshape(-1, 2).T
    graph = coo_array((np.ones(len(first)), (first, second)), shape=(count, count))
    return np.asarray(csgraph.connected_components(graph, directed=False)[1], dtype=np.int64)


def merged(labellings: Sequence[NDArray[Any]]) -> Rows:
    """Labels that join two rows wherever any of these labellings does. An empty label joins nothing."""
    codes = []
    for labels in labellings:
        code = np.unique(labels, return_inverse=True)[1]
        if labels.dtype.kind == "U":
            code = np.where(labels == "", len(code) + np.arange(len(code)), code)
        codes.append(code)
    if len(codes) == 1:
        return codes[0]
    pairs = []
    for code in codes:
        _, first, place = np.unique(code, return_index=True, return_inverse=True)
        pairs.append(np.column_stack([np.arange(len(code)), first[place]]))
    return linked(len(codes[0]), np.concatenate(pairs))


def file_hashes(paths: Iterable[Path]) -> dict[str, str]:
    """The SHA-256 of each file, by its path."""
    hashes = {}
    for path in paths:
        with path.open("rb") as file:
            hashes[str(path)] = hashlib.file_digest(file, "sha256").hexdigest()
    return hashes
