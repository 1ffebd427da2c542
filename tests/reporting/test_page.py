import html
import re
import xml.etree.ElementTree as ET

import matplotlib
import numpy as np
import pytest
from browser import chromium, snapshot, tab
from matplotlib.image import imread
from scripted import ScriptedModel, questions

import ptrue
from ptrue.reporting.plots import risk_against_coverage

pytestmark = pytest.mark.slow

HOSTILE = "<img src=x onerror=alert(1)></script> $\\frac$ [red] & 東京"
LOST = """[...document.querySelectorAll(".grid tbody :is(th, td)")].filter((cell) => {
  const { width, right } = cell.getBoundingClientRect();
  return !width || right > innerWidth || cell.scrollWidth > cell.clientWidth + 1;
}).map((cell) => cell.textContent)"""
CONFIDENCE, CORRECT = [0.0, 0.3, 0.6, 0.6, 0.9], [0, 0, 1, 0, 1]


def table(power, n=300):
    rng = np.random.default_rng(0)
    chance, luck = rng.random(n), rng.random(n)
    rows = [
        {
            "id": f"row-{i}",
            "question": f"What is item {i}?",
            "context": [f"Shelf {i}a holds it.", HOSTILE],
            "answer": f"Item {i + 1}",
            "reference": f"Item {i}",
            "topic": ("billing", "shipping", HOSTILE)[i % 3],
            "confidence": chance[i] ** power,
            "correct": luck[i] < chance[i],
        }
        for i in range(n)
    ]
    rows[0] |= {"question": HOSTILE, "answer": "x" * 2000, "confidence": 1.0, "correct": False}
    return rows


@pytest.fixture(scope="module")
def faulty():
    options = {"by": "topic", "against": table(1), "threshold": 0.97, "risk": 0.1}
    return ptrue.report(table(0.03), **options)


