"""Beyond the papers."""

from typing import Any

from poda_nb.data.split import Dataset
from poda_nb.experiments.grids.shared import NIGHT, references
from poda_nb.experiments.prompts import PARAPHRASES
from poda_nb.experiments.trial import Trial

_SHORT = {"mining_steps": 25, "mining_rate": 4.0}
_DIRECTED = _SHORT | {"away_from": "driving"}
_RANDOM = _DIRECTED | {"strongest": 2.0}
_MIXED = _SHORT | {"style_mixing": True}
FINALISTS: list[dict[str, Any]] = [
    {},
    _MIXED,
    _MIXED | {"unstyled": 0.25},
    _MIXED | {"unstyled": 0.25, "mining_rate": 8.0},
    _MIXED | {"styles": 32, "mining_steps": 6, "mining_rate": 8.0},
]
CANDIDATES: list[dict[str, Any]] = [
    {},
    {"mining_steps": 25},
    _SHORT,
    _DIRECTED,
    _RANDOM,
    _SHORT | {"strongest": 1.5},
    _SHORT | {"style_mixing": True},
    _DIRECTED | {"style_mixing": True},
    _DIRECTED | {"unstyled": 0.4},
    _RANDOM | {"style_offsets": True},
    _RANDOM | {"style_patches": 2},
    _RANDOM | {"style_jitter": 0.2},
    _RANDOM | {"styles": 2, "mining_batch": 2, "more_prompts": PARAPHRASES["night"][:3]},
    _MIXED | {"warp": "instance", "warp_stages": "adapt"},
    *FINALISTS,
]


def recipe_search(data: Dataset) -> list[Trial]:
    """Candidate recipes, scored only on the splits that settings may be chosen on."""
    splits = (str(data.target_tune), *[data.source_test] * (data.name == "streets"))
    candidates = FINALISTS if data.name == "streets" else CANDIDATES
    return references(splits) + [Trial("poda", splits, {"prompt": NIGHT} | c) for c in candidates]
