"""Are new samples on the scale that a model was trained on?"""

import numpy as np

from ..arrays import Flags, Floats
from ..constants import SLIGHT_IMPORTANCE, UNUSUAL_SHARE
from .portable import PortableModel
from .ranges import LEAST_FOR_A_COLUMN, Ranges

#: The probability that a few ordinary samples seem shifted, if all of the model's features move as one.
FALSE_ALARM = 0.005


def scale_problem(model: PortableModel, x: Floats) -> str | None:
    """What shows that new samples are on another scale than the model can take, if anything."""
    inputs, ranges = model.inputs, model.ranges
    if ranges is None:
        return None
    zeros = _zeros(ranges, x) & model.depends_on_scale
    x = np.where(model.depends_on_scale, x, np.nan)
    other = _most_features(model, ranges, x) | _one_feature(ranges, x) | _shift(ranges, x) | zeros
    if not other.any():
        return None
    worst = int(np.argmax(np.where(other, ranges.importance, -1)))
    return (
        f"{other.sum():,} of the model's {len(set(inputs.features)):,} feature(s) are on another scale "
        f"than in training. {inputs.features[worst]!r} lay between {ranges.low[worst]:.4g} and "
        f"{ranges.high[worst]:.4g}, and here it lies between {np.nanmin(x[:, worst]):.4g} and "
        f"{np.nanmax(x[:, worst]):.4g}. Are the units the same, and are both logarithms or neither?"
    )


def _most_features(model: PortableModel, ranges: Ranges, x: Floats) -> Flags:
    """The columns that are out of range or have another spread, if they are most of the model."""
    known, wild = _known(x), model.wild_cells(x)
    # One wild cell among a sample's several is tamed, and says nothing of the file.
    lone = np.bincount(wild.rows, minlength=len(x))[wild.rows] < known.sum() / 2
    x = x.copy()
    x[wild.rows[lone], wild.columns[lone]] = np.nan
    other = ranges.on_another_scale(x)
    return np.asarray(other & ranges.are_most(other, known))


def _one_feature(ranges: Ranges, x: Floats) -> Flags:
    """The columns that are plainly in other units, as an age in months is, if they matter to the model."""
    other = ranges.in_other_units(x)
    return np.asarray(other & (ranges.importance[other].sum() > SLIGHT_IMPORTANCE * ranges.importance.sum()))


def _shift(ranges: Ranges, x: Floats) -> Flags:
    """The columns that are too high, if most of the file's values are; or the same for too low.

    Another base of the logarithm, or another unit before it, moves all features one way, though each may
    stay within its training range. Zeros are the same in every unit, and do not count.
    """
    if ranges.usual is not None:
        judged = (np.abs(x) > 0) & ~np.isnan(ranges.usual[0])
        rows = judged.any(1).sum()
        for beyond in (judged & (x < ranges.usual[0]), judged & (x > ranges.usual[1])):
            share = beyond.sum() / max(judged.sum(), 1)
            # A sample's features may move together, so each row is one trial.
            if share > 0.5 and _chance_of(share, rows) < FALSE_ALARM:
                return np.asarray(2 * beyond.sum(0) > judged.sum(0))
    return np.zeros(x.shape[1], dtype=bool)


def _chance_of(share: float, trials: int) -> float:
    """The binomial probability that at least this share of ordinary values is unusual."""
    from scipy.special import betainc

    return float(betainc(share * trials, (1 - share) * trials + 1, UNUSUAL_SHARE))


def _zeros(ranges: Ranges, x: Floats) -> Flags:
    """All columns, if the file has nothing but zeros.

    Rows of zeros are ordinary among counts, and one such row is the average sample of centred features.
    """
    known = _known(x)
    is_odd = (ranges.low > 0) | ((ranges.low < 0) & (len(x) >= LEAST_FOR_A_COLUMN))
    return np.asarray(known & (not np.nan_to_num(x).any() and ranges.are_most(known & is_odd, known)))


def _known(x: Floats) -> Flags:
    """The columns that have a value."""
    return np.asarray(~np.isnan(x).all(0))
