"""Features that are pixels or voxels, shown in their places."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..runs.read import Run
from .canvas import Plot, canvas, finished

SLICES = 6


def weight_images(run: Run) -> Iterator[Plot]:
    rows = [row for row in run.support if row["selected"]]
    found = [re.fullmatch(r"pixel_(\d{1,3})_(\d{1,3})", row["feature"]) for row in rows]
    if not rows or not all(found):
        return
    places = np.array([[int(each) for each in match.groups()] for match in found if match])
    names = [name for name in rows[0] if name.startswith("coefficient")][:20] or ["importance"]
    lines = -(-len(names) // 5)
    figure, axes = canvas(1.8 * lines if len(names) > 1 else 3, min(len(names), 5), lines)
    images = np.zeros((len(names), *np.maximum(places.max(0) + 1, 28)))
    images[:, *places.T] = [[float(row[name]) for row in rows] for name in names]
    limit = np.quantile(np.abs(images[images != 0]), 0.99) if images.any() else 1
    for own, name, image in zip(axes, names, images, strict=False):
        shown = own.imshow(image, cmap="RdBu_r", vmin=-limit, vmax=limit)
        own.set_title(name.removeprefix("coefficient:"))
    for own in axes:
        own.set_axis_off()
    figure.colorbar(shown, ax=axes, shrink=0.8)
    yield finished(figure, "weights", "Weights", "The final fit. A white pixel is not used.")


def brain_maps(run: Run) -> Iterator[Plot]:
    if "support.nii.gz" not in run.about.files or not run.about.n_selected:
        return
    rate = next(
        (name for name in ("stability_rate", "fold_rate") if f"{name}.nii.gz" in run.about.files), None
    )
    labels = {"support": "importance"} | (
        {rate: rate.replace("_", " ")} if rate and len(run.about.folds) != 1 else {}
    )
    (mask, affine), maps = _upright(run, "mask"), [_upright(run, name)[0] for name in labels]
    # Axial slices, unless the image is a single slice in another plane.
    axis = int(np.argmin(mask.shape)) if min(mask.shape) == 1 else 2
    weight, chosen = np.moveaxis(maps[0] ** 2, axis, 0).sum((1, 2)), list[int]()
    while len(chosen) < SLICES and weight.max() > 0:
        chosen.append(peak := int(weight.argmax()))
        weight[max(peak - len(weight) // 25, 0) : peak + len(weight) // 25 + 1] = 0
    across, up = (each for each in range(3) if each != axis)
    sizes = np.linalg.norm(affine[:3, :3], axis=0)
    tall = mask.shape[up] * sizes[up] / (mask.shape[across] * sizes[across])
    figure, axes = canvas(len(maps) * (0.35 + min(7 / len(chosen) * tall, 2.6)), len(chosen), len(maps))
    for line, (label, volume) in enumerate(zip(labels.values(), maps, strict=True)):
        row = axes[line * len(chosen) :][: len(chosen)]
        for own, place in zip(row, sorted(chosen), strict=True):
            options = {"origin": "lower", "aspect": sizes[up] / sizes[across], "interpolation": "nearest"}
            own.imshow(mask.take(place, axis).T, cmap="Greys", vmin=0, vmax=4, **options)
            shown = own.imshow(
                np.ma.masked_equal(volume.take(place, axis).T, 0),
                cmap="YlOrRd",
                vmin=0,
                vmax=volume.max(),
                **options,
            )
            centre = np.append(np.where(np.arange(3) == axis, place, np.array(mask.shape) / 2), 1)
            own.set_title(f"{'xyz'[axis]} = {round((affine @ centre)[axis])} mm", fontsize=8)
            own.set_axis_off()
        figure.colorbar(shown, ax=row, label=label, shrink=0.85, aspect=12)
    caption = (
        "The slices that hold the most importance, over the mask in grey."
        + " The subject's left is on the left." * (axis > 0)
    )
    yield finished(figure, "brain", "Brain maps", caption)


def _upright(run: Run, name: str) -> tuple[np.ndarray, np.ndarray]:
    import nibabel

    path = run.file(f"{name}.nii.gz")
    try:
        image: Any = nibabel.as_closest_canonical(nibabel.load(path))
        return image.get_fdata(), image.affine
    except Exception:  # nibabel, gzip and zlib each have their own
        raise run.damaged(f"{name}.nii.gz") from None
