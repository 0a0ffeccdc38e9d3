import math
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

from poda_nb import report
from poda_nb.experiments.catalogue import plan
from poda_nb.experiments.records import arranged, write_file
from poda_nb.experiments.shifts import SHIFTS
from poda_nb.report.claims import CLAIMS
from poda_nb.report.findings import by_name, main_verdicts
from poda_nb.report.verdicts import METRICS, VERDICTS, seeds_needed, verdict_for
from poda_nb.tools.book.chapters import all_chapters
from poda_nb.tools.book.headlines import gain_lines, headline_verdicts, verdict_lines

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def judged():
    return by_name(report.judge())


def effect_of(differences):
    return report.Difference.of(pd.Series(differences, dtype=float))


@pytest.mark.parametrize(
    ("differences", "published", "verdict"),
    [
        ([1, 1.1, 1.2], 9, "reproduced"),
        ([-1, -1.1, -1.2], 9, "reversed"),
        ([-1, 0, 1], 5, "absent here"),  # the interval ends at 2.48
        ([-1, 0, 1], 4.9, "open"),
        ([-0.01, 0, 0.01], None, "open"),
        ([1, 1.01], 9, "open"),
        ([], 9, "not run"),
    ],
)
def test_the_rule(differences, published, verdict):
    assert verdict_for(effect_of(differences), published) == verdict


@pytest.mark.parametrize(("spread", "published"), [(3.9, 6.7), (1, 4.6), (5.6, 1.5), (1, 0.2)])
def test_seeds_needed_agrees_with_solving_for_the_intervals_width(spread, published):
    def excess(n):
        low, high = stats.t.interval(0.95, n - 1, scale=spread / math.sqrt(n))
        return high - low - published / 2

    assert seeds_needed(spread, published) == math.ceil(optimize.brentq(excess, 2, 1e6))


@pytest.mark.parametrize(("spread", "published"), [(3.9, 6.7), (1, 4.6), (5.6, 1.5)])
def test_the_seeds_needed_settle_a_claim_whatever_its_mean_and_one_fewer_may_not(spread, published):
    def verdicts(seeds):
        noise = spread * stats.zscore(np.arange(seeds), ddof=1)
        means = published * np.array([-1, 0, 0.2, 0.25, 0.3, 1])
        return {verdict_for(effect_of(mean + noise), published) for mean in means}

    needed = seeds_needed(spread, published)
    assert "open" not in verdicts(needed)
    assert "open" in verdicts(needed - 1)


def test_every_claim_points_the_way_of_the_papers_numbers(judged):
    assert all(j.published is None or j.published > 0 for j in judged.values())
    assert judged["helps_night"].published_scores == (25.03, 18.31)
    assert judged["detect_rain"].published_scores == (35.4, 33.9)
    assert judged["warp_detect_acdc"].published_scores == (32.1, 30.8)


def test_a_claim_is_not_run_only_for_want_of_data_weights_or_time(judged):
    waiting = ("no_prompt_", "wrong_prompt_", "classify_")  # for the records of `shifts`
    not_run = {name for name, j in judged.items() if j.verdict == "not run"}
    missing = {"helps_nighttime_driving", "helps_nightcity", "rn101", "detection", "paintings"}
    missing |= {f"diverse_{c}" for c in ("night_clear", "dusk_rainy", "night_rainy", "day_foggy")}
    missing |= {"sm_ppm_snow", "sm_ppm_rain", "warp_dark_zurich", "warp_synthia"}
    missing |= {f"warp_detect_{name}" for name in ("fog", "rain", "acdc", "clear")}
    too_slow = {f"clipstyler_{c}" for c in ("snow", "rain", "game", "real")}
    too_slow |= {f"warp_{name}" for name in ("mic", "hrda", "hrda_whole", "mic_hrda")}
    too_slow |= {"warp_mic_hrda_dark_zurich"}
    too_slow |= {"warp_detect_beats_static", "warp_detect_beats_geometric"}
    assert {name for name in not_run if not name.startswith(waiting)} == missing | too_slow


