"""BIDS and fMRIPrep trees."""

import json
import shutil
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import pytest
from helpers import mean, table
from image_helpers import loaded
from scipy.signal import lfilter
from sklearn.metrics import roc_auc_score

from sparsinv.data.images.glm import equalised_estimates, estimated, responses
from sparsinv.data.images.new import read_new
from sparsinv.errors import InputError
from sparsinv.evaluation.splits import outer_folds
from sparsinv.spec.run import Evaluation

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
    return loaded(SOURCE | {"lag": 4, "clean": False} | data)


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


@pytest.mark.parametrize("lag", [4, None])
def test_an_event_past_the_runs_end_is_an_error_only_if_it_is_used(tree, lag):
    expected = read(lag=lag).samples
    Path("raw/task-t_events.tsv").write_text(f"{EVENTS}10000\t4\tend\n0\t900\tblock\n70\t1\tn/a\n")
    with pytest.raises(InputError, match=r"line 9, column 'onset'.*milliseconds"):
        read(lag=lag)
    data = read(lag=lag, where={"trial_type": ["a", "b"]})
    assert data.samples == expected
    notes = read_new(Path("raw"), None, data.grid, data.reading)[0].notes
    assert "Warning: left out 6 event(s)" in " ".join(notes)
    Path("raw/task-t_events.tsv").write_text("onset\tduration\n0\t2\n4000\t2\n8000\t2\n")
    with pytest.raises(InputError, match="milliseconds"):
        read_new(Path("raw"), None, data.grid, data.reading)


def test_acquisitions_are_runs_of_their_own_unless_they_are_one_scan_on_two_grids(tree):
    save("raw/sub-01/func/sub-01_task-t_acq-fast_run-1_bold.nii.gz")
    assert set(read().groups) == {"acq-fast_run-1", "run-1", "run-2"}
    assert set(read(entities={"acq": "fast"}).groups) == {"1"}
    save("raw/sub-01/func/sub-01_task-t_acq-fast_run-1_bold.nii.gz", np.ones((3, 3, 3, 30)))
    Path("raw/sub-01/func/sub-01_task-t_run-1_events.tsv").write_text(EVENTS)
    with pytest.raises(InputError, match=r"images of one run.*acq: fast"):
        read(resample=True)


@pytest.mark.parametrize("absent", ["none", None])
def test_an_image_without_a_space_can_be_picked(tree, absent):
    expected = labelled(read())
    save("raw/sub-01/func/sub-01_task-t_run-01_space-T1w_bold.nii.gz", np.ones((3, 3, 3, 30)))
    with pytest.raises(InputError, match=r"images of one run.*{space: T1w} or {space: none}"):
        read()
    data = read(entities={"space": absent})
    assert labelled(data) == expected and len(read(entities={"space": "T1w"}).features) == 27
    assert read_new(Path("raw"), None, data.grid, data.reading)[1].shape[1] == 8


def test_cifti_files_are_read_when_the_entities_leave_only_those(tree):
    cifti = nibabel.cifti2
    axes = cifti.SeriesAxis(0, 2, 30), cifti.BrainModelAxis.from_surface([0, 5], 9, "cortex_left")
    image = cifti.Cifti2Image(np.outer(np.arange(30.0), [1, 1]), axes)
    image.to_filename("raw/sub-01/func/sub-01_task-t_run-1_space-fsLR_den-91k_bold.dtseries.nii")
    data = read(entities={"space": "fsLR"})
    assert data.features == ["cortex_left_0", "cortex_left_5"] and labelled(data) == labelled(read())
    assert len(read().features) == 8


def nilearns_weights(onsets, durations, times, own):
    kinds = ["own" if at == own else "other" for at in range(len(onsets))]
    events = pd.DataFrame({"onset": onsets, "duration": durations, "trial_type": kinds})
    design = glm.make_first_level_design_matrix(times, events, drift_model="polynomial")
    return np.linalg.pinv(design)[list(design).index("own")]


def test_a_trials_weights_are_nilearns_at_unit_length():
    times, onsets, durations = 1.0 + 2 * np.arange(60), np.array([4.0, 20, 31, 55, 80]), np.arange(1.0, 10, 2)
    _, weights, _ = estimated(onsets, durations, times, np.empty((60, 0)))
    for event, own in enumerate(np.asarray(weights)):
        oracle = nilearns_weights(onsets, durations, times, event)
        assert own == pytest.approx(oracle / np.linalg.norm(oracle), abs=0.02)


def test_the_response_at_uneven_times_is_nilearns_on_a_fine_grid():
    fine, picked = np.arange(0, 100, 0.5), (20 * np.arange(10)[:, None] + [0, 3]).ravel()
    oracle = glm.compute_regressor([[14.5], [3], [1]], "glover", fine)[0][picked, 0]
    assert responses(np.array([14.5]), np.array([3.0]), fine[picked])[0] == pytest.approx(oracle, abs=0.01)


