"""`model.safetensors`: tensors, and a JSON header that describes them. Nothing in it can run."""

import hashlib
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import BaseModel, Field, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from ..data import cohorts
from ..data.outliers import WildCells
from ..engine.dense import Dense
from ..engine.design import Design, Scaler
from ..engine.hierarchical import Hierarchical
from ..engine.losses import Loss
from ..engine.plan import Member, Stop
from ..errors import InputError
from .calibration import Calibration
from .cleaning import find_wild
from .fit import Fit
from .method import Floats
from .preprocess import Designer
from .ranges import Ranges

FORMAT = 2
NETWORKS = {"dense": Dense, "hierarchical": Hierarchical}


class Inputs(BaseModel):
    """What a model needs to know of new samples."""

    features: list[str]  # for each column of the support
    classes: list[str]
    id_column: str | None
    environment_column: str | None
    levels: dict[int, str]  # by place in `features`: the value that a category's column stands for
    categories: dict[str, list[str]]  # every value that was seen in training
    transform: str
    scale: str
    #: For images: the grid, and the reader's options.
    grid_shape: tuple[int, ...] | None = None
    affine: list[list[float]] | None = None
    reading: dict[str, Any] = {}
    kept: list[int] = []  # places in `features`
    #: Whether wild cells were tamed in training, and so are in new samples.
    tames: bool = False

    @property
    def untransformed(self) -> list[int]:
        return [*self.levels, *self.kept]

    @classmethod
    def of(cls, designer: Designer, support: list[int]) -> "Inputs":
        data = designer.data
        levels = {place: data.levels[column] for place, column in enumerate(support) if column in data.levels}
        features = [data.features[column] for column in support]
        reading = dict(data.reading)
        if "zero_if_blank" in reading:
            reading["zero_if_blank"] = sorted(set(features).intersection(reading["zero_if_blank"]))
        return cls(
            features=features,
            classes=data.classes,
            id_column=data.id_column,
            environment_column=data.environment_column,
            levels=levels,
            categories={
                name: [level for column, level in data.levels.items() if data.features[column] == name]
                for name in dict.fromkeys(features[place] for place in levels)
            },
            transform=designer.transform,
            scale=designer.scale,
            grid_shape=data.grid and data.grid.shape,
            affine=data.grid and data.grid.affine.tolist(),
            reading=reading,
            kept=[place for place, column in enumerate(support) if column in data.kept],
            tames=designer.cleaned.wild is not None,
        )


@dataclass(frozen=True)
class Stored:
    fit: Fit
    inputs: Inputs
    ranges: Ranges | None = None  # models of format 1 have none

    @classmethod
    def of(cls, fit: Fit, designer: Designer, design: Design) -> "Stored":
        """The fit on this training set, with all that is needed to apply it."""
        data, support = designer.data, fit.support.cpu().numpy()
        rows = fit.probe_rows(design).cpu().numpy()
        x = np.asarray(designer.cleaned.x[np.ix_(rows, support)], dtype=np.float64)
        importance = fit.importance(design).double().cpu().numpy()
        ranges = Ranges.of(x, data.y[rows] if data.classes else None, importance)
        low, high = ranges.low, ranges.high
        if (bounds := designer.cleaned.bounds) is not None:
            low, high = bounds[:, support]
        elif len(rows) < len(design):
            for block in design.rows.split(len(rows)):
                x = np.asarray(designer.cleaned.x[np.ix_(block.cpu().numpy(), support)], dtype=np.float64)
                low, high = np.fmin(low, np.fmin.reduce(x, axis=0)), np.fmax(high, np.fmax.reduce(x, axis=0))
        ranges = replace(ranges, low=low, high=high)
        return cls(fit, Inputs.of(designer, support.tolist()), ranges)

    def wild_cells(self, x: Floats) -> WildCells:
        """The cells of new samples that `predict` will tame."""
        if self.ranges is None or not self.inputs.tames:
            return WildCells.none()
        bounds = np.stack([self.ranges.low, self.ranges.high])
        return find_wild(x, self.inputs.transform, self.inputs.untransformed, bounds)

    def scale_problem(self, x: Floats) -> str | None:
        """What shows that new samples as a whole are on another scale than the model can take, if
        anything."""
        inputs, ranges = self.inputs, self.ranges
        if ranges is None:
            return None
        places = np.arange(len(inputs.features))
        exposed = ~np.isin(places, list(inputs.levels)) & ~np.isnan(x).all(0)
        if cohorts.by_cohort(inputs.transform, inputs.scale):
            exposed &= np.isin(places, inputs.kept)
        wild = self.wild_cells(x)
        # One wild cell among a sample's several is tamed, and says nothing of the file.
        lone = np.bincount(wild.rows, minlength=len(x))[wild.rows] < exposed.sum() / 2
        x = x.copy()
        x[wild.rows[lone], wild.columns[lone]] = np.nan
        other = ranges.on_another_scale(x) & exposed
        if not ranges.are_most(other, exposed):
            return None
        worst = int(np.argmax(np.where(other, ranges.importance, -1)))
        return (
            f"{other.sum():,} of the model's {len(set(inputs.features)):,} feature(s) are on another scale "
            f"than in training. {inputs.features[worst]!r} lay between {ranges.low[worst]:.4g} and "
            f"{ranges.high[worst]:.4g}, and here it lies between {np.nanmin(x[:, worst]):.4g} and "
            f"{np.nanmax(x[:, worst]):.4g}. Are the units the same, and are both logarithms or neither?"
        )

    def predict(self, x: Floats, environments: NDArray[np.str_] | None = None) -> Floats:
        """From the support's raw values, which it may overwrite. Without environments, the rows are one
        cohort."""
        inputs = self.inputs
        if inputs.transform == "log":
            cohorts.check_signs(x, inputs.features, inputs.untransformed)
        x = self.wild_cells(x).replaced_in(x)
        if cohorts.by_cohort(inputs.transform, inputs.scale):
            labels = np.full(len(x), "") if environments is None else environments
            cohorts.check_sizes(
                labels, "Predict for the whole cohort at once, or train without that preprocessing."
            )
            x = cohorts.within_cohorts(x, labels, inputs.transform, inputs.scale, inputs.untransformed)
        return self.fit.predict(torch.as_tensor(x).to(self.fit.scaler.centre))


