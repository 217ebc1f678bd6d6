"""The device that fits run on, and how much of its memory they take at a time."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

import torch

from .errors import FitError, InputError
from .limits import free_memory

MIB = 2**20
#: The CPU's free memory is read at most this often. It takes a millisecond, which is more than a small fit.
FREE_MEMORY_SECONDS = 0.1


def choose_device(name: str, suits_gpu: bool) -> torch.device:
    """`auto`, `cpu`, `cuda` or `cuda:N`. The first takes a GPU if there is one, and the work suits it."""
    count = torch.cuda.device_count() if name != "cpu" and torch.cuda.is_available() else 0
    device = torch.device(("cuda" if count and suits_gpu else "cpu") if name == "auto" else name)
    if device.type == "cuda" and (device.index or 0) >= count:
        found = f"only {count} CUDA device(s)" if count else "no CUDA device"
        raise InputError(
            f"device: {name} was asked for, but torch {torch.__version__} finds {found} on this machine. "
            "Use device: auto or device: cpu."
        )
    return device


@contextmanager
def device_errors() -> Iterator[None]:
    """Turn a lack of GPU memory into a FitError. The driver and cuBLAS report it otherwise than torch
    does."""
    try:
        yield
    except RuntimeError as error:
        if not (
            isinstance(error, torch.OutOfMemoryError)
            or re.search("CUDA error: out of memory|_STATUS_ALLOC_FAILED", str(error))
        ):
            raise
        raise FitError(
            "The GPU ran out of memory. Is another job using it? Otherwise use fewer members, a smaller "
            "model.batch_size, or device: cpu."
        ) from None


def keep_freed_memory() -> None:
    """Stop glibc from returning each step's temporaries to the system, only to fault them in again.

    It keeps freed blocks up to the size of the largest that it has seen freed, to a limit of 32 MiB.
    """
    torch.empty(31 * MIB, dtype=torch.uint8)


def free_bytes(device: torch.device) -> int:
    """The memory that this process can still take on a device."""
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    return _free_on_cpu(int(time.monotonic() / FREE_MEMORY_SECONDS))


@lru_cache(1)
def _free_on_cpu(period: int) -> int:
    return free_memory()


def require(needed: int, device: torch.device, work: str) -> None:
    """Refuse work that cannot fit, before it starts."""
    if needed > (free := free_bytes(device)):
        raise InputError(
            f"{work} needs about {needed / 2**30:,.1f} GiB of memory on {device}, and "
            f"{free / 2**30:,.1f} GiB are free. Use fewer features or rows, a narrower network, "
            "a smaller model.batch_size, or a larger machine."
        )


def wave_bytes(device: torch.device) -> int:
    """For the models that are under way together. A CPU gains nothing from more than this."""
    return min(free_bytes(device) // 4, (16_384 if device.type == "cuda" else 1024) * MIB)


def batch_bytes(device: torch.device) -> int:
    """For the models that take a step together. On a CPU they should stay near the cache."""
    return wave_bytes(device) // 2 if device.type == "cuda" else 32 * MIB


def bucket(size: int, least: int) -> int:
    """Round up by at most a quarter, to a multiple of `least`, so that like models get the same shape."""
    grain = max(least, 1 << max(size.bit_length() - 3, 0))
    return max(1, -(-size // grain)) * grain