def test_brief_events_evoke_responses_of_one_size():
    sizes = responses(np.full(3, 5.0), np.array([0, 0.4, 1]), np.arange(40.0)).sum(1)
    assert sizes == pytest.approx(sizes[0], rel=0.01)


def test_an_event_in_a_pause_or_in_a_confound_has_no_estimate():
    times, onsets, durations = np.r_[0:60:2.0, 120:180:2.0], np.array([10.0, 30, 80, 130]), np.full(4, 2.0)
    assert estimated(onsets, durations, times, responses(onsets, durations, times)[:1].T)[0].tolist() == [
        1,
        3,
    ]


def noise_tree(durations, correlation, confounds=0):
    """Half of the voxels are autocorrelated. An event's class decides only its duration."""
    random = np.random.default_rng(0)
    for run in range(12):
        stem, values = f"raw/sub-01/func/sub-01_task-t_run-{run}", random.normal(size=(6, 6, 6, 200))
        values[:3] = lfilter([1], [1, -correlation], values[:3])
        save(f"{stem}_bold.nii", (10_000 + 10 * values).astype(np.float32))
        rows = [
            f"{5 + 23 * at}\t{durations[kind]}\t{'ab'[kind]}\n"
            for at, kind in enumerate(random.permutation(16) % 2)
        ]
        Path(f"{stem}_events.tsv").write_text("onset\tduration\ttrial_type\n" + "".join(rows))
        if confounds:
            drifts = pd.DataFrame(random.normal(size=(200, confounds)).cumsum(0)).add_prefix("motion")
            drifts.to_csv(f"{stem}_desc-confounds_timeseries.tsv", sep="\t", index=False)


@pytest.mark.parametrize(
    ("durations", "correlation", "keys"),
    [
        (("n/a", 0.5), 0, {}),
        ((0, 16), 0.7, {}),
        ((0, 16), 0.7, {"confounds": ["motion*"]}),
        ((1, 16), 0.7, {"clean": False}),
        ((0, 16), 0.7, {"lag": 4}),
    ],
)
def test_noise_does_not_show_the_duration(durations, correlation, keys):
    """Neither in a sample's mean nor in its variance, which is all that tells normal noise apart.

    An AUC from these 192 events has a standard error of 0.04.
    """
    noise_tree(durations, correlation, 24 * ("confounds" in keys))
    data = read(**{"lag": None, "clean": True} | keys)
    for voxels in np.split(np.asarray(data.x), 2, axis=1):
        assert roc_auc_score(data.y, voxels.mean(1)) == pytest.approx(0.5, abs=0.15)
        assert roc_auc_score(data.y, (voxels**2).mean(1)) == pytest.approx(0.5, abs=0.15)
        assert abs(voxels.mean()) < 0.05 * voxels.std()


def test_a_gap_or_a_constant_stays_in_its_voxel():
    run = np.random.default_rng(0).normal(size=(40, 3)).astype(np.float32)
    run[5, 0], run[:, 1] = np.nan, 1234.5
    _, weights, basis = estimated(np.array([4.0, 30]), np.ones(2), 2.0 * np.arange(40), np.empty((40, 0)))
    estimates = equalised_estimates(weights, basis, run)
    assert (
        np.isnan(estimates[:, 0]).all() and not estimates[:, 1].any() and np.isfinite(estimates[:, 2]).all()
    )


def test_a_model_of_format_1_gets_plain_coefficients(tree):
    values = np.random.default_rng(0).normal(size=(2, 2, 2, 30)).astype(np.float32)
    save("raw/sub-01/func/sub-01_task-t_run-1_bold.nii.gz", values)
    Path("raw/task-t_events.tsv").write_text("onset\tduration\ttrial_type\n4\t2\ta\n24\t6\tb\n")
    data = read(lag=None)
    assert read_new(Path("raw"), None, data.grid, data.reading)[1] == pytest.approx(data.x)
    old = {
        key: value
        for key, value in data.reading.items()
        if key not in ("scaled_estimates", "optional_confounds")
    }
    oracle = [nilearns_weights([4, 24], [2, 6], 2.0 * np.arange(30), event) for event in (0, 1)]
    x = read_new(Path("raw"), None, data.grid, old)[1]
    assert x[:2] == pytest.approx(oracle @ values.reshape(8, 30).T[:, data.grid.voxels], abs=1e-4)


