import json
import re

import pytest

from flowodds import Task, load_tasks
from flowodds.errors import InputError
from flowodds_search import agentxray, load_winner
from flowodds_search.agentxray import Agent, Primitives, Settings, similarity
from flowodds_search.agentxray.project import python_files
from flowodds_search.agentxray.similarity import recorded_output, text_similarity
from flowodds_search.agentxray.tools import TOOLS
from flowodds_search.agentxray.tree import Tree
from search.fake_llm import ScriptedChat

ROLES = ("poet", "critic", "clerk")
SMALL = Primitives(tuple(Agent(role, f"Be a {role}.", "plain", "") for role in ROLES), (), TOOLS)
PAIRS = [Task(f"topic {n}", data={"output": "first_poet then_clerk"}) for n in range(4)]
MEAN = """def compute_mean(values):
    total = 0
    for value in values:
        total += value
    return total / len(values)
"""


def signing(messages):
    """Each agent signs the previous output, so that a chain can be read off its result."""
    role = re.match(r"You are the (\w+)", messages[0]["content"])[1]
    previous = messages[1]["content"].partition("produced:\n")[2]
    return f"{previous} then_{role}" if previous else f"first_{role}"


def fenced(code):
    return f"```python\n{code}\n```"


@pytest.mark.parametrize(("with_scorer", "colouring"), [(False, False), (True, True), (True, False)])
def test_it_recovers_a_hidden_chain(open_session, scorer, tmp_path, with_scorer, colouring):
    settings = Settings(iterations=20, depth=2, width=3, colouring=colouring)
    options = {"scorer": scorer if with_scorer else None, "primitives": SMALL, "settings": settings}
    result = agentxray.search(open_session(ScriptedChat(signing)), PAIRS[:3], held_out=PAIRS[3:], **options)
    assert [step.role for step in result.winner.steps] == ["poet", "clerk"]
    assert result.held_out.scores == [pytest.approx(1)]
    result.save(tmp_path)
    assert load_winner(tmp_path) == result.winner


def test_colouring_goes_deep_where_plain_search_goes_wide():
    def grow(colouring):
        tree = Tree(Primitives.load().agents, list(TOOLS), Settings(colouring=colouring))
        for _ in range(20):
            path = tree.descend()
            if not path[-1].terminal:
                path.append(tree.expand(path[-1], tree.next_step(path[-1])))
            for node in path:
                node.visits, node.total = node.visits + 1, node.total + 0.5
        return tree.root

    plain, coloured = grow(False), grow(True)
    assert [isinstance(child.steps[0], Agent) for child in plain.children] == [
        True,
        False,
        *[True] * 5,
        *[False] * 9,
    ]
    assert max(len(node.steps) for node in plain.walk()) == 2
    assert max(len(node.steps) for node in coloured.walk()) >= 4


def test_terminal_nodes_stay_out_of_the_quantile():
    tree = Tree(SMALL.agents, (), Settings(depth=3, width=8, beta=0.5))
    strong, weak = (tree.expand(tree.root, agent) for agent in SMALL.agents[:2])
    below = [tree.expand(node, SMALL.agents[0]) for node in (strong, weak)]
    for number in range(6):
        tree.expand(below[0], f"tool {number}")
    for node in tree.root.walk():
        node.visits, node.total = 1, 0.1 if node is weak else 0.9
    # Six terminal zeros would bring the threshold down to 0, and make the weak node red too.
    assert tree.red_nodes() == {tree.root, strong}


def test_the_scorer_skips_calls(open_session, scorer):
    published, guided = (
        agentxray.search(open_session(ScriptedChat(signing)), PAIRS, scorer=used, primitives=SMALL)
        for used in (None, scorer)
    )
    assert guided.spent.calls < published.spent.calls <= 120


def test_a_failing_step_earns_zero_and_is_not_built_on(open_session):
    chat = ScriptedChat(lambda messages: "" if "poet" in messages[0]["content"] else signing(messages))
    result = agentxray.search(
        open_session(chat), PAIRS, primitives=SMALL, settings=Settings(depth=2, colouring=False)
    )
    assert "poet" not in result.winner.name


def test_both_published_layouts_are_read(tmp_path):
    raw = [
        {
            "folder_name": "a",
            "input": "Average.",
            "output": {"code_files": {"stats.py": MEAN, "a.md": "Hi"}, "logs": "x"},
        }
    ]
    alpaca = [{"instruction": "Greet.", "input": "Use French.", "output": "Bonjour"}]
    for name, rows in (("train.json", raw), ("train_alpaca.json", alpaca)):
        (tmp_path / name).write_text(json.dumps(rows))
    project, greeting = load_tasks(tmp_path)
    assert similarity(f"**stats.py**\n{fenced(MEAN)}", recorded_output(project)) == pytest.approx(1)
    assert (greeting.text, recorded_output(greeting)) == ("Greet.\n\nUse French.", "Bonjour")


