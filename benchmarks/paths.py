"""`make bench`: tuned linear paths, and whole capped runs, beside the fastest peer, as Markdown tables.

Every side has one thread, the same rows and the same five inner folds. Times are CPU seconds, without imports
and compiling.
"""

import json
import shutil
import subprocess
import sys
import time
import warnings
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory

import numpy as np
import sites
import torch
from path_losses import mean_losses
from path_problems import PROBLEMS, study
from studies import heading, line, trained

import sparsinv
from sparsinv.estimators.base import FitWarning
from sparsinv.evaluation.splits import Fold
from sparsinv.evaluation.tuning import Task, tune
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
    return Preprocessor(problem.dataset(), torch.device("cpu"), Pipeline(scale="none")).for_model(
        "none", None, 0.0
    )


def tuning_seconds(problem):
    """Of the inner folds and the last fit, from the raw arrays on. That is all that a peer does."""
    rows = np.flatnonzero(problem.folds >= 0)
    started = time.process_time()
    preprocessor, folds = preprocessor_of(problem), problem.folds[rows]
    inner = [Fold(str(at), rows[folds != at], rows[folds == at]) for at in range(5)]
    tune(
        LinearElasticNet(ElasticNet(l2=0)),
        [preprocessor],
        [Task(rows, (0, 0))],
        lambda *_: inner,
        lambda share: None,
    )
    return time.process_time() - started


def estimated(problem):
    """The seconds of an estimator's whole `fit`, which also checks the data, and its held-out loss."""
    train, kind = (
        problem.folds >= 0,
        {"gaussian": "Regressor", "cox": "Survival"}.get(problem.family, "Classifier"),
    )
    x, y = problem.x[train], problem.dataset().y[train]
    groups = problem.groups and {name: columns.tolist() for name, columns in problem.groups.items()}
    model = getattr(sparsinv, f"ElasticNetILC{kind}")(l2=0, groups=groups, scale="none", inner_folds=5)
    started = time.process_time()
    model.fit(x, y[["event", "time"]] if kind == "Survival" else y)
    seconds, held_out = time.process_time() - started, problem.x[~train]
    if kind != "Classifier":
        out = model.predict(held_out)[:, None]
    else:
        out = np.log(model.predict_proba(held_out).clip(1e-300))
        out = np.diff(out) if problem.family == "binomial" else out
    return seconds, float(mean_losses(problem.family, out[None], problem.y[~train])[0])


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


def summary(ratios, worst):
    return f"{geometric_mean(ratios):.1f}×; {worst(ratios):.1f}×"


def table(name, process):
    times = "tuning, s", "whole fit, s", "fastest peer", "its time, s"
    heading(f"{name}: data", "size", *times, "ratio: tuning", "ratio: whole fit", "loss", "its loss")
    ratios = []
    for title, load in PROBLEMS[name].items():
        problem = load()
        tuning, (whole, loss) = (min(work(problem) for _ in range(3)) for work in (tuning_seconds, estimated))
        peer, theirs, their_loss = fastest_peer(problem, PEERS[name], process, PATIENCE * tuning)
        ratios.append((theirs / tuning, theirs / whole))
        size = "{:,} × {:,}".format(*problem.x.shape)
        line(
            title,
            size,
            tuning,
            whole,
            peer,
            theirs,
            *(f"{each:.1f}×" for each in ratios[-1]),
            loss,
            their_loss,
        )
    line(
        "geometric mean; worst", *[""] * 5, *(summary(own, min) for own in zip(*ratios, strict=True)), "", ""
    )


def capped(process):
    """A default run with a cap, beside one tuned adelie lasso for each cohort and one for the final fit."""
    heading(
        "capped: data",
        "fits",
        "the model, s",
        "the run, s",
        "adelie, s",
        "the model ÷ adelie",
        "the run ÷ adelie",
    )
    ratios = []
    for name in (*sites.STUDIES, "abide_age"):
        model = {"kind": "elastic_net", "max_features": 30}
        runs = [trained(data=sites.source(name), model=model, baselines=["lasso"]) for _ in range(2)]
        own, whole = (min(run.about.seconds[part] for run in runs) for part in ("model", "total"))
        fits = 1 + len(np.unique(sites.dataset(name).environments))
        theirs = fits * fastest_peer(study(name), ["adelie"], process, np.inf)[1]
        ratios.append((own / theirs, whole / theirs))
        line(name, fits, own, whole, theirs, *(f"{each:.1f}×" for each in ratios[-1]))
    line("geometric mean; worst", *[""] * 4, *(summary(own, max) for own in zip(*ratios, strict=True)))


if __name__ == "__main__":
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", FitWarning)
    pipes = partial(subprocess.Popen, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    with pipes([PEER_PYTHON, HERE / "path_peers.py"]) as peers:
        for case in sys.argv[1:] or [*PROBLEMS, "capped"]:
            capped(peers) if case == "capped" else table(case, peers)
