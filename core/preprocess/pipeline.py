"""The steps that one choice under `preprocess` stands for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce

import numpy as np

from ..arrays import Flags, Floats, Labels, Rows, Values
from ..constants import LEAST_ROWS_TO_RANK
from ..data.outliers import WildCells, wild_cells
from ..data.sparse import Features, SparseValues
from ..errors import InputError
from .logarithm import Logarithm
from .normalisation import CentredLogRatio, LogCpm, Normalisation, SampleRanks
from .ranks import Ranks
from .scaling import Standardisation
from .step import Blocks, LearnsFrom, Step, numbered

CELLS_AT_ONCE = 2**17
NORMALISATIONS: dict[str, Callable[..., Normalisation]] = {
    "panel": partial(SampleRanks, floor_at_zero=True),
    "cpm": LogCpm,
    "clr": CentredLogRatio,
}


@dataclass(frozen=True, eq=False)
class Pipeline:
    """One choice of preprocessing. No step changes the `spared` columns: categories and kept features."""

    transform: str = "none"
    scale: str = "standard"
    spared: tuple[int, ...] = ()
    normalize: str = "none"
    #: With a normalisation, each column's pool as in `Normalisation`.
    pools: Rows = field(default_factory=lambda: np.zeros(0, np.int64))
    counted: tuple[int, ...] = ()  # the pools that hold counts of reads
    align: bool = False

    @cached_property
    def steps(self) -> list[Step]:
        """The steps in order, before the final scaling of the training rows. None has learned anything
        yet."""
        steps: list[Step] = []
        if self.transform == "log":
            steps.append(Logarithm(spared=self.spared))
        elif self.transform == "rank":
            steps.append(Ranks(learns_from=LearnsFrom.ENVIRONMENT))
        if self.scale == "per_environment":
            steps = [
                replace(step, learns_from=LearnsFrom.ENVIRONMENT) for step in (*steps, Standardisation())
            ]
        if self.normalize != "none":
            steps.insert(0, NORMALISATIONS[self.normalize](pools=self.pools))
        return steps

    @property
    def model_steps(self) -> list[Step]:
        """The steps that a fitted model applies itself, to the columns of its support."""
        if self.normalize == "panel":
            return [SampleRanks(pools=self.pools)]
        return self.learning_from(LearnsFrom.TRAINING_ROWS)

    def normalised(self, columns: int) -> Flags:
        """Which of this many columns are normalised within samples."""
        return np.zeros(columns, bool) if self.normalize == "none" else self.pools >= 0

    def within_samples(self, x: Features) -> Features:
        """The rows after the steps that need no other row."""
        if not (steps := self.learning_from(LearnsFrom.ROW)):
            return x
        if isinstance(x, SparseValues):
            (step,) = steps
            assert isinstance(step, Normalisation)
            return step.of_sparse(x)
        result, size = np.empty(x.shape, x.dtype), max(1, CELLS_AT_ONCE // x.shape[1])
        blocks = after(steps, lambda: (np.array(x[at : at + size]) for at in range(0, len(x), size)))
        for rows, block in numbered(blocks):
            result[rows] = block
        return result

    @property
    def standardises(self) -> bool:
        """Whether the final scaling gives each feature, and a numeric outcome, an sd of 1."""
        return self.scale != "none"

    @property
    def choices(self) -> dict[str, str]:
        """The spec's values, by their keys."""
        return {"transform": self.transform, "scale": self.scale, "normalize": self.normalize}

    def learning_from(self, rows: LearnsFrom) -> list[Step]:
        """The steps that learn from these rows."""
        return [step for step in self.steps if step.learns_from is rows]

    @property
    def by_environment(self) -> bool:
        """Whether a sample's values depend on the other samples of its environment."""
        return bool(self.learning_from(LearnsFrom.ENVIRONMENT))

    def check(self, x: Features, features: list[str], environments: Labels, advice: str) -> None:
        """Raise an InputError unless the steps can take these rows. `advice` is for small environments."""
        for step in self.steps:
            step.check(x, features)
        names, sizes = np.unique(environments, return_counts=True)
        if self.by_environment and sizes.min() < LEAST_ROWS_TO_RANK:
            name = str(names[sizes.argmin()]).strip()
            raise InputError(
                f"Ranking or scaling within an environment needs {LEAST_ROWS_TO_RANK} or more samples of "
                "mixed "
                f"outcomes, and {repr(name) if name else 'this one'} has {sizes.min()}. {advice}"
            )

    def within_environments(self, x: Values, environments: Labels, training: Flags | None = None) -> Values:
        """The rows after the steps that learn from an environment.

        They learn from its `training` rows. Were its held-out rows to count too, they would be minus the sum
        of the training rows, and would give their classes away. An environment without training rows is new,
        and uses its own.
        """
        if not self.by_environment:
            return x
        result = np.empty(x.shape, x.dtype)
        for name in np.unique(environments):
            own = known = environments == name
            if training is not None and training[own].any():
                known = own & training
            steps = fitted_in_turn(self.learning_from(LearnsFrom.ENVIRONMENT), partial(_one_block, x, known))
            result[own] = next(iter(after(steps, partial(_one_block, x, own))()))
        result[:, list(self.spared)] = x[:, list(self.spared)]
        return result

    def logged(self, columns: int) -> Flags:
        """Which of this many columns are taken as logarithms."""
        return ~np.isin(np.arange(columns), self.spared) & (self.transform == "log")

    def wild_cells(self, x: Features, bounds: Values | None = None) -> WildCells:
        """The cells that are wild as a model will see them. A rank or a normalised value never is."""
        plain = ~self.normalised(x.shape[1])
        if self.transform == "rank":
            plain = np.isin(np.arange(x.shape[1]), self.spared)
        if plain.all():
            return wild_cells(x, self.logged(x.shape[1]), bounds)
        wild = wild_cells(
            x.take(np.flatnonzero(plain), axis=1),
            self.logged(x.shape[1])[plain],
            None if bounds is None else bounds[:, plain],
        )
        return replace(wild, columns=np.flatnonzero(plain)[wild.columns])


def fitted_in_turn(steps: Sequence[Step], blocks: Blocks) -> tuple[Step, ...]:
    """Each step, having learned from the rows as the steps before it leave them."""
    done: tuple[Step, ...] = ()
    for step in steps:
        done += (step.fitted(after(done, blocks)),)
    return done


def after(steps: Sequence[Step], blocks: Blocks) -> Blocks:
    """The same rows, as these fitted steps leave them."""
    return lambda: (reduce(lambda x, step: step.apply(x), steps, block) for block in blocks())


def _one_block(x: Values, rows: Flags) -> list[Floats]:
    return [np.asarray(x[rows], np.float64)]
