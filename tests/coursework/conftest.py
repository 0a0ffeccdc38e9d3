import csv

import pytest

from poda_nb.tools.coursework.assignments import hand_out


@pytest.fixture(scope="session")
def student_copies(tmp_path_factory):
    folder = tmp_path_factory.mktemp("copies")
    hand_out([], folder)
    return folder


@pytest.fixture
def grade(cli, tmp_path):
    """Runs the command, and returns the sheet's rows by submission."""

    def run(name, submissions, *options):
        sheet = tmp_path / "marks.csv"
        arguments = (name, submissions, "--out", sheet, "--profile", "smoke", *options)
        outcome = cli("coursework", "grade", *arguments)
        assert outcome.code == 0, outcome.err
        with sheet.open(encoding="utf-8-sig", newline="") as file:
            return {row["submission"]: row for row in csv.DictReader(file)}

    return run