@pytest.fixture(scope="module")
def pages(faulty, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    models = {"small": ScriptedModel("small"), "large": ScriptedModel("large", accuracy=0.9)}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PTRUE_CACHE_DIR", str(folder))
        patch.setattr("ptrue.models.pool.open_model", lambda name, *_, **__: models[name])
        (folder / "policy.toml").write_text('[[step]]\naction = "escalate"\nmodel = "large"\n')
        ptrue.calibrate(
            questions(300),
            model="small",
            signals="likelihood,entropy,p_true",
            policy=folder / "policy.toml",
            risk=0.2,
            run_dir=folder / "run",
            progress=False,
        )
    ptrue.report(folder / "run").save(folder / "run.html")
    faulty.save(folder / "table.html")
    return folder


@pytest.fixture(scope="module")
def browser():
    with chromium() as one:
        yield one


def test_the_verdict_comes_first_and_every_reference_points_inside(pages):
    text = (pages / "run.html").read_text(encoding="utf-8")
    order = ("mistakes", "reliability", "histograms", "risk", "signals", "steps", "metrics", "next")
    places = [text.index('class="verdict"'), *(text.index(f'id="{name}"') for name in order)]
    assert places == sorted(places)
    ids = re.findall(r' id="([^"]+)"', text)
    assert len(ids) == len(set(ids))
    assert set(re.findall(r'(?:href="|src="|url\()([^")]+)', text)) <= {f"#{name}" for name in ids}


def test_a_profiles_page_holds_no_question_and_leaves_matplotlib_alone(pages, tmp_path):
    before = matplotlib.rcParams.copy()
    ptrue.report(pages / "run/profile.ptrue").save(tmp_path / "page.html")
    assert re.search(r"Question \d", (pages / "run.html").read_text(encoding="utf-8"))
    assert not re.search(r"Question \d", (tmp_path / "page.html").read_text(encoding="utf-8"))
    assert dict.__eq__(matplotlib.rcParams, before)


@pytest.mark.parametrize(("threshold", "x"), [(0.6, [0.6]), (0.99, []), (None, [])])
def test_the_threshold_is_marked_if_it_accepts_anything(threshold, x):
    lines = risk_against_coverage(CONFIDENCE, CORRECT, threshold).axes[0].lines
    assert [line.get_xdata()[0] for line in lines if "Threshold" in line.get_label()] == x


def test_a_failure_writes_nothing(faulty, tmp_path):
    for save in (faulty.save, faulty.save_plots):
        with pytest.raises(ptrue.InputError, match=r"does not exist|No such"):
            save(tmp_path / "missing" / "page")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_page_fits_and_is_legible(browser, pages, scheme):
    brightness = (
        "(e, p) => getComputedStyle(e)[p].match(/\\d+/g).slice(0, 3).reduce((a, b) => +a + +b)"
    )
    with tab(browser, color_scheme=scheme) as page:
        for name in ("run", "table"):
            page.goto((pages / f"{name}.html").as_uri())
            paper = page.locator("body").evaluate(brightness, "backgroundColor")
            ink = page.locator("#risk use[*|href*=DejaVu]").first.evaluate(brightness, "fill")
            assert (paper < 100 < 600 < ink) if scheme == "dark" else (ink < 150 < 700 < paper)
            for width in (360, 1100):
                page.set_viewport_size({"width": width, "height": 800})
                assert page.evaluate("document.documentElement.scrollWidth") <= width
                assert page.locator("#risk svg").bounding_box()["width"] > 300
                assert page.evaluate(LOST) == []
                snapshot(page, f"report-{name}-{scheme}-{width}")
        assert HOSTILE in page.inner_text("#mistakes") and HOSTILE in page.inner_text("#groups")
        assert page.locator("img").count() == 0
        assert page.is_visible("#always_confident")
        assert "Always confident: " in page.inner_text("#next")


def test_a_moved_threshold_is_uncertified_and_its_figures_are_true(browser, pages):
    def centre(selector):
        box = page.locator(selector).last.bounding_box()
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    with tab(browser) as page:
        page.goto((pages / "run.html").as_uri())
        assert page.is_visible("#certified") and not page.is_visible("#uncertified")
        start = centre("#marker")
        assert start == pytest.approx(centre("#risk [id^=risk-line2d] [clip-path] use"), abs=1)
        page.locator("#slider").fill("100")
        assert page.is_visible("#uncertified") and not page.is_visible("#certified")
        assert centre("#marker")[0] != start[0]
        threshold = float(page.inner_text("#threshold"))
        figures = ptrue.report(pages / "run", threshold=threshold).to_dict()
        assert page.inner_text("#accepted").startswith(f"{figures['coverage']:.1%}")
        assert page.inner_text("#wrong").startswith(f"{figures['observed_risk']:.1%}")
        page.click("#reset")
        assert page.is_visible("#certified")


@pytest.mark.parametrize("width", [360, 1100])
def test_a_group_leads_to_its_mistakes_which_can_be_searched_and_read_whole(browser, pages, width):
    wrong = [row for row in table(0.03) if not row["correct"]]
    shipping = [row for row in wrong if row["topic"] == "shipping"]
    with tab(browser, viewport={"width": width, "height": 800}) as page:
        page.goto((pages / "table.html").as_uri())
        shown = page.locator(".quotes > li:visible")
        assert page.inner_text("#matches") == f"Showing 5 of {len(wrong)}."
        assert "x" * 2000 in shown.first.inner_text()
        page.click("#groups a:has-text('shipping')")
        page.click("#more")
        assert page.inner_text("#matches") == f"Showing 30 of {len(shipping)}."
        assert all("shipping" in text for text in shown.all_inner_texts())
        last = min(shipping, key=lambda row: row["confidence"])
        page.fill("#search", last["context"][0].upper())
        shown.first.locator("summary").click()
        found = [text for text in shown.all_inner_texts() if last["context"][0] in text]
        assert len(found) == 1 and last["id"] in found[0] and HOSTILE in found[0]
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        page.fill("#search", "no such words")
        assert (shown.count(), page.inner_text("#matches")) == (0, "None match.")


def test_the_slider_and_its_box_agree_with_the_risk_option(browser, tmp_path):
    rows = [
        row | {"confidence": None} if i % 5 == 1 else row for i, row in enumerate(table(1, 900))
    ]
    report = ptrue.report(rows, risk=0.1)
    report.save(tmp_path / "page.html")
    with tab(browser) as page:
        page.goto((tmp_path / "page.html").as_uri())
        assert page.input_value("#target") == "10"
        for figures in (report.to_dict(), ptrue.report(rows, risk=0.235).to_dict()):
            if figures["target_risk"] != 0.1:
                page.fill("#target", "23.5")
            assert float(page.inner_text("#threshold")) == figures["threshold"]
            assert page.inner_text("#accepted").startswith(f"{figures['coverage']:.1%}")
        page.fill("#target", "0.1")
        assert page.is_visible("#unreachable")
        page.click("#reset")
        assert page.input_value("#target") == "10" and not page.is_visible("#unreachable")


def test_a_notebooks_frame_works_and_exports_light_plots_from_a_dark_page(browser, faulty):
    markup = faulty._repr_html_()
    assert re.fullmatch(r"<iframe [^<>]*></iframe>", markup)
    assert "always confident" in html.unescape(markup)
    with tab(browser, color_scheme="dark") as page:
        page.set_content(markup)
        frame, saved = page.frame_locator("iframe"), {}
        for kind in ("svg", "png"):
            with page.expect_download() as download:
                frame.locator(f"#risk [data-format={kind}]").click()
            assert download.value.suggested_filename == f"risk.{kind}"
            saved[kind] = download.value.path()
        frame.locator("#groups a").first.click()
        assert frame.locator("#uncertified").is_visible()
        assert ET.parse(saved["svg"]).getroot().tag.endswith("svg")
        assert "var(" not in saved["svg"].read_text()
        with saved["png"].open("rb") as file:
            pixels = imread(file, format="png")
        assert pixels.shape[1] > 1000
        assert 0.8 < pixels[..., :3].mean() < 0.995
