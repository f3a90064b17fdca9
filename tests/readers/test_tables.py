import json

import pytest
from click.testing import CliRunner

from flowodds.cli import main
from flowodds.errors import InputError
from flowodds.readers import Columns, load, load_dataset
from flowodds.readers.importing import import_runs
from flowodds.readers.logs import OUTAGE, UNSCORED
from readers.builders import EXAMPLES, write

LONG = (
    "prompt,model,question,score\nBe brief.,gpt-4o,Why?,1\nBe brief.,gpt-4o,Zoë?,0.5\nThink.,gpt-4o,Why?,0\n"
)
EXPECTED = [
    ("Be brief.", "gpt-4o", "Why?", 1),
    ("Be brief.", "gpt-4o", "Zoë?", 0.5),
    ("Think.", "gpt-4o", "Why?", 0),
]
RECORDS = [dict(zip(("Prompt", "LLM", "input", "score"), row, strict=True)) for row in EXPECTED]


def rows(dataset):
    pairs = ((dataset.workflows[o.workflow_id], o) for o in dataset.outcomes)
    return sorted((w.nodes[0].prompt, w.model, dataset.tasks[o.task_id].text, o.score) for w, o in pairs)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("r.csv", LONG),
        ("r.csv", LONG.replace(",", ";").replace("0.5", "0,5").encode("cp1252")),
        ("r.csv", LONG.replace("Be brief.,gpt-4o,Zoë", "Be\xa0brief.,gpt-4o,Zoe\u0308")),
        ("r.txt", LONG.replace(",", "\t").encode("utf-16")),
        ("r.csv", "March results\n\n" + LONG.replace(",1", ",PASS").replace("0.5", "50%") + ",,Total,1.5\n"),
        ("r.jsonl", "\n".join(map(json.dumps, RECORDS))),
        ("r.json", json.dumps(RECORDS)),
        (
            "r.csv",
            "id,model,question,answer,Be brief.,Think.,Mean\n0,gpt-4o,Why?,1,1,0,.5\n1,gpt-4o,Zoë?,0,.5,,.5",
        ),
    ],
    ids=range(8),
)
def test_long_and_wide_tables_give_the_same_outcomes(tmp_path, name, content):
    assert rows(load_dataset(write(tmp_path / name, content))) == EXPECTED


def test_wide_headers_are_llms_where_they_look_like_one(tmp_path):
    path = write(tmp_path / "r.csv", "question,notes,Qwen2.5-7B,house\nWhy?,hard,1,0\nAverage,,1,0\n")
    assert rows(load_dataset(path)) == [("", "Qwen2.5-7B", "Why?", 1), ("house", None, "Why?", 0)]
    assert import_runs([path])[1].first_places["column", "holds no scores from 0 to 1"].endswith("'notes'")
    named = Columns(candidates=["house"], headers="models")
    assert rows(load_dataset(path, columns=named)) == [("", "house", "Why?", 0)]


def test_options_name_the_columns(tmp_path):
    path = write(tmp_path / "r.csv", "Text;Frage;Punkte;Preis;Dauer (ms);score\nKurz.;Wieso?;1;0,25;1500;0\n")
    names = {"prompt": "text", "task": "frage", "score": "Punkte", "cost": "Preis", "seconds": "Dauer (ms)"}
    options = [part for role, name in names.items() for part in (f"--{role}-column", name)]
    result = CliRunner().invoke(
        main, ["import", str(path), "--out", str(tmp_path / "d"), "--model", "m", *options]
    )
    assert result.exit_code == 0, result.output
    dataset = load_dataset(tmp_path / "d")
    assert rows(dataset) == [("Kurz.", "m", "Wieso?", 1)]
    assert (dataset.outcomes[0].cost, dataset.outcomes[0].extra) == (0.25, {"seconds": "1.5"})


def test_errors_and_blanks_are_no_zeros(tmp_path):
    lines = ["a,0,Connection error.", "b,ERROR,", "c,,", "d,0,Expected 4", "e,,the prompt is too long"]
    dataset, dropped = import_runs([write(tmp_path / "r.csv", "\n".join(["question,score,error", *lines]))])
    assert [row[2:] for row in rows(dataset)] == [("d", 0), ("e", 0)]
    assert dropped.counts == {("sample", OUTAGE): 2, ("sample", UNSCORED): 1}


