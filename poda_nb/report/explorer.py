"""The prompt explorer: what a prompt is near, what it mines, and what it changes."""

import os
from functools import cached_property
from typing import Any

import ipywidgets
import matplotlib.pyplot as plt
import pandas as pd
import torch
from IPython.display import display
from torch import Tensor

from poda_nb.engine.run import Run
from poda_nb.errors import InputError
from poda_nb.experiments.prompts import PROMPTS, TABLE_4_PROMPTS
from poda_nb.locations import READ_LOG_VARIABLE
from poda_nb.methods.borrowed_styles import own_styles
from poda_nb.report.figure import Figure, show
from poda_nb.report.pictures import prediction_grid
from poda_nb.report.style import colour_of
from poda_nb.report.table import Table

KNOWN_PROMPTS = tuple(dict.fromkeys((*PROMPTS.values(), *TABLE_4_PROMPTS)))
_NEAREST = 4


class Explorer:
    """Each prompt's styles and model stay in the run store, so asking again is quick."""

    def __init__(self, run: Run) -> None:
        self.run = run

    @cached_property
    def _known(self) -> Tensor:
        """Stored, since each takes a second on a CPU."""

        def embed() -> dict[str, Tensor]:
            return {"text": torch.stack([*map(self.run.clip.embed_prompt, KNOWN_PROMPTS)]).cpu()}

        return self.run.stored("features", {"prompts": KNOWN_PROMPTS}, embed)["text"]

    def nearest(self, prompt: str) -> Table:
        cosines = pd.Series(
            (self._known @ self.run.clip.embed_prompt(prompt).cpu()).tolist(), KNOWN_PROMPTS
        )
        best = cosines.drop(prompt, errors="ignore").nlargest(_NEAREST).map("{:.3f}".format)
        return Table(best.to_frame("Cosine"), f"The book's prompts that are nearest to “{prompt}”.")

    def plot_style(self, prompt: str) -> None:
        """Each channel's statistics before and after mining, averaged over the styles."""
        run = self.run.but(prompt=prompt)
        mined, before = run.styles(), own_styles(run, run.frozen_trunk(), run.source_frames, 1)
        colour = colour_of(run.settings.flat())
        _, panels = plt.subplots(1, 2, figsize=(7, 2.6))
        for axes, name, own, moved in zip(
            panels, ("mean", "std"), (before.mean, before.std), (mined.mean, mined.std)
        ):
            axes.scatter(own.mean(0), moved.mean(0), s=8, color=colour)
            axes.axline((0, 0), slope=1, color="grey", linestyle=":")
            axes.set(xlabel=f"a channel's {name} by day", ylabel="after mining")
        show(
            f"What “{prompt}” does to layer 1, in the features' own units. Each dot is a channel, "
            "and a dot off the dotted line is one that mining moved.",
            "Two scatter plots: each channel's mean, and its standard deviation, after mining "
            "against before.",
        )

    def predictions(self, prompt: str, condition: str) -> Figure:
        run = self.run.but(prompt=prompt)
        frames = list(run.test_frames(run.dataset.target(condition)).thinned(1))
        models = {"control": run.but(method="control").model(), "with the prompt": run.model()}
        caption = f"One frame, segmented without and with adapting to “{prompt}”."
        return prediction_grid(frames, models, [condition], caption)

    def show(self, prompt: str, condition: str) -> None:
        self.run.dataset.target(condition)  # refuses a wrong one before any training
        display(self.nearest(prompt))
        self.plot_style(prompt)
        display(self.predictions(prompt, condition))

    def show_widget(self, condition: str | None = None) -> None:
        """Only to a reader at the keyboard. A notebook that `poda-nb` saves has no kernel."""
        if READ_LOG_VARIABLE not in os.environ:
            display(self.widget(condition))

    def widget(self, condition: str | None = None) -> Any:
        """A text box, a choice of frames that starts at `condition`, a button, and the results."""
        text = ipywidgets.Text(
            self.run.settings["prompt"], description="Prompt", layout={"width": "95%"}
        )
        frames = ipywidgets.Dropdown(options=[*self.run.dataset.targets], description="Frames")
        if condition is not None:
            self.run.dataset.target(condition)  # refuses a wrong one, and suggests another
            frames.value = condition
        button, output = ipywidgets.Button(description="Explore"), ipywidgets.Output()

        def explore(_: object = None) -> None:
            button.disabled, button.description = True, "Working…"
            output.clear_output(wait=True)
            with output:
                try:
                    self.show(text.value, frames.value)
                except InputError as error:
                    print(error)
                finally:
                    button.disabled, button.description = False, "Explore"

        def explore_on_enter(_: object, message: dict[str, Any], _buffers: object) -> None:
            if message.get("event") == "submit":
                explore()

        button.on_click(explore)
        # `on_submit` is deprecated, and watching the value would also train on leaving the box.
        text.on_msg(explore_on_enter)
        return ipywidgets.VBox([text, ipywidgets.HBox([frames, button]), output])
