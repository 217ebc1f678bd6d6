"""The held-out loss by which every side of benchmarks/paths.py is scored. It needs only NumPy."""

import numpy as np


def mean_losses(family, out, y):
    """The mean loss of each fit's outputs, [fits, rows, outputs]. For survival, `y` is [rows, (time,
    event)]."""
    if family == "gaussian":
        return ((out[..., 0] - y) ** 2).mean(1)
    if family == "cox":
        order = np.argsort(-y[:, 0], kind="stable")
        times, events, risks = -y[order, 0], y[order, 1] > 0, out[:, order, 0]
        at_risk = np.logaddexp.accumulate(risks, 1)[:, np.searchsorted(times, times, "right") - 1]
        return (at_risk - risks)[:, events].sum(1) / len(y)
    if family == "binomial":
        return np.logaddexp(0, out[..., 0] * (1 - 2 * y)).mean(1)
    return (np.logaddexp.reduce(out, 2) - out[:, np.arange(len(y)), y]).mean(1)
