"""Verdicts for a reader: as a table, as one figure, and quoted in prose."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from textwrap import fill

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.patches import Patch, Rectangle

from poda_nb.experiments.shifts import SHIFTS, Shift
from poda_nb.report.claims import CLAIMS, Claim
from poda_nb.report.evidence import HEADLINES, signed, stand_in
from poda_nb.report.figure import Figure, finish
from poda_nb.report.prose import quote
from poda_nb.report.table import NOTE, Table
from poda_nb.report.verdicts import (
    ABSENT,
    METRICS,
    NO_VERDICT,
    NOT_RUN,
    OPEN,
    REPRODUCED,
    REVERSED,
    SIMULATED,
    VERDICTS,
    Judgement,
    condition_of,
    judge,
)

_IN_THE_TEXT = {"style_count": "§4.3", "yolof": "§5: its one gain in detection, for YOLOF in fog"}
_SETS = {
    "camvid": "CamVid",
    "mfnet": "MFNet",
    "dawn": "DAWN",
    "msrs": "MSRS",
    "streets": "simulated streets",
    "colored-mnist": "Colored MNIST",
}
_TASKS = {"segment": "Segment", "detect": "Detect", "classify": "Classify"}
# Where an experiment's chapter has another name. The claims that have none are of detectors.
_CHAPTERS = {None: "detection", "main": "adaptation"}
# Each outcome's sign, fill and ink. The signs tell them apart without colour.
_LOOKS = {
    REPRODUCED: ("▲", "#0072b2", "white"),
    REVERSED: ("▼", "#b3400f", "white"),
    ABSENT: ("■", "#444444", "white"),
    OPEN: ("?", "#f3e3a3", "black"),
    NO_VERDICT: ("×", "#d9d9d9", "black"),
    NOT_RUN: ("·", "white", "#666666"),
}


def _place_in_paper(claim: Claim) -> str:
    kind, _, number = claim.table.removeprefix("warp_").partition("_")
    return _IN_THE_TEXT.get(claim.table, f"{kind.capitalize()} {number.lstrip('0')}")


def _in_the_papers_order(judgement: Judgement) -> tuple[bool, bool, str]:
    claim = judgement.claim
    return claim.paper != "PØDA", "table" not in claim.table, claim.table


def _chapter(claim: Claim) -> str:
    return _CHAPTERS.get(claim.experiment, str(claim.experiment))


def _data_in_words(judgement: Judgement) -> str:
    """What the models were trained on, and what they were scored on."""
    if judgement.shift:
        return judgement.shift.words
    other, _, split = judgement.split.rpartition("/")
    source, target = (_SETS.get(name, name) for name in (judgement.dataset, other))
    frames = split.removesuffix("-test").replace("sim-", "simulated ").replace("-", " ")
    return f"{source} to {target}, {frames}" if other else f"{source}, {frames}"


def _verdict_in_words(judgement: Judgement) -> str:
    needed = judgement.seeds_needed
    return f"{OPEN}: needs up to {needed:,} seeds" if needed else judgement.verdict


def _line(judgement: Judgement) -> dict[str, str]:
    claim, stated, measured = judgement.claim, judgement.published_scores, judgement.measured
    line = {"Published scores": f"{stated[0]:.1f} vs {stated[1]:.1f}" if stated else "no number"}
    notes = [judgement.withheld] * (judgement.withheld != SIMULATED)
    if measured.seeds:
        metric = HEADLINES.get(claim.first.get("metric", METRICS[claim.task]), "per cent")
        line["Measured scores"] = f"{judgement.first.mean():.1f} vs {judgement.second.mean():.1f}"
        line["Measured difference"] = str(measured)
        notes.insert(0, f"{_data_in_words(judgement)}; {metric}; seeds: {measured.seeds}.")
        if resampled := judgement.resampled:
            notes.insert(1, f"With the test frames resampled too: {resampled}.")
    elif claim.experiment is None:
        notes.append("We have not implemented the other method.")
    if judgement.verdict == OPEN and not stated:
        notes.append("The paper gives no number from which to count the seeds needed.")
    note = " ".join(filter(None, [*notes, claim.note]))
    return line | {"Verdict": _verdict_in_words(judgement), NOTE: note}


def claims_table(judgements: Iterable[Judgement], links: bool = True) -> Table:
    """A line for each claim on each split, under its place in the paper."""
    ordered = sorted(judgements, key=_in_the_papers_order)
    names = [(f"{j.claim.paper}, {_place_in_paper(j.claim)}", j.claim.text) for j in ordered]
    columns = ["Published scores", "Measured scores", "Measured difference", "Verdict", NOTE]
    frame = pd.DataFrame(map(_line, ordered), pd.Index(names), columns).dropna(axis=1, how="all")
    caption = "The claim is that the first score is the higher. Brackets hold paired 95% intervals."
    pages = {name: f"{_chapter(j.claim)}.html" for name, j in zip(names, ordered) if links}
    return Table(frame.fillna(""), caption, pages)


def main_verdicts(judgements: Sequence[Judgement]) -> dict[tuple[str, Shift], Judgement]:
    """Each main claim on each real shift that it speaks of, whether run or not."""
    cells = {}
    for claim in (claim for claim in CLAIMS if claim.headline):
        for shift in SHIFTS:
            condition = condition_of(shift)
            if shift.task == claim.task and stand_in(claim.condition, [condition]) == condition:
                found = (j for j in judgements if (j.claim.key, j.shift) == (claim.key, shift))
                cells[claim.headline, shift] = next(found, Judgement(claim, None))
    return cells


def verdicts_figure(judgements: Sequence[Judgement]) -> Figure:
    """The main claims against the real shifts."""
    cells = main_verdicts(judgements)
    headlines = list(dict.fromkeys(headline for headline, _ in cells))
    _, axes = plt.subplots(figsize=(6.6, 7.4), layout="constrained")
    for (headline, shift), judgement in cells.items():
        x, y = SHIFTS.index(shift), headlines.index(headline)
        sign, colour, ink = _LOOKS[judgement.verdict]
        axes.add_patch(Rectangle((x - 0.47, y - 0.46), 0.94, 0.92, fc=colour, ec="#999", lw=0.6))
        if judgement.measured.seeds:
            sign += f"\n{signed(judgement.measured.mean)}"
        axes.text(x, y, sign, color=ink, ha="center", va="center", size=10)
    for task, title in _TASKS.items():
        places = [x for x, shift in enumerate(SHIFTS) if shift.task == task]
        axes.plot([places[0] - 0.45, places[-1] + 0.45], [-0.62] * 2, color="black", lw=1)
        axes.text(sum(places) / len(places), -0.72, title, ha="center", size=11)
    axes.set(xlim=(-0.5, len(SHIFTS) - 0.5), ylim=(len(headlines) - 0.5, -1.15))
    axes.set_xticks(range(len(SHIFTS)), [s.name.replace(" ", "\n") for s in SHIFTS], size=11)
    axes.set_yticks(range(len(headlines)), [fill(text, 21) for text in headlines], size=11)
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.tick_params(axis="x", labelrotation=90)
    axes.grid(False)
    axes.spines[:].set_visible(False)
    key = [Patch(fc=look[1], ec="#999", label=f"{look[0]} {name}") for name, look in _LOOKS.items()]
    plt.figlegend(handles=key, loc="outside lower center", ncols=3, frameon=False, fontsize=11)

    numbers = pd.DataFrame(
        {"claim": headline, "shift": shift.name, "verdict": j.verdict, **vars(j.measured)}
        for (headline, shift), j in cells.items()
    )
    caption = (
        "The main claims on the real shifts. A number is our mean difference, in points of mIoU, "
        "mAP50 or accuracy. A claim has boxes only for its own tasks and conditions."
    )
    counts = ", ".join(f"{n} {name}" for name, n in Counter(numbers["verdict"]).items())
    alt = f"A grid of {len(headlines)} claims by {len(SHIFTS)} shifts. Its boxes read: {counts}."
    return Figure(finish(), caption, alt, numbers, "verdicts").shown()


def tally(judgements: Iterable[Judgement]) -> str:
    """How often each verdict was given, as a sentence."""
    counts = Counter(judgement.verdict for judgement in judgements)
    *most, last = (f"{counts[verdict]} {verdict}" for verdict in VERDICTS)
    given = sum(counts[verdict] for verdict in VERDICTS)
    return f"Real photographs give {given} verdicts: {', '.join(most)} and {last}."


def by_name(judgements: Iterable[Judgement]) -> dict[str, Judgement]:
    """A claim's first split goes by the claim's key, and a later one by KEY_DATASET_SPLIT."""
    named: dict[str, Judgement] = {}
    for j in judgements:
        longer = re.sub(r"\W", "_", f"{j.claim.key}_{j.dataset}_{j.split}")
        named[longer if j.claim.key in named else j.claim.key] = j
    return named


def quote_claims(*experiments: str) -> Table:
    """Glue NAME, NAME_published and NAME_verdict for each claim, and return their table."""
    judgements = judge(*experiments)
    for name, j in by_name(judgements).items():
        quote(**{name: j.measured, f"{name}_verdict": j.verdict})
        if j.published is not None:
            quote(**{f"{name}_published": signed(j.published)})
    return claims_table(judgements, links=False)
