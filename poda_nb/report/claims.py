"""The papers' claims, each as two groups of results of which the first should score higher.

Where PØDA compares with its source-only model, we compare with our control, which has had the
same fine-tuning steps. A warp's control is the same training without it.
"""

from dataclasses import dataclass, field
from typing import Any

from poda_nb.experiments.prompts import DIGIT_PROMPTS, IRRELEVANT, PARAPHRASES, PROMPTS

Group = dict[str, Any]


@dataclass(frozen=True)
class Claim:
    key: str
    text: str
    table: str  # in results/published
    experiment: str | None  # None where the book has no experiment for it
    condition: str
    first: Group
    second: Group
    grid: dict[str, Any] = field(default_factory=dict)  # where the default grid lacks the groups
    published_column: str | None = "value"  # None where the paper shows no numbers
    compares_spread: bool = False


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
}
_FOUR = ("night", "snow", "rain", "game")


def _each(
    conditions: tuple[str, ...],
    key: str,
    text: str,
    table: str,
    experiment: str | None,
    first: Group,
    second: Group,
    **rest: Any,
) -> list[Claim]:
    return [
        Claim(
            f"{key}_{c}".replace("-", "_"),
            f"{text} {_WORDS[c]}",
            table,
            experiment,
            c,
            first,
            second,
            **rest,
        )
        for c in conditions
    ]


def _night(
    key: str, text: str, table: str, experiment: str, first: Group, second: Group, **rest: Any
) -> Claim:
    return Claim(key, text, table, experiment, "night", first, second, **rest)


def _prompt_claims(condition: str) -> list[Claim]:
    paraphrases = _poda(prompt=list(PARAPHRASES[condition]))
    relevant = _poda(prompt=[PROMPTS[condition], *PARAPHRASES[condition]])
    irrelevant = _poda(prompt=list(IRRELEVANT))
    only, where = (condition,), ("table_04", "ablation_prompts")
    return [
        *_each(only, "paraphrases", "Paraphrases help too", *where, paraphrases, _control()),
        *_each(
            only, "relevant", "Relevant prompts beat irrelevant ones", *where, relevant, irrelevant
        ),
    ]


_NOISY = {"style_noise_db": 20}
_FPN = {"backbone": "RN50", "head": "fpn"}
_RN101 = {"backbone": "RN101", "head": "deeplab"}
_TWO_STAGE, _ONE_STAGE = ([name, f"{name}-light"] for name in ("faster-rcnn", "one-stage"))

