"""What the LLM is shown of a task, and what is kept of its reply."""

import json

import pytest

from flowodds import Task, load_tasks
from flowodds_search import run_winner
from flowodds_search.agentxray import Agent, Chain
from flowodds_search.graders import is_hidden_field, unused_fields, visible_part, whole_task
from flowodds_search.llm.thinking import without_thinking
from flowodds_search.statement import statement
from search.fake_llm import ScriptedChat

CHAIN = Chain((Agent("solver", "Solve it.", "reasoning", ""),))


@pytest.mark.parametrize(
    "data",
    [
        {"options": ["Tin", "Lead"]},
        {"Answer Choices": '["Tin", "Lead"]'},
        {"choices": "['Tin' 'Lead']"},
        {"options": "Tin | Lead"},
        {"options": "a ) Tin , b ) Lead"},
        {"options": "A. Tin\r\nB. Lead"},
        {"options": ["(A) Tin", "(B) Lead"]},
        {"options": ["1. Tin", "2. Lead"]},
        {"options": {"B": "Lead", "A": "Tin"}},
        {"choices": {"text": ["Tin", "Lead"], "label": ["1", "2"]}},
        {"choices": [{"label": "A", "text": "Tin", "correct": True}, {"label": "B", "text": "Lead"}]},
        {"A": "Tin", "B": "Lead", "C": ""},
        {"option_1": "Tin", "option_2": "Lead", "option_3": float("nan")},
        {"sol1": "Tin", "sol2": "Lead"},
        {"opa": "Tin", "opb": "Lead", "cop": 1},
        {"endings": ("Tin", "Lead")},
        {"Antwortmöglichkeiten": "Tin; Lead"},
    ],
)
def test_options_are_lettered_from_a_and_only_once(data):
    shown = statement("Which?", data)
    assert shown == "Which?\n\nA. Tin\nB. Lead"
    assert statement(shown, data) == shown


@pytest.mark.parametrize(
    "data",
    [
        {"passage": "It is in the barn."},
        {"Kontext": "It is in the barn."},
        {"premise": "Look.", "hypothesis": "It is in the barn."},
        {"question": "It is in the barn."},
        {"context": {"title": ["Farm"], "sentences": [["It is in the barn."]]}},
        {"paragraphs": [{"paragraph_text": "It is in the barn.", "is_supporting": "SECRET"}]},
        {"table": {"header": ["Note"], "rows": [["It is in the barn."]], "gold_cells": "SECRET"}},
        {"starter_code": "# It is in the barn."},
    ],
)
def test_the_rest_of_the_question_is_shown_and_nothing_that_gives_it_away(data):
    secret = ("answer", "solution", "rationale", "explanation", "test", "test_list", "canonical_solution")
    task = Task("Where?", data={**data, **dict.fromkeys((*secret, "code", "support", "new_field"), "SECRET")})
    shown = visible_part(whole_task(task))
    assert shown.text.count("It is in the barn.") == 1
    assert "SECRET" not in shown.text
    assert shown.data == {}
    assert all(map(is_hidden_field, secret))
    assert unused_fields([task]) == ["code", "support", "new_field"]


@pytest.mark.parametrize(
    "row",
    [
        {"question": "What is 3 plus 4?", "a": 3, "b": 4, "answer": 7},
        {"question": "Which? (a) Tin (b) Lead", "options": ["Tin", "Lead"]},
        {"question": "Where?", "context": [["Farm", ["In the barn.", "Or not."]]]},
        {"instruction": "Translate.", "input": "Hej"},
        {"prompt": "def double(x):\n", "entry_point": "double"},
        {"question": "Why?", "options": {"temperature": 0, "seed": 1}, "passage": None},
    ],
)
def test_a_task_that_is_whole_is_sent_as_it_is(tmp_path, row):
    (tmp_path / "t.jsonl").write_text(json.dumps(row))
    (task,) = load_tasks(tmp_path / "t.jsonl")
    assert visible_part(task).text == task.text


@pytest.mark.parametrize(
    ("data", "name"),
    [
        ({"test_list": ["assert add_up(17, 4) == 21"]}, "add_up"),
        ({"test_list": "['assert set(add_up([Pair(1, 2)])) == {3}']"}, "add_up"),
        (
            {"test_list": ["assert isclose(add_up(1), 1)"], "test_imports": ["from math import isclose"]},
            "add_up",
        ),
        ({"test": "def check():\n    assert not (math.isinf(add_up (1)))"}, "add_up"),
        ({"test": "def check(candidate):\n    assert candidate(1) == 'secret(1)'"}, None),
        ({"test": "assert Solution().add_up(1) == 1"}, None),
        ({"test": "midterm(1)"}, None),
    ],
)
def test_without_an_entry_point_the_tests_give_the_name_and_nothing_else(data, name):
    assert statement("Add.", data) == (f"Add.\n\nName the function `{name}`." if name else "Add.")


def test_options_inside_the_question_are_shown(tmp_path):
    choices = [{"text": "Tin", "label": "A"}, {"text": "Lead", "label": "B"}]
    (tmp_path / "t.jsonl").write_text(json.dumps({"question": {"stem": "Which?", "choices": choices}}))
    assert visible_part(load_tasks(tmp_path / "t.jsonl")[0]).text == "Which?\n\nA. Tin\nB. Lead"


def test_a_conversation_keeps_its_speakers():
    turns = [{"role": "user", "content": "Hello"}, {"role": "agent", "content": "Goodbye"}]
    assert "user: Hello\nagent: Goodbye" in statement("Who was rude?", {"conversation": turns})


def test_a_function_name_that_is_also_a_word_is_named():
    assert statement("Write code to double x.", {"entry_point": "double"}).endswith("`double`.")


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("<think>20?</think>\n\n18", "18"),
        ("20?\n</think>\n18", "18"),
        ('It says "20, but it\'s odd</think>"18"', '"18"'),
        ("<think>a</think>b</think>18", "18"),
        ("<THINKING>20</THINKING> 18 <think>or 19</think>", "18"),
        ("[THINK]20[/THINK]18", "18"),
        ("<|channel|>analysis<|message|>20<|end|><|channel|>final<|message|>18<|return|>", "18"),
        ("<reasoning>20</reasoning><answer>18</answer>", "<answer>18</answer>"),
        ("<think>The answer is 20", ""),
        ("<think>Use `</think>` last.</think>18", "18"),
        ("<think></think>\n    return 1", "    return 1"),
        ("x = text.split('</think>')[-1]", None),
        (json.dumps({"code": 're.sub(r"<think>.*?</think>", "", text)'}), None),
        (" untouched \n", None),
    ],
)
def test_reasoning_is_removed(reply, answer):
    assert without_thinking(reply) == (reply if answer is None else answer)


def test_a_run_sends_the_options_and_grades_only_the_answer(open_session):
    chat = ScriptedChat(lambda messages: "<think>Answer: A</think>Lead")
    task = Task("Which?", data={"choices": ["Tin", "Lead"], "answer": 1})
    (result,) = run_winner(open_session(chat), CHAIN, [task], grader="choice")
    assert chat.requests[0].messages[-1]["content"] == "Which?\n\nA. Tin\nB. Lead"
    assert (result.answer, result.score) == ("Lead", 1)
