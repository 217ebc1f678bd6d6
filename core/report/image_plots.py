"""Features that are pixels, voxels or grayordinates, shown in their places."""

import re
from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
from matplotlib.colors import LinearSegmentedColormap, ListedColormap

from ..data.images.space import structure_name
from ..runs.read import Run
from .blocks import Plot
from .canvas import WIDTH, canvas, finished, name_rows, short

SLICES = 6
MOST_CLASSES = 12
MOST_PIXELS = 256  # across a slice of the template
MNI152_CODE = 4  # of NIfTI's sform and qform
#: Blue below zero and red above. It has no white in the middle, so that small weights show on grey.
SIGNED = LinearSegmentedColormap.from_list(
    "signed",
    [
        (0, "#08258f"),
        (0.25, "#1f6fe0"),
        (0.5, "#62d0ff"),
        (0.5, "#ffc14d"),
        (0.75, "#f0501e"),
        (1, "#990000"),
    ],
)
RATES = LinearSegmentedColormap.from_list("rates", ["#b8e986", "#00582b"])
REJECTED = ListedColormap(["#a63fd4"])


def weight_images(run: Run) -> Iterator[Plot]:
    """The weights of features that are named like `pixel_ROW_COLUMN`, as a picture for each class."""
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
    limit = _colour_limit(images)
    for own, name, image in zip(axes, names, images, strict=False):
        shown = own.imshow(image, cmap="RdBu_r", vmin=-limit, vmax=limit)
        own.set_title(name.removeprefix("coefficient:"))
    for own in axes:
        own.set_axis_off()
    figure.colorbar(shown, ax=axes, shrink=0.8)
    yield finished(figure, "weights", "Weights", "The final fit. A white pixel is not used.")


def brain_maps(run: Run) -> Iterator[Plot]:
    """A run's signed weights: on slices of the brain, or by structure for CIFTI files."""
    if run.about.n_selected and "weights.nii.gz" in run.about.files:
        yield _volume_maps(run)
    elif run.about.n_selected and "weights.dscalar.nii" in run.about.files:
        yield _structure_weights(run)


def _volume_maps(run: Run) -> Plot:
    mask, affine = _upright(run, "mask")
    titles, meaning = _outputs(run)
    weights = _upright(run, "weights")[0].reshape(*mask.shape, -1)
    limit = _colour_limit(weights)
    rows = [(title, weights[..., at], SIGNED, -limit, limit) for at, title in enumerate(titles)]
    rates = [name for name in ("stability_rate", "fold_rate") if f"{name}.nii.gz" in run.about.files]
    if rates and len(run.about.folds) != 1:
        rows.append((rates[0].replace("_", " "), _upright(run, rates[0])[0], RATES, 0, 1))

    # Axial slices, unless the image is a single slice in another plane.
    axis = int(np.argmin(mask.shape)) if min(mask.shape) == 1 else 2
    importance, rejected = _upright(run, "support")[0], np.zeros(mask.shape)
    if "rejected.nii.gz" in run.about.files:
        rejected = _upright(run, "rejected")[0]
    # In the choice of slices, a rejected voxel counts as much as an average selected one.
    places = _telling_slices(importance + rejected * importance[importance > 0].mean(), axis)
    width, height = np.delete(mask.shape * np.linalg.norm(affine[:3, :3], axis=0), axis)
    extent = {"origin": "lower", "extent": (0, width, 0, height), "interpolation": "nearest"}
    template = _template(_read(run, "mask.nii.gz").header)
    tall = min(0.85 * WIDTH / len(places) * height / width, 2.6)
    figure, axes = canvas(0.3 + len(rows) * (tall + 0.05), len(places), len(rows))
    panels = np.reshape(axes, (len(rows), len(places)))
    for column, place in zip(panels.T, places, strict=True):
        if template is None:
            background = 1 - 0.2 * mask.take(place, axis)
        else:
            background = _anatomy(template, affine, mask.shape, axis, place)
        centre = np.where(np.arange(3) == axis, place, (np.array(mask.shape) - 1) / 2)
        column[0].set_title(f"{'xyz'[axis]} = {round((affine @ [*centre, 1])[axis])} mm", fontsize=8)
        for own, (title, volume, colours, low, high) in zip(column, rows, strict=True):
            own.imshow(background.T, cmap="gray", vmin=0, vmax=1, **extent)
            if rejected.any() and colours is SIGNED:
                own.imshow(np.ma.masked_equal(rejected.take(place, axis).T, 0), cmap=REJECTED, **extent)
            values = np.ma.masked_equal(volume.take(place, axis).T, 0)
            own.imshow(values, cmap=colours, vmin=low, vmax=high, **extent)
            own.set(xticks=[], yticks=[], frame_on=False, ylabel=title if place == places[0] else "")
    for label, own in (("weight", panels[: len(titles)]), ("share", panels[len(titles) :])):
        if len(own):
            figure.colorbar(own[0, 0].images[-1], ax=own, label=label, shrink=0.85, aspect=12 * len(own))
    under = "the brain mask in grey" if template is None else "the MNI152 template"
    caption = f"The final fit's weights in the slices that hold the most importance, over {under}. {meaning}"
    if rejected.any():
        caption += " The invariant search left out the purple voxels, whose fit differs between environments."
    if axis > 0:
        caption += " The subject's left is on the left."
    return finished(figure, "brain", "Brain maps", caption)


