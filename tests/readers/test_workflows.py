import json
import tracemalloc

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowodds import Workflow, check, load
from flowodds.errors import InputError, LimitError
from flowodds.readers import iter_workflows, load_dataset, save_dataset
from readers.builders import EXAMPLES, FORWARD, archive_entry, flora_row, write, write_jsonl, write_round

GRAPH = {"id": "g", "nodes": [{"id": "a", "prompt": "Solve."}, {"id": "b"}], "edges": [["a", "b"]]}


def ids(workflows):
    return [workflow.id for workflow in workflows]


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(GRAPH),
        json.dumps(GRAPH, indent=2),
        json.dumps([GRAPH]),
        json.dumps([GRAPH], indent=2),
        json.dumps({"version": 1, "workflows": [GRAPH]}),
        json.dumps({"workflows": [GRAPH]}, indent=2),
    ],
)
def test_native_json_in_every_shape(tmp_path, text):
    assert [workflow.to_dict() for workflow in load(write(tmp_path / "w.json", text))] == [GRAPH]


def test_parquet_may_mix_graphs_and_code(tmp_path):
    rows = [{**GRAPH, "code": None}, {"id": "c", "code": FORWARD}]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "w.parquet")
    assert [w.to_dict() for w in load(tmp_path / "w.parquet")] == [GRAPH, rows[1]]


def test_aflow_run_is_known_by_its_rounds_and_read_in_counting_order(tmp_path):
    for number in (10, 2, 1):
        write_round(tmp_path / "renamed", number)
    write(tmp_path / "renamed/round_3/__init__.py", "")
    workflows = load(tmp_path / "renamed")
    assert ids(workflows) == ["round_1", "round_2", "round_10"]
    assert workflows[1].prompts == "PROMPT = 'round 2'\n"
    assert workflows[1].origin == str(tmp_path / "renamed/round_2/graph.py")
    assert load(tmp_path / "renamed/round_2") == load(tmp_path / "renamed/round_2/graph.py") == [workflows[1]]


def test_source_is_not_executed(tmp_path):
    marker = tmp_path / "executed"
    for name in ("graph.py", "prompt.py"):
        write(tmp_path / "round_1" / name, f"open({str(marker)!r}, 'w')\n")
    assert len(load(tmp_path)) == 1
    assert not marker.exists()


def test_made_up_ids_stay_apart_across_runs_and_chosen_ids_are_kept(tmp_path):
    for benchmark in ("MATH", "MBPP"):
        write_round(tmp_path / benchmark / "workflows", 1)
    assert ids(load(tmp_path)) == ["MATH/workflows/round_1", "MBPP/workflows/round_1"]
    both = iter_workflows([write_jsonl(tmp_path / "mine.jsonl", [GRAPH]), tmp_path / "MATH"])
    assert ids(both) == ["g", "workflows/round_1"]


def test_archive_entries_without_code_are_skipped_not_refused(tmp_path):
    entries = [archive_entry(generation="initial"), {"generation": 2}, {}, archive_entry()]
    skipped = []
    workflows = list(
        iter_workflows(write(tmp_path / "a.json", json.dumps(entries)), on_skipped=skipped.append)
    )
    assert ids(workflows) == ["1-Direct", "4-Direct"]
    assert workflows[0].extra["generation"] == "initial"
    assert len(skipped) == 2


def test_flora_edges_are_positions_and_each_graph_is_read_once(tmp_path):
    extras = {
        "operator_nodes": {"10": "", "2": "class A"},
        "code_nodes": {"2": "x = 1"},
        "workflow_code": "c",
    }
    row = flora_row(nodes={"10": "problem", "2": "Solve."}, **extras)
    (workflow,) = load(write_jsonl(tmp_path / "train.jsonl", [row, {**row, "task_id": 1}]))
    assert workflow.edges == (("10", "2"),)
    assert workflow.nodes[1].extra == {"operator_code": "class A", "call_code": "x = 1"}
    assert workflow.extra == {"workflow_code": "c"}


