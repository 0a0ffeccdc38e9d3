"""A frozen ResNet layer for x86 processors, with one kernel for a convolution and what follows it.

These are the oneDNN kernels that `torch.compile` would choose. Calling them directly saves
compiling for each size of image. They have no gradient.
"""

from collections.abc import Callable, Iterator
from functools import cache, partial, reduce
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

Step = Callable[[Tensor], Tensor]

_FORMATS = (torch.float32, torch.bfloat16)
# Held outside the layers, since packed weights can be neither copied nor saved.
_STEPS: WeakKeyDictionary[nn.Module, dict[torch.dtype, list[Step]]] = WeakKeyDictionary()


@cache
def _has_kernels() -> bool:
    return torch.backends.mkldnn.is_available() and bool(torch.cpu.get_capabilities().get("avx2"))


def can_fuse(layer: nn.Module, features: Tensor) -> bool:
    """Not where anything follows the plain steps: a gradient, an export, a counter or a hook."""
    if not (features.is_cpu and features.dtype in _FORMATS and _has_kernels()):
        return False
    return not (
        (features.requires_grad and torch.is_grad_enabled())
        or torch.compiler.is_compiling()
        or torch.jit.is_tracing()
        or is_in_torch_dispatch_mode()
        or any(part._forward_hooks or part._forward_pre_hooks for part in layer.modules())
    )


class _Convolution:
    def __init__(self, plain: Any) -> None:
        self.plain, self.packed = plain, None
        self.geometry = (plain.padding, plain.stride, plain.dilation, plain.groups)

    def _weights(self, features: Tensor) -> tuple[Any, ...]:
        """In the order that the kernel reads them, which it would otherwise make at every call."""
        if self.packed is None:
            reorder = torch.ops.mkldnn._reorder_convolution_weight
            self.packed = reorder(self.plain.weight, *self.geometry, features.shape)
        return self.packed, self.plain.bias, *self.geometry

    def __call__(self, features: Tensor, then: str = "relu") -> Tensor:
        kernel = torch.ops.mkldnn._convolution_pointwise
        return kernel(features, *self._weights(features), then, [], "")

    def added_to(self, total: Tensor, features: Tensor) -> Tensor:
        """The ReLU of `total` plus the convolution, written over `total`."""
        kernel = torch.ops.mkldnn._convolution_pointwise_.binary
        return kernel(total, features, *self._weights(features), "add", 1.0, "relu", [], "")


def _in_turn(steps: list[Step], features: Tensor) -> Tensor:
    return reduce(lambda result, step: step(result), steps, features)


class _Block:
    """A residual block of open_clip or torchvision, whose batch norms are folded."""

    def __init__(self, block: Any) -> None:
        *early, self.last = (_Convolution(m) for m in block.children() if isinstance(m, nn.Conv2d))
        self.branch: list[Step] = [*early, getattr(block, "avgpool", nn.Identity())]
        # A block with no shortcut writes over its input. The first of layers 2 to 4 has one, and
        # layer 1 starts with the stem, so the caller's features are safe.
        self.shortcut: list[Step] = [
            partial(_Convolution(part), then="none") if isinstance(part, nn.Conv2d) else part
            for part in block.downsample or ()
        ]

    def __call__(self, features: Tensor) -> Tensor:
        branch = _in_turn(self.branch, features)
        return self.last.added_to(_in_turn(self.shortcut, features), branch)


def _steps_of(layer: nn.Module) -> Iterator[Step]:
    for part in layer.children():
        if isinstance(part, nn.Sequential):
            yield from _steps_of(part)
        elif hasattr(part, "downsample"):
            yield _Block(part)
        elif isinstance(part, nn.Conv2d):  # in a stem, a ReLU follows each
            yield _Convolution(part)
        elif not isinstance(part, nn.ReLU):
            yield part


@torch.no_grad()
def run_fused(layer: nn.Module, features: Tensor) -> Tensor:
    by_format = _STEPS.setdefault(layer, {})
    if features.dtype not in by_format:
        by_format[features.dtype] = list(_steps_of(layer))
    return _in_turn(by_format[features.dtype], features)
