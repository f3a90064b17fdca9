import shutil

import pytest

from cli.commands import HOSTILE_IDS, TASKS, invoke, rows, write_hostile
from readers.builders import EXAMPLES

QUIET_BROWSER = [
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


@pytest.fixture(scope="module")
def page():
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if chromium is None:
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET_BROWSER).new_page()


def write_report(folder, *paths):
    report = folder / "report.html"
    result = invoke("score", *paths, "--tasks", TASKS, "--format", "jsonl", "--report", report)
    return report, rows(result.stdout)


def test_the_page_shows_the_ranking_the_frontier_and_the_leaders(tmp_path, page):
    report, ranking = write_report(tmp_path, EXAMPLES)
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(report.as_uri())
    assert requests == [report.as_uri()]
    assert page.locator("#ranking td.id").all_inner_texts() == [row["id"] for row in ranking]
    undominated = {
        row["id"]
        for at, row in enumerate(ranking)
        if row["score"] and all(better["max_llm_calls"] > row["max_llm_calls"] for better in ranking[:at])
    }
    assert set(page.locator("#frontier td.id").all_inner_texts()) == undominated
    assert page.locator("circle.best").count() == len(undominated)
    assert page.locator("section svg.graph").count() == 10
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_markup_in_ids_and_prompts_stays_text(tmp_path, page):
    report, _ = write_report(tmp_path, write_hostile(tmp_path / "w.jsonl"))
    page.goto(report.as_uri())
    assert page.locator("script").count() == 0
    assert HOSTILE_IDS[1] in page.locator("#ranking td.id").all_inner_texts()


def test_a_report_of_broken_workflows_explains_them(tmp_path):
    report, _ = write_report(tmp_path, EXAMPLES / "broken.py")
    html = report.read_text(encoding="utf-8")
    assert "Every workflow has an error" in html
    assert "check_instruction" in html
