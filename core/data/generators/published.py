"""The generators of the published experiments. Each knows its true support."""

import math
from dataclasses import dataclass
from functools import singledispatch

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from ...arrays import Floats
from ...errors import InputError
from ...spec.generators import (
    Generated,
    Interaction,
    Probit,
    Screening,
    ShortcutRows,
    ShortcutZeros,
    SpinnSimulation,
    Spirals,
)
from ..dataset import Dataset, Truth

MOST_CELLS = 2**29


@dataclass(frozen=True)
class Draw:
    """One generated data set: the training rows, then the test rows, and the columns that truly matter."""

    x: Floats
    y: Floats | NDArray[np.int64]  # whole numbers are two classes
    support: NDArray[np.int64]
    signal: Floats | None = None
    environments: NDArray[np.int64] | None = None  # of the training rows


def generate(spec: Generated, seed: int) -> Dataset:
    """The data set that this generator draws from this seed."""
    drawn = draw(spec, np.random.default_rng(seed))
    rows = len(drawn.y) - spec.test_rows
    environments = None
    if drawn.environments is not None:
        environments = np.concatenate([drawn.environments.astype(str), np.full(spec.test_rows, "")])
    return Dataset(
        x=drawn.x,
        y=drawn.y,
        features=[f"x{column + 1}" for column in range(drawn.x.shape[1])],
        samples=[str(row) for count in (rows, spec.test_rows) for row in range(count)],
        classes=["0", "1"] if drawn.y.dtype.kind == "i" else [],
        environments=environments,
        test_rows=spec.test_rows,
        truth=Truth(tuple(sorted(drawn.support.tolist())), drawn.signal),
    )


def checked_shape(rows: int, spec: Generated, columns: int) -> tuple[int, int]:
    """The shape of the features with the test rows added. One that is too large is an InputError."""
    shape = rows + spec.test_rows, columns
    if math.prod(shape) > MOST_CELLS:
        raise InputError(
            f"data: {shape[0]:,} rows × {columns:,} columns is more than the {MOST_CELLS:,} cells allowed."
        )
    return shape


@singledispatch
def draw(spec: Generated, random: Generator) -> Draw:
    """Draw the rows of a generator. Each generator registers its function here, by the type of its spec."""
    raise NotImplementedError


def _roles(
    spec: ShortcutRows | ShortcutZeros | Probit, random: Generator
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The invariant columns, and for each row its shortcut columns, drawn from the others."""
    if spec.invariant + spec.shortcuts > spec.columns:
        raise InputError(
            f"data.columns: found {spec.columns}; expected at least data.invariant + data.shortcuts."
        )
    order = random.permutation(spec.columns)
    others = order[spec.invariant :]
    rows, _ = checked_shape(spec.rows, spec, spec.columns)
    return order[: spec.invariant], np.array(
        [random.choice(others, spec.shortcuts, replace=False) for _ in range(rows)]
    )


@draw.register
def _shortcut_rows(spec: ShortcutRows, random: Generator) -> Draw:
    invariant, shortcuts = _roles(spec, random)
    y = random.integers(2, size=len(shortcuts))
    x = random.normal(size=(len(y), spec.columns))
    x[:, invariant] = 0.3 * y[:, None]
    np.put_along_axis(x, shortcuts, (3 * y + random.normal(size=len(y)))[:, None], 1)
    return Draw(x, y, invariant)


@draw.register
def _shortcut_zeros(spec: ShortcutZeros, random: Generator) -> Draw:
    invariant, shortcuts = _roles(spec, random)
    y = random.integers(2, size=len(shortcuts))
    x = np.zeros((len(y), spec.columns))
    x[:, invariant] = 0.3 * y[:, None]
    np.put_along_axis(x[: spec.rows], shortcuts[: spec.rows], 3.0 * y[: spec.rows, None], 1)
    return Draw(x, y, invariant)


@draw.register
def _probit(spec: Probit, random: Generator) -> Draw:
    invariant, shortcuts = _roles(spec, random)
    x = random.normal(size=(len(shortcuts), spec.columns))
    score = (
        x[:, invariant].sum(1) + 3 * np.take_along_axis(x, shortcuts, 1).sum(1) + random.normal(size=len(x))
    )
    return Draw(x, (score > 0).astype(np.int64), invariant)


@draw.register
def _spirals(spec: Spirals, random: Generator) -> Draw:
    train = spec.environments * spec.rows
    rows, _ = checked_shape(train, spec, 2 + spec.shortcuts)
    y = random.integers(2, size=rows)
    along = random.uniform(0.08, 1, rows)
    angle, radius = 6 * np.pi * along + np.pi * y, along + random.uniform(-0.02, 0.02, rows)
    spiral = np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])
    environments = np.repeat(np.arange(spec.environments), spec.rows)
    signatures = random.normal(size=(spec.environments, spec.shortcuts))[environments]
    signatures *= 2 * y[:train, None] - 1
    shortcuts = np.concatenate([signatures, random.normal(size=(spec.test_rows, spec.shortcuts))])
    return Draw(
        np.hstack([spiral / spiral[:train].std(0), shortcuts]), y, np.arange(2), environments=environments
    )


def _noisy(x: Floats, signal: Floats, noise: float, used: int, random: Generator) -> Draw:
    return Draw(x, signal + noise * random.normal(size=len(x)), np.arange(used), signal)


def _product_and_sine(x: Floats) -> Floats:
    signal: Floats = x[:, 0] * x[:, 1] + np.sin(x[:, 2] + x[:, 3])
    return signal


@draw.register
def _spinn_simulation(spec: SpinnSimulation, random: Generator) -> Draw:
    rows, columns = checked_shape(spec.rows, spec, spec.columns)
    # The other columns have a stream of their own, so that `columns: 6` is the same draw without them.
    true = random.random((rows, 6))
    x = np.hstack([true, random.spawn(1)[0].random((rows, columns - 6))])
    x1, x2, x3, x4, x5, x6 = true.T
    signal = np.minimum(x1, x2) * np.cos(1.5 * x3 + 2 * x4) + x2 * np.exp(x5 + np.sin(x4))
    return _noisy(x, signal + np.sin(np.maximum(x6, x3)) * (x5 - x1), spec.noise, 6, random)


@draw.register
def _interaction(spec: Interaction, random: Generator) -> Draw:
    x = random.normal(size=checked_shape(spec.rows, spec, spec.columns))
    return _noisy(x, _product_and_sine(x), spec.noise, 4, random)


@draw.register
def _screening(spec: Screening, random: Generator) -> Draw:
    x = random.random(checked_shape(spec.rows, spec, 8))
    x[:, 4:] = spec.rho * x[:, :4] + (1 - spec.rho) * x[:, 4:]
    coded = np.sin(2 * x[:, 0] + 2 * x[:, 1]) + 5 * x[:, 2] * np.abs(x[:, 3] - 0.25)
    signal = coded if spec.function == "code" else _product_and_sine(x)
    # The published penalties are for an outcome with sd 1 and features as they are.
    signal = (signal - signal[: spec.rows].mean()) / (signal[: spec.rows].std() or 1) / math.hypot(1, 0.5)
    return _noisy(x, signal, 0.5 / math.hypot(1, 0.5), 4, random)
