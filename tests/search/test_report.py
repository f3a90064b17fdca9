"""The runtime reads a search's folder without this package, so their agreement is tested here."""

import json

import pytest

from flowodds.report import render_report
from flowodds.report.searches import read_search

SMALL = {
    "adaptflow": ["--clusters", 1, "--outer", 1, "--inner", 1, "--no-adapt"],
    "agentxray": ["--iterations", 6, "--depth", 3],
    "raas": ["--passes", 1, "--domain", "text", "--cohort", 3],
}


@pytest.mark.parametrize("method", SMALL)
def test_the_report_reads_what_a_search_writes(cli, server, tmp_path, method):
    folder = tmp_path / "out"
    assert (
        cli("search", method, options=["--out", folder, "--max-calls", 1000, *SMALL[method]]).exit_code == 0
    )
    summary, found = json.loads((folder / "summary.json").read_text()), read_search(folder)
    winner, baseline = found.held_out.contenders[:2]
    assert (winner.id, winner.estimate.mean) == (summary["winner"], summary["held_out"]["score"])
    assert baseline.estimate.mean == summary["baseline"]["score"]
    assert len(found.held_out.scores[0]) == summary["held_out"]["measured"]
    assert all(run.answer for run in found.held_out.evaluations)
    assert len(found.contest.measured) > 1
    assert found.held_out.scores[0].keys().isdisjoint(run.task for run in found.contest.evaluations)
    costs = {one.id: one.estimate.cost for one in found.contest.contenders}
    for row in summary["standings"][:1]:
        assert costs[row["name"]] == row["per_task"]["tokens"]
    assert "Where the winner and the baseline differ" in render_report(folder)
