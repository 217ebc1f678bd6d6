"""The one shape that every reader gives."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.int64]


@dataclass(frozen=True)
class Truth:
    """What a generator knows of its own data."""

    support: tuple[int, ...]
    signal: NDArray[np.float64] | None = None  # each row's outcome without its noise


@dataclass(frozen=True, eq=False)
class Grid:
    """Where the features of images lie."""

    shape: tuple[int, ...]
    affine: NDArray[np.float64]
    voxels: Rows  # each feature's place in the flattened grid, in increasing order
    space: int = 2  # NIfTI's code for what the affine maps to

    def indices(self, columns: Rows | slice = slice(None)) -> Rows:
        return np.column_stack(np.unravel_index(self.voxels[columns], self.shape))

    def millimetres(self, indices: NDArray[Any]) -> NDArray[np.float64]:
        return np.asarray(indices @ self.affine[:3, :3].T + self.affine[:3, 3])

    def names(self) -> list[str]:
        return [f"voxel_{i}_{j}_{k}" for i, j, k in self.indices().tolist()]


@dataclass(frozen=True, eq=False)
class Dataset:
    """Test rows, where there are any, come last."""

    x: NDArray[np.floating[Any]]  # NaN where a value is missing; images are a file mapped into memory
    y: NDArray[Any]  # a place in `classes`, or the outcome of a regression
    features: list[str]  # the name of each column; a category's columns all have its name
    samples: list[str]
    classes: list[str] = field(default_factory=list)  # as written; empty for regression
    environments: NDArray[np.str_] | None = None
    groups: NDArray[np.str_] | None = None
    fold_labels: NDArray[np.str_] | None = None
    test_rows: int = 0
    id_column: str | None = None
    environment_column: str | None = None
    #: For the adjacent 0/1 columns of a category, the value that each stands for.
    levels: dict[int, str] = field(default_factory=dict)
    kept: tuple[int, ...] = ()
    grid: Grid | None = None
    #: How new samples must be read to be like these, in the reader's own terms.
    reading: dict[str, Any] = field(default_factory=dict)
    truth: Truth | None = None
    hashes: dict[str, str] = field(default_factory=dict)  # SHA-256 by file
    notes: list[str] = field(default_factory=list)  # what the reader decided, to be said aloud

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
        return int((self.owners == np.arange(len(self.owners))).sum())

    def whole(self, columns: Iterable[int]) -> Rows:
        """The features that these columns belong to, each as its first column."""
        return np.unique(self.owners[np.fromiter(columns, np.int64)])

    @property
    def train(self) -> Rows:
        return np.arange(len(self.y) - self.test_rows)

    @property
    def test(self) -> Rows:
        return np.arange(len(self.y) - self.test_rows, len(self.y))


def file_hashes(paths: Iterable[Path]) -> dict[str, str]:
    hashes = {}
    for path in paths:
        with path.open("rb") as file:
            hashes[str(path)] = hashlib.file_digest(file, "sha256").hexdigest()
    return hashes
