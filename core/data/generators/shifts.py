"""Generators of a few environments, between which some effects of y change."""

import numpy as np
from numpy.random import Generator

from ...spec.generators import Eills, SameSign, Structural
from .published import Draw, checked_shape, draw


def _sites(sizes: list[int], test_rows: int) -> np.ndarray:
    """The environment of each row, in which the test rows are one more environment."""
    return np.repeat(np.arange(len(sizes) + 1), [*sizes, test_rows])


@draw.register
def _eills(spec: Eills, random: Generator) -> Draw:
    x = random.normal(size=checked_shape(2 * spec.rows, spec, spec.columns))
    site = _sites([spec.rows] * 2, spec.test_rows)
    x1, u2, u3, u4, u5, u6, u7, u8, u9, u10, u11 = x[:, :11].T.copy()
    x4 = np.where(site == 1, u4**2 - 1, u4)
    x2, x3 = np.sin(x4) + u2, np.cos(x4) + u3
    x10 = 2.5 * x1 + 1.5 * x2 + u10
    signal = 3 * x1 + 2 * x2 - 0.5 * x3
    y = signal + random.normal(size=len(x))
    x7 = np.choose(site, [0.5 * x3 + y, 4 * x3 + np.tanh(y), 0.5 * x3 - y]) + u7
    x8 = 0.5 * x7 + np.where(site == 2, y, -y) + x10 + u8
    x9 = np.tanh(x7) + 0.1 * np.cos(x8) + u9
    x[:, :11] = np.column_stack(
        [x1, x2, x3, x4, np.sin(x3 + u5), 0.8 * y * u6, x7, x8, x9, x10, 0.4 * (x7 + x8) * u11]
    )
    return Draw(x, y, np.arange(3), signal, site[site < 2])


@draw.register
def _same_sign(spec: SameSign, random: Generator) -> Draw:
    x = random.normal(size=checked_shape(3 * spec.rows, spec, spec.columns))
    site = _sites([spec.rows] * 3, spec.test_rows)
    signal = 0.8 * x[:, :5].sum(1)
    y = signal + random.normal(size=len(x))
    strengths = np.array([[*random.permutation([0.3, 1, 2]), -1] for _ in range(5)]).T
    x[:, 5:10] += strengths[site] * y[:, None]
    return Draw(x, y, np.arange(5), signal, site[site < 3])


@draw.register
def _structural(spec: Structural, random: Generator) -> Draw:
    count = spec.environments
    sizes = random.integers(2 * spec.rows // 3, 4 * spec.rows // 3 + 1, count).tolist()
    x = random.normal(size=checked_shape(sum(sizes), spec, spec.columns))
    site = _sites(sizes, spec.test_rows)

    def effects(number: int, low: float = 0.5, high: float = 1.5) -> np.ndarray:
        return np.asarray(random.uniform(low, high, number) * random.choice([-1, 1], number))

    def by_site(low: float, high: float) -> np.ndarray:
        return np.take(random.uniform(low, high, count + 1), site)

    ancestors, parents, children, grandchildren = np.split(
        np.arange(20), np.cumsum([3, random.integers(2, 6), random.integers(1, 5), random.integers(1, 4)])
    )[:4]
    for column in parents:
        source = x[:, random.integers(column)]
        x[:, column] = x[:, column] * by_site(0.8, 1.4) + by_site(-1, 1) + effects(1, 0, 0.6) * source
    signal = x[:, parents] @ effects(len(parents), 0.8 if spec.classes else 0.5)
    y = signal + by_site(-0.5, 0.5) + by_site(0.7, 1.5) * random.normal(size=len(x))
    if spec.classes:
        y = (y > np.median(y)).astype(np.int64)
    cause = 2.0 * y - 1 if spec.classes else y
    for column in children:
        # Half keep their sign in training, and all change by a factor of three or more.
        strengths = random.permutation(np.linspace(random.choice([0.3, -0.7]), 1.5, count))
        others = random.choice([*ancestors, *parents])
        x[:, column] += effects(1, 0.7, 1.2) * np.append(strengths, -1)[site] * cause
        x[:, column] += effects(1, 0, 0.7) * x[:, others]
    for column in grandchildren:
        x[:, column] += effects(1) * x[:, random.choice(children)]
    order = random.permutation(spec.columns)
    x = x[:, order] * random.lognormal(0, 1, spec.columns)
    return Draw(
        x, y, np.flatnonzero(np.isin(order, parents)), None if spec.classes else signal, site[site < count]
    )
