"""The Python peers of benchmarks/paths.py. This file runs in their own environment, without sparsinv.

Each line of its input names a problem's file, a peer and the most seconds to give it. Each line of its output
has the peer's CPU seconds and held-out loss, or is `null` if the peer was too slow, failed or has no such
fit.
"""

import json
import sys
import time
import warnings
from functools import partial

import adelie
import numpy as np
from path_losses import mean_losses
from skglm import datafits, penalties, solvers
from sksurv.linear_model import CoxnetSurvivalAnalysis
from sksurv.util import Surv

TOLERANCE = 1e-5  # their defaults of 1e-7 take longer, for the same held-out loss
SKGLM_TOLERANCE = 0.01  # of the penalty, which is sparsinv's own condition on inner folds


def by_adelie(family, x, y, starts, path, early_exit=True):
    if family == "cox":
        glm = adelie.glm.cox(np.zeros(len(y)) - 1, y[:, 0].copy(), y[:, 1].copy())
    elif family == "multinomial":
        glm = adelie.glm.multinomial(np.eye(y.max() + 1)[y])
    else:
        glm = getattr(adelie.glm, family)(y.astype(float))
    state = adelie.grpnet(
        x,
        glm,
        groups=None if len(starts) > x.shape[1] else starts[:-1],
        lmda_path=path,
        intercept=family != "cox",
        tol=TOLERANCE,
        irls_tol=TOLERANCE,
        early_exit=early_exit,
        progress_bar=False,
    )
    for weights, intercept in zip(state.betas, state.intercepts, strict=True):
        yield weights.toarray().reshape(x.shape[1], -1), intercept


def by_scikit_survival(family, x, y, starts, path):
    if family == "cox" and len(starts) > x.shape[1]:
        model = CoxnetSurvivalAnalysis(alphas=path, l1_ratio=1.0, tol=TOLERANCE, copy_X=False)
        for weights in model.fit(x, Surv.from_arrays(y[:, 1] > 0, y[:, 0])).coef_.T:
            yield weights[:, None], 0.0


def by_skglm(family, x, y, starts, path):
    members = starts.astype(np.int32), np.arange(x.shape[1], dtype=np.int32)
    grouped, intercept = len(starts) <= x.shape[1], family != "cox"
    if family == "cox" and not grouped:
        datafit, solver = datafits.Cox(use_efron=True), solvers.ProxNewton
    elif family == "gaussian" and grouped:
        datafit, solver = datafits.QuadraticGroup(*members), solvers.GroupBCD
    elif family == "binomial" and grouped:
        datafit, solver, y = datafits.LogisticGroup(*members), solvers.GroupProxNewton, 2.0 * y - 1
    else:
        return
    weights, out = np.zeros(x.shape[1] + intercept), np.zeros(len(x))
    for strength in path:
        if grouped:
            penalty = penalties.WeightedGroupL2(strength, np.sqrt(np.diff(starts)), *members)
        else:
            penalty = penalties.L1(strength)
        own = solver(tol=SKGLM_TOLERANCE * strength, fit_intercept=intercept)
        weights = own.solve(x, y, datafit, penalty, weights, out)[0]
        yield weights[: x.shape[1], None].copy(), weights[-1] * intercept


PEERS = {"adelie": by_adelie, "scikit-survival": by_scikit_survival, "skglm": by_skglm}


def tuned(peer, problem, patience):
    """The CPU seconds of five inner folds and a fit at the best penalty, that fit's held-out loss, and
    whether the peer had ended a path before the best penalty."""
    family, path, starts = str(problem["family"]), problem["path"], problem["starts"]
    by_column, y, folds = np.ascontiguousarray(problem["x"].T), problem["y"], problem["folds"]
    started = time.process_time()

    def losses(fold, strengths):
        train, held, outputs = (folds >= 0) & (folds != fold), np.flatnonzero(folds == fold), []
        for weights, intercept in peer(family, by_column.compress(train, 1).T, y[train], starts, strengths):
            if time.process_time() - started > patience:
                raise TimeoutError
            used = np.flatnonzero(weights.any(1))
            outputs.append(by_column[used][:, held].T @ weights[used] + intercept)
        if not outputs:
            raise NotImplementedError
        return mean_losses(family, np.array(outputs), y[held])

    inner = [losses(fold, path) for fold in range(folds.max() + 1)]
    best = np.mean([np.pad(each, (0, len(path) - len(each)), "edge") for each in inner], 0).argmin()
    loss = losses(-1, path[: best + 1])[-1]
    return time.process_time() - started, float(loss), bool(best >= min(map(len, inner)))


def measured(peer, problem, patience):
    """The least time of up to three, after a small problem that leaves nothing to compile."""
    try:
        starts = problem["starts"][:4]
        small = {"x": problem["x"][:, : starts[-1]], "starts": starts, "path": problem["path"][[0, 15]]}
        tuned(peer, problem | small, np.inf)
        runs = [tuned(peer, problem, patience)]
        if peer is by_adelie and runs[0][2]:
            # It ends a path once 90% of the deviance is explained, and here that was too soon.
            return measured(partial(by_adelie, early_exit=False), problem, patience)
        while len(runs) < 3 and runs[0][0] < 0.5:
            runs.append(tuned(peer, problem, np.inf))
    except (TimeoutError, NotImplementedError, ArithmeticError):
        return None
    return min(runs)[:2]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for line in sys.stdin:
        file, peer, patience = json.loads(line)
        print(json.dumps(measured(PEERS[peer], dict(np.load(file)), patience)), flush=True)
