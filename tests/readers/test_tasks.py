import json

import pytest

from flowodds import load_tasks
from flowodds.errors import InputError, LimitError
from readers.builders import EXAMPLES, write, write_jsonl

TEXTS = ["What is 2 + 2, in words?", 'Is "half" of nine a whole number?']


def texts(tasks):
    return [task.text for task in tasks]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.json", json.dumps(TEXTS)),
        ("t.json", json.dumps({"tasks": [{"problem": text} for text in TEXTS]})),
        ("t.jsonl", "\n".join(json.dumps({"Prompt": text}) for text in TEXTS)),
        ("t.txt", "\n\n".join(TEXTS)),
        ("t.txt", "Question\tAnswer\n" + "".join(f"{text}\t4\n" for text in TEXTS)),
        ("t.tsv", "".join(f"{text}\t4\n" for text in TEXTS)),
        ("t.tsv", "My tasks\t\n" + "".join(f"{text}\t4\t\n" for text in TEXTS)),
        ("t.csv", "question\n" + "\n".join(TEXTS)),
        ("t.csv", 'id,question\n1,"What is 2 + 2, in words?"\n2,"Is ""half"" of nine a whole number?"\n'),
        ("t.csv", "```csv\nquestion\n" + "\n".join(TEXTS) + "\n```\n"),
        ("t.txt", "```\n" + "\n".join(TEXTS) + "\n```\n"),
        ("t.tsv", "question\tanswer\n" + "".join(f"{text}\t4\n" for text in TEXTS) + "Total\t8\n"),
        ("t.tsv", "id\tquestion\tn\n" + "".join(f"\t{text}\t4\n" for text in TEXTS) + "Sum\t\t8\n"),
        ("no_suffix", json.dumps(TEXTS)),
    ],
)
def test_every_format_gives_the_same_texts(tmp_path, name, content):
    assert texts(load_tasks(write(tmp_path / name, content))) == TEXTS


def test_a_last_task_may_be_a_word_for_a_total(tmp_path):
    path = write(tmp_path / "t.csv", "text,answer\ncat,Katze\ndog,Hund\nsum,Summe\n")
    assert texts(load_tasks(path)) == ["cat", "dog", "sum"]


def test_other_fields_become_data(tmp_path):
    row = {"task_id": "HumanEval/0", "prompt": "def f():\n", "Entry Point": "f", "Notes": 1}
    (task,) = load_tasks(write_jsonl(tmp_path / "t.jsonl", [row]))
    assert (task.id, task.text) == ("HumanEval/0", "def f():\n")
    assert task.data == {"task_id": "HumanEval/0", "entry_point": "f", "Notes": 1}


@pytest.mark.parametrize(
    ("row", "text"),
    [
        ({"context": "Passage. Who?", "ref_text": "Ann"}, "Passage. Who?"),
        ({"question": "Who?", "context": [["Ann", ["Ann won."]]]}, "Context: Ann won.\n\nQuestion: Who?"),
        ({"instruction": "Sort.", "input": "3 1"}, "Sort.\n\n3 1"),
        ({"instruction": "Sort.", "input": ""}, "Sort."),
    ],
)
def test_text_in_two_fields_is_joined(tmp_path, row, text):
    assert texts(load_tasks(write_jsonl(tmp_path / "t.jsonl", [row]))) == [text]


def test_a_field_can_be_named(tmp_path):
    path = write(tmp_path / "t.csv", "Frage;Antwort\nWie viel?;2\n")
    with pytest.raises(InputError, match=r"'Frage', 'Antwort'.*--task-field"):
        load_tasks(path)
    assert texts(load_tasks(path, field="frage")) == ["Wie viel?"]
    with pytest.raises(InputError, match="no column 'body'"):
        load_tasks(path, field="body")


def test_a_folder_keeps_ids_apart(tmp_path):
    write(tmp_path / "algebra/1.json", json.dumps({"id": 0, "problem": "A"}, indent=1))
    write(tmp_path / "geometry/1.json", json.dumps({"id": 0, "problem": "B"}, indent=1))
    write(tmp_path / "README.txt", "Not a task")
    assert [(task.id, task.text) for task in load_tasks(tmp_path)] == [("0", "A"), ("geometry/1/0", "B")]


def test_an_aflow_run_gives_the_tasks_it_was_evaluated_on():
    assert texts(load_tasks(EXAMPLES / "aflow_run")) == texts(load_tasks(EXAMPLES / "tasks.jsonl"))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.txt", " \n", "empty"),
        ("t.csv", "question\n", "no tasks"),
        ("t.csv", 'id,question\n1,"never ends\n', "line 2: a quoted cell never ends"),
        ("t.csv", "id,question\n1,What, then?\n", "line 2: 3 cells under 2 columns"),
        ("t.csv", "If Ann has two cats, how many paws?\n", "line 1: with no header"),
        ("t.csv", "Question,QUESTION\na,b\n", "two columns"),
        ("t.jsonl", '{"question": "a"}\n{"question": 7}\n', "line 2: the field 'question' must be text"),
        ("t.jsonl", '{"Question": "a", "QUESTION": "b"}\n', "rename one"),
        ("t.json", "[1]", "entry 1: a task must be"),
    ],
)
def test_bad_or_ambiguous_tasks_name_the_cause(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=cause):
        load_tasks(write(tmp_path / name, content))


def test_an_oversized_task_is_refused_by_name(tmp_path):
    with pytest.raises(LimitError, match=r"'long'.*1 MB"):
        load_tasks(write(tmp_path / "t.csv", "id,text\nlong," + "x" * 1_000_001))