@pytest.mark.parametrize(
    ("content", "columns", "cause"),
    [
        ("Frage,Punkte\nWieso?,1\n", {}, "--task-column"),
        ("question,answer\nWhy?,Because\n", {}, "no column holds scores"),
        (LONG, {"model": "engine"}, "no column 'engine'"),
        (LONG.replace("0.5", "85"), {}, "line 3: the score '85'"),
        ("question,a,b\nx,1,1\ny,1,0\nz,7,1\n", {}, "line 4, column 'a': the score '7'"),
        ("prompt,question,score\n", {}, "holds no samples"),
    ],
)
def test_a_bad_table_names_the_place_and_the_cause(tmp_path, content, columns, cause):
    with pytest.raises(InputError, match=f"r.csv.*{cause}"):
        load_dataset(write(tmp_path / "r.csv", content), columns=Columns(**columns))


def test_ratings_from_one_to_five_give_no_full_marks(tmp_path):
    with pytest.raises(InputError, match=r"line 2: the score '4' .* another scale"):
        import_runs([write(tmp_path / "r.csv", "question,score\na,4\nb,1\nc,5\nd,1\n")])


def test_an_exception_in_place_of_the_reply_is_an_outage(tmp_path):
    text = "question,response,score\na,Error code: 429,0\nb,It is a rate limit.,0\nc,Error of sign,0\n"
    assert [row[2:] for row in rows(load_dataset(write(tmp_path / "r.csv", text)))] == [("b", 0), ("c", 0)]


def test_costs_and_times_are_no_candidates(tmp_path):
    text = "question,v1,Name the cost of it.,cost_v1,v1 latency (s)\nWhy?,1,0,0.002,0.5\n"
    assert [row[0] for row in rows(load_dataset(write(tmp_path / "r.csv", text)))] == [
        "Name the cost of it.",
        "v1",
    ]


def test_temperatures_are_candidates_and_not_repeats(tmp_path):
    path = write(tmp_path / "r.csv", "prompt,question,score,temperature\nP,a,1,0\nP,b,1,0.0\nP,a,0,0.7\n")
    assert [workflow.extra for workflow in load(path)] == [{"temperature": 0}, {"temperature": 0.7}]


def test_tables_in_a_folder_are_one_run_and_never_hide_workflows(tmp_path):
    write(tmp_path / "a.csv", LONG)
    write(tmp_path / "b.csv", LONG.replace("gpt-4o", "o3"))
    write(tmp_path / "tasks.csv", "question,label,hard\nWhy?,1,0\n")
    dataset = load_dataset(tmp_path)
    assert (len(dataset.runs), len(dataset.workflows), len(dataset.outcomes)) == (1, 4, 6)
    write(tmp_path / "graphs.jsonl", (EXAMPLES / "graphs.jsonl").read_text())
    assert load(tmp_path) == load(EXAMPLES / "graphs.jsonl")


def imported(tmp_path, text):
    return import_runs([write(tmp_path / "r.csv", text)])


@pytest.mark.parametrize(
    ("column", "cells", "is_named"),
    [
        ("method", ["cot", "cot", "direct", "direct"], True),
        ("trial", ["a", "a", "b", "b"], False),
        ("topic", ["sums", "maps", "sums", "maps"], False),
        ("notes", ["slow", "odd", "fine", "terse"], False),
    ],
)
def test_a_column_that_sets_repeats_apart_is_named(tmp_path, column, cells, is_named):
    lines = "".join(f"Q{at % 2}?,gpt-4o,1,{cell}\n" for at, cell in enumerate(cells))
    _, dropped = imported(tmp_path, f"question,model,score,{column}\n{lines}")
    places = [place.rpartition(", ")[2] for place in dropped.first_places.values()]
    assert places == [f"column {column!r}"] * is_named


def test_a_sheet_with_headers_of_its_own(tmp_path):
    text = "Prompt Version,Model,Question,Pass/Fail,Cost ($),Latency (ms)\n"
    dataset, _ = imported(
        tmp_path, text + "v1,gpt-4o,Why?,\u2714\ufe0f,0.5,250\nv2,gpt-4o,Why?,\u2718,0.25,500\n"
    )
    found = [(o.workflow_id, o.score, o.cost, o.extra["seconds"]) for o in dataset.outcomes]
    assert found == [("v1@gpt-4o", 1, 0.5, "0.25"), ("v2@gpt-4o", 0, 0.25, "0.5")]


def test_an_llms_replies_are_no_candidate(tmp_path):
    dataset, _ = imported(tmp_path, "question,gpt-4o,gpt-4o output,llama3,llama3_answer\n1 - 1?,1,0,0,1\n")
    assert list(dataset.workflows) == ["gpt-4o", "llama3"]


def test_merged_cells_make_no_candidate(tmp_path):
    dataset, dropped = imported(tmp_path, "prompt,model,question,score\nGo.,gpt-4o,Why?,1\n,,Who?,0\n")
    assert len(dataset.workflows) == 1
    assert "line 3: the row names no LLM or prompt; if cells were merged" in str(dropped.errors[0])
