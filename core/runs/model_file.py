"""`model.safetensors`: tensors, and a JSON header that describes them. Nothing in it can run."""

import hashlib
import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from ..arrays import Array, to_numpy
from ..errors import InputError
from ..families.family import family_for
from ..models.calibration import Calibration, RiskCalibration
from ..models.fitted import MODEL_TYPES, FittedModel, with_prefix
from ..models.hazards import BaselineHazards
from ..models.linear import LinearModel
from ..models.portable import Inputs, PortableModel
from ..models.ranges import Ranges
from ..preprocess.scaling import Scaling
from .read import FORMAT

Arrays = dict[str, NDArray[Any]]


class _Header(BaseModel):
    inputs: Inputs
    kind: str
    stored_as: str
    settings: dict[str, Any]
    y_centre: float
    y_scale: float
    clip: float | None
    calibration: Calibration | None
    chosen: dict[str, float]
    threshold: float | None = None


def save_model(model: PortableModel, kind: str, path: Path) -> None:
    """Write a model of this `model.kind`, with a checksum."""
    fit, scaling = model.fit, model.fit.scaling
    settings, own = fit.stored()
    tensors: dict[str, Array] = own | scaling.learned()
    for step in scaling.earlier:
        tensors |= step.learned()
    if model.ranges is not None:
        tensors |= {f"range.{name}": each for name, each in asdict(model.ranges).items()}
    if model.hazards is not None:
        tensors |= {f"hazard.{name}": each for name, each in model.hazards.arrays().items()}
    tensors = {name: np.array(to_numpy(each), order="C") for name, each in tensors.items()}
    header = _Header(
        inputs=model.inputs,
        kind=kind,
        stored_as=fit.stored_as,
        settings=settings,
        y_centre=scaling.y_centre,
        y_scale=scaling.y_scale,
        clip=scaling.clip,
        calibration=fit.calibration,
        chosen=fit.chosen,
        threshold=model.threshold,
    ).model_dump_json()
    path.write_bytes(
        save(tensors, {"format_version": str(FORMAT), "model": header, "sha256": _digest(header, tensors)})
    )


def load_model(path: Path) -> PortableModel:
    """The model on the CPU, wherever it was fitted."""
    try:
        with safe_open(path, "np") as file:
            metadata = file.metadata() or {}
            if (version := int(metadata["format_version"])) > FORMAT:
                raise InputError(
                    f"{path} has format {version}, and this sparsinv reads up to {FORMAT}. Upgrade sparsinv."
                )
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if _digest(metadata["model"], tensors) != metadata["sha256"]:
            raise ValueError
        content = json.loads(metadata["model"])
        if version == 1:
            content, tensors = _from_format_1(content, tensors)
        return _restored(_Header(**content), tensors)
    except InputError:
        raise
    except (SafetensorError, KeyError, TypeError, ValueError):
        raise InputError(
            f"{path} is damaged, or is not a sparsinv model. Copy it again, or train again."
        ) from None


def _from_format_1(header: dict[str, Any], tensors: Arrays) -> tuple[dict[str, Any], Arrays]:
    """Format 1 holds every model as a network, and a linear one as a network without hidden layers."""
    settings = {name: header[name] for name in ("network", "shape", "members")}
    header = header | {"kind": "", "stored_as": "network", "settings": settings}
    if header["network"] != "dense" or header["shape"]["hidden"] or header["members"] > 1:
        return header, tensors
    own = {"slopes": tensors["0.weight0"], "intercept": tensors["0.intercept"][0]}
    return header | {"stored_as": LinearModel.stored_as}, tensors | own


def _model_type(header: _Header) -> type[FittedModel]:
    """A type is registered when its file is imported. That loads torch, except for a linear model."""
    if header.stored_as == "network":
        from ..models import network  # noqa: F401
    elif header.stored_as not in MODEL_TYPES:
        from ..methods.registry import module_of

        module_of(header.kind)
    return MODEL_TYPES[header.stored_as]


def _restored(header: _Header, tensors: Arrays) -> PortableModel:
    inputs = header.inputs
    steps = inputs.pipeline.model_steps
    scaling = Scaling(
        fill=tensors["fill"],
        centre=tensors["centre"],
        scale=tensors["scale"],
        earlier=tuple(replace(step, **{name: tensors[name] for name in step.learned()}) for step in steps),  # type: ignore[arg-type]
        clip=header.clip,
        y_centre=header.y_centre,
        y_scale=header.y_scale,
    )
    family, calibration = family_for(inputs.task, inputs.classes), header.calibration
    if calibration is not None and family.relative:
        calibration = RiskCalibration(**asdict(calibration))
    fit = _model_type(header).restored(
        header.settings,
        tensors,
        scaling,
        family=family,
        chosen=header.chosen,
        calibration=calibration,
    )
    ranges = with_prefix(tensors, "range.")
    hazards = with_prefix(tensors, "hazard.")
    return PortableModel(
        fit,
        inputs,
        Ranges(**ranges) if ranges else None,
        header.threshold,
        BaselineHazards.from_arrays(hazards) if hazards else None,
    )


def _digest(header: str, tensors: Arrays) -> str:
    """safetensors checks a file's layout but not its numbers."""
    digest = hashlib.sha256(header.encode())
    for name in sorted(tensors):
        digest.update(f"{name}{tuple(tensors[name].shape)}".encode() + tensors[name].tobytes())
    return digest.hexdigest()