def test_only_real_reporting_splits_give_verdicts(judged):
    places = {(j.dataset, j.split) for j in judged.values() if j.verdict in VERDICTS}
    assert places <= {(s.dataset, split) for s in SHIFTS for split in (s.split, s.source_split)}
    assert judged["warp_true_boxes"].withheld == report.SIMULATED  # though scored on real frames


@pytest.mark.parametrize("name", ["deeplab", "clipstyler", "warp_source", "relevant_night"])
def test_a_clear_interval_that_does_not_test_its_claim_gets_a_reason(judged, name):
    judgement = judged[name]
    assert verdict_for(judgement.measured, judgement.published) in ("reproduced", "reversed")
    line = report.claims_table([judgement]).frame.iloc[0]
    assert line["Verdict"] == "no verdict"
    assert judgement.withheld in line["Note"]


def test_each_claim_links_to_a_chapter(judged):
    table = report.claims_table(judged.values())
    assert set(table.links.values()) <= {f"{name}.html" for name in all_chapters()}
    assert table._repr_html_().count("<a href") == len(judged)


def record(clone, experiment, score, **options):
    """Write made-up records of an experiment into the clone."""
    rows = pd.DataFrame(
        {
            "experiment": experiment,
            "split": split,
            "metric": METRICS[trial.run.settings["task"]],
            "value": score(trial.run.settings, split),
            "images": 1,
            "seconds": 1.0,
            **trial.described(),
        }
        for trial in plan(experiment, **options)
        for split in trial.splits
    )
    write_file(clone / f"results/measured/{experiment}.csv", arranged(rows))


def test_a_verdict_returns_once_the_setting_tests_the_claim(clone):
    def score(settings, split):
        return 5 * (settings["method"] == "poda") + settings["seed"]

    record(clone, "architectures", score, profile="gpu", models=["RN50/deeplab"])
    assert by_name(report.judge("architectures", profile="gpu"))["deeplab"].verdict == "reproduced"


def test_records_of_the_shifts_fill_in_the_figure_and_the_readme(clone):
    gains = {"poda": 6.0, "no-prompt": 6.0, "wrong-prompt": 7.0}

    def score(settings, split):
        noise = settings["seed"] / 100 - 0.01 if settings["method"] == "poda" else 0
        return 40 + gains.get(settings["method"], 0) + noise

    record(clone, "shifts", score, seeds=3)
    cells = headline_verdicts()
    expected = ["+6.0, reproduced", "+0.0, absent here", "−1.0, reversed"]
    lines = [[re.sub(r" \[.*\]", "", cell) for cell in line[1:]] for line in verdict_lines(cells)]
    assert lines == [expected] * len(SHIFTS)
    assert gain_lines(cells)[3][:3] == ["Placebo: a wrong prompt", "3", "+7.0 [+7.0, +7.0]"]
    figure = report.verdicts_figure(list(cells.values()))
    shown = figure.numbers.groupby("claim")["verdict"].agg(list)
    assert len(shown) == 12
    assert shown["It beats no prompt"] == ["absent here"] * len(SHIFTS)


# A paragraph that states verdicts names them first, in a comment that no reader sees.
MARK = re.compile(r"<!-- verdicts: (.+?) -->")
STATED = re.compile(
    r"\b(reproduced|reversed|absent here)\b|\bwe give (no verdict)"
    r"|\b(?:is|are|stays|claim)(?: still)? (open)\b"
)
OUTDATED = re.compile("inconclusive|contradicted")


