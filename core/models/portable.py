"""A fitted model with all that is needed to apply it to new samples."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from ..arrays import Array, Flags, Floats, Rows, placed_like, to_numpy
from ..data.outliers import WildCells
from ..data.sparse import cells
from ..preprocess.pipeline import Pipeline
from ..preprocess.step import LearnsFrom
from .fitted import FittedModel
from .hazards import BaselineHazards
from .ranges import Ranges

if TYPE_CHECKING:
    from ..preprocess.design import Design
    from ..preprocess.preprocessor import Preprocessor


class Inputs(BaseModel):
    """What a model needs to know of new samples."""

    features: list[str]  # for each column of the support
    classes: list[str]
    task: str = ""  # as under `data.task`; by default it follows from `classes`
    id_column: str | None
    environment_column: str | None
    levels: dict[int, str]  # by place in `features`: the value that a category's column stands for
    categories: dict[str, list[str]]  # every value that was seen in training
    transform: str
    scale: str
    normalize: str = "none"
    #: Under `cpm` and `clr`, the features beyond the model's own that a sample is normalised over.
    further: list[str] = []
    pools: list[int] = []  # for each of `features` and `further`, as in `Normalisation`
    #: For images: the grid, and the reader's options.
    grid_shape: tuple[int, ...] | None = None
    affine: list[list[float]] | None = None
    reading: dict[str, Any] = {}
    #: For regions and CIFTI files, where a name does not say: each feature's places in the flattened grid.
    voxels: list[list[int]] | None = None
    grayordinates: str | None = None  # the digest of a CIFTI file's
    kept: list[int] = []  # places in `features`
    #: Whether wild cells were tamed in training, and so are in new samples.
    tames: bool = False

    @property
    def pipeline(self) -> Pipeline:
        """The preprocessing, for these columns alone."""
        spared = tuple(sorted({*self.levels, *self.kept}))
        pools = np.array(self.pools[: len(self.features)], np.int64)
        return Pipeline(self.transform, self.scale, spared, self.normalize, pools)

    @property
    def to_read(self) -> Inputs:
        """These inputs, with the further features after the model's own."""
        return self.model_copy(update={"features": [*self.features, *self.further], "further": []})

    @classmethod
    def of(cls, preprocessor: Preprocessor, support: list[int]) -> Inputs:
        """The inputs of a model that needs these columns of the preprocessor's dataset."""
        data, pipeline = preprocessor.data, preprocessor.pipeline
        levels = {place: data.levels[column] for place, column in enumerate(support) if column in data.levels}
        features = [data.features[column] for column in support]
        further = preprocessor.further_columns(support)
        reading = dict(data.reading)
        if "zero_if_blank" in reading:
            reading["zero_if_blank"] = sorted(
                {data.features[at] for at in support + further}.intersection(reading["zero_if_blank"])
            )
        grid, voxels = data.grid, None
        if grid and grid.averaged:
            voxels = [grid.voxels[grid.feature_of_voxels == column].tolist() for column in support]
        elif grid and grid.grayordinates:
            voxels = grid.voxels[support, None].tolist()
        return cls(
            features=features,
            classes=data.classes,
            task=data.task,
            id_column=data.id_column,
            environment_column=data.environment_column,
            levels=levels,
            categories={
                name: [level for column, level in data.levels.items() if data.features[column] == name]
                for name in dict.fromkeys(features[place] for place in levels)
            },
            transform=pipeline.transform,
            scale=pipeline.scale,
            normalize=pipeline.normalize,
            pools=[] if pipeline.normalize == "none" else pipeline.pools[support + further].tolist(),
            further=[data.features[column] for column in further],
            grid_shape=data.grid and data.grid.shape,
            affine=data.grid and data.grid.affine.tolist(),
            reading=reading,
            voxels=voxels,
            grayordinates=grid.grayordinates.digest if grid and grid.grayordinates else None,
            kept=[place for place, column in enumerate(support) if column in data.kept],
            tames=preprocessor.cleaned.wild is not None,
        )


def model_values(preprocessor: Preprocessor, rows: Rows, columns: Rows) -> Floats:
    """Some values as `PortableModel.predict` takes them: raw, unless normalising them needs other columns."""
    x = preprocessor.x if preprocessor.pipeline.normalize in ("cpm", "clr") else preprocessor.cleaned.x
    return np.asarray(cells(x, rows, columns), dtype=np.float64)


