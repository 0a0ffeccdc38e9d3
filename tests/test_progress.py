"""Progress in a log, by a clock that the tests move."""

import sys
from types import SimpleNamespace

import pytest

from poda_nb import progress as module
from poda_nb.progress import SILENT_VARIABLE, TERMINAL_VARIABLE, meter, progress


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=1_000.0)
    monkeypatch.setattr(module, "monotonic", lambda: clock.now)
    monkeypatch.setattr(module, "_LOG", module._Log())
    monkeypatch.delenv(TERMINAL_VARIABLE, raising=False)
    monkeypatch.delitem(sys.modules, "IPython", raising=False)
    return clock


def work(clock, items, seconds_each, label="Training"):
    for _ in progress(items, label):
        clock.now += seconds_each


def test_long_work_gives_a_line_a_minute(clock, capsys):
    work(clock, range(100), 2)
    assert capsys.readouterr() == (
        "",
        "Training: 30 of 100, about 2 min left.\n"
        "Training: 60 of 100, about 80 s left.\n"
        "Training: 90 of 100, about 20 s left.\n",
    )


def test_short_work_gives_none_however_long_the_process_has_lived(clock, capsys):
    for _ in range(3):
        work(clock, range(50), 1)
        clock.now += 3_600
    assert capsys.readouterr().err == ""


def test_short_steps_in_a_row_count_as_long_work(clock, capsys):
    work(clock, range(40), 1, "Mining")
    work(clock, iter(range(40)), 1, "Frames\x1b")
    assert capsys.readouterr().err == "Frames\\x1b: 20 done.\n"


def test_a_line_names_the_whole_work_and_then_its_part(clock, capsys):
    with meter("Stages", 4) as advance:
        clock.now += 30
        advance(1)
        work(clock, range(4), 15)
        clock.now += 30
        advance(0)
    assert capsys.readouterr().err.splitlines() == [
        "Stages: 1 of 4, about 3 min left. Training: 2 of 4, about 30 s left.",
        "Stages: 1 of 4, about 6 min left.",
    ]


def test_work_that_failed_is_not_named_again(clock, capsys):
    with pytest.raises(ZeroDivisionError):
        [1 / number for number in progress(range(3), "Failing")]
    work(clock, range(1), 60)
    assert capsys.readouterr().err == "Training: 1 of 1.\n"


@pytest.mark.parametrize("where", ["notebook", "worker", "torchrun"])
def test_only_the_process_that_the_user_watches_speaks(where, clock, capsys, monkeypatch):
    if where == "notebook":
        monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=object))
    for name in {"worker": [SILENT_VARIABLE], "torchrun": ["LOCAL_RANK", "RANK"]}.get(where, ()):
        monkeypatch.setenv(name, "1")
    work(clock, range(100), 2)
    assert capsys.readouterr() == ("", "")
