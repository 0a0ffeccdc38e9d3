"""PØDA (Fahes and others, 2023): fine-tune on styles that were mined from a prompt."""

import math
from collections.abc import Mapping
from typing import Any

from poda_nb.methods import METHODS, Method
from poda_nb.methods.style_bank import MiningOptions
from poda_nb.styles.mining import cosine_distance


class PodaPlus(Method):
    """Our recipe: a quarter of the steps at four times the rate, and PØDA's own style mixing."""

    def defaults(self, profile: Mapping[str, Any]) -> dict[str, Any]:
        steps = profile.get("mining_steps", MiningOptions.model_fields["steps"].default)
        return {"mining_steps": math.ceil(steps / 4), "mining_rate": 4.0, "style_mixing": True}


PODA = METHODS.add(Method("poda", mining_loss=cosine_distance, label="PØDA"))
PODA_PLUS = METHODS.add(PodaPlus("poda-plus", mining_loss=cosine_distance, label="PØDA-plus"))
