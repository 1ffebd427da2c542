import re

import matplotlib
import pytest

from ptrue.errors import InputError
from ptrue.guard.findings import SignalMetrics
from ptrue.reporting.page import write_page
from ptrue.reporting.plots import risk_against_coverage
from ptrue.reporting.summary import summarise

CONFIDENCE, CORRECT = [0.0, 0.3, 0.6, 0.6, 1.0], [0, 0, 1, 0, 1]


def page(path, confidence=CONFIDENCE, title="Report", sentences=(), **options):
    write_page(
        path,
        title=title,
        sentences=sentences,
        summary=summarise(confidence, CORRECT),
        confidence=confidence,
        correct=CORRECT,
        **options,
    )
    return path.read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def html(tmp_path_factory):
    return page(
        tmp_path_factory.mktemp("report") / "page.html",
        title="Café <i>Q&A</i>",
        sentences=["Risk is <i>low</i>."],
        threshold=0.6,
        signals={
            "<i>p_true": SignalMetrics(0.6543, 1200, 45.2, True),
            "agreement": SignalMetrics(None, 0, 0, False),
        },
    )


def test_sentences_come_first_and_text_is_escaped(html):
    assert "<i>" not in html
    assert "Café &lt;i&gt;Q&amp;A" in html
    assert html.index("Risk is") < html.index("AUROC") < html.index("<svg") < html.index("p_true")
    assert all(cell in html for cell in (">0.654<", ">1,200<", ">45<", ">n/a<"))


def test_every_reference_points_inside_the_page(html):
    ids = re.findall(r' id="([^"]+)"', html)
    targets = re.findall(r'(?:href="|src="|url\()([^")]+)', html)
    assert html.count("<svg") == 3
    assert len(ids) == len(set(ids))
    assert set(targets) <= {f"#{name}" for name in ids}
    assert "<script" not in html


def test_a_bare_page_leaves_matplotlib_settings_alone(tmp_path):
    before = matplotlib.rcParams.copy()
    html = page(tmp_path / "page.html", confidence=[0.5] * 5)
    assert "Signals" not in html
    assert "never varies" in html
    assert dict.__eq__(matplotlib.rcParams, before)


@pytest.mark.parametrize(
    ("threshold", "labels"),
    [(0.6, ["Threshold 0.60: 60.0% accepted, 33.3% of them wrong"]), (0.99, []), (None, [])],
)
def test_the_threshold_is_marked_if_it_accepts_anything(threshold, labels):
    figure = risk_against_coverage([0.0, 0.3, 0.6, 0.6, 0.9], CORRECT, threshold)
    assert figure.axes[0].get_legend_handles_labels()[1][2:] == labels


def test_a_failure_writes_nothing(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        page(tmp_path / "missing" / "page.html")
    with pytest.raises(InputError, match="threshold is 60"):
        page(tmp_path / "page.html", threshold=60)
    assert not list(tmp_path.iterdir())
