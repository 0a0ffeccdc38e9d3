"""The benchmark: it times the default path beside a plain baseline, and records the ratios."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import open_clip
import pandas as pd
import torch
from safetensors.torch import save_file
from torch import nn

from poda_nb.engine.keys import digest
from poda_nb.errors import unknown
from poda_nb.experiments.records import add_records, arranged, read_file, records_file
from poda_nb.experiments.scoring import provenance
from poda_nb.models.backbones import BACKBONES
from poda_nb.models.backbones.clip_resnet import RN50
from poda_nb.models.hardware import choose_device, choose_dtype, describe
from poda_nb.models.weights import WEIGHTS_VARIABLE
from poda_nb.tools.bench.costs import COSTS, Rows
from poda_nb.tools.bench.races import RACES
from poda_nb.tools.bench.timing import Setting, timed

OPERATIONS = (*RACES, *COSTS)
_RESNETS = ("resnet18", "resnet50")
_PROFILES = ("smoke", "laptop", "gpu")


def _write_random_weights(folder: Path) -> None:
    """Time does not depend on the weights' values, so these serve where there is no network."""
    networks = {"RN50.safetensors": open_clip.create_model(RN50.architecture)}
    networks |= {f"{n}/model.safetensors": BACKBONES[n].build(embeds=True) for n in _RESNETS}
    for name, network in networks.items():
        for norm in network.modules():
            if isinstance(norm, nn.BatchNorm2d):
                # CLIP starts some at 0, which hides whole blocks.
                nn.init.constant_(norm.weight, 0.7)
        (folder / name).parent.mkdir(exist_ok=True)
        save_file(network.state_dict(), folder / name)


def _rows(operation: str, setting: Setting) -> Rows:
    if operation in COSTS:
        yield from COSTS[operation](setting)
    else:
        race = RACES[operation](setting)
        yield operation, f"{race.work}; compared by {race.compared}", race.metrics()


def _as_records(operation: str, setting: Setting, weights: str) -> pd.DataFrame:
    seconds, found = timed(lambda: list(_rows(operation, setting)), setting.device)
    precision = setting.precision or "default"
    hardware = describe(setting.device, choose_dtype(setting.device, setting.precision or "auto"))
    shared: dict[str, Any] = {"experiment": "speed", "dataset": "streets", "split": "", "seed": 0}
    shared |= {"profile": setting.profile, "precision": precision, "weights": weights, "images": 0}
    shared |= provenance(hardware, seconds)
    rows = [
        shared
        | {"method": name, "metric": metric, "value": float(f"{value:.4g}"), "work": work}
        | {"recipe": f"r{digest([name, precision, setting.device.type])[:12]}"}
        for name, work, metrics in found
        for metric, value in metrics.items()
    ]
    return arranged(pd.DataFrame(rows))


def benchmark(
    operations: Sequence[str] = OPERATIONS,
    profile: str | None = None,
    device: str = "auto",
    precision: str | None = None,
    offline: bool = False,
    record: bool = True,
    update_book: bool = False,
) -> Iterator[pd.DataFrame]:
    """Each operation's rows, as it finishes. It uses a store of its own, which starts empty."""
    chosen = choose_device(device)
    profile = profile or ("gpu" if chosen.type == "cuda" else "laptop")
    for kind, names, valid in (
        ("operation", operations, OPERATIONS),
        ("profile", [profile], _PROFILES),
    ):
        if wrong := [name for name in names if name not in valid]:
            raise unknown(kind, wrong[0], valid)
    choose_dtype(chosen, precision or "auto")
    path = records_file("speed", update_book) if record and profile != "smoke" else None
    if path:
        read_file(path)  # a damaged file is reported before the work

    with TemporaryDirectory() as folder:
        scratch = Path(folder)
        variables = {"PODA_NB_CACHE": str(scratch / "store")}
        if offline:
            with torch.random.fork_rng([]):
                torch.manual_seed(0)
                _write_random_weights(scratch)
            variables[WEIGHTS_VARIABLE] = str(scratch)
        setting = Setting(profile, chosen, precision, scratch)
        for operation in operations:
            with patch.dict(os.environ, variables), torch.random.fork_rng([]):
                torch.manual_seed(0)
                rows = _as_records(operation, setting, "random" if offline else "published")
            if path:
                add_records(path, rows)
            yield rows
