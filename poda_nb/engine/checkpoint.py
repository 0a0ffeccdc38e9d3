"""All that a training run needs to go on from a step, as named tensors."""

from dataclasses import dataclass

import torch
from torch import Tensor

from poda_nb.distributed import from_every_process, process_number
from poda_nb.tasks.network import Network

State = dict[str, Tensor]


def _under(prefix: str, state: State) -> State:
    return {name.removeprefix(prefix): t for name, t in state.items() if name.startswith(prefix)}


@dataclass(frozen=True)
class Trainee:
    networks: list[Network]  # the model, and its teacher if it has one
    optimiser: torch.optim.Optimizer
    scaler: torch.amp.GradScaler

    @property
    def _device(self) -> torch.device:
        return self.networks[0].trunk.device

    def _own_state(self) -> State:
        """What differs between processes: random streams, and batch norms' statistics."""
        state = {"random/host": torch.get_rng_state()}
        if self._device.type != "cpu":
            state["random/device"] = torch.get_device_module(self._device).get_rng_state(
                self._device
            )
        for number, network in enumerate(self.networks):
            buffers = dict(network.named_buffers())
            learned = network.learned_state().items()
            state |= {f"{number}/{name}": t.cpu() for name, t in learned if name in buffers}
        return state

    def state(self) -> State:
        state: State = {}
        for number, network in enumerate(self.networks):
            state |= {
                f"network{number}/{name}": t.clone() for name, t in network.learned_state().items()
            }
        for weight, moments in self.optimiser.state_dict()["state"].items():
            state |= {f"optimiser/{weight}/{name}": t for name, t in moments.items()}
        for name, value in self.scaler.state_dict().items():
            state[f"scaler/{name}"] = torch.tensor(value)
        for process, own in enumerate(from_every_process(self._own_state())):
            state |= {f"process{process}/{name}": t.clone() for name, t in own.items()}
        return state

    def restore(self, state: State) -> None:
        own = _under(f"process{process_number()}/", state)
        for number, network in enumerate(self.networks):
            network.load_learned_state(
                _under(f"network{number}/", state) | _under(f"{number}/", own)
            )

        weights = [w for group in self.optimiser.param_groups for w in group["params"]]
        moments: dict[int, State] = {}
        for place, tensor in _under("optimiser/", state).items():
            index, name = place.split("/")
            # Fused optimisers walk memory, so a moment needs its weight's layout.
            laid_out = (
                torch.empty_like(weights[int(index)]).copy_(tensor) if tensor.ndim else tensor
            )
            moments.setdefault(int(index), {})[name] = laid_out
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
        self.scaler.load_state_dict({n: t.item() for n, t in _under("scaler/", state).items()})

        torch.set_rng_state(own["random/host"])
        if self._device.type != "cpu":
            torch.get_device_module(self._device).set_rng_state(own["random/device"], self._device)
