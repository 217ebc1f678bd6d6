"""BIDS and fMRIPrep trees."""

import json
import shutil
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import pytest
import yaml
from helpers import mean, table

from sparsinv.data.images.events import estimated
from sparsinv.data.load import load
from sparsinv.errors import InputError
from sparsinv.spec.load import Draft

pytest.importorskip("bids")
glm = pytest.importorskip("nilearn.glm.first_level")

EVENTS = "onset\tduration\ttrial_type\n-4\t4\ta\n10\t4\tb\nn/a\t1\ta\n"
EVENTS += "21.3\tn/a\ta\n30\t2\tn/a\n40\t4\ta\n42\t4\tb\n"
SOURCE = {"kind": "bids", "path": "raw", "target": "trial_type"}


def save(path, values=None, tr=2.0, unit="sec", volumes=30):
    """By default each volume holds its own number."""
    values = (
        np.ones((2, 2, 2, 1), np.float32) * np.arange(volumes, dtype=np.float32) if values is None else values
    )
    image = nibabel.Nifti1Image(values, np.eye(4))
    image.header.set_xyzt_units("mm", unit)
    image.header["pixdim"][4] = tr
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    image.to_filename(path)


@pytest.fixture
def tree():
    for run in (1, 2):
        save(f"raw/sub-01/func/sub-01_task-t_run-{run}_bold.nii.gz")
    Path("raw/task-t_bold.json").write_text('{"RepetitionTime": 2}')
    Path("raw/task-t_events.tsv").write_text(EVENTS)


def read(**data):
    Path("spec.yaml").write_text(
        yaml.safe_dump({"data": SOURCE | {"lag": 4, "clean": False} | data, "model": {"kind": "elastic_net"}})
    )
    return load(Draft.read("spec.yaml").spec())


def labelled(data, run="1"):
    return {int(data.x[row, 0]): data.classes[data.y[row]] for row in np.flatnonzero(data.groups == run)}


def test_events_label_the_volumes_after_the_lag(tree):
    """Volume 23 is claimed by two classes."""
    data = read()
    assert (
        labelled(data) == labelled(data, "2") == {0: "a", 1: "a", 7: "b", 8: "b", 13: "a", 22: "a", 24: "b"}
    )
    assert "2 volume(s) that events with different outcomes share" in " ".join(data.notes)


def test_the_most_specific_sidecar_and_events_win(tree):
    Path("raw/sub-01/func/sub-01_task-t_run-02_events.tsv").write_text(
        "onset\tduration\ttrial_type\n10\t2\tb\n"
    )
    Path("raw/sub-01/sub-01_task-t_bold.json").write_text('{"StartTime": 2}')
    assert labelled(read(), "2") == {6: "b"}


@pytest.mark.parametrize(
    ("tr", "unit", "good"),
    [(2000, "msec", True), (1, "unknown", True), (2.5, "sec", False), (2, "msec", False)],
)
def test_the_tr_is_checked_against_the_header(tree, tr, unit, good):
    save("raw/sub-01/func/sub-01_task-t_run-1_bold.nii.gz", tr=tr, unit=unit)
    if not good:
        with pytest.raises(InputError, match="2 s by the sidecar"):
            read()
    assert labelled(read(**({} if good else {"tr": 2})))[7] == "b"


def test_milliseconds_and_two_images_of_one_run_are_errors(tree):
    save("raw/sub-01/func/sub-01_task-t_acq-fast_run-1_bold.nii.gz")
    with pytest.raises(InputError, match=r"images of one run.*acq: fast"):
        read()
    assert len(set(read(entities={"acq": "fast"}).groups)) == 1
    Path("raw/task-t_events.tsv").write_text(EVENTS.replace("10\t4", "10000\t4"))
    with pytest.raises(InputError, match=r"line 3, column 'onset'.*milliseconds"):
        read(entities={"run": 2})


