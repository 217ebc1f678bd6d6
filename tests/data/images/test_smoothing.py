"""`data.smoothing`: a given width, and the regions that `auto` finds."""

from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import pytest
import torch
from helpers import GIVEN, SMALL, about, dataset, ignore, mean, selected, table
from image_helpers import loaded, save_image
from scipy.ndimage import gaussian_filter
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from sparsinv.data.dataset import Grid
from sparsinv.data.matrix import as_matrix
from sparsinv.errors import InputError
from sparsinv.methods.maps.clusters import Cluster, EffectMap
from sparsinv.methods.maps.discriminant import Discriminant, Shrunk
from sparsinv.methods.maps.pooling import Pooling
from sparsinv.methods.method import Request
from sparsinv.methods.registry import method_for
from sparsinv.preprocess.pipeline import Pipeline
from sparsinv.preprocess.preprocessor import Preprocessor
from sparsinv.preprocess.scaled_matrix import ScaledMatrix
from sparsinv.spec.run import Spec

smooth_img = pytest.importorskip("nilearn.image").smooth_img

SHAPE = (14, 12, 10)
AFFINE = np.diag([-2.0, 2, 2.5, 1])
SOURCE = {"kind": "nifti", "path": "images.nii", "labels": "labels.csv", "target": "y"}
LINEAR = {"kind": "elastic_net"}
Y, SITE = np.arange(240) % 2, np.arange(240) // 80
LAST_SITE = {"data": SOURCE | {"environment": "site"}, "evaluation": {"held_out": [2]}}


def ball(centre, radius):
    return ((np.moveaxis(np.indices(SHAPE), 0, -1) - centre) ** 2).sum(-1) <= radius**2


LEFT, RIGHT = ball((3, 4, 5), 2.5), ball((10, 7, 4), 2.5)


def noise(seed=0):
    values = gaussian_filter(np.random.default_rng(seed).normal(size=(*SHAPE, len(Y))), (0.5, 0.5, 0.5, 0))
    return values / values.std()


def planted(effect, y=Y):
    return noise() + effect[..., None] * y


def write(volumes, y=Y):
    save_image("images.nii", volumes, AFFINE)
    pd.DataFrame({"y": y, "site": SITE}).to_csv("labels.csv", index=False)


def volume(run, name="support"):
    return nibabel.load(run / f"{name}.nii.gz").get_fdata()


def dice(found, truth):
    return 2 * (found & truth).sum() / (found.sum() + truth.sum())


def voxel_design(volumes, y=Y, sites=None):
    data = dataset(volumes.reshape(-1, len(y)).T.astype(np.float32), y, environments=sites)
    return Preprocessor(data, torch.device("cpu"), Pipeline(align=True))(np.arange(len(y)))


def clusters(volumes, **keys):
    grid = Grid(SHAPE, AFFINE, np.arange(np.prod(SHAPE)))
    (found,) = EffectMap(voxel_design(volumes, **keys), grid).clusters([4.0])
    return [np.isin(grid.voxels, each.columns).reshape(SHAPE) for each in found]


def assert_predict_repeats_the_held_out_scores(cli, run, path="images.nii"):
    cli("predict", run, path, "--out", "p.csv")
    np.testing.assert_allclose(
        table(Path(), "p")["p:1"][SITE == 2], table(run, "predictions")["p:1"], atol=1e-4
    )


def test_a_given_width_is_nilearns():
    write(noise())
    save_image("mask.nii", LEFT, AFFINE)
    expected = smooth_img("images.nii", 5).get_fdata()[LEFT].T
    np.testing.assert_allclose(loaded(SOURCE | {"mask": "mask.nii", "smoothing": 5}).x, expected, atol=1e-5)
    np.testing.assert_allclose(loaded(SOURCE | {"mask": "mask.nii"}).x, noise()[LEFT].T, atol=1e-5)


