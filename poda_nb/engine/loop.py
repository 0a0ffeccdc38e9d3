"""The one training loop, with its optimiser and learning rates."""

import time
from collections.abc import Callable, Iterator
from itertools import islice

import torch
from torch import Tensor, nn

from poda_nb.config.settings import Settings
from poda_nb.distributed import average_gradients, from_every_process
from poda_nb.engine.checkpoint import Trainee
from poda_nb.engine.store import StoredCheckpoints
from poda_nb.errors import InputError
from poda_nb.methods.context import Loss
from poda_nb.progress import progress
from poda_nb.tasks.network import Batch, Network

SECONDS_PER_CHECKPOINT = 60.0
# Reading the loss makes a GPU wait, so it is checked only this often.
STEPS_PER_CHECK = 25
POLYNOMIAL_POWER = 0.9
# PØDA's detectors drop to a tenth after 7 of 8 epochs or, on Diverse Weather, 8 of 20.
_DROP_AT, _EARLY_DROP_AT, _DROP_TO = 7 / 8, 8 / 20, 0.1
_WARMUP_START = 1e-6
_NORMS = (nn.BatchNorm2d, nn.GroupNorm, nn.LayerNorm)


def rate_at(settings: Settings, step: int) -> float:
    done, warmup = step / settings.schedule.steps, settings.optimiser.warmup_steps
    factor = {
        "polynomial": (1 - done) ** POLYNOMIAL_POWER,
        "linear": 1 - done,
        "drop": _DROP_TO if done >= _DROP_AT else 1.0,
        "early-drop": _DROP_TO if done >= _EARLY_DROP_AT else 1.0,
        "constant": 1.0,
    }[settings.optimiser.rate_decay]
    if step < warmup and not (settings.fine_tunes and settings.optimiser.warm_up_once):
        factor *= _WARMUP_START + (1 - _WARMUP_START) * step / warmup
    return settings.schedule.rate * factor


def new_optimiser(settings: Settings, model: Network) -> torch.optim.Optimizer:
    """Each group's `factor` is its share of `rate_at`."""
    options = settings.optimiser
    norms = {w for m in model.modules() if isinstance(m, _NORMS) for w in m.parameters()}
    exempt = set() if options.decay_norms else norms
    groups = [
        {
            "params": [
                w for w in part.parameters() if w.requires_grad and (w not in exempt) == decays
            ],
            "factor": factor,
            "weight_decay": options.weight_decay * decays,
        }
        for part, factor in ((model.head, 1.0), (model.trunk, options.trunk_rate_factor))
        for decays in (True, False)
    ]
    if options.kind == "adamw":
        return torch.optim.AdamW(groups, fused=True)
    optimiser = torch.optim.SGD(groups, momentum=0.9, fused=True)
    # Fused SGD fills its momentum in its first step. If a gradient scaler skipped that step, the
    # next would read memory that was never set.
    for weight in _weights_of(optimiser):
        optimiser.state[weight]["momentum_buffer"] = torch.zeros_like(weight)
    return optimiser


def _set_what_trains(model: Network, settings: Settings) -> None:
    options = settings.optimiser
    model.train()
    if options.head_first and settings.stage == "source":
        model.trunk.eval().requires_grad_(False)
    for module in model.trunk.modules():
        if isinstance(module, nn.BatchNorm2d) and options.frozen_norms != "none":
            module.eval()
            if options.frozen_norms == "all":
                module.requires_grad_(False)


def _weights_of(optimiser: torch.optim.Optimizer) -> list[Tensor]:
    return [weight for group in optimiser.param_groups for weight in group["params"]]


def _check_finite(losses: Tensor, rate: float, label: str) -> None:
    for own in from_every_process(losses.cpu()):
        if len(bad := (~own.isfinite()).nonzero()):
            step = int(bad[0])
            raise InputError(
                f"{label} diverged: the loss is {own[step].item()} at step {step + 1}. "
                f"Try a learning rate below {rate}."
            )


def train(
    model: Network,
    batches_from: Callable[[int], Iterator[Batch]],
    loss_of: Loss,
    settings: Settings,
    teacher: Network | None = None,
    checkpoints: StoredCheckpoints | None = None,
) -> Tensor:
    """Train on the settings' schedule, keep the last weights, and return each step's loss.

    `batches_from` is given the first step, which is 0 unless `checkpoints` holds a later one.
    """
    device, label = model.trunk.device, f"Training {settings.run.method}"
    steps, rate, parts = settings.schedule.steps, settings.schedule.rate, settings.optimiser.parts
    _set_what_trains(model, settings)
    optimiser = new_optimiser(settings, model)
    weights = _weights_of(optimiser)
    scaler = torch.amp.GradScaler(device.type, enabled=model.trunk.dtype == torch.float16)
    trainee = Trainee([model, *filter(None, [teacher])], optimiser, scaler)
    losses = torch.zeros(steps, device=device)

    saved = checkpoints.load() if checkpoints else None
    first = len(saved["losses"]) if saved else 0
    batches = batches_from(first) if first < steps else iter(())
    if saved:
        trainee.restore(saved)
        _set_what_trains(model, settings)  # loading leaves the model in evaluation mode
        losses[:first] = saved["losses"]
    saved_at = time.monotonic()

    with torch.enable_grad():
        for step in progress(range(first, steps), label):
            for group in optimiser.param_groups:
                group["lr"] = rate_at(settings, step) * group["factor"]
            optimiser.zero_grad()
            for batch in islice(batches, parts):
                loss = loss_of(model, batch)
                if not (isinstance(loss, Tensor) and loss.numel() == 1 and loss.requires_grad):
                    raise InputError(
                        f"{label}: the loss must be one number, made from weights that can train."
                    )
                scaler.scale(loss / parts).backward()
                losses[step] += loss.detach().reshape(()) / parts
            average_gradients(weights)
            if settings.optimiser.clip_norm:
                scaler.unscale_(optimiser)
                nn.utils.clip_grad_norm_(weights, settings.optimiser.clip_norm)
            scaler.step(optimiser)
            scaler.update()

            left = steps - 1 - step
            if left % STEPS_PER_CHECK == 0:
                _check_finite(losses[: step + 1], rate, label)
                due = time.monotonic() - saved_at >= SECONDS_PER_CHECKPOINT
                if checkpoints and left and from_every_process(due)[0]:
                    checkpoints.save(trainee.state() | {"losses": losses[: step + 1]})
                    saved_at = time.monotonic()
    model.eval()
    if not all(weight.isfinite().all() for weight in weights):
        raise InputError(f"{label} diverged in its last step. Try a rate below {rate}.")
    return losses.cpu()