@pytest.mark.parametrize("derived", [False, True])
@pytest.mark.parametrize("folder", ["sub-01/nirs", "sub-01/beh", "sub-01/func/old", "sub-02/func"])
def test_nothing_is_inherited_from_another_folder(tree, folder, derived):
    expected, other, path = labelled(read()), Path("raw", folder), "raw"
    other.mkdir(parents=True)
    (other / "sub-01_task-t_run-1_events.tsv").write_text("onset\tduration\ttrial_type\n10\t2\tother\n")
    (other / "sub-01_task-t_run-1_bold.json").write_text('{"StartTime": 6}')
    (other / "sub-01_task-t_desc-confounds_timeseries.tsv").write_text("csf\n" + "1\n" * 30)
    Path("raw/sub-01/func/sub-01_task-t_run-1_physioevents.tsv").write_text("onset\n1\n")
    Path("raw/task-t_events.tsv").rename("raw/sub-01/func/sub-01_task-t_events.tsv")
    if derived:
        path = "raw/derivatives/fmriprep"
        for run in (1, 2):
            save(f"{path}/sub-01/func/sub-01_task-t_run-{run}_desc-preproc_bold.nii.gz")
    assert labelled(read(path=path)) == expected
    with pytest.raises(InputError, match="has no desc-confounds"):
        read(path=path, clean=True, confounds=["csf"])


SPARSE = [10 * (volume // 2) + 2 * (volume % 2) for volume in range(30)]


def sidecar(path="raw/task-t_bold.json", **content):
    Path(path).write_text(json.dumps(content))


def test_volume_timing_places_the_volumes_unless_the_tr_is_given(tree):
    sidecar("raw/sub-01/sub-01_task-t_bold.json", VolumeTiming=SPARSE)
    Path("raw/task-t_events.tsv").write_text("onset\tduration\ttrial_type\n16\t4\ta\n33\t0\tb\n50\t0\ta\n")
    assert labelled(read()) == {4: "a", 5: "a", 8: "b", 11: "a"}
    assert labelled(read(tr=2)) == {10: "a", 11: "a", 19: "b", 27: "a"}


def test_a_drift_in_true_time_is_removed(tree):
    sidecar(VolumeTiming=SPARSE)
    values = np.random.default_rng(0).normal(size=(2, 2, 2, 30)) + 100
    for lag in (4, None):
        found = []
        for slope in (0, 5):
            drifting = (values + slope * np.array(SPARSE)).astype(np.float32)
            save("raw/sub-01/func/sub-01_task-t_run-1_bold.nii.gz", drifting)
            found.append(np.array(read(lag=lag, clean=True).x))
        assert found[1] == pytest.approx(found[0], abs=1e-3)


@pytest.mark.parametrize(
    ("content", "fault"),
    [
        ({"VolumeTiming": SPARSE[1:]}, "has 29 times, and .* has 30 volumes"),
        ({"VolumeTiming": [0, 0, *SPARSE[2:]]}, "must increase, but 0 follows 0"),
        ({"VolumeTiming": [-1, *SPARSE[1:]]}, "negative"),
        ({"VolumeTiming": [1000 * time for time in SPARSE]}, "must be in seconds"),
        ({"VolumeTiming": "n/a"}, "not a list of numbers"),
        ({"VolumeTiming": SPARSE, "RepetitionTime": 2}, "contradicts the RepetitionTime"),
    ],
)
def test_wrong_volume_timing_is_an_error(tree, content, fault):
    sidecar(**content)
    with pytest.raises(InputError, match=rf"VolumeTiming .*{fault}.*data\.tr"):
        read()
    assert labelled(read(tr=2))[7] == "b"


def test_a_comma_in_one_cell_does_not_change_another(tree):
    Path("raw/task-t_events.tsv").write_text(
        "onset\tduration\ttrial_type\tkeys\n4.500\t1.000\ta\t1,2\n13.500\t1\tb\t1\n"
    )
    assert labelled(read()) == {4: "a", 9: "b"}


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        (EVENTS.replace("21.3", "4,5"), "'4,5' where a number.*with a dot"),
        (EVENTS.replace("21.3", "4,500"), "'4,500' where a number.*with a dot"),
        (EVENTS.replace("\t", ","), "with tabs"),
    ],
)
def test_a_comma_is_no_decimal_mark_and_no_separator(tree, text, fault):
    Path("raw/task-t_events.tsv").write_text(text)
    with pytest.raises(InputError, match=fault):
        read()


def confounds(runs=(1, 2), **columns):
    for run in runs:
        pd.DataFrame({"csf": np.arange(30) % 3} | columns).to_csv(
            f"raw/sub-01/func/sub-01_task-t_run-{run}_desc-confounds_timeseries.tsv", sep="\t", index=False
        )


