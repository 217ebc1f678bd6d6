"""Turn some rows of a dataset into a Design. Whatever is learned here is learned from those rows alone."""

from collections.abc import Iterator
from copy import copy
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..arrays import Flags, Rows
from ..data.dataset import Dataset
from ..data.matrix import Matrix, as_matrix
from ..device import keep_freed_memory, require, wave_bytes
from ..families.family import Outcomes
from .cleaning import Cleaned, wild_outcomes
from .design import Design
from .pipeline import Pipeline, after, fitted_in_turn
from .scaling import Scaling, moments
from .step import LearnsFrom

# With a mean this many sds from zero, float32 keeps under five digits of what varies.
BEYOND_FLOAT32 = 100.0
REMEMBERED = 48  # designs, each a few numbers for each row and feature


class Preprocessor:
    """Holds a dataset's matrix on the device, and cuts training sets out of it."""

    def __init__(
        self, data: Dataset, device: torch.device, pipeline: Pipeline, cleaned: Cleaned | None = None
    ) -> None:
        """Without `cleaned`, the data are used as they are."""
        self.data, self.device, self.pipeline = data, device, pipeline
        self.cleaned = cleaned or Cleaned(data.x)
        self.class_weight: str | dict[str, float] = "none"
        keep_freed_memory()
        self.matrix = self._matrix(None)
        self.owners = torch.as_tensor(data.owners, device=device)
        self._recent: dict[tuple[str, bytes], Design] = {}

    def _matrix(self, training: Flags | None) -> Matrix:
        x = self.cleaned.x
        if self.pipeline.by_environment:
            require(8 * x.nbytes, torch.device("cpu"), "Ranking or scaling within each environment")
            x = self.pipeline.within_environments(x, self.data.cohorts, training)
        return as_matrix(x, self.device)

    def _matrix_for(self, rows: Rows) -> Matrix:
        """A training set that divides an environment needs a matrix of its own, if a step learns from
        those."""
        if not self.pipeline.by_environment:
            return self.matrix
        cohorts, training = self.data.cohorts, np.isin(np.arange(len(self.data.y)), rows)
        return (
            self._matrix(training)
            if np.intersect1d(cohorts[training], cohorts[~training]).size
            else self.matrix
        )

    @property
    def designs_at_once(self) -> int:
        """How many designs there is room to hold."""
        if not self.pipeline.by_environment:
            return REMEMBERED
        return min(REMEMBERED, max(1, wave_bytes(self.device) // self.data.x.nbytes))

    def outcomes(self, rows: Rows) -> Outcomes:
        """The outcomes that a fit on these rows learns from. Wild ones are tamed where wild cells are."""
        y = self.data.y[rows]
        if self.data.family.categorical or self.cleaned.wild is None:
            return y
        return wild_outcomes(y).replaced_in(y[:, None])[:, 0]

    def weighting(self, class_weight: str | dict[str, float]) -> "Preprocessor":
        """One with other weights for the classes, on the same table."""
        other = copy(self)
        other.class_weight = class_weight
        return other

    def row_weights(self, outcome: NDArray[Any]) -> NDArray[np.float64]:
        """With mean 1."""
        if isinstance(given := self.class_weight, dict):
            weights = np.array([given.get(name, 1.0) for name in self.data.classes])[outcome]
        else:
            weights = 1 / np.bincount(outcome)[outcome] if given == "balanced" else np.ones(len(outcome))
        return np.asarray(weights / weights.mean())

    def __call__(self, rows: NDArray[np.int64]) -> Design:
        """The model, its baselines and a sweep's other runs ask for the same rows, and share the answer."""
        key = str(self.class_weight), rows.tobytes()
        self._recent[key] = self._recent.pop(key) if key in self._recent else self._design(rows)
        if len(self._recent) > self.designs_at_once:
            del self._recent[next(iter(self._recent))]
        return self._recent[key]

    def _design(self, rows: Rows) -> Design:
        data, device, matrix = self.data, self.device, self._matrix_for(rows)
        index = torch.as_tensor(rows, device=device)

        def blocks() -> Iterator[Tensor]:
            return map(matrix.take, index.split(matrix.block_rows(matrix.shape[1])))

        steps = fitted_in_turn(self.pipeline.learning_from(LearnsFrom.TRAINING_ROWS), blocks)
        mean, squares, _ = moments(after(steps, blocks), matrix.has_missing)
        sd = (squares / len(rows)).sqrt().to(mean.dtype)  # once missing values hold the mean
        if self.pipeline.standardises:
            centre, scale = mean, torch.where(sd > 0, sd, 1)
        else:
            # Centring only moves the intercept. Without it, float32 would lose a column far from zero.
            centre, scale = torch.where(mean.abs() > BEYOND_FLOAT32 * sd, mean, 0), torch.ones_like(sd)
        outcomes, kept = self.outcomes(rows), index.new_tensor(data.kept)
        y, y_centre, y_scale = data.family.targets(outcomes, self.pipeline.standardises)
        sites = np.zeros_like(rows) if data.environments is None else data.environments[rows]
        return Design(
            matrix=matrix,
            standardised=self.pipeline.standardises,
            rows=index,
            scaling=Scaling(
                fill=mean, centre=centre, scale=scale, earlier=steps, y_centre=y_centre, y_scale=y_scale
            ),
            mean=((mean - centre) / scale).float(),
            sd=(sd / scale).float(),
            family=data.family,
            y=torch.as_tensor(y, dtype=torch.float32, device=device).contiguous(),
            weights=torch.as_tensor(self.row_weights(outcomes), dtype=torch.float32, device=device),
            environments=np.unique(sites, return_inverse=True)[1],
            kept=kept[sd[kept] > 0],
            owners=self.owners,
        )