def test_a_missing_voxel_stays_missing_and_spoils_no_neighbour():
    volumes = np.full((*SHAPE, len(Y)), 7.0)
    volumes[3, 4, 5, 0] = np.nan
    write(volumes)
    x = loaded(SOURCE | {"smoothing": 6}).x
    assert np.isnan(x).sum() == 1
    np.testing.assert_allclose(x[~np.isnan(x)], 7, rtol=1e-5)


def test_the_simulation_is_smoothed_too():
    source = {"kind": "synthetic", "generator": "stop_signal", "shape": [8, 9, 8], "volumes": 150}
    plain, smoothed = loaded(source), loaded(source | {"smoothing": 6})
    image = nibabel.Nifti1Image(np.array(plain.x).T.reshape(8, 9, 8, -1), plain.grid.affine)
    np.testing.assert_allclose(smoothed.x.T, smooth_img(image, 6).get_fdata().reshape(-1, 150), atol=1e-5)


@pytest.mark.parametrize("value", [-1, 500, "wide", [4, 6]])
def test_a_wrong_width_is_a_clear_error(value):
    with pytest.raises(InputError, match=r"data\.smoothing.*from 0 to 100 mm, none, or auto"):
        loaded(SOURCE | {"smoothing": value})


@pytest.mark.parametrize("model", [LINEAR, GIVEN["elastic_net"]], ids=["tuned", "given"])
def test_predict_smooths_as_training_did(train, cli, model):
    write(planted(0.6 * LEFT))
    run = train(**LAST_SITE | {"data": LAST_SITE["data"] | {"smoothing": 4}}, model=model)
    assert mean(run, "auc") > 0.8
    assert_predict_repeats_the_held_out_scores(cli, run)


@pytest.mark.parametrize(
    "model",
    [
        LINEAR,
        LINEAR | {"l2": 0, "max_features": "auto"},
        {"kind": "invariant_search"},
        *(SMALL[kind] | {"epochs": 60} for kind in ("hidden", "spinn", "sier_net", "easier_net")),
    ],
    ids=["linear", "lasso", "search", "hidden", "spinn", "sier_net", "easier_net"],
)
def test_every_kind_recovers_regions_and_needs_only_their_voxels(train, cli, model):
    write(volumes := planted(0.5 * LEFT - 0.5 * RIGHT))
    run = train(**LAST_SITE, model=model)
    found, weights = volume(run) != 0, volume(run, "weights")
    assert dice(found, LEFT | RIGHT) > 0.7 and mean(run, "auc") > 0.9
    assert about(run)["penalties"]["smoothing"] > 0
    assert (weights[found & LEFT] > 0).all() and (weights[found & RIGHT] < 0).all()
    save_image("only.nii", volumes * found[..., None], AFFINE)
    assert_predict_repeats_the_held_out_scores(cli, run, "only.nii")


def test_a_regression_recovers_its_region(train):
    y = np.random.default_rng(1).normal(size=len(Y))
    write(planted(0.4 * LEFT, y), 50 + 10 * y)
    run = train(**LAST_SITE, model=LINEAR)
    assert dice(volume(run) != 0, LEFT) > 0.7 and mean(run, "r2") > 0.5


def test_a_survival_outcome_recovers_its_region(train):
    random = np.random.default_rng(1)
    write(planted(0.5 * LEFT, risk := random.normal(size=len(Y))))
    times = {"y": random.exponential(np.exp(-1.5 * risk)), "died": 1 * (random.random(len(Y)) < 0.7)}
    pd.DataFrame(times | {"site": SITE}).to_csv("labels.csv", index=False)
    run = train(**LAST_SITE | {"data": LAST_SITE["data"] | {"event": "died"}}, model=LINEAR | {"l2": 0})
    assert dice(volume(run) != 0, LEFT) > 0.7 and mean(run, "c_index") > 0.7


