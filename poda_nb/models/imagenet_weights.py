"""Finding and loading the ImageNet backbones' weights, never falling back to random ones."""

import os
from functools import cache
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import nn

from poda_nb.errors import InputError, blame_the_machine
from poda_nb.models.backbones import BACKBONES, mix_transformer_parts
from poda_nb.models.weights import WEIGHTS_VARIABLE

_FILES = ("model.safetensors", "pytorch_model.bin")


@cache
def _download(name: str) -> Path:
    repository = str(BACKBONES[name].repository)
    try:
        # transformers reads the older format with `weights_only`, so no code in it runs.
        return Path(hf_hub_download(repository, _FILES[name == "mit-b5"])).parent
    except OSError as failure:
        raise InputError(
            f"{name}'s weights could not be downloaded. Check the connection, or save them from "
            f"huggingface.co/{repository} in FOLDER/{name}/ and set {WEIGHTS_VARIABLE} to FOLDER."
        ) from failure


def find_imagenet_weights(name: str) -> Path:
    chosen = os.environ.get(WEIGHTS_VARIABLE)
    folder = Path(chosen).expanduser().absolute() / name if chosen else _download(name)
    for file in _FILES:
        if (folder / file).is_file():
            return folder / file
    raise InputError(
        f"{folder} holds no {' or '.join(_FILES)}. Save it there from "
        f"huggingface.co/{BACKBONES[name].repository}, or unset {WEIGHTS_VARIABLE} to download it."
    )


def _load_mix_transformer(path: Path) -> nn.Module:
    model, config = mix_transformer_parts()
    network, report = model.from_pretrained(path.parent, config=config, output_loading_info=True)
    if report["missing_keys"]:
        raise ValueError(f"{min(report['missing_keys'])} is missing")
    return network


def load_imagenet_backbone(name: str, path: Path) -> nn.Module:
    """The network up to layer 4, frozen, on the CPU."""
    try:
        with torch.random.fork_rng([]):
            if name == "mit-b5":
                network = _load_mix_transformer(path)
            else:
                with torch.device("meta"):
                    network = BACKBONES[name].build()
                weights = {n: t for n, t in load_file(path).items() if not n.startswith("fc.")}
                network.load_state_dict(weights, assign=True)
    except InputError:
        raise
    except Exception as failure:  # each file format fails with an error type of its own
        blame_the_machine(failure, path)
        raise InputError(f"{path} does not hold the weights of {name}.") from failure
    return network.eval().requires_grad_(False)
