"""Records to tables and figures, in one visual style. This is what chapters import."""

from poda_nb.report.comparison import Comparison, describe_split, gain_of, with_gains
from poda_nb.report.evidence import (
    Difference,
    book_records,
    paired,
    published,
    select,
    signed,
    with_conditions,
)
from poda_nb.report.pictures import colourise, picture_grid, prediction_grid
from poda_nb.report.prose import quote
from poda_nb.report.style import MEASURED, METHOD_NAMES, PUBLISHED, Table, use_book_style
from poda_nb.report.verdicts import claims_table, judge, quote_claims

__all__ = [
    "MEASURED",
    "METHOD_NAMES",
    "PUBLISHED",
    "Comparison",
    "Difference",
    "Table",
    "book_records",
    "claims_table",
    "colourise",
    "describe_split",
    "gain_of",
    "judge",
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
