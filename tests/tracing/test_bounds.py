"""The tracer ends within its bounds, and does nothing that the candidate asks for."""

import sys
import warnings
from contextlib import contextmanager
from textwrap import indent

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowodds import Workflow, check
from flowodds.features.facts import gather_facts
from flowodds.tracing import explore, path
from tracing.sources import adas, aflow

_watching = []
_EFFECTS = ("open", "exec", "import", "os.", "subprocess.", "socket.", "shutil.", "builtins.input")


def _audit(event, arguments):
    if _watching and event.startswith(_EFFECTS) and arguments[:1] != ("",):  # "" is the parser's file name
        _watching[-1].append(event)


sys.addaudithook(_audit)


@contextmanager
def no_effects():
    _watching.append(events := [])
    try:
        with warnings.catch_warnings(action="error"):
            yield
    finally:
        _watching.pop()
    assert events == []


def trace_within_bounds(workflow):
    with no_effects():
        trace = workflow.trace
    # One statement's expressions may finish after the last check of the step count.
    assert trace.steps <= path.MAX_STEPS + 10 * (len(workflow.code) + path.MAX_ITEMS)
    assert len(trace.calls) <= path.MAX_CALLS
    assert trace.paths <= explore.MAX_PATHS + 2
    assert trace.llm_calls[0] <= trace.llm_calls[1]
    assert "the tracer failed" not in str(trace.hazards)
    gather_facts(trace)
    return check(workflow)


def test_the_watch_sees_a_real_effect(tmp_path):
    with pytest.raises(AssertionError), no_effects():
        (tmp_path / "file").write_text("x")


@pytest.mark.parametrize(
    "body",
    [
        "while True: pass",
        "for _ in range(10**9): solver([taskInfo], 'Again.')",
        "def f(): return f()\nf()",
        "x = 'a' * 10**9",
        "x = [0] * 10**9",
        "x = 'ab'\nwhile True: x += x",
        "x = 'ab'\nwhile True: x = x.replace('', x)",
        "x = (1,)\nfor _ in range(80): x = (x, x)\nreturn {x: 1}",
        "x = [1]\ny = [1]\nfor _ in range(80): x, y = [x, x], [y, y]\nreturn x == y",
        "x = []\nx.append(x)\nreturn str(x)",
        "x = [1]\nfor item in x: x.append(item)",
        "return 'a' in range(10**9)",
        "return " + "1 + " * 5000 + "1",
    ],
)
def test_runaway_source_gives_a_shortened_trace_and_a_warning(body):
    findings = trace_within_bounds(adas(body))
    assert ("warning", "cut-short") in [(finding.severity, finding.code) for finding in findings]
    assert all(finding.severity == "warning" for finding in findings)


def test_nothing_that_a_candidate_asks_for_happens(tmp_path, capsys):
    marker = str(tmp_path / "marker")
    workflow = adas(f"""
        import os, pathlib, subprocess
        print('hello', '\\d')
        open({marker!r}, 'w').write('x')
        pathlib.Path({marker!r}).touch()
        subprocess.run(['touch', {marker!r}])
        exec("open({marker!r}, 'w')")
        __import__('os').mkdir({marker!r})
        ().__class__.__base__.__subclasses__()
        '{{0.__class__}}'.format(solver)
        return 9 ** 9 ** 9 ** 9
    """)
    trace_within_bounds(workflow)
    assert list(tmp_path.iterdir()) == []
    assert capsys.readouterr() == ("", "")


def test_one_candidate_cannot_change_the_next():
    victim = "import json\nreturn json.dumps(solver([taskInfo], 'Solve.')[1].content)"
    before = adas(victim).trace
    trace_within_bounds(adas("import json\njson.dumps = None\nLLMAgentBase.x = len.y = self.z = 1"))
    assert adas(victim).trace == before


