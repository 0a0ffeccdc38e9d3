import re
from base64 import b64decode

import numpy as np
import pandas as pd
import pytest
from colorspacious import cspace_convert, deltaE
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure as Drawing

from poda_nb import report
from poda_nb.data.sample import STREET_CLASSES
from poda_nb.report import figure
from poda_nb.report.pictures import BOX_COLOURS
from poda_nb.report.style import colour_of
from poda_nb.tasks.painting import class_colours

PALETTES = {
    "methods": np.array([to_rgb(colour) for colour in report.COLOURS.values()]),
    "conditions": np.array([to_rgb(colour) for colour in report.CONDITION_COLOURS.values()]),
    "classes": np.array([*class_colours(STREET_CLASSES), (0, 0, 0)]) / 255,
    "boxes": np.array(BOX_COLOURS) / 255,
}


@pytest.mark.parametrize("palette", PALETTES)
@pytest.mark.parametrize("kind", ["deuteranomaly", "protanomaly", "tritanomaly"])
def test_colours_stay_apart_for_colour_blind_readers(palette, kind):
    sight = {"name": "sRGB1+CVD", "cvd_type": kind, "severity": 100}
    seen = cspace_convert(PALETTES[palette], sight, "sRGB1").clip(0, 1)
    first, second = np.triu_indices(len(seen), 1)
    assert deltaE(seen[first], seen[second]).min() > 10


@pytest.mark.parametrize(
    ("row", "name"),
    [
        ({"method": "poda"}, "poda"),
        ({"method": "self-training", "warp": "none"}, "self-training"),
        ({"method": "self-training", "warp": "instance"}, "instance-warp"),
        ({"method": "source-only", "warp": "static"}, "fixed-warp"),
        ({"method": "darken", "warp": ""}, "other"),
    ],
)
def test_a_warp_colours_a_row_before_its_method_does(row, name):
    assert colour_of(row) == report.COLOURS[name]


def test_a_users_text_stays_text_in_a_caption_and_its_csv(monkeypatch):
    shown = []
    monkeypatch.setattr(figure, "display", lambda bundle, **_: shown.append(bundle))
    numbers = pd.DataFrame({"prompt": ["=1+1", "nuit étoilée, <b>"], "gain": [-1.5, 2.0]})
    report.Figure(Drawing(), "<script>x</script>", "alt", numbers, 'a"b')._ipython_display_()
    html = shown[1]["text/html"]
    assert "<script>" not in html
    assert 'download="a&quot;b.csv"' in html
    text = b64decode(re.search(r'base64,([^"]+)', html)[1]).decode("utf-8-sig")
    assert text.splitlines() == ["prompt,gain", "'=1+1,-1.5", '"nuit étoilée, <b>",2']


def test_a_table_of_intervals_matches_each_gain_and_marks_the_rest():
    rows = report.book_records("ablation_steps")
    gains = report.with_gains(rows).query("method == 'poda'")
    gains = gains.query("mining_steps != '10' or condition == 'night'")
    table = report.intervals_table(gains, "mining_steps", "condition", "").frame
    expected = report.contrast(rows, {"mining_steps": 10}, {"method": "control"}, condition="night")
    assert table.loc["10"].tolist() == [str(expected), "not run"]
