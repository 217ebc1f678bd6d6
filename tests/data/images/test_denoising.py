"""The high-pass filter, confound strategies, censoring and estimates of conditions, beside nilearn's."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import mean
from image_helpers import loaded, save_image
from scipy.signal import lfilter
from sklearn.metrics import roc_auc_score

from sparsinv.data.images.glm import estimated_conditions
from sparsinv.data.images.new import read_new
from sparsinv.data.images.nuisance import slow_drifts
from sparsinv.errors import InputError
from sparsinv.evaluation.splits import outer_folds
from sparsinv.spec.run import Evaluation

pytest.importorskip("bids")
glm = pytest.importorskip("nilearn.glm.first_level")
fmriprep = pytest.importorskip("nilearn.interfaces.fmriprep")

TIMES = 2.0 * np.arange(120)
STEM = "prep/sub-01/func/sub-01_task-t_run-1"
BOLD, CONFOUNDS = f"{STEM}_desc-preproc_bold.nii.gz", f"{STEM}_desc-confounds_timeseries.tsv"
SOURCE = {"kind": "bids", "path": "prep", "target": "trial_type"}
EVENTS = pd.DataFrame({"onset": 20.0 * np.arange(12), "duration": 4, "trial_type": list("abc" * 4)})
EVERY_VOLUME = pd.DataFrame({"onset": TIMES, "duration": 2, "trial_type": list("ab" * 60)})
VALUES = 1000 + np.random.default_rng(0).normal(size=(120, 8)).cumsum(0)


def write(path, frame):
    frame.to_csv(path, sep="\t", index=False, na_rep="n/a")


def save(values, path=BOLD):
    save_image(path, values.T.reshape(2, 2, -1, len(values)), tr=2)


def fmriprep_confounds(moved=(43, 44, 47)):
    """With two dummy volumes."""
    random, columns = np.random.default_rng(1), {}
    for name in ("csf", "white_matter", *(f"{kind}_{axis}" for kind in ("trans", "rot") for axis in "xyz")):
        values = random.normal(size=120)
        change = np.diff(values, prepend=np.nan)
        columns |= {name: values, f"{name}_power2": values**2, f"{name}_derivative1": change}
        columns[f"{name}_derivative1_power2"] = change**2
    for name in ("global_signal", "cosine00", "a_comp_cor_00", "a_comp_cor_01"):
        columns[name] = random.normal(size=120)
    displacement = np.append(np.nan, np.where(np.isin(np.arange(1, 120), moved), 0.8, 0.1))
    columns |= {"framewise_displacement": displacement, "std_dvars": displacement}
    columns |= {f"non_steady_state_outlier0{at}": np.eye(120)[at] for at in (0, 1)}
    return pd.DataFrame(columns)


@pytest.fixture
def tree():
    save(VALUES)
    write("prep/task-t_events.tsv", EVERY_VOLUME)
    write(CONFOUNDS, fmriprep_confounds())
    masks = {"a_comp_cor_00": "combined", "a_comp_cor_01": "CSF"}
    about = {name: {"Mask": mask, "Method": "aCompCor", "Retained": True} for name, mask in masks.items()}
    Path(CONFOUNDS).with_suffix(".json").write_text(json.dumps(about))


def read(**keys):
    return loaded(SOURCE | keys)


def residuals(values, times, regressors):
    """From a line and the regressors, with sd 1."""
    design = np.column_stack([np.ones(len(times)), times, regressors])
    left = values - design @ np.linalg.lstsq(design, values, rcond=None)[0]
    return left / left.std(0, ddof=1)


def cosines(times, high_pass):
    return glm.make_first_level_design_matrix(times, high_pass=high_pass).to_numpy()


@pytest.mark.parametrize(("strategy", "count"), [("simple", 118), ("scrubbing", 113), ("compcor", 118)])
def test_a_strategy_is_nilearns_in_training_and_in_predict(tree, strategy, count):
    confounds, kept = fmriprep.load_confounds_strategy(BOLD, strategy)
    confounds["global_signal"] = fmriprep_confounds().global_signal
    regressors = np.column_stack([confounds, cosines(TIMES, 0.01)])
    data = read(lag=0, confounds=[strategy, "global_signal"], high_pass=0.01)
    assert data.samples == [f"1_volume-{volume}" for volume in kept] and len(kept) == count
    assert data.x == pytest.approx(residuals(VALUES[kept], TIMES[kept], regressors[kept]), abs=1e-3)
    assert read_new(Path("prep"), None, data.grid, data.reading)[1] == pytest.approx(data.x)


@pytest.mark.parametrize(
    ("keys", "censored"),
    [
        ({}, [0, 1]),
        ({"dummy_volumes": 0}, []),
        ({"dummy_volumes": 3, "fd_threshold": 0.5}, [0, 1, 2, 43, 44, 47]),
        ({"confounds": "scrubbing", "fd_threshold": 0.9}, [0, 1]),
    ],
)
def test_censored_volumes_are_no_samples(tree, keys, censored):
    data = read(lag=0, **keys)
    assert sorted(set(range(120)) - {int(name.split("-")[1]) for name in data.samples}) == censored


def test_ica_aroma_takes_the_images_that_it_denoised(tree):
    save(VALUES, f"{STEM}_desc-smoothAROMAnonaggr_bold.nii.gz")
    data = read(lag=0, confounds="ica_aroma", entities={"desc": "smoothAROMAnonaggr"})
    regressors = fmriprep_confounds()[["csf", "white_matter", "cosine00"]]
    assert data.x == pytest.approx(residuals(VALUES[2:], TIMES[2:], regressors[2:]), abs=1e-3)


def test_a_model_from_before_censoring_keeps_its_dummy_volumes(tree):
    data = read(lag=0)
    old = {key: value for key, value in data.reading.items() if key != "dummy_volumes"}
    assert len(read_new(Path("prep"), None, data.grid, old)[0]) == 120


@pytest.mark.parametrize("keys", [{"lag": 4}, {}, {"clean": False}, {"condition": "trial_type"}])
def test_a_censored_volume_has_no_influence(tree, keys):
    write("prep/task-t_events.tsv", EVENTS)
    before, spoilt = read(fd_threshold=0.5, **keys), VALUES.copy()
    spoilt[0], spoilt[43], spoilt[47] = 1e9, np.nan, 0
    save(spoilt)
    save_image("mask.nii", np.ones((2, 2, 2)))
    assert np.array_equal(read(fd_threshold=0.5, mask="mask.nii", **keys).x, before.x)
    if "lag" not in keys:
        assert "1_event-4" not in before.samples and len(before.y) == (3 if "condition" in keys else 11)


def test_a_run_that_is_mostly_censored_is_left_out_aloud(tree):
    write(CONFOUNDS, fmriprep_confounds(moved=range(5, 120)))
    with pytest.raises(InputError, match="too few uncensored volumes"):
        read(lag=0, fd_threshold=0.5)
    save(VALUES, BOLD.replace("run-1", "run-2"))
    write(CONFOUNDS.replace("run-1", "run-2"), fmriprep_confounds())
    data = read(lag=0, fd_threshold=0.5)
    assert set(data.groups) == {"2"} and "Left out 1 run(s)" in " ".join(data.notes)


@pytest.mark.parametrize(
    ("change", "keys", "fault"),
    [
        ({"rot_x": None}, {"confounds": "simple"}, "strategy 'simple'.*rot_x"),
        ({"white_matter": None}, {"confounds": "simple"}, r"It has no column 'white_matter'\. "),
        ({}, {"environment": "site"}, r"no column 'site'\. Choose from '\w"),
        ({"std_dvars": None}, {"confounds": "scrubbing"}, "no column 'std_dvars'"),
        ({"csf": [np.nan, 1] * 60}, {"confounds": "simple"}, "'csf': the confound is missing"),
        ({"csf": "1,5"}, {"confounds": "simple"}, "strategy 'simple'"),
        ({}, {"confounds": "ica_aroma"}, "smoothAROMAnonaggr"),
        ({}, {"confounds": "scrubing"}, "Did you mean 'scrubbing'"),
        ({"framewise_displacement": None}, {"fd_threshold": 1}, "fd_threshold: .* no column 'framewise_disp"),
        ({}, {"high_pass": 128}, "128 Hz would remove everything"),
        ({}, {"high_pass": 0.01, "clean": False}, "needs data.clean: true"),
        ({}, {"condition": "trial_type", "lag": 4}, "Remove one"),
        ({}, {"condition": "duration"}, "add 'trial_type' to data.condition"),
    ],
)
def test_what_cannot_be_done_is_a_clear_error(tree, change, keys, fault):
    write(CONFOUNDS, fmriprep_confounds().assign(**change).dropna(axis=1, how="all"))
    with pytest.raises(InputError, match=fault):
        read(**keys)


def test_a_filter_that_leaves_no_estimate_is_named_as_the_cause(tree):
    write("prep/task-t_events.tsv", EVENTS.assign(onset=[*EVENTS.onset[:-1], 900]))
    with pytest.raises(InputError, match=r"gives a sample.*lower data\.high_pass"):
        read(high_pass=0.249, dummy_volumes=0)


def test_a_4d_image_is_filtered_by_run_in_training_and_in_predict():
    save(VALUES, "bold.nii")
    pd.DataFrame({"y": list("ab" * 60), "run": np.arange(120) // 60}).to_csv("labels.csv", index=False)
    data = loaded(
        {"kind": "nifti", "path": "bold.nii", "labels": "labels.csv", "target": "y", "high_pass": 0.02}
    )
    oracle = [residuals(run, TIMES[:60], cosines(TIMES[:60], 0.02)) for run in np.split(VALUES, 2)]
    assert data.x == pytest.approx(np.concatenate(oracle), abs=1e-3)
    assert read_new(Path("bold.nii"), None, data.grid, data.reading)[1] == pytest.approx(data.x)


def test_the_filter_follows_uneven_times():
    times = np.r_[0:100:2.0, 170:310:2.0]
    step = times[-1] / 119
    exact = np.cos(np.pi * np.outer(times / step + 0.5, np.arange(1, 7)) / 120) * np.sqrt(2 / 120)
    assert slow_drifts(times, 0.01) == pytest.approx(exact, abs=1e-3)


@pytest.mark.parametrize(
    "keys", [{"high_pass": 0.01, "lag": 4}, {"condition": "trial_type", "clean": False}], ids=str
)
def test_even_a_lone_run_is_not_divided_once_its_samples_are_tied(tree, keys):
    write("prep/task-t_events.tsv", EVENTS.assign(half=np.arange(12) // 6))
    keys = keys | {"condition": ["trial_type", "half"]} if "condition" in keys else keys
    data = read(environment="half", group="none", dummy_volumes=0, **keys)
    with pytest.raises(InputError, match=r"divides a run.* two or more scan runs.*data\.condition"):
        outer_folds(data, Evaluation(), 0)
    with pytest.raises(InputError, match=r"no rows can be held out.* two or more scan runs"):
        outer_folds(data, Evaluation(kind="kfold"), 0)


def test_a_conditions_weights_are_nilearns_at_unit_length():
    design = glm.make_first_level_design_matrix(TIMES, EVENTS, drift_model="polynomial")
    conditions = [np.flatnonzero(EVENTS.trial_type == name) for name in "abc"]
    timing = EVENTS.onset.to_numpy(), EVENTS.duration.to_numpy(float)
    weights = estimated_conditions(conditions, *timing, TIMES, np.empty((120, 0)), np.zeros(120, bool))[1]
    oracle = np.linalg.pinv(design)[:3]
    assert weights == pytest.approx(oracle / np.linalg.norm(oracle, axis=1, keepdims=True), abs=0.01)


def test_each_condition_of_a_run_is_one_sample(tree):
    events = EVENTS.assign(trial_type=[*"abc" * 3, "a", "b", None], correct=[0, 1] * 6)
    write("prep/task-t_events.tsv", events)
    data = read(condition="trial_type")
    assert data.samples == ["1_condition-a", "1_condition-b", "1_condition-c"] and list(data.y) == [0, 1, 2]
    assert read_new(Path("prep"), None, data.grid, data.reading)[1] == pytest.approx(data.x)
    data = read(condition=["trial_type", "correct"], where={"correct": 1})
    assert data.samples == ["1_condition-a+1", "1_condition-b+1", "1_condition-c+1"]
    write("prep/task-t_events.tsv", EVENTS.assign(trial_type="unknown"))
    reading = data.reading | {"condition": ["trial_type"]}
    assert len(read_new(Path("prep"), None, data.grid, reading)[0]) == 1


@pytest.mark.parametrize("keys", [{"condition": "trial_type"}, {}], ids=str)
def test_noise_does_not_show_a_conditions_size_or_its_censoring(train, keys):
    """Class b has a third as many events, and the head moves after each of them."""
    random = np.random.default_rng(0)
    for run in range(30):
        stem, kinds = STEM.replace("run-1", f"run-{run}"), random.permutation(list("aaab" * 3))
        save(100 + lfilter([1], [1, -0.4], random.normal(size=(120, 100)), axis=0), f"{stem}_bold.nii")
        write(f"{stem}_events.tsv", EVENTS.assign(trial_type=kinds))
        moved = np.isin(np.arange(120), 10 * np.flatnonzero(kinds == "b") + 3)
        write(f"{stem}_desc-confounds_timeseries.tsv", pd.DataFrame({"framewise_displacement": 1.0 * moved}))
    keys = keys | {"high_pass": 0.01, "fd_threshold": 0.5}
    data = read(**keys)
    assert roc_auc_score(data.y, (data.x**2).mean(1)) == pytest.approx(0.5, abs=0.15)
    assert mean(train(data=SOURCE | keys), "auc") == pytest.approx(0.5, abs=0.15)