def test_flora_intermediate_labels_name_their_nodes(tmp_path):
    nodes = [{"name": "problem", "prompt": ""}, {"name": "Custom_1", "prompt": "Solve."}]
    row = {"task": "q", "label": True, "nodes": nodes, "edges": [{"input": "problem", "output": "Custom_1"}]}
    assert load(write_jsonl(tmp_path / "labels.jsonl", [row]))[0].edges == (("problem", "Custom_1"),)


def test_other_files_in_a_folder_are_passed_over():
    found = ids(load(EXAMPLES))
    assert {"aflow_run/round_1", "adas_archive/1-One pass", "panel", "broken"} <= set(found)
    assert "q01" not in found


FORKED = """import runs.template.operator as operator
class Workflow:
    def __init__(self, llm_config):
        self.plan = operator.Plan(create_llm_instance(llm_config))
    async def __call__(self, problem):
        return (await self.plan(problem))["response"], 0
"""
TEMPLATE = "class Plan:\n    async def __call__(self, problem):\n        return {'steps': problem}\n"


@pytest.mark.parametrize(
    ("graph", "template"),
    [("run/round_1", "run"), ("run_test/round_1", "run"), ("run", "run")],
)
def test_the_template_is_found_and_survives_a_dataset(tmp_path, graph, template):
    write(tmp_path / graph / "graph.py", FORKED)
    write(tmp_path / template / "template/operator.py", TEMPLATE)
    write(tmp_path / "run/round_1/__init__.py", "")
    save_dataset(load_dataset(tmp_path / graph.split("/")[0]), tmp_path / "dataset")
    for path in (graph, "dataset"):
        assert [[f.code for f in check(workflow)] for workflow in load(tmp_path / path)] == [["wrong-key"]]


def test_helper_files_are_not_workflows(tmp_path):
    request = "client.chat.completions.create(model='m', messages=[{'content': %s}])"
    write(tmp_path / "run/round_1/graph.py", FORKED)
    write(tmp_path / "scripts/operators.py", "from scripts.async_llm import AsyncLLM\n" + TEMPLATE)
    write(tmp_path / "scripts/workflow.py", FORKED.replace("operator.Plan", "").replace("await ", ""))
    write(tmp_path / "scripts/llm.py", f"def ask(prompt):\n    return {request % 'prompt'}")
    write(
        tmp_path / "search.py", f"class LLMAgentBase:\n    def query(self, task):\n        {request % 'task'}"
    )
    write(tmp_path / "mine.py", f"from prompts import RULE\ndef go(q):\n    return {request % 'RULE + q'}")
    write(tmp_path / "prompts.py", "RULE = 'Add up. '")
    mine, _ = workflows = load(tmp_path)
    assert (ids(workflows), mine.nodes[0].prompt) == (["mine", "run/round_1"], "Add up. {task}")


def step(name, given, made, **fields):
    return {"name": name, "inputs": [{"name": given}], "outputs": [{"name": made}], **fields}


DRAFT = {"prompt": "Draft: {problem}", "system_prompt": "Be exact.", "llm_config": {"model": "gpt-4o"}}
AUDIT = {"prompt": None, "prompt_template": {"instruction": "Audit.", "constraints": ["Be brief."]}}
SAVED_GRAPHS = [
    {
        "class_name": "WorkFlowGraph",
        "goal": "Add up.",
        "nodes": [
            step("a", "problem", "draft", agents=[DRAFT]),
            step("b", "other", "answer", agents=[AUDIT]),
        ],
        "edges": [{"source": "a", "target": "b"}],
    },
    {
        "class_name": "SequentialWorkFlowGraph",
        "goal": "Add up.",
        "tasks": [step("a", "problem", "draft", **DRAFT), step("b", "draft", "answer", **AUDIT)],
    },
]


@pytest.mark.parametrize("saved", SAVED_GRAPHS)
@pytest.mark.parametrize("indent", [None, 4])
def test_evoagentx_saved_graphs(tmp_path, saved, indent):
    write(tmp_path / "saved.json", json.dumps(saved, indent=indent))
    [workflow] = load(tmp_path)
    assert (workflow.id, workflow.edges) == ("saved", (("a", "b"),))
    assert [(node.prompt, node.model) for node in workflow.nodes] == [
        ("Be exact.\nDraft: {problem}", "gpt-4o"),
        ("Audit.\nBe brief.", None),
    ]


