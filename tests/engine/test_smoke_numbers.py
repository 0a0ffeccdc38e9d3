"""Records follow declared versions, so numbers may not move while those stay the same.

Run this file as a script to note the numbers of the cases whose version or settings have changed.
"""

import json
from pathlib import Path

import pytest

from poda_nb import Run, score
from poda_nb.methods import METHODS

REFERENCE = Path(__file__).parents[1] / "reference" / "smoke.json"
# Small steps keep one processor's rounding from growing into another's model.
STEADY = {"precision": "float32", "device": "cpu", "profile": "smoke", "optimiser": "sgd"}
STEADY |= {"source_rate": 0.01, "adapt_rate": 0.01}
WARPED = {"setup": "instance-warp"}
CASES = {
    **{name: {"method": name} for name in METHODS},
    "detect": {"task": "detect"},
    "classify": {"task": "classify", "dataset": "colored-mnist"},
    "DAFormer, MIC and the warp": WARPED | {"mic": True},
    "2PCNet and NightAug": WARPED | {"task": "detect", "night_aug": True},
}


def numbers_of(run):
    scores = score(run, run.dataset.source_test)
    return {
        "recipe": run.declared_key.hash,
        "losses": [round(loss, 5) for loss in run.curves()["loss"]],
        "score": round(scores.metrics[scores.headline], 3),
    }


@pytest.mark.parametrize("case", CASES)
def test_numbers_move_only_with_a_declared_version(case):
    noted, found = (
        json.loads(REFERENCE.read_text()).get(case),
        numbers_of(Run.offered(STEADY | CASES[case])),
    )
    assert noted and found["recipe"] == noted["recipe"], f"Run `python {__file__}`."
    remedy = "The numbers moved. If that is meant, raise a version: see contributing.md."
    # CLIPstyler's network trains with Adam, whose first step magnifies rounding.
    losses, points = (0.02, 2) if case == "clipstyler" else (5e-4, 0.1)
    assert found["losses"] == pytest.approx(noted["losses"], rel=losses), remedy
    assert found["score"] == pytest.approx(noted["score"], abs=points), remedy


if __name__ == "__main__":
    noted = json.loads(REFERENCE.read_text()) if REFERENCE.exists() else {}
    for case, changes in CASES.items():
        run = Run.offered(STEADY | changes)
        if noted.get(case, {}).get("recipe") != run.declared_key.hash:
            noted[case] = numbers_of(run)
    REFERENCE.write_text(json.dumps({case: noted[case] for case in CASES}, indent=1) + "\n")
