"""The book and the reports in a real browser: 1280 px wide, and without a network."""

import os
import shutil
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote, urlparse
from urllib.request import url2pathname

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from playwright.sync_api import sync_playwright

from nubayes import flavor, stacking
from nubayes.io.output import result_folder
from nubayes.kit import html
from nubayes.kit.book import write_book
from nubayes.kit.parameters import read_parameters
from nubayes.reports.flavor import write_flavor_report
from nubayes.reports.stacking import write_scan_report, write_sensitivity_report, write_stack_report

pytestmark = pytest.mark.slow

ROOT = Path(__file__).resolve().parents[1]
AWKWARD = '</script><img src=x onerror="document.title=1"> & Ω'
TOO_WIDE = """[...document.querySelectorAll("html, .scroll, pre, math[display=block]")]
    .filter(box => box.scrollWidth > box.clientWidth + 1)
    .map(box => box.textContent.slice(0, 80))"""


@pytest.fixture(scope="module")
def browser():
    found = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    if (program := next(found, None)) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser):
    """Open a file. In the end it must have asked for nothing else, and have logged nothing."""
    context = browser.new_context(viewport={"width": 1280, "height": 800}, offline=True)
    page, complaints = context.new_page(), []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    page.on("request", lambda request: request.url.endswith(".html") or complaints.append(request))

    def open_file(path):
        page.goto(path.as_uri())
        return page

    yield open_file
    context.close()
    assert complaints == []


def flaws(page):
    """Return what is cut off, lacks a caption or leads nowhere. Only arXiv may be linked."""
    found = page.evaluate(TOO_WIDE)
    found += page.locator(".scroll table:not(:has(caption:not(:empty)))").all_inner_texts()
    anchors = set(page.evaluate("[...document.querySelectorAll('[id]')].map(box => box.id)"))
    for link in page.evaluate("[...document.querySelectorAll('a')].map(link => link.href)"):
        url = urlparse(link)
        if url.scheme == "file" and Path(url2pathname(url.path)).is_file():
            if not url.fragment or unquote(url.fragment) in anchors:
                continue
        elif url.netloc == "arxiv.org":
            continue
        found.append(f"dead link: {link}")
    return found


def test_the_check_finds_each_flaw(visit, tmp_path):
    wide = html.Table(pd.DataFrame(np.full((1, 40), 1.23e-18)).add_prefix("flux "))
    figure = html.Figure("gone", Figure(), pd.DataFrame({"x": [1]}))
    html.write_report(tmp_path / "page.html", "Flawed", [wide, figure])
    (tmp_path / "page_figures" / "gone.pdf").unlink()
    cut_off, no_caption, dead = flaws(visit(tmp_path / "page.html"))
    assert ("flux 0" in cut_off, "flux 0" in no_caption, dead.endswith("gone.pdf")) == (True,) * 3


@pytest.fixture(scope="module")
def book(tmp_path_factory):
    """The book of the stored notebooks."""
    folder = shutil.copytree(ROOT / "figures", tmp_path_factory.mktemp("book") / "my book")
    order = list(read_parameters(ROOT / "params" / "paper.yaml").sections)
    for name in order:
        with result_folder(folder, {}, names=(), marker=f"{name}.ipynb") as staging:
            shutil.copy(ROOT / "notebooks" / f"{name}.ipynb", staging)
    write_book(folder / "index.html", folder, order)
    return folder / "index.html"


def test_the_book_is_whole(visit, book):
    page = visit(book)
    page.get_by_text("Everything on one page").click()
    assert page.locator("section:visible").count() == len(list((ROOT / "notebooks").glob("*.py")))
    assert flaws(page) == []
    assert page.locator(".math code, table.dataframe").count() == 0  # Raw TeX, and raw frames.
    assert not any("\\" in formula for formula in page.locator("math").all_text_contents())
    for chapter in page.locator("section[id^=stacking_], section[id^=flavor_]").all():
        assert chapter.locator("math[display=block]").count(), chapter.get_attribute("id")
        assert chapter.get_by_text("Worked by hand", exact=True).count(), chapter.get_attribute(
            "id"
        )