def _structure_weights(run: Run) -> Plot:
    image = _read(run, "weights.dscalar.nii")
    structures = list(image.header.get_axis(1).iter_structures())
    titles, meaning = _outputs(run)
    columns = min(len(titles), 4)
    lines = -(-len(titles) // columns)
    figure, axes = canvas(lines * (0.9 + 0.16 * len(structures)), columns, lines, sharex=True, sharey=True)
    for own, title, values in zip(axes, titles, image.get_fdata(), strict=False):
        for part, colour in ((values.clip(min=0), SIGNED(0.85)), (values.clip(max=0), SIGNED(0.15))):
            own.barh(range(len(structures)), [part[span].sum() for _, span, _ in structures], color=colour)
        own.axvline(0, color="black", linewidth=0.8)
        own.set_title(title)
    for own in axes[len(titles) :]:
        own.set_axis_off()
    name_rows(axes[0], [structure_name(name).replace("_", " ") for name, _, _ in structures])
    figure.supxlabel("sum of weights", fontsize=9)
    caption = (
        f"The final fit's positive and negative weights, summed in each structure. {meaning} "
        "To see them on a surface, open weights.dscalar.nii in Connectome Workbench."
    )
    return finished(figure, "brain", "Brain maps", caption)


def _outputs(run: Run) -> tuple[list[str], str]:
    """A title for each output that is shown, and a sentence on what a weight's sign means."""
    names = run.about.family.output_names
    if len(names) > 1:
        effect = "favours that class"
    else:
        effect = f"favours {names[0]!r}" if names[0] else "raises the prediction"
    meaning = f"Where a weight is orange or red, a higher value {effect}; where it is blue, a lower one does."
    if len(names) > MOST_CLASSES:
        meaning += f" The first {MOST_CLASSES} of the {len(names)} classes are shown."
    return [short(name, 16) for name in names[:MOST_CLASSES]], meaning


def _colour_limit(weights: np.ndarray) -> float:
    """The largest weight but for a few, which would otherwise leave all others pale."""
    return float(np.quantile(np.abs(weights[weights != 0]), 0.99)) if weights.any() else 1.0


def _telling_slices(importance: np.ndarray, axis: int) -> list[int]:
    """The slices with the most importance, of which no two lie close together."""
    weight, chosen = np.moveaxis(importance**2, axis, 0).sum((1, 2)), list[int]()
    reach = len(weight) // 25
    while len(chosen) < SLICES and weight.max() > 0:
        chosen.append(peak := int(weight.argmax()))
        weight[max(peak - reach, 0) : peak + reach + 1] = 0
    return sorted(chosen)


def _template(header: Any) -> Any:
    """nilearn's MNI152 anatomy, if a map with this header lies in that space and nilearn is installed.

    The name of a BIDS space decides before the header's code, which some tools give to every template.
    """
    named = header["descrip"].item().decode(errors="replace")
    code = header["sform_code"] or header["qform_code"]
    in_mni = named.startswith("space-MNI152") if named else code == MNI152_CODE
    if not in_mni or find_spec("nilearn") is None:
        return None
    return import_module("nilearn.datasets").load_mni152_template(resolution=1)


def _anatomy(template: Any, affine: np.ndarray, shape: tuple[int, ...], axis: int, place: int) -> np.ndarray:
    """The template's brightness in a slice of a grid, at about 1 mm. It is white outside the brain."""
    from scipy.ndimage import map_coordinates

    counts = np.ceil(shape * np.linalg.norm(affine[:3, :3], axis=0)).clip(max=MOST_PIXELS).astype(int)
    lines = [(np.arange(count) + 0.5) * size / count - 0.5 for size, count in zip(shape, counts, strict=True)]
    lines[axis] = np.array([place])
    indices = np.stack(np.meshgrid(*lines, [1], indexing="ij")).squeeze((1 + axis, 4))
    in_template = np.tensordot(np.linalg.inv(template.affine) @ affine, indices, 1)[:3]
    values = map_coordinates(np.asarray(template.dataobj), in_template, order=1)
    return np.where(values > 0.1, 0.9 * values, 1)


def _upright(run: Run, name: str) -> tuple[np.ndarray, np.ndarray]:
    """A map's values and affine, turned so that its axes run right, forward and up."""
    import nibabel

    image: Any = nibabel.as_closest_canonical(_read(run, f"{name}.nii.gz"))
    return image.get_fdata(), image.affine


def _read(run: Run, name: str) -> Any:
    import nibabel

    path = run.file(name)
    try:
        image: Any = nibabel.load(path)
        image.get_fdata()
    except Exception:  # nibabel, gzip and zlib each have their own
        raise run.damaged(name) from None
    return image
