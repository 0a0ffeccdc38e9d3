"""The benchmark: it times the default path beside a plain baseline or another version."""

import os
from collections.abc import Callable, Iterator, Sequence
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
from poda_nb.errors import InputError, unknown
from poda_nb.experiments.records import add_records, arranged, read_file, records_file
from poda_nb.experiments.scoring import provenance
from poda_nb.models.backbones import BACKBONES
from poda_nb.models.backbones.clip_resnet import RN50
from poda_nb.models.hardware import choose_device, choose_dtype, describe
from poda_nb.models.weights import WEIGHTS_VARIABLE
from poda_nb.tools.bench.costs import COSTS
from poda_nb.tools.bench.newcomer import NEWCOMER
from poda_nb.tools.bench.races import RACES
from poda_nb.tools.bench.seeds import SEEDS
from poda_nb.tools.bench.timing import Rows, Setting, timed
from poda_nb.tools.bench.versions import Duel, Version

OPERATIONS = (*RACES, *COSTS)
# These time whole commands, in this version and in another.
_DUELS: dict[str, Callable[[Duel], Rows]] = {**SEEDS, **NEWCOMER}
_GROUPS = {"seeds": [*SEEDS], "newcomer": [*NEWCOMER]}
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


def _rows(operation: str, setting: Setting, duel: Duel | None) -> Rows:
    if duel:
        yield from _DUELS[operation](duel)
    elif operation in COSTS:
        yield from COSTS[operation](setting)
    else:
        race = RACES[operation](setting)
        yield operation, f"{race.work}; compared by {race.compared}", race.metrics()


def _as_records(operation: str, setting: Setting, duel: Duel | None, weights: str) -> pd.DataFrame:
    seconds, found = timed(lambda: list(_rows(operation, setting, duel)), setting.device)
    precision = setting.precision or "default"
    dtype = choose_dtype(setting.device, setting.precision or "auto")
    shared: dict[str, Any] = {"experiment": "speed", "split": "", "seed": 0, "images": 0}
    shared |= {"dataset": "camvid" if operation in SEEDS else "streets", "profile": setting.profile}
    shared |= {"precision": precision, "weights": weights}
    kind = [precision, setting.device.type]  # a row replaces an earlier one of its name and kind
    if duel:
        processor = "without bfloat16" if duel.without_bfloat16 else "as it is"
        dtype = torch.float32 if duel.without_bfloat16 else dtype
        shared |= {"against": duel.against.name, "processor": processor}
        kind += [duel.against.name, processor]
    shared |= provenance(describe(setting.device, dtype), seconds)
    rows = [
        shared
        | {"method": name, "metric": metric, "value": float(f"{value:.4g}"), "work": work}
        | {"recipe": f"r{digest([name, *kind])[:12]}"}
        for name, work, metrics in found
        for metric, value in metrics.items()
    ]
    return arranged(pd.DataFrame(rows))


def _chosen(operations: Sequence[str], has_other_version: bool) -> list[str]:
    usual = [*_GROUPS] if has_other_version else OPERATIONS
    names = [name for given in operations or usual for name in _GROUPS.get(given, [given])]
    for name in names:
        if name not in (*OPERATIONS, *_DUELS):
            raise unknown("operation", name, [*OPERATIONS, *_GROUPS, *_DUELS])
        if name in _DUELS and not has_other_version:
            raise InputError(f"{name} compares two versions. Give the other: --against CHECKOUT.")
        if name in OPERATIONS and has_other_version:
            raise InputError(f"{name} compares no versions. Leave out --against.")
    return names


def benchmark(
    operations: Sequence[str] = (),
    profile: str | None = None,
    device: str = "auto",
    precision: str | None = None,
    offline: bool = False,
    record: bool = True,
    update_book: bool = False,
    against: str | Path | None = None,
    without_bfloat16: bool = False,
    rounds: int | None = None,
    seeds: int | None = None,
) -> Iterator[pd.DataFrame]:
    """Each operation's rows, as it finishes. It uses a store of its own, which starts empty.

    `against` is a checkout of another version, and the arguments after it are for that comparison.
    """
    chosen, operations = choose_device(device), _chosen(operations, against is not None)
    profile = profile or ("gpu" if chosen.type == "cuda" else "laptop")
    if profile not in _PROFILES:
        raise unknown("profile", profile, _PROFILES)
    if against is None and (without_bfloat16 or rounds or seeds):
        raise InputError("--without-bfloat16, --rounds and --seeds need --against CHECKOUT.")
    if against is not None and precision:
        raise InputError(
            "Each version runs at its default precision. For a CPU that computes in float32, "
            "give --without-bfloat16 in place of --precision."
        )
    if without_bfloat16 and chosen.type != "cpu":
        raise InputError("--without-bfloat16 stands for an older CPU. Add --device cpu.")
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
        duel = None
        if against is not None:
            other = Version.copied(Path(against).expanduser(), scratch)
            duel = Duel(setting, other, without_bfloat16, rounds or 1, seeds)
        for operation in operations:
            with patch.dict(os.environ, variables), torch.random.fork_rng([]):
                torch.manual_seed(0)
                rows = _as_records(operation, setting, duel, "random" if offline else "published")
            if path:
                add_records(path, rows)
            yield rows