def test_missing_and_constant_voxels_leave_the_region_whole(train):
    volumes = planted(0.6 * LEFT)
    volumes[np.random.default_rng(0).random(volumes.shape) < 0.05], volumes[-1] = np.nan, 3
    write(volumes)
    assert dice(volume(train(**LAST_SITE, model=LINEAR)) != 0, LEFT) > 0.7


def test_a_fine_pattern_is_not_smoothed(train):
    write(planted(0.7 * LEFT * (-1.0) ** np.indices(SHAPE).sum(0)))
    run = train(**LAST_SITE, model=LINEAR)
    assert about(run)["penalties"]["smoothing"] == 0 and mean(run, "auc") > 0.95


def test_the_inner_folds_try_each_width_and_keep_regions_that_separate_the_classes(train):
    write(planted(1.5 * LEFT))
    tried = table(train(**LAST_SITE, model=LINEAR), "tuning")
    assert set(tried.smoothing) == {0, 3, 5, 8} and list(tried.query("chosen == 1").smoothing) == [5]


@pytest.mark.parametrize(
    "keys",
    [
        {"data": SOURCE | {"smoothing": "none"}, "model": LINEAR | {"max_features": 3}},
        {"data": SOURCE, "model": LINEAR | {"max_features": 3}, "preprocess": {"scale": "standard"}},
        {"data": SOURCE, "model": GIVEN["elastic_net"]},
    ],
    ids=["none", "scale", "given"],
)
def test_a_spec_can_keep_its_voxels_as_they_are(train, keys):
    write(planted(1.0 * LEFT))
    assert "smoothing" not in about(train(**keys, evaluation={"kind": "none"}))["penalties"]


@pytest.mark.parametrize("smoothing", ["auto", 6])
def test_noise_scores_at_chance(train, smoothing):
    write(noise())
    run = train(
        data=SOURCE | {"smoothing": smoothing}, model=LINEAR, evaluation={"folds": 2, "inner_folds": 2}
    )
    assert abs(mean(run, "auc") - 0.5) < 0.1 and about(run)["verdicts"]["chance"] != "better"


def test_held_out_labels_do_not_reach_the_map(train):
    write(volumes := planted(0.5 * LEFT))
    first = volume(train("first", **LAST_SITE, model=LINEAR), "weights")
    write(volumes, np.where(SITE == 2, 1 - Y, Y))
    np.testing.assert_array_equal(volume(train("second", **LAST_SITE, model=LINEAR), "weights"), first)


@pytest.mark.parametrize("model", [{"kind": "invariant_search"}, LINEAR | {"select": "invariant"}])
def test_the_search_rejects_a_region_that_changes_between_sites(train, model):
    write(planted(0.6 * LEFT) + RIGHT[..., None] * Y * np.array([1.5, 0.4, -1.5])[SITE])
    run = train(**LAST_SITE, model=model)
    found = volume(run) != 0
    assert dice(found, LEFT) > 0.7 and not found[RIGHT].any() and mean(run, "auc") > 0.85
    assert dice(volume(run, "rejected") != 0, RIGHT) > 0.7


def test_scaling_by_site_removes_a_new_sites_offset_from_a_region(train, cli):
    write(planted(0.6 * LEFT) + 3.0 * LEFT[..., None] * (SITE == 2))
    run = train(**LAST_SITE, model=LINEAR, preprocess={"scale": "per_environment"})
    assert dice(volume(run) != 0, LEFT) > 0.7 and mean(run, "accuracy") > 0.85
    cli("predict", run, "images.nii", "--labels", "labels.csv", "--out", "p.csv")
    np.testing.assert_allclose(
        table(Path(), "p")["p:1"][SITE == 2], table(run, "predictions")["p:1"], atol=1e-4
    )


