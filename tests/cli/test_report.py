import json
import shutil

import pytest
from click.testing import CliRunner

from cli.commands import HOSTILE_IDS, TASKS, invoke, rows, write_hostile
from flowodds.cli.report import report as report_command
from flowodds.errors import InputError
from flowodds.report import write_report as write_measured
from readers.builders import EXAMPLES
from report import folders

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
    assert page.locator("#ranking td.id b").all_inner_texts() == [row["id"] for row in ranking]
    undominated = {
        row["id"]
        for at, row in enumerate(ranking)
        if row["score"] and all(better["max_llm_calls"] > row["max_llm_calls"] for better in ranking[:at])
    }
    assert set(page.locator("#frontier td.id b").all_inner_texts()) == undominated
    assert page.locator("circle.best").count() == len(undominated)
    assert page.locator("section svg.graph").count() == 10
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_markup_in_ids_and_prompts_stays_text(tmp_path, page):
    report, _ = write_report(tmp_path, write_hostile(tmp_path / "w.jsonl"))
    page.goto(report.as_uri())
    assert page.locator("script").count() == 0
    assert HOSTILE_IDS[1] in page.locator("#ranking td.id b").all_inner_texts()


def test_a_report_of_broken_workflows_explains_them(tmp_path):
    report, _ = write_report(tmp_path, EXAMPLES / "broken.py")
    html = report.read_text(encoding="utf-8")
    assert "Every workflow has an error" in html
    assert "check_instruction" in html


def show(page, source):
    """Open the page about `source` on a phone, with every fold open, and check what holds for all pages."""
    path, requests = write_measured(source), []
    page.on("request", lambda request: requests.append(request.url))
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(path.as_uri())
    page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
    assert requests == [path.as_uri()]
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    text = page.locator("body").inner_text()
    assert not {"None", "nan", "nan%"} & set(text.split())
    return text


def texts(page, selector):
    return page.locator(selector).all_inner_texts()


def test_a_race(tmp_path, page):
    candidates = list(folders.prompts(8))
    result, ids = folders.write_race(tmp_path, candidates, 200), [f"{n} @ {llm}" for n, llm, _ in candidates]
    text, best = show(page, tmp_path), result.estimates[result.best]
    assert texts(page, "h1 em") == texts(page, "#standings .winner .id b") == [ids[result.best]]
    assert texts(page, "#standings .score b")[0] == f"{best.mean:.1%}"
    assert texts(page, "#frontier .id b") == [ids[index] for index in result.frontier]
    assert sum(int(cell.split()[0]) for cell in texts(page, "#budget td.score")) == result.evaluations
    assert "25% of a full pass of 800" in text
    assert texts(page, "#effects-llm .id b") == ["large-llm"]
    assert f"“{folders.STEPWISE}”" in texts(page, "#effects-sentence .id b")
    task = page.locator(".task").first
    right = 17 * int(task.locator(".question").inner_text().split()[2])
    assert set(task.locator(".answers pre").all_inner_texts()) == {str(right), str(right + 1)}


def test_in_a_large_race_predictions_come_last_and_look_different(tmp_path, page):
    result = folders.write_race(tmp_path, folders.prompts(500), 120, costs=False)
    assert "No costs were recorded" in show(page, tmp_path)
    styles = page.locator("#standings td.score, #other-standings td.score").evaluate_all(
        "cells => cells.map(cell => getComputedStyle(cell).fontStyle)"
    )
    measured = sum(estimate.measurements > 0 for estimate in result.estimates)
    assert styles == ["normal"] * measured + ["italic"] * (500 - measured)
    assert page.locator("#budget tbody tr").count() <= 9
    assert (tmp_path / "report.html").stat().st_size < 500_000


def test_an_estimate_from_few_runs_looks_rough_beside_what_was_measured(tmp_path, page):
    result = folders.write_race(tmp_path, folders.prompts(8), 60)
    show(page, tmp_path)
    few = [one for one in result.estimates if 0 < one.measurements < 10]
    rough = page.locator("#standings tr:has(td.rough)")
    shown = zip(*(texts(rough, cell) for cell in (".score b", "[data-label=Measured]")), strict=True)
    assert few and sorted(shown) == sorted((f"≈{one.mean:.0%}", f"{one.measured_mean:.0%}") for one in few)
    assert page.locator("circle.rough").count() == len(few)
    assert texts(page, ".tile span")[:2] == ["Estimated score", "Measured"]


