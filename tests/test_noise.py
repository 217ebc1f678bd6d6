"""Noise scores at chance. `make noise` runs the whole matrix, of which this is a sample."""

from pathlib import Path

import nibabel
import noise
import numpy as np
import pytest
from helpers import mean
from scipy.ndimage import gaussian_filter1d

CELLS = noise.cells()
# One cell for each fit, with every value of the other factors among them.
SAMPLE = [
    ("elastic_net", 5, 1, "per_environment", "kfold"),
    ("masked", 5, 2, "plain", "leave_one_environment_out"),
    ("spinn", 0, 2, "rank", "kfold"),
    ("sier_net", 5, 1, "rank", "column"),
    ("easier_net", 0, 2, "log", "test"),
    ("invariant_search", 5, 2, "per_environment", "holdout"),
    ("lasso", 5, 2, "log", "per_environment"),
    ("ridge", 5, 1, "rank", "kfold"),
    ("additive", 0, 2, "plain", "column"),
    ("forest", 0, 2, "per_environment", "test"),
    ("boosting", 5, 1, "rank", "test"),
]


@pytest.mark.parametrize("cell", SAMPLE, ids=lambda cell: "-".join(map(str, cell)))
def test_noise_scores_at_chance(cell):
    run = noise.table_run(Path.cwd(), CELLS.index(cell), *cell, test_rows=600)
    assert abs(noise.auc(run, cell[0]) - 0.5) < 0.2
    assert run.about.verdicts["chance"] != "better"


@pytest.mark.parametrize("preprocessing", ["rank", "per_environment"])
@pytest.mark.parametrize("folds", ["kfold", "holdout", "column"])
def test_folds_that_divide_small_cohorts_do_not_leak(preprocessing, folds):
    """Were each cohort scaled as a whole, the AUC would be over 0.8."""
    ridge = {"kind": "elastic_net", "l1": 0, "l2": 1}
    runs = [
        noise.table_run(Path.cwd(), seed, ridge, 10, 1, preprocessing, folds, columns=1000) for seed in (0, 1)
    ]
    assert abs(np.mean([noise.auc(run, "model") for run in runs]) - 0.5) < 0.13


@pytest.mark.parametrize(("runs", "group"), [(20, None), (20, "none"), (1, None)])
def test_noise_in_cleaned_runs_scores_at_chance(runs, group):
    assert abs(noise.auc(noise.image_run(Path.cwd(), 0, "ridge", runs, group), "ridge") - 0.5) < 0.13


@pytest.mark.parametrize("scenario", ["noise, 10 subjects of 10 rows", "5 sites, divided by the folds"])
def test_noise_and_site_effects_are_seldom_called_better_than_chance(scenario):
    assert noise.false_verdicts(Path.cwd(), scenario, 20) <= 0.05


def test_slow_noise_in_the_blocks_of_one_run_scores_at_chance(train):
    values = gaussian_filter1d(np.random.default_rng(0).normal(size=(8, 8, 8, 240)), 1.5)
    image = nibabel.Nifti1Image(values.astype(np.float32), np.eye(4))
    image.header.set_xyzt_units("mm", "sec")
    image.to_filename("bold.nii")
    Path("labels.csv").write_text("y\n" + "".join(f"{'ab'[volume // 10 % 2]}\n" for volume in range(240)))
    data = {"kind": "nifti", "path": "bold.nii", "labels": "labels.csv", "target": "y"}
    assert mean(train(data=data), "auc") < 0.65 and "24 blocks" in train.result.stderr
    assert mean(train(data=data | {"group": "none"}), "auc") > 0.8
