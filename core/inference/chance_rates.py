"""How many useless features stability selection finds by chance, and the rate that keeps them few.

A useless feature has a standard normal association z with the outcome in all the rows. In a random half it
has (z + e)/√2, where e is standard normal too, and the half votes for it if that is among the strongest. So a
feature is voted for often only if z itself is far out, and the normal tail says how many such features there
are.
"""

import numpy as np
from scipy.special import bdtrc, ndtr, ndtri

from ..arrays import Floats
from ..constants import LEAST_RATE, LEAST_SPARE_VOTES

ASSOCIATIONS, STEP = np.linspace(0, 9, 901, retstep=True)


def expected_false(features: int, votes: float, halves: int) -> Floats:
    """For each k from 1 to `halves`, the expected number of useless features that k or more halves vote for.

    Each half gives `votes` to the useless features, of which there are at most `features`.
    """
    bar = -(2**0.5) * ndtri(min(votes / features, 1) / 2)
    rates = np.minimum(ndtr(ASSOCIATIONS - bar) + ndtr(-ASSOCIATIONS - bar), 1)
    shares = 2 * np.diff(ndtr(np.append(0, ASSOCIATIONS + STEP / 2)))
    return np.asarray(features * bdtrc(np.arange(halves)[:, None], halves, rates) @ shares)


def threshold(rates: Floats, features: int, halves: int, allowed: float) -> tuple[float, float]:
    """The least rate at which at most `allowed` false clusters are expected, and their expected number.

    The votes that go to stable clusters are not left for useless ones, which lowers the threshold again. If
    even a vote from every half is not enough, the threshold is infinite.
    """
    candidates, found = np.arange(1, halves + 1) / halves, (np.inf, 0.0)
    while True:
        spare = max(rates[rates < found[0] - 1e-9].sum(), LEAST_SPARE_VOTES * rates.sum(), 1e-9)
        expected = expected_false(features, spare, halves)
        enough = np.flatnonzero((expected <= allowed) & (candidates >= LEAST_RATE))
        if not len(enough) or candidates[enough[0]] >= found[0]:
            return found
        found = float(candidates[enough[0]]), float(expected[enough[0]])
