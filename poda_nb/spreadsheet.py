"""Keeping users' text as text in a CSV file."""

import re

# A spreadsheet runs a cell that starts like a formula. A leading quote keeps it text.
FORMULA_START = r"^(?=\s*[=+\-@'])"
QUOTE_ADDED = "^'"


def as_cell(text: str) -> str:
    return re.sub(FORMULA_START, "'", text)
