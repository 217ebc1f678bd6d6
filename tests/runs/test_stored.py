"""Runs that a release stored must open, whole, in every later one. Never write these files again."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sparsinv.runs.read import Run
from sparsinv.spec.load import Draft

STORED = Path(__file__).parents[1] / "stored"


@pytest.mark.parametrize(
    "folder", sorted(STORED.glob("*/*")), ids=lambda path: f"{path.parent.name}/{path.name}"
)
def test_a_stored_run_predicts_and_reports_as_it_did(cli, folder):
    shutil.copytree(folder, "old")
    cli("predict", "old/run", next(Path("old").glob("new.*")), "--out", "now.csv")
    now, then = pd.read_csv("now.csv"), pd.read_csv("old/predicted.csv")
    pd.testing.assert_frame_equal(now, then, atol=1e-6)
    run = Run(Path("old/run"))
    run.check_whole()
    assert run.own_scores["n_selected"].mean == np.mean(
        pd.read_csv("old/run/metrics.csv")
        .query(f"metric == 'n_selected' and model == '{run.about.model}'")
        .value
    )
    assert run.support[0]["feature"] in cli("report", "old/run").stdout
    assert Draft.read("old/run/spec.yaml").spec().model.kind == run.about.model
