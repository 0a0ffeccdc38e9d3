"""SegFormer's Mix Transformer (Xie and others, 2021), which Instance-Warp's segmenter uses."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

from torch import nn

from poda_nb.errors import InputError
from poda_nb.models.backbones import BACKBONES, Backbone

_B5 = {"depths": [3, 6, 40, 3], "hidden_sizes": [64, 128, 320, 512], "drop_path_rate": 0.1}


def model_and_config() -> tuple[Any, Any]:
    if find_spec("transformers") is None:
        raise InputError("MiT-B5 needs transformers. Install it with `pip install '.[mit]'`.")
    from transformers import SegformerConfig, SegformerModel

    return SegformerModel, SegformerConfig(**_B5)  # type: ignore[arg-type]


class MixTransformer(Backbone):
    # transformers reads this older format with `weights_only`, so no code in it runs.
    weights_file = "pytorch_model.bin"

    def build(self, embeds: bool = False) -> nn.Module:
        model, config = model_and_config()
        return model(config)

    def split(self, network: Any) -> list[nn.Module]:
        return list(network.stages)

    def read(self, path: Path) -> nn.Module:
        model, config = model_and_config()
        network, report = model.from_pretrained(
            path.parent, config=config, output_loading_info=True
        )
        if report["missing_keys"]:
            raise ValueError(f"{min(report['missing_keys'])} is missing")
        return network


BACKBONES.add(
    MixTransformer(
        "mit-b5", "MiT-B5, trained on ImageNet", (64, 128, 320, 512, 512), "nvidia/mit-b5"
    )
)
