"""Text from a backend stays text in every report, and the HTML page works in a browser."""

import html
import json
import re
import shutil
from xml.etree import ElementTree

import pytest
from playwright.sync_api import sync_playwright

MARKUP = "<script>alert(1)</script> [link](http://x) | ``` @someone\n# import os https://example.org/1."


@pytest.fixture
def reports(cli, corpus, tmp_path):
    cli("accept", next(corpus.glob("add-*")).stem, "--reason", MARKUP)
    words = ("run", "-b", "numpy", "--op", "subtract,sin", "--dtype", "f32", "--max-cases", 700, "--seed", 1, "-j", 1)
    cli(*words, "--json", "run.json", faults="swap")
    cli("replay", "--json", "replay.json", faults="picky,saturate")
    cli("sweep", "sin", "-b", "numpy", "--json", "sweep.json")
    done = cli(
        "report", "run.json", "replay.json", "sweep.json", "--html", "r.html", "--markdown", "r.md", "--junit", "r.xml"
    )
    assert done.returncode == 0, done.stderr
    return tmp_path


def test_markup_stays_text_in_every_report_and_script(cli, reports):
    page, summary = (reports / "r.html").read_text(), (reports / "r.md").read_text()
    assert "<script>alert" not in page and "<b>strides" not in page and html.escape("<script>alert(1)") in page
    assert not re.search(r"""src=|href=(?!"#|"https://)|url\(|@import""", page)
    assert '<a href="https://example.org/1" rel="noreferrer">https://example.org/1</a>.' in page
    outside_code = re.sub(r"(?ms)^(`{3,})text$.*?^\1$", "", summary)
    assert not re.search(r"<script|<b>|\[link\]|@someone|```|^# import", outside_code, re.MULTILINE)
    suite = ElementTree.parse(reports / "r.xml").find("testsuite")
    assert any(MARKUP in each.get("message") for each in suite.iter("skipped"))
    assert int(suite.get("failures")) == len(suite.findall("*/failure")) >= 2
    for entry in (reports / "corpus").iterdir():
        shown = cli("show", entry.stem, "--markdown").stdout
        assert "\x1b" not in shown and "alert" not in shown.partition("```python")[2].partition("\n```\n")[0]


@pytest.fixture
def page(reports):
    """At a phone's width."""
    if not shutil.which("chromium"):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-quic"])
        tab = browser.new_page(viewport={"width": 360, "height": 700})
        tab.goto((reports / "r.html").as_uri())
        yield tab
        browser.close()


@pytest.mark.slow
def test_the_page_in_a_browser(page):
    def listed():
        return {each.get_attribute("data-id").partition("-")[0] for each in page.locator(".entry:not([hidden])").all()}

    assert "subtract" in page.locator("#new a").first.inner_text() and page.locator("#worst a").count()
    assert page.locator("polyline").first.bounding_box()["width"] > 100
    page.get_by_role("searchbox").fill("HYPOT")
    assert listed() == {"hypot"}
    page.get_by_role("searchbox").fill("someone")  # A word of a note.
    assert listed() == {"add"}
    page.get_by_role("searchbox").fill("nobody")
    assert listed() == set()
    page.get_by_role("button", name="Clear the filters").press("Enter")
    page.select_option("[name=backend]", "numpy")
    page.select_option("[name=kind]", "overflow")
    assert "add" in listed() and "subtract" not in listed()

    page.locator("#new a").first.press("Enter")
    page.reload()
    assert page.locator(".entry.chosen:focus").is_visible() and "subtract" in page.locator(".chosen").inner_text()
    assert page.input_value("[name=kind]") == "overflow"

    page.locator(".family summary").first.press("Enter")
    page.locator(".map button").first.wait_for()
    page.keyboard.press("Tab")
    assert re.search(r"sin in float32\nnumpy: [\d,]+ cases.* coverage goals run", page.inner_text("#cell"))
    page.keyboard.press("ArrowDown")
    assert page.locator(":focus .finding").count() == 1
    page.keyboard.press("Enter")
    assert listed() == {"subtract"}
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert "cells were not tested" in page.inner_text("#untested")

    page.goto(f"{page.url.partition('#')[0]}#id=no-such-bug&from=corpus")
    assert page.inner_text("#absent") == "This report has no finding no-such-bug."
    for entry in page.locator(".entry").all():  # A group is headed by the entry that the filters leave.
        page.get_by_role("searchbox").fill(entry.get_attribute("data-id"))
        headlines = page.locator(".group:not([hidden]) .headline").all_text_contents()
        assert entry.get_attribute("data-headline") in headlines


def test_every_report_of_a_strict_run_gives_the_same_verdict_and_counts(cli, tmp_path):
    words = ("-b", "numpy", "--op", "reciprocal,add", "--dtype", "int8", "--max-cases", 300, "--seed", 1, "-j", 1)
    done = cli("nightly", *words, "--strict", faults="saturate")
    night = {each.name: each.read_text() for each in (tmp_path / "night").iterdir() if each.is_file()}
    report = json.loads(night["report.json"])
    failing = [each for each in report["findings"] if each["fails"]]
    assert {each["status"] for each in failing} == {"open", "policy"} and report["verdict"] == "fail"
    assert f"FAIL. Open findings: {len(failing)}." in done.stdout and f", {len(failing)} new." in report["reasons"][0]
    for text in done.stdout, night["summary.md"], night["report.html"], night["junit.xml"]:
        assert report["reasons"][0] in text
    assert night["summary.md"].startswith("# difffuzz: fail") and ">FAIL<" in night["report.html"]
    assert all(f"Entries: {len(failing)} new." in night[name] for name in ("summary.md", "report.html"))
    assert night["report.html"].partition('id="worst"')[0].count('href="#id=') == len({x["group"] for x in failing})
    assert len(ElementTree.fromstring(night["junit.xml"]).findall("*/*/failure")) == len(failing) + 1  # The verdict.
