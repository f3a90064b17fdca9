"""A file as people save it gives the same result as a clean one."""

import gzip
import io
import sys

import pytest

from flowodds import load, load_tasks
from flowodds.errors import InputError
from flowodds.readers import load_dataset
from flowodds.readers.files.fields import parse_cost, parse_score
from readers.builders import EXAMPLES, write

ENCODINGS = {
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-le"),
    "big-endian utf-16": lambda text: text.encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "windows-1252": lambda text: text.encode("cp1252"),
    "windows line ends": lambda text: text.replace("\n", "\r\n").encode(),
    "old mac line ends": lambda text: text.replace("\n", "\r").encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "all at once": lambda text: gzip.compress(text.replace("\n", "\r\n").encode("utf-16")),
}
SAMPLES = {
    "tasks.csv": (load_tasks, 'id,question\n1,"Zoë pays €3.\nWhat is left?"\n2,Why?\n'),
    "tasks.jsonl": (load_tasks, '{"id": 1, "question": "Zoë?"}\n\n{"id": 2, "question": "Why?"}\n'),
    "tasks.txt": (load_tasks, "How old is Zoë?\nWhy?\n"),
    "graphs.jsonl": (load, (EXAMPLES / "graphs.jsonl").read_text()),
    "archive.json": (load, (EXAMPLES / "adas_archive.json").read_text()),
    "candidate.py": (load, "# Zoë's\n" + (EXAMPLES / "broken.py").read_text()),
}
OUTCOMES = "workflow_id,task_id,score,cost\nsingle,q1,0.5,0.25\npanel,q1,1,1250.5\n"


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_encodings_and_line_ends(tmp_path, name, encoding):
    read, text = SAMPLES[name]
    assert read(write(tmp_path / name, ENCODINGS[encoding](text))) == read(write(tmp_path / name, text))


@pytest.mark.parametrize("name", [name for name in SAMPLES if not name.endswith(".py")])
def test_standard_input(tmp_path, monkeypatch, name):
    read, text = SAMPLES[name]
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(ENCODINGS["all at once"](text))))
    assert read("-") == read(write(tmp_path / name, text))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("outcomes.csv", "workflow_id;task_id;score;cost\nsingle;q1;0,5;0,25\npanel;q1;1;1.250,5\n"),
        ("outcomes.csv", 'workflow_id,task_id,score,cost\nsingle,q1,"0,5",$0.25\npanel,q1,TRUE,"1,250.5"\n'),
        (
            "outcomes.csv",
            "sep=;\nworkflow_id;task_id;score;cost\nsingle;q1;50 %;0,25\npanel;q1;1;1\xa0250,5\n",
        ),
        ("outcomes.csv", "Results, March\n,,,\n" + OUTCOMES),
        ("outcomes.csv", OUTCOMES.replace("\n", "\n\n,,,\n")),
        ("outcomes.csv", OUTCOMES.replace("\n", ",\n")),
        ("outcomes.csv", OUTCOMES.replace(",", ", ")),
        ("outcomes.csv", OUTCOMES.replace("panel", "workflow_id,task_id,score,cost\npanel")),
        ("Outcomes.CSV", OUTCOMES.replace("workflow_id,task_id,score", "Workflow ID,taskId, SCORE ")),
        ("outcomes.tsv", OUTCOMES.replace(",", "\t")),
        ("outcomes.csv.gz", gzip.compress(OUTCOMES.encode())),
    ],
    ids=range(11),
)
def test_spreadsheet_habits(tmp_path, name, text):
    write(tmp_path / "workflows.jsonl", SAMPLES["graphs.jsonl"][1])
    write(tmp_path / name, text)
    found = [outcome[:4] for outcome in load_dataset(tmp_path).outcomes]
    assert found == [("single", "q1", 0.5, 0.25), ("panel", "q1", 1.0, 1250.5)]


def test_letter_case_of_workflow_fields(tmp_path):
    text = SAMPLES["graphs.jsonl"][1]
    shouted = text
    for name in ("id", "nodes", "edges", "prompt", "role"):
        shouted = shouted.replace(f'"{name}":', f'"{name.upper()}":')
    assert load(write(tmp_path / "a.jsonl", shouted)) == load(write(tmp_path / "b.jsonl", text))


def test_what_is_ambiguous_or_damaged_is_not_guessed(tmp_path):
    with pytest.raises(InputError, match=r"ambiguous; write 1250 or 1\.250"):
        parse_cost("1,250")
    with pytest.raises(InputError, match="percentage"):
        parse_score("85")
    with pytest.raises(InputError, match="save it as UTF-8"):
        load_tasks(write(tmp_path / "t.txt", "Сколько будет?".encode("cp1251")))
    with pytest.raises(InputError, match="gzip data is cut short"):
        load_tasks(write(tmp_path / "t.txt.gz", gzip.compress(b"Why?\n" * 50)[:-9]))


@pytest.mark.parametrize("gap", [0, 20_000])
@pytest.mark.parametrize("word", ["Zoë", "€3", "“so”"])
@pytest.mark.parametrize("encodings", [("utf-8", "cp1252"), ("cp1252", "utf-8"), ("utf-8-sig", "cp1252")])
def test_files_of_two_encodings_joined_are_refused(tmp_path, encodings, word, gap):
    first, last = (f"What of {word} now?\n".encode(encoding) for encoding in encodings)
    with pytest.raises(InputError, match=rf"line {gap + 2}: it mixes" if gap else "it mixes encodings"):
        load_tasks(write(tmp_path / "t.txt", first + b"What is plain?\n" * gap + last))


def test_windows_1252_that_could_pass_for_utf_8_in_places(tmp_path):
    text = "Ist „Fuß“ für Zoë ein «\xa0voilà\xa0», “café…”?"
    assert load_tasks(write(tmp_path / "t.txt", text.encode("cp1252")))[0].text == text
