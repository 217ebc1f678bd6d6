"""Regions' means as features, regions as the mask, and regions' names."""

from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import pytest
from helpers import mean, selected, table
from image_helpers import loaded, save_image

from sparsinv.errors import InputError
from sparsinv.report.tables import details
from sparsinv.runs.read import Run

Y = np.arange(80) % 2
ATLAS = np.zeros((6, 4, 4))
ATLAS[1:3], ATLAS[3:5, :2], ATLAS[3:5, 2:] = 2, 7, 40
NOISE = np.random.default_rng(0).normal(size=(6, 4, 4, 80))
VOLUMES = NOISE + (ATLAS == 7)[..., None] * Y
SOURCE = {"kind": "nifti", "path": "bold.nii", "labels": "labels.csv", "target": "y", "atlas": "atlas.nii.gz"}
MODEL = {"kind": "elastic_net", "l1": 0.2, "l2": 0.01}


@pytest.fixture(autouse=True)
def _files(_own_folder):
    save_image("bold.nii", VOLUMES)
    save_image("atlas.nii.gz", ATLAS)
    Path("atlas.tsv").write_text("index\tname\n0\tnone\n40\tV1\n7\tLeft FFA\n2\tV1\n9\tPons\n")
    pd.DataFrame({"y": Y, "run": np.arange(80) // 20}).to_csv("labels.csv", index=False)


def read(**keys):
    return loaded(SOURCE | keys)


@pytest.mark.parametrize("clean", [False, True])
def test_the_means_are_nilearns(clean):
    masker = pytest.importorskip("nilearn.maskers").NiftiLabelsMasker(
        "atlas.nii.gz", detrend=clean, standardize="zscore_sample" if clean else None
    )
    runs = [nibabel.load("bold.nii").slicer[..., start : start + 20] for start in range(0, 80, 20)]
    data = read(clean=clean)
    assert data.features == ["V1_2", "Left FFA", "V1_40"] and "'Pons' have no voxel" in " ".join(data.notes)
    assert data.x == pytest.approx(np.concatenate([masker.fit_transform(run) for run in runs]), abs=1e-4)


def test_a_mean_leaves_out_gaps_and_voxels_outside_the_mask():
    values, inside = VOLUMES.copy(), np.ones(ATLAS.shape, bool)
    values[3, 0, 0, 5], inside[4] = np.nan, False
    save_image("bold.nii", values)
    save_image("mask.nii", inside)
    data = read(mask="mask.nii", drop="V1_2")
    assert data.features == ["Left FFA", "V1_40"]
    assert data.x[:, 0] == pytest.approx(np.nanmean(values[inside & (ATLAS == 7)], axis=0), abs=1e-6)


def test_regions_are_mapped_and_predict_needs_no_atlas(train, cli):
    save_image("test.nii", VOLUMES[..., :20])
    run = train(data=SOURCE, model=MODEL, evaluation={"folds": 4})
    assert selected(run) == {"Left FFA"} and mean(run, "accuracy") > 0.9
    assert np.array_equal(nibabel.load(run / "weights.nii.gz").get_fdata() > 0, ATLAS == 7)
    (cluster,), support = table(run, "clusters").itertuples(), table(run, "support").iloc[0]
    assert (cluster.region, cluster.voxels) == ("Left FFA", 16)
    assert cluster.importance == pytest.approx(support.importance)
    assert list(support[["x", "y", "z"]]) == [cluster.centre_x, cluster.centre_y, 1.5] == [3.5, 0.5, 1.5]
    Path("atlas.nii.gz").unlink()
    cli("predict", run, "test.nii", "--out", "p.csv")
    probabilities = table(Path(), "p")["p:1"]
    slope = np.polyfit(VOLUMES[ATLAS == 7].mean(0)[:20], np.log(probabilities / (1 - probabilities)), 1)[0]
    assert slope == pytest.approx(support.coefficient, rel=1e-3)


def test_noise_in_regions_scores_at_chance(train):
    save_image("bold.nii", NOISE)
    assert mean(train(data=SOURCE, evaluation={"folds": 4}), "accuracy") == pytest.approx(0.5, abs=0.15)


@pytest.mark.parametrize(("regions", "numbers"), [("left ffa", [7]), ("V1", [2, 40]), ([7, "V1_2"], [2, 7])])
def test_chosen_regions_are_the_mask(regions, numbers):
    assert read(regions=regions).x == pytest.approx(VOLUMES[np.isin(ATLAS, numbers)].T, abs=1e-6)
    assert len(read(regions=regions, region_means=True).features) == len(numbers)


def test_clusters_of_voxels_get_their_regions_names(train):
    values = NOISE.copy()
    values[2:6, 0, 0] += np.array([3, 8, 3, 3])[:, None] * Y
    save_image("bold.nii", values)
    run = train(data=SOURCE | {"region_means": False}, model=MODEL | {"l2": 1}, evaluation={"kind": "none"})
    cluster = table(run, "clusters").iloc[0]
    assert (cluster.region, cluster.regions) == ("Left FFA", "Left FFA (50%); V1_2 (25%)")
    (sheet,) = (each for each in details(Run(run), 10) if "cluster" in each.headings)
    assert (sheet.headings[1], sheet.rows[0][1], sheet.text_columns) == ("region", "Left FFA", 2)


def test_an_atlas_on_another_grid_takes_its_nearest_voxel():
    pytest.importorskip("nilearn")
    expected, affine = np.array(read().x), np.diag([0.5, 0.5, 0.5, 1])
    save_image("fine.nii", np.kron(ATLAS, np.ones((2, 2, 2))), affine)
    with pytest.raises(InputError, match=r"data\.resample"):
        read(atlas="fine.nii")
    data = read(atlas="fine.nii", resample=True)
    assert data.features == ["region_2", "region_7", "region_40"] and data.x == pytest.approx(expected)
    assert read(atlas="fine.nii", resample=True, region_names="atlas.tsv").features[1] == "Left FFA"


@pytest.mark.parametrize(
    ("atlas", "keys", "fault"),
    [
        (ATLAS / 4, {}, "holds 0.5, which is no whole number"),
        (np.stack([ATLAS, ATLAS], -1), {}, "has 2 volumes"),
        (0 * ATLAS, {}, "no region of atlas.nii.gz has a voxel"),
        (ATLAS, {"regions": "Left FA"}, "Did you mean 'Left FFA'"),
        (ATLAS, {"drop": "V2_2"}, "data.drop: 'V2_2' is not a feature"),
        (ATLAS, {"region_names": "labels.csv"}, "no column 'index'"),
        (ATLAS, {"atlas": None, "regions": 7}, "needs data.atlas"),
    ],
)
def test_a_wrong_atlas_is_a_clear_error(atlas, keys, fault):
    save_image("atlas.nii.gz", atlas)
    with pytest.raises(InputError, match=fault):
        read(**keys)


def test_voxels_are_smoothed_before_their_means_are_taken():
    expected = pytest.importorskip("nilearn.image").smooth_img("bold.nii", 2).get_fdata()[ATLAS == 7].mean(0)
    np.testing.assert_allclose(read(smoothing=2).x[:, 1], expected, atol=1e-5)
