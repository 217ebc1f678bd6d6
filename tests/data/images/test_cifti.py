"""CIFTI files, from the input to the maps."""

from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import pytest
from helpers import about, mean, selected, table
from image_helpers import loaded, save_image
from nibabel.cifti2 import BrainModelAxis, Cifti2Image, LabelAxis, ParcelsAxis, ScalarAxis, SeriesAxis

from sparsinv.errors import InputError

THALAMUS = BrainModelAxis.from_mask(np.ones((2, 2, 2)), "thalamus_left", np.diag([2.0, 2, 2, 1]))
RIGHT = BrainModelAxis.from_surface(np.arange(10), 20, "cortex_right")
AXIS = BrainModelAxis.from_surface(np.arange(0, 20, 2), 20, "cortex_left") + RIGHT + THALAMUS
Y = np.arange(80) % 2
NOISE = np.random.default_rng(0).normal(size=(80, 28))
VALUES = NOISE + np.outer(Y, np.eye(28)[3] - np.eye(28)[27]) * 4
SOURCE = {"kind": "nifti", "path": "bold.dtseries.nii", "labels": "labels.csv", "target": "y"}
MODEL = {"kind": "elastic_net", "l1": 0.2, "l2": 0.1}


def save(path, values, rows=None, axis=AXIS):
    rows = SeriesAxis(0, 2, len(values)) if rows is None else rows
    Cifti2Image(np.asarray(values, np.float32), (rows, axis)).to_filename(path)


@pytest.fixture(autouse=True)
def _files(_own_folder):
    save("bold.dtseries.nii", VALUES)
    pd.DataFrame({"y": Y, "run": np.arange(80) // 20}).to_csv("labels.csv", index=False)


def test_a_time_series_gives_maps_on_its_grayordinates(train, cli):
    run = train(data=SOURCE, model=MODEL, evaluation={"folds": 4})
    assert selected(run) == {"cortex_left_6", "voxel_1_1_1"} and "Detrended" in train.result.stderr
    weights, support = nibabel.load(run / "weights.dscalar.nii"), table(run, "support").set_index("feature")
    assert weights.header.get_axis(1) == AXIS and weights.nifti_header["intent_code"] == 3006
    assert np.array_equal(np.sign(weights.get_fdata()), [np.eye(28)[3] - np.eye(28)[27]])
    assert np.isnan(support.x["cortex_left_6"]) and support.x["voxel_1_1_1"] == 2
    cli("predict", run, "bold.dtseries.nii", "--out", "p.csv")
    assert list(table(Path(), "p").prediction) == list(Y)

    save("other.dtseries.nii", VALUES, axis=AXIS[:10] + THALAMUS + RIGHT)
    save_image("volume.nii", VALUES.T.reshape(28, 1, 1, 80))
    for path in ("other.dtseries.nii", "volume.nii"):
        assert "another grid" in cli("predict", run, path, "--resample", "--out", "q.csv", status=2).stderr


def test_noise_scores_at_chance(train):
    save("bold.dtseries.nii", NOISE)
    assert mean(train(data=SOURCE, evaluation={"folds": 4}), "accuracy") == pytest.approx(0.5, abs=0.15)


def test_a_table_of_maps_with_a_mask_and_an_atlas():
    for row in range(12):
        save(f"{row}.dscalar.nii", VALUES[[row]], ScalarAxis(["thickness"]))
    pd.DataFrame({"image": [f"{row}.dscalar.nii" for row in range(12)], "y": Y[:12]}).to_csv("maps.csv")
    save("mask.dscalar.nii", [np.arange(28) > 1], ScalarAxis(["mask"]))
    names = {number: (name, (0, 0, 0, 0)) for number, name in enumerate(["???", "L_V1", "R_V1"])}
    save("atlas.dlabel.nii", [[1] * 10 + [2] * 10 + [0] * 8], LabelAxis(["parcels"], [names]))
    source = {"kind": "nifti", "path": "maps.csv", "target": "y", "mask": "mask.dscalar.nii"}
    assert loaded(source | {"drop": "cortex_left_4"}).x == pytest.approx(VALUES[:12, 3:], abs=1e-6)
    data = loaded(source | {"atlas": "atlas.dlabel.nii"})
    assert data.features == ["L_V1", "R_V1"]
    assert data.x[:, 0] == pytest.approx(VALUES[:12, 2:10].mean(1), abs=1e-6)


def test_parcels_and_a_cut_off_file_are_clear_errors():
    save("bold.ptseries.nii", VALUES[:, :1], axis=ParcelsAxis.from_brain_models([("right", RIGHT)]))
    with pytest.raises(InputError, match="not a dense CIFTI"):
        loaded(SOURCE | {"path": "bold.ptseries.nii"})
    whole = Path("bold.dtseries.nii").read_bytes()
    for damaged in (whole[:-100], whole[:900], whole.replace(b"</Matrix>", b"</Matrox>")):
        Path("bold.dtseries.nii").write_bytes(damaged)
        with pytest.raises(InputError, match="cut off"):
            loaded(SOURCE)


def test_grayordinates_are_not_smoothed(train):
    with pytest.raises(InputError, match=r"data\.smoothing: found 4.*-cifti-smoothing"):
        loaded(SOURCE | {"smoothing": 4})
    run = train(data=SOURCE, model={"kind": "elastic_net", "max_features": 2}, evaluation={"kind": "none"})
    assert len(selected(run)) == 2 and "smoothing" not in about(run)["penalties"]
