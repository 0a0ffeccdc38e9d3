"""Records to tables and figures, in one visual style. This is what chapters import."""

from poda_nb.report.comparison import UNWARPED, Comparison, describe_split, gain_of, with_gains
from poda_nb.report.evidence import (
    Difference,
    book_records,
    paired,
    published,
    select,
    signed,
    with_conditions,
)
from poda_nb.report.metrics import gains_table, metrics_table
from poda_nb.report.pictures import (
    boxed_picture,
    colourise,
    detection_grid,
    heat_picture,
    picture_grid,
    prediction_grid,
)
from poda_nb.report.prose import quote
from poda_nb.report.style import (
    MEASURED,
    METHOD_NAMES,
    PUBLISHED,
    WARP_NAMES,
    Table,
    use_book_style,
)
from poda_nb.report.verdicts import claims_table, judge, quote_claims

__all__ = [
    "MEASURED",
    "METHOD_NAMES",
    "PUBLISHED",
    "UNWARPED",
    "WARP_NAMES",
    "Comparison",
    "Difference",
    "Table",
    "book_records",
    "boxed_picture",
    "claims_table",
    "colourise",
    "describe_split",
    "detection_grid",
    "gain_of",
    "gains_table",
    "heat_picture",
    "judge",
    "metrics_table",
    "paired",
    "picture_grid",
    "prediction_grid",
    "published",
    "quote",
    "quote_claims",
    "select",
    "signed",
    "use_book_style",
    "with_conditions",
    "with_gains",
]
