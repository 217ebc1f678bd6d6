"""NIfTI and Analyze images, from the files to the maps."""

import errno
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import pytest
from helpers import GIVEN, mean, selected, table
from image_helpers import loaded
from scipy.spatial.transform import Rotation

from sparsinv.data.cache import cache_folder, cached
from sparsinv.data.images import files
from sparsinv.data.images.series import cleaned
from sparsinv.errors import InputError
from sparsinv.preprocess.design import Design

SHAPE = (5, 6, 4)
AFFINE = np.eye(4)  # oblique and flipped
AFFINE[:3] = np.column_stack(
    [Rotation.from_euler("xz", [20, 35], degrees=True).as_matrix() * [-2, 3, 4], [40, -50, 7]]
)
Y = np.arange(60) % 2
VOLUMES = np.random.default_rng(0).normal(size=(*SHAPE, 60)).astype(np.float32)
VOLUMES[1, 4, 2] += 4 * Y
VOLUMES[1, 3, 2] -= 4 * Y
SERIES = {"kind": "nifti", "path": "bold.nii.gz", "labels": "labels.csv", "target": "y"}


def save(values, path, affine=AFFINE, tr=None, dtype=None):
    image = (nibabel.Nifti1Pair if path.endswith(".hdr") else nibabel.Nifti1Image)(
        values, affine, dtype=dtype
    )
    if tr:
        image.header.set_xyzt_units("mm", "sec")
        image.header["pixdim"][4] = tr
    image.to_filename(path)


@pytest.fixture(autouse=True)
def _series(_own_folder, monkeypatch):
    monkeypatch.setattr(files, "AT_ONCE", 7 * 120)  # so that runs and blocks do not line up
    save(VOLUMES, "bold.nii.gz")
    pd.DataFrame({"y": Y}).to_csv("labels.csv", index=False)


def read(**data):
    return loaded(SERIES | data)


def test_the_maps_hold_exactly_the_support_at_its_coordinates(train):
    inside = np.ones(SHAPE, np.uint8)
    inside[0] = 0
    save(inside, "mask.nii", AFFINE + np.pad(np.full((3, 4), 1e-5), ((0, 1), (0, 0))))
    run = train(data=SERIES | {"mask": "mask.nii"}, model={"kind": "elastic_net", "l1": 0.15, "l2": 0.1})
    assert selected(run) == {"voxel_1_4_2", "voxel_1_3_2"}
    image, support = nibabel.load(run / "support.nii.gz"), table(run, "support").set_index("feature")
    assert image.get_data_dtype() == np.float32 and np.argwhere(image.get_fdata()).tolist() == [
        [1, 3, 2],
        [1, 4, 2],
    ]
    np.testing.assert_allclose(image.affine, AFFINE, atol=1e-5)
    np.testing.assert_allclose(
        support.loc["voxel_1_4_2", ["x", "y", "z"]], (AFFINE @ [1, 4, 2, 1])[:3], atol=1e-3
    )
    assert nibabel.load(run / "weights.nii.gz").get_fdata()[1, 3, 2] == pytest.approx(
        support.coefficient["voxel_1_3_2"]
    )
    assert nibabel.load(run / "fold_rate.nii.gz").get_fdata()[1, 3, 2] == 1
    (cluster,) = table(run, "clusters").itertuples()
    assert (cluster.voxels, cluster.volume_mm3) == (2, 48)
    assert cluster.weight == pytest.approx(support.coefficient[support.importance.idxmax()])
    np.testing.assert_allclose(
        [cluster.centre_x, cluster.centre_y, cluster.centre_z], (AFFINE @ [1, 3.5, 2, 1])[:3], atol=0.01
    )


