"""Would the same features be picked again? Agreement between the supports of several fits."""

from collections.abc import Sequence

import numpy as np

#: For each output, the columns whose weights are nonzero. A network has one set for all its outputs.
Pattern = Sequence[frozenset[int]]


def agreement(a: Pattern, b: Pattern) -> tuple[float, float]:
    """|A ∩ B|/max(|A|, |B|) and Jaccard's |A ∩ B|/|A ∪ B|, each averaged over the outputs.

    Two empty sets agree on nothing: such an output is passed over, and with no other the result is NaN.
    """
    pairs = [
        (len(first & second) / max(len(first), len(second)), len(first & second) / len(first | second))
        for first, second in zip(a, b, strict=True)
        if first or second
    ]
    overlap, jaccard = np.mean(pairs, axis=0) if pairs else (np.nan, np.nan)
    return float(overlap), float(jaccard)


def nogueira(patterns: Sequence[Pattern], features: int) -> float:
    """The stability index Φ of M supports (Nogueira, Sechidis and Brown 2018).

    Φ = 1 − [M/(M−1)]·meanⱼ fⱼ(1−fⱼ) / [(k/p)(1−k/p)], where a share fⱼ of the supports hold feature j, and
    they hold k of the p features on average. It is 1 for identical supports and 0 for random ones of any
    size, and NaN if all are empty or all are full.
    """
    count = len(patterns)
    picks = np.array(
        [column for pattern in patterns for column in frozenset().union(*pattern)], dtype=np.int64
    )
    if count < 2 or len(picks) in (0, count * features):
        return float("nan")
    rates = np.bincount(picks) / count
    share = rates.sum() / features
    return float(1 - count / (count - 1) * (rates * (1 - rates)).sum() / features / (share * (1 - share)))
