"""What OpenAI's CLIP models share: their weights and their colour statistics."""

import os
from pathlib import Path
from typing import Any

import open_clip
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from poda_nb.errors import InputError
from poda_nb.models.backbones import Backbone
from poda_nb.models.weights import WEIGHTS_VARIABLE, downloaded


class _WithoutDrawing(TorchFunctionMode):
    """Skips the random first weights, which take a second to draw and are all replaced."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (nn.init.normal_, nn.init.uniform_, nn.init.kaiming_uniform_):
            return kwargs["tensor"]
        return args[0] if func is Tensor.uniform_ else func(*args, **kwargs or {})


class OpenAiClip(Backbone):
    mean, std = open_clip.OPENAI_DATASET_MEAN, open_clip.OPENAI_DATASET_STD
    is_clip = True

    @property
    def architecture(self) -> str:
        # OpenAI trained with QuickGELU; open_clip's plain names have another activation.
        return f"{self.name}-quickgelu"

    def find_weights(self, file: str | Path | None = None) -> Path:
        if file is None and (folder := os.environ.get(WEIGHTS_VARIABLE)):
            file = Path(folder) / f"{self.name}.safetensors"
        if file is None:
            return downloaded(f"CLIP {self.name}", self._remedy(), _download, self.architecture)
        if not (path := Path(file).expanduser().absolute()).is_file():
            raise InputError(
                f"There is no weights file {path}. Correct the path, or give none (and unset "
                f"{WEIGHTS_VARIABLE}) to download {self.name}."
            )
        return path

    def _remedy(self) -> str:
        source = open_clip.get_pretrained_cfg(self.architecture, "openai")["hf_hub"]
        return (
            f"save open_clip_model.safetensors from huggingface.co/{source} as "
            f"FOLDER/{self.name}.safetensors"
        )

    def read(self, path: Path) -> nn.Module:
        """open_clip's whole model. It refuses OpenAI's TorchScript archives, which hold code."""
        with _WithoutDrawing():
            return open_clip.create_model(self.architecture, pretrained=str(path))

    def image_tower(self, published: Any) -> nn.Module:
        return published.visual


def _download(architecture: str) -> str:
    return open_clip.download_pretrained(open_clip.get_pretrained_cfg(architecture, "openai"))