def test_sfe_by_hand():
    # Interface 0.5 * (0 + 0.3 * 0.2 + 0.2) + 0.3 + 0.2, logic 1, semantics 0.6 * 1/3 + 0.4.
    expected = 0.2 * 0.63 + 0.5 + 0.3 * 0.6
    assert similarity("def f(x): return x", "def g(x): return x") == pytest.approx(expected)


def test_similarity_orders_outputs_sensibly():
    renamed = fenced(MEAN.replace("compute_mean", "calculate_average"))
    unrelated = fenced("import socket\nclass Server:\n def listen(self):\n  while True:\n   socket.socket()")
    assert similarity(renamed, MEAN) > 0.9 > 0.6 > similarity(unrelated, MEAN)
    assert similarity("Add the values, then divide the total.", MEAN) == 0
    assert similarity(fenced("def broken(:"), MEAN) < 0.2
    assert similarity("cats", "dogs") == similarity("42", "17") == 0
    assert similarity("今天下雨", "今天晴") > 0.3


def test_text_similarity_is_tfidf_cosine():
    text = pytest.importorskip("sklearn.feature_extraction.text")
    pair = ["the cat sat on the mat", "the dog sat down by the red red door"]
    vectors = text.TfidfVectorizer().fit_transform(pair).toarray()
    assert text_similarity(*pair) == pytest.approx(vectors[0] @ vectors[1])


def test_file_names_cannot_leave_the_scratch_folder():
    assert list(python_files(f"../../evil.py\n{fenced('x = 1')}\n/etc/evil.py\n{fenced('y = 1')}")) == [
        "main.py"
    ]


@pytest.mark.parametrize(
    ("tool", "output", "finding"),
    [
        ("syntax", fenced("def f(:"), "main.py:1"),
        ("undefined-names", fenced("print(missing)"), "undefined name 'missing'"),
        ("unused-names", fenced("import os"), "'os' imported but unused"),
        ("style", fenced("x=1"), "E225"),
        ("stubs", fenced("def f():\n    pass"), "f is not implemented"),
        ("docstrings", fenced("def f():\n    return 1"), "f has no docstring"),
        ("complexity", fenced("def f(x):\n" + "    if x: x += 1\n" * 11), "11 branches"),
        ("files", fenced("import board"), "board is imported"),
        (
            "run",
            f"util.py\n{fenced('N = 6')}\nmain.py\n{fenced('import util; print(util.N * 7)')}",
            "printed: 42",
        ),
        (
            "doctests",
            fenced("def f():\n    '''\n    >>> f()\n    2\n    '''\n    return 1"),
            "Expected: 2 Got: 1",
        ),
        ("tests", fenced("def f():\n    return 2"), "AssertionError"),
        ("json", "```json\n{1}\n```", "invalid JSON"),
        ("arithmetic", "So 6 * 7 = 43, and 1 + 2 + 3 = 6.", "6 * 7 is 42"),
    ],
)
def test_each_tool_finds_its_defect_and_passes_clean_work(sandbox, tool, output, finding):
    task = Task("?", data={"public_tests": ["assert f() == 1"]})
    (found,) = TOOLS[tool](output, task, sandbox)
    assert finding in found
    assert (
        TOOLS[tool](fenced('def f():\n    """One."""\n    return 1') + "\nso 1 / 3 = 0.33", task, sandbox)
        == []
    )


def test_primitives_from_a_file(tmp_path, open_session):
    path = tmp_path / "primitives.json"
    record = {"roles": [{"name": "poet", "tools": ["rhyme"]}], "models": ["big", "small"], "tools": []}
    path.write_text(json.dumps(record), encoding="utf-8-sig")
    with pytest.raises(InputError, match=r"primitives.json, role 1: there is no tool 'rhyme'"):
        Primitives.load(path)
    primitives = Primitives.load(path, tools={"rhyme": lambda output, task, sandbox: ["it does not rhyme"]})
    assert len(primitives.agents) == 16
    chat = ScriptedChat(signing)
    agentxray.search(open_session(chat), PAIRS, primitives=primitives, settings=Settings(iterations=3))
    assert {request.model for request in chat.requests} == {"big", "small"}
    assert "- it does not rhyme" in chat.requests[1].messages[1]["content"]


def test_the_last_estimate_follows_the_outcomes(open_session, scorer):
    session = open_session(ScriptedChat(lambda messages: "unrelated"))
    result = agentxray.search(
        session, PAIRS, scorer=scorer, primitives=SMALL, settings=Settings(iterations=6)
    )
    assert result.curve[-1].score < 0.05
