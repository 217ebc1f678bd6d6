"""Turn some rows of a dataset into a Design. Whatever is learned here is learned from those rows alone."""

import math
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ..arrays import Flags, Floats, Rows
from ..constants import RANK_ROUNDING, SCREENED_VOXELS, USUAL_PANEL
from ..cores import each_on_a_core
from ..data.dataset import Dataset
from ..data.matrix import Matrix, as_matrix
from ..data.sparse import Features, row_totals
from ..device import keep_freed_memory, require, wave_bytes
from ..families.family import Outcomes
from .alignment import aligned_outcomes, differ_in_range
from .cleaning import Cleaned, wild_outcomes
from .depth import held_out_shares, shares_to_keep, thinned
from .design import Design, decide_outcome
from .groups import Groups
from .learning import learned, row_blocks
from .pipeline import Pipeline, after, fitted_in_turn
from .scaled_matrix import ScaledMatrix
from .scaling import Scaling
from .step import LearnsFrom

REMEMBERED = 48  # designs, each a few numbers for each row and feature
DESIGN_BYTES = 40  # for each of those


class Preprocessor:
    """Holds a dataset's matrix on the device, and cuts training sets out of it."""

    def __init__(
        self, data: Dataset, device: torch.device, pipeline: Pipeline, cleaned: Cleaned | None = None
    ) -> None:
        """Without `cleaned`, the data are used as they are."""
        self.data, self.device, self.pipeline = data, device, pipeline
        self.cleaned = cleaned or Cleaned(data.x)
        self.class_weight: str | dict[str, float] = "none"
        self.panel_size = USUAL_PANEL
        self.groups: Groups | None = None
        keep_freed_memory()
        #: Every row, after the steps that need no other row.
        self.x = pipeline.within_samples(self.cleaned.x)
        self.matrix = self._matrix(self.x, None)
        self.owners = torch.as_tensor(data.owners, device=device)
        self.pools = torch.as_tensor(pipeline.pools, device=device) if pipeline.normalize == "panel" else None
        self._depths = {pool: row_totals(data.x, pipeline.pools == pool) for pool in pipeline.counted}
        self._recent: dict[tuple[str, int, float | None, bytes], Design] = {}

    def _matrix(self, x: Features, training: Flags | None) -> Matrix:
        if isinstance(x, np.memmap) and self.pipeline.by_environment and self.pipeline.transform == "none":
            return ScaledMatrix(as_matrix(x, self.device), self.data.cohorts, training, self.pipeline.spared)
        if self.pipeline.by_environment:
            require(
                8 * x.dtype.itemsize * math.prod(x.shape),
                torch.device("cpu"),
                "Ranking or scaling within each environment",
            )
            x = self.pipeline.within_environments(np.asarray(x), self.data.cohorts, training)
        return as_matrix(x, self.device)

    def _matrix_for(self, rows: Rows) -> Matrix:
        """A training set needs a matrix of its own if its counts are thinned, or if it divides an environment
        that a step learns from."""
        x, training = self.x, np.isin(np.arange(len(self.data.y)), rows)
        if shares := self.reads_to_keep(rows):
            counts, others = self.cleaned.x, np.flatnonzero(~training)
            for pool, own in shares.items():
                columns, depths = self.pipeline.pools == pool, self._depths[pool]
                counts = thinned(counts, rows, columns, own)
                if (theirs := held_out_shares(depths[others], depths[rows], own)) is not None:
                    counts = thinned(counts, others, columns, theirs)
            x = self.pipeline.within_samples(counts)
        elif (
            not self.pipeline.by_environment
            or not np.intersect1d(self.data.cohorts[training], self.data.cohorts[~training]).size
        ):
            return self.matrix
        return self._matrix(x, training)

    def reads_to_keep(self, rows: Rows) -> dict[int, Floats]:
        """For each pool of counts whose depth goes with these rows' outcomes, the share of each row's
        reads."""
        shares = {pool: self.shares_to_keep(depths, rows) for pool, depths in self._depths.items()}
        return {pool: own for pool, own in shares.items() if own is not None}

    def shares_to_keep(self, depths: Floats, rows: Rows) -> Floats | None:
        """From all samples' depths: the share of each of these rows' reads, if depth goes with their
        outcomes."""
        targets, sites = self.data.family.response(self.data.y[rows], True), self.environments(rows)
        if not self.pipeline.align or decide_outcome(sites, targets):
            sites = np.zeros_like(sites)
        return shares_to_keep(depths[rows], targets, sites)

    def environments(self, rows: Rows) -> Rows:
        """The environment of each of these rows, as codes from 0."""
        if self.data.environments is None:
            return np.zeros_like(rows)
        return np.unique(self.data.environments[rows], return_inverse=True)[1]

    @cached_property
    def designs_at_once(self) -> int:
        """How many designs there is room to hold."""
        rows, columns = self.x.shape
        size = DESIGN_BYTES * (rows + columns)
        if isinstance(self.matrix, ScaledMatrix):
            size += 2 * self.x.dtype.itemsize * columns * len(np.unique(self.data.cohorts))
        elif self.pipeline.by_environment or self._depths:
            size += self.x.dtype.itemsize * rows * columns
        elif self.pipeline.align:
            size += self.x.dtype.itemsize * columns * len(np.unique(self.data.cohorts))
        if self.data.grid is not None:
            size += self.x.dtype.itemsize * rows * min(columns, SCREENED_VOXELS)  # a copy of the strongest
        # The matrix of a large table leaves less room for them.
        room = wave_bytes(self.device) // (8 if self.matrix.multiplies else 1)
        return min(REMEMBERED, max(1, room // size))

    def further_columns(self, support: list[int]) -> list[int]:
        """The other columns that a new sample needs before a model with this support can take it."""
        if self.pipeline.normalize == "panel":
            return []
        needed = torch.tensor(support, dtype=torch.int64)
        for step in self.pipeline.learning_from(LearnsFrom.ROW):
            needed = step.needs(needed)
        return sorted(set(needed.tolist()) - set(support))

    def outcomes(self, rows: Rows) -> Outcomes:
        """The outcomes that a fit on these rows learns from. Wild ones are tamed where wild cells are."""
        y = self.data.y[rows]
        if not self.data.family.numeric or self.cleaned.wild is None:
            return y
        return wild_outcomes(y).replaced_in(y[:, None])[:, 0]

    def for_model(
        self, class_weight: str | dict[str, float], panel_size: int | None, grouping: float | None = None
    ) -> "Preprocessor":
        """One on the same matrix, with other weights for the classes and for a panel of this size.

        With a `grouping`, which is the `within` of `Groups`, its designs have the data's groups and
        categories.
        """
        other, data = copy(self), self.data
        if grouping is not None:
            groups = Groups.of(list(data.feature_groups.values()), self.owners, data.kept, grouping)
            other.groups = groups if data.feature_groups or groups.sizes.max() > 1 else None
        other.class_weight = class_weight
        other.panel_size = USUAL_PANEL if self.pools is None or panel_size is None else panel_size
        return other

    def with_outcomes(self, data: Dataset) -> "Preprocessor":
        """One on the same matrix, for a dataset that differs only in its outcomes."""
        other = copy(self)
        other.data, other._recent = data, {}
        return other

    def row_weights(self, outcome: NDArray[Any]) -> NDArray[np.float64]:
        """The weight of each row with these outcomes. Their mean is 1."""
        if isinstance(given := self.class_weight, dict):
            weights = np.array([given.get(name, 1.0) for name in self.data.classes])[outcome]
        else:
            weights = 1 / np.bincount(outcome)[outcome] if given == "balanced" else np.ones(len(outcome))
        return np.asarray(weights / weights.mean())

    def __call__(self, rows: NDArray[np.int64]) -> Design:
        """The model, its baselines and a sweep's other runs ask for the same rows, and share the answer."""
        return self.designs([rows])[0]

    def designs(self, sets: list[Rows]) -> list[Design]:
        """The design of each of these sets of rows."""
        within = None if self.groups is None else self.groups.within
        keys = [(str(self.class_weight), self.panel_size, within, rows.tobytes()) for rows in sets]
        new = {key: rows for key, rows in zip(keys, sets, strict=True) if key not in self._recent}
        cells = sum(map(len, new.values())) * self.x.shape[1] if self.device.type == "cpu" else 0
        self._recent |= zip(new, each_on_a_core(self._design, list(new.values()), cells), strict=True)
        found = {key: self._recent.pop(key) for key in dict.fromkeys(keys)}
        self._recent |= found
        for key in list(self._recent)[: -self.designs_at_once]:
            del self._recent[key]
        return [found[key] for key in keys]

    def _tensor(self, values: Floats) -> torch.Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=self.device).contiguous()

    def _design(self, rows: Rows) -> Design:
        data, pipeline, matrix = self.data, self.pipeline, self._matrix_for(rows)
        index, sites, outcomes = (
            torch.as_tensor(rows, device=self.device),
            self.environments(rows),
            self.outcomes(rows),
        )
        steps = fitted_in_turn(pipeline.learning_from(LearnsFrom.TRAINING_ROWS), row_blocks(matrix, index))
        aligns = (
            pipeline.align and bool(sites.any()) and not decide_outcome(sites, data.family.perfect(outcomes))
        )
        if aligns and data.family.quadratic:
            y = torch.as_tensor(outcomes[:, None], device=self.device)
            aligns = not differ_in_range(after(steps, row_blocks(matrix, index)), y, sites)
            outcomes = aligned_outcomes(outcomes, sites) if aligns else outcomes
        targets, y_centre, y_scale = data.family.targets(outcomes, pipeline.standardises)
        unknown = torch.empty(0)
        draft = Design(
            matrix=matrix,
            standardised=pipeline.standardises,
            rows=index,
            scaling=Scaling(fill=unknown, centre=unknown, scale=unknown, y_centre=y_centre, y_scale=y_scale),
            mean=unknown,
            sd=unknown,
            family=data.family,
            y=self._tensor(targets),
            response=self._tensor(data.family.response(outcomes, pipeline.standardises)),
            weights=self._tensor(self.row_weights(outcomes)),
            environments=sites,
            kept=index.new_tensor(data.kept),
            owners=self.owners,
            transfers=pipeline.align,
            pools=self.pools,
            groups=self.groups,
        )
        return learned(draft, steps, aligns, RANK_ROUNDING / self.panel_size**2)
