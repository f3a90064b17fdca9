import pytest

from flowodds import Task, Workflow, load_tasks
from flowodds.errors import InputError
from flowodds.readers.prompting import prompt_workflow
from flowodds_search.graders import visible_part
from flowodds_search.programs import GraphProgram

TASK = Task("Is {language} hard?", id="t", data={"language": "Dutch", "answer": "SECRET", "Gold": "SECRET"})


class Recorder:
    def __init__(self):
        self.sent = []

    def converse(self, messages, *, model, temperature):
        self.sent.append((model, {message["role"]: message["content"] for message in messages}))
        return f"reply {len(self.sent)}"


def sent(prompt, task=TASK):
    run = Recorder()
    GraphProgram(prompt_workflow(prompt), [task]).run(visible_part(task), run)
    return run.sent[0][1]


def test_a_prompt_that_places_the_task_is_the_users_message():
    assert sent("In {Language}: {{ question }}") == {"user": "In Dutch: Is {language} hard?"}
    assert sent("Reply in {language}.") == {"system": "Reply in Dutch.", "user": "Is {language} hard?"}


@pytest.mark.parametrize(
    "text", ['{"answer": {"n": 1}}', "{}", "{0}", r"\boxed{answer}", r"\frac{a}{b}", "{your reply here}"]
)
def test_other_braces_stay_text(text):
    assert sent(text)["system"] == text


def test_doubled_braces_keep_a_word():
    assert sent("Write {{name}}.")["system"] == "Write {name}."


@pytest.mark.parametrize("placeholder", ["{answer}", "{{answer}}", "{ANSWER}", "{gold}"])
def test_no_placeholder_shows_the_reference(placeholder):
    with pytest.raises(InputError, match="graded by") as refusal:
        sent(placeholder)
    assert "SECRET" not in str(refusal.value)


def test_a_reference_inside_another_field_is_left_out():
    task = Task("Why?", data={"meta": {"topic": "law", "answer": "SECRET"}})
    assert sent("{meta}", task)["system"] == '{"topic": "law"}'


def test_an_unknown_placeholder_is_refused_with_the_fields_there_are():
    with pytest.raises(InputError, match=r"placeholder \{langauge\} \(it has: text, language\)"):
        GraphProgram(prompt_workflow("{langauge}"), [TASK])


@pytest.mark.parametrize(
    "prompt",
    [
        *("{{questoin}}", "{{ langauge }}", "{{question}} in {{tone}}", "{lan guge}"),
        *("{{ question | upper }}", "{{language.name}}", "{question!r}", "{% if language %}x{% endif %}"),
    ],
)
def test_a_placeholder_that_would_reach_the_llm_unfilled_is_refused(prompt):
    with pytest.raises(InputError, match="placeholder"):
        GraphProgram(prompt_workflow(prompt), [TASK])


@pytest.mark.parametrize(
    "text",
    [
        "{ questoin }",
        "{the answer}",
        "{the question}",
        "{yes|no}",
        "{x | x > 0}",
        "{language: 1}",
        "{self.name}",
    ],
)
def test_what_only_resembles_a_placeholder_stays_text(text):
    assert sent(text)["system"] == text


def test_context_and_options_are_shown_once(tmp_path):
    (tmp_path / "tasks.jsonl").write_text(
        '{"question": "Who?", "context": "Al ran.", "choices": ["Al", "Bo"]}'
    )
    (task,) = load_tasks(tmp_path / "tasks.jsonl")
    assert sent("{context}|{question}|{choices}", task) == {"user": "Al ran.|Who?|A. Al\nB. Bo"}
    assert sent("{context}|{question}", task) == {"user": "Al ran.|Who?\n\nA. Al\nB. Bo"}


def test_a_graph_runs_in_the_order_of_its_edges():
    nodes = [{"id": "check", "role": "critic", "model": "large"}, {"id": "solve", "prompt": "Solve."}]
    workflow = Workflow.from_dict({"model": "small", "nodes": nodes, "edges": [["solve", "check"]]})
    run = Recorder()
    assert GraphProgram(workflow).run(Task("2+2?"), run) == "reply 2"
    assert run.sent == [
        ("small", {"system": "Solve.", "user": "2+2?"}),
        ("large", {"system": "Your role: critic", "user": "2+2?\n\nReply from solve:\nreply 1"}),
    ]


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"code": "def forward(self, taskInfo): ..."}, "source code"),
        ({"nodes": []}, "no nodes"),
        ({"nodes": [{"id": "a", "tools": ["python"]}]}, "uses tools"),
        ({"nodes": [{"id": "a"}, {"id": "b"}], "edges": [["a", "b"], ["b", "a"]]}, "cycle"),
    ],
)
def test_what_cannot_run_is_refused(record, cause):
    with pytest.raises(InputError, match=cause):
        GraphProgram(Workflow.from_dict(record))


def test_a_slip_in_the_name_of_the_texts_own_field_is_refused():
    with pytest.raises(InputError, match="it has: Customer Message"):
        GraphProgram(prompt_workflow("{Customer Mesage}"), [TASK], text_field="Customer Message")
