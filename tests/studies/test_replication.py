"""The page of published studies is filled in from their folder."""

from pathlib import Path

import pytest
from pupil import choices, short

PAGE = """Ours.
<!-- claims -->
| self-evaluation | Earlier | claim |
| true-false | Outdated | claim |
<!-- end -->
<!-- self-evaluation -->
Earlier figure
<!-- end -->
<!-- true-false -->
Outdated figure
<!-- end -->
"""


@pytest.fixture
def publish(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    from benchmarks.replication import main

    def go():
        main([str(tmp_path / "run"), "--only", "--publish", str(tmp_path / "page.md")])
        return (tmp_path / "page.md").read_text()

    (tmp_path / "page.md").write_text(PAGE)
    return go


def test_a_study_that_was_not_run_again_keeps_its_part(pupils, study, publish, tmp_path):
    pupils()
    found = study("true-false", choices(40))
    text = publish()
    assert text.startswith("Ours.\n")
    assert ("Outdated" in text, text.count("Earlier")) == (False, 2)
    for claim in found["claims"]:
        assert f"| true-false | {claim['claim']} |" in text
    assert "(figures/true-false.png)" in text
    assert (tmp_path / "figures/true-false.png").exists()
    assert publish() == text


def test_a_table_shows_the_measured_figures(pupils, study, publish):
    pupils()
    found = study("self-evaluation", short(40))
    text = publish()
    for line in found["results"]:
        low, high = line["intervals"]["brier"]
        assert f"| {line['brier']:.3f} ({low:.3f} to {high:.3f}) |" in text