def test_confounds_have_dots_for_decimals(tree):
    save("raw/sub-01/func/sub-01_task-t_run-1_bold.nii.gz", np.ones((2, 2, 2, 1)) * ([1.5, 2, 7] * 10))
    confounds(rot_x=["1.500", "2", "7"] * 10, note="1,2")
    assert not np.any(read(clean=True, confounds=["rot_x"]).x)
    confounds(rot_x=["1,500", "2", "7"] * 10)
    with pytest.raises(InputError, match="'1,500' where a number"):
        read(clean=True, confounds=["rot_x"])


@pytest.mark.parametrize(
    ("name", "gaps", "good"),
    [
        ("trans_x_derivative1_power2", [0], True),
        ("FramewiseDisplacement", [0], True),
        ("std_dvars", [0, 1], True),
        ("rmsd", [0, 9], False),
        ("trans_x_derivative1", range(20), False),
        ("trans_x", [0], False),
        ("trans_x", range(30), False),
    ],
)
def test_only_the_first_rows_of_a_derivative_may_be_missing(tree, name, gaps, good):
    confounds(**{name: ["n/a" if row in gaps else row % 4 for row in range(30)]})
    if good:
        assert np.isfinite(read(clean=True, confounds=[name]).x).all()
    else:
        with pytest.raises(InputError, match=rf"{name}.*in {len(gaps)} of the 30 rows.*data\.confounds"):
            read(clean=True, confounds=[name])
        read(clean=True, confounds=["csf"])


@pytest.mark.parametrize(
    ("wrong", "right"), [("cosine_*", "cosine"), ("acompcor*", "a_comp_cor_"), ("Trans_?", "trans")]
)
def test_a_pattern_without_a_match_is_an_error(tree, wrong, right):
    confounds(cosine00=1, cosine01=2, a_comp_cor_00=3, trans_x=4)
    with pytest.raises(InputError, match=rf"matches no column.*Did you mean '{right}\*'"):
        read(clean=True, confounds=["csf", wrong])


def test_question_marks_and_brackets_are_patterns(tree):
    random = np.random.default_rng(0)
    save("raw/sub-01/func/sub-01_task-t_run-1_bold.nii.gz", 100 + random.normal(size=(2, 2, 2, 30)))
    confounds(**{name: random.normal(size=30) for name in ("rot_x", "rot_y", "rot_x_power2")})
    for pattern in ("rot_?", "rot_[xy]"):
        assert np.array_equal(
            *(read(clean=True, confounds=each).x for each in ([pattern], ["rot_x", "rot_y"]))
        )


def test_a_new_tree_needs_only_the_confounds_that_every_run_has(tree):
    confounds([1], motion_outlier00=1, spike0=1, rot_x=1)
    confounds([2], motion_outlier00=1, rot_x=1)
    data = read(clean=True, confounds=["motion_outlier*", "spike*", "rot_*"])
    assert "'spike*' matches no column in 1 of 2 run(s)" in " ".join(data.notes)
    confounds(rot_x=1)
    assert len(read_new(Path("raw"), None, data.grid, data.reading)[1])
    confounds()
    with pytest.raises(InputError, match=r"'rot_\*' matches no column"):
        read_new(Path("raw"), None, data.grid, data.reading)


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
    cli("validate", run, root, "--out", "validation")
    assert mean(Path("validation"), "accuracy") > 0.9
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


def test_with_enough_subjects_the_default_folds_hold_out_subjects():
    for subject, run in np.ndindex(4, 2):
        save(f"raw/sub-0{subject}/func/sub-0{subject}_task-t_run-{run + 1}_bold.nii.gz")
    Path("raw/task-t_bold.json").write_text('{"RepetitionTime": 2}')
    Path("raw/task-t_events.tsv").write_text(EVENTS)
    for keys, count in (({}, 4), ({"group": "run"}, 5)):
        data = read(**keys)
        held = [{data.samples[row][:6] for row in fold.test} for fold in outer_folds(data, Evaluation(), 0)]
        assert len(held) == count and (sum(map(len, held)) == 4) == (not keys)


def test_a_fold_that_divides_a_cleaned_run_is_refused(tree):
    data = read(clean=True, environment="onset", group="none")
    with pytest.raises(InputError, match="divides a run"):
        outer_folds(data, Evaluation(), 0)


def test_a_tree_is_smoothed_in_training_and_in_predict(tree):
    values = np.random.default_rng(0).normal(size=(4, 4, 4, 30)).astype(np.float32)
    for path in Path("raw/sub-01/func").iterdir():
        save(path, values)
    data = read(smoothing=3)
    assert data.x.std() < 0.4 * read().x.std()
    table, x = read_new(Path("raw"), None, data.grid, data.reading)
    rows = [table.text(0).index(sample) for sample in data.samples]
    np.testing.assert_allclose(x[rows], data.x, atol=1e-6)