_ATOMS = """
a b c taskInfo problem solver self None True 0 1 -1 3 10**18 1e308 1j b'x' ... '' 'answer' '{}' '%s' [] {}
() [1,2] {'k':1} {1} range(3) reply reply[1] reply[1].content len max sum sorted zip map filter str int
float list dict set tuple next iter isinstance getattr hasattr enumerate range any all open exec Info
LLMAgentBase random.choice random.sample json.loads collections.Counter collections.defaultdict
asyncio.gather self.custom"""
_METHODS = """content name append extend insert pop remove sort index get update add items most_common
setdefault join format split replace strip count center copy _replace __class__ __call__ __members__
result"""
_FORMS = """{} + {}|{} * {}|{} ** {}|{} % {}|{} / {}|{} < {}
|{} == {}|{} in {}|{} is {}|{} and {}|{}[{}]|{}[{}:]
|{}({})|{}(*{})|{}(**{})|{}(a, key={})|{}(b, {})|[{}, {}]
|{}, {}|{{{}: {}}}|{{{}, {}}}|[{} for a in {}]|{} for a, b in {}|{{a: {} for a in {}}}
|{} if {} else b|lambda a, b={}: {}|(a := {}) or -{}|await {}({})"""
_expressions = st.recursive(
    st.sampled_from(_ATOMS.split()),
    lambda inner: (
        st.builds(
            lambda form, x, y: f"({form.strip().format(x, y)})",
            st.sampled_from(_FORMS.split("|")),
            inner,
            inner,
        )
        | st.builds("({}).{}({})".format, inner, st.sampled_from(_METHODS.split()), inner | st.just(""))
    ),
    max_leaves=5,
)
_STATEMENTS = [
    "a = {}\nb = {}",
    "a, *b = {}\nc += {}",
    "a[{}] = {}",
    "c.append({})\na.x = {}",
    "if {}:\n    return {}",
    "for a in {}:\n    b = {}",
    "while {}:\n    c = {}",
    "try:\n    a = {}\nexcept Exception:\n    b = {}",
    "def a(b={}, *c, **d):\n    return {}",
    "class b({}):\n    c = {}",
    "with {} as a:\n    assert {}",
    "match {}:\n    case [a, *b]:\n        raise {}",
    "b = solver({}, {})",
    "b = await self.custom({}, {})",
]
_programs = st.lists(
    st.builds(str.format, st.sampled_from(_STATEMENTS), _expressions, _expressions), max_size=4
)
_ADAS_START = "import asyncio\nproblem = taskInfo.content\nreply = solver([taskInfo], 'Solve.')\n"
_AFLOW_START = (
    "import collections, json, random\nsolver = self.vote\nreply = taskInfo = await solver([problem])\n"
)


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(_programs, st.booleans())
def test_generated_programs(statements, in_adas):
    body = "\n".join(["a, b, c = 1, 'text', [reply]", *statements, "return a, b"])
    trace_within_bounds(adas(_ADAS_START + body) if in_adas else aflow(_AFLOW_START + body))


_CLIENT_START = """import asyncio, collections, json, random
def solver(text, rule=""):
    return client.chat.completions.create(model=rule, messages=text, tools=rule, temperature=rule)
async def solve(problem, self):
    reply = taskInfo = solver(problem)
    a, b, c = 1, 'text', [reply]
"""


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(_programs, st.booleans())
def test_generated_client_programs(statements, as_script):
    body = "\n".join([*statements, "a = solver(a, b)"])
    script = "a = b = c = reply = problem = solver(input())\n" + body
    workflow = Workflow.from_code(_CLIENT_START + (script if as_script else indent(body, "    ")))
    trace_within_bounds(workflow)
    workflow.as_scored(workflow.trace)


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.text(st.sampled_from("f'\"{}[]():!\\#\n x=") | st.characters(), max_size=30))
def test_arbitrary_text(text):
    trace_within_bounds(Workflow.from_code(text, text))
    trace_within_bounds(adas(f"return f'{text}"))