def test_a_trials_estimate_is_nilearns():
    random, times = np.random.default_rng(0), 1.0 + 2 * np.arange(60)
    onsets, durations, signal = np.array([4.0, 20, 31, 55, 80]), np.full(5, 3.0), random.normal(size=(60, 1))
    _, weights = estimated(onsets, durations, times, np.empty((60, 0)))
    events = pd.DataFrame(
        {"onset": onsets, "duration": durations, "trial_type": ["other"] * 2 + ["own"] + ["other"] * 2}
    )
    design = glm.make_first_level_design_matrix(times, events, drift_model="polynomial")
    oracle = np.linalg.lstsq(design, signal)[0][list(design).index("own")]
    assert weights[2] @ signal == pytest.approx(oracle, rel=0.03)


def test_an_fmriprep_tree_is_decoded_without_its_confounds(train, cli):
    random, times, root = np.random.default_rng(0), 2.0 * np.arange(100), Path("raw/derivatives/fmriprep")
    events = pd.DataFrame({"onset": 12.0 * np.arange(16), "duration": 2, "trial_type": list("abbabaab" * 2)})
    response = glm.make_first_level_design_matrix(times, events)["a"].to_numpy()
    for subject, run in np.ndindex(2, 2):
        folder, stem = root / f"sub-{subject}/func", f"sub-{subject}_task-t_run-{run + 1}"
        motion = np.append(0, random.normal(size=99))
        values = 1000 + random.normal(size=(3, 3, 3, 100)) + 200 * motion
        values[1, 1, 1] += 15 * response
        for space in ("T1w", "MNI"):
            save(folder / f"{stem}_space-{space}_desc-preproc_bold.nii.gz", values.astype(np.float32))
            save(
                folder / f"{stem}_space-{space}_desc-brain_mask.nii.gz",
                (np.indices((3, 3, 3))[0] < 2 + (space == "T1w")).astype(np.uint8),
            )
        pd.DataFrame({"trans_x_derivative1": [np.nan, *motion[1:]], "csf": 1}).to_csv(
            folder / f"{stem}_desc-confounds_timeseries.tsv", sep="\t", na_rep="n/a", index=False
        )
    events.to_csv("raw/task-t_events.tsv", sep="\t", index=False)
    source = SOURCE | {
        "path": str(root),
        "entities": {"space": "MNI"},
        "confounds": "trans_*",
        "environment": "subject",
    }
    run = train(data=source)
    assert mean(run, "accuracy") > 0.9 and json.loads((run / "run.json").read_text())["features"] == 18
    assert table(run, "support").feature[0] == "voxel_1_1_1"
    events.drop(columns="trial_type").to_csv("raw/task-t_events.tsv", sep="\t", index=False)
    cli("predict", run, root, "--out", "p.csv")
    assert (table(Path(), "p").prediction == list(events.trial_type) * 4).mean() > 0.9


def test_real_stop_signal_events_label_the_right_volumes(real_data):
    shutil.copytree(real_data / "fmri/stopsignal_events", "raw", copy_function=shutil.copyfile)
    paths = sorted(Path("raw").rglob("*_events.tsv"))
    for path in paths:
        path.parent.chmod(0o755)
        save(str(path).replace("events.tsv", "bold.nii.gz"), volumes=185)
    data = read(environment="subject")
    assert data.classes == ["failed stop", "go", "junk", "successful stop"] and len(set(data.groups)) == 8
    for path in paths:
        claims = {}
        for event in pd.read_csv(path, sep="\t").dropna(subset=["onset", "trial_type"]).itertuples():
            start = event.onset + 4
            inside = [volume for volume in range(185) if start <= 2 * volume < start + event.duration]
            for volume in inside or [min(range(185), key=lambda volume: abs(2 * volume - start))]:
                claims.setdefault(volume, set()).add(event.trial_type)
        subject, _, run, _ = path.name.split("_")
        assert labelled(data, f"{subject}_{run}") == {
            volume: min(each) for volume, each in claims.items() if len(each) == 1
        }
