"""The brain maps of a report."""

import nibabel
import numpy as np
import pandas as pd
import pytest
from nibabel.cifti2 import BrainModelAxis, Cifti2Image, ScalarAxis

from sparsinv.report import image_plots, tables
from sparsinv.runs.read import Run

Y = np.arange(40) % 2
#: Its first axis runs to the left. Voxel 1, 3, 0 lies at 40, 0, 20 mm, and voxel 5, 3, 0 at -40, 0, 20 mm.
AFFINE = np.array([[-20.0, 0, 0, 60], [0, 20, 0, -60], [0, 0, 20, 20], [0, 0, 0, 1]])
VOLUMES = np.random.default_rng(0).normal(size=(7, 7, 2, 40)).astype(np.float32)
VOLUMES[1, 3, 0] += 5 * Y
VOLUMES[5, 3, 0] -= 5 * Y


@pytest.fixture
def drawn(train, monkeypatch):
    """Train on an image, and give its plot's first axes and its caption."""
    monkeypatch.setattr(image_plots, "finished", lambda figure, *words: (figure.axes[0], words[-1]))
    pd.DataFrame({"y": np.array(["rest", "task"])[Y]}).to_csv("labels.csv", index=False)

    def draw(image, path):
        image.to_filename(path)
        source = {"kind": "nifti", "path": path, "labels": "labels.csv", "target": "y"}
        model = {"kind": "elastic_net", "l1": 0.25, "l2": 0.5}
        return next(image_plots.brain_maps(Run(train(data=source, model=model, evaluation={"kind": "none"}))))

    return draw


@pytest.mark.parametrize(
    ("path", "code", "standard"),
    [
        ("bold.nii", 4, True),
        ("bold.nii", 2, False),
        ("space-MNI152NLin6Asym_bold.nii", 1, True),
        ("space-MNIInfant_bold.nii", 4, False),
    ],
)
def test_weights_are_signed_and_lie_on_the_template_only_in_its_space(drawn, path, code, standard):
    datasets = pytest.importorskip("nilearn.datasets")
    image = nibabel.Nifti1Image(VOLUMES, AFFINE)
    image.set_sform(AFFINE, code)
    axes, caption = drawn(image, path)
    background, weights = (each.get_array() for each in axes.images)
    assert weights[3, 1] < 0 < weights[3, 5] and "higher value favours 'task'" in caption
    assert ("MNI152" in caption) == standard == (len(np.unique(background)) > 2)
    if standard:
        template = datasets.load_mni152_template(resolution=1)
        i, j, k = np.linalg.solve(template.affine, [-70, -70, 20, 1])[:3].astype(int)
        anatomy = template.get_fdata()[i : i + 140, j : j + 140, k].T
        inside = (anatomy > 0.3) & (background < 1)
        assert np.corrcoef(anatomy[inside], background[inside])[0, 1] > 0.95


def test_rejected_voxels_are_drawn_and_clusters_have_a_sign(train, monkeypatch):
    monkeypatch.setattr(image_plots, "finished", lambda figure, *words: (figure.axes[:2], words[-1]))
    y, site = np.arange(240) % 2, np.arange(240) // 80
    volumes = np.random.default_rng(0).normal(size=(7, 7, 3, 240)).astype(np.float32)
    volumes[:2, :2, 0] -= y
    volumes[5:, 5:, 2] += y * np.array([3, 1.5, 0])[site]
    nibabel.Nifti1Image(volumes, np.diag([1.875, 2, 2, 1])).to_filename("bold.nii")
    pd.DataFrame({"y": y, "site": site}).to_csv("labels.csv", index=False)
    source = {"kind": "nifti", "path": "bold.nii", "labels": "labels.csv", "target": "y"}
    source |= {"environment": "site"}
    run = Run(train(data=source, model={"kind": "invariant_search"}, evaluation={"kind": "none"}))
    (_, upper), caption = next(image_plots.brain_maps(run))
    assert upper.get_title() == "z = 4 mm" and "purple" in caption
    assert upper.images[1].get_array()[5:, 5:].count() == 4
    sheet = next(tables.clusters(run, 1))
    *_, weight, x, _, _ = sheet.rows[0]
    assert float(weight) < 0 and x in ("0", "1.9")


def test_cifti_weights_are_summed_by_structure_and_sign(drawn):
    left, right = (BrainModelAxis.from_surface(range(49), 49, f"cortex_{side}") for side in ("left", "right"))
    image = Cifti2Image(VOLUMES.reshape(98, 40).T, (ScalarAxis(["map"] * 40), left + right))
    axes, _ = drawn(image, "maps.dscalar.nii")
    assert [label.get_text() for label in axes.get_yticklabels()] == ["cortex left", "cortex right"]
    assert [np.sign(bar.get_width()) for bar in axes.patches] == [1, 0, 0, -1]