# fmt: off
CLAIMS = (
    *_each(("night",), "helps", "PØDA helps", "table_02", "main", _poda(), _control()),
    *_each(("snow", "rain", "game", "real"), "helps", "PØDA helps",
           "table_02", "main_results", _poda(), _control()),
    *_each(("nighttime-driving", "nightcity"), "helps", "PØDA helps",
           "table_14", "main_results", _poda(), _control()),
    *(claim for condition in _FOUR for claim in _prompt_claims(condition)),
    *(_night(f"layer_{n}", f"Restyling layer 1 alone beats layers 1 and {n}",
             "table_05", "ablation_layers", _poda(layers="1"), _poda(layers=f"1+{n}"))
      for n in (2, 3, 4)),
    _night("more_styles", "A style for every frame beats a single style",
           "style_count", "ablation_style_count", _poda(styles=None), _poda(styles=1)),
    _night("less_spread", "A single style varies more between seeds",
           "style_count", "ablation_style_count", _poda(styles=1), _poda(styles=None),
           published_column="sd", compares_spread=True),
    *(_night(f"start_{start}", f"Starting from the image's style beats the {start} start",
             "table_12", "ablation_init", _poda(mining_start="source"), _poda(mining_start=start))
      for start in ("identity", "random")),
    *(_night(f"steps_{steps}", f"100 mining steps beat {steps}",
             "figure_7", "ablation_steps", _poda(mining_steps=100), _poda(mining_steps=steps),
             published_column=None)
      for steps in (10, 300)),
    Claim("trained_source", "A trained trunk is better on the source domain",
          "table_01", "ablation_freezing", "source",
          _source(frozen_layers=0), _source(frozen_layers=4)),
    *_each(_FOUR, "frozen", "A frozen trunk is better",
           "table_01", "ablation_freezing", _source(frozen_layers=4), _source(frozen_layers=0)),
    *_each(_FOUR, "partly", "With only layer 1 frozen, PØDA helps",
           "table_06", "ablation_freezing", _poda(frozen_layers=1), _control(frozen_layers=1)),
    _night("fully", "PØDA is best with the whole trunk frozen",
           "table_06", "ablation_freezing", _poda(frozen_layers=4), _poda(frozen_layers=1)),
    *_each(_FOUR, "pretrain", "Source training first is better",
           "table_13", "ablation_pretraining", _poda(pretrain=True), _poda(pretrain=False)),
    *_each(_FOUR, "noise", "Style noise helps the source model",
           "table_07", "generalisation", _source(**_NOISY), _source(style_noise_db=None)),
    *_each(_FOUR, "after_noise", "After style noise, PØDA still helps",
           "table_07", "generalisation", _poda(**_NOISY, style_mixing=False), _control(**_NOISY)),
    # At night the paper's own table has style mixing behind, so it makes no such claim there.
    *_each(_FOUR[1:], "mixing", "Style mixing adds more", "table_07", "generalisation",
           _poda(**_NOISY, style_mixing=True), _poda(**_NOISY, style_mixing=False)),
    _night("fpn", "PØDA helps Semantic FPN",
           "table_09", "architectures", _poda(**_FPN), _control(**_FPN)),
    _night("rn101", "PØDA helps RN101", "table_09", "architectures",
           _poda(**_RN101), _control(**_RN101), grid={"models": ["RN101/deeplab"]}),
    _night("clipstyler", "PØDA beats CLIPstyler",
           "table_02", "baselines", _poda(), {"method": "clipstyler"}),
    _night("sm_ppm", "PØDA gains more than SM-PPM", "table_03", "baselines",
           _poda(), {"method": "sm-ppm"}, published_column="stated_gain"),
    *_each(("fire", "sandstorm", "old-film"), "helps", "PØDA helps",
           "figure_6", "uncommon_conditions", _poda(), _control(), published_column=None),
    Claim("detection", "PØDA beats NP+ at detection in fog (mAP)",
          "table_10", None, "foggy-cityscapes", _poda(), {"method": "np+"}),
    *(Claim(f"detect_{c}", f"PØDA helps Faster R-CNN {_WORDS[c]} (mAP50)", "table_10", "detection",
            c, _poda(head=_TWO_STAGE), _control(head=_TWO_STAGE), published_column=None)
      for c in ("night", "fog", "rain")),
    Claim("one_stage", "PØDA helps a one-stage detector in fog (mAP50)", "yolof", "detection",
          "foggy-cityscapes", _poda(head=_ONE_STAGE), _control(head=_ONE_STAGE)),
    Claim("paintings", "PØDA helps classify bird paintings (accuracy)", "table_11",
          "classification", "painting", _poda(mining_steps=""), _control(),
          grid={"dataset": "cub"}),
    Claim("digits", "PØDA helps classify Colored MNIST (accuracy)", "table_11",
          "classification", "colored-mnist", _poda(class_prompts=DIGIT_PROMPTS, mining_steps=""),
          _control(), grid={"dataset": "colored-mnist"}),
)
# fmt: on


def _with(warp: str, method: str = "self-training", **settings: Any) -> Group:
    return {"method": method, "warp": warp, **settings}


def _claim(key: str, text: str, table: str, experiment: str, *rest: Any, **more: Any) -> Claim:
    return Claim(f"warp_{key}", text, f"warp_table_{table}", experiment, *rest, **more)


def _helps(
    key: str, text: str, table: str, experiment: str, condition: str, grid: Any = (), **group: Any
) -> Claim:
    pair = _with("instance", **group), _with("none", **group)
    return _claim(key, text, table, experiment, condition, *pair, grid=dict(grid))


