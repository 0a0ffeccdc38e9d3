"""What the warp and HRDA cost, and how time grows with the size of a job."""

from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any

import torch
from torch import Tensor

from poda_nb.data.catalogue import open_dataset
from poda_nb.data.check import for_each_split, take_census
from poda_nb.data.streets import render_street
from poda_nb.engine.loop import new_optimiser, train
from poda_nb.engine.run import Run
from poda_nb.inference.predict import predict_files
from poda_nb.inference.saving import save_model
from poda_nb.tools.bench.timing import Rows, Setting, in_turn, ratio_of, timed, turns

_STRATEGIES: dict[str, dict[str, Any]] = {
    "daformer": {"warp": "none"},
    "daformer+warp": {"warp": "instance"},
    "daformer+mic": {"warp": "none", "mic": True},
    "daformer+hrda": {"warp": "none", "resolutions": "hrda"},
}


class _Stepper:
    """Takes a run's training steps one at a time, so that several runs can take turns."""

    def __init__(self, run: Run) -> None:
        self.model = run.new_network().train()
        self.training = run.method.prepare(run, self.model, run.plain_training())
        self.batches = run.batches(self.model, self.training)
        self.optimiser = new_optimiser(run.settings, self.model)

    @torch.enable_grad()
    def __call__(self) -> None:
        self.optimiser.zero_grad()
        self.training.loss(self.model, next(self.batches)).backward()
        self.optimiser.step()

    def kept_megabytes(self) -> float:
        """What one step keeps for its backward pass, which is the same on every machine."""
        kept: dict[int, Any] = {}

        def note(tensor: Tensor) -> Tensor:
            kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
            return tensor

        with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
            self()
        return sum(storage.nbytes() for storage in kept.values()) / 1e6


def warp_step(setting: Setting) -> Rows:
    """Supervised steps, which the warp slows most: self-training warps a third of its passes."""
    rounds, common = setting.pick(1, 75, 75), {"setup": "instance-warp", "method": "source-only"}
    short = {"frames": 4, "source_steps": rounds + 1}
    runs = [setting.run(**common, **short, warp=warp) for warp in ("none", "instance")]
    plain, warped = turns([_Stepper(run) for run in runs], setting.device, rounds, warm_up=1)
    work = f"one step of {runs[0].backbone.name}, {runs[0].settings.source.batch} frames"
    metrics = {name: 100 * (r - 1) for name, r in ratio_of("overhead", warped, plain).items()}
    metrics |= {"our_seconds": median(warped), "plain_seconds": median(plain)}
    yield "warp-step", work, metrics


def strategies(setting: Setting) -> Rows:
    rounds, image = setting.pick(1, 15, 15), render_street(0).image[None]
    common = {"setup": "instance-warp", "frames": 4, "adapt_steps": rounds + 2}
    runs = [setting.run(**common, **own) for own in _STRATEGIES.values()]
    steppers = [_Stepper(run) for run in runs]
    memory = [stepper.kept_megabytes() for stepper in steppers]
    steps = in_turn([*steppers], setting.device, rounds)
    predictions = [partial(stepper.model.eval().predict, image) for stepper in steppers]
    latencies = in_turn([*predictions], setting.device, rounds)
    for name, megabytes, step, latency in zip(_STRATEGIES, memory, steps, latencies):
        metrics = {"memory_mb": megabytes, "step_seconds": step, "inference_seconds": latency}
        yield name, f"self-training {runs[0].backbone.name}", metrics


def _training(setting: Setting, steps: int, **changes: Any) -> Callable[[], Any]:
    ready = _Stepper(run := setting.run(frames=8, adapt_steps=steps, **changes))
    return lambda: train(ready.model, lambda _: ready.batches, ready.training.loss, run.settings)


def _prediction(setting: Setting, count: int) -> Callable[[], Any]:
    model = setting.scratch / "model.safetensors"
    save_model(setting.run(method="source-only", frames=4, source_steps=2), model, overwrite=True)
    images = setting.folder_of_streets(count, (360, 480)) / "images"
    out = setting.scratch / f"predicted-{count}"
    return lambda: predict_files(model, images, out, device=str(setting.device))


def _data_check(setting: Setting, count: int) -> Callable[[], Any]:
    folder = setting.folder_of_streets(count, (360, 480))
    return lambda: for_each_split(open_dataset(folder), take_census)


def growth(setting: Setting) -> Rows:
    jobs: dict[str, tuple[Callable[..., Callable[[], Any]], int, str]] = {
        "detection": (partial(_training, task="detect", method="control"), 20, "steps"),
        "self-training": (partial(_training, setup="instance-warp"), 5, "steps"),
        "prediction": (_prediction, 10, "images"),
        "data-check": (_data_check, 50, "frames"),
    }
    for name, (prepare, usual, unit) in jobs.items():
        usual = setting.pick(1, usual, usual)
        sizes = (usual, 10 * usual)
        small, large = (timed(prepare(setting, size), setting.device)[0] for size in sizes)
        metrics = {"our_seconds": small, "tenfold_seconds": large, "growth": large / small}
        yield name, f"{usual} {unit}", metrics


COSTS = {"warp-step": warp_step, "strategies": strategies, "growth": growth}
