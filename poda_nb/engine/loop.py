"""The one training loop."""

import time
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

from poda_nb.adapt.batches import Batch
from poda_nb.adapt.checkpoint import Checkpoints, Trainee
from poda_nb.adapt.schedule import Schedule
from poda_nb.distributed import average_gradients, from_every_process
from poda_nb.errors import InputError
from poda_nb.models.network import Network
from poda_nb.progress import progress

SECONDS_PER_CHECKPOINT = 60.0
# Reading the loss makes a GPU wait, so it is checked only this often.
STEPS_PER_CHECK = 25

Loss = Callable[[Any, Batch], Tensor]


def _check_finite(losses: Tensor, schedule: Schedule, label: str) -> None:
    for own in from_every_process(losses.cpu()):
        if len(bad := (~own.isfinite()).nonzero()):
            step = int(bad[0])
            raise InputError(
                f"{label} diverged: the loss is {own[step].item()} at step {step + 1}. "
                f"Try a learning rate below {schedule.rate}."
            )


def train(
    model: Network,
    batches_from: Callable[[int], Iterable[Batch]],
    loss_of: Loss,
    schedule: Schedule,
    label: str,
    teacher: Network | None = None,
    checkpoints: Checkpoints | None = None,
) -> Tensor:
    """Take one step per batch, keep the last weights, and return each step's loss.

    `batches_from` is given the first step, which is 0 unless `checkpoints` holds a later one.
    """
    device = model.trunk.device
    optimiser = schedule.new_optimiser(model)
    weights = [weight for group in optimiser.param_groups for weight in group["params"]]
    scaler = torch.amp.GradScaler(device.type, enabled=model.trunk.dtype == torch.float16)
    trainee = Trainee([model, *filter(None, [teacher])], optimiser, scaler)
    losses = torch.zeros(schedule.steps, device=device)

    saved = checkpoints.load() if checkpoints else None
    first = len(saved["losses"]) if saved else 0
    batches = batches_from(first)
    if saved:
        trainee.restore(saved)
        losses[:first] = saved["losses"]
    saved_at = time.monotonic()

    model.train()
    with torch.enable_grad():
        for step, batch in enumerate(progress(batches, label, schedule.steps - first), first):
            for group in optimiser.param_groups:
                group["lr"] = schedule.rate_at(step) * group["factor"]
            loss = loss_of(model, batch)
            optimiser.zero_grad()
            scaler.scale(loss).backward()
            average_gradients(weights)
            scaler.step(optimiser)
            scaler.update()
            losses[step] = loss.detach()

            left = schedule.steps - 1 - step
            if left % STEPS_PER_CHECK == 0:
                _check_finite(losses[: step + 1], schedule, label)
                due = time.monotonic() - saved_at >= SECONDS_PER_CHECKPOINT
                if checkpoints and left and from_every_process(due)[0]:
                    checkpoints.save(trainee.state() | {"losses": losses[: step + 1]})
                    saved_at = time.monotonic()
    model.eval()
    if not all(weight.isfinite().all() for weight in weights):
        raise InputError(f"{label} diverged in its last step. Try a rate below {schedule.rate}.")
    return losses.cpu()
