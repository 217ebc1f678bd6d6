"""`make fmri`: the tables on images in docs/results.md and docs/performance.md.

Name cases to run only those.
"""

import os
import subprocess
import time
import warnings
from contextlib import suppress
from statistics import fmean
from tempfile import TemporaryDirectory

import psutil
from harness import COMMAND, data_folder
from studies import heading, line, main, trained

from sparsinv.spec.load import Draft

SMALL = {
    "kind": "synthetic",
    "generator": "stop_signal",
    "shape": [26, 31, 26],
    "volumes": 3000,
    "signal": 0.8,
    "artefact": 1.2,
}
THIRD = {"held_out": [3], "groups_may_span": True}


def _slice():
    files = {"path": "bold.nii.gz", "labels": "attributes_literal.txt", "mask": "mask.nii.gz"}
    settings = [f"data.{key}={data_folder() / 'fmri/haxby_slice' / name}" for key, name in files.items()]
    return Draft.read("haxby", settings).spec()


def _haxby_line(label, spec, **changes):
    run = trained(**spec.model_dump() | changes)
    scores = run.own_scores
    line(
        label,
        scores["accuracy"].mean,
        scores["accuracy"].error,
        round(scores["n_selected"].mean),
        round(run.about.seconds["total"], 1),
    )


def decoder():
    """nilearn's ℓ₁ logistic decoder on the same volumes and folds, and then the shipped spec."""
    import nibabel
    import numpy as np
    from nilearn.decoding import Decoder
    from sklearn.model_selection import LeaveOneGroupOut

    from sparsinv.data.load import load

    heading("fit", "accuracy", "±", "voxels", "seconds")
    spec = _slice()
    data = load(spec)
    volumes = np.zeros((*data.grid.shape, len(data.y)), np.float32)
    volumes[tuple(data.grid.indices().T)] = data.x.T
    scores, sizes, started = [], [], time.perf_counter()
    for train, test in LeaveOneGroupOut().split(data.y, groups=data.groups):
        images = [nibabel.Nifti1Image(volumes[..., rows], data.grid.affine) for rows in (train, test)]
        with warnings.catch_warnings(action="ignore"):
            model = Decoder(
                "logistic_l1",
                mask=spec.data.mask,
                cv=3,
                standardize=False,
                screening_percentile=100,
                scoring="accuracy",
            )
            model.fit(images[0], data.y[train])
            scores.append(np.mean(model.predict(images[1]).astype(int) == data.y[test]))
        sizes.append(model.coef_.any(0).sum())
    line(
        "nilearn",
        fmean(scores),
        np.std(scores, ddof=1) / len(scores) ** 0.5,
        round(fmean(sizes)),
        round(time.perf_counter() - started, 1),
    )
    _haxby_line("haxby", spec)


def haxby():
    heading("fit", "accuracy", "±", "voxels", "seconds")
    spec, root = _slice(), data_folder() / "fmri/haxby_runs"
    for most in (100, 50):
        _haxby_line(f"at most {most}", spec, model=spec.model.model_dump() | {"max_features": most})
    _haxby_line("lasso", spec, model={"kind": "elastic_net", "l2": 0})
    source = {
        "kind": "bids",
        "path": root,
        "target": "trial_type",
        "environment": "run",
        "entities": {"acq": "1slice"},
    }
    for lag in (0, 4, None):
        _haxby_line(
            f"BIDS, lag {lag}", spec, data=source | {"mask": root / "masks/1slice_brain.nii.gz", "lag": lag}
        )


def simulation():
    heading("fit", "balanced accuracy", "voxels", "Dice", "seconds")
    paper = {"kind": "elastic_net", "hidden": [16], "l1": 0.03, "l2": 0.001, "epochs": 30, "batch_size": 128}
    models = {
        "the paper's network": paper,
        "masked by sample, τ = 0.15": paper | {"ilc": {"threshold": 0.15, "over": "sample"}},
        "masked by session, τ = 1": paper | {"ilc": {"threshold": 1}},
        "lasso": {"kind": "elastic_net", "l2": 0},
        **{kind: {"kind": kind} for kind in ("invariant_search", "elastic_net", "spinn")},
        **{kind: {"kind": kind, "layers": 2, "width": 16} for kind in ("sier_net", "easier_net")},
    }
    for label, model in models.items():
        run = trained(data=SMALL, model=model | {"class_weight": "balanced"}, evaluation=THIRD, seed=1)
        scores = {name: each.mean for name, each in run.own_scores.items()}
        line(
            label,
            scores["balanced_accuracy"],
            round(scores["n_selected"]),
            scores["support_dice"],
            round(run.about.seconds["total"]),
        )


def _watched(label, *settings):
    """The whole command with an empty cache, and its peak of memory that is not file cache (Linux)."""
    with TemporaryDirectory() as scratch:
        command = [
            COMMAND,
            "train",
            "stop_signal",
            "--out",
            f"{scratch}/run",
            *(f"--set={each}" for each in settings),
        ]
        started, peak = time.perf_counter(), 0
        process = psutil.Popen(
            command, env=os.environ | {"SPARSINV_CACHE": scratch}, stdout=subprocess.PIPE, text=True
        )
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, (memory := process.memory_info()).rss - memory.shared)
            time.sleep(0.05)
        print(process.stdout.read().split("The final fit")[0])
    line(label, "failed" if process.returncode else round(time.perf_counter() - started), round(peak / 2**20))


def paper():
    heading("volumes", "seconds", "MiB")
    _watched("10,590")


def larger_than_memory():
    heading("volumes", "seconds", "MiB")
    _watched("38,700, one fit of 2 epochs", "data.volumes=38700", "model.epochs=2", "evaluation={kind: none}")


if __name__ == "__main__":
    main(decoder, haxby, simulation, paper, larger_than_memory)
