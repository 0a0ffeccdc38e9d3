"""Independent, repeatable random streams."""

import hashlib

import torch


def derive_seed(*parts: object) -> int:
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:4])


def generator_for(*parts: object) -> torch.Generator:
    """A CPU generator decided by `parts` alone, so draws do not depend on order or device."""
    return torch.Generator().manual_seed(derive_seed(*parts))
