"""The teacher: a moving average of the model."""

from copy import deepcopy

import torch

from poda_nb.tasks.network import Network


def teacher_of[Model: Network](model: Model) -> Model:
    # A frozen trunk is shared, not copied.
    shared = {id(model.trunk): model.trunk} if model.trunk.frozen_layers == 4 else {}
    return deepcopy(model, shared).requires_grad_(False).eval()


@torch.no_grad()
def follow(teacher: Network, model: Network, rate: float) -> None:
    """Keep `rate` of each of the teacher's values, and take the rest from the model."""
    pairs = zip(teacher.learned_state().values(), model.learned_state().values())
    own, theirs = zip(*(pair for pair in pairs if pair[0].is_floating_point()))
    torch._foreach_lerp_(own, theirs, 1 - rate)
