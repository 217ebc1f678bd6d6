"""`make bench`: tuned linear paths beside the fastest of their peers, as Markdown tables.

Every side has one thread, the same rows and the same five
inner folds. Times are CPU seconds, without imports and compiling.
"""

import json
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory

import numpy as np
import torch
from path_losses import mean_losses
from path_problems import PROBLEMS
from studies import heading, line

from sparsinv.data.dataset import Dataset
from sparsinv.evaluation.splits import Fold
from sparsinv.evaluation.tuning import Task, tune
from sparsinv.families.cox import survival_outcomes
from sparsinv.methods.linear_path import LinearElasticNet
from sparsinv.preprocess.pipeline import Pipeline
from sparsinv.preprocess.preprocessor import Preprocessor
from sparsinv.spec.model import ElasticNet

HERE = Path(__file__).parent
PEER_PYTHON = HERE.parent / ".venv-peers/bin/python"
PEERS = {
    "cox": ["adelie", "scikit-survival", "skglm"],
    "groups": ["adelie", "skglm"],
    "lasso": ["adelie", *(["glmnet"] if shutil.which("Rscript") else [])],
}
#: The peers' path, as shares of the penalty at which the first feature enters.
PATH = np.geomspace(1, 0.01, 32)
PATIENCE = 15  # a peer is stopped once it has taken this many times as long as sparsinv


def preprocessor_of(problem):
    y, keys = problem.y, {"feature_groups": problem.groups or {}}
    if problem.family == "cox":
        y, keys["task"] = survival_outcomes(y[:, 0], y[:, 1] > 0), "survival"
    elif problem.family != "gaussian":
        keys["classes"] = [str(label) for label in range(y.max() + 1)]
    data = Dataset(problem.x, y, problem.features, [], **keys)
    return Preprocessor(data, torch.device("cpu"), Pipeline(scale="none")).for_model("none", None, 0.0)


def tuned(problem):
    """The CPU seconds of sparsinv's own tuning and final fit, from the raw arrays on, and the held-out
    loss."""
    folds, rows = problem.folds, np.flatnonzero(problem.folds >= 0)
    inner = [Fold(str(at), rows[folds[rows] != at], rows[folds[rows] == at]) for at in range(5)]
    started = time.process_time()
    method, task = LinearElasticNet(ElasticNet(l2=0)), Task(rows, (0, 0))
    (result,) = tune(method, [preprocessor_of(problem)], [task], lambda *_: inner, lambda share: None)
    seconds = time.process_time() - started
    weights, intercept = (each.numpy() for each in result.fit.coefficients())
    out = problem.x[folds < 0][:, result.fit.support.numpy()] @ weights + intercept
    return seconds, float(mean_losses(problem.family, out[None], problem.y[folds < 0])[0])


def for_peers(problem):
    """Their arrays. A feature that is in several groups has a column for each."""
    design = preprocessor_of(problem)(np.flatnonzero(problem.folds >= 0))
    x, sizes = problem.x, np.ones(problem.x.shape[1], np.int64)
    if design.groups is not None:
        x, sizes = x[:, design.groups.columns.numpy()], design.groups.sizes.numpy()
    top = design.max_l1 / (2 if problem.family == "gaussian" else 1)  # their squared error has a ½
    starts = np.append(0, sizes.cumsum())
    return {"x": x, "y": problem.y, "folds": problem.folds, "starts": starts, "path": top * PATH}


def by_glmnet(problem, arrays, scratch):
    for name, values in arrays.items():
        values.astype(np.float64).tofile(scratch / name)
    command = ["Rscript", HERE / "path_glmnet.R", problem.family, scratch]
    seconds = float(subprocess.run(command, capture_output=True, check=True).stdout)
    held = problem.y[problem.folds < 0]
    out = np.fromfile(scratch / "out").reshape(-1, len(held)).T
    return seconds, float(mean_losses(problem.family, out[None], held)[0])


def fastest_peer(problem, peers, process, patience):
    """Its name, its seconds and its loss. A Python peer is stopped once it is slower than the best so far."""
    best, arrays = ("all stopped", patience, np.nan), for_peers(problem)
    with TemporaryDirectory() as scratch:
        np.savez(file := Path(scratch, "problem.npz"), family=problem.family, **arrays)
        for peer in peers:
            if peer == "glmnet":
                result = by_glmnet(problem, arrays, Path(scratch))
            else:
                print(json.dumps([str(file), peer, best[1]]), file=process.stdin, flush=True)
                result = json.loads(process.stdout.readline())
            if result and result[0] < best[1]:
                best = (peer, *result)
    return best


def table(name, process):
    heading(
        f"{name}: data", "size", "sparsinv, s", "fastest peer", "its time, s", "ratio", "loss", "its loss"
    )
    ratios = []
    for title, load in PROBLEMS[name].items():
        problem = load()
        seconds, loss = min(tuned(problem) for _ in range(3))
        peer, their_seconds, their_loss = fastest_peer(problem, PEERS[name], process, PATIENCE * seconds)
        ratios.append(their_seconds / seconds)
        size = "{:,} × {:,}".format(*problem.x.shape)
        line(title, size, seconds, peer, their_seconds, f"{ratios[-1]:.1f}×", loss, their_loss)
    line(
        "geometric mean; worst", "", "", "", "", f"{geometric_mean(ratios):.1f}×; {min(ratios):.1f}×", "", ""
    )


if __name__ == "__main__":
    torch.set_num_threads(1)
    pipes = partial(subprocess.Popen, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    with pipes([PEER_PYTHON, HERE / "path_peers.py"]) as peers:
        for case in sys.argv[1:] or PROBLEMS:
            table(case, peers)
