"""`model.safetensors`: tensors, and a JSON header that describes them. Nothing in it can run."""

import hashlib
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import BaseModel, Field, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from ..data import cohorts
from ..engine.dense import Dense
from ..engine.design import Scaler
from ..engine.hierarchical import Hierarchical
from ..engine.losses import Loss
from ..engine.plan import Member, Stop
from ..errors import InputError
from .calibration import Calibration
from .fit import Fit
from .method import Floats
from .preprocess import Designer

FORMAT = 1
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

    @classmethod
    def of(cls, designer: Designer, support: list[int]) -> "Inputs":
        data = designer.data
        levels = {place: data.levels[column] for place, column in enumerate(support) if column in data.levels}
        features = [data.features[column] for column in support]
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
            reading=data.reading,
        )


@dataclass(frozen=True)
class Stored:
    fit: Fit
    inputs: Inputs

    def predict(self, x: Floats, environments: NDArray[np.str_] | None = None) -> Floats:
        """From the support's raw values, which it may overwrite. Without environments, the rows are one
        cohort."""
        inputs = self.inputs
        if inputs.transform == "log":
            cohorts.check_signs(x, inputs.features)
        if cohorts.by_cohort(inputs.transform, inputs.scale):
            labels = np.full(len(x), "") if environments is None else environments
            cohorts.check_sizes(
                labels, "Predict for the whole cohort at once, or train without that preprocessing."
            )
            x = cohorts.within_cohorts(x, labels, inputs.transform, inputs.scale, inputs.levels)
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
    except InputError:
        raise
    except (SafetensorError, ValidationError, KeyError, TypeError, ValueError):
        raise InputError(
            f"{path} is damaged, or is not a sparsinv model. Copy it again, or train again."
        ) from None
    return Stored(fit, header.inputs)


def _digest(header: str, tensors: dict[str, torch.Tensor]) -> str:
    """safetensors checks a file's layout but not its numbers."""
    digest = hashlib.sha256(header.encode())
    for name in sorted(tensors):
        digest.update(f"{name}{tuple(tensors[name].shape)}".encode() + tensors[name].numpy().tobytes())
    return digest.hexdigest()
