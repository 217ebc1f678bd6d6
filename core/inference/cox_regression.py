"""Unpenalised Cox regressions on a few columns, with standard errors."""

import numpy as np
import torch

from ..arrays import Floats
from ..families.cox import Cox
from ..families.family import Outcomes

NEWTON_STEPS = 8
PROBE = 1e-5  # of a coefficient, over which the Hessian is measured
#: The precision of a very wide prior on each coefficient, which keeps it finite where a feature orders the
#: events.
PRIOR = 0.01


def log_hazard_ratios(x: Floats, y: Outcomes) -> tuple[Floats, Floats]:
    """The coefficients and their variances, [fits, columns], for standardised `x`, [fits, rows, columns]."""
    family, features = Cox(), torch.from_numpy(np.ascontiguousarray(x))
    targets = torch.from_numpy(family.targets(y, standardise=False)[0])
    unit = torch.eye(x.shape[2], dtype=torch.float64)
    weights, probes = features.new_zeros(len(x), 1, len(unit)), PROBE * torch.cat([0 * unit[:1], unit])
    for _ in range(NEWTON_STEPS):
        points = weights + probes  # the present weights, and then each of them moved a little
        gradients = (
            family.gradient((points @ features.mT)[..., None], targets)[..., 0] @ features + PRIOR * points
        )
        covariance = torch.linalg.inv((gradients[:, 1:] - gradients[:, :1]) / PROBE)
        step = gradients[:, :1] @ covariance
        weights = weights - step / step.abs().amax(2, keepdim=True).clamp_min(1)
    return weights[:, 0].numpy(), covariance.diagonal(dim1=1, dim2=2).numpy()