@dataclass(frozen=True)
class PortableModel:
    """A fit, what it needs to know of new samples, and what its features were like in training.

    It is on the CPU, wherever it was fitted.
    """

    fit: FittedModel
    inputs: Inputs
    ranges: Ranges | None = None  # models of format 1 have none
    #: For two classes, the probability from which the second is called. Without one, the likelier is.
    threshold: float | None = None
    hazards: BaselineHazards | None = None  # for survival

    @classmethod
    def of(cls, fit: FittedModel, preprocessor: Preprocessor, design: Design) -> PortableModel:
        """The fit on this training set, with all that is needed to apply it."""
        data, support = preprocessor.data, fit.support.cpu().numpy()
        normalised = preprocessor.pipeline.normalize in ("cpm", "clr")
        rows = fit.probe_rows(design).cpu().numpy()
        x = model_values(preprocessor, rows, support)
        importance = fit.importance(design).double().cpu().numpy()
        ranges = Ranges.of(x, data.family.strata(data.y[rows]), importance)
        low, high = ranges.low, ranges.high
        if (bounds := preprocessor.cleaned.bounds) is not None and not normalised:
            low, high = np.asarray(bounds[:, support], dtype=np.float64)
        elif len(rows) < len(design):
            for block in design.rows.split(len(rows)):
                x = model_values(preprocessor, block.cpu().numpy(), support)
                low, high = np.fmin(low, np.fmin.reduce(x, axis=0)), np.fmax(high, np.fmax.reduce(x, axis=0))
        ranges = replace(ranges, low=low, high=high)
        hazards = None
        if data.family.relative:
            rows, risks = design.rows.cpu().numpy(), fit.on(design.matrix, design.rows)[:, 0]
            sites = None if data.environments is None else data.environments[rows]
            hazards = BaselineHazards.of(data.y[rows], risks, sites)
        return cls(fit.as_restored(), Inputs.of(preprocessor, support.tolist()), ranges, hazards=hazards)

    def wild_cells(self, x: Floats) -> WildCells:
        """The cells of new samples that `predict` will tame."""
        if self.ranges is None or not self.inputs.tames:
            return WildCells.none()
        bounds = np.stack([self.ranges.low, self.ranges.high])
        return self.inputs.pipeline.wild_cells(x, bounds)

    @property
    def depends_on_scale(self) -> Flags:
        """For each column, whether a change of a whole file's units would change the predictions."""
        places = np.arange(len(self.inputs.features))
        if self.inputs.pipeline.by_environment:
            return np.isin(places, self.inputs.kept) & ~np.isin(places, list(self.inputs.levels))
        ranked = self.inputs.pipeline.normalised(len(places)) & (self.inputs.normalize == "panel")
        return ~np.isin(places, list(self.inputs.levels)) & ~ranked

    def ordinary_range(self, x: Floats) -> Floats | None:
        """The lowest and highest ordinary raw value of each column of these new samples, if that is known."""
        if self.ranges is None or self.inputs.normalize in ("cpm", "clr"):
            return None
        low, high = self.ranges.low, self.ranges.high
        ranked = self.inputs.pipeline.normalised(len(low))
        values = x[:, ranked][~np.isnan(x[:, ranked])]
        # Ranked features may come in any unit, and the training range says nothing of another one.
        if len(values) and not low[ranked].min() <= np.median(values) <= high[ranked].max():
            return None
        return np.stack([low, high])

    def without_order(self, x: Floats) -> Flags:
        """The rows whose ranked values are all equal, as a failed assay's are. Sparse counts may truly be
        so."""
        ranked = self.inputs.pipeline.normalised(x.shape[1]) & (self.inputs.normalize == "panel")
        if self.ranges is None or ranked.sum() < 3 or np.mean(self.ranges.low[ranked] == 0) > 0.5:
            return np.zeros(len(x), bool)
        return np.asarray(np.fmin.reduce(x[:, ranked], axis=1) == np.fmax.reduce(x[:, ranked], axis=1))

    def own_columns(self, x: Floats) -> Floats:
        """From the columns of `inputs.to_read`, those that `predict` takes: normalised, if that needs
        others."""
        if self.inputs.normalize in ("none", "panel"):
            return x
        read = self.inputs.to_read
        for step in read.pipeline.learning_from(LearnsFrom.ROW):
            step.check(x, read.features)
        return np.array(read.pipeline.within_samples(x)[:, : len(self.inputs.features)], dtype=np.float64)

    @np.errstate(all="ignore")  # values that are too large show as predictions that are not finite
    def predict(self, x: Floats, environments: NDArray[np.str_] | None = None) -> Floats:
        """From the support's raw values, which it may overwrite. Without environments, the rows are one
        cohort."""
        return self.fit.predict(self._prepared(x, environments))

    def seen(self, x: Floats) -> Floats:
        """The same values as `predict` takes, in the form that a coefficient multiplies, such as ranks."""
        values = self._prepared(x, None)
        for step in self.fit.scaling.earlier:
            values = step.apply(values)
        return np.asarray(to_numpy(values), np.float64)

    def _prepared(self, x: Floats, environments: NDArray[np.str_] | None) -> Array:
        pipeline = self.inputs.pipeline
        labels = np.full(len(x), "") if environments is None else environments
        advice = "Predict for the whole cohort at once, or train without that preprocessing."
        replace(pipeline, normalize="none").check(x, self.inputs.features, labels, advice)
        prepared = pipeline.within_environments(self.wild_cells(x).replaced_in(x), labels)
        centre = self.fit.scaling.centre
        return placed_like(centre, np.asarray(prepared, to_numpy(centre).dtype))
