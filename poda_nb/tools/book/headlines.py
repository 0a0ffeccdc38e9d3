"""The lines of the README's and the front page's tables of findings, from the records."""

from poda_nb.experiments.shifts import SHIFTS, Shift
from poda_nb.report.claims import Group
from poda_nb.report.evidence import HEADLINES, book_records, contrast
from poda_nb.report.findings import main_verdicts
from poda_nb.report.verdicts import METRICS, NOT_RUN, Judgement, judge

QUESTIONS = ("PØDA helps", "It beats no prompt", "It beats a wrong prompt")
_EXPERIMENTS = ("shifts", "main", "baselines", "ablation_prompts", "detection")
_DUSK = SHIFTS[0]
_CONTROL = {"method": "control"}

Cells = dict[tuple[str, Shift], Judgement]


def headline_verdicts() -> Cells:
    return main_verdicts(judge(*_EXPERIMENTS))


def _cell(judgement: Judgement) -> str:
    return f"{judgement.measured}, {judgement.verdict}" if judgement.measured.seeds else NOT_RUN


def verdict_lines(cells: Cells) -> list[list[str]]:
    """A line for each shift that has records, and one for all that have none."""
    lines, waiting = [], []
    for shift in SHIFTS:
        found = [cells[question, shift] for question in QUESTIONS]
        if any(judgement.measured.seeds for judgement in found):
            lines.append([f"{shift.name} ({HEADLINES[METRICS[shift.task]]})", *map(_cell, found)])
        else:
            waiting.append(shift.name)
    return lines + [[", ".join(waiting), *[NOT_RUN] * len(QUESTIONS)]] * bool(waiting)


def _gains(name: str, experiment: str | None, group: Group, control: Group = _CONTROL) -> list[str]:
    rows = book_records(str(experiment))
    dusk, day = (
        contrast(rows, group, control, dataset=_DUSK.dataset, split=split, metric="miou")
        for split in (_DUSK.split, _DUSK.source_split)
    )
    return [name, str(dusk.seeds), str(dusk), str(day)]


def gain_lines(cells: Cells) -> list[list[str]]:
    """Each headline method and placebo over its control, at dusk and by day."""
    helps, no_prompt, wrong_prompt = (cells[question, _DUSK].claim for question in QUESTIONS)
    plus = {"method": "poda-plus", "style_mixing": "", "mining_steps": "", "unstyled": ""}
    warped, plain = (
        {"method": "self-training", "warp": warp, "target_split": ""}
        for warp in ("instance", "none")
    )
    return [
        _gains("PØDA", helps.experiment, helps.first),
        _gains("PØDA-plus, our recipe", "better_recipe", plus),
        _gains("Placebo: no prompt", no_prompt.experiment, no_prompt.second),
        _gains("Placebo: a wrong prompt", wrong_prompt.experiment, wrong_prompt.second),
        _gains("Instance-Warp, with self-training", "warp_results", warped, plain),
    ]