def test_what_users_and_llms_wrote_stays_text(tmp_path, page):
    markup = "</pre></title><img src=x onerror=alert(1)>{{ 7 * 7 }}\u202e\ud800" + "w" * 300
    candidates = [(name, HOSTILE_IDS[1], markup) for name in HOSTILE_IDS]
    escaped = markup.replace("{", "{{").replace("}", "}}")
    folders.write_race(tmp_path, candidates, 60, task_text=escaped, answer=escaped)
    text = show(page, tmp_path)
    assert page.locator("script, img").count() == 0
    assert "<img src=x onerror=alert(1)>{{ 7 * 7 }}\\u202e\\ud800" in texts(page, ".answers pre")[0]
    assert "\x1b" not in text


OLD, NEW = ("old", "llm", f"Solve it.\n{folders.STEPWISE}"), ("new", "llm", f"Solve it.\n{folders.TERSE}")


def test_a_comparison(tmp_path, page):
    folders.write_comparison(tmp_path, NEW, OLD)
    text = show(page, tmp_path)
    assert texts(page, "h1 .tag") == ["FAIL"]
    assert texts(page, "#standings .score b") == ["70.0%", "97.5%"]
    assert texts(page, ".diff .bad, .diff .good") == [f"- {folders.STEPWISE}", f"+ {folders.TERSE}"]
    assert "better on 1, the same on 27 and worse on 12 of 40" in text
    assert "What is 12 " in texts(page, ".question")[-1]
    zero, band = (page.locator(f".gate .range {part}").bounding_box() for part in ("u", "span"))
    assert band["x"] + band["width"] < zero["x"]


def test_a_comparison_that_an_outage_stopped_at_once(tmp_path, page):
    stopped = {"verdict": "undecided", "reason": "outage", "cause": "quota", "pairs": 0, "difference": None}
    folders.write_comparison(tmp_path, NEW, OLD, **stopped, low=-1, high=1)
    assert "An outage stopped it early: quota" in show(page, tmp_path)
    assert page.locator("#difference").count() == 0


@pytest.mark.parametrize("method", ["adaptflow", "raas", "agentxray"])
def test_a_released_search(tmp_path, page, method):
    folders.copy_search(tmp_path, method)
    text, summary = show(page, tmp_path), json.loads((tmp_path / "summary.json").read_text())
    assert texts(page, "h1 em") == [summary["winner"]]
    assert texts(page, "#held-out .score b")[0] == f"{summary['held_out']['score']:.1%}"
    assert page.locator("#standings tbody tr").count() >= 6
    # Runs on the held-out tasks are not among the search's own.
    own = {"adaptflow": 25 - 8, "raas": 16 - 2, "agentxray": 12 - 2}[method]
    assert sum(int(cell.split()[0]) for cell in texts(page, "#budget td.score")) == own
    assert "were not measured" in text


def test_a_search_with_a_baseline(tmp_path, page):
    folders.copy_search(tmp_path, "adaptflow", with_baseline=True)
    assert "It may be better." in show(page, tmp_path)
    assert texts(page, ".answers pre") == [
        f"{side} says {n}" for n in (0, 2) for side in ("winner", "baseline")
    ]


def test_a_released_journal(tmp_path, page):
    show(page, shutil.copy(folders.RELEASED / "race.jsonl", tmp_path))
    assert "Think, then answer." in texts(page, "#standings .id b, #other-standings .id b")
    assert (tmp_path / "race-report.html").is_file()


def test_a_folder_that_a_kill_left_says_that_it_has_no_result(tmp_path):
    journal = shutil.copy(folders.RELEASED / "race.jsonl", tmp_path / "journal.jsonl")
    assert "no result or verdict" in write_measured(tmp_path).read_text()
    assert "no result or verdict" not in write_measured(journal).read_text()


def test_the_command_prints_the_path_and_names_what_is_wrong(tmp_path):
    def report(*arguments):
        return CliRunner().invoke(report_command, list(map(str, arguments)), catch_exceptions=False)

    for source, cause in ((tmp_path / "absent", "no such file"), (tmp_path, "not the --out folder")):
        with pytest.raises(InputError, match=cause):
            report(source)
    folders.write_comparison(tmp_path, NEW, OLD)
    assert report(tmp_path).stdout == f"{tmp_path / 'report.html'}\n"
    with pytest.raises(InputError, match="would overwrite an input"):
        report(tmp_path, "--out", tmp_path / "result.json")
    earlier, result = (tmp_path / "report.html").read_bytes(), tmp_path / "result.json"
    result.write_text(result.read_text().replace('"margin"', '"margarine"'))
    with pytest.raises(InputError, match="damaged: there is no 'margin'"):
        report(tmp_path)
    assert (tmp_path / "report.html").read_bytes() == earlier
