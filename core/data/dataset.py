"""The one shape that every reader gives."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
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
class Dataset:
    """Test rows, where there are any, come last."""

    x: NDArray[np.floating[Any]]  # NaN where a value is missing
    y: NDArray[Any]  # a place in `classes`, or the outcome of a regression
    features: list[str]
    samples: list[str]
    classes: list[str] = field(default_factory=list)  # as written; empty for regression
    environments: NDArray[np.str_] | None = None
    groups: NDArray[np.str_] | None = None
    fold_labels: NDArray[np.str_] | None = None
    test_rows: int = 0
    id_column: str | None = None
    truth: Truth | None = None
    hashes: dict[str, str] = field(default_factory=dict)  # SHA-256 by file
    notes: list[str] = field(default_factory=list)  # what the reader decided, to be said aloud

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