@pytest.mark.parametrize("text", ["{y} {run}\n", "{y}\t{run}\r\n", "{y},{run}\n"])
def test_labels_need_no_header(text):
    Path("labels.csv").write_text(
        "".join(text.format(y="ab"[label], run=row // 20) for row, label in enumerate(Y))
    )
    data = read(columns=["y", "run"])
    assert list(data.y) == list(Y) and len(set(data.groups)) == 3 and list(read(target=1).y) == list(Y)
    np.testing.assert_array_equal(data.x, VOLUMES.reshape(-1, 60).T)
    with pytest.raises(InputError, match=r"has no header.*data\.columns"):
        read()


def test_each_subject_has_runs_of_its_own():
    pd.DataFrame({"y": Y, "subject": np.arange(60) // 30, "run": np.arange(60) // 15 % 2}).to_csv(
        "labels.csv"
    )
    assert len(set(read(environment="subject").groups)) == 4


def test_too_few_labels_are_refused():
    pd.DataFrame({"y": Y[1:]}).to_csv("labels.csv", index=False)
    with pytest.raises(InputError, match=r"59 rows below its header.*60 volumes"):
        read()


def test_a_table_of_maps_with_gaps_scale_factors_and_pairs(train, cli):
    Path("maps").mkdir()
    names = [f"{row}.{'hdr' if row % 2 else 'nii.gz'}" for row in range(60)]
    values = VOLUMES.copy()
    values[0], values[2, 2, 2, 0] = 0, np.nan
    for row, name in enumerate(names):
        save(values[..., row], f"maps/{name}", dtype=np.int16 if row == 2 else None)
    pd.DataFrame({"image": names, "y": values[3, 3, 3], "who": names}).to_csv("maps/list.csv", index=False)
    source = {"kind": "nifti", "path": "maps/list.csv", "target": "y", "id": "who", "labels": None}
    data = read(**source)
    np.testing.assert_allclose(data.x[:, -96:], values[1:].reshape(-1, 60).T, atol=1e-3)
    listed = pd.read_csv("maps/list.csv")
    listed[:45].to_csv("maps/first.csv", index=False)
    listed[45:].to_csv("maps/rest.csv", index=False)
    np.testing.assert_array_equal(
        read(**source | {"path": "maps/first.csv", "test": "maps/rest.csv"}).x, data.x
    )
    run = train(data=source)
    cli("predict", run, "maps/list.csv", "--out", "p.csv")
    assert list(table(Path(), "p")["sample"]) == names and mean(run, "r2") > 0.95
    cli("predict", run, "maps/7.hdr", "--out", "one.csv")
    assert table(Path(), "one").prediction[0] == pytest.approx(table(Path(), "p").prediction[7])


def test_a_computed_mask_leaves_out_dark_voxels():
    bright = np.abs(VOLUMES) + 1000 * (np.arange(5) > 1)[:, None, None, None]
    save(bright.astype(np.float32), "bold.nii.gz")
    assert len(read().features) == 3 * 24
    assert read(features=["voxel_2_0_0", "voxel_4_5_3"], drop="voxel_2_0_0").features == ["voxel_4_5_3"]


def test_another_grid_is_refused_unless_resampling_is_asked_for(train, cli):
    pytest.importorskip("nilearn")
    shifted = AFFINE @ np.array([[1, 0, 0, -1], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    save(np.roll(VOLUMES, 1, axis=0), "shifted.nii", shifted)
    save(np.ones((2, 2, 2), np.uint8), "mask.nii")
    with pytest.raises(InputError, match=r"(?s)2 × 2 × 2 voxels, affine.*5 × 6 × 4 voxels, affine"):
        read(mask="mask.nii")
    run = train(data=SERIES, model={"kind": "elastic_net", "l1": 0.15, "l2": 0})
    assert "another grid" in cli("predict", run, "shifted.nii", "--out", "p.csv", status=2).stderr
    cli("predict", run, "shifted.nii", "--resample", "--out", "p.csv")
    cli("predict", run, "bold.nii.gz", "--out", "q.csv")
    np.testing.assert_allclose(table(Path(), "p")["p:1"], table(Path(), "q")["p:1"], atol=1e-3)


@pytest.mark.parametrize(("sform", "qform"), [(4, 4), (4, 1), (0, 1), (2, 0), (0, 0)])
def test_maps_keep_the_inputs_sform_and_qform(train, sform, qform):
    image = nibabel.Nifti1Image(VOLUMES, AFFINE)
    image.set_qform(AFFINE + np.eye(4, k=3), qform)
    image.set_sform(AFFINE, sform)
    image.to_filename("bold.nii.gz")
    written = nibabel.load(train(data=SERIES, evaluation={"kind": "none"}) / "weights.nii.gz")
    assert (written.header["sform_code"], written.header["qform_code"]) == (sform, qform)
    np.testing.assert_allclose(written.affine, nibabel.load("bold.nii.gz").affine, atol=1e-4)
    if qform:
        np.testing.assert_allclose(written.get_qform(), image.get_qform(), atol=1e-4)


@pytest.mark.parametrize("shape", [(*SHAPE, 60), (*SHAPE, 60, 1)])
def test_a_gzipped_image_is_opened_once_for_all_its_blocks(monkeypatch, shape):
    save(VOLUMES.reshape(shape), "bold.nii.gz")
    image, opened, real = files.open_image(Path("bold.nii.gz")), [], nibabel.openers.Opener.__init__
    monkeypatch.setattr(
        nibabel.openers.Opener, "__init__", lambda *given, **keys: opened.append(real(*given, **keys))
    )
    blocks = image.blocks(image.grid())
    first, count = next(blocks), len(opened)
    np.testing.assert_array_equal(np.concatenate([first, *blocks]), VOLUMES.reshape(-1, 60).T)
    assert len(first) == 7 and len(opened) == count > 0


def test_a_cut_off_image_is_a_clear_error():
    Path("bold.nii.gz").write_bytes(Path("bold.nii.gz").read_bytes()[:-3000])
    with pytest.raises(InputError, match="cut off"):
        read()


def test_cleaning_is_nilearns():
    signal = pytest.importorskip("nilearn.signal")
    random = np.random.default_rng(0)
    confounds = random.normal(size=(50, 3))
    x = 1000 + random.normal(size=(50, 9)) + np.arange(50)[:, None] + confounds @ random.normal(size=(3, 9))
    oracle = signal.clean(x, detrend=True, standardize="zscore_sample", confounds=confounds)
    np.testing.assert_allclose(cleaned(x.astype(np.float32), confounds), oracle, atol=1e-3)


def test_a_time_series_is_cleaned_by_run_in_training_and_in_predict(train, cli):
    runs = np.arange(60) // 20
    save((VOLUMES + 500 * runs + 3 * np.arange(60) + 900).astype(np.float32), "bold.nii.gz", tr=2)
    pd.DataFrame({"y": Y, "run": runs}).to_csv("labels.csv", index=False)
    oracle = np.concatenate(
        [cleaned(each.copy(), np.empty((20, 0))) for each in np.split(VOLUMES.reshape(-1, 60).T, 3)]
    )
    np.testing.assert_allclose(read(where={"run": [0, 2]}).x, oracle[runs != 1], atol=1e-3)
    run = train(data=SERIES, evaluation={"folds": 3})
    assert (
        table(run, "predictions")
        .groupby("fold")["sample"]
        .agg(lambda rows: len(set(rows.astype(int) // 20)))
        .max()
        == 1
    )
    cli("predict", run, "bold.nii.gz", "--out", "p.csv")
    assert list(table(Path(), "p").prediction) == list(Y)
    cli("validate", run, "bold.nii.gz", "--labels", "labels.csv", "--out", "validation")
    assert table(Path("validation"), "held_out").unit.tolist() == runs.tolist()
    save(VOLUMES[..., 0], "one.nii")
    assert "whole runs" in cli("predict", run, "one.nii", "--out", "q.csv", status=2).stderr


def test_the_cache_is_shared_and_follows_the_inputs(monkeypatch):
    first = read().x.filename
    with monkeypatch.context() as patch:
        patch.setattr("sparsinv.data.images.series.sample_blocks", None)
        assert read().x.filename == first
    save(VOLUMES + 1, "bold.nii.gz")
    assert read().x.filename != first


def test_a_full_disk_leaves_no_half_cache():
    def filling():
        yield [0], np.ones((1, 3), np.float32)
        raise OSError(errno.ENOSPC, "No space left on device")

    for shape in ((2, 3), (2**30, 2**20)):
        with pytest.raises(InputError, match=r"No space left.*SPARSINV_CACHE"):
            cached("key", shape, filling)
    assert {path.suffix for path in (cache_folder() / "matrices").iterdir()} == {".lock"}


SIMULATED = {
    "kind": "synthetic",
    "generator": "stop_signal",
    "shape": [10, 10, 10],
    "volumes": 600,
    "signal": 1.5,
}
THIRD = {"held_out": [3], "groups_may_span": True}


@pytest.mark.parametrize(
    "model",
    [
        GIVEN["elastic_net"],
        GIVEN["elastic_net"] | {"ilc": {"threshold": 0.1, "over": "sample"}},
        GIVEN["hidden"] | {"epochs": 8, "batch_size": 64, "ilc": {"threshold": 1}},
        GIVEN["sier_net"] | {"epochs": 4, "batch_size": 64},
        {"kind": "invariant_search", "max_features": 5},
    ],
    ids=["linear", "screened", "masked", "sier_net", "search"],
)
def test_reading_from_disk_in_blocks_gives_the_same_fit(train, monkeypatch, model):
    keys = {"data": SIMULATED | {"smoothing": "none"}, "model": model, "evaluation": THIRD}
    held = train("held", **keys)
    real, widths = Design.features, [0]
    monkeypatch.setattr("sparsinv.data.matrix.ON_DISK_COPY", 4 * 350 * 700)
    monkeypatch.setattr(
        Design, "features", lambda *arguments: (x := real(*arguments), widths.append(x.shape[1]))[0]
    )
    monkeypatch.setattr("sparsinv.runs.supports.MOST_EFFECTS", 10)
    streamed = train("streamed", **keys)
    assert max(widths) <= 700
    np.testing.assert_allclose(
        *(table(run, "predictions")["p:go-success"] for run in (held, streamed)), atol=5e-3
    )


def test_the_simulation_has_the_papers_counts_and_its_regions_can_be_found(train):
    source = SIMULATED | {"shape": [8, 8, 8], "volumes": 10_590}
    run = train(
        data=source,
        model={"kind": "elastic_net", "l1": 0.03, "l2": 0.1, "class_weight": "balanced"},
        evaluation=THIRD,
    )
    assert table(run, "predictions").truth.value_counts().tolist() == [2559, 453, 447, 73, 68]
    assert mean(run, "support_recall") > 0.9 and "simulated" in train.result.stderr
