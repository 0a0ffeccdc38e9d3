"""The papers' claims, each as two groups of results of which the first should score higher.

Where PØDA compares with its source-only model, we compare with our control, which has had the
same fine-tuning steps. A warp's control is the same training without it.

Entries that share a key are tests of one claim. On each shift, the first with records judges it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from poda_nb.experiments.prompts import DIGIT_PROMPTS, IRRELEVANT, PARAPHRASES, PROMPTS

Group = dict[str, Any]


@dataclass(frozen=True)
class Shortcut:
    """While `setting` is under `least`, our runs do not test the claim."""

    setting: str
    least: int
    reason: str


@dataclass(frozen=True)
class Claim:
    key: str
    text: str
    table: str  # in results/published
    experiment: str | None  # None where the book has no experiment for it
    condition: str
    first: Group
    second: Group
    task: str = "segment"
    grid: dict[str, Any] = field(default_factory=dict)  # where the default grid lacks the groups
    published_column: str | None = "value"  # None where the paper shows no numbers
    published_groups: tuple[Group, Group] | None = None  # where they are not `first` and `second`
    compares_spread: bool = False
    credits_prompt: bool = False  # then a lead counts only if `first` also beats its control
    shortcut: Shortcut | None = None
    headline: str = ""  # its row in the figure of main claims
    note: str = ""

    @property
    def paper(self) -> str:
        return "Instance-Warp" if self.table.startswith("warp_") else "PØDA"


def _poda(**settings: Any) -> Group:
    return {"method": "poda", **settings}


def _control(**settings: Any) -> Group:
    return {"method": "control", **settings}


def _source(**settings: Any) -> Group:
    return {"method": "source-only", **settings}


_WORDS = {
    "night": "at night",
    "snow": "in snow",
    "rain": "in rain",
    "fog": "in fog",
    "game": "from real to synthetic",
    "real": "from synthetic to real",
    "nighttime-driving": "on Nighttime Driving",
    "nightcity": "on NightCity",
    "fire": "in fire",
    "sandstorm": "in a sandstorm",
    "old-film": "on old film",
    "cartoon": "on cartoons",
    "sketch": "on sketches",
    "night-clear": "on clear nights",
    "dusk-rainy": "at rainy dusk",
    "night-rainy": "on rainy nights",
    "day-foggy": "on foggy days",
}
_FOUR = ("night", "snow", "rain", "game")


def _each(
    conditions: Sequence[str],
    key: str,
    text: str,
    table: str,
    experiment: str | None,
    *groups: Any,
    **rest: Any,
) -> Iterator[Claim]:
    for condition in conditions:
        named = f"{key}_{condition}".replace("-", "_"), f"{text} {_WORDS[condition]}"
        yield Claim(*named, table, experiment, condition, *groups, **rest)


def _night(key: str, text: str, table: str, experiment: str, *groups: Any, **rest: Any) -> Claim:
    return Claim(key, text, table, experiment, "night", *groups, **rest)


def _gain(**where: Any) -> tuple[Group, Group]:
    return _poda(**where), _control(**where)


_TWO_STAGE, _ONE_STAGE = ([name, f"{name}-light"] for name in ("faster-rcnn", "one-stage"))
_WEATHERS = ("fog", "rain", "snow", "sandstorm", "night")

# fmt: off
_SEGMENTS = _night("helps_night", "PØDA helps at night", "table_02", "shifts", *_gain(),
                   headline="PØDA helps")
# Table 10 has no source-only row, so YOLOF's is the paper's only gain in detection.
_DETECTS = list(_each(_WEATHERS, "detect", "PØDA helps Faster R-CNN", "yolof", "shifts", *_gain(),
                      task="detect", published_groups=_gain(condition="foggy-cityscapes"),
                      headline="PØDA helps"))
_CLASSIFIES = list(_each(("cartoon", "sketch"), "classify", "PØDA helps a classifier", "table_11",
                         "shifts", *_gain(), task="classify",
                         published_groups=_gain(condition="painting"), headline="PØDA helps",
                         note="The paper's scores are for paintings of birds."))
# fmt: on


def _beats(placebo: str, words: str, helps: Claim) -> Claim:
    """The paper credits its whole gain to the prompt, so that gain is the published effect."""
    return replace(
        helps,
        key=f"{placebo}_{helps.key.removeprefix('helps_')}".replace("-", "_"),
        text=f"PØDA beats {words} {_WORDS[helps.condition]}",
        second={"method": placebo},
        published_groups=helps.published_groups or _gain(),
        credits_prompt=True,
        headline=f"It beats {words}",
        note="The paper has no such placebo, so we show its scores with and without PØDA.",
    )


def _with_placebos(helps: Claim) -> list[Claim]:
    return [
        helps,
        _beats("no-prompt", "no prompt", helps),
        _beats("wrong-prompt", "a wrong prompt", helps),
    ]


def _prompt_claims(condition: str) -> list[Claim]:
    paraphrases = _poda(prompt=list(PARAPHRASES[condition]))
    relevant = _poda(prompt=[PROMPTS[condition], *PARAPHRASES[condition]])
    only, where = (condition,), ("table_04", "ablation_prompts")
    text = "Relevant prompts help more than irrelevant ones"
    return [
        *_each(only, "paraphrases", "Paraphrases help too", *where, paraphrases, _control()),
        *_each(only, "relevant", text, *where, relevant, _IRRELEVANT, credits_prompt=True),
    ]


_IRRELEVANT = _poda(prompt=list(IRRELEVANT))
_RIGHT_AND_WRONG = _poda(prompt=PROMPTS["night"]), _IRRELEVANT
_NO_PROMPT = _beats("no-prompt", "no prompt", _SEGMENTS)
_WRONG_PROMPT = replace(
    _beats("wrong-prompt", "a wrong prompt", _SEGMENTS),
    table="table_04",
    published_groups=_RIGHT_AND_WRONG,
    note="",
)
_NOISY = {"style_noise_db": 20}
_SMALL_CROPS = Shortcut(
    "crop",
    352,
    "Our crops are so small that two of the head's three dilated convolutions see only padding, "
    "and its control scores about as well at dusk as by day, so there is no shift to mend.",
)
_POOR_PAINTER = Shortcut(
    "styler_patches",
    64,
    "Our reduced CLIPstyler does not paint a recognisable night, so beating it says nothing about "
    "the real one.",
)
_GAINS_STATED = "The paper's two figures are each method's gain over its own source model."

# fmt: off
PODA_CLAIMS = (
    _SEGMENTS,
    replace(_SEGMENTS, experiment="main"),
    _NO_PROMPT,
    replace(_NO_PROMPT, experiment="baselines", second={"method": "source-styles"}),
    _WRONG_PROMPT,
    replace(_WRONG_PROMPT, experiment="ablation_prompts",
            first=_RIGHT_AND_WRONG[0], second=_RIGHT_AND_WRONG[1]),
    *(claim for helps in (*_DETECTS, *_CLASSIFIES) for claim in _with_placebos(helps)),
    *(replace(helps, experiment="detection",
              first=_poda(head=_TWO_STAGE), second=_control(head=_TWO_STAGE))
      for helps in _DETECTS),
    *_each(("snow", "rain", "game", "real"), "helps", "PØDA helps",
           "table_02", "main_results", *_gain()),
    *_each(("nighttime-driving", "nightcity"), "helps", "PØDA helps",
           "table_14", "main_results", *_gain()),
    *(claim for condition in _FOUR for claim in _prompt_claims(condition)),
    *(_night(f"layer_{n}", f"Restyling layer 1 alone beats layers 1 and {n}",
             "table_05", "ablation_layers", _poda(layers="1"), _poda(layers=f"1+{n}"),
             headline="Layer 1 alone beats layers 1 and 4" * (n == 4))
      for n in (2, 3, 4)),
    _night("more_styles", "A style for every frame beats a single style",
           "style_count", "ablation_style_count", _poda(styles=None), _poda(styles=1),
           headline="Many styles beat one"),
    _night("less_spread", "A single style varies more between seeds",
           "style_count", "ablation_style_count", _poda(styles=1), _poda(styles=None),
           published_column="sd", compares_spread=True,
           note="These figures are standard deviations, and not scores."),
    *(_night(f"start_{start}", f"Starting from the image's style beats the {start} start",
             "table_12", "ablation_init", _poda(mining_start="source"), _poda(mining_start=start),
             headline="The image's style beats a random start" * (start == "random"))
      for start in ("identity", "random")),
    *(_night(f"steps_{steps}", f"100 mining steps beat {steps}",
             "figure_7", "ablation_steps", _poda(mining_steps=100), _poda(mining_steps=steps),
             published_column=None, headline="100 steps of mining beat 10" * (steps == 10))
      for steps in (10, 300)),
    Claim("trained_source", "A trained trunk is better on the source domain",
          "table_01", "ablation_freezing", "source",
          _source(frozen_layers=0), _source(frozen_layers=4)),
    *_each(_FOUR, "frozen", "A frozen trunk is better", "table_01", "ablation_freezing",
           _source(frozen_layers=4), _source(frozen_layers=0), headline="A frozen trunk is better"),
    *_each(_FOUR, "partly", "With only layer 1 frozen, PØDA helps",
           "table_06", "ablation_freezing", *_gain(frozen_layers=1)),
    _night("fully", "PØDA is best with the whole trunk frozen",
           "table_06", "ablation_freezing", _poda(frozen_layers=4), _poda(frozen_layers=1)),
    *_each(_FOUR, "pretrain", "Source training first is better", "table_13",
           "ablation_pretraining", _poda(pretrain=True), _poda(pretrain=False),
           headline="Source training first is better"),
    *_each(_FOUR, "noise", "Style noise helps the source model",
           "table_07", "generalisation", _source(**_NOISY), _source(style_noise_db=None)),
    *_each(_FOUR, "after_noise", "After style noise, PØDA still helps",
           "table_07", "generalisation", _poda(**_NOISY, style_mixing=False), _control(**_NOISY)),
    # At night the paper's own table has style mixing behind, so it makes no such claim there.
    *_each(_FOUR[1:], "mixing", "Style mixing adds more", "table_07", "generalisation",
           _poda(**_NOISY, style_mixing=True), _poda(**_NOISY, style_mixing=False)),
    _night("deeplab", "PØDA helps the paper's own RN50 with DeepLabv3+", "table_02",
           "architectures", *_gain(backbone="RN50", head="deeplab"),
           grid={"models": ["RN50/deeplab"]}, shortcut=_SMALL_CROPS),
    _night("fpn", "PØDA helps Semantic FPN",
           "table_09", "architectures", *_gain(backbone="RN50", head="fpn")),
    _night("rn101", "PØDA helps RN101", "table_09", "architectures",
           *_gain(backbone="RN101", head="deeplab"),
           grid={"models": ["RN101/deeplab"]}, shortcut=_SMALL_CROPS),
    _night("clipstyler", "PØDA beats CLIPstyler at night", "table_02", "baselines",
           _poda(), {"method": "clipstyler"}, shortcut=_POOR_PAINTER,
           headline="PØDA beats CLIPstyler"),
    *_each(("snow", "rain", "game", "real"), "clipstyler", "PØDA beats CLIPstyler", "table_02",
           "baselines", _poda(), {"method": "clipstyler"}, shortcut=_POOR_PAINTER,
           grid={"methods": ["poda", "clipstyler"], "conditions": None}),
    _night("sm_ppm", "PØDA gains more than SM-PPM at night", "table_03", "baselines",
           _poda(), {"method": "sm-ppm"}, published_column="stated_gain", note=_GAINS_STATED),
    # From synthetic to real, the paper's own table has SM-PPM gaining more.
    *_each(("snow", "rain"), "sm_ppm", "PØDA gains more than SM-PPM", "table_03", "baselines",
           _poda(), {"method": "sm-ppm"}, published_column="stated_gain", note=_GAINS_STATED),
    *_each(("fire", "sandstorm", "old-film"), "helps", "PØDA helps",
           "figure_6", "uncommon_conditions", *_gain(), published_column=None),
    Claim("detection", "PØDA beats NP+ on Foggy Cityscapes",
          "table_10", None, "foggy-cityscapes", _poda(), {"method": "np+"}, task="detect"),
    *_each(("night-clear", "dusk-rainy", "night-rainy", "day-foggy"), "diverse",
           "In Diverse Weather, PØDA beats CLIP the Gap", "table_10", None,
           _poda(), {"method": "clip-the-gap"}, task="detect"),
    Claim("one_stage", "PØDA helps a one-stage detector in fog", "yolof", "detection",
          "foggy-cityscapes", *_gain(head=_ONE_STAGE), task="detect"),
    Claim("paintings", "PØDA helps classify bird paintings", "table_11", "classification",
          "painting", _poda(mining_steps=""), _control(), task="classify"),
    Claim("digits", "PØDA helps classify Colored MNIST", "table_11", "classification",
          "colored-mnist", _poda(class_prompts=DIGIT_PROMPTS, mining_steps=""), _control(),
          task="classify"),
)
# fmt: on


def _with(warp: str, method: str = "self-training", **settings: Any) -> Group:
    return {"method": method, "warp": warp, **settings}


def _gain_of_warp(**where: Any) -> tuple[Group, Group]:
    return _with("instance", **where), _with("none", **where)


def _claim(key: str, text: str, table: str, *rest: Any, **more: Any) -> Claim:
    return Claim(f"warp_{key}", text, f"warp_table_{table}", *rest, **more)


def _results(key: str, text: str, table: str, *rest: Any, **more: Any) -> Claim:
    return _claim(key, text, table, "warp_results", *rest, **more)


def _detects(key: str, text: str, table: str, *rest: Any, **more: Any) -> Claim:
    return _claim(f"detect_{key}", text, table, "warp_detection", *rest, task="detect", **more)


def _strategy(name: str, words: str, table: str = "14", **settings: Any) -> Claim:
    named = name.replace("-", "_"), f"The warp helps {words}"
    groups, grid = _gain_of_warp(**settings), {"strategies": [name]}
    return _claim(*named, table, "warp_strategies", "adverse", *groups, grid=grid)


def _cell(product: int, amplitude: float) -> Group:
    return _with("instance", warp_product=product, warp_amplitude=amplitude)


def _placed(prior: str, target: bool, test: bool) -> Group:
    return _with(prior, warp_target=target, warp_test=test)


def _boxes(**where: Any) -> tuple[Group, Group]:
    true, from_masks = (_with("instance", box_source=s, **where) for s in ("auto", "masks"))
    return true, from_masks


_BEFORE: dict[str, Any] = {"method": "source-only"}
_FIXED = ("static", "geometric")
_HELPS, _BEATS_STATIC = "The warp helps self-training", "The warp beats the static prior"
_SMALL_FRAMES = Shortcut(
    "short_side",
    360,
    "Our model trains briefly on half-size frames, all of them warped, and is tested on plain "
    "ones. The paper's trains far longer, on larger frames.",
)
_SHORTER = "The authors also trained that subset for only {:.0%} of the steps."

# fmt: off
WARP_CLAIMS = (
    _results("before", "The warp helps in bad conditions before self-training",
             "05", "adverse", *_gain_of_warp(**_BEFORE), shortcut=_SMALL_FRAMES),
    _results("after", "The warp helps in bad conditions after self-training",
             "05", "adverse", *_gain_of_warp(), headline=_HELPS),
    *(_results(f"beats_{prior}", f"The instance warp beats the {prior} prior", "05", "adverse",
               _with("instance"), _with(prior), headline=_BEATS_STATIC * (prior == "static"))
      for prior in _FIXED),
    _results("dark_zurich", "The warp helps on Dark Zurich", "06", "dark-zurich", *_gain_of_warp()),
    _results("real", "The warp helps from synthetic to real",
             "09", "real", *_gain_of_warp(dataset=["gta5-all", "streets"])),
    _results("synthia", "The warp helps from Synthia to real",
             "10", "real", *_gain_of_warp(dataset="synthia")),
    _results("source", "The warp helps on the source domain",
             "15", "source", *_gain_of_warp(**_BEFORE), shortcut=_SMALL_FRAMES),
    _results("fog", "The warp helps in simulated fog", "18", "foggy-cityscapes", *_gain_of_warp()),
    *(_claim(f"p_{p}", f"P = 256 beats {p}", "07a", "ablation_warp_pu", "adverse",
             _cell(256, 1), _cell(p, 1)) for p in (128, 512)),
    *(_claim(f"u_{round(100 * u)}", f"U = 1 beats {u}", "07a", "ablation_warp_pu", "adverse",
             _cell(256, 1), _cell(256, u)) for u in (0.5, 0.75)),
    *(_claim(f"share_{round(100 * share)}", f"All frames beat a balanced {share:.0%}",
             "07b", "ablation_warp_pu", "source", _with("none", **_BEFORE, balanced_share=1),
             _with("none", **_BEFORE, balanced_share=share), note=_SHORTER.format(share))
      for share in (0.25, 0.5)),
    *(_claim(f"{prior}_{place}", f"The {prior} prior is better without warping {words}",
             "08", "ablation_warp_placement", "adverse",
             _placed(prior, False, False), _placed(prior, True, place == "test"))
      for prior in _FIXED
      for place, words in (("target", "the target"), ("test", "target and test"))),
    # Where the real source has no true boxes, the grid starts from a synthetic one.
    *(_claim("true_boxes", "True boxes beat boxes from masks", "08", "ablation_warp_placement",
             condition, *_boxes(), published_groups=_boxes(condition="adverse"))
      for condition in ("adverse", "real")),
    _strategy("mic", "MIC", mic=True, resolutions="single"),
    _strategy("hrda", "HRDA", mic=False, resolutions="hrda"),
    _strategy("hrda-whole", "HRDA without its detail crop", mic=False, resolutions="hrda-whole"),
    _strategy("mic-hrda", "MIC with HRDA", "13", mic=True, resolutions="hrda"),
    _claim("mic_hrda_dark_zurich", "The warp helps MIC with HRDA on Dark Zurich", "12",
           "warp_strategies", "dark-zurich", *_gain_of_warp(mic=True, resolutions="hrda"),
           grid={"strategies": ["mic-hrda"], "condition": "dark-zurich"}),
    Claim("warp_focus", "The warp gathers Grad-CAM's heat on cars", "warp_figure_8",
          "warp_diagnosis", "adverse", *_gain_of_warp(metric="focus/car"), published_column=None,
          note="The paper pictures a detector. We measure the heat of a segmenter."),
    _detects("night", "The warp helps 2PCNet at night",
             "03", "night", *_gain_of_warp(), headline=_HELPS),
    *(_detects(c, f"The warp helps 2PCNet adapt to {c}", table, c, *_gain_of_warp(),
               grid={"condition": c}, headline=_HELPS)
      for c, table in (("fog", "01"), ("rain", "02"))),
    _detects("acdc", "The warp helps 2PCNet adapt to ACDC", "04", "adverse",
             *_gain_of_warp(), grid={"condition": "adverse"},
             published_groups=_gain_of_warp(condition="acdc")),
    _detects("source", "The warp helps detection on the source domain",
             "16", "source", *_gain_of_warp(**_BEFORE)),
    _detects("clear", "The warp helps detection on BDD100K's clear frames", "17", "source",
             *_gain_of_warp(**_BEFORE, dataset="bdd100k-clear"), grid={"condition": "rain"}),
    *(_detects(f"beats_{prior}", f"At night the instance warp beats the {prior} prior",
               "03", "night", _with("instance"), _with(prior),
               grid={"priors": ["instance", prior]}, headline=_BEATS_STATIC * (prior == "static"))
      for prior in _FIXED),
)
# fmt: on

CLAIMS = (*PODA_CLAIMS, *WARP_CLAIMS)
