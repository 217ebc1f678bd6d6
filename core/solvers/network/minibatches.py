"""The rows that each model of a batch sees at each step.

A model's order of rows depends on its own seed and step alone, never on the other models of the batch.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import repeat
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import pad

from ...device import bucket
from ...preprocess.design import Design, Matrices

PADDING = -1


@dataclass(frozen=True)
class Layout:
    """A step's rows, as `blocks` of `slots` each: one block, or one for each environment when these vote."""

    blocks: int
    slots: int
    whole: bool  # every step sees every row

    @classmethod
    def of(cls, design: Design, batches: int, by_environment: bool) -> "Layout":
        """The layout that holds any of the `batches` mini-batches of an epoch on this training set."""
        sizes = np.bincount(design.environments) if by_environment else [len(design)]
        return cls(len(sizes), bucket(-(-int(max(sizes)) // batches), 8), batches == 1)


def deal(environments: NDArray[np.int64], seed: int, steps: range, batches: int, layout: Layout) -> Tensor:
    """The row in each slot of each step, [steps, blocks × slots].

    Each epoch shuffles within environments and deals the rows out in turn, so every batch holds its share
    of each environment, and holds the same rows whether or not the environments vote.
    """
    count = len(environments)
    first, last = steps[0] // batches, steps[-1] // batches
    stream = np.random.Generator(np.random.PCG64(seed).advance(first * count))
    keys = environments + stream.random((last - first + 1, count)) * (0 if layout.whole else 0.5)
    order = np.argsort(keys, axis=1, kind="stable" if layout.whole else None)
    turn = np.arange(count)
    block = np.sort(environments) if layout.blocks > 1 else np.zeros(count, dtype=np.int64)
    slots = np.full((len(order), batches, layout.blocks, layout.slots), PADDING)
    slots[:, turn % batches, block, (turn - np.searchsorted(block, block)) // batches] = order
    by_step = slots.reshape(-1, layout.blocks * layout.slots)
    return torch.from_numpy(by_step[steps[0] % batches :][: len(steps)])


class Batches(NamedTuple):
    """The mini-batch of each of some steps."""

    places: Tensor  # [batches, slots]: of its rows in the training set
    targets: Tensor  # [batches, slots, their columns]
    weights: Tensor  # [batches, slots]: a row's part in the batch's mean, which is 0 in an empty slot

    @classmethod
    def of(cls, design: Design, seed: int, steps: range, batches: int, layout: Layout) -> "Batches":
        """The batches of a model with this seed, which has `batches` in an epoch."""
        rows = deal(design.environments, seed, steps, batches, layout).to(design.device)
        targets, real = design.family.targets_among(design.y, rows), rows != PADDING
        return cls(rows.clamp_min_(0), targets, design.weights[rows] * real / real.sum(1, keepdim=True))


@dataclass(frozen=True)
class Feed:
    """Which rows and columns one model needs during a stage."""

    design: Design
    columns: Tensor
    seed: int
    steps: range
    batches: int


def stream(
    feeds: Sequence[Feed], width: int, layout: Layout, matrices: Matrices
) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Yield x, y and the row weights of each step."""
    if layout.whole:
        of_all = cache(lambda design: Batches.of(design, 0, range(1), 1, layout))  # the same for every seed
        dealt = [of_all(feed.design) for feed in feeds]
    else:
        dealt = [Batches.of(feed.design, feed.seed, feed.steps, feed.batches, layout) for feed in feeds]
    places, targets, weights = zip(*dealt, strict=True)
    x = weights[0].new_zeros(len(feeds), layout.blocks * layout.slots, width)
    streams = any(feed.design.streams(len(feed.columns)) for feed in feeds)
    repeats = len(feeds[0].steps) if layout.whole else 1  # a full batch is filled once for all steps
    filling = _read(x, feeds, places) if streams else _gathered(x, feeds, places, matrices)
    for _, y, weight in zip(filling, torch.stack(targets, 1), torch.stack(weights, 1), strict=True):
        yield from repeat((x, y, weight[..., None]), repeats)


def _gathered(
    x: Tensor, feeds: Sequence[Feed], places: Sequence[Tensor], matrices: Matrices
) -> Iterator[None]:
    """Fill `x` with each step's rows in turn, from one preprocessed copy of each training set."""
    tables: list[Tensor] = []
    starts: dict[tuple[int, int], int] = {}
    indices = []
    for feed, rows in zip(feeds, places, strict=True):
        if (key := (id(feed.design), id(feed.columns))) not in starts:
            starts[key] = sum(map(len, tables))
            tables.append(matrices(feed.design, feed.columns))
        indices.append(rows + starts[key])
    table = tables[0]
    if len(tables) > 1:
        table = torch.cat([pad(each, (0, x.shape[2] - each.shape[1])) for each in tables])
    del tables
    filled = x.flatten(0, 1)[:, : table.shape[1]]
    for index in torch.stack(indices, 1):
        torch.index_select(table, 0, index.flatten(), out=filled)
        yield


def _read(x: Tensor, feeds: Sequence[Feed], places: Sequence[Tensor]) -> Iterator[None]:
    """Fill `x` with each step's rows in turn, straight from the data matrix, which may be on disk."""
    for step in zip(*places, strict=True):
        for own, feed, rows in zip(x, feeds, step, strict=True):
            for place, block in feed.design.blocks(feed.columns, rows):
                own[place, : len(feed.columns)] = block
        yield
