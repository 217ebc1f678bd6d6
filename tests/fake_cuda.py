"""A CUDA device for machines without one. Its tensors are marked CPU tensors that obey CUDA's rules on mixing
devices, so it finds a tensor that was left behind, but says nothing of speed or of rounding."""

import sys
from collections import Counter
from contextlib import contextmanager
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CUDA, CPU = torch.device("cuda:0"), torch.device("cpu")
PROPERTIES = {"device": CUDA, "is_cpu": False, "is_cuda": True}
#: The CPU must wait for the device's result of these.
READS = {
    "item",
    "tolist",
    "__bool__",
    "__int__",
    "__float__",
    "__index__",
    "nonzero",
    "unique",
    "bincount",
    "equal",
}
#: These accept a second tensor from any device.
MIXING = {"copy_", "view_as", "expand_as", "reshape_as"}
PRODUCTS = {"matmul", "__matmul__", "mm", "bmm", "addmm_", "baddbmm_", "einsum", "mv", "dot"}
IN_PLACE = {f"__i{name}__" for name in ("add", "sub", "mul", "truediv", "and", "or")}


def on_device(tensor):
    return vars(tensor).get("on_fake_device", False)


def tensors_in(value):
    return [each for each in tree_leaves(value) if isinstance(each, Tensor)]


class FakeCuda(TorchFunctionMode):
    """`operations` counts the work on the device, and `waits` the CPU's waits for it by line of the
    source. `uploads` has the shape of each tensor that was copied to it."""

    def __init__(self):
        super().__init__()
        self.operations, self.waits, self.uploads = 0, Counter(), []

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, getattr(func, "__name__", "")
        if (target := self.destination(name, args, kwargs)) is not None:
            return self.moved(func, args, kwargs, torch.device(target).type == "cuda")
        tensors = tensors_in((args, kwargs))
        if not any(map(on_device, tensors)):
            return func(*args, **kwargs)
        if name == "__get__" and func.__self__.__name__ in PROPERTIES:
            return PROPERTIES[func.__self__.__name__]
        self.check(name, args, tensors)
        self.operations += 1
        indexes = tensors_in(args[1]) if name in ("__getitem__", "__setitem__") else []
        if name in READS or any(each.dtype == torch.bool for each in indexes):
            self.wait()
        result = func(*args, **kwargs)
        if name not in MIXING or on_device(args[0]):
            for each in tensors_in(result):
                each.on_fake_device = True
        return result

    @staticmethod
    def destination(name, args, kwargs):
        """The device that a call names for its result, if any."""
        if name == "cpu":
            return CPU
        if name == "to" and len(args) > 1 and not isinstance(args[1], torch.dtype):
            return (CUDA if on_device(args[1]) else CPU) if isinstance(args[1], Tensor) else args[1]
        return kwargs.get("device")

    def moved(self, func, args, kwargs, to_device):
        if "device" in kwargs:
            kwargs = kwargs | {"device": CPU}
        result = func(*(CPU if isinstance(each, str | torch.device) else each for each in args), **kwargs)
        was_there = bool(args) and isinstance(args[0], Tensor) and on_device(args[0])
        if was_there != to_device and func.__name__ in ("to", "cpu", "as_tensor", "tensor"):
            result = result.clone()
            self.wait()
        if to_device and not was_there and func.__name__ in ("to", "as_tensor", "tensor"):
            self.uploads.append(tuple(result.shape))
        result.on_fake_device = to_device
        return result

    @staticmethod
    def check(name, args, tensors):
        """Raise what CUDA would for a call that has a tensor on the device."""
        if name in ("numpy", "__array__"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        if name in PRODUCTS and not tensors[0].is_floating_point():
            raise RuntimeError(f"{name} of integers is not implemented on CUDA")
        if name in ("__getitem__", "__setitem__"):
            # A tensor on the device takes indexes and values from the CPU, but not the other way round.
            mixes = not on_device(args[0]) and any(map(on_device, tensors_in(args[1])))
        else:
            is_written = name in IN_PLACE or (name.endswith("_") and not name.endswith("__"))
            # A single number on the CPU may be read from anywhere.
            mixes = any(
                not on_device(each) and (each.dim() or (is_written and each is args[0])) for each in tensors
            )
        if mixes and name not in MIXING:
            raise RuntimeError(f"Expected all tensors to be on the same device, in {name}")

    def wait(self):
        frame = sys._getframe()
        while frame.f_back and not frame.f_globals["__name__"].startswith("sparsinv"):
            frame = frame.f_back
        self.waits[f"{frame.f_globals['__name__']}:{frame.f_lineno}"] += 1


@contextmanager
def fake_cuda():
    """While this is open, torch finds one device with 16 GiB."""
    answers = {
        "is_available": True,
        "device_count": 1,
        "mem_get_info": (2**34, 2**34),
        "memory_reserved": 0,
        "memory_allocated": 0,
        "get_device_name": "fake",
    }
    with (
        mock.patch.multiple(
            torch.cuda, **{name: mock.Mock(return_value=value) for name, value in answers.items()}
        ),
        mock.patch.object(Tensor, "__iter__", lambda tensor: iter(tensor.unbind(0))),
        FakeCuda() as device,
    ):
        yield device
