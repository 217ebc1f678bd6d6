"""The linear fit on the features that the invariant search has found."""

import warnings

import numpy as np
from scipy.special import softmax
from torch import Tensor

from ...arrays import Floats
from ...constants import FINAL_TOLERANCE
from ...penalties.penalty import Strengths
from ...preprocess.design import Design
from ..linear.problem import Optimum, Problem
from ..linear.solve import solve
from ..results import HistoryPoint, Stop

MOST_STEPS = 5000  # of the logistic fit


def common_fit(design: Design, columns: Tensor) -> Optimum:
    """Fit coefficients on `columns` that the environments share, with an intercept for each environment.

    The result has the one intercept that is right on average, for use in a new environment.
    """
    if not len(columns):
        return Optimum.without_features(design)
    if design.family.relative:
        # The partial likelihood has no intercepts. The prior is that of `_logistic`.
        ridge = Strengths(l2=float(design.sd[columns].square().mean()) / len(design))
        return solve([Problem(design.only(columns), ridge, FINAL_TOLERANCE)])[0]
    mean, sd, y, row_weights, raw = (
        each.double().cpu().numpy()
        for each in (
            design.mean[columns],
            design.sd[columns],
            design.y,
            design.weights,
            design.features(columns),
        )
    )
    x = (raw - mean) / sd
    sites = np.eye(design.sites.max() + 1)[design.sites]
    if not design.family.categorical:
        weights = _least_squares(x, y, sites)
        intercept, converged = y.mean(0), True
    else:
        weights, intercept, converged = _logistic(x, y, sites, row_weights)
    out = design.y.new_tensor(x @ weights + intercept)
    loss = float(design.weights @ design.family.loss(out, design.y)) / len(design)
    weights = weights / sd[:, None]
    intercept = intercept - mean @ weights
    stop = Stop.CONVERGED if converged else Stop.LIMIT
    history = (HistoryPoint(0, loss, len(columns)),)
    return Optimum(columns, out.new_tensor(weights), out.new_tensor(intercept), stop, history)


def _least_squares(x: Floats, y: Floats, sites: Floats) -> Floats:
    """The coefficients of least squares, with each environment weighted by its precision.

    An environment's noise variance is shrunk towards the pooled one, which counts as ten rows.
    """
    inputs, roots = np.column_stack([x, sites]), np.ones((len(y), 1))
    for _ in range(2):
        weights = np.linalg.lstsq(inputs * roots, y * roots, rcond=1e-6)[0]
        squares = (y - inputs @ weights) ** 2 + 1e-20
        variances = (sites.T @ squares + 10 * squares.mean()) / (sites.sum(0)[:, None] + 10)
        roots = sites @ (variances / squares.mean()) ** -0.5
    return np.asarray(weights[: x.shape[1]], dtype=np.float64)


def _logistic(x: Floats, y: Floats, sites: Floats, row_weights: Floats) -> tuple[Floats, Floats, bool]:
    """The coefficients and the intercept of a logistic regression, and whether both converged.

    Each coefficient has a normal prior of sd 1 for each sd of its feature, which keeps it finite.
    """
    from sklearn.linear_model import LogisticRegression

    targets = np.column_stack([1 - y, y]) if y.shape[1] == 1 else y
    with warnings.catch_warnings(action="ignore"):
        model = LogisticRegression(max_iter=MOST_STEPS, tol=1e-6).fit(
            np.column_stack([x, 5 * sites]), targets.argmax(1), row_weights
        )
    weights = np.zeros((x.shape[1], targets.shape[1]))
    weights[:, model.classes_[-len(model.coef_) :]] = model.coef_[:, : x.shape[1]].T
    # Iterative scaling moves the intercept until each class is predicted as often as it occurs.
    intercept, wanted = np.zeros(targets.shape[1]), row_weights @ targets + 1e-6
    for _ in range(MOST_STEPS):
        step = np.log(wanted / (row_weights @ softmax(x @ weights + intercept, axis=1) + 1e-12))
        intercept += step
        if settled := bool(np.ptp(step) < 1e-6):
            break
    converged = settled and bool(model.n_iter_.max() < MOST_STEPS)
    if y.shape[1] == 1:
        return weights[:, 1:], intercept[1:] - intercept[0], converged
    return weights, intercept, converged
