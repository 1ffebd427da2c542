from rich.progress import Progress

from ptrue.runs import progress


def shown(monkeypatch, counts, column=None):
    """The time left, after each of these counts is seen at its second."""
    column, bars = column or progress.TimeLeft(), Progress(disable=True)
    bar = bars.add_task("", total=1000)
    for second, done in counts.items():
        monkeypatch.setattr(progress, "monotonic", lambda second=second: second)
        bars.update(bar, completed=done)
        words = str(column.render(bars.tasks[0]))
    return words


def test_the_time_left_covers_the_work_that_follows(monkeypatch):
    steady = {second: 2 * second for second in range(0, 101, 10)}
    assert shown(monkeypatch, steady) == "0:06:40 left"
    column = progress.TimeLeft()
    assert shown(monkeypatch, steady, column.anew(0.3)) == "0:06:40 left, about 0:09:10 in all"
    assert shown(monkeypatch, {110: 0, 130: 0}, column.anew(2)) == "about 0:08:40 in all"
    assert shown(monkeypatch, {999: 0}, column.anew(2)) == ""


def test_no_time_is_given_before_a_row_is_done(monkeypatch):
    assert shown(monkeypatch, {0: 0, 30: 0, 60: 0}) == ""


def test_stored_replies_and_loading_are_soon_forgotten(monkeypatch):
    resumed = {0: 0, 1: 400, 2: 800} | {30 + second: 800 + second for second in range(10, 51, 10)}
    assert shown(monkeypatch, resumed | {90: 860}) == "0:02:20 left"


def test_a_log_gets_a_line_while_the_work_goes_on(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_LOG_SECONDS", 0)
    results = progress.one_by_one(enumerate("abc"), 3, "Answering", show=True)
    assert next(results) == "a"
    assert "Answering: 1/3" in capsys.readouterr().err
    assert list(results) == ["b", "c"]
