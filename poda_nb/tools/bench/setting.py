"""Where a benchmark runs: its device, its sizes and a scratch folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torchvision.transforms.v2.functional import to_pil_image

from poda_nb.data.sample import STREET_CLASSES
from poda_nb.data.streets import render_street
from poda_nb.data.views import Views
from poda_nb.engine.run import Run
from poda_nb.tasks.painting import class_colours, write_class_list


@dataclass(frozen=True)
class Setting:
    profile: str  # smoke, laptop or gpu
    device: torch.device
    precision: str | None  # None is each operation's default
    scratch: Path

    def pick(self, smoke: Any, laptop: Any, gpu: Any) -> Any:
        return {"smoke": smoke, "laptop": laptop, "gpu": gpu}[self.profile]

    def run(self, profile: str | None = None, **changes: Any) -> Run:
        chosen = {"precision": self.precision} if self.precision else {}
        return Run(profile or self.profile, device=str(self.device), **chosen | changes)

    def folder_of_streets(self, count: int, size: tuple[int, int]) -> Path:
        """A data set on disk, as a user would have one."""
        folder = self.scratch / f"streets-{count}-{size[0]}"
        if folder.exists():
            return folder
        for part in ("images", "labels"):
            (folder / part).mkdir(parents=True)
        write_class_list(folder / "classes.csv", STREET_CLASSES, class_colours(STREET_CLASSES))
        scenes = [Views.of(render_street(seed)).resized(size) for seed in range(min(count, 4))]
        for number in range(count):
            scene = scenes[number % len(scenes)]
            for part, pixels in (("images", scene.images[0]), ("labels", scene.labels)):
                to_pil_image(pixels.roll(number, -1)).save(folder / part / f"{number:05}.png")
        return folder
