"""`make fmri`: the tables on images in docs/results.md and docs/performance.md.

Name cases to run only those. Times are CPU seconds.
"""

import os
import subprocess
import time
import warnings
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import nibabel
import numpy as np
import psutil
from harness import COMMAND, data_folder
from nilearn.decoding import FREMClassifier, SpaceNetClassifier
from scipy import ndimage
from sklearn.cluster import FeatureAgglomeration
from sklearn.feature_extraction import grid_to_graph
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from studies import heading, line, main, trained

from sparsinv import ElasticNetILCClassifier
from sparsinv.data.load import load
from sparsinv.preprocess.pipeline import Pipeline
from sparsinv.runs.execute import train
from sparsinv.runs.listener import Listener
from sparsinv.runs.new_samples import NewData
from sparsinv.runs.predict import predict
from sparsinv.runs.read import Run
from sparsinv.spec.load import Draft
from sparsinv.spec.run import Spec

GRID, AFFINE, TRAINING = (24, 28, 24), np.diag([3.0, 3, 3, 1]), 160
PLACES = np.moveaxis(np.indices(GRID), 0, -1)
LINEAR = {"kind": "elastic_net"}


def _ball(centre, radius):
    return 1.0 * (((PLACES - centre) ** 2).sum(-1) <= radius**2)


def _box(first, last):
    return 1.0 * ((first <= PLACES) & (last >= PLACES)).all(-1)


#: By how many sds of its noise each voxel differs between the two classes.
SPHERES = 0.4 * (_ball((7, 8, 12), 3) - _ball((16, 19, 12), 3))
EFFECTS = {
    "two spheres": SPHERES,
    "… that touch": 0.4 * (_ball((11, 10, 12), 3) - _ball((11, 17, 12), 3)),
    "… of 0.25 sd": SPHERES * 0.25 / 0.4,
    "three small spheres": 0.6 * (_ball((7, 8, 12), 2) - _ball((16, 19, 12), 2) + _ball((7, 20, 6), 2)),
    "one large sphere": 0.28 * _ball((11, 13, 12), 6),
    "unequal spheres": 0.52 * _ball((7, 8, 12), 4) + 0.28 * _ball((16, 19, 12), 3),
    "a rod and a plate": 0.4 * (_box((4, 4, 10), (7, 23, 12)) + _box((13, 8, 4), (14, 17, 15))),
    "a chequered sphere": 0.4 * _ball((11, 13, 12), 3) * (-1.0) ** PLACES.sum(-1),
    "scattered voxels": 0.8 * (PLACES % (8, 14, 12) == 4).all(-1),
}


def _draw(effect, seed):
    """Images, [I, J, K, samples], with their classes. Those after the training images are for scoring."""
    y = np.arange(TRAINING + 400) % 2
    noise = np.random.default_rng(seed).standard_normal((*GRID, len(y)), np.float32)
    noise = ndimage.gaussian_filter(noise, (0.6, 0.6, 0.6, 0))
    return (noise / noise.std() + effect[..., None] * (y - 0.5)).astype(np.float32), y


def _dice(found, truth):
    return 2 * (found & truth).sum() / (found.sum() + truth.sum())


def _ours(images, y, runs, mask, new, model=LINEAR, smoothing="auto"):
    """The predicted classes of the new images, the map of weights, and the seconds from files to a run."""
    with TemporaryDirectory() as scratch:
        folder, os.environ["SPARSINV_CACHE"] = Path(scratch), scratch
        for name, image in {"images": images, "mask": mask, "new": new}.items():
            image.to_filename(folder / f"{name}.nii")
        np.savetxt(folder / "labels.csv", np.column_stack([y, runs]), "%d", ",", header="y,site", comments="")
        source = {"path": "images.nii", "mask": "mask.nii", "labels": "labels.csv"}
        data = {key: folder / name for key, name in source.items()} | {"kind": "nifti", "target": "y"}
        data |= {
            "task": "classification",
            "smoothing": smoothing,
            "environment": "site" if runs.any() else None,
        }
        started = time.process_time()
        spec = Spec(data=data, model=model, evaluation={"kind": "none"}, baselines=[])
        train(spec, folder / "run", Listener())
        seconds = time.process_time() - started
        predict(folder / "run", NewData(folder / "new.nii"), folder / "new.csv")
        predicted = np.loadtxt(folder / "new.csv", int, delimiter=",", skiprows=1, usecols=1)
        return predicted, nibabel.load(folder / "run/weights.nii.gz").get_fdata(), seconds


