"""A backbone inside a warp, as a module that takes the backbone's place in any model."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, Self

from torch import Tensor, nn

from poda_nb.errors import InputError


class Warping(Protocol):
    def __call__(self, images: Tensor) -> Tensor: ...

    def undo(self, features: Any, grid: Sequence[int] | None = None) -> Any: ...


class WarpedBackbone(nn.Module):
    """Warps the images, calls the backbone and unwarps its features, unless `warp` is None.

    It shares the backbone's tables of layers and weights instead of holding it as a child. So
    every weight keeps its name, and a checkpoint loads with or without the warp.
    """

    warp: Warping | None
    grid: Sequence[int] | None
    unwrapped: Callable[..., Any]
    _owner: nn.Module

    def __init__(
        self, backbone: Callable[..., Any], warp: Warping | None, grid: Sequence[int] | None = None
    ) -> None:
        super().__init__()
        if isinstance(backbone, WarpedBackbone):  # wrapping at every step must not pile up warps
            grid = grid or backbone.grid
            backbone = backbone.unwrapped
        if not callable(backbone):
            raise InputError(
                f"A backbone is a module or a function; got {type(backbone).__name__}."
            )
        # A method, such as `vit.forward_features`, brings its module's weights.
        owner = getattr(backbone, "__self__", backbone)
        if not isinstance(owner, nn.Module):
            owner = nn.Module()
        if getattr(owner, "output_fmt", None) == "NHWC":  # timm's mark on Swin and its kin
            raise InputError(
                "This backbone gives N×H×W×C features. Wrap a module that permutes them to N×C×H×W."
            )
        shared = ("_modules", "_parameters", "_buffers", "_non_persistent_buffers_set", "training")
        vars(self).update({name: getattr(owner, name) for name in shared})
        vars(self).update(warp=warp, grid=grid, unwrapped=backbone, _owner=owner)

    def forward(self, images: Tensor, *args: Any, **kwargs: Any) -> Any:
        if self.warp is None:
            return self.unwrapped(images, *args, **kwargs)
        return self.warp.undo(self.unwrapped(self.warp(images), *args, **kwargs), self.grid)

    def __getattr__(self, name: str) -> Any:
        # Copying and unpickling look for special methods, also before there is an owner.
        if name.startswith("__") or "_owner" not in vars(self):
            raise AttributeError(name)
        return getattr(self._owner, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "warp" and value is not None and not hasattr(value, "undo"):
            raise InputError(f"`warp` must be a Warp or None; got {type(value).__name__}.")
        if name in vars(self) or hasattr(type(self), name):
            vars(self)[name] = value
        else:
            setattr(self._owner, name, value)

    # A backbone may have its own way to do each of these, such as keeping its norms frozen.

    def train(self, mode: bool = True) -> Self:
        self._owner.train(mode)
        self.training = mode
        return self

    def _apply(self, *args: Any, **kwargs: Any) -> Self:
        self._owner._apply(*args, **kwargs)
        return self

    def state_dict(self, *args: Any, **kwargs: Any) -> Any:
        return self._owner.state_dict(*args, **kwargs)

    def _load_from_state_dict(self, *args: Any, **kwargs: Any) -> None:
        self._owner._load_from_state_dict(*args, **kwargs)
