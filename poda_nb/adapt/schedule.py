"""The optimiser and its learning rate at each step."""

from dataclasses import dataclass

import torch
from torch import nn

from poda_nb.models.network import Network

POLYNOMIAL_POWER = 0.9
# PØDA's detector drops to a tenth for the last of its eight epochs.
_DROP_AT, _DROP_TO = 7 / 8, 0.1
_WARMUP_START = 1e-6
_NORMS = (nn.BatchNorm2d, nn.GroupNorm, nn.LayerNorm)


@dataclass(frozen=True)
class Schedule:
    steps: int
    rate: float
    optimiser: str = "sgd"
    weight_decay: float = 1e-4
    trunk_rate_factor: float = 1e-3
    rate_decay: str = "polynomial"
    warmup_steps: int = 0
    decay_norms: bool = True

    def rate_at(self, step: int) -> float:
        done = step / self.steps
        factor = {
            "polynomial": (1 - done) ** POLYNOMIAL_POWER,
            "linear": 1 - done,
            "drop": _DROP_TO if done >= _DROP_AT else 1.0,
            "constant": 1.0,
        }[self.rate_decay]
        if step < self.warmup_steps:
            factor *= _WARMUP_START + (1 - _WARMUP_START) * step / self.warmup_steps
        return self.rate * factor

    def new_optimiser(self, model: Network) -> torch.optim.Optimizer:
        """Each group's `factor` is its share of `rate_at`."""
        norms = {w for m in model.modules() if isinstance(m, _NORMS) for w in m.parameters()}
        exempt = set() if self.decay_norms else norms
        groups = [
            {
                "params": [
                    w for w in part.parameters() if w.requires_grad and (w not in exempt) == decays
                ],
                "factor": factor,
                "weight_decay": self.weight_decay * decays,
            }
            for part, factor in ((model.head, 1.0), (model.trunk, self.trunk_rate_factor))
            for decays in (True, False)
        ]
        if self.optimiser == "adamw":
            return torch.optim.AdamW(groups, fused=True)
        return torch.optim.SGD(groups, momentum=0.9, fused=True)
