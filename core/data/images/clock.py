"""When an image's volumes start, from its sidecars and its header."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from ...arrays import Floats
from ...errors import InputError
from .files import ImageFile

TR_ROUNDING = 0.01
LONGEST_TR = 100  # seconds: anything longer is in another unit


def _sidecar(path: Path) -> dict[str, Any]:
    """The keys that bear on timing. `VolumeTiming` is checked where it is used."""
    try:
        content: dict[str, Any] = json.loads(path.read_text(encoding="utf-8-sig"))
        found: dict[str, Any] = {
            key: float(content[key]) for key in ("RepetitionTime", "StartTime") if key in content
        }
        if np.isfinite(list(found.values())).all() and found.get("RepetitionTime", 1) > 0:
            if "VolumeTiming" in content:
                found["VolumeTiming"] = content["VolumeTiming"]
            return found
    except (ValueError, TypeError):
        pass
    raise InputError(f"{path} is not JSON with seconds for its RepetitionTime and StartTime.")


def clock(image: ImageFile, sidecars: list[Path], tr: float | None) -> tuple[float, Floats]:
    """The TR, and the time at which each volume starts. A given `tr` overrides the files."""
    about: dict[str, Any] = {}
    listed_in = None
    for sidecar in sidecars:
        own = _sidecar(sidecar)
        if own.get("VolumeTiming") is not None:
            listed_in = sidecar
            about.pop("RepetitionTime", None)  # a more general sidecar's
        about |= own
    start, stated = about.get("StartTime", 0.0), about.get("RepetitionTime")
    if tr is not None or listed_in is None:
        tr = tr or _tr(image, stated)
        return tr, start + tr * np.arange(image.volumes)
    times = _volume_times(image, about["VolumeTiming"], stated, listed_in)
    if len(times) == 1:
        return _tr(image, stated), start + times
    return float(np.median(np.diff(times))), start + times


def _volume_times(image: ImageFile, listed: Any, stated: float | None, sidecar: Path) -> Floats:
    """BIDS asks for one time in seconds for each volume, none negative, in increasing order."""

    def wrong(fault: str) -> InputError:
        return InputError(
            f"{sidecar.name}: VolumeTiming {fault}. Correct it or, if the volumes are evenly spaced, "
            "give the seconds between them in data.tr."
        )

    if not isinstance(listed, list) or any(type(each) not in (int, float) for each in listed):
        raise wrong("is not a list of numbers")
    times = np.array(listed, np.float64)
    if len(times) != image.volumes:
        raise wrong(f"has {len(times):,} times, and {image.path.name} has {image.volumes:,} volumes")
    if not np.isfinite(times).all() or times.min() < 0:
        raise wrong("has a time that is negative or not finite")
    steps = np.diff(times)
    if (steps <= 0).any():
        at = int(np.argmax(steps <= 0))
        raise wrong(f"must increase, but {times[at + 1]:g} follows {times[at]:g}")
    if len(steps) and np.median(steps) >= LONGEST_TR:
        raise wrong(f"must be in seconds, but puts the volumes {np.median(steps):g} apart")
    if stated is not None and (np.abs(steps - stated) > TR_ROUNDING * stated).any():
        raise wrong(f"contradicts the RepetitionTime of {stated:g} s, and BIDS allows only one of the two")
    return times


def _tr(image: ImageFile, stated: float | None) -> float:
    step, unit = image.step, image.time_unit
    advice = "Correct the wrong one, or give the seconds in data.tr."
    if stated is None:
        if unit is None or not 0 < step * unit < LONGEST_TR:
            raise InputError(
                f"{image.path.name} has no RepetitionTime from a BIDS sidecar, and its header's step of "
                f"{step:g} is {'no plausible TR' if unit else 'in no unit of time'}. "
                "Correct the header, or train with the seconds in data.tr."
            )
        return float(f"{step * unit:.6g}")
    # Without a unit, a step of 0 or 1 is what a header holds when nobody set it.
    readings = [step * unit] if unit else [step, step / 1000]
    if (
        step > 0
        and (unit or step != 1)
        and all(abs(each - stated) > TR_ROUNDING * stated for each in readings)
    ):
        raise InputError(
            f"{image.path.name}: the TR is {stated:g} s by the sidecar's RepetitionTime, "
            f"but {readings[0]:g} s by the header. {advice}"
        )
    return stated