def _nilearn(kind):
    def fitted(images, y, runs, mask, new):
        started = time.process_time()
        with warnings.catch_warnings(action="ignore"):
            model = kind(mask=mask, verbose=0).fit(images, y)
            seconds, predicted = time.process_time() - started, model.predict(new).astype(int)
        return predicted, _on_grid(model.coef_.T, mask), seconds

    return fitted


def _ward(images, y, runs, mask, new):
    """The elastic net on the means of clusters, of which there are a tenth as many as voxels, as in FREM."""
    started, inside = time.process_time(), mask.get_fdata() > 0
    clusters = FeatureAgglomeration(
        inside.sum() // 10, connectivity=grid_to_graph(*inside.shape, mask=inside)
    )
    model = ElasticNetILCClassifier().fit(clusters.fit_transform(images.get_fdata()[inside].T), y)
    seconds = time.process_time() - started
    predicted = model.predict(clusters.transform(new.get_fdata()[inside].T))
    return predicted, _on_grid(model.coef_.T[clusters.labels_], mask), seconds


def _on_grid(weights, mask):
    volume = np.zeros((*mask.shape, weights.shape[1]))
    volume[mask.get_fdata() > 0] = weights
    return volume


def _scores(fit, splits, mask, truth=None, **keys):
    """Over the splits: the mean accuracy, voxels, Dice, correlation between two maps, and seconds."""
    results, maps, inside = [], [], mask.get_fdata() > 0
    for volumes, y, runs, training in splits:
        images, new = (nibabel.Nifti1Image(volumes[..., rows], mask.affine) for rows in (training, ~training))
        predicted, weights, seconds = fit(images, y[training], runs[training], mask, new, **keys)
        found = weights.reshape(*inside.shape, -1).any(-1)
        dice = np.nan if truth is None else _dice(found, truth)
        results.append((np.mean(predicted == y[~training]), found.sum(), dice, seconds))
        maps.append(weights[inside].ravel())
    accuracy, voxels, dice, seconds = np.mean(results, 0)
    return accuracy, round(voxels), dice, np.corrcoef(maps)[np.triu_indices(len(maps), 1)].mean(), seconds


def _planted(fit, effect, draws, **keys):
    images = (_draw(effect, seed) for seed in range(100, 100 + draws))
    splits = ((volumes, y, 0 * y, np.arange(len(y)) < TRAINING) for volumes, y in images)
    return _scores(fit, splits, nibabel.Nifti1Image(np.ones(GRID), AFFINE), effect != 0, **keys)


COLUMNS = "accuracy", "voxels", "Dice", "correlation of maps", "seconds"


def regions():
    """The default elastic net on planted regions, beside the same without smoothing."""
    heading("planted", "its voxels", *COLUMNS[:3], "without smoothing: accuracy", "Dice")
    for label, effect in EFFECTS.items():
        accuracy, _, dice, *_ = _planted(_ours, effect, 5, smoothing=0)
        line(label, np.count_nonzero(effect), *_planted(_ours, effect, 5)[:3], accuracy, dice)


def kinds():
    """The other kinds on the two spheres."""
    heading("fit", *COLUMNS)
    small = {"layers": 2, "width": 16}
    for kind, keys in {"invariant_search": {}, "spinn": {}, "sier_net": small, "easier_net": small}.items():
        line(kind, *_planted(_ours, SPHERES, 3, model={"kind": kind, **keys}))


def _slice(*settings):
    files = {"path": "bold.nii.gz", "labels": "attributes_literal.txt", "mask": "mask.nii.gz"}
    paths = [f"data.{key}={data_folder() / 'fmri/haxby_slice' / name}" for key, name in files.items()]
    return Draft.read("haxby", [*paths, *settings]).spec()


