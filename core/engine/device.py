"""The device that fits run on, and how much of its memory they take at a time."""

import psutil
import torch

from ..errors import InputError

MIB = 2**20


def choose_device(name: str) -> torch.device:
    """`auto`, `cpu`, `cuda` or `cuda:N`."""
    count = 0 if name == "cpu" else torch.cuda.device_count()
    device = torch.device(("cuda" if count else "cpu") if name == "auto" else name)
    if device.type == "cuda" and (device.index or 0) >= count:
        found = f"only {count} CUDA device(s)" if count else "no CUDA device"
        raise InputError(
            f"device: {name} was asked for, but torch {torch.__version__} finds {found} on this machine. "
            "Use device: auto or device: cpu."
        )
    return device


def free_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    return int(psutil.virtual_memory().available)


def wave_bytes(device: torch.device) -> int:
    """For the models that are under way together. A CPU gains nothing from more than this."""
    return min(free_bytes(device) // 4, (16_384 if device.type == "cuda" else 1024) * MIB)


def batch_bytes(device: torch.device) -> int:
    """For the models that take a step together. On a CPU they should stay near the cache."""
    return wave_bytes(device) // 2 if device.type == "cuda" else 32 * MIB