class _Header(BaseModel):
    inputs: Inputs
    network: Literal["dense", "hierarchical"]
    shape: dict[str, int | str | tuple[int, ...]]
    members: Annotated[int, Field(ge=1)]
    y_centre: float
    y_scale: float
    clip: float | None
    calibration: Calibration | None
    chosen: dict[str, float]


def save_model(stored: Stored, path: Path) -> None:
    fit, scaler = stored.fit, stored.fit.scaler
    tensors = {"fill": scaler.fill, "centre": scaler.centre, "scale": scaler.scale}
    tensors |= {} if scaler.floor is None else {"floor": scaler.floor}
    if stored.ranges is not None:
        tensors |= {f"range.{name}": torch.as_tensor(each) for name, each in asdict(stored.ranges).items()}
    for index, member in enumerate(fit.members):
        parts = member.params | {"columns": torch.searchsorted(fit.support, member.columns)}
        tensors |= {f"{index}.{name}": tensor for name, tensor in parts.items()}
    tensors = {
        name: tensor.cpu().clone(memory_format=torch.contiguous_format) for name, tensor in tensors.items()
    }
    assert isinstance(fit.network, Dense | Hierarchical)
    header = _Header(
        inputs=stored.inputs,
        network="dense" if isinstance(fit.network, Dense) else "hierarchical",
        shape=asdict(fit.network),
        members=len(fit.members),
        y_centre=scaler.y_centre,
        y_scale=scaler.y_scale,
        clip=scaler.clip,
        calibration=fit.calibration,
        chosen=fit.chosen,
    ).model_dump_json()
    metadata = {"format_version": str(FORMAT), "model": header, "sha256": _digest(header, tensors)}
    path.write_bytes(save(tensors, metadata))


def load_model(path: Path) -> Stored:
    """The model on the CPU, wherever it was fitted."""
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            if (version := int(metadata["format_version"])) > FORMAT:
                raise InputError(
                    f"{path} has format {version}, and this sparsinv reads up to {FORMAT}. Upgrade sparsinv."
                )
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if _digest(metadata["model"], tensors) != metadata["sha256"]:
            raise ValueError
        header = _Header.model_validate_json(metadata["model"])
        members = []
        for index in range(header.members):
            prefix = f"{index}."
            params = {
                name.removeprefix(prefix): each for name, each in tensors.items() if name.startswith(prefix)
            }
            members.append(Member(params.pop("columns"), params, Stop.SCHEDULE, ()))
        fit = Fit(
            NETWORKS[header.network](**header.shape),
            Loss.for_classes(len(header.inputs.classes)),
            members,
            torch.arange(len(header.inputs.features)),
            Scaler(
                tensors["fill"],
                tensors["centre"],
                tensors["scale"],
                header.y_centre,
                header.y_scale,
                header.clip,
                tensors.get("floor"),
            ),
            header.chosen,
            header.calibration,
        )
        ranges = None
        if version > 1:
            ranges = Ranges(*(tensors[f"range.{each.name}"].numpy() for each in fields(Ranges)))
    except InputError:
        raise
    except (SafetensorError, ValidationError, KeyError, TypeError, ValueError):
        raise InputError(
            f"{path} is damaged, or is not a sparsinv model. Copy it again, or train again."
        ) from None
    return Stored(fit, header.inputs, ranges)


def _digest(header: str, tensors: dict[str, torch.Tensor]) -> str:
    """safetensors checks a file's layout but not its numbers."""
    digest = hashlib.sha256(header.encode())
    for name in sorted(tensors):
        digest.update(f"{name}{tuple(tensors[name].shape)}".encode() + tensors[name].numpy().tobytes())
    return digest.hexdigest()
