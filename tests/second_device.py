"""A pretend second device, which finds on a CPU the mixing of devices that CUDA would refuse.

Its tensors lie in ordinary memory that bears a mark, and they say that their device is `cpu:0`.
"""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

SECOND = torch.device("cpu", 0)
_INDEXING = ("__getitem__", "__setitem__")
# These may span devices. Gradients are made out of this mode's sight, and so bear no mark.
_MAY_MIX = ("copy_", "__set__", "_has_compatible_shallow_copy_type", "backward", "grad")


def _is_there(tensor):
    return not tensor.is_meta and hasattr(tensor.untyped_storage(), "is_on_second_device")


def _tensors(values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


def _marked(result):
    for tensor in _tensors(result):
        tensor.untyped_storage().is_on_second_device = True
    return result


def _goes_there(name, args, kwargs):
    """Whether a call names the second device or another, or None if it names none."""
    if name == "cpu":
        return False
    named = [kwargs.get("device"), *(args[1:] if name in ("to", "type_as") else ())]
    for place in named:
        if isinstance(place, Tensor):
            return _is_there(place)
        if isinstance(place, str | torch.device):
            return torch.device(place) == SECOND
    return None


class SecondDevice(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, getattr(func, "__name__", "")
        given = _tensors(args[0] if name == "__deepcopy__" else [args, kwargs])
        there, goes = any(map(_is_there, given)), _goes_there(name, args, kwargs)
        if (there or goes) and (name in ("numpy", "__array__") or kwargs.get("generator")):
            raise RuntimeError(f"{name} needs a tensor on the CPU, or a generator on the device")
        result = func(*args, **kwargs)
        if goes is not None and isinstance(result, Tensor):
            moved = any(result is tensor and _is_there(tensor) != goes for tensor in given)
            result = result.clone() if moved else result
            return _marked(result) if goes else result
        if not there:
            return result
        if name == "__get__":
            answers = {"device": SECOND, "is_cpu": False}
            return answers.get(func.__self__.__name__, _marked(result))
        if name in _MAY_MIX:
            return _marked(result) if name == "grad" else result
        if name in _INDEXING:  # indices may stay on the CPU, and a slice is assigned by copying
            by_tensor = _tensors(args[1])
            given = [args[0], *_tensors(args[2:])] if by_tensor else []
        if any(tensor.ndim and not _is_there(tensor) for tensor in given):
            raise RuntimeError(f"{name} was given tensors on two devices")
        return _marked(result)