def test_scaling_on_disk_equals_scaling_in_memory():
    x = (noise()[0, 0].T * (1 + SITE[:, None]) + SITE[:, None]).astype(np.float32)
    x[5, 2], x[SITE == 1, 3] = np.nan, 4
    training, sites, columns = np.arange(len(Y)) < 120, SITE.astype(str), torch.tensor([1, 2, 3, 7])
    expected = Pipeline(scale="per_environment", spared=(7,)).within_environments(x, sites, training)
    matrix = ScaledMatrix(as_matrix(x, torch.device("cpu")), sites, training, (7,))
    np.testing.assert_allclose(matrix.take(torch.arange(len(Y)), columns), expected[:, columns], atol=1e-5)


def test_a_cap_counts_voxels_and_a_kept_voxel_stays(train):
    write(planted(0.8 * LEFT - 0.8 * RIGHT))
    source = LAST_SITE["data"] | {"keep": "voxel_0_0_0"}
    run = train(**LAST_SITE | {"data": source}, model=LINEAR | {"max_features": 40})
    found = volume(run) != 0
    assert "voxel_0_0_0" in selected(run) and found.sum() <= 40 and found[LEFT].any() and found[RIGHT].any()


def test_stable_voxels_lie_in_the_region(train):
    write(planted(0.8 * LEFT))
    run = train(data=SOURCE, model=LINEAR, evaluation={"kind": "none"}, stability={"splits": 5})
    stable = volume(run, "stability_rate") >= 0.6
    assert stable.sum() >= 5 and LEFT[stable].all()


@pytest.mark.parametrize("size", [0.5, 4])
def test_a_regions_extent_does_not_grow_with_its_strength(size):
    found = clusters(planted(size * LEFT))
    assert len(found) == 1 and dice(found[0], LEFT) > 0.75


def test_adjacent_regions_of_different_classes_stay_apart():
    y, other = np.arange(len(Y)) % 3, np.roll(LEFT, 5, axis=0)
    found = clusters(planted(LEFT, y == 1) + other[..., None] * (y == 2), y=y)
    assert len(found) == 2 and all(max(dice(each, truth) for each in found) > 0.75 for truth in (LEFT, other))


def test_noise_seldom_has_a_region_even_where_sites_differ_in_level_and_prevalence():
    y = (np.random.default_rng(0).random(len(Y)) < np.array([0.2, 0.5, 0.8])[SITE]).astype(int)
    found = [
        clusters(noise(seed) + LEFT[..., None] * SITE, y=y, sites=SITE.astype(str)) for seed in range(10)
    ]
    assert sum(map(bool, found)) <= 2


@pytest.mark.parametrize("kind", GIVEN)
def test_a_fit_on_regions_predicts_the_same_from_their_voxels(kind, monkeypatch):
    monkeypatch.setattr("sparsinv.methods.network_method.clipped", lambda design: design)
    whole = voxel_design(100 + 3 * planted(0.5 * LEFT) + SITE, sites=SITE.astype(str))
    places = [np.flatnonzero(each) for each in (RIGHT, LEFT)]
    pooling = Pooling.of_clusters(
        whole, [Cluster(each, np.linspace(0.5, 1, len(each))) for each in places], None
    )
    method = method_for(Spec(data=SOURCE, model=GIVEN[kind] | {"epochs": 20}).model)
    request = Request(pooling.design, method.grid(pooling.design)[0], tuple(range(method.members)))
    (fit,) = method.fit([request], ignore)
    expected = fit.on(pooling.design.matrix, pooling.design.rows)
    assert expected.std() > 0.01
    np.testing.assert_allclose(pooling.placed(fit, whole).on(whole.matrix, whole.rows), expected, atol=1e-4)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_discriminant_without_a_ridge_is_scikit_learns(classes):
    y = np.arange(len(Y)) % 5 % classes
    volumes = planted(0.5 * LEFT, y)[3, 4]
    design, x = voxel_design(volumes, y), volumes.T
    (fit,) = Discriminant(False).fit([Request(design, Shrunk(), (0,))], ignore)
    expected = LinearDiscriminantAnalysis(solver="lsqr").fit(x, y).predict_proba(x)
    np.testing.assert_allclose(fit.on(design.matrix, design.rows), expected, atol=1e-3)
