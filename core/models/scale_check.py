"""Are new samples on the scale that a model was trained on?"""

import numpy as np

from ..arrays import Floats
from .portable import PortableModel


def scale_problem(model: PortableModel, x: Floats) -> str | None:
    """What shows that new samples as a whole are on another scale than the model can take, if
    anything."""
    inputs, ranges = model.inputs, model.ranges
    if ranges is None:
        return None
    exposed = model.depends_on_scale & ~np.isnan(x).all(0)
    wild = model.wild_cells(x)
    # One wild cell among a sample's several is tamed, and says nothing of the file.
    lone = np.bincount(wild.rows, minlength=len(x))[wild.rows] < exposed.sum() / 2
    x = x.copy()
    x[wild.rows[lone], wild.columns[lone]] = np.nan
    other = ranges.on_another_scale(x) & exposed
    if not ranges.are_most(other, exposed):
        return None
    worst = int(np.argmax(np.where(other, ranges.importance, -1)))
    return (
        f"{other.sum():,} of the model's {len(set(inputs.features)):,} feature(s) are on another scale "
        f"than in training. {inputs.features[worst]!r} lay between {ranges.low[worst]:.4g} and "
        f"{ranges.high[worst]:.4g}, and here it lies between {np.nanmin(x[:, worst]):.4g} and "
        f"{np.nanmax(x[:, worst]):.4g}. Are the units the same, and are both logarithms or neither?"
    )