def _strategy(name: str, words: str, table: str = "14", **settings: Any) -> Claim:
    text, grid = f"The warp helps {words}", {"strategies": [name]}
    key = name.replace("-", "_")
    return _helps(key, text, table, "warp_strategies", "adverse", grid, **settings)


def _cell(product: int, amplitude: float) -> Group:
    return _with("instance", warp_product=product, warp_amplitude=amplitude)


def _placed(prior: str, target: bool, test: bool) -> Group:
    return _with(prior, warp_target=target, warp_test=test)


_BEFORE: dict[str, Any] = {"method": "source-only"}
_FIXED = ("static", "geometric")

# fmt: off
WARP_CLAIMS = (
    _helps("before", "The warp helps in bad conditions before self-training",
           "05", "warp_results", "adverse", **_BEFORE),
    _helps("after", "The warp helps in bad conditions after self-training",
           "05", "warp_results", "adverse"),
    *(_claim(f"beats_{prior}", f"The instance warp beats the {prior} prior",
             "05", "warp_results", "adverse", _with("instance"), _with(prior)) for prior in _FIXED),
    _helps("dark_zurich", "The warp helps on Dark Zurich", "06", "warp_results", "dark-zurich"),
    _helps("real", "The warp helps from synthetic to real", "09", "warp_results", "real"),
    _helps("source", "The warp helps on the source domain",
           "15", "warp_results", "source", **_BEFORE),
    _helps("fog", "The warp helps in simulated fog", "18", "warp_results", "foggy-cityscapes"),
    *(_claim(f"p_{p}", f"P = 256 beats {p}", "07a", "ablation_warp_pu", "adverse",
             _cell(256, 1), _cell(p, 1)) for p in (128, 512)),
    *(_claim(f"u_{round(100 * u)}", f"U = 1 beats {u}", "07a", "ablation_warp_pu", "adverse",
             _cell(256, 1), _cell(256, u)) for u in (0.5, 0.75)),
    *(_claim(f"share_{round(100 * share)}", f"All frames beat a balanced {share:.0%}",
             "07b", "ablation_warp_pu", "source",
             _with("none", **_BEFORE, balanced_share=1),
             _with("none", **_BEFORE, balanced_share=share)) for share in (0.25, 0.5)),
    *(_claim(f"{prior}_{place}", f"The {prior} prior is better without warping {words}",
             "08", "ablation_warp_placement", "adverse",
             _placed(prior, False, False), _placed(prior, True, place == "test"))
      for prior in _FIXED
      for place, words in (("target", "the target"), ("test", "target and test"))),
    _claim("true_boxes", "True boxes beat boxes from masks", "08", "ablation_warp_placement",
           "adverse", _with("instance", box_source="auto"), _with("instance", box_source="masks")),
    _strategy("mic", "MIC", mic=True, resolutions="single"),
    _strategy("hrda", "HRDA", mic=False, resolutions="hrda"),
    _strategy("hrda-whole", "HRDA without its detail crop", mic=False, resolutions="hrda-whole"),
    _strategy("mic-hrda", "MIC with HRDA", "13", mic=True, resolutions="hrda"),
    _helps("detect_night", "The warp helps 2PCNet at night (mAP50)",
           "03", "warp_detection", "night"),
    *(_helps(f"detect_{c}", f"The warp helps 2PCNet adapt to {c} (mAP50)",
             table, "warp_detection", c, {"condition": c})
      for c, table in (("fog", "01"), ("rain", "02"))),
    _helps("detect_source", "The warp helps detection on the source domain (mAP50)",
           "16", "warp_detection", "source", **_BEFORE),
    *(_claim(f"detect_beats_{prior}", f"At night the instance warp beats the {prior} prior (mAP50)",
             "03", "warp_detection", "night", _with("instance"), _with(prior),
             grid={"priors": ["instance", prior]}) for prior in _FIXED),
)
# fmt: on