def test_evoagentx_agents_saved_by_name_are_noted_as_unread(tmp_path):
    saved = {"goal": "Add up.", "nodes": [step("a", "x", "y", agents=["Adder"], description="Adds.")]}
    [workflow] = load(write(tmp_path / "w.json", json.dumps(saved)))
    assert (workflow.nodes[0].prompt, len(workflow.extra["unread"])) == ("Adds.", 1)


def test_edges_have_a_limit(tmp_path):
    with pytest.raises(LimitError, match="65,537 edges"):
        Workflow.from_dict({**GRAPH, "edges": [["a", "b"]] * 65_537})
    saved = {"goal": "Add up.", "nodes": [step(f"s{number}", "x", "x") for number in range(300)]}
    with pytest.raises(LimitError, match=r"w\.json.*edges"):
        load(write(tmp_path / "w.json", json.dumps(saved)))


def test_reading_goes_on_after_a_refusal(tmp_path):
    dangling = {"id": "d", "nodes": [{"id": "a"}], "edges": [["a", "z"]]}
    lines = [
        '{"id": "cut", "code": "def',
        *map(json.dumps, (dangling, {"id": "big", "code": "#" * 1_000_001}, 7, GRAPH)),
    ]
    path, refused = write(tmp_path / "w.jsonl", "\n".join(lines)), []
    assert ids(iter_workflows(path, on_refused=refused.append)) == ["g"]
    assert [str(error).split(": ")[0] for error in refused] == [f"{path}, line {n}" for n in (1, 2, 3, 4)]
    assert isinstance(refused[2], LimitError)
    assert "'big'" in str(refused[2])


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("w.json", "", "empty"),
        ("w.py", "\n", "empty"),
        ("w.json", "[]", "no workflows found"),
        ("w.json", json.dumps([GRAPH], indent=1)[:-20], "cut short"),
        ("w.json", json.dumps([GRAPH])[:-1], "cut short"),
        ("w.json", json.dumps([GRAPH]) + "]", "more follows"),
        ("w.json", "[" * 100_000, "nested too deeply"),
        ("w.json", '{"id": "x", "code": 3}', "must be a string"),
        ("w.json", '{"id": "x", "text": "a task"}', 'neither "nodes" nor "code"'),
        ("w.json", json.dumps(flora_row(edge_index=[[0, 2]])), "position 2"),
        ("w.json", json.dumps(flora_row(edge_index=[[0, 0, 0], [1, 1, 1]])), "pairs"),
        ("w.json", b"PK\x03\x04\x14\x00rest", "application/zip"),
        ("w.json", bytes(600), "binary"),
        ("w.parquet", "not parquet", "Parquet"),
        ("w.csv", "id,score\n", "not tables"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_input_names_the_file_and_the_cause(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=cause) as caught:
        load(write(tmp_path / name, content))
    assert name in str(caught.value)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("as_array", [False, True])
def test_memory_does_not_grow_with_the_file(tmp_path, as_array):
    lines = [json.dumps({"id": n, "code": f"# é{n}\n" + "x = 1\n" * 700}) for n in range(2000)]
    path = write(tmp_path / "w.json", f"[{','.join(lines)}]" if as_array else "\n".join(lines))
    tracemalloc.start()
    try:
        assert ids(iter_workflows(path)) == [str(n) for n in range(2000)]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < path.stat().st_size / 5


KEYS = (
    "id",
    "code",
    "nodes",
    "edges",
    "edge_index",
    "name",
    "prompt",
    "task",
    "label",
    "model",
    "workflow_id",
    "goal",
    "outputs",
    "agents",
)
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 2) | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=5),
    max_leaves=12,
)


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(content=JSON_VALUES.map(lambda value: json.dumps(value).encode()) | st.binary(max_size=40))
def test_any_file_gives_workflows_or_an_input_error(tmp_path_factory, content):
    path = write(tmp_path_factory.getbasetemp() / "any.json", content)
    try:
        assert load(path)
    except InputError as error:
        assert "any.json" in str(error)
