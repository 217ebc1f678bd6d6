"""The rows that each model of a batch sees at each step.

A model's order of rows depends on its own seed and step alone, never on its batch mates.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import pad

from .design import Design, Matrices

PADDING = -1


def bucket(size: int, least: int) -> int:
    """Round up by at most a quarter, to a multiple of `least`, so that like models get the same shape."""
    grain = max(least, 1 << max(size.bit_length() - 3, 0))
    return max(1, -(-size // grain)) * grain


@dataclass(frozen=True)
class Layout:
    """A step's rows, as `blocks` of `slots` each: one block, or one for each environment when these vote."""

    blocks: int
    slots: int
    whole: bool  # every step sees every row

    @classmethod
    def of(cls, design: Design, batches: int, by_environment: bool) -> "Layout":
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


@dataclass(frozen=True)
class Feed:
    """One model's share of a stage."""

    design: Design
    columns: Tensor
    seed: int
    steps: range
    batches: int


def stream(
    feeds: Sequence[Feed], width: int, layout: Layout, matrices: Matrices
) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Yield x, y and the row weights of each step. A row's weight is its part in the batch's mean."""
    tables: list[Tensor] = []
    targets: list[Tensor] = []
    starts: dict[tuple[int, int], int] = {}
    indices, weights = [], []
    for feed in feeds:
        design = feed.design
        if (key := (id(design), id(feed.columns))) not in starts:
            starts[key] = sum(map(len, tables))
            tables.append(matrices(design, feed.columns))
            targets.append(design.y)
        steps = feed.steps[:1] if layout.whole else feed.steps
        rows = deal(design.environments, feed.seed, steps, feed.batches, layout).to(design.device)
        real = rows != PADDING
        rows = rows.clamp_min(0)
        weights.append(design.weights[rows] * real / real.sum(1, keepdim=True))
        indices.append(rows + starts[key])
    table, target = tables[0], torch.cat(targets)
    if len(tables) > 1:
        table = torch.cat([pad(each, (0, width - each.shape[1])) for each in tables])
    del tables
    x = table.new_zeros(len(feeds), layout.blocks * layout.slots, width)
    filled = x.flatten(0, 1)[:, : table.shape[1]]
    for index, weight in zip(torch.stack(indices, 1), torch.stack(weights, 1), strict=True):
        torch.index_select(table, 0, index.flatten(), out=filled)
        batch = x, target[index], weight[..., None]
        yield from [batch] * (len(feeds[0].steps) if layout.whole else 1)
