"""Keep a caller's global torch settings from reaching a fit."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from ..settings import shared


@shared
@contextmanager
def _full_float32() -> Iterator[None]:
    with ExitStack() as stack:
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        for backend in (torch.backends.cuda, torch.backends.mkldnn):
            # Before torch 2.9, one setting served all backends.
            products: Any = getattr(backend, "matmul", None)
            if hasattr(products, "fp32_precision"):
                stack.callback(setattr, products, "fp32_precision", products.fp32_precision)
                products.fp32_precision = "ieee"
            elif backend is torch.backends.cuda:
                stack.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
                torch.set_float32_matmul_precision("highest")
        yield


@contextmanager
def torch_defaults() -> Iterator[None]:
    """Run with gradients on, float32 products in full precision, and new tensors on the CPU.

    The caller's settings are restored afterwards.
    """
    with _full_float32(), ExitStack() as stack:
        if torch.get_default_device().type != "cpu":
            stack.enter_context(torch.device("cpu"))
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        for device in ("cpu", "cuda"):
            if torch.is_autocast_enabled(device):
                stack.enter_context(torch.autocast(device, enabled=False))
        yield