def peers():
    """nilearn's decoders with their defaults, on five draws of the spheres and four folds of Haxby's runs."""
    spec = _slice()
    data, mask = load(spec), nibabel.load(spec.data.mask)
    volumes, runs = _on_grid(data.x.T, mask).astype(np.float32), data.environments.astype(int)
    folds = [(volumes, data.y, runs, runs % 4 != fold) for fold in range(4)]
    heading("data", "fit", *COLUMNS)
    fits = {"Ward": _ward, "FREM": _nilearn(FREMClassifier), "SpaceNet": _nilearn(SpaceNetClassifier)}
    _planted(_ours, SPHERES, 2)  # so that imports are not timed
    for label, fit in ({"sparsinv": _ours} | fits).items():
        line("spheres", label, *_planted(fit, SPHERES, 5))
        line("Haxby", label, *_scores(fit, folds, mask))


def haxby():
    """The shipped spec and some variants, with each scan run held out in turn."""
    heading("fit", "accuracy", "±", "voxels", "seconds")
    root = data_folder() / "fmri/haxby_runs"
    tree = (
        f"data={{kind: bids, path: '{root}', mask: '{root}/masks/1slice_brain.nii.gz', target: trial_type, "
        "environment: run, entities: {acq: 1slice}}"
    )
    for label, settings in {
        "haxby": [],
        "at most 100": ["model.max_features=100"],
        "at most 50": ["model.max_features=50"],
        "smoothing: none": ["data.smoothing=none"],
        "smoothing: 6": ["data.smoothing=6"],
        "BIDS, lag 0": [tree, "data.lag=0"],
        "BIDS, lag 4": [tree, "data.lag=4"],
        "BIDS, GLM": [tree],
    }.items():
        started = time.process_time()
        scores = trained(**_slice(*settings).model_dump()).own_scores
        accuracy, seconds = scores["accuracy"], round(time.process_time() - started)
        line(label, accuracy.mean, accuracy.error, round(scores["n_selected"].mean), seconds)


def _watched(label, out, name, *settings):
    """The whole command, and its peak of memory that is not file cache (Linux)."""
    command = [COMMAND, "train", name, "--out", out, *(f"--set={each}" for each in settings)]
    process, peak, seconds = psutil.Popen(command, stdout=subprocess.DEVNULL), 0, 0
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, (memory := process.memory_info()).rss - memory.shared)
            seconds = sum(process.cpu_times()[:2])
        time.sleep(0.05)
    scores = {name: each.mean for name, each in Run(out).own_scores.items()}
    figures = scores["balanced_accuracy"], round(scores["n_selected"]), scores["support_dice"]
    line(label, *figures, round(seconds), round(peak / 2**20))


def _given_the_regions(data, scaled):
    """A logistic regression on the mean of each planted region, which may be `scaled` within each session."""
    planted = np.isin(data.grid.voxels, data.truth.support).reshape(data.grid.shape)
    labels, count = ndimage.label(planted)
    x = np.column_stack([data.x[:, labels.ravel() == at + 1].mean(1) for at in range(count)])
    if scaled:
        x = Pipeline(scale="per_environment").within_environments(x, data.environments)
    late = data.environments == "3"
    model = LogisticRegression(class_weight="balanced", C=100).fit(x[~late], data.y[~late])
    return balanced_accuracy_score(data.y[late], model.predict(x[late])), planted.sum(), 1.0


def stop_signal():
    """The simulation at the paper's size. It takes 7 GiB of disk."""
    heading("fit", "balanced accuracy", "voxels", "Dice", "seconds", "MiB")
    with TemporaryDirectory() as scratch:
        os.environ["SPARSINV_CACHE"] = scratch
        fits = {
            "stop_signal, which writes the cache": ["stop_signal"],
            "… without scaling by session": ["stop_signal", "preprocess.scale=auto"],
            "elastic_net, without it": ["stop_signal", "preprocess.scale=auto", "model.kind=elastic_net"],
            "the paper's network": ["stop_signal_paper"],
            "… without its AND-mask": ["stop_signal_paper", "model.ilc={threshold: 0}"],
        }
        for number, (label, arguments) in enumerate(fits.items()):
            _watched(label, Path(scratch, str(number)), *arguments)
        data = load(Draft.read("stop_signal").spec())
        line("given the regions", *_given_the_regions(data, scaled=True))
        line("… without scaling by session", *_given_the_regions(data, scaled=False))


if __name__ == "__main__":
    main(regions, kinds, peers, haxby, stop_signal)
