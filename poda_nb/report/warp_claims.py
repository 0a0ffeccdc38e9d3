"""Instance-Warp's claims. A warp's control is the same training without it."""

from typing import Any

from poda_nb.report.claims import Claim, Group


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
