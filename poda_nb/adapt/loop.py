"""The one training loop."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from poda_nb.adapt.batches import Batch
from poda_nb.errors import InputError
from poda_nb.models.segmenter import Segmenter
from poda_nb.progress import progress

POLYNOMIAL_POWER = 0.9
# Reading the loss makes a GPU wait, so it is checked only this often.
_STEPS_PER_CHECK = 50

Loss = Callable[[Segmenter, Batch], Tensor]


@dataclass(frozen=True)
class Schedule:
    steps: int
    rate: float
    optimiser: str = "sgd"
    weight_decay: float = 1e-4
    trunk_rate_factor: float = 1e-3


def _optimiser(model: Segmenter, schedule: Schedule) -> torch.optim.Optimizer:
    trunk = [weight for weight in model.trunk.parameters() if weight.requires_grad]
    groups = [
        {"params": list(model.head.parameters()), "lr": schedule.rate},
        {"params": trunk, "lr": schedule.rate * schedule.trunk_rate_factor},
    ]
    if schedule.optimiser == "adamw":
        return torch.optim.AdamW(groups, weight_decay=schedule.weight_decay, fused=True)
    return torch.optim.SGD(groups, momentum=0.9, weight_decay=schedule.weight_decay, fused=True)


def train(
    model: Segmenter, batches: Iterable[Batch], loss_of: Loss, schedule: Schedule, label: str
) -> Tensor:
    """Take one step per batch, keep the last weights, and return each step's loss."""
    device = model.trunk.device
    optimiser = _optimiser(model, schedule)
    decay = torch.optim.lr_scheduler.PolynomialLR(optimiser, schedule.steps, POLYNOMIAL_POWER)
    scaler = torch.amp.GradScaler(device.type, enabled=model.trunk.dtype == torch.float16)
    losses = torch.zeros(schedule.steps, device=device)

    model.train()
    with torch.enable_grad():
        for step, batch in enumerate(progress(batches, label, schedule.steps)):
            loss = loss_of(model, batch)
            optimiser.zero_grad()
            scaler.scale(loss).backward()
            scaler.step(optimiser)
            scaler.update()
            decay.step()
            losses[step] = loss.detach()
            if (schedule.steps - 1 - step) % _STEPS_PER_CHECK == 0 and not loss.isfinite():
                raise InputError(
                    f"{label} diverged: the loss is {loss.item()} at step {step + 1}. "
                    f"Try a learning rate below {schedule.rate}."
                )
    model.eval()
    return losses.cpu()
