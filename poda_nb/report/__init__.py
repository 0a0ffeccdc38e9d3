"""Records to tables and figures, in one visual style. This is what chapters import."""

from poda_nb.report.comparison import UNWARPED, Comparison, gain_of, with_gains
from poda_nb.report.evidence import (
    DAWN_WEATHER,
    Difference,
    book_records,
    contrast,
    describe_split,
    paired,
    published,
    select,
    signed,
    with_conditions,
)
from poda_nb.report.figure import Figure, show
from poda_nb.report.metrics import (
    by_split,
    by_warp,
    detection_metrics,
    gains_table,
    intervals_table,
    metrics_table,
    scores_table,
)
from poda_nb.report.pictures import (
    boxed_picture,
    colourise,
    detection_grid,
    heat_picture,
    picture_grid,
    prediction_grid,
)
from poda_nb.report.plots import gain_map, plotted, title_measured, title_published
from poda_nb.report.prose import quote
from poda_nb.report.style import (
    COLOURS,
    CONDITION_COLOURS,
    MEASURED,
    METHOD_NAMES,
    PUBLISHED,
    WARP_NAMES,
    use_book_style,
)
from poda_nb.report.table import Table
from poda_nb.report.verdicts import claims_table, judge, quote_claims

__all__ = [
    "COLOURS",
    "CONDITION_COLOURS",
    "DAWN_WEATHER",
    "MEASURED",
    "METHOD_NAMES",
    "PUBLISHED",
    "UNWARPED",
    "WARP_NAMES",
    "Comparison",
    "Difference",
    "Figure",
    "Table",
    "book_records",
    "boxed_picture",
    "by_split",
    "by_warp",
    "claims_table",
    "colourise",
    "contrast",
    "describe_split",
    "detection_grid",
    "detection_metrics",
    "gain_map",
    "gain_of",
    "gains_table",
    "heat_picture",
    "intervals_table",
    "judge",
    "metrics_table",
    "paired",
    "picture_grid",
    "plotted",
    "prediction_grid",
    "published",
    "quote",
    "quote_claims",
    "scores_table",
    "select",
    "show",
    "signed",
    "title_measured",
    "title_published",
    "use_book_style",
    "with_conditions",
    "with_gains",
]
