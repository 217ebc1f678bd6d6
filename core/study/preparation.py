"""From a spec's `preprocess` and its data to the pipelines that are tried, and what users are told of
them."""

from collections.abc import Iterator
from dataclasses import replace
from enum import Enum
from functools import cached_property

import numpy as np

from ..arrays import Rows
from ..constants import LEAST_COUNTED_FEATURES, LEAST_SHARED_FEATURES
from ..data.dataset import Dataset
from ..data.sparse import SparseValues, row_totals
from ..errors import InputError, listing
from ..preprocess.cleaning import may_be_copied
from ..preprocess.pipeline import Pipeline
from ..preprocess.preprocessor import Preprocessor
from ..preprocess.recognition import Measurement, covariates, recognised
from ..spec.model import ElasticNet, Model
from ..spec.run import Spec

AMOUNTS = (Measurement.COUNTS, Measurement.ABUNDANCES)
DONE = {
    "panel": (
        "Each sample's values are ranked among the model's own features, so that units and logarithms "
        "play no part. normalize: none turns this off."
    ),
    "cpm": "They are taken as log counts per million of each sample, so a new sample needs all of them.",
    "clr": "They are taken as centred log ratios within each sample, so a new sample needs all of them.",
}


class Role(Enum):
    """What a fit is, as far as its preprocessing goes."""

    TUNED = "tuned"  # the spec's model, with something to choose
    #: The same, where nothing asks for a panel or another environment, and ranks would lose what it can use.
    UNRANKED = "unranked"
    LONE = "lone"  # the same, under a cap of one feature, which has no other to be ranked against
    GIVEN = "given"  # the spec's model, whose penalties apply to the data as they are
    BASELINE = "baseline"  # what a careful user would run: log counts per million, and nothing more