def pages():
    for path in (ROOT / "README.md", *ROOT.glob("book/**/*.md")):
        text = re.sub(r"(?s)<!-- generated.*?<!-- end -->", "", path.read_text("utf-8"))
        yield path.name, re.sub(r"`<!--.*?-->`", "", text), []
    for chapter in all_chapters().values():
        cells = chapter.read().cells
        prose = "\n\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
        quoted = re.findall(r'quote_claims\("(\w+)"\)', chapter.source.read_text("utf-8"))
        yield chapter.source.name, prose, quoted


def faults_of(paragraph, verdict_of):
    paragraph = " ".join(paragraph.split())
    marked = dict(m.split(" ", 1) for mark in MARK.findall(paragraph) for m in mark.split("; "))
    prose = MARK.sub("", paragraph).strip()
    for name, verdict in marked.items():
        if verdict_of(name) != verdict:
            yield f"{name} is now {verdict_of(name)!r}, and not {verdict!r}"
    stated = {"".join(match) for match in STATED.findall(prose)}
    if unmarked := stated - {*marked.values()}:
        yield f"no claim is named for {unmarked} in {prose[:50]!r}"
    if prose.startswith("**"):  # a finding
        for name in re.findall(r"\{glue:text\}`(\w+)`", prose):
            if verdict_of(name) in VERDICTS and name not in marked:
                yield f"{name} is discussed without its verdict"


def test_every_verdict_in_prose_is_that_of_the_records(judged):
    faults = []
    for page, text, quoted in pages():
        # A chapter describes its own experiment, even where a larger one judges the same claim.
        own = {name: j for name, j in judged.items() if j.claim.experiment in quoted}
        if any(claim.experiment in quoted and claim.key not in own for claim in CLAIMS):
            own = by_name(report.judge(*quoted))
        verdicts = {name: j.verdict for name, j in (judged | own).items()}
        faults += [f"{page}: {word}" for word in OUTDATED.findall(text)]
        # The sections that define the verdicts state none.
        text = re.sub(r"(?s)## (How to read a verdict|Verdicts)\n.*?\n## ", "", text)
        for paragraph in re.split(r"\n\s*\n", text):
            if not all(verdict in paragraph.lower() for verdict in VERDICTS):
                faults += [f"{page}: {fault}" for fault in faults_of(paragraph, verdicts.get)]
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize(
    ("paragraph", "fault"),
    [
        ("<!-- verdicts: gain reproduced -->\nIt helps.", "gain is now 'open'"),
        ("<!-- verdicts: typo open -->\nIt may help.", "typo is now None"),
        ("<!-- verdicts: gain open -->\nThe gain is absent\nhere.", "no claim is named"),
        ("**It helps**, by {glue:text}`gain`.", "without its verdict"),
    ],
)
def test_prose_that_departs_from_the_records_is_caught(paragraph, fault):
    (found,) = faults_of(paragraph, {"gain": "open"}.get)
    assert fault in found


def test_the_placebo_gains_about_as_much_as_our_recipe():
    """The README, the front page and the recipe's chapter all say so."""
    frozen = {"style_mixing": "", "mining_steps": "", "unstyled": "", "condition": "night"}
    plus = report.select(report.book_records("better_recipe"), method="poda-plus", **frozen)
    placebo = report.select(
        report.book_records("baselines"), method="source-styles", condition="night"
    )
    lead = report.paired(plus, placebo)
    assert lead.low < 0 < lead.high
    assert abs(lead.mean) < 1


def test_both_methods_cost_accuracy_by_day(judged):
    """The README and the front page say so."""
    lines = gain_lines(main_verdicts(list(judged.values())))
    for name, _, _, by_day in (lines[0], lines[-1]):
        assert re.fullmatch(r"−.* \[−.*, −.*\]", by_day), name


def test_an_interval_shows_on_which_side_of_zero_it_ends():
    assert str(report.Difference(-0.8, -1.6, -0.04, 5)) == "−0.8 [−1.6, −0.0]"
    assert str(report.Difference(-0.8, -1.6, 0.04, 5)) == "−0.8 [−1.6, +0.0]"
