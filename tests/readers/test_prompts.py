import json

import pytest

from flowodds import load
from flowodds.errors import InputError

GRAPH = {"id": "graph", "nodes": [{"id": "a", "prompt": "Solve."}]}


def prompts_of(path):
    return {workflow.id: workflow.nodes[0].prompt for workflow in load(path)}


def test_a_folder_gives_its_prompts_and_graphs_but_not_its_readme(tmp_path):
    (tmp_path / "terse.txt").write_text("Be brief.\n")
    (tmp_path / "Long one.md").write_text('# Task\n\nReply as {"answer": 1}.\n')
    (tmp_path / "README.md").write_text("Our prompts.")
    (tmp_path / "graph.json").write_text(json.dumps(GRAPH))
    assert prompts_of(tmp_path) == {
        "graph": "Solve.",
        "Long one": '# Task\n\nReply as {"answer": 1}.',
        "terse": "Be brief.",
    }


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_prompt_is_the_same_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "clean.txt").write_text("Résumé:\n{text}", "utf-8")
    (tmp_path / "saved.TXT").write_bytes("Résumé:\r\n{text}\r\n".encode(encoding))
    clean, saved = load(tmp_path)
    assert clean.key == saved.key


def test_workflows_saved_as_text_stay_workflows(tmp_path):
    (tmp_path / "graphs.json.txt").write_text(json.dumps([GRAPH], indent=2))
    assert prompts_of(tmp_path / "graphs.json.txt") == {"graph": "Solve."}


def test_an_empty_prompt_is_named(tmp_path):
    (tmp_path / "blank.txt").write_text("\n")
    with pytest.raises(InputError, match=r"blank\.txt: the file is empty"):
        load(tmp_path)
