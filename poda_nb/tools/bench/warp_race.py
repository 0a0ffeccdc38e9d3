"""The warp against its baseline, in a process whose allocator keeps the memory that it frees.

The warp takes milliseconds, and faulting in its buffers can take as long again. Whether glibc hands
them back between calls depends on all that the process did before, so here it never does.
"""

import json
import os
import subprocess
import sys
from dataclasses import asdict
from functools import partial

import torch
from torch import Tensor

from poda_nb.data.streets import render_street
from poda_nb.data.views import Views
from poda_nb.tools.bench.plain import warp_and_unwarp
from poda_nb.tools.bench.timing import Race, Setting, turns
from poda_nb.warp.grid import instance_warp

_LEVELS = {4: 64, 8: 128, 16: 320, 32: 512}  # MiT-B5's channels at each stride
_KEEPING_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40)}
_CALLS = 10  # of the quick ways in each round, so that one cold call counts for little
_CHILD = f"import sys, {__name__} as race; race.print_race(*sys.argv[1:])"


def _race(size: tuple[int, int], rounds: int, device: torch.device) -> Race:
    scene, generator = render_street(0, size=size), torch.Generator().manual_seed(0)
    image, boxes = scene.image[None].to(device) / 255, Views.of(scene).boxes[0]
    levels = [
        torch.rand(1, width, size[0] // stride, size[1] // stride, generator=generator).to(device)
        for stride, width in _LEVELS.items()
    ]
    plain = partial(warp_and_unwarp, image, boxes, levels)

    def ours(calls: int = _CALLS) -> list[Tensor]:
        for _ in range(calls):
            made = instance_warp([boxes], size)
            results = [made(image), *made.undo(levels)]
        return results

    def copy() -> None:
        for maps in (image, *levels) * _CALLS:
            maps.clone()

    gap = max(float((a - b).abs().max()) for a, b in zip(plain(), ours(1)))
    slow, fast, floor = turns([plain, ours, copy], device, rounds, warm_up=2)
    fast = [seconds / _CALLS for seconds in fast]
    work = f"a warp at {size[1]}×{size[0]} and four unwarps"
    compared = "the largest gap in a value from 0 to 1"
    return Race(work, slow, fast, compared, gap, 0.01, min(floor) / _CALLS)


def print_race(sizes: str, device: str) -> None:
    height, width, rounds = json.loads(sizes)
    print(json.dumps(asdict(_race((height, width), rounds, torch.device(device)))))


def warp(setting: Setting) -> Race:
    sizes = setting.pick((64, 128, 2), (512, 1024, 21), (512, 1024, 21))
    command = [sys.executable, "-c", _CHILD, json.dumps(sizes), str(setting.device)]
    return Race(**json.loads(subprocess.check_output(command, env=os.environ | _KEEPING_MEMORY)))