def test_the_book_opens_with_every_figure_and_table_of_both_papers(visit, book):
    page = visit(book)
    assert page.locator("section:visible").count() == 0
    opening = page.locator("header > p").all_inner_texts()
    assert opening[1].startswith("Bayesian Deep-stacking for High-energy Neutrino Searches")
    assert opening[2].startswith("Flavor and energy inference")
    listed = [" ".join(t.locator("a").all_inner_texts()) for t in page.locator(".claims").all()]
    for items, figures, tables in zip(listed, (2, 8), (0, 5), strict=True):
        assert all(f"Figure {number + 1}" in items for number in range(figures))
        assert all(f"Table {number + 1}" in items for number in range(tables))

    page.locator(".claims a", has_text="Table 4").first.click()
    assert abs(page.locator(":target").bounding_box()["y"]) < 50
    assert page.locator("nav").bounding_box()["y"] == 0
    page.locator("nav a", has_text="Your events").click()
    assert page.locator("h1:visible").all_inner_texts() == ["Your events"]


@pytest.fixture(scope="module")
def analysis():
    catalog = stacking.simulated_catalog(4)
    catalog = replace(catalog, name=np.array(["NGC 1068", AWKWARD, "x" * 200, "PKS 1424-418"]))
    release, _ = stacking.with_signal(stacking.simulated_release(2000), catalog, 40)
    return stacking.Analysis(catalog, release, stacking.Options(gamma=2.5))


def found_by(listing, text):
    listing.locator("input").fill(text)
    return listing.locator("tbody td:first-child").all_inner_texts()


def test_any_of_52835_sources_is_found_below_its_header(visit, analysis, tmp_path):
    result = stacking.stack(analysis, trials=50, draws=50)
    faint = result.sources.iloc[np.zeros(52_831, int)]
    faint = faint.assign(name=[f"J{row}" for row in range(len(faint))], n_signal=1e-9)
    sources = pd.concat([result.sources, faint], ignore_index=True)
    write_stack_report(tmp_path / "report.html", replace(result, sources=sources))
    page = visit(tmp_path / "report.html")
    assert flaws(page) == []
    assert page.locator("main > p").first.inner_text() == result.summary["verdict"]

    listing = page.locator(".listing").first
    assert listing.locator("tbody tr").count() == 100  # So the page opens at once.
    listing.locator(".scroll").evaluate("box => box.scrollTo(0, box.scrollHeight)")
    listing.locator("tbody tr").nth(199).wait_for(state="attached")
    top, header = (listing.locator(part).first.bounding_box()["y"] for part in (".scroll", "th"))
    assert header == pytest.approx(top, abs=2)

    assert found_by(listing, "j52830") == ["J52830"]
    assert found_by(listing, "J528")[:2] == ["J528", "J5280"]
    assert found_by(listing, " ngc1068") == ["NGC 1068"]
    assert found_by(listing, "pks 1424−418") == ["PKS 1424-418"]
    assert found_by(listing, "onerror") == [AWKWARD]
    assert found_by(listing, "nowhere") == []
    assert listing.locator("output").inner_text() == "0 of 52,835 rows"
    assert len(found_by(listing, "")) == 100
    assert page.title() == "Stacking search (simulated data)"


def test_the_other_reports_are_whole_and_open_with_their_verdict(visit, analysis, tmp_path):
    events = {"energy": [*range(70, 400), 1], "topology": "shower"}
    results = {
        write_scan_report: stacking.scan(analysis, trials=30),
        write_sensitivity_report: stacking.sensitivity(analysis, precision=0.5, trials=300),
        write_flavor_report: flavor.analyse(pd.DataFrame(events)),
    }
    for write, result in results.items():
        write(tmp_path / "report.html", result)
        page = visit(tmp_path / "report.html")
        assert flaws(page) == []
        assert page.locator("main > p").first.inner_text() == result.summary["verdict"]
        assert page.locator("figure").count() == page.locator("a[href$='.pdf']").count() > 0
    listing = page.locator(".listing").first
    assert (listing.locator("th").first.inner_text(), found_by(listing, "7")[0]) == ("Row", "7")
    assert page.locator(".notice", has_text="only their rows").count() == 1
