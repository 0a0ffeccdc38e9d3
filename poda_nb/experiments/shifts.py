"""The real shifts that results are reported on: no tuning split, and no simulated weather."""

from dataclasses import dataclass

from poda_nb.experiments.prompts import PACS_PROMPTS, PROMPTS


@dataclass(frozen=True)
class Shift:
    """`dataset` and `split` are as the records' columns hold them."""

    name: str  # short enough for a figure's axis
    task: str
    dataset: str  # what the model is trained on
    split: str  # what it is scored on
    source_split: str  # its score in the source domain, which stands beside every gain
    words: str
    prompt: str


def _dawn(split: str, condition: str, weather: str) -> Shift:
    words = f"CamVid by day to DAWN's photographs of {weather}"
    prompt = PROMPTS[condition]
    return Shift(f"DAWN {split}", "detect", "camvid", f"dawn/{split}", "day-test", words, prompt)


def _pacs(domain: str, plural: str) -> Shift:
    words = f"PACS's photographs to its {plural}"
    prompt = PACS_PROMPTS[domain]
    return Shift(f"PACS {domain}", "classify", "pacs", domain, "photo-test", words, prompt)


SHIFTS = (
    Shift(
        "CamVid dusk",
        "segment",
        "camvid",
        "dusk-test",
        "day-test",
        "CamVid by day to CamVid at dusk",
        PROMPTS["night"],
    ),
    Shift(
        "MFNet night",
        "segment",
        "mfnet",
        "night-test",
        "day-test",
        "MFNet by day to MFNet at night",
        PROMPTS["night"],
    ),
    _dawn("fog", "fog", "fog"),
    _dawn("rain", "rain", "rain"),
    _dawn("snow", "snow", "snow"),
    _dawn("sand", "sandstorm", "sandstorms"),
    # MSRS is drawn from MFNet, so a detector that trained on MFNet would have seen its streets.
    Shift(
        "MSRS night",
        "detect",
        "camvid",
        "msrs/night",
        "day-test",
        "CamVid by day to MSRS at night",
        PROMPTS["night"],
    ),
    _pacs("cartoon", "cartoons"),
    _pacs("sketch", "sketches"),
)


def find_shift(task: str, dataset: str, split: str) -> Shift | None:
    """The shift that a score is of, or None if the score gives no verdict."""
    wanted = (task, dataset, split)
    return next((s for s in SHIFTS if (s.task, s.dataset, s.split) == wanted), None)