class Preparation:
    """The preprocessing of one dataset. Only the `training` rows are looked at, and never their outcomes."""

    def __init__(self, spec: Spec, data: Dataset, training: Rows) -> None:
        self.preprocess, self.data, self.training = spec.preprocess, data, training
        self.smoothing = getattr(spec.data, "smoothing", 0)
        self.is_table = spec.data.kind == "table"
        #: For each column the number of its block, or −1 for categories, kept features and covariates.
        self.names, self.blocks = np.unique(data.blocks or [""], return_inverse=True)
        self.blocks = np.broadcast_to(self.blocks, data.x.shape[1]).copy()
        self.blocks[list(data.untransformed)] = -1
        self.covariates: list[int] = []
        for at in range(len(self.names)):
            columns = np.flatnonzero(self.blocks == at)
            if (
                self.is_table
                and self.preprocess.normalize != "none"
                and len(columns) >= LEAST_COUNTED_FEATURES
            ):
                self.covariates += covariates(data.x, training, columns, data.features).tolist()
        self.blocks[self.covariates] = -1

    @cached_property
    def kinds(self) -> list[Measurement | None]:
        """What each block holds."""
        if not self.is_table:
            return [None] * len(self.names)
        data = self.data
        return [
            recognised(data.x, self.training, np.flatnonzero(self.blocks == at), data.cohorts)
            for at in range(len(self.names))
        ]

    def role_of(self, model: Model) -> Role:
        """Within one environment, a regression or a network predicts better from exact values than from
        ranks."""
        if model.given() is not None:
            return Role.GIVEN
        if model.max_features == len(self.data.whole(self.data.kept)) + 1:
            return Role.LONE
        if model.max_features is not None or self.data.environments is not None or self.data.test_rows:
            return Role.TUNED
        is_linear = isinstance(model, ElasticNet) and not model.hidden
        return Role.TUNED if is_linear and not self.data.family.numeric else Role.UNRANKED

    def _is_automatic(self, role: Role) -> bool:
        return self.preprocess.is_open and role is not Role.GIVEN

    def finds_regions(self, role: Role) -> bool:
        """Whether the spec's model is fitted on regions of voxels, if the inner folds prefer that."""
        grid = self.data.grid
        has_neighbours = grid is not None and not (grid.averaged or grid.grayordinates)
        keys = self.preprocess
        is_scaled = keys.transform == "auto" and keys.scale in ("auto", "per_environment")
        is_plain = is_scaled and keys.normalize in ("auto", "none") and role is not Role.GIVEN
        return has_neighbours and is_plain and self.smoothing != 0 and not self.data.feature_groups

    def _normalisation(self, role: Role) -> tuple[str, list[int]]:
        """Its name, and the blocks that it applies to."""
        name = self.preprocess.normalize
        if name == "none" or (name == "auto" and not self._is_automatic(role)):
            return "none", []
        if name in ("cpm", "clr") or (name == "panel" and role is not Role.BASELINE):
            return name, list(range(len(self.names)))
        name = "cpm" if role in (Role.BASELINE, Role.LONE) else "panel"
        suited = tuple(Measurement) if role is Role.TUNED else AMOUNTS
        blocks = [at for at, kind in enumerate(self.kinds) if kind in suited]
        return name if blocks else "none", blocks

    def _may_keep_values(self, role: Role) -> bool:
        """Ranks cannot follow a numeric outcome beyond the range in which features cross, so the inner folds
        may prefer the values themselves. Counts and abundances are never left as they are."""
        kinds = {self.kinds[at] for at in self._normalisation(role)[1]}
        is_open = self.preprocess.normalize == "auto" and self.data.family.numeric
        return is_open and bool(kinds) and kinds.isdisjoint(AMOUNTS)

    def pipelines(self, role: Role) -> tuple[list[Pipeline], list[str]]:
        """The choices of preprocessing that these data allow, and why the others are not tried."""
        data, (normalize, blocks) = self.data, self._normalisation(role)
        pools = np.where(np.isin(self.blocks, blocks), self.blocks, -1)
        counted = tuple(at for at in blocks if self.kinds[at] is Measurement.COUNTS)
        if isinstance(data.x, SparseValues) and not may_be_copied(data.x):
            counted = ()  # thinning would copy the matrix for each fit, and a cell's depth is partly its type
        align = self._is_automatic(role) if self.preprocess.align == "auto" else self.preprocess.align
        align = align and role is not Role.BASELINE and data.environments is not None
        allowed, refusals = [], []
        for transform, scale in self.preprocess.choices():
            pipeline = Pipeline(transform, scale, data.untransformed, normalize, pools, counted, align)
            try:
                pipeline.check(
                    data.x, data.features, data.cohorts, "Use scale: standard, with transform: none or log."
                )
                allowed.append(pipeline)
            except InputError as error:
                refusals.append(str(error))
        if allowed and self._may_keep_values(role):
            allowed.append(replace(allowed[0], normalize="none"))
        if not allowed:
            raise InputError(refusals[0])
        return allowed, [
            f"One choice under preprocess is not tried. {each}" for each in dict.fromkeys(refusals)
        ]

    def notes(self, role: Role, preprocessor: Preprocessor) -> Iterator[str]:
        """What was found in the data, and what is done to them."""
        normalize, blocks = self._normalisation(role)
        if blocks or (self.is_table and self.preprocess.normalize == "auto"):
            for at, (name, kind) in enumerate(zip(self.names.tolist(), self.kinds, strict=True)):
                features = f"The features of {name!r}" if name else "The features"
                found = (
                    f"{features} look like {kind.value}"
                    if kind
                    else f"{features} do not look like one assay's, in one unit"
                )
                if at in blocks:
                    yield f"{found}. {DONE[normalize]}"
                elif kind and role is Role.LONE:
                    yield f"{found}, and are used as they are, since one feature cannot be ranked."
                elif kind and self._is_automatic(role):
                    yield (
                        f"{found}, and are used as they are. For a model that carries over to other "
                        "platforms, set model.max_features or normalize: panel."
                    )
                elif kind:
                    yield (
                        f"{found}, but are not normalised, since the spec sets the penalties, scale or "
                        "transform."
                    )
                elif (self.blocks == at).sum() >= LEAST_SHARED_FEATURES:
                    yield f"{found} and with levels of their own, so they are not normalised within samples."
        if self.finds_regions(role):
            yield (
                "The inner folds choose between regions, which are found in smoothed images, and the "
                "strongest single voxels. data.smoothing: none fits the model on all voxels as they are."
            )
        if self._may_keep_values(role):
            yield (
                "The inner folds may instead keep the values as they are. run.json has their choice "
                "under preprocess."
            )
        if blocks and self.covariates:
            yield (
                "Taken for covariates, and not normalised: "
                f"{listing(self.data.features[at] for at in self.covariates)}."
            )
        for shares in preprocessor.reads_to_keep(self.training).values():
            yield (
                f"Sequencing depth differs with the outcome, by a factor of up to {1 / shares.min():.1f}. "
                "The deeper samples' reads are thinned at random, so that depth cannot pass for biology."
            )
        if preprocessor.pipeline.align:
            design = preprocessor(self.training)
            if design.shifts is not None:
                level = "baseline hazard" if self.data.family.relative else "intercept"
                yield (
                    f"Each environment has its own {level}, and features whose level differs between "
                    "environments pay a higher penalty."
                )
            elif design.sites.any():
                yield (
                    "The environments' mean outcomes follow their features, so that range is used as "
                    "signal, and they share one intercept."
                )

    def warnings(self, preprocessor: Preprocessor) -> Iterator[str]:
        """Where the spec keeps counts as they are, whether their depth goes with the outcome."""
        data, rows = self.data, self.training
        for at, kind in enumerate(self.kinds):
            if kind is not Measurement.COUNTS or at in preprocessor.pipeline.counted:
                continue
            if preprocessor.shares_to_keep(row_totals(data.x, self.blocks == at), rows) is None:
                continue
            if isinstance(data.x, SparseValues) and not may_be_copied(data.x):
                yield (
                    "Sequencing depth differs with the outcome, and this sparse matrix is too large for its "
                    "reads to be thinned. Cell types do differ in depth. For another outcome, the model "
                    "may be "
                    "reading depth and not biology."
                )
            else:
                yield (
                    "Sequencing depth differs with the outcome, and this spec keeps the counts as they "
                    "are, so the model may be reading depth and not biology. Set preprocess.normalize: "
                    "panel or cpm."
                )
